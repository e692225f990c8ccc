"""Arithmetic that fitted and saved models share, so that both give the same bits."""

import math
from collections.abc import Iterable

import numpy as np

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
