"""Files of delimited text, whole or in parts.

The text is cut into blocks of whole rows. In each, NumPy finds the rows and checks their width, so
that every row is accounted for and keeps its line number; Polars then cuts out the columns.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from pacbayes._cells.numerals import Mark, decimal_marks, is_number
from pacbayes._errors import InputError, quoted
from pacbayes._numerics import Bools, Ints
from pacbayes._read import layout, limits, summaries
from pacbayes._read.layout import Row, split_rows
from pacbayes._read.names import Names
from pacbayes._read.source import SEPARATORS, SPACE, WIDE_SPACE, ReadOptions, Source
from pacbayes._read.table import Places, Table
from pacbayes._remarks import Remark

_LINE_END = re.compile(rb"\r{0,2}\n|\r")
_EXCEL_HINT = re.compile(rb'"?sep=([,;|\t])"?[,;\t]*(?:\r*\n|\r)')
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_BLANK = b" \t\r\n\x1a"
_FOOTER_LINES = 12  # The last block holds so many lines, so that a footer lies wholly in it.
_DECIMAL_COMMA = "The comma was taken as the decimal mark."
_EMPTY_COLUMNS = "Empty columns without a name were left out, and are not numbered."


def _find(data: bytes, byte: bytes) -> Ints:
    if byte not in data:
        return np.empty(0, np.int64)
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(byte))


def _outside(offsets: Ints, quotes: Ints) -> Ints:
    """The offsets that no pair of quotes encloses."""
    return offsets[np.searchsorted(quotes, offsets) & 1 == 0] if len(quotes) else offsets


def _has_lone_return(data: bytes) -> bool:
    codes = np.frombuffer(data if b"\r" in data else b"", np.uint8)
    return data.endswith(b"\r") or bool(((codes[:-1] == 13) & (codes[1:] != 10)).any())


def plain_line_ends(data: bytes) -> bytes:
    """The text with a line feed alone at the end of each line."""
    if _has_lone_return(data):
        return _LINE_END.sub(b"\n", data)
    return data.translate(None, b"\r") if b"\r" in data else data


def _count_lines(data: bytes) -> int:
    data = plain_line_ends(data) if _has_lone_return(data) else data
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))


@dataclass(frozen=True)
class _Syntax:
    """Fields and quotes under one separator. A quote inside a field, as in 5", is plain text."""

    separator: str

    @property
    def spaced(self) -> bool:
        return self.separator in (SPACE, WIDE_SPACE)

    @property
    def delimiter(self) -> bytes:
        """The one byte between the fields of `standard` text."""
        return b"\t" if self.spaced else self.separator.encode()

    def _loose_fields(self, data: bytes) -> re.Pattern[bytes] | None:
        """None if every quote opens a field, closes it or is doubled.

        Otherwise a pattern for a quoted field (group 1), one that is still open at the end (2),
        and one with a quote that is plain text (3).
        """
        edges = b"\r\n" + (b" \t" if self.spaced else self.delimiter)
        quotes, codes = _find(data, b'"'), np.frombuffer(data, np.uint8)
        before = codes[np.maximum(quotes[::2] - 1, 0)]
        after = codes[np.minimum(quotes[1::2] + 1, len(data) - 1)]
        if not (before.tobytes() + after.tobytes()).translate(None, edges + b'"'):
            return None
        edge, pad, inside = re.escape(edges), b"" if self.spaced else b" *+", rb'(?:[^"]++|"")*+'
        return re.compile(
            rb'(?<![^%b])(?:%b("%b")%b(?![^%b])|%b("%b)\Z|([^%b"]*+"[^%b]*+))'
            % (edge, pad, inside, pad, edge, pad, inside, edge, edge)
        )

    def standard(self, data: bytes) -> bytes:
        """The same rows as standard CSV, in which a run of spaces that divides them is a tab."""
        data = plain_line_ends(data)
        if fields := self._loose_fields(data):
            data = fields.sub(lambda f: f[1] or f[2] or b'"%b"' % f[3].replace(b'"', b'""'), data)
        if not self.spaced:
            return data
        codes = np.frombuffer(b"\n" + data + b"\n", np.uint8).copy()
        gap = ((codes == 32) | (codes == 9)) & ~np.logical_xor.accumulate(codes == 34)
        starts, stops = (np.flatnonzero(gap[1:] != gap[:-1]) + 1).reshape(-1, 2).T
        inner = (codes[starts - 1] != 10) & (codes[stops] != 10)
        by_quote = (codes[starts - 1] == 34) | (codes[stops] == 34)
        wide = (stops - starts > 1) | (codes[starts] == 9) | by_quote
        codes[starts[inner & (wide | (self.separator == SPACE))]] = 9
        gap[starts[inner]] = False
        return bytes(codes[~gap][1:-1])

    def rows(self, data: bytes, most: int = 1000) -> list[Row]:
        return split_rows(self.standard(data), self.delimiter, most)

    def cut(self, data: bytes, lines: int) -> int:
        """The end of a row with so many lines after it, besides empty ones at the end; or 0."""
        quotes = _find(data, b'"')
        if fields := self._loose_fields(data):
            spans = [(f.start(), f.end() - 1) for f in fields.finditer(data) if not f[3]]
            quotes = np.array(spans, np.int64).ravel()
        blank = _BLANK + self.delimiter  # Stripping mostly needs no copy.
        tail = data[-64:].rstrip(blank)
        end = max(len(data) - 64, 0) + len(tail) if tail else len(data.rstrip(blank))
        for _ in range(lines):
            end = data.rfind(b"\n", 0, max(end, 0))
        while end >= 0 and (passed := int(np.searchsorted(quotes, end))) % 2:
            end = data.rfind(b"\n", 0, quotes[passed - 1])
        return end + 1


