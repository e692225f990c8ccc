"""Excel workbooks. A sheet is turned into text, so that titles and totals are found alike."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import fastexcel
import polars as pl

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.archives import Archive
from pacbayes._read.names import fold, listing
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._read.table import Table
from pacbayes._read.text.delimited import BlockReader
from pacbayes._read.text.dialect import detect_dialect
from pacbayes._read.typed.formulas import UNCOMPUTED_NOTE, with_gaps_marked
from pacbayes._remarks import Remark

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*+>')


def check_workbook(archive: Archive) -> None:
    """Refuse what the parser could not hold: it allocates the whole rectangle of a sheet."""
    source = archive.source.name
    if not any(name.startswith("xl/workbook.") for name in archive.sizes):
        raise InputError(
            f"{source} is a zip archive of {listing(list(archive.sizes), 5) or 'nothing'}, not an "
            "Excel workbook or an Inspect log. Unpack it, or save the table as xlsx or CSV."
        )
    for member in archive.read_all([name for name in archive.sizes if "/media/" not in name]):
        if b"sheetData" in member:
            last_rows = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(member)}
            width = max(map(_column_number, last_rows), default=0)
            height = max(map(int, last_rows.values()), default=0)
            limits.check_cells(width * height, limits.SHEET_CELLS, f"A sheet of {source}")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def read_workbook(source: Source, options: ReadOptions) -> Table:
    content, uncomputed = with_gaps_marked(source)
    with _refusing_damage(source.name):
        book = fastexcel.read_excel(content)
        name, cells, others = _choose(book, options.sheet, source.name)
        text = _with_exact_numbers(book, name, cells).write_csv(include_header=False).encode()
    head = text[: text.find(b"\n", limits.MIB) + 1 or None]
    dialect = detect_dialect(head, replace(options, separator=","), source.name, unit="row")
    table = BlockReader(source, dialect).read(text[dialect.start :], dialect.line, True, None)
    if others:
        note = f"Read sheet {name!r}, not {listing(others)}; see --sheet."
        table.remarks.insert(0, Remark("other-sheets", note))
    if uncomputed:
        table.remarks.append(UNCOMPUTED_NOTE)
    return replace(table, format="workbook")


@contextmanager
def _refusing_damage(source: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # The parser's panics arrive as an exception that is no Exception and cannot be imported.
        panic = type(error).__name__ == "PanicException"
        if not (panic or isinstance(error, fastexcel.FastExcelError)):
            raise
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{source} is no workbook, or is damaged or protected by a password ({reason}). "
            "Save it again as xlsx or CSV."
        ) from error


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
    return sheet.to_polars() if sheet.width else pl.DataFrame()


def _choose(
    book: fastexcel.ExcelReader, wanted: str | None, source: str
) -> tuple[str, pl.DataFrame, list[str]]:
    """The sheet's name and cells, and the other sheets that hold something."""
    if wanted is not None:
        name = _named(book.sheet_names, wanted, source)
        if (cells := _load(book, name, "string")).is_empty():
            raise InputError(f"{source}: sheet {name!r} is empty. Choose another with --sheet.")
        return name, cells, []
    sheets = {name: _load(book, name, "string") for name in book.sheet_names}
    sheets = {name: cells for name, cells in sheets.items() if not cells.is_empty()}
    if not sheets:
        raise InputError(f"{source} is empty.")
    tables = [name for name, cells in sheets.items() if not _only_remarks(cells)] or list(sheets)
    if len(tables) > 1:
        raise InputError(
            f"{source} has tables on the sheets {listing(tables)}. Choose one with --sheet."
        )
    return tables[0], sheets[tables[0]], [name for name in sheets if name != tables[0]]


def _named(names: list[str], wanted: str, source: str) -> str:
    for name in names:
        if fold(name) == fold(wanted):
            return name
    if re.fullmatch("[0-9]{1,9}", wanted) and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"{source} has no sheet {wanted!r}. Its sheets are {listing(names)}.")


def _only_remarks(cells: pl.DataFrame) -> bool:
    """Whether a sheet is a few lines of words, with at most one number in any column."""
    numbers = (column.str.contains(r"^[-+ 0-9.,%]+$|^(true|false)$").sum() for column in cells)
    narrow = cells.width == 1 or cells.height <= 5
    return narrow and cells.height <= 30 and all(count <= 1 for count in numbers)


def _with_exact_numbers(
    book: fastexcel.ExcelReader, name: str, cells: pl.DataFrame
) -> pl.DataFrame:
    """Asked for text, the parser rounds numbers to nine places, so they are fetched apart.

    Fractions get an exponent, which keeps them out of the choice of decimal mark: that concerns
    only numbers that were typed as text.
    """
    columns = []
    loaded = zip(cells, _load(book, name, "float"), _load(book, name, "boolean"), strict=True)
    for text, number, truth in loaded:
        rounded = text.cast(pl.Float64, strict=False)
        exact = (number.cast(pl.String) + "e0").str.replace(r"(e.*)e0$", "${1}")
        typed_as_text = truth.is_null() & (rounded == number)  # Text has no truth value.
        stored = rounded.is_not_null() & number.is_finite() & ~typed_as_text
        fraction = (stored & (number != number.floor())).fill_null(False)
        columns.append(exact.zip_with(fraction, text.str.replace_all(r"[\r\n]+", " ")))
    frame = pl.DataFrame(columns)
    if frame.width == 1 and frame.item(-1, 0) is None:  # A sheet ends in null only at an error.
        frame[-1, 0] = "#N/A"
    return frame
