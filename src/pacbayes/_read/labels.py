"""A table's column as labels: classes, groups or categories."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from pacbayes._cells import numerals
from pacbayes._cells.labels import canonical
from pacbayes._cells.numerals import Mark
from pacbayes._data.labels import Labels
from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints

if TYPE_CHECKING:
    from pacbayes._read.table import Table


def coded(table: "Table", column: pl.Series, mark: Mark, classes: bool) -> Labels:
    """See ``Table.coded``."""
    cells = column.drop_nulls().unique().sort()
    if classes:
        check_classes(table, cells, mark)
    text = respelled(cells, mark, table.missing if cells.dtype == pl.String else numerals.MISSING)
    text = text.replace({"true": "1", "false": "0"}) if classes else text
    names = text.drop_nulls().unique(maintain_order=True)
    if cells.dtype == pl.String and len(names) <= 10_000:
        spellings = cells.filter(text.is_not_null()).str.strip_chars(numerals.PADDING)
        if spellings.n_unique() > len(names):
            table.note(
                "label-spellings",
                f"Column {text.name!r} spells one value in several ways, such as 1.1 and 1.10. "
                "They count as one label.",
            )
    codes = _positions(text, names)
    return Labels(np.append(codes, -1)[_positions(column, cells)], names.to_numpy().astype(object))


def _positions(values: pl.Series, distinct: pl.Series) -> Ints:
    """Where each value stands among the distinct ones, or -1."""
    if distinct.is_empty():
        return np.full(len(values), -1, np.int64)
    numbers = pl.int_range(len(distinct), eager=True)
    return values.replace_strict(distinct, numbers, default=-1).to_numpy()


def check_classes(table: "Table", column: pl.Series, mark: Mark) -> None:
    """Refuse two codes that are one number, and note a class that might mean "missing"."""
    if column.dtype == pl.String:
        cells = column.drop_nulls().unique().str.strip_chars(numerals.PADDING).unique().sort()
        for cell in sorted((numerals.MISSING - table.missing).intersection(cells)):
            table.note(
                "na-label",
                f"{cell!r} in column {column.name!r} counts as a class; see --na-is-missing.",
            )
        cells = cells.filter(cells.str.contains(r"^[0-9]+[.,][0-9]*[1-9]0*$"))
        if len(alike := cells.filter(respelled(cells, mark).is_duplicated())):
            raise InputError(
                f"{table.source.name}: column {column.name!r} holds {alike[0]!r} and "
                f"{alike[1]!r}, which are one number. If they are one class, spell them alike; "
                "if not, put a letter before every class."
            )


def undressed(text: pl.Series, values: pl.Series) -> pl.Series:
    """With digits for a number such as $5, which then means the same beside a word as alone."""
    dressed = text.cast(pl.Float64, strict=False).is_null() & values.is_finite().fill_null(False)
    return values.cast(pl.String).zip_with(dressed, text).alias(text.name)


def respelled(
    column: pl.Series, mark: Mark, missing: frozenset[str] = numerals.MISSING
) -> pl.Series:
    text = column.cast(pl.String)
    if column.dtype.is_integer():
        return text
    distinct = text.drop_nulls().unique()
    spelled = canonical(distinct, mark, missing)
    if spelled.equals(distinct):
        return text
    return text.replace_strict(distinct, spelled, default=None, return_dtype=pl.String)
