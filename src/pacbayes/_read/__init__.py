"""One reader for every command: files as people have them go in, tables come out.

`files` finds the files and their formats, each of which has a module, and `table` gives a column
its type when it is asked for. `logs` reads and joins the logs of evaluation tools.
"""

import os
import warnings
from datetime import time
from typing import Any

import polars as pl

from pacbayes._cells import numerals
from pacbayes._cells.dates import parse_dates
from pacbayes._errors import InputError, listing
from pacbayes._read.files import Partition, expand, open_partitions, read_table
from pacbayes._read.logs.joining import join_logs
from pacbayes._read.names import fold
from pacbayes._read.source import ReadOptions
from pacbayes._read.table import Table

__all__ = ["Partition", "ReadOptions", "Table", "expand", "fold", "join_logs", "open_partitions"]
__all__ += ["read", "read_table"]

_CODE = r"^(?:0[0-9]+|-?[0-9]{19,})$"  # Such as 007: as a number it would lose digits.


def read(source: str | os.PathLike[str], **options: Any) -> pl.DataFrame:
    """Any file, pattern or folder that the commands read, as one Polars frame.

    Titles and summary rows are left out. Columns of text become numbers, Booleans or dates where
    every value is one; ids such as 007 stay text. A column that stays text in doubt, an
    option that does not apply, and any sign that would stop a claim give a ``UserWarning``.

    ``options`` are the commands' reading flags: ``separator``, ``decimal``, ``encoding``,
    ``header``, ``skip_rows``, ``sheet``, ``filter``, ``records``, ``day_first``,
    ``na_is_label``, ``skip_summaries`` and ``multiline``. ``keep_empty_rows=True`` keeps rows whose
    cells are all empty.
    """
    known = list(ReadOptions.__annotations__)
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"There is no reading option {unknown[0]!r}. They are {listing(known)}.")
    table = read_table(os.fspath(source), ReadOptions(**options))
    frame = pl.DataFrame({name: _column(table, index) for index, name in enumerate(table.names)})
    for note in (*table.signs, *table.notes):
        if note in table.signs or note.code in ("unused-option", "unread-column", "left-as-text"):
            warnings.warn(str(note), stacklevel=2)
    return frame


def _column(table: Table, index: int) -> pl.Series:
    column, name = table.columns[index], table.names[index]
    if column.dtype == pl.Binary and not column.count():
        note = f"Column {name!r} is empty, or holds decimals of over 38 digits, which are not read."
        table.note("unread-column", note)
    if column.dtype != pl.String:
        return column
    cells = column.str.strip_chars(numerals.PADDING)
    gaps = cells.is_in(list(table.missing)).fill_null(True)
    if table.format == "Parquet" or cells.str.contains(_CODE).any():
        return column.set(gaps, None)
    cells = cells.set(gaps, None).alias(name)
    try:
        return _typed(table, cells, table.marks[index])
    except InputError as error:  # The commands mind only if they use the column.
        table.note("left-as-text", f"Column {name!r} stays text. {error}")
        return cells


def _typed(table: Table, cells: pl.Series, mark: numerals.Mark) -> pl.Series:
    truths = cells.str.to_lowercase()
    if cells.count() and truths.is_in(["true", "false"]).all():
        return truths == "true"
    if (whole := cells.cast(pl.Int64, strict=False)).count() == cells.count() > 0:
        return whole
    values, _ = numerals.parse(cells, mark)
    if not values.has_nulls() and values.is_not_nan().any():
        return values.fill_nan(None)
    if values.has_nulls() and all(map(numerals.is_number, cells.filter(values.is_null()))):
        table.numbers(cells.name)  # Says which decimal mark is unclear.
    dates = parse_dates(cells, table.day_first, table.source.name) if cells.count() else None
    if dates is None:
        if values.has_nulls() and 10 * values.null_count() <= values.is_finite().sum():
            table.numbers(cells.name)  # Names the first word among so many numbers.
        return cells
    return dates.dt.date() if (dates.dt.time() == time()).all() else dates
