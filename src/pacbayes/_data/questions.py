"""One row for each question, with each model's value, from any number of attempts."""

import numpy as np

from pacbayes._data.attempts import MEAN
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.rows import Asked, Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._numerics import Bools, Floats, Ints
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
    if (strata := rows.strata) is not None and rows.asked is not None:
        questions = combinations([rows.asked.question])[0]
        strata, counted = _separate_strata(strata, questions, str(spec.strata))
        rows, clipped = rows[counted], clipped[counted]
    assert rows.asked is not None
    questions, first_rows = combinations([rows.asked.question])
    shape = len(rows.asked.model.names), len(first_rows)
    cells = rows.asked.model.codes * shape[1] + questions
    under = np.bincount(cells[combinations([cells, rows.asked.task])[1]], minlength=np.prod(shape))
    absent = under.reshape(shape) < under.reshape(shape).max(axis=0)
    if absent.any() and spec.missing == "refuse":
        raise _lacking(rows, rows.asked.model, absent, first_rows)
    if absent.any() and rows.judges and spec.missing == "worst":
        raise InputError(
            "A model lacks some questions, so people could not draw those, and --missing worst "
            "does not charge them beside a judge. Add them before the draw, with the judge's "
            "lowest score, or keep to the shared questions (--missing drop)."
        )
    units = _Units(rows, rows.asked, cells, spec)

    def at_end(end: int) -> tuple[Floats, ...]:
        """Each model's values, with all that is missing at the low (0) or the high (1) end."""
        attempt, answer = spec.row_range[end], spec.value_range[end]
        filled = (units.reduced(np.nan_to_num(values, nan=attempt)) for values in rows.outputs)
        return lined_up([np.nan_to_num(values, nan=answer) for values in filled], answer)

    def lined_up(columns: list[Floats], fill: float) -> tuple[Floats, ...]:
        matrices = (_by_cell(values, units.cells, shape) for values in columns)
        return tuple(np.vstack([np.where(absent, fill, matrix) for matrix in matrices]))

    if rows.judges and (np.ptp(np.bincount(cells)) or set(rows.asked.rules) != {MEAN}):
        gaps_by_cell = (np.bincount(cells, np.isnan(column)) for column in rows.outputs)
        if any((count % np.bincount(cells).clip(1)).any() for count in gaps_by_cell):
            raise InputError(
                "People scored only some of a question's attempts. Score all the attempts of each "
                "question that is drawn, or select one attempt, as with --where 'attempt==1'."
            )
    charged = spec.missing == "worst" and not spec.judge
    outputs = at_end(0) if charged else lined_up(units.values, np.nan)
    judges = tuple(row for scores in rows.judges for row in _by_cell(scores, cells, shape))
    kept = np.asarray(~np.isnan(judges or outputs).any(axis=0) | (spec.missing != "drop"))
    gaps = sum(int(np.isnan(column).sum()) for column in rows.judges or rows.outputs)
    made = np.bincount(cells, charged | ~np.isnan(rows.outputs[0]), np.prod(shape)).reshape(shape)
    by_question = Rows(
        outputs=outputs,
        highs=at_end(1) if charged else (),
        judges=judges,
        groups=rows.groups and _joined_groups(rows.groups, questions),
        strata=strata,
        weights=None if rows.weights is None else MEAN.reduce(rows.weights, questions),
        place=lambda row, column: rows.place(int(first_rows[row]), column),
        missing=int(absent.sum()) + gaps + units.undecided(),
        clipped=int(np.count_nonzero(np.bincount(questions, clipped)[kept])),
        binary=units.are_binary,
        attempts=units.words,
        lopsided=bool(np.any(made.all(axis=0) & (np.ptp(made, axis=0) > 0))),
    )
    return by_question[kept]


def odd_one(codes: Ints, questions: Ints) -> int | None:
    """A row whose code differs from that of another row of its question. -1 differs from none."""
    largest = np.full(questions.max() + 1, -1)
    np.maximum.at(largest, questions, codes)
    differs = (largest[questions] != codes) & (codes >= 0)
    return int(differs.argmax()) if differs.any() else None


def attempt_signs(rows: Rows, *, dropping: bool = False) -> list[Sign]:
    """The sign that attempts were stopped or added for their results, judged within each task.

    When gaps are being dropped, an attempt without a value is one that was not made.
    """
    if (asked := rows.asked) is None:
        return []
    values, (units, first) = rows.outputs[0], combinations([asked.unit])
    if isinstance(rows.target, Labels):
        values = np.where(values.gaps, np.nan, rows.target.array() != values.array())
    elif rows.target is not None:
        values = np.abs(rows.target - values)
    made, means = np.bincount(units, ~(np.isnan(values) & dropping)), MEAN.reduce(values, units)
    if (known := ~np.isnan(means)).sum() < 8:
        return []
    tasks = combinations([asked.model.codes[first], asked.task[first]])[0][known]
    weight, result = (x - MEAN.reduce(x, tasks)[tasks] for x in (1 / made[known], means[known]))
    spread = np.sqrt((weight @ weight) * (result @ result))
    correlation = abs(weight @ result) / spread if spread > 1e-9 else 0.0
    return [_UNEVEN] if correlation > min(0.9, _SURPRISE / np.sqrt(known.sum())) else []


