"""What one claim of an audit is about: one measurement, or the worst or the gap of several.

To claim that every subgroup is good enough, or every gap small enough, is to claim it of the one
that truly is the worst. So those bounds need no split of delta. Their opposites do.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from pacbayes._metrics.metric import Contrast
from pacbayes._results.audit.spreads import (
    by_column,
    joint_limits,
    observed_spread,
    spread_limit,
    worst_limits,
)
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement
from pacbayes._results.scope import Side

SPREADS = ("-gap", "-ratio")
SUFFIXES = ("-worst", *SPREADS)
_SUFFIX = re.compile(r"[-_](worst|gap|ratio)(?:\[(.*)\])?$", re.IGNORECASE | re.DOTALL)
_CONTRAST = re.compile(r"[-_](change|wins)$", re.IGNORECASE)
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
    """What one claim is about: one measurement, or the worst, the gap or the ratio of several.

    Those are the subgroups of every column, or of one ``column``, but for any ``left_out``.
    """

    parts: tuple[Measurement, ...]
    suffix: str = ""
    column: str | None = None
    left_out: tuple[Measurement, ...] = ()

    @property
    def key(self) -> tuple[str, str | None]:
        first = self.parts[0]
        return first.metric + self.suffix, self.column if self.suffix else first.subgroup

    @property
    def ends(self) -> tuple[float, float]:
        low, high = self.parts[0].ends
        return {"-gap": (0.0, high - low), "-ratio": (0.0, 1.0)}.get(self.suffix, (low, high))

    @property
    def observed(self) -> float | None:
        if self.suffix in SPREADS:
            return observed_spread(self.parts, self.suffix)
        seen = [part.observed for part in self.parts if part.observed is not None]
        return worst_of(self.parts, seen) if seen else None

    def alone(self, *, required: bool = False) -> "Target":
        """The same, with no share of delta set aside for columns that it is not about.

        A worst that is ``required`` needs none either: the gate pays for each column as a list.
        """
        if self.column is None and not (required and self.suffix == "-worst"):
            return self
        return replace(self, parts=tuple(replace(part, columns=1) for part in self.parts))

    def limit(self, side: Side, delta: float) -> float:
        if self.suffix in SPREADS:
            return spread_limit(self.parts, self.suffix, side, delta)
        if self.suffix == "-worst":
            guards = side == self.parts[0].guarded_side
            limit = worst_limits(delta) if guards else joint_limits(self.parts, delta)
            return worst_of(self.parts, [limit(part, side) for part in self.parts])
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
            n=sum(part.n for part in by_column(self.parts)[0]),
            observed=self.observed,
            lower=lower,
            upper=upper,
            vacuous=(lower, upper) == (low, high),
        )


def split_suffix(name: str) -> tuple[str, str]:
    """A metric's name, and one of `SUFFIXES` or nothing. A [column] after that is left off."""
    match = _SUFFIX.search(name)
    return (name[: match.start()], f"-{match[1].lower()}") if match else (name, "")


def column_of(name: str) -> str | None:
    """The column in a name such as recall-gap[sex]."""
    return match[2] if (match := _SUFFIX.search(name)) else None


def split_contrast(name: str) -> tuple[str, Contrast]:
    """A metric's name, and "change", "wins" or nothing."""
    match = _CONTRAST.search(name)
    return (name[: match.start()], cast("Contrast", match[1].lower())) if match else (name, "")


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
            for one in (target, replace(target, parts=tuple(larger)))
        )
        power = min(max(math.log(now / then, factor), 0.3), 1.0) if now > then > 0 else power
    return float(excess ** (1 / power))


def other_side(side: Side) -> Side:
    return "lower" if side == "upper" else "upper"


def worst_of(parts: Sequence[Measurement], values: Sequence[float]) -> float:
    return max(values) if parts[0].guarded_side == "upper" else min(values)
