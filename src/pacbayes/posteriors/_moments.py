"""The moments of a loss under a posterior, and the posterior's divergence from its prior."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pacbayes._numerics import Floats
from pacbayes._numerics.kl import deviance
from pacbayes._numerics.rounding import SLACK

# From each row's loss under a posterior to the statistics that a bound needs.

Sizes = NDArray[np.intp]

# Covers the rounding of sums, which NumPy adds pairwise, many times over.
SUM_SLACK = 1e-12


@dataclass(frozen=True)
class GibbsStatistics:
    """What a PAC-Bayes bound needs to know of a posterior. Each figure errs upward.

    Attributes:
        risk: The posterior mean of the empirical loss.
        sample_variance: The posterior mean of the loss's unbiased sample variance.
        kl_div: KL(posterior || prior), in nats.
    """

    risk: float
    sample_variance: float
    kl_div: float


@dataclass(frozen=True)
class RowLosses:
    """Each row's loss under the posterior.

    ``mean`` is within ``error`` of the loss's mean, and ``variance`` is at least its variance.
    """

    mean: Floats
    variance: Floats
    error: Floats


def unit_means(values: Floats, sizes: Sizes) -> Floats:
    """The mean of each run of ``sizes[i]`` values. A unit is a group of rows, or a single row."""
    if len(sizes) == len(values):
        return values
    return np.asarray(np.add.reduceat(values, np.cumsum(sizes) - sizes) / sizes)


def row_weights(sizes: Sizes) -> Floats:
    """Weights that sum to 1 and give each unit the same share."""
    return np.repeat(1 / (len(sizes) * sizes), sizes)


def pool(rows: RowLosses, sizes: Sizes, shared: float = 0.0) -> tuple[float, float]:
    """Upper bounds on the Gibbs risk and the mean sample variance, over two or more units.

    With G_u a unit's mean loss under a random hypothesis and L the average of the n units,

        E (sample variance) = var_u(E G_u) + n / (n - 1) * [mean_u Var G_u - Var L].

    The deviation of G_u is at most the mean deviation of its rows (Minkowski), with equality for
    a single row. ``shared`` is a lower bound on Var L. No large terms cancel in this form.
    """
    n = len(sizes)
    means = unit_means(rows.mean, sizes)
    errors = unit_means(rows.error, sizes) + SUM_SLACK * np.abs(means)
    between = (means.std() + np.sqrt(np.mean(errors**2))) ** 2
    within = np.mean(unit_means(np.sqrt(rows.variance), sizes) ** 2)
    variance = ((between + within) * (1 + SUM_SLACK) - shared) * n / (n - 1)
    return float(means.mean() + errors.mean()), max(float(variance), 0.0)


# Posteriors over finitely many hypotheses.


def finite_kl(posterior: Floats, prior: Floats) -> float:
    """KL(posterior || prior) for two float64 probability vectors, rounded up.

    It is summed from terms that are never negative. The slack covers the sum, and weights that
    add up to 1 only within rounding error.
    """
    if np.array_equal(posterior, prior):
        return 0.0
    total = float(deviance(posterior, prior, prior - posterior).sum())
    return total + 2 * SLACK * (1 + total)


def gibbs(prior: Floats, energies: Floats) -> tuple[Floats, Floats]:
    """Weights in proportion to prior * exp(-energies) along the last axis, and their KL.

    Among all posteriors these minimise the mean energy plus KL. The KL is for a search only.
    """
    with np.errstate(divide="ignore"):
        scores = np.log(prior) - energies
    peak = scores.max(axis=-1, keepdims=True)
    weights = np.exp(scores - peak)
    total = weights.sum(axis=-1, keepdims=True)
    weights /= total
    divergence = (weights * (-energies - peak - np.log(total))).sum(axis=-1)
    return weights, np.maximum(divergence, 0.0)


# The absolute loss of a Gaussian prediction that is clipped to an interval.
#
# Let f be the prediction, [a, b] the interval, c the target moved into it, and R_k = max(f - k, 0).
# The loss is |y - c| + |clip(f) - c|, and
#
#     |clip(f) - c|     = (c - a) - R_a + 2 R_c - R_b
#     (clip(f) - c)**2  = (c - a)**2 - 2 (c - a) R_a + R_a**2 - R_b**2 - 2 (b - c) R_b.
#
# So its first two moments, and their derivatives, follow from those of three ramps.

# Each moment adds a few terms, each good to a few roundings of the largest input's size.
_ERROR = 256 * float(np.finfo(np.float64).eps)


class _Ramp:
    """R = max(gap + deviation * Z, 0) for a standard normal Z.

    Its mean has the slope ``above`` in the gap, and ``density`` in the deviation.
    """

    def __init__(self, gap: Floats, deviation: Floats) -> None:
        z = np.clip(gap / deviation, -37.0, 37.0)  # Beyond this the tails underflow.
        self.above: Floats = special.ndtr(z)
        self.density: Floats = np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        self.mean: Floats = gap * self.above + deviation * self.density
        self._gap, self._deviation = gap, deviation

    @property
    def square(self) -> Floats:
        """E R**2, whose slopes are 2 ``mean`` and 2 deviation ``above``."""
        return self._gap * self.mean + self._deviation**2 * self.above


def clipped_mean(centre: Floats, deviation: Floats, low: float, high: float) -> Floats:
    """E clip(f, low, high) for f ~ N(centre, deviation**2), with deviation > 0."""
    pushed = _Ramp(low - centre, deviation).mean - _Ramp(centre - high, deviation).mean
    return np.clip(centre + pushed, low, high)


class ClippedLoss:
    """|clip(f, low, high) - y| for f ~ N(centre, deviation**2), row by row, with deviation > 0."""

    def __init__(self, centre: Floats, deviation: Floats, y: Floats, low: float, high: float):
        target = np.clip(y, low, high)
        self._centre, self.deviation, self._width = centre, deviation, high - low
        self._target, self._below, self._over = target, target - low, high - target
        self._ramps = a, c, b = tuple(_Ramp(centre - k, deviation) for k in (low, target, high))
        self._inner = self._below - a.mean + 2 * c.mean - b.mean
        square = self._below * (self._below - 2 * a.mean) + a.square - b.square
        square -= 2 * self._over * b.mean
        self.mean: Floats = self._inner + np.abs(y - target)
        self.variance: Floats = np.maximum(square - self._inner**2, 0)

    def gradient(self, d_mean: Floats, d_variance: Floats) -> tuple[Floats, Floats]:
        """Turn slopes in each row's mean and variance into slopes in its centre and deviation."""
        a, c, b = self._ramps
        d_first, d_second = d_mean - 2 * self._inner * d_variance, 2 * d_variance
        d_centre = d_first * (2 * c.above - a.above - b.above) + d_second * (
            a.mean - b.mean - self._below * a.above - self._over * b.above
        )
        d_deviation = d_first * (2 * c.density - a.density - b.density) + d_second * (
            self.deviation * (a.above - b.above) - self._below * a.density - self._over * b.density
        )
        return d_centre, d_deviation

    def outward(self, input_error: Floats | float = 0.0) -> RowLosses:
        """The moments with their rounding allowed for.

        ``input_error`` bounds the errors of centre, deviation and target, added up. The loss's
        mean and deviation each move by no more than that.
        """
        size = np.abs(self._centre - self._target) + self.deviation + self._width
        spread = np.sqrt(self.variance + _ERROR * size**2) + input_error
        return RowLosses(
            mean=self.mean,
            variance=np.minimum(spread, self._width / 2) ** 2 * (1 + SUM_SLACK),
            error=_ERROR * (size + self.mean) + input_error,
        )


def gaussian_kl(shift: Floats, log_ratio: Floats) -> float:
    """KL(N(shift, diag(exp(2 log_ratio))) || N(0, I)) in nats, rounded up.

    That is a posterior's divergence in its prior's coordinates. Its slopes in the two vectors are
    ``shift`` and exp(2 log_ratio) - 1.
    """
    twice = 2 * log_ratio
    total = float(shift @ shift + np.sum(np.expm1(twice) - twice)) / 2
    return total + SUM_SLACK * (total + len(twice))
