"""The expected calibration error on ten fixed bins.

A *pattern* gives each bin a sign, and so gives each row the value sign * (outcome - probability).
The error is the greatest of the patterns' means. Only sums over all the bins are stored.
"""

import itertools
import math
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_count
from pacbayes._numerics.rounding import least_accepted, round_up
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import DERIVED, Evidence
from pacbayes.bounds._sums import shortfall

BINS = 10
_PATTERNS = np.array(list(itertools.product((1.0, -1.0), repeat=BINS)))
_TIERS = np.array([0, 0.25, 0.5, 1, 2, 4])  # Behind the best pattern, in its standard errors.


@dataclass(frozen=True, kw_only=True)
class CalibrationEvidence(Evidence):
    """Each of ``n`` observations has a weight w in [0, 1], and under a pattern a value |u| <= w.

    ``weight`` and ``weight_squares`` add up w and w^2. Every pattern lies in one of the ``tiers``,
    which holds upper limits on its sums of u and of u^2, and a lower limit on that of u w. The
    first tier has the best pattern's total. Evidence about 1 minus the error is ``reversed``, and
    its one tier has that pattern's own sums.

    The bound holds for i.i.d. observations. From above it is never below Gaffke's bound for any
    pattern, and so needs no split of delta. From below, delta is split over the patterns.
    Source: docs/proofs.md.
    """

    METHODS = ("sign-patterns",)
    ASSUMES = (DERIVED,)
    GROWS = ("n", "weight", "weight_squares", "tiers")

    kind: Literal["calibration"] = "calibration"
    reversed: bool = False
    n: int
    weight: float
    weight_squares: float
    tiers: tuple[tuple[float, float, float], ...] = field(repr=False)

    @classmethod
    def of(cls, n: int, sums: Floats, products: Floats, *, reversed: bool = False) -> Self:
        """From the sums of the observations' terms, and of each two terms' products.

        The terms are the weighted outcome less the probability in each bin, the weight of the rows
        that lack either, and the whole weight. A row that lacks one gets the worst value.
        """
        signs = np.hstack([_PATTERNS, np.tile([-1 if reversed else 1, 0], (len(_PATTERNS), 1))])
        totals, crosses = signs @ sums, signs @ products[-1]
        squares, best = ((signs @ products) * signs).sum(axis=1), totals.argmax()
        tiers = [(totals[best], squares[best], crosses[best])]
        if not reversed:
            tops = totals[best] - _TIERS * math.sqrt(max(squares[best], 0.0))
            places = (totals[:, None] <= tops).sum(axis=1) - 1
            tiers = [
                (tops[at], squares[places == at].max(), crosses[places == at].min())
                for at in np.unique(places)
            ]
        return cls(
            reversed=reversed,
            n=n,
            weight=float(sums[-1]),
            weight_squares=float(products[-1, -1]),
            tiers=tuple(map(tuple, np.array(tiers).tolist())),
        )

    @property
    def mean(self) -> float:
        known = self.tiers and self.weight > 0
        error = min(max(self.tiers[0][0] / self.weight, 0.0), 1.0) if known else 1.0
        return 1 - error if self.reversed else error

    def account(self, method: str, delta: float) -> Finding:
        share = take("sampling of the rows", delta, parts=len(_PATTERNS) if self.reversed else 1)
        most = self.weight * (1 + 1e-9)
        if not (self.tiers and 0 < self.weight_squares <= most <= check_count(self.n) * (1 + 1e-8)):
            raise InputError("The weights of the calibration error do not fit its observations.")
        totals, squares, crosses = np.array(self.tiers).T
        if squares[0] * self.n < totals[0] ** 2 * (1 - 1e-9) - 1e-9:
            raise InputError("The sums of the calibration error cannot come from one sample.")

        def missing(bound: float) -> float:
            error, limit = (1 - bound, bound / 2) if self.reversed else (bound, (1 + bound) / 2)
            gaps = (totals - error * self.weight) / (-2 if self.reversed else 2)
            spread = (squares - 2 * error * crosses + error**2 * self.weight_squares) / 4
            return shortfall(self.n, gaps, spread, limit, share.each)

        bound = min(round_up(least_accepted(missing, self.mean, 1 / math.sqrt(self.n))), 1.0)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))
