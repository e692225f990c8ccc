"""What the columns of a plain table are: which name the question and the model, and hold scores."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pacbayes._data.attempts import Reducer
from pacbayes._data.columns import is_id_like, names_questions
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.questions import odd_one
from pacbayes._data.rows import Asked
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load.naming import is_no_model, names_the_truth
from pacbayes._load.pairing import PAIR_THEM, pairing_signs, positions
from pacbayes._load.source import Columns, condition_in
from pacbayes._numerics import Bools, Ints
from pacbayes._read import fold
from pacbayes._remarks import Remark, Sign

_MODELS = ("model", "modelname", "modelid")
_SYSTEMS = ("system", "llm", "provider", "agent")
_SCORES = ("score", "correct", "iscorrect", "acc", "accuracy", "pass", "passed", "exactmatch")
_PARTS = ("task", "subject", "dataset", "benchmark", "category", "subset", "suite")
_MEASURES = ("metric", "scorer", "measure")
_LOSS = re.compile(
    r"(?<![a-z])((log)?loss|err(ors?)?(rate)?|wer|cer|cost|latency|mae|mape|r?mse|nll|brier"
    r"|perplexity|ppl|toxicity|hallucinat[a-z]+|regret)(?![a-z])|^rank$"
)
_NO_SCORE = re.compile(
    r"(unnamed|column|indexlevel)?:?\d*|index|row|task|attempt|epoch|seed|trial|run|turn"
)
_OF_RANKS = re.compile("rank|percentile|quantile|pct")
_MOST_TASKS = 100
_LONG = 16  # Characters. An id as long as this does not start again in each task.


def labels_in(table: Columns, column: str, role: str) -> Labels:
    """A column of ids or of models' names, in which no row may lack one."""
    if (labels := table.coded(column, classes=role == "model")).gaps.any():
        place = table.cell(int(labels.gaps.argmax()), column)
        raise InputError(f"{place}: the row has no {role}. Give every row one.")
    return labels


def numbered(table: Columns, key: Sequence[str]) -> Ints:
    """For each row, a number from 0 for its values in these columns."""

    def codes(name: str) -> Ints:
        # Whole numbers have one spelling already, which saves most of the time of a large join.
        cells = table.series(name)
        if cells.dtype.is_integer() or cells.dtype == pl.String:
            whole = cells.cast(pl.Int64, strict=False)
            if not whole.has_nulls() and whole.cast(cells.dtype).equals(cells):
                return whole.rank("dense").to_numpy().astype(np.int64)
        return labels_in(table, name, "id").codes

    return combinations(list(map(codes, key)))[0]


class _Key(NamedTuple):
    """Some columns, with the questions that they tell apart and the models' answers to those."""

    columns: tuple[str, ...]
    questions: int
    answers: int

    @classmethod
    def of(cls, table: Columns, models: Labels, *columns: str) -> "_Key":
        numbers = numbered(table, columns)
        return cls(columns, int(numbers.max()) + 1, len(combinations([models.codes, numbers])[1]))


def with_key(table: Columns, spec: Spec, models: Labels) -> Spec:
    """The spec with the columns that name each row's question. Without any, its position does."""
    if spec.attempts and spec.groups and not spec.on:
        return _within_groups(table, spec, models)
    used = {spec.target, spec.model_column, *spec.value_columns, *spec.judge, spec.weights}
    key = spec.on or question_key(table, models, used)
    if not key and (spec.attempts or spec.model_column):
        raise InputError(
            "Say which column names the question, with --on COL. The columns are: "
            f"{listing(table.names)}."
        )
    return replace(spec, on=key)


