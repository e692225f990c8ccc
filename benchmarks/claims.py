"""The speed of an audit and of groups, each beside what it replaces."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics as sk

import pacbayes as pb
from benchmarks.speed import Result, ratio
from pacbayes._numerics import Floats, Ints

_OF_CLASSES = ("accuracy", "balanced_accuracy", "recall", "precision", "f1")
_OF_SCORES = {"auc": sk.roc_auc_score, "brier": sk.brier_score_loss, "log-loss": sk.log_loss}


def audit() -> Iterator[Result]:
    rng, n = np.random.default_rng(0), 10**6
    truth, by = 1 * (rng.random(n) < 0.2), rng.integers(0, 10, n)
    chance = 1 / (1 + np.exp(2.5 - 2 * truth - 1.5 * rng.normal(size=n)))

    def point_values() -> None:
        for subgroup in range(10):
            y, p = truth[by == subgroup], chance[by == subgroup]
            for name in _OF_CLASSES:
                getattr(sk, f"{name}_score")(y, p >= 0.5)
            for score in _OF_SCORES.values():
                score(y, p)

    def ours() -> None:
        pb.audit(truth, chance, metrics=[*_OF_CLASSES, *_OF_SCORES], by=by, threshold=0.5)

    work = "`audit`, 8 metrics over 10 subgroups of 1e6 rows"
    yield Result(work, "scikit-learn's point values", ratio(ours, point_values, 3), 3)


def subgroups() -> Iterator[Result]:
    rng, n = np.random.default_rng(0), 20_000
    truth, grades = 1 * (rng.random(n) < 0.3), rng.beta(4, 3, n)
    chance = expit(3 * truth - 2 + 1.5 * rng.normal(size=n))
    graded = partial(pb.audit_scores, grades, score_range=(0, 1))
    for kind, default in {
        "probabilities": partial(pb.audit, truth, chance),
        "classes": partial(pb.audit, truth, 1 * (chance >= 0.5)),
        "graded scores": graded,
        "graded scores in groups": partial(graded, groups=np.arange(n) // 4),
    }.items():
        many, few = (partial(default, by=rng.integers(0, count, n)) for count in (200, 20))
        work = f"`audit`, 20,000 {kind}, 200 subgroups"
        yield Result(work, "the same in 20 subgroups", ratio(many, few, 3), 12)


def resampling() -> Iterator[Result]:
    """The bootstrap computes the default metrics with scikit-learn, and is timed on a few turns."""
    for n, count, turns in ((1000, 1, 20), (5000, 2, 10), (20_000, 20, 2), (20_000, 200, 1)):
        rng = np.random.default_rng(0)
        truth, by = 1 * (rng.random(n) < 0.3), rng.integers(0, count, n)
        chance = expit(3 * truth - 2 + 1.5 * rng.normal(size=n))
        ours = partial(pb.audit, truth, chance, by=by if count > 1 else None)
        found = ratio(ours, partial(_bootstrap, truth, chance, by, turns), 2) * turns / 200
        work = f"a default `audit`, {n:,} rows" + f" in {count} subgroups" * (count > 1)
        yield Result(work, f"200 resamples of the same metrics, timed on {turns}", found, 1)


def _bootstrap(truth: Ints, chance: Floats, by: Ints, turns: int) -> None:
    rng = np.random.default_rng(0)
    for rows in rng.integers(len(by), size=(turns, len(by))):
        for own in [rows, *(rows[by[rows] == label] for label in np.unique(by) if by.any())]:
            y, p = truth[own], chance[own]
            sk.confusion_matrix(y, p >= 0.5)  # It gives every metric of the classes.
            sk.roc_auc_score(y, p), sk.brier_score_loss(y, p)


def baseline() -> Iterator[Result]:
    for n in (5000, 10**6):
        rng = np.random.default_rng(0)
        truth, shared = 1 * (rng.random(n) < 0.4), rng.normal(size=n)
        new, old = expit(3 * truth - 1.5 + shared + rng.normal(0, 0.4, (2, n)))
        alone = partial(pb.audit, truth, new)
        found = ratio(partial(alone, baseline=old), alone, 3)
        yield Result(f"`audit` with a baseline, {n:,} rows", "the same without", found, 2.5)


def groups() -> Iterator[Result]:
    rng, n = np.random.default_rng(0), 3 * 10**6
    losses, numbers = rng.beta(2, 18, n), rng.permutation(n) // 3
    kinds = {
        "numbered": numbers,
        "with long ids": rng.integers(0, 2**62, n // 3)[numbers],
        "named": np.array([f"user{number}" for number in range(n // 3)], dtype=object)[numbers],
    }
    for kind, labels in kinds.items():
        found = ratio(
            lambda labels=labels: pb.certify(losses, loss_range=(0, 1), groups=labels),
            lambda labels=labels: pd.Series(losses).groupby(labels, sort=False).mean(),
            3,
        )
        yield Result(f"`certify`, 3e6 rows in 1e6 groups, {kind}", "pandas' grouped mean", found, 3)


CASES = {case.__name__: case for case in (audit, subgroups, resampling, baseline, groups)}
