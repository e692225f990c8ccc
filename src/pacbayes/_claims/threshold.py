"""The audit at a threshold that is chosen on its own rows.

The search here only proposes. The certifier checks the route that it finds.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pacbayes._claims import requirements
from pacbayes._claims.audit import HANDFUL, audit_of, measurements_of, subgroups_in_order
from pacbayes._claims.counted import Counted
from pacbayes._claims.measures import metric_for
from pacbayes._claims.tally import tally_of
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import NO_LABEL
from pacbayes._data.rows import Rows
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._remarks import Remark
from pacbayes._results import Audit, annotate
from pacbayes._results.audit.choice import Choice, Plan, aim_of
from pacbayes._results.audit.measurement import TRANSFORMS, Measurement
from pacbayes._results.audit.targets import split_suffix
from pacbayes._results.audit.walks import Route, Walk, as_counts
from pacbayes._results.gate import Requirement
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
    spec, cuts = counted.spec, Cuts(counted)
    wanted = requirements.placed(requirements.of_audit(spec), measurements_of(counted))
    choice = Choice(
        threshold=None,
        prevalence=spec.prevalence,
        subgroups=cuts.subgroups,
        totals=as_counts(cuts.totals),
        columns=max(len(spec.by), 1),
    )
    plan = Plan.of(choice, wanted, spec.delta, metrics=bool(spec.metrics))

    @cache
    def others(cut: int) -> tuple[Measurement, ...]:
        if cuts.totals[0].sum() == 1:
            return ()
        return tuple(measurements_of(cuts.counted_at(cut, without_a_row=True)))

    walkers, finite = [Walker(walk, cuts) for walk in plan.walks], np.isfinite(cuts.thresholds)
    usable = np.flatnonzero(np.all([finite, *(walker.certified for walker in walkers)], axis=0))
    cut = _wanted_cut(
        usable,
        lambda at: not plan.rest or (bool(others(at)) and plan.rest_is_met(others(at))),
        wanted,
        cuts,
    )
    if cut is None:
        promising = finite.any() and Survey(cuts, np.flatnonzero(finite)).meets(wanted).any()
        audit = audit_of(counted, replace(choice, promising=bool(promising)))
        return annotate(audit, notes=[] if finite[1:].all() else [_INFINITE])
    choice = replace(
        choice,
        threshold=float(cuts.thresholds[cut]),
        flagged=as_counts(cuts.flagged(cut)),
        routes=tuple(walker.route(cut) for walker in walkers),
        others=others(cut) if plan.rest or spec.metrics else (),
    )
    return audit_of(cuts.counted_at(cut), choice)


class Cuts:
    """The rows that each threshold flags. Cut 0 flags none, and cut i the i highest scores.

    A cell holds the rows of one class and one subgroup of each column. A subgroup with a handful of
    rows is counted as empty.
    """

    def __init__(self, counted: Counted) -> None:
        self.spec, self._counted, rows = counted.spec, counted, Rows.joined(counted.whole.kept)
        assert isinstance(rows.target, Labels)
        negated, index = np.unique(-rows.outputs[0], return_inverse=True)
        self.thresholds, positive = (
            np.append(np.inf, 0.0 - negated),
            rows.target.among([self.spec.positive]),
        )
        cell, first = combinations([rows.target.codes, *(s.codes for s in rows.subgroups.values())])
        self._cells, self._sizes = replace(rows[first], decided=()), np.bincount(cell)
        self._keys = np.sort(cell * len(self) + index + 1)
        subgroups = subgroups_in_order(counted)
        self.subgroups = tuple(name for _, name in subgroups)
        self.columns = np.array([key and key[0] for key, _ in subgroups])
        members = [np.ones(len(first), dtype=bool)]
        for key, _ in subgroups:
            assert key is not None
            labels = self._cells.subgroups[key[0]]
            inside = labels.among([key[1]]) | (labels.gaps & (key[1] == NO_LABEL))
            members.append(inside & (counted.tally[key].n >= HANDFUL))
        places, self._members = np.nonzero(members)
        self._slots = 2 * places + ~positive[first][self._members]
        self.totals = self.flagged(len(self) - 1)
        counts = [np.bincount(index + 1, marked) for marked in (positive, ~positive)]
        self.overall: Ints = np.cumsum(np.column_stack(counts), axis=0).astype(np.int64)

    def __len__(self) -> int:
        return len(self.thresholds)

    def flagged(self, cut: int) -> Ints:
        """The positive and the negative rows that it flags: of all rows, then of each subgroup."""
        counts = np.bincount(
            self._slots, self._by_cell(cut)[self._members], 2 + 2 * len(self.columns)
        )
        return counts.astype(np.int64).reshape(-1, 2)

    def counted_at(self, cut: int, *, without_a_row: bool = False) -> Counted:
        """The tally at a threshold, perhaps without one of the rows that have that very score."""
        flagged, sizes, before = self._by_cell(cut), self._sizes, self._counted
        if without_a_row:
            spared = np.arange(len(sizes)) == np.argmax((flagged > self._by_cell(cut - 1)) * sizes)
            flagged, sizes = flagged - spared, sizes - spared
        counts = np.append(flagged, sizes - flagged)
        decided = Labels(np.repeat([0, 1], len(sizes)), np.array(self.spec.classes, dtype=object))
        rows = replace(Rows.joined([self._cells] * 2), decided=(decided,), counts=counts)
        spec = replace(self.spec, threshold=float(self.thresholds[cut]))
        tally = {key: replace(part, rows=0, summaries={}) for key, part in before.tally.items()}
        tally |= tally_of(rows[counts > 0], replace(spec, choose_threshold=False), before.measures)
        tally[None].picture.update(scores=before.whole.picture["scores"])
        tally[None] = replace(
            tally[None], missing=before.whole.missing, clipped=before.whole.clipped
        )
        return replace(before, spec=spec, tally=tally)

    def _by_cell(self, cut: int) -> Ints:
        ends = np.searchsorted(self._keys, np.arange(len(self._sizes)) * len(self) + cut, "right")
        return np.asarray(ends - (np.cumsum(self._sizes) - self._sizes))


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


class Walker:
    """One walk over the cuts. Its places count from the end at which it begins."""

    def __init__(self, walk: Walk, cuts: Cuts) -> None:
        self._walk, self._cuts = walk, cuts
        overall = cuts.overall[-1] - cuts.overall[::-1] if walk.goes_up else cuts.overall
        self._ranked = walk.ranked(overall[:, None, :: -1 if walk.goes_up else 1])
        self._reaches = list(self._from_each_start())

    @property
    def certified(self) -> Bools:
        """For each cut."""
        marked = np.zeros(len(self._cuts), dtype=bool)
        for _, first, last in self._reaches:
            marked[first : last + 1] = True
        return marked[::-1] if self._walk.goes_up else marked

    def route(self, cut: int) -> Route:
        """To a certified cut."""
        place = self._turned(cut)
        begin = next(begin for begin, first, last in self._reaches if first <= place <= last)
        stretches = tuple(
            (as_counts(self._passed(first)), as_counts(self._passed(last)))
            for first, last in self._stretches(begin, place)
        )
        return Route(before=self._before(begin), stretches=stretches)

    def _from_each_start(self) -> Iterator[tuple[int, int, int]]:
        """Where each walk begins, and the first and the last place that it certifies."""
        tried, reached = -1, -1
        for start in self._walk.starts:
            begin, first = np.searchsorted(self._ranked, [start.first, start.last]).tolist()
            begin = max(begin, first - 1) if start.exact else begin
            if begin > tried and first > reached:
                stretches = list(self._stretches(begin, len(self._cuts) - 1))
                tried = begin
                if stretches and stretches[-1][1] >= first:
                    reached = stretches[-1][1]
                    yield begin, first, reached

    def _stretches(self, begin: int, end: int) -> Iterator[tuple[int, int]]:
        """Stretches that pass, up to a place that fails. Their length doubles while they do."""
        met, place, length = self._met(begin), begin, 1
        while place <= end and length:
            last = min(place + length - 1, end)
            if self._walk.passes(self._passed(place), self._passed(last), met):
                yield place, last
                place, length = last + 1, 2 * length
            else:
                length = (last - place + 1) // 2

    def _met(self, begin: int) -> list[Start]:
        counts = self._before(begin), int(self._ranked[begin])
        return [start for start in self._walk.starts if start.is_ahead(*counts)]

    def _before(self, place: int) -> int:
        return int(self._ranked[place - 1]) if place else -1

    def _passed(self, place: int) -> Ints:
        return self._walk.passed(self._cuts.flagged(self._turned(place)))

    def _turned(self, index: int) -> int:
        """The place of a cut, or the cut at a place."""
        return len(self._cuts) - 1 - index if self._walk.goes_up else index


class Survey:
    """What the rows show at some of the given cuts, including the first and the last."""

    def __init__(self, cuts: Cuts, given: Ints) -> None:
        places = [0, len(given) - 1]
        for counts in cuts.overall[given].T:
            places.extend(np.searchsorted(counts, np.linspace(counts[0], counts[-1], _SURVEYED)))
        self.cuts = given[np.unique(places)]
        flagged = np.array([cuts.flagged(cut) for cut in self.cuts])
        self._cells = np.concatenate([flagged, cuts.totals - flagged], axis=2)
        self._sizes, self._subgroups = np.maximum(cuts.totals, 1), cuts.subgroups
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
        if suffix == "-gap":
            columns = [each[:, 1:][:, self._columns == one] for one in set(self._columns)]
            return np.asarray(np.max([np.ptp(own, axis=1) for own in columns], axis=0))
        if suffix:
            return np.asarray((np.max if metric.better == "lower" else np.min)(each[:, 1:], axis=1))
        return each[:, 0 if subgroup is None else 1 + self._subgroups.index(subgroup)]
