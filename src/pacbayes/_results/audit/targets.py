"""One claim of an audit, and what it is about."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pacbayes._results.audit import subgroups
from pacbayes._results.audit.measurement import Measurement
from pacbayes._results.gate import Requirement
from pacbayes._results.scope import Side

SUFFIXES = ("-worst", "-gap")
_MOST_GROWTH = 10**6


@dataclass(frozen=True, kw_only=True)
class Claim:
    """That a metric lies between ``lower`` and ``upper``, on a subgroup or (None) on all rows.

    ``n`` rows or groups count for it, and ``observed`` is None if none does. A side that is not
    bounded is at the end of the metric's range. ``vacuous`` says that both are.
    """

    metric: str
    subgroup: str | None
    n: int
    observed: float | None
    lower: float
    upper: float
    vacuous: bool = field(repr=False)
    sentence: str = field(default="", repr=False, compare=False)


@dataclass(frozen=True, eq=False)
class Target:
    """What one claim is about: one measurement, or the worst or the gap of several."""

    parts: tuple[Measurement, ...]
    suffix: str = ""

    @property
    def key(self) -> tuple[str, str | None]:
        return self.parts[0].metric + self.suffix, None if self.suffix else self.parts[0].subgroup

    @property
    def ends(self) -> tuple[float, float]:
        low, high = self.parts[0].ends
        return (0.0, high - low) if self.suffix == "-gap" else (low, high)

    @property
    def observed(self) -> float | None:
        if self.suffix == "-gap":
            return subgroups.observed_gap(self.parts)
        seen = [part.observed for part in self.parts if part.observed is not None]
        return subgroups.worst_of(self.parts, seen) if seen else None

    def limit(self, side: Side, delta: float) -> float:
        if self.suffix == "-gap":
            return subgroups.gap_limit(self.parts, side, delta)
        if self.suffix == "-worst":
            return subgroups.worst_limit(self.parts, side, delta)
        (part,) = self.parts  # One of each class's metrics is listed, and not named.
        return (part.limit if part.family == part.metric else part.listed_limit)(side, delta)

    def claim(self, limit: Callable[[Side], float], sides: Sequence[Side] = ()) -> Claim:
        """The claim with these limits, on the given sides only if any are given."""
        low, high = self.ends
        lower = low if sides and "lower" not in sides else max(limit("lower"), low)
        upper = high if sides and "upper" not in sides else min(limit("upper"), high)
        return Claim(
            metric=self.key[0],
            subgroup=self.key[1],
            n=sum(part.n for part in subgroups.by_column(self.parts)[0]),
            observed=self.observed,
            lower=lower,
            upper=upper,
            vacuous=(lower, upper) == (low, high),
        )


def split_suffix(name: str) -> tuple[str, str]:
    """A metric's name, and "-worst", "-gap" or nothing."""
    suffix = next((one for one in SUFFIXES if name.lower().replace("_", "-").endswith(one)), "")
    return name[: len(name) - len(suffix)], suffix


def growth(target: Target, wanted: Requirement, ours: float, theirs: float) -> float | None:
    """About how many times the rows would settle a requirement, if they looked like these.

    ``ours`` is the bound on the requirement's side, and ``theirs`` that on the other. A margin
    falls as a power of the rows, between -1/2 and -1. The power is found by trying more rows.
    """
    observed, first = target.observed, target.parts[0]
    if observed is None or observed == wanted.limit:
        return None
    meets = wanted.admits(observed)
    bound, side = (ours, wanted.side) if meets else (theirs, other_side(wanted.side))
    if first.ranks is not None and bound == math.inf:  # The largest error must be above it.
        return max(2.0, 3 / (1 - first.ranks.level) / max(min(p.n for p in target.parts), 1))
    excess = abs(bound - observed) / abs(wanted.limit - observed)
    if not 1 <= excess < math.sqrt(_MOST_GROWTH) or not all(part.n for part in target.parts):
        return None
    factor = max(math.ceil(excess**2), 2)
    larger = [found for part in target.parts if (found := part.enlarged(factor)) is not None]
    power = 0.5
    if len(larger) == len(target.parts):
        now, then = (
            abs(one.limit(side, 0.01) - observed)
            for one in (target, Target(tuple(larger), target.suffix))
        )
        power = min(max(math.log(now / then, factor), 0.3), 1.0) if now > then > 0 else power
    return float(excess ** (1 / power))


def other_side(side: Side) -> Side:
    return "lower" if side == "upper" else "upper"
