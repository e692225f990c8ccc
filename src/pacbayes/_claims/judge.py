"""The claim about people's mean, from their labels on a few rows and a judge's scores on all."""

import secrets
from dataclasses import replace

import numpy as np

from pacbayes._claims import mean
from pacbayes._claims.mean import Bounding, Subject
from pacbayes._diagnostics.labelling import (
    LABELS_LOOK_RANDOM,
    LABELS_NOT_RANDOM,
    labels_look_random,
)
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_count
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, issue
from pacbayes._results.evidence import JudgeEvidence
from pacbayes._results.evidence.judge import RANDOM_LABELS
from pacbayes._statistics import correction
from pacbayes._statistics.judge import JudgedTally, Judgements, tallied
from pacbayes._statistics.screening import Rules
from pacbayes._statistics.summary import GRID

_POOLED = Remark(
    "pooled-and-judged",
    "The rows come from several tasks, and the bound with a judge takes each row's task as a "
    "random draw. If the tasks' sizes were fixed, the certificate may be false: certify each task "
    "with --where.",
)
_NOT_USED = Remark(
    "judge-not-used",
    "The bound is that of the labels alone. A judge can narrow it from 50 labels on, given "
    "enough rows without a label, on which its scores vary.",
)


def certify_judged(
    tally: JudgedTally, rules: Rules, subject: Subject, bounding: Bounding, seed: int | None
) -> Certificate:
    """The certificate of the labels' mean. ``seed`` draws the rows that teach the correction."""
    rows, labels = tally.judgements, tally.labels
    if not rows.labelled:
        raise InputError(
            "No row has both a person's value and a judge's score. Label a random sample of the "
            "rows, and leave the others empty (NaN)."
        )
    seed = secrets.randbits(32) if seed is None else _checked(seed)
    sizes = correction.set_aside(rows.labelled, rows.unlabelled)
    pilot, rest = rows.split(*sizes, seed)
    used = len(pilot.scores) > 1  # No label has a say in this, and no row that is counted.
    if used:
        evidence = _evidence(pilot, rest, bounding)
    else:
        (evidence,) = mean.evidence_of(labels, bounding)
        if bounding.method in JudgeEvidence.METHODS:
            bounding = replace(bounding, method="auto")
    subject = _described(subject, tally, rules, used)
    # A gap in the judge's column leaves the labels, and so the claim's quantity, as they are.
    scope = mean.scope_of(labels, replace(rules, missing="refuse"), subject, rules.range)
    remarks = mean.remarks_on(labels, labels, rules, subject, scope)
    for remark in _labelling(rows):
        remarks["checked" if remark is LABELS_LOOK_RANDOM else "warnings"].append(remark)
    remarks["provenance"] = replace(remarks["provenance"], seed=seed if all(sizes) else None)
    declared = [] if bounding.complexity else [mean.unseen("the model")]
    return issue(
        evidence,
        scope,
        delta=bounding.delta,
        method=mean.method_for(evidence, subject, bounding),
        declared=declared if used else [RANDOM_LABELS, *declared],
        **remarks,
    )


def _checked(seed: int) -> int:
    check_count(seed, "seed", 0)
    return int(seed)


def _evidence(pilot: Judgements, rest: Judgements, bounding: Bounding) -> JudgeEvidence:
    taught = correction.learn(pilot, rest.labelled, rest.unlabelled, bounding.delta)
    gaps = rest.pairs.imag.astype(np.int64) - taught.levels(rest.pairs.real)
    residuals, residual_counts = tallied(gaps, rest.pair_counts)
    corrections, correction_counts = tallied(taught.levels(rest.scores), rest.score_counts)
    return JudgeEvidence(
        complexity=float(bounding.complexity),
        grid=GRID,
        height=taught.height,
        set_aside=pilot.labelled,
        residuals=tuple(residuals.tolist()),
        residual_counts=tuple(residual_counts.tolist()),
        corrections=tuple(corrections.tolist()),
        correction_counts=tuple(correction_counts.tolist()),
    )


def _described(subject: Subject, tally: JudgedTally, rules: Rules, used: bool) -> Subject:
    """The subject, in words that say whose values the claim is about."""
    rows, notes = tally.judgements, [] if used else [_NOT_USED]
    asides = [f"people labelled {rows.labelled:,} of {rows.labelled + rows.unlabelled:,} rows"]
    observation = subject.observation
    if rules.missing == "drop":
        observation = f"{observation or 'new rows'} with a judge's score"
        asides.append(f"rows without one are dropped: {tally.gaps:,} found")
    elif tally.gaps:
        text = f"{tally.gaps:,} rows have no judge's score, and are taken to have its worst."
        notes.append(Remark("judge-gaps", text))
    return replace(
        subject,
        quantity=f"human {subject.quantity or ('loss' if rules.side == 'upper' else 'score')}",
        observation=observation,
        asides=(*asides, *subject.asides),
        pooled=False,
        warnings=[*subject.warnings, *([_POOLED] if subject.pooled else [])],
        provenance=replace(subject.provenance, notes=(*subject.provenance.notes, *notes)),
    )


def _labelling(rows: Judgements) -> list[Remark]:
    """What the judge's scores say of how the labelled rows were drawn, if anything."""
    scores, counts = rows.all_scores()
    if len(scores) < 2 or not rows.unlabelled:
        return []
    places = np.searchsorted(scores, rows.pairs.real)
    labelled = np.bincount(places, rows.pair_counts, len(scores)).astype(np.int64)
    return [LABELS_LOOK_RANDOM if labels_look_random(labelled, counts) else LABELS_NOT_RANDOM]
