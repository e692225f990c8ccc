"""Checks of numeric arguments. Each returns the value as float64, or refuses it by name."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Floats

_FROM_A_LIBRARY = 2  # What NumPy says of a type such as the bfloat16 of ml_dtypes and JAX.


def as_numpy(value: Any) -> NDArray[Any]:
    """Anything like an array, such as a tensor on a GPU or with gradients, in a type of NumPy's.

    Floats that NumPy lacks become float32, which holds them exactly. Their name stays in the
    new type's metadata, so that a threshold can still be compared in the values' own precision.
    """
    if hasattr(value, "detach"):
        value, kind = value.detach().cpu(), str(value.dtype)
        if "bfloat16" not in kind:
            return np.asarray(value)
        value = value.float()
    elif (value := np.asarray(value)).dtype.isbuiltin == _FROM_A_LIBRARY:
        kind = str(value.dtype)
    else:
        return np.asarray(value)
    return np.asarray(value).astype(np.dtype(np.float32, metadata={kind.split(".")[-1]: True}))


def as_floats(value: ArrayLike, name: str) -> Floats:
    """Real numbers as a float64 array. Masked entries and ``None`` become NaN."""
    try:
        array = as_numpy(value)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"found values of type {array.dtype}")
        floats = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must hold real numbers only ({error}).") from error
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), np.nan, floats)
    return floats


def require(valid: Bools | np.bool_, values: Floats, name: str, rule: str) -> None:
    """Refuse the first of ``values`` that is not ``valid``. The rule completes 'name must be'."""
    if valid.all():
        return
    index = np.unravel_index(np.argmin(valid), valid.shape)
    place = f" at index {', '.join(map(str, index))}" if index else ""
    wrong = float(np.broadcast_to(values, valid.shape)[index])
    raise InputError(f"{name} must be {rule}, got {'NaN' if math.isnan(wrong) else wrong}{place}.")


def check_between(value: ArrayLike, name: str, low: float = 0.0, high: float = 1.0) -> Floats:
    """Numbers in [low, high]."""
    array = as_floats(value, name)
    if array.size and not (array.min() >= low and array.max() <= high):
        rule = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        require((array >= low) & (array <= high), array, name, rule)
    return array


def check_non_negative(value: ArrayLike, name: str) -> Floats:
    """Numbers in [0, inf]."""
    return check_between(value, name, 0.0, math.inf)


def check_above(value: ArrayLike, name: str, low: float) -> Floats:
    """Finite numbers greater than ``low``."""
    array = as_floats(value, name)
    require((array > low) & np.isfinite(array), array, name, f"finite and greater than {low:g}")
    return array


def check_count(value: ArrayLike, name: str = "n", least: int = 1) -> Floats:
    """Whole numbers from ``least`` to 2^53."""
    array = as_floats(value, name)
    valid = (array >= least) & (array <= 2.0**53) & (array == np.floor(array))
    require(valid, array, name, f"a whole number from {least} to 2^53")
    return array


def check_inside_unit(value: ArrayLike, name: str, hint: str = "") -> Floats:
    """Numbers strictly between 0 and 1."""
    array = as_floats(value, name)
    require((array > 0) & (array < 1), array, name, f"strictly between 0 and 1{hint}")
    return array


def check_deltas(value: ArrayLike) -> Floats:
    """Failure probabilities."""
    return check_inside_unit(value, "delta", " (0.05 gives 95% confidence)")


def check_delta(value: float) -> float:
    """One failure probability."""
    array = check_deltas(value)
    if array.ndim:
        raise InputError(f"delta must be one number, got an array of shape {array.shape}.")
    return float(array)


def check_range(value: ArrayLike | None, name: str) -> tuple[float, float]:
    """A declared range: two finite numbers, the lower one first."""
    if value is None:
        raise InputError(
            f"{name} is required. Pass (low, high), the limits that every possible value keeps "
            "to. They cannot be read off the sample, which may have missed a rare large value."
        )
    array = as_floats(value, name)
    if array.shape != (2,):
        raise InputError(f"{name} must be a pair (low, high), got {value!r}.")
    low, high = float(array[0]), float(array[1])
    if not (low < high and math.isfinite(high - low)):
        raise InputError(f"{name} must be finite with low < high, got ({low:g}, {high:g}).")
    return low, high


def check_weights(value: ArrayLike, name: str, size: int) -> Floats:
    """A probability vector, renormalised in float64. The tolerance admits float32 input."""
    weights = check_non_negative(value, name)
    if weights.shape != (size,):
        raise InputError(
            f"{name} must have one weight for each of the {size} columns, "
            f"got shape {weights.shape}."
        )
    total = float(weights.sum())
    if not abs(total - 1) <= 1e-6:
        raise InputError(f"{name} must sum to 1, got {total:.9g}. Divide the weights by their sum.")
    return weights / total


def check_choice(value: str, name: str, choices: Iterable[str]) -> str:
    """One of ``choices``, ignoring letter case and underscores in place of hyphens."""
    known = list(choices)
    choice = str(value).strip().lower().replace("_", "-")
    if choice not in known:
        raise InputError(f"Unknown {name} {value!r}. Choose from: {', '.join(known)}.")
    return choice


def check_shapes(**arrays: Floats) -> None:
    """Refuse arguments that do not broadcast together."""
    try:
        np.broadcast(*arrays.values())
    except ValueError as error:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
        raise InputError(f"These shapes do not broadcast together: {shapes}.") from error
