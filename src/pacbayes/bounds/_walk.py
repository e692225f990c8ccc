"""Tests along falling thresholds, for a threshold that is chosen on the rows that test it.

A walk begins at a start, tests every threshold on its way down, and ends at its first failure. Its
level is the sum of the shares of the starts that it has met. The chance that any walk gets past a
threshold at which the requirement is false is at most delta, for i.i.d. rows with any scores.

Source: the fallback procedure of Wiens (2003). docs/proofs.md shows that its starts may be
quantiles of the scores, and for a precision, their ranks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincc, betaincinv

from pacbayes._numerics.rounding import TAIL_MARGIN
from pacbayes.bounds._holdout import quantile_rank

# Stored audits rest on these.
_FIRST_START = 2.0  # Times the fewest rows that could pass.
_SPACING = 1.5
_BRACKETS = {True: 0.02, False: 0.2}  # The part of delta that places quantiles, by `exact`.
_MARGIN = 1 - 1e-9  # It covers the rounding of the shares.
_LEAST_LEVEL = 1e-200  # Below this, that function may underflow.


@dataclass(frozen=True)
class Start:
    """A threshold that flags ``first`` ranked rows or more, and is not below that of rank ``last``.

    If it is ``exact``, it is also no higher than just above the score of rank ``last``.
    """

    first: int
    last: int
    exact: bool
    share: float

    def is_ahead(self, before: int, flagged: int) -> bool:
        """Whether a walk meets it that begins where the flagged rows go from ``before`` to that."""
        return before < self.first or (self.exact and flagged < self.last)


def at_the_top(delta: float) -> list[Start]:
    """One start above every score, for a requirement that only gets harder on the way down."""
    return [Start(0, 0, exact=False, share=delta * _MARGIN)]


def by_rank(rows: int, fewest: float, delta: float, *, exact: bool, even: bool) -> list[Start]:
    """Starts among ``rows`` ranked rows, of which a test needs about ``fewest`` to pass.

    They may be ``exact`` only for a precision that is tested on these same rows. The earliest get
    most of delta, since a walk keeps its shares, unless the shares are to be ``even``.
    """
    if not fewest < rows:
        return []
    ranks, rank = set(), _FIRST_START * max(fewest, 2.0)
    while rank < rows - 1:
        ranks.add(math.ceil(rank))
        rank *= _SPACING
    ranks.add(rows - 1)
    miss = delta * _BRACKETS[exact] / (2 * len(ranks))
    brackets = [(_fewest_flagged(rows, rank, miss), rank + 1) for rank in sorted(ranks)]
    brackets = [(first, last) for first, last in brackets if exact or first >= _SPACING * fewest]
    weights = 1 / np.arange(1.0, len(brackets) + 1) ** (0 if even else 2)
    shares = weights / weights.sum() * delta * (1 - _BRACKETS[exact]) * _MARGIN
    pairs = zip(brackets, shares.tolist(), strict=True)
    return [Start(first, last, exact, share) for (first, last), share in pairs]


def by_mass(groups: int, fewest: float, delta: float) -> list[Start]:
    """Starts for independent groups, each of which spreads a mass of at most 1 over its rows.

    Each is the threshold at which the flagged rows have some expected mass. Their observed mass,
    rounded down, stands in for the rank. A test needs a mass of about ``fewest`` to pass.
    """
    firsts, first = [], _FIRST_START * max(fewest, 2.0)
    while first < groups:
        firsts.append(math.ceil(first))
        first *= _SPACING
    weights, starts = 1 / np.arange(1.0, len(firsts) + 1) ** 2, []
    for first, share in zip(firsts, weights / weights.sum() * delta * _MARGIN, strict=True):
        nats = -math.log(share * _BRACKETS[False] / 2)
        mass = (math.sqrt(nats / 2) + math.sqrt(nats / 2 + first)) ** 2
        last = math.ceil(mass + math.sqrt(2 * mass * nats) + nats / 3)
        starts.append(Start(first, last, exact=False, share=share * (1 - _BRACKETS[False])))
    return starts


def level(met: Sequence[Start], flagged: int) -> float:
    """The level of a test at so many flagged rows, on a walk from the first of these starts."""
    total = met[0].share + sum(start.share for start in met[1:] if start.last <= flagged)
    return -math.expm1(-total) if met[0].exact else total


def share_is_below(bad: int, good: int, limit: float, level: float) -> bool:
    """The exact binomial test. It never fails for fewer bad rows, or for more good ones.

    >>> share_is_below(20, 80, 0.278, 0.05), share_is_below(20, 80, 0.277, 0.05)
    (True, False)
    """
    allowed = level * (1 - TAIL_MARGIN.get())
    return good > 0 and level > _LEAST_LEVEL and bool(betaincc(bad + 1, good, limit) <= allowed)


def _fewest_flagged(rows: int, rank: int, miss: float) -> int:
    """For a quantile with at most ``rank`` rows above it, the fewest that it flags.

    Each of the two statements fails with a chance of at most ``miss``.
    """
    mass = float(betaincinv(rank + 1, rows - rank, miss * (1 - 1e-6)))
    if not (miss > _LEAST_LEVEL and 0 < mass < 1):
        return 0
    return rows + 1 - quantile_rank(rows, mass, miss, below=True)
