"""Rows from a file, with columns that take their type when they are asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from pacbayes._cells import numerals
from pacbayes._cells.dates import parse_dates, shown_order
from pacbayes._cells.numerals import PADDING, Mark, canonical
from pacbayes._data.labels import Labels
from pacbayes._errors import InputError, quoted
from pacbayes._numerics import Floats, Ints
from pacbayes._read import limits
from pacbayes._read.names import Names, fold
from pacbayes._read.source import Source, refusing
from pacbayes._remarks import Remark, Sign

if TYPE_CHECKING:
    from pacbayes._read.logs import Log

_MOST_AS_A_FRACTION = 10  # A range that runs past 1000% was meant in percentage points.


@dataclass(frozen=True)
class Habits:
    """A column's decimal mark, and whether its dates begin with the day. None is unknown."""

    decimal: str | None = None
    day_first: bool | None = None


@dataclass(frozen=True)
class Places:
    """Where each row stands in its file, such as line 12 or sample 'q7'."""

    unit: str
    values: range | NDArray[Any]

    def take(self, rows: Ints) -> "Places":
        if isinstance(self.values, range):
            return Places(self.unit, self.values.start + rows)
        return Places(self.unit, self.values[rows])


@dataclass(frozen=True, eq=False)
class Table:
    """A file's rows, or one chunk of them. Methods take a column as ``resolve`` does."""

    source: Source
    header: Names
    columns: Mapping[int, pl.Series] = field(repr=False)  # A chunk holds only those asked for.
    places: Places = field(repr=False)
    marks: tuple[Mark, ...] = field(repr=False)
    remarks: list[Remark] = field(default_factory=list)
    log: "Log | None" = None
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
        """The hash of the whole file's raw bytes."""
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

        Notes are stored with results, so they quote no cell. Their wording does not depend on the
        chunk, so the notes of chunks merge as a set.
        """
        return tuple(note for note in dict.fromkeys(self.remarks) if not isinstance(note, Sign))

    @property
    def signs(self) -> tuple[Sign, ...]:
        """What the file shows that would make a claim about it false."""
        return tuple(sign for sign in dict.fromkeys(self.remarks) if isinstance(sign, Sign))

    def note(self, code: str, text: str) -> None:
        self.remarks.append(Remark(code, text))

    def resolve(self, col: str) -> str:
        """The name meant: exact, else ignoring case and stray spaces, else a number from 1."""
        return self.names[self._index(col)]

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

    def series(self, name: str) -> pl.Series:
        """The column as it is stored, whatever its type."""
        return self.columns[index := self._index(name)].alias(self.names[index])

    def precision(self, name: str) -> type[np.floating]:
        """The type of float in which the file stores the column."""
        narrow: dict[str, type[np.floating]] = {"Float16": np.float16, "Float32": np.float32}
        return narrow.get(str(self.series(name).dtype), np.float64)

    def is_binary(self, name: str) -> bool:
        """Whether the column is 0 or 1 by definition: Boolean, or words such as yes and no."""
        column, _ = self._column(name)
        return column.dtype == pl.Boolean or bool(_answers(column))

    def numbers(
        self,
        name: str,
        high: float = 1.0,
        low: float | None = None,
        *,
        is_loss: bool = False,
        words: bool = True,
    ) -> Floats:
        """Floats, with NaN where a value is missing. Other text is refused by row.

        ``high`` is the top of their declared range, which shows how the user reads a percentage.
        With ``low`` too, a value that is outside only as a limit's float32 rounding becomes that
        limit. Leave it out when clipping, since such values count as clipped.
        ``is_loss`` refuses words such as pass and fail, for which 1 is the better value, and
        ``words=False`` all such words, as a model that was trained on numbers must.
        """
        column, mark = self._column(name)
        values, percent = self._parsed(column, mark)
        if values.has_nulls() and words and (answers := _answers(column)):
            if is_loss and (verdicts := answers & numerals.VERDICTS):
                raise InputError(
                    f"{self.source.name}: column {column.name!r} holds words such as "
                    f"{min(verdicts)!r}, for which 1 is better. Give it as --score-column."
                )
            text = "words such as yes and pass were read as 1, and no and fail as 0"
            self.note("yes-no", f"In column {column.name!r}, {text}.")
            values = values.fill_null(numerals.parse_answers(column))
        if values.has_nulls():
            raise self._not_a_number(column, values.is_null().arg_true()[0])
        if percent:
            self._check_percentages(column, values, high)
        numbers = values.to_numpy(writable=True)
        for limit in () if low is None else (low, high):
            with np.errstate(over="ignore"):
                rounded = float(np.float32(limit))
            if np.isfinite(rounded) and not (low or 0) <= rounded <= high:
                numbers[numbers == rounded] = limit
        return numbers

    def coded(self, name: str, *, classes: bool = False) -> Labels:
        """Classes or groups in their canonical spelling, as a number for each row.

        Among ``classes``, true is "1" and false "0", and two codes that are one number, such as
        3.1 and 3.10, are refused.
        """
        column, mark = self._column(name)
        cells, is_text = column.drop_nulls().unique().sort(), column.dtype == pl.String
        text = _respelled(cells, mark, self.missing if is_text else numerals.MISSING)
        names = text.drop_nulls().unique(maintain_order=True)
        if is_text and cells.filter(text.is_not_null()).str.strip_chars().n_unique() > len(names):
            ways = "spells one value in several ways, such as 1.1 and 1.10"
            self.note("label-spellings", f"Column {cells.name!r} {ways}. They count as one label.")
        if is_text and not self.na_is_label and (cells == "NA").any():
            words = f"'NA' in column {cells.name!r} counts as missing; see --na-is-label."
            self.note("na-missing", words)
        if classes:
            self._check_classes(cells, mark)
            text = text.replace({"true": "1", "false": "0"})
            names = text.drop_nulls().unique(maintain_order=True)
        codes = np.append(_positions(text, names), -1)[_positions(column, cells)]
        return Labels(codes, names.to_numpy().astype(object))

    def labels(self, name: str) -> NDArray[Any]:
        """The labels of `coded` as an object array of text, with None where missing."""
        return self.coded(name).array()

    def classes(self, name: str) -> NDArray[Any]:
        """`labels` for a column in which two codes, such as 3.1 and 3.10, must not merge."""
        self._check_classes(*self._column(name))
        return self.labels(name)

    def assuming(self, name: str, habits: Habits) -> "Table":
        """The table with another file's habits, where this column does not show its own."""
        (column, mark), marks = self._column(name), list(self.marks)
        if column.dtype != pl.String:
            return replace(self, day_first=habits.day_first)
        if mark not in (Mark.POINT, Mark.COMMA) and habits.decimal is not None:
            marks[self._index(name)] = Mark(habits.decimal)
        shown = shown_order(_respelled(column, mark)) if self.day_first is None else self.day_first
        day_first = habits.day_first if shown is None else shown
        return replace(self, marks=tuple(marks), day_first=day_first)

    def typed(self, name: str) -> pl.Series:
        """Float64 if every value is a number, else Datetime, else String; null where missing."""
        column, mark = self._column(name)
        if column.dtype in (pl.Date, pl.Datetime):
            return column.dt.epoch("us").cast(pl.Datetime("us"))
        values, _ = self._parsed(column, mark)
        if not values.has_nulls():
            return values.fill_nan(None)
        rows = values.is_null().arg_true()
        if all(map(numerals.is_number, column.gather(rows).cast(pl.String).str.strip_chars())):
            raise self._not_a_number(column, rows[0])
        text = _respelled(column, mark)
        if (dates := parse_dates(text, self.day_first, self.source.name)) is not None:
            return dates
        if 10 * len(rows) <= values.is_finite().sum():
            gaps = f"Its text, in {len(rows):,} of {len(self):,} rows, counts as gaps"
            self.note("text-among-numbers", f"Column {column.name!r} is mostly numbers. {gaps}.")
        return _undressed(text, values)

    def text(self, name: str) -> pl.Series:
        """The String column that `typed` gives for mixed values, whatever these values are."""
        column, mark = self._column(name)
        return _undressed(_respelled(column, mark), numerals.parse(column.cast(pl.String), mark)[0])

    def _index(self, name: str) -> int:
        return self.header.index(name, self.source.name)

    def _column(self, name: str) -> tuple[pl.Series, Mark]:
        """The column in a type that can be parsed, with its decimal mark."""
        column = self.series(name)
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
        return column, self.marks[self._index(name)] if column.dtype == pl.String else Mark.POINT

    def _parsed(self, column: pl.Series, mark: Mark) -> tuple[pl.Series, bool]:
        """What ``numerals.parse`` gives, for a column of any type."""
        if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
            values = column.cast(pl.Float64)
            return values.fill_null(float("nan")) if values.has_nulls() else values, False
        values, percent = numerals.parse(column.cast(pl.String), mark)
        if percent and not values.has_nulls():
            self.note("percentages", f"Percentages in column {column.name!r} were divided by 100.")
        return values, percent

    def _check_percentages(self, column: pl.Series, values: pl.Series, high: float) -> None:
        marked = column.str.strip_chars(PADDING).str.ends_with("%").fill_null(False)
        if len(rows := (~marked & (values.fill_nan(0).abs() > 1)).arg_true()):
            problem = "which has no % sign among values that have one. Write them all alike."
            raise self._refusal(column, rows[0], problem)
        if high > _MOST_AS_A_FRACTION and len(rows := marked.arg_true()):
            problem = (
                f"which is read as the fraction {values[rows[0]]:g}, but the range runs to "
                f"{high:g}. Give the range in fractions, such as --range 0 1, or remove the signs."
            )
            raise self._refusal(column, rows[0], problem)

    def _check_classes(self, column: pl.Series, mark: Mark) -> None:
        """Refuse two codes that are one number, and note a class that might mean "missing"."""
        if column.dtype != pl.String:
            return
        cells = column.drop_nulls().unique().str.strip_chars(PADDING).unique().sort()
        for cell in cells.filter(cells.is_in(list(numerals.MISSING - self.missing))):
            text = f"{cell!r} in column {column.name!r} counts as a class; see --na-is-missing."
            self.note("na-label", text)
        cells = cells.filter(cells.str.contains(r"^[0-9]+[.,][0-9]*[1-9]0*$"))
        if len(alike := cells.filter(_respelled(cells, mark).is_duplicated())):
            raise InputError(
                f"{self.source.name}: column {column.name!r} holds {alike[0]!r} and "
                f"{alike[1]!r}, which are one number. If they are one class, spell them alike; "
                "if not, put a letter before every class."
            )

    def _not_a_number(self, column: pl.Series, row: int) -> InputError:
        cell = str(column[row]).strip()
        problem = "which is not a number. Correct it, or empty it to mark it as missing."
        if numerals.is_number(cell) and ("." in cell or "," in cell):
            problem = (
                "and it is unclear which sign is its decimal mark. Pass --decimal . or "
                "--decimal , and use one mark throughout."
            )
        elif self.places.unit == "sample":
            problem = "which is no number or known grade. Have the scorer return a number."
        elif row == 0 and not self.has_header:
            problem = "which is not a number. If this row holds the names, pass --header."
        return self._refusal(column, row, problem)

    def _refusal(self, column: pl.Series, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.source.name}, {self.where(row)}: column {column.name!r} holds "
            f"{quoted(str(column[row]).strip())}, {problem}"
        )


