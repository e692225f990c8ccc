"""A measure, and what each row is worth by it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pacbayes._claims.supported import kind_of
from pacbayes._data.attempts import MEAN
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._metrics import Metric
from pacbayes._metrics.formulas import FORMULAS
from pacbayes._metrics.metric import TRANSFORMS, Contrast, Transform
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._results import Side

SIDES: tuple[Side, ...] = ("upper", "lower")
_TIE = 2e-7  # Values that differ by a smaller share may differ only by rounding to 32 bits.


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

    @property
    def masses(self) -> Floats:
        """Two rows: the weight times the value, and times 1 less the value."""
        return np.array([self.high, 1 - self.high]) * (1 if self.weights is None else self.weights)

    def losses(self, side: Side) -> Floats:
        """The values for a bound on that side, turned so that the bound is an upper one."""
        return self.high if side == "upper" else 1 - self.low


@dataclass(frozen=True, kw_only=True)
class Measure:
    """A metric of one ``model``, or its ``contrast`` with the baseline, on some ``sides``.

    ``name`` is unique in a job. The classes' recalls and the like form one ``family``, and
    ``asked`` is the name as the user spelled it. A metric that weighs the true classes anew is a
    blend of ``parts``: each is a class's own mean, with what it adds to the blend's numerator and
    to the rest of its denominator at 0 and at 1. ``support`` counts the rows that put the metric's
    class on the list, where the rows decide that list. A change has a ``twin``, which is the same
    metric of the new model alone.
    """

    name: str
    metric: Metric
    family: str = ""
    asked: str = ""
    model: int = 0
    contrast: Contrast = ""
    sides: tuple[Side, ...] = SIDES
    in_subgroups: bool = True
    parts: tuple[tuple["Measure", tuple[float, float], tuple[float, float]], ...] = ()
    support: "Measure | None" = None
    twin: "Measure | None" = None

    @property
    def range(self) -> tuple[float, float]:
        """The range of the mean that is bounded."""
        if self.formula and self.formula != "rmse":  # That one is in the target's units.
            return FORMULAS[self.formula].ends(self.models)
        if self.contrast != "change":
            return (0.0, 1.0) if self.contrast else self.metric.range
        low, high = map(TRANSFORMS[self.metric.transform], self.metric.range)
        return float(low - high), float(high - low)

    @property
    def transform(self) -> Transform:
        if self.formula:
            return FORMULAS[self.formula].transform
        return "none" if self.contrast else self.metric.transform

    @property
    def formula(self) -> str:
        """Its name among `FORMULAS`, if it is a function of several means."""
        return self.metric.formula if kind_of(self.metric, self.contrast) == "smooth" else ""

    @property
    def models(self) -> int:
        return 2 if self.contrast else 1

    @property
    def better(self) -> Literal["lower", "higher"] | None:
        return "higher" if self.contrast == "wins" else self.metric.better

    def quantity(self, noun: str) -> str:
        """Its name in a claim about rows or groups, as the ``noun`` says."""
        if self.contrast == "wins":
            return f"share of wins in the {self.metric.quantity} (among {noun} that do not tie)"
        apart = self.metric.summary == "auc" and noun == "groups"
        pairs = " over pairs of rows from different groups" * apart
        return "change in the " * bool(self.contrast) + self.metric.quantity + pairs

    @property
    def is_mean(self) -> bool:
        """Whether it is the mean, or the weighted mean, of a value for each row."""
        paired = self.contrast != "change" or self.metric.pairs_by_row
        return self.metric.summary == "mean" and paired and not self.parts

    def means(self) -> Iterator["Measure"]:
        """The plain means that must be tallied for it."""
        yield from [self] if self.is_mean else ()
        others = [*(part for part, _, _ in self.parts), self.support, self.twin]
        yield from (mean for other in others if other for mean in other.means())

    def takes_whole_groups(self, spec: Spec) -> bool:
        """Whether `observe` needs all of each group's rows at once, and gives one value for it."""
        return bool(spec.groups and (spec.judge or self.contrast == "wins"))

    def observe(self, rows: Rows, spec: Spec, *, compact: bool = False) -> Observed:
        """The rows' values. If ``compact``, rows that are alike may come as one with a count."""
        if self.contrast == "wins" and rows.lopsided:
            raise InputError(
                "Wins need as many attempts from both models at each question: a mean of five "
                "beats a single one more often than it should. Select as many with --where, or ask "
                "for score-change."
            )
        whole_groups = self.takes_whole_groups(spec)
        models = [
            self.of_model(rows, spec, model, compact=compact and not whole_groups)
            for model in ((0, 1) if self.contrast else (self.model,))
        ]
        if whole_groups:
            assert rows.groups is not None
            models = [_group_means(observed, rows.groups) for observed in models]
        if not self.contrast:
            return models[0]
        return _wins(self.metric, *models) if self.contrast == "wins" else _change(*models)

    def of_model(self, rows: Rows, spec: Spec, model: int, *, compact: bool = False) -> Observed:
        """The values of the metric itself, for one model."""
        observed = _observed(self.metric, rows, spec, model)
        if self.metric.takes == "classes":
            _, cells, sizes = rows.confusion
            if compact:
                return replace(observed, counts=sizes)
            observed = observed[cells]
        weights = observed.weights if rows.weights is None else rows.weights
        if rows.weights is not None and observed.weights is not None:
            weights = rows.weights * observed.weights
        judge = rows.judges[model] if rows.judges else None
        return replace(observed, weights=weights, counts=rows.counts, judge=judge)

    def turns(self, rows: Rows, spec: Spec) -> Ints:
        """How many rows the new model has fixed, and how many it has broken."""
        wins = _wins(self.metric, *(self.of_model(rows, spec, at, compact=True) for at in (0, 1)))
        wins = wins[wins.counted & (wins.low == wins.high)]
        return np.bincount(wins.low == 0, wins.counts, 2).astype(np.int64)


