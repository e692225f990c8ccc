"""The entries of a ledger that one mean runs over, and the evidence that they make."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._numerics.types import Floats, Ints
from pacbayes._results import Evidence
from pacbayes._statistics.masses import Masses
from pacbayes._statistics.summary import Summary

MOST_LEVELS = 2**13  # Finer steps would move a bound by a few hundredths of its margin at most.


@dataclass(frozen=True, kw_only=True)
class Entries:
    """For each entry: its rows, and its value and weight in [0, 1], rounded down and up.

    ``weights`` and ``total`` are the exact sums of w and of w x. With groups, a row's weight is
    divided by its group's size, or by the largest size, so that a group weighs at most 1.
    ``index`` is the entry's place in the ledger.
    """

    index: Ints
    rows: Floats
    low: Floats
    high: Floats
    weights: Floats
    total: Floats
    light: Floats | None = None
    heavy: Floats | None = None
    group: Ints | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame, sizes: pl.DataFrame | None) -> "Entries":
        """``sizes`` has each group's code and the size by which to divide."""
        given = {
            name: frame[name].to_numpy() for name in frame.columns if frame[name].dtype.is_numeric()
        }
        zeros = np.zeros(frame.height)
        entries = cls(
            index=np.arange(frame.height),
            rows=given["rows"].astype(np.float64),
            low=given.get("value_low", zeros),
            high=given.get("value_high", zeros),
            weights=given["weights"],
            total=given["total"],
            light=given.get("weight_low"),
            heavy=given.get("weight_high"),
        )
        if sizes is None:
            return entries
        own = frame.select("group").join(sizes, on="group", how="left", maintain_order="left")
        size = own["size"].to_numpy()
        return replace(
            entries,
            weights=entries.weights / size,
            total=entries.total / size,
            light=given.get("weight_low", 1.0) / size,
            heavy=given.get("weight_high", 1.0) / size,
            group=own["code"].to_numpy(),
        )

    def take(self, chosen: NDArray[Any]) -> "Entries":
        given = {one.name: getattr(self, one.name) for one in fields(self)}
        return Entries(**{k: None if v is None else v[chosen] for k, v in given.items()})  # type: ignore[arg-type]

    def valued(self, values: Floats) -> "Entries":
        """With exact values, one for each entry of the whole ledger."""
        own = values[self.index]
        return replace(self, low=own, high=own, total=own * self.weights)

    def among(self, marked: NDArray[np.bool_]) -> "Entries":
        """Those that are marked, of all the ledger's entries."""
        return self.take(marked[self.index])

    @property
    def n(self) -> int:
        """The observations: rows, or groups with such a row."""
        return int(self.rows.sum()) if self.group is None else len(np.unique(self.group))

    @property
    def mean(self) -> float | None:
        weight = float(self.weights.sum())
        return min(float(self.total.sum()) / weight, 1.0) if weight else None

    def evidence(self, *, flipped: bool, fixed_grid: bool = False) -> Evidence | None:
        """About the mean, or about 1 minus the mean. None if there is no row.

        The values choose how coarse their grid is, which only a bound that is proved to rise with
        each loss allows. A ``fixed_grid`` follows from the number of rows alone.
        """
        if not len(self.rows):
            return None
        losses = 1 - self.low if flipped else self.high
        if self.heavy is None or self.light is None:
            if fixed_grid and self.n > MOST_LEVELS:
                losses = np.ceil(losses * MOST_LEVELS) / MOST_LEVELS
            return Summary.of_counts(losses, self.rows, MOST_LEVELS + 1).evidence()
        bad, good, counts = self.heavy * losses, self.light * (1 - losses), self.rows
        if self.group is not None:
            codes = np.unique(self.group, return_inverse=True)[1]
            bad, good = (np.minimum(np.bincount(codes, counts * one), 1.0) for one in (bad, good))
            counts = np.ones(len(bad))
        sums = float(counts @ bad), float(counts @ (bad + good))
        return Masses.of_pairs(bad, good, counts, *sums).evidence()


def subgroups_of(
    frame: pl.DataFrame, by: Sequence[str], known: Collection[tuple[int, str]] = ()
) -> Iterator[tuple[str | None, str | None, NDArray[Any]]]:
    """All rows and then each subgroup: its column, its name, and its places in the frame.

    Those that are ``known``, by their column's index and their label, need have no row.
    """
    yield None, None, np.arange(frame.height)
    for index, column in enumerate(by):
        places = frame.select(label=f"by{index}").with_row_index().group_by("label").agg("index")
        found = {label: places["index"][at].to_numpy() for at, label in enumerate(places["label"])}
        for label in sorted({*found, *(one for at, one in known if at == index)}, key=natural):
            own = found.get(label, np.arange(0))
            yield column, label if len(by) == 1 else f"{column}={label}", own


def natural(label: str) -> tuple[float, str]:
    """Numbers by their value, and then text."""
    try:
        number = float(label)
    except ValueError:
        return np.inf, label
    return (number if number == number else np.inf), label
