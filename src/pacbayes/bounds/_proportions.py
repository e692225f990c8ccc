"""Buehler's bound on a function of two proportions. docs/proofs.md has the proof.

Outcomes are ordered by a quick bound that is valid but wide. A pair of rates is then ruled out if
it lies outside a wide box around the observed rates, or if it gives an outcome this low too small
a chance. That chance is bounded on a coarse grid of logits, and between the nodes by convexity.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import expit, ndtr, ndtri_exp

from pacbayes._numerics import Floats, Ints
from pacbayes._numerics.rounding import SLACK, round_up
from pacbayes.bounds._holdout import binomial_limit

Corners = tuple[Floats, Floats]
Combine = Callable[[Floats, Floats], Floats]

_BOX_SHARE = 0.01  # Of delta, for the four sides of the box together.
_CORNERS = 8
_NODES = 36
_STAIRS = 32  # For each cell between two nodes.
_LEAST_EVENTS = 1e-3  # Every node expects this many errors, and as many successes.
_ROUNDOFF = 1e-7  # Added to the logarithm of every chance.
_UNDERFLOW = 1e-305  # Added to every chance.


def two_proportions(
    errors: tuple[int, int],
    sizes: tuple[int, int],
    combine: Combine,
    delta: float,
    floor: float = 0.0,
    fewest: tuple[int, int] | None = None,
    least_delta: float | None = None,
) -> float:
    """The greater of ``floor`` and an upper bound on combine(p1, p2).

    It holds for independent errors[i] ~ Binomial(sizes[i], p_i), and a ``combine`` from [0, 1]^2
    into [0, 1] that is fixed beforehand and never falls in either argument. ``combine`` gets two
    arrays of one shape. A size may be 0. The floor saves time, and changes nothing else:
    for the largest of many bounds, take the largest estimates first. With ``fewest``, it is a
    bound wherever the counts lie between those and ``errors``, however these were chosen.
    Bounds with one ``least_delta`` order the outcomes alike, and so never rise with delta.
    Source: Buehler (1957), with the box of Berger and Boos (1994).

    >>> round(two_proportions((20, 30), (100, 900), lambda a, b: (a + b) / 2, 0.05), 3)
    0.154
    """
    if 0 in sizes:
        limits = [
            binomial_limit(k, n, delta) if n else 1.0 for k, n in zip(errors, sizes, strict=True)
        ]
        return max(floor, _outward(combine(*np.array(limits).reshape(2, 1))))
    least = min(least_delta or delta, delta)
    corners = _corners(least)
    quick = _outward(combine(*map(upper_limit, errors, sizes, corners)))
    if quick <= floor:
        return floor
    z = math.ceil(-64 * ndtri_exp(math.log(least) + math.log(_BOX_SHARE / 4))) / 64
    first, second = map(_Rate.of, fewest or errors, errors, sizes, (z, z))
    reach = _reach(first, second, combine, corners, quick)
    rates = _worst_rates(first, second, _log_chances(first, second, reach), delta)
    return max(floor, min(quick, _outward(combine(*rates))))


def quick_bounds(
    firsts: Sequence[tuple[int, int]],
    seconds: Sequence[tuple[int, int]],
    combine: Combine,
    delta: float,
) -> Floats:
    """For each first and each second pair of errors and size: at least `two_proportions`."""
    limits = []
    for counts, scores in zip((firsts, seconds), _corners(delta), strict=True):
        errors, sizes = np.array(counts, dtype=float).T[..., None]
        limits.append(upper_limit(errors, np.maximum(sizes, 1), scores))
    values = combine(*np.broadcast_arrays(limits[0][:, None], limits[1])).max(axis=-1)
    empty = np.array([[not size for _, size in firsts]]).T | [not size for _, size in seconds]
    return np.where(empty, 1.0, np.minimum(values + SLACK, 1.0))


def _outward(values: Floats) -> float:
    """The largest of some results of ``combine``, raised past its rounding error."""
    return min(float(values.max()) + SLACK, 1.0)


@lru_cache(maxsize=64)
def _corners(delta: float) -> Corners:
    """The pairs of normal scores at which the quick bound takes its limits: a quarter circle."""
    u = (np.arange(_CORNERS) + 0.5) / _CORNERS
    length = np.sqrt(u * u + (1 - u) * (1 - u))
    return least_staircase(
        lambda radius: (radius * (1 - u) / length, radius * u / length), delta * (1 - _BOX_SHARE)
    )


@dataclass(frozen=True)
class _Rate:
    """One proportion: its side of the box, nodes along that side, and blocks of its counts."""

    n: int
    low: float
    high: float
    logits: Floats
    starts: Floats
    cumulative: Floats  # For each node and block.

    @staticmethod
    @lru_cache(maxsize=32)  # A subgroup takes part in many pairs.
    def of(fewest: int, errors: int, n: int, z: float) -> "_Rate":
        low = max(1 - float(upper_limit(n - fewest, n, z)), 0.0)
        high = float(upper_limit(errors, n, z))
        # Even steps in the arcsine are about equally many standard errors long.
        edge = math.asin(math.sqrt(_LEAST_EVENTS / n))
        ends = np.clip(np.arcsin(np.sqrt([low, high])), edge, math.pi / 2 - edge)
        logits = 2 * np.log(np.tan(np.linspace(ends[0], ends[1], _NODES)))
        starts = block_starts(n, low, high, z)
        return _Rate(n, low, high, logits, starts, cumulative(starts, n, logits))

    def slack(self) -> Floats:
        """What each node's log chance needs, so that straight lines between nodes are bounds."""
        steepest = np.clip(0.0, self.logits[:-1], self.logits[1:])
        cells = np.diff(self.logits) ** 2 * self.n * expit(steepest) * expit(-steepest) / 8
        nodes: Floats = np.maximum(np.append(cells, 0.0), np.append(0.0, cells))
        nodes[0] -= math.log1p(-_LEAST_EVENTS)  # It also stands for the rates below it.
        return nodes


