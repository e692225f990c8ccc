"""Blocks of delimited text as tables.

NumPy finds the rows and checks their shape, so that every row is accounted for and keeps its line
number; Polars then cuts out the columns.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import quoted
from pacbayes._read.source import Source
from pacbayes._read.table import Places, Table
from pacbayes._read.text import quoting, strays
from pacbayes._read.text.dialect import Dialect
from pacbayes._read.text.encodings import WESTERN_NOTE, mend
from pacbayes._read.text.footers import footer_of
from pacbayes._read.text.quoting import Offsets
from pacbayes._read.text.rows import Row, split_rows
from pacbayes._remarks import Remark

EMPTY_CELLS_NOTE = Remark("empty-rows", "Rows whose cells are all empty were skipped.")
_SPACERS = Remark(
    "empty-rows-skipped",
    "Rows whose cells are all empty were skipped as spacers. --missing worst counts them.",
)


@dataclass(frozen=True)
class _Block:
    """Standard CSV, with the offsets at which its rows end and its fields are divided."""

    data: bytes
    ends: Offsets
    dividers: Offsets
    lines: range | Offsets

    def start(self, row: int) -> int:
        return int(self.ends[row - 1]) + 1 if row else 0

    def text(self, row: int) -> bytes:
        return self.data[self.start(row) : self.ends[row] + 1]

    def without(self, skip: NDArray[np.bool_]) -> tuple[bytes, range | Offsets]:
        """The text and the lines of the other rows."""
        if not skip.any():
            return self.data, self.lines
        kept = np.repeat(~skip, np.diff(self.ends, prepend=-1))
        data = bytes(np.frombuffer(self.data, np.uint8)[kept])
        if isinstance(self.lines, range):
            return data, np.flatnonzero(~skip) + self.lines.start
        return data, self.lines[~skip]

    def is_rectangle(self, width: int) -> bool:
        if len(self.dividers) != (width - 1) * len(self.ends):
            return False
        if width == 1:
            return True
        first, last = self.dividers[:: width - 1], self.dividers[width - 2 :: width - 1]
        return bool((last < self.ends).all() and (first[1:] > self.ends[:-1]).all())


@dataclass(frozen=True)
class BlockReader:
    source: Source
    dialect: Dialect
    numbers: Sequence[str] = ()  # Columns that come as floats, if they are in plain notation.

    def read(self, data: bytes, line: int, last: bool, columns: Sequence[str] | None) -> Table:
        """The rows of a block that begins at ``line``; ``last`` says that the file ends with it."""
        dialect = self.dialect
        data, western = mend(data)
        notes: list[Remark] = [*dialect.notes, WESTERN_NOTE] if western else [*dialect.notes]
        data = quoting.regular(data, dialect.separator)
        if last:
            data = self._without_footer(data, line, notes)
        data, lines, rectangle = self._rows(data, line, notes)
        wanted = sorted({*dialect.names.indices(columns, self.source.name), *dialect.labels})
        limits.check_cells(len(lines) * len(wanted), limits.WHOLE_CELLS, self.source.name)
        frame = self._cut(data, [dialect.fields[index] for index in wanted], rectangle)
        if frame.height != len(lines):
            raise self._error(line, "the rows from here on cannot be told apart. Check the quotes.")
        loaded = dict(zip(wanted, frame.get_columns(), strict=False))
        places = Places(dialect.unit, lines)
        return Table(
            self.source, dialect.names, loaded, places, dialect.marks, notes, format="text"
        )

    def _rows(
        self, data: bytes, line: int, notes: list[Remark]
    ) -> tuple[bytes, range | Offsets, bool]:
        """The text of the rows to keep, their lines, and whether all rows were equally wide."""
        dialect = self.dialect
        bare = dialect.width == 1 and b'"' not in data and self._delimiter not in data
        if bare and len(data) <= limits.LINE_BYTES:
            return data, range(line, line + quoting.count_lines(data)), True
        block = self._scan(data, line)
        if not isinstance(block.lines, range):
            notes.append(Remark("quoted-lines", "Some quoted values span several lines."))
            if pattern := dialect.row_pattern:
                notes += strays.swallowed_rows(data, block.lines, line, pattern, self.source.name)
        rectangle = block.is_rectangle(dialect.width)
        skip = self._empty_rows(block, notes)
        if not rectangle:
            skip = self._check_widths(block, skip, notes)
        return *block.without(skip), rectangle

    @property
    def _delimiter(self) -> bytes:
        return quoting.delimiter(self.dialect.separator)

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.source.name}, {self.dialect.unit} {line}: {problem}")

    def _scan(self, data: bytes, line: int) -> _Block:
        quotes, line_ends = quoting.find(data, b'"'), quoting.find(data, b"\n")
        ends = quoting.outside(line_ends, quotes)
        if len(quotes) % 2:
            opened = line + int(np.searchsorted(line_ends, ends[-1]) + 1 if len(ends) else 0)
            raise self._error(opened, "a quote is never closed. Close it or remove it.")
        lines: range | Offsets = range(line, line + len(ends))
        if len(ends) < len(line_ends):
            lines = line + np.concatenate([[0], np.searchsorted(line_ends, ends[:-1]) + 1])
        if len(data) > limits.LINE_BYTES:
            lengths = np.diff(ends, prepend=0)
            if lengths.max() > limits.LINE_BYTES:
                raise limits.too_long(self.source.name, lines[int(lengths.argmax())])
        dividers = quoting.outside(quoting.find(data, self._delimiter), quotes)
        return _Block(data, ends, dividers, lines)

    def _without_footer(self, data: bytes, line: int, notes: list[Remark]) -> bytes:
        """The last block, without what follows the data, and with a final line end."""
        dialect = self.dialect
        padding = "" if dialect.keep_empty_end else self._delimiter.decode()
        filled = len(data.rstrip(quoting.filler(padding)))
        end = data.find(b"\n", filled) + 1 if filled else 0
        if filled and not end:
            data = data.removesuffix(b"\x1a") + b"\n"
        elif end < len(data):
            data = data[:end]
        start = quoting.footer_start(data, dialect.separator, quoting.FOOTER_LINES - 2)
        start = quoting.last_row_end(data, self._delimiter.decode(), start)
        if len(data) - start > limits.MIB:
            return data
        footer = footer_of(split_rows(data[start:], dialect.separator), dialect.fields[-1] + 1)
        if len(dialect.fields) == 1:  # Any other word might stand for a failed value.
            footer = footer if all(row.is_comment for row in footer) else []
        if not footer:
            return data
        first = line + quoting.count_lines(data[:start])
        notes.extend(
            Remark(
                "footer",
                f"Skipped below the data: {dialect.unit} {first + row.line} "
                f"({quoted(row.filled[0])}).",
            )
            for row in footer
        )
        kept = b"".join(data[start:].splitlines(keepends=True)[: footer[0].line])
        data = (data[:start] + kept).rstrip(b"\n")
        return data + b"\n" if data else data

    def _empty_rows(self, block: _Block, notes: list[Remark]) -> NDArray[np.bool_]:
        """Which rows hold nothing. In a single column, those are missing values and stay."""
        empty = np.zeros(len(block.ends), bool)
        if len(self.dialect.fields) == 1 or not len(empty):
            return empty
        filler = quoting.filler(self._delimiter.decode()) + b'"'
        is_filler = np.zeros(256, bool)
        is_filler[list(filler)] = True
        codes = np.frombuffer(block.data, np.uint8)
        rows = np.flatnonzero(is_filler[codes[np.maximum(block.ends - 1, 0)]])
        starts, ends = np.where(rows > 0, block.ends[rows - 1] + 1, 0), block.ends[rows]
        for step in range(3):
            still = is_filler[codes[np.minimum(starts + step, ends)]]
            rows, starts, ends = rows[still], starts[still], ends[still]
        short = ends - starts <= 3
        empty[rows[short]] = True
        empty[[row for row in rows[~short] if not block.text(row).strip(filler)]] = True
        if not empty.any():
            return empty
        # A row of separators is a spacer, or a record whose every value failed.
        cells = empty & (np.diff(np.searchsorted(block.dividers, block.ends), prepend=0) > 0)
        if self.dialect.keep_empty_rows:
            empty &= ~cells
        elif cells.any():
            notes += [EMPTY_CELLS_NOTE, _SPACERS]
        if (empty & ~cells).any():
            notes.append(Remark("empty-lines", "Empty lines were skipped."))
        return empty

    def _check_widths(
        self, block: _Block, skip: NDArray[np.bool_], notes: list[Remark]
    ) -> NDArray[np.bool_]:
        """Refuse rows whose values may stand in the wrong column. Comments join those to skip."""
        dialect = self.dialect
        counts = np.diff(np.searchsorted(block.dividers, block.ends), prepend=0) + 1
        odd = ((counts <= dialect.fields[-1]) | (counts > dialect.width)) & ~skip
        for index in map(int, np.flatnonzero(odd)):
            row = split_rows(block.text(index), dialect.separator)[0]
            if row.is_comment:
                skip[index] = True
                notes.append(Remark("comments", "Comment lines among the rows were skipped."))
            elif row.filled and not self._only_padded(row):
                raise self._error(
                    block.lines[index],
                    f"the row has {counts[index]} field{'s' * int(counts[index] > 1)} where "
                    f"{dialect.width} are expected ({quoted(' '.join(row.cells))}). Give every row "
                    "all its fields and quote values that hold the separator, or pass --separator.",
                )
        return skip

    def _only_padded(self, row: Row) -> bool:
        return len(row.cells) > self.dialect.width and not any(row.cells[self.dialect.width :])

    def _cut(self, data: bytes, fields: list[int], rectangle: bool) -> pl.DataFrame:
        separator = self._delimiter.decode()
        names = [str(field) for field in range(self.dialect.width)]
        # Polars takes the width from the first line, and treats some beginnings specially: an
        # empty line, a byte-order mark, the signature of a packed file. A header shields those.
        plain = rectangle and re.match(rb'[0-9a-w"+.-]', data)
        read = partial(
            pl.read_csv,
            data
            if plain
            else separator.join(f'"{name}"' for name in names).encode() + b"\n" + data,
            has_header=not plain,
            separator=separator,
            columns=fields,
            truncate_ragged_lines=True,
        )
        schema, dialect = dict.fromkeys(names, pl.String), self.dialect
        floats = {
            str(dialect.fields[index]): pl.Float64
            for index in dialect.names.indices(self.numbers, self.source.name)
            if dialect.marks[index] in (Mark.POINT, Mark.LIKELY_POINT)
        }
        with suppress(pl.exceptions.ComputeError):
            if floats:
                return read(schema=schema | floats)
        return read(schema=schema)
