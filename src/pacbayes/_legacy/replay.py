"""Reading rows for a result of format 1 or 2: its own data again, and a monitor's batches.

Those rows may not be read today as they were then. A monitor must watch the very mean that its
result bounded, so it keeps to that day's rules.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._results import Audit, Certificate, Leaderboard, Result
from pacbayes._results.verify import Findings

# Notes that mark a guess which is no longer made.
_OLD_GUESSES = (
    "latin",
    "summar",
    "total",
    "empty",
    "quot",
    "swallowed",
    "first-copies",
    "same-questions",
)
# What was then guessed without a record, and must be said today.
_OLD_READINGS: tuple[dict[str, object], ...] = (
    {},
    {"encoding": "utf-16"},
    {"encoding": "cp1252"},
    {"multiline": True},
)
_LOOSE = 3e-4  # Of a range. A rounded loss may have moved by a step of its grid.


def compare(stored: Result, replayed: Callable[..., Result], found: Findings) -> None:
    """Say whether the data give the result's figures. Where they may not, that is no failure."""
    doubts = found.problems if _reads_as_before(stored) else found.unchecked
    refusals = []
    for changes in _OLD_READINGS:
        try:
            fresh = replayed(**changes)
            break
        except InputError as error:
            refusals.append(error)
            doubts = found.unchecked
    else:
        doubts.append(f"That the data give the stored evidence. Today they give: {refusals[0]}")
        return
    theirs, headline = _figures(fresh), fresh._summary().headline
    ours = _figures(stored)
    if all(np.allclose(ours.get(key, np.nan), value, 0, _LOOSE) for key, value in theirs.items()):
        found.checked.append("The data give the stored evidence.")
        found.unchecked.append(f"The words of the claim. These files give today: {headline}")
    elif stored.format_version == 1 and _was_misread(stored, fresh):
        found.problems.append(f"Format 1 misread the log. By question, it gives: {headline}")
    else:
        doubts.append(f"The data give other evidence, from which follows today: {headline}")
    if stored.format_version == 1 and stored._population.pooled:
        found.unchecked.append(
            "Format 1 bounds pooled tasks as if each row's task were drawn at random. If the "
            "tasks' sizes were fixed, certify the data again with --method stratified."
        )


def _reads_as_before(stored: Result) -> bool:
    spec, rows = stored.provenance.recipe, stored._population
    assert spec is not None
    codes = [note.code or note.lower() for note in stored.provenance.notes]
    typed = any(not file.name.endswith((".csv", ".tsv", ".txt")) for file in stored.provenance.data)
    paired = spec.job == "compare" and len(spec.value_columns) != 2
    by_question = paired or spec.attempts or (rows.counted and (typed or not spec.value_columns))
    audited = isinstance(stored, Audit) and (
        spec.missing == "worst"
        or (spec.groups and spec.by)
        or (typed and spec.threshold)
        or (spec.choose_threshold and (spec.metrics or spec.prevalence or len(spec.by) > 1))
    )
    guessed = any(mark in code for code in codes for mark in _OLD_GUESSES)
    return not (
        by_question
        or audited
        or guessed
        or spec.judge
        or spec.skip_summaries
        or rows.pooled
        or stored.warnings
        or (stored.format_version == 1 and (typed or (spec.job == "compare" and rows.charged)))
    )


def _was_misread(stored: Result, fresh: Result) -> bool:
    """Whether many of its samples are one question, or the log's own score belies it."""
    if not (
        isinstance(stored, Certificate) and isinstance(fresh, Certificate) and fresh.scope.counted
    ):
        return False
    beyond = (fresh.empirical - stored.bound) * (1 if stored.side == "upper" else -1) > 0
    return fresh.n < 0.9 * stored.n or (fresh.side == stored.side and beyond)


def _figures(result: Result) -> dict[object, list[float]]:
    """What its evidence comes to, with values as shares of their range."""
    rows = result._population
    figures: dict[object, list[float]] = {
        "rows": [rows.charged or 0, rows.dropped or 0, rows.clipped or 0]
    }
    if isinstance(result, Certificate):
        (low, high), sign = result.scope.range, result.side == "upper"
        values = [result.empirical, result.bound, low, high]
        figures["mean"] = [result.n, sign, *(value / (high - low) for value in values)]
    elif isinstance(result, Leaderboard):
        width = result.scope.range[1] - result.scope.range[0]
        for model in result.models:
            ends = [model.observed / width, model.lower / width, model.upper / width]
            figures[model.name] = [result.n, model.best_rank, model.worst_rank, *ends]
    elif isinstance(result, Audit):
        for part in (one for one in result.measurements if one.n):  # Today a handful has none.
            width = part.ends[1] - part.ends[0] if part.ranks is None else part.observed or 1.0
            values = [part.observed or 0.0, part.limit("lower", 0.05), part.limit("upper", 0.05)]
            figures[part.key] = [part.n, *(value / width for value in values)]
    return figures


def upgraded_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """A line of the log without the hash of each file's sorted rows, which nothing reads today."""
    for file in entry.get("files", ()):
        file.pop("sorted", None)
    return entry


def as_asked_then(stored: Result, spec: Spec, *, of_logs: bool = False) -> Spec:
    """Format 1 did not record that two files were compared, or that it averaged a log's epochs."""
    if stored.format_version > 1:
        return spec
    if spec.job == "compare" and len(spec.value_columns) == 1:
        spec = replace(spec, sides=(("the first model's", 1), ("the second's", 1)), baseline=())
    return replace(spec, attempts="mean") if of_logs else spec


def as_charged_then(stored: Result, spec: Spec, rows: Rows) -> Rows:
    """In format 1, a gap in either of two compared columns was the worst difference of all."""
    if stored.format_version > 1 or spec.job != "compare" or spec.kind == "classes":
        return rows
    gaps = np.isnan(rows.outputs).any(axis=0) & (spec.missing == "worst")
    return replace(rows, outputs=tuple(np.where(gaps, np.nan, values) for values in rows.outputs))


def as_weighed_then(stored: Result, whole: Rows, part: Rows) -> Rows:
    """In format 2's audits of predictions, a group's weight was spread over all its rows, and not
    only over those in the subgroup. A monitor of such an audit must watch that same mean."""
    spec = stored.provenance.recipe
    if stored.format_version > 2 or whole.target is None or not (whole.groups and part.groups):
        return part
    if spec is not None and spec.max_group_size is not None:
        return part
    inside, sizes = (np.bincount(rows.groups.codes)[part.groups.codes] for rows in (part, whole))  # type: ignore[union-attr]
    return replace(part, weights=(1.0 if part.weights is None else part.weights) * inside / sizes)
