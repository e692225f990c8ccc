"""A bounded summary of one column of losses, which merges with others in any order."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from pacbayes._numerics.types import Floats, Ints
from pacbayes._results import SampleEvidence

GRID = 2**17  # Losses are rounded up to multiples of 1/GRID of their range.


@dataclass(frozen=True)
class Summary:
    """A sparse histogram, and the sums of the losses and of their squares.

    The sums are exact fractions, so merging adds no rounding error, however often it is done.
    """

    n: int
    total: Fraction
    squares: Fraction
    levels: Ints
    counts: Ints

    @classmethod
    def of(cls, losses: Floats) -> Self:
        """The summary of one loss or more, each in [0, 1]."""
        losses = np.ascontiguousarray(losses)
        n, total = losses.size, Fraction(float(losses.sum()))
        centre = Fraction(float(total / n))
        # Squares are summed around the mean, where nothing cancels, and moved back exactly.
        scratch = losses - float(centre)
        around = Fraction(float(np.square(scratch, out=scratch).sum()))
        squares = around + 2 * centre * total - n * centre**2
        levels = np.ceil(np.multiply(losses, GRID, out=scratch), out=scratch).astype(np.int64)
        return cls(n, total, squares, *_count(levels))

    @classmethod
    def of_counts(cls, losses: Floats, counts: Floats, most_levels: int) -> Self:
        """The summary of losses with their counts, rounded up to at most so many levels."""
        levels, totals = _count(np.ceil(losses * GRID).astype(np.int64), counts)
        step = 1
        while len(levels) > most_levels:
            step *= 2
            levels, totals = _count(-(-levels // step) * step, totals)
        n, total = int(totals.sum()), Fraction(int(levels @ totals), GRID)
        centre = Fraction(float(total / n))
        around = Fraction(float(np.square(levels / GRID - float(centre)) @ totals))
        return cls(n, total, around + 2 * centre * total - n * centre**2, levels, totals)

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both samples."""
        histogram = _count(
            np.concatenate([self.levels, other.levels]), np.concatenate([self.counts, other.counts])
        )
        return Summary(
            self.n + other.n, self.total + other.total, self.squares + other.squares, *histogram
        )

    @property
    def mean(self) -> float:
        return min(float(self.total / self.n), 1.0)

    def evidence(self) -> SampleEvidence:
        variance = (self.squares - self.total**2 / self.n) / max(self.n - 1, 1)
        return SampleEvidence(
            n=self.n,
            mean=self.mean,
            sample_variance=min(max(float(variance), 0.0), 0.5),
            grid=GRID,
            levels=tuple(self.levels.tolist()),
            counts=tuple(self.counts.tolist()),
        )


def _count(levels: Ints, weights: Ints | Floats | None = None) -> tuple[Ints, Ints]:
    """The distinct levels, and the total weight of each. Totals below 2^53 are exact."""
    if levels.size < GRID // 16:
        distinct, index = np.unique(levels, return_inverse=True)
        return distinct, np.bincount(index, weights).astype(np.int64)
    dense = np.bincount(levels, weights)
    distinct = np.flatnonzero(dense)
    return distinct, dense[distinct].astype(np.int64)
