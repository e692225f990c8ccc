"""The tables of several files as one."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import Names, fold
from pacbayes._read.source import Source
from pacbayes._read.table import Places, Table


def join_tables(name: str, tables: Sequence[Table]) -> Table:
    """Columns are matched by name. One that a file lacks is missing in its rows."""
    if len(tables) == 1:
        return tables[0]
    spellings = {fold(column): column for table in tables[::-1] for column in table.names}
    limits.check_cells(sum(map(len, tables)) * len(spellings), limits.WHOLE_CELLS, name)
    frames, marks = [], dict[str, set[Mark]]()
    for table in tables:
        shared = [spellings[fold(column)] for column in table.names]
        names = shared if len(set(shared)) == len(shared) else table.names
        frames.append(pl.DataFrame(dict(zip(names, table.columns.values(), strict=True))))
        for column, mark in zip(names, table.marks, strict=True):
            marks.setdefault(column, set()).add(mark)
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"The files of {name} differ in a column's type ({reason}).") from error
    named = any(table.has_header for table in tables)
    return replace(
        tables[0],
        source=Source(name, "".join(table.sha256 for table in tables).encode(), 0),
        joined=tuple(table.source for table in tables),
        header=Names.of(frame.columns) if named else Names.numbered(frame.width),
        columns=dict(enumerate(frame)),
        places=Places("row", range(1, len(frame) + 1)),
        marks=tuple(_common(marks[column]) for column in frame.columns),
        remarks=[note for table in tables for note in table.remarks],
        log=None,
    )


def _common(marks: set[Mark]) -> Mark:
    if marks == {Mark.POINT, Mark.LIKELY_POINT}:
        return Mark.LIKELY_POINT
    return next(iter(marks)) if len(marks) == 1 else Mark.UNKNOWN
