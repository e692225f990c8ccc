"""From measurements to claims: how delta is shared out, and how requirements are judged."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import product

from pacbayes._errors import InputError
from pacbayes._results.audit.spreads import by_column, have_one_test, spread_from
from pacbayes._results.audit.targets import (
    SPREADS,
    SUFFIXES,
    Claim,
    Target,
    growth,
    other_side,
    split_suffix,
    worst_of,
)
from pacbayes._results.budget import Share, take
from pacbayes._results.gate import Requirement, tested
from pacbayes._results.measurement import Measurement
from pacbayes._results.scope import Side

_SIDES: tuple[Side, Side] = ("lower", "upper")


@dataclass(frozen=True)
class Table:
    """The claims with what each is about, the shares of delta, and the requirements as judged."""

    claims: dict[Target, Claim]
    budget: list[Share]
    requirements: list[Requirement]
    fail_if: Sequence[Requirement] = ()


def joint_table(measurements: Sequence[Measurement], names: Sequence[str], delta: float) -> Table:
    """Two-sided claims that hold together.

    Each family has an equal part of delta, and within it so have all rows, the subgroups and the
    gap. How many classes or subgroups the data hold thus changes no share of any other claim.
    """
    families = dict.fromkeys(one.family for one in measurements)
    claims: dict[Target, Claim] = {}
    budget: list[Share] = []
    for name in families:
        own = [one for one in measurements if one.family == name]
        endings = {
            full.removeprefix(name) for full in names if name in (full, split_suffix(full)[0])
        }
        if not endings:
            raise InputError(f"{name} was measured, but is none of the metrics.")
        family = _Family(own, endings, delta, Fraction(1, len(families)))
        claims |= family.claims()
        budget += family.budget
    return Table(claims, budget, [])


def gate_table(
    measurements: Sequence[Measurement],
    requirements: Sequence[Requirement],
    delta: float,
    rows: int,
    *,
    refutable: bool = True,
    tests: Sequence[Requirement] = (),
) -> Table:
    """Only the sides that the requirements need, each at the whole of delta.

    If any requirement is false, to pass them all is to pass that one. To refute one of several
    does need a split, and says nothing of the model if missing values were taken as the worst.
    The sides that the ``tests`` of --fail-if are about are shown too.
    """
    whole = take("each bound on its own: to pass them all is to pass any that is false", delta)
    each, claims, judged = take("", delta, parts=len(requirements)).each, {}, []
    required = {(one.metric, one.subgroup) for one in requirements}
    for target in (t.alone(required=t.key in required) for t in targets_of(measurements)):
        metric = target.parts[0].metric
        names = [target.key[0]] if target.suffix in SPREADS else [metric, metric + "-worst"]
        about = [one for one in (*requirements, *tests) if one.metric in names]
        if target.column is not None or target.suffix in SPREADS:
            about = [one for one in about if (one.metric, one.subgroup) == target.key]
        if sides := [one.side for one in about]:
            level = target.parts[0].gate_level(delta)
            claims[target] = target.claim(partial(target.limit, delta=level), sides)
    for one in requirements:
        target = target_of(list(claims), one)
        ours = getattr(claims[target], one.side)
        theirs = target.ends[one.side == "lower"]
        if refutable and not one.admits(ours):
            theirs = target.limit(other_side(one.side), each)
        judged.append(_judged(one, target, ours, theirs, rows))
    return Table(claims, [whole], judged)


def fail_tests(
    measurements: Sequence[Measurement], tests: Sequence[Requirement], delta: float
) -> list[Requirement]:
    """The tests of --fail-if as judged. Any false one could fail the gate, so they share delta.

    A test of each class's metric splits its share over the classes. A member of a list that the
    rows decide gets two thirds of its part, which brings it to the level of a joint table's.
    """
    targets = targets_of(measurements) if tests else []
    found = [target_of(targets, test).alone() for test in tests]
    typed = [
        replace(test, metric=to.parts[0].family + to.suffix)
        for test, to in zip(tests, found, strict=True)
    ]
    sizes, judged = Counter(typed), []
    for test, target, as_typed in zip(tests, found, typed, strict=True):
        listed = as_typed.metric != test.metric and any(part.listing for part in target.parts)
        share = take("", delta, Fraction(2, 3) if listed else 1, len(sizes) * sizes[as_typed])
        claim = target.claim(partial(target.limit, delta=share.each), [test.side])
        judged.append(tested(test, getattr(claim, test.side)))
    return judged


def targets_of(measurements: Sequence[Measurement]) -> list[Target]:
    """For each metric: all rows, each subgroup, and those of all subgroups and of each column's."""
    metrics: dict[str, dict[object, Measurement]] = {}
    for one in sorted(measurements, key=lambda one: not one.listing):  # A class may be named too.
        metrics.setdefault(one.metric, {}).setdefault(one.key, one)
    targets = []
    for metric in dict.fromkeys(one.metric for one in measurements):
        own = sorted(metrics[metric].values(), key=lambda one: one.column is not None)
        targets += [Target((one,)) for one in own]
        parts = [one for one in own if one.column is not None]
        lists = {None: parts, **{members[0].column: members for members in by_column(parts)}}
        for column, members in lists.items() if len(lists) > 2 else [(None, parts)]:
            left_out = tuple(one for one in members if one.short_of)
            if kept := tuple(one for one in members if not one.short_of):
                targets += [Target(kept, suffix, column, left_out) for suffix in SUFFIXES]
    return targets


