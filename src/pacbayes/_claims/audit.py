"""The audit: each metric's evidence on all rows and on each subgroup, and its gate."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pacbayes._claims import figures as by_kind
from pacbayes._claims import lists, requirements
from pacbayes._claims.counted import Counted
from pacbayes._claims.measures import spellings, stems_of
from pacbayes._claims.observe import Measure
from pacbayes._claims.overlaps import with_moments
from pacbayes._claims.smooth import smooth_figures
from pacbayes._claims.supported import kind_of, method_for
from pacbayes._claims.tally import WEIGHTS, Part
from pacbayes._data.labels import natural
from pacbayes._data.prepare import Subgroup
from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics.metric import TRANSFORMS
from pacbayes._remarks import Remark
from pacbayes._results import Audit
from pacbayes._results.audit import Picture, issue_audit
from pacbayes._results.audit.choice import Choice
from pacbayes._results.audit.targets import column_of, split_suffix
from pacbayes._results.audit.wording import exactly, is_abstention
from pacbayes._results.evidence.lists import Listing
from pacbayes._results.gate import Requirement
from pacbayes._results.measurement import Measurement, Pair
from pacbayes._results.records import Assumptions

HANDFUL = 5  # A subgroup with fewer rows or groups has no evidence, which could name a person.
_MOST_LEVELS = 2**13 + 1  # Finer steps would move an interval by a few hundredths of its margin.
_MOST_DRAWN_CLASSES = 30
_CURVE_POINTS = 200
_OVER_OTHER_CLASSES = ("specificity", "npv", "selection-rate")


def audit_of(counted: Counted, choice: Choice | None = None) -> Audit:
    """``choice`` is the evidence for the spec's threshold, if that was chosen on these rows."""
    spec, whole, population = counted.spec, counted.whole, counted.population()
    wanted = requirements.of_audit(spec)
    measurements, tasks = measurements_of(counted), []
    if counted.subject.tasks:
        tasks = [one for one in measurements if one.column and one.contrast == "change"]
        measurements = [one for one in measurements if one.column is None]
    if choice is None:
        keys = {name: key for key, name in subgroups_in_order(counted)}
        measurements = with_moments(measurements, counted, keys, HANDFUL)
    measurements = lists.sharing_delta(measurements, wanted, counted)
    uses_classes = any(measure.metric.takes == "classes" for measure in counted.measures)
    if choice is not None and choice.threshold is None:  # Then there is nothing to observe.
        blank: dict[str, Any] = {"n": 0, "observed": None, "above": None, "below": None}
        measurements = [replace(one, method="none", **blank) for one in measurements]
        uses_classes = False
    remarks = counted.remarks("either model" if spec.baseline else "the model")
    models = [counted.subject.predictor, counted.subject.baseline if spec.baseline else ""]
    for at, own in enumerate(spec.each_model):
        if own.kind == "scores" and own.threshold is not None and uses_classes:
            abstains = is_abstention(stems_of(spec))
            action = "answering" if abstains else f"predicting {spec.positive!r}"
            cut = f"{action} at a score of {exactly(own.threshold)} or more"
            models[at] += " (at the same threshold)" if cut in models[0] else f" ({cut})"
    if spec.prevalence is not None:
        text = (
            f"The positive class makes up {spec.prevalence:.15g} of new rows, and within each "
            "class these rows are a random sample of new ones."
        )
        remarks["declared"].append(Remark("prevalence", text))
    charged = None if spec.kind == "values" else population.charged
    tests = requirements.of_audit(spec, failing=True)
    shown = [] if wanted and not spec.metrics else _shown(spec, [*wanted, *tests], measurements)
    picture = _picture(whole.picture, spec, uses_classes)
    asked = Audit(
        claims=(),
        budget=(),
        measurements=tuple(measurements),
        metrics=tuple(shown),
        fail_if=tuple(requirements.placed(tests, measurements, charged, failing=True)),
        tasks=tuple(tasks),
        requirements=tuple(requirements.placed(wanted, measurements, charged)),
        delta=float(spec.delta),
        n=measurements[0].n if spec.judge else whole.n,
        predictor=models[0],
        baseline=models[1],
        population=population,
        effective_n=_effective_n(whole),
        picture=replace(picture, reliability=by_kind.reliability(counted, HANDFUL)),
        choice=choice,
        positive=spec.positive,
        assumptions=Assumptions(
            checked=tuple(remarks["checked"]), declared=tuple(remarks["declared"])
        ),
        warnings=tuple(counted.warnings),
        provenance=counted.provenance,
    )
    return issue_audit(asked)


