"""`--where`: the rows that a claim is about."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pacbayes._cells.labels import canonical
from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._numerics.types import Bools
from pacbayes._read import Table
from pacbayes._remarks import Remark

_FORM = re.compile(r"\s*(.+?)\s*(==|!=|<=|>=|<|>|=)\s*(.+?)\s*", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """A column, a comparison and a value."""

    column: str
    sign: str
    value: str

    @classmethod
    def parsed(cls, text: str) -> Self:
        if (match := _FORM.fullmatch(text)) is None:
            raise InputError(
                f"--where {text!r} is no condition. Write it as 'sex==F' or 'age>=65', in quotes."
            )
        column, sign, value = match.groups()
        if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
            value = value[1:-1]
        return cls(column, "==" if sign == "=" else sign, value)

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{self.value}"

    def holds(self, table: Table) -> Bools:
        """Which rows meet it. One that lacks the column's value does not."""
        if self.sign in _ORDERINGS:
            values = table.numbers(self.column)
            known, met = ~np.isnan(values), _ORDERINGS[self.sign](values, self._number())
        else:
            labels = table.labels(self.column)
            known = np.not_equal(labels, np.array(None))
            met = np.isin(labels, _spellings(self.value)) == (self.sign == "==")
        if not known.all():
            text = f"Rows with no value in column {self.column!r} do not meet --where {self}."
            table.remarks.append(Remark("unselected-gaps", text))
        return np.asarray(known & met)

    def _number(self) -> float:
        try:
            if np.isfinite(number := float(self.value)):
                return number
        except ValueError:
            pass
        raise InputError(f"--where {self} needs a number after {self.sign}.")


def label_of(text: str) -> str | None:
    """A label that the user typed, spelled as a table's labels are."""
    label: str | None = canonical(pl.Series([text]), Mark.POINT)[0]
    return label


def class_named(text: str) -> str:
    """`label_of` among classes, where true and false are 1 and 0."""
    label = label_of(text) or text
    return {"true": "1", "false": "0"}.get(label, label)


def _spellings(value: str) -> np.ndarray[tuple[int, ...], np.dtype[np.object_]]:
    label = label_of(value) or value
    twins = {"true": "1", "1": "true", "false": "0", "0": "false"}
    return np.array([label, twins.get(label, label)], dtype=object)


def columns_of(conditions: Sequence[str]) -> list[str]:
    return [Condition.parsed(text).column for text in conditions]


def resolved(conditions: Sequence[str], table: Table) -> tuple[str, ...]:
    """The conditions with the table's own names for their columns."""
    parsed = map(Condition.parsed, conditions)
    return tuple(str(Condition(table.resolve(c.column), c.sign, c.value)) for c in parsed)


def selected(table: Table, conditions: Sequence[str]) -> Table:
    """The rows that meet every condition."""
    for text in conditions:
        table = table.take(Condition.parsed(text).holds(table))
    return table


def nothing_selected(conditions: Sequence[str], table: Table) -> InputError:
    """The refusal of conditions that no row meets."""
    column = Condition.parsed(conditions[0]).column
    values = sorted({str(label) for label in table.labels(column) if label is not None})
    listed = ", ".join(repr(value[:40]) for value in values[:10])
    return InputError(
        f"No row meets --where {' and '.join(conditions)}. Column {column!r} holds values such as "
        f"{listed}."
    )
