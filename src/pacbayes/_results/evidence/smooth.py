"""Sums of some terms and of their products, for a metric that is a function of several means."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from pacbayes._errors import InputError
from pacbayes._metrics.formulas import FORMULAS, Formula
from pacbayes._numerics import Bools, Floats
from pacbayes._numerics.checks import check_between, check_choice, check_count
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import DERIVED, Evidence
from pacbayes.bounds._ratios import ratio_change
from pacbayes.bounds._smooth import MOST_DENSE, Box, Quotient, Sums, smooth_bound

_TOLERANCE = 1e-9
_WIDTHS = {"share": 2, "sizes": 2, "squares": 4}


@dataclass(frozen=True, kw_only=True)
class SmoothEvidence(Evidence):
    """Evidence about the metric of a ``formula``, or for two ``models`` about its change.

    That is scaled from the formula's `ends` to [0, 1], and taken from 1 if ``falling``. ``totals``
    sums each of the formula's terms over the n observations. ``products`` sums those of the terms
    ``firsts`` and ``seconds``, which are numbered from 0 with the lower first; any other pair's sum
    is 0. The sums are not rounded outward. A mean over classes counts the first ``listed`` ones,
    and any other that the observations show.

    "expansion" serves every formula. "nine-cells" is tighter, and is for the change in a ratio of
    hits and misses on plain rows.
    """

    METHODS = ("expansion", "nine-cells")
    ASSUMES = (DERIVED,)
    GROWS = ("n", "totals", "products")

    kind: Literal["smooth"] = "smooth"
    formula: str
    models: int
    falling: bool
    n: int
    listed: int
    totals: tuple[float, ...] = field(repr=False)
    firsts: tuple[int, ...] = field(repr=False)
    seconds: tuple[int, ...] = field(repr=False)
    products: tuple[float, ...] = field(repr=False)

    @cached_property
    def observed(self) -> float | None:
        """The metric of the sample, unless it is 0/0."""
        formula, totals = self._formula, self._sums.totals
        with np.errstate(all="ignore"):
            if formula.miss:
                value = -np.diff(totals[1::2] / (totals[1::2] + formula.miss * totals[2::2]))[0]
            else:
                value = self._metric(0.5, narrows=False)[1].observed if totals[0] else np.nan
        value = np.clip(value + self._offset, *formula.limits(self.models))
        return None if np.isnan(value) else float(value)

    @property
    def mean(self) -> float:
        return 1.0 if self.observed is None else self._scaled(self.observed)

    def account(self, method: str, delta: float) -> Finding:
        share, bound = take("sampling of the rows", delta), 1.0
        if method == "nine-cells":
            counts, possible = self._cells()
            counts = counts.T if self.falling else counts
            bound = ratio_change(counts, possible, self._formula.miss or 1.0, share.each)
        elif self._sums.totals[0]:
            sign = -1 if self.falling else 1
            most = sign * (self._formula.limits(self.models)[not self.falling] - self._offset)
            with np.errstate(all="ignore"):
                box, metric = self._metric(share.each)
                limit = smooth_bound(box, -metric if self.falling else metric, most)
            bound = min(self._scaled(sign * limit + self._offset) + 1e-15, 1.0)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))

    @property
    def _formula(self) -> Formula:
        return FORMULAS[check_choice(self.formula, "formula", list(FORMULAS))]

    @property
    def _offset(self) -> float:
        return self._formula.offset if self.models == 1 else 0.0

    def _scaled(self, value: float) -> float:
        low, high = self._formula.ends(self.models)
        scaled = min(max((self._formula.shrunk(value) - low) / (high - low), 0.0), 1.0)
        return 1 - scaled if self.falling else scaled

    def _metric(self, delta: float, *, narrows: bool = True) -> tuple[Box, Quotient]:
        box = Box(self._sums, self._formula.families[self.models - 1], delta, narrows)
        places = np.arange(1, len(self.totals)).reshape(self.models, -1)
        return box, self._formula.quotient(box, [box.sums.terms[own] for own in places])

    @cached_property
    def _sums(self) -> Sums:
        """The sums, if some observations could have them."""
        formula, size = self._formula, len(self.totals)
        n = float(check_count(self.n, "n"))
        check_between(self.models, "models", 2 if formula.terms == "share" else 1, 2)
        width = _WIDTHS.get(formula.terms, max((size - 1) // self.models // 3, 1) * 3)
        lengths = {len(self.firsts), len(self.seconds), len(self.products)}
        if size != 1 + self.models * width or len(lengths) > 1:
            raise InputError("It lacks the sums of a term.")
        check_between(self.listed, "listed", 0, width // 3)
        totals = check_between(self.totals, "totals", 0, n * (1 + _TOLERANCE))
        pairs = check_between([self.firsts, self.seconds], "a term", 0, size - 1).astype(int)
        products = check_between(self.products, "products", 0, n * (1 + _TOLERANCE))
        halves = np.where(pairs[0] == pairs[1], products / 2, products)
        upper = sparse.coo_array((halves, tuple(pairs)), shape=(size, size))
        upper = upper.tocsr() if size > MOST_DENSE else upper.toarray()
        square, layouts = upper + upper.T, formula.layouts(self.models, width)
        sizes, slack = np.sqrt(square.diagonal()), 1 + _TOLERANCE
        if not (
            (pairs[0] <= pairs[1]).all()
            and (totals <= math.sqrt(n) * sizes * slack + 1e-150).all()
            and (products <= sizes[pairs].prod(axis=0) * slack + 1e-150).all()
            and (sizes**2 <= totals * slack).all()
            and all(totals[slot].sum() <= totals[0] * slack for slots in layouts for slot in slots)
        ):
            raise InputError("Its sums cannot come from one table.")
        return Sums(self.n, totals, square, layouts, self.listed)

    def _cells(self) -> tuple[Floats, Bools]:
        """How many rows are hits, misses or neither for each model; and which pairs can occur."""
        sums, miss = self._sums, self._formula.miss
        counts, possible = np.zeros((3, 3)), np.ones((3, 3), dtype=bool)
        if miss is not None:
            counts[:2, :2] = both = sums.products[1:3, 3:]
            counts[:2, 2] = sums.totals[1:3] - both.sum(1)
            counts[2, :2] = sums.totals[3:] - both.sum(0)
            # One model's hit is never the other's miss for precision, and always counts for F1.
            other = 1 if miss == 1 else 2
            possible[0, other] = possible[other, 0] = possible[2, 2] = False
        plain = (sums.products.diagonal() == sums.totals).all() and sums.totals[0] == self.n
        if miss is None or not plain or counts[~possible].any() or (counts < 0).any():
            raise InputError("The method nine-cells needs two models' plain counts.")
        return counts, possible
