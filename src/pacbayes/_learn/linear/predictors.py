"""The fitted linear predictors. They hold only arrays and numbers, so they are easy to save."""

from dataclasses import dataclass

import numpy as np

from pacbayes._learn.linear.prior_rows import standardise
from pacbayes._numerics.types import Floats
from pacbayes.posteriors._moments import clipped_mean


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
