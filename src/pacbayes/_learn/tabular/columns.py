"""How one typed column becomes finite numbers: as a number, a date or a category.

Each rule is plain data, learned from training rows, with a ``features`` method that accepts any
value, seen or not. Model files store the rules, so their fields and what ``features`` computes
must stay as they are; a new way to encode is a new rule.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._cells.dates import parse_in_turn
from pacbayes._numerics.types import Floats

_LARGEST = 1e30  # scikit-learn's trees work in float32, and sum whole columns to check them.
_INDICATORS = 16  # A category gets an indicator for this many of its commonest levels.
_SMOOTHING = 5.0  # Rows' worth of the overall mean that is mixed into a level's mean.
_FOLDS = 5
_MICROSECONDS_A_DAY = 86_400e6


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
    """A date: days from a typical one, month, weekday, hour, and a flag for a gap.

    ``formats`` are those by which a model of release 0.1 reads text. Later models have none.
    """

    name: str
    formats: tuple[str, ...]
    origin: float

    @property
    def width(self) -> int:
        return 5

    def features(self, column: pl.Series) -> Floats:
        moments = _moments(column, self.formats)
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
        codes = _words(column).replace_strict(known, default=len(known), return_dtype=pl.Int64)
        return np.asarray(codes.to_numpy())

    def features(self, column: pl.Series) -> Floats:
        codes = self.codes(column)
        return np.column_stack([codes[:, None] == np.arange(self.indicators), self.means[codes]])


ColumnRule = Number | Date | Category


def learn_rule(column: pl.Series, targets: Floats) -> tuple[ColumnRule, Floats]:
    """The rule for a column, and the features to train on. ``targets`` has a row for each row."""
    rule = measured_rule(column)
    return (rule, rule.features(column)) if rule else _learn_category(column, targets)


def measured_rule(column: pl.Series) -> Number | Date | None:
    """The rule for a column of numbers or of dates, or None for one of categories."""
    if column.dtype in (pl.Date, pl.Datetime):
        return Date(column.name, (), _median(_days(_moments(column, ()))))
    if not _is_number(column):
        return None
    values = _numbers(column)
    return Number(column.name, _median(values), bool(np.isnan(values).any()))


def _learn_category(column: pl.Series, targets: Floats) -> tuple[Category, Floats]:
    counts = _words(column).rename("level").value_counts()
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


def _is_number(column: pl.Series) -> bool:
    return column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration, pl.Time)


def _numbers(column: pl.Series) -> Floats:
    """The column as floats, with NaN for whatever is not a finite number."""
    source = column if _is_number(column) else _words(column)
    if source.dtype.is_temporal():
        source = source.cast(pl.Duration("us")).to_physical()
    values = source.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isfinite(values), np.clip(values, -_LARGEST, _LARGEST), np.nan)


def _words(column: pl.Series) -> pl.Series:
    """The column as text. A code is spelled alike whether its batch holds it as text or number."""
    text = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
    return text.str.strip_chars().str.replace(r"^(-?[0-9]+)\.0$", "${1}").fill_null("")


def _moments(column: pl.Series, formats: tuple[str, ...]) -> pl.Series:
    """The column as times without a zone (UTC if it had one), null for what is not a date."""
    if column.dtype in (pl.Date, pl.Datetime):
        return column.cast(pl.Datetime("us"))
    return parse_in_turn(_words(column), formats)


def _days(moments: pl.Series) -> Floats:
    return _numbers(moments.to_physical()) / _MICROSECONDS_A_DAY


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0
