"""A file's rows as features, targets and groups."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._learn.saved.model import Column
from pacbayes._learn.table.features import raw_cells
from pacbayes._learn.tabular.encoding import typed
from pacbayes._learn.tabular.notation import Notation, shown_notation
from pacbayes._numerics.checks import check_choice, check_range
from pacbayes._numerics.types import Bools, Floats
from pacbayes._read import ReadOptions, Table
from pacbayes._statistics.screening import range_required, refuse_outside

_MOST_CLASSES = 1000


@dataclass(frozen=True, kw_only=True)
class Request:
    """What `pacbayes fit` was asked for. Columns are named as the user typed them."""

    target: str
    range: tuple[float, float] | None = None
    classify: bool = False
    model: str = "auto"
    drop: tuple[str, ...] = ()
    groups: str | None = None
    missing: str = "refuse"
    seed: int | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    delta: float = 0.05
    metrics: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    positive: str | None = None
    threshold: float | None = None

    @property
    def audited(self) -> bool:
        given = (self.positive, self.threshold) != (None, None)
        return given or bool(self.metrics or self.require or self.by)

    def __post_init__(self) -> None:
        missing = check_choice(self.missing, "choice for --missing", ("refuse", "drop"))
        object.__setattr__(self, "missing", missing)
        if self.range is not None:
            check_range(self.range, "--range")
        if self.classify and self.range is not None:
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
    the types that the whole file suggests. It serves notes and warnings, and no model sees it.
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
    target = table.resolve(request.target)
    groups = None if request.groups is None else table.resolve(request.groups)
    unused = {groups, *map(table.resolve, request.drop)}
    if target in unused:
        raise InputError(f"{target!r} is the target, so --drop and --groups cannot name it.")
    y = _classes(table, target) if request.classify else _numbers(table, target, request.range)
    kept = _present(table, target, y, request.missing)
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
    plain = [
        name
        for place, name in enumerate(table.names)
        if not table.columns[place].dtype.is_nested()
        and table.columns[place].dtype not in (pl.Binary, pl.Object)
    ]
    cells = pl.DataFrame({name: raw_cells(table, name) for name in plain if name != groups})
    notations = shown_notation(cells, Notation())
    columns = {one.name: typed(one, way) for one, way in zip(cells, notations, strict=True)}
    return pl.DataFrame(columns).fill_nan(None)


def _numbers(table: Table, target: str, limits: tuple[float, float] | None) -> Floats:
    try:
        values = table.numbers(target, limits[1], limits[0]) if limits else table.numbers(target)
        if limits is None:
            raise range_required(target, values)
    except InputError as error:
        raise InputError(f"{error} If the target holds classes, use --classify.") from error
    column = values[:, None]
    outside = (column < limits[0]) | (column > limits[1])
    refuse_outside(column, outside, limits, lambda row, _: table.cell(row, target))
    return values


def _classes(table: Table, target: str) -> NDArray[Any]:
    labels = table.classes(target)
    count = len(set(labels) - {None})
    if count == 1:
        raise InputError(f"Every row has the same {target!r}, so there is nothing to learn.")
    if count > min(max(len(labels) / 2, 10), _MOST_CLASSES):
        raise InputError(
            f"{target!r} has {count:,} different values in {len(labels):,} rows, too many for "
            "classes. For a numeric target, give --range LO HI in place of --classify."
        )
    return _as_written(labels, table.columns[table.names.index(target)])


def _as_written(labels: NDArray[Any], cells: pl.Series) -> NDArray[Any]:
    """Each class as the file first spells it, so that a prediction reads "True" and not "true"."""
    spelling: dict[str | None, str | None] = {None: None}
    for row, label in enumerate(labels):
        if label not in spelling:
            spelling[label] = str(cells[row]).strip() if cells.dtype == pl.String else label
    return np.array([spelling[label] for label in labels], dtype=object)


def _present(table: Table, target: str, y: NDArray[Any], missing: str) -> Bools:
    gaps = _gaps(y)
    if gaps.all():
        raise InputError(f"Column {target!r} is empty. Name another --target.")
    if gaps.any() and missing == "refuse":
        raise InputError(
            f"{table.cell(int(gaps.argmax()), target)}: the target is missing ({gaps.sum():,} "
            "such in all). Rows without one are often the hard ones, so none is skipped unasked. "
            "Fill it in, or drop such rows and narrow the claim with --missing drop."
        )
    return ~gaps


def _groups(table: Table, name: str, kept: Bools) -> NDArray[Any]:
    labels = table.labels(name)
    if (gaps := _gaps(labels) & kept).any():
        raise InputError(
            f"{table.cell(int(gaps.argmax()), name)}: the group is missing. Give every row one."
        )
    return labels[kept]


def _gaps(values: NDArray[Any]) -> Bools:
    if values.dtype == object:
        return np.array([value is None for value in values])
    return np.asarray(np.isnan(values))
