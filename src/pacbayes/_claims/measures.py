"""What a job measures, and what each row is worth by each measure."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from pacbayes._claims import requirements
from pacbayes._claims.supported import is_supported
from pacbayes._data.labels import Labels, natural
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._metrics import BY_CLASS, Metric, metric_named
from pacbayes._metrics.classes import unquoted
from pacbayes._metrics.metric import Condition
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._results import Side
from pacbayes._results.audit.targets import split_suffix

SIDES: tuple[Side, ...] = ("upper", "lower")
_TWO_CLASSES = ("accuracy", "balanced-accuracy", "recall", "specificity", "precision", "f1")


@dataclass(frozen=True, kw_only=True)
class Observed:
    """Each observation's value, scaled to [0, 1]: at least ``low`` and at most ``high``.

    The two differ only where something was missing. Only the ``counted`` observations belong to
    the mean, if any are marked. ``counts`` says how many each entry stands for, if not one.
    """

    low: Floats
    high: Floats
    counted: Bools | None = None
    weights: Floats | None = None
    counts: Ints | None = None
    judge: Floats | None = None

    def __getitem__(self, rows: Any) -> "Observed":
        columns = {name: one[rows] for name, one in vars(self).items() if one is not None}
        return Observed(**columns)

    def losses(self, side: Side) -> Floats:
        """The values for a bound on that side, turned so that the bound is an upper one."""
        return self.high if side == "upper" else 1 - self.low


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A metric of one ``model``, or its change ``against`` another, on some ``sides``.

    ``name`` is unique in a job. The classes' recalls and the like form one ``family``, and
    ``asked`` is the name as the user spelled it. A metric that weighs the true classes anew is a
    blend of ``parts``: each is a class's own mean, with what it adds to the blend's numerator and
    to the rest of its denominator at 0 and at 1. ``support`` counts the rows that put the metric's
    class on the list, where the rows decide that list.
    """

    name: str
    metric: Metric
    family: str = ""
    asked: str = ""
    model: int = 0
    against: int | None = None
    sides: tuple[Side, ...] = SIDES
    in_subgroups: bool = True
    parts: tuple[tuple["Measure", tuple[float, float], tuple[float, float]], ...] = ()
    support: "Measure | None" = None

    @property
    def range(self) -> tuple[float, float]:
        low, high = self.metric.range
        return (low, high) if self.against is None else (low - high, high - low)

    def means(self) -> Iterator["Measure"]:
        """The plain means that must be tallied for it."""
        if self.parts:
            yield from (mean for part, _, _ in self.parts for mean in part.means())
        elif self.metric.summary == "mean":
            yield self
        yield from filter(None, [self.support])

    def observe(self, rows: Rows, spec: Spec, *, compact: bool = False) -> Observed:
        """The rows' values. If ``compact``, rows that are alike may come as one with a count."""
        observed = _observed(self.metric, rows, spec, self.model)
        if self.against is not None:
            other = _observed(self.metric, rows, spec, self.against)
            low = (observed.low - other.high + 1) / 2
            whole = observed.low is observed.high and other.low is other.high
            high = low if whole else (observed.high - other.low + 1) / 2
            observed = replace(observed, low=low, high=high)
        if self.metric.takes == "classes":
            _, cells, sizes = rows.confusion
            if compact:
                return replace(observed, counts=sizes)
            observed = observed[cells]
        judge = rows.judges[self.model] if rows.judges else None
        return replace(observed, weights=rows.weights, counts=rows.counts, judge=judge)


def _observed(metric: Metric, rows: Rows, spec: Spec, model: int) -> Observed:
    """A gap may have any value, and counts unless the column that is known rules that out."""
    least, most = metric.range

    def scaled(values: Floats) -> Floats:
        return values if metric.range == (0, 1) else (values - least) / (most - least)

    if metric.takes == "values":
        low = scaled(rows.outputs[model])
        return Observed(low=low, high=scaled(rows.highs[model]) if rows.highs else low)
    truth, output = columns_for(metric, rows, spec, model)
    values, condition = scaled(metric.values(truth, output)), metric.condition
    counted = None if condition is None else condition.holds(truth, output)
    if spec.missing != "worst":
        return Observed(low=values, high=values, counted=counted)
    if metric.takes == "classes":
        unknown = {"truth": np.equal(truth, None), "prediction": np.equal(output, None)}  # type: ignore[call-overload]
    else:
        unknown = {"truth": gaps_of(rows.target), "prediction": gaps_of(output)}
    gaps = unknown["both"] = unknown["truth"] | unknown["prediction"]
    counted = None if condition is None else counted | unknown.get(condition.reads, False)
    return Observed(low=np.where(gaps, 0, values), high=np.where(gaps, 1, values), counted=counted)


def columns_for(metric: Metric, rows: Rows, spec: Spec, model: int) -> tuple[Any, Any]:
    """The truth and one model's predictions, in the form that the metric takes."""
    if metric.takes == "classes":
        return rows.confusion[0][0], rows.confusion[0][1 + model]
    truth = rows.target
    if isinstance(truth, Labels) and spec.kind == "distributions":
        places = [
            spec.class_columns.index(n) if n in spec.class_columns else 0 for n in truth.names
        ]
        truth = np.array([*places, 0])[truth.codes]
    elif isinstance(truth, Labels):
        truth = truth.among(spec.classes[:1]) * 1.0
    return truth, rows.outputs[model]


