"""Metrics that rest only on the order of the scores."""

import re
from dataclasses import replace

from pacbayes._errors import InputError
from pacbayes._metrics import classes
from pacbayes._metrics.metric import Metric, Settings

AT_RATE = re.compile(r"fpr\s*(=|$)")  # How the parameter of recall@fpr=0.01 starts.


def auc(settings: Settings) -> Metric:
    """The chance that a positive row outscores a negative one. A tie counts a half.

    With a probability for each class, it is the mean over the classes of each one against the rest.
    """
    if settings.columns is None:
        return Metric(quantity="AUC", takes="scores", better="higher", summary="auc")
    quantity = f"AUC (the mean over {settings.columns:,} classes of each against the rest)"
    return Metric(quantity=quantity, takes="probabilities", better="higher", summary="auc")


def recall(settings: Settings) -> Metric:
    """The plain recall.

    With fpr=R, the best of any threshold with a false positive rate up to R.
    """
    if not (start := AT_RATE.match(settings.parameter or "")):
        return classes.recall(settings)
    rate = replace(settings, parameter=start.string[start.end() :]).number("recall@fpr=0.01")
    if not 0 < (rate := round(rate, 15)) < 1:
        raise InputError("A false positive rate lies between 0 and 1, as in recall@fpr=0.01.")
    return Metric(
        quantity=f"best recall at a false positive rate of at most {rate:.15g}",
        takes="scores",
        better="higher",
        summary="recall-at-rate",
        level=rate,
    )


def ks(_: Settings) -> Metric:
    """The greatest distance between the distribution functions of the two classes' scores."""
    return Metric(quantity="KS statistic", takes="scores", better="higher", summary="ks")


def average_precision(_: Settings) -> Metric:
    """The mean, over the positives, of the precision among the rows that score at least as high."""
    return Metric(
        quantity="average precision", takes="scores", better="higher", summary="average-precision"
    )
