"""The hold-out certificate for learners that kept the rows back themselves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from pacbayes._claims.mean import Bounding, Subject, evidence_of, method_for, observations, screened
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import Certificate, Provenance, Scope, issue
from pacbayes._statistics.screening import Batch, Design, Rules, screen
from pacbayes._statistics.tally import Tally


def certify_holdout(
    losses: Floats,
    scope: Scope,
    *,
    delta: float,
    groups: NDArray[Any] | None = None,
    method: str = "auto",
    binary: bool = False,
    shuffled: bool = True,
    baseline: float | None = None,
    checked: Sequence[Remark] = (),
    declared: Sequence[Remark] = (),
    warnings: Sequence[Remark] = (),
    provenance: Provenance | None = None,
) -> Certificate:
    """Certify one loss for each held-out row, given in the units of ``scope.range``.

    The caller says in ``checked`` or ``declared`` why the predictor has not seen these rows.
    ``binary`` says that the loss is 0 or 1 by definition. The order of the losses is examined
    unless it is that of a shuffle.
    """
    rules, bounding = Rules(scope.range, scope.side), Bounding(delta, method)
    batch = Batch(values=losses[:, None], design=Design(groups=groups))
    tally = Tally.over(screen(batch, rules, identify=True))
    observed = observations(tally, rules)
    (evidence,) = evidence_of(observed, bounding)
    scope = replace(scope, population="rows" if groups is None else "groups")
    order = [] if shuffled else observed.trace.warnings(scope.noun)
    return issue(
        evidence,
        scope,
        delta=delta,
        method=method_for(evidence, Subject(), bounding, binary and groups is None),
        checked=[
            *screened(tally, rules),
            *([] if shuffled else observed.trace.checks(order)),
            *checked,
        ],
        declared=declared,
        warnings=[*order, *warnings],
        provenance=provenance or Provenance(data_hash=tally.fingerprint.digest()),
        baseline=baseline,
    )
