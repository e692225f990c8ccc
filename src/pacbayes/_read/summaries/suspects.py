"""The rows that might be summaries, by their labels, their gaps or their place."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice, takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pacbayes._cells import numerals, truths
from pacbayes._numerics.types import Floats
from pacbayes._read.summaries import words
from pacbayes._read.summaries.words import Statistic
from pacbayes._read.table import Table

_NUMBER_COLUMNS = 60
_LONGEST_LABEL = 60
_USUAL = 0.75  # A word or a gap in a larger share of the rows is no sign of a summary.
_BLOCK = 12  # The most rows in a block of summaries with unknown labels,
_NEIGHBOURS = 200  # and the rows beside it that show what is usual.


class Sign(IntEnum):
    """Why a row is a suspect, from the weakest reason up."""

    PLACE = 1  # It comes first or last.
    GAP = 2  # It lacks a label.
    HINT = 3  # Its label is unlike the others, or holds a word such as "total".
    NAME = 4  # Its label is the name of a statistic.


class Suspect(NamedTuple):
    sign: Sign
    column: int | None = None  # Of the label.
    label: str = ""
    word: str = ""  # What it has in common with its like.
    statistic: Statistic = Statistic.TOTAL


_SCHEMA = {
    "row": pl.get_index_type(),
    "sign": pl.Int64,
    "column": pl.Int64,
    "label": pl.String,
    "word": pl.String,
    "statistic": pl.Int64,
}


@dataclass(frozen=True)
class Roles:
    """Which columns may hold a summary's label, and which its numbers."""

    labels: dict[int, list[str]]  # Each with the words that are classes there.
    numbers: tuple[int, ...]

    @classmethod
    def of(cls, table: Table, *, first: bool) -> "Roles":
        loaded = list(table.columns)
        if len(loaded) > _NUMBER_COLUMNS:
            loaded = loaded[: _NUMBER_COLUMNS // 2] + loaded[-_NUMBER_COLUMNS // 2 :]
        wordy = [index for index in loaded if is_wordy(first_cells(table.columns[index]))]
        labels = label_columns(wordy) if len(table.names) > 1 else []
        numbers = [i for i in loaded if i not in wordy and _may_hold_numbers(table.columns[i])]
        rows = min(len(table), _NEIGHBOURS) if first else _NEIGHBOURS  # It may hold a footer only.
        classes = {i: _classes(first_cells(table.columns[i]), rows) for i in labels if i in loaded}
        return cls(classes, tuple(numbers))


def _classes(cells: Iterable[str], rows: int) -> list[str]:
    """Words that recur and fill most rows, such as a metric's name, have no rows to sum up."""
    found = {cell: n for cell, n in Counter(cells).items() if n > 1 and _suspect(cell, 0)}
    return list(found) if sum(found.values()) > _USUAL * rows else []


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)


def _may_hold_numbers(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.String, pl.Boolean)


def label_columns(wordy: Sequence[int]) -> list[int]:
    """Where labels are looked for: in the first column, and the first three of words."""
    return sorted({0, *wordy[:3]})


def first_cells(column: pl.Series) -> list[str]:
    return column.head(_NEIGHBOURS).drop_nulls().to_list() if _is_text(column) else []


def is_wordy(cells: Iterable[str]) -> bool:
    """Whether most of a column's first cells are neither numbers nor answers such as yes."""
    cells = [*islice((cell for cell in map(str.strip, cells) if not numerals.is_missing(cell)), 40)]
    numbers = sum(numerals.is_number(cell) or truths.is_answer(cell) for cell in cells)
    return 2 * numbers < len(cells)


def numbers_in(table: Table, index: int) -> Floats:
    """The cells that are finite numbers or answers, with NaN for the others."""
    column = table.columns[index]
    if column.dtype != pl.String:
        values = column.cast(pl.Float64, strict=False)
    elif (values := numerals.parse(column, table.marks[index])[0]).has_nulls():
        values = values.fill_null(truths.parse(column))
    return np.where(np.isfinite(array := values.to_numpy()), array, np.nan)


def has_words(column: pl.Series) -> bool:
    """A fast test that rules out a column in which every cell begins like a number."""
    return column.dtype == pl.String and not "+" <= str(column.max() or "0") < ":"


