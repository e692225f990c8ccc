"""From a forest's out-of-bag predictions to weights and their certificate."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._learn.forest.bags import OutOfBag
from pacbayes._learn.forest.predictors import (
    tally,
)
from pacbayes._learn.forest.weights import (
    VoteStatistics,
    bennett_weights,
    equal_weights,
    well_overlapping,
)
from pacbayes._learn.inputs import targets_inside
from pacbayes._metrics import metric_named
from pacbayes._numerics.rounding import SLACK, round_up
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._results import (
    Certificate,
    PosteriorEvidence,
    Scope,
    VoteEvidence,
    issue,
)
from pacbayes._results.evidence import vote
from pacbayes.posteriors._moments import finite_kl

_WEIGHINGS: dict[str, tuple[Callable[[VoteStatistics, float], Floats], ...]] = {
    "first-order": (VoteStatistics.first_order,),
    "tandem": (VoteStatistics.tandem,),
    "cantelli": (VoteStatistics.cantelli,),
    "auto": (lambda found, _: equal_weights(len(found.risks)),),
    "best-vote": (VoteStatistics.cantelli, VoteStatistics.first_order),
}
_CHECKED = (
    Remark("uniform-bags", "Each member's bag is a uniform draw that its seed alone decides."),
    Remark(
        "members-refitted",
        "Each member was fitted again on its bag alone, and was scored only on rows outside it.",
    ),
)
_DECLARED = (
    Remark(
        "nothing-learned-outside",
        "Nothing was learned from these rows before the forest was fitted: no scaling, encoding, "
        "resampling or choice of features. Its settings and its number of members were not tuned "
        "on them, by the out-of-bag score or otherwise.",
    ),
    Remark(
        "order-unrelated",
        "The order of the rows has nothing to do with their values, or else the seed was fresh.",
    ),
)
_AVERAGE = Remark(
    "convex-average",
    "The observed error is that of a single member. The predictions are the members' average, "
    "whose error is no larger.",
)


def certify_vote(
    bags: OutOfBag, codes: NDArray[np.intp], method: str, delta: float, warnings: Sequence[Remark]
) -> tuple[Certificate, Floats]:
    metric, voters = metric_named("error-rate"), np.arange(len(bags.unseen))
    if method in ("tandem", "cantelli"):
        voters = well_overlapping(bags.unseen)
    found = VoteStatistics.of(bags.predictions[voters] != codes, bags.unseen[voters])
    weighings, method = _WEIGHINGS[method], vote.resolve(method)
    if not found.overlap and method == "best-vote":  # The bags decide this, and not the rows.
        weighings, method = weighings[-1:], "first-order"
    if not found.overlap and method != "first-order":
        raise InputError(
            f"The method {method} needs, for each pair of trees, a row that is out of bag for "
            "both. Use method='first-order', or fit the forest with a smaller max_samples."
        )

    def certified(weights: Floats) -> tuple[Certificate, Floats]:
        everyone = np.bincount(voters, weights, len(bags.unseen)).astype(np.float64)
        tandem = weights @ found.tandems @ weights * (1 + len(weights) * SLACK)
        evidence = VoteEvidence(
            n=found.n,
            risk=min(math.fsum(weights * found.risks), 1.0),
            kl_div=_kl(weights),
            vote_error=_vote_error(bags, codes, everyone),
            tandem=min(float(tandem), 1.0) if found.overlap else None,
            overlap=found.overlap or None,
        )
        certificate = issue(
            evidence,
            Scope(predictor="this weighted vote", quantity=metric.quantity, range=metric.range),
            delta=delta,
            method=method,
            checked=_CHECKED,
            declared=_DECLARED,
            warnings=warnings,
            baseline=metric.baseline(codes),
        )
        return certificate, everyone

    # One method at one delta covers all weights at once, so this choice among them is free.
    candidates = [certified(weigh(found, delta)) for weigh in weighings]
    return min(candidates, key=lambda candidate: candidate[0].bound)


def _vote_error(bags: OutOfBag, codes: NDArray[np.intp], weights: Floats) -> float:
    """The error rate when each row is put to the members that have not seen it."""
    voices = (weight * unseen for weight, unseen in zip(weights, bags.unseen, strict=True))
    votes = tally(zip(voices, bags.predictions, strict=True), len(codes), codes.max() + 1)
    return float(np.mean(votes.argmax(axis=1) != codes, where=votes.any(axis=1)))


def certify_average(
    bags: OutOfBag,
    y: Floats,
    limits: tuple[float, float],
    method: str,
    delta: float,
    warnings: Sequence[Remark],
) -> tuple[Certificate, Floats]:
    """Each member is scored on all its out-of-bag rows, and n is the fewest that any has.

    A mean or a sample variance is the average of its values over all subsets of n rows, so by
    Jensen's inequality every exponential moment behind the bound is at most that of n rows.
    """
    loss = metric_named("mae", y_range=limits)
    losses = [
        loss.values(y[unseen], np.clip(predictions[unseen], *limits)) / loss.worst
        for predictions, unseen in zip(bags.predictions, bags.unseen, strict=True)
    ]
    n = min(map(len, losses))
    risks = np.array([values.mean() for values in losses])
    variances = np.array([values.var(ddof=1) for values in losses])
    equal = method == "auto"
    weights = equal_weights(len(risks)) if equal else bennett_weights(risks, variances, n, delta)
    rounding = len(weights) * SLACK * max(map(abs, limits)) / loss.worst  # Of the average too.
    evidence = PosteriorEvidence(
        n=n,
        risk=min(round_up(math.fsum(weights * risks) + rounding), 1.0),
        sample_variance=min(round_up(math.fsum(weights * variances) + SLACK), 0.5),
        kl_div=_kl(weights),
        weights=tuple(weights.tolist()),
    )
    certificate = issue(
        evidence,
        Scope(predictor="this weighted average", quantity=loss.quantity, range=loss.range),
        delta=delta,
        method="empirical-bennett",
        checked=(*_CHECKED, targets_inside(*limits), _AVERAGE),
        declared=_DECLARED,
        warnings=warnings,
        baseline=loss.baseline(y),
    )
    return certificate, weights


def _kl(weights: Floats) -> float:
    return finite_kl(weights, np.full(len(weights), 1 / len(weights)))
