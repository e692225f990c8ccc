"""What the columns of a plain table are: which name the question and the model, and hold scores."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import polars as pl

from pacbayes._data.attempts import Reducer
from pacbayes._data.columns import is_id_like, names_questions
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.rows import Asked
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load.models import is_no_model, names_the_truth
from pacbayes._load.source import Columns, condition_in
from pacbayes._numerics.types import Bools, Floats, Ints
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
_NO_SCORE = re.compile(r"(unnamed|column)?:?\d*|index|row|task|attempt|epoch|seed|trial|run|turn")
_LONG = 16  # Characters. An id as long as this does not start again in each task.


def one_model(rows: int) -> Labels:
    return Labels(np.zeros(rows, dtype=np.int64), np.array([""], dtype=object))


def numbered(table: Columns, key: Sequence[str]) -> Ints:
    """For each row, a number from 0 for its values in these columns."""
    parts = [table.coded(name) for name in key]
    for name, labels in zip(key, parts, strict=True):
        if labels.gaps.any():
            place = table.cell(int(labels.gaps.argmax()), name)
            raise InputError(f"{place}: the row has no id. Give every row one.")
    return combinations([labels.codes for labels in parts])[0]


def question_key(table: Columns, models: Labels, used: Collection[str | None]) -> tuple[str, ...]:
    """The columns that say which rows are the same question, if any do.

    Content goes first, as a number may have been given after a shuffle. Only a question's own id
    may repeat within a model, and if it is short it is taken to start again in each task.
    """
    keys: list[tuple[tuple[str, ...], int, bool]] = []
    for name in (name for name in table.names if name not in used):
        cells = table.series(name).head(100)
        named, text = names_questions(name) or is_id_like(name), _is_text(cells)
        if not (named or (text and len(models.names) > 1 and not cells.is_duplicated().any())):
            continue
        with suppress(InputError):  # It has gaps or lists.
            long = bool(2 * (cells.cast(pl.String).str.len_chars() >= _LONG).sum() > len(cells))
            key, count, answers = _counted(table, (name,), models)
            for part in [] if long else [one for one in table.names if fold(one) in _PARTS]:
                if (
                    answers < len(table)
                    and (finer := _counted(table, (part, *key), models))[1] > count
                ):
                    key, count, answers = finer
            pairs = answers > count if named else count * len(models.names) == len(table)
            if (pairs or len(models.names) == 1) and (
                answers == len(table) or names_questions(name)
            ):
                keys.append((key, count, long if names_questions(name) else text and not named))
    most = max((count for _, count, _ in keys), default=0)
    fine = [
        (not content, count if content else -count, key)
        for key, count, content in keys
        if 2 * count >= most
    ]
    return min(fine)[2] if fine else ()


def _counted(
    table: Columns, key: tuple[str, ...], models: Labels
) -> tuple[tuple[str, ...], int, int]:
    """The key, its number of questions, and the number of pairs of a model and a question."""
    numbers = numbered(table, key)
    return key, int(numbers.max()) + 1, len(combinations([models.codes, numbers])[1])


def _is_text(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and bool(cells.str.contains(r"[^\d\s.,eE+%-]").all())


def attempted(table: Columns, spec: Spec, models: Labels) -> Spec:
    """With --attempts the groups are the questions, unless a column shows finer ones."""
    groups = str(spec.groups)
    for name in () if names_questions(groups) else filter(names_questions, table.names):
        with suppress(InputError):
            (_, few, _), (key, many, answers) = (
                _counted(table, key, models) for key in ((groups,), (groups, name))
            )
            if few < many and 2 * answers <= len(table) and name not in spec.value_columns:
                return replace(spec, on=key)
    if spec.max_group_size is not None:
        raise InputError("With --attempts each question counts once. Leave --max-group-size out.")
    return replace(spec, on=(groups,), groups=None)


def asked_in(table: Columns, spec: Spec, models: Labels, remarks: list[Remark]) -> Asked:
    """Each row's question: by the spec's key, or else by its position among its model's rows."""
    questions = numbered(table, spec.on) if spec.on else _positions(table, spec, models, remarks)
    tasks = task_column(table, spec, questions)
    task = np.zeros_like(questions) if tasks is None else table.coded(tasks).codes + 1
    units, first = combinations([models.codes, task, questions])
    for name in table.names if len(first) < len(table) else ():
        if fold(name) in _MEASURES and len(combinations([units, table.coded(name).codes])[1]) > len(
            first
        ):
            text = (
                f"Rows with different values of {name!r} would count as attempts at one question. "
                f"Select one, as in --where '{name}=={table.coded(name).names[0]}'."
            )
            remarks.append(
                Sign("several-measures", text, f"the values of {name!r} measure one thing")
            )
    rule = Reducer.named(spec.attempts or "mean")
    return Asked(
        model=models, question=questions, task=task, unit=units, rule=0 * units, rules=(rule,)
    )


def task_column(table: Columns, spec: Spec, questions: Ints | None = None) -> str | None:
    """The column "task", if it holds several and is no id of the rows or questions."""
    for name in (name for name in table.names if fold(name) == "task"):
        with suppress(InputError):
            count = len(table.coded(name).counts())
            things = len(table) if questions is None else int(questions.max()) + 1
            return (
                name
                if count > 1 and (count < 10 or count < things) and name != spec.groups
                else None
            )
    return None


