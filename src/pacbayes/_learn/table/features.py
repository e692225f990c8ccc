"""A file's columns as a model reads them, in `fit` and in `predict` alike."""

from typing import Any

import polars as pl

from pacbayes._cells.numerals import DECIMAL_NAMES
from pacbayes._read import ReadOptions, Table


def raw_cells(table: Table, name: str) -> pl.Series:
    """The column as the file has it. What its text means is left to each model's own encoder."""
    column = table.columns[table.names.index(name)].alias(name)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    return column if column.dtype.is_numeric() else table.typed(name)


def stated_notation(options: ReadOptions) -> dict[str, Any]:
    """The fields of a `Notation` that the user's flags settle."""
    given = {"decimal": DECIMAL_NAMES.get(options.decimal or ""), "day_first": options.day_first}
    return {field: value for field, value in given.items() if value is not None}
