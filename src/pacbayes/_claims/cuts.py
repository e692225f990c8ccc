"""The rows that each threshold flags, and their tally at any one of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._claims.audit import HANDFUL, subgroups_in_order
from pacbayes._claims.counted import Counted
from pacbayes._claims.tally import Part, Tally, masses_of, settled, tally_of
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import NO_LABEL
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._numerics import Bools, Floats, Ints

_UNIT = 2**32  # Masses are added as whole numbers of 1/_UNIT, so their order does not matter.


class Cuts:
    """The rows that each threshold flags. Cut 0 flags none, and cut i the i highest scores.

    A cell holds the rows of one class and one subgroup of each column. A subgroup with a handful of
    rows is counted as empty.
    """

    groups = 0

    def __init__(self, counted: Counted) -> None:
        self.spec, self._counted, rows = counted.spec, counted, Rows.joined(counted.whole.kept)
        assert isinstance(rows.target, Labels)
        negated, index = np.unique(-rows.outputs[0], return_inverse=True)
        self.thresholds = np.append(np.inf, 0.0 - negated)
        positive = rows.target.among([self.spec.positive])
        cell, first = combinations([rows.target.codes, *(s.codes for s in rows.subgroups.values())])
        self._cells, self._sizes = replace(rows[first], decided=()), np.bincount(cell)
        self._rows, self._places, self._positive = rows, index + 1, positive
        self._order = np.argsort(keys := cell * len(self) + self._places)
        self._keys = keys[self._order]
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
        return self._by_subgroup(self._by_cell(cut)).astype(np.int64)

    def weighed(self, cut: int) -> Floats:
        """The same, with each row at its weight. It only guides the search."""
        return self._by_subgroup(self._by_cell(cut))

    def counted_at(self, cut: int, *, without_one: bool = False) -> Counted:
        """The tally at a threshold, perhaps without one observation that has that very score."""
        before, spec = self._counted, replace(self.spec, threshold=float(self.thresholds[cut]))
        tally = {key: Part() for key in before.tally}
        tally |= self._tally_at(cut, replace(spec, choose_threshold=False), without_one=without_one)
        tally[None] = replace(
            tally[None], missing=before.whole.missing, clipped=before.whole.clipped
        )
        return replace(before, spec=spec, tally=tally)

    def _tally_at(self, cut: int, spec: Spec, *, without_one: bool) -> Tally:
        flagged, sizes = self._by_cell(cut), self._sizes
        if without_one:
            spared = np.arange(len(sizes)) == np.argmax((flagged > self._by_cell(cut - 1)) * sizes)
            flagged, sizes = flagged - spared, sizes - spared
        counts = np.append(flagged, sizes - flagged)
        decided = Labels(np.repeat([0, 1], len(sizes)), np.array(self.spec.classes, dtype=object))
        rows = replace(Rows.joined([self._cells] * 2), decided=(decided,), counts=counts)
        tally = tally_of(rows[counts > 0], spec, self._counted.measures)
        tally[None].picture.update(scores=self._counted.whole.picture["scores"])
        return tally

    def _by_subgroup(self, by_cell: Floats | Ints) -> Floats:
        sums = np.bincount(self._slots, by_cell[self._members], 2 + 2 * len(self.columns))
        return np.asarray(sums.reshape(-1, 2), dtype=np.float64)

    def _by_cell(self, cut: int) -> Ints:
        ends = np.searchsorted(self._keys, np.arange(len(self._sizes)) * len(self) + cut, "right")
        return np.asarray(ends - (np.cumsum(self._sizes) - self._sizes))


class GroupCuts(Cuts):
    """The same for rows that have groups or weights, and so have masses."""

    def __init__(self, counted: Counted) -> None:
        super().__init__(counted)
        self._groups, self._masses = masses_of(self._rows, self.spec)
        self._group_sizes = np.bincount(self._groups)[self._groups]
        self._running = np.append(0.0, np.cumsum(self._masses[self._order]))
        self.groups = counted.whole.n

    def weighed(self, cut: int) -> Floats:
        """Each row has the mass that it has among all rows, so for a subgroup this is rough."""
        starts = np.cumsum(self._sizes) - self._sizes
        return self._by_subgroup(self._running[starts + self._by_cell(cut)] - self._running[starts])

    def spared(self, cut: int) -> Bools:
        """The rows of the smallest group that has the cut's very score, whatever their order."""
        tied = np.flatnonzero(self._places == cut)
        rows, keys = self._rows[tied], [self._masses[tied], self._group_sizes[tied]]
        labels = [rows.target, rows.groups, *rows.subgroups.values()]
        texts = [column.array().astype(str) for column in labels if column is not None]
        return np.asarray(self._groups == self._groups[tied[np.lexsort([*texts, *keys])[0]]])

    def masses_passed(self, *, goes_up: bool) -> Ints:
        """For each place of a walk, the mass of the rows behind it, rounded down."""
        units = np.zeros(len(self), dtype=np.int64)
        np.add.at(units, self._places, (self._masses * (_UNIT - 1)).astype(np.int64))
        flagged = np.cumsum(units)
        return (flagged[-1] - flagged[::-1] if goes_up else flagged) // _UNIT

    def sums(self, first: int, last: int, *, goes_up: bool) -> Any:
        """The sums of a `Leg` between two places."""
        places = len(self) - self._places if goes_up else self._places
        wrong = self._positive == goes_up
        bad, good = (
            np.bincount(self._groups, self._masses * marked)
            for marked in (wrong & (places <= last), ~wrong & (places <= first))
        )
        return tuple(float(x.sum()) for x in (bad, good, bad * bad, bad * good, good * good))

    def _tally_at(self, cut: int, spec: Spec, *, without_one: bool) -> Tally:
        rows, measures = replace(self._rows, decided=()), self._counted.measures
        spec = replace(spec, max_weight=1.0)  # The weights are shares of the largest already.
        tally = tally_of(rows[~self.spared(cut)] if without_one else rows, spec, measures)
        return settled(tally, spec, measures)
