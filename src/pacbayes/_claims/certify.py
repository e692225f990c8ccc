"""The certificate of one mean, of the best of several, or of the change from one to another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._claims.audit import measurements_of
from pacbayes._claims.counted import Counted, evidence_about, evidence_of
from pacbayes._claims.requirements import failing_one_bound, of_one_bound
from pacbayes._claims.supported import DESIGNS, design_of, method_for
from pacbayes._data.spec import Spec
from pacbayes._numerics.checks import check_choice
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, SampleEvidence, Scope, issue, require
from pacbayes._results.audit.targets import other_side
from pacbayes._results.certificate import failing_if

_ORDER_FIXED = Remark(
    "order-fixed", "Which of the two models comes first was decided before the data were seen."
)


def certificate_of(counted: Counted) -> Certificate:
    """The bound on the side that guards against the worst, with the verdict of its gate."""
    spec, subject, whole, measures = counted.spec, counted.subject, counted.whole, counted.measures
    several, change = len(measures) > 1, bool(measures[0].contrast)
    candidates = [
        replace(
            evidence_about(evidence_of(whole, measure.name, spec.side, spec), spec, change=change),
            candidates=len(measures),
            winner=at,
            complexity=spec.complexity,
        )
        for at, measure in enumerate(measures)
    ]
    method = _method(candidates[0], spec, binary=not (whole.graded or change))
    evidence, predictor = _best(candidates, spec.delta, method), subject.predictor
    if several:
        name = f"column {evidence.winner} (from 0)"
        name = repr(subject.models[evidence.winner]) if subject.is_named else name
        predictor = f"{name}, picked from {len(measures):,},"
    if spec.policy:
        by = "" if predictor == Scope.predictor else f", by {predictor.rstrip(',')},"
        predictor = f"the target policy{by}"
    scope = Scope(
        **vars(counted.population()),
        predictor=predictor,
        quantity=measures[0].metric.quantity,
        range=measures[0].range,
        side=spec.side,
        root=spec.loss is not None and spec.loss_metric.root and not change,
        difference=change,
    )
    remarks = counted.remarks("any of the models" if several or change else "the model")
    if change:
        reverse = evidence_of(whole, measures[0].name, other_side(spec.side), spec)
        reverse = evidence_about(reverse, spec, change=True)
        remarks |= {"reverse": reverse, "declared": [*remarks["declared"], _ORDER_FIXED]}
    certificate = issue(
        evidence,
        scope.under_policy(subject.weights if subject.of_files else None) if spec.policy else scope,
        delta=spec.delta,
        method=method,
        baseline=_constant(whole.picture, spec),
        tolerance=spec.tolerance,
        **remarks,
    )
    if change:
        overall, *tasks = measurements_of(counted)
        certificate = replace(certificate, pair=overall.pair, tasks=tuple(tasks))
        certificate = failing_if(certificate, failing_one_bound(spec, scope.range))
    return require(certificate, of_one_bound(spec.require, spec.side, scope.range, change))


def _method(evidence: Any, spec: Spec, *, binary: bool) -> str:
    """The method that was asked for, or else the design's. No loss has a say in it."""
    design, plain = design_of(spec), isinstance(evidence, SampleEvidence)
    if not plain:
        check_choice(spec.method, f"method for {DESIGNS[design]}:", ["auto", *evidence.METHODS])
    if (method := evidence.method_named(spec.method)) != "auto":
        return str(method)
    return "clopper-pearson" if binary and design == "rows" else method_for("mean", "A mean", spec)


def _best(candidates: Sequence[Any], delta: float, method: str) -> Any:
    """The candidate with the least bound. The union bound covers any choice."""
    ranked = sorted(candidates, key=lambda evidence: evidence.mean)
    least, winner = np.inf, ranked[0]
    for evidence in ranked if len(ranked) > 1 else ():
        if evidence.mean >= least:
            break
        if (bound := evidence.prove(method, delta).bound) < least:
            least, winner = bound, evidence
    return winner


def _constant(picture: dict[str, Any], spec: Spec) -> float | None:
    """The observed loss of the best constant prediction, where the targets were counted."""
    if "bins" in picture:
        counts, sums = picture["bins"][:, picture["bins"][0] > 0]
        return spec.loss_metric.baseline(sums / counts, counts)
    if "targets" in picture:
        return 1 - float(max(picture["targets"].values()) / sum(picture["targets"].values()))
    return None
