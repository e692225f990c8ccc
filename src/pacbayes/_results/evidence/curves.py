"""What is read off a scorer's curves: recall at a false positive rate, KS, and average precision.

For the ``side`` "upper" the loss is the metric, and for "lower" it is 1 less the metric. ``mean``
is the observed loss. No score is kept, only counts.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, Self

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats, Ints, Side
from pacbayes._numerics.checks import check_count, check_inside_unit
from pacbayes._remarks import Remark
from pacbayes._results.evidence.auc import TwoClasses
from pacbayes._results.evidence.base import DERIVED, independent
from pacbayes.bounds import _curves


@dataclass(frozen=True, kw_only=True)
class _Curve(TwoClasses):
    """Each kind's ``of`` takes the sorted scores of the positives and of the negatives."""

    METHODS = ("ranks",)

    side: Side
    positives: int
    negatives: int
    mean: float

    @property
    def sizes(self) -> tuple[int, int]:
        check_count([self.positives, self.negatives], "a class's size")
        return self.positives, self.negatives

    def _checked(self, above: tuple[int, ...], ranks: Ints) -> Ints:
        counts = np.array(above)
        if len(above) != len(ranks) or above[0] or above[-1] != self.positives:
            raise InputError("The curve does not hold the positives.")
        if np.any(np.diff(counts) < 0):
            raise InputError("The curve does not rise.")
        return counts

    def _check_mean(self, least: float, most: float) -> None:
        """Refuse an observed loss that the counts rule out."""
        if not least - 1e-9 <= self.mean <= most + 1e-9:
            raise InputError("The observed value does not agree with the counts.")


def _loss(observed: float, side: Side) -> float:
    return float(observed if side == "upper" else 1 - observed)


@dataclass(frozen=True, kw_only=True)
class RecallAtRateEvidence(_Curve):
    """The best recall of any threshold whose false positive rate is at most ``rate``.

    ``above`` counts the positives that outscore the negatives of some ranks near that rate.
    """

    kind: Literal["recall-at-rate"] = "recall-at-rate"
    rate: float
    above: tuple[int, ...] = field(repr=False)

    @classmethod
    def of(cls, hits: Floats, others: Floats, side: Side, rate: float) -> Self:
        m, n = len(hits), len(others)
        ranks = np.append(_curves.ranks_near(rate, n), _first_unflagged(rate, n))
        *above, seen = _curves.positives_above(hits, others, ranks).tolist()
        mean = _loss(seen / m, side)
        return cls(side=side, positives=m, negatives=n, mean=mean, rate=rate, above=tuple(above))

    def bound(self, delta: float) -> float:
        rate = float(check_inside_unit(self.rate, "rate"))
        m, n = self.sizes
        above = self._checked(self.above, ranks := _curves.ranks_near(rate, n))
        after = np.searchsorted(ranks, _first_unflagged(rate, n))
        self._check_mean(*sorted(_loss(above[at] / m, self.side) for at in (after - 1, after)))
        return _curves.recall_bound(above, m, n, rate, self.side, delta)


def _first_unflagged(rate: float, n: int) -> int:
    """The rank of the highest of n negatives that a threshold with this rate must leave out."""
    return math.floor(Fraction(repr(rate)) * n) + 1


@dataclass(frozen=True, kw_only=True)
class KsEvidence(_Curve):
    """The greatest distance between the two classes' distribution functions.

    ``above`` counts the positives that outscore the negatives of some ranks, and ``below`` does so
    for the negated scores.
    """

    kind: Literal["ks"] = "ks"
    above: tuple[int, ...] = field(repr=False)
    below: tuple[int, ...] = field(repr=False)

    @classmethod
    def of(cls, hits: Floats, others: Floats, side: Side) -> Self:
        m, n, ranks = len(hits), len(others), _curves.ranks_across(len(others))
        curves, distance = [], 0.0
        for x, y in ((hits, others), (-hits[::-1], -others[::-1])):
            curves.append(tuple(_curves.positives_above(x, y, ranks).tolist()))
            distance = max(distance, np.max(np.searchsorted(y, x) / n - np.arange(m) / m))
        mean = _loss(distance, side)
        return cls(side=side, positives=m, negatives=n, mean=mean, above=curves[0], below=curves[1])

    def bound(self, delta: float) -> float:
        m, n = self.sizes
        ranks = _curves.ranks_across(n)
        curves = np.array([self._checked(curve, ranks) for curve in (self.above, self.below)])
        ends = (np.max(curves[:, 1:] / m - alarms / n) for alarms in (ranks[1:] - 1, ranks[:-1]))
        self._check_mean(*sorted(_loss(distance, self.side) for distance in ends))
        return _curves.ks_bound(curves, m, n, self.side, delta)


@dataclass(frozen=True, kw_only=True)
class AveragePrecisionEvidence(_Curve):
    """The mean, over the positives, of the precision among the rows that score as high.

    The positives are in bins of ``counts``, from the highest down. Of the other rows that score as
    high as one of them, at most its bin's ``counted`` count for the loss, and at least its bin's
    ``others`` do not.
    """

    kind: Literal["average-precision"] = "average-precision"
    counts: tuple[int, ...] = field(repr=False)
    counted: tuple[int, ...] = field(repr=False)
    others: tuple[int, ...] = field(repr=False)

    @classmethod
    def of(cls, hits: Floats, others: Floats, side: Side) -> Self:
        observed, *bins = _curves.precision_bins(hits, others, side)
        counts, counted, rest = (tuple(column.tolist()) for column in bins)
        return cls(
            side=side,
            positives=len(hits),
            negatives=len(others),
            mean=_loss(observed, side),
            counts=counts,
            counted=counted,
            others=rest,
        )

    def bound(self, delta: float) -> float:
        counts = check_count(self.counts, "counts")
        counted, others = (check_count(peers, "peers", 0) for peers in (self.counted, self.others))
        if not counts.shape == counted.shape == others.shape or counts.sum() != self.positives:
            raise InputError("The bins do not hold the positives.")
        if np.any(np.diff([counted, others]) < 0) or np.any(counted + others >= self.n):
            raise InputError(f"The bins' peers do not rise, or are more than the {self.n} rows.")
        self._check_mean(0.0, np.average((counted + 1) / (counted + others + 1), weights=counts))
        return _curves.precision_bound(counts, counted, others, self.n, delta)

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        return [independent(counted), DERIVED]
