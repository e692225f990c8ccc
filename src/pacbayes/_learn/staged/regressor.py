"""Any scikit-learn regressor, trained with a certificate."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from pacbayes._learn.draw import Draw, Origin
from pacbayes._learn.inputs import check_groups, check_targets, own_copy
from pacbayes._learn.parts import weighted_sum
from pacbayes._learn.staged.blends import TreeBlendRegressor
from pacbayes._learn.staged.stages import Forecasts
from pacbayes._learn.staged.wrapper import Task, Wrapper, check_outputs
from pacbayes._learn.table.encoder import with_encoder
from pacbayes._metrics import Metric, metric_named
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_choice, check_range
from pacbayes._numerics.rounding import round_up

_LEEWAY = 0.1  # How far a stage may predict beyond its training targets, as a share of their span.
_LOWEST_CEILING = 0.01  # Keeps bets to a size that the certifier accepts.


@dataclass(eq=False, repr=False)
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
        a fresh seed, which ``certificate_.provenance.seed`` records.
    verbose : bool, default=False
        Draw a progress bar, if standard error is a terminal.
    assume : str or list of str, default=()
        The codes of signs in the rows to overrule, as a refusal names them. The claim then states
        each assumption.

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

    y_range: tuple[float, float] | None = None
    _: KW_ONLY
    loss: str = "absolute"
    quantile: float = 0.5

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit and certify. Rows with the same value in ``groups`` stay together, and count once."""
        return self._fit(X, y, groups, None)

    def _fit(self, X: Any, y: Any, groups: Any, origin: Origin | None) -> Self:
        table, y_range = self._begin(X, "predict"), check_range(self.y_range, "y_range")
        aims = {"absolute": 0.5, "squared": None, "pinball": self.quantile}
        loss = check_choice(self.loss, "loss", aims)
        metric = metric_named(loss, y_range=y_range, quantile=self.quantile)
        targets, numbers = check_targets(X, y, y_range), check_groups(X, groups)
        draw = Draw(self, table, targets, numbers, origin)
        estimator = self.estimator
        if estimator is None:
            estimator = with_encoder(TreeBlendRegressor(aims[loss]), X, classify=False)
        task = Task(metric, ["predict"], partial(_forecast, metric, y_range))
        self.certificate_, cuts = self._train_and_certify(
            estimator, task, draw, targets, self.holdout, self.delta
        )
        seen = (targets[draw.shuffle.rows(0, cut)] for cut in cuts)
        self.limits_ = np.array([_limits(values, y_range) for values in seen])
        return self

    def predict(self, X: Any) -> Floats:
        """The weighted average that the certificate covers."""
        table = self._features(X)
        parts = (
            _clipped(model, own_copy(table), limits)
            for model, limits in zip(self.estimators_, self.limits_, strict=True)
        )
        average = weighted_sum(self.weights_, parts)
        return np.asarray(np.clip(average, *self.limits_[-1]))  # Only rounding can pass them.


def _limits(seen: Floats, y_range: tuple[float, float]) -> Floats:
    """What a stage is clipped to. Narrower limits lower its largest loss, and so the bound."""
    leeway = _LEEWAY * np.ptp(seen)
    return np.asarray(np.clip([seen.min() - leeway, seen.max() + leeway], *y_range))


def _forecast(
    metric: Metric, y_range: tuple[float, float], model: Any, seen: Floats, X: Any
) -> Forecasts:
    limits = _limits(seen, y_range)
    worst = float(metric.values(np.array(y_range[::-1]), limits).max())
    ceiling = min(max(round_up(worst / metric.worst), _LOWEST_CEILING), 1.0)
    return Forecasts(_clipped(model, X, limits), ceiling)


def _clipped(model: Any, X: Any, limits: Floats) -> Floats:
    return np.asarray(np.clip(check_outputs(model.predict(X), X), *limits))
