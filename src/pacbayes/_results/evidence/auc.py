"""How a scorer ranks two classes, for a bound on 1 - AUC."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._errors import InputError
from pacbayes._numerics.checks import as_floats, check_between, check_count, check_non_negative
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import GAFFKE, Evidence
from pacbayes.bounds._auc import MOST_VALUES, Placements, Summary, auc_bound, summarise

_TOLERANCE = 1e-11


@dataclass(frozen=True, kw_only=True)
class RankedClass:
    """``counts[i]`` of a class's rows are inverted with the share ``values[i]`` of the other class.

    A count is fractional where rows were split between two neighbouring values, so as to keep
    their mean.
    """

    n: int
    values: tuple[float, ...] = field(repr=False)
    counts: tuple[float, ...] = field(repr=False)

    @classmethod
    def of(cls, side: Placements) -> Self:
        values, counts = tuple(side.values.tolist()), tuple(side.counts.tolist())
        return cls(n=side.size, values=values, counts=counts)

    @property
    def mean(self) -> float:
        side, n = self.checked(), float(check_count(self.n, "a class's size"))
        return min(math.fsum(side.values * side.counts) / n, 1.0)

    def mirrored(self) -> Self:
        """The class with 1 less each value."""
        values = tuple(1 - value for value in reversed(self.values))
        return replace(self, values=values, counts=self.counts[::-1])

    def checked(self) -> Placements:
        n = float(check_count(self.n, "a class's size", 0))
        values = check_between(self.values, "a class's values")
        counts = check_non_negative(self.counts, "a class's counts")
        if values.shape != counts.shape or values.size > MOST_VALUES or any(np.diff(values) <= 0):
            raise InputError(f"A class needs up to {MOST_VALUES} rising values, each with a count.")
        if not math.isclose(counts.sum(), n, rel_tol=_TOLERANCE) or any(counts[:1] < 1):
            raise InputError(f"The counts of a class do not hold its {self.n} rows.")
        if n <= MOST_VALUES:
            check_count(counts, "a small class's counts")
        return Placements(self.n, values, counts)


class TwoClasses(Evidence):
    """Evidence from a sample of each of two classes, whose observed loss is ``mean``."""

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, int]:
        """The numbers of positives and of negatives."""

    @abstractmethod
    def bound(self, delta: float) -> float:
        """The bound on the loss. It refuses fields that cannot belong together."""

    @property
    def n(self) -> int:
        return sum(self.sizes)

    def account(self, method: str, delta: float) -> Finding:
        share = take("sampling of the rows", delta)
        bound, mean = self.bound(share.each), self.mean  # type: ignore[attr-defined]
        return Finding(method=method, bound=bound, empirical=mean, n=self.n, shares=(share,))

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        independent = Remark(
            "independent-in-classes",
            f"The {counted} are independent, and those of each class are drawn from the source "
            f"that its new {counted} will come from. The balance of the classes does not matter.",
        )
        return [independent, GAFFKE]

    def facts(self) -> list[tuple[str, str]]:
        return [("Class sizes", f"{self.sizes[0]:,} and {self.sizes[1]:,}")]


@dataclass(frozen=True, kw_only=True)
class AucEvidence(TwoClasses):
    """The loss is 1 - AUC: the chance that a negative outscores a positive, a tie counting a half.

    ``half_inversions`` is two for each inverted pair and one for each tie. ``interaction`` is the
    variance over pairs that the rows' own shares leave unexplained. With no pairs the loss is 1.
    In each class's values, the other class's best row counts as inverted with all.
    """

    METHODS = ("reweighting",)

    kind: Literal["auc"] = "auc"
    half_inversions: int
    interaction: float
    positives: RankedClass
    negatives: RankedClass

    @classmethod
    def of(cls, positive_scores: ArrayLike, negative_scores: ArrayLike) -> Self:
        """The evidence of two classes' scores. Swap them to bound the AUC from above."""
        scores = as_floats(positive_scores, "scores"), as_floats(negative_scores, "scores")
        if any(each.ndim != 1 for each in scores):
            raise InputError("The AUC takes one score for each row.")
        summary = summarise(*scores)
        return cls(
            half_inversions=summary.half_inversions,
            interaction=summary.interaction,
            positives=RankedClass.of(summary.positives),
            negatives=RankedClass.of(summary.negatives),
        )

    @property
    def sizes(self) -> tuple[int, int]:
        return self.positives.n, self.negatives.n

    @property
    def mean(self) -> float:
        return self._summary().loss

    def bound(self, delta: float) -> float:
        return auc_bound(self._summary(), delta)

    def _summary(self) -> Summary:
        first, second = self.positives.checked(), self.negatives.checked()
        pairs = first.size * second.size
        check_between(self.half_inversions, "half_inversions", 0, 2.0 * pairs)
        check_between(self.interaction, "interaction", 0, 0.25)
        summary = Summary(first, second, self.half_inversions, self.interaction)
        for own, other in ((first, second), (second, first)) if pairs else ():
            # Take out the other class's best row. That leaves the two best rows' own pair open.
            most = own.counts @ own.values / own.size - (1 - other.values[0]) / other.size
            if not -_TOLERANCE <= most - summary.loss <= 1 / pairs + _TOLERANCE:
                raise InputError("The number of inversions does not agree with the classes.")
        return summary
