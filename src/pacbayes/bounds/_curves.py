"""Bounds on what is read off a scorer's curves: recall at a rate of false positives, KS, and
average precision.

They hold for one fixed scorer and i.i.d. rows, and use no seed. The first two also hold given the
two class sizes. docs/proofs.md has the proofs.
"""

import math

import numpy as np
from scipy.special import betainc, ndtr, ndtri

from pacbayes._numerics import Floats, Ints, Side
from pacbayes._numerics.kl import kl_inverse_upper
from pacbayes._numerics.rounding import TAIL_MARGIN, least_accepted
from pacbayes.bounds._auc import region
from pacbayes.bounds._holdout import binomial_limit
from pacbayes.bounds._proportions import upper_limit

_ROUNDOFF = 1e-9
_RANKS = 512  # Of the negatives, at which a curve is kept.
_STRIDES = 16  # Across the ranks. The lower bound on KS spends most of delta on the first nine.
_LARGEST_RADIUS = 38.0  # Of two normal scores. A float holds no smaller tail.
_PRECISION_SHARES = 0.02, 0.25, 0.73  # Of delta: the positives' number, their mean, and each one.
_BY_RANK = 0.3  # The share of the scores' cost that falls with their rank.
_EXCESSES = np.concatenate([np.arange(40) / 16, 2.5 * 1.125 ** np.arange(32)])
MOST_BINS = 512
_LEAST_IN_BIN = 5


def positives_above(positives: Floats, negatives: Floats, ranks: Ints) -> Ints:
    """How many positives outscore the negative of each rank. Both classes' scores are sorted.

    The highest has rank 1. None outscores rank 0, and all outscore the rank after the last.
    """
    n = len(negatives)
    cuts = negatives[n - np.clip(ranks, 1, n)]
    above = len(positives) - np.searchsorted(positives, cuts, "right")
    return np.where(ranks > n, len(positives), np.where(ranks < 1, 0, above))


