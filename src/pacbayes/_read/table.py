"""Rows from a file, with columns that take their type when they are asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from pacbayes._cells import numerals
from pacbayes._cells.dates import parse_dates, shown_order
from pacbayes._cells.numerals import Mark
from pacbayes._data.labels import Labels
from pacbayes._errors import InputError
from pacbayes._read.labels import check_classes, coded, respelled, undressed
from pacbayes._read.names import Names, quoted
from pacbayes._read.numbers import NumberColumn
from pacbayes._read.source import Source
from pacbayes._remarks import Remark, Sign

if TYPE_CHECKING:
    from pacbayes._read.logs.facts import EvalLog


@dataclass(frozen=True)
class Habits:
    """A column's decimal mark, and whether its dates begin with the day. None is unknown."""

    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Places:
    """Where each row stands in its file, such as line 12 or sample 'q7'."""

    unit: str
    values: range | NDArray[np.intp] | Sequence[str]

    def take(self, rows: NDArray[np.intp]) -> "Places":
        if isinstance(self.values, range):
            return Places(self.unit, self.values.start + self.values.step * rows)
        if isinstance(self.values, np.ndarray):
            return Places(self.unit, self.values[rows])
        return Places(self.unit, [self.values[row] for row in rows])


@dataclass(frozen=True, eq=False)
class Table:
    """A file's rows, or one chunk of them. Methods take a column as ``resolve`` does."""

    source: Source
    header: Names
    columns: Mapping[int, pl.Series] = field(repr=False)  # A chunk holds only those asked for.
    places: Places = field(repr=False)
    marks: tuple[Mark, ...] = field(repr=False)
    remarks: list[Remark] = field(default_factory=list)
    log: "EvalLog | None" = None
    day_first: bool | None = None
    na_is_label: bool = False
    format: str = ""  # "text", "workbook", "Parquet" or "array", if it is one of these.
    joined: tuple[Source, ...] = ()

    def __len__(self) -> int:
        return len(self.places.values)

    @property
    def names(self) -> tuple[str, ...]:
        """Unique names. A column that has none is called "column 3"."""
        return self.header.unique

    @property
    def has_header(self) -> bool:
        return self.header.has_header

    @property
    def sha256(self) -> str:
        """Of the whole file's raw bytes."""
        return self.source.sha256

    @property
    def sources(self) -> tuple[Source, ...]:
        """The files that the rows come from: several, if a folder or a pattern was read whole."""
        return self.joined or (self.source,)

    @property
    def missing(self) -> frozenset[str]:
        """The text that is no class or group. For a feature it is always all of ``MISSING``."""
        return numerals.NO_VALUE if self.na_is_label else numerals.MISSING

    @property
    def notes(self) -> tuple[Remark, ...]:
        """What was skipped or interpreted, in the columns read so far too.

        A note's wording does not depend on the chunk, so the notes of chunks merge as a set.
        """
        return tuple(note for note in dict.fromkeys(self.remarks) if not isinstance(note, Sign))

    @property
    def signs(self) -> tuple[Sign, ...]:
        """What the file shows that would make a claim about it false."""
        return tuple(sign for sign in dict.fromkeys(self.remarks) if isinstance(sign, Sign))

    def resolve(self, col: str) -> str:
        """The name meant: exact, else ignoring case and stray spaces, else a number from 1."""
        return self.names[self.header.index(col, self.source.name)]

    def head(self, rows: int) -> "Table":
        """The leading rows."""
        columns = {index: column.head(rows) for index, column in self.columns.items()}
        places = Places(self.places.unit, self.places.values[:rows])
        return replace(self, columns=columns, places=places)

    def take(self, rows: ArrayLike) -> "Table":
        """The rows that a Boolean mask or indices select. They keep their places and notes."""
        chosen = np.asarray(rows)
        indices = np.arange(len(self))[chosen if chosen.size else []]
        columns = {index: column.gather(indices) for index, column in self.columns.items()}
        return replace(self, columns=columns, places=self.places.take(indices))

    def where(self, row_index: int) -> str:
        return f"{self.places.unit} {self.places.values[row_index]}"

    def cell(self, row_index: int, name: str) -> str:
        """The file, the row and the column, for a message."""
        place = f"{self.source.name}, {self.where(row_index)}, column {name!r}"
        column, mark = self._column(name)
        cell = str(column[int(row_index)]).strip()
        if column.dtype == pl.String and cell in self.missing - numerals.NO_VALUE:
            wordy = numerals.parse(column, mark)[0].has_nulls() and not self.is_binary(name)
            place += f" (if {cell!r} is a label there, pass --na-is-label)" if wordy else ""
        return place

    def is_binary(self, name: str) -> bool:
        """Whether the column is 0 or 1 by definition: Boolean, or words such as yes and no."""
        column, _ = self._column(name)
        return column.dtype == pl.Boolean or bool(self._numbers(name).answers)

    def numbers(
        self,
        name: str,
        high: float = 1.0,
        low: float | None = None,
        *,
        is_loss: bool = False,
        words: bool = True,
    ) -> NDArray[np.float64]:
        """Floats, with NaN where a value is missing. Other text is refused by row.

        ``high`` is the top of their declared range, which shows how the user reads a percentage.
        With ``low`` too, a value that is outside only as a limit's float32 rounding becomes that
        limit. Leave it out when clipping, since such values count as clipped.
        ``is_loss`` refuses words such as pass and fail, for which 1 is the better value, and
        ``words=False`` all such words, as a model that was trained on numbers must.
        """
        return self._numbers(name).array(high, low, is_loss, words)

    def labels(self, name: str) -> NDArray[Any]:
        """Classes or groups as an object array of canonical text, with None where missing."""
        labels = self.coded(name)
        return np.append(labels.names, np.array([None]))[labels.codes]

    def coded(self, name: str, *, classes: bool = False) -> Labels:
        """The same labels as a number for each row. Among ``classes``, true is 1 and false 0."""
        return coded(self, *self._column(name), classes)

    def series(self, name: str) -> pl.Series:
        """The column as it is stored, whatever its type."""
        index = self.header.index(name, self.source.name)
        return self.columns[index].alias(self.names[index])

    def precision(self, name: str) -> type[np.floating]:
        """The type of float in which the file stores the column."""
        narrow: dict[str, type[np.floating]] = {"Float16": np.float16, "Float32": np.float32}
        return narrow.get(str(self.series(name).dtype), np.float64)

    def classes(self, name: str) -> NDArray[Any]:
        """`labels` for a column in which two codes, such as 3.1 and 3.10, must not merge."""
        check_classes(self, *self._column(name))
        return self.labels(name)

    def habits(self, name: str) -> Habits:
        """How the column writes numbers and dates, as far as it shows."""
        column, mark = self._column(name)
        if column.dtype != pl.String:
            return Habits()
        day_first = self.day_first
        if day_first is None:
            day_first = shown_order(respelled(column, mark))
        return Habits(mark.value if mark in (Mark.POINT, Mark.COMMA) else None, day_first)

    def assuming(self, name: str, habits: Habits) -> "Table":
        """The table with another file's habits, where this column does not show its own."""
        index, own, marks = (
            self.header.index(name, self.source.name),
            self.habits(name),
            list(self.marks),
        )
        if own.decimal is None and habits.decimal is not None:
            marks[index] = Mark(habits.decimal)
        day_first = habits.day_first if own.day_first is None else own.day_first
        return replace(self, marks=tuple(marks), day_first=day_first)

    def typed(self, name: str) -> pl.Series:
        """Float64 if every value is a number, else Datetime, else String; null where missing."""
        column, mark = self._column(name)
        if column.dtype in (pl.Date, pl.Datetime):
            return column.dt.epoch("us").cast(pl.Datetime("us"))
        numbers = NumberColumn(self, column, mark)
        values, _ = numbers.parse()
        if not values.has_nulls():
            return values.fill_nan(None)
        rows = values.is_null().arg_true()
        if all(map(numerals.is_number, column.gather(rows).cast(pl.String).str.strip_chars())):
            raise numbers.not_a_number(rows[0])
        text = respelled(column, mark)
        if (dates := parse_dates(text, self.day_first, self.source.name)) is not None:
            return dates
        if 10 * len(rows) <= values.is_finite().sum():
            self.note(
                "text-among-numbers",
                f"Column {column.name!r} is mostly numbers. Its text, such as "
                f"{quoted(column[rows[0]])} at {self.where(rows[0])}, counts as gaps.",
            )
        return undressed(text, values)

    def text(self, name: str) -> pl.Series:
        """The String column that `typed` gives for mixed values, whatever these values are."""
        column, mark = self._column(name)
        return undressed(respelled(column, mark), numerals.parse(column.cast(pl.String), mark)[0])

    def _column(self, name: str) -> tuple[pl.Series, Mark]:
        index = self.header.index(name, self.source.name)
        column = self.columns[index].alias(self.names[index])
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
            kind = "bytes or decimals of over 38 digits" if column.dtype == pl.Binary else ""
            raise InputError(
                f"{self.source.name}: column {column.name!r} holds {kind or column.dtype}, which "
                "cannot be used. Save one float or word for each row, or leave the column out."
            )
        if column.dtype in (pl.Categorical, pl.Enum):
            column = column.cast(pl.String)
        if column.dtype == pl.Duration:
            column = column.dt.total_microseconds() / 1e6
            self.note("durations", f"Durations in column {column.name!r} were read as seconds.")
        return column, self.marks[index] if column.dtype == pl.String else Mark.POINT

    def _numbers(self, name: str) -> NumberColumn:
        return NumberColumn(self, *self._column(name))

    def note(self, code: str, text: str) -> None:
        self.remarks.append(Remark(code, text))


def table_of(
    source: Source, header: Names, columns: Sequence[pl.Series], places: Places, decimal: str | None
) -> Table:
    """A table of columns that arrive with types of their own."""
    marks = marks_of(columns, decimal)
    return Table(source, header, dict(enumerate(columns)), places, marks)


def marks_of(columns: Sequence[pl.Series], decimal: str | None) -> tuple[Mark, ...]:
    samples = [
        column.alias("").head(1000).drop_nulls().to_list() if column.dtype == pl.String else []
        for column in columns
    ]
    return numerals.decimal_marks(samples, decimal)
