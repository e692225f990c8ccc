"""The charts on an audit's page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pacbayes._report.intervals import Axis, Interval
from pacbayes._results import Audit
from pacbayes._results.audit import Picture, wording
from pacbayes._results.audit.targets import SPREADS, Claim, split_suffix
from pacbayes._results.display import without_blank_columns
from pacbayes._results.measurement import PAIR_HEADS

# Across the curve, from a limit as a percentage, and 100 minus that.
_LINES = {"recall": "M{0:g} 0V100", "precision": "M0 {1:g}H100", "answered-error": "M0 {0:g}H100"}


@dataclass(frozen=True)
class _Panel:
    """The claims of one family on one axis, with its requirements' limits."""

    title: str
    meaning: str
    axis: Axis
    intervals: list[Interval]
    gaps: list[Claim]


def contents(audit: Audit) -> dict[str, Any]:
    """What the template needs."""
    families = {one.metric: one for one in reversed(audit.measurements)}
    panels = groupby(audit.claims, lambda claim: families[split_suffix(claim.metric)[0]].family)
    threshold = audit.picture.threshold
    return {
        "panels": [_panel(audit, family, list(claims)) for family, claims in panels],
        "digits": _figures,
        "pairs": _pairs(audit),
        "findings": _findings(audit),
        "limits": _limits(audit),
        "threshold": None if threshold is None else wording.exactly(threshold),
        "confusion": _confusion(audit.picture),
        "curve": " ".join(f"{100 * x:.2f},{100 - 100 * y:.2f}" for x, y in audit.picture.curve),
        "methods": sorted({one.method for one in audit.measurements} - {"none"}),
    }


def _findings(audit: Audit) -> list[str]:
    if audit.choice is not None:
        return wording.on_choice(audit, audit.choice)
    beside = audit._summary().findings[:1] if audit.certificate else []
    return [*beside, *wording.on_left_out(audit), *wording.on_sharing(audit)]


def _pairs(audit: Audit) -> list[list[str]]:
    """Both models' observed values beside each change on all rows."""
    pairs = {one.key: one.pair for one in audit.measurements if one.pair and not one.column}
    rows = [
        [claim.metric.removesuffix("-change"), *pair.cells(), *_figures(claim)]
        for claim in audit.claims
        if (pair := pairs.get((claim.metric, claim.subgroup)))
    ]
    head = ["", *PAIR_HEADS, "change", "at least", "at most"]
    return without_blank_columns([head, *rows]) if rows else []


def _limits(audit: Audit) -> str:
    """The path of the lines that the requirements draw across the curve."""
    return "".join(
        _LINES[one.metric].format(100 * one.limit, 100 - 100 * one.limit)
        for one in audit.requirements
        if one.metric in _LINES and one.subgroup is None
    )


def _panel(audit: Audit, family: str, claims: Sequence[Claim]) -> _Panel:
    first = next(one for one in audit.measurements if one.family == family)
    drawn = [claim for claim in claims if split_suffix(claim.metric)[1] not in SPREADS]
    limits = {
        (one.metric, one.subgroup): one.limit for one in (*audit.fail_if, *audit.requirements)
    }
    gated = audit.requirements and not audit.metrics  # Then one side of each bar is open.
    marks = [(c.lower, c.observed, c.upper, limits.get((c.metric, c.subgroup))) for c in drawn]
    finite = [value for row in marks for value in row if value is not None and math.isfinite(value)]
    values = [value for value in finite if not (gated and value in first.ends)]
    axis = Axis.over(values, first.ends)
    intervals = [
        axis.interval(
            _label(claim, family),
            (f"{claim.n:,}", *_figures(claim)),
            (claim.lower, claim.observed, claim.upper),
            limits.get((claim.metric, claim.subgroup)),
            strong=claim.subgroup is None,
        )
        for claim in drawn
    ]
    meaning = f"The {first.quantity}, on {audit.population.covers(first.condition)}"
    meaning += ", and likewise for each class." if first.metric != family else "."
    return _Panel(family, meaning, axis, intervals, [c for c in claims if c not in drawn])


def _figures(claim: Claim) -> tuple[str, str, str]:
    return wording.observed_digits(claim), wording.lower_digits(claim), wording.upper_digits(claim)


def _label(claim: Claim, family: str) -> str:
    stem, suffix = split_suffix(claim.metric)
    rows = "all rows" if claim.subgroup is None else claim.subgroup
    rows = f"worst {claim.subgroup or 'subgroup'}" if suffix else rows
    return rows if stem == family else f"{stem.partition('@')[2]}: {rows}"


def _confusion(picture: Picture) -> dict[str, Any] | None:
    if not picture.confusion:
        return None
    cells = {(truth, guess): rows for truth, guess, rows in picture.confusion}
    labels = sorted({label for pair in cells for label in pair})
    rows = {truth: [cells.get((truth, guess), 0) for guess in labels] for truth in labels}
    return {"labels": labels, "rows": {truth: own for truth, own in rows.items() if sum(own) > 0}}
