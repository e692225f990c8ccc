"""Evaluation logs as observations: one for each question, read as the log says."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from os.path import commonpath
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._claims.mean import Subject
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read import Table
from pacbayes._read.logs.questions import same_questions
from pacbayes._read.logs.tables import facts_of, frame_of
from pacbayes._read.names import listing
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._statistics.judge import refuse_with_judge
from pacbayes._workflows import pairing, selection
from pacbayes._workflows.questions import runs
from pacbayes._workflows.questions.answers import Answers, answers_of
from pacbayes._workflows.questions.columns import (
    Choice,
    chosen,
    meaning_of,
    reducer_of,
    with_values,
)
from pacbayes._workflows.questions.entrants import entrants
from pacbayes._workflows.questions.keys import keys_of
from pacbayes._workflows.questions.lots import Lot
from pacbayes._workflows.questions.outcome import Outcome, about_questions, outcome_of
from pacbayes._workflows.recipes import metric_of, read_options, value_columns
from pacbayes._workflows.reduction import Reading, files_of
from pacbayes._workflows.scoring import Scorer, Scores

Sides = dict[str, list[Table]]  # Each model's logs.


@dataclass(frozen=True)
class Logged:
    """What logs come to. The ``reading`` has their files and all remarks, and no summary."""

    answers: Answers
    reading: Reading
    subject: Subject
    recipe: Recipe


def answers_by_model(tables: Sequence[Table], recipe: Recipe) -> Logged:
    """Each model's value for each question, from any set of logs.

    A log that names no model goes by its folder. If the recipe names several columns, each log
    gives the first that it has. `Answers.labels` gives the questions' tasks and metadata.
    """
    tables, reading = _counted(tables, recipe, [len(tables)])
    sides = _by_model(tables)
    remarks = [remark for own in sides.values() for remark in runs.one_model(own)[1]]
    choice = chosen(_flat(sides), recipe, candidates=False)
    return _logged(sides, choice, reading.merge(Reading(remarks=tuple(remarks))))


def read_logs(tables: Sequence[Table], recipe: Recipe) -> Outcome:
    """For `certify` and `compare`."""
    everything = tables
    sizes = [count for _, count in recipe.sides] or [len(tables)]
    tables, reading = _counted(everything, recipe, sizes)
    choice = chosen(tables, recipe)
    if recipe.compare and len(choice.columns[0]) != 2:
        sides, remarks = _two_sides(tables, everything, choice)
        choice = chosen(_flat(sides), recipe)
        predictor = "{!r} minus that of {!r}".format(*sides)
    elif recipe.sides:
        return read_logs(everything, replace(recipe, sides=()))
    else:
        (model, remarks), sides = runs.one_model(tables), {"": tables}
        predictor = repr(model) if model and not (recipe.target or recipe.compare) else ""
        if recipe.on:
            raise InputError("--on pairs the rows of two runs, and this is one. Leave it out.")
        if recipe.judge is not None:
            return _judged(
                tables, choice, reading.merge(Reading(remarks=tuple(remarks))), predictor
            )
    found = _logged(sides, choice, reading.merge(Reading(remarks=tuple(remarks))))
    subject = replace(found.subject, predictor=predictor or found.subject.predictor)
    return outcome_of(found.answers, found.reading, subject, found.recipe)


def _judged(tables: Sequence[Table], choice: Choice, reading: Reading, predictor: str) -> Outcome:
    """Here a missing score is one that no person gave, so the rows are taken as they stand."""
    questions, remarks = same_questions(tables)
    pairs = list(zip(tables, choice.columns, strict=True))
    reduced = any(reducer_of(table, own[0], None)[0].counts for table, own in pairs)
    if reduced or questions.max() + 1 < len(questions):
        refuse_with_judge(["several attempts at a question"])
    scored = [(table, Scorer(with_values(choice.recipe, own))) for table, own in pairs]
    scores = [scorer.summarise(table) for table, scorer in scored]
    remarks += [
        *choice.remarks,
        *pairing.notes_of(tables),
        *runs.shared_sources(tables, choice.recipe),
    ]
    subject = replace(
        _subject(tables[0], choice),
        predictor=predictor or Subject.predictor,
        observation="a new question",
        counted="questions",
        pooled=bool(_tasks(tables).any()),
    )
    reading = reading.merge(Reading(reduce(Scores.merge, scores), remarks=tuple(remarks)))
    return Outcome(reading, subject, choice.recipe, Scorer(choice.recipe).rules, scored=scored)


def _counted(
    tables: Sequence[Table], recipe: Recipe, sizes: Sequence[int]
) -> tuple[list[Table], Reading]:
    """The selected rows of the logs that count. Copies are sought in runs of ``sizes`` files."""
    wanted = read_options(recipe).filter
    if wanted is not None and not any(facts_of(table).run.filter for table in tables):
        raise InputError(f"No log has the filter {wanted!r}, and none has several. Leave it out.")
    kept, remarks, ends = list[Table](), list[Remark](), np.cumsum(sizes)
    for start, end in zip(ends - sizes, ends, strict=True):
        own, notes = runs.current(tables[start:end])
        kept, remarks = kept + own, remarks + notes
    selected = [table for one in kept if len(table := runs.selected(one, recipe))]
    if not selected:
        raise selection.nothing_selected(recipe.where, kept[0])
    rows = sum(map(len, kept)), sum(map(len, selected))
    return selected, Reading(None, *rows, tuple(remarks), files_of(tables))


def _by_model(tables: Sequence[Table]) -> Sides:
    sides: Sides = {}
    folders = [Path(table.source.path).absolute().parent for table in tables]
    names = [folder.name for folder in folders]
    if len(set(names)) < len(set(folders)):
        names = [folder.relative_to(commonpath(folders)).as_posix() for folder in folders]
    for table, name in zip(tables, names, strict=True):
        run = facts_of(table).run.id or Path(table.source.name).name
        for model, own in runs.by_model(table):
            sides.setdefault(model or (name if len(set(names)) > 1 else run), []).append(own)
    return sides


def _two_sides(
    tables: Sequence[Table], everything: Sequence[Table], choice: Choice
) -> tuple[Sides, list[Remark]]:
    """The two paths that were given, or else the two models in the logs."""
    recipe = choice.recipe
    if recipe.sides:
        first = {table.source.path for table in everything[: recipe.sides[0][1]]}
        both = [[t for t in tables if (t.source.path in first) == side] for side in (True, False)]
        labels = [label for label, _ in recipe.sides]
    else:
        models = _by_model(tables)
        both, labels = list(models.values()), list(models)
    if len(both) != 2 or not all(both) or len(choice.columns[0]) != 1:
        found = list(_by_model(tables))
        raise InputError(f"{pairing.NEEDS_TWO} These logs are of {listing(found, 5)}.")
    models_and_notes = [runs.one_model(own) for own in both]
    names = pairing.names_of([model for model, _ in models_and_notes if model], labels)
    remarks = [remark for _, notes in models_and_notes for remark in notes]
    key = " and ".join(map(repr, recipe.on)) or "question"
    remarks.append(Remark("paired", f"The two runs were paired by {key}."))
    return dict(zip(names, both, strict=True)), remarks


def _flat(sides: Sides) -> list[Table]:
    return [table for own in sides.values() for table in own]


def _logged(sides: Sides, choice: Choice, reading: Reading) -> Logged:
    """The answers' models are the sides, or else one side's candidates."""
    tables, recipe = _flat(sides), choice.recipe
    recipe = replace(recipe, on=tuple(map(tables[0].resolve, recipe.on)))
    questions, remarks = (keys_of(tables, recipe.on), []) if recipe.on else same_questions(tables)
    metric = metric_of(recipe)
    owners = [at for at, own in enumerate(sides.values()) for _ in own]
    ends, lots = np.cumsum([len(table) for table in tables])[:-1], []
    for table, owner, columns, asked, tasks in zip(
        tables,
        owners,
        choice.columns,
        np.split(questions, ends),
        np.split(_tasks(tables), ends),
        strict=True,
    ):
        samples = _numbered(frame_of(table, "sample")["sample"])
        for at, name in enumerate(columns):
            reducer, is_own = reducer_of(table, name, recipe.attempts)
            lot = Lot(
                table=table,
                scorer=Scorer(with_values(recipe, (name,))),
                model=owner + at,
                questions=asked,
                tasks=tasks,
                reducer=reducer,
                binary=meaning_of(table, name).binary if metric is None else metric.binary,
                samples=samples if is_own else None,
            )
            lots.append(lot)
    models = choice.columns[0] if len(choice.columns[0]) > 1 else tuple(sides)
    lots, models, left_out = entrants(lots, models, recipe)
    answers = answers_of(lots, models, alone=len(sides) == 1 and not recipe.compare)
    remarks += [*left_out, *_repeats(lots), *runs.shared_sources(tables, recipe)]
    subject = about_questions(_subject(tables[0], choice), answers)
    notes = [*choice.remarks, *pairing.notes_of(tables), *remarks]
    reading = reading.merge(Reading(remarks=(*notes, *answers.remarks)))
    return Logged(answers, reading, subject, recipe)


def _numbered(labels: pl.Series) -> Ints:
    return labels.rank("dense").to_numpy().astype(np.int64) - 1


def _tasks(tables: Sequence[Table]) -> Ints:
    """A task that was run with other arguments may ask other questions, or in another way."""
    labels = [frame_of(t, "task")["task"] + f"\n{facts_of(t).run.variant}" for t in tables]
    return _numbered(pl.concat(labels))


def _repeats(lots: Sequence[Lot]) -> list[Remark]:
    own = [lot for lot in lots if lot.model == 0]
    samples = sum(frame_of(lot.table, "sample").n_unique() for lot in own)
    questions = len(np.unique(np.concatenate([lot.questions for lot in own])))
    text = f"The {samples:,} samples are {questions:,} different questions, and each counts once."
    return [Remark("same-questions", text)] if questions < samples else []


def _subject(head: Table, choice: Choice) -> Subject:
    recipe, own = choice.recipe, choice.columns[0]
    subject = pairing.subject_of(Scorer(with_values(recipe, own)), [head])
    if (used := read_options(recipe).filter) is not None:
        subject = replace(subject, asides=(f"under the filter {used!r}",))
    if len(names := value_columns(recipe)) > len(own):
        kind = "loss" if recipe.loss_columns else "score"
        return replace(subject, quantity=f"{kind} ({' or '.join(map(repr, names))})")
    return subject