class _Units:
    """The attempts that each reducer takes together. A cell is one model's units at a question."""

    def __init__(self, rows: Rows, asked: Asked, cells: Ints, spec: Spec) -> None:
        self._rows, self._spec, self._rules = rows, spec, asked.rules
        self._units, self._first = combinations([asked.unit])
        self._rule, self._made = asked.rule[self._first], np.bincount(self._units)
        self.cells = cells[self._first]
        self.values = [self.reduced(values) for values in rows.outputs]
        way, firsts = combinations([self._rule, self._made])
        ways = [(self._rules[self._rule[unit]], int(self._made[unit])) for unit in firsts]
        self._repeated = bool(np.bincount(self.cells).max() > 1)
        self.are_binary = not self._repeated and all(r.is_binary(n, rows.binary) for r, n in ways)
        # A question's value must mean the same for every model and in every run.
        words = [rule.words(n, n, spec.side) if rule != MEAN else "" for rule, n in ways]
        meanings = Labels.named(way, [text or "the mean" for text in words])
        if (unit := odd_one(meanings.codes, asked.question[self._first])) is not None:
            raise InputError(
                f"{self._place(unit)}: the runs of this question differ in their rule, which may "
                f"be {listing(meanings.names.tolist())}. Choose one for all that holds for any "
                "number of attempts: --attempts mean, pass@K or all-of-K."
            )

    def reduced(self, values: Floats) -> Floats:
        """Each unit's value, or NaN if its rule gives none."""
        spec, reduced = self._spec, np.full(len(self._made), np.nan)
        for at, rule in enumerate(self._rules):
            ruled = self._rule == at
            attempts, units = ruled[self._units], (np.cumsum(ruled) - 1)[self._units]
            reduced[ruled] = rule.reduce(
                values[attempts], units[attempts], spec.row_range, spec.side
            )
        return reduced

    def undecided(self) -> int:
        """How many values are missing for too few attempts, or for want of a majority."""
        complete = [np.bincount(self._units, np.isnan(v)) == 0 for v in self._rows.outputs]
        if not (units := np.nonzero(np.isnan(self.values) & complete)[1]).size:
            return 0
        rule, made = self._rules[self._rule[units[0]]], self._made[units[0]]
        if self._spec.missing != "refuse" and self._made.max() >= rule.k:
            return len(units)
        text = f"no value has a majority of the {made:,} attempts"
        if made < rule.k:
            text = f"{rule.name} needs {rule.k:,} attempts at each question, and this has {made:,}"
        text = (
            f"{self._place(units[0])}: {text}. Choose another --attempts. If only some questions "
            "are so, count them as the worst (--missing worst), or drop them (--missing drop)."
        )
        raise SignError((Sign("undecided-attempts", text, remedy=("--missing", "worst")),))

    @property
    def words(self) -> str:
        """Such as "all of 4 attempts". Empty if each question has one."""
        words = {}
        for at in np.unique(self._rule):
            rule, made = self._rules[at], self._made[self._rule == at]
            made = np.bincount(self.cells[self._rule == at], made) if rule == MEAN else made
            words[rule.words(int(made[made > 0].min()), int(made.max()), self._spec.side)] = rule
        if len(words) > 1:
            return f"as its log has it ({' or '.join(text or '1 attempt' for text in words)})"
        averaged = self._repeated and MEAN not in words.values()
        return ", ".join(filter(None, [*words, "averaged over its runs" * averaged]))

    def _place(self, unit: int) -> str:
        return self._rows.place(int(self._first[unit]), self._spec.value_columns[0])


def _by_cell(values: Floats, cells: Ints, shape: tuple[int, int]) -> Floats:
    """The mean of each cell's known values, as models by questions."""
    means = np.full(shape, np.nan)
    means.flat[: cells.max() + 1] = MEAN.reduce(values, cells)
    return means


def _lacking(rows: Rows, models: Labels, absent: Bools, first_rows: Ints) -> InputError:
    texts = [
        f"{name!r} lacks {lacks.sum():,} of the {len(lacks):,} questions, or has them under fewer "
        f"or other tasks, such as that of {rows.place(int(first_rows[lacks.argmax()]), '')}."
        for name, lacks in zip(models.names, absent, strict=True)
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


def _separate_strata(strata: Labels, questions: Ints, column: str) -> tuple[Labels, Bools]:
    """Each question's stratum, and the rows that count in it.

    Strata with the same questions, such as two prompts, become one. Any other question that several
    share counts in the first by name, and only with its rows there.
    """
    codes, asked = _memberships(strata, questions)
    starts = np.flatnonzero(np.diff(codes, prepend=-1))
    family, founders = np.full(len(strata.names), -1), dict[bytes, int]()
    for code, members in zip(codes[starts], np.split(asked, starts[1:]), strict=False):
        family[code] = founders.setdefault(members.tobytes(), code)
    first = np.unique(asked, return_index=True)[1]
    before, after = (np.bincount(c, minlength=len(family)) for c in (codes, codes[first]))
    if thin := [code for code in founders.values() if 2 * after[code] < before[code]]:
        raise InputError(
            f"Most questions of {strata.names[thin[0]]!r} also have another value of {column!r}, "
            "so the strata are not independent. Leave --strata out, or select strata with --where. "
            "If a table's ids start again in each, name both columns with --on."
        )
    chosen = _of_questions(codes[first], asked[first], strata, questions)
    return chosen, strata.gaps | (np.append(family, -1)[strata.codes] == chosen.codes[questions])