def target_of(targets: Sequence[Target], requirement: Requirement) -> Target:
    for target in targets:
        if target.key == (requirement.metric, requirement.subgroup):
            return target
    raise InputError(
        f"Nothing was measured for {requirement}, or --min-rows leaves it no subgroup."
    )


class _Family:
    """One family's part of delta, split evenly over all rows, the subgroups and the gap.

    ``endings`` are those with which it was named, such as "" and "-gap[sex]". Only a gap or a
    ratio with one test has a bound of its own. Any other follows from the subgroups' bounds.
    """

    def __init__(
        self, own: Sequence[Measurement], endings: set[str], delta: float, part: Fraction
    ) -> None:
        name, suffixes = own[0].family, {split_suffix(ending)[1] for ending in endings}
        overall = [one for one in own if one.column is None and "" in suffixes]
        parts = [one for one in own if one.column is not None]
        self._members, self._endings = [*overall, *parts], endings
        spreads = [end for end in SPREADS if end in suffixes]
        if "" in suffixes and not (spreads or own[0].contrast):
            spreads, self._endings = ["-gap"], endings | {"-gap"}
        elif "" in suffixes and "-gap" in suffixes:
            self._endings = endings | {"-gap"}
        own_gap = bool(parts and spreads) and have_one_test(parts)
        parts = [] if own_gap and suffixes <= set(SPREADS) else parts
        part /= bool(overall) + bool(parts) + own_gap
        columns = dict.fromkeys(one.column for one in parts)
        lots = [(overall, "on all rows", part)] if overall else []
        for column in columns:
            members = [one for one in parts if one.column == column]
            lots.append((members, f"by {column}", part / len(columns)))
        self.budget: list[Share] = []
        self._limits: dict[tuple[object, Side], float] = {}
        for members, rows, fraction in lots:
            self.budget.append(share := take(f"{name}, {rows}", delta, fraction, 2 * len(members)))
            for member, side in product(members, _SIDES):
                limit = member.listed_limit(side, share.delta / 2, len(members))
                self._limits[member.key, side] = limit
        gaps = 2 * len(spreads) * len({one.metric for one in own})
        self._gap = take(f"{name}, the gap", delta, part, gaps) if own_gap else None
        self.budget += [self._gap] if self._gap else []
        # The predicted classes fix only how many precisions have rows, so that split must hold too.
        with_rows = 2 * len(spreads) * len({one.metric for one in own if one.n})
        self._gap_parts = {gaps, with_rows or gaps}

    def claims(self) -> dict[Target, Claim]:
        bounded = filter(self._is_bounded, targets_of(self._members))
        return {target: target.claim(partial(self._limit, target)) for target in bounded}

    def _is_bounded(self, target: Target) -> bool:
        if target.column is not None:
            return f"{target.suffix}[{target.column}]" in self._endings
        if target.suffix in SPREADS:
            return target.suffix in self._endings
        return (target.parts[0].key, "lower") in self._limits

    def _limit(self, target: Target, side: Side) -> float:
        if target.suffix not in SPREADS:
            return worst_of(target.parts, [self._of(one, side) for one in target.parts])
        if self._gap is not None:
            shares = (replace(self._gap, parts=parts) for parts in self._gap_parts)
            limits = [target.limit(side, share.each) for share in shares]
            return max(limits) if side == "upper" else min(limits)
        return spread_from(target.parts, target.suffix, side, self._of)

    def _of(self, one: Measurement, side: Side) -> float:
        return self._limits[one.key, side]


def _judged(one: Requirement, target: Target, ours: float, theirs: float, rows: int) -> Requirement:
    """``ours`` is the bound on the side that can meet it, and ``theirs`` that on the other."""
    one = replace(one, bound=ours)
    if one.admits(ours) or not one.admits(theirs):
        return replace(one, status="met" if one.admits(ours) else "refuted", rows_needed=None)
    factor = growth(target, one, ours, theirs)
    needed = None if factor is None else max(int(float(f"{rows * factor:.2g}")), rows + 1)
    return replace(one, status="undecided", rows_needed=needed)
