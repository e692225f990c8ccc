"""`audit` on laws that are hard for one method: the gate, like subgroups, quantiles and AUC."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.stats import binom

import pacbayes as pb
from pacbayes._numerics import Bools
from validity.audits import Audited, all_together, each_side, statuses
from validity.cells import by_subgroup
from validity.checks import Check, exact, simulated
from validity.designs import design_named
from validity.laws import Law
from validity.populations import COINS, QUANTITIES, THREE_CLASSES, TWO_CLASSES

# The scores of the positives and their number, then those of the negatives.
_RANKINGS = {
    "a few positives score lowest": ({0: 0.06, 2: 0.94}, 40, {1: 1}, 200),
    "both classes have rare strays": ({0: 0.03, 2: 0.97}, 70, {1: 0.97, 3: 0.03}, 70),
    "two tied scores": ({0: 0.3, 1: 0.7}, 60, {0: 0.8, 1: 0.2}, 100),
    "eight positives": ({1: 0.3, 3: 0.3, 5: 0.4}, 8, {0: 0.5, 2: 0.3, 4: 0.2}, 300),
    "one class surrounds the other": ({0: 0.45, 2: 0.55}, 50, {1: 1}, 10),
}


def checks() -> Iterator[Check]:
    yield exact("audit, a quantile", "two errors, with a tie at the quantile", _tied_errors)
    for law, classes in _RANKINGS.items():
        yield simulated("audit, AUC", law, partial(_ranked, *classes), runs=3)
    for name, runs in (("rows", 21), ("groups", 3)):
        case = Audited(
            TWO_CLASSES, design_named(TWO_CLASSES, name), ["recall", "precision", "accuracy"]
        )
        yield simulated("audit, a gate that is met", name, partial(_met, case), runs)
        yield simulated("audit, a gate that is refuted", name, partial(_refuted, case), runs // 2)
        for column in TWO_CLASSES.subgroups:
            trial = partial(by_subgroup, replace(case, metrics=["recall", "f1"], by=[column]))
            law = f"{column} subgroups, {name}"
            yield simulated("audit by one column", law, trial, runs // 3, quick=1)
    for population, metrics in (
        (COINS, ["score"]),
        (TWO_CLASSES, ["accuracy", "balanced-accuracy", "recall", "precision", "f1"]),
        (THREE_CLASSES, ["balanced-accuracy", "f1@2"]),
        (QUANTITIES, ["mae"]),
    ):
        case = Audited(population, design_named(population, "rows"), metrics, ["unlike"])
        yield simulated("audit, missing worst", population.name, partial(_with_gaps, case), runs=2)


def _met(case: Audited, rng: np.random.Generator, delta: float) -> Bools:
    """The model only just breaks one requirement, and easily meets another."""
    require = [f"recall>={case.truths['recall', None] + 1e-9}", "f1>=0.01"]
    return (statuses(case.sample(rng), require, delta) == "met").all(axis=1)


def _refuted(case: Audited, rng: np.random.Generator, delta: float) -> Bools:
    """The model only just meets each requirement."""
    require = [f"{name}>={truth - 1e-9}" for (name, _), truth in case.truths.items()]
    return (statuses(case.sample(rng), require, delta) == "refuted").any(axis=1)


def _with_gaps(case: Audited, rng: np.random.Generator, delta: float) -> Bools:
    """Predictions are missing where the rows came out worst, and the truth is that without gaps."""
    population = case.population
    said = 1.0 * population.X
    said[population.ranks >= 0.97 * len(population)] = np.nan
    audit = replace(case, population=replace(population, X=said)).sample(rng)
    return all_together(audit, case.truths, delta, metrics=case.metrics, missing="worst")


def _tied_errors(delta: float, n: int = 24) -> Iterator[tuple[float, Any]]:
    """Errors of 1 and 2. The chance of a 2 is on whichever side of 1/5 is harder for the bound."""
    for large in range(n + 1):
        audit = partial(pb.audit, np.zeros(n), 1.0 + (np.arange(n) < large))
        for side, truth, chance in (("lower", 1, 0.2 - 1e-9), ("upper", 2, 0.2 + 1e-9)):
            misses = each_side(audit, {"error@0.8": truth}, delta)["error@0.8", side]
            yield binom.pmf(large, n, chance), {side: misses}


def _ranked(
    positives: Any, hits: int, negatives: Any, others: int, rng: np.random.Generator, delta: float
) -> Any:
    positive, negative = (
        Law.of("", {score / 5: chance for score, chance in law.items()})
        for law in (positives, negatives)
    )
    wins = (1 + np.sign(positive.values[:, None] - negative.values)) / 2
    scores = np.concatenate([positive.draw(rng, hits), negative.draw(rng, others)])
    audit = partial(pb.audit, np.repeat([1, 0], [hits, others]), scores)
    return each_side(audit, {"auc": positive.chances @ wins @ negative.chances}, delta)
