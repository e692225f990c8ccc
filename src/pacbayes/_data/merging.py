"""How summaries of different rows become one, whatever order and pieces the rows came in."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

_Summary = TypeVar("_Summary")
_AT_A_TIME = 16


def merged(*parts: _Summary) -> _Summary:
    """The summary of the rows of all the parts.

    A summary is None, or has a method ``merge``, or is a count or a sum, or a list that grows, or a
    dict or dataclass of summaries. Text must be the same in all parts.
    """
    present: list[Any] = [part for part in parts if part is not None]
    first, *others = present or [None]
    result: Any
    if not others or isinstance(first, str):
        result = first
    elif hasattr(first, "merge"):
        result = first.merge(*others)
    elif isinstance(first, dict):
        keys = dict.fromkeys(key for part in present for key in part)
        result = {key: merged(*(part.get(key) for part in present)) for key in keys}
    elif is_dataclass(first):
        names = [field.name for field in fields(first)]
        result = type(first)(**{n: merged(*(getattr(one, n) for one in present)) for n in names})  # type: ignore[misc]
    else:
        result = sum(others, first)
    return result  # type: ignore[no-any-return]


def merged_in_turn(parts: Iterable[_Summary]) -> _Summary:
    """The same for any number of parts, of which only a few are held at a time."""
    waiting: list[_Summary] = []
    for part in parts:
        waiting = [merged(*waiting, part)] if len(waiting) >= _AT_A_TIME else [*waiting, part]
    return merged(*waiting)


_TILE = 2**14
_WIDE = 32
_ODD = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB))


@dataclass(frozen=True)
class Fingerprint:
    """A hash of rows that ignores their order: their number, and two sums of their scrambled bits.

    It tells data apart. It is no defence against someone who sets out to forge it.
    """

    rows: int = 0
    first: int = 0
    second: int = 0

    @classmethod
    def of(cls, values: NDArray[Any], totals: NDArray[np.uint64] | None = None) -> "Fingerprint":
        """The fingerprint of rows by columns. Their `bit_totals`, if known, save a pass."""
        if totals is not None:
            values = values[:, :_WIDE]
        result, width = cls(), values.shape[1]
        height = max(min(_TILE // min(width, _WIDE), 8 * _TILE // width), 1)
        for start in range(0, len(values), height):
            rows = slice(start, start + height)
            rest = bit_totals(values[rows, _WIDE:])
            if totals is not None:
                rest = totals[rows] - bit_totals(values[rows])
            first = _scrambled(_lead_bits(values[rows]) + rest)
            result = merged(result, cls(len(first), int(first.sum()), int(_scrambled(first).sum())))
        return result

    def digest(self, rows: int = 1) -> str | None:
        """In hexadecimal, or None if it covers fewer rows than were counted."""
        text = f"{self.rows} {self.first % 2**64} {self.second % 2**64}"
        return hashlib.sha256(text.encode()).hexdigest() if self.rows >= rows else None


def bit_totals(values: NDArray[Any]) -> NDArray[np.uint64]:
    """The sum of each row's bits. To save time, that is all that a wide matrix's tail adds."""
    return np.asarray(values.astype(np.float64, copy=False).view(np.uint64).sum(axis=1))


def _lead_bits(values: NDArray[Any]) -> NDArray[np.uint64]:
    """A word for each row, from its first columns."""
    lead = values[:, :_WIDE].astype(np.float64) + 0.0  # One zero,
    lead[np.isnan(lead)] = np.nan  # and one NaN.
    places = _scrambled(np.arange(1, lead.shape[1] + 1, dtype=np.uint64))
    return np.asarray(_scrambled(lead.view(np.uint64) + places).sum(axis=1))


def _scrambled(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    for factor in _ODD:
        bits = bits ^ (bits >> np.uint64(31))
        bits *= factor
    return bits
