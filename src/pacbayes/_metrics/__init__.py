"""Every metric, for every entry point. A new one is a function of `Settings` and a line here."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from pacbayes._errors import InputError
from pacbayes._metrics import classes, numbers, probabilities
from pacbayes._metrics.metric import Metric, Settings

__all__ = ["BY_CLASS", "IN_UNITS", "METRICS", "Metric", "canonical", "metric_named"]

METRICS: dict[str, Callable[[Settings], Metric]] = {
    "accuracy": classes.accuracy,
    "error-rate": classes.error_rate,
    "balanced-accuracy": classes.balanced_accuracy,
    "recall": classes.recall,
    "specificity": classes.specificity,
    "precision": classes.precision,
    "npv": classes.npv,
    "f1": classes.f1,
    "selection-rate": classes.selection_rate,
    "answered-error": classes.answered_error,
    "cost": classes.cost,
    "auc": probabilities.auc,
    "brier": probabilities.brier,
    "log-loss": probabilities.log_loss,
    "mae": numbers.mae,
    "mse": numbers.mse,
    "rmse": numbers.rmse,
    "pinball": numbers.pinball,
    "mape": numbers.mape,
    "error": numbers.error,
    "within": numbers.within,
}
# Those that are about one class, and those that are no shares.
BY_CLASS = ("recall", "specificity", "precision", "npv", "f1", "selection-rate", "answered-error")
IN_UNITS = ("mae", "mse", "rmse", "pinball", "error", "cost", "log-loss")
_WITHOUT_PARAMETER = {"accuracy", "error-rate", "balanced-accuracy", "auc"}

# The names of losses elsewhere in this package, scikit-learn's, and other common ones.
_SPELLINGS = {
    "error-rate": "zero-one zero-one-loss",
    "balanced-accuracy": "macro-recall recall-macro",
    "recall": "sensitivity tpr true-positive-rate",
    "specificity": "tnr true-negative-rate",
    "precision": "ppv",
    "answered-error": "selective-risk selective-error",
    "auc": "roc-auc auroc",
    "brier@sum": "brier-score-loss brier-score",
    "log-loss": "log logloss cross-entropy",
    "mae": "absolute mean-absolute-error",
    "mse": "squared mean-squared-error",
    "rmse": "root-mean-squared-error",
    "pinball": "mean-pinball-loss",
    "mape": "mean-absolute-percentage-error",
    "error@0.5": "median-absolute-error",
}
_ALIASES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
_ONE_MINUS = {
    "fpr": "specificity",
    "false-positive-rate": "specificity",
    "fnr": "recall",
    "false-negative-rate": "recall",
}


def canonical(name: str) -> str:
    """The metric's own name, with any parameter after its @."""
    stem, at, parameter = str(name).strip().partition("@")
    stem = stem.strip().lower().replace("_", "-").replace(" ", "-").removeprefix("neg-")
    for spelling in (stem, stem.removesuffix("-score")):
        if spelling in METRICS or spelling in _ALIASES:
            return _ALIASES.get(spelling, spelling) + at + parameter.strip()
    close = get_close_matches(stem, [*METRICS, *_ALIASES], n=1)
    hint = f" Did you mean {_ALIASES.get(close[0], close[0])!r}?" if close else ""
    if stem in _ONE_MINUS:
        hint = f" It is 1 minus {_ONE_MINUS[stem]}, so ask for that."
    elif "," in stem:
        hint = " Name one at a time: repeat --metric, or give a list in Python."
    raise InputError(f"Unknown metric {name!r}.{hint} The metrics are: {', '.join(METRICS)}.")


def metric_named(name: str, **settings: Any) -> Metric:
    """The metric, by any of its spellings. The keywords are the fields of `Settings`."""
    stem, at, parameter = canonical(name).partition("@")
    if at and stem in _WITHOUT_PARAMETER:
        raise InputError(f"{stem} takes nothing after an @. Write {stem} alone.")
    return METRICS[stem](Settings(parameter=parameter if at else None, **settings))
