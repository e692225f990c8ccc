"""A mean over fixed strata, such as the macro average of tasks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from pacbayes._numerics.checks import check_weights
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import DERIVED, UNSEEN, Picked
from pacbayes._results.evidence.sample import SampleEvidence
from pacbayes._results.records import Profile
from pacbayes.bounds._strata import stratified


@dataclass(frozen=True, kw_only=True)
class StrataEvidence(Picked):
    """Independent samples of fixed sizes, for a bound on the weighted mean of their means.

    ``candidates``, ``winner`` and ``complexity`` are as in a sample.
    """

    METHODS = ("stratified",)

    kind: Literal["strata"] = "strata"
    candidates: int = 1
    winner: int = 0
    complexity: float = 0.0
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
        return Finding(
            method=method,
            bound=stratified(histograms, weights, self.searched(share.each)),
            empirical=self.mean,
            n=sum(sample.n for sample in self.samples),
            shares=(share,),
        )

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

    def enlarged(self, factor: int) -> Self:
        return replace(self, samples=tuple(sample.enlarged(factor) for sample in self.samples))
