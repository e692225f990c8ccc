"""A table's column as numbers, and the refusal of a cell that is none."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from pacbayes._cells import numerals, truths
from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._numerics.types import Floats
from pacbayes._read.names import quoted

if TYPE_CHECKING:
    from pacbayes._read.table import Table

_MOST_AS_A_FRACTION = 10  # A range that runs past 1000% was meant in percentage points.


@dataclass(frozen=True)
class NumberColumn:
    table: "Table"
    cells: pl.Series
    mark: Mark

    @property
    def answers(self) -> set[str]:
        """Its words, if it is a column of yes and no or the like."""
        return truths.words_of(self.cells) if self.cells.dtype == pl.String else set()

    def array(self, high: float, low: float | None, is_loss: bool, words: bool) -> Floats:
        """See ``Table.numbers``."""
        values, percent = self.parse()
        if values.has_nulls() and words and (answers := self.answers):
            values = values.fill_null(self._truths(answers, is_loss))
        if values.has_nulls():
            raise self.not_a_number(values.is_null().arg_true()[0])
        if percent:
            self._check_percentages(values, high)
        numbers = values.to_numpy(writable=True)
        if low is not None:
            _move_onto_limits(numbers, low, high)
        return numbers

    def _truths(self, words: set[str], is_loss: bool) -> pl.Series:
        if is_loss and (verdicts := truths.verdicts_among(words)):
            raise InputError(
                f"{self.table.source.name}: column {self.cells.name!r} holds words such as "
                f"{min(verdicts)!r}, for which 1 is the better value. Give it as --score-column."
            )
        self.table.note(
            "yes-no",
            f"In column {self.cells.name!r}, words such as yes and pass were read as 1, and no and "
            "fail as 0.",
        )
        return truths.parse(self.cells)

    def parse(self) -> tuple[pl.Series, bool]:
        """As ``numerals.parse``, for a column of any type."""
        if self.cells.dtype.is_numeric() or self.cells.dtype in (pl.Boolean, pl.Null):
            return self.cells.cast(pl.Float64).fill_null(float("nan")), False
        values, percent = numerals.parse(self.cells.cast(pl.String), self.mark)
        if percent and not values.has_nulls():
            self.table.note(
                "percentages", f"Percentages in column {self.cells.name!r} were divided by 100."
            )
        return values, percent

    def _check_percentages(self, values: pl.Series, high: float) -> None:
        marked = self.cells.str.strip_chars(numerals.PADDING).str.ends_with("%").fill_null(False)
        if len(rows := (~marked & (values.fill_nan(0).abs() > 1)).arg_true()):
            problem = "which has no % sign among values that have one. Write them all alike."
        elif high > _MOST_AS_A_FRACTION and len(rows := marked.arg_true()):
            problem = (
                f"which is read as the fraction {values[rows[0]]:g}, but the range runs to "
                f"{high:g}. Give the range in fractions, such as --range 0 1, or remove the signs."
            )
        else:
            return
        raise self._refusal(rows[0], problem)

    def not_a_number(self, row: int) -> InputError:
        cell = str(self.cells[row]).strip()
        problem = "which is not a number. Correct it, or empty it to mark it as missing."
        if numerals.is_number(cell) and ("." in cell or "," in cell):
            problem = (
                "and it is unclear which sign is its decimal mark. Pass --decimal . or "
                "--decimal , and use one mark throughout."
            )
        elif self.table.log is not None:
            problem = "which is no number or known grade. Have the scorer return a number."
        elif row == 0 and not self.table.has_header:
            problem = "which is not a number. If this row holds the names, pass --header."
        return self._refusal(row, problem)

    def _refusal(self, row: int, problem: str) -> InputError:
        return InputError(
            f"{self.table.source.name}, {self.table.where(row)}: column {self.cells.name!r} holds "
            f"{quoted(str(self.cells[row]).strip())}, {problem}"
        )


def _move_onto_limits(numbers: Floats, low: float, high: float) -> None:
    for limit in (low, high):
        with np.errstate(over="ignore"):
            rounded = float(np.float32(limit))
        if np.isfinite(rounded) and not low <= rounded <= high:
            numbers[numbers == rounded] = limit
