"""Finite populations of scores, or of predictions and targets, with the metrics that suit them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, softmax

import pacbayes as pb
from pacbayes._numerics import Floats, Ints
from validity import truths
from validity.laws import LAWS, SPIKES, UNIT, bernoulli

SIZE = 1200


@dataclass(frozen=True, eq=False)
class Population:
    """Rows that are all equally likely. ``X`` holds predictions of ``y``, or without it scores.

    ``losses`` says how badly each row came out, and ``options`` are the keywords of its audit.
    """

    name: str
    X: Any
    y: Any
    losses: Floats
    metrics: Mapping[str, truths.Truth]
    options: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of_scores(cls, name: str, scores: Floats) -> "Population":
        return cls(name, scores, None, 1 - scores, truths.SCORES, {"score_range": UNIT})

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def ranks(self) -> Ints:
        """Each row's place, from 0, in a rough order of the losses."""
        noise = np.random.default_rng(0).normal(0, np.std(self.losses), len(self))
        return np.argsort(np.argsort(self.losses + noise))

    @cached_property
    def tiers(self) -> Ints:
        """0 for the better half of the rows, 2 for the worst fifth, and else 1."""
        return np.digitize(self.ranks / len(self), [0.5, 0.8])

    @cached_property
    def subgroups(self) -> dict[str, Ints]:
        """Two columns of labels, each of which cuts across groups and strata.

        Like subgroups are hardest on the sides that split delta, and unlike ones on the others.
        """
        chance = np.random.default_rng(3).random((2, len(self)))
        unlike = chance[1] < np.where(self.losses > np.median(self.losses), 0.65, 0.4)
        return {"like": (2 * chance[0]).astype(int), "unlike": 1 * unlike}

    @cached_property
    def baseline(self) -> Any:
        """Another model's scores or predictions. For a quarter of the rows it has another row's."""
        rng, rows = np.random.default_rng(4), np.arange(len(self))
        return self.X[np.where(rng.random(len(self)) < 0.25, rng.permutation(rows), rows)]

    def truth(self, name: str, weights: Floats) -> float:
        """A metric under these weights, or its change from the baseline."""
        metric = self.metrics[stem := name.removesuffix("-change")]
        before = 0 if stem == name else metric(self.y, self.baseline, weights)
        return float(metric(self.y, self.X, weights) - before)

    def audit(self, rows: Ints, said: Any, **options: Any) -> pb.Audit:
        """Of these rows, whose scores or predictions are ``said``."""
        if self.y is None:
            return pb.audit_scores(said, **self.options, **options)
        return pb.audit(self.y[rows], said, **self.options, **options)


def _of_predictions(rng: np.random.Generator) -> tuple[Population, ...]:
    two, three = 1 * (rng.random(SIZE) < 0.35), rng.choice(3, SIZE, p=[0.5, 0.3, 0.2])
    chances = np.round(expit(rng.normal(2 * two - 1.2, 1.3)), 1).clip(0.03, 0.97)
    columns = softmax(1.0 * rng.integers(3, size=(SIZE, 3)) + 1.5 * np.eye(3)[three], axis=1)
    columns += 1e-9 * np.array([1, 0, -1])  # No ties.
    amounts = rng.uniform(1, 10, SIZE)
    guesses = (amounts + rng.standard_t(2, SIZE)).clip(1, 10)
    errors, limits = abs(guesses - amounts), {"y_range": (1, 10)}
    doubts = 1 - columns[np.arange(SIZE), three]
    return (
        Population("two classes", chances, two, abs(chances - two), truths.TWO_CLASSES),
        Population("three classes", columns, three, doubts, truths.THREE_CLASSES),
        Population("quantities", guesses, amounts, errors, truths.QUANTITIES, limits),
        Population("intervals", np.c_[guesses - 1, guesses + 2], amounts, errors, truths.INTERVALS),
    )


_rng = np.random.default_rng(0)
COINS, *_GRADED = (
    Population.of_scores(law.name, 1 - law.draw(_rng, SIZE))
    for law in (bernoulli(0.3), SPIKES, LAWS[-1])
)
TWO_CLASSES, THREE_CLASSES, QUANTITIES, INTERVALS = _of_predictions(_rng)
POPULATIONS = (COINS, *_GRADED, TWO_CLASSES, THREE_CLASSES, QUANTITIES, INTERVALS)
