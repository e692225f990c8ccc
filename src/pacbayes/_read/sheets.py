"""Excel workbooks. A sheet is turned into text, so that its titles and header are found alike."""

import io
import re
import zipfile
from dataclasses import replace

import fastexcel
import polars as pl

from pacbayes._errors import InputError, listing
from pacbayes._read import limits
from pacbayes._read.names import fold
from pacbayes._read.source import ReadOptions, Source, open_archive, refusing, unzipped
from pacbayes._read.table import Table
from pacbayes._read.text import open_text

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*+>')
_FORMULA = re.compile(
    rb"<(?P<ns>\w+:|)c\b(?P<tag>[^<>]*+)>\s*+<(?P=ns)f\b[^<>]*+>(?:[^<]*+</(?P=ns)f>)?\s*+"
    rb"(?:<(?P=ns)v\b[^<>]*+>(?:(?P<value>[^<]*+)</(?P=ns)v>)?)?\s*+</(?P=ns)c>"
)


def read_workbook(source: Source, options: ReadOptions) -> Table:
    """The sheet that is asked for, or else the only one that holds a table."""
    marked = _with_gaps_marked(source) if source.head(2) == b"PK" else None
    problem = f"{source.name} is no workbook, or is damaged or protected by a password"
    with refusing((fastexcel.FastExcelError,), problem, "Save it again as xlsx or CSV."):
        book = fastexcel.read_excel(marked or source.whole())
        sheets = {name: _load(book, name, "string") for name in _named(book, options, source.name)}
        sheets = {name: cells for name, cells in sheets.items() if not cells.is_empty()}
        if not sheets:
            sheet = "" if options.sheet is None else f": sheet {options.sheet!r}"
            raise InputError(f"{source.name}{sheet} is empty.")
        tables = [name for name, cells in sheets.items() if not _only_remarks(cells)] or [*sheets]
        if len(tables) > 1:
            raise InputError(
                f"{source.name} has tables on the sheets {listing(tables)}. Pass --sheet."
            )
        cells = _with_exact_numbers(book, tables[0], sheets[tables[0]])
    text = cells.write_csv(include_header=False).encode()
    as_text = replace(options, separator=",", encoding=None, multiline=True)
    table = open_text(Source(source.path, text, len(text)), as_text, unit="row").whole()
    if len(sheets) > 1:
        table.note("other-sheets", f"Of {len(sheets)} sheets, {tables[0]!r} was read; see --sheet.")
    if marked:
        table.note("uncomputed-formulas", "Formulas without a saved result are missing values.")
    return replace(table, source=source, format="workbook")


def _with_gaps_marked(source: Source) -> bytes | None:
    """The workbook with #N/A for formulas that were never computed, if it has any.

    The parser would take them for empty cells, and drop a row that holds nothing else. It also
    allocates the whole rectangle of a sheet, so one that is too large is refused here.
    """
    with open_archive(source) as archive:
        names = [name for name in archive.namelist() if "/media/" not in name]
        if not any(name.startswith("xl/workbook.") for name in names):
            raise InputError(
                f"{source.name} is a zip archive of {listing(names, 5) or 'nothing'}, not an Excel "
                "workbook or an Inspect log. Unpack it, or save the table as xlsx or CSV."
            )
        size = sum(archive.getinfo(name).file_size for name in names)
        limits.check(size, limits.WHOLE_BYTES, "bytes when unpacked", source.name)
        members = {name: unzipped(archive, name) for name in names}
    pending = b'fullCalcOnLoad="1"' in members.get("xl/workbook.xml", b"")
    sheets = {name: _marked(xml, pending) for name, xml in members.items() if b"sheetData" in xml}
    for xml in sheets.values():
        last_rows = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(xml)}
        widths = (sum((c - 64) * 26**i for i, c in enumerate(name[::-1])) for name in last_rows)
        cells = max(widths, default=0) * max(map(int, last_rows.values()), default=0)
        limits.check(cells, limits.SHEET_CELLS, "cells in a sheet's rectangle", source.name)
    if all(xml == members[name] for name, xml in sheets.items()):
        return None
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        for name, xml in (members | sheets).items():
            book.writestr(name, xml)
    return content.getvalue()


def _marked(xml: bytes, pending: bool) -> bytes:
    # A writer that computes nothing may store 0 for every result, and ask for a recalculation.
    zeros = pending and all(cell["value"] in (b"0", b"", None) for cell in _FORMULA.finditer(xml))

    def mark(cell: re.Match[bytes]) -> bytes:
        empty_text = b't="str"' in cell["tag"] and not pending
        if empty_text or (cell["value"] and not zeros):
            return cell[0]
        tag = re.sub(rb'\st="\w*"', b"", cell["tag"])
        return b'<%bc%b t="str"><%bv>#N/A</%bv></%bc>' % (cell["ns"], tag, *[cell["ns"]] * 3)

    return _FORMULA.sub(mark, xml)


def _load(book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType) -> pl.DataFrame:
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)
    return sheet.to_polars() if sheet.width else pl.DataFrame()


def _named(book: fastexcel.ExcelReader, options: ReadOptions, source: str) -> list[str]:
    """The sheet that ``--sheet`` names or numbers, or without it all of them."""
    names, wanted = book.sheet_names, options.sheet
    if wanted is None:
        return names
    known = {str(number): name for number, name in enumerate(names, 1)}
    known |= {fold(name): name for name in reversed(names)}
    if fold(wanted) not in known:
        raise InputError(f"{source} has no sheet {wanted!r}. Its sheets are {listing(names)}.")
    return [known[fold(wanted)]]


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
