"""All the checks, and what they must cover."""

from collections import defaultdict
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec

from pacbayes._metrics import METRICS
from pacbayes._results.evidence import KINDS
from validity.cells import supported
from validity.checks import Check

MODULES = (
    "formulas",
    "certifiers",
    "draws",
    "cells",
    "metrics",
    "calibration",
    "orders",
    "lists",
    "gates",
    "gaps",
    "learners",
    "networks",
    "commands",
    "fitting",
    "policies",
    "monitors",
    "finite",
    "smooth",
)
_HAS_TORCH = bool(find_spec("torch") and find_spec("safetensors"))
_MADE_BY_TORCH = ("draw", "recursive")


def by_subject(modules: Iterable[str] = MODULES) -> dict[str, list[Check]]:
    subjects = defaultdict(list)
    for name in modules:
        if name != "networks" or _HAS_TORCH:
            for check in import_module(f"validity.{name}").checks():
                subjects[check.subject].append(check)
    return dict(subjects)


def required() -> set[str]:
    """Each "cell: share, groups", each "metric: recall", and each method, as "sample: gaffke".

    Evidence that only earlier releases wrote is left out.
    """
    kinds = [kind for kind in KINDS if "_legacy" not in kind.__module__]
    kinds = [kind for kind in kinds if _HAS_TORCH or kind.kind not in _MADE_BY_TORCH]
    methods = {f"{kind.kind}: {method}" for kind in kinds for method in kind.METHODS}
    cells = {f"cell: {kind}, {design}" for kind, design in supported()}
    return methods | cells | {f"metric: {name}" for name in METRICS}


def uncovered(subjects: dict[str, list[Check]]) -> list[str]:
    covered = {name for own in subjects.values() for check in own for name in check.covers}
    return sorted(required() - covered)
