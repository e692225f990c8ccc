"""Each metric's value on a weighted population, computed without the package's own code."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics as sk

from pacbayes._numerics import Floats

# Each takes the targets, the predictions and the weights.
Truth = Callable[[Any, Any, Floats], Any]


def _by(score: Callable[..., Any], **options: Any) -> Truth:
    return lambda y, said, weights: score(y, said, sample_weight=weights, **options)


def _mean(value: Callable[[Any, Any], Any]) -> Truth:
    return lambda y, said, weights: np.average(value(y, said), weights=weights)


def _of_classes(truths: dict[str, Truth], predicted: Callable[[Floats], Any]) -> dict[str, Truth]:
    return {
        name: lambda y, said, weights, truth=truth: truth(y, predicted(said), weights)
        for name, truth in truths.items()
    }


def _quantile(y: Floats, said: Floats, weights: Floats) -> float:
    return np.quantile(abs(y - said), 0.8, weights=weights, method="inverted_cdf")


def calibration_error(y: Any, said: Floats, weights: Floats) -> float:
    bins = np.ceil(np.round(10 * said, 6)).clip(1).astype(int)
    return np.abs(np.bincount(bins, weights * (y - said))).sum() / weights.sum()


def _roc(y: Any, said: Floats, weights: Floats) -> tuple[Floats, Floats]:
    return sk.roc_curve(y, said, sample_weight=weights, drop_intermediate=False)[:2]


def recall_at_rate(rate: float, y: Any, said: Floats, weights: Floats) -> float:
    alarms, recalls = _roc(y, said, weights)
    return recalls[alarms <= rate].max()


ANY_CLASSES = {
    "accuracy": _by(sk.accuracy_score),
    "error-rate": _by(sk.zero_one_loss),
    "balanced-accuracy": _by(sk.balanced_accuracy_score),
    "macro-f1": _by(sk.f1_score, average="macro"),
    "weighted-f1": _by(sk.f1_score, average="weighted"),
    "kappa": _by(sk.cohen_kappa_score),
    "mcc": _by(sk.matthews_corrcoef),
}

# There is no target.
SCORES: dict[str, Truth] = {"score": _mean(lambda _, scores: scores)}

# The predictions are probabilities of the class 1.
TWO_CLASSES: dict[str, Truth] = {
    **_of_classes(
        {
            **ANY_CLASSES,
            "recall": _by(sk.recall_score),
            "specificity": _by(sk.recall_score, pos_label=0),
            "fpr": lambda *given: 1 - _by(sk.recall_score, pos_label=0)(*given),
            "fnr": lambda *given: 1 - _by(sk.recall_score)(*given),
            "precision": _by(sk.precision_score),
            "npv": _by(sk.precision_score, pos_label=0),
            "answered-error": lambda *given: 1 - _by(sk.precision_score)(*given),
            "f1": _by(sk.f1_score),
            "selection-rate": _mean(lambda _, said: said),
            "cost@fp=1,fn=5": _mean(lambda y, said: (said > y) + 5 * (said < y)),
        },
        lambda chances: 1 * (chances >= 0.5),
    ),
    "auc": _by(sk.roc_auc_score),
    "ks": lambda *given: np.max(np.abs(np.subtract(*_roc(*given)))),
    "recall@fpr=0.2": partial(recall_at_rate, 0.2),
    "average-precision": _by(sk.average_precision_score),
    "brier": _by(sk.brier_score_loss),
    "log-loss@0.01": _by(sk.log_loss),
    "ece": calibration_error,
}

# The predictions have a column of probabilities for each of the classes 0, 1 and 2.
_CLASS_2 = {"labels": [2], "average": "macro"}
THREE_CLASSES: dict[str, Truth] = {
    **_of_classes(
        {
            **ANY_CLASSES,
            "recall@2": _by(sk.recall_score, **_CLASS_2),
            "precision@2": _by(sk.precision_score, **_CLASS_2),
            "f1@2": _by(sk.f1_score, **_CLASS_2),
            "cost@0>1=5,other=1": _mean(lambda y, said: (y != said) + 4 * ((y == 0) & (said == 1))),
        },
        lambda chances: chances.argmax(axis=1),
    ),
    "auc": lambda y, said, weights: np.mean(
        [sk.roc_auc_score(y == k, said[:, k], sample_weight=weights) for k in range(3)]
    ),
    "brier": _mean(lambda y, said: np.square(said - np.eye(3)[y]).sum(axis=1) / 2),
    "log-loss@0.01": _by(sk.log_loss),
    "ece": lambda y, said, weights: calibration_error(said.argmax(1) == y, said.max(1), weights),
}

# The targets and the predictions lie between 1 and 10.
QUANTITIES: dict[str, Truth] = {
    "mae": _by(sk.mean_absolute_error),
    "mse": _by(sk.mean_squared_error),
    "rmse": _by(sk.root_mean_squared_error),
    "r2": _by(sk.r2_score),
    "pinball@0.9": _by(sk.mean_pinball_loss, alpha=0.9),
    "mape@100%": _mean(lambda y, said: np.minimum(abs(said / y - 1), 1)),
    "wape": lambda y, said, weights: (weights @ abs(y - said)) / (weights @ y),
    "bias": _mean(lambda y, said: said - y),
    "error@0.8": _quantile,
    "within@1.5": _mean(lambda y, said: abs(y - said) <= 1.5),
}

# The predictions are a lower and an upper end.
INTERVALS: dict[str, Truth] = {
    "coverage": _mean(lambda y, ends: (ends[:, 0] <= y) & (y <= ends[:, 1]))
}

LOWER_IS_BETTER = {
    "fpr",
    "fnr",
    "wape",
    "error-rate",
    "answered-error",
    "cost",
    "brier",
    "log-loss",
}
LOWER_IS_BETTER |= {"mae", "mse", "rmse", "pinball", "mape", "error", "ece"}
# About the greatest value that a metric can have, if that is not 1.
TOPS = {"cost@fp=1,fn=5": 5, "cost@0>1=5,other=1": 5, "log-loss@0.01": 4.6}
TOPS |= {"mae": 9, "mse": 81, "rmse": 9, "pinball@0.9": 8, "error@0.8": 9, "bias": 9}
# The least, if that is not 0.
BOTTOMS = {"mcc": -1.0, "kappa": -1.0, "r2": -100.0, "bias": -9.0}
