"""A linear learner whose Gaussian posterior minimises its own empirical Bennett bound.

The prior rows alone give its coordinates, its prior's mean and its clipping. The other rows give
the posterior.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from pacbayes import bounds
from pacbayes._learn import pace
from pacbayes._learn.linear.learner import LinearLearner, Proposal
from pacbayes._learn.linear.predictors import (
    GaussianPredictor,
    Sample,
    column_scaling,
    design,
    first_least,
    standardise,
)
from pacbayes._numerics import Floats
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes.bounds._variance import empirical_bennett_slopes
from pacbayes.posteriors._moments import ClippedLoss, GibbsStatistics, gaussian_kl, pool, unit_means

# The grid of prior scales, as multiples of a natural scale, each with its weight. A weight w
# costs ln(1/w) of KL, just as a share w of delta would. The narrow prior wins unless the prior
# rows missed something, so it gets most.
_PRIOR_GRID = ((0.1, 0.875), (0.5, 0.0625), (2.5, 0.0625))
_EPS = float(np.finfo(np.float64).eps)
_BLOCK = 8192  # Rows at a time, so that the work stays in the processor's cache.
_LOG_RATIO_LIMITS = (-12.0, 3.0)
_FOLDS = 5
# Ridge penalties for standardised columns, to be divided by the number of observations.
_PENALTIES = np.logspace(3, -5, 17)
_LEAST_NOISE = 1e-4
# Clipping may cost this share of the error, and reach this far into the prior rows' predictions.
_CLIPPING_COST = 0.02
_CLIPPED_SHARES = (0.0, 0.01, 0.03)
_PAID = Remark(
    "prior-mixture",
    f"The prior is a mixture of {len(_PRIOR_GRID)} scales with fixed weights, and the KL includes "
    "the cost of choosing one.",
)


class GaussianLinearRegressor(LinearLearner):
    """Linear regression that minimises a certificate for its mean absolute error.

    A random part of the rows fixes the scaling, the prior's mean, and an interval that predictions
    are clipped to. On the rest, the means and scales of a Gaussian posterior over the weights
    minimise the empirical Bennett bound. The prior's scale comes from a grid, paid for in KL.
    `predict` is the posterior mean of the clipped prediction.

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
        coef_: The posterior mean's slopes, in the units of X (after ``preprocessor``) and y.
        intercept_: Its intercept. `predict` also clips, which these two leave out.
        preprocessor_: The fitted copy of ``preprocessor``, or None.

    Examples:
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = GaussianLinearRegressor(y_range=(0, 400), random_state=0).fit(X, y)
        >>> model.certificate_.empirical < model.certificate_.bound < 70
        True
    """

    def _prior_share(self, n: int, d: int) -> float:
        """The prior mean's excess error falls as d / k, and the margin as (n - k)^(-1/2)."""
        odds = 0.55 * (d + 1) ** 0.5 / n**0.25
        return float(min(odds / (1 + odds), 0.4))

    def _propose(
        self, prior: Sample, rows: Sample, y_range: tuple[float, float], delta: float
    ) -> Proposal:
        mean, gain = column_scaling(prior.X)
        centre = prior.median(prior.y)
        spread = float(prior.weights @ np.abs(prior.y - centre))
        unit = max(spread, 1e-9 * (y_range[1] - y_range[0])) if spread else y_range[1] - y_range[0]
        limits = ((y_range[0] - centre) / unit, (y_range[1] - centre) / unit)

        seen = Sample(standardise(prior.X, mean, gain), (prior.y - centre) / unit, prior.sizes)
        with pace.part(0.2):
            basis, start, noise = _learn_prior(seen)
        fitted = start @ design(seen.X, basis)
        interval = _learn_interval(seen, fitted, noise, limits, len(rows), delta)
        span = round_up(_largest_loss(interval, limits))

        columns = design(standardise(rows.X, mean, gain), basis)
        counted = Sample(columns, (rows.y - centre) / unit, rows.sizes)
        problem = BoundProblem(counted, interval, span, start, delta)
        natural = noise * (len(prior) * len(rows) ** 0.5) ** -0.25
        minima = []
        for ratio, weight in _PRIOR_GRID:
            with pace.part(0.75 / len(_PRIOR_GRID)):
                minima.append(problem.minimise(natural * ratio, weight))
        posterior = minima[first_least([bound for bound, _ in minima])][1]
        weights = basis, posterior.mean, posterior.deviation
        predictor = GaussianPredictor(mean, gain, *weights, centre, unit, *interval, *y_range)
        return Proposal(predictor, problem.statistics(posterior), round_up(span * unit), (_PAID,))


@dataclass(frozen=True)
class GaussianPosterior:
    """Independent normal weights, and an upper bound on their divergence from the mixture."""

    mean: Floats
    deviation: Floats
    kl_div: float


