"""The losses of one fixed predictor, or of one that was picked from several."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np
from scipy.special import ndtri

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._numerics.rounding import SLACK, capped_up, round_up
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import DERIVED, GAFFKE, SPREAD, UNSEEN, Picked
from pacbayes._results.records import Profile
from pacbayes.bounds._gaffke import gaffke_quantile
from pacbayes.bounds._holdout import binomial_limit
from pacbayes.bounds._strata import stratified, stratified_binomial


def _mean(evidence: "SampleEvidence") -> float:
    return min(round_up(evidence.mean), 1.0)


def _variance(evidence: "SampleEvidence") -> float:
    """The sample variance, past what rounding each loss to float64 can move it."""
    deviation = float(np.sqrt(check_between(evidence.sample_variance, "sample_variance", 0, 0.5)))
    return min(round_up((deviation + SLACK * evidence.mean) ** 2), 0.5)


def _clopper_pearson(evidence: "SampleEvidence", delta: float) -> float:
    errors, n = np.asarray(float(evidence.errors())), np.asarray(float(evidence.n))
    return float(capped_up(binomial_limit(errors, n, np.asarray(delta), evidence.complexity)))


def _by_wealth(bound: Callable[..., float]) -> Callable[["SampleEvidence", float], float]:
    def method(evidence: "SampleEvidence", delta: float) -> float:
        values, counts = evidence.histogram()
        return bound(values, evidence.searched(delta), counts)

    return method


_METHODS: dict[str, Callable[["SampleEvidence", float], float]] = {
    "gaffke": lambda e, delta: gaffke_quantile(*e.histogram(), delta, e.complexity),
    "clopper-pearson": _clopper_pearson,
    "kl": lambda e, delta: bounds.chernoff_kl(_mean(e), e.n, e.searched(delta)),
    "empirical-bernstein": lambda e, delta: bounds.maurer_pontil(
        _mean(e), _variance(e), e.n, e.searched(delta)
    ),
    "hoeffding": lambda e, delta: bounds.hoeffding(_mean(e), e.n, e.searched(delta)),
    "betting": _by_wealth(bounds.betting),
    "anytime": _by_wealth(bounds.anytime_betting),
    "stratified": lambda e, delta: stratified([e.histogram()], np.ones(1), e.searched(delta)),
    "mattner-tasto": lambda e, delta: stratified_binomial(e.errors(), e.n, e.searched(delta)),
}

# These two need rows with one mean. Each has a stand-in for independent rows whose means differ,
# as those of pooled tasks do. The other methods hold for such rows as they are.
FOR_UNEQUAL_MEANS = {"gaffke": "stratified", "clopper-pearson": "mattner-tasto"}


@dataclass(frozen=True, kw_only=True)
class SampleEvidence(Picked):
    """The losses of one predictor that was fixed before the rows were seen.

    ``counts[i]`` losses were rounded up to ``levels[i] / grid``. The mean and the unbiased sample
    variance are those of the exact losses, to the last few digits; the certifier rounds them up.
    ``candidates`` is the number of predictors from which this one was picked on the same rows,
    ``winner`` its position among them, from 0, and ``complexity`` the nats paid for a search.
    """

    METHODS = tuple(_METHODS)
    ALIASES: ClassVar[Mapping[str, str]] = {
        "chernoff-kl": "kl",
        "maurer-pontil": "empirical-bernstein",
    }
    ANYTIME = ("anytime",)

    kind: Literal["sample"] = "sample"
    n: int
    mean: float
    sample_variance: float
    candidates: int = 1
    winner: int = 0
    complexity: float = 0.0
    grid: int
    levels: tuple[int, ...] = field(repr=False)
    counts: tuple[int, ...] = field(repr=False)

    def histogram(self) -> tuple[Floats, Floats]:
        """The rounded losses, and how often each occurs."""
        values = np.array(self.levels, dtype=float) / check_count(self.grid, "grid")
        return check_between(values, "levels / grid"), check_count(self.counts, "counts")

    def errors(self) -> int:
        """How many losses are 1, where all the others are 0."""
        if not set(self.levels) <= {0, self.grid}:
            raise InputError(
                "clopper-pearson needs every value at one end of the range or the other, such as "
                "0 and 1. Use the method gaffke, which extends it to values in between."
            )
        return self.counts[-1] if self.levels[-1] else 0

    def account(self, method: str, delta: float) -> Finding:
        self.check()
        share = self.share(delta)
        bound = _METHODS[method](self, share.each)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))

    def check(self) -> None:
        """Refuse evidence whose parts cannot come from one sample."""
        check_count(self.n)
        values, counts = self.histogram()
        if values.shape != counts.shape or sum(self.counts) != self.n:
            raise InputError(f"The histogram does not hold n = {self.n} losses.")
        if np.any(np.diff(values) <= 0):
            raise InputError("The histogram's levels do not rise.")
        step, tolerance = 1 / self.grid, 1e-12
        mean = float(values @ counts) / self.n
        if not mean - step - tolerance <= self.mean <= mean + tolerance:
            raise InputError("The mean does not agree with the histogram.")
        deviation = np.sqrt((values - mean) ** 2 @ counts / max(self.n - 1, 1))
        if not abs(np.sqrt(_variance(self)) - deviation) <= step + tolerance:
            raise InputError("The sample variance does not agree with the histogram.")

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        shared = super().assumptions(method, counted)
        return shared + {"gaffke": [GAFFKE], "stratified": [DERIVED]}.get(method, [])

    def profile(self) -> Profile:
        return Profile.of(*self.histogram())

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        normal = self.mean - float(ndtri(delta)) * math.sqrt(self.sample_variance / self.n)
        yield UNSEEN, normal
        yield SPREAD, self.mean

    def enlarged(self, factor: int) -> Self:
        n = self.n * factor
        variance = self.sample_variance * (self.n - 1) * factor / max(n - 1, 1)
        counts = tuple(count * factor for count in self.counts)
        return replace(self, n=n, sample_variance=variance, counts=counts)
