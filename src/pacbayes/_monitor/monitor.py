"""The test itself: what a batch does to the evidence against a limit, and `Monitor` for Python."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pacbayes._claims.measures import measures_of
from pacbayes._claims.observe import Measure
from pacbayes._claims.tally import by_group, group_sums
from pacbayes._data.labels import Labels, factorise
from pacbayes._data.prepare import HEAVIEST, prepare
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_labels, as_matrix
from pacbayes._monitor.watch import scaled_limit
from pacbayes._numerics import Floats, Ints
from pacbayes._numerics.checks import as_floats, check_choice, check_delta, check_range
from pacbayes._results import Side
from pacbayes.bounds._change import Crossing, Wealth, alarm_level, growth


@dataclass(frozen=True)
class Observations:
    """Each row's or group's loss, from 0, and its weight in [0, 1]: 0 if it does not count.

    ``places`` says where each stands among all the batch's. They are ``mixed`` if they come in
    fixed numbers from sources with different means: only their average is then held to the limit,
    and their order must be ignored. Nor have groups an order if their rows are ``scattered``.
    """

    losses: Floats = field(default_factory=lambda: np.empty(0))
    weights: Floats = field(default_factory=lambda: np.empty(0))
    places: Ints | None = None
    mixed: bool = False
    scattered: bool = False

    @classmethod
    def of(cls, rows: Rows, spec: Spec, measure: Measure, side: Side) -> Self:
        """From prepared rows, whose groups are `in_order_of_arrival`."""
        measure, places = replace(measure, sides=(side,), parts=()), None
        if rows.groups is None:
            observed = measure.observe(rows, spec)
        else:
            sums = group_sums(rows, spec, [measure])
            observed, places = by_group(sums, measure, spec), np.unique(rows.groups.codes)
        losses = observed.losses(side)
        weights = np.ones(len(losses)) if observed.weights is None else observed.weights
        weights = weights if observed.counted is None else weights * observed.counted
        if spec.policy:  # It is charged its weighted losses, which have no limit.
            losses, weights = losses * weights * HEAVIEST, np.ones(len(losses))
        scattered = rows.groups is not None and bool((np.diff(rows.groups.codes) < 0).any())
        return cls(losses, weights, places, scattered=scattered)

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @property
    def mean(self) -> float | None:
        return float(self.weights @ self.losses) / weight if (weight := self.weight) else None

    def balanced(self, codes: Ints, shares: Floats) -> Self | None:
        """With weights under which the strata, from 0, have these shares. None if one is absent."""
        sizes = np.bincount(codes[codes >= 0], minlength=len(shares))
        if len(sizes) != len(shares) or not sizes.all():
            return None
        scales = np.append(shares / sizes / (shares / sizes).max(), 0.0)
        return replace(self, weights=self.weights * scales[codes], mixed=True)

    def gains(self, limit: float, *, related: bool = False) -> Floats:
        """Their `growth`. ``related`` observations make one bet, on their average."""
        terms = self.weights * (self.losses - limit)
        return growth(terms.mean(keepdims=True) if related and len(terms) else terms, limit)


def in_order_of_arrival(groups: Labels) -> Labels:
    """The groups, numbered by their first rows."""
    codes, firsts = factorise(groups.codes)
    return Labels(codes, groups.names[firsts])


def step(
    wealth: Wealth, gains: Floats, n: int, limit: float, level: float, ordered: Observations | None
) -> tuple[Wealth, Crossing | None]:
    """The wealth after a batch of n observations, and where in it the alarm's level was reached.

    The order of ``ordered`` observations is followed, unless they look sorted or have none. To
    ignore it then only leaves out gamblers, so the test stays valid whether they were sorted or
    not.
    """
    if ordered and not (ordered.scattered or _looks_sorted(ordered.losses[ordered.weights > 0])):
        terms = np.zeros(n)
        places = slice(None) if ordered.places is None else ordered.places
        terms[places] = ordered.weights * (ordered.losses - limit)
        return wealth.in_order(terms, limit, level)
    after = wealth.at_once(gains, n, limit, spend=ordered is not None)
    return after, Crossing(after.seen, after.change) if after.has_reached(level) else None


def _looks_sorted(losses: Floats) -> bool:
    """Whether they rise, or fall, less than half as often as they would in a random order."""
    if len(losses) < 2:
        return False
    steps, counts = np.diff(losses), np.unique(losses, return_counts=True)[1]
    expected = (len(losses) - float(counts @ (counts / len(losses)))) / 2
    return min(int((steps > 0).sum()), int((steps < 0).sum())) < expected / 2


_FORMAT_VERSION = 1


class Monitor:
    """An alarm for when the expected loss has risen above a limit, or a score has fallen below it.

    If each row's expected loss, given all earlier rows, keeps to the limit, the chance that the
    alarm is ever raised is at most ``delta``, however long it runs. The rows need not be
    independent or alike. A monitor has a constant size, and can be pickled.

    Parameters
    ----------
    limit : float
        Such as a certificate's ``bound``. That is too tight in a share of all samples, so the
        certificate's delta then adds to the chance of an alarm where nothing has changed.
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
