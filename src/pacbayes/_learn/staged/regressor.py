"""Any scikit-learn regressor, trained with a certificate."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from pacbayes._learn.draw import Origin
from pacbayes._learn.inputs import check_groups, check_targets, own_copy
from pacbayes._learn.staged.default_regressor import default_regressor
from pacbayes._learn.staged.stages import Forecasts
from pacbayes._learn.staged.training import Trained, check_outputs
from pacbayes._learn.staged.wrapper import Wrapper
from pacbayes._learn.sums import weighted_sum
from pacbayes._learn.tabular.frames import with_encoder
from pacbayes._metrics import Metric, metric_named
from pacbayes._numerics.checks import check_choice, check_range
from pacbayes._numerics.rounding import round_up
from pacbayes._numerics.types import Floats

_LEEWAY = 0.1  # How far a stage may predict beyond its training targets, as a share of their span.
_LOWEST_CEILING = 0.01  # Keeps bets to a size that the certifier accepts.


class CertifiedRegressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    """Train a regressor, and bound its expected loss on new rows, with no test set.

    The rows are shuffled. Up to ten copies of ``estimator`` train on ever longer leading parts,
    and each row is scored by copies that have not seen it. `predict` returns their weighted
    average. With probability at least 1 - ``delta``, its expected loss is at most
    ``certificate_.bound``.

    That holds if the rows (or groups) are independent draws from one source, and if nothing was
    learned from them outside ``estimator``: put preprocessing and searches inside it. It follows
    from Ville's and Jensen's inequalities; docs/training.md has the proof.

    Parameters
    ----------
    estimator : regressor or Pipeline, default=None
        Cloned and fitted afresh. None is a blend of tree models that needs no tuning.
    y_range : (float, float)
        The lowest and the highest value that a target can ever take. Required.
    loss : {"absolute", "squared", "pinball"}, default="absolute"
    quantile : float, default=0.5
        The level of the pinball loss.
    holdout : float, default=None
        Instead of stages, train one model and certify it on this share, by Gaffke's bound.
    delta : float, default=0.05
        The chance that the certificate is false.
    n_jobs : int, default=None
        How many stages train at once, through joblib. The result does not depend on it.
    random_state : int, RandomState or Generator, default=None
        Seeds the shuffle, and every ``random_state`` in ``estimator`` that is None. None draws
        a fresh seed, which ``certificate_.provenance.seed`` records. With a given one, the rows
        must not be sorted.
    verbose : bool, default=False
        Draw a progress bar, if standard error is a terminal.

    Attributes
    ----------
    certificate_ : Certificate
    estimators_ : list
        The fitted copies. The certificate covers their average, and none of them alone.
    weights_ : ndarray of shape (copies,)
    limits_ : ndarray of shape (copies, 2)
        Each copy's predictions are clipped to these before they are averaged.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import RidgeCV
    >>> model = CertifiedRegressor(RidgeCV(), y_range=(0, 400), random_state=0)
    >>> certificate = model.fit(*load_diabetes(return_X_y=True)).certificate_
    >>> certificate.empirical < certificate.bound < certificate.baseline
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        y_range: tuple[float, float] | None = None,
        *,
        loss: str = "absolute",
        quantile: float = 0.5,
        holdout: float | None = None,
        delta: float = 0.05,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.y_range = y_range
        self.loss = loss
        self.quantile = quantile
        self.holdout = holdout
        self.delta = delta
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit and certify. Rows with the same value in ``groups`` stay together, and count once."""
        self._fit(X, y, groups, Origin())
        return self

    def _fit(self, X: Any, y: Any, groups: Any, origin: Origin) -> Trained:
        table = self._begin(X, "predict")
        y_range, share = check_range(self.y_range, "y_range"), self._held_out()
        name = check_choice(self.loss, "loss", ("absolute", "squared", "pinball"))
        metric = metric_named(name, y_range=y_range, quantile=self.quantile)
        targets = check_targets(X, y, y_range)
        default = default_regressor(name, self.quantile)
        forecaster = _Regression(metric, y_range)
        training = self._training(
            forecaster,
            with_encoder(default, X, classify=False) if self.estimator is None else self.estimator,
            table,
            targets,
            check_groups(X, groups),
            origin,
        )
        trained = training.in_stages() if share is None else training.hold_out(share)
        seen = (targets[training.shuffle.rows(0, cut)] for cut in trained.cuts)
        self.limits_ = np.array([forecaster.limits(values) for values in seen])
        self._keep(trained)
        return trained

    def predict(self, X: Any) -> Floats:
        """The weighted average that the certificate covers."""
        table = self._features(X)
        parts = (
            _clipped(model, own_copy(table), limits)
            for model, limits in zip(self.estimators_, self.limits_, strict=True)
        )
        average = weighted_sum(self.weights_, parts)
        return np.asarray(np.clip(average, *self.limits_[-1]))  # Only rounding can pass them.


@dataclass(frozen=True)
class _Regression:
    metric: Metric
    y_range: tuple[float, float]
    method = "predict"

    def stand_in(self, model: Any, y: Floats) -> Any:
        return model

    def limits(self, seen: Floats) -> Floats:
        """Narrower limits lower the largest possible loss, which tightens the bound."""
        leeway = _LEEWAY * np.ptp(seen)
        return np.asarray(np.clip([seen.min() - leeway, seen.max() + leeway], *self.y_range))

    def forecast(self, model: Any, seen: Floats, X: Any) -> Forecasts:
        limits = self.limits(seen)
        worst = float(self.metric.values(np.array(self.y_range[::-1]), limits).max())
        ceiling = min(max(round_up(worst / self.metric.worst), _LOWEST_CEILING), 1.0)
        return Forecasts(_clipped(model, X, limits), ceiling)

    def truth(self, y: Floats) -> Floats:
        return y


def _clipped(model: Any, X: Any, limits: Floats) -> Floats:
    return np.asarray(np.clip(check_outputs(model.predict(X), X), *limits))
