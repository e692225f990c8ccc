"""Files in, audit out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from pacbayes._claims.audit.choosing import audit_choice
from pacbayes._claims.audit.columns import column_classes
from pacbayes._claims.audit.kinds import for_predictions
from pacbayes._claims.audit.outcomes import Outcomes
from pacbayes._claims.audit.predictions import audit_predictions
from pacbayes._claims.audit.records import records_of
from pacbayes._claims.audit.request import Request
from pacbayes._claims.audit.scores import ScoreRecords, audit_score_records
from pacbayes._claims.mean import Subject
from pacbayes._errors import InputError
from pacbayes._numerics.types import Floats
from pacbayes._progress import progress
from pacbayes._read import Table
from pacbayes._read.names import listing
from pacbayes._remarks import Remark
from pacbayes._results import Audit, Provenance, Recipe
from pacbayes._statistics.screening import Rules
from pacbayes._workflows import recipes, selection
from pacbayes._workflows.auditing.joining import joined
from pacbayes._workflows.auditing.questions import audit_questions, subgroup_labels, with_subgroups
from pacbayes._workflows.files import outcome_in
from pacbayes._workflows.questions.subgroups import CROSS
from pacbayes._workflows.reduction import Files, Reading, files_of, read_table, sample_of
from pacbayes._workflows.scoring import Scorer, Scores, class_labels, watched_columns

_TASKS = Remark(
    "pooled-tasks",
    "The rows come from several tasks, which are pooled: the claims weight rows, not tasks, and "
    "need each row's task to be a random draw. If the tasks' sizes were fixed, pass --by task and "
    "read each task's own claims.",
)


def audit_files(
    sources: Sequence[str],
    recipe: Recipe,
    delta: float,
    scheduler: str | None = None,
    seed: int | None = None,
) -> Audit:
    """The audit of all the files' rows. If the recipe has a file of true values, it is the last."""
    _refuse_given("--judge-column", {"--seed": seed if recipe.judge is None else None})
    files = Files.opened(sources, recipe)
    if recipe.target is None and not recipe.predictions:
        return _of_scores(files, recipe, delta, scheduler, seed)
    job, reading = read_predictions(files, recipe, delta, scheduler)
    issue = audit_choice if recipe.choose_threshold else audit_predictions
    with progress("Computing the bounds", None):
        return issue(reading.summary.records, job.request, job.subject(reading))


@dataclass(frozen=True)
class _Scored:
    """The records of some rows, and what a certificate's summary sees in them."""

    records: Any
    scores: Scores

    def merge(self, other: "_Scored") -> "_Scored":
        return _Scored(self.records.merge(other.records), self.scores.merge(other.scores))


@dataclass(frozen=True)
class PredictionJob:
    """Takes an audit's records from a table, by a recipe with exact names.

    The labels of the ``watched`` columns show whether tasks or models are pooled.
    """

    recipe: Recipe
    request: Request
    watched: tuple[str, ...] = ()

    @classmethod
    def for_table(cls, recipe: Recipe, head: Table, delta: float) -> "PredictionJob":
        recipe = _completed(recipe, head)
        request = request_of(recipe, delta)
        probe, target = replace(head, remarks=[]), recipe.target or ""
        truth = _if_numbers(probe, [target])
        labels = (
            None
            if truth is not None and request.measures_quantities
            else _text(class_labels(probe, target))
        )
        if labels is not None and len(recipe.predictions) > 1:
            seen = labels.drop_nulls().unique().sort().to_list()
            request = replace(
                request, classes=column_classes(recipe.predictions, len(recipe.predictions), seen)
            )
        elif len(recipe.predictions) > 1:
            raise InputError("An audit is of one model. Give --prediction once.")
        request = for_predictions(request, labels, truth, _if_numbers(probe, recipe.predictions))
        used = {target, *recipe.predictions}
        return cls(recipe, request, tuple(one for one in watched_columns(head) if one not in used))

    @property
    def columns(self) -> list[str]:
        design = recipes.design_columns(self.recipe).values()
        return [
            *self._valued,
            *design,
            *self.watched,
            *(part for name in self.recipe.by for part in name.split(CROSS)),
        ]

    def outcomes(self, table: Table) -> Outcomes:
        (target, *predicted), request = self._valued, self.request
        low, high = request.y_range or (None, 1.0)
        low = None if request.rules.clip else low
        truth: Any = (
            table.numbers(target, high, low)
            if request.kind == "numbers"
            else _text(class_labels(table, target))
        )
        if request.kind == "classes":
            predictions: Any = _text(class_labels(table, predicted[0]))
        else:
            predictions = np.column_stack([table.numbers(name, high, low) for name in predicted])
        design, beside = recipes.design_of(self.recipe, table)
        return Outcomes(
            truth=truth,
            predictions=predictions,
            by=list(subgroup_labels(table, self.recipe.by).values()),
            design=design,
            where=lambda row, column: table.cell(row, self._valued[column]),
            beside=beside,
        )

    def summarise(self, table: Table) -> _Scored:
        labels = Scorer(self.recipe, self.watched).counted(table)
        return _Scored(records_of(self.outcomes(table), self.request), labels)

    def subject(self, reading: Reading) -> Subject:
        recipe, labels = self.recipe, reading.summary.scores
        scorer = Scorer(recipe, tuple(one for one in self.watched if one not in recipe.by))
        pooled = scorer.pooled_models(labels) + ([_TASKS] if scorer.pools_tasks(labels) else [])
        return Subject(
            predictor=f"{listing(recipe.predictions, 3)} against {recipe.target!r}",
            where=recipe.where,
            weights=repr(recipe.weight),
            warnings=[*reading.warnings(grouped=recipe.groups is not None), *pooled],
            provenance=Provenance(data=reading.files, recipe=recipe, notes=reading.notes),
        )

    @property
    def _valued(self) -> list[str]:
        return [self.recipe.target or "", *self.recipe.predictions]


