"""Metrics that are functions of several means, as formulas for `bounds._smooth`.

A formula takes a box and each model's terms. For two models it gives the first one's metric minus
the second's. How it is written matters: the bound pays for each product of two rates' errors, and
for each rate that enters twice. docs/proofs.md derives each formula.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import copysign, inf
from typing import Literal, Self, TypeAlias

import numpy as np

from pacbayes._metrics.metric import Transform
from pacbayes._numerics import Ints
from pacbayes.bounds._smooth import Box, Classes, Forms, Quotient
from pacbayes.bounds._spans import Jet, Span, exactly

Models: TypeAlias = Sequence[Forms]
Terms: TypeAlias = Literal["share", "sizes", "squares", "classes"]
_SIGNED = (-1, 1), (1, 1)


@dataclass(frozen=True, kw_only=True)
class Formula:
    """A metric in ``range``, which is ``offset`` plus a ``quotient`` of its ``terms``.

    Those come after the weight, and are times the weight. For each model they are, by their name:

    - "share": a value in [0, 1] and 1 minus it, or both 0 where the row does not count;
    - "sizes": the absolute error and the absolute true value, on one scale in [0, 1];
    - "squares": the squared error, and (1 - y)², 2 y (1 - y) and y², for a true value y in [0, 1];
    - "classes": whether the row is a hit for each class, a miss of each, and falsely called each.
      The last class stands for those that no row has.

    ``families`` is how many the box needs for one model, and for two. A ratio of hits and misses
    says what a ``miss`` adds to its denominator.
    """

    terms: Terms
    quotient: Callable[[Box, Models], Quotient]
    families: tuple[int, int]
    range: tuple[float, float] = (0.0, 1.0)
    offset: float = 0.0
    miss: float | None = None

    def limits(self, models: int) -> tuple[float, float]:
        """The least and the greatest value of the metric, or of its change."""
        low, high = self.range
        return (low, high) if models == 1 else (low - high, high - low)

    @property
    def transform(self) -> Transform:
        return "stretch" if self.range[1] - self.range[0] == inf else "none"

    def shrunk(self, value: float) -> float:
        """What the `transform` takes to this value.

        A metric without limits shrinks into [-1, 1].
        """
        return value if self.transform == "none" else copysign(1 - 1 / (1 + abs(value)), value)

    def ends(self, models: int) -> tuple[float, float]:
        low, high = map(self.shrunk, self.limits(models))
        return low, high

    def layouts(self, models: int, width: int) -> list[list[Ints]]:
        """Ways to part the terms' places, so that each part adds up to at most the weight."""
        places = 1 + np.arange(models * width).reshape(models, width)
        cut = {"share": width, "classes": 2 * width // 3}.get(self.terms, 1)
        layouts = [[*places[:, :cut], *places[:, cut:]]]
        if self.terms == "squares":  # No error exceeds the greater of y and 1 - y.
            layouts.append([*places[:, ::2], *places[:, 1::2]])
        return layouts


def _ratio(miss: float, box: Box, models: Models) -> Quotient:
    """The change in hits / (hits + ``miss`` misses)."""
    unders = [terms[[0]] + miss * terms[[1]] for terms in models]
    box.whole = (unders[0] + unders[1]) / 2
    corners = (1, 1), (0, miss)
    new, old = (box.rate(m[[0]], under, corners) for m, under in zip(models, unders, strict=True))
    return Quotient.of(new - old)


def _error(box: Box, models: Models) -> Jet:
    """The mean of the first term, or its change."""
    if len(models) == 1:
        return box.rate(models[0][[0]])
    return box.rate(models[0][[0]] - models[1][[0]], corners=_SIGNED)


def _rmse(box: Box, models: Models) -> Quotient:
    new, old = (box.rate(terms[[0]]).root() for terms in models)
    return Quotient.of(_error(box, models), new + old, 0.0)


def _wape(box: Box, models: Models) -> Quotient:
    return Quotient.of(_error(box, models), box.rate(models[0][[1]]))


def _r2(box: Box, models: Models) -> Quotient:
    between, square = models[0][[2]], models[0][[3]]
    mean = box.rate(between / 2 + square)
    return Quotient.of(-_error(box, models), box.narrowed(box.rate(square) - mean * mean))


@dataclass(frozen=True)
class _Table:
    """One model's forms for each class that it shows.

    A class's share is the mean of how often it is true and how often it is predicted, and its lean
    is half their difference. So many listed classes are ``lacking``.
    """

    box: Box
    hits: Forms
    shares: Forms
    leans: Forms
    errors: Forms
    classes: Classes
    lacking: int

    @classmethod
    def of(cls, box: Box, terms: Forms) -> Self:
        count = terms.shape[0] // 3
        hits, misses, false = (terms[at * count : (at + 1) * count] for at in range(3))
        shares, leans = hits + (misses + false) / 2, (misses - false) / 2
        seen = np.flatnonzero(shares @ box.sums.totals)
        errors, classes = misses.sum(axis=0)[None], box.classes(shares[seen])
        lacking = box.sums.listed - int(np.sum(seen < box.sums.listed))
        return cls(box, hits[seen], shares[seen], leans[seen], errors, classes, lacking)

    def f1(self) -> Jet:
        return self.box.rate(self.hits, self.shares, ((1, 1), (0, 0.5)), self.classes)

    def share(self) -> Jet:
        return self.box.rate(self.shares, classes=self.classes)

    def lean(self) -> Jet:
        return self.box.rate(self.leans, corners=((-0.5, 1), (0.5, 1)), classes=self.classes)

    def total(self, jet: Jet, low: float, high: float) -> Jet:
        """The sum over all classes, if an unseen one adds from low to high times its share."""
        return jet.total() + Jet.flat(0.0, Span(low, high) * exactly(self.classes.unseen))


def _macro_f1(box: Box, models: Models) -> Quotient:
    """A class that is lacking may have any F1, and leaves the observed mean as it is."""
    totals = []
    for table in (_Table.of(box, terms) for terms in models):
        f1, lacking = table.f1(), table.lacking
        unknown = Jet.flat(lacking * f1.observed.mean(), Span(0.0, lacking))
        totals.append((f1.total() + unknown, len(f1.observed) + lacking))
    most, means = max(count for _, count in totals), []
    for total, count in totals:  # The rows decide the counts, so all slopes must have the same one.
        more = 1 / count - 1 / most
        means.append(total * (1 / most) + Jet.flat(total.observed, total.truth) * more)
    return Quotient.of(means[0] - means[1] if means[1:] else means[0])


def _weighted_f1(table: _Table) -> Quotient:
    """The accuracy a, and each F1 times its lean. Those add up to at most a (1 - a) in size."""
    right = 1 - table.box.rate(table.errors)
    least, most = right.truth.low, right.truth.high
    value = right + table.total(table.f1() * table.lean(), -0.25, 0.25)
    return Quotient.of(value).within(Span(least**2, most * (2 - most)))


def _kappa(table: _Table) -> Quotient:
    """Less 1: the errors, over those of guessing with the same frequencies."""
    box, share, lean = table.box, table.share(), table.lean()
    guessing = 1 - table.total(share * share - lean * lean, 0, table.classes.largest)
    return Quotient.of(-box.rate(table.errors), box.narrowed(guessing))


def _mcc(table: _Table) -> Quotient:
    """Less 1. The truth and the prediction have the variances ``spread`` -/+ ``skew``.

    Their geometric mean is the spread times ``shrink``, or the spread less ``sag``.
    """
    box, share, lean, most = table.box, table.share(), table.lean(), 2 * table.classes.largest
    unlike = 1 - table.total(share * share, 0, most / 2)
    leans = table.total(lean * lean, 0, most / 2)
    spread = box.narrowed(unlike - leans)
    skew = table.total(share * lean * 2, -most, most)
    tilt = box.narrowed(skew.divided(spread))
    shrink = (1 - tilt * tilt).root()
    stretch, (first, second) = shrink.truth.inverse(), (tilt.error, shrink.error)
    bend = (first * first + second * second) * stretch * exactly(spread.observed / 2)
    sag = spread.times(exactly(1.0) - stretch) + skew.times(tilt.truth * stretch)
    sag = sag.of(spread.observed * (1 - shrink.observed), spread.truth * (1 - shrink).truth, bend)
    under = (spread - sag).of(spread.observed * shrink.observed, spread.truth * shrink.truth)
    errors = box.rate(table.errors)
    lost = errors - leans * 2
    direct = (exactly(1.0) - lost.truth * spread.truth.inverse()) * stretch
    quotient = Quotient.of(sag - lost, under, -1.0).within(direct - exactly(1.0))
    return replace(quotient, excess=lambda t: sag * (1 + t) + leans * (2 + t) - unlike * t - errors)


def _of_tables(formula: Callable[[_Table], Quotient], box: Box, models: Models) -> Quotient:
    if len(models) == 1:
        return formula(_Table.of(box, models[0]))
    new, old = (formula(_Table.of(box, terms)).as_jet(box) for terms in models)
    return Quotient.of(new - old)


def _ratios(miss: float) -> Formula:
    return Formula(terms="share", quotient=partial(_ratio, miss), families=(2, 4), miss=miss)


def _tables(
    formula: Callable[[_Table], Quotient], families: int, least: float, offset: float
) -> Formula:
    return Formula(
        terms="classes",
        quotient=partial(_of_tables, formula),
        families=(families, 2 * families + 2),
        range=(least, 1.0),
        offset=offset,
    )


FORMULAS = {
    "ratio": _ratios(1.0),
    "f1": _ratios(0.5),
    "rmse": Formula(terms="share", quotient=_rmse, families=(1, 3)),
    "wape": Formula(terms="sizes", quotient=_wape, families=(2, 2), range=(0.0, inf)),
    "r2": Formula(terms="squares", quotient=_r2, families=(4, 4), range=(-inf, 1.0), offset=1.0),
    "macro-f1": Formula(terms="classes", quotient=_macro_f1, families=(2, 4)),
    "weighted-f1": _tables(_weighted_f1, 4, 0.0, 0.0),
    "kappa": _tables(_kappa, 4, -1.0, 1.0),
    "mcc": _tables(_mcc, 5, -1.0, 1.0),
}
