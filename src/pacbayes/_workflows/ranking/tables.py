"""Plain tables of several models' scores: long, wide, or one file for each model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pacbayes._claims.leaderboard import check_models, rows_by_label
from pacbayes._claims.mean import Subject
from pacbayes._data.attempts import Reducer
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._progress import progress
from pacbayes._read import Table
from pacbayes._read.names import fold, listing
from pacbayes._results import Recipe
from pacbayes._statistics.labels import factorise
from pacbayes._workflows import pairing, selection
from pacbayes._workflows.logs import Logged
from pacbayes._workflows.questions.answers import answers_of
from pacbayes._workflows.questions.columns import with_values
from pacbayes._workflows.questions.entrants import entrants
from pacbayes._workflows.questions.lots import Lot
from pacbayes._workflows.questions.outcome import about_questions
from pacbayes._workflows.questions.subgroups import unlike_attempts
from pacbayes._workflows.ranking import ids, layout
from pacbayes._workflows.recipes import value_columns
from pacbayes._workflows.reduction import Reading, files_of, sample_of
from pacbayes._workflows.scoring import Scorer


def answers_by_model(files: Sequence[Table], recipe: Recipe) -> Logged:
    """Each model's value for each question."""
    tables = [table for one in files if len(table := selection.selected(one, recipe.where))]
    if not tables:
        raise selection.nothing_selected(recipe.where, files[0])
    recipe = layout.completed(recipe, tables[0], several_files=len(files) > 1)
    columns = value_columns(recipe)
    owners, names = _owners(tables, recipe)
    check_models(len(names))
    recipe, questions, cautions = ids.numbered(tables, owners, recipe)
    lots = _lots(tables, owners, questions, _tasks(tables, questions), recipe)
    lots, models, left_out = entrants(lots, names, recipe)
    with progress("Lining up the questions", None):
        answers = answers_of(lots, models)
    quantity = "loss" if recipe.loss_columns else "score"
    if len(columns) == 1 and columns[0].lower() != quantity:
        quantity += f" {columns[0]!r}"
    subject = Subject(quantity=quantity, where=recipe.where, strata=f"values of {recipe.strata!r}")
    remarks = [layout.described(recipe, tables[0]), *pairing.notes_of(tables), *cautions, *left_out]
    remarks += unlike_attempts(lots, recipe.on)
    first = lots[0].table.take(np.sort(np.unique(lots[0].questions, return_index=True)[1]))
    rows = sum(map(len, files)), sum(map(len, tables))
    reading = Reading(
        None, *rows, (*remarks, *answers.remarks), files_of(files), (sample_of(first),)
    )
    return Logged(answers, reading, about_questions(subject, answers), recipe)


def _owners(tables: Sequence[Table], recipe: Recipe) -> tuple[list[Ints], list[str]]:
    """Each row's model by number, which in a wide table is 0, and the models' names."""
    if len(columns := value_columns(recipe)) > 1:
        return [np.zeros(len(table), dtype=np.int64) for table in tables], list(columns)
    if recipe.model_column is None:
        owners = [np.full(len(table), at) for at, table in enumerate(tables)]
        return owners, _file_names([Path(table.source.name).absolute() for table in tables])
    labels = [table.classes(recipe.model_column) for table in tables]
    for table, own in zip(tables, labels, strict=True):
        if (gaps := np.equal(own, np.array(None))).any():
            place = table.cell(int(gaps.argmax()), table.resolve(recipe.model_column))
            raise InputError(f"{place}: the row has no model. Give every row one.")
    codes, names = factorise(np.concatenate(labels))
    return np.split(codes, np.cumsum([len(table) for table in tables])[:-1]), names.tolist()


def _file_names(paths: Sequence[Path]) -> list[str]:
    """What tells the files apart: their own names, or else their folders'."""
    for names in ([path.stem for path in paths], [path.parent.name for path in paths]):
        if len(set(names)) == len(names):
            return names
    raise InputError(
        f"It is unclear which model each file is of: {listing([p.name for p in paths], 5)}. Give "
        "one file for each model, with a name or a folder of its own, or add a column 'model'."
    )


def _tasks(tables: Sequence[Table], questions: Sequence[Ints]) -> list[Ints]:
    """Each row's task by number. A column "task" that has a value for each question is an id."""
    labels = [
        table.labels("task") if "task" in map(fold, table.names) else np.full(len(table), None)
        for table in tables
    ]
    codes, distinct = factorise(np.concatenate(labels))
    if len(distinct) >= max(10, 1 + max(int(own.max()) for own in questions)):
        codes = 0 * codes
    return np.split(codes, np.cumsum([len(table) for table in tables])[:-1])


def _lots(
    tables: Sequence[Table],
    owners: Sequence[Ints],
    questions: Sequence[Ints],
    tasks: Sequence[Ints],
    recipe: Recipe,
) -> list[Lot]:
    """Groups that are the questions themselves have done their work by now."""
    inner = replace(recipe, groups=None) if recipe.on == (recipe.groups,) else recipe
    lots = []
    for table, owned, asked, own_tasks in zip(tables, owners, questions, tasks, strict=True):
        for owner, rows in rows_by_label(owned).items():
            own = table.take(rows)
            for at, name in enumerate(value_columns(recipe)):
                lot = Lot(
                    table=own,
                    scorer=Scorer(with_values(inner, (name,))),
                    model=owner + at,
                    questions=asked[rows],
                    tasks=own_tasks[rows],
                    reducer=Reducer.named(recipe.attempts or "mean"),
                    binary=own.is_binary(name),
                )
                lots.append(lot)
    return lots
