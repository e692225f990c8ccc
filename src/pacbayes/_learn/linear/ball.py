"""The learner of Tolstikhin and Seldin (2013), made valid on raw data."""

import numpy as np

from pacbayes._learn import pace
from pacbayes._learn.linear.learner import LinearLearner, Proposal
from pacbayes._learn.linear.predictors import (
    BallPredictor,
    Sample,
    column_scaling,
    first_least,
    project,
    standardise,
)
from pacbayes._numerics import Floats
from pacbayes._numerics.rounding import round_up
from pacbayes.bounds._variance import empirical_bennett_slopes
from pacbayes.posteriors._ball import PRIOR_RADIUS, BallFit
from pacbayes.posteriors._moments import SUM_SLACK, GibbsStatistics
from pacbayes.solvers import l1_in_ball

# The share of the prior rows that the unit ball holds. The others are projected onto it.
_INSIDE = (1.0, 0.9, 0.5)
_EPSILONS = tuple(0.25 * 0.5 ** (step / 2) for step in range(60))
_SEARCH_OBSERVATIONS = 20_000


class BallRegressor(LinearLearner):
    """L1 regression in a ball, with a certificate for its mean absolute error.

    This is the learner of Tolstikhin and Seldin (2013), section 5. A small random part of the rows
    fixes the scaling. On the rest it solves their problem (10) and takes a uniform posterior on a
    ball about the solution, whose radius minimises the empirical Bennett bound.
    `GaussianLinearRegressor` usually certifies a smaller error.

    If the rows, or the groups, are independent draws from one law, then with probability at least
    1 - delta the expected absolute error of `predict` is at most ``certificate_.bound``.
    Preprocessing or tuning outside the estimator voids that. Source: docs/linear.md.

    Args:
        y_range: The least and the greatest value that a target can ever take.
        delta: The probability that the certificate is false.
        preprocessor: An unfitted transformer from X to numbers. It is fitted on the prior rows.
        random_state: Seeds the split. None draws a fresh seed, which the certificate records. The
            best of several runs is not certified.
        assume: The codes of signs in the rows to overrule. The claim then states each assumption.

    Attributes:
        certificate_: The `Certificate`.
        coef_: The slopes, in the units of X (after ``preprocessor``) and y.
        intercept_: The intercept. `predict` also moves far rows inward, and clips to the range.
        preprocessor_: The fitted copy of ``preprocessor``, or None.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = BallRegressor(y_range=(0, 400), random_state=0).fit(X, y)
        >>> model.certificate_.empirical < model.certificate_.bound < 100
        True
    """

    def _prior_share(self, n: int, d: int) -> float:
        return min(0.15, 4 / n**0.5)

    def _propose(
        self, prior: Sample, rows: Sample, y_range: tuple[float, float], delta: float
    ) -> Proposal:
        with pace.part(0.2):
            mean, gain, centre = _learn_scaling(prior, y_range)
        unit = _unit(centre, y_range)
        # Each column costs KL, so those that were constant get no weight.
        used = gain > 0 if gain.any() else np.arange(len(gain)) == 0
        X = project(standardise(rows.X, mean, gain)).compress(used, axis=1)
        weights = np.zeros(len(gain))
        weights[used], statistics = _best_ball(
            Sample(X, (rows.y - centre) / unit, rows.sizes), delta
        )
        predictor = BallPredictor(mean, gain, weights, centre, unit, *y_range)
        return Proposal(predictor, statistics, span=unit)


def _unit(centre: float, y_range: tuple[float, float]) -> float:
    """What to divide ``y - centre`` by, so that every possible target lies in [-1/2, 1/2]."""
    return round_up(2 * max(y_range[1] - centre, centre - y_range[0]))


def _solve(rows: Sample, radius: float) -> Floats:
    """Problem (10), with observations weighing equally."""
    return l1_in_ball(rows.X * rows.weights[:, None], rows.y * rows.weights, radius).weights


def _learn_scaling(prior: Sample, y_range: tuple[float, float]) -> tuple[Floats, Floats, float]:
    """The columns' means and gains and the targets' centre that fit the prior rows best.

    A tighter unit ball bends the outer rows, but lets weights of bounded norm explain more.
    """
    mean, gain = column_scaling(prior.X)
    standard, centre = standardise(prior.X, mean, gain), prior.median(prior.y)
    unit = _unit(centre, y_range)
    y = (prior.y - centre) / unit
    radii = np.maximum(np.quantile(np.linalg.norm(standard, axis=1), _INSIDE), 1)
    residuals = []
    for radius in radii:
        X = project(standard / radius)
        residuals.append(y - X @ _solve(Sample(X, y, prior.sizes), 0.9 * PRIOR_RADIUS))
    best = first_least(np.abs(residuals) @ prior.weights)
    centre += unit * prior.median(residuals[best])
    return mean, gain / radii[best], float(np.clip(centre, *y_range))


def _best_ball(rows: Sample, delta: float) -> tuple[Floats, GibbsStatistics]:
    """Choose the posterior's radius on some of the rows, and then its centre on all of them.

    The choice costs nothing, as the bound holds for all posteriors at once.
    """
    sizes = rows.sizes[:_SEARCH_OBSERVATIONS]
    some = Sample(rows.X[: sizes.sum()], rows.y[: sizes.sum()], sizes)
    epsilon, least, confined = _EPSILONS[0], np.inf, True
    for candidate in _EPSILONS:
        if confined:  # Once the solution lies inside its ball, more room changes nothing.
            fit = BallFit.of(some.X, some.y, _solve(some, _room_for(candidate)))
            confined = fit.room < candidate + 1e-3
        if (bound := _bound(fit.statistics(candidate, sizes), len(rows), delta)) >= least:
            break
        epsilon, least = candidate, bound
    with pace.part(0.5):
        weights = _solve(rows, _room_for(epsilon))
    return weights, BallFit.of(rows.X, rows.y, weights).statistics(epsilon, rows.sizes)


def _room_for(epsilon: float) -> float:
    """The largest norm of a centre whose ball lies inside the prior, rounded down."""
    return (PRIOR_RADIUS - epsilon) * (1 - SUM_SLACK)


def _bound(statistics: GibbsStatistics, n: int, delta: float) -> float:
    risk, variance = min(statistics.risk, 1), min(statistics.sample_variance, 0.5)
    return float(empirical_bennett_slopes(risk, variance, statistics.kl_div, n, delta).value)
