"""From answers to what a certificate is issued on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pacbayes._claims.mean import Subject
from pacbayes._diagnostics.order import Trace
from pacbayes._diagnostics.shape import group_warnings
from pacbayes._numerics.types import Floats
from pacbayes._read import Table
from pacbayes._remarks import Remark
from pacbayes._results import Recipe
from pacbayes._statistics.pairs import Differences, difference
from pacbayes._statistics.screening import Batch, Rows, Rules, screen, stacked
from pacbayes._statistics.tally import Tally
from pacbayes._workflows.questions.answers import Answers
from pacbayes._workflows.reduction import Reading
from pacbayes._workflows.scoring import Scorer, Scores

_EXAMINED_TASKS = 5


@dataclass(frozen=True)
class Outcome:
    """The files' summary, the claim's words, and the completed recipe with its rules.

    An audit cuts the ``answers`` into subgroups, or with a judge the logs that were ``scored``.
    """

    reading: Reading
    subject: Subject
    recipe: Recipe
    rules: Rules
    answers: Answers | None = None
    scored: Sequence[tuple[Table, Scorer]] = ()

    def warnings(self) -> list[Remark]:
        found = self.reading.warnings(grouped=self.recipe.groups is not None)
        if self.subject.counted and self.recipe.attempts is None:  # A question counts once.
            found = [one for one in found if one.code != "identical-files"]
        return [*found, *self.subject.warnings]


def outcome_of(answers: Answers, reading: Reading, subject: Subject, recipe: Recipe) -> Outcome:
    """With the answers' tally in the reading. A comparison is of their two models."""
    values = np.hstack([answers.values, answers.best]) if recipe.compare else answers.values
    rows = rows_of(answers, values)
    tally: Tally | Differences = (
        Differences(*(tally_of(difference(rows, *pair), answers) for pair in ((0, 3), (1, 2))))
        if recipe.compare
        else tally_of(rows, answers)
    )
    remarks = (*reading.remarks, *answers.remarks)
    reading = replace(reading, summary=Scores(tally), remarks=tuple(dict.fromkeys(remarks)))
    return Outcome(reading, replace(subject, baseline=None), recipe, answers.rules, answers)


def rows_of(answers: Answers, values: Floats) -> Rows:
    """Columns of the answers, as losses."""
    rows = stacked(list(screen(Batch(values=values, design=answers.design), answers.rules)))
    return replace(rows, missing=answers.missing, clipped=answers.clipped)


def about_questions(subject: Subject, answers: Answers) -> Subject:
    """The subject in an evaluator's words."""
    recipe, groups = answers.lots[0].scorer.recipe, answers.design.groups
    scored = "scored " if answers.rules.missing == "drop" else ""
    observation, asides = f"a new {scored}question", list(subject.asides)
    warnings: Sequence[Remark] = subject.warnings
    if groups is not None:
        warnings = [*warnings, *group_warnings(len(groups), len(set(groups)))]
        if recipe.max_group_size is None:
            observation = f"the {scored}questions of a new {recipe.groups!r}"
            asides.append("groups weigh equally")
    return replace(
        subject,
        observation=", ".join(filter(None, [observation, answers.attempts])),
        counted="questions" if groups is None else "groups",
        asides=tuple(asides),
        pooled=answers.pools(),
        binary=answers.binary,
        warnings=warnings,
    )


def tally_of(rows: Rows, answers: Answers) -> Tally:
    """Tasks stand in blocks, which is no drift. So the order is examined within the largest."""
    tally, sets = Tally.of(rows), answers.task_sets
    if not sets.any() or tally.has("groups") or tally.has("strata"):
        return tally
    largest = np.argsort(-np.bincount(sets), kind="stable")[:_EXAMINED_TASKS]
    traces = [Trace.of(rows.losses[sets == one].mean(axis=1)) for one in largest]
    return replace(tally, trace=next((one for one in traces if one.warnings("")), traces[0]))
