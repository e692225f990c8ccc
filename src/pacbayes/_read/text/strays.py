"""Two stray quotes make one value of all the rows between them."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from pacbayes._cells.numerals import is_missing, is_number
from pacbayes._read.options import SPACE, WIDE_SPACE
from pacbayes._read.text.quoting import Offsets
from pacbayes._read.text.rows import Row
from pacbayes._remarks import Sign

_WIDEST = 200  # Beyond so many fields, their count alone is telling.


def row_pattern(rows: Sequence[Row], width: int, separator: str) -> str:
    """A line that has the fields of the first rows, with no prose where they have none."""
    spaces = separator in (SPACE, WIDE_SPACE)
    edge = r"\s" if spaces else rf"\x{ord(separator):02x}"
    fields = []
    for index in range(min(width, _WIDEST)):
        cells = [row.cell(index) for row in rows[:40] if not is_missing(row.cell(index))]
        if cells and all(map(is_number, cells)):
            fields.append(rf"(?:[^{edge}]*[0-9][^{edge}\pL]*|\s*[^{edge}\s]*)")
        elif any(re.search(r"\s", cell) for cell in cells):
            fields.append(".*" if spaces else f"[^{edge}]*")
        else:
            fields.append(rf"\s*[^{edge}\s]*")
    return "^" + (r"\s+" if spaces else edge).join(fields) + ("$" if width <= _WIDEST else "")


def swallowed_rows(
    data: bytes, lines: Offsets, first: int, pattern: str, source: str
) -> list[Sign]:
    """A caution if two lines of one row look like rows. ``lines`` is where each row begins."""
    text = pl.Series([data.decode()]).str.split("\n")[0]
    alike = text.str.replace_all('"', "", literal=True).str.contains(pattern) & (text != "")
    rows = np.searchsorted(lines, first + alike.arg_true().to_numpy().astype(np.intp), "right") - 1
    if not len(twice := rows[1:][np.diff(rows) == 0]):
        return []
    start, stop = np.append(lines, first + len(text) - 1)[twice[0] : twice[0] + 2]
    return [
        Sign(
            "swallowed-rows",
            f"In {source}, quotes make one row of lines {start} to {stop - 1}, which look like "
            "rows of their own. If the quotes are strays, rows were lost and the certificate may "
            "be false: remove them. If not, pass --multiline.",
        )
    ]
