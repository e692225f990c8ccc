"""The evidence of metrics that rest on the order of the scores, and so need every row at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from pacbayes._claims.observe import SIDES, Measure, columns_for
from pacbayes._data.labels import combinations
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._numerics import Bools, Floats
from pacbayes._results.evidence import AucEvidence, BlendEvidence
from pacbayes._results.evidence.auc import RankedClass
from pacbayes._results.evidence.blend import Ingredient
from pacbayes._results.evidence.curves import (
    AveragePrecisionEvidence,
    KsEvidence,
    RecallAtRateEvidence,
)
from pacbayes._results.evidence.pairs import GroupedAucEvidence, PairedAucEvidence
from pacbayes.bounds._pairs import pair_moments, paired_placements

# The evidence about a metric scaled to [0, 1], and that about 1 minus it. None where there is none.
Sides: TypeAlias = tuple[Any, Any]


def ranked_figures(measure: Measure, rows: Rows, spec: Spec, method: str) -> dict[str, Any]:
    """The count, the observed value, the method and the evidence of such a metric or its change."""
    metric = measure.metric
    models = [columns_for(metric, rows, spec, at) for at in range(2 if measure.contrast else 1)]
    has_worst = metric.summary in ("auc", "recall-at-rate") and not gaps_of(rows.target).any()
    if not has_worst and any(gaps_of(column).any() for column in (rows.target, *rows.outputs[: len(models)])):
        raise InputError(
            f"Some rows lack their class or their score, and {measure.family} has no worst value "
            "for those. Leave it out, or use --missing drop."
        )
    n, find = len(rows), partial(_of_rows, metric)
    if method == "blocks":
        groups = np.arange(n) if rows.groups is None else combinations([rows.groups.codes])[0]
        n, find = int(groups.max()) + 1, partial(_of_groups, _weights(rows, groups, spec), groups)
    truth, by_model = models[0][0], [scores for _, scores in models]
    if spec.kind == "distributions":
        places = [[own.class_columns.index(name) for name in spec.class_columns] for own in spec.each_model]
        by_class = [
            [scores[:, columns[at]] for scores, columns in zip(by_model, places, strict=False)]
            for at in range(len(spec.class_columns))
        ]
        parts = [find(truth == at, scores) for at, scores in enumerate(by_class)]
        (above, below), method = _averaged(parts), "union"
    else:
        parts = [find(truth == 1, by_model)]
        above, below = parts[0]
    observed = above.mean if all(evidence for evidence, _ in parts) else None
    return {"n": n, "observed": observed, "method": method if above else "none", "above": above, "below": below}


def _of_rows(metric: Metric, positive: Bools, models: Sequence[Floats]) -> Sides:
    """Of independent rows, scored by the model and perhaps by a baseline."""
    if positive.all() or not positive.any():
        return None, None
    if metric.summary == "auc" and len(models) == 2:
        models = _turned(positive, models)
        *classes, deviation = paired_placements(
            [scores[positive] for scores in models], [scores[~positive] for scores in models]
        )
        hits, others = map(RankedClass.of, classes)
        below = PairedAucEvidence(deviation=deviation, positives=hits, negatives=others)
        return replace(below, positives=hits.mirrored(), negatives=others.mirrored()), below
    sides = []
    for scores, sign in zip(_turned(positive, models), (1, -1), strict=False):
        hits, others = (np.sort(sign * scores[rows]) for rows in (positive, ~positive))
        sides.append(_of_one_model(metric, hits, others)[::sign])
    return sides[0] if len(sides) == 1 else _averaged(sides)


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


def _of_groups(weights: Floats, groups: Any, positive: Bools, models: Sequence[Floats]) -> Sides:
    """Of the AUC over pairs of rows from different groups, or of its change."""
    moments = pair_moments(_turned(positive, models), positive, weights, groups)
    if moments is None:
        return None, None
    return GroupedAucEvidence(moments=moments.mirrored()), GroupedAucEvidence(moments=moments)


def _weights(rows: Rows, groups: Any, spec: Spec) -> Floats:
    """Each row's weight. A group's add up to at most 1."""
    sizes = np.bincount(groups)
    return (1.0 if rows.weights is None else rows.weights) / (spec.max_group_size or sizes[groups]) * np.ones(len(rows))


def _turned(positive: Bools, models: Sequence[Floats]) -> list[Floats]:
    """The model's scores and the baseline's negated ones, with each gap in the worst place."""
    worst = np.where(positive, -np.inf, np.inf)
    signed = zip(models, (1.0, -1.0), strict=False)
    return [np.where(np.isnan(scores), worst, sign * scores) for scores, sign in signed]


def _averaged(parts: Sequence[Sides]) -> Sides:
    """Of the mean of several metrics, each of which is bounded at its own share of delta."""
    ingredient = partial(Ingredient, bad=(0.0, 1.0), good=(1.0, 0.0))
    above, below = (
        BlendEvidence(ingredients=tuple(ingredient(evidence=evidence) for evidence in side))
        for side in zip(*parts, strict=True)
    )
    return above, below
