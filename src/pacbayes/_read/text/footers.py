"""Remarks below a table, and totals that lack some of its fields."""

from collections.abc import Sequence

from pacbayes._cells.numerals import is_number
from pacbayes._read.summaries.words import statistic_of
from pacbayes._read.text.rows import Row


def footer_of(last: Sequence[Row], width: int) -> list[Row]:
    """Those of a file's last rows that cannot be data of ``width`` fields."""
    footer: list[Row] = []
    for index in range(len(last) - 1, -1, -1):
        row = last[index]
        if not row.filled:
            continue
        if not (_is_short_summary(row, width) or _is_remark(last, index)):
            break
        footer.insert(0, row)
    return footer


def _is_short_summary(row: Row, width: int) -> bool:
    word, *values = row.filled
    return len(row.cells) < width and bool(statistic_of(word)) and any(map(is_number, values))


def _is_remark(rows: Sequence[Row], index: int) -> bool:
    """A comment, or a sentence that stands alone below an empty row."""
    row = rows[index]
    if len(row.filled) > 1:
        return False
    set_off = index > 0 and not rows[index - 1].filled
    sentence = row.filled[0].count(" ") > 1 or ": " in row.filled[0]
    return row.is_comment or (set_off and sentence and not is_number(row.filled[0]))