def labelled(table: Table, roles: Roles) -> pl.DataFrame:
    """The rows that are suspects by a label or a gap, in order, with the fields of a Suspect."""
    found = []
    for index, classes in roles.labels.items():
        column = table.columns[index]
        column = column.cast(pl.String) if _is_text(column) else column
        if has_words(column):
            found += _named(column, index, classes)
        if column.has_nulls() or (_is_text(column) and (column == "").any()):
            gaps = column.fill_null("") == "" if _is_text(column) else column.is_null()
            rows = gaps.arg_true().to_frame("row")
            if len(rows) <= max(_USUAL * len(table), _BLOCK):
                found.append(rows.join(_frame([Suspect(Sign.GAP, index)]), how="cross"))
    if not any(map(len, found)):
        return pl.DataFrame()
    frame = pl.concat([part.select(*_SCHEMA) for part in found])
    return frame.sort("row", "sign", "column", descending=[False, False, True])


def by_row(labelled: pl.DataFrame) -> dict[int, Suspect]:
    """Each row's strongest reason."""
    return {row: Suspect(*fields) for row, *fields in labelled.iter_rows()}


def _frame(suspects: Iterable[Suspect | None]) -> pl.DataFrame:
    fields = {name: kind for name, kind in _SCHEMA.items() if name != "row"}
    return pl.DataFrame([tuple(one) for one in suspects if one], fields, orient="row")


def _named(column: pl.Series, index: int, classes: list[str]) -> list[pl.DataFrame]:
    few = 4 * column.head(_NEIGHBOURS).n_unique() < _NEIGHBOURS < len(column)
    cells = column.unique() if few else column
    matches = cells.str.contains(words.BEGINNING) | cells.str.contains(words.ENDING)
    if classes:
        matches &= ~cells.is_in(classes)
    if not matches.any():
        return []
    if few:
        matches = column.is_in(cells.filter(matches).implode())
    rows = (matches & (column.str.len_bytes() <= _LONGEST_LABEL)).arg_true()
    found = pl.DataFrame({"row": rows, "label": column.gather(rows)})
    labels = found["label"].unique()
    if (numbered := labels.str.contains("[0-9]")).any():  # Beside p49, p50 is no percentile.
        near = ~matches & (matches.shift(1) | matches.shift(-1))
        ids = _shapes(column.filter(near)).unique().to_list()
        labels = labels.filter(~(numbered & _shapes(labels).is_in(ids)))
    return [found.join(_frame(_suspect(label, index) for label in labels), "label")]


def _suspect(label: str, column: int) -> Suspect | None:
    if statistic := words.statistic_of(label):
        return Suspect(Sign.NAME, column, label, label, statistic)
    word = words.word_in(label)
    return Suspect(Sign.HINT, column, label, word) if word else None


def _shapes(labels: pl.Series) -> pl.Series:
    return labels.cast(pl.String).str.replace_all("[0-9]+", "0")


def misfits(table: Table, roles: Roles, known: set[int], *, last: bool) -> dict[int, Suspect]:
    """The first or last rows, if they alone have fractions, or a label without a number."""
    near = range(len(table))[-_NEIGHBOURS:] if last else range(len(table))[:_NEIGHBOURS]
    rows = [row for row in near[:: -1 if last else 1] if row not in known]

    def alone(index: int, is_odd: Callable[[Any], bool]) -> Iterable[tuple[int, Any]]:
        cells = table.columns[index].slice(near.start, len(near)).to_list()
        ordered = [cells[row - near.start] for row in rows]
        odd = [*takewhile(is_odd, ordered[: min(_BLOCK, len(rows) // 2 - 1)])]
        return (
            zip(rows, odd, strict=False)
            if odd and not any(map(is_odd, ordered[len(odd) :]))
            else ()
        )

    found = {row: Suspect(Sign.PLACE) for i in roles.numbers for row, _ in alone(i, _is_fraction)}
    for i in roles.labels:
        if _is_text(table.columns[i]):
            found |= {row: Suspect(Sign.HINT, i, word, word) for row, word in alone(i, _is_word)}
    return found


def _is_fraction(cell: object) -> bool:
    try:
        return float(str(cell).replace(",", ".")) % 1 > 0
    except ValueError:
        return str(cell).endswith("%")


def _is_word(cell: str | None) -> bool:
    return bool(cell and not re.search("[0-9]", cell))


def ends_in_mean(table: Table, roles: Roles) -> bool:
    """A fast test that rules out most last rows as a bare mean or sum of the others."""
    for index in roles.numbers[-3:]:
        values = numbers_in(table, index)
        if len(rest := values[:-1][~np.isnan(values[:-1])]):
            with np.errstate(all="ignore"):
                misses = np.abs(values[-1] - np.array([rest.mean(), rest.sum()]))
                if misses.min() < 0.01 * rest.std():
                    return True
    return False
