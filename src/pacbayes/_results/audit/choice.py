"""A threshold that was chosen on the counted rows: its evidence, and the claims that hold at it.

A bound for a fixed threshold need not hold there. So a requirement is claimed at its own limit, and
only named metrics get intervals, which hold at every threshold that could have been chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal, Self, TypeAlias

from pacbayes._errors import InputError
from pacbayes._results.audit.claims import Table, joint_table, target_of, targets_of
from pacbayes._results.audit.measurement import Measurement
from pacbayes._results.audit.targets import Claim, Target, split_suffix
from pacbayes._results.audit.walks import (
    Counts,
    Route,
    Walk,
    as_array,
    hazard_of,
    is_about_subgroups,
)
from pacbayes._results.budget import Share, take
from pacbayes._results.gate import Requirement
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


@dataclass(frozen=True)
class Plan:
    """How delta is spent: an equal part on each walk, and on the ``rest`` of the requirements.

    That last part is split over the rows: each row's score is a fixed threshold to all the others.
    So is the delta of any intervals, which hold on their own.
    """

    walks: list[Walk]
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
        together: dict[object, list[Requirement]] = {}
        for one in requirements:
            found = hazard_of(one)
            kind = found and (found[0] == "impurity", found[1], is_about_subgroups(one))
            together.setdefault(kind, []).append(one)
        part = Fraction(1, len(together) + shared_with_metrics)
        rest = together.pop(None, [])
        budget, walks = [], []
        for own in together.values():
            # Each column's list of subgroups is fixed only given that column's labels.
            lists = choice.columns if any(split_suffix(one.metric)[1] for one in own) else 1
            budget.append(
                take(f"a walk along the thresholds, for {_listed(own)}", delta, part, lists)
            )
            walks.append(
                Walk(
                    requirements=own,
                    subgroups=choice.subgroups,
                    totals=totals,
                    prevalence=choice.prevalence,
                    delta=budget[-1].each,
                    nested=choice.nested,
                )
            )
        by_row = take("", delta, part, int(totals[0].sum()))
        subjects = [_listed(rest), "the intervals" if shared_with_metrics else ""]
        budget += [
            replace(by_row, purpose=f"{subject}, with each row's score as the threshold")
            for subject in subjects
            if subject
        ]
        intervals = by_row if shared_with_metrics else take("", delta, parts=by_row.parts)
        return cls(walks, rest, by_row.each, intervals.each, budget)

    def rest_is_met(self, others: Sequence[Measurement]) -> bool:
        """To pass them all is to pass any that is false, so they need no split."""
        targets = targets_of(others)
        return all(
            one.admits(target_of(targets, one).limit(one.side, self.each)) for one in self.rest
        )


def aim_of(requirements: Sequence[Requirement]) -> tuple[Aim, Requirement]:
    """Which certified threshold is wanted, as the first requirement that is no gap says."""
    for one in requirements:
        if (found := hazard_of(one)) is not None:
            return "highest" if found[1] else "lowest", one
        if not one.metric.endswith("-gap"):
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
    if not requirements or sum(choice.totals[:2]) != rows:
        raise InputError("The choice of a threshold needs a requirement, and counts every row.")
    if choice.subgroups != subgroups_in(measurements):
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


def subgroups_in(measurements: Sequence[Measurement]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.subgroup for one in measurements if one.subgroup is not None))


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
    return arrived and plan.rest_is_met(choice.others)


def _bounds(one: Requirement, target: Target, side: Side) -> bool:
    """Whether a requirement bounds the target. One on the worst bounds each subgroup too."""
    if one.side != side:
        return False
    (stem, suffix), first = split_suffix(one.metric), target.parts[0]
    each = suffix == "-worst" and side == first.guarded_side and first.subgroup is not None
    return target.key == (one.metric, one.subgroup) or (each and target.key[0] == stem)


def _listed(requirements: Sequence[Requirement]) -> str:
    return " and ".join(map(str, requirements))