@dataclass(frozen=True)
class TextPart:
    """Whole rows of a file, from the offset ``start`` to ``stop`` or the end."""

    source: Source
    options: ReadOptions
    syntax: _Syntax
    width: int  # Fields in a row.
    fields: tuple[int, ...]  # The field that holds each column; empty ones are left out.
    names: Names
    marks: tuple[Mark, ...]
    labels: Sequence[int]  # These columns are always read, to find the summaries.
    notes: Sequence[Remark]
    unit: str
    size: int
    line: int  # The line at ``start``, counted from 1.
    start: int
    stop: int | None = None

    def blocks(self, size: int) -> Iterator[tuple[bytes, int, bool]]:
        """Blocks of whole rows, each with its first line and whether the file ends with it."""
        data, line = b"", self.line
        for piece in self.source.pieces(size, self.start, self.stop, self.options.encoding):
            too_long = len(data) > limits.LINE_BYTES
            if cut := self.syntax.cut(data, 1 if too_long else _FOOTER_LINES):
                yield (block := data[:cut]), line, False
                line += _count_lines(block)
            elif too_long:
                raise self._error(
                    line,
                    "the row, or a run of empty lines, is longer than the limit of "
                    f"{limits.LINE_BYTES // limits.MIB} MiB. Look for an open quote.",
                )
            data = data[cut:] + piece
        yield data, line, self.stop is None

    def chunks(self, columns: Sequence[str] | None, numbers: Sequence[str] = ()) -> Iterator[Table]:
        for block in self.blocks(limits.CHUNK_BYTES):
            yield self._table(*block, columns, numbers)

    def whole(self) -> Table:
        data = self.source.whole(self.options.encoding)[self.start :]
        return self._table(data, self.line, True, None, ())

    def split(self) -> list["TextPart"]:
        """A large plain file is scanned once, to learn where rows end and on which lines."""
        target = limits.CHUNK_BYTES * limits.CHUNKS_PER_PARTITION
        if self.source.packed or self.options.encoding or self.size <= target:
            return [self]
        parts, part, offset, counted = [], self, self.start, 0
        with ThreadPoolExecutor(1) as beside:
            beside.submit(lambda: self.source.sha256)  # It is kept, and a core is free.
            for block, line, _ in self.blocks(limits.CHUNK_BYTES // 8):  # These stay in cache.
                if offset - part.start >= target and self.size - offset > limits.CHUNK_BYTES:
                    parts.append(replace(part, stop=offset, size=offset - counted))
                    part, counted = replace(self, start=offset, line=line), offset
                offset += len(block)
        return [*parts, replace(part, size=self.size - counted)]

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.source.name}, {self.unit} {line}: {problem}")

    def _table(
        self,
        data: bytes,
        line: int,
        last: bool,
        columns: Sequence[str] | None,
        numbers: Sequence[str],
    ) -> Table:
        with self.source.decoding():
            if not data.isascii():
                data.decode()
        notes, data = list(self.notes), self.syntax.standard(data)
        data = self._without_footer(data, notes) if last else data
        wanted = sorted({*self.names.indices(columns, self.source.name), *self.labels})
        lines: range | Ints = range(line, line + _count_lines(data))
        limits.check(len(lines) * len(wanted), limits.WHOLE_CELLS, "cells", self.source.name)
        rectangle = self.width == 1 and b'"' not in data and self.syntax.delimiter not in data
        if data and not rectangle:
            data, lines, rectangle = self._rows(data, line, notes)
        frame = self._cut(data, [self.fields[index] for index in wanted], numbers, rectangle)
        if frame.height != len(lines):
            raise self._error(line, "the rows from here on cannot be told apart. Check the quotes.")
        loaded, places = dict(zip(wanted, frame, strict=False)), Places(self.unit, lines)
        return Table(self.source, self.names, loaded, places, self.marks, notes, format="text")

    def _without_footer(self, data: bytes, notes: list[Remark]) -> bytes:
        """The last block, without what follows the data, and with a final line end."""
        keeps_padding = self.options.keep_empty_rows and self.options.skip_summaries is False
        filled = len(data.rstrip(_BLANK if keeps_padding else _BLANK + self.syntax.delimiter))
        if not filled:
            return b""
        data = data[: data.find(b"\n", filled) + 1] or data.removesuffix(b"\x1a") + b"\n"
        start = _Syntax(self.syntax.delimiter.decode()).cut(data, _FOOTER_LINES - 1)
        last = split_rows(data[start:], self.syntax.delimiter)
        kept = len(last)
        while kept and len(data) - start <= limits.MIB and self._is_footer(last[:kept]):
            kept -= 1
        if not (footer := [row for row in last[kept:] if row.filled]):
            return data
        notes.append(Remark("footer", f"Lines skipped below the data: {len(footer):,}."))
        data = data[:start] + b"".join(data[start:].splitlines(keepends=True)[: footer[0].line])
        return data.rstrip(b"\n") + b"\n" if data.strip(b"\n") else b""

    def _is_footer(self, rows: Sequence[Row]) -> bool:
        """Whether the last of these is a comment, a lone sentence, or a total that lacks fields."""
        row, (first, *others) = rows[-1], rows[-1].filled or [""]
        if not first or (row.is_comment and not others):
            return True
        if len(self.fields) == 1:  # Any other word might stand for a failed value.
            return False
        if others:
            short = len(row.cells) <= self.fields[-1]
            return short and summaries.is_summary_label(first) and any(map(is_number, others))
        sentence = (first.count(" ") > 1 or ": " in first) and not is_number(first)
        return sentence and len(rows) > 1 and not rows[-2].filled

    def _rows(
        self, data: bytes, line: int, notes: list[Remark]
    ) -> tuple[bytes, range | Ints, bool]:
        """The text of the rows to keep, their lines, and whether all rows were equally wide."""
        quotes, line_ends = _find(data, b'"'), _find(data, b"\n")
        ends, dividers = _outside(line_ends, quotes), _find(data, self.syntax.delimiter)
        starts, lines = np.append(0, ends + 1), np.arange(line, line + len(ends) + 1)
        if len(ends) < len(line_ends):
            lines = line + np.searchsorted(line_ends, starts)
            if len(quotes) % 2:
                raise self._error(lines[-1], "a quote is never closed. Close it or remove it.")
            self._check_spans(lines, np.diff(np.searchsorted(dividers, line_ends), prepend=0))
            notes.append(Remark("quoted-lines", "Some quoted values span several lines."))
        dividers, step = _outside(dividers, quotes), self.width - 1
        rectangle = len(dividers) == step * len(ends) and bool(
            not step
            or ((dividers[step - 1 :: step] < ends) & (dividers[::step] >= starts[:-1])).all()
        )
        skip = self._empty(data, starts[:-1], ends)
        if skip.any() or not rectangle:
            widths = np.diff(np.searchsorted(dividers, starts)) + 1
            spacers = skip & (widths > 1)  # Or records whose every value failed.
            if (skip & ~spacers).any():
                notes.append(Remark("empty-lines", "Empty lines were skipped."))
            if self.options.keep_empty_rows:
                skip &= ~spacers
            elif spacers.any():
                text = "Rows whose cells are all empty were skipped. --missing worst counts them."
                notes.append(Remark("empty-rows", text))
            for at in np.flatnonzero(((widths <= self.fields[-1]) | (widths > self.width)) & ~skip):
                skip[at] = self._is_comment(data[starts[at] : ends[at] + 1], lines[at], notes)
        if not skip.any():
            return data, lines[:-1], rectangle
        data = bytes(np.frombuffer(data, np.uint8)[np.repeat(~skip, np.diff(starts))])
        return data, lines[:-1][~skip], rectangle

    def _check_spans(self, lines: Ints, dividers: Ints) -> None:
        """Refuse quotes if all that they join are lines with just the separators of a row."""
        spanning = np.diff(lines) > 1
        joined = dividers[np.repeat(spanning, np.diff(lines))]
        if self.width > 1 and (joined == self.width - 1).all() and not self.options.multiline:
            raise self._error(
                lines[spanning.argmax()],
                "quotes make one row of several lines that each look like a row. If the quotes "
                "are strays, remove them. If not, pass --multiline.",
            )

    def _empty(self, data: bytes, starts: Ints, ends: Ints) -> Bools:
        """Which rows hold nothing. In a single column, those are missing values and stay."""
        blank = np.zeros(256, bool)
        blank[list(_BLANK + self.syntax.delimiter + b'"')] = len(self.fields) > 1
        codes = np.frombuffer(data, np.uint8)
        rows, empty = np.flatnonzero(blank[codes[ends - 1]]), np.zeros(len(ends), bool)
        for step in range(3):  # Few rows both begin and end so, and those are looked at in turn.
            rows = rows[blank[codes[np.minimum(starts[rows] + step, ends[rows])]]]
        empty[rows] = True
        for row in rows[ends[rows] - starts[rows] > 3]:
            empty[row] = blank[codes[starts[row] : ends[row]]].all()
        return empty

    def _is_comment(self, text: bytes, line: int, notes: list[Remark]) -> bool:
        """For a row of another width. It is refused if its values may stand in the wrong column."""
        row = split_rows(text, self.syntax.delimiter)[0]
        if row.is_comment:
            notes.append(Remark("comments", "Comment lines among the rows were skipped."))
        elif row.filled and (len(row.cells) <= self.width or any(row.cells[self.width :])):
            raise self._error(
                line,
                f"the row has {len(row.cells)} field{'s' * (len(row.cells) > 1)} where "
                f"{self.width} are expected ({quoted(' '.join(row.cells))}). Give every row all "
                "its fields and quote values that hold the separator, or pass --separator.",
            )
        return row.is_comment

    def _cut(
        self, data: bytes, fields: list[int], numbers: Sequence[str], rectangle: bool
    ) -> pl.DataFrame:
        """The fields as text, but ``numbers`` as floats if they are in plain notation."""
        schema = dict.fromkeys(map(str, range(self.width)), pl.String)
        # Polars takes the width from the first line, and treats some beginnings specially: an
        # empty line, a byte-order mark, the signature of a packed file. A header shields those.
        shielded = not (rectangle and re.match(rb'[0-9a-w"+.-]', data))
        header = self.syntax.delimiter.join(b'"%d"' % field for field in range(self.width))
        read = partial(
            pl.read_csv,
            header + b"\n" + data if shielded else data,
            has_header=shielded,
            separator=self.syntax.delimiter.decode(),
            columns=fields,
            truncate_ragged_lines=True,
        )
        floats = {
            str(self.fields[index]): pl.Float64
            for index in self.names.indices(numbers, self.source.name)
            if self.marks[index] in (Mark.POINT, Mark.LIKELY_POINT)
        }
        with suppress(pl.exceptions.ComputeError):
            return read(schema=schema | floats)
        return read(schema=schema)


