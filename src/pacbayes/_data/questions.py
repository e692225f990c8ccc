"""One row for each question, with each model's value, from any number of attempts."""

from dataclasses import replace

import numpy as np

from pacbayes._data.attempts import MEAN, Reducer
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.rows import Asked, Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._remarks import Sign, SignError

_SURPRISE = 4.0  # Standard deviations, which chance gives to one sample in 15,000.
_UNEVEN = Sign(
    "uneven-attempts",
    "The number of attempts at a question goes with their results, as when a run is repeated until "
    "it passes. The attempts then flatter the model. Give each question the same number of "
    "attempts, or keep only the first ones with --where.",
    "the number of attempts did not depend on their results",
)


def answered(rows: Rows, spec: Spec, clipped: Bools) -> Rows:
    """Reduce the attempts, and line the models up by question.

    The rows are inside their range, with NaN in a gap. A model lacks a question that it was asked
    under fewer tasks than another, since a hard prompt would otherwise be the other's alone.
    """
    assert rows.asked is not None
    questions, first_rows = combinations([rows.asked.question])
    asked = replace(rows.asked, question=questions)
    shape = len(asked.model.names), len(first_rows)
    cells = asked.model.codes * shape[1] + questions
    under = np.bincount(cells[combinations([cells, asked.task])[1]], minlength=np.prod(shape))
    absent = under.reshape(shape) < under.reshape(shape).max(axis=0)
    if absent.any() and spec.missing == "refuse":
        raise _lacking(rows, asked, absent, first_rows, spec)

    units = _Units(rows, asked, cells, spec)
    lows, highs = (units.by_question(end, absent) for end in units.ends)
    judges = [_by_cell(scores, cells, shape) for scores in rows.judges]
    needed = np.vstack(judges) if judges else lows
    kept = np.asarray(~np.isnan(needed).any(axis=0) | (spec.missing != "drop"))
    gaps = sum(int(np.isnan(column).sum()) for column in rows.judges or rows.outputs)
    weights = None if rows.weights is None else MEAN.reduce(rows.weights, questions)
    return replace(
        Rows(
            outputs=tuple(lows),
            highs=tuple(highs) if spec.missing == "worst" and not judges else (),
            judges=tuple(scores for matrix in judges for scores in matrix),
            groups=rows.groups and _joined_groups(rows.groups, questions),
            strata=rows.strata and _separate_strata(rows.strata, questions, str(spec.strata)),
            weights=weights,
            place=lambda row, column: rows.place(int(first_rows[row]), column),
        )[kept],
        missing=int(absent.sum()) + gaps + units.undecided,
        clipped=int(np.count_nonzero(np.bincount(questions, clipped)[kept])),
        binary=units.are_binary,
        attempts=units.words,
    )


def attempt_signs(rows: Rows) -> list[Sign]:
    """The sign that attempts were stopped or added for their results, judged within each task."""
    asked = rows.asked
    if asked is None:
        return []
    units, first = combinations([asked.unit])
    made, means = np.bincount(units), MEAN.reduce(rows.outputs[0], units)
    tasks = combinations([asked.model.codes[first], asked.task[first]])[0]
    if made.min() == made.max() or not (known := ~np.isnan(means)).any():
        return []
    first_gaps, second_gaps = (
        one[known] - MEAN.reduce(one[known], tasks[known])[tasks[known]]
        for one in (1 / made, means)
    )
    spread = np.sqrt((first_gaps @ first_gaps) * (second_gaps @ second_gaps))
    correlation = abs(first_gaps @ second_gaps) / spread if spread > 1e-9 else 0.0
    exact = correlation > 0.9 and known.sum() >= 8
    return [_UNEVEN] if exact or correlation * np.sqrt(known.sum()) > _SURPRISE else []


