"""The claim about people's mean, from their labels on a few rows and a judge's scores on all."""

from dataclasses import replace

import numpy as np

from pacbayes._claims import mean
from pacbayes._claims.mean import Bounding, Subject
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, issue
from pacbayes._results.evidence.judge import AssistedEvidence, labels_not_random
from pacbayes._statistics.judge import JudgedTally
from pacbayes._statistics.screening import Rules

_POOLED = Remark(
    "pooled-and-judged",
    "The rows come from several tasks, and the bound with a judge takes each row's task as a "
    "random draw. If the tasks' sizes were fixed, the certificate may be false: certify each task "
    "with --where.",
)


def certify_judged(
    tally: JudgedTally, rules: Rules, subject: Subject, bounding: Bounding, seed: int | None
) -> Certificate:
    """The certificate of the labels' mean."""
    rows, labels = tally.judgements, tally.labels
    pairs = (
        np.concatenate([rows.pairs.real, rows.scores]),
        np.concatenate([rows.losses, np.full(len(rows.scores), np.nan)]),
        np.concatenate([rows.pair_counts, rows.score_counts]),
    )
    evidence = replace(AssistedEvidence.of(*pairs), complexity=float(bounding.complexity))
    subject = _described(subject, tally, rules)
    # A gap in the judge's column leaves the labels, and so the claim's quantity, as they are.
    scope = mean.scope_of(labels, replace(rules, missing="refuse"), subject, rules.range)
    remarks = mean.remarks_on(labels, labels, rules, subject, scope)
    if sign := labels_not_random(*pairs):
        remarks["warnings"].append(sign)
    declared = [] if bounding.complexity else [mean.unseen("the model")]
    return issue(
        evidence,
        scope,
        delta=bounding.delta,
        method=mean.method_for(evidence, subject, bounding),
        declared=declared,
        **remarks,
    )


def _described(subject: Subject, tally: JudgedTally, rules: Rules) -> Subject:
    """The subject, in words that say whose values the claim is about."""
    rows, notes = tally.judgements, []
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
