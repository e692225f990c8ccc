"""A column of classes, groups or other labels, held as a number for each row."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Ints

_FEW = 2**12  # Below this, Python is quicker than importing Polars.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i has the label ``names[codes[i]]``, or none if its code is -1.

    The names are distinct, and some may belong to no row. Those from a file are text.
    """

    codes: Ints
    names: NDArray[Any]

    @classmethod
    def named(cls, codes: Ints, names: Sequence[str | None]) -> "Labels":
        """From names that may repeat, and in which None is no label."""
        distinct = (name for name in dict.fromkeys(names) if name is not None)
        known: dict[str | None, int] = {name: at for at, name in enumerate(distinct)}
        renumbered = np.array([*(known.get(name, -1) for name in names), -1])
        return cls(renumbered[codes], np.array(list(known), dtype=object))

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        """The rows of each part in turn."""
        codes, names = factorise(joined([part.names for part in parts]))
        ends = np.cumsum([len(part.names) for part in parts])[:-1]
        pairs = zip(parts, np.split(codes, ends), strict=True)
        return cls(np.concatenate([np.append(new, -1)[part.codes] for part, new in pairs]), names)

    @classmethod
    def crossed(cls, parts: Sequence["Labels"], between: str) -> "Labels":
        """A label for each combination of the columns' labels. A gap in any of them is a gap."""
        if len(parts) == 1:
            return parts[0]
        codes, first = combinations([part.codes for part in parts])
        rows = zip(*(part[first].tolist() for part in parts), strict=True)
        return cls.named(codes, [None if None in row else between.join(row) for row in rows])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.names)

    @property
    def gaps(self) -> Bools:
        """Which rows have no label."""
        return self.codes < 0

    def among(self, names: Sequence[Any]) -> Bools:
        """Which rows have one of these labels."""
        return np.append(np.isin(self.names, np.array(names, dtype=object)), False)[self.codes]

    def as_text(self) -> "Labels":
        """The same labels, with ids in whole numbers spelled out."""
        return Labels(self.codes, self.names.astype(str).astype(object))

    def array(self) -> NDArray[Any]:
        """Each row's label, or None."""
        return np.append(self.names.astype(object), np.array([None]))[self.codes]

    def tolist(self) -> list[Any]:
        return list(self.array())

    def counts(self) -> Counter[Any]:
        """The rows of each label that has any."""
        sizes = np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]
        return Counter(dict(zip(self.names[sizes > 0], sizes[sizes > 0].tolist(), strict=True)))

    def split(self) -> Iterator[tuple[Any, Ints]]:
        """Each label that has rows, with their positions. The gaps come first, as None."""
        small = self.codes.astype(np.int16) if len(self.names) < 2**15 else self.codes
        sizes = np.bincount(self.codes + 1, minlength=len(self.names) + 1)
        places = np.split(np.argsort(small, kind="stable"), np.cumsum(sizes)[:-1])
        pairs = zip([None, *self.names.tolist()], places, strict=True)
        return ((name, rows) for name, rows in pairs if len(rows))


def natural(label: str) -> tuple[float, str]:
    """A key that sorts numbers by their value, and then text."""
    try:
        number = float(label)
    except ValueError:
        return np.inf, label
    return (number if number == number else np.inf), label


def is_missing(label: object) -> bool:
    """Whether a label is None, NaN or the like."""
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas.NA has no truth value.
        return True
    except ValueError as error:
        raise InputError(f"Labels must be text or ids, and not lists ({error}).") from error


def text_of(label: Any, *, classes: bool = True) -> str | None:
    """One spelling for 1, 1.0 and, among classes, True."""
    if is_missing(label):
        return None
    if isinstance(label, bool | np.bool_):
        return str(int(label) if classes else label)
    return str(int(label) if isinstance(label, float | np.floating) and label % 1 == 0 else label)


def combinations(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """For columns of codes: a number from 0 for each row's combination, and a row that has each.

    The numbers rise with the codes, so they do not depend on the order of the rows.
    """
    numbers, size = np.zeros(len(columns[0]), dtype=np.int64), 1
    for codes in columns:
        width = int(codes.max(initial=0)) + 2
        numbers, size = numbers * width + (codes + 1), size * width
        if size > 4 * len(codes) + _FEW:
            distinct, numbers = np.unique(numbers, return_inverse=True)
            size = len(distinct)
    rows = np.full(size, -1)
    rows[numbers] = np.arange(len(numbers))
    return (np.cumsum(rows >= 0) - 1)[numbers], rows[rows >= 0]


def factorise(labels: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """A code for each label, and the distinct labels in the order of their first rows."""
    first = _first_rows(labels)
    leads = first == np.arange(len(labels))
    return (np.cumsum(leads) - 1)[first], labels[leads]


def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Several arrays of labels as one. Whole numbers become text if other labels are text."""
    if len({part.dtype for part in parts if len(part)}) > 1:
        parts = [part.astype(str).astype(object) for part in parts]
    return np.concatenate([part for part in parts if len(part)] or parts[:1])


def _first_rows(labels: NDArray[Any]) -> Ints:
    """For each row, the first row with the same label."""
    if labels.dtype.kind in "biumM":
        return _first_by_hashing(labels.astype(np.int64).view(np.uint64))
    if labels.dtype.kind == "f":
        return _first_by_hashing((labels.astype(np.float64) + 0.0).view(np.uint64))
    cells = labels.tolist()
    if len(cells) >= _FEW and (first := _first_among_texts(cells)) is not None:
        return first
    known: dict[Any, int] = {}
    try:
        return np.fromiter(map(known.setdefault, cells, range(len(cells))), np.int64, len(cells))
    except TypeError as error:
        raise InputError(f"Labels must be text or ids ({error}).") from error


def _first_by_hashing(keys: NDArray[np.uint64]) -> Ints:
    """Each slot of a table takes its first row. Rows with another key than that try again."""
    first, rows, waiting = np.empty(len(keys), dtype=np.int64), np.arange(len(keys)), keys
    while len(rows):
        bits = len(rows).bit_length()
        slots = ((waiting * _GOLDEN) >> np.uint64(64 - bits)).view(np.int64)
        table = np.full(1 << bits, len(keys))
        np.minimum.at(table, slots, rows)
        first[rows] = found = table[slots]
        others = keys[found] != waiting
        rows, waiting = rows[others], waiting[others]
    return first


def _first_among_texts(cells: list[Any]) -> Ints | None:
    """None unless all are text."""
    import polars as pl

    try:
        labels = pl.Series(cells, dtype=pl.String)
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        return None
    frame = pl.DataFrame({"label": labels, "row": np.arange(len(cells))})
    return np.asarray(frame.select(pl.min("row").over("label")).to_series().to_numpy())
