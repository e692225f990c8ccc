"""How a file of delimited text is laid out: decided once, from its first rows."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from pacbayes._cells.numerals import Mark, decimal_marks
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import Names, quoted
from pacbayes._read.options import SEPARATOR_NAMES, ReadOptions
from pacbayes._read.summaries.suspects import is_wordy, label_columns
from pacbayes._read.text import quoting, strays
from pacbayes._read.text.encodings import WESTERN_NOTE, Text, mend
from pacbayes._read.text.headers import HeaderSearch, Top, uncommented
from pacbayes._read.text.rows import Row, split_rows
from pacbayes._read.text.separators import detect_separator, usual_width
from pacbayes._remarks import Remark

_HEAD_BYTES = 2**19
_HEAD_LINES = 20
_EXCEL_HINT = re.compile(rb'"?sep=([,;|\t])"?[,;\t]*(?:\r*\n|\r)')


@dataclass(frozen=True)
class Dialect:
    separator: str
    start: int  # The offset of the first row of data,
    line: int  # and its line, counted from 1.
    width: int  # Fields in a row.
    fields: tuple[int, ...]  # The field that holds each column; empty ones are left out.
    names: Names
    marks: tuple[Mark, ...]
    labels: Sequence[int]  # These columns are always read, to find the summaries.
    row_pattern: str | None  # What a row looks like, if quoted values must not hold any.
    notes: tuple[Remark, ...]
    unit: str
    keep_empty_rows: bool
    keep_empty_end: bool  # Also those below the last value, which mostly only pad a table.


def read_head(text: Text) -> bytes:
    """The text's first whole lines."""
    head = b""
    for piece in text.pieces(_HEAD_BYTES):
        if len(head) > limits.LINE_BYTES + head.rfind(b"\n"):
            raise limits.too_long(text.source.name, head.count(b"\n") + 1)
        if len(head) > 2 * limits.LINE_BYTES or head.count(b"\n") >= _HEAD_LINES:
            return head[: head.rfind(b"\n") + 1]
        head += piece
    return head


def detect_dialect(head: bytes, options: ReadOptions, source: str, unit: str = "line") -> Dialect:
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    hint = _EXCEL_HINT.match(head, start)
    skipped = max(options.skip_rows or 0, bool(hint))
    start = _past_lines(head, start, skipped)
    body, western = mend(head[start:])
    separator = options.separator or (hint and hint[1].decode())
    separator = separator or detect_separator(body, options.decimal, source)
    separator = SEPARATOR_NAMES.get(separator, separator)

    body = quoting.regular(body, separator)
    rows = split_rows(body, separator)
    if not any(row.filled for row in rows):
        extent = f" in its first {len(rows):,} rows" if len(rows) > 100 else ""
        raise InputError(f"{source} is empty{extent}{' after --skip-rows' * bool(skipped)}.")
    if len(rows[-1].cells) > limits.COLUMNS:
        limits.check_columns(len(rows[-1].cells), source)
    filled = [row for row in rows if row.filled]
    width = usual_width([row for row in filled if not row.is_comment] or filled)
    top = _find_top(rows, width, options, source)
    if top == Top(None, _leading_gaps(body)) and width == 1:
        top = Top(None, 0)
    data = rows[top.data :]
    written = _written_names(rows, top, width, separator, f"{source}, {unit}", skipped)
    width = max(width, len(written))
    fields = _fields_in_use(written, data, width)
    names = Names.of([written[field] if field < len(written) else "" for field in fields])
    default = Mark.UNKNOWN if separator == ";" else Mark.LIKELY_POINT
    columns = [[row.cell(i) for row in data] for i in fields]
    marks = decimal_marks(columns, options.decimal, default)

    notes = ([WESTERN_NOTE] if western else []) + _notes(rows, top, unit, skipped)
    if Mark.COMMA in marks and options.decimal is None:
        notes.append(Remark("decimal-comma", "The comma was taken as the decimal mark."))
    if len(fields) < width:
        notes.append(
            Remark(
                "empty-columns", "Empty columns without a name were left out, and are not numbered."
            )
        )
    lines = data[0].line if data else len(head)
    return Dialect(
        keep_empty_rows=bool(options.keep_empty_rows),
        keep_empty_end=bool(options.keep_empty_rows) and options.skip_summaries is False,
        separator=separator,
        start=_past_lines(head, start, lines),
        line=skipped + lines + 1,
        width=width,
        fields=fields,
        names=names,
        marks=marks,
        labels=label_columns([i for i, cells in enumerate(columns[:100]) if is_wordy(cells)]),
        row_pattern=None if options.multiline else strays.row_pattern(data, width, separator),
        notes=tuple(notes),
        unit=unit,
    )


