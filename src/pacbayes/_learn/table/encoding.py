"""How a table's raw cells become finite numbers, by rules learned from training rows alone.

A `Notation` says what a cell means, whatever the other cells hold. A rule then turns those values
into features: as a number, a date or a category. It is plain data, and accepts any value, seen or
not. Model files store both, so their fields and what they compute must stay as they are; a new way
to encode is a new rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._cells import dates, numerals
from pacbayes._cells.numerals import PADDING, Mark, canonical
from pacbayes._numerics import Bools, Floats

_ROWS, _EXAMINED = 10_000, 200  # A column's notation is taken from so many cells among those rows.
_LARGEST = 1e30  # scikit-learn's trees work in float32, and sum whole columns to check them.
_INDICATORS = 16  # A category gets an indicator for this many of its commonest levels.
_SMOOTHING = 5.0  # Rows' worth of the overall mean that is mixed into a level's mean.
_FOLDS = 5
_MICROSECONDS_A_DAY = 86_400e6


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
            floats = cells.cast(pl.Float64)
            return floats.fill_null(float("nan")) if floats.has_nulls() else floats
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
    dated = (cells.filter(cells.str.contains(r"[-/.].*[-/.]")) for cells in samples)
    orders = [dates.shown_order(cells) if len(cells) else None for cells in dated]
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


@dataclass(frozen=True, eq=False)
class Number:
    """A number. A gap takes the training median, and is flagged if training rows had gaps."""

    name: str
    fill: float
    flagged: bool

    @property
    def width(self) -> int:
        return 1 + self.flagged

    def features(self, column: pl.Series) -> Floats:
        values = _numbers(column)
        gaps = np.isnan(values)
        filled = np.where(gaps, self.fill, values)
        return np.column_stack([filled, gaps] if self.flagged else [filled])


@dataclass(frozen=True, eq=False)
class Date:
    """A date: days from a typical one, month, weekday, hour, and a flag for a gap."""

    name: str
    origin: float
    width = 5

    def features(self, moments: pl.Series) -> Floats:
        days = _days(moments) - self.origin
        calendar = (moments.dt.month(), moments.dt.weekday(), moments.dt.hour())
        parts = [days, *(_numbers(part) for part in calendar), np.isnan(days)]
        return np.asarray(np.nan_to_num(np.column_stack(parts)))


@dataclass(frozen=True, eq=False)
class Category:
    """Text: indicators of the first ``indicators`` levels, then the level's row of ``means``.

    A gap is the level "". The last row of ``means`` serves every level that is not listed.
    """

    name: str
    levels: NDArray[np.str_]
    indicators: int
    means: Floats

    @property
    def width(self) -> int:
        return self.indicators + int(self.means.shape[1])

    def codes(self, column: pl.Series) -> NDArray[np.int64]:
        known = {level: code for code, level in enumerate(self.levels.tolist())}
        codes = as_words(column).replace_strict(known, default=len(known), return_dtype=pl.Int64)
        return np.asarray(codes.to_numpy())

    def features(self, column: pl.Series) -> Floats:
        codes = self.codes(column)
        return np.column_stack([codes[:, None] == np.arange(self.indicators), self.means[codes]])


ColumnRule = Number | Date | Category


def measured_rule(column: pl.Series) -> Number | Date | None:
    """The rule for a column of numbers or of dates, or None for one of categories."""
    if column.dtype == pl.Datetime:
        return Date(column.name, _median(_days(column)))
    if not column.dtype.is_numeric():
        return None
    values = _numbers(column)
    return Number(column.name, _median(values), bool(np.isnan(values).any()))


def learn_category(column: pl.Series, targets: Floats) -> tuple[Category, Floats]:
    """The rule for a column of words, and the features to train on, given each row's targets."""
    counts = as_words(column).rename("level").value_counts()
    counts = counts.filter(pl.col("count") > 1).sort("count", "level", descending=[True, False])
    levels = np.array(counts["level"].to_list(), dtype=np.str_)
    indicators = min(len(levels), _INDICATORS)
    rule = Category(column.name, levels, indicators, np.empty((len(levels) + 1, 0)))
    if len(levels) <= _INDICATORS:
        return rule, rule.features(column)
    # Too many levels for indicators alone, so add each level's mean target. A training row gets
    # the means of the other folds: its own target would make the feature look better than it is.
    codes, size = rule.codes(column), len(levels) + 1
    folds = np.arange(len(codes)) % _FOLDS
    unseen = np.empty_like(targets)
    for fold in range(_FOLDS):
        held = folds == fold
        unseen[held] = _level_means(codes[~held], targets[~held], size)[codes[held]]
    learned = Category(column.name, levels, indicators, _level_means(codes, targets, size))
    return learned, np.column_stack([rule.features(column), unseen])


def _level_means(codes: NDArray[np.int64], targets: Floats, size: int) -> Floats:
    sums = np.tile(_SMOOTHING * targets.mean(axis=0), (size, 1))
    np.add.at(sums, codes, targets)
    return np.asarray(sums / (np.bincount(codes, minlength=size) + _SMOOTHING)[:, None])


def _numbers(column: pl.Series) -> Floats:
    """The column as floats, with NaN for whatever is not a finite number."""
    values = column.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), np.clip(values, -_LARGEST, _LARGEST), np.nan)


def as_words(column: pl.Series) -> pl.Series:
    """The column as text. A code is spelled alike whether its batch holds it as text or number."""
    text = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    return text.str.strip_chars().str.replace(r"^(-?[0-9]+)\.0$", "${1}").fill_null("")


def _days(moments: pl.Series) -> Floats:
    return _numbers(moments.to_physical()) / _MICROSECONDS_A_DAY


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0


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
        return np.ascontiguousarray(np.vstack([block.T for block in blocks])[self.varies].T)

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
