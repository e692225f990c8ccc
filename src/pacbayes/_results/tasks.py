"""The change on each task of a benchmark, which is shown beside a comparison's claims."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pacbayes._numerics.rounding import digits_down, digits_up
from pacbayes._results.budget import take
from pacbayes._results.display import Summary, without_blank_columns
from pacbayes._results.measurement import PAIR_HEADS
from pacbayes._results.scope import confidence

if TYPE_CHECKING:
    from pacbayes._results.result import Result


def with_tasks(summary: Summary, result: "Result") -> Summary:
    """The summary with a table of the result's tasks, whose intervals follow from their
    evidence."""
    if not (tasks := result.tasks):
        return summary
    rows, half = (
        [["task", "n", *PAIR_HEADS, "change", "at least", "at most"]],
        take("", result.delta, parts=2).each,
    )
    for task in tasks:
        lower, upper = (task.listed_limit(side, half, len(tasks)) for side in ("lower", "upper"))
        observed = "-" if task.observed is None else f"{round(task.observed, 14) + 0.0:.4g}"
        pair = task.pair.cells() if task.pair else [""] * len(PAIR_HEADS)
        ends = digits_down(lower, 3), digits_up(upper, 3)
        rows.append([str(task.subgroup), f"{task.n:,}", *pair, observed, *ends])
    note = (
        f"The tasks' intervals are for new questions of each, and hold together with "
        f"{confidence(result.delta)} confidence if the number of questions was fixed beforehand. "
        "They do not widen the claim, and no gate reads them."
    )
    return replace(
        summary, breakdown=without_blank_columns(rows), findings=[*summary.findings, note]
    )