def _answers(column: pl.Series) -> set[str]:
    return numerals.answers_in(column) if column.dtype == pl.String else set()


def _positions(values: pl.Series, distinct: pl.Series) -> Ints:
    """Where each value stands among the distinct ones, or -1."""
    if distinct.is_empty():
        return np.full(len(values), -1, np.int64)
    numbers = pl.int_range(len(distinct), eager=True)
    return values.replace_strict(distinct, numbers, default=-1).to_numpy()


def _respelled(
    column: pl.Series, mark: Mark, missing: frozenset[str] = numerals.MISSING
) -> pl.Series:
    """The column as canonical text. Only its distinct values are looked at."""
    text = column.cast(pl.String)
    if column.dtype.is_integer():
        return text
    distinct = text.drop_nulls().unique()
    if (spelled := canonical(distinct, mark, missing)).equals(distinct):
        return text
    return text.replace_strict(distinct, spelled, default=None, return_dtype=pl.String)


def _undressed(text: pl.Series, values: pl.Series) -> pl.Series:
    """With digits for a number such as $5, which then means the same beside a word as alone."""
    dressed = text.cast(pl.Float64, strict=False).is_null() & values.is_finite().fill_null(False)
    return values.cast(pl.String).zip_with(dressed, text).alias(text.name)


