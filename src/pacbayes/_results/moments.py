"""The sums of a subgroup from which a gap or a ratio gets one test."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from pacbayes._errors import InputError


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """The sums of this subgroup's two masses, each times each of those of another ``subgroup``.

    Where they could tell of a handful of observations, they are rounded down to a multiple of
    ``blur``.
    """

    subgroup: str
    products: tuple[float, float, float, float]
    blur: int = 0


@dataclass(frozen=True, kw_only=True)
class Moments:
    """An observation with a weight w and a scaled value x has the masses w x and w (1 - x).

    These are the ``totals`` of the two, and the sums of their products: with themselves as the
    ``squares``, and with those of each earlier subgroup of the column that has some observation
    too. The ``method`` names the test.
    """

    method: Literal["gamma-contrast"] = "gamma-contrast"
    totals: tuple[float, float]
    squares: tuple[float, float, float, float]
    overlaps: tuple[Overlap, ...] = ()

    def check(self, n: int, mean: float) -> None:
        """Refuse sums that cannot come from so many observations with this mean."""
        bad, good = self.totals
        sums = np.array([self.squares, *(overlap.products for overlap in self.overlaps)])
        slack = 1e-9 * n
        agrees = min(bad, good, sums.min(), *(overlap.blur for overlap in self.overlaps)) >= 0
        agrees &= abs(bad - mean * (bad + good)) <= slack and bad + good <= n + slack
        agrees &= (bad + good) ** 2 <= n * (sum(self.squares) + slack)
        if not (agrees and sums.sum(axis=1).max() <= bad + good + slack):
            raise InputError("A subgroup's sums do not agree with its evidence.")

    def enlarged(self, factor: int) -> Self:
        """The sums if ``factor`` times the observations looked the same."""

        def times(sums: tuple[float, ...]) -> tuple[float, ...]:
            return tuple(factor * value for value in sums)

        overlaps = tuple(replace(one, products=times(one.products)) for one in self.overlaps)  # type: ignore[arg-type]
        totals, squares = times(self.totals), times(self.squares)
        return replace(self, totals=totals, squares=squares, overlaps=overlaps)  # type: ignore[arg-type]
