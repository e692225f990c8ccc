"""Metrics of predicted probabilities."""

import math
from functools import partial

import numpy as np

from pacbayes._errors import InputError
from pacbayes._metrics.metric import Column, Metric, Settings
from pacbayes._numerics import Floats

DEFAULT_FLOOR = 1e-3


def brier(settings: Settings) -> Metric:
    """(p - y)^2. With a column for each class, half the sum over them: the same, for two.

    brier@sum is scikit-learn's, which is the whole sum for three classes or more.
    """
    if settings.parameter not in (None, "sum"):
        raise InputError("brier takes nothing after an @ but sum. Write brier or brier@sum.")
    many = (settings.columns or 0) > 2
    scale = 2.0 if many and settings.parameter else 1.0
    return Metric(
        quantity="Brier score" + (" (halved)" if many and scale == 1 else ""),
        takes="probabilities",
        values=_squared if settings.columns is None else partial(_squared_distance, scale),
        range=(0.0, scale),
        constant=partial(_frequencies, settings.columns),
    )


def log_loss(settings: Settings) -> Metric:
    """-ln of the probability given to the truth, raised to a floor first.

    The floor makes it bounded, and not convex below the floor.
    """
    floor = DEFAULT_FLOOR if settings.floor is None else settings.floor
    floor = floor if settings.parameter is None else settings.number("log-loss@0.001")
    if not 0 < floor < 0.5:
        raise InputError(f"floor must be strictly between 0 and 0.5, got {floor}.")
    return Metric(
        quantity=f"log loss (floor {floor:g})",
        takes="probabilities",
        values=partial(_log, floor, settings.columns is not None),
        range=(0.0, -math.log(floor)),
        floored=True,
        constant=partial(_frequencies, settings.columns),
    )


def ece(settings: Settings) -> Metric:
    """The mean distance between a bin's mean probability and its share of positives.

    With a column for each class, that is the largest probability and the share that are right.
    """
    binned = "the largest probability" if settings.columns else "the probability"
    quantity = f"expected calibration error (on ten equal bins of {binned})"
    return Metric(quantity=quantity, takes="probabilities", summary="calibration")


def _squared(truth: Column, chance: Column) -> Floats:
    return np.asarray(np.square(truth - chance))


def _squared_distance(scale: float, truth: Column, chances: Column) -> Floats:
    errors = np.array(chances, dtype=np.float64)
    errors[np.arange(len(truth)), truth.astype(np.intp)] -= 1
    return np.asarray(scale * np.minimum(np.square(errors).sum(axis=1) / 2, 1.0))


def _log(floor: float, by_column: bool, truth: Column, chances: Column) -> Floats:
    if by_column:
        chance = chances[np.arange(len(truth)), truth.astype(np.intp)]
    else:
        chance = truth * chances + (1 - truth) * (1 - chances)
    return np.asarray(np.clip(0.0 - np.log(np.maximum(chance, floor)), 0.0, -math.log(floor)))


def _frequencies(columns: int | None, truth: Column, weights: Floats) -> Floats:
    if columns is None:
        return np.asarray(min(weights @ truth, 1.0))
    return np.asarray(np.bincount(truth.astype(np.intp), weights, columns), dtype=np.float64)
