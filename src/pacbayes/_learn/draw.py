"""The start of every learner's run: a seed, a shuffle, and a look at whether the rows suit them."""

import secrets
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._learn.sorting import fingerprint, order_warning, sorted_by, spaced
from pacbayes._learn.splits import Shuffle, generator, shuffle_rows
from pacbayes._learn.tabular.frames import columns_of, copy_warnings, file_warnings
from pacbayes._remarks import Remark
from pacbayes._results import Scope

_ORDER = Remark(
    "order-unrelated",
    "The order of the rows has nothing to do with their values. The seed was given, and so is no "
    "safeguard against sorted rows.",
)
_FRESH = Remark("fresh-seed", "The shuffle had a fresh seed, so the order of the rows is harmless.")


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a command knows of the rows: words for the claim, and all the columns of their file."""

    units: str = ""
    dropped: int | None = None
    table: pl.DataFrame | None = None


@dataclass(frozen=True, kw_only=True)
class Draw:
    """``seed`` repeats the run. It is None if the user gave a generator."""

    shuffle: Shuffle
    rng: np.random.Generator
    seed: int | None
    origin: Origin
    checked: tuple[Remark, ...]
    declared: tuple[Remark, ...]
    warnings: tuple[Remark, ...]

    def scope(self, scope: Scope) -> Scope:
        """The scope, with what one observation is and the origin's words."""
        return replace(
            scope,
            population="groups" if self.shuffle.grouped else "rows",
            units=self.origin.units,
            dropped=self.origin.dropped,
            needed="" if self.origin.dropped is None else "a target",
        )


def draw_rows(
    random_state: Any, X: Any, y: NDArray[Any], groups: NDArray[np.intp] | None, origin: Origin
) -> Draw:
    """Without ``random_state`` the seed comes from the system, not from NumPy's global state."""
    given = random_state is not None
    seed = random_state if given else secrets.randbits(32)
    rng, warnings = generator(seed), []
    firsts = np.arange(len(y)) if groups is None else np.unique(groups, return_index=True)[1]
    rows = spaced(firsts)
    columns = (
        columns_of(X, y, rows) if origin.table is None else columns_of(origin.table, None, rows)
    )
    if (name := sorted_by(columns, rows)) is not None:
        # Mixed with the targets, one seed holds out other ranks in each sample. That brings the
        # chance of a false claim near delta, but proves nothing, so the warning stays.
        rng = np.random.default_rng([*rng.integers(2**32, size=4), *fingerprint(y)])
        warnings += (
            [order_warning(name, "Leave out the seed, to get a fresh one.")] if given else []
        )
    if groups is None:
        warnings += copy_warnings(X, y) if origin.table is None else file_warnings(origin.table)
    return Draw(
        shuffle=shuffle_rows(len(y), groups, rng),
        rng=rng,
        seed=int(seed) if isinstance(seed, Integral) else None,
        origin=origin,
        checked=() if given else (_FRESH,),
        declared=(_ORDER,) if given else (),
        warnings=tuple(warnings),
    )