def _shown(spec: Spec, tests: Sequence[Requirement], measured: Sequence[Measurement]) -> list[str]:
    """The metrics of the joint table, with the exact name of any column that one is about."""
    named = [(name, column_of(name)) for name in spellings(spec)]
    named += [(test.metric, test.subgroup) for test in tests]
    names = []
    for name, column in named:
        stem, suffix = split_suffix(name)
        column = requirements.column_among(name, column, measured) if suffix and column else None
        names.append(stem + suffix + (f"[{column}]" if column else ""))
    return list(dict.fromkeys(names)) or stems_of(spec)


def subgroups_in_order(counted: Counted) -> list[tuple[Subgroup, str]]:
    """Each subgroup with its name in the claims, by column and then by label."""
    by, keys = counted.spec.by, [key for key in counted.tally if key is not None]
    keys.sort(key=lambda key: (by.index(key[0]), natural(key[1])))
    return [(key, key[1] if len(by) == 1 else "=".join(key)) for key in keys]


def measurements_of(counted: Counted) -> list[Measurement]:
    """Each metric on all rows, and then on each subgroup."""
    subgroups = subgroups_in_order(counted)
    sizes = Counter[str]()
    for measure in counted.measures:
        sizes[measure.family] += 1 + len(subgroups) * measure.in_subgroups
    if sizes.total() > lists.MOST_MEASUREMENTS:
        raise InputError(
            f"That is more than {lists.MOST_MEASUREMENTS:,} claims. Name fewer metrics or "
            "subgroups."
        )
    spec, cache = counted.spec, dict[tuple[str, Subgroup], dict[str, Any]]()
    tests = requirements.all_tests(spec) if spec.job == "audit" else []
    gated = {split_suffix(test.metric)[0] for test in tests}

    def figures(measure: Measure, key: Subgroup) -> dict[str, Any]:
        if (measure.name, key) not in cache or measure.family in gated:
            cache[measure.name, key] = figures_of(counted, measure, key, measure.family in gated)
        return cache[measure.name, key]

    return [
        _measurement(counted, measure, key, name, sizes[measure.family], partial(figures, key=key))
        for measure in counted.measures
        for key, name in [(None, None), *(subgroups if measure.in_subgroups else ())]
    ]


def figures_of(
    counted: Counted, measure: Measure, key: Subgroup, gated: bool = False
) -> dict[str, Any]:
    """A measure's count, observed value, method and evidence, on all rows or on a subgroup."""
    spec, part, metric = counted.spec, counted.tally[key], measure.metric
    restated = measure.parts or measure.formula
    design = spec if restated else replace(spec, prevalence=None)  # Recall needs none.
    kind = kind_of(metric, measure.contrast)
    method = method_for(kind, measure.family, design)
    graded = part.graded or (counted.whole.graded and not counted.whole.attempts)  # In any chunk.
    binary = not graded if metric.takes == "values" else metric.binary
    if method == "gaffke" and binary and spec.is_plain and not measure.contrast:
        method = "clopper-pearson"
    figures: dict[str, Any] = {"n": 0, "observed": None, "method": method}
    if key is None or part.n >= HANDFUL:
        if measure.parts:
            figures |= by_kind.blend_figures(measure, part, spec, method)
        elif measure.formula:
            figures |= smooth_figures(measure, part.terms, spec)
        elif measure.is_mean:
            most_levels = 0 if gated or spec.population else _MOST_LEVELS
            figures |= by_kind.mean_figures(measure, part, spec, most_levels)
        elif metric.summary == "calibration":
            figures |= by_kind.calibration_figures(measure, Rows.joined(part.kept), spec)
        elif kind == "quantile":
            figures |= by_kind.quantile_figures(measure, Rows.joined(part.kept), spec)
        else:
            figures |= by_kind.ranked_figures(measure, Rows.joined(part.kept), spec, method)
    if figures["observed"] is not None and kind != "quantile":
        low, high = measure.range
        scaled = low + figures["observed"] * (high - low)
        figures["observed"] = float(TRANSFORMS[measure.transform](scaled))
    return figures


