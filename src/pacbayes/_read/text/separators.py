"""Which character separates the columns."""

import re
from collections import Counter
from collections.abc import Sequence

from pacbayes._cells.numerals import DECIMAL_NAMES, is_missing, is_number
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.options import SEPARATOR_NAMES, SPACE, WIDE_SPACE
from pacbayes._read.text import quoting
from pacbayes._read.text.rows import Row, split_rows

NONE = SEPARATOR_NAMES["none"]
_CANDIDATES = ("\t", ";", "|", ",", WIDE_SPACE, SPACE)  # In order of preference.
_SAMPLE_ROWS = 100


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest number of fields; of several, the one seen last."""
    return Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]


def detect_separator(head: bytes, decimal: str | None, source: str) -> str:
    """The separator that gives the most regular table, or NONE for a single column."""
    head = head[: head.find(b"\n", 2**17) + 1 or None]
    lines = [row.cells[0] for row in _sample(head, NONE)]
    if _decimal_commas_only(lines, decimal, source):
        return NONE
    scores = {}
    for separator in _CANDIDATES:
        rows = _sample(head, separator) if separator.encode() in head else []
        if rows and len(rows[-1].cells) > limits.COLUMNS and len(separator.strip(" ")) == 1:
            return separator  # The caller refuses it.
        if rows and usual_width(rows) > 1 and not _cuts_values(rows, separator):
            scores[separator] = _score(rows, separator)
    return max(scores, key=scores.__getitem__, default=NONE)


def _sample(head: bytes, separator: str) -> list[Row]:
    rows = split_rows(quoting.regular(head, separator), separator, _SAMPLE_ROWS)
    rows = [row for row in rows if row.filled]
    return [row for row in rows if not row.is_comment] or rows


def _score(rows: list[Row], separator: str) -> tuple[float, float]:
    """The share of rows of the usual width, then the share of numbers among their cells."""
    width = usual_width(rows)
    regular = [row for row in rows if len(row.cells) == width]
    cells = [cell for row in regular[-10:] for cell in row.filled[:200]]
    numeric = sum(is_number(cell) or is_missing(cell) for cell in cells) / len(cells)
    if separator in (SPACE, WIDE_SPACE):  # Text is full of spaces, so they need more to win.
        return len(regular) / len(rows) - (0.5 if _holds_separators(cells) else 0), numeric
    return len(regular) / len(rows), numeric


def _holds_separators(cells: list[str]) -> bool:
    return any(re.search("[,;|]", cell) and not is_number(cell) for cell in cells)


def _cuts_values(rows: list[Row], separator: str) -> bool:
    """Whether spaces would cut up a lone column of "12 %", or one of words."""
    if separator != SPACE:
        return False
    if "%" in rows[-1].cells[1:]:
        return True
    wordy = not any(is_number(cell) for row in rows for cell in row.cells)
    return wordy and len({len(row.cells) for row in rows}) > 1


def _decimal_commas_only(lines: list[str], decimal: str | None, source: str) -> bool:
    """Whether lines such as 0,25 are one column of numbers rather than two."""
    first = next((i for i, line in enumerate(lines) if is_number(line)), len(lines))
    heading, values = lines[:first], [line for line in lines[first:] if not is_missing(line)]
    pairs = [line.split(",") for line in values if "," in line and is_number(line)]
    if not pairs or sum(map(is_number, values)) < 0.8 * len(values):
        return False
    if heading:
        return "," not in heading[-1]
    if decimal is not None:
        return DECIMAL_NAMES[decimal] == ","
    if any(len(pair) != 2 or not all(pair) or "." in "".join(pair) for pair in pairs):
        return False
    if len(pairs) < sum(map(is_number, values)) or any(re.match("0[0-9]", b) for _, b in pairs):
        return True
    if _plainly_two_columns(pairs):
        return False
    raise InputError(
        f"{source}: a line such as {','.join(pairs[0])!r} could be one number with a decimal "
        "comma, or two columns. Pass --decimal , for the first or --separator , for the second."
    )


def _plainly_two_columns(pairs: list[list[str]]) -> bool:
    """Classes beside their predictions, or a running number beside a value."""
    left, right = zip(*pairs, strict=True)
    counts = any(left == tuple(map(str, range(start, start + len(left)))) for start in (0, 1))
    agree = 2 * sum(a == b for a, b in pairs) >= len(pairs)
    return (counts and len(pairs) > 3) or agree or {*left, *right} <= {"0", "1", "-1"}