def open_text(source: Source, options: ReadOptions, unit: str = "line") -> TextPart:
    """All of a file's rows as one part, laid out as its first rows show."""
    head = source.head(2**16, options.encoding)
    if b"\n" not in head and b"\r" in head.rstrip(b"\r"):  # Decoding mends such line ends.
        options = replace(options, encoding=options.encoding or "utf-8")
    head = _first_lines(source, options.encoding)
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    hint = _EXCEL_HINT.match(head, start)
    skipped = max(options.skip_rows or 0, bool(hint))
    body = head[(start := _past_lines(head, start, skipped)) :]
    sample = body[: body.find(b"\n", 2**17) + 1 or None]

    def split(separator: str) -> list[Row]:
        occurs = separator.encode() in sample or separator == SEPARATORS["none"]
        return _Syntax(separator).rows(sample, 100) if occurs else []

    separator = options.separator or (hint[1].decode() if hint else None)
    separator = separator or layout.detect_separator(split, options.decimal, source.name)
    syntax = _Syntax(SEPARATORS.get(separator, separator))
    rows = syntax.rows(body)
    if not any(row.filled for row in rows):
        extent = f" in its first {len(rows):,} rows" if len(rows) > 100 else ""
        raise InputError(f"{source.name} is empty{extent}{' after --skip-rows' * bool(skipped)}.")
    limits.check(len(rows[-1].cells), limits.COLUMNS, "columns", source.name)
    width = layout.usual_width(layout.substantial(rows))
    header, first = layout.HeaderSearch(rows, width).find(options, source.name)
    if header is None and width == 1 and plain_line_ends(body).startswith(b'""\n' * first):
        first = 0  # That is how a lone column spells a missing value.
    data, written = rows[first:], tuple[str, ...]()
    if header is not None:
        place = f"{source.name}, {unit} {skipped + rows[header].line + 1}"
        written = _written_names(rows[header], data, width, syntax.separator, place)
    width = max(width, len(written))
    used = {index for index, name in enumerate(written) if name}
    used |= {index for row in data for index, cell in enumerate(row.cells[:width]) if cell}
    # Without names, columns go by number, and an empty one between others keeps its own.
    fields = tuple(range(min(used), max(used) + 1) if used and not written else sorted(used or {0}))
    columns = [[row.cell(field) for row in data] for field in fields]
    default = Mark.UNKNOWN if syntax.separator == ";" else Mark.LIKELY_POINT
    marks = decimal_marks(columns, options.decimal, default)
    titles = sum(bool(row.filled) for row in rows[:first]) - (header is not None)
    notes = [
        Remark(code, text)
        for applies, code, text in (
            (titles, "titles", f"Lines skipped above the data: {titles:,}."),
            (header is None, "no-header", "There is no header: the first row was read as data."),
            (Mark.COMMA in marks and not options.decimal, "decimal-comma", _DECIMAL_COMMA),
            (len(fields) < width, "empty-columns", _EMPTY_COLUMNS),
        )
        if applies
    ]
    names = Names.of([written[field] if field < len(written) else "" for field in fields])
    labels, lines = summaries.label_columns(columns), data[0].line if data else len(head)
    described = syntax, width, fields, names, marks, labels, notes, unit
    start = _past_lines(head, start, lines)
    return TextPart(source, options, *described, source.size, skipped + lines + 1, start)


