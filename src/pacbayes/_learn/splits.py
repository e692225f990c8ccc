"""Shuffling rows into an order that every split and stage then cuts, keeping groups whole.

An *observation* is what the bound counts: a group if there are groups, and otherwise a row. Nothing
here looks at a feature or a target, so a cut never depends on the rows that it holds out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from pacbayes._errors import InputError
from pacbayes.posteriors._moments import unit_means


@dataclass(frozen=True)
class Shuffle:
    """Shuffled observations. The ``i``-th holds the rows ``order[starts[i]:starts[i + 1]]``."""

    order: NDArray[np.intp]
    starts: NDArray[np.intp]
    grouped: bool

    def __len__(self) -> int:
        return len(self.starts) - 1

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
        if len(self) >= least:
            return
        noun = "groups" if self.grouped else "rows"
        found = f"only {len(self)}" if self.grouped else f"n_samples = {len(self)}"
        raise InputError(
            f"Too few {noun}: {found}. At least {least} are needed, so that some can train the "
            f"model and others can certify it."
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
    try:
        state = check_random_state(random_state)
    except ValueError as error:
        raise InputError(
            "random_state must be None, a whole number from 0 to 2**32 - 1, or a NumPy generator; "
            f"got {random_state!r}."
        ) from error
    return np.random.default_rng(state.randint(2**32, size=4, dtype=np.uint32))
