"""The speed of an audit and of groups, each beside what it replaces."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics as sk

import pacbayes as pb
from benchmarks.speed import Result, ratio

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


CASES = {"audit": audit, "baseline": baseline, "groups": groups}
