"""People's losses on a few rows, with a correction from a judge that scored all rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import DERIVED, UNSEEN, Picked
from pacbayes.bounds._judge import Histogram, judged

RANDOM_LABELS = Remark(
    "random-labels",
    "The labelled rows are a random sample of all rows: none was picked, skipped or scored by a "
    "person because of its content or the judge's score.",
)
_FIXED_JUDGE = Remark(
    "fixed-judge",
    "The judge scored each row on its own, and was not trained, prompted or chosen with these "
    "rows' labels.",
)
_RANDOM_SEED = Remark(
    "random-seed",
    "The seed that set a few rows aside was drawn afresh for these rows, as it is by default. The "
    "confidence covers that draw, and is not guaranteed for a seed that is fixed in a script.",
)


@dataclass(frozen=True, kw_only=True)
class JudgeEvidence(Picked):
    """A judge's score gives each row a correction from 0 to ``height``. All are over ``grid``.

    ``residuals`` are the labelled rows' losses, rounded up, less their corrections. ``corrections``
    are those of the rows without a label. Neither holds the rows that were drawn to teach the
    correction; ``set_aside`` counts the labelled ones among them.
    """

    METHODS = ("judged",)

    kind: Literal["judge"] = "judge"
    candidates: int = 1
    winner: int = 0
    complexity: float = 0.0
    grid: int
    height: int
    set_aside: int
    residuals: tuple[int, ...] = field(repr=False)
    residual_counts: tuple[int, ...] = field(repr=False)
    corrections: tuple[int, ...] = field(repr=False)
    correction_counts: tuple[int, ...] = field(repr=False)

    def histograms(self) -> tuple[Histogram, Histogram]:
        """The residuals and the corrections, on the scale of the losses."""
        check_between(self.height, "height", 0, float(check_count(self.grid, "grid")))
        check_count(self.set_aside, "set_aside", 0)
        return (
            self._checked("residuals", self.residual_counts, -self.height, self.grid),
            self._checked("corrections", self.correction_counts, 0, self.height),
        )

    def _checked(self, name: str, counts: tuple[int, ...], low: int, high: int) -> Histogram:
        levels = getattr(self, name)
        if not levels or len(levels) != len(counts) or np.any(np.diff(levels) <= 0):
            raise InputError(f"The {name} must rise, and have one count each.")
        return check_between(levels, name, low, high) / self.grid, check_count(counts, "counts")

    def account(self, method: str, delta: float) -> Finding:
        share, histograms = self.share(delta), self.histograms()
        mean = sum(float(np.average(values, weights=counts)) for values, counts in histograms)
        return Finding(
            method=method,
            bound=judged(*histograms, self.height / self.grid, self.searched(share.each)),
            empirical=min(max(mean, 0.0), 1.0),
            n=sum(self.residual_counts),
            shares=(share,),
        )

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        own = [RANDOM_LABELS, _FIXED_JUDGE, _RANDOM_SEED, DERIVED]
        return [*super().assumptions(method, counted), *own]

    def facts(self) -> list[tuple[str, str]]:
        use = f"corrects by up to {self.height / self.grid:.0%} of the range"
        return [
            ("Labels set aside", f"{self.set_aside:,}, to learn how far to trust the judge"),
            ("The judge", use if self.height else "did not agree with those, and is not used"),
        ]

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        z, (people, judge) = -float(ndtri(delta)), map(_variance_of_mean, self.histograms())
        yield UNSEEN, finding.empirical + z * math.sqrt(people + judge)
        yield "Chance in the judge's own mean", finding.empirical + z * math.sqrt(people)
        yield "What the judge does not explain of the labels", finding.empirical

    def enlarged(self, factor: int) -> Self:
        return replace(
            self,
            residual_counts=tuple(count * factor for count in self.residual_counts),
            correction_counts=tuple(count * factor for count in self.correction_counts),
        )


def _variance_of_mean(histogram: Histogram) -> float:
    values, counts = histogram
    n = float(counts.sum())
    return float(counts @ (values - counts @ values / n) ** 2) / n**2