def means_of(measures: Sequence[Measure]) -> list[Measure]:
    """The plain means that must be tallied for these measures, each once."""
    return list({mean.name: mean for measure in measures for mean in measure.means()}.values())


def _change(new: Observed, baseline: Observed) -> Observed:
    """The new model's value minus the baseline's, moved from [-1, 1] to [0, 1]."""
    low = high = (new.low - baseline.high + 1) / 2
    if new.low is not new.high or baseline.low is not baseline.high:
        high = (new.high - baseline.low + 1) / 2
    with np.errstate(invalid="ignore"):
        judge = None if new.judge is None else new.judge - baseline.judge  # type: ignore[operator]
    return replace(new, low=low, high=high, judge=judge)


def _wins(metric: Metric, new: Observed, baseline: Observed) -> Observed:
    """1 where the new model is better, among the observations on which the two may differ."""
    gains = (new.low - baseline.low) * (-1 if metric.better == "lower" else 1)
    gaps = (new.low != new.high) | (baseline.low != baseline.high)
    sizes = np.abs(new.low + metric.range[0] / np.ptp(metric.range))
    counted = gaps | (np.abs(gains) > _TIE * sizes + 1e-15 * new.low)
    if new.counted is not None:
        counted &= new.counted | baseline.counted  # type: ignore[operator]
    won = gains > 0
    return Observed(
        low=1.0 * (won & ~gaps), high=1.0 * (won | gaps), counted=counted, counts=new.counts
    )


def _group_means(observed: Observed, groups: Labels) -> Observed:
    """Each group's means over its counted rows. Each sum takes its terms in their sorted order."""
    codes = groups.codes if observed.counted is None else groups.codes[observed.counted]
    observed = observed if observed.counted is None else observed[observed.counted]
    codes = combinations([codes])[0]

    def means(values: Floats) -> Floats:
        order = np.argsort(values)
        return MEAN.reduce(values[order], codes[order])

    judge = None if observed.judge is None else means(observed.judge)
    return Observed(low=means(observed.low), high=means(observed.high), judge=judge)


def _observed(metric: Metric, rows: Rows, spec: Spec, model: int) -> Observed:
    """A gap may have any value, and counts unless the column that is known rules that out."""
    least, most = metric.range

    def scaled(values: Floats) -> Floats:
        return values if metric.range == (0, 1) else (values - least) / (most - least)

    if metric.takes == "values":
        low = scaled(rows.outputs[model])
        return Observed(low=low, high=scaled(rows.highs[model]) if rows.highs else low)
    if metric.takes == "own":
        values = scaled(rows.own[metric.quantity, model])
        return Observed(low=np.nan_to_num(values, nan=0), high=np.nan_to_num(values, nan=1))
    truth, output = columns_for(metric, rows, spec, model)
    masses = None if metric.mass is None else np.nan_to_num(metric.mass(truth, output), nan=1)
    values, condition = scaled(metric.values(truth, output)), metric.condition
    counted = None if condition is None else condition.holds(truth, output)
    if spec.missing != "worst":
        return Observed(low=values, high=values, counted=counted, weights=masses)
    if metric.takes == "classes":
        unknown = {"truth": np.equal(truth, None), "prediction": np.equal(output, None)}  # type: ignore[call-overload]
    else:
        unknown = {"truth": gaps_of(rows.target), "prediction": gaps_of(output)}
    gaps = unknown["both"] = unknown["truth"] | unknown["prediction"]
    counted = None if condition is None else counted | unknown.get(condition.reads, False)
    low, high = (np.where(gaps, end, values) for end in (0, 1))
    return Observed(low=low, high=high, counted=counted, weights=masses)


def columns_for(metric: Metric, rows: Rows, spec: Spec, model: int) -> tuple[Any, Any]:
    """The truth and one model's predictions, in the form that the metric takes."""
    if metric.takes == "classes":
        return rows.confusion[0][0], rows.confusion[0][1 + model]
    truth, spec = rows.target, spec.each_model[model if spec.baseline_columns else 0]
    if isinstance(truth, Labels) and spec.kind == "distributions":
        places = [
            spec.class_columns.index(n) if n in spec.class_columns else 0 for n in truth.names
        ]
        truth = np.array([*places, 0])[truth.codes]
    elif isinstance(truth, Labels):
        truth = truth.among(spec.classes[:1]) * 1.0
    return truth, rows.outputs[model]