def _reach(first: _Rate, second: _Rate, combine: Combine, corners: Corners, quick: float) -> Ints:
    """For each block of the first count, how many of the second hold an outcome this low."""
    firsts = upper_limit(first.starts, first.n, corners[0][:, None])
    seconds = upper_limit(second.starts, second.n, corners[1][:, None])
    reach, blocks = np.zeros(first.starts.size, dtype=np.int64), second.starts.size
    for power in reversed(range(blocks.bit_length())):
        trial = np.minimum(reach + 2**power, blocks)
        values = combine(firsts.ravel(), seconds.take(trial - 1, axis=1).ravel())
        reach = np.where(values.reshape(firsts.shape).max(axis=0) <= quick + SLACK, trial, reach)
    return np.maximum.accumulate(reach[::-1])[::-1]


def _log_chances(first: _Rate, second: _Rate, reach: Ints) -> Floats:
    """Upper bounds on the log chance of an outcome this low, at each pair of nodes."""
    masses = np.diff(first.cumulative, axis=1, prepend=0.0)
    within = second.cumulative[:, reach - 1] * (reach > 0)
    logs: Floats = np.log(masses @ within.T + _UNDERFLOW) + _ROUNDOFF
    return logs + first.slack()[:, None] + second.slack()


def _worst_rates(first: _Rate, second: _Rate, logs: Floats, delta: float) -> Corners:
    """Pairs of rates such that every pair that is not ruled out lies below one of them."""
    logits = _subdivided(first.logits)
    excess = _subdivided(logs) - math.log(delta) - math.log1p(-_BOX_SHARE)
    after = np.argmax(excess <= 0, axis=1)  # The first node of the second rate that is ruled out.
    rows = np.flatnonzero(after)
    above, below = excess[rows, after[rows] - 1], excess[rows, after[rows]]
    seconds = np.full(logits.size, second.high)
    crossing = np.interp(after[rows] - 1 + above / (above - below), range(_NODES), second.logits)
    seconds[rows] = round_up(expit(crossing))
    firsts = np.append(round_up(expit(logits[1:])), first.high)
    standing = excess[:, 0] > 0
    return (
        np.append(first.low, np.minimum(firsts[standing], 1.0)),
        np.append(second.low, np.minimum(seconds[standing], 1.0)),
    )


def _subdivided(nodes: Floats) -> Floats:
    """Straight lines between successive rows, at `_STAIRS` even steps from each but the last."""
    shares = np.arange(_STAIRS).reshape(-1, *[1] * (nodes.ndim - 1)) / _STAIRS
    lines = nodes[:-1, None] + shares * np.diff(nodes, axis=0)[:, None]
    return lines.reshape(-1, *nodes.shape[1:])


