"""Each model's value for each question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._data.attempts import MEAN
from pacbayes._errors import InputError
from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._read.names import fold, listing
from pacbayes._remarks import Caution, Remark
from pacbayes._statistics.screening import Design, Rules
from pacbayes._workflows.questions.design import design_of, first_labels, task_sets, tasks_asked
from pacbayes._workflows.questions.lots import Lot, place_of
from pacbayes._workflows.questions.units import Units, worst_and_best

_FEW_COPIES = 0.05


@dataclass(frozen=True, kw_only=True)
class Answers:
    """Questions by models, in the user's units and inside the range of ``rules``.

    Under --missing worst, what is missing is the worst in ``values`` and the best in ``best``: a
    difference takes one model's ``values`` and the other's ``best``. Otherwise the two are equal.
    Questions that --missing drop left out are not here. ``missing`` counts attempts, and questions
    that a model ``lacks``; ``clipped`` counts questions. ``task_sets`` numbers the sets of tasks
    that the questions occur in: if there are several, the questions differ in their means.
    """

    models: tuple[str, ...]
    values: Floats
    best: Floats
    lacks: Mapping[str, int]
    rules: Rules
    design: Design
    task_sets: Ints
    binary: bool  # 0 or 1 by definition.
    attempts: str  # Such as "all of 4 attempts". Empty if there is one.
    missing: int
    clipped: int
    remarks: tuple[Remark, ...]
    lots: Sequence[Lot]
    numbers: Ints  # Each question's number in the lots.

    def labels(self, column: str) -> NDArray[Any]:
        """Each question's first value in a column, such as "task". None if no file has one."""
        return first_labels(self.lots, column)[self.numbers]

    def pools(self, rows: Ints | slice = slice(None)) -> bool:
        """Whether these questions are of several tasks, which are not the groups or the strata."""
        lot, sets = self.lots[0], self.task_sets[rows]
        designed = map(fold, filter(None, [lot.scorer.recipe.groups, lot.scorer.recipe.strata]))
        return bool(sets.min() < sets.max()) and fold(lot.task_column) not in designed

    def place(self, question: int) -> str:
        """Where the question first stands, for a message."""
        return place_of(self.lots, int(self.numbers[question]))


def answers_of(lots: Sequence[Lot], models: Sequence[str], *, alone: bool = False) -> Answers:
    """Reduce the attempts, and line the models up by question.

    ``alone`` says that each model's mean is bounded by itself, where 0/1 values are worth keeping.
    """
    size = 1 + max(int(lot.questions.max()) for lot in lots)
    units = [Units.of([lot for lot in lots if lot.model == at]) for at in range(len(models))]
    rules, notes = _shared_rules(units, lots, size), list[Remark]()
    asked = np.column_stack([np.bincount(own.questions, minlength=size) for own in units])
    sets, copied = task_sets(lots, size), (asked > 1).any(axis=1)
    binary = rules.range == (0, 1) and all(own.binary for own in units)
    if alone and binary and sets.any() and 0 < copied.mean() <= _FEW_COPIES:
        units, asked = [own.firsts() for own in units], np.minimum(asked, 1)
        text = f"{copied.sum():,} questions occur more than once. The first of each counts."
        notes.append(Remark("first-copies", text))
    under = tasks_asked(lots, size)
    absent = under < under.max(axis=1, keepdims=True)  # Or a hard prompt would be another's alone.
    notes += _lacking(lots, models, absent, asked, rules)
    values, best = (
        np.column_stack([_by_question(own, own.values[which], size) for own in units])
        for which in (0, 1)
    )
    ends = worst_and_best(rules) if rules.missing == "worst" else (np.nan, np.nan)
    values[absent], best[absent] = ends
    kept = np.flatnonzero(~np.isnan(values).any(axis=1))
    if not len(kept):
        raise InputError("No question is left with a value. Look at what is missing, and why.")
    if lost := int(asked.any(axis=1).sum()) - len(kept):
        notes.append(
            Remark("questions-dropped", f"{lost:,} questions were dropped for their gaps.")
        )
    design, remarks = design_of(lots, kept)
    clipped = np.unique(np.concatenate([own.questions[own.clipped] for own in units]))
    return Answers(
        models=tuple(models),
        values=values[kept],
        best=best[kept],
        lacks={model: int(n) for model, n in zip(models, absent.sum(axis=0), strict=True) if n},
        rules=rules,
        design=design,
        task_sets=np.unique(sets[kept], return_inverse=True)[1],
        binary=binary and asked.max() == 1,
        attempts=_words(units, asked, rules),
        missing=int(absent.sum()) + sum(own.missing for own in units),
        clipped=int(np.isin(clipped, kept).sum()),
        remarks=(*notes, *remarks, *_uneven(units)),
        lots=lots,
        numbers=kept,
    )


