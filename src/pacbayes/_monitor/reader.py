"""Reading a new batch as the stored result read its own rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from pacbayes._claims.examine import column_signs
from pacbayes._claims.held_out import classifier_rows, for_classifier
from pacbayes._claims.kinds import with_kind
from pacbayes._claims.measures import measure_named, measures_of
from pacbayes._claims.observe import Measure
from pacbayes._data.labels import Labels, combinations
from pacbayes._data.prepare import NO_LABEL, prepare
from pacbayes._data.questions import attempt_signs
from pacbayes._data.rows import Rows, gaps_of
from pacbayes._data.spec import READING, Spec, option_of, options_of
from pacbayes._errors import InputError, listing
from pacbayes._legacy.replay import as_asked_then, as_charged_then, as_weighed_then
from pacbayes._load.combined import Combined
from pacbayes._load.files import must_be_whole, read_options
from pacbayes._load.layout import task_column
from pacbayes._load.naming import resolved, subject_of
from pacbayes._load.source import (
    Chunk,
    Source,
    class_named,
    meets,
    rows_of,
    spelling_signs,
    subgroups_in,
)
from pacbayes._load.whole import whole_source
from pacbayes._monitor.monitor import Observations, in_order_of_arrival
from pacbayes._monitor.watch import Watch
from pacbayes._read import Table
from pacbayes._remarks import Remark, Sign
from pacbayes._results import Audit, Certificate, Result
from pacbayes._results.measurement import Measurement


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
        """The observations for one watch, or None if one of its classes or strata is absent."""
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

    def unlike_the_result(self) -> Iterator[Remark]:
        """The signs and notes of classes, subgroups or attempts that the result did not have."""
        if not (self.rows and self.whole):
            return
        known, target = {*self.spec.classes, *self.spec.only_predicted}, self.rows.target
        if isinstance(target, Labels):
            yield from spelling_signs(str(self.spec.target), [*known, *target.counts()])
            both = len(known) == 2 and f"not {self.spec.positive}" not in known
            if both and (strange := sorted(target.counts().keys() - known)):
                text = f"The result has two classes, and not {listing(strange, 5)}. Respell it."
                yield Sign("unknown-classes", text, "a new class is no old one in another spelling")
        listed = self.result.measurements if isinstance(self.result, Audit) else ()
        for column, labels in self.rows.subgroups.items():
            names = [_label(part, self.rows) for part in listed if part.column == column]
            yield from spelling_signs(column, [*names, *labels.counts()])
            if strange := sorted(labels.counts().keys() - names):
                text = f"No limit is watched for {column} {listing(strange, 5)}, which is new."
                yield Remark("new-subgroups", text)
        then = self.result._population.observation.partition(", ")[2]
        if self.rows.asked and not self.spec.attempts and self.whole.attempts != then:
            text = (
                f"The batch scores {self.whole.attempts or 'one attempt'}, and the result "
                f"{then or 'one attempt'}. Run the evaluation in the same way, or issue the result "
                "with --attempts, which fixes the rule."
            )
            yield Sign("other-attempts", text, "both ways of scoring attempts have the same mean")

    def _prepared(self, rows: Rows) -> Rows:
        rows = prepare(rows, self.spec)
        return replace(rows, groups=in_order_of_arrival(rows.groups)) if rows.groups else rows

    def _part(self, watch: Watch) -> tuple[Rows | None, Any]:
        """The watch's subgroup, and its rows' places in the batch if they have any."""
        if watch.column is None or not (self.rows and self.whole):
            return self.whole, None
        source = self.whole if self.rows.asked is None else self.rows
        label, labels = _label(watch, source), source.subgroups[watch.column]
        places = np.flatnonzero(labels.among([label]) | (labels.gaps & (label == NO_LABEL)))
        if source is self.whole:
            return as_weighed_then(self.result, source, source[places]), places
        return self._prepared(source[places]) if len(places) else None, None

    def _measure(self, watch: Watch) -> Measure:
        if self.spec.job != "audit":
            assert self.whole is not None
            winner = self.result.winner if isinstance(self.result, Certificate) else None
            return measures_of(self.spec, "", len(self.whole.outputs))[winner or 0]
        fitted = "error-rate" if self.spec.classes else f"mae@{watch.range[1]!r}"
        measure = measure_named(watch.metric or fitted, self.spec)
        if watch.cut is None:
            return measure
        exceeds: Any = np.greater if watch.side == "upper" else np.greater_equal
        share = replace(measure.metric, values=lambda y, p: 1.0 * exceeds(abs(y - p), watch.cut))
        return replace(measure, metric=replace(share, range=(0.0, 1.0), summary="mean"))


def _label(part: Watch | Measurement, rows: Rows) -> str:
    """A subgroup's label in its column. Of several columns, the result puts the name before it."""
    return str(part.subgroup).removeprefix(f"{part.column}=" if len(rows.subgroups) > 1 else "")


@dataclass(frozen=True)
class Reader:
    """``read`` takes the tables of each of the spec's sides, and scores their ``outcomes``."""

    spec: Spec
    read: Callable[[Sequence[Sequence[Table]]], Batch]
    outcomes: Sequence[str]


