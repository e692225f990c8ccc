"""The losses of a fixed predictor: plain, weighted, or in fixed strata."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, Self

import numpy as np
from scipy.special import ndtri

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_between, check_count, check_weights
from pacbayes._numerics.rounding import SLACK, capped_up, round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import DERIVED, GAFFKE, SPREAD, UNSEEN, Picked
from pacbayes._results.records import Profile
from pacbayes.bounds._gaffke import gaffke_quantile, ratio_bound, rounded_ratio_bound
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


@dataclass(frozen=True, kw_only=True)
class WeightedEvidence(Picked):
    """Losses x with weights w in [0, 1], for a bound on E[w x] / E[w].

    In ``counts[i]`` observations, w x was rounded up to ``bad[i] / grid`` and w (1 - x) down to
    ``good[i] / grid``. ``mean`` is the weighted mean of the exact losses, or 1 if nothing has
    weight. If the grid is coarse, ``weight`` is the mean of the exact weights, and no rounding was
    by more than 1.5 steps. ``candidates``, ``winner`` and ``complexity`` are as in a sample.
    """

    METHODS = ("gaffke",)
    ASSUMES = (GAFFKE,)
    GROWS = ("n", "counts")

    kind: Literal["weighted"] = "weighted"
    n: int
    mean: float
    weight: float | None = None
    grid: int
    bad: tuple[int, ...] = field(repr=False)
    good: tuple[int, ...] = field(repr=False)
    counts: tuple[int, ...] = field(repr=False)

    def account(self, method: str, delta: float) -> Finding:
        bad, good, counts = self._masses()
        share = self.share(delta)
        if self.weight is None:
            bound = ratio_bound(bad, good, counts, share.each, self.complexity)
        else:
            rounding = self._errors(bad, good, counts, self.weight), 1.5 / self.grid
            bound = rounded_ratio_bound(bad, good, counts, *rounding, share.each, self.complexity)
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))

    def _masses(self) -> tuple[Floats, Floats, Floats]:
        grid, counts = check_count(self.grid, "grid"), check_count(self.counts, "counts")
        bad, good = (
            check_between(np.divide(part, grid), "a mass") for part in (self.bad, self.good)
        )
        if not bad.shape == good.shape == counts.shape or sum(self.counts) != check_count(self.n):
            raise InputError(f"The histogram does not hold n = {self.n} observations.")
        if (bad + good).max() > 1 + 1 / grid:
            raise InputError("A weight is above the largest that was declared.")
        excess = float(counts @ (bad * (1 - self.mean) - good * self.mean)) / self.n
        if not -1e-12 <= excess <= 1 / grid + 1e-5 * float(counts @ (bad + good)) / self.n:
            raise InputError("The mean does not agree with the histogram.")
        return bad, good, counts

    def _errors(
        self, bad: Floats, good: Floats, counts: Floats, weight: float
    ) -> tuple[float, float]:
        """By how much in all rounding has raised the bad masses, and lowered the good ones."""
        raised = float(counts @ bad) / self.n - weight * self.mean
        lowered = weight * (1 - self.mean) - float(counts @ good) / self.n
        if not all(-1e-12 <= error <= 1.5 / self.grid for error in (raised, lowered)):
            raise InputError("The mean weight does not agree with the histogram.")
        ticks = 1024 * self.grid  # Coarse enough to hide how the exact sums were batched.
        up, down = (max(math.floor((one - 1e-12) * ticks), 0) / ticks for one in (raised, lowered))
        return self.n * up, self.n * down

    def facts(self) -> list[tuple[str, str]]:
        """Kish's count of equally weighted observations that would be as precise."""
        bad, good, counts = self._masses()
        squares = float(counts @ (bad + good) ** 2)
        effective = float(counts @ (bad + good)) ** 2 / squares if squares else 0.0
        return [("Effective number", f"{effective:,.0f}")]


@dataclass(frozen=True, kw_only=True)
class StrataEvidence(Picked):
    """Independent samples of fixed sizes, for a bound on the weighted mean of their means.

    ``candidates``, ``winner`` and ``complexity`` are as in a sample.
    """

    METHODS = ("stratified",)
    GROWS = ("samples",)

    kind: Literal["strata"] = "strata"
    weights: tuple[float, ...]
    samples: tuple[SampleEvidence, ...]

    @property
    def mean(self) -> float:
        means = [sample.mean for sample in self.samples]
        return min(float(np.dot(self.weights, means)), 1.0)

    def account(self, method: str, delta: float) -> Finding:
        weights = check_weights(self.weights, "weights", len(self.samples))
        share = self.share(delta)
        for sample in self.samples:
            sample.check()
        histograms = [sample.histogram() for sample in self.samples]
        bound = stratified(histograms, weights, self.searched(share.each))
        n = sum(sample.n for sample in self.samples)
        return Finding(method=method, bound=bound, empirical=self.mean, n=n, shares=(share,))

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        return [
            Remark(
                "independent-in-strata",
                f"The {counted} are independent, and those of each stratum are drawn from the "
                f"source that its new {counted} will come from. It covers only these strata.",
            ),
            DERIVED,
        ]

    def facts(self) -> list[tuple[str, str]]:
        sizes = [sample.n for sample in self.samples]
        span = f"{min(sizes):,}" + (f" to {max(sizes):,}" if max(sizes) > min(sizes) else "")
        return [("Strata", f"{len(sizes):,}, of {span} each")]

    def profile(self) -> Profile:
        histograms = [sample.histogram() for sample in self.samples]
        return Profile.of(*map(np.concatenate, zip(*histograms, strict=True)))

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        variances = [sample.sample_variance / sample.n for sample in self.samples]
        deviation = math.sqrt(np.square(self.weights) @ variances)
        yield UNSEEN, self.mean - float(ndtri(delta)) * deviation
        yield "The spread of the values within the strata", self.mean
