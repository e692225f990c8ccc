"""Bounds on what is read off a scorer's curves: recall at a rate of false positives, KS, and
average precision.

They hold for one fixed scorer and i.i.d. rows, and use no seed. The first two also hold given the
two class sizes. docs/proofs.md has the proofs.
"""

import math
from bisect import bisect_left

import numpy as np
from scipy.special import betainc, gammaln, log_ndtr, ndtr, ndtri, xlogy

from pacbayes._numerics import Floats, Ints, Side
from pacbayes._numerics.rounding import TAIL_MARGIN, least_accepted
from pacbayes.bounds._auc import region
from pacbayes.bounds._holdout import binomial_limit
from pacbayes.bounds._proportions import upper_limit

_ROUNDOFF = 1e-9
_RANKS = 512  # Of the negatives, at which a curve is kept.
_MOST_BINS = 4096  # Of the positives, for average precision.
_STRIDES = 16  # Across the ranks. The lower bound on KS spends most of delta on the first nine.
_LARGEST_RADIUS = 38.0  # Of two normal scores. A float holds no smaller tail.
_COUNT_SHARE = 0.02  # Of delta, for a limit on the positives' share of the rows.
_MEAN_FARE, _RANK_FARE = 0.2, 0.35  # Shares of the budget. All positives have the rest alike.
_SCORES = np.concatenate([np.arange(96) / 32, 3 * 1.125 ** np.arange(32)])  # Steps of a normal one.
_LIKELY = 40  # The step at which a pole is chosen.
_POLES = 1 + 2.0 ** np.arange(-10, 20, 0.25)
_PRICES = 2.0 ** np.arange(-18, 1, 0.125)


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


def ranks_across(n: int, count: int = _RANKS) -> Ints:
    """Ranks from 0 to n + 1, about equally many standard errors apart."""
    steps = [(n + 1) * i * i * (3 * count - 2 * i) // count**3 for i in range(count + 1)]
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
) -> tuple[float, Ints, Ints, Ints]:
    """The average precision of sorted scores, and its positives in bins from the highest down.

    A positive's peers are the other rows that score as high. Each bin has its number of positives,
    the most peers of one of them that count for the ``side``, and the fewest that do not.
    Positives count for an upper bound, and negatives for a lower one.
    """
    hits, alarms = (len(s) - np.searchsorted(s, positives)[::-1] for s in (positives, negatives))
    counted, others = (hits - 1, alarms) if side == "upper" else (alarms, hits - 1)
    count = min(max(16 * math.isqrt(len(hits)), _RANKS), _MOST_BINS)  # They narrow with the margin.
    cuts = ranks_across(len(hits) - 1, count)  # A tie that lies across one gets a bin of its own.
    edges = np.union1d(np.searchsorted(hits, hits[cuts[:-1]]), hits[cuts[1:] - 1])
    observed = float(np.mean(hits / (hits + alarms)))
    return observed, np.diff(edges), counted[edges[1:] - 1], others[edges[:-1]]


def precision_bound(counts: Floats, counted: Floats, others: Floats, n: int, delta: float) -> float:
    """From the `precision_bins` of n rows, a bound on the average precision.

    That is the mean, over new positives, of the precision at each one's score. A lower bound is
    given as 1 less it. The true precision at each positive has a p-value, and so has their mean in
    Gaffke's test. Each small p-value has a cost, and the bound is the most that a budget can buy.
    It holds for i.i.d. rows. Source: docs/proofs.md, from the theorem behind `gaffke`.

    >>> scores = np.arange(1000.0)
    >>> observed, *bins = precision_bins(scores + 500, scores, "lower")
    >>> round(observed, 3), round(1 - precision_bound(*bins, 2000, 0.05), 3)
    (0.887, 0.84)
    """
    m, z = float(counts.sum()), max(-float(ndtri(delta)) - 0.5, 0.0) + _SCORES
    most_positives = n * float(upper_limit(m, n, -float(ndtri(delta * _COUNT_SHARE))))
    budget = math.gamma(2.5) / (1 - _COUNT_SHARE) * 1.001  # The last factor covers the rounding.
    # The highest rows' precisions are the least certain, so their p-values cost the most.
    most_peers = np.minimum(counted + np.append(others[1:], n), n - 1)
    by_rank = 1 / ((most_peers + 3) * math.log1p(n / 2.5))
    fares = _RANK_FARE * by_rank + (1 - _RANK_FARE - _MEAN_FARE) / most_positives

    def cost(log_p: Floats) -> Floats:
        """Between two steps, a value is taken as the later one, at the earlier one's cost."""
        nats = np.maximum(math.log(delta) - log_p, 0.0)
        return np.insert(nats * np.sqrt(nats), 0, 0.0, axis=-1)

    counted, others = counted[:, None], others[:, None]
    rates = np.clip(upper_limit(counted - 1, np.maximum(counted + others, 1), z), 1e-99, 1 - 1e-15)
    costs = fares[:, None] * cost(_mean_log_p(counted, others, rates))
    mean_costs = _MEAN_FARE * cost(log_ndtr(-z[:-1]))  # The last score alone is over the budget.

    def reweighted(pole: Floats, logs: Floats) -> Floats:
        return np.asarray(-pole * np.expm1((logs + np.log1p(-1 / pole)) / m))

    # Any pole and any price on the budget give a bound.
    guess = counts @ np.log1p(-rates[:, _LIKELY, None] / _POLES) - z[_LIKELY] ** 2 / 2
    pole = _POLES[np.argmin(reweighted(_POLES, guess))]
    logs = np.log1p(-np.column_stack([rates, np.ones(len(counts))]) / pole)

    def least(step: int) -> float:
        price = _PRICES[step] * m / pole
        peers = counts @ (logs + price * costs).min(axis=1)
        return float(peers + (price * (mean_costs - budget) - z * z / 2).min())

    # That is concave in the price, so the best is the first after which it falls.
    best = bisect_left(range(len(_PRICES) - 1), True, key=lambda at: least(at + 1) < least(at))
    return min(float(reweighted(pole, np.array(least(best)))) + _ROUNDOFF, 1.0)


def _mean_log_p(events: Floats, others: Floats, rate: Floats) -> Floats:
    """A bound on the mean of ln(P(fewer events) + U P(as many)), over a uniform U.

    At a rate no lower than the observed one, the chances of fewer and fewer events fall ever
    faster. So a geometric series overstates all but the first few.
    """
    odds = (1 - rate) / rate
    ratios = (np.maximum(events - j, 0) / (others + 1 + j) * odds for j in range(8, -1, -1))
    fewer = 1 / (1 - next(ratios)) - 1  # As a multiple of the chance of as many.
    for ratio in ratios:
        fewer = ratio * (1 + fewer)
    ways = gammaln(events + others + 1) - gammaln(events + 1) - gammaln(others + 1)
    log_chance = ways + events * np.log(rate) + others * np.log1p(-rate)
    return np.asarray(log_chance + (1 + fewer) * np.log1p(fewer) - xlogy(fewer, fewer) - 1)
