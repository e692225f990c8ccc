"""Rows of a split, and the scaling that the linear learners take from their prior rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics.types import Floats
from pacbayes.posteriors._moments import Sizes, row_weights

# A new value counts as at most this many deviations from the mean, so that none can overflow.
_SATURATION = 1e4


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows in runs of ``sizes``: each run is an observation, which is a group or a single row."""

    X: Floats
    y: Floats
    sizes: Sizes

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def weights(self) -> Floats:
        """Each row's share, such that observations weigh equally."""
        return row_weights(self.sizes)

    def median(self, values: Floats) -> float:
        """The weighted median of one value for each row. An exact tie goes to the lower value."""
        return float(np.quantile(values, 0.5 - 1e-9, weights=self.weights, method="inverted_cdf"))


def column_scaling(X: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and the reciprocal of its deviation, which is 0 for a constant column."""
    magnitude = np.maximum(np.abs(X).max(axis=0), 1e-280)
    shrunk = X / magnitude
    deviation = shrunk.std(axis=0)
    varies = (np.ptp(shrunk, axis=0) > 1e-14) & (deviation > 0)
    gain = np.divide(1 / magnitude, deviation, out=np.zeros(X.shape[1]), where=varies)
    return shrunk.mean(axis=0) * magnitude, gain


def standardise(X: Floats, mean: Floats, gain: Floats) -> Floats:
    """Apply `column_scaling` to any finite rows."""
    with np.errstate(over="ignore"):
        scaled = X / 2
        scaled -= mean / 2
        scaled *= 2 * gain
    return np.clip(scaled, -_SATURATION, _SATURATION, out=scaled)


def first_least(scores: ArrayLike) -> int:
    """The first score that all but ties for least, so that rounding does not decide a choice."""
    values = np.asarray(scores, dtype=np.float64)
    return int(np.argmax(values <= values.min() + 1e-7 * abs(values.min()) + 1e-13))
