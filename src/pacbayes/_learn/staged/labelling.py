"""What a classifier is asked for: its labels, those at a threshold, or its probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier

from pacbayes._claims.audit.request import DEFAULT_POSITIVE, Request
from pacbayes._errors import InputError
from pacbayes._learn.inputs import count_rows
from pacbayes._learn.saved.parts import Cutoff
from pacbayes._learn.staged.stages import Forecasts
from pacbayes._learn.staged.training import check_outputs
from pacbayes._metrics import Metric
from pacbayes._numerics.types import Floats

Labels = NDArray[Any]


@dataclass(frozen=True)
class _Classification:
    """``classes`` come from all the rows, so they only name columns: no model or loss uses them."""

    metric: Metric
    classes: Labels

    def stand_in(self, model: Any, y: Labels) -> Any:
        """Many classifiers refuse rows of one class, which a small or skewed sample can give."""
        return DummyClassifier() if np.all(y == y[0]) else model


@dataclass(frozen=True)
class Threshold:
    positive: Any
    threshold: float

    @classmethod
    def of(cls, request: Request, classes: Labels) -> "Threshold | None":
        if request.threshold is None:
            return None
        place = request.classes.index(request.positive or DEFAULT_POSITIVE)
        return cls(classes[place], request.threshold)

    def cutoff(self, model: Any) -> Cutoff | None:
        """None for a model that has seen one class, and so is sure of it."""
        known = list(model.classes_)
        return Cutoff(known.index(self.positive), self.threshold) if len(known) == 2 else None


@dataclass(frozen=True)
class Errors(_Classification):
    threshold: Threshold | None
    method = "predict"

    def forecast(self, model: Any, seen: Labels, X: Any) -> Forecasts:
        return Forecasts(
            labels_of(model, X, self.threshold.cutoff(model) if self.threshold else None)
        )

    def truth(self, y: Labels) -> Labels:
        return y


class Brier(_Classification):
    method = "predict_proba"

    def forecast(self, model: Any, seen: Labels, X: Any) -> Forecasts:
        return Forecasts(probabilities_of(model, X, self.classes))

    def truth(self, y: Labels) -> Labels:
        return np.searchsorted(self.classes, y)


def labels_of(model: Any, X: Any, cutoff: Cutoff | None) -> Labels:
    if cutoff is not None:
        shares = check_outputs(model.predict_proba(X), X, 2)
        return np.asarray(np.asarray(model.classes_)[cutoff.columns(shares)])
    labels, rows = np.asarray(model.predict(X)), count_rows(X)
    if labels.shape not in ((rows,), (rows, 1)):
        raise InputError(f"The estimator predicted shape {labels.shape} for {rows} rows.")
    return labels.reshape(rows)


def probabilities_of(model: Any, X: Any, classes: Labels) -> Floats:
    """The model's probabilities, with a column of zeros for each class that it has not seen."""
    known = np.asarray(model.classes_)
    if not set(known.tolist()) <= set(classes.tolist()):
        raise InputError("The estimator's classes_ are not the labels that it was given.")
    given = check_outputs(model.predict_proba(X), X, len(known))
    totals = given.sum(axis=1, keepdims=True)
    if given.min(initial=0) < 0 or not np.allclose(totals, 1, atol=1e-3):
        raise InputError("The estimator's predict_proba must give probabilities that sum to 1.")
    probabilities = np.zeros((len(given), len(classes)))
    probabilities[:, np.searchsorted(classes, known)] = given / totals
    return probabilities
