"""The classifier that is used when none is given: a blend of a forest and boosted trees.

As in the default regressor, a trial on the last fifth of its rows weighs the two.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from pacbayes._learn import pace
from pacbayes._learn.staged import trees
from pacbayes._learn.sums import weighted_sum
from pacbayes._numerics.types import Floats

_MOST_BOOSTED_TREES = 3_000  # A round grows a tree for each class.
_BYTES = 200e6  # The most memory that a forest takes.
_POWERS = (1.0, 1.5, 2.0, 3.0)


def default_classifier(loss: str = "zero-one") -> "TreeBlendClassifier":
    """The default model for one of ``CertifiedClassifier``'s losses. It accepts NaN features."""
    return TreeBlendClassifier(budget=0.25 if loss == "brier" else 1.0)  # Brier takes ten stages.


class TreeBlendClassifier(ClassifierMixin, trees.TreeBlend):  # type: ignore[misc]
    """Probabilities are a weighted mean of those of ``members_``: a forest, boosted trees, or both.

    Each member's are first raised to its entry of ``powers_`` and scaled to sum to 1, since a
    forest is less sure than it should be. ``budget`` scales the limits on size and on boosting.
    """

    def __init__(
        self, budget: float = 1.0, random_state: int | None = None, n_jobs: int | None = None
    ) -> None:
        self.budget = budget
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features = self._matrix(X, reset=True)
        self.classes_, codes = np.unique(np.asarray(y), return_inverse=True)
        with trees.threads_for(features):
            with pace.part(0.5):
                members, powers, weights = self._trial(features, codes)
            used, self.members_ = np.flatnonzero(weights), []
            for place in used:
                with pace.part(0.5 / len(used)):
                    self.members_.append(self._grown(clone(members[place]), features, codes))
        self.powers_, self.weights_ = powers[used], weights[used]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        features = self._matrix(X, reset=False)
        with trees.threads_for(features):
            shares = [self._shares(member, features) for member in self.members_]
        return weighted_sum(self.weights_, map(_sharpened, shares, self.powers_))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def _trial(self, X: Floats, y: NDArray[np.intp]) -> tuple[list[Any], Floats, Floats]:
        classes, cut = len(self.classes_), len(y) * 4 // 5
        # Leaves of one class hold three rows or so.
        count, leaves = trees.forest_size(len(y), 3, classes, self.budget * _BYTES, (32, 100))
        forest = ExtraTreesClassifier(count, max_leaf_nodes=leaves, random_state=self.random_state)
        most = self.budget * min(trees.ROUNDS[-1], _MOST_BOOSTED_TREES / classes)
        rounds = tuple(count for count in trees.ROUNDS if count <= most)
        if len(y) < trees.LEAST_FOR_TRIAL or not rounds or np.ptp(y[:cut]) == 0:
            return [forest], np.ones(1), np.ones(1)

        def brier(shares: Floats) -> float:
            return float(np.sum((shares - np.equal.outer(y[cut:], range(classes))) ** 2))

        step = 0.1 / self.budget**0.5  # Fewer rounds take longer steps.
        booster = HistGradientBoostingClassifier(learning_rate=step, l2_regularization=1)
        trees.configured(booster, self.random_state)
        with pace.part(0.7):
            trees.boost(
                booster, X[:cut], y[:cut], lambda m: brier(self._shares(m, X[cut:])), rounds
            )
        votes = self._shares(self._grown(clone(forest), X[:cut], y[:cut]), X[cut:])
        power = min(_POWERS, key=lambda power: brier(_sharpened(votes, power)))
        parts = [_sharpened(votes, power), self._shares(booster, X[cut:])]
        weights = min(trees.weight_grid(2), key=lambda weights: brier(weighted_sum(weights, parts)))
        return [forest, booster], np.array([power, 1.0]), weights

    def _shares(self, member: Any, X: Floats) -> Floats:
        shares = np.zeros((len(X), len(self.classes_)))
        shares[:, member.classes_] = member.predict_proba(X)
        return shares


def _sharpened(shares: Floats, power: float) -> Floats:
    raised = shares**power
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))