def pair_of(
    change: Measure, part: Part, figures: Callable[[Measure], dict[str, Any]]
) -> Pair | None:
    """Both models' observed values, given the ``figures`` of a change and of its twin."""
    if change.twin is None:
        return None
    new, moved = (figures(measure)["observed"] for measure in (change.twin, change))
    if new is None or moved is None or not np.isfinite([new, moved]).all():
        return None
    fixed, broken = map(int, part.turns[change.name]) if change.name in part.turns else (None, None)
    return Pair(new=new, baseline=new - moved, fixed=fixed, broken=broken)


def _measurement(
    counted: Counted,
    measure: Measure,
    key: Subgroup,
    name: str | None,
    members: int,
    figures_by: Callable[[Measure], dict[str, Any]],
) -> Measurement:
    spec, part, whole = counted.spec, counted.tally[key], counted.whole
    figures = figures_by(measure)
    listing, charged = None, spec.missing == "worst"
    shifts = key is not None and lists.averages_seen_classes(measure.family, spec)
    shared = lists.is_shared(counted, key)
    many_ways = shifts and lists.seen_in_many_ways(measure.family, spec)
    if shared or many_ways or measure.support is not None:
        support = part.observations(measure.support.name) if measure.support else part.n
        hidden = key is not None and part.n < HANDFUL
        listing = Listing(
            support=0 if hidden else support,
            observations=lists.drawn(counted),
            members=members,
            inside=not (measure.support and (charged or measure.family in _OVER_OTHER_CLASSES)),
            shifts=shifts or (shared and bool(spec.min_rows)),
        )
    words = counted.observation(part)
    return Measurement(
        metric=measure.name,
        family=measure.family,
        asked=measure.asked,
        quantity=measure.quantity("groups" if spec.groups else "rows"),
        condition=measure.metric.condition.words if measure.metric.condition else "",
        better=measure.better,
        column=key and key[0],
        subgroup=name,
        range=measure.range,
        transform=measure.transform,
        observation="" if words == counted.observation(whole) or not figures["n"] else words,
        listing=listing,
        columns=1 if key is None else len(spec.by),
        short_of=spec.min_rows if key and spec.min_rows and part.n < spec.min_rows else 0,
        contrast=measure.contrast,
        pair=pair_of(measure, part, figures_by),
        **figures,
    )


def _effective_n(whole: Part) -> float | None:
    """Kish's count of equally weighted observations that would be as precise."""
    sums = whole.summaries.get(WEIGHTS)
    return None if sums is None else float(sums[None].weighing(np.ones(1)).effective_n)


def _picture(counts: dict[str, Any], spec: Spec, predicts_classes: bool) -> Picture:
    """What the page draws: the confusion matrix, and precision against recall."""
    cells = {pair: n for pair, n in counts.get("confusion", {}).items() if None not in pair}
    classes = {name for pair in cells for name in pair}
    shown = predicts_classes and len(classes) <= _MOST_DRAWN_CLASSES
    picture = Picture(confusion=tuple((*pair, cells[pair]) for pair in sorted(cells) if shown))
    if (scores := counts.get("scores")) is None:
        return picture
    rows, (ranks, positive) = scores.counts[::-1], np.divmod(scores.cells[::-1], 2)
    ends = np.flatnonzero(np.diff(ranks, append=np.inf))
    hits, false = np.cumsum(rows * positive)[ends], np.cumsum(rows * (1 - positive))[ends]
    if not (len(hits) and hits[-1] and false[-1]):
        return picture
    share = spec.prevalence or hits[-1] / (hits[-1] + false[-1])

    def point(true_flags: float, false_flags: float) -> tuple[float, float]:
        recall = true_flags / hits[-1]
        precision = share * recall / (share * recall + (1 - share) * false_flags / false[-1])
        return round(float(recall), 5), round(float(precision), 5)

    places = np.unique(np.searchsorted(hits, np.linspace(1, hits[-1], _CURVE_POINTS)))
    picture = replace(picture, curve=tuple(point(hits[at], false[at]) for at in places))
    flagged = [cells.get((truth, spec.positive), 0) for truth in spec.classes]
    if not (predicts_classes and any(flagged)):
        return picture
    return replace(picture, threshold=spec.threshold, point=point(*flagged))
