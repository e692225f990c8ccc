"""New batches for an audit of predictions.

An audit tells from its rows what the predictions are and which class is positive. A batch may be
too small to show that, so here it is taken from the stored audit.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from pacbayes._claims.audit import kinds, outcomes
from pacbayes._claims.audit.classes import Classes, on_classes
from pacbayes._claims.audit.columns import column_classes
from pacbayes._claims.audit.outcomes import Outcomes
from pacbayes._claims.audit.request import DEFAULT_POSITIVE, Kind, Request
from pacbayes._claims.monitor.observations import Observations
from pacbayes._metrics import Metric
from pacbayes._numerics.types import Bools, Floats
from pacbayes._read import Table
from pacbayes._read.joining import join_tables
from pacbayes._read.names import listing
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Recipe
from pacbayes._results.monitor.watch import Watch
from pacbayes._statistics.labels import factorise
from pacbayes._workflows import selection
from pacbayes._workflows.auditing.files import PredictionJob, request_of
from pacbayes._workflows.auditing.joining import joined
from pacbayes._workflows.monitoring.reader import NOTHING, Reader, Scored, Sides
from pacbayes._workflows.monitoring.subgroups import Subgroups, columns_of
from pacbayes._workflows.recipes import read_options
from pacbayes._workflows.scoring import class_labels


def prediction_reader(audit: Audit, recipe: Recipe) -> Reader:
    """``recipe`` is the audit's, with the monitor's options."""

    def score(sides: Sides) -> Scored:
        table, *truth = (join_tables(side[0].source.name, side) for side in sides)
        if truth:
            table = joined(table, truth[0], recipe)
        if not len(table := selection.selected(table, recipe.where)):
            return NOTHING
        columns_of(recipe.by, [table])
        job = PredictionJob(recipe, _request(audit, recipe, table))
        rows, _, _ = outcomes.screened(job.outcomes(table), job.request)
        return scored(audit, job.request, rows, table.notes)

    return Reader(
        score=score,
        options=read_options(recipe),
        outcomes=[recipe.target or "", *recipe.predictions],
        pairs="the predictions, and then the true values" if recipe.truth_file else "",
    )


def _request(audit: Audit, recipe: Recipe, table: Table) -> Request:
    names = list(dict.fromkeys(one.metric for one in audit.measurements))
    request = request_of(
        replace(recipe, metrics=(), require=(), choose_threshold=False), audit.delta
    )
    if len(recipe.predictions) > 1:
        seen = {truth for truth, _, _ in audit.picture.confusion}
        seen = seen or set(class_labels(table, recipe.target or "")) - {None}
        classes = column_classes(recipe.predictions, len(recipe.predictions), sorted(seen))
        request = replace(request, classes=classes)
    takes = {request.metric(name, DEFAULT_POSITIVE).takes for name in names}
    by_default = any(note.code == "default-threshold" for note in audit.provenance.notes)
    kind: Kind = "classes"
    if request.classes:
        kind = kinds.of_columns(request)
    elif "numbers" in takes:
        kind = "numbers"
    elif by_default or request.threshold is not None or takes != {"classes"}:
        kind = "scores"
    chances = by_default or bool(request.classes) or "probabilities" in takes
    return replace(request, kind=kind, probabilities=chances)


def scored(audit: Audit, request: Request, rows: Outcomes, remarks: Sequence[Remark]) -> Scored:
    """What screened rows are to the audit's watches."""
    if not len(rows.gaps):
        return NOTHING
    batch, groups = _Rows(audit, request, rows), rows.design.groups
    warnings = [*batch.strange_classes(), *batch.subgroups.unlisted(audit)]
    n = len(rows.gaps if groups is None else factorise(groups)[1])
    return Scored(n, batch.observe, remarks, warnings)


def _positive(request: Request) -> str:
    return request.positive or DEFAULT_POSITIVE


@dataclass(frozen=True)
class _Rows:
    """Screened rows, and what each watch sees in them."""

    audit: Audit
    request: Request
    rows: Outcomes

    @cached_property
    def subgroups(self) -> Subgroups:
        return Subgroups(dict(zip(self.request.by, self.rows.by, strict=True)))

    def observe(self, watch: Watch) -> Observations | None:
        request, own = self.request, self.subgroups.of(watch)
        metric = request.metric(watch.metric or "error-rate", _positive(request))
        values, counting = self._values(metric, watch)
        losses = values if watch.side == "upper" else 1 - values
        own = np.ones(len(losses), dtype=bool) if own is None else own
        most = request.rules.max_group_size
        found = Observations.of(losses, self.rows.design, most, counting=counting & own)
        if not watch.strata:
            return found
        truth = self._classes[0]
        if request.prevalence is None or metric.summary == "class-mean":
            codes, shares = np.zeros(len(own), dtype=np.int64), np.ones(watch.strata)
            codes[own] = factorise(truth[own])[0]
        else:
            codes = (truth == _positive(request)).astype(np.int64)
            shares = np.array([1 - request.prevalence, request.prevalence])
        return found.balanced(codes, own, shares)

    def strange_classes(self) -> list[Remark]:
        """A warning of labels that the audit's rows never had, where it lists those."""
        known = {label for *labels, _ in self.audit.picture.confusion for label in labels}
        if self.request.kind == "numbers" or not known or f"not {_positive(self.request)}" in known:
            return []
        held = {*self.rows.truth.unique(), *self._classes[1]} - {None}
        if not (strange := sorted(held - known)):
            return []
        text = (
            f"The audit's rows had no class {listing(strange, 5)}. If that is a class that is "
            "spelled in a new way, it may raise an alarm or hide one."
        )
        return [Remark("unknown-classes", text)]

    def _values(self, metric: Metric, watch: Watch) -> tuple[Floats, Bools]:
        """Each row's value on [0, 1], and whether it counts."""
        if metric.takes == "classes":
            return on_classes(metric, *self._classes)
        values, (low, high) = outcomes.values_of(metric, self.rows, self.request), watch.range
        if watch.cut is not None:
            beyond = values > watch.cut if watch.side == "upper" else values >= watch.cut
            values = beyond.astype(np.float64)
        return (values - low) / (high - low), np.ones(len(values), dtype=bool)

    @cached_property
    def _classes(self) -> tuple[Any, Any]:
        """The true and the predicted ones, as the audit names them."""
        positive, request = _positive(self.request), self.request
        others = {label for *pair, _ in self.audit.picture.confusion for label in pair} - {positive}
        classes = Classes([], positive, min(others, default=None), Counter(), Counter())
        frame = pl.DataFrame(
            {"truth": self.rows.truth, "guess": outcomes.guesses(self.rows, request)}
        )
        return classes.column(frame, "truth", request), classes.column(frame, "guess", request)