@dataclass(frozen=True, eq=False)
class BoundProblem:
    """The rows that the bound counts, and all else that it depends on.

    Attributes:
        rows: ``rows.X`` is the design, with a column for each data row.
        interval: What predictions are clipped to.
        span: The largest possible loss.
        prior_mean: The mean of every prior on the grid.
        delta: The probability that the bound fails.
    """

    rows: Sample
    interval: tuple[float, float]
    span: float
    prior_mean: Floats
    delta: float

    def minimise(self, scale: float, weight: float) -> tuple[float, GaussianPosterior]:
        """The least bound for one prior, as a share of ``span``, and the posterior that has it.

        The prior is a round Gaussian of that scale, with that weight in the mixture. KL to the
        mixture is at most KL to it plus ln(1/weight).
        """
        d = len(self.prior_mean)
        # Roughly what one nat of divergence adds to the bound.
        nat = 1 / len(self.rows) + 0.2 / (self.span * len(self.rows) ** 0.5)

        def in_nats(parameters: Floats) -> tuple[float, Floats]:
            value, gradient = self.objective(parameters, scale, weight)
            return value / nat, gradient / nat

        result = optimize.minimize(
            in_nats,
            np.zeros(2 * d),
            jac=True,
            method="L-BFGS-B",
            bounds=[(None, None)] * d + [_LOG_RATIO_LIMITS] * d,
            options={"ftol": 1e-13, "gtol": 1e-5, "maxiter": 200},
        )
        return float(result.fun) * nat, self._posterior(result.x, scale, weight)

    def objective(self, parameters: Floats, scale: float, weight: float) -> tuple[float, Floats]:
        """The bound and its gradient. The parameters are `gaussian_kl`'s two vectors, joined."""
        posterior = self._posterior(parameters, scale, weight)
        sizes, n = self.rows.sizes, len(self.rows)
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(self.rows.y), _BLOCK)]
        losses = [self._loss(posterior, block) for block in blocks]
        spread = np.concatenate([np.sqrt(loss.variance + 1e-12) for loss in losses])
        means = unit_means(np.concatenate([loss.mean for loss in losses]), sizes)
        spreads = unit_means(spread, sizes)
        risk = max(float(means.mean()), 0.0)
        variance = float(np.sum((means - risk) ** 2 + spreads**2)) / (n - 1)
        point = min(risk / self.span, 1), min(variance / self.span**2, 0.5), posterior.kl_div
        value, d_risk, d_variance, d_kl = empirical_bennett_slopes(*point, n, self.delta)

        d_square = d_variance / self.span**2 * n / (n - 1)
        d_mean = np.repeat(d_risk / self.span + 2 * d_square * (means - risk), sizes)
        d_row_variance = d_square * np.repeat(spreads, sizes) / spread
        shift, log_ratio = np.split(parameters, 2)
        d_shift, d_log_ratio = d_kl * shift, d_kl * np.expm1(2 * log_ratio)
        for block, loss in zip(blocks, losses, strict=True):
            d_centre, d_deviation = loss.gradient(d_mean[block], d_row_variance[block])
            columns, weights = self.rows.X[:, block], self.rows.weights[block]
            d_shift += scale * (columns @ (weights * d_centre))
            d_log_ratio += posterior.deviation**2 * (
                columns**2 @ (weights * d_deviation / loss.deviation)
            )
        return float(value), np.concatenate([d_shift, d_log_ratio])

    def statistics(self, posterior: GaussianPosterior) -> GibbsStatistics:
        """Evidence for the certifier, for the loss divided by ``span``."""
        loss = self._loss(posterior, slice(None))
        terms = np.abs(posterior.mean) @ np.abs(self.rows.X) + loss.deviation + np.abs(self.rows.y)
        rounding = (len(posterior.mean) + 4) * _EPS * terms
        risk, variance = pool(loss.outward(rounding), self.rows.sizes)
        return GibbsStatistics(risk / self.span, variance / self.span**2, posterior.kl_div)

    def _loss(self, posterior: GaussianPosterior, block: slice) -> ClippedLoss:
        columns = self.rows.X[:, block]
        deviation = np.sqrt(posterior.deviation**2 @ columns**2)
        return ClippedLoss(posterior.mean @ columns, deviation, self.rows.y[block], *self.interval)

    def _posterior(self, parameters: Floats, scale: float, weight: float) -> GaussianPosterior:
        shift, log_ratio = np.split(parameters, 2)
        mean, deviation = self.prior_mean + scale * shift, scale * np.exp(log_ratio)
        # The divergence is that of the weights as they were rounded.
        kept = gaussian_kl((mean - self.prior_mean) / scale, np.log(deviation / scale))
        return GaussianPosterior(mean, deviation, round_up(kept - math.log(weight)))


