"""The certificate of one claim, and the one place where evidence becomes one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self, TypeAlias

import numpy as np

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_non_negative
from pacbayes._numerics.rounding import digits_down, digits_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import take
from pacbayes._results.display import Summary, with_tasks
from pacbayes._results.evidence import Evidence, PolicyPosteriorEvidence, PosteriorEvidence
from pacbayes._results.evidence.base import Picked
from pacbayes._results.gate import Requirement, failures, judged, strictness, tested
from pacbayes._results.measurement import PAIR_HEADS, Pair
from pacbayes._results.records import Assumptions, Profile, Provenance
from pacbayes._results.result import Result, premises
from pacbayes._results.scope import Population, Scope, Side, confidence, significant_digits
from pacbayes._results.verify import differences

Verdict: TypeAlias = Literal["better", "worse", "within tolerance", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A two-sided interval on the first model minus the second, at half of delta a side.

    The verdict is about the first model. It and the certificate's one-sided bound each hold on
    their own. ``reverse`` is the evidence about the second minus the first.
    """

    verdict: Verdict
    lower: float
    upper: float
    tolerance: float | None
    reverse: Evidence = field(repr=False)

    @classmethod
    def of(
        cls,
        evidence: Evidence,
        reverse: Evidence,
        scope: Scope,
        method: str,
        delta: float,
        tolerance: float | None,
    ) -> Self:
        half = take("each side", delta, parts=2).each
        ours, theirs = (scope.bound(each.prove(method, half).bound) for each in (evidence, reverse))
        lower, upper = sorted([ours, 0.0 - theirs])
        worst, best = (ours, -theirs) if scope.side == "upper" else (-ours, theirs)
        verdict: Verdict = "better" if worst < 0 else "worse" if best > 0 else "undecided"
        if tolerance is not None and max(-lower, upper) <= check_non_negative(
            tolerance, "tolerance"
        ):
            verdict = "within tolerance"
        return cls(verdict=verdict, lower=lower, upper=upper, tolerance=tolerance, reverse=reverse)

    def sentence(self, scope: Scope, delta: float) -> str:
        """The verdict, with whatever restricts it."""
        digits = significant_digits(max(-self.lower, self.upper), (self.lower + self.upper) / 2)
        said: str = self.verdict
        if self.verdict == "within tolerance":
            said = f"within the tolerance of {self.tolerance:g}"
        return (
            f"Verdict on the first model{restriction(scope)}: {said}. Taken two-sided, with "
            f"{confidence(delta)} confidence, the difference lies between "
            f"{digits_down(self.lower, digits)} and {digits_up(self.upper, digits)}."
        )


def restriction(scope: Scope) -> str:
    """The words that keep a verdict from saying more than the claim."""
    parts = [
        *(["on rows without a gap"] if scope.dropped is not None else []),
        *(["after clipping"] if scope.clipped is not None else []),
        *([f"where {' and '.join(scope.where)}"] if scope.where else []),
    ]
    return f" ({'; '.join(parts)})" if parts else ""


