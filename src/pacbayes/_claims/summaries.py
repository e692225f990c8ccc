"""Summaries of observations and of their weights, which merge: the whole follows from any pieces.

So a file can stream, and a cluster can share the work, and the bound is the same.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from pacbayes._data.labels import Labels, factorise, joined
from pacbayes._data.merging import merged
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Remark, Sign
from pacbayes._results.evidence import SampleEvidence, WeightedEvidence
from pacbayes._results.evidence.policy import PolicyEvidence, Weighing

GRID = 2**17  # Losses are rounded up to multiples of 1/GRID of their range.
_FINEST = 2**30  # The grid of weighted losses, until they fill too many cells.
_MOST_CELLS = GRID + 1
_LIMB = 2**31
_TILE = 2**16  # Losses at a time, so that the passes over them run in the cache.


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
        moved = 2 * centre * total - n * centre**2
        if counts is not None or n <= _TILE:
            levels, around = _levels_and_squares(losses, float(centre), counts)
            return cls.of(levels, counts, (total, around + moved))
        totals = np.zeros(GRID + 1, np.int64)
        for start in range(0, n, _TILE):
            levels, around = _levels_and_squares(losses[start : start + _TILE], float(centre))
            np.add.at(totals, levels, 1)
            moved += around
        cells = np.flatnonzero(totals)
        return cls(cells, totals[cells], (total, moved))

    def merge(self, *others: "Histogram") -> "Histogram":
        parts = (self, *others)
        cells = np.concatenate([part.cells for part in parts])
        counts = np.concatenate([part.counts for part in parts])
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


def _levels_and_squares(
    losses: Floats, centre: float, counts: Ints | None = None
) -> tuple[Ints, Fraction]:
    """Each loss's level on the grid, and the sum of the squared distances from a centre."""
    scratch = losses - centre
    np.square(scratch, out=scratch)
    around = Fraction(float(scratch.sum() if counts is None else scratch @ counts))
    return np.ceil(np.multiply(losses, GRID, out=scratch), out=scratch).astype(np.int64), around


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


_GRID = 2**24
_BITS = 15  # Of a term that are kept, so that each doubling fills at most 16,384 levels.
_COMMON = 27_720_000  # A multiple of every small denominator.
_HELD = 32.0  # The weights are also tested when held to this, as one huge weight hides an excess.
_BETS = 0.8 / 2.0 ** np.arange(16)[:, None]
_FALSE_REFUSALS = 2e-4
_TRUE_RATIOS = "the weights are the true ratios of the two policies' probabilities"


def policy_terms(losses: Floats, weights: Floats) -> Histogram:
    """The terms w (1 - x), rounded down, and their sum. The weights are at most 2^38."""
    terms = weights * (1 - losses)
    fraction, exponent = np.frexp(terms * _GRID)
    levels = np.ldexp(np.floor(fraction * 2**_BITS), exponent - _BITS).astype(np.int64)
    return Histogram.of(levels, sums=[float(terms.sum())])


def policy_evidence(terms: Histogram, weights: "WeightSums") -> PolicyEvidence:
    return PolicyEvidence(
        n=terms.n,
        mean=max(1 - float(terms.sums[0] / terms.n), 0.0),
        weighing=weights.weighing(np.ones(1)),
        grid=_GRID,
        levels=tuple(terms.cells.tolist()),
        counts=tuple(terms.counts.tolist()),
    )


@dataclass(frozen=True)
class WeightSums:
    """For each column: the sums of w and w^2, the same for w held to a limit, and a fifth sum.

    That is 0 if the weights are simple fractions, whose mean may be exactly 1 by chance.
    """

    n: int
    sums: Floats

    @classmethod
    def of(cls, weights: Floats) -> Self:
        held = np.minimum(weights, _HELD)
        odd = np.abs((weights * _COMMON + 0.5) % 1 - 0.5) > 1e-3
        parts = weights, weights**2, held, held**2, odd
        return cls(len(weights), np.array([part.sum(axis=0) for part in parts]))

    def weighing(self, posterior: Floats) -> Weighing:
        """Of a policy that is drawn from the posterior over the columns."""
        total, squares = (float(sums @ posterior) for sums in self.sums[:2])
        return Weighing(mean=total / self.n, effective_n=total**2 / squares if squares else 0.0)

    def signs(self) -> list[Sign]:
        """The signs that a policy's weights average more than 1, or were made to average 1."""
        means, errors = self._means()
        if (excess := self._log_evidence() > math.log(len(means) / _FALSE_REFUSALS)).any():
            text = (
                f"{_mean(means, excess)}, which refutes that they average 1. Each must be the "
                "target policy's probability of the logged decision, over the logging policy's."
            )
            return [Sign("weights-above-one", text, _TRUE_RATIOS)]
        if ((np.abs(means - 1) < 1e-5 * errors) & (self.sums[4] > 0)).all():
            text = (
                "The weights' mean is 1 to the last digits, as if they had been divided by it. "
                "That hides the weight which the sample missed. Give them as they were."
            )
            return [Sign("rescaled-weights", text, _TRUE_RATIOS)]
        return []

    def notes(self) -> list[Remark]:
        """A note if a policy's weights are so light that its bound is loose."""
        means, errors = self._means()
        short = 1 - means > 5 * errors + 20 / self.n
        text = (
            f"{_mean(means, short)}, well below 1. The bound holds, but charges the missing "
            "weight the worst value. Perhaps the target policy makes decisions that were "
            "seldom or never logged, or these are probabilities and not their ratios."
        )
        return [Remark("weights-below-one", text)] if short.any() else []

    def _means(self) -> tuple[Floats, Floats]:
        """Each column's mean, and its standard error."""
        means, squares = self.sums[:2] / self.n
        return means, np.sqrt(np.maximum(squares - means**2, 0.0) / self.n)

    def _log_evidence(self) -> Floats:
        """Against a mean of at most 1, by ln(1 + b y) >= b y + y^2 (b + ln(1 - b)) for y >= -1."""
        totals, squares = self.sums[[0, 2], None], self.sums[[1, 3], None]
        spread = squares - 2 * totals + self.n
        logs = _BETS * (totals - self.n) + (_BETS + np.log1p(-_BETS)) * spread
        return np.asarray(logsumexp(logs, axis=(0, 1)) - math.log(2 * len(_BETS)))


def _mean(means: Floats, marked: Bools) -> str:
    column = int(marked.argmax())
    place = f" in column {column} (from 0)" if len(means) > 1 else ""
    return f"The weights' mean{place} is {means[column]:.4g}"
