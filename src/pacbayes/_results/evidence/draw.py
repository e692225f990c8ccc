"""The losses of one predictor that was drawn from a posterior, and kept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, Self

from pacbayes._errors import InputError
from pacbayes._numerics.rounding import round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import Evidence
from pacbayes._results.evidence.sample import SampleEvidence
from pacbayes._results.records import Profile

_NOT_CHOSEN = Remark(
    "one-draw",
    "The weights were drawn once, from random numbers that played no part in training, and were "
    "kept whatever came out. The confidence is over the rows and that draw.",
)


def complexity_of_a_draw(log_ratio: float) -> float:
    """The nats that one draw costs: s + ln 2 + 2 ln(1 + s), with s = max(0, ln r), rounded up.

    Let the prior P be fixed before the rows are seen, let h be drawn once from any posterior Q,
    and let r = dQ/dP at h. Let U(h, delta) be a bound for a fixed predictor that never rises with
    delta. Then U(h, delta / exp(nats)) holds with probability at least 1 - delta over the rows and
    the draw. Source: Blanchard and Fleuret, "Occam's Hammer" (2007), and docs/proofs.md.
    """
    excess = max(log_ratio, 0.0)
    return round_up(excess + math.log(2) + 2 * math.log1p(excess))


@dataclass(frozen=True, kw_only=True)
class DrawEvidence(Evidence):
    """The ``sample`` of the kept predictor's losses, and ln(posterior / prior) at that predictor.

    ``priors`` is the size of the grid from which the prior was picked on the same rows. With
    ``prior_scored``, the prior's mean was scored too, each of the two has half of delta, and the
    better was kept. Where that was the prior's mean, there is no ``log_ratio``.
    """

    METHODS = ("gaffke", "clopper-pearson")

    kind: Literal["draw"] = "draw"
    log_ratio: float | None
    priors: int = 1
    prior_scored: bool = False
    sample: SampleEvidence

    def account(self, method: str, delta: float) -> Finding:
        picked = self.sample.candidates > 1 or self.sample.complexity
        if picked or (self.log_ratio is None and not self.prior_scored):
            raise InputError("The evidence is not that of one draw.")
        half = Fraction(1, 2) if self.prior_scored else 1
        grid = ", for each prior of the grid" if self.priors > 1 else ""
        draw = take(f"sampling of the rows and of one draw{grid}", delta, half, self.priors)
        mean = take("sampling of the rows, for the prior's mean", delta, half)
        if self.log_ratio is None:
            finding = self.sample.account(method, mean.each)
        else:
            paid = replace(self.sample, complexity=complexity_of_a_draw(self.log_ratio))
            finding = paid.account(method, draw.each)
        return replace(finding, shares=(draw, mean) if self.prior_scored else (draw,))

    def assumptions(self, method: str, counted: str) -> list[Remark]:
        return [*self.sample.assumptions(method, counted), _NOT_CHOSEN]

    def facts(self) -> list[tuple[str, str]]:
        if self.log_ratio is None:
            return [("Kept", "the prior's mean, which had a lower bound than the draw")]
        return [("Kept", f"one draw, with ln(posterior / prior) = {self.log_ratio:,.1f}")]

    def profile(self) -> Profile:
        return self.sample.profile()

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        fixed = self.sample.account(finding.method, delta)
        yield "Training a posterior on the same rows", fixed.bound
        yield from self.sample.causes(fixed, delta)

    def enlarged(self, factor: int) -> Self:
        return replace(self, sample=self.sample.enlarged(factor))