def _first_lines(source: Source, encoding: str | None) -> bytes:
    """The text's first whole lines, once they are seen to be text."""
    head = b""
    for piece in source.pieces(2**19, encoding=encoding):
        if head.count(b"\n") >= 20 or len(head) > 2 * limits.LINE_BYTES:
            end = head.rfind(b"\n") + 1
            limits.check(len(head) - end, limits.LINE_BYTES, "bytes in a line", source.name)
            head = head[:end]
            break
        head += piece
    if len(_CONTROL.findall(head, 0, 2**16)) > 4 + min(len(head), 2**16) // 25:
        raise InputError(
            f"{source.name} is not text in {encoding or 'UTF-8'}, nor any other format that can be "
            "read. Name its encoding, as in --encoding utf-16, or give CSV, Parquet, xlsx, xls, "
            "JSON Lines or .npy."
        )
    with source.decoding():
        head.decode()
    return head


def _past_lines(head: bytes, start: int, count: int) -> int:
    """The offset that lies so many lines after ``start``."""
    line_ends = islice(_LINE_END.finditer(head, start), min(count, len(head)))
    ends = [start, *(end.end() for end in line_ends)]
    return ends[count] if count < len(ends) else len(head)


def _written_names(
    header: Row, data: Sequence[Row], width: int, separator: str, place: str
) -> tuple[str, ...]:
    if header.is_comment and len(header.uncommented.cells) == width:
        header = header.uncommented
    names = tuple(" ".join(cell.splitlines()) for cell in header.cells)
    while len(names) > width and not names[-1]:
        names = names[:-1]
    rows = [row.cells for row in data if len(row.cells) == width]
    if not any(any(cells[len(names) :]) for cells in rows):
        return names
    if len(names) == width - 1 and separator != "," and len({r[0] for r in rows}) == len(rows):
        return ("", *names)  # R and pandas print no name above the rows' own names.
    raise InputError(
        f"{place}: the header has {len(names)} fields, but the rows have {width}. Name every "
        "column and quote values that hold the separator, or pass --separator or --skip-rows."
    )
