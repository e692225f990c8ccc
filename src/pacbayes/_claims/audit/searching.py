"""The search for certified thresholds. It only proposes: the certifier checks what it finds."""

from collections.abc import Iterator, Sequence

import numpy as np

from pacbayes._claims.audit.classes import Classes, on_classes
from pacbayes._claims.audit.cuts import Cuts
from pacbayes._claims.audit.request import Request
from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._results.audit.measurement import TRANSFORMS
from pacbayes._results.audit.targets import split_suffix
from pacbayes._results.audit.walks import Route, Walk, as_counts
from pacbayes._results.gate import Requirement
from pacbayes.bounds._walk import Start

_SURVEYED = 1000  # Thresholds, evenly among the positive rows and again among the negative ones.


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

    def __init__(self, cuts: Cuts, given: Ints, request: Request, classes: Classes) -> None:
        places = [0, len(given) - 1]
        for counts in cuts.overall[given].T:
            places.extend(np.searchsorted(counts, np.linspace(counts[0], counts[-1], _SURVEYED)))
        self.cuts = given[np.unique(places)]
        flagged = np.array([cuts.flagged(cut) for cut in self.cuts])
        self._cells = np.concatenate([flagged, cuts.totals - flagged], axis=2)
        self._sizes, self._subgroups = np.maximum(cuts.totals, 1), cuts.subgroups
        self._request, self._classes, self._columns = request, classes, np.array(cuts.columns)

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
        metric = self._request.metric(stem, self._classes.positive)
        labels = np.array(self._classes.names, dtype=object)
        values, marked = on_classes(metric, labels[[0, 1, 0, 1]], labels[[0, 0, 1, 1]])
        share = 0.5 if metric.summary == "class-mean" else self._request.prevalence
        weights = 1.0 if share is None else np.tile(np.array([share, 1 - share]) / self._sizes, 2)
        masses = self._cells * weights * marked
        with np.errstate(invalid="ignore"):
            means = masses @ values / masses.sum(axis=2)
        low, high = metric.range
        each: Floats = TRANSFORMS[metric.transform](low + means * (high - low))
        if suffix == "-gap":
            columns = [each[:, 1:][:, self._columns == one] for one in set(self._columns)]
            return np.asarray(np.max([np.ptp(own, axis=1) for own in columns], axis=0))
        if suffix:
            return np.asarray((np.max if metric.better == "lower" else np.min)(each[:, 1:], axis=1))
        return each[:, 0 if subgroup is None else 1 + self._subgroups.index(subgroup)]
