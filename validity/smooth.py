"""Functions of several means, on laws where the bootstrap fails, and on one where they are sharp.

A law lists its kinds of row: the target, the model's prediction, the baseline's, and the chance.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

import pacbayes as pb
from validity import truths
from validity.audits import each_side
from validity.checks import Check, simulated

_OF_TABLES = ("mcc", "kappa", "macro-f1", "weighted-f1")
_OF_NUMBERS = ("r2", "r2-change", "rmse-change", "wape-change")
_RATIOS = ("f1-change", "precision-change")

FEW_POSITIVES = [
    (0, 0, 0, 0.94),
    (1, 1, 1, 0.03),
    (1, 1, 0, 0.012),
    (1, 0, 1, 0.004),
    (0, 1, 0, 0.01),
    (0, 0, 1, 0.004),
]
# Most samples lack the last class, which the model never gets right.
RARE_CLASS = [(0, 0, 0, 0.5), (1, 1, 1, 0.4), (2, 2, 0, 0.09), (2, 1, 2, 0.007), (3, 0, 3, 0.003)]
RARE_ERROR = [(1, 1.1, 1.5, 0.497), (7, 6.9, 6.5, 0.497), (10, 1, 10, 0.003), (1, 1, 4, 0.003)]
# The model never predicts the second class, and all but never the third.
NEVER_PREDICTED = [(0, 0, 0, 0.8), (1, 0, 1, 0.19), (2, 2, 0, 0.005), (2, 0, 1, 0.005)]
# A value that most samples lack has nearly all the variance.
NEARLY_CONSTANT = [(5, 5.1, 5.2, 0.498), (5.1, 5, 5, 0.499), (10, 10, 5, 0.003)]
# Each class's F1 has a denominator of its own, whose errors add up.
TEN_CLASSES = [(y, (y + off) % 10, y, p) for y in range(10) for off, p in ((0, 0.07), (1, 0.03))]
ORDINARY = [
    (0, 0, 0, 0.5),
    (1, 1, 1, 0.25),
    (1, 1, 0, 0.05),
    (1, 0, 1, 0.03),
    (1, 0, 0, 0.04),
    (0, 1, 0, 0.05),
    (0, 0, 1, 0.04),
    (0, 1, 1, 0.04),
]


def checks() -> Iterator[Check]:
    changes = [f"{name}-change" for name in _OF_TABLES]
    for law, kinds, n, names in (
        ("few positives", FEW_POSITIVES, 200, (*_RATIOS, *_OF_TABLES)),
        ("a rare class", RARE_CLASS, 200, (*_OF_TABLES, "macro-f1-change")),
        ("a class that is never predicted", NEVER_PREDICTED, 200, _OF_TABLES),
        ("a rare large error", RARE_ERROR, 200, _OF_NUMBERS),
        ("nearly constant targets", NEARLY_CONSTANT, 200, _OF_NUMBERS),
        ("ten classes", TEN_CLASSES, 5000, ("macro-f1",)),
        ("many rows", ORDINARY, 5000, (*_RATIOS, *_OF_TABLES, *changes)),
    ):
        trial = partial(_trial, np.array(kinds), n, names)
        yield simulated("smooth functions of means", law, trial, runs=8, quick=4)


def broken(subject: str, fault: Callable[[], AbstractContextManager[Any]]) -> Check:
    """With a ``fault`` in the bound, on the law that has a rare large error."""

    def trial(rng: np.random.Generator, delta: float) -> Any:
        with fault():
            return _trial(np.array(RARE_ERROR), 200, _OF_NUMBERS, rng, delta)

    return simulated(subject, "a rare large error", trial, runs=10)


def _trial(kinds: Any, n: int, names: Sequence[str], rng: np.random.Generator, delta: float) -> Any:
    rows = kinds[rng.choice(len(kinds), n, p=kinds[:, 3]), :3]
    rows, options = (rows, {"y_range": (1, 10)}) if "r2" in names else (rows.astype(int), {})

    def truth(name: str, model: int = 1) -> float:
        if name.endswith("-change"):
            return truth(name.removesuffix("-change")) - truth(name.removesuffix("-change"), 2)
        given = kinds[:, 0], kinds[:, model]
        if name == "macro-f1":
            seen = np.unique(rows[:, [0, model]])
            return f1_score(*given, sample_weight=kinds[:, 3], labels=seen, average="macro")
        known = truths.QUANTITIES if options else truths.TWO_CLASSES
        return (truths.ANY_CLASSES.get(name) or known[name])(*given, kinds[:, 3])

    audit = partial(pb.audit, rows[:, 0], rows[:, 1], baseline=rows[:, 2], **options)
    misses = each_side(audit, {name: truth(name) for name in names}, delta)
    return {("", f"{name}, {side}"): missed for (name, side), missed in misses.items()}
