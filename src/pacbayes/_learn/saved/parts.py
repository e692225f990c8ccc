"""The pieces from which a saved predictor is composed.

Each is plain data with a ``predict`` that gives a number for each row or, for a classifier, a row
of class shares. Their fields and their arithmetic are the stored format, and must stay as they
are. The fitted estimators share the two sums here, and so give the same bits.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, softmax

from pacbayes._learn.saved.trees import Trees
from pacbayes._learn.table.encoding import Encoding
from pacbayes._numerics.types import Floats

_BLOCK = 512  # Columns that stay in cache while they are sorted.


def weighted_sum(weights: Floats, parts: Iterable[Floats]) -> Floats:
    """Added in order, so that a row's result does not depend on the rows beside it."""
    return np.asarray(sum(weight * part for weight, part in zip(weights, parts, strict=True)))


def mean_and_quantile(votes: Floats, level: float) -> list[Floats]:
    """Of each column of trees' predictions. Sorting gives NumPy's quantile several times faster."""
    place = (len(votes) - 1) * level
    around, pairs = [math.floor(place), math.ceil(place)], np.empty((votes.shape[1], 2))
    for start in range(0, len(pairs), _BLOCK):
        block = votes[:, start : start + _BLOCK].T.copy()
        block.sort()
        pairs[start : start + _BLOCK] = block[:, around]
    return [np.asarray(sum(votes) / len(votes)), np.quantile(pairs, place % 1, axis=1)]


class Predictor(Protocol):
    def predict(self, X: Any) -> Floats:
        """For a table or, inside an `Encoded`, for a matrix."""


@dataclass(frozen=True, eq=False)
class Encoded:
    encoding: Encoding
    part: Predictor

    def predict(self, X: pl.DataFrame) -> Floats:
        return self.part.predict(self.encoding.features(X))


@dataclass(frozen=True, eq=False)
class Constant:
    value: Floats

    def predict(self, X: Any) -> Floats:
        return np.broadcast_to(self.value, (len(X), *self.value.shape))


@dataclass(frozen=True, eq=False)
class Sum:
    weights: Floats
    parts: tuple[Predictor, ...]
    offset: float = 0.0
    scale: float = 1.0

    def predict(self, X: Any) -> Floats:
        total = weighted_sum(self.weights, (part.predict(X) for part in self.parts))
        return self.offset + self.scale * total


@dataclass(frozen=True, eq=False)
class Clipped:
    part: Predictor
    low: float
    high: float

    def predict(self, X: Any) -> Floats:
        return np.clip(self.part.predict(X), self.low, self.high)


@dataclass(frozen=True, eq=False)
class ForestShares:
    """The mean of the trees' class shares."""

    trees: Trees

    def predict(self, X: Floats) -> Floats:
        return np.asarray(sum(self.trees.outputs(X)) / self.trees.count)


@dataclass(frozen=True, eq=False)
class ForestValue:
    """A weighted sum of the mean of the trees' predictions and of their ``level``-quantile."""

    trees: Trees
    level: float
    weights: Floats

    def predict(self, X: Floats) -> Floats:
        values = np.empty((self.trees.count, len(X)))
        for row, output in zip(values, self.trees.outputs(X), strict=True):
            row[:] = output[:, 0]
        return weighted_sum(self.weights, mean_and_quantile(values, self.level))


@dataclass(frozen=True, eq=False)
class Boosted:
    """Scores that begin at ``start``, to which the trees add in turn. One score comes flat."""

    trees: Trees
    start: Floats

    def predict(self, X: Floats) -> Floats:
        scores = np.repeat(self.start[:, None], len(X), axis=1)
        for number, output in enumerate(self.trees.outputs(X)):
            scores[number % len(scores)] += output[:, 0]
        return scores[0] if len(scores) == 1 else scores.T


@dataclass(frozen=True, eq=False)
class Softmax:
    """Class shares from a score for each class, or from the log odds of the second of two."""

    part: Predictor

    def predict(self, X: Floats) -> Floats:
        scores = self.part.predict(X)
        if scores.ndim == 1:
            return np.column_stack([1 - expit(scores), expit(scores)])
        return np.asarray(softmax(scores, axis=1))


@dataclass(frozen=True, eq=False)
class Sharpened:
    """Shares of the classes at ``columns`` of ``width``, raised to a power and scaled to sum 1."""

    part: Predictor
    columns: NDArray[np.intp]
    width: int
    power: float

    def predict(self, X: Floats) -> Floats:
        raised = np.zeros((len(X), self.width))
        raised[:, self.columns] = self.part.predict(X) ** self.power
        return np.asarray(raised / raised.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Cutoff:
    """Of two classes, that in ``column`` is predicted where its share is at least ``threshold``."""

    column: int
    threshold: float

    def columns(self, shares: Floats) -> NDArray[np.intp]:
        return np.where(shares[:, self.column] >= self.threshold, self.column, 1 - self.column)