def measures_of(spec: Spec, quantity: str, models: int) -> list[Measure]:
    """What the job measures. ``quantity`` names the values, if they are losses or scores."""
    if spec.job == "audit" and spec.kind != "values":
        spelled = {split_suffix(name)[0]: asked for name, asked in spellings(spec).items()}
        return [one for stem in stems_of(spec) for one in _family(stem, spelled.get(stem), spec)]
    better: Any = "higher" if spec.side == "lower" else "lower"
    mean = Metric(quantity=quantity, takes="values", range=spec.value_range, better=better)
    if spec.job == "compare":
        return [Measure(name="change", metric=mean, against=1)]
    if spec.job == "audit":
        mean = replace(mean, quantity=f"mean {quantity}")
        asked = spec.value_columns[0]
        return [Measure(name="score", metric=mean, family="score", asked=asked)]
    sides = SIDES if spec.job == "leaderboard" else (spec.side,)
    return [Measure(name=str(at), metric=mean, model=at, sides=sides) for at in range(models)]


def spellings(spec: Spec) -> dict[str, str]:
    """Each named metric, with its suffix, and how the user spelled its stem."""
    pairs = map(split_suffix, spec.metrics)
    return {requirements.metric_name(stem, spec) + suffix: stem for stem, suffix in pairs}


def named_metrics(spec: Spec) -> list[str]:
    """The metrics that were named or required, with their suffixes."""
    required = (one.metric for one in requirements.of_audit(spec))
    return list(dict.fromkeys([*spellings(spec), *required]))


def stems_of(spec: Spec) -> list[str]:
    """The metrics to measure: those that were named, or else the usual ones that have a bound."""
    if named := named_metrics(spec):
        return list(dict.fromkeys(split_suffix(name)[0] for name in named))
    if spec.kind == "values":
        return ["score"]
    usual = [name for name in _usual(spec) if is_supported(metric_for(name, spec, "1"), spec)]
    return usual or ["within@10%"]


def _usual(spec: Spec) -> list[str]:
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
    columns = len(spec.class_columns) if spec.kind == "distributions" else None
    positive = positive if spec.positive is None else spec.positive
    return metric_named(name, y_range=spec.range, positive=positive, columns=columns)


def _family(stem: str, asked: str | None, spec: Spec) -> Iterator[Measure]:
    """The metric, or one for each class if it is about a class and none is the positive one."""
    base, _, label = stem.partition("@")
    known = sorted([*spec.classes, *spec.only_predicted], key=natural)
    for name in _classes_in(base, label):
        require_known(name, known)
    asked = asked or ("macro-recall" if stem == "balanced-accuracy" else stem)
    if base not in BY_CLASS or label or spec.positive is not None:
        yield measure_named(stem, spec, family=stem, asked=asked)
        return
    if len(spec.classes) <= 2:
        raise needs_positive(spec.classes)
    for name in map(_quoted, spec.classes if base == "recall" else known):
        # Given the true classes the list is fixed for recall, and given the predicted for
        # precision.
        fixed = base in ("recall", "precision") and spec.groups is None and spec.missing != "worst"
        yield measure_named(
            f"{stem}@{name}",
            spec,
            family=stem,
            asked=asked,
            in_subgroups=bool(spec.metrics or spec.require),
            support=None
            if fixed
            else _support(
                measure_named(f"{'recall' if base == 'recall' else 'f1'}@{name}", spec), spec
            ),
        )


def _support(measure: Measure, spec: Spec) -> Measure:
    """A measure that counts the rows which are known to meet this one's condition."""
    if spec.missing != "worst" or measure.metric.condition is None:
        return measure
    known = replace(measure.metric, condition=replace(measure.metric.condition, reads="neither"))
    return Measure(name=f"support of {measure.name}", metric=known)


def measure_named(name: str, spec: Spec, **naming: Any) -> Measure:
    """One metric of predictions, once their classes are known."""
    metric = metric_for(name, spec)
    if metric.summary == "class-mean" and spec.kind != "scores":
        seen = f" (over the {max(len(spec.classes), 2):,} classes that were seen)"
        metric = replace(metric, quantity=metric.quantity + seen)
    return Measure(name=name, metric=metric, parts=tuple(_parts(name, metric, spec)), **naming)


def _parts(name: str, metric: Metric, spec: Spec) -> Iterator[Any]:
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
        if metric.takes == "classes":  # The part is the class's error rate, so try both its ends.
            pairs = np.array([[label, label], [label, classes[at - 1]]], dtype=object)
            values = (metric.values(*pairs) - metric.range[0]) / np.ptp(metric.range)
            counted = counted if metric.condition is None else metric.condition.holds(*pairs) * 1.0
            part, key = metric_named("error-rate"), "error-rate"
        else:
            place = spec.class_columns.index(label) if spec.kind == "distributions" else 1 - at
            test = partial(_is_class, place)
        part = replace(part, condition=Condition("", test, "truth"))
        bad, good = (tuple((share * counted * x).tolist()) for x in (values, 1 - values))
        mean = Measure(name=f"{key} in class {label}", metric=part)
        yield replace(mean, support=_support(mean, spec)), bad, good


def _is_class(label: Any, truth: Any, _: Any) -> Bools:
    return np.asarray(truth == label)


def _classes_in(base: str, parameter: str) -> list[str]:
    """The classes that a metric's parameter names."""
    if base == "cost":
        kinds = (kind.rpartition("=")[0] for kind in parameter.split(",") if ">" in kind)
        return [name for kind in kinds for name in kind.strip().split(">", 1)]
    return [unquoted(parameter)] if base in BY_CLASS and parameter else []


def _quoted(label: str) -> str:
    """In quotes, if it would otherwise be read as another label, or with a suffix."""
    plain = label == unquoted(label.strip()) and not split_suffix(label)[1]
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