def _learn_prior(rows: Sample) -> tuple[Floats, Floats, float]:
    """Fit penalised L1 regression to standardised rows whose targets have a spread of about 1.

    It returns a basis that takes those columns to coordinates in which the prior is round; the
    intercept and a weight for each coordinate; and the mean absolute residual to expect.

    The basis whitens the ridge-regularised second moments of the columns. A round prior is then
    widest along the directions about which these rows say least.
    """
    root = np.sqrt(rows.weights)
    _, singular, axes = np.linalg.svd(rows.X * root[:, None], full_matrices=False)
    kept = singular > 1e-7
    axes, variances = axes[kept].T, singular[kept] ** 2
    penalty, noise = _cross_validate(rows.X @ axes, rows)
    gain = 1 / np.sqrt(variances + penalty)
    stiffness = np.append(0.0, penalty * gain**2)
    mean = _fit_l1(design(rows.X, axes * gain), rows, stiffness, noise)
    return axes * gain, mean, noise


def _largest_loss(interval: tuple[float, float], y_range: tuple[float, float]) -> float:
    """The furthest that a prediction in ``interval`` can be from a target in ``y_range``."""
    return max(y_range[1] - interval[0], interval[1] - y_range[0])


def _learn_interval(
    rows: Sample, fitted: Floats, noise: float, y_range: tuple[float, float], n: int, delta: float
) -> tuple[float, float]:
    """The interval to clip predictions to, for the least bound forecast on ``n`` new observations.

    A narrow interval lowers the largest possible loss, and with it the margin. The forecast
    allows for one more row, beyond the prior rows by an exponential distance.
    """
    low, high = y_range
    fitted = np.clip(fitted, low, high)
    least, most = float(fitted.min()), float(fitted.max())
    plain = unit_means(np.abs(fitted - rows.y), rows.sizes)

    def forecast(interval: tuple[float, float]) -> float:
        gaps = [
            least - interval[0] if interval[0] > low else np.inf,
            interval[1] - most if interval[1] < high else np.inf,
        ]
        cost = np.exp(-2 * np.maximum(gaps, 0)).sum() / (2 * len(rows))
        cost += rows.weights @ np.abs(np.clip(fitted, *interval) - rows.y) - plain.mean()
        if cost > _CLIPPING_COST * noise:
            return np.inf
        span = _largest_loss(interval, y_range)
        return float(cost + span * bounds.empirical_bennett(0, plain.var() / span**2, 0, n, delta))

    inner = np.array(_CLIPPED_SHARES)
    lows = [low, *np.maximum([least - 4, least - 1, *np.quantile(fitted, inner)], low)]
    highs = [high, *np.minimum([most + 4, most + 1, *np.quantile(fitted, 1 - inner)], high)]
    candidates = [(float(a), float(b)) for a, b in itertools.product(lows, highs) if a < b]
    return candidates[first_least([forecast(interval) for interval in candidates])]


def _cross_validate(X: Floats, rows: Sample) -> tuple[float, float]:
    """The ridge penalty with the least absolute error on held-out observations, and that error."""
    penalties = _PENALTIES / len(rows)
    if len(rows) < _FOLDS:
        return 1.0, 1.0
    fold = np.repeat(np.arange(len(rows)) % _FOLDS, rows.sizes)
    errors = np.zeros(len(penalties))
    for held in (fold == k for k in range(_FOLDS)):
        weights = rows.weights * ~held / rows.weights[~held].sum()
        centred, target = X - weights @ X, rows.y - weights @ rows.y
        values, vectors = np.linalg.eigh((centred.T * weights) @ centred)
        pull = ((weights * target) @ centred) @ vectors
        slopes = vectors @ (pull[:, None] / (np.maximum(values, 0)[:, None] + penalties))
        errors += rows.weights[held] @ np.abs(target[held, None] - centred[held] @ slopes)
    best = first_least(errors)
    return float(penalties[best]), max(float(errors[best]), _LEAST_NOISE)


def _fit_l1(columns: Floats, rows: Sample, stiffness: Floats, noise: float) -> Floats:
    """Minimise a smoothed absolute loss, which near 0 is as stiff as the ridge's squared loss."""
    smoothing = noise * len(rows) ** -0.2

    def objective(weights: Floats) -> tuple[float, Floats]:
        residual = weights @ columns - rows.y
        loss = np.sqrt(residual**2 + smoothing**2)
        pull = stiffness * weights / (2 * noise)
        value = rows.weights @ loss + pull @ weights / 2
        return float(value), columns @ (rows.weights * residual / loss) + pull

    start = columns @ (rows.weights * rows.y)
    options = {"ftol": 1e-14, "gtol": 1e-9, "maxiter": 300}
    result = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return np.asarray(result.x)
