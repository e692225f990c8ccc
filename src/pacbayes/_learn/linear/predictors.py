"""The rows of a split, their scaling, and the fitted linear predictors, which hold only numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics import Floats
from pacbayes.posteriors._moments import Sizes, clipped_mean, row_weights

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


def project(rows: Floats) -> Floats:
    """Move each row that lies outside the unit ball to its surface."""
    return np.asarray(rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), 1)[:, None])


def design(standard: Floats, basis: Floats) -> Floats:
    """A row of ones, then one row for each coordinate. There is a column for each data row."""
    result = np.ones((basis.shape[1] + 1, len(standard)))
    np.matmul(basis.T, standard.T, out=result[1:])
    return result


@dataclass(frozen=True, eq=False)
class BallPredictor:
    """The centre of a ball posterior, which is also the average of its predictions."""

    column_mean: Floats
    column_gain: Floats
    weights: Floats
    centre: float
    unit: float
    low: float
    high: float

    def predict(self, X: Floats) -> Floats:
        """Clipping to the targets' range can only bring a prediction nearer to its target."""
        rows = project(standardise(X, self.column_mean, self.column_gain))
        return np.clip(self.centre + self.unit * (rows @ self.weights), self.low, self.high)

    @property
    def coefficients(self) -> tuple[Floats, float]:
        """Slopes and intercept in the user's units, for rows that need no projecting."""
        slopes = self.unit * self.weights * self.column_gain
        return slopes, self.centre - float(slopes @ self.column_mean)


@dataclass(frozen=True, eq=False)
class GaussianPredictor:
    """The average clipped prediction of independent normal weights on `design`'s coordinates."""

    column_mean: Floats
    column_gain: Floats
    basis: Floats
    mean: Floats
    deviation: Floats
    centre: float
    unit: float
    clip_low: float
    clip_high: float
    low: float
    high: float

    def predict(self, X: Floats) -> Floats:
        """``clip_low`` and ``clip_high`` are in units from the centre; the rest is the user's."""
        columns = design(standardise(X, self.column_mean, self.column_gain), self.basis)
        spread = np.sqrt(self.deviation**2 @ columns**2)
        average = clipped_mean(self.mean @ columns, spread, self.clip_low, self.clip_high)
        return np.clip(self.centre + self.unit * average, self.low, self.high)

    @property
    def coefficients(self) -> tuple[Floats, float]:
        """The posterior mean's slopes and intercept in the user's units, before clipping."""
        slopes = self.unit * (self.basis @ self.mean[1:]) * self.column_gain
        return slopes, self.centre + float(self.unit * self.mean[0] - slopes @ self.column_mean)