class _Units:
    """The attempts that each reducer takes together. A cell is one model's units at a question."""

    def __init__(self, rows: Rows, asked: Asked, cells: Ints, spec: Spec) -> None:
        self._rows, self._spec, self._rules = rows, spec, asked.rules
        self._units, self._first = combinations([asked.unit])
        self._cells, self._rule = cells[self._first], asked.rule[self._first]
        self._made = np.bincount(self._units)
        self._limits, self._side = spec.row_range, spec.side
        self._ways = list(zip(*(one.tolist() for one in self._distinct_ways()), strict=True))
        self._refuse_unlike_rules(asked.question[self._first])
        self.undecided = 0
        self.ends: list[int | None] = [None, None]
        if spec.missing == "worst" and not spec.judge:
            self.ends = [0, 1]
        self._known: dict[int | None, Floats] = {}

    def by_question(self, end: int | None, absent: Bools) -> Floats:
        """Models by questions, with what is missing at that end of the range, or else NaN."""
        if end not in self._known:
            fill = np.nan if end is None else self._spec.value_range[end]
            reduced = (self._reduced(values, end, fill) for values in self._rows.outputs)
            matrices = (_by_cell(values, self._cells, absent.shape) for values in reduced)
            self._known[end] = np.vstack([np.where(absent, fill, one) for one in matrices])
        return self._known[end]

    @property
    def are_binary(self) -> bool:
        """Whether each question's value is 0 or 1 by definition."""
        single = np.bincount(self._cells).max() == 1
        each = (self._rules[rule].is_binary(made, self._rows.binary) for rule, made in self._ways)
        return bool(single and all(each))

    @property
    def words(self) -> str:
        """Such as "all of 4 attempts". Empty if each question has one."""
        words = []
        for at, rule in enumerate(self._rules):
            if (own := self._rule == at).any():
                made = self._made[own]
                made = np.bincount(self._cells[own], made) if rule == MEAN else made
                words.append(rule.words(int(made[made > 0].min()), int(made.max()), self._side))
        if len(words := list(dict.fromkeys(words))) > 1:
            return f"as its log has it ({' or '.join(one or '1 attempt' for one in words)})"
        repeated = np.bincount(self._cells).max() > 1 and MEAN not in self._rules
        return ", ".join(filter(None, [*words, "averaged over its runs" if repeated else ""]))

    def _distinct_ways(self) -> tuple[Ints, Ints]:
        self._way, first = combinations([self._rule, self._made])
        return self._rule[first], self._made[first]

    def _refuse_unlike_rules(self, questions: Ints) -> None:
        """A question's value must mean the same for every model and in every run."""
        rules = [(self._rules[rule], made) for rule, made in self._ways]
        words = ["" if rule == MEAN else rule.words(made, made, self._side) for rule, made in rules]
        meanings = Labels.named(self._way, [text or "the mean" for text in words])
        first = np.zeros(questions.max() + 1, dtype=np.int64)
        first[questions] = meanings.codes
        if (unlike := first[questions] != meanings.codes).any():
            unit = int(unlike.argmax())
            ours, theirs = meanings.names[[meanings.codes[unit], first[questions[unit]]]]
            raise InputError(
                f"{self._place(unit)}: one run takes {ours}, and another {theirs}. Choose a rule "
                "for all that holds for any number of attempts: --attempts mean, pass@K or "
                "all-of-K."
            )

    def _reduced(self, values: Floats, end: int | None, fill: float) -> Floats:
        """Each unit's value."""
        gaps = np.isnan(values)
        values = values if end is None else np.where(gaps, self._limits[end], values)
        reduced = np.full(len(self._made), np.nan)
        for at, rule in enumerate(self._rules):
            if (own := self._rule == at).any():
                attempts, units = own[self._units], np.cumsum(own) - 1
                reduced[own] = rule.reduce(
                    values[attempts], units[self._units[attempts]], self._limits, self._side
                )
        undecided = np.isnan(reduced) & (np.bincount(self._units, gaps) == 0)
        if undecided.any():
            unit = int(undecided.argmax())
            rule = self._rules[self._rule[unit]]
            if self._spec.missing == "refuse" or self._made.max() < rule.k:
                raise _undecided(self._place(unit), rule, int(self._made[unit]))
        self.undecided += 0 if end else int(undecided.sum())
        return np.where(np.isnan(reduced), fill, reduced)

    def _place(self, unit: int) -> str:
        return self._rows.place(int(self._first[unit]), self._spec.value_columns[0])


