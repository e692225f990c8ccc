"""Shuffling rows into an order that every split and stage then cuts, keeping groups whole.

An *observation* is what the bound counts: a group if there are groups, and otherwise a row.

The shuffle must be independent of the rows' values. A fresh seed ensures that, and so does any
seed if the rows come in random order. But a given seed sets fixed positions aside, and in sorted
rows those are fixed ranks: they can be too easy in most samples, and not in one of twenty. So the
seed of sorted rows is mixed with their hash, which gives each sample a shuffle of its own.
"""

import hashlib
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._remarks import Remark, Sign
from pacbayes.posteriors._moments import unit_means

_EXAMINED = 5000  # Evenly spaced rows, which are enough to show an order.
_ALIKE = 0.5  # The correlation between neighbours' ranks that counts as sorted.
_SURPRISE = 4.0  # In standard deviations, which chance gives to one column in 30,000.
_FEWEST_RUNS = 8  # Two samples with so many runs of equal rows are hardly ever the same sample.
_FRESH = Remark("fresh-seed", "The shuffle had a fresh seed, so the order of the rows is harmless.")
_HASHED = Remark(
    "hashed-seed",
    "The rows are sorted, so the given seed was mixed with their hash. That sets other positions "
    "aside in each sample, as a fresh seed does.",
)
_ORDER = Remark(
    "order-unrelated",
    "The order of the rows has nothing to do with their values. The seed was given, so it sets the "
    "same positions aside in every sample.",
)
_SORTED = Sign(
    "sorted-rows",
    "The rows are sorted and have only a few different values, so a given seed sets the same ranks "
    "aside in most samples, and those are not a fair sample. Leave the seed out.",
    "the seed was drawn at random for these rows",
)


@dataclass(frozen=True)
class Shuffle:
    """Shuffled observations. The ``i``-th holds the rows ``order[starts[i]:starts[i + 1]]``."""

    order: NDArray[np.intp]
    starts: NDArray[np.intp]
    grouped: bool

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def noun(self) -> str:
        return "groups" if self.grouped else "rows"

    def rows(self, start: int = 0, stop: int | None = None) -> NDArray[np.intp]:
        """The table's positions of the rows of observations ``start`` to ``stop - 1``."""
        return self.order[self.starts[start] : self.starts[len(self) if stop is None else stop]]

    def sizes(self, start: int = 0, stop: int | None = None) -> NDArray[np.intp]:
        """The number of rows in each of those observations."""
        return np.diff(self.starts[start : None if stop is None else stop + 1])

    def numbers(self, start: int = 0, stop: int | None = None) -> NDArray[np.intp]:
        """For each of ``rows(start, stop)``, the number of its observation."""
        sizes = self.sizes(start, stop)
        return np.repeat(np.arange(start, start + len(sizes)), sizes)

    def means(
        self, values: NDArray[np.float64], start: int = 0, stop: int | None = None
    ) -> NDArray[np.float64]:
        """Each observation's mean of ``values``, a vector in the order of ``rows(start, stop)``."""
        return unit_means(values, self.sizes(start, stop)) if self.grouped else values

    def require(self, least: int) -> None:
        """Refuse a sample of fewer than ``least`` observations."""
        if len(self) < least:
            count = "n_samples = " * (len(self) == 1 and not self.grouped)  # As scikit-learn asks.
            raise InputError(
                f"Too few {self.noun}: {count}{len(self)}. At least {least} are needed, so that "
                "some can train the model and others can certify it."
            )

    def cut(self, share: float, *, keep: int = 1) -> int:
        """Where to cut so that about ``share`` of the observations come first.

        At least one observation lies before the cut and at least ``keep`` after it.
        """
        self.require(keep + 1)
        return min(max(round(share * len(self)), 1), len(self) - keep)


def shuffle_rows(n_rows: int, groups: NDArray[np.intp] | None, rng: np.random.Generator) -> Shuffle:
    """``groups`` numbers each row's group from 0, as ``check_groups`` does."""
    if groups is None:
        return Shuffle(rng.permutation(n_rows), np.arange(n_rows + 1), grouped=False)
    places = rng.permutation(int(groups.max()) + 1)[groups]
    starts = np.concatenate([[0], np.cumsum(np.bincount(places))])
    return Shuffle(np.argsort(places, kind="stable"), starts, grouped=True)


def generator(random_state: Any) -> np.random.Generator:
    """A generator from an estimator's ``random_state``.

    Its stream is unrelated to ``default_rng(random_state)``, with which a user may well have made
    or shuffled the data: the shuffle must be independent of the rows.
    """
    if isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state.integers(2**32, size=4))
    if isinstance(random_state, Integral) and 0 <= int(random_state) < 2**32:
        random_state = np.random.RandomState(int(random_state))
    if not isinstance(random_state, np.random.RandomState):
        raise InputError(
            "random_state must be None, a whole number from 0 to 2**32 - 1, or a NumPy generator; "
            f"got {random_state!r}."
        )
    return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))


def examined_rows(n_rows: int, groups: NDArray[np.integer[Any]] | None) -> NDArray[np.intp]:
    """The rows in which to look for an order: one for each of some evenly spaced observations."""
    firsts = np.arange(n_rows) if groups is None else np.unique(groups, return_index=True)[1]
    return firsts[:: len(firsts) // _EXAMINED + 1]


def salt_for(table: pl.DataFrame, rows: NDArray[np.intp]) -> tuple[int, ...]:
    """Numbers to mix into the seed: the table's hash if it is sorted, and otherwise none.

    ``table`` holds the `examined_rows`, and ``rows`` their positions.
    """
    if not any(_is_sorted(column, rows) for column in table):
        return ()
    digest = hashlib.sha256(table.write_csv(include_header=False).encode()).digest()
    return tuple(np.frombuffer(digest, dtype="<u4").tolist())


def signs_in_order(table: pl.DataFrame, salt: tuple[int, ...], *, given: bool) -> list[Sign]:
    """The sign that sorted rows vary too little for their hash to stand in for a fresh seed."""
    if not (given and salt):
        return []
    runs = table.select(pl.struct(pl.all()).rle_id().max() + 1).item()
    return [_SORTED] if runs < _FEWEST_RUNS else []


def seed_remarks(salt: tuple[int, ...], *, given: bool) -> tuple[list[Remark], list[Remark]]:
    """Why the shuffle is independent of the rows: what was checked, and what the user declares."""
    if given and not salt:
        return [], [_ORDER]
    return [_HASHED if given else _FRESH], []


def _is_sorted(column: pl.Series, rows: NDArray[np.intp]) -> bool:
    """Whether neighbouring values are far more alike than by chance. Row numbers do not count."""
    ranks = column.rank().cast(pl.Float64).fill_null(0).to_numpy()
    if not ranks.var():
        return False
    alike = 1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var())
    if alike <= _ALIKE:
        return False
    commonest = np.unique(ranks, return_counts=True)[1].max()
    telling = min(len(ranks), 8 * (len(ranks) - commonest))  # Few, if one value abounds.
    return bool(alike * telling**0.5 > _SURPRISE) and (commonest > 1 or not _counts(column, rows))


def _counts(distinct: pl.Series, rows: NDArray[np.intp]) -> bool:
    """Whether distinct values only number the rows, in whatever order those came."""
    if not distinct.dtype.is_numeric():
        return distinct.dtype == pl.String
    values = distinct.cast(pl.Float64).to_numpy()
    whole = np.array_equal(values, np.round(values))
    return whole and bool(0 < np.median(np.diff(values) / np.diff(rows)) <= 2)