def reader_for(path: Path, result: Result, asked: Spec, watches: Sequence[Watch]) -> Reader:
    """The reader for the result in a file. The monitor's own options, ``asked``, go first."""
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
    flags = [flag.name for flag in options_of("monitor") if option_of(flag).panel == READING]
    spec = replace(stored, **{name: getattr(asked, name) for name in asked.given("groups", *flags)})
    spec = replace(spec, assume=type(spec.assume)((*spec.assume, *asked.assume)))
    if isinstance(result, Audit) and spec.target is not None:
        threshold = result.choice.threshold if result.choice else spec.threshold
        spec = replace(spec, threshold=threshold, choose_threshold=False, require=())
        spec = replace(spec, metrics=tuple(dict.fromkeys(watch.metric for watch in watches)))
    spec, outcomes = as_asked_then(result, spec), filter(None, [spec.target, *spec.value_columns])
    return Reader(spec, partial(_batch, result, spec), list(outcomes))


def _batch(result: Result, spec: Spec, sides: Sequence[Sequence[Table]]) -> Batch:
    tables, judged = [table for side in sides for table in side], bool(spec.judge)
    if not spec.truth and not any(meets(table, spec.where, []).any() for table in tables):
        return Batch(result, spec)
    # A judge's scores matter here only if the claim is about the rows that have one.
    spec = replace(spec, judge=spec.judge if spec.missing == "drop" else ())
    source = _source(sides, as_asked_then(result, spec, of_logs=bool(tables[0].log)))
    spec, chunk = source.spec, source.reduce(source.spec, lambda chunk: chunk)
    if result._population.pooled and not source.subject.pooled:
        raise InputError(
            f"The result pools several tasks, and {tables[0].source.name} holds one, which may be "
            "harder than their average. Give the files of all the tasks in one command."
        )
    if spec.job == "audit" and spec.target and spec.kind != "numbers" and not spec.classes:
        spec = with_kind(source)[0]
    rows = as_charged_then(result, spec, rows_of(chunk, spec))
    remarks = [*source.remarks, *chunk.selected.notes, *chunk.selected.signs, *attempt_signs(rows)]
    remarks += column_signs(chunk, spec) if source.sample and len(chunk.table.names) > 1 else []
    if tables[0].log and (model := source.subject.predictor) not in str(result):
        remarks.append(Remark("other-model", f"The batch is about {model}, and the result is not."))
    if judged:
        rows = rows[~np.any([gaps_of(values) for values in (*rows.outputs, *rows.judges)], axis=0)]
    return Batch(result, replace(spec, judge=()), replace(rows, judges=()), remarks)


def _source(sides: Sequence[Sequence[Table]], spec: Spec) -> Source:
    """The tables as a source of one chunk."""
    tables = [table for side in sides for table in side]
    if must_be_whole(tables[0], spec):
        counts = ((name, len(side)) for (name, _), side in zip(spec.sides, sides, strict=False))
        return whole_source(tables, replace(spec, sides=tuple(counts)))
    spec = resolved(spec, table := Combined.stacked(tables))
    chunk = Chunk(table, spec.where)
    subject = replace(subject_of(spec), pooled=task_column(chunk.selected, spec) is not None)
    return Source(spec=spec, subject=subject, reduce=lambda _, work: work(chunk), sample=chunk)


def _model_reader(folder: Path, result: Result, asked: Spec) -> Reader:
    """For a result of `fit`: the saved model predicts, and its errors are scored."""
    from pacbayes._learn.table import predict

    model = predict.load_model(folder, result, read_options(asked))
    groups, unused = asked.groups, [col.name for col in model.columns if col.role == "unused"]
    if result._population.population == "groups" and groups is None:
        if len(unused) != 1:
            raise InputError("The certificate counts groups. Name their column with --groups COL.")
        groups = unused[0]
    (target,) = (col.name for col in model.columns if col.role == "target")
    missing = "refuse" if result._population.dropped is None else "drop"
    header = model.has_header if asked.header is None else asked.header
    spec = replace(asked, job="audit", target=target, predictions=("prediction",), kind="numbers")
    spec = replace(spec, groups=groups, missing=missing, header=header)
    if model.classes:
        measured = result.measurements if isinstance(result, Audit) else ()
        spec = replace(
            spec,
            metrics=tuple(dict.fromkeys(part.metric for part in measured)),
            by=tuple(dict.fromkeys(part.column for part in measured if part.column)),
            positive=result.positive if isinstance(result, Audit) else None,
        )
        spec = replace(for_classifier(spec, model.classes), target=target)

    def column(table: Table, name: str) -> str:
        """By its name, or else by its place in the training file."""
        names = [col.name for col in model.columns]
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
        design: dict[str, Any] = {
            "groups": table.coded(column(table, groups)) if groups else None,
            "subgroups": {by: subgroups_in(table, by) for by in spec.by},
            "place": lambda row, _: table.cell(row, name),
        }
        if not model.classes:
            assert isinstance(result, Certificate)
            values = table.numbers(name)
            if (outside := abs(values - guesses.to_numpy()) > result.scope.range[1]).any():
                raise InputError(
                    f"{table.cell(int(outside.argmax()), name)} is outside the declared range. "
                    "Correct it, or fit again with a range that holds every possible value."
                )
            return Rows(outputs=(guesses.to_numpy(),), target=values, **design)
        truth, spelled = table.coded(name, classes=True), {class_named(c): c for c in model.classes}
        truth = Labels.named(truth.codes, [spelled.get(label, label) for label in truth.names])
        decided = Labels.named(np.arange(len(table)), guesses.cast(str).to_list())
        chances = predicted.drop("prediction").to_numpy()
        return classifier_rows(spec, truth, decided, chances, **design)

    def read(sides: Sequence[Sequence[Table]]) -> Batch:
        remarks: list[Remark] = []
        rows = Rows.joined([rows_in(table, remarks) for table in sides[0]])
        return Batch(result, spec, rows, remarks)

    return Reader(spec, read, [col.name for col in model.columns if col.role != "unused"])