def ranks_near(rate: float, n: int) -> Ints:
    """The ranks among n negatives where the threshold of a false positive rate may lie."""
    reach = 8 * math.sqrt(n * rate * (1 - rate)) + 16
    first, last = max(math.floor(n * rate - reach), 0), min(math.ceil(n * rate + reach), n + 1)
    steps = np.arange(_RANKS // 2 + 1) * (last - first) // (_RANKS // 2)
    return np.unique(np.concatenate([[0, n + 1], first + steps]))


def recall_bound(above: Ints, m: int, n: int, rate: float, side: Side, delta: float) -> float:
    """A bound on the best recall of any threshold whose false positive rate is at most ``rate``.

    ``above`` is the `positives_above` the `ranks_near` that rate, of m positives and n negatives.
    A lower bound is given as 1 less it.

    >>> scores, ranks = np.arange(1000.0), ranks_near(0.1, 1000)
    >>> above = positives_above(scores + 500, scores, ranks)
    >>> round(1 - recall_bound(above, 1000, 1000, 0.1, "lower", 0.05), 3)
    0.561
    """
    ranks = ranks_near(rate, n)
    if side == "lower":  # The mirror image: the rows that are not flagged, from the lowest score.
        ranks, above, rate = n + 1 - ranks[::-1], m - above[::-1], 1 - rate
    # The chance that the best threshold flags as many negatives as each rank, or more.
    inner = ranks[1:-1]
    tails = np.minimum(betainc(inner, n + 1 - inner, rate) * (1 + TAIL_MARGIN.get()), 1.0)
    tails = np.concatenate([[1.0], tails, [0.0]])
    scores = -ndtri(np.minimum((tails[:-1] + tails[1:]) / 2, 0.5))

    def levels(share: float) -> Floats:
        """The level of the positives' bound at each rank. The two normal scores lie on a circle."""
        rest = (_LARGEST_RADIUS * share) ** 2 - scores**2
        return np.where(rest > 0, ndtr(-np.sqrt(np.abs(rest))), 1.0)

    def excess(share: float) -> float:
        return float(np.diff(levels(share), prepend=0.0) @ tails[:-1]) / delta - 1 + _ROUNDOFF

    level = levels(least_accepted(excess, 2 / _LARGEST_RADIUS, 1 / _LARGEST_RADIUS))
    return float(
        binomial_limit(above[1:][level < 1].astype(float), m, level[level < 1]).max(initial=0.0)
    )


def ranks_across(n: int) -> Ints:
    """Ranks from 0 to n + 1, about equally many standard errors apart."""
    steps = [(n + 1) * i * i * (3 * _RANKS - 2 * i) // _RANKS**3 for i in range(_RANKS + 1)]
    return np.unique(steps)


def ks_bound(curves: Ints, m: int, n: int, side: Side, delta: float) -> float:
    """A bound on the greatest distance between the two classes' distribution functions.

    ``curves`` has the `positives_above` the `ranks_across`: of the scores, and then of the negated
    scores. A lower bound is given as 1 less it.
    """
    ranks = ranks_across(n)

    def limits(first: Ints, second: Ints, level: float) -> Floats:
        """At each place, an upper bound on the sum of a rate of each class."""
        corners = region(m, n, level) if m <= n else region(n, m, level)[::-1]
        z1, z2 = (z[:, None, None] for z in corners)
        sums = upper_limit(first.astype(float), m, z1) + upper_limit(second.astype(float), n, z2)
        return np.asarray(sums.max(axis=0) + _ROUNDOFF)

    if side == "upper":  # The best threshold is a fixed one, so no share of delta is needed.
        return min(float(limits(curves[:, 1:], n - ranks[:-1], delta).max()) - 1, 1.0)
    misses, alarms = m - curves[:, 1:], ranks[1:] - 1
    stride = max(len(alarms) // _STRIDES, 1)
    few = slice(stride // 2, len(alarms) * 9 // 16 + 1, stride)
    anywhere = limits(misses, alarms, delta / 8 / misses.size)
    likely = limits(misses[:1, few], alarms[few], 7 * delta / 8 / alarms[few].size)
    return float(min(anywhere.min(), likely.min(), 1.0))


def precision_bins(
    positives: Floats, negatives: Floats, side: Side
) -> tuple[float, Ints, Ints, Floats]:
    """The average precision of sorted scores, and its positives in bins from the highest down.

    A positive's peers are the other rows that score as high. Each bin has its number of positives,
    their fewest peers, and their greatest share of peers that count for the ``side``, with one more
    than was seen. Positives count for an upper bound, and negatives for a lower one.
    """
    m = len(positives)
    hits, alarms = (len(s) - np.searchsorted(s, positives)[::-1] for s in (positives, negatives))
    peers, counted = hits - 1 + alarms, hits - 1 if side == "upper" else alarms
    units, steps = max(m // _LEAST_IN_BIN, 1), np.arange(MOST_BINS)
    starts = np.unique(steps**2 * units // MOST_BINS**2) * _LEAST_IN_BIN  # Finer at the top.
    shares = np.minimum((counted + 1) / np.maximum(peers, 1), 1.0)
    observed = float(np.mean(hits / (hits + alarms)))
    return observed, np.diff(starts, append=m), peers[starts], np.maximum.reduceat(shares, starts)


def precision_bound(counts: Floats, peers: Floats, shares: Floats, n: int, delta: float) -> float:
    """From the `precision_bins` of n rows, a bound on the average precision.

    That is the mean, over new positives, of the precision at each one's score. A lower bound is
    given as 1 less it. Each positive's precision has a limit at an unknown normal score. Few of
    those scores can be large, and the bound is the most that Gaffke's can then be.
    """
    m = float(counts.sum())
    z_count, z_mean, z_each = (-float(ndtri(delta * share)) for share in _PRECISION_SHARES)
    free = max(z_each - 0.4, 0.0)  # A score costs the square of its excess over this.
    cost = (1 + free**2) * ndtr(-free) - free * math.exp(-(free**2) / 2) / math.sqrt(2 * math.pi)
    budget = cost / (delta * _PRECISION_SHARES[2]) * (1 + 1e-6)
    # The highest rows' limits are the widest, so their scores cost the most.
    by_rank = 1 / ((np.append(peers[1:], n - 1) + 1) * (1 + math.log(n)))
    fares = _BY_RANK * by_rank + (1 - _BY_RANK) / (n * float(upper_limit(m, n, z_count)))
    nats = (free + _EXCESSES) ** 2 / (2 * np.maximum(peers, 1)[:, None])
    # Between two steps, a score has the later one's limit at the earlier one's cost.
    limits = np.column_stack([kl_inverse_upper(shares[:, None], nats), np.ones(len(peers))])
    costs, poles = (
        np.outer(fares, np.append(0.0, _EXCESSES**2)),
        1 + 2.0 ** np.arange(-10, 20, 0.25),
    )

    def reweighted(pole: Floats, logs: Floats) -> Floats:
        moved = logs + np.log1p(-1 / pole) - z_mean**2 / 2
        return np.asarray(-pole * np.expm1(moved / m))

    # Any pole and any price on the budget give a bound.
    guess = counts @ np.log1p(-limits[:, len(_EXCESSES) // 4, None] / poles)
    pole = poles[np.argmin(reweighted(poles, guess))]
    logs, prices = np.log1p(-limits / pole), m * 2.0 ** np.arange(-16, 2, 0.5) / pole
    least = max(counts @ (logs + price * costs).min(axis=1) - price * budget for price in prices)
    return min(float(reweighted(pole, least)) + _ROUNDOFF, 1.0)
