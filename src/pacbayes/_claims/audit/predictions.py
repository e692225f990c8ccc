"""The audit of predictions against true values."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._claims.audit import requirements
from pacbayes._claims.audit.classes import Classes
from pacbayes._claims.audit.entries import Entries
from pacbayes._claims.audit.measuring import Measurer
from pacbayes._claims.audit.picture import picture_of
from pacbayes._claims.audit.records import Records
from pacbayes._claims.audit.request import Request
from pacbayes._claims.mean import Subject, unseen
from pacbayes._diagnostics.classes import class_warnings
from pacbayes._diagnostics.shape import group_warnings
from pacbayes._remarks import Remark
from pacbayes._results import Audit
from pacbayes._results.audit.audit import issue_audit
from pacbayes._results.audit.choice import Choice
from pacbayes._results.audit.wording import exactly, is_abstention
from pacbayes._results.scope import Population


def audit_predictions(
    records: Records,
    request: Request,
    subject: Subject,
    declared: Sequence[Remark] | None = None,
    choice: Choice | None = None,
) -> Audit:
    """``declared`` replaces the assumption that the predictor has not seen the rows.

    ``choice`` is the evidence for the request's threshold, if that was chosen on these rows.
    """
    measurer = Measurer.of(records, request)
    classes, measurements = measurer.classes, measurer.measurements()
    wanted = request.requirements()
    n = records.rows if measurer.sizes is None else measurer.sizes.height
    examined = not request.grouped and request.prevalence is None and not subject.pooled
    order = records.trace.warnings("rows") if examined else []
    warnings = [*order, *(group_warnings(records.rows, n) if request.grouped else [])]
    if classes is not None and request.kind == "classes":
        warnings += class_warnings(classes.truths, classes.guesses, "the prediction")
    uses_classes = any(request.metric(stem, "").takes == "classes" for stem in measurer.stems)
    if choice is not None and choice.threshold is None:  # Then there is nothing to observe.
        blank: dict[str, Any] = {"n": 0, "observed": None, "above": None, "below": None}
        measurements = [replace(one, method="none", **blank) for one in measurements]
        uses_classes = False
    has_cut = uses_classes or request.decided
    notes = [*requirements.notes_on(wanted, request.by), *_notes(request, uses_classes)]
    population = _population(records, request, subject, classes)
    audit = issue_audit(
        measurements,
        metrics=(request.names() if request.metrics else []) if request.names() else measurer.stems,
        requirements=requirements.placed(wanted, measurements, population.charged),
        delta=request.delta,
        n=n,
        predictor=subject.predictor + (_at_threshold(request, classes) if has_cut else ""),
        population=population,
        effective_n=_effective_n(measurer),
        picture=picture_of(measurer, predicts_classes=uses_classes),
        choice=choice,
        checked=records.trace.checks(order) if examined else [],
        declared=[*([unseen("the model")] if declared is None else declared), *_declared(request)],
        warnings=[*warnings, *subject.warnings],
        provenance=replace(
            subject.provenance,
            notes=(*subject.provenance.notes, *notes),
            data_hash=records.fingerprint.digest(),
        ),
    )
    return replace(audit, positive=classes.positive if classes else None)


def _at_threshold(request: Request, classes: Classes | None) -> str:
    if request.kind != "scores" or request.cut is None or classes is None:
        return ""
    action = "answering" if is_abstention(request.names()) else f"predicting {classes.positive!r}"
    return f" ({action} at a score of {exactly(request.cut)} or more)"


def _population(
    records: Records, request: Request, subject: Subject, classes: Classes | None
) -> Population:
    rules, asides = request.rules, list(subject.asides)
    if request.prevalence is not None and classes is not None:
        each = ", in each subgroup too" if request.by else ""
        asides.append(
            f"restated for a share {request.prevalence:.15g} of {classes.positive!r}{each}"
        )
    return Population(
        population="groups" if request.grouped else "rows",
        clipped=records.clipped / records.rows if rules.clip else None,
        charged=records.missing if rules.missing == "worst" else None,
        dropped=records.missing if rules.missing == "drop" else None,
        needed=subject.needed,
        where=subject.where,
        weights=None if rules.max_weight is None else subject.weights,
        max_weight=rules.max_weight,
        max_group_size=rules.max_group_size,
        asides=tuple(asides),
    )


def _notes(request: Request, uses_classes: bool) -> list[Remark]:
    if request.kind == "numbers" and request.y_range is None and not request.names():
        text = "For mae and rmse too, declare the target's range: --range LO HI, or y_range=."
        return [Remark("no-range", text)]
    if (
        request.kind != "scores"
        or request.decided
        or uses_classes == (request.threshold is not None)
    ):
        return []
    if uses_classes:
        return [Remark("default-threshold", "No threshold was given, so it is 0.5.")]
    return [Remark("unused-option", "None of these metrics depends on the threshold.")]


def _declared(request: Request) -> list[Remark]:
    if request.prevalence is None:
        return []
    text = (
        f"The positive class makes up {request.prevalence:.15g} of new rows, and within each class "
        "these rows are a random sample of new ones."
    )
    return [Remark("prevalence", text)]


def _effective_n(measurer: Measurer) -> float | None:
    """Kish's count of equally weighted observations that would be as precise."""
    rules, counts = measurer.request.rules, measurer.counts
    if rules.max_weight is None and rules.max_group_size is None:
        return None
    entries = Entries.of(counts, measurer.sizes)
    squares = float(counts["squared_weights"].sum())
    if entries.group is not None:
        squares = float(np.square(np.bincount(entries.group, entries.weights)).sum())
    return float(entries.weights.sum()) ** 2 / squares if squares else 0.0
