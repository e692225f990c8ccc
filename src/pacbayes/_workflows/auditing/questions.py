"""The audit of scores whose rows are attempts at questions, read as `certify` reads them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import polars as pl

from pacbayes._claims.audit.records import check_subgroups
from pacbayes._claims.audit.scores import Key, ScoreRecords, audit_score_records, check_one_column
from pacbayes._claims.mean import Subject
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._results import Audit, Provenance, Recipe
from pacbayes._statistics.screening import Rows
from pacbayes._statistics.tally import Tally
from pacbayes._workflows.questions.answers import Answers
from pacbayes._workflows.questions.outcome import Outcome, rows_of, tally_of
from pacbayes._workflows.questions.subgroups import CROSS, subgroups_by, texts_of


def audit_questions(outcome: Outcome, delta: float, seed: int | None) -> Audit:
    """A subgroup has the questions and the values that `certify --where` would give it."""
    answers, reading, subject = outcome.answers, outcome.reading, outcome.subject
    tables = [one.table for one in answers.lots] if answers else [one for one, _ in outcome.scored]
    recipe = with_subgroups(outcome.recipe, tables)
    subject = replace(
        subject,
        warnings=outcome.warnings(),
        provenance=Provenance(data=reading.files, recipe=recipe, notes=reading.notes),
    )
    subjects: dict[Key, Subject] = {}
    if answers is None:  # With a judge the rows are taken as they stand.
        parts = (
            ScoreRecords.of(scorer.batch(table), subgroup_labels(table, recipe.by), outcome.rules)
            for table, scorer in outcome.scored
        )
        records = reduce(ScoreRecords.merge, parts)
    else:
        records, subjects = _records(answers, recipe.by, subject)
    wanted: dict[str, Any] = {"metrics": recipe.metrics, "require": recipe.require, "seed": seed}
    return audit_score_records(
        records, outcome.rules, subject, by=recipe.by, delta=delta, subjects=subjects, **wanted
    )


def with_subgroups(recipe: Recipe, tables: Sequence[Table]) -> Recipe:
    """With exact names. "sex&age" stands for the combinations of two columns."""

    def resolved(name: str) -> str:
        for table in tables[1:]:
            with suppress(InputError):
                return table.resolve(name)
        return tables[0].resolve(name)

    def exact(name: str) -> str:
        with suppress(InputError):
            return resolved(name)
        return CROSS.join(resolved(part.strip()) for part in name.split("&"))

    return replace(recipe, by=tuple(dict.fromkeys(map(exact, recipe.by))))


def subgroup_labels(table: Table, by: Sequence[str]) -> dict[str, pl.Series]:
    return {name: texts_of(table, _parts(name, [table])) for name in by}


def _parts(name: str, tables: Sequence[Table]) -> list[str]:
    return [name] if any(name in table.names for table in tables) else name.split(CROSS)


def _records(
    answers: Answers, by: Sequence[str], subject: Subject
) -> tuple[ScoreRecords, dict[Key, Subject]]:
    check_one_column(len(answers.models))
    cells: dict[Key, Any] = {(None, None): tuple(tally_of(one, answers) for one in _sides(answers))}
    subjects: dict[Key, Subject] = {}
    for column in by:
        found = subgroups_by(answers, _parts(column, [lot.table for lot in answers.lots]))
        sides, binary = _sides(found.answers), subject.binary and found.answers.binary
        for label, rows in found.rows.items():
            key = column, label if len(by) == 1 else f"{column}={label}"
            cells[key] = tuple(
                Tally.of(Rows(losses=one.losses[rows], design=one.design.take(rows)))
                for one in sides
            )
            subjects[key] = replace(subject, pooled=found.answers.pools(rows), binary=binary)
    check_subgroups(len(subjects))
    return ScoreRecords(cells), subjects


def _sides(answers: Answers) -> tuple[Rows, Rows]:
    """For the bound that guards against the worst, and for the other."""
    worst, best = (rows_of(answers, one) for one in (answers.values, answers.best))
    return worst, replace(best, losses=1 - best.losses)
