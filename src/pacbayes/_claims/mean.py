"""The claim about a mean: of one predictor, or of one that is picked from several."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pacbayes._diagnostics.shape import candidate_warnings, group_warnings, shape_warnings
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_choice, check_delta, check_non_negative
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Provenance, SampleEvidence, Scope, issue
from pacbayes._results.evidence import AssistedEvidence, StrataEvidence
from pacbayes._results.evidence.base import Picked
from pacbayes._results.evidence.sample import FOR_UNEQUAL_MEANS
from pacbayes._statistics.screening import Rules
from pacbayes._statistics.tally import Tally


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What the caller knows of the values, beyond their statistics.

    Most fields are those of `Scope`. ``names`` are the columns'; ``weights`` and ``strata`` name
    those columns of the design. ``binary`` says that every value is by definition at an end of
    the range, and ``pooled`` that the rows come from several tasks whose sizes may be fixed.
    """

    predictor: str = Scope.predictor
    quantity: str | None = None
    root: bool = False
    pooled: bool = False
    observation: str = ""
    counted: str = ""
    needed: str = ""
    where: tuple[str, ...] = ()
    asides: tuple[str, ...] = ()
    names: Sequence[str] | None = None
    weights: str = "their weights"
    strata: str = "strata"
    binary: bool = False
    baseline: float | None = None
    warnings: Sequence[Remark] = ()
    provenance: Provenance = field(default_factory=Provenance)


@dataclass(frozen=True)
class Bounding:
    """How the bound is taken. ``complexity`` is in nats."""

    delta: float = 0.05
    method: str = "auto"
    complexity: float = 0.0

    def __post_init__(self) -> None:
        """Refuse what is unusable before the long work starts."""
        check_delta(self.delta)
        if check_non_negative(self.complexity, "complexity").ndim:
            raise InputError("complexity must be one number. For several candidates, the largest.")
        if self.method not in AssistedEvidence.METHODS:
            SampleEvidence.method_named(self.method)


def certify_mean(tally: Tally, rules: Rules, subject: Subject, bounding: Bounding) -> Certificate:
    """The certificate of the column with the best bound."""
    observed = observations(tally, rules)
    candidates = evidence_of(observed, bounding)
    method = method_for(
        candidates[0], subject, bounding, binary=subject.binary and not tally.groups
    )
    evidence = _best(candidates, bounding.delta, method)
    if len(candidates) > 1:
        index, names = evidence.winner, subject.names
        name = repr(names[index]) if names else f"column {index} (from 0)"
        subject = replace(subject, predictor=f"{name}, picked from {len(candidates):,},")
    scope = scope_of(tally, rules, subject, rules.range)
    scope = _of_policy(scope, subject) if rules.policy else scope
    models = "any of the models" if len(candidates) > 1 else "the model"
    return issue(
        evidence,
        scope,
        delta=bounding.delta,
        method=method,
        declared=[] if bounding.complexity else [unseen(models)],
        baseline=subject.baseline,
        **remarks_on(tally, observed, rules, subject, scope),
    )


def _of_policy(scope: Scope, subject: Subject) -> Scope:
    by = "" if subject.predictor == Subject.predictor else f", by {subject.predictor.rstrip(',')},"
    column = None if subject.weights == Subject.weights else subject.weights
    return replace(scope, predictor=f"the target policy{by}").under_policy(column)


def observations(tally: Tally, rules: Rules) -> Tally:
    """The tally of what the bound counts: rows, or groups."""
    if not tally.rows:
        raise InputError("There are no rows with a value to certify. Give at least one.")
    return tally.observations(rules.max_group_size)


def evidence_of(observed: Tally, bounding: Bounding) -> list[Any]:
    """Each column's evidence, as one candidate among them all."""
    strata = [observed.summaries[key] for key in sorted(observed.summaries, key=str)]
    columns = [[summary.evidence() for summary in column] for column in zip(*strata, strict=True)]
    if None in observed.summaries:
        found = [only for (only,) in columns]
    else:
        weights = (1 / len(strata),) * len(strata)
        found = [StrataEvidence(weights=weights, samples=tuple(each)) for each in columns]
    return [
        replace(
            evidence, candidates=len(found), winner=index, complexity=float(bounding.complexity)
        )
        for index, evidence in enumerate(found)
    ]


