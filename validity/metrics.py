"""`audit`: both sides of every metric, subgroups, the joint table and the gate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import binom

import pacbayes as pb
from pacbayes._numerics.types import Bools, Floats, Ints
from pacbayes._results.audit.targets import Claim, split_suffix
from validity.audits import all_together, each_side, statuses
from validity.checks import Check, exact, simulated
from validity.laws import Law
from validity.populations import Design, Population, designs
from validity.truths import QUANTITIES, THREE_CLASSES, TWO_CLASSES, Truth

_POPULATION, _ROWS = 1200, 120
_PLAIN_ONLY = ("auc", "error@0.8")
_LOWER_IS_BETTER = ("brier",)


@dataclass(frozen=True, eq=False)
class Audited:
    """Predictions and targets, sampled by a design. ``by`` holds each row's subgroup."""

    population: Population
    design: Design
    metrics: dict[str, Truth]
    options: dict[str, Any] = field(default_factory=dict)
    by: Ints | None = None

    def audit(self, rng: np.random.Generator, delta: float) -> Callable[..., pb.Audit]:
        """`pb.audit` on a fresh sample."""
        rows, options = self.design.draw(rng, _ROWS if self.by is None else 2 * _ROWS)
        options |= self.options | ({} if self.by is None else {"by": self.by[rows]})
        y, said = self.population.y[rows], self.population.X[rows]
        return partial(pb.audit, y, said, delta=delta, **options)

    @cached_property
    def truths(self) -> dict[Any, float]:
        """By the metric's name, and for a subgroup by that and its label."""
        found: dict[Any, float] = {}
        for name, metric in self.metrics.items():
            truth = partial(metric, self.population.y, self.population.X)
            found[name] = float(truth(self.design.weights))
            if self.by is not None:
                parts = [truth(self.design.weights * (self.by == k)) for k in np.unique(self.by)]
                found |= {(name, str(k)): part for k, part in enumerate(parts)}
                found[f"{name}-worst"] = (max if name in _LOWER_IS_BETTER else min)(parts)
                found[f"{name}-gap"] = np.ptp(parts)
        return found

    def only(self, *names: str) -> "Audited":
        return replace(self, metrics={name: self.metrics[name] for name in names})


def _populations() -> tuple[Population, ...]:
    rng = np.random.default_rng(0)
    two, three = 1 * (rng.random(_POPULATION) < 0.35), rng.choice(3, _POPULATION, p=[0.5, 0.3, 0.2])
    chances = np.round(expit(rng.normal(2 * two - 1.2, 1.3)), 1).clip(0.03, 0.97)
    columns = softmax(1.0 * rng.integers(3, size=(_POPULATION, 3)) + 1.5 * np.eye(3)[three], axis=1)
    amounts = rng.uniform(1, 10, _POPULATION)
    return (
        Population("two classes", chances, two),
        Population("three classes", columns + 1e-9 * np.array([1, 0, -1]), three),  # No ties.
        Population("quantities", (amounts + rng.standard_t(2, _POPULATION)).clip(1, 10), amounts),
    )


def _on_designs(population: Population, losses: Floats, metrics: Any, **options: Any) -> Any:
    anywhere = {name: truth for name, truth in metrics.items() if name not in _PLAIN_ONLY}
    return {
        name: Audited(population, design, metrics if name == "rows" else anywhere, options)
        for name, design in designs(losses).items()
        if name != "strata"
    }


_TWO, _THREE, _AMOUNTS = _populations()
_BINARY = _on_designs(_TWO, abs(_TWO.X - _TWO.y), TWO_CLASSES)
_TERNARY = _on_designs(_THREE, 1 - _THREE.X[np.arange(_POPULATION), _THREE.y], THREE_CLASSES)
_NUMERIC = _on_designs(_AMOUNTS, abs(_AMOUNTS.X - _AMOUNTS.y), QUANTITIES, y_range=(1, 10))


def checks() -> Iterator[Check]:
    for name, case in _BINARY.items():
        yield _sides("audit of classes", case, 14 if name == "rows" else 2)
    yield _sides("audit of classes", _at_prevalence(_BINARY["rows"]), 3, "blend: buehler")
    yield _sides("audit of classes", _at_prevalence(_BINARY["groups"]), 2, "blend: union")
    yield from (_sides("audit of classes", _TERNARY[name], 2) for name in ("rows", "groups"))
    for name, case in _NUMERIC.items():
        yield _sides("audit of quantities", case, 12 if name == "rows" else 3)
    yield exact("audit of quantities", "two errors, with a tie at the quantile", _tied_errors)
    for law, classes in _RANKINGS.items():
        trial = partial(_ranked, *classes)
        yield simulated("audit of classes", law, trial, 3, ["auc: reweighting"])
    yield from _subgroups()
    for name in ("rows", "groups"):
        case = _BINARY[name].only("recall", "precision", "accuracy")
        for subject, trial in (("met", _met), ("refuted", _refuted)):
            runs = 21 if name == "rows" else 3
            yield simulated(f"audit, a gate that is {subject}", name, partial(trial, case), runs)


