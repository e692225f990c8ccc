"""Metrics of the scores' order, on laws where the bootstrap is too sure."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax

import pacbayes as pb
from pacbayes._numerics import Floats, Ints
from validity.audits import each_side
from validity.checks import Check, simulated
from validity.truths import THREE_CLASSES, TWO_CLASSES

_CURVES = ("ks", "recall@fpr=0.2", "average-precision")
_BELL = ndtri((np.arange(500) + 0.5) / 500)
_HEAVY = 20

# From the observations' sizes, each row's observation and the options that declare the design.
_Design = Callable[[Ints], tuple[Ints, dict[str, Any]]]


def checks() -> Iterator[Check]:
    # Each law has the scores of equally likely positives and negatives, and the positives' share.
    for law, classes in {
        "few positives": (_BELL + 1.5, _BELL, 0.06),
        "a few negatives score highest": (_BELL + 3, np.where(_BELL > 2.4, 9, _BELL), 0.3),
        "a few positives score lowest": (np.where(_BELL < -2, -9, _BELL + 4), _BELL, 0.3),
        "a weak scorer": (_BELL + 0.1, _BELL, 0.5),
        "a tie at the threshold": (np.round(_BELL + 1), np.round(_BELL * 0.59), 0.4),
    }.items():
        yield simulated("audit, a scorer's curves", law, partial(_curves, *classes), runs=3)
    for law, sizes in {"40 positives": (40, 300), "400 of each class": (400, 400)}.items():
        trial = partial(_rarely_worse, *sizes)
        yield simulated("audit, a change in AUC", f"a rare large loss, {law}", trial, runs=4)
    for law, strays in {"shared scores": 0.0, "shared scores and rare bad groups": 0.02}.items():
        yield simulated("audit, AUC of groups", law, partial(_grouped, strays), runs=4)
    for law, design in {"a rare heavy row": _weighted, "a rare large group": _sized}.items():
        trial = partial(_all_the_errors, design)
        yield simulated("audit, AUC of groups", f"{law} holds all the errors", trial, runs=8)
    yield simulated("audit, AUC of many classes", "a rare class", _rare_class, runs=8)


def wrong_methods() -> Iterator[Check]:
    """Each leaves out one thing that a bound on ranks must allow for."""
    for subject, design in {
        "ranks a group's rows as independent": lambda sizes: (_sized(sizes)[0], {}),
        "ranks rows without their weights": lambda sizes: (_weighted(sizes)[0], {}),
    }.items():
        yield simulated(subject, "rare errors", partial(_all_the_errors, design), runs=12)


def _curves(
    positives: Floats, negatives: Floats, share: float, rng: np.random.Generator, delta: float
) -> Any:
    y, scores = np.repeat([1, 0], len(_BELL)), np.append(positives, negatives)
    chances = np.where(y, share, 1 - share) / len(_BELL)
    # With the same whole weight on every negative, the rates are exact at 0.2.
    truths = {
        name: TWO_CLASSES[name](y, scores, np.where(y, share / (1 - share), 1)) for name in _CURVES
    }
    rows = rng.choice(len(y), 300, p=chances)
    return each_side(partial(pb.audit, y[rows], scores[rows]), truths, delta)


def _rarely_worse(m: int, n: int, rng: np.random.Generator, delta: float) -> Any:
    """The new model is a little better, but it puts a few of the clearest positives last."""
    y, old = np.repeat([1, 0], len(_BELL)), np.append(_BELL + 1.5, _BELL)
    new = np.where(y * old > 3.3, -9, old + 0.1 * y)
    truth = TWO_CLASSES["auc"](y, new, None) - TWO_CLASSES["auc"](y, old, None)
    rows = np.append(
        rng.integers(len(_BELL), size=m), len(_BELL) + rng.integers(len(_BELL), size=n)
    )
    audit = partial(pb.audit, y[rows], new[rows], baseline=old[rows])
    return each_side(audit, {"auc-change": truth}, delta)


def _grouped(strays: float, rng: np.random.Generator, delta: float) -> Any:
    """A group's rows share most of their score, so its own pairs are nearly always in order."""
    groups, y = np.repeat(np.arange(len(_BELL)), 6), np.tile([1, 1, 0, 0, 0, 0], len(_BELL))
    bad = groups < strays * len(_BELL)
    y = np.where(bad, 1, y)
    scores = np.where(bad, -9, _BELL[groups] + 0.5 * y)
    rows = (6 * rng.integers(len(_BELL), size=(150, 1)) + np.arange(6)).ravel()
    audit = partial(pb.audit, y[rows], scores[rows], groups=np.arange(len(rows)) // 6)
    return each_side(audit, {"auc": TWO_CLASSES["auc"](y, scores, None)}, delta)


def _all_the_errors(design: _Design, rng: np.random.Generator, delta: float) -> Any:
    """One observation in 400 is a positive that scores last, and counts for `_HEAVY` others."""
    kinds = rng.choice(3, 400, p=[0.5, 0.4975, 0.0025])
    rows, options = design(np.array([1, 1, _HEAVY])[kinds])
    y, scores = np.array([[0, 1, 1], [0.4, 0.6, 0.1]])[:, kinds[rows]]
    truth = 0.4975 / (0.4975 + 0.0025 * _HEAVY)
    return each_side(partial(pb.audit, y, scores, **options), {"auc": truth}, delta)


def _weighted(sizes: Ints) -> tuple[Ints, dict[str, Any]]:
    return np.arange(len(sizes)), {"weights": sizes, "max_weight": _HEAVY}


def _sized(sizes: Ints) -> tuple[Ints, dict[str, Any]]:
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return groups, {"groups": groups, "max_group_size": _HEAVY}


def _rare_class(rng: np.random.Generator, delta: float) -> Any:
    y, noise = np.repeat([0, 1, 2], [600, 370, 30]), np.random.default_rng(0).normal(size=(1000, 3))
    chances, rows = softmax(noise + 1.5 * np.eye(3)[y], axis=1), rng.integers(1000, size=300)
    truth = THREE_CLASSES["auc"](y, chances, None)
    return each_side(partial(pb.audit, y[rows], chances[rows]), {"auc": truth}, delta)
