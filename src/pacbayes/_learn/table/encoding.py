"""A table's raw cells as a matrix of finite numbers, by rules learned from training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pacbayes._learn.table.columns import (
    Category,
    ColumnRule,
    Date,
    Notation,
    Number,
    learn_category,
    measured_rule,
)
from pacbayes._numerics.types import Bools, Floats

_MOSTLY = 0.9  # Text counts as numbers or dates if this share of its values reads as such.


@dataclass(frozen=True, eq=False)
class Reading:
    """A column's rule, and the notation by which raw cells reach it.

    ``gaps`` and ``strangers`` are the shares of those that the training rows lead one to expect.
    """

    rule: ColumnRule
    notation: Notation
    gaps: float = 0.0
    strangers: float = 0.0

    @property
    def name(self) -> str:
        return self.rule.name

    def values(self, cells: pl.Series) -> pl.Series:
        if isinstance(self.rule, Number):
            return self.notation.numbers(cells)
        if isinstance(self.rule, Date):
            return self.notation.dates(cells)
        return self.notation.words(cells)

    def features(self, cells: pl.Series) -> Floats:
        return self.rule.features(self.values(cells))

    def unknowns(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Which cells are gaps, and which strangers: new categories, or words among numbers."""
        values = self.values(cells)
        if isinstance(self.rule, Number):
            return values.is_nan().fill_null(False), values.is_null()
        if isinstance(self.rule, Date):
            gaps = self.notation.numbers(cells).is_nan().fill_null(False)
            return gaps, values.is_null() & ~gaps
        listed = pl.Series(self.rule.codes(values) < len(self.rule.levels))
        return values.is_null(), values.is_not_null() & ~listed


@dataclass(frozen=True, eq=False)
class Encoding:
    """A reading for each column, and which of the resulting features varied in training."""

    rules: tuple[Reading, ...]
    varies: Bools

    def features(self, table: pl.DataFrame) -> Floats:
        return self.select([rule.features(table[rule.name]) for rule in self.rules])

    def select(self, blocks: Sequence[Floats]) -> Floats:
        """The features that vary. If none does, one of zeros, as learners need at least one."""
        if not self.varies.any():
            return np.zeros((len(blocks[0]), 1))
        return np.hstack(blocks).compress(self.varies, axis=1)

    def in_use(self) -> list[Reading]:
        """The readings of the columns that give a feature."""
        ends = np.cumsum([reading.rule.width for reading in self.rules])
        parts = np.split(self.varies, ends[:-1])
        return [reading for reading, part in zip(self.rules, parts, strict=True) if part.any()]


def typed(cells: pl.Series, notation: Notation) -> pl.Series:
    """Numbers or dates if the cells that are not gaps mostly are, and otherwise words."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return notation.dates(cells)
    numbers = notation.numbers(cells)
    present = len(cells) - int(numbers.is_nan().sum())
    if present - numbers.null_count() >= _MOSTLY * present:
        return numbers
    dates = notation.dates(cells)
    return dates if dates.count() >= _MOSTLY * present else notation.words(cells)


def learn_reading(cells: pl.Series, notation: Notation, targets: Floats) -> tuple[Reading, Floats]:
    """The reading of a column, and the features to train on."""
    values = typed(cells, notation)
    rule: ColumnRule | None = measured_rule(values)
    rule, features = (rule, rule.features(values)) if rule else learn_category(values, targets)
    gaps, strangers = Reading(rule, notation).unknowns(cells)
    if isinstance(rule, Category):  # Had one of a pair been new, the other would not be listed.
        counts = pl.DataFrame({"word": values}).select(pl.len().over("word")).to_series()
        strangers = (counts <= 2) & ~gaps
    shares = (float(marks.sum()) / len(cells) for marks in (gaps, strangers))
    return Reading(rule, notation, *shares), features
