"""What the linear learners share: a prior split, and a certificate from the remaining rows."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, check_is_fitted

from pacbayes._errors import InputError
from pacbayes._learn import inputs, pace
from pacbayes._learn.draw import Draw, Origin, draw_rows
from pacbayes._learn.linear.predictors import BallPredictor, GaussianPredictor
from pacbayes._learn.linear.prior_rows import Sample
from pacbayes._learn.probe import ROW_BY_ROW, require_row_by_row
from pacbayes._metrics import metric_named
from pacbayes._numerics.checks import check_delta, check_range
from pacbayes._numerics.rounding import SLACK, round_up
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import (
    Certificate,
    PosteriorEvidence,
    Provenance,
    Scope,
    annotate,
    issue,
)
from pacbayes.posteriors._moments import GibbsStatistics, unit_means

_USUAL_COLUMNS = 20  # Stands in for the width of input that has none, such as documents.
_TRIVIAL = Remark(
    "trivial-bound",
    "The bound is no less than the width of the range, so it says nothing. It needs more data.",
)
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


class LinearLearner(RegressorMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """Splits the rows, has a subclass propose a posterior, and hands the evidence over."""

    def __init__(
        self,
        y_range: tuple[float, float] | None = None,
        *,
        delta: float = 0.05,
        preprocessor: Any = None,
        random_state: Any = None,
    ) -> None:
        self.y_range = y_range
        self.delta = delta
        self.preprocessor = preprocessor
        self.random_state = random_state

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
        self._fit(X, y, groups, Origin())
        return self

    def _fit(self, X: Any, y: Any, groups: Any, origin: Origin) -> None:
        self.__dict__.pop("certificate_", None)  # A failed refit must leave no old claim behind.
        y_range, delta = check_range(self.y_range, "y_range"), check_delta(self.delta)
        check = inputs.numeric_features if self.preprocessor is None else inputs.check_features
        table = check(self, X, reset=True)
        targets = inputs.check_targets(X, y, y_range)
        draw = draw_rows(self.random_state, table, targets, inputs.check_groups(X, groups), origin)
        shuffle = draw.shuffle
        shuffle.require(3)
        width = getattr(self, "n_features_in_", _USUAL_COLUMNS)
        cut = shuffle.cut(self._prior_share(len(shuffle), width), keep=2)

        first, rest = shuffle.rows(0, cut), shuffle.rows(cut)
        with pace.part(0.2):
            seen = self._fit_preprocessor(inputs.take_rows(table, first), targets[first], draw.rng)
            prior = Sample(seen, targets[first], shuffle.sizes(0, cut))
            encoded = self._encode(inputs.take_rows(table, rest))
            rows = Sample(encoded, targets[rest], shuffle.sizes(cut))
        if self.preprocessor_ is not None:
            require_row_by_row(self.preprocessor_, "transform", inputs.take_rows(table, rest))
        with pace.part(0.8):
            proposal = self._propose(prior, rows, y_range, delta)
        self._predictor = proposal.predictor
        self.coef_, self.intercept_ = proposal.predictor.coefficients
        declared = () if self.preprocessor is None else (ROW_BY_ROW,)
        self.certificate_ = _certify(proposal, prior, rows, delta, draw, declared)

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
        self.preprocessor_ = inputs.fresh_clone(self.preprocessor, rng)
        return _as_matrix(self.preprocessor_.fit_transform(X, y), len(y))

    def _encode(self, X: Any) -> Floats:
        if self.preprocessor_ is None:
            return np.asarray(X)
        try:
            encoded = self.preprocessor_.transform(X)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(
                f"The preprocessor cannot transform these rows: {error}. It is fitted on a part "
                "of the rows, so it must accept new values, as with handle_unknown='ignore'."
            ) from error
        return _as_matrix(encoded, inputs.count_rows(X))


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
    proposal: Proposal,
    prior: Sample,
    rows: Sample,
    delta: float,
    draw: Draw,
    declared: tuple[Remark, ...],
) -> Certificate:
    found, span, predictor = proposal.statistics, proposal.span, proposal.predictor
    # A prediction is rounded on its way back to the user's units.
    rounding = SLACK * max(abs(predictor.low), abs(predictor.high)) / span
    evidence = PosteriorEvidence(
        n=len(rows),
        risk=min(round_up(found.risk + rounding), 1.0),
        sample_variance=min(round_up(found.sample_variance), 0.5),
        kl_div=found.kl_div,
    )
    metric = metric_named("mae", y_range=(predictor.low, predictor.high))
    scope = draw.scope(Scope(quantity=metric.quantity, range=(0, span)))
    apart = (
        f"Encoding, scaling and the prior come from {len(prior):,} random {scope.population} that "
        "the bound does not count."
    )
    checked = inputs.targets_inside(predictor.low, predictor.high), Remark("prior-rows", apart)
    errors = unit_means(metric.values(rows.y, predictor.predict(rows.X)), rows.sizes)
    certificate = issue(
        evidence,
        scope,
        delta=delta,
        method="empirical-bennett",
        checked=(*checked, _AVERAGE, *proposal.checked, *draw.checked),
        declared=(*declared, *draw.declared),
        warnings=draw.warnings,
        provenance=Provenance(seed=draw.seed),
        baseline=metric.baseline(rows.y, rows.weights),
        losses=np.minimum(errors / span, 1),
    )
    trivial = certificate.bound >= metric.worst and not certificate.vacuous
    return annotate(certificate, warnings=[_TRIVIAL]) if trivial else certificate
