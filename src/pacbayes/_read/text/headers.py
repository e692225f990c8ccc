"""Which of a table's first rows are titles, which holds the names, and where the data begin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from pacbayes._cells.numerals import is_missing, is_number
from pacbayes._errors import InputError
from pacbayes._read.names import quoted
from pacbayes._read.text.rows import Row

_MOST_TITLES = 50
_UNIT = re.compile(
    r"[\[(].{1,20}[\])]|%|-|:?[-=]{3,}:?|°[CF]|[mkc]?[gm]|ms|s|min|h|[kM]?(?:Pa|Wh?)|EUR|USD|[$€£]"
)
_MISTYPED = re.compile(r"(?:\w+\.? |[<>~=]+ ?)?-?[0-9]*[.,][0-9]+\D{0,5}")  # "about 0.25"
_INTEGER = re.compile(r"[+-]?[0-9]+")


@dataclass(frozen=True)
class Top:
    """Indices into the rows: where the names are, if anywhere, and where the data begin."""

    header: int | None
    data: int


@dataclass(frozen=True)
class HeaderSearch:
    """Rows are skipped only above the names. In doubt a row is data, to be refused if it is not."""

    rows: Sequence[Row]
    width: int
    source: str

    def find(self, header: bool | None, titles: bool) -> Top:
        """``header`` is the user's answer, if any; ``titles`` allows rows above it."""
        numeric = self._numeric_columns()
        first = next(index for index, row in enumerate(self.rows) if row.filled)
        if titles:
            first = self._past_titles(first, numeric)
        if header is None:
            header = self._holds_names(first, numeric)
        if header:
            return Top(first, first + 1 + self._holds_units(first + 1, numeric))
        above = self.rows[first - 1] if first else None
        commented = above and above.is_comment and ":" not in "".join(above.cells)
        if above and commented and len(uncommented(above).filled) == self.width:
            return Top(first - 1, first)  # As numpy.savetxt writes its header.
        return Top(None, first)

    def _numeric_columns(self) -> list[int]:
        rows = [row for row in self.rows if row.filled and not row.is_comment]
        rows = rows[min(len(rows) // 2, _MOST_TITLES) :][:100]
        numeric = []
        for index in range(self.width):
            cells = [row.cell(index) for row in rows if not is_missing(row.cell(index))]
            if cells and 2 * sum(map(is_number, cells)) >= len(cells):
                numeric.append(index)
        return numeric

    def _past_titles(self, first: int, numeric: list[int]) -> int:
        """The row of names, or else the first row of data."""
        top = [
            index
            for index, row in enumerate(self.rows)
            if row.filled and not self._is_remark(row, numeric)
        ][:_MOST_TITLES]
        if not top:
            return first
        solid = next((index for index in top if self._is_data(self.rows[index], numeric)), None)
        if solid is None:
            return self._first_full(top)
        above = [index for index in top if index < solid and not self._is_title(index)]
        named = [index for index in above if self._has_words(self.rows[index], numeric)]
        if not named:
            return above[0] if above else solid
        if not self._holds_names(solid, numeric, ask=False) or self._is_full(named[-1]):
            return self._fullest(named)
        return solid

    def _is_remark(self, row: Row, numeric: list[int]) -> bool:
        if self.width > 1 and len(row.filled) == self.width == len(row.cells):
            # "#,name,loss" is a header, and "# 1,0.5" data; "# by: me, today" is neither.
            return row.is_comment and ":" in row.cells[0] and not self._is_data(row, numeric)
        return row.is_comment

    def _is_data(self, row: Row, numeric: list[int]) -> bool:
        """Whether it has a number where numbers belong, and is no "Rows:,500" above the table."""
        if row.cells[0].endswith(":") or len(row.filled) <= min(2, self.width / 2):
            return False
        return any(is_number(row.cell(index)) for index in numeric)

    def _has_words(self, row: Row, numeric: list[int]) -> bool:
        return any(_is_word(row.cell(index)) for index in numeric)

    def _is_full(self, index: int) -> bool:
        return 2 * len(self.rows[index].filled) > self.width

    def _is_title(self, index: int) -> bool:
        """A line of words that lacks the table's separators, or is set off by an empty row."""
        row = self.rows[index]
        set_off = index + 1 < len(self.rows) and not self.rows[index + 1].filled
        lone = len(row.filled) == 1 and _is_word(row.filled[0]) and " " in row.filled[0]
        return lone and self.width > 1 and (set_off or len(row.cells) < self.width)

    def _first_full(self, top: list[int]) -> int:
        most = max(len(self.rows[index].filled) for index in top)
        return next(i for i in top if len(self.rows[i].filled) >= min(most, max(2, most / 2)))

    def _fullest(self, named: list[int]) -> int:
        """Of rows of words, the first that is fullest, looking past titles that are set off."""

        def fullness(index: int) -> tuple[bool, int, bool]:
            row = self.rows[index]
            fits = len(row.cells) <= self.width or len(row.filled) <= self.width
            prose = ":" in row.cells[0] or (self.width == 1 and row.cells[0].count(" ") > 1)
            return fits, min(len(row.filled) + (not row.cells[0]), self.width), not prose

        best = max(map(fullness, named))
        fullest = [index for index in named if fullness(index) == best]
        set_off = [index for index in fullest[1:] if not self.rows[index - 1].filled]
        return set_off[-1] if set_off else fullest[0]

    def _holds_units(self, index: int, numeric: list[int]) -> bool:
        if self.width == 1 or index + 1 >= len(self.rows):
            return False
        row = self.rows[index]
        units = all(_UNIT.fullmatch(cell) and not is_number(cell) for cell in row.filled)
        gaps = 0 < len(row.filled) < self.width  # Dashes in every column are missing values.
        return units and (gaps or self._has_words(row, numeric))

    def _holds_names(self, index: int, numeric: list[int], ask: bool = True) -> bool:
        row = self.rows[index]
        below = [other for other in self.rows[index + 1 :] if other.filled]
        words = sum(_is_word(row.cell(column)) for column in numeric)
        numbers = [column for column in numeric if is_number(row.cell(column))]
        if not numeric or not (words or numbers):
            return not numeric and _unlike_the_rest(row, below)
        if words > len(numbers):
            return not _like_a_failed_row(row, below) or self._ask(row, ask)
        if not words and not _counts_from_zero(row):
            return False
        # Whole numbers above columns of fractions are names, such as years or pandas' 0, 1, 2.
        stands_out = bool(below) and all(
            _INTEGER.fullmatch(row.cell(column))
            and not any(_INTEGER.fullmatch(other.cell(column)) for other in below)
            for column in numbers
        )
        if self.width > 1 and (stands_out or not (words or row.cells[0])):
            return True
        doubtful = words or self.width > 2 or (stands_out and len(below) >= 10)
        return bool(doubtful) and self._ask(row, ask)

    def _ask(self, row: Row, ask: bool) -> bool:
        if ask:
            raise InputError(
                f"{self.source}: the first row, {quoted(', '.join(row.cells))}, could be the "
                "columns' names or data. Pass --header or --no-header."
            )
        return False


def uncommented(row: Row) -> Row:
    first = row.cells[0].lstrip("#").strip() if row.cells[0].startswith("#") else ""
    return Row(row.line, (first, *row.cells[1:]) if first else row.cells[1:])


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_number(cell))


def _like_a_failed_row(row: Row, below: list[Row]) -> bool:
    """Such as "q1,timeout" above "q2,0.5", or "about 0.25" above a column of numbers."""
    if len(row.cells) == 1:
        return bool(_MISTYPED.fullmatch(row.cells[0]))
    shapes = {re.sub("[0-9]+", "0", other.cells[0]) for other in below[:20]}
    shape = re.sub("[0-9]+", "0", row.cells[0])
    return "0" in shape and shape in shapes and _is_word(shape)


def _counts_from_zero(row: Row) -> bool:
    """Whether these are the names that pandas gives by default, perhaps after its index."""
    cells = row.cells if row.cells[0] else row.cells[1:]
    return cells == tuple(map(str, range(len(cells))))


def _unlike_the_rest(row: Row, below: list[Row]) -> bool:
    """For a table of words alone: names differ from each other and do not recur as values."""
    if all(map(is_missing, row.cells)) or len(set(row.filled)) <= len(row.filled) / 2:
        return False
    below = [other for other in below if other.cells != row.cells] if len(row.cells) > 2 else below
    columns = [{other.cell(index).lower() for other in below} for index in range(len(row.cells))]
    recurs = [
        cell.lower() in column for cell, column in zip(row.cells, columns, strict=True) if cell
    ]
    classes = sum(2 * len(column) <= len(below) for column in columns)
    return not any(recurs) or 2 * sum(recurs) < classes
