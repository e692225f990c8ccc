"""Which measures a job has: those that were named or required, or else the usual ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from pacbayes._claims import requirements
from pacbayes._claims.observe import SIDES, Measure
from pacbayes._claims.supported import is_supported
from pacbayes._data.labels import natural
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._metrics import BY_CLASS, Metric, metric_named
from pacbayes._metrics.classes import unquoted
from pacbayes._metrics.metric import ENDING, Condition, Contrast
from pacbayes._metrics.ranks import AT_RATE
from pacbayes._numerics import Bools
from pacbayes._results.audit.targets import split_contrast, split_suffix

_TWO_CLASSES = ("accuracy", "balanced-accuracy", "recall", "specificity", "precision", "f1")
_ANY_NUMBER = (-5e149, 5e149)  # The range for a count of wins, if none was declared.


def measures_of(spec: Spec, quantity: str, models: int) -> list[Measure]:
    """What the job measures. ``quantity`` names the values, if they are losses or scores."""
    if spec.job == "audit":
        spelled = {split_suffix(name)[0]: asked for name, asked in spellings(spec).items()}
        families = (_family(stem, spelled.get(stem), spec, quantity) for stem in stems_of(spec))
        return [measure for family in families for measure in family]
    mean = _of_values(spec, quantity)
    if spec.job == "compare":
        new = Measure(name="score", metric=mean)
        return [Measure(name="change", family="change", metric=mean, contrast="change", twin=new)]
    sides = SIDES if spec.job == "leaderboard" else (spec.side,)
    return [Measure(name=str(at), metric=mean, model=at, sides=sides) for at in range(models)]


def _of_values(spec: Spec, quantity: str) -> Metric:
    better: Any = "higher" if spec.side == "lower" else "lower"
    return Metric(quantity=quantity, takes="values", range=spec.value_range, better=better)


def spellings(spec: Spec) -> dict[str, str]:
    """Each named metric, with its suffix, and how the user spelled its stem.

    Beside a baseline, a metric brings its change along.
    """
    names = {}
    for spelling in spec.metrics:
        stem, suffix = split_suffix(spelling)
        name, column = requirements.metric_name(stem, spec), spelling[len(stem + suffix) :]
        names[name + suffix + column] = stem
        if suffix in ("", "-worst") and _has_change(name, spec):
            names.setdefault(f"{name}-change{suffix}{column}", f"{stem}-change")
    return names


def named_metrics(spec: Spec) -> list[str]:
    """The metrics that were named, required or tested, with their suffixes."""
    tested = (test.metric for test in requirements.all_tests(spec))
    return list(dict.fromkeys([*spellings(spec), *tested]))


def stems_of(spec: Spec) -> list[str]:
    """The metrics to measure: those that were named, or else the usual ones that have a bound."""
    if named := named_metrics(spec):
        return list(dict.fromkeys(split_suffix(name)[0] for name in named))
    stems = [name for name in _usual(spec) if _is_offered(name, spec)] or ["within@10%"]
    served = {"classes", "values", "numbers"}
    served |= {"scores"} if spec.baseline_kind == spec.kind else set()
    served |= {"probabilities"} if spec.baseline_probabilities else set()
    compared = [
        s for s in stems if _has_change(s, spec) and metric_for(s, spec, "1").takes in served
    ]
    stems = [name for s in stems for name in (s, f"{s}-change")[: 1 + (s in compared)]]
    wins = spec.baseline and spec.kind == "numbers" and _is_offered("mae-wins", spec)
    return [*stems, "mae-wins"] if wins else stems


def _has_change(name: str, spec: Spec) -> bool:
    plain = not split_contrast(name)[1]
    return bool(spec.baseline) and plain and _is_offered(f"{name}-change", spec)


def _is_offered(name: str, spec: Spec) -> bool:
    return is_supported(metric_for(name, spec, "1"), split_contrast(name)[1], spec)


def _usual(spec: Spec) -> list[str]:
    if spec.kind == "values":
        return ["score"]
    if spec.kind == "numbers":
        return [*(["mae", "rmse"] if spec.range else []), "error@0.5", "error@0.95"]
    charged = spec.missing == "worst"
    names = ["accuracy", "balanced-accuracy", "recall"]
    if spec.positive is not None:
        names = [*_TWO_CLASSES, *([] if charged else ["selection-rate"])]
    if spec.kind == "scores":
        names += ([] if charged else ["auc"]) + (["brier"] if spec.probabilities else [])
    return [*names, "log-loss"] if spec.kind == "distributions" else names


def metric_for(name: str, spec: Spec, positive: str | None = None) -> Metric:
    """The named metric with the spec's settings. ``positive`` stands in until a class is known."""
    name, contrast = split_contrast(name)
    if spec.target is None:
        return _of_values(spec, "score")
    for own in spec.own_metrics:
        if own.name == name:
            described: Metric = own._described()
            return described
    return metric_named(
        name,
        y_range=spec.range or (_ANY_NUMBER if contrast == "wins" else None),
        positive=positive if spec.positive is None else spec.positive,
        columns=len(spec.class_columns) if spec.kind == "distributions" else None,
    )


