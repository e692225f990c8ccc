"""A weighted mean, which is also any ratio of two means."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import GAFFKE, Picked
from pacbayes.bounds._gaffke import ratio_bound, rounded_ratio_bound


@dataclass(frozen=True, kw_only=True)
class WeightedEvidence(Picked):
    """Losses x with weights w in [0, 1], for a bound on E[w x] / E[w].

    In ``counts[i]`` observations, w x was rounded up to ``bad[i] / grid`` and w (1 - x) down to
    ``good[i] / grid``. ``mean`` is the weighted mean of the exact losses, or 1 if nothing has
    weight. If the grid is coarse, ``weight`` is the mean of the exact weights, and no rounding was
    by more than 1.5 steps. ``candidates``, ``winner`` and ``complexity`` are as in a sample.
    """

    METHODS = ("gaffke",)

    kind: Literal["weighted"] = "weighted"
    n: int
    mean: float
    weight: float | None = None
    candidates: int = 1
    winner: int = 0
    complexity: float = 0.0
    grid: int
    bad: tuple[int, ...] = field(repr=False)
    good: tuple[int, ...] = field(repr=False)
    counts: tuple[int, ...] = field(repr=False)

    def account(self, method: str, delta: float) -> Finding:
        bad, good, counts = self._masses()
        share = self.share(delta)
        if self.weight is None:
            bound = ratio_bound(bad, good, counts, share.each, self.complexity)
        else:
            rounding = self._errors(bad, good, counts, self.weight), 1.5 / self.grid
            bound = rounded_ratio_bound(bad, good, counts, *rounding, share.each, self.complexity)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))

    def _masses(self) -> tuple[Floats, Floats, Floats]:
        grid, counts = check_count(self.grid, "grid"), check_count(self.counts, "counts")
        bad, good = (
            check_between(np.divide(part, grid), "a mass") for part in (self.bad, self.good)
        )
        if not bad.shape == good.shape == counts.shape or sum(self.counts) != check_count(self.n):
            raise InputError(f"The histogram does not hold n = {self.n} observations.")
        if (bad + good).max() > 1 + 1 / grid:
            raise InputError("A weight is above the largest that was declared.")
        excess = float(counts @ (bad * (1 - self.mean) - good * self.mean)) / self.n
        if not -1e-12 <= excess <= 1 / grid + 1e-5 * float(counts @ (bad + good)) / self.n:
            raise InputError("The mean does not agree with the histogram.")
        return bad, good, counts

    def _errors(
        self, bad: Floats, good: Floats, counts: Floats, weight: float
    ) -> tuple[float, float]:
        """By how much in all rounding has raised the bad masses, and lowered the good ones."""
        raised = float(counts @ bad) / self.n - weight * self.mean
        lowered = weight * (1 - self.mean) - float(counts @ good) / self.n
        if not all(-1e-12 <= error <= 1.5 / self.grid for error in (raised, lowered)):
            raise InputError("The mean weight does not agree with the histogram.")
        ticks = 1024 * self.grid  # Coarse enough to hide how the exact sums were batched.
        up, down = (max(math.floor((one - 1e-12) * ticks), 0) / ticks for one in (raised, lowered))
        return self.n * up, self.n * down

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        return [*super().assumptions(method, counted), GAFFKE]

    def facts(self) -> list[tuple[str, str]]:
        return [("Effective number", f"{self.effective_n():,.0f}")]

    def effective_n(self) -> float:
        """Kish's count of equally weighted observations that would be as precise."""
        bad, good, counts = self._masses()
        squares = float(counts @ (bad + good) ** 2)
        return float(counts @ (bad + good)) ** 2 / squares if squares else 0.0

    def enlarged(self, factor: int) -> Self:
        return replace(self, n=self.n * factor, counts=tuple(c * factor for c in self.counts))
