"""How scorers rank pairs of rows: for a change in AUC, for groups, and for many classes."""

import math
from dataclasses import dataclass
from typing import Literal

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_above, check_between, check_count
from pacbayes._numerics.rounding import round_up
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.auc import RankedClass, TwoClasses
from pacbayes._results.evidence.base import DERIVED, Evidence
from pacbayes.bounds._pairs import PairMoments, grouped_bound, paired_bound

_TOLERANCE = 1e-9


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
        check_between(self.deviation, "deviation", 0, 0.5 + _TOLERANCE)
        if abs(self.positives.mean - self.negatives.mean) > _TOLERANCE:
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
            check_between(moments.heaviest, "heaviest", math.sqrt(moments.mass) - _TOLERANCE)
        for a, b, c in (moments.of_pairs, moments.of_groups):
            if min(a, c - moments.mass**2, a * c - b * b) < -_TOLERANCE:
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
