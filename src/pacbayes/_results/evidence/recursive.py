"""Recursive PAC-Bayes, with every rate estimated by Monte Carlo."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, Self

from pacbayes import bounds
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_between, check_inside_unit
from pacbayes._results.budget import Finding, take
from pacbayes._results.evidence.base import DRAWS, ENDLESS, FITTING, SAMPLING, Evidence
from pacbayes._results.evidence.posterior import MONTE_CARLO_SHARE
from pacbayes.bounds._kl import recursive_step


@dataclass(frozen=True, kw_only=True)
class RecursiveStage:
    """One stage of Recursive PAC-Bayes, scored on ``n`` rows with ``draws`` independent draws.

    The first stage has no gamma and one rate, its error rate. Each later one has the three rates
    of `bounds._kl.recursive_step`.
    """

    n: int
    kl_div: float
    gamma: float | None
    rates: tuple[float, ...]
    draws: int


@dataclass(frozen=True, kw_only=True)
class RecursiveEvidence(Evidence):
    """The stages in order. ``risk``, the last posterior's observed error, enters no bound."""

    METHODS = ("recursive",)

    kind: Literal["recursive"] = "recursive"
    risk: float
    stages: tuple[RecursiveStage, ...]

    def account(self, method: str, delta: float) -> Finding:
        """The bound on the last posterior's error rate."""
        count = len(self.stages)
        if not count or [len(stage.rates) for stage in self.stages] != [1] + [3] * (count - 1):
            raise InputError("The first stage needs one rate, and each later stage three.")
        rows = take("sampling of the rows, for each stage", delta, 1 - MONTE_CARLO_SHARE, count)
        draws = take("Monte Carlo error, for each rate", delta, MONTE_CARLO_SHARE, 3 * count - 2)

        first, *later = self.stages
        risk = bounds.chernoff_kl(first.rates[0], first.draws, draws.each)
        bound = bounds.pac_bayes_kl_xi(risk, first.kl_div, first.n, rows.each)
        for stage in later:
            gamma = float(check_inside_unit(stage.gamma or 0.0, "gamma"))
            rates = bounds.chernoff_kl(stage.rates, stage.draws, draws.each)
            bound = recursive_step(bound, gamma, rates, stage.kl_div, stage.n, rows.each)
        return Finding(
            method="recursive",
            bound=bound,
            empirical=float(check_between(self.risk, "risk")),
            n=first.n,
            shares=(rows, draws),
        )

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        exact = tuple(replace(stage, draws=ENDLESS) for stage in self.stages)
        yield DRAWS, replace(self, stages=exact).account(finding.method, delta).bound
        fixed = tuple(replace(stage, kl_div=0.0) for stage in exact)
        yield FITTING, replace(self, stages=fixed).account(finding.method, delta).bound
        yield f"{SAMPLING}, over all stages", finding.empirical

    def enlarged(self, factor: int) -> Self:
        return replace(self, stages=tuple(replace(one, n=one.n * factor) for one in self.stages))
