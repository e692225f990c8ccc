"""Bounds on the mean of a finite population, from a part that was drawn without replacement.

A population of ``size`` losses is fixed, and every set of n of them was equally likely to be drawn.
An ``anytime`` bound holds for all n at once if the values come in a random order, and depends only
on which of them have come. docs/proofs.md has the proofs.
"""

import math
from bisect import bisect_left
from typing import Any

import numpy as np
from scipy.special import betainc, gammaln, logsumexp, ndtri

from pacbayes._numerics import Floats
from pacbayes._numerics.rounding import SLACK, least_accepted, round_up

_BOX_SHARE = 0.01  # Of delta, for both limits on the number of values that got better.
_CELLS = 128
_ROUNDOFF = 1e-7  # In nats, beside an allowance that grows with the size.
_RUNGS = np.arange(24.0)
# Each bet of an anytime bound suits the time at which this share of the population has been seen.
_SHARES = ((np.arange(16) + 0.7) / 16) ** 2


def most_errors(errors: int, n: int, size: int, delta: float, *, anytime: bool = False) -> int:
    """An upper bound on the number K of errors in a population of zeros and ones.

    It is the largest K under which so few ``errors`` have a hypergeometric chance above delta. With
    ``anytime`` it is the largest K whose likelihood is above delta times the mean likelihood of 0
    to K - 1. Source: the exact test, inverted; and Ville's inequality, for a one-sided form of the
    ratio in Waudby-Smith and Ramdas (2020).

    >>> most_errors(80, 400, 500, 0.05)
    108
    """

    def is_ruled_out(total: int) -> bool:
        if not anytime:
            return bool(_at_most(errors, n, size, total) <= delta)
        below = (1 - _at_most(errors, n + 1, size + 1, total)) * (size + 1) / (n + 1)
        return bool(total * _chances(errors, n, size, total) <= min(delta, 0.5) * below)

    totals = range(size * errors // n + 1, errors + size - n + 1)
    return totals.start - 1 + bisect_left(totals, True, key=is_ruled_out)


def greatest_excess(worse: int, better: int, n: int, size: int, delta: float) -> int:
    """An upper bound on how many more of the population's changes are for the worse than better.

    Each value is a change of -1, 0 or 1, and n is fixed beforehand. An excess is ruled out if every
    population that has it, and a plausible number of improvements, gives an outcome this low too
    small a chance. Source: Buehler (1957), with the box of Berger and Boos (1994).

    >>> greatest_excess(4, 13, 200, 250, 0.05)
    -8
    """
    fewest = size - most_errors(n - better, n, size, delta * _BOX_SHARE / 2)
    most = most_errors(better, n, size, delta * _BOX_SHARE / 2)
    edges = np.unique(np.linspace(fewest, most + 1, _CELLS + 1).round())
    betters, limits = _no_higher(worse, better, n, size, delta)

    def is_ruled_out(excess: int) -> bool:
        # In each cell, the fewest losses and the most gains make a low outcome likeliest.
        losses = np.maximum(excess + edges[:-1], 0)
        gains = np.minimum(edges[1:] - 1, size - losses)
        cells = np.column_stack([losses, gains])[gains >= edges[:-1]]
        chances = _within(betters, limits, n, size, cells[:, :1], cells[:, 1:])
        return bool(np.all(chances <= delta * (1 - _BOX_SHARE)))

    excesses = range(size * (worse - better) // n + 1, worse - better + size - n + 1)
    return excesses.start - 1 + bisect_left(excesses, True, key=is_ruled_out)


def _no_higher(worse: int, better: int, n: int, size: int, delta: float) -> tuple[Floats, Floats]:
    """The likely counts b of improvements, each with the most a that ranks no higher than was seen.

    Outcomes rank by a - b + z sqrt(a + b + z^2 / 4), which rises with a and falls with b.
    """
    nats = 8 - math.log(delta)
    reach = math.ceil(2 * math.sqrt(2 * nats * better) + 3 * nats)
    betters = np.arange(max(better - reach, 0.0), min(better + reach, n) + 1)
    z = max(math.ceil(-64 * ndtri(delta)), 0) / 64 * math.sqrt(1 - n / size)
    offset = z * z / 4
    rank = worse - better + z * math.sqrt(worse + better + offset)
    roots = np.sqrt(np.maximum(rank + 2 * betters + 2 * offset, offset)) - z / 2
    limits = np.floor(roots**2 - betters - offset + 1e-6 + SLACK * n)
    return betters, np.maximum.accumulate(np.maximum(limits, -1))


def _within(
    betters: Floats, limits: Floats, n: int, size: int, losses: Floats, gains: Floats
) -> Floats:
    """For each population, an upper bound on the chance of an outcome within the ``limits``.

    Given b, the count a is hypergeometric. The limits form a staircase, along which the chance of
    so low an a grows by one term at each step, whether that raises a or b.
    """
    corners = (limits - limits[0] + betters - betters[0]).astype(int)
    steps = np.arange(corners[-1])
    stair = np.searchsorted(corners, steps)
    next_a = limits[stair] - (corners[stair] - steps) + 1
    others, draws = size - gains, n - betters[stair]
    terms = _chances(next_a, np.minimum(draws, others), others, losses)
    terms *= np.where(corners[stair] == steps, next_a / np.maximum(draws, 1) * (draws <= others), 1)
    first = _at_most(limits[0], np.minimum(n - betters[0], others), others, losses)
    given_b = np.cumsum(np.column_stack([first, terms]), axis=1)[:, corners]
    fewer = _at_most(betters[0] - 1, n, size, gains)
    more = _at_most(n - betters[-1] - 1, n, size, others)
    return np.asarray((given_b * _chances(betters, n, size, gains)).sum(axis=1) + fewer + more)


def _chances(counts: Any, n: Any, size: Any, marked: Any) -> Floats:
    """The hypergeometric chance of each count of ``marked`` values among n draws, rounded up."""

    def log_choose(total: Any, chosen: Any) -> Any:
        return gammaln(total + 1.0) - gammaln(chosen + 1.0) - gammaln(total - chosen + 1.0)

    scale = _ROUNDOFF + SLACK * gammaln(size + 1.0) - log_choose(size, n)
    logs = log_choose(marked, counts) + log_choose(size - marked, n - counts) + scale
    return np.asarray(np.exp(logs))


def _at_most(count: float, n: Any, size: Any, marked: Any) -> Any:
    """An upper bound on the sum of `_chances` up to a count. Chernoff's bound covers far terms."""
    lowest = max(math.floor(count - 12 * math.sqrt(max(count, 0)) - 50), 0)
    mean = np.atleast_1d(n * marked / np.maximum(size, 1))
    far = np.exp(-(np.maximum(mean - lowest, 0) ** 2) / (2 * mean + 1)) * (lowest > 0)
    return _chances(np.arange(lowest, count + 1), n, size, marked).sum(axis=-1) + far.sum(axis=-1)


def finite_betting(
    values: Floats, counts: Floats, size: int, delta: float, *, anytime: bool = False
) -> float:
    """An upper bound on the mean of a population of losses in [0, 1], for n below its size.

    Against a mean m, a stake f and a horizon h give each loss x the chance
    p(x) = 1 - exp(-h (1 + f (m - x) / (1 - m))). With u the mean that m leaves to the unseen rows,

        prod_i (p(x_i) / p(u))  P(Binomial(size, p(u)) >= n)

    never exceeds a supermartingale that starts at 1, if m is the true mean. The bound is the least
    m at which an average of these reaches 1/delta. The average does not depend on delta.
    Source: Ville's inequality.

    >>> round(finite_betting(np.array([0.1, 0.5]), np.array([300.0, 100.0]), 500, 0.05), 3)
    0.213
    """
    n, total = float(counts.sum()), float(counts @ values)
    horizons = -np.log1p(-_SHARES)
    squares = 16 * 2 ** _RUNGS[:12] / (size * _SHARES[:, None])
    weights = 1 / (1 + (_RUNGS[:12] / 2) ** 4)
    if not anytime:  # One horizon, a little past the share that was drawn.
        horizons = np.array([0.02 - math.log1p(-n / size) + math.sqrt(n / size / (size - n))])
        squares, weights = 2 ** _RUNGS[None] / n, 1 / (1 + (_RUNGS / 6) ** 8)
    ladders = np.minimum(np.sqrt(3 * squares), 1.0)[..., None]

    def lack_of_wealth(unseen: float) -> float:
        m, logs = (total + (size - n) * unseen) / size, []
        returns = np.maximum((m - np.append(values, unseen)) / max(1 - m, 1e-300), -1.0)
        for horizon, stakes in zip(horizons, ladders, strict=True):
            chances = -np.expm1(-horizon * (1 + stakes * returns))
            rest = np.maximum(chances[:, -1:], 1e-300)
            with np.errstate(divide="ignore"):
                reached = np.log(betainc(n, size - n + 1, rest[:, 0]))
                logs.append(np.log(chances[:, :-1] / rest) @ counts + reached)
        wealth = float(logsumexp(logs, b=weights / weights.sum() / len(horizons)))
        return _ROUNDOFF + SLACK * n - math.log(delta) - max(wealth, -1e3)

    step = 1 / math.sqrt(n)
    unseen = least_accepted(lack_of_wealth, total / n + step, step)
    return min(round_up((total + (size - n) * unseen) / size), 1.0)