def question_key(table: Columns, models: Labels, used: Collection[str | None]) -> tuple[str, ...]:
    """The columns that say which rows are the same question, if any do.

    An id or a text will do if the models share its values. Only a question's own id may repeat
    within a model, and if it is short it is taken to start again in each task. Of the keys that
    are about as fine as the finest, content goes first, as a number may have been given after a
    shuffle. Failing those, any column will do whose values are each model's once, as dates may be.
    """
    contents, ids, others = list[_Key](), list[_Key](), list[_Key]()
    several = len(models.names) > 1
    for name in (name for name in table.names if name not in used):
        cells, of_questions = table.series(name).head(100), names_questions(name)
        named = of_questions or is_id_like(name)
        plain = several and not cells.dtype.is_nested() and not _OF_RANKS.search(fold(name))
        if not (named or (plain and cells.is_unique().all())):
            continue
        with suppress(InputError, pl.exceptions.PolarsError):  # It has gaps or lists.
            long = 2 * (cells.cast(pl.String).str.len_chars() >= _LONG).sum() > len(cells)
            key = _Key.of(table, models, name)
            for part in (part for part in table.names if names_parts(part) and not long):
                if key.answers < len(table):
                    finer = _Key.of(table, models, part, *key.columns)
                    key = finer if finer.questions > key.questions else key
            complete = key.questions * len(models.names) == len(table)
            shared = key.answers > key.questions if named else complete
            if not (named or (complete and _is_text(cells))):
                others += [key] if complete and key.answers == len(table) else []
            elif (shared or not several) and (of_questions or key.answers == len(table)):
                (contents if (long and of_questions) or not named else ids).append(key)
    keys = sorted(contents, key=lambda k: k.questions) + sorted(ids, key=lambda k: -k.questions)
    keys = keys or [key for key in others if _reorders(table, models, key)]
    most = max((key.questions for key in keys), default=0)
    return next((key.columns for key in keys if 2 * key.questions >= most), ())


def names_parts(name: str) -> bool:
    """Whether a column's name is one for the parts of a benchmark, such as "subject"."""
    return fold(name) in _PARTS


def _reorders(table: Columns, models: Labels, key: _Key) -> bool:
    """Whether it pairs the rows otherwise than their position, unlike the number of each line."""
    return odd_one(numbered(table, key.columns), positions(models)) is not None


