"""A file's rows as features, targets and groups, and notes on what its columns are worth."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import rankdata

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._learn.saved import Column, raw_cells
from pacbayes._learn.table.encoding import (
    Category,
    Encoding,
    Notation,
    Reading,
    measured_rule,
    shown_notation,
    typed,
)
from pacbayes._load.naming import range_required
from pacbayes._numerics import Bools, Floats
from pacbayes._numerics.checks import check_choice
from pacbayes._read import Table
from pacbayes._remarks import Remark

_MOST_CLASSES = 1000
_OPAQUE = (pl.Binary, pl.Object)
_MOSTLY_NEW = 0.9
_REASONS = {
    "empty-column": "Not used, since every cell is empty: {}.",
    "constant-column": "Not used, since the training rows all hold one value: {}.",
    "unique-text-column": (
        "Of little or no use, since the text hardly ever repeats: {}. Text counts as categories, "
        "and is not split into words. If it holds numbers or dates, write those plainly."
    ),
}
# Shares of the target's variation that a column leaves unexplained. Honest measurements can get
# as low as 0.05, so a looser likeness counts only if the column is named like the target too.
_GIVEN_AWAY = 0.02
_GIVEN_AWAY_BY_NAMESAKE = 0.2
_ENOUGH = 20  # Differences between rows to be expected, before their absence means anything.
_SAMPLE = 20_000


@dataclass(frozen=True)
class Request:
    """What `pacbayes fit` was asked for. The spec's requirements are those that name a metric."""

    spec: Spec
    classify: bool = False
    model: str = "auto"
    drop: Sequence[str] = ()
    seed: int | None = None

    @property
    def audited(self) -> bool:
        return bool(self.spec.given("metrics", "require", "by", "positive", "threshold"))

    def __post_init__(self) -> None:
        check_choice(self.spec.missing, "choice for --missing", ("refuse", "drop"))
        if self.classify and self.spec.range is not None:
            raise InputError("Give --range for a numeric target or --classify, but not both.")
        if self.audited and not self.classify:
            raise InputError(
                "--metric, --by, --positive, --threshold and a --require that names a metric go "
                "with --classify. For a numeric target, --require takes a number."
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that have a target, in the file's order. ``kept`` marks them among all rows.

    ``X`` holds the features' raw cells. ``typed`` holds all the file's columns but the groups, with
    the types that the whole file suggests. It serves notes and signs, and no model sees it.
    """

    columns: tuple[Column, ...]
    target: str
    X: pl.DataFrame
    y: NDArray[Any]
    groups: NDArray[Any] | None
    kept: Bools
    typed: pl.DataFrame


def dataset_of(table: Table, request: Request) -> Dataset:
    """Every column is a feature, except the target, the groups and those dropped."""
    spec, target = request.spec, table.resolve(str(request.spec.target))
    groups = None if spec.groups is None else table.resolve(spec.groups)
    unused = {groups, *map(table.resolve, request.drop)}
    if target in unused:
        raise InputError(f"{target!r} is the target, so --drop and --groups cannot name it.")
    y = _classes(table, target) if request.classify else _numbers(table, target, spec.range)
    kept = _present(table, target, y, spec.missing)
    features = [name for name in table.names if name not in {target, *unused}]
    if not features:
        raise InputError(f"No column is left from which to predict {target!r}. Keep at least one.")
    for name in features:
        table.typed(name)  # Refuses a notation that is unclear even in the whole file.
    columns = tuple(
        Column(name, "target" if name == target else "unused" if name in unused else "feature")
        for name in table.names
    )
    labels = None if groups is None else _groups(table, groups, kept)
    X = pl.DataFrame({name: raw_cells(table, name) for name in features}).filter(kept)
    return Dataset(columns, target, X, y[kept], labels, kept, _typed(table, groups).filter(kept))


def _typed(table: Table, groups: str | None) -> pl.DataFrame:
    """Lists and the like, which only a dropped column can hold, are left out."""
    kinds = {name: table.series(name).dtype for name in table.names if name != groups}
    plain = [name for name, kind in kinds.items() if not kind.is_nested() and kind not in _OPAQUE]
    cells = pl.DataFrame({name: raw_cells(table, name) for name in plain})
    notations = shown_notation(cells, Notation())
    columns = map(typed, cells, notations)
    return pl.DataFrame(dict(zip(plain, columns, strict=True))).fill_nan(None)


def _numbers(table: Table, target: str, limits: tuple[float, float] | None) -> Floats:
    try:
        values = table.numbers(target, limits[1], limits[0]) if limits else table.numbers(target)
        if limits is None:
            raise range_required(table, target)
    except InputError as error:
        raise InputError(f"{error} If the target holds classes, use --classify.") from error
    if (outside := (values < limits[0]) | (values > limits[1])).any():
        raise InputError(
            f"{table.cell(int(outside.argmax()), target)}: {float(values[outside][0])!r} is "
            f"outside the declared range {limits[0]:.15g} to {limits[1]:.15g}. Correct the value, "
            "or declare a range that holds every possible one."
        )
    return values


def _classes(table: Table, target: str) -> NDArray[Any]:
    """Each class as the file first spells it, so that a prediction reads "True" and not "true"."""
    labels = table.classes(target)
    count = len(set(labels) - {None})
    if count == 1:
        raise InputError(f"Every row has the same {target!r}, so there is nothing to learn.")
    if count > min(max(len(labels) / 2, 10), _MOST_CLASSES):
        raise InputError(
            f"{target!r} has {count:,} different values in {len(labels):,} rows, too many for "
            "classes. For a numeric target, give --range LO HI in place of --classify."
        )
    cells = table.series(target)
    spelling: dict[str | None, str | None] = {None: None}
    for row, label in enumerate(labels):
        if label not in spelling:
            spelling[label] = str(cells[row]).strip() if cells.dtype == pl.String else label
    return np.array([spelling[label] for label in labels], dtype=object)


def _present(table: Table, target: str, y: NDArray[Any], missing: str) -> Bools:
    gaps = np.equal(y, np.array(None)) if y.dtype == object else np.isnan(y)
    if gaps.all():
        raise InputError(f"Column {target!r} is empty. Name another --target.")
    if gaps.any() and missing == "refuse":
        raise InputError(
            f"{table.cell(int(gaps.argmax()), target)}: the target is missing ({gaps.sum():,} "
            "such in all). Rows without one are often the hard ones, so none is skipped unasked. "
            "Fill it in, or drop such rows and narrow the claim with --missing drop."
        )
    return np.asarray(~gaps)


def _groups(table: Table, name: str, kept: Bools) -> NDArray[Any]:
    labels = table.coded(name)
    if (gaps := labels.gaps & kept).any():
        raise InputError(
            f"{table.cell(int(gaps.argmax()), name)}: the group is missing. Give every row one."
        )
    return labels.codes[kept]


def unused_notes(encodings: Iterable[Encoding], typed: pl.DataFrame) -> Iterator[Remark]:
    """A note for each reason, given every stage's encoding and the features with their types."""
    used = {reading.name: reading for encoding in encodings for reading in encoding.in_use()}
    reasons = {column.name: _reason(column, used.get(column.name)) for column in typed}
    for code, text in _REASONS.items():
        if names := [name for name, reason in reasons.items() if reason == code]:
            yield Remark(code, text.format(", ".join(map(repr, names))))


def _reason(column: pl.Series, reading: Reading | None) -> str | None:
    if reading is not None:
        new = reading.strangers > _MOSTLY_NEW * (1 - reading.gaps)
        return "unique-text-column" if new and isinstance(reading.rule, Category) else None
    values = column.drop_nulls()
    if not len(values):
        return "empty-column"
    rarely_repeats = column.dtype == pl.String and 2 * values.n_unique() > len(column)
    return "unique-text-column" if rarely_repeats else "constant-column"


def leak_notes(
    table: pl.DataFrame, y: NDArray[Any], target: str, *, classify: bool
) -> Iterator[Remark]:
    """A note for each column that nearly fixes the target by itself, given its type.

    Such a column leaves the certificate true, but only of rows that come with it, and a column that
    was derived from the target is rarely at hand when the target is wanted.
    """
    rows = np.random.default_rng(0).permutation(len(y))[:_SAMPLE]  # Also breaks ties at random.
    ranks = rankdata(np.unique(y[rows], return_inverse=True)[1])
    for column in table:
        share, namesake = _unexplained(column[rows], ranks, classify), _words(column.name)
        if share <= (_GIVEN_AWAY_BY_NAMESAKE if namesake & _words(target) else _GIVEN_AWAY):
            yield Remark(
                "target-leak",
                f"Column {column.name!r} may give the target away: by itself it accounts for "
                f"{1 - share:.0%} of the variation in {target!r}. Unless it is known before the "
                "target is, leave it out with --drop.",
            )


def _unexplained(column: pl.Series, ranks: Floats, classify: bool) -> float:
    """How much the target differs between rows alike in this column, over between any two rows."""
    first, second = _neighbours(column)
    shares = np.unique(ranks, return_counts=True)[1] / len(ranks)
    chance_to_differ = 1 - float(shares @ shares)
    if len(first) * chance_to_differ < _ENOUGH or 2 * len(first) < len(ranks):
        return 1.0
    steps = ranks[first] - ranks[second]
    if classify:  # Even a copy of the target changes class at each border between two classes.
        changes = max(int(np.count_nonzero(steps)) - (len(shares) - 1), 0)
        return changes / max(len(steps) * chance_to_differ - (len(shares) - 1), 1)
    return float(np.mean(steps**2) / (2 * ranks.var()))


def _neighbours(column: pl.Series) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pairs of rows that are next to each other in value or, for a category, equal."""
    rule = measured_rule(column)
    if rule:
        order = np.lexsort(rule.features(column).T[::-1])
        return order[:-1], order[1:]
    codes = column.cast(pl.String).fill_null("").rank("dense").to_numpy()
    order = np.argsort(codes, kind="stable")
    equal = np.diff(codes[order]) == 0
    return order[:-1][equal], order[1:][equal]


def _words(name: str) -> set[str]:
    """The words of a name, apart from those in brackets, which tend to be units."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|\(.*?\)|\[.*?\]", " ", name)
    return set(re.findall(r"[^\W\d_]{3,}", spaced.casefold())) - {"column"}
