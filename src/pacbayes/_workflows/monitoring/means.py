"""New batches for a result of `certify`, of `compare`, or of an audit of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from pacbayes._claims.audit.records import NO_SUBGROUP
from pacbayes._claims.mean import Subject
from pacbayes._claims.monitor.observations import Observations, strata_of
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Certificate, Recipe
from pacbayes._results.monitor.watch import Watch
from pacbayes._results.scope import Population
from pacbayes._statistics.labels import factorise
from pacbayes._statistics.pairs import difference
from pacbayes._statistics.screening import HEAVIEST, Batch, Rows, Rules, screen, stacked
from pacbayes._workflows import logs, pairing, selection
from pacbayes._workflows.auditing.questions import subgroup_labels
from pacbayes._workflows.monitoring.reader import NOTHING, Reader, Scored, Sides
from pacbayes._workflows.monitoring.subgroups import Subgroups, columns_of
from pacbayes._workflows.questions.columns import with_values
from pacbayes._workflows.questions.outcome import Outcome, rows_of
from pacbayes._workflows.questions.subgroups import subgroups_by
from pacbayes._workflows.recipes import read_options, value_columns
from pacbayes._workflows.scoring import Scorer, Scores, watched_columns


def mean_reader(result: Certificate | Audit, recipe: Recipe) -> Reader:
    """``recipe`` is the result's, with the monitor's options."""
    population = result.scope if isinstance(result, Certificate) else result.population
    winner = result.winner if isinstance(result, Certificate) else None
    if winner is not None and recipe.missing != "drop":  # Else the others' gaps select the rows.
        recipe, winner = with_values(recipe, (value_columns(recipe)[winner],)), None
    two_files = bool(recipe.sides)
    if result.format_version == 1:  # It recorded no sides.
        two_files = recipe.compare and len(value_columns(recipe)) == 1
    return Reader(
        score=_Means(result, population, recipe, winner or 0).score,
        options=read_options(recipe),
        outcomes=[*value_columns(recipe), *filter(None, [recipe.target])],
        pairs="the first model's, and then the second's" if two_files else "",
        mixed=population.pooled or recipe.strata is not None,
    )


@dataclass(frozen=True)
class _Read:
    """A batch's rows, what a certificate of them would be about, and their subgroups' labels.

    Where a question is in several subgroups of a column, that column has rows ``apart``.
    """

    rows: Rows
    rules: Rules
    subject: Subject
    remarks: Sequence[Remark]
    labels: Mapping[str, pl.Series] = field(default_factory=dict)
    apart: Mapping[str | None, Rows] = field(default_factory=dict)


@dataclass(frozen=True)
class _Keeper(Scorer):
    """Keeps two paired columns' rows, in place of their tally."""

    def scores(self, batch: Batch, table: Table) -> Scores:
        return Scores(_screened(batch, self), self.counted(table).labels)