# Quick one-sided bounds on the binomial law, at any size.
#
# They rest on Zubkov and Serov's inequality (2013): for X ~ Binomial(n, p) and 0 < k <= n,
#
#     P(X < k)  <=  Phi(sign(k - n p) sqrt(2 n kl(k/n, p))).

_MOST_BLOCKS = 768


def upper_limit(errors: Floats | float, n: Floats | float, z: Floats | float) -> Floats:
    """A limit on p that misses with chance at most Phi(-z), for z >= 0. It rises with the errors.

    With q = (errors + 1)/n, it solves n (p - q)^2 = z^2 m (1 - m) for m = (q + 2 p)/3, at which
    2 n kl(q, p) >= z^2. Arithmetic and square roots give the same bits on every machine.
    """
    q = np.minimum((errors + 1) / n, 1.0)
    c = 4 * z * z / (9 * n)
    m = (q + c / 2 + np.sqrt(c * (q * (1 - q) + c / 4))) / (1 + c)
    limit: Floats = np.minimum(round_up(1.5 * m - 0.5 * q), 1.0)
    return limit


def block_starts(n: float, low: float, high: float, z: float) -> Floats:
    """Cut the counts 0..n into blocks, finely where a rate in [low, high] is likely to put them."""
    first = math.floor(n * low - z * math.sqrt(n * low * (1 - low)) - z * z / 3)
    last = math.ceil(n * high + z * math.sqrt(n * high * (1 - high)) + z * z / 3)
    first, last = max(first, 1), min(last, int(n))
    if last - first < _MOST_BLOCKS:
        return np.append(0.0, np.arange(first, last + 1))
    return np.append(0.0, first + np.arange(_MOST_BLOCKS) * (last - first) // _MOST_BLOCKS)


def cumulative(starts: Floats, n: float, logits: Floats) -> Floats:
    """Upper bounds on the chance of each block or an earlier one: one row for each rate's logit."""
    edges, logits = starts[1:], logits[:, None]
    chances = np.ones((logits.size, starts.size))
    if edges[-1] - edges[0] >= edges.size:
        chances[:, :-1] = _chance_below(edges, n, logits)
        return chances
    # Single counts. Scaling their chances to add up to 1 can only raise them.
    counts = np.append(edges[0] - 1, edges)
    log_choose = np.append(0.0, np.cumsum(np.log((n - edges + 1) / edges)))
    log_masses = log_choose + (counts - counts[0]) * logits
    sums = np.cumsum(np.exp(log_masses - log_masses.max(axis=1, keepdims=True)), axis=1)
    before = _chance_below(counts[:1], n, logits) if counts[0] else 0.0
    chances[:] = np.minimum(before + sums / sums[:, -1:], 1.0)
    return chances


def _chance_below(k: Floats, n: float, logits: Floats) -> Floats:
    """Zubkov and Serov's bound on P(X < k), for 0 < k < n."""
    mean, rest = n * expit(logits), n * expit(-logits)
    gap = np.where(logits < 0, k - mean, rest - (n - k))
    nats = k * np.log1p(gap / mean) + (n - k) * np.log1p(-gap / rest)
    chance: Floats = ndtr(np.copysign(np.sqrt(2 * np.abs(nats)), gap))
    return chance


# Confidence regions for two independent standard normal scores.

_LARGEST_SCALE = 2**8
_STEPS = 18  # Scales are multiples of 2^-10, so that every machine finds the same one.


def chance_outside(first: Floats, second: Floats) -> float:
    """The chance that no corner is above both scores. ``first`` falls and ``second`` rises."""
    beyond = ndtr(-second)
    return float(-np.diff(beyond, prepend=1.0) @ ndtr(-first) + beyond[-1])


def least_staircase(corners: Callable[[float], Corners], delta: float) -> Corners:
    """``corners(scale)`` at nearly the least scale that leaves a chance below delta outside."""
    low, high = 0.0, float(_LARGEST_SCALE)
    for _ in range(_STEPS):
        middle = (low + high) / 2
        enough = chance_outside(*corners(middle)) < delta * (1 - 1e-9)
        low, high = (low, middle) if enough else (middle, high)
    return corners(high)
