"""Watching losses that arrive in Python."""

from typing import Any, Self

import numpy as np

from pacbayes._claims.measures import measures_of
from pacbayes._data.prepare import prepare
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_labels, as_matrix
from pacbayes._monitor.observations import Observations, in_order_of_arrival, step
from pacbayes._monitor.watch import scaled_limit
from pacbayes._numerics.checks import as_floats, check_choice, check_delta, check_range
from pacbayes._results import Side
from pacbayes.bounds._change import Crossing, Wealth, alarm_level

_FORMAT_VERSION = 1


class Monitor:
    """An alarm for when the expected loss has risen above a limit, or a score has fallen below it.

    If each row's expected loss, given all earlier rows, keeps to the limit, the chance that the
    alarm is ever raised is at most ``delta``, however long it runs. The rows need not be
    independent or alike. A monitor has a constant size, and can be pickled.

    Parameters
    ----------
    limit : float
        Such as a certificate's ``bound``.
    loss_range : (low, high)
        Limits that every possible value keeps to.
    side : "upper" or "lower"
        "lower" takes the values as scores, which must be at least the limit.
    delta : float
        The probability of ever raising a false alarm.

    Examples
    --------
    >>> monitor = Monitor(0.05, loss_range=(0, 1))
    >>> monitor.update(([0] * 49 + [1]) * 100).alarm is None
    True
    >>> monitor.update([1, 0, 0] * 100).alarm, monitor.change
    (5300, 5000)
    """

    __module__ = "pacbayes"

    def __init__(
        self,
        limit: float,
        *,
        loss_range: tuple[float, float],
        side: Side = "upper",
        delta: float = 0.05,
    ) -> None:
        self._spec = _spec(check_range(loss_range, "loss_range"), side)
        (low, high), given = self._spec.value_range, as_floats(limit, "limit")
        worst = high if self._spec.side == "upper" else low
        if given.ndim or not low <= given <= high or given == worst:
            raise InputError(
                f"limit must be one number between {low:.15g} and {high:.15g} that a mean could "
                f"break, got {limit!r}. Give it in the units of the values."
            )
        self._limit = scaled_limit(float(given), (low, high), self._spec.side)
        self._level = alarm_level(check_delta(delta))
        self._wealth = Wealth()
        self._crossing: Crossing | None = None

    @property
    def n(self) -> int:
        """The rows seen so far. A group counts as one."""
        return self._wealth.seen

    @property
    def alarm(self) -> int | None:
        """None, or the rows that had been seen when the alarm was raised. It stays raised."""
        return self._crossing.seen if self._crossing else None

    @property
    def change(self) -> int | None:
        """After an alarm, an estimate of the rows that came before the change."""
        return self._crossing.change if self._crossing else None

    def update(self, losses: Any, groups: Any = None, *, in_order: bool = False) -> Self:
        """Add one loss, or a batch of them. A refused batch changes nothing.

        Parameters
        ----------
        losses : number, list, or NumPy, pandas or Polars column
        groups : labels, optional
            Rows that share a label in this batch are averaged into one observation. Use it for
            rows that have something in common, such as a user, and so fail together.
        in_order : bool
            Whether the rows stand in the order in which they arose, so that a change inside the
            batch can be found. By default a batch is taken whole, and its order does not matter.
        """
        if np.isscalar(losses) or getattr(losses, "ndim", None) == 0:
            losses = [losses.item() if hasattr(losses, "item") else losses]
        if (values := as_matrix(losses)).shape[1] != 1:
            raise InputError(f"losses must have one value for each row, got shape {values.shape}.")
        spec, labels = self._spec, None if groups is None else as_labels(groups, losses)
        rows = prepare(Rows(outputs=(values[:, 0].astype(np.float64),), groups=labels), spec)
        if not len(rows):
            return self
        rows = Rows(outputs=rows.outputs, groups=labels and in_order_of_arrival(labels))
        batch = Observations.of(rows, spec, measures_of(spec, "", 1)[0], spec.side)
        n, gains = len(batch.losses), batch.gains(self._limit)
        ordered = batch if in_order and n > 1 else None
        self._wealth, crossing = step(self._wealth, gains, n, self._limit, self._level, ordered)
        self._crossing = self._crossing or crossing
        return self

    def __getstate__(self) -> dict[str, Any]:
        limits = {"range": self._spec.range, "side": self._spec.side, "limit": self._limit}
        evidence = {
            "wealth": vars(self._wealth),
            "crossing": self._crossing and vars(self._crossing),
        }
        return {"format_version": _FORMAT_VERSION, "level": self._level, **limits, **evidence}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format_version"] > _FORMAT_VERSION:
            raise InputError("This monitor is from a newer release. Upgrade pacbayes to load it.")
        self._spec, self._wealth = _spec(state["range"], state["side"]), Wealth(**state["wealth"])
        self._limit, self._level = state["limit"], state["level"]
        self._crossing = state["crossing"] and Crossing(**state["crossing"])

    def __repr__(self) -> str:
        return f"Monitor(n={self.n}, alarm={self.alarm}, change={self.change})"


def _spec(limits: tuple[float, float], side: str) -> Spec:
    losses = check_choice(side, "side", ("upper", "lower")) == "upper"
    return Spec(job="certify", range=limits, groups="groups").with_values(["losses"], losses=losses)
