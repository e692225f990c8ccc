"""Watching losses that arrive in Python."""

from typing import Any, Self
from warnings import warn

import numpy as np

from pacbayes._claims.monitor.observations import Observations, Step, step_in_order
from pacbayes._errors import InputError
from pacbayes._numerics.checks import as_floats, check_delta
from pacbayes._results import Side
from pacbayes._results.monitor.watch import scaled_limit
from pacbayes._statistics.arrays import as_design, as_matrix
from pacbayes._statistics.moments import refuse_unfit
from pacbayes._statistics.screening import Rules, beside_position, by_position, screen_design
from pacbayes.bounds._change import Crossing, Wealth, alarm_level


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
    (5019, 4999)
    """

    def __init__(
        self,
        limit: float,
        *,
        loss_range: tuple[float, float],
        side: Side = "upper",
        delta: float = 0.05,
    ) -> None:
        self._rules = Rules(loss_range, side)
        (low, high), given = self._rules.range, as_floats(limit, "limit")
        worst = high if self._rules.side == "upper" else low
        if given.ndim or not low <= given <= high or given == worst:
            raise InputError(
                f"limit must be one number between {low:.15g} and {high:.15g} that a mean could "
                f"break, got {limit!r}. Give it in the units of the values."
            )
        self._limit = scaled_limit(float(given), self._rules.range, self._rules.side)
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

    def update(self, losses: Any, groups: Any = None, *, in_order: bool = True) -> Self:
        """Add one loss, or a batch of them. A refused batch changes nothing.

        Parameters
        ----------
        losses : number, list, or NumPy, pandas or Polars column
        groups : labels, optional
            Rows that share a label in this batch are averaged into one observation. Use it for
            rows that have something in common, such as a user, and so fail together.
        in_order : bool
            Whether the rows stand in the order in which they arose, so that a change inside the
            batch can be found. A batch that is sorted by its losses is noticed, and its order
            ignored. Pass False if it is sorted by anything else that bears on them, such as labels.
        """
        batch, limit = self._observations(losses, groups), self._limit
        count = len(batch.losses)
        if not count:
            return self
        if in_order and count > 1:
            step = step_in_order(self._wealth, batch, limit, self._level)
        else:
            wealth = self._wealth.at_once(batch.gains(limit), count, limit)
            step = Step.ending_at(wealth, self._level)
        for message in () if self._crossing else step.warnings:
            warn(str(message), UserWarning, stacklevel=2)
        self._wealth, self._crossing = step.wealth, self._crossing or step.crossing
        return self

    def _observations(self, losses: Any, groups: Any) -> Observations:
        if np.isscalar(losses) or getattr(losses, "ndim", None) == 0:
            losses = [losses.item() if hasattr(losses, "item") else losses]
        values = as_matrix(losses)
        if values.shape[1] != 1:
            raise InputError(f"losses must have one value for each row, got shape {values.shape}.")
        (low, high), values = self._rules.range, values.astype(np.float64, copy=False)
        if not (values.min(initial=low) >= low and values.max(initial=high) <= high):
            refuse_unfit(values, (low, high), by_position)
        design = screen_design(as_design(losses, groups), self._rules, beside_position, None)
        distances = values[:, 0] - low if self._rules.side == "upper" else high - values[:, 0]
        return Observations.of(distances / (high - low), design)

    def __repr__(self) -> str:
        return f"Monitor(n={self.n}, alarm={self.alarm}, change={self.change})"