def _by_question(units: Units, values: Floats, size: int) -> Floats:
    means = MEAN.reduce(values, units.questions)
    return np.pad(means, (0, size - len(means)), constant_values=np.nan)


def _shared_rules(units: Sequence[Units], lots: Sequence[Lot], size: int) -> Rules:
    """The rules for the reduced values. One question must be reduced in one way."""
    rules = lots[0].scorer.rules
    ranges = {(0.0, 1.0) if lot.reducer.counts else rules.range for lot in lots}
    ways, way_of = dict[str, int](), np.full(size, -1)
    for own in units:
        for way, questions in own.ways(rules.side):
            number = ways.setdefault(way, len(ways))
            if len(odd := questions[~np.isin(way_of[questions], (-1, number))]):
                raise InputError(
                    f"{place_of(lots, odd[0])}: one run takes {list(ways)[way_of[odd[0]]]}, and "
                    f"another {way}. Choose a rule for all that holds for any number of attempts: "
                    "--attempts mean, pass@K or all-of-K."
                )
            way_of[questions] = number
    if len(ranges) > 1:
        raise InputError(
            "Some of these logs count the attempts that succeed, and others give scores in "
            "another range. Choose one rule with --attempts, or certify them separately."
        )
    return replace(rules, range=ranges.pop())


def _lacking(
    lots: Sequence[Lot], models: Sequence[str], absent: Bools, asked: Ints, rules: Rules
) -> list[Remark]:
    if not absent.any():
        return []
    total, texts = int(asked.any(axis=1).sum()), []
    tasks = first_labels(lots, lots[0].task_column)
    for model, lacks, has in zip(models, absent.T, asked.T > 0, strict=True):
        if (lacks & has).any():
            texts.append(
                f"{model!r} has {(lacks & has).sum():,} questions under fewer tasks than another "
                "model, and so lacks them. To keep to shared tasks, use --where 'task==NAME'."
            )
        if (own := lacks & ~has).any():
            names = sorted(set(tasks[own]) - {None})
            among = f", in {listing(names, 5)}" if len(set(tasks) - {None}) > 1 else ""
            texts.append(
                f"{model!r} lacks {own.sum():,} of the {total:,} questions{among}, such as that of "
                f"{place_of(lots, int(own.argmax()), folder=False)}."
            )
    fewer = " Or leave models out, with --complete or --model NAME." if len(models) > 2 else ""
    unpaired = (asked > 0).sum(axis=1).max() < 2
    if unpaired or (rules.missing == "drop" and (absent | (asked == 0)).any(axis=1).all()):
        raise InputError(
            f"The models have no question in common. {texts[0]} If they are the same samples in "
            f"other words, name the column that pairs them, as in --on sample.{fewer}"
        )
    if rules.missing == "refuse":
        more = f" So do {len(texts) - 2:,} more." if len(texts) > 2 else ""
        raise InputError(
            f"The models did not answer the same samples. {' '.join(texts[:2])}{more} Count those "
            "as the worst (--missing worst), or keep to the shared questions (--missing drop)."
            + fewer
        )
    return [Remark("lacking-questions", text) for text in texts]


def _words(units: Sequence[Units], asked: Ints, rules: Rules) -> str:
    counts: dict[Any, list[Ints]] = {}
    for own in units:
        for reducer, planned in own.counts():
            counts.setdefault(reducer, []).append(planned)
    words = dict.fromkeys(
        reducer.words(min(map(np.min, sizes)), max(map(np.max, sizes)), rules.side)
        for reducer, sizes in counts.items()
    )
    if len(words) > 1:
        return f"as its log has it ({' or '.join(one or '1 attempt' for one in words)})"
    repeated = asked.max() > 1 and MEAN not in counts
    return ", ".join(filter(None, [*words, "averaged over its runs" if repeated else ""]))


def _uneven(units: Sequence[Units]) -> list[Remark]:
    if not any(own.uneven for own in units):
        return []
    text = (
        "The questions have different numbers of attempts. If attempts were stopped or added for "
        "their results, such as retries until one passes, the certificate may be false."
    )
    return [Caution("uneven-attempts", text)]
