"""The evidence of metrics that rest on the order of the scores, and so need every row at once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pacbayes._claims.observe import SIDES, Measure, columns_for
from pacbayes._claims.supported import design_of
from pacbayes._claims.tally import masses_of
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._results.evidence import AucEvidence
from pacbayes._results.evidence.auc import RankedClass
from pacbayes._results.evidence.curves import (
    AveragePrecisionEvidence,
    KsEvidence,
    RecallAtRateEvidence,
)
from pacbayes._results.evidence.pairs import AveragedEvidence, GroupedAucEvidence, PairedAucEvidence
from pacbayes.bounds._pairs import pair_moments, paired_placements

# The evidence about a metric scaled to [0, 1], and that about 1 minus it. None where there is none.
Sides: TypeAlias = tuple[Any, Any]


def ranked_figures(measure: Measure, rows: Rows, spec: Spec, method: str) -> dict[str, Any]:
    """The count, the observed value, the method and the evidence of such a metric or its change."""
    metric, count = measure.metric, 2 if measure.contrast else 1
    has_no_worst = () if metric.summary in ("auc", "recall-at-rate") else rows.outputs[:count]
    if any(gaps_of(column).any() for column in (rows.target, *has_no_worst)):
        lacking = "score" if not gaps_of(rows.target).any() else "class"
        raise InputError(
            f"The {lacking} is missing in some rows, and {measure.family} has no worst value for "
            "those. Leave it out, or use --missing drop."
        )
    n, sides_of = len(rows), partial(_of_rows, metric)
    if method == "blocks":
        groups, weights = masses_of(rows, spec)
        weigh = design_of(spec) == "weights"
        n, sides_of = int(groups.max()) + 1, partial(_of_groups, groups, weights, weigh)
    parts = [sides_of(*task) for task in _tasks(metric, rows, spec, count)]
    above, below = parts[0] if len(parts) == 1 else _averaged(parts, n)
    observed = above.mean if all(evidence for evidence, _ in parts) else None
    method = above.default_method() if above else "none"
    return {"n": n, "observed": observed, "method": method, "above": above, "below": below}


def _tasks(
    metric: Metric, rows: Rows, spec: Spec, count: int
) -> Iterator[tuple[Bools, list[Floats]]]:
    """Which rows are positive, with ``count`` models' scores. Of many classes, each is in turn."""
    truth, models = columns_for(metric, rows, spec, 0)[0], rows.outputs[:count]
    if spec.kind != "distributions":
        yield truth == 1, list(models)
        return
    orders = [model.class_columns for model in spec.each_model[:count]]
    if set(orders[0]) != set(orders[-1]):
        raise InputError("A change in AUC needs the same classes' probabilities from both models.")
    for at, name in enumerate(spec.class_columns):
        yield (
            truth == at,
            [x[:, order.index(name)] for x, order in zip(models, orders, strict=True)],
        )


def _of_rows(metric: Metric, positive: Bools, models: Sequence[Floats]) -> Sides:
    """Of independent rows, scored by the model and perhaps by a baseline."""
    if positive.all() or not positive.any():
        return None, None
    if metric.summary == "auc" and len(models) == 2:
        models = _turned(positive, models)
        *classes, deviation = paired_placements(
            [scores[positive] for scores in models], [scores[~positive] for scores in models]
        )
        first, second = map(RankedClass.of, classes)
        below = PairedAucEvidence(deviation=deviation, positives=first, negatives=second)
        return replace(below, positives=first.mirrored(), negatives=second.mirrored()), below
    sides = []
    for scores, sign in zip(_turned(positive, models), (1, -1), strict=False):
        hits, others = (np.sort(sign * scores[rows]) for rows in (positive, ~positive))
        sides.append(_of_one_model(metric, hits, others)[::sign])
    return sides[0] if len(sides) == 1 else _averaged(sides, len(positive))


def _of_one_model(metric: Metric, hits: Floats, others: Floats) -> Sides:
    if metric.summary == "auc":
        return AucEvidence.of(others, hits), AucEvidence.of(hits, others)
    kinds: dict[str, Callable[..., Any]] = {
        "recall-at-rate": partial(RecallAtRateEvidence.of, rate=metric.level),
        "ks": KsEvidence.of,
        "average-precision": AveragePrecisionEvidence.of,
    }
    above, below = (kinds[metric.summary](hits, others, side) for side in SIDES)
    return above, below


def _of_groups(
    groups: Ints, weights: Floats, weigh: bool, positive: Bools, models: Sequence[Floats]
) -> Sides:
    """Of the AUC over pairs of rows from different groups, or of its change."""
    moments = pair_moments(_turned(positive, models), positive, weights, groups, weigh=weigh)
    if moments is None:
        return None, None
    return GroupedAucEvidence(moments=moments.mirrored()), GroupedAucEvidence(moments=moments)


def _turned(positive: Bools, models: Sequence[Floats]) -> list[Floats]:
    """The model's scores and the baseline's negated ones, with each gap in the worst place."""
    worst = np.where(positive, -np.inf, np.inf)
    signed = zip(models, (1.0, -1.0), strict=False)
    return [np.where(np.isnan(scores), worst, sign * scores) for scores, sign in signed]


def _averaged(parts: Sequence[Sides], n: int) -> Sides:
    """Of the mean of several metrics on the same n observations."""
    above, below = (AveragedEvidence(n=n, parts=side) for side in zip(*parts, strict=True))
    return above, below
