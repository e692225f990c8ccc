"""The header, met again where files were joined end to end."""

import numpy as np
import polars as pl

from pacbayes._cells.numerals import PADDING, is_number
from pacbayes._errors import InputError
from pacbayes._read.summaries.suspects import has_words
from pacbayes._read.table import Table
from pacbayes._remarks import Remark


def without_repeated_headers(table: Table) -> Table:
    """The other rows. Names in another order are refused, as the values below them have moved."""
    names = table.header.written
    named = {index: column for index, column in table.columns.items() if names[index]}
    if any(column.dtype != pl.String for column in named.values()):
        return table
    if all(is_number(names[index]) for index in named):
        return table
    if not all(has_words(named[index]) for index in reversed(named) if names[index].isalpha()):
        return table
    rows = pl.int_range(len(table), eager=True)
    for column in named.values():
        if not len(rows := rows.filter(_cells(column, rows).is_in(names))):
            return table
    repeats, own = [], tuple(names[index] for index in named)
    for row, *cells in zip(rows, *(_cells(c, rows) for c in named.values()), strict=True):
        if tuple(cells) == own:
            repeats.append(row)
        elif len(set(cells)) == len(cells) > 1:
            raise InputError(
                f"{table.source.name}, {table.where(row)}: the columns' names return in another "
                "order. Give each table as a file of its own."
            )
    if repeats:
        table.remarks.append(Remark("repeated-header", "Rows that repeat the names were skipped."))
    return table.take(np.delete(np.arange(len(table)), repeats))


def _cells(column: pl.Series, rows: pl.Series) -> pl.Series:
    return column.gather(rows).str.strip_chars(PADDING)
