"""A bound on the mean of a loss that is known on a few rows, helped by a judge that scores all.

Any fixed correction c(judge's score) in [0, 1] splits the mean loss in two: the mean of
loss - c, from the labelled rows, and the mean of c, from the others. Both go into one test of
Vlassis and Thomas, so there is one margin, not two. The proof is in docs/proofs.md.
"""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri

from pacbayes._numerics.rounding import SLACK, least_accepted, round_down, round_up
from pacbayes._numerics.types import Floats
from pacbayes.bounds._gaffke import gaffke_quantile, log_tail

_INTERVAL_SHARE = 1 / 400  # Of delta, for each end of the interval on the correction's mean.
_CELLS = 256  # The interval is cut into these. The width of one is added to the margin.

Histogram = tuple[Floats, Floats]


def judged(residuals: Histogram, corrections: Histogram, height: float, delta: float) -> float:
    """An upper bound on E[loss], from loss - c on labelled rows and from c on the other rows.

    Each histogram holds distinct values in rising order, and their counts. The loss lies in
    [0, 1] and c in [0, height]. The bound ignores the order of the rows and rises with each
    residual. At height 0 it is `gaffke`.

    It holds when all rows are i.i.d., and their numbers, c and the height are fixed beforehand.
    Source: docs/proofs.md, from the theorem of Vlassis and Thomas (2026, arXiv:2607.08415).

    >>> residuals = np.array([-0.75, 0, 0.25, 1]), np.array([20.0, 180, 180, 20])
    >>> corrections = np.array([0, 0.75]), np.array([4000.0, 4000])
    >>> round(judged(residuals, corrections, height=0.75, delta=0.05), 4)
    0.5282
    """
    if height == 0:
        return gaffke_quantile(*residuals, delta)
    edges = np.linspace(*_interval(corrections, height, delta), _CELLS + 1)
    level = math.log(delta) + math.log1p(-2 * _INTERVAL_SHARE) - 1e-12
    values = np.concatenate([residuals[0], corrections[0]])
    counts = np.concatenate([residuals[1], corrections[1], [1.0]])
    labelled = np.arange(values.size) < residuals[0].size
    ratio = float(residuals[1].sum() / corrections[1].sum())

    def excess(low: float, high: float, m: float) -> float:
        """Not positive if the mean loss m is refuted for every mean of c from low to high."""
        least = m - high - SLACK  # The least mean of the residuals.
        gaps = np.where(labelled, values - least, (values - low + SLACK) * ratio)
        top = round_up(max(1 - least, (height - low + SLACK) * ratio))
        return log_tail(np.append(gaps, top), counts) - level

    mean, deviation = _normal(residuals, corrections)
    bound = 0.0
    # The outer cells nearly always give the greatest bound, and one test settles each of the rest.
    for cell in sorted(range(_CELLS), key=lambda cell: -abs(2 * cell + 1 - _CELLS)):
        test = partial(excess, edges[cell], edges[cell + 1])
        if bound == 0 or test(bound) > 0:
            guess = bound or mean - float(ndtri(delta)) * deviation
            bound = max(bound, least_accepted(test, guess, deviation / 4))
        if bound == 1:
            break
    return min(round_up(bound), 1.0)


def _interval(corrections: Histogram, height: float, delta: float) -> tuple[float, float]:
    """Gaffke's bounds from both sides on the mean of c."""
    values, counts = corrections
    cost = -math.log(_INTERVAL_SHARE)
    above = gaffke_quantile(values / height, counts, delta, cost)
    below = gaffke_quantile(1 - values[::-1] / height, counts[::-1], delta, cost)
    return max(round_down(height * (1 - below)) - SLACK, 0.0), round_up(height * above) + SLACK


def _normal(*samples: Histogram) -> tuple[float, float]:
    """The sum of the samples' means, and about its deviation. They only start the search."""
    mean, variance = 0.0, 0.0
    for values, counts in samples:
        n = float(counts.sum())
        centre = float(counts @ values) / n
        mean += centre
        variance += (float(counts @ (values - centre) ** 2) + 1) / n**2
    return mean, math.sqrt(variance)