def _by_cell(values: Floats, cells: Ints, shape: tuple[int, ...]) -> Floats:
    """The mean of each cell's known values, as models by questions."""
    means = MEAN.reduce(values, cells)
    return np.pad(means, (0, int(np.prod(shape)) - len(means)), constant_values=np.nan).reshape(
        shape
    )


def _undecided(place: str, rule: Reducer, made: int) -> InputError:
    if made < rule.k:
        return InputError(
            f"{place}: {rule.name} needs {rule.k:,} attempts at each question, and this has "
            f"{made:,}. Run more attempts, or choose a smaller number. If only some questions "
            "have too few, pass --missing worst or --missing drop."
        )
    return InputError(
        f"{place}: no value has a majority of the {made:,} attempts. Count such questions as the "
        "worst (--missing worst), or drop them and narrow the claim (--missing drop)."
    )


def _lacking(rows: Rows, asked: Asked, absent: Bools, first_rows: Ints, spec: Spec) -> InputError:
    texts = [
        f"{name!r} lacks {lacks.sum():,} of the {len(lacks):,} questions, or has them under fewer "
        f"tasks, such as that of {rows.place(int(first_rows[lacks.argmax()]), '')}."
        for name, lacks in zip(asked.model.names, absent, strict=True)
        if lacks.any()
    ]
    more = f" So do {len(texts) - 2:,} more." if len(texts) > 2 else ""
    fewer = " Or leave models out, with --complete or --model NAME." if len(absent) > 2 else ""
    text = (
        f"The models did not answer the same samples. {' '.join(texts[:2])}{more} Count those as "
        f"the worst (--missing worst), or keep to the shared questions (--missing drop).{fewer}"
    )
    return SignError((Sign("lacking-questions", text, remedy=("--missing", "worst")),))


def _memberships(labels: Labels, questions: Ints) -> tuple[Ints, Ints]:
    """The distinct pairs of a label's code and a question, in the order of the labels' names."""
    ranks = np.argsort(np.argsort(labels.names.astype(str)))
    known = np.flatnonzero(~labels.gaps)
    pairs = known[combinations([ranks[labels.codes[known]], questions[known]])[1]]
    return labels.codes[pairs], questions[pairs]


def _of_questions(codes: Ints, asked: Ints, labels: Labels, questions: Ints) -> Labels:
    by_question = np.full(questions.max() + 1, -1)
    by_question[asked] = codes
    return Labels(by_question, labels.names)


def _joined_groups(groups: Labels, questions: Ints) -> Labels:
    """Each question's group. Groups that share a question are not independent, and become one."""
    codes, asked = _memberships(groups, questions)
    if len(asked) > len(np.unique(asked)):
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        count = len(groups.names)
        size = count + int(asked.max()) + 1
        links = coo_array((np.ones(len(codes)), (codes, count + asked)), (size, size))
        component = connected_components(links, directed=False)[1][:count]
        _, first, component = np.unique(component, return_index=True, return_inverse=True)
        codes = first[component][codes]
    return _of_questions(codes, asked, groups, questions)


def _separate_strata(strata: Labels, questions: Ints, column: str) -> Labels:
    """Each question's stratum. Strata with the same questions become one, and any other question
    that several share counts in the first by name."""
    codes, asked = _memberships(strata, questions)
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    families: dict[bytes, int] = {}
    for code, own in zip(codes[starts], np.split(asked, starts[1:]), strict=False):
        families.setdefault(own.tobytes(), code)
    leading = np.isin(codes, list(families.values()))
    codes, asked = codes[leading], asked[leading]
    first = np.unique(asked, return_index=True)[1]
    before, after = (np.bincount(one, minlength=len(strata.names)) for one in (codes, codes[first]))
    if (thin := 2 * after < before).any():
        raise InputError(
            f"Most questions of {strata.names[thin.argmax()]!r} also have another value of "
            f"{column!r}, so the strata are not independent. Leave --strata out, or select strata "
            "with --where. If a table's ids start again in each, name both columns with --on."
        )
    return _of_questions(codes[first], asked[first], strata, questions)
