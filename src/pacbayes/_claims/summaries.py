"""Summaries of observations, which merge: that of all rows follows from those of any pieces.

So a file can stream, and a cluster can share the work, and the bound is the same.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes._data.labels import Labels, factorise, joined
from pacbayes._data.merging import merged
from pacbayes._numerics.types import Floats, Ints
from pacbayes._results.evidence import SampleEvidence, WeightedEvidence

GRID = 2**17  # Losses are rounded up to multiples of 1/GRID of their range.
_FINEST = 2**30  # The grid of weighted losses, until they fill too many cells.
_MOST_CELLS = GRID + 1
_LIMB = 2**31


@dataclass(frozen=True)
class Histogram:
    """How many observations fall in each of some whole-numbered ``cells``, with exact ``sums``.

    The sums are fractions, so merging adds no rounding error, however often it is done.
    """

    cells: Ints
    counts: Ints
    sums: tuple[Fraction, ...] = ()

    @classmethod
    def of(cls, cells: Ints, counts: Ints | None = None, sums: Sequence[Any] = ()) -> Self:
        if len(cells) >= GRID // 16 and cells.min() >= 0 and cells.max() <= GRID:
            totals = np.bincount(cells, counts)
            distinct = np.flatnonzero(totals)
            totals = totals[distinct]
        elif counts is None:
            distinct, totals = np.unique(cells, return_counts=True)
        else:
            distinct, index = np.unique(cells, return_inverse=True)
            totals = np.bincount(index, counts)
        return cls(distinct, totals.astype(np.int64), tuple(map(Fraction, sums)))

    @classmethod
    def of_losses(cls, losses: Floats, counts: Ints | None = None) -> Self:
        """Of losses in [0, 1], each rounded up to the grid. The sums are of x and of x^2."""
        n = len(losses) if counts is None else int(counts.sum())
        total = Fraction(float(losses.sum() if counts is None else losses @ counts))
        centre = Fraction(float(total / n))
        # Squares are summed around the mean, where nothing cancels, and moved back exactly.
        scratch = losses - float(centre)
        np.square(scratch, out=scratch)
        around = Fraction(float(scratch.sum() if counts is None else scratch @ counts))
        levels = np.ceil(np.multiply(losses, GRID, out=scratch), out=scratch).astype(np.int64)
        return cls.of(levels, counts, (total, around + 2 * centre * total - n * centre**2))

    def merge(self, *others: "Histogram") -> "Histogram":
        parts = (self, *others)
        cells, counts = (
            np.concatenate([getattr(p, n) for p in parts]) for n in ("cells", "counts")
        )
        sums = [sum(column) for column in zip(*(part.sums for part in parts), strict=True)]
        return Histogram.of(cells, counts, sums)

    @property
    def n(self) -> int:
        return int(self.counts.sum())

    def evidence(self, most_levels: int = 0) -> SampleEvidence:
        """The evidence of a histogram of losses, on a coarser grid if it must have few levels."""
        n, (total, squares), levels, grid = self.n, self.sums, self, GRID
        while 0 < most_levels < len(levels.cells):
            levels, grid = Histogram.of(-(-levels.cells // 2), levels.counts), grid // 2
        return SampleEvidence(
            n=n,
            mean=min(float(total / n), 1.0),
            sample_variance=min(max(float((squares - total**2 / n) / max(n - 1, 1)), 0.0), 0.5),
            grid=grid,
            levels=tuple(levels.cells.tolist()),
            counts=tuple(levels.counts.tolist()),
        )


@dataclass(frozen=True)
class Masses:
    """A histogram of weighted losses: of the pairs w x, rounded up, and w (1 - x), rounded down.

    Its grid is the finest on which the pairs fill few enough cells. Each coarser grid is part of
    the finer ones, so the result does not depend on how the rows were batched. The sums are of
    w x and of w, from which the bound makes up for a coarse rounding.
    """

    pairs: Histogram
    grid: int

    @classmethod
    def of(cls, losses: Floats, weights: Floats) -> "Masses":
        """Of losses and weights in [0, 1]."""
        rounded = np.ceil(losses * GRID) / GRID
        bad = np.ceil(weights * rounded * _FINEST).astype(np.int64)
        good = np.floor(weights * (1 - rounded) * _FINEST).astype(np.int64)
        sums = float(weights @ losses), float(weights.sum())
        return cls(Histogram.of(bad * _LIMB + good, None, sums), _FINEST)._fitted()

    def merge(self, *others: "Masses") -> "Masses":
        grid = min(part.grid for part in (self, *others))
        return Masses(merged(*(part._on(grid).pairs for part in (self, *others))), grid)._fitted()

    @property
    def n(self) -> int:
        return self.pairs.n

    def evidence(self) -> WeightedEvidence:
        n, (total, weight) = self.pairs.n, self.pairs.sums
        bad, good = np.divmod(self.pairs.cells, _LIMB)
        return WeightedEvidence(
            n=n,
            mean=min(float(total / weight), 1.0) if weight else 1.0,
            weight=float(weight / n) if self.grid < GRID else None,
            grid=self.grid,
            bad=tuple(bad.tolist()),
            good=tuple(good.tolist()),
            counts=tuple(self.pairs.counts.tolist()),
        )

    def _on(self, grid: int) -> "Masses":
        if grid == self.grid:
            return self
        (bad, good), factor = np.divmod(self.pairs.cells, _LIMB), self.grid // grid
        cells = -(-bad // factor) * _LIMB + good // factor
        return Masses(Histogram.of(cells, self.pairs.counts, self.pairs.sums), grid)

    def _fitted(self) -> "Masses":
        fitted = self
        for factor in (8, 2):  # Long steps first, while they leave too many cells.
            while len(fitted.pairs.cells) > _MOST_CELLS:
                coarser = fitted._on(fitted.grid // factor)
                if factor > 2 and len(coarser.pairs.cells) <= _MOST_CELLS:
                    break
                fitted = coarser
        return fitted


@dataclass(frozen=True)
class GroupSums:
    """For each group: its label, its number of rows, and its sums of some columns in [0, 1].

    Each value is rounded up to a multiple of 2^-62 and added as two whole numbers, so that the sums
    are exact and do not depend on the order. Memory grows with the groups, not with the rows.
    """

    labels: NDArray[Any]
    sizes: Ints
    limbs: Mapping[Hashable, Ints]

    @classmethod
    def of(cls, groups: Labels, columns: Mapping[Any, Floats]) -> "GroupSums":
        """The groups keep the order of their labels."""
        sizes, limbs = np.bincount(groups.codes), {}
        present = np.flatnonzero(sizes)
        for key, values in columns.items():
            scaled = values * _LIMB
            coarse = np.floor(scaled)
            halves = coarse, np.ceil((scaled - coarse) * _LIMB)
            limbs[key] = np.array([np.bincount(groups.codes, x)[present] for x in halves], np.int64)
        return cls(groups.names[present], sizes[present], limbs)

    def merge(self, *others: "GroupSums") -> "GroupSums":
        parts = (self, *others)
        codes, labels = factorise(joined([part.labels for part in parts]))

        def added(pieces: list[Ints]) -> Ints:
            total = np.zeros(len(labels), dtype=np.int64)
            np.add.at(total, codes, np.concatenate(pieces))
            return total

        limbs = {
            key: np.array([added([part.limbs[key][half] for part in parts]) for half in (0, 1)])
            for key in self.limbs
        }
        return replace(self, labels=labels, sizes=added([one.sizes for one in parts]), limbs=limbs)

    def __getitem__(self, key: Hashable) -> Floats:
        """Each group's sum of a column."""
        coarse, fine = self.limbs[key]
        return np.asarray((coarse + fine / _LIMB) / _LIMB)
