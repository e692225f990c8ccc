"""A batch as one watched mean sees it, and what it does to the evidence against that mean."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pacbayes._claims.measures import Measure
from pacbayes._claims.tally import by_group, group_sums
from pacbayes._data.labels import Labels, factorise
from pacbayes._data.prepare import HEAVIEST
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._numerics.types import Floats, Ints
from pacbayes._results import Side
from pacbayes.bounds._change import Crossing, Wealth, growth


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
        terms[slice(None) if ordered.places is None else ordered.places] = ordered.weights * (
            ordered.losses - limit
        )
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
