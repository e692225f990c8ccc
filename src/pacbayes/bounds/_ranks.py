"""The bounds behind a leaderboard. Each works on many models at once, from a few sums."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import betainc, log_ndtr, ndtri

from pacbayes._numerics import Bools, Floats
from pacbayes._numerics.kl import kl_inverse_lower
from pacbayes._numerics.rounding import TAIL_MARGIN
from pacbayes.bounds._holdout import binomial_limit
from pacbayes.bounds._strata import _cap, stratified, stratified_log_p

# Lower bounds on means of values in [0, 1], from their sums and sums of squares.
#
# ln(1 + c u) / u is convex. So of all samples with those sums, a bet against a low mean wins least
# on the one that has only zeros and one other value. The proofs are in docs/proofs.md.

ROUNDOFF = 1e-12  # Of a mean, or in nats.


def two_points(totals: Floats, squares: Floats) -> tuple[Floats, Floats]:
    """The value other than 0 in that sample, and its count, which may be fractional."""
    values = np.clip(squares / np.maximum(totals, 1e-300), ROUNDOFF, 1.0)
    return values, totals / values


def mean_at_least(n: Floats, totals: Floats, squares: Floats, tops: Floats, delta: float) -> Floats:
    """A lower bound on the mean of n i.i.d. values, of which ``tops`` is the largest.

    It is never above Gaffke's bound (Vlassis and Thomas, 2026), whose p-value has a normal tail
    once the largest value is made 0. Where every value is 0 or 1 it is Clopper and Pearson's.

    >>> mean_at_least(*np.array([[100.0], [80], [80], [1]]), delta=0.05).round(6)
    array([0.7228])
    """
    slack = ROUNDOFF * totals
    values, counts = two_points(np.maximum(totals - tops - slack, 0), squares - tops**2 + slack)
    nats = float(ndtri(min(delta, 0.5))) ** 2 / (2 * n)
    bounds = values * kl_inverse_lower(np.minimum(counts / n, 1.0), nats)
    if (exact := (totals == squares) & (totals % 1 == 0)).any():
        bounds[exact] = 1 - binomial_limit((n - totals)[exact], n[exact], delta)
    return np.asarray(np.maximum(bounds - ROUNDOFF, 0.0))


def average_at_least(sizes: Floats, totals: Floats, squares: Floats, delta: float) -> float:
    """A lower bound on the plain average of the strata's means, as `stratified` conditions it."""
    values, counts = two_points(totals, squares)
    zeros = np.maximum(sizes - counts, 0.0)
    samples = [
        (np.array([1 - value, 1.0]), np.array([size - zero_count, zero_count]))
        for value, size, zero_count in zip(values, sizes, zeros, strict=True)
    ]
    return max(1 - stratified(samples, np.full(len(sizes), 1 / len(sizes)), delta) - ROUNDOFF, 0.0)


# Tests of "this model is no better than that one", from five sums over their differences.
#
# Both bound the p-value of Vlassis and Thomas (2026, arXiv:2607.08415) through the wealth of a bet,
# which is least on a sample of four values with the same sums. The proofs are in docs/proofs.md.

_STAKES = np.tanh(np.geomspace(1e-4, 5.0, 512))


@dataclass(frozen=True)
class Samples:
    """For each pair, the four values of its least favourable sample, and their counts."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, n: int, sums: Floats) -> Self:
        """From the `sums_of` each pair's n differences."""
        gains, gain_squares, defeats, rests, rest_squares = sums.T
        (gain, wins), (rest, near) = (
            two_points(gains, gain_squares),
            two_points(rests, rest_squares),
        )
        values = np.column_stack([gain, 0 * gain, rest - 1, 0 * gain - 1])
        counts = np.column_stack([wins, n - defeats - wins, near, defeats - near])
        return cls(values, np.maximum(counts, 0.0))


def sums_of(differences: Floats) -> Floats:
    """Of differences d in [-1, 1]: the sums of d and d² where d > 0, and where d < 0 the count and
    the sums of 1 + d and its square."""
    gains, lost = np.maximum(differences, 0.0), differences < 0
    rests = (1 + differences) * lost
    return np.array(
        [gains.sum(), gains @ gains, np.count_nonzero(lost), rests.sum(), rests @ rests]
    )


