"""Evidence that a mean has risen above its limit, which may be looked at for ever.

A term is z = w (x - limit), for a loss x >= 0 and a weight w in [0, 1], so z >= -limit. A gambler
with a bet b in (0, 1 / limit) multiplies her wealth by 1 + b z at each term. Gamblers with several
bets start at every row and at every batch, and their stakes add up to at most 1. `Wealth` is their
total. It ever reaches 1 / delta with probability at most delta, if

- in a batch that is taken `in_order`, each term's expectation, given all earlier terms, is at most
  0; and
- in a batch that is taken `at_once`, those expectations add up to at most 0, in any one order of
  its terms. That need not be the order in which they are given.

The terms need not be independent or alike. Source: Ville's inequality; docs/proofs.md has the
proof. Stored monitors rely on the bets and the stakes, so those are part of a stored format.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np

from pacbayes._numerics import Floats, Ints
from pacbayes._numerics.rounding import round_up

BETS = 32
_NOTHING = -1e9  # A logarithm of 0 that JSON can hold.
_TOLL = 1e-12  # Off each factor's logarithm, for rounding errors.
_LEAST_LIMIT = 1e-12  # Bets that suit a higher limit are smaller, and so are safe for a lower one.
_ROWS_AT_FIRST = 1000
_BLOCK = 2**11


@lru_cache(maxsize=1024)
def _bets(limit: float) -> tuple[Floats, Floats]:
    """The bets, and the logarithms of their shares of each stake.

    The best bet against losses of 0 and 1 with the mean p has the odds (p - limit) / (1 - p). Those
    odds run from a thousandth of the limit to 16, and those near the limit get most.
    """
    reach = max(limit, _LEAST_LIMIT)
    steps = np.linspace(-7, math.log(16 / reach), BETS)
    odds, shares = reach * np.exp(steps), 1 / (1 + (steps / 1.5) ** 2)
    return odds / (1 + odds) / reach, np.log(shares / shares.sum())


def _stake(first: Any, count: float) -> Any:
    """Half of first^(-1/4) - (first + count)^(-1/4). From first = 1 on, these add up to 1/2."""
    return -0.5 * first**-0.25 * np.expm1(-0.25 * np.log1p(count / first))


def _log_factors(terms: Floats, limit: float) -> Floats:
    """Bets by terms."""
    return np.log1p(_bets(limit)[0][:, None] * terms) - _TOLL


def growth(terms: Floats, limit: float) -> Floats:
    """For each bet, the logarithm of what these terms multiply a gambler's wealth by."""
    if len(terms) <= BETS:
        return np.asarray(_log_factors(terms, limit).sum(axis=1))
    total = np.zeros(BETS)
    values, counts = np.unique(terms, return_counts=True)
    for start in range(0, len(values), _BLOCK):
        block = slice(start, start + _BLOCK)
        total += _log_factors(values[block], limit) @ counts[block]
    return total


def alarm_level(delta: float) -> float:
    """ln(1 / delta), rounded up."""
    return round_up(-math.log(delta)) + 1e-9


