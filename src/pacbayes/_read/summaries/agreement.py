"""Whether a suspect's numbers are statistics of other rows, to their printed rounding."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._read.summaries.suspects import Roles, Sign, Suspect, numbers_in
from pacbayes._read.summaries.words import Statistic
from pacbayes._read.table import Table

_COUNT, _SUM, _SQUARES, _FRACTIONS, _LOW, _HIGH = range(6)
_MERGERS = (np.add, np.add, np.add, np.add, np.fmin, np.fmax)
_NOTHING = np.array([0, 0, 0, 0, np.nan, np.nan])[:, None, None]
_FLOAT32 = 1e-6  # The relative error of a statistic that was kept in single precision.


@dataclass(frozen=True)
class Digest:
    """A table in small: each suspect is an item, and so is each stretch of rows between two."""

    suspects: Sequence[Suspect | None]
    rows: Ints  # Where each item begins, in its chunk
    places: Sequence[object]  # and in its file.
    sizes: Ints
    moments: Floats  # Count, sum, squares, fractions, low and high; by item; by column.
    decimals: Ints  # Of an item's first row, by column.

    @classmethod
    def of(cls, table: Table, roles: Roles, suspects: Mapping[int, Suspect]) -> "Digest":
        rows = np.array(sorted({0, *suspects, *(row + 1 for row in suspects)} - {len(table)}))
        moments = np.empty((6, len(rows), len(roles.numbers)))
        decimals = np.empty(moments.shape[1:], np.int64)
        for place, index in enumerate(roles.numbers):
            values = numbers_in(table, index)
            values[[row for row, one in suspects.items() if one.column == index]] = np.nan
            known = np.nan_to_num(values)
            with np.errstate(over="ignore"):
                single = [~np.isnan(values), known, known**2, known % 1 != 0, values, values]
            moments[:, :, place] = _merged(single, rows)
            decimals[:, place] = _decimals(table.columns[index].gather(rows), known[rows])
        places = [table.places.values[row] for row in rows]
        sizes = np.diff(rows, append=len(table))
        return cls([*map(suspects.get, rows)], rows, places, sizes, moments, decimals)

    @classmethod
    def joined(cls, parts: Sequence["Digest"]) -> "Digest":
        return cls(
            [suspect for part in parts for suspect in part.suspects],
            np.concatenate([part.rows for part in parts]),
            [place for part in parts for place in part.places],
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.moments for part in parts], axis=1),
            np.concatenate([part.decimals for part in parts]),
        )


def _merged(moments: Sequence[Floats | Bools] | Floats, starts: Ints) -> Floats:
    pairs = zip(_MERGERS, moments, strict=True)
    return np.array([merge.reduceat(part, starts, dtype=float) for merge, part in pairs])


def _decimals(cells: pl.Series, values: Floats) -> Ints:
    """The digits after the decimal mark: those that the value needs, or more if printed."""
    with np.errstate(all="ignore"):
        needed = sum(~np.isclose(values.round(digits), values, 1e-7, 0) for digits in range(12))
    if cells.dtype != pl.String:
        return np.asarray(needed)
    printed = cells.str.extract(r"[.,]([0-9]+)[ %]*$").str.len_bytes().fill_null(0)
    percent = cells.str.ends_with("%").fill_null(False)
    return np.asarray(np.maximum(needed, printed.to_numpy() + 2 * percent.to_numpy()))


class Agreement:
    """The items at ``chosen``, held against the others. Each array has a row for each of them."""

    def __init__(self, digest: Digest, chosen: Ints) -> None:
        self._moments, self._chosen = digest.moments, chosen
        self._apart = np.isin(np.arange(len(digest.sizes)), chosen)
        self._begins = np.diff(self._apart, prepend=~self._apart[:1])
        # Chosen items that follow each other share a block.
        self.block: Ints = np.cumsum(self._begins)[chosen]
        self.at_top: Bools = self.block == 1
        self.at_bottom: Bools = self.block == self._begins.sum()
        self._values = digest.moments[_LOW, chosen]
        suspects = [*filter(None, (digest.suspects[item] for item in chosen))]
        self.sign = np.array([one.sign for one in suspects], np.int64)
        self._statistics = np.array([one.statistic for one in suspects], np.int64)[:, None]
        decimals, size = digest.decimals[chosen], np.abs(self._values)
        self._unit = 10.0**-decimals
        # A bare 0 or 1 is no rounded mean. From two decimals on, digits may have been cut off.
        slack = np.select([decimals > 1, (decimals == 1) | (size >= 10)], [1, 0.5], 0)
        self._tolerance = slack * self._unit + _FLOAT32 * size + 1e-12
        self._round = (self._values % 1 == 0) & (size < 10)
        others = np.where(self._apart[:, None], _NOTHING, digest.moments)
        self._others = _merged(others, np.array([0]))

        self.has_numbers: Bools = np.any(~np.isnan(self._values), axis=1)
        self.is_whole: Bools = np.all(np.nan_to_num(self._values) % 1 == 0, axis=1)
        self.is_unlike: Bools = np.any(self._unlike, axis=1)
        with np.errstate(all="ignore"):
            self.is_near_mean: Bools = np.any(self._near_mean(), axis=1)
            chances = np.array([self._chance(scope) for scope in self._scopes()])
        # How likely a row of data would agree as well; infinite where this row does not.
        self.chance: Floats = chances.min(axis=0)
        self.agrees: Bools = np.isfinite(self.chance)
        self.includes_block: Bools = np.isfinite(chances[-1])

    @cached_property
    def _unlike(self) -> Bools:
        """Cells that look like no other row's: a fraction among whole numbers, or a large sum."""
        others, values = self._others, self._values
        inside = (others[_LOW] < values) & (values < others[_HIGH])
        fraction = inside & (values % 1 != 0) & (others[_FRACTIONS] == 0)
        largest = np.fmax(np.fmax(-others[_LOW], others[_HIGH]), 1)
        return np.asarray((fraction | (np.abs(values) > 1.9 * largest)) & ~self._runs_on(others))

    def _near_mean(self) -> Bools:
        """Cells that could be a weighted or an outdated mean."""
        mean, squares = self._others[[_SUM, _SQUARES]] / self._others[_COUNT]
        near = (self._values - mean) ** 2 <= squares - mean**2
        return np.asarray(near & (self._statistics & Statistic.MEAN > 0))

    def _scopes(self) -> Iterator[Floats]:
        """What a summary may be of: all other rows, those just above or below, all rows above."""
        yield self._others
        blocks = _merged(self._moments, np.flatnonzero(self._begins))
        nothing = np.broadcast_to(_NOTHING, self._others.shape)
        blocks = np.concatenate([nothing, blocks, nothing], axis=1)
        yield blocks[:, self.block - 1]
        yield blocks[:, self.block + 1]
        for moments, stop in ((blocks, self.block), (self._moments, self._chosen)):
            pairs = zip(_MERGERS, np.concatenate([nothing, moments], axis=1), strict=True)
            yield np.array([merge.accumulate(part)[stop] for merge, part in pairs])

    def _runs_on(self, scope: Floats) -> Bools:
        """Cells that continue a running number."""
        count, _, _, fractions, low, high = scope
        counter = (fractions == 0) & (count > 2) & (high - low + 1 >= count)
        beyond = np.fmax(self._values - high, low - self._values)
        return np.asarray(counter & (beyond <= len(self._chosen)))

    def _chance(self, scope: Floats) -> Floats:
        count, total, squares, _, low, high = scope
        mean = total / count
        variance = np.where(low == high, 0, np.maximum(squares / count - mean**2, 0))
        unbiased = variance * count / (count - 1)
        spreads = [variance, unbiased, *np.sqrt([variance, unbiased, unbiased / count])]
        exact = (
            self._is(Statistic.MEAN, mean, 100 * mean)
            | self._is(Statistic.SUM, total)
            | self._is(Statistic.COUNT, count, count.max(axis=1, keepdims=True, initial=0))
            | self._is(Statistic.SPREAD, *spreads)
        ) & (count > 0)
        between = np.clip(self._values, low, high)
        loose = self._is(Statistic.MIN, low) | self._is(Statistic.MAX, high)
        loose |= self._is(Statistic.QUANTILE, between)
        neutral = np.isnan(self._values) | self._runs_on(scope)
        neutral |= (low == high) & (self._values == low)  # Such as the key of a subtotal.
        agrees = np.all(exact | loose | neutral, axis=1) & np.any(exact | loose, axis=1)
        each = np.fmin(self._unit / np.sqrt(4 * variance), 1)
        chance = np.where(exact & ~self._round & (count > 2), each, 1).prod(axis=1)
        # One odd cell that fits is proof under a statistic's name. Without the name it may be a
        # coincidence, unless it is no small whole number and the whole row agrees.
        fits = exact & self._unlike & (count > 1)
        proven = np.where(
            self.sign == Sign.NAME, fits.any(axis=1), agrees & np.any(fits & ~self._round, axis=1)
        )
        return np.where(proven, np.minimum(chance, 1e-6), np.where(agrees, chance, np.inf))

    def _is(self, statistic: Statistic, *candidates: Floats) -> Bools:
        near = [np.abs(self._values - candidate) <= self._tolerance for candidate in candidates]
        return np.asarray(np.any(near, axis=0) & (self._statistics & statistic > 0))