def method_for(evidence: Picked, subject: Subject, bounding: Bounding, binary: bool = False) -> str:
    """The method that was asked for, or the one that takes its place. No loss has a say in it."""
    if not isinstance(evidence, SampleEvidence):
        choices = ["auto", *evidence.METHODS]
        return check_choice(bounding.method, f"method for {evidence.kind} data:", choices)
    method = evidence.method_named(bounding.method)
    if method == "auto":
        method = "clopper-pearson" if binary else evidence.default_method()
    return FOR_UNEQUAL_MEANS.get(method, method) if subject.pooled else method


def scope_of(tally: Tally, rules: Rules, subject: Subject, limits: tuple[float, float]) -> Scope:
    """What the claim is about. ``limits`` are those of its quantity."""
    strata = len(tally.summaries) + len(tally.groups)
    macro = [f"the mean over {strata:,} {subject.strata}, which weigh equally"]
    return Scope(
        predictor=subject.predictor,
        quantity=subject.quantity or ("loss" if rules.side == "upper" else "score"),
        range=limits,
        side=rules.side,
        population="groups" if tally.has("groups") else "rows",
        root=subject.root,
        clipped=tally.clipped / tally.rows if rules.clip else None,
        charged=tally.missing if rules.missing == "worst" else None,
        dropped=tally.missing if rules.missing == "drop" else None,
        pooled=subject.pooled and not tally.has("strata"),
        observation=subject.observation,
        counted=subject.counted,
        where=subject.where,
        weights=subject.weights if tally.has("weights") else None,
        max_weight=rules.max_weight,
        max_group_size=rules.max_group_size,
        asides=(*(macro if tally.has("strata") else []), *subject.asides),
    )


def remarks_on(
    tally: Tally, observed: Tally, rules: Rules, subject: Subject, scope: Scope
) -> dict[str, Any]:
    """The checks, the warnings and the provenance, as `issue` takes them."""
    order = observed.trace.warnings(scope.noun)
    first = [columns[0] for columns in observed.summaries.values()]
    n, columns = sum(int(summary.counts.sum()) for summary in first), (tally.shape or (1,))[0]
    warnings = [*order, *shape_warnings(tally.rows, columns), *candidate_warnings(n, columns)]
    if tally.groups and not subject.counted:
        warnings += group_warnings(tally.rows, n)
    if rules.policy:
        warnings += first[0].weights.warnings()
    if subject.pooled and (rules.max_weight or rules.max_group_size or rules.policy):
        warnings.append(_POOLED_AND_WEIGHTED)
    return {
        "checked": [*screened(tally, rules), *observed.trace.checks(order)],
        "warnings": [*warnings, *subject.warnings],
        "provenance": replace(subject.provenance, data_hash=tally.fingerprint.digest(tally.rows)),
    }


def screened(tally: Tally, rules: Rules) -> list[Remark]:
    """What screening the rows has shown."""
    low, high = rules.range
    after = f", after {tally.clipped:,} rows were clipped" if tally.clipped else ""
    inside = f"All {tally.rows:,} rows' values lie between {low:.15g} and {high:.15g}{after}."
    complete = [] if tally.missing else [Remark("complete", "None of those rows lacks a value.")]
    return [Remark("in-range", inside), *complete]


def unseen(models: str) -> Remark:
    return Remark(
        "unseen", f"These rows played no part in training, tuning or shortlisting {models}."
    )


_POOLED_AND_WEIGHTED = Remark(
    "pooled-and-weighted",
    "The rows come from several tasks, and the weighted bound takes each row's task as a random "
    "draw. If the tasks' sizes were fixed, the certificate may be false.",
)


def _best(candidates: Sequence[Any], delta: float, method: str) -> Any:
    """The candidate with the least bound. The union bound covers any choice."""
    if len(candidates) == 1:
        return candidates[0]
    ranked = sorted(candidates, key=lambda evidence: evidence.mean)
    least, winner = np.inf, ranked[0]
    for evidence in ranked:
        if evidence.mean >= least:
            break
        if (bound := evidence.prove(method, delta).bound) < least:
            least, winner = bound, evidence
    return winner