@dataclass(frozen=True, kw_only=True)
class Wealth:
    """The gamblers after ``seen`` terms in ``batches``. The first ``staked`` rows' stakes are out.

    For each bet, ``logs`` has the logarithm of their wealth. ``streaks`` has the greatest growth of
    any one of them, and ``starts`` the terms before she began; these two enter no test.
    """

    batches: int = 0
    seen: int = 0
    staked: int = 0
    logs: tuple[float, ...] = (_NOTHING,) * BETS
    streaks: tuple[float, ...] = (0.0,) * BETS
    starts: tuple[int, ...] = (0,) * BETS

    @property
    def log_total(self) -> float:
        return float(np.logaddexp.reduce(self.logs))

    def has_reached(self, level: float) -> bool:
        return max(self.logs) >= level - math.log(BETS) and self.log_total >= level

    @property
    def change(self) -> int:
        """The terms that most likely came before the mean rose."""
        return self.starts[self.streaks.index(max(self.streaks))]

    def at_once(self, gains: Floats, count: int, limit: float, *, spend: bool = False) -> Self:
        """After a batch of ``count`` terms with this `growth`. No gambler starts inside it.

        The stakes of its rows go to the next batch. If their order was looked at before it was
        decided to ignore it, they must be given up instead: ``spend``.
        """
        logs, streaks = self._opened(limit) + gains, np.array(self.streaks)
        starts = np.where(streaks > 0, self.starts, self.seen)
        streaks = np.maximum(streaks, 0) + gains
        return self._after(count, count if spend else 1, logs, streaks, starts)

    def in_order(self, terms: Floats, limit: float, level: float) -> tuple[Self, "Crossing | None"]:
        """After a batch of terms, one by one; and where ln(total) first reached the level in it."""
        logs, streaks, starts = self._opened(limit), np.array(self.streaks), np.array(self.starts)
        crossing = None
        for at in range(0, len(terms), _BLOCK):
            gains = _log_factors(terms[at : at + _BLOCK], limit)
            after = np.cumsum(gains, axis=1)
            before, rows = after - gains, self.seen + at + np.arange(gains.shape[1])
            stakes = np.log(_stake(1 + rows / _ROWS_AT_FIRST, 1 / _ROWS_AT_FIRST))
            joining = _bets(limit)[1][:, None] + stakes - before
            joining[:, 0] = np.logaddexp(logs, joining[:, 0]) if at else logs
            paths = after + np.logaddexp.accumulate(joining, axis=1)
            if crossing is None and (end := _first_reaching(paths, level)):
                growths, began = _longest(streaks, starts, before[:, :end], after[:, end - 1], rows)
                crossing = Crossing(int(rows[end - 1]) + 1, int(began[growths.argmax()]))
            streaks, starts = _longest(streaks, starts, before, after[:, -1], rows)
            logs = paths[:, -1]
        return self._after(len(terms), len(terms), logs, streaks, starts), crossing

    def _after(self, count: int, staked: int, logs: Floats, streaks: Floats, starts: Ints) -> Self:
        """The gamblers after a batch of ``count`` terms, of which so many were ``staked``."""
        return type(self)(
            batches=self.batches + 1,
            seen=self.seen + count,
            staked=self.seen + staked,
            logs=tuple(logs.tolist()),
            streaks=tuple(streaks.tolist()),
            starts=tuple(starts.tolist()),
        )

    def _opened(self, limit: float) -> Floats:
        """With the next batch's stake, and those of the rows up to its first."""
        rows = 1 + self.staked / _ROWS_AT_FIRST, (self.seen + 1 - self.staked) / _ROWS_AT_FIRST
        stake = _stake(1.0 + self.batches, 1.0) + _stake(*rows)
        return np.asarray(np.logaddexp(self.logs, _bets(limit)[1] + math.log(stake)))


@dataclass(frozen=True)
class Crossing:
    """The terms seen when the wealth reached its level, and those likely before the change."""

    seen: int
    change: int


def _first_reaching(paths: Floats, level: float) -> int:
    """The number of columns up to the first whose total reaches the level, or 0."""
    close = np.flatnonzero(paths.max(axis=0) >= level - math.log(BETS))
    reached = close[np.logaddexp.reduce(paths[:, close], axis=0) >= level]
    return int(reached[0]) + 1 if len(reached) else 0


def _longest(
    streaks: Floats, starts: Ints, before: Floats, end: Floats, rows: Ints
) -> tuple[Floats, Ints]:
    """Each bet's greatest growth up to the end of a block, and its start: Page's CUSUM."""
    lowest = before.min(axis=1)
    starts = np.where(streaks > -lowest, starts, rows[before.argmin(axis=1)])
    return end + np.maximum(streaks, -lowest), starts
