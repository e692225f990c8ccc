"""Refusing a model whose output for a row is not a function of that row alone.

A bound treats the scored rows' losses as independent. Batch statistics, a forward fill, or one
random draw that serves many rows break that. So a fitted model is asked about the same rows again,
in other company, and must answer the same.

scikit-learn tests its own estimators for this, and they are not asked: some break ties by
rounding, which does depend on the batch, and does no harm.
"""

import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline

from pacbayes._errors import InputError
from pacbayes._learn.inputs import count_rows, own_copy, take_rows
from pacbayes._remarks import Remark

Rows = NDArray[np.intp]

ROW_BY_ROW = Remark(
    "row-by-row",
    "The model's output for a row depends on that row alone: not on other rows, its position or "
    "chance. No sign of those was found, which does not rule them out.",
)
SMALL_BATCHES = 400  # An event that strikes one call in a hundred shows with chance 0.98.
_SIZES = (1, 2, 1, 3, 8)
_PATIENCE = 5.0  # Seconds for those, after which a slow model is spared the rest.
_FEWEST_BATCHES = 20
_MOST_ROWS, _MOST_CELLS = 5000, 5_000_000
_FOR_FITTING = ("cv", "refit", "score_func", "scoring")
_TRUSTED = ("sklearn.", "pacbayes.")


def require_row_by_row(model: Any, method: str, X: Any, batches: int = SMALL_BATCHES) -> None:
    """Refuse a fitted model unless ``method`` gives each row of ``X`` one answer in any batch."""
    if fault := _fault(model, method, X, batches):
        raise InputError(
            f"{fault}. Its errors on different rows are then not independent, and no certificate "
            "would hold. Learn any statistics in fit, do not fill gaps from neighbouring rows, and "
            "predict without randomness."
        )


def _fault(model: Any, method: str, X: Any, batches: int) -> str | None:
    parts = list(_parts(model))
    for random in filter(_is_random, parts):
        return f"{type(random).__name__} draws random numbers when it predicts"
    if all(map(_is_trusted, parts)):
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as that a batch of one has no variance.
        fault = _difference(model, method, X, batches)
    inner = getattr(model, "best_estimator_", model)
    if fault is None or not (isinstance(inner, Pipeline) and _is_trusted(model)):
        return fault
    return _fault_of_a_step(inner, method, X, batches)


def _fault_of_a_step(pipeline: Pipeline, method: str, X: Any, batches: int) -> str | None:
    """None if only scikit-learn's own steps can have made the difference."""
    steps = [(name, step) for name, step in pipeline.steps if step not in (None, "passthrough")]
    for place, (name, step) in enumerate(steps, start=1):
        last = place == len(steps)
        if fault := _fault(step, method if last else "transform", X, batches):
            return f"In the step {name!r}, {fault}"
        X = X if last else step.transform(own_copy(X))
    return None


def _parts(value: Any) -> Iterator[Any]:
    """The estimators and functions that ``value`` may run."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _parts(item)
    elif hasattr(value, "fit") or (callable(value) and not isinstance(value, type)):
        yield value
        if hasattr(value, "best_estimator_"):
            yield from _parts(value.best_estimator_)
        elif hasattr(value, "get_params") and not isinstance(value, type):
            settings = value.get_params(deep=False).items()
            yield from _parts([part for name, part in settings if name not in _FOR_FITTING])


def _is_trusted(part: Any) -> bool:
    """A function of scikit-learn's is not: `scale`, for one, takes the batch's statistics."""
    if hasattr(part, "fit"):
        return type(part).__module__.startswith(_TRUSTED)
    module = str(getattr(part, "__module__", ""))
    return isinstance(part, np.ufunc) or module.startswith("pacbayes.")


def _is_random(part: Any) -> bool:
    if isinstance(part, DummyClassifier):
        return part.strategy in ("stratified", "uniform")
    return getattr(part, "sample_posterior", False) is True  # IterativeImputer.


def _difference(model: Any, method: str, X: Any, batches: int) -> str | None:
    name, answer = type(model).__name__, getattr(model, method)
    whole = answer(own_copy(X))
    width = int(np.prod(np.shape(whole)[1:]))
    examined = min(count_rows(X), _MOST_ROWS, max(_MOST_CELLS // max(width, 1), _FEWEST_BATCHES))
    expected = _table(take_rows(whole, np.arange(examined)), examined)
    tolerance = _tolerance(expected)
    for rows in _batches(expected, batches):
        try:
            found = _table(answer(take_rows(X, rows)), len(rows))
        except Exception as error:
            if len(rows) == 1:  # Much honest code squeezes a batch of one out of shape.
                continue
            return f"{name} fails on some of the rows without the others ({error})"
        if not _agree(found, expected[rows], tolerance):
            return f"{name}'s output for a row depends on the other rows, its position or chance"
    return None


def _batches(expected: NDArray[Any], small: int) -> Iterator[Rows]:
    """The rows with other neighbours, in batches that are unlike the whole, and a few at once."""
    rng, count = np.random.default_rng(0), len(expected)
    yield np.arange(count)[::-1]
    yield rng.permutation(count)
    ranked = np.argsort(expected[:, 0].astype(str) if expected.dtype == object else expected[:, 0])
    yield from np.array_split(ranked, min(count, 4))
    deadline = time.monotonic() + _PATIENCE * small / SMALL_BATCHES
    for number in range(small):
        if number >= _FEWEST_BATCHES and time.monotonic() > deadline:
            return
        yield rng.choice(count, min(_SIZES[number % len(_SIZES)], count), replace=False)


def _table(outputs: Any, rows: int) -> NDArray[Any]:
    """A row of floats, or else of objects, for each row."""
    table = np.asarray(outputs.toarray() if sparse.issparse(outputs) else outputs).reshape(rows, -1)
    return table.astype(np.float64 if table.dtype.kind == "f" else object)


def _tolerance(expected: NDArray[Any]) -> Any:
    """For each column, what arithmetic in float32 may differ by."""
    if expected.dtype == object:
        return 0.0
    finite = np.where(np.isfinite(expected), expected, np.nan)
    low, high = np.fmin.reduce(finite), np.fmax.reduce(finite)
    return np.nan_to_num(1e-4 * (high - low) + 1e-6 * np.fmax.reduce(np.abs(finite), axis=None))


def _agree(found: NDArray[Any], expected: NDArray[Any], tolerance: Any) -> bool:
    if found.shape != expected.shape:
        return False
    try:
        numbers = found.astype(np.float64), expected.astype(np.float64)
    except (TypeError, ValueError):
        return bool(np.array_equal(found.astype(str), expected.astype(str)))
    return bool(np.allclose(*numbers, rtol=1e-12, atol=tolerance, equal_nan=True))
