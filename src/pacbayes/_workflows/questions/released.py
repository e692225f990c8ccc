"""How format 1 read logs and paired files, so that its certificates can be checked.

It took the mean of the rows that share a sample's id, and paired by that id or by position.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._claims.mean import Bounding
from pacbayes._errors import InputError
from pacbayes._read import Table
from pacbayes._read.logs.tables import facts_of
from pacbayes._read.typed.documents import TOP
from pacbayes._results import Certificate, Recipe
from pacbayes._results.verify import Findings
from pacbayes._workflows import pairing
from pacbayes._workflows.files import certify_files, issued
from pacbayes._workflows.questions.outcome import Outcome
from pacbayes._workflows.recipes import completed, value_columns
from pacbayes._workflows.reduction import Files, Reading, files_of, read_table
from pacbayes._workflows.scoring import Scorer, watched_columns

_KNOWN_TOOLS = ("lm-eval", "Inspect")
_MOST_COPIES = 0.1


def rerun(
    stored: Certificate, paths: Sequence[str], recipe: Recipe, found: Findings
) -> Certificate:
    """The certificate as format 1 made it. What today's reading says of it goes to ``found``."""
    files = Files.opened(paths, recipe)
    paired = recipe.compare and len(value_columns(recipe)) != 2
    if files.head.log is None and not paired:
        return certify_files(paths, recipe, stored.delta, stored.method)
    _second_opinion(stored, paths, recipe, found)
    if files.head.log is not None and files.head.log.tool not in _KNOWN_TOOLS:
        plain = (*recipe.reading, ("records", TOP), ("skip_summaries", False))
        files = Files.opened(paths, replace(recipe, reading=plain))
    tables, recipe = files.whole(), completed(recipe, files.head)
    scorer = grouped = Scorer(recipe, watched_columns(files.head))
    models = [model for table in tables if table.log for model in table.log.models]
    if files.head.log is not None:
        samples = [_samples(table) for table in (tables[:1] if paired else tables)]
        if recipe.groups is None and len(set(np.concatenate(samples))) < sum(map(len, samples)):
            column = files.head.log.columns["sample"]
            grouped = replace(scorer, recipe=replace(recipe, groups=column))
    if paired:
        reading = replace(pairing.side_by_side(grouped, *_paired(tables)), files=files_of(tables))
        names = pairing.names_of(models, [table.source.name for table in tables])
        predictor = "{!r} minus that of {!r}".format(*names)
    else:
        reading = Reading(files=files_of(tables)).merge(*(read_table(grouped, t) for t in tables))
        named = len(set(models)) == 1 and not (recipe.target or recipe.compare)
        predictor = repr(models[0]) if named else ""
    subject = scorer.subject(reading.summary, files.head)
    subject = replace(subject, predictor=predictor or subject.predictor)
    outcome = Outcome(reading, subject, recipe, scorer.rules)
    return issued(outcome, Bounding(stored.delta, stored.method))


def _samples(table: Table) -> Any:
    return table.labels(facts_of(table).columns["sample"])


def _paired(tables: Sequence[Table]) -> tuple[Table, Table]:
    if len(tables) != 2 or len(tables[0]) != len(tables[1]):
        raise InputError("It takes two files with the same number of rows.")
    first, second = tables
    if first.log is None:
        return first, second
    order = np.empty(len(first), dtype=np.int64)
    order[np.argsort(_samples(first), kind="stable")] = np.argsort(_samples(second), kind="stable")
    return first, second.take(order)


def _second_opinion(
    stored: Certificate, paths: Sequence[str], recipe: Recipe, found: Findings
) -> None:
    """It fails if many of its samples are the same question, or the log's own score belies it."""
    try:
        today = certify_files(paths, recipe, stored.delta, stored.method)
    except InputError as error:
        found.unchecked.append(f"Whether the files mean what format 1 took them to. Today: {error}")
        return
    if (today.n, today.side) == (stored.n, stored.side) and np.isclose(
        today.empirical, stored.empirical
    ):
        return
    beyond = (today.empirical - stored.bound) * (1 if stored.side == "upper" else -1) > 0
    text = f"Read by question and as the log reduces them, these files give n = {today.n:,}."
    if today.n < (1 - _MOST_COPIES) * stored.n or (today.side == stored.side and beyond):
        found.problems.append(f"Format 1 misread the log. {text} {today.claim}")
    else:
        found.unchecked.append(
            f"Whether format 1 read the log as it is meant. {text} {today.claim}"
        )
