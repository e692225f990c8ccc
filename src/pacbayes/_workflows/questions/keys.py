"""The columns of a plain table that say which question a row is, and whose."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import polars as pl

from pacbayes._cells.numerals import is_number
from pacbayes._diagnostics.columns import is_id_like
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read import Table
from pacbayes._read.names import fold
from pacbayes._results import Recipe
from pacbayes._statistics.labels import factorise
from pacbayes._workflows.recipes import value_columns

MODEL_NAMES = ("model", "modelname", "modelid")
_QUESTION = re.compile(
    r"(question|prompt|input|sample|example|item|case|problem|instance|query)"
    r"(id|idx|hash|text|name|no|number)?|(doc|task|test|q)(id|idx|hash)|id|idx|key"
)


def names_questions(column: str) -> bool:
    return bool(_QUESTION.fullmatch(fold(column)))


def attempted(table: Table, recipe: Recipe) -> tuple[str, ...]:
    """With --attempts the groups are the questions, unless one model's rows show finer ones."""
    groups = (str(recipe.groups),)
    for name in () if names_questions(groups[0]) else filter(names_questions, table.names):
        with suppress(InputError):  # Gaps or lists.
            few, many = (
                keys_of([_quiet(table)], key).max() + 1 for key in (groups, (*groups, name))
            )
            if few < many <= len(table) / 2 and name not in value_columns(recipe):
                return (*groups, name)
    return groups


def model_columns(table: Table) -> list[str]:
    """Those that name each row's model. One of numbers holds a model's results instead."""
    found = []
    for index, name in enumerate(table.names):
        if fold(name) in MODEL_NAMES and not (column := table.columns[index]).dtype.is_nested():
            worded = column.dtype in (pl.String, pl.Categorical, pl.Enum)
            cells = column.head(1000).cast(pl.String).drop_nulls().to_list() if worded else []
            if fold(name) == "modelid" or not (all(map(is_number, cells)) or table.is_binary(name)):
                found.append(name)
    return found


def keys_of(tables: Sequence[Table], columns: Sequence[str]) -> Ints:
    """For all the tables' rows in turn, a number from 0 for their values in these columns."""
    keys = np.zeros(sum(map(len, tables)), dtype=np.int64)
    for name in columns:
        labels = [table.labels(name) for table in tables]
        for table, own in zip(tables, labels, strict=True):
            if (gaps := np.equal(own, np.array(None))).any():
                place = table.cell(int(gaps.argmax()), table.resolve(name))
                raise InputError(f"{place}: the row has no id. Give every row one.")
        codes, distinct = factorise(np.concatenate(labels))
        keys = keys * len(distinct) + codes
        _, first, keys = np.unique(keys, return_index=True, return_inverse=True)
        keys = np.argsort(np.argsort(first))[keys]
    return keys


def obvious_key(recipe: Recipe, first: Table, second: Table) -> tuple[str, ...]:
    """Columns that name each row once in both tables, unless the rows already stand in pairs.

    Text goes first: a number may have been given to the rows after a shuffle.
    """
    used = {recipe.target, *value_columns(recipe)}
    shared = [name for name in first.names if name in second.names and name not in used]
    named = [name for name in shared if is_id_like(name) or names_questions(name)]
    tasks = [name for name in shared if fold(name) == "task"]
    texts = [name for name in shared if _is_text(first, name) and _is_text(second, name)]
    singles = dict.fromkeys([*(name for name in named if name in texts), *named, *texts])
    for key in [
        *((name,) for name in singles),
        *((task, name) for task in tasks for name in named),
    ]:
        cells = [table.columns[table.names.index(key[-1])] for table in (first, second)]
        if len(key) == 1 and (cells[0].equals(cells[1]) or _repeats(cells[0])):
            continue
        try:
            ours, theirs = np.split(keys_of([_quiet(first), _quiet(second)], key), [len(first)])
        except InputError:  # Gaps or lists.
            continue
        common = len(np.intersect1d(ours, theirs))
        enough = common > 0 if key[-1] in named else common == len(ours) == len(theirs)
        unique = all(len(np.unique(own)) == len(own) for own in (ours, theirs))
        if enough and unique and not np.array_equal(ours, theirs):
            return key
    return ()


def _repeats(column: pl.Series) -> bool:
    """A quick look at the first rows."""
    return column.dtype.is_nested() or bool(column.head(1000).is_duplicated().any())


def _is_text(table: Table, name: str) -> bool:
    column = table.columns[table.names.index(name)].head(100)
    return column.dtype == pl.String and bool(column.str.contains(r"[^\d\s.,eE+%-]").all())


def _quiet(table: Table) -> Table:
    """A copy whose notes are not kept."""
    return replace(table, remarks=[])
