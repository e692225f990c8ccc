"""One metric on one subgroup: its evidence, and its limit on either side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal, Self

import numpy as np

from pacbayes._errors import InputError
from pacbayes._metrics.metric import TRANSFORMS, Contrast, Transform
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_count, check_inside_unit
from pacbayes._numerics.rounding import Counting, float_above, float_below, round_down, round_up
from pacbayes._results.budget import take
from pacbayes._results.evidence import Evidence
from pacbayes._results.evidence.base import times
from pacbayes._results.evidence.lists import Listing
from pacbayes._results.scope import Side
from pacbayes.bounds._holdout import quantile_rank

_WINDOW = 8.0  # Standard deviations of the rank, which serve any delta down to 1e-15.


@dataclass(frozen=True, kw_only=True)
class Pair:
    """The two observed values behind a change, and the rows that got better and worse.

    It is shown beside the change, and enters no bound.
    """

    new: float
    baseline: float
    fixed: int | None = None
    broken: int | None = None

    def cells(self) -> list[str]:
        counts = ("" if count is None else f"{count:,}" for count in (self.fixed, self.broken))
        return [*(f"{round(value, 14) + 0.0:.4g}" for value in (self.baseline, self.new)), *counts]


PAIR_HEADS = ("baseline", "new", "fixed", "broken")


@dataclass(frozen=True, kw_only=True)
class Ranks:
    """The sorted errors around their ``level``-quantile, from rank ``first`` (from 1) of ``n``."""

    level: float
    n: int
    first: int
    errors: tuple[float, ...] = field(repr=False)

    @classmethod
    def of(cls, errors: Floats, level: float) -> Self:
        n = len(errors)
        reach = _WINDOW * math.sqrt(n * level * (1 - level)) + 40
        start, stop = max(int(n * level - reach), 0), min(math.ceil(n * level + reach), n)
        window = np.sort(np.partition(errors, [start, stop - 1])[start:stop])
        return cls(level=level, n=n, first=start + 1, errors=tuple(window.tolist()))

    @property
    def observed(self) -> float:
        return self._at(max(math.ceil(round(self.n * self.level, 9)), 1), "upper")

    def limit(self, side: Side, delta: float) -> float:
        check_inside_unit(self.level, "level")
        check_count([self.n, self.first], "a rank")
        if not self.errors or np.any(np.array(self.errors[1:]) < self.errors[:-1]):
            raise InputError("The errors around the quantile do not rise.")
        if side == "upper":
            return self._at(quantile_rank(self.n, self.level, delta), side)
        return self._at(self.n + 1 - quantile_rank(self.n, self.level, delta, below=True), side)

    def _at(self, rank: int, side: Side) -> float:
        """The error of that rank; outside the window, a value on the safe side of it."""
        index = rank - self.first
        if side == "upper":
            return self.errors[max(index, 0)] if index < len(self.errors) else math.inf
        return self.errors[min(index, len(self.errors) - 1)] if index >= 0 else 0.0


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """The sums of this subgroup's two masses, each times each of those of another ``subgroup``.

    Where they could tell of a handful of observations, they are rounded down to a multiple of
    ``blur``.
    """

    subgroup: str
    products: tuple[float, float, float, float]
    blur: int = 0


@dataclass(frozen=True, kw_only=True)
class Moments:
    """An observation with a weight w and a scaled value x has the masses w x and w (1 - x).

    These are the ``totals`` of the two, and the sums of their products: with themselves as the
    ``squares``, and with those of each earlier subgroup of the column that has some observation
    too. The ``method`` names the test.
    """

    method: Literal["gamma-contrast"] = "gamma-contrast"
    totals: tuple[float, float]
    squares: tuple[float, float, float, float]
    overlaps: tuple[Overlap, ...] = ()

    def check(self, n: int, mean: float) -> None:
        """Refuse sums that cannot come from so many observations with this mean."""
        bad, good = self.totals
        sums = np.array([self.squares, *(overlap.products for overlap in self.overlaps)])
        slack = 1e-9 * n
        agrees = min(bad, good, sums.min(), *(overlap.blur for overlap in self.overlaps)) >= 0
        agrees &= abs(bad - mean * (bad + good)) <= slack and bad + good <= n + slack
        agrees &= (bad + good) ** 2 <= n * (sum(self.squares) + slack)
        if not (agrees and sums.sum(axis=1).max() <= bad + good + slack):
            raise InputError("A subgroup's sums do not agree with its evidence.")

    def enlarged(self, factor: int) -> Self:
        """The sums if ``factor`` times the observations looked the same."""
        overlaps = tuple(replace(o, products=times(o.products, factor)) for o in self.overlaps)
        totals, squares = times((self.totals, self.squares), factor)
        return replace(self, totals=totals, squares=squares, overlaps=overlaps)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """The metric is ``transform`` of a mean in ``range``, or else the quantile in ``ranks``.

    With that mean scaled to [0, 1], ``above`` is evidence about it and ``below`` about 1 minus it.
    Both are None if no row counts. Metrics of one ``family``, such as each class's recall, share a
    part of delta. ``asked`` is the name as the user spelled it. ``subgroup`` is a label in
    ``column``, and ``condition`` the words that say which of its rows count. ``observation``
    stands in for the population's, where a subgroup's differs. It has a ``listing`` if the rows
    decide the list that it is on. A bound over all subgroups splits delta over so many ``columns``,
    and a gate splits it over so many ``lists``. A subgroup that is ``short_of`` some size is left
    out of such bounds. A ``contrast`` compares the model with a baseline. With ``moments``, a gap
    of means gets one test.
    """

    metric: str
    family: str
    asked: str
    quantity: str
    condition: str = ""
    better: Literal["lower", "higher"] | None
    column: str | None = None
    subgroup: str | None = None
    range: tuple[float, float]
    transform: Transform = "none"
    n: int
    observed: float | None
    method: str
    above: Evidence | None = field(default=None, repr=False)
    below: Evidence | None = field(default=None, repr=False)
    ranks: Ranks | None = field(default=None, repr=False)
    observation: str = ""
    listing: Listing | None = None
    columns: int = 1
    lists: int = 1
    short_of: int = 0
    contrast: Contrast = ""
    pair: Pair | None = None
    moments: Moments | None = field(default=None, repr=False)

    @property
    def key(self) -> tuple[str, str | None]:
        return self.metric, self.subgroup

    @property
    def guarded_side(self) -> Side:
        """The side that guards against the worst, which is the least if neither way is better."""
        return "upper" if self.better == "lower" else "lower"

    @property
    def ends(self) -> tuple[float, float]:
        """The least and the greatest value that the metric can have."""
        return self.in_units(0.0, "lower"), self.in_units(1.0, "upper")

    def gate_level(self, delta: float) -> float:
        """The delta at which a gate bounds it.

        A split leaves a fiftieth for `Listing.is_common`.
        """
        return delta if self.lists == 1 else take("", delta, Fraction(49, 50), self.lists).each

    def listed_limit(self, side: Side, delta: float, together: int = 0) -> float:
        """A bound for a member of a list, such as a column's subgroups.

        The worst of the members' bounds holds for them all, but for a chance of delta. Or each
        holds for its own member, if they are to hold for so many ``together``.
        """
        evidence = self.above if side == "upper" else self.below
        if self.listing is None or evidence is None:
            return self.limit(side, take("", delta, parts=together or 1).each)
        bound = self.listing.bound(evidence, self.method, delta, together)
        return self.in_units(bound if side == "upper" else 1 - Fraction(bound), side)

    def limit(self, side: Side, delta: float) -> float:
        """A bound on that side which fails with probability at most delta."""
        if self.ranks is not None:
            return self.ranks.limit(side, delta)
        evidence = self.above if side == "upper" else self.below
        if evidence is None:
            return self.ends[side == "upper"]
        bound = evidence.prove(self.method, delta).bound
        if isinstance(bound, Counting) and self.transform == "none":
            best, worst = map(Fraction, self.range if side == "upper" else self.range[::-1])
            return float(best + bound.exact * (worst - best))
        return self.in_units(bound if side == "upper" else 1 - Fraction(bound), side)

    def in_units(self, scaled: float | Fraction, side: Side) -> float:
        """The metric at a scaled mean, rounded to that side."""
        if not math.isfinite(self.range[1]):
            return math.inf if scaled else self.range[0]
        low, high = map(Fraction, self.range)
        mean = (float_above if side == "upper" else float_below)(
            low + Fraction(scaled) * (high - low)
        )
        value = float(TRANSFORMS[self.transform](mean))
        if self.transform == "none" or (mean, value) in ((0, 0), (1, 1), (0.5, 1), (1, math.inf)):
            return value
        return round_up(value) if (side == "upper") == (value > 0) else round_down(value)

    def check(self) -> None:
        """Refuse a count or an observed value that the evidence does not bear out."""
        check_count([self.columns, self.lists], "a number of parts of delta")
        least = {"none": -math.inf, "stretch": -1.0}.get(self.transform, 0.0)
        if not least <= self.range[0] < self.range[1]:
            raise InputError(f"The range of {self.metric} is unusable.")
        if self.ranks is not None:
            agrees = (self.n, self.observed) == (self.ranks.n, self.ranks.observed)
        elif self.above is None or self.below is None:
            agrees = self.observed is None and self.above is self.below
        else:
            means = getattr(self.above, "mean", 1.0), 1 - getattr(self.below, "mean", 1.0)
            least = self.in_units(max(min(means) - 1e-9, 0), "lower")
            most = self.in_units(min(max(means) + 1e-9, 1), "upper")
            agrees = self.observed is None or least <= self.observed <= most
            agrees &= self.n == getattr(self.above, "n", self.n)
        if self.pair is not None:
            moved = self.pair.new - self.pair.baseline
            agrees &= math.isclose(
                moved, self.observed or 0, abs_tol=1e-9 * (1 + abs(self.pair.new))
            )
        if not agrees:
            raise InputError(f"The observed {self.metric} does not agree with its evidence.")
        if self.moments is not None:
            self.moments.check(self.n, getattr(self.above, "mean", 0.0))

    def enlarged(self, factor: int) -> Self | None:
        """The measurement if ``factor`` times the rows looked the same, where that is known."""
        if self.above is None or self.below is None:
            return None if self.ranks else self
        above, below = self.above.enlarged(factor), self.below.enlarged(factor)
        if above is None or below is None:
            return None
        return replace(self, above=above, below=below, moments=times(self.moments, factor))


def metric_among(measurements: Sequence[Measurement], name: str) -> str | None:
    """The metric that a name means: its own, the user's spelling, or the part before its @."""

    def plain(text: str) -> str:
        return text.strip().lower().replace("_", "-")

    for meant in (
        {one.metric for one in measurements if name == one.metric},
        {m.metric for m in measurements if plain(name) in (plain(m.metric), plain(m.asked))},
        {one.metric for one in measurements if plain(name) == one.metric.partition("@")[0]},
    ):
        if len(meant) == 1:
            return meant.pop()
    return None


def subgroup_among(measurements: Sequence[Measurement], label: object) -> str | None:
    """The subgroup that a label means, with or without its column's name and an =."""
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
    named = {(one.column, one.subgroup) for one in measurements if one.subgroup is not None}
    for meant in (
        {subgroup for _, subgroup in named if subgroup == text},
        {own for col, own in named if own == f"{col}={text}" or text == f"{col}={own}"},
    ):
        if len(meant) == 1:
            return meant.pop()
    return None