def _past_lines(head: bytes, start: int, count: int) -> int:
    if not count:
        return start
    end = next(
        islice(quoting.LINE_END.finditer(head, start), min(count - 1, len(head)), None), None
    )
    return end.end() if end else len(head)


def _leading_gaps(body: bytes) -> int:
    """How many lines of "" come first: that is how a lone column spells a missing value."""
    gaps = re.match(rb'(?:""\n)*+', body)
    return gaps.end() // 3 if gaps else 0


def _find_top(rows: list[Row], width: int, options: ReadOptions, source: str) -> Top:
    """Search as if the empty columns at either side were not there."""
    used = [index for row in rows for index, cell in enumerate(row.cells[:width]) if cell]
    left, right = min(used, default=0), max(used, default=width - 1) + 1
    if (left, right) != (0, width):
        rows = [Row(row.line, row.cells[left:right] + row.cells[width:] or ("",)) for row in rows]
    search = HeaderSearch(rows, right - left, source)
    return search.find(options.header, titles=options.skip_rows is None)


def _written_names(
    rows: list[Row], top: Top, width: int, separator: str, place: str, skipped: int
) -> tuple[str, ...]:
    if top.header is None:
        return ()
    row = rows[top.header]
    if row.is_comment and len(uncommented(row).cells) == width:
        row = uncommented(row)
    names = tuple(" ".join(cell.splitlines()) for cell in row.cells)
    while len(names) > width and not names[-1]:
        names = names[:-1]
    data = [other for other in rows[top.data :] if len(other.cells) == width]
    if len(names) >= width or not any(any(other.cells[len(names) :]) for other in data):
        return names
    row_names = {other.cells[0] for other in data}
    if len(names) == width - 1 and separator != "," and len(row_names) == len(data):
        return ("", *names)  # R and pandas print no name above the rows' own names.
    raise InputError(
        f"{place} {skipped + row.line + 1}: the header has {len(names)} fields, but the rows have "
        f"{width}. Name every column and quote values that hold the separator, or pass "
        "--separator or --skip-rows."
    )


def _fields_in_use(written: Sequence[str], data: Sequence[Row], width: int) -> tuple[int, ...]:
    used = {index for index, name in enumerate(written) if name}
    used |= {index for row in data for index, cell in enumerate(row.cells[:width]) if cell}
    if not written and used:  # Without names, columns go by number, and a gap keeps its own.
        return tuple(range(min(used), max(used) + 1))
    return tuple(sorted(used)) or (0,)


def _notes(rows: list[Row], top: Top, unit: str, skipped: int) -> list[Remark]:
    notes = []
    above = [row for index, row in enumerate(rows[: top.data]) if index != top.header]
    if titles := [row for row in above if row.filled]:
        more = f" and {len(titles) - 1} more" if len(titles) > 1 else ""
        first = f"{unit} {skipped + titles[0].line + 1} ({quoted(' '.join(titles[0].filled))})"
        notes.append(Remark("titles", f"Skipped above the data: {first}{more}."))
    elif above:
        notes.append(Remark("empty-start", "Empty rows above the table were skipped."))
    if top.header is None:
        first = f"{unit} {skipped + rows[top.data].line + 1}"
        notes.append(Remark("no-header", f"No header: {first} was read as data."))
    return notes
