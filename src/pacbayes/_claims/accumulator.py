"""Certifying losses that arrive in batches."""

from typing import Any, Self, TypeVar
from warnings import warn

import numpy as np

from pacbayes._claims.mean import Bounding, Subject, certify_mean
from pacbayes._errors import InputError
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Result, Side
from pacbayes._statistics.arrays import as_design, as_matrix, column_names, is_boolean
from pacbayes._statistics.groups import GroupSums
from pacbayes._statistics.screening import Batch, Rows, Rules, screen, stacked
from pacbayes._statistics.tally import Tally, agreed, shape_of

_Result = TypeVar("_Result", bound=Result)
_PENDING_ROWS = 2**14  # Small batches wait until there are this many rows to summarise.
_LOOKED_AGAIN = Remark(
    "looked-again",
    "A certificate was already taken from fewer of these rows. Stopping when the result looks "
    "good makes it false more often than delta allows. Use method='anytime' from the start.",
)


class Accumulator:
    """Evidence about a fixed predictor, gathered batch by batch in bounded memory.

    The arguments are those of `certify`, and so is the result, whatever the sizes and the order
    of the batches. An accumulator can be pickled, to be merged on another machine. With groups it
    keeps a few numbers for each group.

    >>> accumulator = Accumulator(loss_range=(0, 1))
    >>> for batch in ([0, 0, 1], [0] * 97):
    ...     _ = accumulator.update(batch)
    >>> round(accumulator.certificate().bound, 4)
    0.0466
    """

    def __init__(
        self,
        loss_range: tuple[float, float],
        *,
        side: Side = "upper",
        missing: str = "refuse",
        clip: bool = False,
        max_weight: float | None = None,
        max_group_size: int | None = None,
        policy: bool = False,
    ) -> None:
        self._rules = Rules(loss_range, side, missing, clip, max_weight, max_group_size, policy)
        self._tally = Tally()
        self._pending: list[Rows] = []
        self._waiting = 0
        self._binary = True
        self._names: tuple[str, ...] | None = None
        self._first_look: int | None = None

    def update(
        self, losses: Any, groups: Any = None, *, strata: Any = None, weights: Any = None
    ) -> Self:
        """Add a batch of losses, or of rows by candidates. A refused batch changes nothing."""
        names = self._agreed(column_names(losses))
        batch = Batch(values=as_matrix(losses), design=as_design(losses, groups, strata, weights))
        blocks = screen(batch, self._rules, identify=True)
        if len(batch.values) >= _PENDING_ROWS:
            self._tally = self._flushed().merge(Tally.over(blocks))
        else:
            for rows in blocks:
                self._hold(rows)
        self._names = names
        self._binary &= is_boolean(losses, self._rules.range) or not len(batch.values)
        return self

    def merge(self, other: "Accumulator") -> Self:
        """Add to this accumulator the rows of another, which must be different rows."""
        if other is self or not isinstance(other, Accumulator):
            raise InputError("merge needs another Accumulator, which holds other rows.")
        if other._rules != self._rules:
            raise InputError("Only accumulators with the same range and settings can merge.")
        names = self._agreed(other._names)
        self._tally = self._flushed().merge(other._flushed())
        self._names, self._first_look = names, self._first_look or other._first_look
        self._binary &= other._binary
        return self

    def certificate(self, *, delta: float = 0.05, method: str = "auto") -> Certificate:
        """The certificate for the rows so far. To look more than once, use method="anytime"."""
        tally = self._flushed()
        again = (
            self._first_look or tally.rows
        ) < tally.rows and method.strip().lower() != "anytime"
        warnings = [_LOOKED_AGAIN] if again else []
        subject = Subject(names=self._names, binary=self._binary, warnings=warnings)
        result = certify_mean(tally, self._rules, subject, Bounding(delta, method))
        self._first_look = self._first_look or tally.rows
        return announced(result)

    def _hold(self, rows: Rows) -> None:
        agreed(shape_of(self._pending[0]) if self._pending else self._tally.shape, shape_of(rows))
        self._pending.append(stacked([rows]))  # A copy, as the caller may reuse the arrays.
        self._waiting += len(rows.losses)
        if self._waiting >= _PENDING_ROWS:
            self._flushed()

    def _flushed(self) -> Tally:
        if self._pending:
            self._tally = self._tally.merge(Tally.of(stacked(self._pending)))
            self._pending, self._waiting = [], 0
        return self._tally

    def _agreed(self, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names and self._names and names != self._names:
            raise InputError(
                f"The columns {list(names)} are not the earlier {list(self._names)}. "
                "Pass the same columns in the same order."
            )
        return self._names or names

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance(old := state["_tally"], Pickled):
            state = {**state, "_rules": old.rules, "_tally": _from_release_1(old)}
            state |= {"_pending": [], "_waiting": 0, "_binary": False}
        vars(self).update(state)


class Pickled:
    """Takes the attributes of the tally and the group sums in a pickle of release 0.1."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


def _from_release_1(old: Pickled) -> Tally:
    if old._layout is None:
        return Tally()
    groups: dict[Any, GroupSums] = {}
    if old._groups is not None:
        labels = np.fromiter(old._groups._positions, dtype=object)
        groups[None] = GroupSums(((labels, old._groups._sums[:, : len(labels)]),))
    kept = Tally(
        shape=(old._layout[0], ("groups",) if old._layout[1] else ()),
        rows=old.rows - old._pending_rows,
        missing=old.missing,
        clipped=old.clipped,
        summaries={None: tuple(old._summaries)} if old._summaries else {},
        groups=groups,
        trace=old._trace,
    )
    return kept.merge(Tally.over(Rows(losses=losses) for losses in old._pending))


def announced(result: _Result) -> _Result:
    """Raise the result's warnings at the caller of a public function."""
    for message in result.warnings:
        warn(str(message), UserWarning, stacklevel=3)
    return result
