"""New batches for a result of `fit`: the saved model predicts, and its errors are scored."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pacbayes._claims.audit import kinds
from pacbayes._claims.audit.outcomes import Outcomes
from pacbayes._claims.audit.request import Request
from pacbayes._claims.monitor.observations import Observations
from pacbayes._errors import InputError
from pacbayes._learn.saved.model import Model
from pacbayes._learn.table.predict import load_model, predict_table
from pacbayes._numerics.types import Floats
from pacbayes._read import ReadOptions, Table
from pacbayes._read.joining import join_tables
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Certificate
from pacbayes._results.scope import Population
from pacbayes._statistics.labels import gaps_in
from pacbayes._statistics.screening import Design, Rules, screen_design
from pacbayes._workflows import selection
from pacbayes._workflows.auditing.questions import subgroup_labels
from pacbayes._workflows.monitoring.predictions import scored
from pacbayes._workflows.monitoring.reader import NOTHING, Reader, Scored, Sides
from pacbayes._workflows.monitoring.subgroups import columns_of
from pacbayes._workflows.pairing import notes_of
from pacbayes._workflows.scoring import class_labels


def model_reader(
    folder: Path, result: Certificate | Audit, flags: ReadOptions, groups: str | None
) -> Reader:
    model = load_model(folder, result, flags)
    population = result.scope if isinstance(result, Certificate) else result.population
    unused = [one.name for one in model.columns if one.role == "unused"]
    if population.population == "groups" and groups is None:
        if len(unused) != 1:
            raise InputError("The certificate counts groups. Name their column with --groups COL.")
        groups = unused[0]
    (target,) = (one.name for one in model.columns if one.role == "target")
    return Reader(
        score=_Errors(result, population, model, target, groups).score,
        options=replace(flags, header=model.has_header) if flags.header is None else flags,
        outcomes=[one.name for one in model.columns if one.role != "unused"],
    )


@dataclass(frozen=True)
class _Errors:
    result: Certificate | Audit
    population: Population
    model: Model
    target: str
    groups: str | None

    def score(self, sides: Sides) -> Scored:
        tables = [own for table in sides[0] if len(own := self._labelled(table))]
        if not tables:
            return NOTHING
        if isinstance(self.result, Audit):
            return self._audited(self.result, join_tables(tables[0].source.name, tables))
        most = self.result.scope.range[1]
        losses, warnings = zip(*(self._losses(table, most) for table in tables), strict=True)
        groups = None if self.groups is None else np.concatenate([*map(self._groups, tables)])
        found = Observations.of(np.concatenate(losses), Design(groups=groups))
        return Scored(len(found.losses), lambda _: found, notes_of(tables), [*chain(*warnings)])

    def _audited(self, audit: Audit, table: Table) -> Scored:
        """Such an audit spells the classes as the model does."""
        classes, remarks = self.model.classes, table.notes
        by = list(dict.fromkeys(one.column for one in audit.measurements if one.column is not None))
        columns_of(by, [table])
        request = Request(by=by, positive=audit.positive, classes=classes, decided=True)
        takes = {request.metric(one.metric, classes[0]).takes for one in audit.measurements}
        if takes != {"classes"}:
            request = replace(request, kind=kinds.of_columns(request), probabilities=True)
        predicted, warnings = predict_table(self.model, table, probabilities=True)
        decided, chances = predicted["prediction"], predicted.drop("prediction").to_numpy()
        truth = pl.Series(self._targets(table).tolist(), dtype=pl.String)
        rows = Outcomes(
            truth=truth.replace({selection.class_named(label): label for label in classes}),
            predictions=decided if request.kind == "classes" else chances,
            decided=decided,
            by=list(subgroup_labels(table, by).values()),
            design=Design(groups=None if self.groups is None else self._groups(table)),
            where=lambda row, _: table.cell(row, self._column(table, self.target)),
        )
        found = scored(audit, request, rows, remarks)
        return replace(found, warnings=[*warnings, *found.warnings])

    def _column(self, table: Table, name: str) -> str:
        """By its name, or else by its place in the training file."""
        names = [one.name for one in self.model.columns]
        if (self.model.has_header and table.has_header) or name not in names:
            return table.resolve(name)
        if len(table.names) != len(names):
            raise InputError(
                f"{table.source.name} has {len(table.names)} columns, which for want of names are "
                f"matched by position. Give the training file's {len(names)}, with the target."
            )
        return table.names[names.index(name)]

    def _targets(self, table: Table) -> Any:
        name = self._column(table, self.target)
        return class_labels(table, name) if self.model.classes else table.numbers(name)

    def _labelled(self, table: Table) -> Table:
        gaps = gaps_in(self._targets(table))
        if gaps.any() and self.population.dropped is None:
            place = table.cell(int(gaps.argmax()), self._column(table, self.target))
            raise InputError(f"{place}: the target is missing. Fill it in.")
        return table.take(~gaps)

    def _losses(self, table: Table, most: float) -> tuple[Floats, list[Remark]]:
        rows, warnings = predict_table(self.model, table)
        truth, predicted = self._targets(table), rows["prediction"]
        if self.model.classes:
            spelled = {label: selection.class_named(label) for label in self.model.classes}
            guesses = predicted.cast(pl.String).replace_strict(spelled).to_numpy()
            return 1.0 * (truth != guesses), warnings
        errors = np.abs(truth - predicted.to_numpy())
        if (outside := ~(errors <= most)).any():
            place = table.cell(int(outside.argmax()), self._column(table, self.target))
            raise InputError(
                f"{place}: {truth[outside.argmax()]:.15g} is outside the target's declared range. "
                "Correct it, or fit again with a range that holds every possible value."
            )
        return errors / most, warnings

    def _groups(self, table: Table) -> Any:
        name = self._column(table, self.groups or "")
        design = Design(groups=table.labels(name))
        screen_design(design, Rules((0, 1)), lambda row, _: table.cell(row, name), None)
        return design.groups
