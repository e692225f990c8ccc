"""One model's attempts, reduced."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._errors import InputError
from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._results import Side
from pacbayes._statistics.screening import Rules, hold_to_range, refuse_missing
from pacbayes._workflows.questions.lots import Lot, place_of


@dataclass(frozen=True)
class Units:
    """A unit is the attempts that a reducer takes together. A question may have several.

    ``values`` has two rows: with what is missing as the worst, and as the best.
    """

    questions: Ints
    values: Floats
    planned: Ints
    clipped: Bools
    reduced_by: Ints
    reducers: Sequence[Reducer]
    missing: int
    binary: bool
    uneven: bool

    @classmethod
    def of(cls, lots: Sequence[Lot]) -> "Units":
        reducers = list(dict.fromkeys(lot.reducer for lot in lots))
        parts = [_reduced([lot for lot in lots if lot.reducer == one]) for one in reducers]
        return cls(
            np.concatenate([part.questions for part in parts]),
            np.hstack([part.values for part in parts]),
            np.concatenate([part.planned for part in parts]),
            np.concatenate([part.clipped for part in parts]),
            np.concatenate([part.reduced_by + at for at, part in enumerate(parts)]),
            reducers,
            sum(part.missing for part in parts),
            all(part.binary for part in parts),
            any(part.uneven for part in parts),
        )

    def firsts(self) -> Self:
        """Each question's first unit."""
        first = np.unique(self.questions, return_index=True)[1]
        return replace(
            self,
            questions=self.questions[first],
            values=self.values[:, first],
            planned=self.planned[first],
            clipped=self.clipped[first],
            reduced_by=self.reduced_by[first],
        )

    def counts(self) -> Iterator[tuple[Reducer, Ints]]:
        """Each reducer with its units' numbers of attempts. For the mean, the questions'."""
        for at, reducer in enumerate(self.reducers):
            own = self.reduced_by == at
            planned = self.planned[own]
            if reducer == MEAN:
                planned = np.bincount(self.questions[own], planned).astype(np.int64)
            if own.any():
                yield reducer, planned[planned > 0]

    def ways(self, side: Side) -> Iterator[tuple[str, Ints]]:
        """Each thing that the values measure, in words, with its questions."""
        for at, reducer in enumerate(self.reducers):
            own = self.reduced_by == at
            for count in np.unique(self.planned[own]).tolist():
                words = "" if reducer == MEAN else reducer.words(count, count, side)
                yield words or "the mean", self.questions[own & (self.planned == count)]


def worst_and_best(rules: Rules) -> tuple[float, float]:
    return rules.range if rules.side == "lower" else rules.range[::-1]


def _reduced(lots: Sequence[Lot]) -> Units:
    """For lots with one reducer."""
    reducer, rules = lots[0].reducer, lots[0].scorer.rules
    screened = [_screened(lot) for lot in lots]
    values = np.concatenate([one for one, _ in screened])
    outside = np.concatenate([one for _, one in screened])
    questions = np.concatenate([lot.questions for lot in lots])
    size = 1 + max(int(questions.max()), *(len(lot.table) for lot in lots))
    keys = [
        (lot.tasks + len(lots)) * size + lot.questions
        if lot.samples is None
        else at * size + lot.samples
        for at, lot in enumerate(lots)
    ]
    _, first, units = np.unique(np.concatenate(keys), return_index=True, return_inverse=True)
    planned = np.bincount(units)
    if rules.missing == "worst":
        filled = [np.where(np.isnan(values), end, values) for end in worst_and_best(rules)]
        reduced = np.array([reducer.reduce(one, units, rules.range, rules.side) for one in filled])
        gaps, after = np.isnan(reduced), replace(rules, range=(0, 1)) if reducer.counts else rules
        reduced = np.where(gaps, np.array(worst_and_best(after))[:, None], reduced)
    else:
        reduced = np.array([reducer.reduce(values, units, rules.range, rules.side)] * 2)
        gaps = np.isnan(reduced)
    undecided = gaps[0] & (np.bincount(units, np.isnan(values)) == 0)
    if undecided.any() and (rules.missing == "refuse" or planned.max() < reducer.k):
        unit = int(undecided.argmax())
        raise _undecided(place_of(lots, questions[first[unit]]), reducer, int(planned[unit]))
    binary = all(lot.binary for lot in lots)
    pooled = any(lot.samples is None for lot in lots)
    spread = np.column_stack([np.concatenate([lot.tasks for lot in lots])[first], planned])
    return Units(
        questions[first],
        reduced,
        planned,
        np.bincount(units, outside) > 0,
        np.zeros(len(first), dtype=np.int64),
        [reducer],
        int(np.isnan(values).sum() + undecided.sum()),
        all(reducer.is_binary(count, binary) for count in np.unique(planned).tolist()),
        pooled and planned.min() < planned.max() and _varies_in_a_task(spread),
    )


def _screened(lot: Lot) -> tuple[Floats, Bools]:
    """The values inside their range, with NaN where missing, and those that were clipped."""
    batch, rules = lot.batch, lot.scorer.rules
    if rules.missing == "refuse":
        refuse_missing(np.isnan(batch.values), batch.where)
    values, outside = hold_to_range(batch.values, rules.range, rules.clip, batch.where)
    return values[:, 0], outside if batch.clipped is None else outside | batch.clipped


def _varies_in_a_task(tasks_and_counts: Ints) -> bool:
    return len(np.unique(tasks_and_counts, axis=0)) > len(np.unique(tasks_and_counts[:, 0]))


def _undecided(place: str, reducer: Reducer, count: int) -> InputError:
    if count < reducer.k:
        return InputError(
            f"{place}: {reducer.name} needs {reducer.k:,} attempts at each question, and this has "
            f"{count:,}. Run more attempts, or choose a smaller number. If only some questions "
            "have too few, pass --missing worst or --missing drop."
        )
    return InputError(
        f"{place}: no value has a majority of the {count:,} attempts. Count such questions as the "
        "worst (--missing worst), or drop them and narrow the claim (--missing drop)."
    )
