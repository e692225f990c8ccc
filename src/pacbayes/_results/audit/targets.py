"""What one claim of an audit is about: one measurement, or the worst or the gap of several.

To claim that every subgroup is good enough, or every gap small enough, is to claim it of the one
that truly is the worst. So those bounds need no split of delta. Their opposites do.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, permutations
from typing import cast

from pacbayes._metrics.metric import TRANSFORMS, Contrast
from pacbayes._numerics import Floats
from pacbayes._numerics.rounding import SLACK, round_down, round_up
from pacbayes._results.budget import take
from pacbayes._results.evidence.blend import proportion
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement
from pacbayes._results.scope import Side
from pacbayes.bounds._proportions import two_proportions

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

    def alone(self) -> "Target":
        """The same, with no share of delta set aside for columns that it is not about."""
        if self.column is None:
            return self
        return replace(self, parts=tuple(replace(part, columns=1) for part in self.parts))

    def limit(self, side: Side, delta: float) -> float:
        if self.suffix in SPREADS:
            return spread_limit(self.parts, self.suffix, side, delta)
        if self.suffix == "-worst":
            return worst_limit(self.parts, side, delta)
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


Limit = Callable[[Measurement, Side], float]


def by_column(parts: Sequence[Measurement]) -> list[list[Measurement]]:
    return [list(own) for _, own in groupby(parts, lambda part: part.column)]


def worst_of(parts: Sequence[Measurement], values: Sequence[float]) -> float:
    return max(values) if parts[0].guarded_side == "upper" else min(values)


def worst_limit(parts: Sequence[Measurement], side: Side, delta: float) -> float:
    """A bound on the metric of the worst subgroup."""
    limit = _worst(delta) if side == parts[0].guarded_side else _each(parts, delta)
    return worst_of(parts, [limit(part, side) for part in parts])


def observed_spread(parts: Sequence[Measurement], suffix: str) -> float | None:
    """The largest gap, or the least ratio, between two subgroups of one column."""
    columns = [[p.observed for p in own if p.observed is not None] for own in by_column(parts)]
    ends = [(max(own), min(own)) for own in columns if len(own) > 1]
    if suffix == "-ratio":
        return min((_over(*pair) for pair in ends), default=None)
    return max((_minus(*pair) for pair in ends), default=None)


def spread_limit(parts: Sequence[Measurement], suffix: str, side: Side, delta: float) -> float:
    """A bound on the largest gap, or the least ratio, between two subgroups of one column."""
    guards = (side == "upper") == (suffix == "-gap")
    if not are_proportions(parts):
        half = take("", delta, parts=2).each
        return spread_from(parts, suffix, side, _worst(half) if guards else _each(parts, half))
    columns, scaled = by_column(parts), 0.5
    if guards:
        scaled = 1.0 if _lacks_a_pair(parts) else scaled
        for high, low in sorted(_pairs(parts), key=lambda pair: -_promise(*pair)):
            each = take("", delta, parts=high.columns).each
            scaled = _contrast(high, low, suffix, each, floor=scaled)
    for own in (own for own in columns if len(own) > 1 and not guards):
        among = max(len(columns), own[0].columns) * len(own) * (len(own) - 1)
        high, low = min(permutations(own, 2), key=lambda pair: _promise(*pair[::-1]))
        scaled = min(scaled, _contrast(low, high, suffix, take("", delta, parts=among).each))
    if suffix == "-ratio":
        odds = (1 - scaled) / scaled if guards else scaled / (1 - scaled)
        return min(round_down(odds) if guards else round_up(odds), 1.0)
    return _width(parts[0]) * (min(2 * scaled - 1, 1.0) if guards else 1 - 2 * scaled)


def spread_from(parts: Sequence[Measurement], suffix: str, side: Side, limit: Limit) -> float:
    """The same bound, from limits on the single subgroups."""
    guards = (side == "upper") == (suffix == "-gap")
    first, second = ("upper", "lower") if guards else ("lower", "upper")
    pairs = [(math.inf, 0.0)] if guards and _lacks_a_pair(parts) else [(1.0, 1.0)]
    for own in by_column(parts):
        ends = [(limit(part, first), limit(part, second)) for part in own]  # type: ignore[arg-type]
        pairs += [(high[0], low[1]) for high, low in permutations(ends, 2)]
    if suffix == "-ratio":
        ratio = min(_over(*pair) for pair in pairs)
        return max(round_down(ratio), 0.0) if guards else min(round_up(ratio), 1.0)
    gap = max(_minus(*pair) for pair in pairs)
    outward = math.nextafter(gap, math.inf if guards else 0.0) if gap else 0.0
    return min(outward, _width(parts[0]))


def are_proportions(parts: Sequence[Measurement]) -> bool:
    """Whether the subgroups' counts are independent binomials, by the metric's definition."""
    exact = all(part.method == "clopper-pearson" and part.range == (0, 1) for part in parts)
    return exact and not any(part.listing for part in parts)


def _lacks_a_pair(parts: Sequence[Measurement]) -> bool:
    """A column with one subgroup shows nothing of a gap."""
    return any(len(own) < 2 for own in by_column(parts))


def _worst(delta: float) -> Limit:
    """Limits of which each column's worst holds for all its subgroups."""
    return lambda part, side: part.listed_limit(side, take("", delta, parts=part.columns).each)


def _each(parts: Sequence[Measurement], delta: float) -> Limit:
    """Limits that hold together: delta is split over the columns, and then their subgroups."""
    sizes = {own[0].column: len(own) for own in by_column(parts)}
    share = take("", delta, parts=len(sizes)).each
    return lambda part, side: part.listed_limit(side, share, sizes[part.column])


def _pairs(parts: Sequence[Measurement]) -> Iterator[tuple[Measurement, ...]]:
    return (pair for own in by_column(parts) for pair in permutations(own, 2))


def _promise(high: Measurement, low: Measurement) -> float:
    """Roughly the upper bound on high minus low. It only says which pair to try first."""
    rates = [(0.5 if p.observed is None else p.observed, p.n + 1) for p in (high, low)]
    variance = sum((rate * (1 - rate) + 1 / n) / n for rate, n in rates)
    return rates[0][0] - rates[1][0] + 2 * math.sqrt(variance)


def _contrast(
    high: Measurement, low: Measurement, suffix: str, delta: float, floor: float = 0.0
) -> float:
    """An upper bound on (1 + high - low)/2, or for a ratio on high/(high + low)."""
    transform = TRANSFORMS[high.transform]

    def combine(first: Floats, second: Floats) -> Floats:
        above, below = transform(first), transform(1 - second)
        scaled: Floats = (above + 1 - below) / 2
        if suffix == "-ratio":
            scaled = (above + 1e-300) / (above + below + 2e-300)
        return scaled * (1 - SLACK) + SLACK

    errors, sizes = zip(proportion(high.above), proportion(low.below), strict=True)
    return two_proportions(errors, sizes, combine, delta, floor)


def _width(part: Measurement) -> float:
    return part.ends[1] - part.ends[0]


def _over(high: float, low: float) -> float:
    return 1.0 if high <= low else low / high  # Two rates of 0 are alike.


def _minus(first: float, second: float) -> float:
    return 0.0 if first == second else first - second  # Two infinite quantiles show no gap.