def _family(stem: str, asked: str | None, spec: Spec, quantity: str) -> Iterator[Measure]:
    """The metric, or one for each class if it is about a class and none is the positive one."""
    name, contrast = split_contrast(stem)
    (base, _, label), ending = name.partition("@"), stem.removeprefix(name)
    if contrast and not spec.baseline:
        raise InputError(f"{stem} compares two models. Name the other with --baseline (baseline=).")
    known = sorted([*spec.classes, *spec.only_predicted], key=natural)
    for named in _classes_in(base, label):
        require_known(named, known)
    if spec.kind == "values":
        measure = measure_named(stem, spec, family=stem, asked=spec.value_columns[0] + ending)
        yield replace(measure, metric=replace(measure.metric, quantity=f"mean {quantity}"))
        return
    asked = asked or ("macro-recall" + ending if name == "balanced-accuracy" else stem)
    if base not in BY_CLASS or label or spec.positive is not None:
        yield measure_named(stem, spec, family=stem, asked=asked)
        return
    if len(spec.classes) <= 2:
        raise needs_positive(spec.classes)
    by_truth = base in ("recall", "fnr")
    # Given the true classes the list is fixed for recall, and given the predicted for precision.
    fixed = by_truth or (base == "precision" and not spec.baseline)
    fixed &= spec.groups is None and spec.missing != "worst"
    for member in map(_quoted, spec.classes if by_truth else known):
        listing = measure_named(f"{'recall' if by_truth else 'f1'}@{member}", spec)
        yield measure_named(
            f"{name}@{member}{ending}",
            spec,
            family=stem,
            asked=asked,
            in_subgroups=bool(spec.metrics or spec.require or spec.fail_if),
            support=None if fixed else _support(listing, spec),
        )


def _support(measure: Measure, spec: Spec) -> Measure:
    """A measure that counts the rows which are known to meet this one's condition."""
    if spec.missing != "worst" or measure.metric.condition is None:
        return measure
    known = replace(measure.metric, condition=replace(measure.metric.condition, reads="neither"))
    return Measure(name=f"support of {measure.name}", metric=known)


def measure_named(name: str, spec: Spec, **naming: Any) -> Measure:
    """One metric of predictions, once their classes are known."""
    (stem, contrast), metric = split_contrast(name), metric_for(name, spec)
    if metric.summary == "class-mean" and spec.kind != "scores":
        seen = f" (over the {max(len(spec.classes), 2):,} classes that were seen)"
        metric = replace(metric, quantity=metric.quantity + seen)
    parts = _parts(name, metric, contrast, spec) if not contrast or metric.pairs_by_row else ()
    twin = measure_named(stem, spec) if contrast == "change" else None
    return Measure(
        name=name, metric=metric, contrast=contrast, parts=tuple(parts), twin=twin, **naming
    )


def _parts(name: str, metric: Metric, contrast: Contrast, spec: Spec) -> Iterator[Any]:
    """Each true class's part in a balanced metric, or in one at a declared prevalence."""
    by_truth = metric.condition is not None and metric.condition.reads == "truth"
    restated = spec.prevalence is not None and metric.summary == "mean" and not by_truth
    if not (restated or metric.summary == "class-mean"):
        return
    classes = list(spec.classes) if spec.classes[1:] else [*spec.classes, ""]  # One is unseen.
    shares = [1 / len(classes)] * len(classes)
    if restated and spec.prevalence is not None:
        shares = [spec.prevalence, 1 - spec.prevalence]
    for at, (label, share) in enumerate(zip(classes, shares, strict=True)):
        values, part, key = np.array([0.0, 1.0]), metric, name
        counted: Any = np.ones(2)
        test: Callable[..., Bools] = partial(_is_class, label)
        if metric.takes == "classes" and contrast:
            part = replace(metric, summary="mean")
        elif metric.takes == "classes":  # The part is the class's error rate, so try both its ends.
            pairs = np.array([[label, label], [label, classes[at - 1]]], dtype=object)
            values = (metric.values(*pairs) - metric.range[0]) / np.ptp(metric.range)
            counted = counted if metric.condition is None else metric.condition.holds(*pairs) * 1.0
            part, key = metric_named("error-rate"), "error-rate"
        elif metric.takes == "own":
            raise InputError(f"{name} has no bound for a prevalence. Give weights instead.")
        else:
            place = spec.class_columns.index(label) if spec.kind == "distributions" else 1 - at
            test = partial(_is_class, place)
        part = replace(part, condition=Condition("", test, "truth"))
        bad, good = (tuple((share * counted * x).tolist()) for x in (values, 1 - values))
        mean = Measure(name=f"{key} in class {label}", metric=part, contrast=contrast)
        support = _support(mean, spec) if spec.missing == "worst" else None
        yield replace(mean, support=support), bad, good


def _is_class(label: Any, truth: Any, _: Any) -> Bools:
    return np.asarray(truth == label)


def _classes_in(base: str, parameter: str) -> list[str]:
    """The classes that a metric's parameter names."""
    if base == "cost":
        kinds = (kind.rpartition("=")[0] for kind in parameter.split(",") if ">" in kind)
        return [name for kind in kinds for name in kind.strip().split(">", 1)]
    at_rate = base == "recall" and AT_RATE.match(parameter)
    return [unquoted(parameter)] if base in BY_CLASS and parameter and not at_rate else []


def _quoted(label: str) -> str:
    """In quotes, if it would otherwise be read as another label, or with a suffix."""
    plain = label == unquoted(label.strip()) and not ENDING.search(label)
    return label if plain else f"'{label}'"


def needs_positive(classes: Sequence[str]) -> InputError:
    return InputError(
        "Say which class is the positive one, with --positive LABEL (positive= in Python). "
        f"The classes are: {listing(classes)}."
    )


def require_known(label: str, known: Sequence[str]) -> None:
    if label not in known:
        folded = {name.casefold(): name for name in known}
        close = get_close_matches(label.casefold(), folded, n=1)
        hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
        raise InputError(
            f"No row has the class {label!r}.{hint} The classes are: {listing(known)}."
        )
