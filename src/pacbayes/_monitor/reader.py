"""Reading a new batch as the stored result read its own rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from pacbayes._claims.held_out import classifier_rows, for_classifier
from pacbayes._claims.kinds import with_kind
from pacbayes._claims.measures import Measure, measure_named, measures_of
from pacbayes._claims.run import column_signs
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import NO_LABEL, prepare
from pacbayes._data.questions import attempt_signs
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import READING, Spec, option_of, options_of
from pacbayes._errors import InputError
from pacbayes._legacy.replay import as_weighed_then
from pacbayes._load.combined import Combined
from pacbayes._load.files import must_be_whole
from pacbayes._load.naming import resolved, subject_of
from pacbayes._load.source import (
    Chunk,
    Source,
    class_named,
    columns_in,
    meets,
    rows_of,
    subgroups_in,
)
from pacbayes._load.whole import whole_source
from pacbayes._monitor.observations import Observations, in_order_of_arrival
from pacbayes._monitor.watch import Watch
from pacbayes._read import Table
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Certificate, Result


@dataclass(frozen=True)
class Batch:
    """The loaded ``rows`` of a batch, if it has any that the result is about."""

    result: Result
    spec: Spec
    rows: Rows | None = None
    remarks: Sequence[Remark] = ()

    @cached_property
    def whole(self) -> Rows | None:
        """All its rows, prepared."""
        return self.rows and self._prepared(self.rows)

    @property
    def n(self) -> int:
        """Its observations."""
        if not self.whole:
            return 0
        return len(self.whole.groups.names if self.whole.groups else self.whole)

    def observe(self, watch: Watch) -> Observations | None:
        """The observations for one watch, or None if the batch lacks one of its classes or
        strata."""
        rows, places = self._part(watch)
        if not rows:
            return Observations(places=np.arange(0))
        measure = self._measure(watch)
        observed = Observations.of(rows, self.spec, measure, watch.side)
        if observed.places is None and watch.column is not None:
            observed = replace(observed, places=places, mixed=places is None)
        if not watch.strata:
            return observed
        shares = np.full(watch.strata, 1 / watch.strata)
        if rows.strata is not None:
            firsts = slice(None) if rows.groups is None else combinations([rows.groups.codes])[1]
            return observed.balanced(combinations([rows.strata.codes[firsts]])[0], shares)
        assert isinstance(rows.target, Labels)
        if self.spec.prevalence is not None and measure.metric.summary == "mean":
            shares = np.array([self.spec.prevalence, 1 - self.spec.prevalence])
        classes = [*self.spec.classes]
        codes = np.array(
            [classes.index(n) if n in classes else len(classes) for n in rows.target.names]
        )
        return observed.balanced(codes[rows.target.codes], shares)

    def _prepared(self, rows: Rows) -> Rows:
        rows = prepare(rows, self.spec)
        return replace(rows, groups=in_order_of_arrival(rows.groups)) if rows.groups else rows

    def _part(self, watch: Watch) -> tuple[Rows | None, Any]:
        """The watch's subgroup, and its rows' places in the batch if they have any."""
        if watch.column is None or not (self.rows and self.whole):
            return self.whole, None
        source = self.whole if self.rows.asked is None else self.rows
        label, labels = str(watch.subgroup), source.subgroups[watch.column]
        label = label.removeprefix(f"{watch.column}=") if len(source.subgroups) > 1 else label
        places = np.flatnonzero(labels.among([label]) | (labels.gaps & (label == NO_LABEL)))
        if source is self.whole:
            return as_weighed_then(self.result, source, source[places]), places
        return self._prepared(source[places]) if len(places) else None, None

    def _measure(self, watch: Watch) -> Measure:
        if self.spec.job != "audit" or self.spec.target is None:
            assert self.whole is not None
            winner = self.result.winner if isinstance(self.result, Certificate) else None
            return measures_of(self.spec, "", len(self.whole.outputs))[winner or 0]
        fitted = "error-rate" if self.spec.classes else f"mae@{watch.range[1]!r}"
        measure = measure_named(watch.metric or fitted, self.spec)
        if watch.cut is None:
            return measure
        beyond = partial(
            _beyond, np.greater if watch.side == "upper" else np.greater_equal, watch.cut
        )
        return replace(
            measure, metric=replace(measure.metric, values=beyond, range=(0.0, 1.0), summary="mean")
        )


def _beyond(exceeds: Any, cut: float, truth: Any, prediction: Any) -> Any:
    return exceeds(np.abs(truth - prediction), cut) * 1.0


@dataclass(frozen=True)
class Reader:
    """``read`` takes the tables of each of the spec's sides.

    ``outcomes`` are the scored columns.
    """

    spec: Spec
    read: Callable[[Sequence[Sequence[Table]]], Batch]
    outcomes: Sequence[str]


def reader_for(path: Path, result: Result, asked: Spec, watches: Sequence[Watch]) -> Reader:
    """``asked`` has the monitor's own options, which go before the result's."""
    stored = result.provenance.recipe
    if stored is None and not (result.provenance.data and result.provenance.model_sha256):
        raise InputError(
            f"{path} was made in Python, and does not say how to read a file. Watch its losses "
            "with pacbayes.Monitor, or issue it with the command certify, audit or fit."
        )
    if stored is None:
        return _model_reader(path.parent, result, asked)
    if asked.groups is not None and stored.groups not in (None, asked.groups):
        raise InputError(f"The result names its groups, {stored.groups!r}. Leave --groups out.")
    flags = [one.name for one in options_of("monitor") if option_of(one).panel == READING]
    spec = replace(stored, **{name: getattr(asked, name) for name in asked.given("groups", *flags)})
    spec = replace(spec, assume=type(spec.assume)((*spec.assume, *asked.assume)), judge=())
    if isinstance(result, Audit) and spec.target is not None:
        threshold = result.choice.threshold if result.choice else spec.threshold
        metrics = tuple(dict.fromkeys(watch.metric for watch in watches))
        spec = replace(
            spec, threshold=threshold, choose_threshold=False, metrics=metrics, require=()
        )
    read = partial(_batch, result, spec, bool(stored.judge))
    return Reader(spec, read, [*filter(None, [spec.target]), *spec.value_columns])


def _batch(result: Result, spec: Spec, judged: bool, sides: Sequence[Sequence[Table]]) -> Batch:
    tables = [table for side in sides for table in side]
    if not spec.truth and not any(meets(table, spec.where, []).any() for table in tables):
        return Batch(result, spec)
    if must_be_whole(tables[0], spec):
        counts = tuple(
            (name, len(side)) for (name, _), side in zip(spec.sides, sides, strict=False)
        )
        source = whole_source(tables, replace(spec, sides=counts))
    else:
        spec = resolved(spec, table := Combined.stacked(tables))
        own = Chunk(table, spec.where)
        source = Source(
            spec=spec, subject=subject_of(spec), reduce=lambda _, work: work(own), sample=own
        )
    spec, chunk = source.spec, source.reduce(source.spec, lambda chunk: chunk)
    if spec.job == "audit" and spec.target and spec.kind != "numbers" and not spec.classes:
        spec = with_kind(source)[0]
    rows = rows_of(chunk, spec)
    remarks = [*source.remarks, *chunk.selected.notes, *chunk.selected.signs, *attempt_signs(rows)]
    remarks += column_signs(chunk, spec) if source.sample and len(chunk.table.names) > 1 else []
    return Batch(result, spec, rows[~gaps_of(rows.outputs[0])] if judged else rows, remarks)


def _model_reader(folder: Path, result: Result, asked: Spec) -> Reader:
    """For a result of `fit`: the saved model predicts, and its errors are scored."""
    from pacbayes._learn.table import predict
    from pacbayes._load.files import read_options

    model = predict.load_model(folder, result, read_options(asked))
    groups, unused = asked.groups, [one.name for one in model.columns if one.role == "unused"]
    if result._population.population == "groups" and groups is None:
        if len(unused) != 1:
            raise InputError("The certificate counts groups. Name their column with --groups COL.")
        groups = unused[0]
    (target,) = (one.name for one in model.columns if one.role == "target")
    missing = "refuse" if result._population.dropped is None else "drop"
    header = model.has_header if asked.header is None else asked.header
    spec = replace(asked, job="audit", target=target, predictions=("prediction",), kind="numbers")
    spec = replace(spec, groups=groups, missing=missing, header=header)
    if model.classes:
        measured = result.measurements if isinstance(result, Audit) else ()
        spec = replace(
            spec,
            metrics=tuple(dict.fromkeys(one.metric for one in measured)),
            by=tuple(dict.fromkeys(one.column for one in measured if one.column)),
            positive=result.positive if isinstance(result, Audit) else None,
        )
        spec = replace(for_classifier(spec, model.classes), target=target)

    def column(table: Table, name: str) -> str:
        """By its name, or else by its place in the training file."""
        names = [one.name for one in model.columns]
        if (model.has_header and table.has_header) or name not in names:
            return table.resolve(name)
        if len(table.names) != len(names):
            raise InputError(
                f"{table.source.name} has {len(table.names)} columns, which for want of names are "
                f"matched by position. Give the training file's {len(names)}, with the target."
            )
        return table.names[names.index(name)]

    def rows_in(table: Table, remarks: list[Remark]) -> Rows:
        predicted, notes = predict.predict_table(model, table, probabilities=bool(model.classes))
        remarks += [*table.notes, *table.signs, *notes]
        name, guesses = column(table, target), predicted["prediction"]
        list(map(table.resolve, columns_in(spec.by, table.names)))
        design: dict[str, Any] = {
            "groups": table.coded(column(table, groups)) if groups else None,
            "subgroups": {by: subgroups_in(table, by) for by in spec.by},
            "place": lambda row, _: table.cell(row, name),
        }
        if not model.classes:
            return Rows(outputs=(guesses.to_numpy(),), target=table.numbers(name), **design)
        truth, spelled = table.coded(name, classes=True), {class_named(c): c for c in model.classes}
        truth = Labels.named(truth.codes, [spelled.get(label, label) for label in truth.names])
        decided = Labels.named(np.arange(len(table)), guesses.cast(str).to_list())
        return classifier_rows(
            spec, truth, decided, predicted.drop("prediction").to_numpy(), **design
        )

    def read(sides: Sequence[Sequence[Table]]) -> Batch:
        remarks: list[Remark] = []
        return Batch(
            result, spec, Rows.joined([rows_in(one, remarks) for one in sides[0]]), remarks
        )

    return Reader(spec, read, [one.name for one in model.columns if one.role != "unused"])
