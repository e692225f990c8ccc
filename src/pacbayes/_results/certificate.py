"""The certificate of one claim, and the one place where evidence becomes one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import formats
from pacbayes._results.comparison import Comparison, restriction
from pacbayes._results.display import Summary
from pacbayes._results.evidence import Evidence, PolicyPosteriorEvidence, PosteriorEvidence
from pacbayes._results.evidence.base import Picked
from pacbayes._results.gate import Requirement, strictness, verdict
from pacbayes._results.premises import delta_warnings, premises
from pacbayes._results.records import Assumptions, Profile, Provenance
from pacbayes._results.result import Result
from pacbayes._results.scope import Scope, Side, significant_digits
from pacbayes._results.verify import differences

_VACUOUS = "The bound is vacuous: it is the worst value that the range allows."
_UNKNOWN = Provenance()


@dataclass(frozen=True, kw_only=True)
class Certificate(Result):
    """With confidence 1 - ``delta``, an expected loss is at most ``bound`` (a score, at least).

    Attributes
    ----------
    claim : the statement, in one sentence.
    bound, empirical : the limit and the observed mean, in the user's units.
    side : "upper" for a loss, "lower" for a score.
    n : the number of rows, or of groups, that the bound counts.
    delta, method : the probability that the claim is false, and the bound that was used.
    vacuous : whether the bound is the worst end of the range, and so says nothing.
    baseline : the observed loss of a constant predictor, where there is one.
    warnings : signs in the data that an assumption may not hold. Each is text with a ``code``.
    comparison : after `compare`, the two-sided ``verdict``, ``lower`` and ``upper``.
    scope, budget, assumptions, provenance, profile, evidence : as in the JSON schema.
    """

    _EVIDENCE = ("evidence", "_reverse")
    _WORDING = ("scope",)

    kind: Literal["certificate"] = field(default="certificate", repr=False)
    claim: str = field(repr=False)
    bound: float
    empirical: float
    side: Side
    n: int
    method: str
    vacuous: bool = field(repr=False)
    baseline: float | None = field(repr=False)
    scope: Scope = field(repr=False)
    comparison: Comparison | None = field(default=None, repr=False)
    profile: Profile | None = field(repr=False)
    evidence: Evidence = field(repr=False)

    @property
    def winner(self) -> int | None:
        """After a choice among several columns, the position of the certified one, from 0."""
        if isinstance(self.evidence, Picked) and self.evidence.candidates > 1:
            return self.evidence.winner
        return None

    @property
    def posterior(self) -> Floats | None:
        """After `certify_posterior`, the weights of the columns that the claim covers."""
        evidence = self.evidence
        if isinstance(evidence, PosteriorEvidence | PolicyPosteriorEvidence) and evidence.weights:
            return np.array(evidence.weights)
        return None

    @property
    def _reverse(self) -> Evidence | None:
        return self.comparison.reverse if self.comparison else None

    def _summary(self) -> Summary:
        constant = [] if self.baseline is None else [("Constant predictor", self.baseline)]
        return Summary(
            title="Risk certificate",
            headline=self.claim,
            facts=[
                *((k, observed(self, v)) for k, v in [("Observed", self.empirical), *constant]),
                (f"{self.scope.noun.capitalize()} counted", f"{self.n:,}"),
                *self.evidence.facts(),
                ("Method", f"{self.method}, delta = {self.delta:g}"),
            ],
            findings=_against_a_rival(self),
            gate=[*map(self._judged, self.requirements), *strictness(self.strict, self.warnings)],
            cautions=[_VACUOUS, *self.warnings] if self.vacuous else self.warnings,
        )

    def _judged(self, one: Requirement) -> str:
        wanted = f"{'at most' if one.side == 'upper' else 'at least'} {one.limit:.15g}"
        figure = self.scope.digits(self.bound, one.limit)
        line = f"Requirement {'met' if one.status == 'met' else 'NOT met'}: wanted {wanted}, "
        low, high = self.scope.range
        outside = (
            f" Warning: {one.limit:g} lies outside the range {low:g} to {high:g}, so every model "
            "gets this verdict. Give it in the units of the claim."
        )
        return f"{line}certified {figure}.{'' if low <= one.limit <= high else outside}"

    def _disagreements(self) -> list[str]:
        fresh = issue(
            self.evidence,
            self.scope,
            delta=self.delta,
            method=self.method,
            reverse=self._reverse,
            tolerance=self.comparison.tolerance if self.comparison else None,
        )
        fresh = require(fresh, [one.limit for one in self.requirements])
        names = ["bound", "empirical", "side", "n", "method", "vacuous", "budget", "comparison"]
        names += ["requirements", "profile"] if fresh.profile else ["requirements"]
        problems = differences(self, fresh, names, origin=self.scope.value(0.0))
        # Figures that agree may still round to different digits, so the stored ones are worded.
        source, earlier = fresh if problems else self, formats.EARLIER.get(self.format_version)
        wording = Scope.sentence if earlier is None else earlier.sentence
        figures = source.bound, source.empirical, self.delta
        if self.claim != (claim := wording(self.scope, *figures, self.evidence.asides())):
            problems.append(f"The claim should read: {claim}")
        return problems

    def _premises(self) -> Sequence[str]:
        if (earlier := formats.EARLIER.get(self.format_version)) is not None:
            return list(earlier.assumptions(self.scope, self.method))
        return premises(self.scope, [(self.evidence, self.method)])


def issue(
    evidence: Evidence,
    scope: Scope,
    *,
    delta: float,
    method: str = "auto",
    checked: Iterable[Remark] = (),
    declared: Iterable[Remark] = (),
    warnings: Iterable[Remark] = (),
    provenance: Provenance = _UNKNOWN,
    baseline: float | None = None,
    losses: Floats | None = None,
    reverse: Evidence | None = None,
    tolerance: float | None = None,
) -> Certificate:
    """Certify the evidence, in float64, rounding outward.

    ``checked`` and ``declared`` are the caller's own assumptions; those that every certificate
    shares are added here. ``baseline`` is in the user's units. ``losses``, scaled to [0, 1], are
    only drawn in the report. ``reverse`` and ``tolerance`` are those of a `Comparison`.
    """
    finding, delta, warnings = evidence.prove(method, delta), float(delta), tuple(warnings)
    scope = scope.assuming(warnings)
    bound, empirical = scope.bound(finding.bound), scope.value(finding.empirical)
    comparison = None
    if reverse is not None:
        comparison = Comparison.of(evidence, reverse, scope, method, delta, tolerance)
    return Certificate(
        claim=scope.sentence(bound, empirical, delta, evidence.asides()),
        bound=bound,
        empirical=empirical,
        side=scope.side,
        n=int(finding.n),
        delta=delta,
        method=finding.method,
        vacuous=bool(finding.bound >= 1),
        baseline=None if baseline is None else float(baseline),
        warnings=tuple(dict.fromkeys([*warnings, *delta_warnings(delta)])),
        scope=scope,
        budget=finding.shares,
        assumptions=Assumptions(
            checked=tuple(checked),
            declared=(*premises(scope, [(evidence, finding.method)]), *declared),
        ),
        provenance=provenance.dated(),
        comparison=comparison,
        profile=evidence.profile() or (None if losses is None else Profile.of(losses)),
        evidence=evidence,
    )


def require(certificate: Certificate, limits: Iterable[float]) -> Certificate:
    """The certificate with a record of whether its bound meets every one of the limits."""
    wanted = [Requirement(metric="bound", side=certificate.side, limit=one) for one in limits]
    judged = tuple(
        replace(one, status="met" if one.admits(certificate.bound) else "not met") for one in wanted
    )
    passed = verdict(judged, bool(certificate.warnings), certificate.strict)
    return replace(certificate, requirements=judged, passed=passed)


def observed(certificate: Certificate, value: float) -> str:
    """An observed value, to as many digits as the bound."""
    digits = significant_digits(certificate.bound, certificate.empirical)
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 15)}g}"


def _against_a_rival(certificate: Certificate) -> list[str]:
    """What the bound says of the second of two models, or of a constant."""
    scope, bound, comparison = certificate.scope, certificate.bound, certificate.comparison
    if not scope.difference:
        constant = math.inf if certificate.baseline is None else certificate.baseline
        beaten = scope.side == "lower" or bound < constant
        return (
            []
            if beaten
            else ["This bound does not show that the model beats a constant predictor."]
        )
    if bound < 0 if scope.side == "upper" else bound > 0:
        line = f"The first model is certified to be better than the second{restriction(scope)}."
    else:
        line = "These rows do not certify that the first model is better than the second."
    return [line, comparison.sentence(scope, certificate.delta)] if comparison else [line]