def _is_text(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and bool(cells.str.contains(r"[^\d\s.,eE+%-]").all())


def _within_groups(table: Columns, spec: Spec, models: Labels) -> Spec:
    """With --attempts the groups are the questions, unless a column divides them into questions."""
    groups = str(spec.groups)
    for name in () if names_questions(groups) else filter(names_questions, table.names):
        with suppress(InputError):
            whole, finer = _Key.of(table, models, groups), _Key.of(table, models, groups, name)
            if whole.questions < finer.questions and 2 * finer.answers <= len(table):
                return replace(spec, on=finer.columns)
    if spec.max_group_size is not None:
        raise InputError("With --attempts each question counts once. Leave --max-group-size out.")
    return replace(spec, on=(groups,), groups=None)


def questions_in(table: Columns, spec: Spec, models: Labels, remarks: list[Remark]) -> Ints:
    """Each row's question: by the spec's key, or else by its position among its model's rows."""
    questions = numbered(table, spec.on) if spec.on else positions(models)
    remarks += pairing_signs(table, spec, models, questions)
    ids = [] if spec.on else [spec.groups, spec.strata, *filter(is_id_like, table.names)]
    for name in filter(None, [spec.target, *ids] if len(models.names) > 1 else []):
        if (row := odd_one(table.coded(name).codes, questions)) is not None:
            raise InputError(
                f"{table.cell(row, name)}: the row that it is paired with has another {name!r}. "
                f"{PAIR_THEM}"
            )
    return questions


def asked_in(table: Columns, spec: Spec, models: Labels, remarks: list[Remark]) -> Asked:
    """Says of each row whose attempt it is, at which question, and under which task."""
    questions = questions_in(table, spec, models, remarks)
    tasks = task_column(table, spec, questions)
    task = np.zeros_like(questions) if tasks is None else table.coded(tasks).codes + 1
    units = combinations([models.codes, task, questions])[0]
    for name in (name for name in table.names if fold(name) in _MEASURES):
        if odd_one((measures := table.coded(name)).codes, units) is not None:
            text = f"Rows that differ in {name!r} would count as attempts. Select one with --where."
            remedy = "--where", f"{name}=={min(measures.counts())}"
            remarks.append(Sign("several-measures", text, f"each {name!r} is one measure", remedy))
    rules = (Reducer.named(spec.attempts or "mean"),)
    return Asked(
        model=models, question=questions, task=task, unit=units, rule=0 * task, rules=rules
    )


def task_column(table: Columns, spec: Spec, questions: Ints | None = None) -> str | None:
    """The column "task", if it holds several and is no id of the rows or questions."""
    things = len(table) if questions is None else int(questions.max()) + 1
    for name in (name for name in table.names if fold(name) == "task" and name != spec.groups):
        with suppress(InputError):
            if 1 < len(table.coded(name).counts()) < max(things, 10):
                return name
    return None


def listed_tasks(table: Columns, spec: Spec) -> str | None:
    """The column of tasks, if they are few enough for a table."""
    tasks = task_column(table, spec)
    return tasks if tasks and len(table.coded(tasks).counts()) <= _MOST_TASKS else None


def labelled(names: Sequence[str], tables: Sequence[Columns]) -> Labels:
    """Each table's name for each of its rows, with the tables in turn."""
    codes = np.repeat(np.arange(len(tables)), [len(table) for table in tables])
    return Labels(codes, np.array(names, dtype=object))


def by_side(sides: Sequence[Sequence[Columns]]) -> tuple[str, ...]:
    """A name for each file, which those of one side share. Among those, a copy counts again."""
    return tuple(str(at) for at, files in enumerate(sides) for _ in files)


def present(labels: Labels) -> Labels:
    """The labels with only the names that have rows, in their sorted order."""
    names = np.array(sorted(labels.counts()), dtype=object)
    return Labels(np.searchsorted(names, labels.names)[labels.codes], names)


def with_models(table: Columns, spec: Spec) -> tuple[Spec, Labels]:
    """For a table of several models' rows: 0 for the new model, 1 for the baseline, or else -1."""
    if (column := spec.model_column or model_column_in(table, needed=True)) is None:
        raise _no_baseline(spec, table.names, "columns")
    models = labels_in(table, column := table.resolve(column), "model")
    check_named(models, spec)
    kept, spec = in_the_pair(models, spec), replace(spec, model_column=column)
    pair, codes = ordered(present(models[kept]), spec), np.full(len(table), -1)
    codes[kept] = pair.codes
    return spec, Labels(codes, pair.names)


def in_the_pair(models: Labels, spec: Spec) -> Bools:
    """The rows of the models that --model and --baseline name. Unless those are two, all rows."""
    named = [*spec.models, *spec.baseline]
    if not (spec.is_paired and spec.models and (spec.sides or len(named) > 1)):
        return np.ones(len(models), dtype=bool)
    return models.among(named)


def check_named(models: Labels, spec: Spec) -> None:
    """Refuse a comparison whose --model, or whose baseline beside that, is none of these."""
    names = sorted(models.counts())
    elsewhere = spec.sides or spec.baseline_in_columns
    for wanted in spec.models if spec.is_paired else ():
        if wanted not in names:
            raise InputError(f"--model {wanted!r} names no model. They are: {listing(names)}.")
        if spec.baseline and not elsewhere and spec.baseline[0] not in names:
            raise _no_baseline(spec, names, "models")


def ordered(models: Labels, spec: Spec, hint: str = "") -> Labels:
    """For a comparison, the model and then its baseline. Of two in one path, the user says which.

    Their order there follows names or dates, so a guess would often turn a fall into a gain.
    """
    names = models.names.tolist()
    if not spec.is_paired or len(spec.sides) > bool(spec.truth) * 2 or spec.baseline_in_columns:
        return models
    if spec.baseline and list(spec.baseline) not in [[name] for name in names]:
        raise _no_baseline(spec, names, "models")
    if len(names) < 2:
        raise InputError(
            "A comparison needs two models: name two columns, or give two files or folders and "
            "one column." + f" These rows are of {listing(names)}." * any(names)
        )
    olds = spec.baseline or [name for name in names if name not in spec.models]
    if len(names) > 2 or len(olds) != 1:
        raise InputError(
            f"It is unclear which of {listing(names)} is the new model, and which it is compared "
            "with. Name the old one with --baseline NAME"
            + (", and the new one with --model NAME." if len(names) > 2 else ".")
            + f" {hint}".rstrip()
        )
    return Labels(1 - models.codes, models.names[::-1]) if olds[0] == names[0] else models


def _no_baseline(spec: Spec, names: Sequence[str], kind: str) -> InputError:
    known = f" The {kind} are: {listing(names)}." if any(names) else ""
    return InputError(f"--baseline {listing(spec.baseline)} is no column, path or model.{known}")


def model_column_in(table: Columns, *, needed: bool) -> str | None:
    """The column that names each row's model. One of numbers holds a model's results instead."""
    for usual in (_MODELS, _SYSTEMS if needed else ()):
        names = [name for name in table.names if fold(name) in usual]
        names = [n for n in names if fold(n) == "modelid" or not _holds_numbers(table, n)]
        if len(names) > 1:
            raise InputError(f"Say which of {listing(names)} names the model: --model-column COL.")
        if names:
            return names[0]
    return None


def found_scores(table: Columns, spec: Spec, *, is_long: bool) -> list[str]:
    """The one column of a long table's scores, or the columns of a wide table's models."""
    used = {spec.model_column, spec.groups, spec.strata, *spec.on, *spec.by}
    used |= {condition_in(text)[0] for text in spec.where}
    numeric = [name for name in table.names if name not in used and _may_be_scores(table, name)]
    usual = [name for name in numeric if fold(name) in _SCORES]
    names = usual or [name for name in numeric if not is_no_model(name)]
    if not (len(names) == len(usual or numeric) == 1 if is_long else len(names) > 1):
        raise InputError(
            "It is unclear which columns hold the models and their scores. For a row for each "
            "model and question, name --model-column COL and --score-column COL. For a column for "
            "each model, repeat --score-column. Or give one file for each model. The columns are: "
            f"{listing(table.names)}."
        )
    for truth in () if usual else filter(names_the_truth, table.names):
        if any(_predicts(table, name, truth) for name in names):
            raise InputError(
                f"Column {truth!r} looks like the true values and the others like predictions, "
                "which cannot be ranked as scores. Name each column of scores with --score-column."
            )
    if not spec.lower_is_better:
        refuse_losses(names)
    return names


def usual_score(table: Columns) -> list[str]:
    """The column with a usual name for a score, if there is just one."""
    names = [name for name in table.names if fold(name) in _SCORES]
    return names if len(names) == 1 else []


def _predicts(table: Columns, name: str, truth: str) -> bool:
    """Whether a column goes with the true numbers, or with one of two classes, beyond chance."""
    if _holds_numbers(table, truth):
        true = table.numbers(truth)
    else:
        classes = table.coded(truth)
        true = classes.codes.astype(np.float64) * (len(classes.names) == 2)
    pairs = pl.DataFrame([true, table.numbers(name)]).drop_nans()
    correlation = np.abs(pairs.select(pl.corr(*pairs.columns)).item())
    return bool(correlation > min(0.3, 3 / len(true) ** 0.5))


def refuse_losses(names: Sequence[str]) -> None:
    """Columns that the user did not name are not taken for scores if they sound like losses."""
    if losses := [name for name in names if _LOSS.search(name.lower())]:
        raise InputError(
            f"It is unclear which way {losses[0]!r} is better. Name the columns with "
            "--score-column or --loss-column, or for a table pass --lower-is-better."
        )


def _may_be_scores(table: Columns, name: str) -> bool:
    numbered = all(re.fullmatch(r"column \d+", other) for other in table.names)  # It has no header.
    counter = _NO_SCORE.fullmatch(fold(name)) and not (numbered or name.isdigit())
    is_id = counter or is_id_like(name) or names_questions(name)
    return not is_id and _holds_numbers(table, name)


def _holds_numbers(table: Columns, name: str) -> bool:
    """A few words among numbers do not rule a column out: they are then refused by row."""
    cells = table.series(name).drop_nulls().head(1000)
    if cells.dtype != pl.String:
        return bool(cells.dtype.is_numeric() or cells.dtype == pl.Boolean)
    cells = cells.filter(~cells.str.contains(r"^\s*(?i:n/?a|nan|null|none|[?.-])?\s*$"))
    numbers = cells.str.contains(r"^\W*\d[\d\s.,]*([eE][+-]?\d+)?\W*$").sum()
    with suppress(InputError):
        return bool(2 * numbers > len(cells)) or table.is_binary(name)
    return False