def request_of(recipe: Recipe, delta: float) -> Request:
    """What the recipe asks for, before any row is seen."""
    limits = recipe.max_weight, recipe.max_group_size
    return Request(
        metrics=recipe.metrics,
        require=recipe.require,
        by=recipe.by,
        positive=None if recipe.positive is None else selection.class_named(recipe.positive),
        threshold=recipe.threshold,
        choose=recipe.choose_threshold,
        y_range=recipe.range,
        prevalence=recipe.prevalence,
        delta=delta,
        grouped=recipe.groups is not None,
        rules=Rules((0, 1), "upper", recipe.missing, recipe.clip, *limits),
    )


def read_predictions(
    files: Files, recipe: Recipe, delta: float, scheduler: str | None
) -> tuple[PredictionJob, Reading]:
    if files.head.log is not None:
        raise InputError(
            f"{files.head.source.name} is an evaluation log, in which a question may stand several "
            "times. Audit one of its scores, with --score-column COL. For a target and a "
            "prediction, save a table with one row for each question: pacbayes.read gives the rows."
        )
    if not recipe.truth_file:
        if recipe.on:
            raise InputError("--on goes with --truth FILE. Leave it out.")
        job = PredictionJob.for_table(recipe, files.head, delta)
        return job, files.summarised(job, scheduler)
    if len(tables := files.whole()) != 2 or scheduler is not None:
        raise InputError("--truth joins one file to one file of predictions, on this machine.")
    table = joined(tables[0], tables[1], recipe)
    job = PredictionJob.for_table(recipe, table, delta)
    if not (reading := read_table(job, table)).selected:
        raise selection.nothing_selected(recipe.where, table)
    sample = sample_of(selection.selected(table, job.recipe.where))
    return job, replace(reading, files=files_of(tables), samples=(sample,))


def _completed(recipe: Recipe, head: Table) -> Recipe:
    if recipe.target is None or not recipe.predictions or recipe.score_columns:
        raise InputError(
            "Say what to audit, in one way: --target COL --prediction COL, or --score-column COL. "
            f"The columns of {head.source.name} are: {listing(head.names)}."
        )
    unused = {"--strata": recipe.strata, "--judge-column": recipe.judge}
    _refuse_given("--score-column", {**unused, "--attempts": recipe.attempts})
    recipe = with_subgroups(recipes.with_columns(recipe, head), [head])
    recipe = replace(recipe, predictions=tuple(map(head.resolve, recipe.predictions)))
    recipes.refuse_repeats(
        [recipe.target, *recipe.predictions, *recipes.design_columns(recipe).values()]
    )
    return recipe


@dataclass(frozen=True)
class _ScoreJob:
    scorer: Scorer

    @property
    def recipe(self) -> Recipe:
        return self.scorer.recipe

    @property
    def columns(self) -> list[str]:
        return [
            *self.scorer.columns,
            *(part for name in self.recipe.by for part in name.split(CROSS)),
        ]

    def summarise(self, table: Table) -> _Scored:
        batch, by = self.scorer.batch(table), subgroup_labels(table, self.recipe.by)
        return _Scored(
            ScoreRecords.of(batch, by, self.scorer.rules), self.scorer.scores(batch, table)
        )


def _of_scores(
    files: Files, recipe: Recipe, delta: float, scheduler: str | None, seed: int | None
) -> Audit:
    unused: dict[str, Any] = {"--positive": recipe.positive, "--threshold": recipe.threshold}
    unused |= {
        "--choose-threshold": recipe.choose_threshold or None,
        "--prevalence": recipe.prevalence,
        "--truth": recipe.truth_file or None,
    }
    _refuse_given("--target and --prediction", unused)
    if not recipe.score_columns and files.head.log is None:
        _completed(recipe, files.head)
    if files.head.log is not None or recipe.attempts is not None:
        outcome = outcome_in(files, recipes.with_attempts(recipe), scheduler)
        return audit_questions(outcome, delta, seed)
    _refuse_given("--truth or --attempts", {"--on": recipe.on or None})
    recipe = with_subgroups(recipes.completed(recipe, files.head), [files.head])
    scorer = Scorer(recipe, watched_columns(files.head))
    reading = files.summarised(_ScoreJob(scorer), scheduler)
    subject = scorer.subject(reading.summary.scores, files.head)
    subject = replace(
        subject,
        warnings=[*reading.warnings(grouped=recipe.groups is not None), *subject.warnings],
        provenance=Provenance(data=reading.files, recipe=recipe, notes=reading.notes),
    )
    wanted: dict[str, Any] = {"by": recipe.by, "metrics": recipe.metrics, "require": recipe.require}
    return audit_score_records(
        reading.summary.records, scorer.rules, subject, **wanted, delta=delta, seed=seed
    )


def _refuse_given(other: str, options: dict[str, Any]) -> None:
    for flag, value in options.items():
        if value is not None:
            raise InputError(f"{flag} goes with {other}. Leave it out.")


def _text(labels: Any) -> pl.Series:
    return pl.Series(labels.tolist(), dtype=pl.String)


def _if_numbers(table: Table, names: Sequence[str]) -> Floats | None:
    """The columns as numbers, unless they hold words, such as yes and no."""
    try:
        if any(map(table.is_binary, names)):
            return None
        return np.column_stack([table.numbers(name) for name in names])
    except InputError:
        return None
