"""Reading a raw cell as a number, a date or a word, whatever the other cells hold."""

from dataclasses import dataclass

import polars as pl

from pacbayes._cells import dates, numerals
from pacbayes._cells.labels import canonical
from pacbayes._cells.numerals import PADDING, Mark

_ROWS, _EXAMINED = 10_000, 200  # A column's notation is taken from so many cells among those rows.


@dataclass(frozen=True)
class Notation:
    """How to read a cell that could mean two things, such as 1,234 or 01/02/2024.

    Any other cell has its one meaning. Model files store a notation, so the meanings must stay.
    """

    decimal: str = "."
    day_first: bool = False

    def numbers(self, cells: pl.Series) -> pl.Series:
        """Floats, with NaN for a gap or a word for one, and null for any other text."""
        if cells.dtype in (pl.Duration, pl.Time):
            cells = cells.cast(pl.Duration("us")).to_physical()
        if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
            return cells.cast(pl.Float64).fill_null(float("nan"))
        text = cells.cast(pl.String)
        values = numerals.parse(text, Mark(self.decimal))[0]
        if values.has_nulls():
            other = Mark.COMMA if self.decimal == "." else Mark.POINT
            values = values.fill_null(numerals.parse(text, other)[0])
        return values

    def dates(self, cells: pl.Series) -> pl.Series:
        """Times without a zone, and null for whatever is not a date."""
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.cast(pl.Datetime("us"))
        return dates.parse_each(cells.cast(pl.String).str.strip_chars(PADDING), self.day_first)

    def words(self, cells: pl.Series) -> pl.Series:
        """One spelling for each value, whether it comes as text or typed, and null for a gap."""
        text = cells.cast(pl.String)
        distinct = text.drop_nulls().unique()
        mark = Mark(self.decimal) if cells.dtype == pl.String else Mark.POINT
        spelled = canonical(distinct, mark).replace({"true": "1", "false": "0"})
        return text.replace_strict(distinct, spelled, default=None, return_dtype=pl.String)


def shown_notation(table: pl.DataFrame, usual: Notation) -> list[Notation]:
    """Each column's notation: its own, else the decimal mark of the others, else the usual one."""
    samples = [_sample(column) for column in table]
    marks = numerals.decimal_marks([cells.to_list() for cells in samples], None)
    orders = [dates.shown_order(cells) for cells in samples]
    return [
        Notation(
            mark.value if mark in (Mark.POINT, Mark.COMMA) else usual.decimal,
            usual.day_first if order is None else order,
        )
        for mark, order in zip(marks, orders, strict=True)
    ]


def _sample(column: pl.Series) -> pl.Series:
    """Of the cells that can show something: those with a sign between digits."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(dtype=pl.String)
    text = column.gather_every(len(column) // _ROWS + 1).cast(pl.String)
    telling = text.filter(text.str.contains(r"[.,]\d|\d[-/]\d")).unique(maintain_order=True)
    return telling.gather_every(len(telling) // _EXAMINED + 1).str.strip_chars(PADDING)