def marks_of(columns: Sequence[pl.Series], decimal: str | None) -> tuple[Mark, ...]:
    """The decimal marks of columns that arrive with types of their own, some of them text."""
    heads = [c.head(1000).drop_nulls().to_list() if c.dtype == pl.String else [] for c in columns]
    return numerals.decimal_marks(heads, decimal)


def join_tables(name: str, tables: Sequence[Table]) -> Table:
    """The tables of several files as one. A column that a file lacks is missing in its rows."""
    if len(tables) == 1:
        return tables[0]
    spellings = {fold(column): column for table in tables[::-1] for column in table.names}
    limits.check(sum(map(len, tables)) * len(spellings), limits.WHOLE_CELLS, "cells", name)
    frames, marks = [], dict[str, set[Mark]]()
    for table in tables:
        shared = [spellings[fold(column)] for column in table.names]
        names = shared if len(set(shared)) == len(shared) else table.names
        frames.append(pl.DataFrame(dict(zip(names, table.columns.values(), strict=True))))
        for column, mark in zip(names, table.marks, strict=True):
            marks.setdefault(column, set()).add(mark)
    problem = f"The files of {name} differ in a column's type"
    with refusing((pl.exceptions.PolarsError,), problem, "Save them alike."):
        frame = pl.concat(frames, how="diagonal_relaxed")
    named = any(table.has_header for table in tables)
    return replace(
        tables[0],
        source=Source(name, "".join(table.sha256 for table in tables).encode(), 0),
        joined=tuple(table.source for table in tables),
        header=Names.of(frame.columns if named else [""] * frame.width),
        columns=dict(enumerate(frame)),
        places=Places("row", range(1, len(frame) + 1)),
        marks=tuple(_common(marks[column]) for column in frame.columns),
        remarks=[note for table in tables for note in table.remarks],
        log=None,
    )


def _common(marks: set[Mark]) -> Mark:
    if marks == {Mark.POINT, Mark.LIKELY_POINT}:
        return Mark.LIKELY_POINT
    return next(iter(marks)) if len(marks) == 1 else Mark.UNKNOWN
