"""The Gaussian learner's coordinates, prior mean and clipping, from the prior rows alone."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from pacbayes import bounds
from pacbayes._learn.linear.predictors import design
from pacbayes._learn.linear.prior_rows import Sample, first_least
from pacbayes._numerics.types import Floats
from pacbayes.posteriors._moments import unit_means

_FOLDS = 5
# Ridge penalties for standardised columns, to be divided by the number of observations.
_PENALTIES = np.logspace(3, -5, 17)
_LEAST_NOISE = 1e-4
# Clipping may cost this share of the error, and reach this far into the prior rows' predictions.
_CLIPPING_COST = 0.02
_CLIPPED_SHARES = (0.0, 0.01, 0.03)


@dataclass(frozen=True)
class GaussianPrior:
    """Where the prior lies.

    Attributes:
        basis: Takes standardised columns to coordinates in which the prior is round.
        mean: The intercept, then a weight for each coordinate.
        noise: The mean absolute residual to expect on new rows.
    """

    basis: Floats
    mean: Floats
    noise: float


def learn_prior(rows: Sample) -> GaussianPrior:
    """Fit penalised L1 regression to standardised rows whose targets have a spread of about 1.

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
    return GaussianPrior(axes * gain, mean, noise)


def largest_loss(interval: tuple[float, float], y_range: tuple[float, float]) -> float:
    """The furthest that a prediction in ``interval`` can be from a target in ``y_range``."""
    return max(y_range[1] - interval[0], interval[1] - y_range[0])


def learn_interval(
    rows: Sample, prior: GaussianPrior, y_range: tuple[float, float], n: int, delta: float
) -> tuple[float, float]:
    """The interval to clip predictions to, for the least bound forecast on ``n`` new observations.

    A narrow interval lowers the largest possible loss, and with it the margin. The forecast
    allows for one more row, beyond the prior rows by an exponential distance.
    """
    low, high = y_range
    fitted = np.clip(prior.mean @ design(rows.X, prior.basis), low, high)
    least, most = float(fitted.min()), float(fitted.max())
    plain = unit_means(np.abs(fitted - rows.y), rows.sizes)

    def forecast(interval: tuple[float, float]) -> float:
        gaps = [
            least - interval[0] if interval[0] > low else np.inf,
            interval[1] - most if interval[1] < high else np.inf,
        ]
        cost = np.exp(-2 * np.maximum(gaps, 0)).sum() / (2 * len(rows))
        cost += rows.weights @ np.abs(np.clip(fitted, *interval) - rows.y) - plain.mean()
        if cost > _CLIPPING_COST * prior.noise:
            return np.inf
        span = largest_loss(interval, y_range)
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
    return np.asarray(
        optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    )
