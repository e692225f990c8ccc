"""How delimited text is laid out: its separator, its titles and its header.

All of that is decided once, from the first rows. Rows are skipped only above the names. In doubt
a row is data, and is refused later if it is not.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pacbayes._cells.numerals import DECIMAL_NAMES, PADDING, is_missing, is_number
from pacbayes._errors import InputError, quoted
from pacbayes._read import limits
from pacbayes._read.source import NO_SEPARATOR, SPACE, WIDE_SPACE, ReadOptions

_SEPARATORS = ("\t", ";", "|", ",", WIDE_SPACE, SPACE)  # In order of preference.
_MOST_CELLS = 30_000
_MOST_TITLES = 50
_UNIT = re.compile(
    r"[\[(].{1,20}[\])]|%|-|:?[-=]{3,}:?|°[CF]|[mkc]?[gm]|ms|s|min|h|[kM]?(?:Pa|Wh?)|EUR|USD|[$€£]"
)
_MISTYPED = re.compile(r"(?:\w+\.? |[<>~=]+ ?)?-?[0-9]*[.,][0-9]+\D{0,5}")  # "about 0.25"
_INTEGER = re.compile(r"[+-]?[0-9]+")


@dataclass(frozen=True)
class Row:
    """One row's cells, without the spaces around them. Its ``line`` is counted from 0."""

    line: int
    cells: tuple[str, ...]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        """Whether it is such as "# exported today" or a code fence, and not "#N/A" or "#12"."""
        first = self.cells[0]
        if first.startswith("#") and len(self.cells) == 1 and not first.isupper():
            return not first[1:2].isdigit()
        return first.startswith(("# ", "##", "```", "// ")) or first == "#"

    @property
    def uncommented(self) -> "Row":
        first = self.cells[0].lstrip("#").strip() if self.cells[0].startswith("#") else ""
        return Row(self.line, (first, *self.cells[1:]) if first else self.cells[1:])

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def split_rows(data: bytes, delimiter: bytes, most: int = 1000) -> list[Row]:
    """The first rows of standard CSV. One that is too wide stops just past the column limit."""
    edge = re.escape(delimiter.decode())
    fields = rf'(?:"((?:[^"]++|"")*+)"|([^{edge}\n]*+))({edge}|\n|\Z)'
    rows, cells, start, line, total = list[Row](), list[str](), 0, 0, 0
    for field in re.finditer(fields, data.decode()):
        inside, bare, end = field.groups()
        if not (field[0] or cells):
            break
        line += field[0].count("\n")
        cells.append((bare if inside is None else inside.replace('""', '"')).strip(PADDING))
        if end in ("\n", "") or len(cells) > limits.COLUMNS:
            rows.append(Row(start, tuple(cells)))
            enough = (total := total + len(cells)) > _MOST_CELLS and len(rows) >= 40
            if enough or len(rows) >= most or len(cells) > limits.COLUMNS:
                break
            start, cells = line, []
    return rows


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields; of several, the one seen last."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def substantial(rows: Sequence[Row]) -> list[Row]:
    """The rows that are neither empty nor comments, or else the comments."""
    filled = [row for row in rows if row.filled]
    return [row for row in filled if not row.is_comment] or filled


def detect_separator(split: Callable[[str], list[Row]], decimal: str | None, source: str) -> str:
    """The separator that gives the most regular table. ``split`` gives the first rows under one."""
    lines = [row.cells[0] for row in substantial(split(NO_SEPARATOR))]
    if _decimal_commas_only(lines, decimal, source):
        return NO_SEPARATOR
    scores = {}
    for separator in _SEPARATORS:
        rows = substantial(split(separator))
        if rows and len(rows[-1].cells) > limits.COLUMNS and separator.strip(" "):
            return separator  # The caller refuses it.
        width = usual_width(rows) if rows else 1
        if width == 1 or (separator == SPACE and _is_prose(rows)):
            continue
        regular = [row for row in rows if len(row.cells) == width]
        cells = [cell for row in regular[-10:] for cell in row.filled[:200]]
        words = [cell for cell in cells if _is_word(cell)]
        # Text is full of spaces, so they need more to win.
        unsplit = not separator.strip(" ") and any(re.search("[,;|]", word) for word in words)
        scores[separator] = len(regular) / len(rows) - unsplit / 2, -len(words) / len(cells)
    return max(scores, key=scores.__getitem__, default=NO_SEPARATOR)


