"""The pieces from which a saved predictor is composed, and the trees inside them.

Each is plain data with a ``predict`` that gives a number for each row or, for a classifier, a row
of class shares. Their fields and their arithmetic are the stored format, and must stay as they
are. The fitted estimators share the two sums here, and so give the same bits. Trees are a few flat
arrays, a tenth of the size of scikit-learn's own.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, softmax

from pacbayes._learn.table.encoding import Encoding
from pacbayes._numerics import Bools, Floats

Positions = NDArray[np.intp]
Columns = NDArray[np.floating[Any]]
Narrow = NDArray[np.unsignedinteger[Any]]

# Pairs of a tree and a row that descend together. With fewer, threads queue for Python's lock
# between NumPy's calls; with more, the arrays leave the cache.
_WALKS, _FEWEST_TREES = 80_000, 32
_SMALL_TREE, _MANY_ROWS = 128, 2048  # So few nodes compare so many rows as whole columns.
_STEPS = 4  # Levels to descend before looking for the walks that have ended.


@dataclass(frozen=True, eq=False)
class Nodes:
    """One tree, with its root first. ``children`` has two columns, which are negative at a leaf."""

    children: NDArray[np.integer[Any]]
    features: NDArray[np.integer[Any]]
    thresholds: NDArray[np.floating[Any]]
    values: Floats


class _Walker:
    """Takes rows down `Trees`, many at a time. A leaf leads to itself, so a walk needs no branch.

    Looking up is what takes time, so a node is one word. From the top, it holds the left child,
    the complement of its threshold's rank, and the feature. Adding the rank of a greater value
    carries into the child, and so turns right.
    """

    def __init__(self, trees: "Trees") -> None:
        size, splits = len(trees.splits), np.flatnonzero(trees.splits)
        self.trees, self.low = trees, int(trees.features.max(initial=0)).bit_length()
        by_bits = trees.thresholds.dtype == np.float32 and size << self.low < 2**31
        self.cuts = None if by_bits else np.unique(trees.thresholds)
        self.high = self.low + (32 if self.cuts is None else len(self.cuts).bit_length())
        self.words = np.arange(size) << self.high
        right = (trees.count + 2 * np.arange(len(splits)) + 1) << self.high
        self.words[splits] = right - self.ranks(trees.thresholds) - 2**self.low + trees.features
        self.leaves = np.zeros(size, dtype=trees.leaves.dtype)
        self.leaves[~trees.splits] = trees.leaves

    def ranks(self, values: Columns) -> NDArray[np.int64]:
        """Whole numbers that compare with the thresholds' as the values do, in their place."""
        if self.cuts is not None:
            return np.searchsorted(self.cuts, values) << self.low
        bits = values.view(np.int32)  # A sign and a magnitude, which need no search.
        return (np.where(bits < 0, -(bits & 0x7FFFFFFF), bits).astype(np.int64) + 2**31) << self.low

    def descend(self, roots: Positions, ranks: NDArray[np.int64]) -> Narrow:
        """For each of these trees and each row of `ranks`, the place of its leaf's value."""
        nodes = roots.repeat(len(ranks))
        starts = np.tile(np.arange(len(ranks)) * ranks.shape[1], len(roots))
        walks, reached = np.arange(len(nodes)), np.empty_like(nodes)
        steps = (len(self.words) // (2 * self.trees.count)).bit_length()  # Down a balanced tree.
        while len(walks):
            for _ in range(steps):
                nodes = self.words.take(nodes, mode="wrap")  # The fastest mode. No index needs it.
                cells = nodes & (2**self.low - 1)
                cells += starts
                nodes += ranks.take(cells, mode="wrap")
                nodes >>= self.high
            going, steps = self.trees.splits.take(nodes, mode="wrap"), _STEPS
            if np.count_nonzero(going) <= 0.75 * len(going):
                reached[walks] = nodes  # Those that go on are overwritten later.
                onward = np.flatnonzero(going)
                walks, nodes, starts = (a.take(onward, mode="wrap") for a in (walks, nodes, starts))
        return self.leaves.take(reached).reshape(len(roots), -1)

    def compare(self, node: int, columns: Columns) -> Any:
        """The same below one node, from a comparison of a whole column at each split."""
        if not self.trees.splits[node]:
            return self.leaves[node]
        child = int(self.words[node]) >> self.high
        split = (child - self.trees.count) // 2
        left, right = self.compare(child, columns), self.compare(child + 1, columns)
        turns = columns[self.trees.features[split]] > self.trees.thresholds[split]
        return left ^ turns * (left ^ right)  # Several times faster than numpy.where.


@dataclass(frozen=True, eq=False)
class Trees:
    """``count`` trees for rows without gaps. Their nodes are listed level by level, roots first.

    ``splits`` marks the nodes that are not leaves. The k-th of those sends a row to node
    ``count + 2k`` if its feature ``features[k]``, in the type of ``thresholds``, is at most
    ``thresholds[k]``, and otherwise to the node after it. The k-th leaf gives the row
    ``values[leaves[k]]``.
    """

    count: int
    splits: Bools
    features: Narrow
    thresholds: NDArray[np.floating[Any]]
    leaves: Narrow
    values: Floats

    def __post_init__(self) -> None:
        # No node has two parents and no root has one, so with these sizes every descent ends.
        splits = int(np.count_nonzero(self.splits))
        sizes = len(self.splits), len(self.features), len(self.thresholds), len(self.leaves)
        if sizes != (self.count + 2 * splits, splits, splits, self.count + splits):
            raise ValueError("the arrays of its trees do not fit together")

    @classmethod
    def of(cls, trees: Sequence[Nodes]) -> Self:
        order, splits = _level_order(trees)
        values, places = _leaf_values(trees)
        features = np.concatenate([tree.features for tree in trees])[order[splits]]
        thresholds = np.concatenate([tree.thresholds for tree in trees])[order[splits]]
        leaves = places[order[~splits]]
        return cls(len(trees), splits, _narrow(features), thresholds, _narrow(leaves), values)

    def outputs(self, X: Floats) -> Iterator[Floats]:
        """For one tree after another, a row of ``values`` for each row of ``X``."""
        if self.features.max(initial=0) >= X.shape[1]:
            raise ValueError("the trees read more features than there are")
        for leaves in self._leaves(X):
            yield self.values.take(leaves, axis=0)

    def _leaves(self, X: Floats) -> Iterator[Narrow]:
        walker, dtype = self._walker, self.thresholds.dtype
        if len(X) >= _MANY_ROWS and len(self.splits) <= _SMALL_TREE * self.count:
            columns = np.ascontiguousarray(X.T, dtype)
            for root in range(self.count):
                yield np.broadcast_to(walker.compare(root, columns), len(X))
            return
        ranks = walker.ranks(np.ascontiguousarray(X, dtype))
        together = max(_WALKS // len(X), _FEWEST_TREES)
        for first in range(0, self.count, together):
            roots = np.arange(first, min(first + together, self.count))
            blocks = np.array_split(ranks, math.ceil(len(roots) * len(X) / _WALKS))
            yield from np.hstack([walker.descend(roots, block) for block in blocks])

    @cached_property
    def _walker(self) -> _Walker:
        return _Walker(self)


def _level_order(trees: Sequence[Nodes]) -> tuple[Positions, Bools]:
    """The nodes of all trees, numbered through, level by level; and which of them are splits."""
    sizes = [len(tree.children) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.concatenate([tree.children for tree in trees])
    splits = children[:, 0] >= 0
    children = children + np.repeat(roots, sizes)[:, None]
    levels = [roots]
    while len(level := levels[-1]):
        levels.append(children[level[splits[level]]].ravel())
    order = np.concatenate(levels)
    return order, splits[order]


def _leaf_values(trees: Sequence[Nodes]) -> tuple[Floats, Positions]:
    """The distinct values of the leaves, and for each node that is a leaf, its place among them."""
    is_leaf = [tree.children[:, 0] < 0 for tree in trees]
    rows = np.concatenate([tree.values[leaf] for tree, leaf in zip(trees, is_leaf, strict=True)])
    width = rows.shape[1]
    whole = rows.view(np.uint64 if width == 1 else f"V{8 * width}").ravel()  # Far faster to sort.
    distinct, found = np.unique(whole, return_inverse=True)
    places = np.zeros(sum(map(len, is_leaf)), dtype=np.intp)
    places[np.concatenate(is_leaf)] = found
    return distinct.view(np.float64).reshape(-1, width), places


def _narrow(indices: NDArray[np.integer[Any]]) -> Narrow:
    return indices.astype(np.min_scalar_type(indices.max(initial=0)))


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
    (below, above), share = pairs.T, place % 1
    gap = above - below
    between = below + gap * share if share < 0.5 else above - gap * (1 - share)
    return [np.asarray(sum(votes) / len(votes)), between]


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
