"""The requirements that a walk along the thresholds certifies, and the check of its route.

A walk goes down, and flags more and more rows. One that goes up is the same walk in a mirror, where
the rows that are not flagged take the place of the flagged ones, and the classes change places.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats, Ints
from pacbayes._numerics.rounding import float_below
from pacbayes._results.audit.targets import SPREADS, split_suffix
from pacbayes._results.gate import Requirement
from pacbayes.bounds import _walk as walk
from pacbayes.bounds._proportions import two_proportions
from pacbayes.bounds._sums import shortfall
from pacbayes.bounds._walk import Start

# Positive and negative rows: those of all rows, and then those of each subgroup.
Counts: TypeAlias = tuple[int, ...]
# What must stay small: the negatives' share of the flagged rows, the flagged share of the
# negatives, or the flagged share of all rows.
Hazard: TypeAlias = Literal["impurity", "leak", "volume"]

_WALKS: dict[tuple[str, str], tuple[Hazard, bool]] = {  # And whether the walk goes up.
    ("precision", "lower"): ("impurity", False),
    ("answered-error", "upper"): ("impurity", False),
    ("specificity", "lower"): ("leak", False),
    ("fpr", "upper"): ("leak", False),
    ("selection-rate", "upper"): ("volume", False),
    ("npv", "lower"): ("impurity", True),
    ("recall", "lower"): ("leak", True),
    ("fnr", "upper"): ("leak", True),
    ("selection-rate", "lower"): ("volume", True),
}
_WORST_IS_HIGHEST = {"answered-error", "fpr", "fnr"}


@dataclass(frozen=True, kw_only=True)
class Leg:
    """A stretch of a walk over groups, with the whole masses behind its ``first`` and ``last`` end.

    Each group has the bad mass that it has at the last threshold, and the good mass that it has at
    the first. ``sums`` adds up bad, good, bad^2, bad * good and good^2 over the groups.
    """

    first: int
    last: int
    sums: tuple[float, float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class Route:
    """A walk from its start to the chosen threshold, in stretches that leave out no threshold.

    Each has the rows that the walk has passed at its first threshold, and at its last. ``before``
    counts the ranked rows that lie before the walk's beginning, or is -1 if no threshold does.
    A walk over groups has ``legs`` instead.
    """

    before: int
    stretches: tuple[tuple[Counts, Counts], ...] = ()
    legs: tuple[Leg, ...] = ()


def hazard_of(one: Requirement) -> tuple[Hazard, bool] | None:
    """What a walk tests for this requirement and whether it goes up, if any walk serves it."""
    stem, suffix = split_suffix(one.metric)
    guards = (one.side == "upper") == (stem in _WORST_IS_HIGHEST)
    return None if suffix in SPREADS or (suffix and not guards) else _WALKS.get((stem, one.side))


@dataclass(frozen=True, kw_only=True, eq=False)
class Walk:
    """Requirements that share one walk. ``totals`` is groups by classes, all rows first.

    Its tests are ``nested`` if one that passes at a level passes at every greater one.
    """

    requirements: Sequence[Requirement]
    subgroups: Sequence[str]
    totals: Ints
    prevalence: float | None
    delta: float
    nested: bool = True

    @property
    def goes_up(self) -> bool:
        return self._hazards[0][1]

    @cached_property
    def _hazards(self) -> list[tuple[Hazard, bool]]:
        return [found for one in self.requirements if (found := hazard_of(one)) is not None]

    @property
    def _sizes(self) -> Ints:
        return self.totals[:, ::-1] if self.goes_up else self.totals

    @property
    def _prevalence(self) -> float | None:
        return 1 - self.prevalence if self.prevalence and self.goes_up else self.prevalence

    def passed(self, flagged: Ints) -> Ints:
        """The rows that lie behind the walk, given those that are flagged."""
        return (self.totals - flagged)[..., ::-1] if self.goes_up else flagged

    def ranked(self, passed: Ints) -> Ints:
        """How many of them count for a rank. Classes that were sampled apart are ranked apart."""
        every = passed[..., 0, :]
        return np.asarray(every.sum(axis=-1) if self.prevalence is None else every[..., 0])

    @cached_property
    def starts(self) -> list[Start]:
        """They follow from the requirements, delta and the number of rows, or of each class."""
        if self._hazards[0][0] != "impurity":
            return walk.at_the_top(self.delta)
        limit, nats = min(map(_limit, self.requirements)), -math.log(self.delta)
        (positives, negatives), share = self._sizes[0].tolist(), self._prevalence
        if not 0 < limit < 1:
            fewest = 0.0 if limit else math.inf
        elif share is None:
            fewest = nats / -math.log1p(-limit)
        else:
            fewest = nats / max(negatives, 1) * positives * (1 / share - 1) * (1 / limit - 1)
        rows, even = int(self.ranked(self._sizes)), is_about_subgroups(self.requirements[0])
        return walk.by_rank(rows, fewest, self.delta, exact=share is None, even=even)

    def passes(self, first: Ints, last: Ints, met: Sequence[Start]) -> bool:
        """Whether every threshold of a stretch passes, on a walk that meets these starts."""
        level = walk.level(met, int(self.ranked(first)))
        return all(
            self._test(hazard, _limit(one), level, first[group], last[group], self._sizes[group])
            for one, (hazard, _) in zip(self.requirements, self._hazards, strict=True)
            for group in self._groups(one)
        )

    def arrives(self, route: Route, flagged: Ints) -> bool:
        """Whether the route certifies the threshold that flags these rows."""
        ends = [as_array(end, len(self.totals)) for one in route.stretches for end in one]
        steps = pairwise([np.zeros_like(self.totals), *ends, self._sizes])
        if not ends or any(np.any(earlier > later) for earlier, later in steps):
            raise InputError("The counts along the thresholds do not rise.")
        begun, ended = int(self.ranked(ends[0])), int(self.ranked(ends[-1]))
        met = [start for start in self.starts if start.is_ahead(route.before, begun)]
        if not (met and met[0].last <= ended and np.array_equal(ends[-1], self.passed(flagged))):
            return False
        if route.before > begun or (route.before < 0 < begun):
            raise InputError("The walk's beginning does not agree with its first stretch.")
        return all(self.passes(*one, met) for one in zip(ends[::2], ends[1::2], strict=True))

    def _groups(self, one: Requirement) -> Sequence[int]:
        if not split_suffix(one.metric)[1]:
            return [0 if one.subgroup is None else 1 + self.subgroups.index(one.subgroup)]
        column = "" if one.subgroup is None else f"{one.subgroup}="
        return [at for at, name in enumerate(self.subgroups, 1) if name.startswith(column)]

    def _test(
        self, hazard: Hazard, limit: float, level: float, first: Ints, last: Ints, sizes: Ints
    ) -> bool:
        """The test at the worst counts that a threshold between the first and the last can have."""
        (fewest_hits, fewest_false), (hits, false) = first.tolist(), last.tolist()
        (positives, negatives), share = sizes.tolist(), self._prevalence
        if hazard == "leak":
            return walk.share_is_below(false, negatives - false, limit, level)
        if share is None:
            volume = hits + false, positives + negatives - hits - false
            bad, good = volume if hazard == "volume" else (false, fewest_hits)
            return walk.share_is_below(bad, good, limit, level)

        def combine(first_rate: Floats, false_rate: Floats) -> Floats:
            if hazard == "volume":
                return share * first_rate + (1 - share) * false_rate
            bad = (1 - share) * false_rate
            total = bad + share * (1 - first_rate)
            return np.asarray(np.divide(bad, total, out=np.ones(total.shape), where=total > 0))

        misses = positives - hits, positives - fewest_hits
        low, high = (fewest_hits, hits) if hazard == "volume" else misses
        below, classes = math.nextafter(limit, 0), (positives, negatives)
        least = min(start.share for start in self.starts) if self.nested else None
        fewest = low, fewest_false
        return two_proportions((high, false), classes, combine, level, below, fewest, least) < limit


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupWalk:
    """The walk for a precision on all rows, or its mirror image, over so many ``groups``."""

    requirements: Sequence[Requirement]
    groups: int
    goes_up: bool
    delta: float

    @property
    def _limit(self) -> float:
        return min(map(_limit, self.requirements))

    @cached_property
    def starts(self) -> list[Start]:
        """They follow from the requirements, delta and the number of groups."""
        if not 0 < self._limit < 1:
            return []
        return walk.by_mass(
            self.groups, math.log(self.delta) / math.log1p(-self._limit), self.delta
        )

    def passes(self, leg: Leg, met: Sequence[Start]) -> bool:
        """Whether every threshold of a leg passes, on a walk that meets these starts."""
        limit, keep = self._limit, 1 - self._limit
        factors = [[keep, -limit, 0, 0, 0], [0, 0, keep**2, -2 * keep * limit, limit**2]]
        total, squares = np.array(factors) @ leg.sums
        return shortfall(self.groups, total, squares, limit, walk.level(met, leg.first)) <= 0

    def arrives(self, route: Route, _: Ints) -> bool:
        """Whether the route certifies the threshold at which it ends."""
        ends = [route.before, *(end for leg in route.legs for end in (leg.first, leg.last))]
        if not route.legs or ends != sorted(ends) or ends[-1] > self.groups:
            raise InputError("The masses along the thresholds do not rise.")
        met = [start for start in self.starts if start.is_ahead(*ends[:2])]
        reached = bool(met) and met[0].last <= ends[-1]
        return reached and all(self.passes(leg, met) for leg in route.legs)


def is_about_subgroups(one: Requirement) -> bool:
    return one.subgroup is not None or bool(split_suffix(one.metric)[1])


def as_array(counts: Counts, groups: int) -> Ints:
    """Groups by classes."""
    if len(counts) != 2 * groups or min(counts) < 0:
        raise InputError("The counts at a threshold do not fit the subgroups.")
    return np.array(counts, dtype=np.int64).reshape(groups, 2)


def as_counts(array: Ints) -> Counts:
    return tuple(array.ravel().tolist())


def _limit(one: Requirement) -> float:
    """The most that the hazard may be."""
    return one.limit if one.side == "upper" else float_below(1 - Fraction(one.limit))
