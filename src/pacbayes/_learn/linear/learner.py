"""What the linear learners share: a prior split, and a certificate from the remaining rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from pacbayes._errors import InputError
from pacbayes._learn import inputs, pace
from pacbayes._learn.draw import Draw, Origin
from pacbayes._learn.linear.predictors import BallPredictor, GaussianPredictor, Sample
from pacbayes._learn.probe import ROW_BY_ROW, fresh_clone, require_row_by_row
from pacbayes._metrics import metric_named
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_range
from pacbayes._numerics.rounding import SLACK, round_up
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, PosteriorEvidence
from pacbayes._results.gate import check_confidence
from pacbayes.posteriors._moments import GibbsStatistics, unit_means

_USUAL_COLUMNS = 20  # Stands in for the width of input that has none, such as documents.
_AVERAGE = Remark(
    "convex-average",
    "The observed error is that of a model drawn from the posterior. The predictions are the "
    "average of those models, whose error is no larger.",
)


@dataclass(frozen=True)
class Proposal:
    """A learner's result. Its statistics are those of the absolute error divided by ``span``."""

    predictor: BallPredictor | GaussianPredictor
    statistics: GibbsStatistics
    span: float
    checked: tuple[Remark, ...] = ()


@dataclass(eq=False, repr=False)
class LinearLearner(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Splits the rows, has a subclass propose a posterior, and hands the evidence over."""

    y_range: tuple[float, float] | None = None
    _: KW_ONLY
    delta: float = 0.05
    preprocessor: Any = None
    random_state: Any = None
    assume: Collection[str] = ()

    @abstractmethod
    def _prior_share(self, n: int, d: int) -> float:
        """The share of n observations that goes to the prior, for input of d columns."""

    @abstractmethod
    def _propose(
        self, prior: Sample, rows: Sample, y_range: tuple[float, float], delta: float
    ) -> Proposal:
        """Fix the hypotheses and the prior from ``prior``, then fit a posterior to ``rows``."""

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit and certify. Rows with the same value in ``groups`` stay together, and count once."""
        return self._fit(X, y, groups, None)

    def _fit(self, X: Any, y: Any, groups: Any, origin: Origin | None) -> Self:
        self.__dict__.pop("certificate_", None)  # A failed refit must leave no old claim behind.
        check_confidence(self.delta)
        y_range, delta = check_range(self.y_range, "y_range"), float(self.delta)
        check = inputs.numeric_features if self.preprocessor is None else inputs.check_features
        table = check(self, X, reset=True)
        targets, numbers = inputs.check_targets(X, y, y_range), inputs.check_groups(X, groups)
        draw = Draw(self, table, targets, numbers, origin)
        shuffle = draw.shuffle
        shuffle.require(3)
        width = getattr(self, "n_features_in_", _USUAL_COLUMNS)
        cut = shuffle.cut(self._prior_share(len(shuffle), width), keep=2)

        first, rest = shuffle.rows(0, cut), shuffle.rows(cut)
        with pace.part(0.2):
            seen = self._fit_preprocessor(inputs.take_rows(table, first), targets[first], draw.rng)
            prior = Sample(seen, targets[first], shuffle.sizes(0, cut))
            if self.preprocessor_ is not None:
                both = inputs.take_rows(table, first), inputs.take_rows(table, rest)
                with _explaining_new_values():
                    require_row_by_row(self.preprocessor_, "transform", *both)
            encoded = self._encode(inputs.take_rows(table, rest))
            rows = Sample(encoded, targets[rest], shuffle.sizes(cut))
        with pace.part(0.8):
            proposal = self._propose(prior, rows, y_range, delta)
        self._predictor = proposal.predictor
        self.coef_, self.intercept_ = proposal.predictor.coefficients
        declared = [] if self.preprocessor is None else [ROW_BY_ROW]
        self.certificate_ = _certify(proposal, rows, delta, draw, declared)
        return self

    def predict(self, X: Any) -> Floats:
        """The predictions that the certificate covers."""
        check_is_fitted(self, "certificate_")
        check = inputs.numeric_features if self.preprocessor_ is None else inputs.check_features
        return self._predictor.predict(self._encode(check(self, X, reset=False)))

    def _fit_preprocessor(self, X: Any, y: Floats, rng: np.random.Generator) -> Floats:
        """Fit a fresh copy on the prior rows, and return those rows encoded."""
        self.preprocessor_ = None
        if self.preprocessor is None:
            return self._encode(X)
        if not all(hasattr(self.preprocessor, name) for name in ("fit_transform", "transform")):
            raise InputError(
                f"preprocessor must be a scikit-learn transformer, got {self.preprocessor!r}."
            )
        self.preprocessor_ = fresh_clone(self.preprocessor, rng)
        return _as_matrix(self.preprocessor_.fit_transform(X, y), len(y))

    def _encode(self, X: Any) -> Floats:
        if self.preprocessor_ is None:
            return np.asarray(X)
        with _explaining_new_values():
            return _as_matrix(self.preprocessor_.transform(X), inputs.count_rows(X))


@contextmanager
def _explaining_new_values() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"The preprocessor cannot transform these rows: {error}. It is fitted on a part of the "
            "rows, so it must accept new values, as with handle_unknown='ignore'."
        ) from error


def _as_matrix(encoded: Any, n_rows: int) -> Floats:
    try:
        dense = encoded.toarray() if sparse.issparse(encoded) else encoded
        matrix: Floats = check_array(dense, dtype=np.float64)
    except ValueError as error:
        raise InputError(f"The preprocessor must give finite numbers only. {error}") from error
    if len(matrix) != n_rows:
        raise InputError(
            f"The preprocessor turned {n_rows} rows into {len(matrix)}. Keep them all."
        )
    return matrix


def _certify(
    proposal: Proposal, rows: Sample, delta: float, draw: Draw, declared: list[Remark]
) -> Certificate:
    statistics, span, predictor = proposal.statistics, proposal.span, proposal.predictor
    y_range = predictor.low, predictor.high
    # A prediction is rounded on its way back to the user's units.
    rounding = SLACK * max(map(abs, y_range)) / span
    evidence = PosteriorEvidence(
        n=len(rows),
        risk=min(round_up(statistics.risk + rounding), 1.0),
        sample_variance=min(round_up(statistics.sample_variance), 0.5),
        kl_div=statistics.kl_div,
    )
    apart = (
        f"Encoding, scaling and the prior come from {len(draw.shuffle) - len(rows):,} random "
        f"{draw.shuffle.noun} that the bound does not count."
    )
    checked = inputs.targets_inside(*y_range), Remark("prior-rows", apart), _AVERAGE
    metric = metric_named("mae", y_range=y_range)
    errors = unit_means(metric.values(rows.y, predictor.predict(rows.X)), rows.sizes)
    return draw.certificate(
        evidence,
        metric,
        span,
        np.minimum(errors / span, 1),
        ([*checked, *proposal.checked], declared),
        delta=delta,
        method="empirical-bennett",
        baseline=metric.baseline(rows.y, rows.weights),
    )
