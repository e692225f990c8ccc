"""Logged decisions whose weights average 1: of one policy, or of a posterior over several."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_count, check_non_negative
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import FITTING, GAFFKE, SAMPLING, Evidence, Picked
from pacbayes.bounds._gaffke import SLOPES, policy_bound, smoothed_bound

_AVERAGE_ONE = Remark(
    "weights-average-one",
    "Each weight is the target policy's probability of the logged decision, over the probability "
    "with which that decision was really drawn. None was estimated or rescaled on these rows, and "
    "no row was selected by its decision or its outcome. So the weights average 1, or less.",
)


@dataclass(frozen=True, kw_only=True)
class Weighing:
    """The weights' mean, and Kish's count of equally weighted observations. Neither is bounded."""

    mean: float
    effective_n: float

    def facts(self) -> list[tuple[str, str]]:
        return [
            ("Effective number", f"{self.effective_n:,.0f}"),
            ("Mean weight", f"{self.mean:.4g}"),
        ]


@dataclass(frozen=True, kw_only=True)
class PolicyEvidence(Picked):
    """The terms w (1 - x) of losses x with weights w.

    ``counts[i]`` terms were rounded down to ``levels[i] / grid``. ``mean`` is 1 minus the mean of
    the exact terms, or 0 if that is less. ``candidates``, ``winner`` and ``complexity`` are as in a
    sample.
    """

    METHODS = ("gaffke",)
    ASSUMES = (_AVERAGE_ONE, GAFFKE)
    GROWS = ("n", "counts")

    kind: Literal["policy"] = "policy"
    n: int
    mean: float
    weighing: Weighing
    grid: int
    levels: tuple[int, ...] = field(repr=False)
    counts: tuple[int, ...] = field(repr=False)

    def account(self, method: str, delta: float) -> Finding:
        grid, counts = check_count(self.grid, "grid"), check_count(self.counts, "counts")
        terms = check_non_negative(np.array(self.levels, dtype=float), "levels") / grid
        if terms.shape != counts.shape or sum(self.counts) != check_count(self.n):
            raise InputError(f"The histogram does not hold n = {self.n} terms.")
        rounded = max(1 - float(terms @ counts) / self.n, 0.0)
        if not -1e-9 <= rounded - self.mean <= 1e-3:
            raise InputError("The mean does not agree with the histogram.")
        share = self.share(delta)
        bound = policy_bound(terms, counts, share.each, self.complexity)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))

    def facts(self) -> list[tuple[str, str]]:
        return self.weighing.facts()

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        yield SAMPLING, finding.empirical


@dataclass(frozen=True, kw_only=True)
class PolicyPosteriorEvidence(Evidence):
    """A posterior's means of the terms t, and of ln(1 + b t) for b = 2^(``slope`` - 18).

    ``weights`` is the posterior itself; it enters no bound. There is no ``weighing`` if the terms
    were given without their weights.
    """

    METHODS = ("log-smoothing",)
    ASSUMES = (_AVERAGE_ONE,)

    kind: Literal["policy-posterior"] = "policy-posterior"
    n: int
    value: float
    log_mean: float
    slope: int
    kl_div: float
    weighing: Weighing | None
    weights: tuple[float, ...] = field(repr=False)

    def account(self, method: str, delta: float) -> Finding:
        check_count(self.n)
        check_between(self.slope, "slope", 0, len(SLOPES) - 1)
        check_non_negative([self.value, self.log_mean, self.kl_div], "a statistic")
        if self.log_mean > math.log1p(SLOPES[self.slope] * self.value) * (1 + 1e-9):
            raise InputError("The mean logarithm does not agree with the mean.")
        share = take(f"the rows, over {len(SLOPES)} slopes whose shares depend on n alone", delta)
        bound = smoothed_bound(self.log_mean, self.slope, self.kl_div, self.n, share.each)
        empirical = max(1 - self.value, 0.0)
        return Finding(method=method, bound=bound, empirical=empirical, n=self.n, shares=(share,))

    def facts(self) -> list[tuple[str, str]]:
        return self.weighing.facts() if self.weighing else []

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield FITTING, replace(self, kl_div=0.0).account(finding.method, delta).bound
        yield SAMPLING, finding.empirical
