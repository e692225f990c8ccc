"""The audit at a threshold that is chosen on its own rows.

The search here only proposes. The certifier checks the route that it finds.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from pacbayes._claims import requirements
from pacbayes._claims.audit import audit_of, measurements_of
from pacbayes._claims.counted import Counted
from pacbayes._claims.cuts import Cuts, GroupCuts
from pacbayes._claims.measures import metric_for
from pacbayes._metrics.metric import TRANSFORMS
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Remark
from pacbayes._results import Audit, annotate
from pacbayes._results.audit.choice import Choice, Plan, aim_of, are_met
from pacbayes._results.audit.targets import split_suffix
from pacbayes._results.audit.walks import GroupWalk, Leg, Route, Walk, as_counts, hazard_of
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement
from pacbayes.bounds._walk import Start

_MOST_TRIES = 24
_SURVEYED = 1000  # Thresholds, evenly among the positive rows and again among the negative ones.
_INFINITE = Remark(
    "infinite-scores",
    "An infinite score is never the threshold. To let it be one, replace it by a finite number "
    "beyond all the others.",
)


def audit_at_a_choice(counted: Counted) -> Audit:
    """Choose a threshold, and certify the requirements at it."""
    spec = counted.spec
    cuts = Cuts(counted) if spec.is_plain else GroupCuts(counted)
    wanted = requirements.placed(requirements.of_audit(spec), measurements_of(counted))
    choice = Choice(
        threshold=None,
        prevalence=spec.prevalence,
        subgroups=cuts.subgroups,
        totals=as_counts(cuts.totals),
        columns=max(len(spec.by), 1),
        groups=cuts.groups,
    )
    plan_of = partial(Plan.of, requirements=wanted, delta=spec.delta, metrics=bool(spec.metrics))
    plan = plan_of(choice)

    @cache
    def measured(cut: int, without_one: bool = False) -> tuple[Measurement, ...]:
        if without_one and counted.whole.n == 1:
            return ()
        return tuple(measurements_of(cuts.counted_at(cut, without_one=without_one)))

    def sparing(cut: int) -> Choice:
        spared = int(cuts.spared(cut).sum()) if isinstance(cuts, GroupCuts) else 1
        return replace(choice, spared=spared)

    def holds(cut: int) -> bool:
        if not all(are_met(own, measured(cut), level) for own, level in plan.direct):
            return False
        others = measured(cut, True) if plan.rest else ()
        return not plan.rest or (
            bool(others) and are_met(plan.rest, others, plan_of(sparing(cut)).each)
        )

    walkers, finite = [_walker(walk, cuts) for walk in plan.walks], np.isfinite(cuts.thresholds)
    usable = np.flatnonzero(np.all([finite, *(walker.certified for walker in walkers)], axis=0))
    for own, level in plan.direct:
        usable = _while_met(usable, own, level, measured)
    cut = _wanted_cut(usable, holds, wanted, cuts)
    if cut is None:
        promising = finite.any() and Survey(cuts, np.flatnonzero(finite)).meets(wanted).any()
        audit = audit_of(counted, replace(choice, promising=bool(promising)))
        return annotate(audit, notes=[] if finite[1:].all() else [_INFINITE])
    choice = replace(
        sparing(cut),
        threshold=float(cuts.thresholds[cut]),
        flagged=as_counts(cuts.flagged(cut)),
        routes=tuple(walker.route(cut) for walker in walkers),
        others=measured(cut, True) if plan.rest or spec.metrics else (),
    )
    return audit_of(cuts.counted_at(cut), choice)


def _while_met(
    usable: Ints,
    direct: Sequence[Requirement],
    level: float,
    measured: Callable[[int], Sequence[Measurement]],
) -> Ints:
    """The usable cuts that meet requirements which all get harder in one direction."""
    _, goes_up = hazard_of(direct[0]) or (None, False)
    ordered = usable[::-1] if goes_up else usable
    failing = bisect_left(ordered, True, key=lambda at: not are_met(direct, measured(at), level))
    return np.sort(ordered[:failing])


def _wanted_cut(
    usable: Ints,
    holds: Callable[[int], bool],
    wanted: Sequence[Requirement],
    cuts: Cuts,
) -> int | None:
    """The best of the usable cuts that is found to hold. Any search is paid for already."""
    if not len(usable):
        return None
    aim, lead = aim_of(wanted)
    ordered = usable[::-1] if aim == "lowest" else usable
    if aim in ("lowest", "highest") and holds(int(ordered[0])):
        return int(ordered[0])
    survey = Survey(cuts, usable)
    if aim in ("lowest", "highest"):
        merits = survey.cuts * (1.0 if aim == "lowest" else -1.0)
    else:
        merits = survey.slack(lead) if aim == "best" else survey.observed("balanced-accuracy")
    hopeful = survey.meets(wanted)
    ranked = survey.cuts[hopeful][np.argsort(-merits[hopeful], kind="stable")]
    found = _first_that_holds(ranked, holds)
    if found is None or aim not in ("lowest", "highest"):
        return found
    return _bisected(ordered, 0, int(np.argmax(ordered == found)), holds)


def _first_that_holds(ranked: Ints, holds: Callable[[int], bool]) -> int | None:
    """Nearly the first, from a few tries along them."""
    failed, tries = -1, min(len(ranked), _MOST_TRIES)
    for place in np.linspace(0, len(ranked) - 1, tries).round().astype(int):
        if holds(int(ranked[place])):
            return _bisected(ranked, failed, place, holds)
        failed = place
    return None


def _bisected(ranked: Ints, failed: int, passed: int, holds: Callable[[int], bool]) -> int:
    """A cut that holds, next to one that does not, between two such places."""
    while passed - failed > 1:
        middle = (failed + passed) // 2
        failed, passed = (failed, middle) if holds(int(ranked[middle])) else (middle, passed)
    return int(ranked[passed])


class Walker(ABC):
    """One walk over the cuts. Its places count from the end at which it begins.

    ``ranked`` has the rows that count for a rank, or their mass, behind each place.
    """

    def __init__(self, walk: Walk | GroupWalk, ranked: Ints) -> None:
        self._starts, self._goes_up, self._ranked = walk.starts, walk.goes_up, ranked
        self._reaches = list(self._from_each_start())

    @abstractmethod
    def _passes(self, first: int, last: int, met: Sequence[Start]) -> bool:
        """Whether the stretch between two places passes."""

    @abstractmethod
    def _route(self, before: int, stretches: Iterable[tuple[int, int]]) -> Route:
        """The evidence for these stretches."""

    @property
    def certified(self) -> Bools:
        """For each cut."""
        marked = np.zeros(len(self._ranked), dtype=bool)
        for _, first, last in self._reaches:
            marked[first : last + 1] = True
        return marked[::-1] if self._goes_up else marked

    def route(self, cut: int) -> Route:
        """To a certified cut."""
        place = self._turned(cut)
        begin = next(begin for begin, first, last in self._reaches if first <= place <= last)
        return self._route(self._before(begin), self._stretches(begin, place))

    def _from_each_start(self) -> Iterator[tuple[int, int, int]]:
        """Where each walk begins, and the first and the last place that it certifies."""
        tried, reached = -1, -1
        for start in self._starts:
            begin, first = np.searchsorted(self._ranked, [start.first, start.last]).tolist()
            begin = max(begin, first - 1) if start.exact else begin
            if begin > tried and reached < first < len(self._ranked):
                stretches = list(self._stretches(begin, len(self._ranked) - 1))
                tried = begin
                if stretches and stretches[-1][1] >= first:
                    reached = stretches[-1][1]
                    yield begin, first, reached

    def _stretches(self, begin: int, end: int) -> Iterator[tuple[int, int]]:
        """Stretches that pass, up to a place that fails. Their length doubles while they do."""
        met, place, length = self._met(begin), begin, 1
        while place <= end and length:
            last = min(place + length - 1, end)
            if self._passes(place, last, met):
                yield place, last
                place, length = last + 1, 2 * length
            else:
                length = (last - place + 1) // 2

    def _met(self, begin: int) -> list[Start]:
        counts = self._before(begin), int(self._ranked[begin])
        return [start for start in self._starts if start.is_ahead(*counts)]

    def _before(self, place: int) -> int:
        return int(self._ranked[place - 1]) if place else -1

    def _turned(self, index: int) -> int:
        """The place of a cut, or the cut at a place."""
        return len(self._ranked) - 1 - index if self._goes_up else index


class RowWalker(Walker):
    """A walk over independent rows, which counts them."""

    def __init__(self, walk: Walk, cuts: Cuts) -> None:
        self._walk, self._cuts = walk, cuts
        overall = cuts.overall[-1] - cuts.overall[::-1] if walk.goes_up else cuts.overall
        super().__init__(walk, walk.ranked(overall[:, None, :: -1 if walk.goes_up else 1]))

    def _passes(self, first: int, last: int, met: Sequence[Start]) -> bool:
        return self._walk.passes(self._passed(first), self._passed(last), met)

    def _route(self, before: int, stretches: Iterable[tuple[int, int]]) -> Route:
        counts = ((as_counts(self._passed(a)), as_counts(self._passed(b))) for a, b in stretches)
        return Route(before=before, stretches=tuple(counts))

    def _passed(self, place: int) -> Ints:
        return self._walk.passed(self._cuts.flagged(self._turned(place)))


class GroupWalker(Walker):
    """A walk over groups, which adds up their masses."""

    def __init__(self, walk: GroupWalk, cuts: GroupCuts) -> None:
        self._walk, self._cuts = walk, cuts
        super().__init__(walk, cuts.masses_passed(goes_up=walk.goes_up))

    def _passes(self, first: int, last: int, met: Sequence[Start]) -> bool:
        return self._walk.passes(self._leg(first, last), met)

    def _route(self, before: int, stretches: Iterable[tuple[int, int]]) -> Route:
        return Route(before=before, legs=tuple(self._leg(*ends) for ends in stretches))

    def _leg(self, first: int, last: int) -> Leg:
        sums = self._cuts.sums(first, last, goes_up=self._goes_up)
        return Leg(first=int(self._ranked[first]), last=int(self._ranked[last]), sums=sums)


def _walker(walk: Any, cuts: Any) -> Walker:
    return (GroupWalker if cuts.groups else RowWalker)(walk, cuts)


class Survey:
    """What the rows show at some of the given cuts, including the first and the last."""

    def __init__(self, cuts: Cuts, given: Ints) -> None:
        places = [0, len(given) - 1]
        for counts in cuts.overall[given].T:
            places.extend(np.searchsorted(counts, np.linspace(counts[0], counts[-1], _SURVEYED)))
        self.cuts = given[np.unique(places)]
        flagged = np.array([cuts.weighed(cut) for cut in self.cuts])
        totals = cuts.weighed(len(cuts) - 1)
        self._cells = np.concatenate([flagged, totals - flagged], axis=2)
        self._sizes, self._subgroups = np.maximum(totals, 1e-300), cuts.subgroups
        self._spec, self._columns = cuts.spec, cuts.columns

    def meets(self, requirements: Sequence[Requirement]) -> Bools:
        """Where the observed values meet the requirements."""
        slacks = [self.slack(one) >= 0 for one in requirements]
        return np.asarray(np.all(slacks, axis=0))

    def slack(self, one: Requirement) -> Floats:
        """By how much the observed value beats the limit, or NaN if no row counts."""
        observed = self.observed(one.metric, one.subgroup)
        return one.limit - observed if one.side == "upper" else observed - one.limit

    def observed(self, name: str, subgroup: str | None = None) -> Floats:
        stem, suffix = split_suffix(name)
        metric = metric_for(stem, self._spec)
        pairs = np.array(self._spec.classes, dtype=object)[[[0, 1, 0, 1], [0, 0, 1, 1]]]
        marked = 1.0 if metric.condition is None else metric.condition.holds(*pairs)
        share = 0.5 if metric.summary == "class-mean" else self._spec.prevalence
        weights = 1.0 if share is None else np.tile(np.array([share, 1 - share]) / self._sizes, 2)
        masses = self._cells * weights * marked
        with np.errstate(invalid="ignore"):
            means = masses @ metric.values(*pairs) / masses.sum(axis=2)
        each: Floats = TRANSFORMS[metric.transform](means)
        if not suffix:
            return each[:, 0 if subgroup is None else 1 + self._subgroups.index(subgroup)]
        names = {subgroup} if subgroup else set(self._columns)
        columns = [each[:, 1:][:, self._columns == name] for name in names]
        lows, highs = (np.array([end(own, axis=1) for own in columns]) for end in (np.min, np.max))
        if suffix == "-gap":
            return np.asarray((highs - lows).max(axis=0))
        if suffix == "-ratio":
            return np.asarray((lows / np.maximum(highs, 1e-300)).min(axis=0))
        return np.asarray(highs.max(axis=0) if metric.better == "lower" else lows.min(axis=0))