_VACUOUS = "The bound is vacuous: it is the worst value that the range allows."
_UNBEATEN = "This bound does not show that the model beats a constant predictor."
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
    passed : whether it met its requirements, or None. A result that did not is false.
    warnings : the signs that were overruled with ``assume``. Each is text with a ``code``.
    comparison : after `compare`, the two-sided ``verdict``, ``lower`` and ``upper``.
    pair : after `compare`, the observed ``new`` and ``baseline``, and the rows ``fixed`` and
        ``broken``. ``tasks`` has a ``pair`` for each task, whose name is its ``subgroup``.
    fail_if : the tests that fail the gate if they are certified, which is their ``status`` "met".
    scope, budget, assumptions, provenance, profile, evidence : as in the JSON schema.
    """

    __module__ = "pacbayes"
    _EVIDENCE = ("evidence", "_reverse", "pair", "tasks", "fail_if")
    _FIGURES = ("delta", "bound", "empirical", "side", "baseline", "method")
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
    pair: Pair | None = field(default=None, repr=False)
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

    @property
    def _population(self) -> Population:
        return self.scope

    def _requiring(self, limits: Iterable[float]) -> "Certificate":
        return require(self, limits)

    def _summary(self) -> Summary:
        constant = [] if self.baseline is None else [("Constant predictor", self.baseline)]
        pair = zip(PAIR_HEADS, self.pair.cells(), strict=True) if self.pair else ()
        summary = Summary(
            title="Risk certificate",
            headline=self.claim,
            facts=[
                *((k, observed(self, v)) for k, v in [("Observed", self.empirical), *constant]),
                *((head.capitalize(), cell) for head, cell in pair if cell),
                (f"{self.scope.noun.capitalize()} counted", f"{self.n:,}"),
                *self.evidence.facts(),
                ("Method", f"{self.method}, delta = {self.delta:g}"),
            ],
            findings=_against_a_rival(self),
            gate=[
                *map(self._judged, self.requirements),
                *failures(self.fail_if, [self._figures(test) for test in self.fail_if]),
                *strictness(self.strict, self.warnings),
            ],
            cautions=[_VACUOUS, *self.warnings] if self.vacuous else self.warnings,
        )
        return with_tasks(summary, self)

    def _figures(self, test: Requirement) -> str:
        bound = test.bound or 0.0
        word, outward = ("most", digits_up) if test.side == "upper" else ("least", digits_down)
        return f"observed {observed(self, self.empirical)}, at {word} {outward(bound, 4)}"

    def _judged(self, one: Requirement) -> str:
        wanted = f"{'at most' if one.side == 'upper' else 'at least'} {one.limit:.15g}"
        figure = self.scope.digits(self.bound, one.limit)
        verdict = "met" if one.status == "met" else "NOT met"
        return f"Requirement {verdict}: wanted {wanted}, certified {figure}."

    def _disagreements(self, *, with_asides: bool = True) -> list[str]:
        fresh = issue(
            self.evidence,
            self.scope,
            delta=self.delta,
            method=self.method,
            reverse=self._reverse,
            tolerance=self.comparison.tolerance if self.comparison else None,
        )
        fresh = require(failing_if(fresh, self.fail_if), [one.limit for one in self.requirements])
        names = ["bound", "empirical", "side", "n", "method", "vacuous", "budget", "comparison"]
        names += ["requirements", "fail_if", *(["profile"] if fresh.profile else [])]
        problems = differences(self, fresh, names, origin=self.scope.value(0.0))
        # Figures that agree may still round to different digits, so the stored ones are worded.
        source = fresh if problems else self
        asides = self.evidence.asides() if with_asides else []
        claim = self.scope.sentence(source.bound, source.empirical, self.delta, asides)
        return problems + ([] if self.claim == claim else [f"The claim should read: {claim}"])

    def _premises(self) -> Sequence[str]:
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
        warnings=tuple(dict.fromkeys(warnings)),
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
    outcomes = tuple(
        replace(one, status="met" if one.admits(certificate.bound) else "not met") for one in wanted
    )
    return judged(certificate, requirements=outcomes)


def failing_if(certificate: Certificate, tests: Sequence[Requirement]) -> Certificate:
    """A comparison's certificate with the outcomes of these tests, which share its delta."""

    def bound(side: Side) -> float:
        evidence = certificate.evidence if side == certificate.side else certificate._reverse
        if evidence is None:
            raise InputError("Only a comparison or an audit takes --fail-if.")
        each = take("", certificate.delta, parts=len(tests)).each
        limit = certificate.scope.bound(evidence.prove(certificate.method, each).bound)
        return limit if side == certificate.side else 0.0 - limit

    return judged(certificate, fail_if=tuple(tested(test, bound(test.side)) for test in tests))


def observed(certificate: Certificate, value: float) -> str:
    """An observed value, to as many digits as the bound."""
    digits = significant_digits(certificate.bound, certificate.empirical)
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 15)}g}"


def _against_a_rival(certificate: Certificate) -> list[str]:
    """What the bound says of the second of two models, or of a constant."""
    scope, bound, comparison = certificate.scope, certificate.bound, certificate.comparison
    if not scope.difference:
        constant = math.inf if certificate.baseline is None else certificate.baseline
        return [] if scope.side == "lower" or bound < constant else [_UNBEATEN]
    if bound < 0 if scope.side == "upper" else bound > 0:
        line = f"The first model is certified to be better than the second{restriction(scope)}."
    else:
        line = "These rows do not certify that the first model is better than the second."
    return [line, comparison.sentence(scope, certificate.delta)] if comparison else [line]
