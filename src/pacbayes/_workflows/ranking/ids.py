"""Which rows of plain tables are the same question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pacbayes._diagnostics.columns import is_id_like
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read import Table
from pacbayes._read.names import fold, listing
from pacbayes._remarks import Caution, Remark
from pacbayes._results import Recipe
from pacbayes._workflows import pairing
from pacbayes._workflows.questions.keys import attempted, keys_of, names_questions, obvious_key
from pacbayes._workflows.recipes import value_columns

_LONG = 16  # Characters. An id as long as this does not start again in each task.


@dataclass(frozen=True)
class _Key:
    columns: tuple[str, ...]
    numbers: Ints
    is_content: bool

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1


def numbered(
    tables: Sequence[Table], owners: Sequence[Ints], recipe: Recipe
) -> tuple[Recipe, list[Ints], list[Remark]]:
    """The recipe with the columns that name a question, each row's question, and any doubts."""
    models, ends = np.concatenate(owners), np.cumsum([len(table) for table in tables])[:-1]
    keys = _candidates(tables, models, recipe)
    on = recipe.on
    if not on and recipe.attempts is not None and recipe.groups is not None:
        on = attempted(tables[0].take(owners[0] == owners[0][0]), recipe)
    on = on or _likeliest(keys)
    if not on and recipe.model_column is None and len(value_columns(recipe)) == 1:
        on = next(filter(None, (obvious_key(recipe, tables[0], one) for one in tables[1:])), ())
    if not on:
        return recipe, _by_position(tables, recipe), []
    known = [key.numbers for key in keys if key.columns == on]
    numbers = known[0] if known else keys_of(tables, on)
    doubts = [] if recipe.groups else _copies(keys, int(numbers.max()) + 1)
    return replace(recipe, on=on), np.split(numbers, ends), doubts


def _candidates(tables: Sequence[Table], models: Ints, recipe: Recipe) -> list[_Key]:
    """The columns that could pair the models' rows. Only a question's own id may repeat."""
    quiet, head = [replace(table, remarks=[]) for table in tables], tables[0]
    tasks = [name for name in head.names if fold(name) == "task"][:1]
    found = []
    for name in head.names:
        used = name in (*value_columns(recipe), recipe.model_column)
        if used or not (names_questions(name) or is_id_like(name)):
            continue
        try:
            key = _Key((name,), keys_of(quiet, [name]), _is_long(head, name))
            repeats = _answers(key, models) < len(models)
            if repeats and tasks and not key.is_content:
                within = _Key((*tasks, name), keys_of(quiet, [*tasks, name]), False)
                key = within if within.count > key.count else key
        except InputError:  # A file lacks it, or it has gaps or lists.
            continue
        answers = _answers(key, models) if repeats else len(models)
        pairs = answers > key.count or not models.any()
        if pairs and (answers == len(models) or names_questions(name)):
            found.append(key)
    return found


def _answers(key: _Key, models: Ints) -> int:
    """How many pairs of a model and a question there are."""
    return pl.Series(models * key.count + key.numbers).n_unique()


def _is_long(table: Table, name: str) -> bool:
    cells = table.columns[table.names.index(name)].head(100).cast(pl.String).drop_nulls()
    return bool(2 * (cells.str.len_chars() >= _LONG).sum() > len(cells))


def _likeliest(keys: Sequence[_Key]) -> tuple[str, ...]:
    """Content goes first: a number may have been given after a shuffle, or to a copy."""
    most = max((key.count for key in keys), default=0)
    fine = [key for key in keys if 2 * key.count >= most]
    texts = [key for key in fine if key.is_content and names_questions(key.columns[0])]
    if texts:
        return min(texts, key=lambda key: key.count).columns
    return max(fine, key=lambda key: key.count).columns if fine else ()


def _copies(keys: Sequence[_Key], questions: int) -> list[Remark]:
    found: list[Remark] = [
        Caution(
            "repeating-questions",
            f"The {questions:,} questions have only {key.count:,} values of {key.columns[0]!r}. If "
            "those that share one are copies or related, the claims may be false: pass --groups "
            f"{key.columns[0]}.",
        )
        for key in keys
        if key.is_content and 2 < key.count < 0.95 * questions
    ]
    return found[:1]


def _by_position(tables: Sequence[Table], recipe: Recipe) -> list[Ints]:
    if recipe.model_column is not None or recipe.attempts is not None:
        raise InputError(
            "Say which column names the question, with --on COL. The columns of "
            f"{tables[0].source.name} are: {listing(tables[0].names)}."
        )
    if len(value_columns(recipe)) > 1:
        ends = np.cumsum([len(table) for table in tables])
        if len({table.sha256 for table in tables}) < len(tables):
            raise InputError("Two of the files are identical. Leave the copy out.")
        return np.split(np.arange(ends[-1]), ends[:-1])
    for table in tables[1:]:
        pairing.check_positions(recipe, tables[0], table)
    return [np.arange(len(table)) for table in tables]