def _positions(table: Columns, spec: Spec, models: Labels, remarks: list[Remark]) -> Ints:
    remedy = (
        "Each model must have the same rows in the same order, or a column must pair them: --on "
        "COL."
    )
    members = [rows for _, rows in models.split()]
    if len({len(rows) for rows in members}) > 1:
        sizes = " and ".join(dict.fromkeys(f"{len(rows):,}" for rows in members))
        raise InputError(f"The models have {sizes} rows. {remedy}")
    places = np.array(members)
    ids = [name for name in table.names if is_id_like(name) and name != spec.model_column]
    for name in filter(None, [spec.target, spec.groups, spec.strata, spec.weights, *ids]):
        codes = table.coded(name).codes[places]
        if (differs := (codes != codes[0]) & (codes >= 0) & (codes[0] >= 0)).any():
            place = table.cell(int(places[differs][0]), name)
            raise InputError(f"Column {name!r} differs between the files at {place}. {remedy}")
    column = spec.value_columns[0]
    if not spec.target and sum(map(_looks_sorted, table.numbers(column)[places])) > 1:
        text = f"The models' rows are each sorted by {column!r}, and no id pairs them. {remedy}"
        remarks.append(
            Sign("sorted-apart", text, "rows at the same position are the same question")
        )
    questions = np.empty(len(table), dtype=np.int64)
    questions[places] = np.arange(places.shape[1])
    return questions


def _looks_sorted(values: Floats) -> bool:
    """Whether they rise, or fall, far less often than they would in a random order."""
    steps, counts = np.diff(values), np.unique(values, return_counts=True)[1]
    expected = (len(values) - float(counts @ (counts / len(values)))) / 2
    fewest = min(int((steps > 0).sum()), int((steps < 0).sum()))
    return fewest < expected / 2 and expected - fewest > 2.5 * np.sqrt(expected)


def model_column_in(table: Columns, spec: Spec, *, needed: bool) -> str | None:
    """The column that names each row's model. One of numbers holds a model's results instead."""
    if spec.model_column is not None:
        return table.resolve(spec.model_column)
    for names in (_MODELS, _SYSTEMS if needed else ()):
        found = [n for n in table.names if fold(n) in names and not _holds_numbers(table, n)]
        found += [name for name in table.names if fold(name) == "modelid" and name not in found]
        if len(found) > 1:
            raise InputError(f"Say which of {listing(found)} names the model: --model-column COL.")
        if found:
            return found[0]
    return None


def found_scores(table: Columns, spec: Spec, *, one_column: bool) -> tuple[str, ...]:
    """The column of a long table's scores, or the columns of a wide table's models."""
    used = {spec.model_column, spec.groups, spec.strata, *spec.on, *spec.by}
    used |= {condition_in(text)[0] for text in spec.where}
    numeric = [name for name in table.names if name not in used and _may_be_scores(table, name)]
    usual = [name for name in numeric if fold(name) in _SCORES]
    if not (usual or one_column) and (truths := list(filter(names_the_truth, numeric))):
        raise InputError(
            f"Column {truths[0]!r} looks like the true values, so the others may be predictions, "
            "which cannot be ranked as scores. Name each column of scores with --score-column."
        )
    numeric = usual or [name for name in numeric if not is_no_model(name)]
    if not numeric or (usual or one_column) == (len(numeric) > 1):
        raise InputError(
            "It is unclear which columns hold the models and their scores. For a row for each "
            "model and question, name --model-column COL and --score-column COL. For a column for "
            "each model, repeat --score-column. Or give one file for each model. The columns are: "
            f"{listing(table.names)}."
        )
    if not spec.lower_is_better:
        refuse_losses(numeric)
    return tuple(numeric)


def refuse_losses(names: Sequence[str]) -> None:
    """Columns that the user did not name are not taken for scores if they sound like losses."""
    if losses := [name for name in names if _LOSS.search(name.lower())]:
        raise InputError(
            f"It is unclear which way {losses[0]!r} is better. Name the columns with "
            "--score-column or --loss-column, or for a table pass --lower-is-better."
        )


def _may_be_scores(table: Columns, name: str) -> bool:
    counter = _NO_SCORE.fullmatch(fold(name)) and not re.fullmatch(r"(column )?\d+", name)
    return not (counter or is_id_like(name) or names_questions(name)) and _holds_numbers(
        table, name
    )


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


def entrants(names: Sequence[str], complete: Bools, spec: Spec, remarks: list[Remark]) -> Bools:
    """The models that a leaderboard keeps: those that were named, and those that lack nothing."""
    kept = np.full(len(names), not spec.models)
    for pattern in spec.models:
        exact = np.array([name == pattern for name in names])
        matches = exact if exact.any() else np.array([fnmatchcase(name, pattern) for name in names])
        if not matches.any():
            raise InputError(f"--model {pattern!r} names no model. They are: {listing(names)}.")
        kept |= matches
    kept &= complete
    if kept.sum() < 2 and spec.complete:
        raise InputError(
            "Fewer than two models have a score for every question. Leave --complete out, and pass "
            "--missing drop or --missing worst, or select tasks with --where."
        )
    if gone := [name for name, stays in zip(names, kept, strict=True) if not stays]:
        text = f"{len(gone):,} of {len(names):,} models were left out: {listing(gone, 1000)}."
        remarks.append(Remark("models-left-out", text))
    return kept
