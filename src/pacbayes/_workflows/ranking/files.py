"""Files in, leaderboard out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pacbayes._claims.audit.records import MOST_SUBGROUPS
from pacbayes._claims.leaderboard import Sheet, average_of, check_models, rank_models
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_delta
from pacbayes._read.names import fold
from pacbayes._remarks import Remark
from pacbayes._results import Leaderboard, Provenance, Recipe
from pacbayes._workflows import logs
from pacbayes._workflows.questions.answers import Answers
from pacbayes._workflows.questions.outcome import rows_of, tally_of
from pacbayes._workflows.questions.subgroups import Subgroups, subgroups_by
from pacbayes._workflows.ranking import layout, tables
from pacbayes._workflows.recipes import value_columns, with_attempts
from pacbayes._workflows.reduction import Files

_NO_TABLE = Remark(
    "no-table-by-task",
    f"The table by task was left out: there are more than {MOST_SUBGROUPS} tasks, or the models "
    "did not have the same questions under each. For another, pass --by COL.",
)


def leaderboard_files(sources: Sequence[str], recipe: Recipe, delta: float) -> Leaderboard:
    """The leaderboard of all the models in logs, or in long or wide tables."""
    check_delta(delta)
    found = _read(Files.opened(sources, recipe), _directed(with_attempts(recipe)))
    answers, reading, recipe = found.answers, found.reading, found.recipe
    check_models(len(answers.models))
    column, tasks, notes = _task_column(answers, recipe), None, list[Remark]()
    try:
        tasks = None if column is None else subgroups_by(answers, [column])
    except InputError:
        if recipe.by:
            raise
        notes.append(_NO_TABLE)
    by_design = recipe.strata is not None or column == recipe.groups
    pooled = found.subject.pooled or (tasks is not None and len(tasks.rows) > 1 and not by_design)
    warnings = reading.warnings(grouped=recipe.groups is not None)
    subject = replace(
        found.subject,
        names=answers.models,
        pooled=pooled,
        asides=(*found.subject.asides, *_selection(recipe)),
        # Each question counts once, in any copy. And two models may score alike.
        warnings=[*(w for w in warnings if w.code != "identical-files"), *found.subject.warnings],
        provenance=Provenance(data=reading.files, recipe=recipe, notes=(*reading.notes, *notes)),
    )
    sheet = _sheet(answers, pooled)
    tally = tally_of(average_of(rows_of(answers, answers.values)), answers)
    return rank_models(sheet, _sheets(tasks), tally, answers.rules, subject, delta)


def _selection(recipe: Recipe) -> list[str]:
    if recipe.complete:
        return [f"only the {'named ' if recipe.models else ''}models with every score are ranked"]
    return ["only the named models are ranked"] if recipe.models else []


def _directed(recipe: Recipe) -> Recipe:
    if recipe.score_columns and recipe.loss_columns:
        raise InputError("Give --score-column or --loss-column, and not both.")
    if recipe.lower_is_better:
        return replace(recipe, loss_columns=value_columns(recipe), score_columns=())
    return recipe


def _read(files: Files, recipe: Recipe) -> logs.Logged:
    whole = files.whole()
    if all(table.log is None for table in whole):
        return tables.answers_by_model(whole, recipe)
    if recipe.model_column is not None:
        raise InputError("A log names its own model. Leave --model-column out.")
    if recipe.lower_is_better and not recipe.loss_columns:
        raise InputError("With logs, name the score for which lower is better: --loss-column COL.")
    found = logs.answers_by_model(whole, recipe)
    if not recipe.score_columns:
        layout.refuse_losses(found.recipe.score_columns)
    return found


def _task_column(answers: Answers, recipe: Recipe) -> str | None:
    """That of the table by task: the one asked for, or else the strata, or else the tasks."""
    if recipe.by or recipe.strata:
        return next(iter(recipe.by), recipe.strata)
    column = answers.lots[0].task_column
    several = len({int(task) for lot in answers.lots for task in np.unique(lot.tasks)}) > 1
    return column if several and fold(column) != fold(recipe.groups or "") else None


def _sheet(answers: Answers, pooled: bool) -> Sheet:
    worst, best = (rows_of(answers, one).losses for one in (answers.values, answers.best))
    return Sheet(worst=worst, best=best, design=answers.design, pooled=pooled)


def _sheets(tasks: Subgroups | None) -> dict[str, Sheet]:
    if tasks is None:
        return {}
    sheet, pools = _sheet(tasks.answers, pooled=False), tasks.answers.pools
    return {name: sheet.take(own, pooled=pools(own)) for name, own in tasks.rows.items()}