def _is_prose(rows: list[Row]) -> bool:
    """Whether spaces would cut up a lone column of "12 %", or one of words."""
    wordy = not any(is_number(cell) for row in rows for cell in row.cells)
    return "%" in rows[-1].cells[1:] or (wordy and len({len(row.cells) for row in rows}) > 1)


def _decimal_commas_only(lines: list[str], decimal: str | None, source: str) -> bool:
    """Whether lines such as 0,25 are one column of numbers rather than two."""
    first = next((i for i, line in enumerate(lines) if is_number(line)), len(lines))
    heading, values = lines[:first], [line for line in lines[first:] if not is_missing(line)]
    numbers = list(filter(is_number, values))
    pairs = [line.split(",") for line in numbers if "," in line]
    if not pairs or len(numbers) < 0.8 * len(values):
        return False
    if heading or decimal is not None:
        return "," not in heading[-1] if heading else DECIMAL_NAMES[str(decimal)] == ","
    if any(len(pair) != 2 or not all(pair) or "." in "".join(pair) for pair in pairs):
        return False
    if len(pairs) < len(numbers) or any(re.match("0[0-9]", right) for _, right in pairs):
        return True
    # A running number beside a value, or classes beside their predictions, are two columns.
    left, right = zip(*pairs, strict=True)
    counts = any(left == tuple(map(str, range(start, start + len(left)))) for start in (0, 1))
    agree = 2 * sum(a == b for a, b in pairs) >= len(pairs)
    if (counts and len(pairs) > 3) or agree or {*left, *right} <= {"0", "1", "-1"}:
        return False
    raise InputError(
        f"{source}: a line such as {','.join(pairs[0])!r} could be one number with a decimal "
        "comma, or two columns. Pass --decimal , for the first or --separator , for the second."
    )


