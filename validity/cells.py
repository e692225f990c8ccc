"""Checks of every cell of the package's table `SUPPORTED`, through the public functions."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pacbayes._claims.supported import SUPPORTED, Unsupported, kind_of
from pacbayes._metrics import metric_named
from validity import certifiers, gates, ranks, thresholds
from validity.audits import Audited, all_together, each_side
from validity.checks import Check, simulated
from validity.designs import DESIGNS
from validity.populations import POPULATIONS

# The checks, given a design's name, of whatever is no audit of a metric.
OTHER_KINDS: dict[str, Callable[[str], Iterator[Check]]] = {
    "mean": certifiers.under_design,
    "threshold": thresholds.under_design,
    "ranks": ranks.under_design,
    "wins": gates.wins_under_design,
}
# The methods of evidence that a cell's checks must come to use.
_METHODS = {
    ("mean", "weights"): ["weighted: gaffke"],
    ("mean", "strata"): ["strata: stratified"],
    ("mean", "judge"): ["assisted: assisted"],
    ("share", "prevalence"): ["blend: buehler"],
    ("share", "weighted prevalence"): ["blend: union"],
    ("smooth", "rows"): ["smooth: expansion", "smooth: nine-cells"],
    ("calibration", "rows"): ["calibration: sign-patterns"],
    ("auc", "rows"): ["auc: reweighting", "averaged: equal-shares"],
    ("auc", "groups"): ["grouped-auc: blocks"],
    ("auc-change", "rows"): ["paired-auc: paired-reweighting"],
    ("roc", "rows"): ["recall-at-rate: ranks", "ks: ranks"],
    ("average-precision", "rows"): ["average-precision: ranks"],
}


def supported() -> list[tuple[str, str]]:
    """The kind of claim and the design of each cell that has a method."""
    return [cell for cell, method in SUPPORTED.items() if not isinstance(method, Unsupported)]


def checks() -> Iterator[Check]:
    for kind, design in supported():
        if design in DESIGNS:
            others = OTHER_KINDS[kind](design) if kind in OTHER_KINDS else ()
            for check in (*_audits(kind, design), *others):
                yield replace(check, covers=[*check.covers, f"cell: {kind}, {design}"])


def _audits(kind: str, design: str) -> Iterator[Check]:
    """Each of the kind's metrics on all rows, and the last of them by subgroup too."""
    subject, cases = f"audit: {kind}, {design}", []
    for population in POPULATIONS:
        metrics = [name for name in population.metrics if _kind_of(name) == kind]
        changes = [
            f"{name}-change" for name in population.metrics if _kind_of(name, "change") == kind
        ]
        if kind == "smooth":  # They are slow, and `smooth` checks each formula on plain rows.
            changes = changes[-1:] + changes[1:2] * (design == "rows")
        metrics = [*changes[: 1 if kind in ("mean", "share") else None], *metrics]
        samplings = DESIGNS[design](population) if metrics else ()
        cases += [Audited(population, one, metrics) for one in samplings if "audit" in one.jobs]
    for case in cases:
        law = f"{case.population.name}, {case.design.name}"
        named = [name.partition("@")[0] for name in case.metrics if name in case.population.metrics]
        named = [name for name in named if name != "score"]
        covers = [*_METHODS.get((kind, design), ()), *(f"metric: {name}" for name in named)]
        peers = [other for other in cases if other.metrics == case.metrics]
        few = -(-4 // len(peers))
        # Plain rows are quick and their bounds sharp, so there many runs show a small fault.
        runs = 20 // len(peers) if design == "rows" else few
        yield simulated(subject, law, partial(_sides, case), runs, covers, quick=few)
        if case.population is peers[0].population:
            split = replace(case, metrics=case.metrics[-1:], by=list(case.population.subgroups))
            trial, runs = partial(by_subgroup, split), -(-3 // len(cases))
            quick = 2 if case is cases[0] else 0
            yield simulated(f"{subject}, by two columns", law, trial, runs, quick=quick)


def _kind_of(name: str, contrast: str = "") -> str:
    if name == "score":
        return "mean"
    return kind_of(metric_named(name, positive=1, y_range=(0, 1)), contrast)


def _sides(case: Audited, rng: np.random.Generator, delta: float) -> Any:
    truths = {name: case.truths[name, None] for name in case.metrics}
    return each_side(case.sample(rng), truths, delta)


def by_subgroup(case: Audited, rng: np.random.Generator, delta: float) -> Any:
    """The worst and the gap as a gate bounds them, and the table whose claims hold together."""
    audit, ends = case.sample(rng), ("-worst", "-gap")
    truths = {name + end: case.truths[name + end, None] for name in case.metrics for end in ends}
    misses = {
        ("", f"{name}, {side}"): x for (name, side), x in each_side(audit, truths, delta).items()
    }
    named = [name + end for name in case.metrics for end in ("", "-gap")]
    return misses | {("", "table"): all_together(audit, case.truths, delta, metrics=named)}
