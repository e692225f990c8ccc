"""Every metric, for every entry point. A new one is a function of `Settings` and a line here."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

from pacbayes._errors import InputError
from pacbayes._metrics import classes, numbers, probabilities, ranks
from pacbayes._metrics.metric import Metric, Settings

__all__ = ["BY_CLASS", "IN_UNITS", "METRICS", "Metric", "canonical", "is_known", "metric_named"]

METRICS: dict[str, Callable[[Settings], Metric]] = {
    "accuracy": classes.accuracy,
    "error-rate": classes.error_rate,
    "balanced-accuracy": classes.balanced_accuracy,
    "recall": ranks.recall,
    "specificity": classes.specificity,
    "fpr": classes.fpr,
    "fnr": classes.fnr,
    "precision": classes.precision,
    "npv": classes.npv,
    "f1": classes.f1,
    "macro-f1": classes.macro_f1,
    "weighted-f1": classes.weighted_f1,
    "mcc": classes.mcc,
    "kappa": classes.kappa,
    "selection-rate": classes.selection_rate,
    "answered-error": classes.answered_error,
    "cost": classes.cost,
    "auc": ranks.auc,
    "ks": ranks.ks,
    "average-precision": ranks.average_precision,
    "brier": probabilities.brier,
    "log-loss": probabilities.log_loss,
    "ece": probabilities.ece,
    "mae": numbers.mae,
    "mse": numbers.mse,
    "rmse": numbers.rmse,
    "r2": numbers.r2,
    "pinball": numbers.pinball,
    "mape": numbers.mape,
    "wape": numbers.wape,
    "bias": numbers.bias,
    "coverage": numbers.coverage,
    "error": numbers.error,
    "within": numbers.within,
}
# Those that are about one class, and those that are no shares.
BY_CLASS: tuple[str, ...] = ("recall", "specificity", "fpr", "fnr", "precision", "npv", "f1")
BY_CLASS += ("selection-rate", "answered-error")
IN_UNITS = ("mae", "mse", "rmse", "pinball", "error", "cost", "log-loss", "bias")
_WITHOUT_PARAMETER = {"accuracy", "error-rate", "balanced-accuracy", "auc", "wape", "coverage"}
_WITHOUT_PARAMETER |= {"ece", "ks", "average-precision"}
_WITHOUT_PARAMETER |= {"macro-f1", "weighted-f1", "mcc", "kappa", "r2"}

# The names of losses elsewhere in this package, scikit-learn's, and other common ones.
_SPELLINGS = {
    "accuracy": "micro-f1 f1-micro",
    "error-rate": "zero-one zero-one-loss",
    "balanced-accuracy": "macro-recall recall-macro",
    "recall": "sensitivity tpr true-positive-rate",
    "specificity": "tnr true-negative-rate",
    "fpr": "false-positive-rate fall-out",
    "fnr": "false-negative-rate miss-rate",
    "precision": "ppv",
    "macro-f1": "f1-macro",
    "weighted-f1": "f1-weighted",
    "mcc": "matthews-corrcoef matthews-correlation matthews",
    "kappa": "cohen-kappa cohens-kappa",
    "answered-error": "selective-risk selective-error",
    "auc": "roc-auc auroc roc-auc-ovr macro-auc",
    "ks": "ks-2samp ks-statistic kolmogorov-smirnov",
    "average-precision": "ap pr-auc auprc aucpr",
    "brier@sum": "brier-score-loss brier-score",
    "ece": "expected-calibration-error calibration-error",
    "log-loss": "log logloss cross-entropy",
    "mae": "absolute mean-absolute-error",
    "mse": "squared mean-squared-error",
    "rmse": "root-mean-squared-error",
    "r2": "r-squared r^2 r²",
    "pinball": "mean-pinball-loss",
    "mape": "mean-absolute-percentage-error",
    "wape": "wmape weighted-absolute-percentage-error",
    "bias": "mean-error mean-bias-error",
    "coverage": "picp regression-coverage",
    "error@0.5": "median-absolute-error",
}
_ALIASES = {other: name for name, others in _SPELLINGS.items() for other in others.split()}
# Why some common metrics have no bound, and what comes nearest.
_UNBOUNDED = {
    "max-error": "No sample limits the largest error on new rows. Use error@0.99.",
    "smape": "It has no bound here. Use wape, or mape with a cap, as in mape@100%.",
    "mase": "Its scale comes from other rows. Use mae, or mae-change with the naive baseline.",
    "perplexity": "One new row can make it as large as you like. Use log-loss, which has a floor.",
    "hinge-loss": "It has no limit. Give a capped one as a pacbayes.Metric.",
    "precision-macro": "Ask for precision, which gives each class a claim, or for macro-f1.",
    "bleu": "A corpus's score is no mean over rows. Audit each row's own, with --score-column.",
}


def is_known(name: str) -> bool:
    """Whether the name is a spelling of a built-in metric."""
    return _own_name(name) is not None


def _plain(stem: str) -> str:
    return stem.strip().lower().replace("_", "-").replace(" ", "-").removeprefix("neg-")


def _own_name(stem: str) -> str | None:
    spellings = _plain(stem), _plain(stem).removesuffix("-score")
    return next((_ALIASES.get(s, s) for s in spellings if s in METRICS or s in _ALIASES), None)


def canonical(name: str) -> str:
    """The metric's own name, with any parameter after its @."""
    stem, at, parameter = str(name).strip().partition("@")
    if (known := _own_name(stem)) is not None:
        return known + at + parameter.strip()
    if reason := _UNBOUNDED.get(_plain(stem)):
        raise InputError(f"{name} cannot be bounded. {reason}")
    close = get_close_matches(_plain(stem), [*METRICS, *_ALIASES], n=1)
    hint = f" Did you mean {_ALIASES.get(close[0], close[0])!r}?" if close else ""
    if "," in stem:
        hint = " Name one at a time: repeat --metric, or give a list in Python."
    raise InputError(f"Unknown metric {name!r}.{hint} The metrics are: {', '.join(METRICS)}.")


def metric_named(name: str, **settings: Any) -> Metric:
    """The metric, by any of its spellings. The keywords are the fields of `Settings`."""
    stem, at, parameter = canonical(name).partition("@")
    if at and stem in _WITHOUT_PARAMETER:
        raise InputError(f"{stem} takes nothing after an @. Write {stem} alone.")
    return METRICS[stem](Settings(parameter=parameter if at else None, **settings))
