"""Bounds on a weighted mean of independent losses whose means differ, as in fixed strata.

Gaffke's bound needs one mean for all rows. Two tests of "the weighted mean is at least m" do not:

* A gamma tail, which comes near the normal approximation. It bounds the p-value of Vlassis and
  Thomas at the rows' own, unknown means, through a confidence bound on the squares around them.
* A wealth of bets, which is the sharper where the rows can vary little: few rows, or m near 0 or 1.

Which one tests m, and every constant in it, follows from m, delta, the weights and the sizes. So
the choice costs nothing. A third test serves the small p-values of a leaderboard. None needs the
rows of a stratum to share a law. The proofs are in docs/proofs.md.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainccinv, log_ndtr, ndtri

from pacbayes._numerics import Floats, Ints
from pacbayes._numerics.rounding import TAIL_MARGIN, least_accepted, round_up
from pacbayes.bounds._holdout import clopper_pearson

_SQUARES_SHARE = 0.02  # Of delta, for the bound on the squares.
# The prior on the strata's means: normal around m, with one of these variances.
_SPREADS = np.array([0.0, 0.001, 0.01, 0.1])
_LOG_SPREAD_PRIOR = np.log([1 / 2, 1 / 6, 1 / 6, 1 / 6])
# The bets' log-odds, in multiples of the best for the most variable rows that they serve.
_RUNGS = np.array([1.25, 2.5, 5.0, 10.0])
_LOG_RUNG_PRIOR = np.log([0.45, 0.25, 0.15, 0.15])
_MOST_ODDS = 12.0  # As a logarithm.
_CELL_ENDS = np.linspace(0, 1, 7)
_ROUNDOFF = 1e-9  # In nats, and relative to the squares.
_SUM_ROUNDOFF = 1e-13  # Of a weighted mean.


def stratified(samples: Sequence[tuple[Floats, Floats]], weights: Floats, delta: float) -> float:
    """An upper bound on sum_s weights_s mu_s, where mu_s is the expected loss in stratum s.

    Each sample is one stratum's losses in [0, 1], and how often each occurs. The bound ignores
    their order. It holds for independent rows, when the strata, their sizes, the weights, which
    add up to 1, and any rounding of the losses are fixed beforehand: that it rises with each loss
    is tested, but not proved. Source: docs/proofs.md, from the theorem of Vlassis and Thomas
    (2026, arXiv:2607.08415).

    >>> losses = np.array([0.0, 1.0])
    >>> easy, hard = (losses, np.array([450.0, 50.0])), (losses, np.array([100.0, 100.0]))
    >>> round(stratified([easy, hard], np.array([0.5, 0.5]), delta=0.05), 3)
    0.337
    """
    rows = _Rows.of(samples, weights, delta)
    return min(round_up(rows.forfeit + rows.weight * _bound(rows, delta)) + _SUM_ROUNDOFF, 1.0)


def stratified_log_p(
    samples: Sequence[tuple[Floats, Floats]], weights: Floats, mean: float, level: float = 1e-4
) -> float:
    """ln of a p-value for "sum_s weights_s mu_s >= mean", under the conditions of `stratified`.

    It is built for the small p-values of many tests, and is not the inverse of `stratified`. It is
    sharpest near ``level``, valid for any level fixed beforehand, and never below level / e^20.
    """
    rows = _Rows.of(samples, weights, level)
    m = min((mean - rows.forfeit - _SUM_ROUNDOFF) / rows.weight, 1 - _SUM_ROUNDOFF)
    return _tuned_log_p(rows, m, level) if m > rows.mean else 0.0


def stratified_binomial(errors: int, n: int, delta: float) -> float:
    """An upper bound on the average chance of an error in n independent trials.

    The chances may differ. For delta <= 1/4 this is `clopper_pearson`, except that n - 1 errors
    give 1 - delta/n (Mattner and Tasto, 2015). For any delta: the binomial has the heaviest lower
    tail from one below the mean on (Hoeffding, 1956), so the bound is kept at (errors + 1)/n or
    more; and the chance of any success is at most the sum of the chances.

    >>> round(stratified_binomial(errors=20, n=100, delta=0.05), 9)
    0.27720025
    """
    exact = float(clopper_pearson(errors, n, delta))
    least = 1 - delta / n if errors == n - 1 else (errors + 1) / n
    return min(max(exact, round_up(least)), 1.0)


@dataclass(frozen=True)
class _Rows:
    """The strata, with no row heavier than a cap. The weight above it counts as a loss of 1."""

    forfeit: float  # The weight above the cap.
    weight: float  # The rest. The fields below take it as 1.
    heaviest: float  # The weight of the heaviest row.
    mean: float
    # For each stratum:
    shares: Floats  # A row's weight over the heaviest.
    masses: Floats  # The sum of the rows' squared shares.
    means: Floats
    # For each distinct loss of each stratum:
    losses: Floats
    counts: Floats
    strata: Ints

    @classmethod
    def of(cls, samples: Sequence[tuple[Floats, Floats]], weights: Floats, delta: float) -> "_Rows":
        losses, counts = (np.concatenate(part, dtype=float) for part in zip(*samples, strict=True))
        strata = np.repeat(np.arange(len(samples)), [len(values) for values, _ in samples])
        starts = np.searchsorted(strata, np.arange(len(samples)))
        sizes = np.add.reduceat(counts, starts)
        means = np.add.reduceat(counts * losses, starts) / sizes
        each = weights / sizes
        cap = _cap(each, sizes, delta)
        shares = np.minimum(each / cap, 1.0)
        total = float(shares @ sizes)
        forfeit = float(np.maximum(each - cap, 0.0) @ sizes)
        mean = float(shares @ (sizes * means)) / total
        masses = sizes * shares**2
        return cls(
            forfeit, cap * total, 1 / total, mean, shares, masses, means, losses, counts, strata
        )


def _cap(each: Floats, sizes: Floats, delta: float) -> float:
    """The row weight that promises the least margin. Only a tiny stratum is worth giving up."""
    order = np.argsort(each)
    each, sizes = each[order], sizes[order]
    above = sizes.sum() - np.cumsum(sizes)
    kept = np.cumsum(sizes * each) + above * each
    squares = np.cumsum(sizes * each**2) + above * each**2
    nats = -math.log(delta)
    planned = 1 - kept + np.sqrt(nats * squares) / 2 + min(nats / 2, 2.0) * each
    return float(each[np.argmin(np.where(each > 0, planned, np.inf))])


def _bound(rows: _Rows, delta: float) -> float:
    """The greatest m that its test does not refute."""

    def lack_of_wealth(m: float) -> float:
        return -math.log(delta) - max(_log_wealth(rows, m, delta), -1e3)

    edge = _edge(rows, delta)
    if edge < 0.5 and lack_of_wealth(1 - edge) <= 0:
        bound = _gamma_bound(rows, delta, 1 - edge)
        if bound > edge:
            return bound
        if lack_of_wealth(edge) > 0:
            return edge
    step = math.sqrt(rows.heaviest)
    return least_accepted(lack_of_wealth, min(rows.mean + step, edge), step / 2)


def _bets_variance(rows: _Rows, delta: float) -> float:
    """The greatest variance, in heaviest rows, that is left to the bets."""
    return min(1.4 * max(math.log(delta) ** 2, 4.0), float(rows.masses.sum()) / 4)


def _edge(rows: _Rows, delta: float) -> float:
    """The bets test every m that lies this near to 0 or 1."""
    ratio = _bets_variance(rows, delta) / float(rows.masses.sum())
    return 2 * ratio / (1 + math.sqrt(max(1 - 4 * ratio, 0.0)))


def _log_wealth(rows: _Rows, m: float, delta: float) -> float:
    """ln of the average wealth of the bets."""
    log_odds = _RUNGS * math.sqrt(-2 * math.log(delta) / _bets_variance(rows, delta))
    logs = _log_products(rows, m, np.minimum(log_odds, _MOST_ODDS))
    return float(np.logaddexp.reduce(logs + _LOG_RUNG_PRIOR))


def _log_products(rows: _Rows, m: float, log_odds: Floats) -> Floats:
    """ln prod_i (1 + stake share_i (m - x_i)), rounded down, for each bet. It rises with m."""
    stakes = 1 / (1 / np.expm1(log_odds) + 1 - m)
    returns = rows.shares[rows.strata] * (m - rows.losses)
    return np.asarray(np.log1p(np.outer(stakes, returns)) @ rows.counts - _ROUNDOFF)


def _squares(rows: _Rows, *centres: float) -> float:
    """1 + sum_i share_i^2 (x_i - mu_i)^2 exceeds this by r with a chance of at most exp(-2r).

    The prior's centre must be fixed. The result covers any that lies between those given.
    """
    residuals = rows.shares[rows.strata] * (rows.losses - rows.means[rows.strata])
    widths = 1 + 4 * np.outer(_SPREADS, rows.masses)
    offsets = rows.masses * (rows.means - np.array(centres)[:, None]) ** 2
    between = (offsets @ (1 / widths).T).max(axis=0) + np.log(widths).sum(axis=1) / 4
    mixed = -float(np.logaddexp.reduce(_LOG_SPREAD_PRIOR - 2 * between)) / 2
    return (1 + float(rows.counts @ residuals**2) + mixed) * (1 + _ROUNDOFF)


def _gamma_bound(rows: _Rows, delta: float, ceiling: float) -> float:
    """The greatest m up to ``ceiling`` that the gamma tail does not refute, found from above."""
    level = delta * (1 - _SQUARES_SHARE) * (1 - _ROUNDOFF - TAIL_MARGIN.get())
    excess = -(math.log(delta) + math.log(_SQUARES_SHARE)) / 2
    least = 1 + float(ndtri(delta)) ** 2  # Below it, a lower loss could widen the margin too fast.
    for _ in range(8):
        shape = max(_squares(rows, rows.mean, ceiling) + excess, least)
        quantile = float(gammainccinv(shape, level)) * (1 + _SUM_ROUNDOFF)
        distance = max(quantile - shape, 1 + math.sqrt(shape + 1))
        ceiling = min(ceiling, rows.mean + rows.heaviest * (1 + distance))
    return ceiling


def _tuned_log_p(rows: _Rows, m: float, level: float) -> float:
    """A normal tail for the one bet that suits the true squares, wherever those may lie."""
    returns = rows.shares[rows.strata] * (m - rows.losses)
    squares = float(rows.counts @ returns**2) + 1e-100
    # The result is at least this guess, so the interval's share of it is paid.
    guess = float(log_ndtr(-(rows.counts @ returns) / math.sqrt(squares)))
    guess = max(guess, math.log(level) - 20)
    greatest, nats = max(m, 1 - m) ** 2, _ROUNDOFF - guess - math.log(_SQUARES_SHARE / 2)
    ends = greatest * _poisson_interval(squares / greatest, nats)
    low, high = np.minimum(max(-float(ndtri(level)), 1.0) / np.sqrt(ends[::-1] + 1.5), _MOST_ODDS)
    log_odds = low * (high / low) ** _CELL_ENDS
    logs = _log_products(rows, m, log_odds)
    least = np.minimum(logs[:-1], logs[1:])  # In each cell, as the log is concave in the stake.
    normal = log_ndtr(-np.sqrt(2 * np.maximum(least - 2 * log_odds[1:], 0.0)))
    tails = np.minimum(np.where(least > 2 * log_odds[1:], normal, 0.0), -least)
    return min(max(float(tails.max()) - math.log1p(-_SQUARES_SHARE), guess) + _ROUNDOFF, 0.0)


def _poisson_interval(count: float, nats: float) -> Floats:
    """The two means v with v - count - count ln(v / count) = nats, by Newton from outside."""
    excess = nats / count
    start = excess + math.sqrt(2 * excess)
    logs = np.array([-start, math.log1p(start)])
    for _ in range(2):
        logs -= (np.expm1(logs) - logs - excess) / np.expm1(logs)
    return np.asarray(count * np.exp(logs))
