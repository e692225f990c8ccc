"""Whether a table's rows are visibly sorted, which matters when the seed of a shuffle is given.

A given seed holds out fixed positions. In a sorted table those are fixed ranks, and not a random
sample: they can be too easy in most samples, and not in one of twenty.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._diagnostics.columns import is_id_like
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark

Columns = Mapping[str, NDArray[Any]]

TARGET = "\0"  # Its name among the columns, which no other has.
_EXAMINED = 5000
_LETTERS = 100
_ALIKE = 0.5  # The correlation between neighbours' ranks that counts as visible.
_SURPRISE = 4.0  # In standard deviations, which chance gives to one column in 30,000.


def spaced(rows: NDArray[np.intp]) -> NDArray[np.intp]:
    """Evenly spaced ones, which are enough to examine."""
    return rows[:: len(rows) // _EXAMINED + 1]


def order_warning(column: str, remedy: str) -> Remark:
    return Remark(
        "sorted-rows",
        f"The rows are sorted by {column}, or stand in runs of it, and the seed was given. "
        "The rows that it sets aside may then not be a fair sample, and the certificate may "
        f"be false. {remedy}",
    )


def sorted_by(columns: Columns, rows: NDArray[np.intp]) -> str | None:
    """The target or a column, if its neighbouring values are far more alike than by chance.

    ``rows`` are the values' positions in their table.
    """
    for name, values in sorted(columns.items(), key=lambda item: item[0] != TARGET):
        ranks, counts = _ranks(values)
        if len(counts) < 2 or (len(counts) == len(ranks) and _is_serial(name, values, rows)):
            continue
        alike = 1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var())
        telling = min(len(ranks), 8 * (len(ranks) - counts.max()))  # Few, if one value abounds.
        if alike > _ALIKE and alike * telling**0.5 > _SURPRISE:
            return "the target" if name == TARGET else f"column {name!r}"
    return None


def fingerprint(y: NDArray[Any]) -> NDArray[np.uint32]:
    """Numbers that change unforeseeably with the targets."""
    numbers = y if y.dtype.kind in "biuf" else _ranks(y)[0]
    return np.frombuffer(hashlib.sha256(numbers.astype("<f8").tobytes()).digest(), dtype="<u4")


def _ranks(values: NDArray[Any]) -> tuple[Floats, NDArray[np.intp]]:
    """Each value's rank, and how often each distinct value occurs."""
    comparable = (
        np.array([str(one)[:_LETTERS] for one in values]) if values.dtype == object else values
    )
    _, codes, counts = np.unique(comparable, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[codes], counts


def _is_serial(name: str, values: NDArray[Any], rows: NDArray[np.intp]) -> bool:
    """Whether distinct values only number the rows, in whatever order those came."""
    if is_id_like(name) or values.dtype.kind in "OSU":
        return True
    whole = values.dtype.kind in "iuf" and np.array_equal(values, np.round(values))
    return whole and bool(0 < np.median(np.diff(values) / np.diff(rows)) <= 2)
