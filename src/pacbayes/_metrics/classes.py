"""Metrics of predicted classes."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pacbayes._errors import InputError
from pacbayes._metrics.metric import Column, Condition, Metric, Settings
from pacbayes._numerics import Bools, Floats


def error_rate(_: Settings) -> Metric:
    return Metric(
        quantity="error rate", takes="classes", values=_wrong, binary=True, constant=_commonest
    )


def accuracy(settings: Settings) -> Metric:
    return replace(error_rate(settings), quantity="accuracy", values=_right, better="higher")


def balanced_accuracy(settings: Settings) -> Metric:
    """The mean of the classes' recalls."""
    return replace(accuracy(settings), quantity="balanced accuracy", summary="class-mean")


def recall(settings: Settings) -> Metric:
    return _among("recall", settings, "whose label is {!r}", _labelled, "truth")


def specificity(settings: Settings) -> Metric:
    return _among("specificity", settings, "whose label is not {!r}", _not_labelled, "truth")


def fnr(settings: Settings) -> Metric:
    return _errors_of(recall(settings), "false negative rate", settings)


def fpr(settings: Settings) -> Metric:
    return _errors_of(specificity(settings), "false positive rate", settings)


def precision(settings: Settings) -> Metric:
    return _among("precision", settings, "that are predicted {!r}", _flagged, "prediction")


def answered_error(settings: Settings) -> Metric:
    """For a model that may abstain: the positive class marks its right answers."""
    words = f"share of wrong answers (with a label other than {_positive(settings)!r})"
    answered = _among("", settings, "that are answered", _flagged, "prediction")
    return _errors_of(answered, words, settings)


def npv(settings: Settings) -> Metric:
    words = "that are not predicted {!r}"
    return _among("negative predictive value", settings, words, _not_flagged, "prediction")


def f1(settings: Settings) -> Metric:
    """2J / (1 + J), where J is the share of hits among the rows that either side calls positive."""
    words = "that are labelled or predicted {!r}"
    return replace(_among("F1 score", settings, words, _either, "both"), transform="f1")


def mcc(_: Settings) -> Metric:
    return _of_table("Matthews correlation", "mcc")


def kappa(_: Settings) -> Metric:
    return _of_table("agreement beyond chance (Cohen's kappa)", "kappa")


def macro_f1(_: Settings) -> Metric:
    return _of_table("mean F1 score of the classes that were seen", "macro-f1")


def weighted_f1(_: Settings) -> Metric:
    return _of_table("F1 score, weighted by the true classes", "weighted-f1")


def selection_rate(settings: Settings) -> Metric:
    positive = _positive(settings)
    return Metric(
        quantity=f"share predicted {positive!r}",
        takes="classes",
        values=partial(_selected, positive),
        better=None,
        binary=True,
    )


def cost(settings: Settings) -> Metric:
    """The mean price of the errors: cost@fp=1,fn=5, or by class, cost@cat>dog=5,other=1."""
    try:
        pairs = [item.rsplit("=", 1) for item in (settings.parameter or "").split(",")]
        prices = {kind.strip(): float(price) for kind, price in pairs}
    except ValueError:
        pairs, prices = [], {}
    by_class = "other" in prices and all(">" in kind for kind in prices.keys() - {"other"})
    lowered = {kind.lower(): price for kind, price in prices.items()}
    usable = len(pairs) == len(prices) and all(0 <= p < math.inf for p in prices.values())
    if not (usable and any(prices.values()) and (by_class or lowered.keys() == {"fp", "fn"})):
        raise InputError(
            "cost needs a price, of 0 or more, for each kind of error: cost@fp=1,fn=5 for false "
            "positives and false negatives, or cost@cat>dog=5,other=1 to price a cat that is "
            "called a dog apart from all other errors."
        )
    if same := [kind for kind in prices if re.fullmatch(r"(.+?)\s*>\s*\1", kind)]:
        raise InputError(f"cost prices errors only, and {same[0]} is none. Leave it out.")
    if by_class:
        values = partial(_by_class, prices)
    else:
        positive = _positive(replace(settings, parameter=None))
        values = partial(_priced, positive, lowered["fp"], lowered["fn"])
    listed = ", ".join(f"{kind} = {price:g}" for kind, price in prices.items())
    return Metric(
        quantity=f"cost per row ({listed})",
        takes="classes",
        values=values,
        range=(0.0, max(prices.values())),
    )


