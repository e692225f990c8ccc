"""A bounded summary of one column of weighted losses, which merges with others in any order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pacbayes._numerics.types import Floats, Ints
from pacbayes._results.evidence import WeightedEvidence
from pacbayes._statistics.summary import GRID

_FINEST = 2**30
_MOST_CELLS = GRID + 1  # So that equal weights lose nothing to a plain summary.


@dataclass(frozen=True)
class Masses:
    """A sparse histogram of the pairs w x, rounded up, and w (1 - x), rounded down.

    Its grid is the finest on which the pairs fill few enough cells. Each coarser grid is part of
    the finer ones, so the result does not depend on how the rows were batched. Where it is
    coarser than that of the losses, the bound makes up for the rounding from the exact sums.
    """

    grid: int
    bad: Ints
    good: Ints
    counts: Ints
    total: float  # Of w x, before rounding.
    weight: float

    @classmethod
    def of(cls, losses: Floats, weights: Floats) -> Self:
        """The summary of losses and weights in [0, 1]."""
        rounded = np.ceil(losses * GRID) / GRID
        sums = float(weights @ losses), float(weights.sum())
        return cls.of_pairs(weights * rounded, weights * (1 - rounded), np.ones(len(losses)), *sums)

    @classmethod
    def of_pairs(
        cls, bad: Floats, good: Floats, counts: Floats, total: float, weight: float
    ) -> Self:
        up, down = np.ceil(bad * _FINEST), np.floor(good * _FINEST)
        return cls._fitted(
            _FINEST, up.astype(np.int64), down.astype(np.int64), counts, total, weight
        )

    def merge(self, other: "Masses") -> "Masses":
        """The summary of both samples."""
        grid = min(self.grid, other.grid)
        pairs = [_coarser(one.bad, one.good, one.grid // grid) for one in (self, other)]
        bad, good = map(np.concatenate, zip(*pairs, strict=True))
        counts = np.concatenate([self.counts, other.counts]).astype(np.float64)
        sums = self.total + other.total, self.weight + other.weight
        return self._fitted(grid, bad, good, counts, *sums)

    @classmethod
    def _fitted(
        cls, grid: int, bad: Ints, good: Ints, counts: Floats, total: float, weight: float
    ) -> Self:
        while True:
            cells, index = np.unique(bad * (grid + 1) + good, return_inverse=True)
            counts = np.bincount(index, counts).astype(np.float64)
            bad, good = np.divmod(cells, grid + 1)
            if len(cells) <= _MOST_CELLS:
                return cls(grid, bad, good, counts.astype(np.int64), total, weight)
            factor = 2
            while _cells(*_coarser(bad, good, 8 * factor), grid) > _MOST_CELLS:
                factor *= 8
            (bad, good), grid = _coarser(bad, good, factor), grid // factor

    @property
    def mean(self) -> float:
        return min(self.total / self.weight, 1.0) if self.weight else 1.0

    def evidence(self) -> WeightedEvidence:
        n = int(self.counts.sum())
        return WeightedEvidence(
            n=n,
            mean=self.mean,
            weight=self.weight / n if self.grid < GRID else None,
            grid=self.grid,
            bad=tuple(self.bad.tolist()),
            good=tuple(self.good.tolist()),
            counts=tuple(self.counts.tolist()),
        )


def _coarser(bad: Ints, good: Ints, factor: int) -> tuple[Ints, Ints]:
    return -(-bad // factor), good // factor


def _cells(bad: Ints, good: Ints, grid: int) -> int:
    return int(np.count_nonzero(np.diff(np.sort(bad * (grid + 1) + good)))) + 1
