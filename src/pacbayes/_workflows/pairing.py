"""Plain tables whose rows belong together: two models' by id, or the attempts at a question."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._claims.mean import Subject
from pacbayes._data.attempts import Reducer
from pacbayes._diagnostics.columns import is_id_like
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read import Table
from pacbayes._read.joining import join_tables
from pacbayes._read.names import fold
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._statistics.labels import factorise
from pacbayes._workflows import selection
from pacbayes._workflows.questions.answers import answers_of
from pacbayes._workflows.questions.columns import with_values
from pacbayes._workflows.questions.keys import attempted, keys_of, model_columns, obvious_key
from pacbayes._workflows.questions.lots import Lot
from pacbayes._workflows.questions.outcome import Outcome, about_questions, outcome_of
from pacbayes._workflows.questions.subgroups import unlike_attempts
from pacbayes._workflows.recipes import design_columns, value_columns
from pacbayes._workflows.reduction import Reading, files_of, sample_of
from pacbayes._workflows.scoring import Scorer, Scores

NEEDS_TWO = (
    "compare needs two models: name two columns, by repeating the option, or give two files or "
    "folders and one column."
)


def read_rows(scorer: Scorer, tables: Sequence[Table]) -> Outcome:
    """For a comparison of two sets of rows, and for --attempts."""
    recipe, columns = scorer.recipe, value_columns(scorer.recipe)
    if logs := [table for table in tables if table.log is not None]:
        raise InputError(
            f"{logs[0].source.name} is an evaluation log and the first file is not. Give files of "
            "one kind."
        )
    if recipe.attempts is not None and recipe.groups is None and not recipe.on:
        raise InputError("--attempts needs the column that names the question: --groups COL.")
    chosen = [selection.selected(table, recipe.where) for table in tables]
    if not any(map(len, chosen)):
        raise selection.nothing_selected(recipe.where, tables[0])
    reading = Reading(None, sum(map(len, tables)), sum(map(len, chosen)), (), files_of(tables))
    if not recipe.compare or len(columns) == 2:
        table = _joined(chosen, "the files")
        return _by_key(scorer, {"": table}, tuple(map(table.resolve, recipe.on)), reading)
    sides = _two_sides(recipe, chosen)
    first, second = sides.values()
    keys = tuple(map(first.resolve, recipe.on))
    if keys or recipe.attempts or (keys := obvious_key(recipe, first, second)):
        outcome = _by_key(scorer, sides, keys, reading)
    else:
        check_positions(recipe, first, second)
        paired = side_by_side(scorer, first, second)
        reading = replace(reading, summary=paired.summary, samples=paired.samples)
        reading = replace(reading, remarks=(*paired.remarks, _paired("position")))
        outcome = Outcome(reading, scorer.subject(paired.summary, first), recipe, scorer.rules)
    subject = replace(
        outcome.subject,
        predictor="{!r} minus that of {!r}".format(*sides),
        warnings=[*outcome.subject.warnings, *scorer.pooled_models(scorer.counted(second))],
    )
    return replace(outcome, subject=subject)


def side_by_side(scorer: Scorer, first: Table, second: Table) -> Reading:
    """The summary of the first table's values minus the second's, row by row."""
    left, right = scorer.batch(first), scorer.batch(second)
    both = replace(
        left,
        values=np.hstack([left.values, right.values]),
        where=lambda row, column: (left, right)[column].where(row, 0),
        clipped=None
        if left.clipped is None or right.clipped is None
        else left.clipped | right.clipped,
    )
    summary, notes = scorer.scores(both, first), notes_of([first, second])
    samples = () if first.log else (sample_of(first),)
    return Reading(summary, len(first), len(first), tuple(notes), (), samples)


def notes_of(tables: Sequence[Table]) -> list[Remark]:
    return list(dict.fromkeys(note for table in tables for note in table.notes))


def names_of(models: Sequence[str], paths: Sequence[str]) -> list[str]:
    """What to call two models."""
    names = [Path(path).name for path in paths]
    for labels in (list(models), names):
        if len(set(labels)) == len(labels) == 2:
            return labels
    return [f"{place} {name}" for place, name in zip(("first", "second"), names, strict=True)]


def subject_of(scorer: Scorer, tables: Sequence[Table]) -> Subject:
    """What the claim would be about if each row stood alone."""
    counted = reduce(Scores.merge_labels, map(scorer.counted, tables))
    return scorer.subject(counted, tables[0])


def _two_sides(recipe: Recipe, tables: Sequence[Table]) -> dict[str, Table]:
    """The two paths that were given, or else the two models of a column such as "model"."""
    if len(value_columns(recipe)) == 1 and recipe.sides:
        (left, count), (right, _) = recipe.sides
        parts = [_joined(tables[:count], left), _joined(tables[count:], right)]
        if not all(map(len, parts)):
            raise selection.nothing_selected(recipe.where, tables[0])
        return dict(zip(names_of([], [left, right]), parts, strict=True))
    table = _joined(tables, "the files")
    for name in model_columns(table) if len(value_columns(recipe)) == 1 else ():
        labels = table.labels(name)
        if len(models := list(dict.fromkeys(labels))) == 2 and None not in models:
            return {model: table.take(labels == model) for model in models}
    raise InputError(NEEDS_TWO)


def _joined(tables: Sequence[Table], name: str) -> Table:
    return join_tables(name, [table for table in tables if len(table)] or tables[:1])


def check_positions(recipe: Recipe, first: Table, second: Table) -> None:
    remedy = (
        "Both files must hold the same rows in the same order, or have a column that pairs them: "
        "--on COL."
    )
    if len(first) != len(second):
        raise InputError(f"The files have {len(first):,} and {len(second):,} rows. {remedy}")
    ids = [name for name in first.names if name in second.names and is_id_like(name)]
    for name in [*filter(None, [recipe.target]), *design_columns(recipe).values(), *ids]:
        differing = np.flatnonzero(first.labels(name) != second.labels(name))
        if differing.size:
            place = first.where(int(differing[0]))
            raise InputError(f"Column {name!r} differs between the files at {place}. {remedy}")


def _by_key(
    scorer: Scorer, sides: dict[str, Table], keys: tuple[str, ...], reading: Reading
) -> Outcome:
    recipe, tables = scorer.recipe, list(sides.values())
    named = keys or attempted(tables[0], recipe)
    inner = recipe if keys or len(named) > 1 else replace(recipe, groups=None)
    if inner.groups is None and recipe.max_group_size is not None:
        raise InputError("With --attempts each question counts once. Leave --max-group-size out.")
    questions = np.split(keys_of(tables, named), [len(tables[0])])
    tasks = np.split(_tasks(scorer, tables), [len(tables[0])])
    if len(tables) == 2 and recipe.target is not None:
        _check_targets(recipe.target, tables, questions)
    subject, columns = subject_of(scorer, tables[:1]), value_columns(recipe)
    lots = [
        Lot(
            table=table,
            scorer=Scorer(with_values(inner, (name,))),
            model=side + at,
            questions=questions[side],
            tasks=tasks[side],
            reducer=Reducer.named(recipe.attempts or "mean"),
            binary=subject.binary,
        )
        for side, table in enumerate(tables)
        for at, name in enumerate(columns)
    ]
    answers = answers_of(lots, list(sides) if len(sides) == 2 else columns)
    notes = [*notes_of(tables), *unlike_attempts(lots, named)]
    if len(sides) == 2:
        notes.append(_paired(" and ".join(map(repr, named))))
    reading = replace(reading, remarks=tuple(notes))
    if recipe.attempts or answers.attempts:
        subject = about_questions(subject, answers)
    else:
        reading = replace(reading, samples=(sample_of(tables[0]),))
    return outcome_of(answers, reading, subject, replace(recipe, on=keys if recipe.on else ()))


def _tasks(scorer: Scorer, tables: Sequence[Table]) -> Ints:
    names = [name for name in scorer.watched if fold(name) == "task"]
    labels: list[NDArray[Any]] = [
        table.labels(names[0]) if names and names[0] in table.names else np.full(len(table), None)
        for table in tables
    ]
    if not scorer.pools_tasks(scorer.counted(tables[0])):
        return np.zeros(sum(map(len, tables)), dtype=np.int64)
    return factorise(np.concatenate(labels).astype(str))[0]


def _check_targets(target: str, tables: Sequence[Table], questions: Sequence[Ints]) -> None:
    ours = dict(zip(questions[0].tolist(), tables[0].labels(target), strict=True))
    for row, label in enumerate(tables[1].labels(target)):
        if ours.get(int(questions[1][row]), label) != label:
            raise InputError(
                f"{tables[1].cell(row, target)}: the first file has another target for this id. "
                "Name the column that pairs the rows with --on COL."
            )


def _paired(by: str) -> Remark:
    return Remark("paired", f"The rows of the two models were paired by {by}.")