def paired_log_p(samples: Samples) -> Floats:
    """ln of a p-value for "the expected difference is at most 0".

    It holds for n i.i.d. differences, with n fixed beforehand. It is the least of several upper
    bounds on one p-value, so the choice among them is free: for each stake, Chernoff's bound and a
    normal tail; and the exact sign test where every difference is -1, 0 or 1.

    >>> sums = sums_of(np.repeat([1.0, 0.0, -1.0], [15, 80, 5]))
    >>> np.exp(paired_log_p(Samples.of(100, sums[None]))).round(6)
    array([0.020695])
    """
    values, counts = samples.values, samples.counts
    slack = ROUNDOFF * (1000 + counts.sum(axis=1))
    wealth = exchanged = np.zeros(len(values))
    for stake in _STAKES:
        won = (counts * np.log1p(stake * values)).sum(axis=1) - slack
        wealth = np.maximum(wealth, won)
        exchanged = np.maximum(exchanged, won - 2 * math.atanh(stake))
    normal = np.where(exchanged > 0, log_ndtr(-np.sqrt(2 * exchanged)), 0.0)
    wins, _, near, defeats = counts.T
    signs = (values[:, 0] == 1) & (wins % 1 == 0) & (near == 0)
    tail = np.maximum(betainc(np.maximum(wins, 1), defeats + 1, 0.5), 1e-200)
    exact = np.log(tail) + slack + TAIL_MARGIN.get()
    return np.asarray(np.minimum.reduce([-wealth, normal, np.where(signs, exact, 0.0)]))


def unequal_log_p(samples: Samples, level: float, allowed: float = 0.0) -> Iterator[float]:
    """ln of each p-value for "the expected differences average at most ``allowed``".

    It holds for independent differences whose laws may differ, as those of fixed tasks do. It is
    `stratified_log_p`, and so is sharpest near ``level``, which must be fixed beforehand.
    """
    mean = (1 - allowed) / 2 - ROUNDOFF
    for values, counts in zip(samples.values, samples.counts, strict=True):
        yield stratified_log_p([((1 - values) / 2, counts)], np.ones(1), mean, level)


def heaviest_row(sizes: Floats, level: float) -> float:
    """The most that a row is let weigh in a test on strata of these sizes, which weigh equally."""
    return _cap(1 / (len(sizes) * sizes), sizes, level)


def row_shares(sizes: Floats, heaviest: float) -> tuple[Floats, float]:
    """What each stratum's differences are multiplied by, and what is ``allowed`` for the rest."""
    shares = 1 / (len(sizes) * sizes * heaviest)
    return np.minimum(shares, 1.0), float(np.maximum(shares - 1, 0.0) @ sizes / sizes.sum())


# Which models are better than which, with one risk for all the pairs.


def certified_order(log_p: Floats, delta: float, known: Bools) -> Bools:
    """Whether i is better than j, from ln of a p-value for each "i is no better than j".

    Unless something that is ``known`` is false, all of it is true with probability 1 - delta,
    however the p-values depend on each other. This is Holm's step-down (1979), at delta over the
    most hypotheses that can still be true (Shaffer, 1986), with all that follows by transitivity.
    """
    better = _closed(known)
    while True:
        level = math.log(delta / most_true(better)) - ROUNDOFF
        extended = _closed(better | (log_p <= level))
        if np.array_equal(extended, better):
            return better
        better = extended


def most_true(better: Bools) -> int:
    """At most so many "i is no better than j" hold, if this transitive order does.

    One holds for each pair, and a second if the pair ties. No two models of a chain tie, so two
    chains have at most as many ties as the shorter has models.
    """
    chains: list[list[int]] = []
    for model in np.argsort(-better.sum(axis=1), kind="stable"):
        if above := next((chain for chain in chains if better[chain[-1], model]), None):
            above.append(model)
        else:
            chains.append([model])
    lengths = sorted(map(len, chains), reverse=True)
    return math.comb(len(better), 2) + sum(at * length for at, length in enumerate(lengths))


def _closed(better: Bools) -> Bools:
    better = better.copy()
    for middle in range(len(better)):
        better |= np.outer(better[:, middle], better[middle])
    return better
