"""Which columns of a plain table hold the models and their scores."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from pacbayes._cells.numerals import MISSING, is_number
from pacbayes._diagnostics.columns import is_id_like
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._read.names import fold, listing
from pacbayes._read.summaries.words import statistic_of
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._workflows import recipes, selection
from pacbayes._workflows.questions.columns import with_values
from pacbayes._workflows.questions.keys import model_columns, names_questions

_SCORES = ("score", "correct", "iscorrect", "acc", "accuracy", "pass", "passed", "exactmatch")
_SYSTEMS = ("system", "llm", "provider", "agent")
_LOSS = re.compile(
    r"(?<![a-z])((log)?loss|err(ors?)?(rate)?|wer|cer|cost|latency|mae|mape|r?mse|nll|brier"
    r"|perplexity|ppl|toxicity|hallucinat[a-z]+|regret)(?![a-z])|^rank$"
)
_NO_MODEL = re.compile(r"label|target|gold|answer|(ground)?truth|ytrue|difficulty|level|weight")
_NO_SCORE = re.compile(r"(unnamed|column)?:?\d*|index|row|task|attempt|epoch|seed|trial|run|turn")
_LAYOUTS = (
    "For a row for each model and question, name --model-column COL and --score-column COL. For a "
    "column for each model, repeat --score-column. Or give one file for each model."
)


def completed(recipe: Recipe, head: Table, *, several_files: bool) -> Recipe:
    """With the exact names of all its columns but the questions', found here where obvious."""
    recipe = recipes.with_columns(recipe, head)
    named = recipes.value_columns(recipe)
    recipe = replace(
        recipe,
        model_column=_model_column(recipe, head, needed=len(named) < 2 and not several_files),
        on=tuple(map(head.resolve, recipe.on)),
        by=tuple(map(head.resolve, recipe.by)),
    )
    one_column = recipe.model_column is not None or several_files
    named = named or _found_scores(recipe, head, one_column=one_column)
    if len(named) > 1 and recipe.model_column is not None:
        raise InputError(
            f"Column {recipe.model_column!r} names each row's model, so give one --score-column."
        )
    if len(named) == 1 and not one_column:
        raise InputError(f"It is unclear what the models are. {_remedy(head)}")
    is_loss = recipe.lower_is_better or bool(recipe.loss_columns)
    recipe = recipes.completed(with_values(recipe, named, is_loss), head)
    recipes.refuse_repeats([*recipes.value_columns(recipe), recipe.model_column, *recipe.on])
    return recipe


def described(recipe: Recipe, head: Table) -> Remark:
    """How the table was understood. It is the same whether the columns were named or found."""
    columns = recipes.value_columns(recipe)
    better = f"{'lower' if recipe.loss_columns else 'higher'} is better"
    if len(columns) > 1:
        text = f"Each of these {len(columns):,} columns is a model, and {better}: "
        text += f"{listing(columns)}."
        if others := [name for name in head.names if name not in columns]:
            text += f" These are not: {listing(others)}."
    else:
        models = "Each file is a model"
        if recipe.model_column is not None:
            models = f"Column {recipe.model_column!r} names the model"
        text = f"{models}. {columns[0]!r} holds its values, and {better}."
    key = " and ".join(map(repr, recipe.on))
    return Remark("layout", f"{text} Questions go by {key or 'the position of their rows'}.")


def _model_column(recipe: Recipe, head: Table, *, needed: bool) -> str | None:
    if recipe.model_column is not None:
        return head.resolve(recipe.model_column)
    others = [name for name in head.names if needed and fold(name) in _SYSTEMS]
    found = model_columns(head) or [name for name in others if not _may_be_scores(head, name)]
    if len(found) > 1:
        raise InputError(f"Say which of {listing(found)} names the model: --model-column COL.")
    return next(iter(found), None)


def _found_scores(recipe: Recipe, head: Table, *, one_column: bool) -> tuple[str, ...]:
    used = {recipe.model_column, recipe.groups, recipe.strata, *recipe.on, *recipe.by}
    used |= set(selection.columns_of(recipe.where))
    numeric = [name for name in head.names if name not in used and _may_be_scores(head, name)]
    usual = [name for name in numeric if fold(name) in _SCORES]
    if usual or one_column:
        numeric = usual or numeric
    else:
        numeric = [n for n in numeric if not (statistic_of(n) or _NO_MODEL.fullmatch(fold(n)))]
    if not numeric or ((usual or one_column) and len(numeric) > 1):
        raise InputError(f"It is unclear which column holds the scores. {_remedy(head)}")
    if not recipe.lower_is_better:
        refuse_losses(numeric)
    return tuple(numeric)


def refuse_losses(found: Sequence[str]) -> None:
    """Columns that the user did not name are not taken for scores if they sound like losses."""
    if losses := [name for name in found if _LOSS.search(name.lower())]:
        raise InputError(
            f"It is unclear which way {losses[0]!r} is better. Name the columns with "
            "--score-column or --loss-column, or for a table pass --lower-is-better."
        )


def _may_be_scores(head: Table, name: str) -> bool:
    """A few words among numbers do not rule a column out: they are then refused by row."""
    unnamed = not head.has_header
    if is_id_like(name) or names_questions(name):
        return False
    if _NO_SCORE.fullmatch(fold(name)) and not (unnamed or name.isdigit()):
        return False
    column = head.columns[head.names.index(name)]
    if column.dtype != pl.String:
        return column.dtype.is_numeric() or column.dtype == pl.Boolean
    cells = [cell.strip() for cell in column.drop_nulls().head(1000)]
    cells = [cell for cell in cells if cell not in MISSING]
    return 2 * sum(map(is_number, cells)) > len(cells) or replace(head, remarks=[]).is_binary(name)


def _remedy(head: Table) -> str:
    return f"{_LAYOUTS} The columns of {head.source.name} are: {listing(head.names)}."
