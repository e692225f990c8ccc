"""Claims about rows that a learner kept back: the evidence for a mean, and a classifier's audit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._numerics.types import Floats
from pacbayes._results import Audit, Certificate, SampleEvidence
from pacbayes._statistics.summary import Summary


@dataclass(frozen=True)
class PlannedAudit:
    """An audit whose options have been checked, before the training.

    ``delta`` is the share that is left for the certificate, and ``positive`` the label of the class
    that a threshold is about. ``run`` takes that certificate, the held-out rows' positions, their
    predicted labels and, if it ``needs_probabilities``, those.
    """

    delta: float
    positive: Any
    needs_probabilities: bool
    run: Callable[[Certificate, NDArray[np.intp], NDArray[Any], Floats | None], Audit]


def sample_evidence(losses: Floats, *, binary: bool) -> tuple[SampleEvidence, str]:
    """The evidence and the method for a loss in [0, 1] on each held-out observation.

    ``binary`` says that each is 0 or 1 by definition, and not merely in this sample.
    """
    return Summary.of(losses).evidence(), "clopper-pearson" if binary else "gaffke"


def plan_audit(
    X: Any,
    labels: NDArray[Any],
    by: Any,
    groups: NDArray[np.intp] | None,
    *,
    metrics: Any,
    require: Any,
    positive: Any,
    threshold: float | None,
    delta: float,
) -> PlannedAudit | None:
    """The audit that a classifier's options ask for, if they ask for one."""
    from pacbayes._claims.audit.columns import named_columns, text_of
    from pacbayes._claims.audit.held_out import Auditor
    from pacbayes._claims.audit.request import DEFAULT_POSITIVE, Request
    from pacbayes._claims.audit.requirements import listed

    metrics, require = listed(metrics), listed(require)
    if not (metrics or require) and by is positive is threshold is None:
        return None
    asked = Request(
        metrics=metrics,
        require=require,
        by=list(named_columns(by)),
        positive=None if positive is None else text_of(positive),
        threshold=None if threshold is None else float(threshold),
        delta=delta,
    )
    auditor = Auditor.of(asked, X, labels, by, groups)
    classes = dict(zip(auditor.request.classes, np.unique(labels), strict=True))
    label = classes.get(auditor.request.positive or DEFAULT_POSITIVE)
    return PlannedAudit(auditor.request.delta, label, auditor.needs_probabilities, auditor.audit)