class HeaderSearch:
    """The search of a table's first rows, as if the empty columns at either side were not there."""

    def __init__(self, rows: Sequence[Row], width: int) -> None:
        used = [index for row in rows for index, cell in enumerate(row.cells[:width]) if cell]
        left, right = min(used, default=0), max(used, default=width - 1) + 1
        self.rows = [Row(r.line, r.cells[left:right] + r.cells[width:] or ("",)) for r in rows]
        self.width = right - left
        body = [row for row in self.rows if row.filled and not row.is_comment]
        body = body[min(len(body) // 2, _MOST_TITLES) :][:100]
        self.numeric = []  # The columns that mostly hold numbers.
        for index in range(self.width):
            cells = [row.cell(index) for row in body if not is_missing(row.cell(index))]
            if cells and 2 * sum(map(is_number, cells)) >= len(cells):
                self.numeric.append(index)

    def find(self, options: ReadOptions, source: str) -> tuple[int | None, int]:
        """The index of the row of names, if there is one, and that of the first row of data."""
        first = next(index for index, row in enumerate(self.rows) if row.filled)
        first = self._past_titles(first) if options.skip_rows is None else first
        header = self._holds_names(first) if options.header is None else options.header
        if header is None:
            raise InputError(
                f"{source}: the first row, {quoted(', '.join(self.rows[first].cells))}, could be "
                "the columns' names or data. Pass --header or --no-header."
            )
        if header:
            return first, first + 1 + self._holds_units(first + 1)
        above = self.rows[first - 1]
        commented = first and above.is_comment and ":" not in "".join(above.cells)
        if commented and len(above.uncommented.filled) == self.width:
            return first - 1, first  # As numpy.savetxt writes its header.
        return None, first

    def _past_titles(self, first: int) -> int:
        """The row of names, or else the first row of data."""
        top = [i for i, row in enumerate(self.rows) if row.filled and not self._is_remark(row)]
        sizes = {index: len(self.rows[index].filled) for index in top[:_MOST_TITLES]}
        solid = next((index for index in sizes if self._is_data(self.rows[index])), None)
        if solid is None:
            most = max(sizes.values(), default=0)
            return next((i for i in sizes if sizes[i] >= min(most, max(2, most / 2))), first)
        above = [index for index in sizes if index < solid and not self._is_title(index)]
        named = [index for index in above if self._words(self.rows[index])]
        if not named:
            return above[0] if above else solid
        if self._holds_names(solid) and 2 * sizes[named[-1]] <= self.width:
            return solid
        # Of rows of words, the first that is fullest, looking past titles that are set off.
        best = max(map(self._fullness, named))
        fullest = [index for index in named if self._fullness(index) == best]
        set_off = [index for index in fullest[1:] if not self.rows[index - 1].filled]
        return set_off[-1] if set_off else fullest[0]

    def _words(self, row: Row) -> int:
        """How many words it has where numbers belong."""
        return sum(_is_word(row.cell(index)) for index in self.numeric)

    def _is_remark(self, row: Row) -> bool:
        if self.width > 1 and len(row.filled) == self.width == len(row.cells):
            # "#,name,loss" is a header, and "# 1,0.5" data; "# by: me, today" is neither.
            return row.is_comment and ":" in row.cells[0] and not self._is_data(row)
        return row.is_comment

    def _is_data(self, row: Row) -> bool:
        """Whether it has a number where numbers belong, and is no "Rows:,500" above the table."""
        detail = row.cells[0].endswith(":") or len(row.filled) <= min(2, self.width / 2)
        return not detail and any(is_number(row.cell(index)) for index in self.numeric)

    def _is_title(self, index: int) -> bool:
        """Whether it is words that lack the table's separators, or are set off by an empty row."""
        row = self.rows[index]
        set_off = index + 1 < len(self.rows) and not self.rows[index + 1].filled
        lone = len(row.filled) == 1 and _is_word(row.filled[0]) and " " in row.filled[0]
        return lone and self.width > 1 and (set_off or len(row.cells) < self.width)

    def _fullness(self, index: int) -> tuple[bool, int, bool]:
        row = self.rows[index]
        prose = ":" in row.cells[0] or (self.width == 1 and row.cells[0].count(" ") > 1)
        size = len(row.filled)
        return size <= self.width, min(size + (not row.cells[0]), self.width), not prose

    def _holds_units(self, index: int) -> bool:
        if self.width == 1 or index + 1 >= len(self.rows):
            return False
        row = self.rows[index]
        units = all(_UNIT.fullmatch(cell) and not is_number(cell) for cell in row.filled)
        gaps = 0 < len(row.filled) < self.width  # Dashes in every column are missing values.
        return units and (gaps or self._words(row) > 0)

    def _holds_names(self, index: int) -> bool | None:
        """Whether a row is the header. None says that it could be either."""
        row, words = self.rows[index], self._words(self.rows[index])
        below = [other for other in self.rows[index + 1 :] if other.filled]
        numbers = [column for column in self.numeric if is_number(row.cell(column))]
        if not (words or numbers):
            # pandas leaves its index unnamed, whose whole numbers never repeat.
            columns = ([other.cell(at) for other in below] for at in self.numeric)
            indexes = all(len({*filter(str.isdigit, cells)}) == len(cells) > 2 for cells in columns)
            unnamed = not any(row.cell(at) for at in self.numeric)
            return indexes and unnamed and _unlike_the_rest(row, below)
        if words > len(numbers):
            return None if _like_a_failed_row(row, below) else True
        cells = row.cells if row.cells[0] else row.cells[1:]
        if not words and cells != tuple(map(str, range(len(cells)))):  # As pandas names columns.
            return False
        # Whole numbers above columns of fractions are names, such as years.
        stands_out = bool(below) and all(
            _INTEGER.fullmatch(row.cell(column))
            and not any(_INTEGER.fullmatch(other.cell(column)) for other in below)
            for column in numbers
        )
        if self.width > 1 and (stands_out or not (words or row.cells[0])):
            return True
        return None if words or self.width > 2 or (stands_out and len(below) >= 10) else False


def _is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_number(cell))


def _like_a_failed_row(row: Row, below: list[Row]) -> bool:
    """Whether it is such as "q1,timeout" above "q2,0.5", or "about 0.25" above numbers."""
    if len(row.cells) == 1:
        return bool(_MISTYPED.fullmatch(row.cells[0]))
    shape, *others = (re.sub("[0-9]+", "0", other.cells[0]) for other in [row, *below[:20]])
    return "0" in shape and shape in others and _is_word(shape)


def _unlike_the_rest(row: Row, below: list[Row]) -> bool:
    """For a table of words alone: names differ from each other and do not recur as values."""
    if all(map(is_missing, row.cells)) or len(set(row.filled)) <= len(row.filled) / 2:
        return False
    below = [other for other in below if other.cells != row.cells] if len(row.cells) > 2 else below
    columns = [{other.cell(index).lower() for other in below} for index in range(len(row.cells))]
    recurring = sum(bool(cell) and cell.lower() in columns[i] for i, cell in enumerate(row.cells))
    return not recurring or 2 * recurring < sum(2 * len(c) <= len(below) for c in columns)