def _of_table(quantity: str, formula: str) -> Metric:
    """A function of the whole confusion matrix."""
    return Metric(
        quantity=quantity, takes="classes", better="higher", summary="smooth", formula=formula
    )


def _among(quantity: str, settings: Settings, words: str, holds: Any, reads: Any) -> Metric:
    """The share of some rows on which truth and prediction agree about the positive class."""
    positive = _positive(settings)
    return Metric(
        quantity=quantity,
        takes="classes",
        values=partial(_agree, positive),
        better="higher",
        binary=True,
        condition=Condition(words.format(positive), partial(holds, positive), reads),
        formula={"prediction": "ratio", "both": "f1"}.get(reads, ""),
    )


def _errors_of(share: Metric, quantity: str, settings: Settings) -> Metric:
    """One minus a share of `_among`."""
    values = partial(_differ, _positive(settings))
    return replace(share, quantity=quantity, values=values, better="lower")


def unquoted(label: str) -> str:
    """The class after an @, which may stand in single quotes."""
    return label[1:-1] if len(label) > 1 and label[0] == label[-1] == "'" else label


def _positive(settings: Settings) -> Any:
    positive = settings.positive if settings.parameter is None else unquoted(settings.parameter)
    if positive is None:
        raise InputError(
            "This metric is about one class. Name it with --positive LABEL (positive= in Python), "
            "or after an @, as in recall@cat."
        )
    return positive


def _wrong(truth: Column, prediction: Column) -> Floats:
    return np.asarray(truth != prediction, dtype=np.float64)


def _right(truth: Column, prediction: Column) -> Floats:
    return 1 - _wrong(truth, prediction)


def _agree(positive: Any, truth: Column, prediction: Column) -> Floats:
    return _right(truth == positive, prediction == positive)


def _differ(positive: Any, truth: Column, prediction: Column) -> Floats:
    return 1 - _agree(positive, truth, prediction)


def _selected(positive: Any, truth: Column, prediction: Column) -> Floats:
    return _flagged(positive, truth, prediction).astype(np.float64)


def _priced(positive: Any, fp: float, fn: float, truth: Column, prediction: Column) -> Floats:
    return np.where(truth == positive, fn, fp) * (1 - _agree(positive, truth, prediction))


def _by_class(prices: dict[str, float], truth: Column, prediction: Column) -> Floats:
    kinds = (f"{label}>{guess}" for label, guess in zip(truth, prediction, strict=True))
    listed = np.array([prices.get(kind, prices["other"]) for kind in kinds])
    return np.asarray(listed * _wrong(truth, prediction))


def _labelled(positive: Any, truth: Column, _: Column) -> Bools:
    return np.asarray(truth == positive)


def _not_labelled(positive: Any, truth: Column, _: Column) -> Bools:
    return np.asarray(truth != positive)


def _flagged(positive: Any, _: Column, prediction: Column) -> Bools:
    return np.asarray(prediction == positive)


def _not_flagged(positive: Any, _: Column, prediction: Column) -> Bools:
    return np.asarray(prediction != positive)


def _either(positive: Any, truth: Column, prediction: Column) -> Bools:
    return np.asarray((truth == positive) | (prediction == positive))


def _commonest(targets: Column, weights: Floats) -> Any:
    classes, index = np.unique(targets, return_inverse=True)
    return classes[np.bincount(index, weights).argmax()]
