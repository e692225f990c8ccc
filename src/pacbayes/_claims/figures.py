"""For each kind of metric: the count, the observed value and the evidence of its measurement.

A mean needs only its summaries. Quantiles, ranks and calibration need every row at once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from pacbayes._claims.counted import Counted, evidence_about, evidence_of
from pacbayes._claims.observe import SIDES, Measure, columns_for
from pacbayes._claims.supported import design_of
from pacbayes._claims.tally import Part, masses_of
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._results.evidence import AucEvidence, BlendEvidence, StrataEvidence
from pacbayes._results.evidence.auc import (
    AveragedEvidence,
    GroupedAucEvidence,
    PairedAucEvidence,
    RankedClass,
)
from pacbayes._results.evidence.blend import Ingredient
from pacbayes._results.evidence.calibration import BINS, CalibrationEvidence
from pacbayes._results.evidence.curves import (
    AveragePrecisionEvidence,
    KsEvidence,
    RecallAtRateEvidence,
)
from pacbayes._results.evidence.lists import Listing
from pacbayes._results.measurement import Ranks
from pacbayes.bounds._pairs import pair_moments, paired_placements

# The evidence about a metric scaled to [0, 1], and that about 1 minus it. None where there is none.
Sides: TypeAlias = tuple[Any, Any]


_STORED = {"upper": "above", "lower": "below"}


def _observed(sides: dict[str, Any], measure: Measure, part: Part) -> float | None:
    """The observed mean on [0, 1], with whatever is missing as the worst."""
    if sides["above"] is None:
        return None
    guards_below = part.missing and measure.better != "lower"
    return float(1 - sides["below"].mean if guards_below else sides["above"].mean)


def mean_figures(measure: Measure, part: Part, spec: Spec, most_levels: int) -> dict[str, Any]:
    sides = {_STORED[s]: evidence_of(part, measure.name, s, spec, most_levels) for s in SIDES}
    if spec.job == "audit":  # A comparison takes only the observed values from here.
        sides = {s: evidence_about(sides[s], spec, change=bool(measure.contrast)) for s in sides}
    n = getattr(sides["above"], "n", part.n if sides["above"] else 0)
    return {"n": n, "observed": _observed(sides, measure, part), **sides}


def blend_figures(measure: Measure, part: Part, spec: Spec, method: str) -> dict[str, Any]:
    """The figures of a metric that weighs the classes' own means."""
    # Given the true classes, those means are independent, unless a row's class is unknown.
    charged, count = spec.missing == "worst", len(measure.parts)
    apart = method != "union" and not charged
    binary = measure.parts[0][0].metric.binary and spec.is_plain and not measure.contrast
    sides: dict[str, Any] = {}
    for side in SIDES:
        ingredients = []
        for mean, *masses in measure.parts:
            bad, good = masses if side == "upper" else masses[::-1]
            rises = bad[0] <= bad[1] and good[0] >= good[1]
            support = part.observations((mean.support or mean).name)
            listed = Listing(
                support=support, observations=part.n, members=count, inside=not charged
            )
            ingredient = Ingredient(
                bad=bad if rises else (bad[1], bad[0]),
                good=good if rises else (good[1], good[0]),
                method="clopper-pearson" if binary else "gaffke",
                evidence=evidence_of(part, mean.name, "upper" if rises else "lower", spec),
                listing=listed if (spec.groups or charged) and count > 2 else None,
            )
            ingredients.append(ingredient)
        sides[_STORED[side]] = BlendEvidence(ingredients=tuple(ingredients))
    known = all(one.evidence for one in sides["above"].ingredients)
    both_ends = sides["above"].mean + sides["below"].mean > 1.5 and not part.missing  # It is 0/0.
    figures = {"n": part.n, "observed": _observed(sides, measure, part) if known else None}
    figures |= {"observed": None} if both_ends else {}
    if apart and binary and count == 2:
        return figures | sides | {"method": "buehler"}
    if not (apart and known):
        return figures | sides | {"method": "union"}
    weights = tuple(max(bad) for _, bad, _ in measure.parts)
    for name, blend in sides.items():
        samples = tuple(one.evidence for one in blend.ingredients)
        sides[name] = StrataEvidence(weights=weights, samples=samples)
    return figures | sides | {"method": "stratified"}


def quantile_figures(measure: Measure, rows: Rows, spec: Spec) -> dict[str, Any]:
    """The figures of a quantile of the errors. A gap has the worst value."""
    metric, gaps = measure.metric, gaps_of(rows.target) | gaps_of(rows.outputs[measure.model])
    truth, outputs = columns_for(metric, rows, spec, measure.model)
    ranks = Ranks.of(np.where(gaps, np.inf, metric.values(truth, outputs)), metric.level)
    return {"n": ranks.n, "observed": ranks.observed, "ranks": ranks}


def ranked_figures(measure: Measure, rows: Rows, spec: Spec, method: str) -> dict[str, Any]:
    """The figures of a metric of ranks or its change."""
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
        scores = [x[:, order.index(name)] for x, order in zip(models, orders, strict=True)]
        yield truth == at, scores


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


def calibration_figures(measure: Measure, rows: Rows, spec: Spec) -> dict[str, Any]:
    """Of a calibration error. A group is one observation, with a term for each bin."""
    bins, chances, outcomes = _binned(measure, rows, spec)
    observations, masses = masses_of(rows, spec)
    n, errors = int(observations.max()) + 1, np.where(bins < BINS, outcomes - chances, 1.0)
    if not masses @ masses:
        return {"n": n, "method": "none"}
    cells = np.tile(observations, 2), np.append(bins, np.full(len(bins), BINS + 1))
    terms = csr_array((np.append(masses * errors, masses), cells), shape=(n, BINS + 2))
    sums = n, terms.sum(axis=0), (terms.T @ terms).toarray()
    above, below = CalibrationEvidence.of(*sums), CalibrationEvidence.of(*sums, reversed=True)
    return {"n": n, "observed": above.mean, "above": above, "below": below}


def reliability(counted: Counted, fewest: int) -> tuple[tuple[int, float, float], ...]:
    """The rows, mean probability and mean outcome of each bin with the ``fewest`` observations."""
    measure = next((m for m in counted.measures if m.metric.summary == "calibration"), None)
    if measure is None:
        return ()
    rows, spec = Rows.joined(counted.whole.kept), counted.spec
    (bins, *columns), (observations, masses) = _binned(measure, rows, spec), masses_of(rows, spec)
    points = []
    for inside in ((bins == at) & (masses > 0) for at in range(BINS)):
        if np.count_nonzero(np.bincount(observations[inside])) >= fewest:
            chance, outcome = (np.average(x[inside], weights=masses[inside]) for x in columns)
            points.append((int(inside.sum()), float(chance), float(outcome)))
    return tuple(points)


def _binned(measure: Measure, rows: Rows, spec: Spec) -> tuple[Ints, Floats, Floats]:
    """Each row's bin, probability and outcome. A row with a gap has a further bin of its own.

    Among several classes, these are the largest probability and whether its class is the true one.
    A bin holds its upper edge, also where a float of low precision lies a little above that.
    """
    outcomes, chances = columns_for(measure.metric, rows, spec, measure.model)
    gaps = gaps_of(rows.target) | gaps_of(chances)
    if chances.ndim > 1:
        outcomes, chances = 1.0 * (chances.argmax(axis=1) == outcomes), chances.max(axis=1)
    bins = np.searchsorted(np.arange(1, BINS) / BINS + 1e-7, chances)
    return np.where(gaps, BINS, bins), chances, outcomes
