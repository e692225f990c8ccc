"""Monitors of earlier releases, and new batches for their results.

A monitor must watch the very mean that its result bounded, so it reads rows by that day's rules.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from pacbayes._data.rows import Rows
from pacbayes._data.spec import Spec
from pacbayes._results import Result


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
