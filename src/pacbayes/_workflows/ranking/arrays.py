"""`leaderboard`, for data in memory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._claims.accumulator import announced
from pacbayes._claims.audit.columns import as_text
from pacbayes._claims.audit.records import MOST_SUBGROUPS
from pacbayes._claims.leaderboard import (
    Sheet,
    average_of,
    check_models,
    rank_models,
    rows_by_subgroup,
)
from pacbayes._claims.mean import Subject
from pacbayes._diagnostics.order import Trace
from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_range
from pacbayes._results import Leaderboard, Side
from pacbayes._statistics import arrays
from pacbayes._statistics.screening import Batch, Rules, screen, stacked
from pacbayes._statistics.tally import Tally


def leaderboard(
    scores: Any,
    *,
    score_range: tuple[float, float],
    strata: Any = None,
    groups: Any = None,
    delta: float = 0.05,
    by: Any = None,
    lower_is_better: bool = False,
    missing: str = "refuse",
    clip: bool = False,
) -> Leaderboard:
    """Intervals and ranks for several models that were scored on the same questions.

    They all hold together: with confidence 1 - ``delta``, none is wrong.

    Parameters
    ----------
    scores : rows by models, as a list, a dict of columns, or NumPy, pandas or Polars data
        Each question has one row. Columns without names are called "0", "1" and so on.
    score_range : (low, high)
        Limits that every possible score keeps to.
    strata : labels, optional
        Fixed tasks that weigh equally, for a macro average. Each gets intervals of its own.
    by : labels, optional
        Fixed tasks that get intervals of their own, while the questions still weigh equally.
    missing : "refuse", "worst" or "drop"
        What to do with NaN. "drop" keeps to the questions that every model has. With "worst" the
        claims hold whatever the missing scores would have been.
    groups, delta, clip
        As in `certify`.

    Examples
    --------
    >>> scores = {"old": [1, 0, 0, 0] * 25, "new": [1, 1, 1, 0] * 25, "rival": [1, 1, 0, 1] * 25}
    >>> for model in leaderboard(scores, score_range=(0, 1)).models:
    ...     print(model.name, model.best_rank, model.worst_rank)
    new 1 2
    rival 1 2
    old 3 3
    """
    side: Side = "upper" if lower_is_better else "lower"
    rules = Rules(check_range(score_range, "score_range"), side, missing, clip)
    names, values, beside = _columns(scores)
    check_models(len(names))
    if not len(values):
        raise InputError("scores has no rows. Give at least one.")
    batch = Batch(
        values=values,
        design=arrays.as_design(beside, groups, strata),
        where=lambda row, column: f"scores, row {row} (counting from 0), model {names[column]!r}",
    )
    rows, gaps = stacked(list(screen(batch, rules, identify=True))), np.isnan(values)
    kept = ~gaps.any(axis=1) if rules.missing == "drop" else slice(None)
    labels = strata if by is None else by
    tasks = {}
    if labels is not None:
        labels = as_text(labels, beside, "by").to_numpy()[kept]
        if by is not None or len(set(labels)) <= MOST_SUBGROUPS:
            tasks = rows_by_subgroup(labels)
    pooled = len(tasks) > 1 and strata is None
    best = np.where(gaps[kept], 0.0, rows.losses)
    sheet = Sheet(worst=rows.losses, best=best, design=rows.design, pooled=pooled)
    average = average_of(rows)
    tally = Tally.of(average)
    if pooled and groups is None:  # Tasks stand in blocks, which is no drift.
        tally = replace(tally, trace=Trace.of(average.losses[max(tasks.values(), key=len), 0]))
    binary = arrays.is_boolean(values if isinstance(scores, Mapping) else scores, rules.range)
    subject = Subject(names=names, pooled=pooled, binary=binary)
    sheets = {name: sheet.take(own, pooled=False) for name, own in tasks.items()}
    return announced(rank_models(sheet, sheets, tally, rules, subject, delta))


def _columns(scores: Any) -> tuple[tuple[str, ...], Any, Any]:
    """The models' names, rows by models, and what other columns must be aligned with."""
    if hasattr(scores, "__dask_graph__"):
        raise InputError("leaderboard needs the scores in memory. Call .compute() on them.")
    if not isinstance(scores, Mapping):
        values = arrays.as_matrix(scores, "scores")
        return (
            arrays.column_names(scores) or tuple(map(str, range(values.shape[1]))),
            values,
            scores,
        )
    columns = [arrays.as_matrix(one, f"scores[{name!r}]") for name, one in scores.items()]
    if len({one.shape for one in columns}) != 1 or columns[0].shape[1] != 1:
        raise InputError("Each model must have one score for each of the same rows, or NaN.")
    beside = max(scores.values(), key=lambda one: hasattr(one, "iloc"))
    for one in scores.values():
        arrays.require_aligned(beside, one, "The models' scores")
    return tuple(map(str, scores)), np.hstack(columns), beside
