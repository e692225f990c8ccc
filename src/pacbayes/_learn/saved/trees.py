"""Decision trees as a few flat arrays, a tenth of the size of scikit-learn's own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pacbayes._numerics.types import Bools, Floats

Positions = NDArray[np.intp]
Columns = NDArray[np.floating[Any]]
Narrow = NDArray[np.unsignedinteger[Any]]

# Pairs of a tree and a row that descend together. With fewer, threads queue for Python's lock
# between NumPy's calls; with more, the arrays leave the cache.
_WALKS = 131_072
_TOP, _ROWS_FOR_TOP = 5, 8192  # With many rows, the first levels compare whole columns.
_STEPS = 4  # Levels to descend before looking for the walks that have ended.


@dataclass(frozen=True, eq=False)
class Nodes:
    """One tree, with its root first. ``children`` has two columns, which are negative at a leaf."""

    children: NDArray[np.integer[Any]]
    features: NDArray[np.integer[Any]]
    thresholds: NDArray[np.floating[Any]]
    values: Floats


@dataclass(frozen=True, eq=False)
class _Steps:
    """`Trees` with an entry for every node. A leaf leads to itself, so a walk needs no branch."""

    features: Positions
    thresholds: NDArray[np.floating[Any]]
    left: Positions
    leaves: Narrow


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
        columns = np.ascontiguousarray(X.T, dtype=self.thresholds.dtype)
        if self.features.max(initial=0) >= len(columns):
            raise ValueError("the trees read more features than there are")
        starts, together = self._steps.features * len(X), max(_WALKS // len(X), 1)
        for first in range(0, self.count, together):
            roots = np.arange(first, min(first + together, self.count))
            if len(X) >= _ROWS_FOR_TOP:
                nodes = np.concatenate([self._top(root, columns) for root in roots.tolist()])
            else:
                nodes = np.repeat(roots, len(X))
            for reached in self._descend(nodes, columns, starts):
                yield self.values.take(self._steps.leaves.take(reached), axis=0)

    @cached_property
    def _steps(self) -> _Steps:
        size, splits = len(self.splits), np.flatnonzero(self.splits)
        steps = _Steps(
            features=np.zeros(size, dtype=np.intp),
            thresholds=np.full(size, np.inf, dtype=self.thresholds.dtype),
            left=np.arange(size),
            leaves=np.zeros(size, dtype=self.leaves.dtype),
        )
        steps.features[splits], steps.thresholds[splits] = self.features, self.thresholds
        steps.left[splits] = self.count + 2 * np.arange(len(splits))
        steps.leaves[~self.splits] = self.leaves
        return steps

    def _top(self, root: int, columns: Columns) -> Positions:
        """The node that each row reaches in ``_TOP`` steps. Its turns are the bits of its path."""
        steps, rows = self._steps, columns.shape[1]
        level, paths = [(root, np.ones(rows, dtype=bool))], np.zeros(rows, dtype=np.uint8)
        for _ in range(_TOP):
            paths += paths
            below = []
            for node, here in level:
                if self.splits[node]:
                    right = here & (columns[steps.features[node]] > steps.thresholds[node])
                    paths += right.view(np.uint8)
                    below += [(steps.left[node], here ^ right), (steps.left[node] + 1, right)]
                else:
                    below += [(node, here), (node, here)]
            level = below
        return np.array([node for node, _ in level]).take(paths)

    def _descend(self, nodes: Positions, columns: Columns, starts: Positions) -> Positions:
        """From a node for each tree and row, to a leaf. ``starts`` locates each node's column."""
        steps, walks, reached = self._steps, np.arange(len(nodes)), np.empty_like(nodes)
        rows = np.tile(np.arange(columns.shape[1]), len(nodes) // columns.shape[1])
        while len(walks):
            going = self.splits.take(nodes, mode="wrap")  # The fastest mode. No index needs it.
            if np.count_nonzero(going) <= 0.85 * len(going):
                reached[walks] = nodes  # Those that go on are overwritten later.
                onward = np.flatnonzero(going)
                walks, nodes, rows = walks.take(onward), nodes.take(onward), rows.take(onward)
            for _ in range(_STEPS):
                cells = starts.take(nodes, mode="wrap")
                cells += rows
                right = columns.take(cells, mode="wrap") > steps.thresholds.take(nodes, mode="wrap")
                nodes = steps.left.take(nodes, mode="wrap")
                nodes += right
        return reached.reshape(-1, columns.shape[1])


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