@dataclass(frozen=True)
class _Means:
    result: Certificate | Audit
    population: Population
    recipe: Recipe
    column: int

    def score(self, sides: Sides) -> Scored:
        recipe, tables = self.recipe, [table for side in sides for table in side]
        columns_of(recipe.by, tables)
        if recipe.judge is not None:  # People label a random few, and the claim is about those.
            if recipe.missing == "drop":
                tables = [one.take(~np.isnan(one.numbers(recipe.judge))) for one in tables]
            recipe = replace(recipe, judge=None, missing="drop")
        if tables[0].log is not None and self.result.format_version == 1:
            recipe = replace(recipe, attempts="mean")
        counts = zip(("first", "second"), map(len, sides), strict=False)
        read = _read(replace(recipe, sides=tuple(counts) if len(sides) == 2 else ()), tables)
        if read is None or not len(read.rows.losses):
            return NOTHING
        warnings = [*self._checked(read, tables), *read.subject.warnings]
        subgroups, groups = Subgroups(read.labels), read.rows.design.groups
        return Scored(
            len(read.rows.losses if groups is None else factorise(groups)[1]),
            partial(self._observe, read, subgroups),
            read.remarks,
            [*warnings, *subgroups.unlisted(self.result)],
        )

    def _observe(self, read: _Read, subgroups: Subgroups, watch: Watch) -> Observations | None:
        rows = read.apart.get(watch.column, read.rows)
        losses, design = rows.losses[:, self.column], rows.design
        losses, own = losses if watch.side == read.rules.side else 1 - losses, subgroups.of(watch)
        if rows.policy and design.weights is not None:  # They average 1: w x is the loss.
            losses, design = losses * design.weights * HEAVIEST, replace(design, weights=None)
        found = Observations.of(losses, design, read.rules.max_group_size, counting=own, among=own)
        if not watch.strata:
            return replace(found, mixed=self.population.pooled or rows is not read.rows)
        counting, codes = found.weights > 0, np.zeros(len(found.weights), dtype=np.int64)
        codes[counting] = factorise(strata_of(design)[counting])[0]
        return found.balanced(codes, counting, np.ones(watch.strata))

    def _checked(self, read: _Read, tables: Sequence[Table]) -> list[Remark]:
        """Refuse a batch that measures something else than the result did."""
        stored, subject, name = self.population, read.subject, tables[0].source.name
        if stored.pooled and not subject.pooled:
            raise InputError(
                f"The result pools several tasks, and {name} holds one, which may be harder than "
                "their average. Give the files of all the tasks in one command."
            )
        if self.result.format_version == 1 or self.recipe.judge is not None:
            return []
        own = self.result.provenance.recipe
        fixed = self.recipe.attempts is not None or own is None or own.groups != self.recipe.groups
        if subject.observation != stored.observation and tables[0].log and not fixed:
            raise InputError(
                f"{name} is about {subject.observation}, and the result about "
                f"{stored.observation or 'plain rows'}. Run the evaluation in the same way, or "
                "issue the result with --attempts, which fixes the rule."
            )
        result = self.result
        model = result.scope.predictor if isinstance(result, Certificate) else result.predictor
        picked = isinstance(result, Certificate) and result.winner is not None
        if tables[0].log is None or picked or subject.predictor == model:
            return []
        text = f"{name} is about {subject.predictor}, and the result about {model}."
        return [Remark("other-model", text)]


def _read(recipe: Recipe, tables: Sequence[Table]) -> _Read | None:
    """As `certify_files` reads them."""
    if tables[0].log is not None:
        return _of_outcome(logs.read_logs(tables, recipe))
    if any(table.log is not None for table in tables):
        raise InputError(
            "Evaluation logs and tables cannot make one batch. Give files of one kind."
        )
    chosen = [own for table in tables if len(own := selection.selected(table, recipe.where))]
    if not chosen:
        return None
    scorer = _Keeper(recipe, watched_columns(tables[0]))
    if recipe.attempts is not None or (recipe.compare and len(value_columns(recipe)) != 2):
        return _of_outcome(pairing.read_rows(scorer, tables))
    rows, labels = [], []
    for table in chosen:
        batch = scorer.batch(table)
        rows.append(_screened(batch, scorer))
        kept = ~np.isnan(batch.values).any(axis=1) | (scorer.rules.missing != "drop")
        labels.append(subgroup_labels(table.take(kept), recipe.by))
    subject = pairing.subject_of(scorer, chosen)
    columns = {name: pl.concat([one[name] for one in labels]) for name in recipe.by}
    return _Read(stacked(rows), scorer.rules, subject, pairing.notes_of(chosen), columns)


def _screened(batch: Batch, scorer: Scorer) -> Rows:
    blocks = screen(batch, scorer.rules)
    if scorer.recipe.compare:
        blocks = (difference(rows, 0, 1, scorer.recipe.charge) for rows in blocks)
    return stacked(list(blocks))


def _of_outcome(outcome: Outcome) -> _Read:
    answers, remarks = outcome.answers, outcome.reading.remarks
    if answers is None:
        return _Read(outcome.reading.summary.tally, outcome.rules, outcome.subject, remarks)
    if outcome.recipe.compare:
        rows = difference(rows_of(answers, np.hstack([answers.values, answers.best])), 0, 3)
        return _Read(rows, outcome.rules, outcome.subject, remarks)
    labels, apart = {}, dict[str | None, Rows]()
    for name, parts in columns_of(outcome.recipe.by, [lot.table for lot in answers.lots]).items():
        found = subgroups_by(answers, parts)
        texts = np.full(len(found.answers.values), NO_SUBGROUP, dtype=object)
        for label, own in found.rows.items():
            texts[own] = label
        labels[name] = pl.Series(texts.tolist(), dtype=pl.String)
        if found.answers is not answers:
            apart[name] = rows_of(found.answers, found.answers.values)
    rows = rows_of(answers, answers.values)
    return _Read(rows, outcome.rules, outcome.subject, remarks, labels, apart)
