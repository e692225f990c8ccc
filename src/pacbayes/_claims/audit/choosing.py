"""The audit at a threshold that is chosen on its own rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from pacbayes._claims.audit import requirements
from pacbayes._claims.audit.classes import Classes
from pacbayes._claims.audit.cuts import Cuts
from pacbayes._claims.audit.measuring import Measurer
from pacbayes._claims.audit.predictions import audit_predictions
from pacbayes._claims.audit.records import Records
from pacbayes._claims.audit.request import DEFAULT_POSITIVE, Request
from pacbayes._claims.audit.searching import Survey, Walker
from pacbayes._claims.mean import Subject
from pacbayes._numerics.types import Ints
from pacbayes._remarks import Remark
from pacbayes._results import Audit
from pacbayes._results.audit.choice import Choice, Plan, aim_of
from pacbayes._results.audit.measurement import Measurement
from pacbayes._results.audit.walks import as_counts
from pacbayes._results.gate import Requirement

_MOST_TRIES = 24
_INFINITE = Remark(
    "infinite-scores",
    "An infinite score is never the threshold. To let it be one, replace it by a finite number "
    "beyond all the others.",
)


def audit_choice(records: Records, request: Request, subject: Subject) -> Audit:
    """Choose a threshold, and certify the requirements at it. The records have kept every row."""
    measurer = Measurer.of(records, request)
    assert measurer.classes is not None
    classes, measurements = measurer.classes, measurer.measurements()
    wanted = requirements.placed(request.requirements(), measurements)
    cuts = Cuts(records, request.by, classes.positive or DEFAULT_POSITIVE)
    choice = Choice(
        threshold=None,
        prevalence=request.prevalence,
        subgroups=cuts.subgroups,
        totals=as_counts(cuts.totals),
    )
    plan = Plan.of(choice, wanted, request.delta, metrics=bool(request.metrics))

    @cache
    def others(cut: int) -> tuple[Measurement, ...]:
        if not (plan.rest or request.metrics):
            return ()
        return tuple(Measurer(request, cuts.without_a_row(cut), classes).measurements())

    def holds(cut: int) -> bool:
        return plan.rest_is_met(others(cut))

    walkers = [Walker(walk, cuts) for walk in plan.walks]
    finite, origin = np.isfinite(cuts.thresholds), subject.provenance
    usable = np.all([finite, *(one.certified for one in walkers)], axis=0)
    cut = _wanted_cut(np.flatnonzero(usable), holds, wanted, cuts, request, classes)
    if cut is None:
        given = np.flatnonzero(finite)
        promising = len(given) and Survey(cuts, given, request, classes).meets(wanted).any()
        choice = replace(choice, promising=bool(promising))
        origin = origin if finite[1:].all() else replace(origin, notes=(*origin.notes, _INFINITE))
    else:
        choice = replace(
            choice,
            threshold=float(cuts.thresholds[cut]),
            flagged=as_counts(cuts.flagged(cut)),
            routes=tuple(one.route(cut) for one in walkers),
            others=others(cut),
        )
    recipe = origin.recipe and replace(origin.recipe, threshold=choice.threshold)
    return audit_predictions(
        cuts.records(cut or 0),
        replace(request, threshold=choice.threshold),
        replace(subject, provenance=replace(origin, recipe=recipe)),
        choice=choice,
    )


def _wanted_cut(
    usable: Ints,
    holds: Callable[[int], bool],
    wanted: Sequence[Requirement],
    cuts: Cuts,
    request: Request,
    classes: Classes,
) -> int | None:
    """The best of the usable cuts that is found to hold. Any search is paid for already."""
    if not len(usable):
        return None
    aim, lead = aim_of(wanted)
    ordered = usable[::-1] if aim == "lowest" else usable
    if aim in ("lowest", "highest") and holds(int(ordered[0])):
        return int(ordered[0])
    survey = Survey(cuts, usable, request, classes)
    if aim in ("lowest", "highest"):
        merits = survey.cuts * (1.0 if aim == "lowest" else -1.0)
    else:
        merits = survey.slack(lead) if aim == "best" else survey.observed("balanced-accuracy")
    hopeful = survey.meets(wanted)
    ranked = survey.cuts[hopeful][np.argsort(-merits[hopeful], kind="stable")]
    found = _first_that_holds(ranked, holds)
    if found is None or aim not in ("lowest", "highest"):
        return found
    return _bisected(ordered, 0, int(np.argmax(ordered == found)), holds)


def _first_that_holds(ranked: Ints, holds: Callable[[int], bool]) -> int | None:
    """Nearly the first, from a few tries along them."""
    failed, tries = -1, min(len(ranked), _MOST_TRIES)
    for place in np.linspace(0, len(ranked) - 1, tries).round().astype(int):
        if holds(int(ranked[place])):
            return _bisected(ranked, failed, place, holds)
        failed = place
    return None


def _bisected(ranked: Ints, failed: int, passed: int, holds: Callable[[int], bool]) -> int:
    """A cut that holds, next to one that does not, between two such places."""
    while passed - failed > 1:
        middle = (failed + passed) // 2
        failed, passed = (failed, middle) if holds(int(ranked[middle])) else (middle, passed)
    return int(ranked[passed])
