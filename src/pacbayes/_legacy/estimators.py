"""The models of release 0.1: model files of format 1, and pickles of estimators on frames.

That release encoded columns that came with their types, where later ones read raw cells.
"""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from pacbayes._cells.dates import parse_in_turn
from pacbayes._errors import InputError
from pacbayes._learn.saved import KINDS, Column, Model, from_plain
from pacbayes._learn.table.encoding import Date, Encoding, Notation, Number, Reading, as_words
from pacbayes._numerics import Bools
from pacbayes._read import ReadOptions, Table
from pacbayes._read.table import Habits


@dataclass(frozen=True, eq=False)
class _DateInText(Date):
    """A date whose text is read by the first of these formats that fits."""

    formats: tuple[str, ...] = ()


class _TypedReading(Reading):
    """Text among numbers or dates is read in the plainest way, whatever the notation."""

    def values(self, cells: pl.Series) -> pl.Series:
        if isinstance(self.rule, Date) and cells.dtype not in (pl.Date, pl.Datetime):
            return parse_in_turn(as_words(cells), vars(self.rule)["formats"])
        if isinstance(self.rule, Number) and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            return as_words(cells).replace("", "nan").cast(pl.Float64, strict=False)
        return super().values(cells) if isinstance(self.rule, Number | Date) else cells


@dataclass(frozen=True)
class _TypedColumn(Column):
    """A feature's role is its type: "number", "date" or "text". The rest is how it was written."""

    decimal: str | None = None
    day_first: bool | None = None


class _TypedModel(Model):
    def options_for(self, options: ReadOptions) -> ReadOptions:
        """It cannot read the words in a row of totals, so the reader deals with those."""
        return replace(options, keep_empty_rows=True)

    def cells(self, table: Table, name: str, feature: Any) -> pl.Series:
        table = table.assuming(name, Habits(feature.decimal, feature.day_first))
        if feature.role == "number":
            return pl.Series(table.numbers(name, words=False))
        if feature.role == "text":
            return table.text(name)
        dates = table.typed(name)
        if dates.dtype != pl.Datetime and dates.count():
            raise InputError(
                f"{table.source.name}: column {name!r} held dates in training, but now holds "
                "something else too. Correct those values, or empty them to mark them as missing."
            )
        return dates


class PickledEncoding:
    """Becomes an `Encoding` as it is unpickled."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(_encoding(**state)))
        self.__class__ = Encoding  # type: ignore[assignment]


def older_model(plain: dict[str, Any]) -> Model:
    """The model that a file of format 1 describes."""
    kinds = {"model": _TypedModel, "column": _TypedColumn, "date": _DateInText}
    model: Model = from_plain(plain, KINDS | kinds | {"encoding": _encoding})
    return model


def _encoding(rules: tuple[Any, ...], varies: Bools) -> Encoding:
    """Its rules were bare, and do not say how common gaps were."""
    complete = [isinstance(rule, Number) and not rule.flagged for rule in rules]
    shares = [0.0 if no_gaps else 0.5 for no_gaps in complete]
    return Encoding(tuple(map(_TypedReading, rules, [Notation()] * len(rules), shares)), varies)
