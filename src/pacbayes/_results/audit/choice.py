"""A threshold that was chosen on the counted rows: its evidence, and the claims that hold at it.

A bound for a fixed threshold need not hold there. So a requirement is claimed at its own limit, and
only named metrics get intervals, which hold at every threshold that could have been chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal, Self, TypeAlias

from pacbayes._errors import InputError
from pacbayes._results.audit.claims import Table, joint_table, target_of, targets_of
from pacbayes._results.audit.targets import SPREADS, Claim, Target, split_suffix
from pacbayes._results.audit.walks import (
    Counts,
    GroupWalk,
    Route,
    Walk,
    as_array,
    hazard_of,
    is_about_subgroups,
)
from pacbayes._results.budget import Share, take
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement
from pacbayes._results.scope import Side

Aim: TypeAlias = Literal["lowest", "highest", "best", "balanced"]


@dataclass(frozen=True, kw_only=True)
class Choice:
    """The evidence for a threshold, which is None if none could be certified.

    ``totals`` counts the positive and the negative rows of all rows, and then of each of the
    ``subgroups``. ``flagged`` counts those at or above the threshold. There is a route for each
    walk. ``others`` measures the rows other than one whose score is the threshold. Without a
    threshold, ``promising`` says whether the observed values met the requirements at some.
    If it ``shares_delta``, any intervals take a part of the requirements' delta. The subgroups come
    from so many ``columns``, and ``nested`` is as in a walk.

    Rows that have groups or weights make so many ``groups``, in which a lone row is one. The
    ``others`` then lack the whole group of that row, which has so many ``spared`` rows.
    """

    threshold: float | None
    prevalence: float | None
    subgroups: tuple[str, ...]
    totals: Counts
    flagged: Counts = ()
    routes: tuple[Route, ...] = ()
    others: tuple[Measurement, ...] = field(default=(), repr=False)
    promising: bool = True
    shares_delta: bool = False
    columns: int = 1
    nested: bool = True
    groups: int = 0
    spared: int = 1


@dataclass(frozen=True)
class Plan:
    """How delta is spent: an equal part on each walk, and on the ``rest`` of the requirements.

    That last part is split over the rows: each row's score is a fixed threshold to all the others.
    So is the delta of any intervals, which hold on their own. With groups, requirements that only
    get harder in one direction need no walk: they are ``direct``, and keep their ordinary bound.
    """

    walks: list[Walk | GroupWalk]
    direct: list[tuple[list[Requirement], float]]
    rest: list[Requirement]
    each: float
    for_intervals: float
    budget: list[Share]

    @classmethod
    def of(
        cls, choice: Choice, requirements: Sequence[Requirement], delta: float, *, metrics: bool
    ) -> Self:
        shared_with_metrics = metrics and choice.shares_delta
        totals = as_array(choice.totals, 1 + len(choice.subgroups))
        together: dict[Any, list[Requirement]] = {}
        for one in requirements:
            found = hazard_of(one)
            kind = found and (found[0] == "impurity", found[1], is_about_subgroups(one))
            walkable = not (choice.groups and kind and kind[0] and kind[2])
            together.setdefault(kind if walkable else None, []).append(one)
        part = Fraction(1, len(together) + shared_with_metrics)
        rest = together.pop(None, [])
        budget, walks, direct = [], list[Walk | GroupWalk](), []
        for (impure, goes_up, _), own in together.items():
            purpose = f"a walk along the thresholds, for {_listed(own)}"
            budget.append(share := take(purpose, delta, part, _lists(own, choice, choice.columns)))
            shared: dict[str, Any] = {"requirements": own, "delta": share.each}
            if not choice.groups:
                shared |= {"prevalence": choice.prevalence, "nested": choice.nested}
                walks.append(Walk(subgroups=choice.subgroups, totals=totals, **shared))
            elif impure:
                walks.append(GroupWalk(groups=choice.groups, goes_up=goes_up, **shared))
            else:
                direct.append((own, share.each))
        scores = (choice.groups or int(totals[0].sum())) * choice.spared
        by_row = take("", delta, part, scores * _lists(rest, choice, 1))
        subjects = [_listed(rest), "the intervals" if shared_with_metrics else ""]
        budget += [
            replace(by_row, purpose=f"{subject}, with each row's score as the threshold")
            for subject in subjects
            if subject
        ]
        intervals = by_row if shared_with_metrics else take("", delta, parts=scores)
        return cls(walks, direct, rest, by_row.each, intervals.each, budget)


def are_met(
    requirements: Sequence[Requirement], measurements: Sequence[Measurement], delta: float
) -> bool:
    """To pass them all is to pass any that is false, so they need no split."""
    targets = targets_of(measurements)
    return all(one.admits(target_of(targets, one).limit(one.side, delta)) for one in requirements)


def _lists(requirements: Sequence[Requirement], choice: Choice, columns: int) -> int:
    """Over how many lists of subgroups some requirements split their part of delta.

    Each of the ``columns`` has a list that is fixed only given its own labels. With groups no
    labels fix one, so the rows have a say in which requirement is false.
    """
    if not any(split_suffix(one.metric)[1] for one in requirements):
        return 1
    return len(requirements) if choice.groups else columns


def aim_of(requirements: Sequence[Requirement]) -> tuple[Aim, Requirement]:
    """Which threshold is wanted, as the first requirement that is no gap or ratio says."""
    for one in requirements:
        if (found := hazard_of(one)) is not None:
            return "highest" if found[1] else "lowest", one
        if not one.metric.endswith(SPREADS):
            return "best", one
    return "balanced", requirements[0]


def chosen_table(
    choice: Choice,
    measurements: Sequence[Measurement],
    metrics: Sequence[str],
    requirements: Sequence[Requirement],
    delta: float,
    rows: int,
) -> Table:
    """Claims that hold together at the chosen threshold."""
    if not requirements or (choice.groups or sum(choice.totals[:2])) != rows:
        raise InputError("The choice of a threshold needs a requirement, and counts every row.")
    subgroups = dict.fromkeys(one.subgroup for one in measurements if one.subgroup is not None)
    if choice.subgroups != tuple(subgroups):
        raise InputError("The threshold was chosen for other subgroups.")
    plan = Plan.of(choice, requirements, delta, metrics=bool(metrics))
    targets = targets_of(measurements)
    required = [target_of(targets, one) for one in requirements]
    met = choice.threshold is not None and _is_certified(choice, plan, measurements, bool(metrics))
    intervals: dict[object, Claim] = {}
    if met and metrics:
        joint = joint_table(choice.others, metrics, plan.for_intervals)
        intervals = {target.key: claim for target, claim in joint.claims.items()}

    def claim(target: Target) -> Claim:
        def limit(side: Side) -> float:
            found = [target.ends[side == "upper"]]
            found += [getattr(intervals[target.key], side)] if target.key in intervals else []
            if met and (choice.shares_delta or target.key not in intervals):
                found += [one.limit for one in requirements if _bounds(one, target, side)]
            return min(found) if side == "upper" else max(found)

        return target.claim(limit)

    keys = {*intervals, *(target.key for target in required)}
    shown = [t for t in targets if t.key in keys or (not t.suffix and not intervals)]
    status: Literal["met", "undecided"] = "met" if met else "undecided"
    judged = [
        replace(one, status=status, bound=one.limit if met else None, rows_needed=None)
        for one in requirements
    ]
    return Table({target: claim(target) for target in shown}, plan.budget, judged)


def _is_certified(
    choice: Choice, plan: Plan, measurements: Sequence[Measurement], metrics: bool
) -> bool:
    flagged = as_array(choice.flagged, 1 + len(choice.subgroups))
    if len(choice.routes) != len(plan.walks):
        raise InputError("The choice of a threshold lacks a route, or has one too many.")
    if plan.rest or metrics:
        if [one.key for one in choice.others] != [one.key for one in measurements]:
            raise InputError("The other rows were measured otherwise than all the rows.")
        for one in choice.others:
            one.check()
    pairs = zip(plan.walks, choice.routes, strict=True)
    arrived = all(walk.arrives(route, flagged) for walk, route in pairs)
    direct = all(are_met(own, measurements, level) for own, level in plan.direct)
    return arrived and direct and are_met(plan.rest, choice.others, plan.each)


def _bounds(one: Requirement, target: Target, side: Side) -> bool:
    """Whether a requirement bounds the target. One on the worst bounds each subgroup too."""
    if one.side != side:
        return False
    (stem, suffix), first = split_suffix(one.metric), target.parts[0]
    each = suffix == "-worst" and side == first.guarded_side and first.subgroup is not None
    each &= one.subgroup in (None, first.column)
    return target.key == (one.metric, one.subgroup) or (each and target.key[0] == stem)


def _listed(requirements: Sequence[Requirement]) -> str:
    return " and ".join(map(str, requirements))
