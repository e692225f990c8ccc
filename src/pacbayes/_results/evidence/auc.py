"""How scorers rank pairs of rows, for a bound on 1 - AUC: also its change, groups and classes."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._errors import InputError
from pacbayes._numerics.checks import (
    as_floats,
    check_above,
    check_between,
    check_count,
    check_non_negative,
)
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import DERIVED, GAFFKE, Evidence
from pacbayes.bounds._auc import MOST_VALUES, Placements, Summary, auc_bound, summarise
from pacbayes.bounds._pairs import PairMoments, grouped_bound, paired_bound

_TOLERANCE = 1e-11  # Of rounding, in a check of counts.
_OF_MEANS = 1e-9  # The same for means and moments.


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


@dataclass(frozen=True, kw_only=True)
class PairedAucEvidence(TwoClasses):
    """The loss of a pair is the mean of two scorers' inversions of it, as in `AucEvidence`.

    Each class's values are its rows' mean losses, with no row moved. ``deviation`` is at least the
    standard deviation of all the pairs' losses.
    """

    METHODS = ("paired-reweighting",)

    kind: Literal["paired-auc"] = "paired-auc"
    deviation: float
    positives: RankedClass
    negatives: RankedClass

    @property
    def sizes(self) -> tuple[int, int]:
        return self.positives.n, self.negatives.n

    @property
    def mean(self) -> float:
        return self.positives.mean

    def bound(self, delta: float) -> float:
        first, second = self.positives.checked(), self.negatives.checked()
        check_between(self.deviation, "deviation", 0, 0.5 + _OF_MEANS)
        if abs(self.positives.mean - self.negatives.mean) > _OF_MEANS:
            raise InputError("The two classes do not agree on the mean.")
        return paired_bound(first, second, self.deviation, delta)


@dataclass(frozen=True, kw_only=True)
class GroupedAucEvidence(Evidence):
    """The weighted loss of the pairs whose rows come from different groups, of one scorer or two.

    With weights and no groups, each row is a group.
    """

    METHODS = ("blocks",)
    ASSUMES = (DERIVED,)

    kind: Literal["grouped-auc"] = "grouped-auc"
    moments: PairMoments

    @property
    def n(self) -> int:
        return self.moments.n

    @property
    def mean(self) -> float:
        mass = float(check_above(self.moments.mass, "mass", 0.0))
        return float(check_between(self.moments.loss, "loss", 0, mass)) / mass

    def account(self, method: str, delta: float) -> Finding:
        moments, mean, share = self.moments, self.mean, take("sampling of the groups", delta)
        check_count(moments.n, "n", 2)
        check_between([moments.mass, *moments.of_pairs, *moments.of_groups], "a moment", -1, 2)
        if moments.heaviest is not None:  # Two groups' mass is at most their weights' product.
            check_between(moments.heaviest, "heaviest", math.sqrt(moments.mass) - _OF_MEANS)
        for a, b, c in (moments.of_pairs, moments.of_groups):
            if min(a, c - moments.mass**2, a * c - b * b) < -_OF_MEANS:
                raise InputError("The moments cannot be those of any groups.")
        bound = grouped_bound(moments, share.each)
        return Finding(method=method, bound=bound, empirical=mean, n=self.n, shares=(share,))


@dataclass(frozen=True, kw_only=True)
class AveragedEvidence(Evidence):
    """The mean of several losses on the same ``n`` observations, such as each class's 1 - AUC.

    Each is bounded at an equal share of delta. One without evidence is taken as 1.
    """

    METHODS = ("equal-shares",)
    ASSUMES = (DERIVED,)

    kind: Literal["averaged"] = "averaged"
    n: int
    parts: tuple[Evidence | None, ...]

    @property
    def mean(self) -> float:
        count = float(check_count(len(self.parts), "the number of parts"))
        return math.fsum(getattr(part, "mean", 1.0) for part in self.parts) / count

    def account(self, method: str, delta: float) -> Finding:
        share = take("each of several metrics", delta, parts=len(self.parts))
        if any(getattr(part, "n", self.n) != self.n for part in self.parts):
            raise InputError(f"The parts do not each hold n = {self.n} observations.")
        bounds = [part.prove("auto", share.each).bound if part else 1.0 for part in self.parts]
        bound = min(round_up(math.fsum(bounds) / len(bounds)), 1.0)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))
