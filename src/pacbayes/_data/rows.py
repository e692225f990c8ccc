"""The one shape that every file, log and array is given before anything is measured."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pacbayes._data.attempts import Reducer
from pacbayes._data.labels import Labels, combinations
from pacbayes._numerics import Bools, Floats, Ints

# Numbers, with NaN in a gap; a row of numbers for each row; or labels.
Column: TypeAlias = Any
# Names a cell for a message, given its row and its column's name.
Place: TypeAlias = Callable[[int, str], str]


def by_position(row: int, column: str) -> str:
    """A cell of an array."""
    return f"{column}, row {row} (counting from 0)"


@dataclass(frozen=True, kw_only=True)
class Asked:
    """Says of each row whose attempt it is, and at which question.

    ``question``, ``task`` and ``unit`` are numbers from 0. A unit is the attempts that one of the
    ``rules`` takes together; a question has several if it was asked in several tasks or runs.
    """

    model: Labels
    question: Ints
    task: Ints
    unit: Ints
    rule: Ints
    rules: tuple[Reducer, ...]

    def __getitem__(self, rows: Any) -> "Asked":
        columns = {name: column[rows] for name, column in vars(self).items() if name != "rules"}
        return replace(self, **columns)


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Some rows, as columns with roles.

    Attributes
    ----------
    outputs : for each model, its losses, scores or predictions, in the user's units.
    target : the true values, beside predictions.
    decided : for each model, the classes that it predicts.
    own : the values of the user's own metrics, by the metric's name and the model.
    judges : for each model, a judge's scores.
    groups, strata, weights, subgroups : the design. The subgroups go by their column's name.
    asked : set if the rows are attempts at questions, or of several models in turn.
    counts : how many rows each one stands for, if not one.
    place : names a cell for a message.

    `prepare` then sets the rest. Where a value was missing, ``outputs`` holds the least that it
    could have been and ``highs`` the greatest. ``missing`` and ``clipped`` count rows, ``binary``
    says that each value is 0 or 1 by definition, and ``attempts`` says in words how attempts
    became one value. They are ``lopsided`` if the models made different numbers at a question.
    """

    outputs: tuple[Column, ...]
    target: Column | None = None
    decided: tuple[Labels, ...] = ()
    own: Mapping[tuple[str, int], Floats] = field(default_factory=dict)
    judges: tuple[Floats, ...] = ()
    groups: Labels | None = None
    strata: Labels | None = None
    weights: Floats | None = None
    subgroups: Mapping[str, Labels] = field(default_factory=dict)
    asked: Asked | None = None
    counts: Ints | None = None
    place: Place = by_position
    highs: tuple[Floats, ...] = ()
    missing: int = 0
    clipped: int = 0
    binary: bool = False
    attempts: str = ""
    lopsided: bool = False

    def __len__(self) -> int:
        return len(self.outputs[0])

    def __getitem__(self, chosen: Ints | Bools) -> "Rows":
        """The rows at these positions, or that this mask marks. They keep their places."""
        rows = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        taken = _each_column([self], lambda columns: columns[0][rows])
        return replace(taken, place=lambda row, column: self.place(int(rows[row]), column))

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        """The prepared rows of each part in turn."""
        return parts[0] if len(parts) == 1 else _each_column(parts, _stacked)

    @cached_property
    def confusion(self) -> tuple[list[NDArray[Any]], Ints, Ints]:
        """The distinct combinations of the true and the decided classes, as a column for each; then
        each row's combination, and the rows of each. A metric of classes needs only these."""
        columns = [self.target, *self.decided]
        cells, rows = combinations([column.codes for column in columns])  # type: ignore[union-attr]
        sizes = np.bincount(cells, self.counts).astype(np.int64)
        return [column[rows].array() for column in columns], cells, sizes  # type: ignore[index]


def gaps_of(column: Column) -> Bools:
    """Which rows of a column lack a value."""
    if isinstance(column, Labels):
        return column.gaps
    return np.asarray(np.isnan(column) if column.ndim == 1 else np.isnan(column).any(axis=1))


def _each_column(parts: Sequence[Rows], change: Callable[[list[Column]], Column]) -> Rows:
    """The first part, with each column replaced by what ``change`` makes of it in all the parts."""
    first, changed = parts[0], dict[str, Any]()
    for name in ("target", "groups", "strata", "weights", "asked", "counts"):
        if getattr(first, name) is not None:
            changed[name] = change([getattr(part, name) for part in parts])
    for name in ("outputs", "decided", "judges", "highs"):
        models = zip(*(getattr(part, name) for part in parts), strict=True)
        changed[name] = tuple(change(list(columns)) for columns in models)
    for name in ("subgroups", "own"):
        keys = getattr(first, name)
        changed[name] = {key: change([getattr(part, name)[key] for part in parts]) for key in keys}
    return replace(first, **changed)


def _stacked(columns: list[Column]) -> Column:
    return Labels.joined(columns) if isinstance(columns[0], Labels) else np.concatenate(columns)