def _sides(subject: str, case: Audited, runs: int, *covers: str) -> Check:
    def trial(rng: np.random.Generator, delta: float) -> dict[str, Bools]:
        return each_side(case.audit(rng, delta), case.truths)

    law = f"{case.population.name}, {case.design.name}"
    metrics = [f"metric: {name.partition('@')[0]}" for name in case.metrics]
    return simulated(subject, law, trial, runs, [*covers, *metrics])


def _at_prevalence(case: Audited, prevalence: float = 0.1) -> Audited:
    """The sample has far more positives than new rows will."""
    design, y = case.design, case.population.y
    shares = np.array([1 - prevalence, prevalence]) / np.bincount(y, design.weights)
    design = Design(f"{design.name} at a prevalence", design.weights * shares[y], design.draw)
    return replace(case, design=design, options={"prevalence": prevalence})


def _subgroups() -> Iterator[Check]:
    """Like subgroups are hardest on the sides that split delta, and unlike ones on the others."""
    thrice = np.tile(np.arange(_POPULATION), 3)
    copies = Population("three like subgroups", _TWO.X[thrice], _TWO.y[thrice])
    like = _on_designs(copies, abs(copies.X - copies.y), TWO_CLASSES)
    chance, wrong = np.random.default_rng(1).random(_POPULATION), abs(_TWO.X - _TWO.y) > 0.5
    unlike = 1 * (chance < np.where(wrong, 0.75, 0.4))
    for law, case, by, runs in (
        ("three like subgroups", like["rows"], np.arange(len(thrice)) // _POPULATION, 4),
        ("two unlike subgroups", _BINARY["rows"], unlike, 20),
        ("two unlike subgroups, groups", _BINARY["groups"], unlike, 2),
    ):
        case = replace(case.only("recall", "f1", "brier"), by=by)
        yield simulated("audit of subgroups", law, partial(_worst_and_gap, case), runs)
        yield simulated("audit, the joint table", law, partial(_joint, case), runs=2, delta=0.1)


def _worst_and_gap(case: Audited, rng: np.random.Generator, delta: float) -> dict[str, Bools]:
    names = [name for name in case.truths if isinstance(name, str) and split_suffix(name)[1]]
    return each_side(case.audit(rng, delta), {name: case.truths[name] for name in names})


def _joint(case: Audited, rng: np.random.Generator, delta: float) -> Bools:
    def truth(claim: Claim) -> float:
        return case.truths[(claim.metric, claim.subgroup) if claim.subgroup else claim.metric]

    return all_together(case.audit(rng, delta)(metrics=list(case.metrics)), truth)


def _met(case: Audited, rng: np.random.Generator, delta: float) -> Bools:
    """The model only just breaks one requirement, and easily meets another."""
    audit = case.audit(rng, delta)(require=[f"recall>={case.truths['recall'] + 1e-9}", "f1>=0.01"])
    misses = (statuses(audit) == "met").all(axis=1)
    misses[0] |= audit.passed
    return misses


def _refuted(case: Audited, rng: np.random.Generator, delta: float) -> Bools:
    """The model only just meets each requirement but the last, which so few rows cannot prove."""
    wanted = [f"{name}>={truth - 1e-9}" for name, truth in case.truths.items()]
    found = statuses(case.audit(rng, delta)(require=[*wanted, "recall>=0.9999"]))
    return (found[:, :-1] == "refuted").any(axis=1) | (found[:, -1] == "met")


def _tied_errors(delta: float, n: int = 24) -> Iterator[tuple[float, dict[str, Bools]]]:
    """Errors of 1 and 2. The chance of a 2 is on whichever side of 1/4 is harder for the bound."""
    for large in range(n + 1):
        audit = partial(pb.audit, np.zeros(n), 1.0 + (np.arange(n) < large), delta=delta)
        for side, truth, chance in (("lower", 1, 0.25 - 1e-9), ("upper", 2, 0.25 + 1e-9)):
            claim, found = f"error, {side}", each_side(audit, {"error@0.75": truth})
            yield binom.pmf(large, n, chance), {claim: found[claim]}


# The scores of the positives and their number, then those of the negatives.
_RANKINGS = {
    name: (Law.of("", positives), hits, Law.of("", negatives), others)
    for name, (positives, hits, negatives, others) in {
        "a few positives score lowest": ({0: 0.06, 2: 0.94}, 40, {1: 1}, 200),
        "both classes have rare strays": ({0: 0.03, 2: 0.97}, 70, {1: 0.97, 3: 0.03}, 70),
        "two tied scores": ({0: 0.3, 1: 0.7}, 60, {0: 0.8, 1: 0.2}, 100),
        "eight positives": ({1: 0.3, 3: 0.3, 5: 0.4}, 8, {0: 0.5, 2: 0.3, 4: 0.2}, 300),
        "one class surrounds the other": ({0: 0.45, 2: 0.55}, 50, {1: 1}, 10),
    }.items()
}


def _ranked(
    positive: Law, hits: int, negative: Law, others: int, rng: np.random.Generator, delta: float
) -> dict[str, Bools]:
    wins = (1 + np.sign(positive.values[:, None] - negative.values)) / 2
    scores = np.concatenate([positive.draw(rng, hits), negative.draw(rng, others)])
    audit = partial(pb.audit, np.repeat([1, 0], [hits, others]), scores, delta=delta)
    return each_side(audit, {"auc": positive.chances @ wins @ negative.chances})
