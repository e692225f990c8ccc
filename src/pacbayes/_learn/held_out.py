"""Claims about rows that a learner kept back: the evidence for a mean, and a classifier's audit."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._claims.summaries import Histogram
from pacbayes._data.labels import text_of
from pacbayes._numerics.types import Floats
from pacbayes._results import Audit, Certificate, SampleEvidence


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
    return Histogram.of_losses(losses).evidence(), "clopper-pearson" if binary else "gaffke"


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
    assume: Any,
) -> PlannedAudit | None:
    """The audit that a classifier's options ask for, if they ask for one."""
    from pacbayes._claims.held_out import Auditor

    if not (metrics or require) and by is positive is threshold is None:
        return None
    options = {"metrics": metrics, "require": require, "positive": positive, "threshold": threshold}
    auditor = Auditor.of(labels, X, by, groups, **options, delta=delta, assume=assume)
    classes = {text_of(label): label for label in np.unique(labels)}
    spec = auditor.spec
    return PlannedAudit(
        spec.delta, classes.get(spec.positive), spec.kind != "classes", auditor.audit
    )
