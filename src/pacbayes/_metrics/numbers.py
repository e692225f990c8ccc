"""Metrics of predicted numbers. Without a cap, the mean errors are convex in the prediction."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pacbayes._errors import InputError
from pacbayes._metrics.metric import ODDS, Column, Metric, Settings
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_above, check_inside_unit, check_range


def mae(settings: Settings) -> Metric:
    cap, words = _largest_error(settings, "mae")
    return Metric(
        quantity=f"absolute error{words}",
        takes="numbers",
        values=partial(_absolute, cap),
        range=(0.0, cap),
        constant=partial(_quantile, 0.5),
    )


def mse(settings: Settings) -> Metric:
    cap, words = _largest_error(settings, "rmse")
    if not 0 < cap * cap < math.inf:
        raise InputError("The square of this range does not fit a float. Rescale the target.")
    return Metric(
        quantity=f"squared error{words}",
        takes="numbers",
        values=partial(_squared, cap),
        range=(0.0, cap * cap),
        root=True,
        constant=np.dot,
    )


def rmse(settings: Settings) -> Metric:
    squared = mse(settings)
    quantity = f"root mean {squared.quantity}"
    return replace(squared, quantity=quantity, transform="root", formula="rmse", root=False)


def r2(settings: Settings) -> Metric:
    """1 minus the mean squared error over the variance of the true values."""
    _largest_error(settings, "r2")  # It asks for the range.
    return Metric(quantity="R²", takes="numbers", better="higher", summary="smooth", formula="r2")


def pinball(settings: Settings) -> Metric:
    low, high = check_range(settings.y_range, "the range of the target")
    level = 0.5 if settings.quantile is None else settings.quantile
    level = level if settings.parameter is None else settings.number("pinball@0.9")
    level = float(check_inside_unit(level, "quantile"))
    return Metric(
        quantity=f"pinball loss (quantile {level:g})",
        takes="numbers",
        values=partial(_pinball, level),
        range=(0.0, max(level, 1 - level) * (high - low)),
        constant=partial(_quantile, level),
    )


def mape(settings: Settings) -> Metric:
    """The error as a fraction of the true value, up to a cap that a true value of 0 reaches."""
    if settings.parameter is None:
        raise InputError(
            "A percentage error has no limit, so mape needs a cap that you declare, as in "
            "mape@100%. The claim is then about the capped error. within@10% needs none."
        )
    cap = float(check_above(settings.number("mape@100%"), "the cap of mape", 0.0))
    return Metric(
        quantity=f"absolute error as a fraction of the true value (capped at {cap:g})",
        takes="numbers",
        values=partial(_relative, cap),
        range=(0.0, cap),
    )


def bias(settings: Settings) -> Metric:
    """The mean of the prediction minus the true value."""
    cap, words = _largest_error(settings, "bias")
    return Metric(
        quantity=f"mean of the prediction minus the true value{words}",
        takes="numbers",
        values=partial(_signed, cap),
        range=(-cap, cap),
        better=None,
    )


def wape(settings: Settings) -> Metric:
    """E |error| / E |true value|, as the odds of the errors' share in the sum of the two."""
    width, _ = _largest_error(settings, "wape")
    assert settings.y_range is not None
    most = width + max(map(abs, settings.y_range)) * ODDS
    return Metric(
        quantity="total absolute error as a fraction of the true values' total",
        takes="numbers",
        values=_errors_share,
        mass=partial(_errors_and_truths, most),
        transform="odds",
        formula="wape",
    )


def coverage(_: Settings) -> Metric:
    words = "share of true values between the lower and the upper prediction"
    return Metric(quantity=words, takes="intervals", values=_covered, better="higher", binary=True)


def error(settings: Settings) -> Metric:
    """The absolute error that a given share of the rows keep to. It needs no range."""
    level = float(check_inside_unit(settings.number("error@0.95"), "the share in error@"))
    return Metric(
        quantity=f"{level:g}-quantile of the absolute error",
        takes="numbers",
        values=partial(_absolute, math.inf),
        range=(0.0, math.inf),
        summary="quantile",
        level=level,
    )


def within(settings: Settings) -> Metric:
    """The share of rows whose error is at most an amount, or a percentage of the true value."""
    allowed = settings.number("within@2.5 or within@10%")
    relative = (settings.parameter or "").strip().endswith("%")
    amount = f"{100 * allowed:g}% of the true value" if relative else f"{allowed:g}"
    return Metric(
        quantity=f"share of errors within {amount}",
        takes="numbers",
        values=partial(_within, allowed, relative),
        better="higher",
        binary=True,
    )


def _largest_error(settings: Settings, name: str) -> tuple[float, str]:
    if settings.parameter is not None:
        if settings.parameter.strip().endswith("%"):
            raise InputError(f"The cap of {name} is in the target's units, as in {name}@50.")
        cap = float(check_above(settings.number(f"{name}@50"), f"the cap of {name}", 0.0))
        return cap, f" (each error capped at {cap:g})"
    if settings.y_range is None:
        other = "" if name in ("wape", "r2") else f", or a cap on the error, as in {name}@50"
        raise InputError(
            f"The range of the target is required: one unseen error of any size could void a bound "
            f"on {name}. Declare it (--range LO HI, y_range=){other}. error@0.95 and within@2.5 "
            "need none."
        )
    low, high = check_range(settings.y_range, "the range of the target")
    return high - low, ""


def _absolute(cap: float, truth: Column, prediction: Column) -> Floats:
    return np.asarray(np.minimum(np.abs(truth - prediction), cap))


def _signed(cap: float, truth: Column, prediction: Column) -> Floats:
    return np.asarray(np.clip(prediction - truth, -cap, cap))


def _errors_and_truths(scale: float, truth: Column, prediction: Column) -> Floats:
    return np.asarray(np.minimum((np.abs(truth - prediction) + np.abs(truth) * ODDS) / scale, 1.0))


def _errors_share(truth: Column, prediction: Column) -> Floats:
    errors = np.abs(truth - prediction)
    return np.asarray(errors / np.maximum(errors + np.abs(truth) * ODDS, 1e-300))


def _covered(truth: Column, ends: Column) -> Floats:
    if len(truth) >= 10 and np.mean(ends[:, 0] > ends[:, 1]) > 0.9:
        raise InputError("The lower predictions lie above the upper ones. Give the lower first.")
    return np.asarray((ends[:, 0] <= truth) & (truth <= ends[:, 1]), dtype=np.float64)


def _squared(cap: float, truth: Column, prediction: Column) -> Floats:
    return np.square(_absolute(cap, truth, prediction))


def _pinball(level: float, truth: Column, prediction: Column) -> Floats:
    residuals = truth - prediction
    return np.asarray(np.maximum(level * residuals, (1 - level) * -residuals) + 0.0)


def _relative(cap: float, truth: Column, prediction: Column) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        share = np.minimum(np.abs(truth - prediction) / np.abs(truth), cap)
    return np.where(truth == prediction, 0.0, share)


def _within(allowed: float, relative: bool, truth: Column, prediction: Column) -> Floats:
    limit = allowed * np.abs(truth) if relative else allowed
    limit = limit + 1e-15 * np.abs(truth) + 1e-15 * limit  # 1.1 - 1.0 is a little above 0.1.
    return np.asarray(np.abs(truth - prediction) <= limit, dtype=np.float64)


def _quantile(level: float, targets: Column, weights: Floats) -> float:
    return float(np.quantile(targets, level, weights=weights, method="inverted_cdf"))
