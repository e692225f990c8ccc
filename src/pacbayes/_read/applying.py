"""No reading option is ignored in silence: it is applied, noted or refused."""

from dataclasses import replace

import numpy as np
import polars as pl

from pacbayes._cells.numerals import is_number
from pacbayes._errors import InputError
from pacbayes._read.names import Names
from pacbayes._read.options import ReadOptions
from pacbayes._read.table import Table
from pacbayes._remarks import Remark

# By a table's format, the options that say nothing of it. JSON and logs are the others.
_UNUSED = {
    "text": ("sheet",),
    "workbook": ("separator", "encoding"),
    "Parquet": ("separator", "encoding", "sheet"),
    "array": ("separator", "encoding", "sheet"),
}
_OF_TEXT = ("text", "workbook")


def apply_options(table: Table, options: ReadOptions) -> Table:
    """The table as its format's reader gave it, with the options that all formats share."""
    source, of_text = table.source.name, table.format in _OF_TEXT
    if options.filter is not None and (table.log is None or table.log.tool != "lm-eval"):
        raise InputError(
            f"--filter chooses among the filters of an lm-eval log, and {source} is none. To "
            "choose rows, use --where 'COL==VALUE' where the command has it."
        )
    if options.skip_rows and not of_text:
        raise InputError(
            f"--skip-rows skips lines above a table in text or on a sheet, and {source} is "
            "neither. Leave it out."
        )
    if options.header and not (of_text or table.has_header):
        table = _with_header(table)
    unused = _UNUSED.get(table.format, ("separator", "sheet"))
    flags = [f"--{name}" for name in unused if getattr(options, name) is not None]
    if options.header is not None and options.header != table.has_header and not of_text:
        flags.append("--header" if options.header else "--no-header")
    if table.log is not None and options.skip_summaries:
        flags.append("--skip-summaries")
    notes = [Remark("unused-option", f"{flag} does not apply to such a file.") for flag in flags]
    return replace(
        table,
        remarks=[*table.remarks, *notes],
        day_first=options.day_first,
        na_is_label=not of_text if options.na_is_label is None else options.na_is_label,
    )


def _with_header(table: Table) -> Table:
    """For lists or an array whose first row is words."""
    cells = [column[0] for column in table.columns.values() if column.dtype == pl.String]
    if len(cells) < len(table.names) or not all(cell and not is_number(cell) for cell in cells):
        return table
    return replace(table.take(np.arange(1, len(table))), header=Names.of(cells))
