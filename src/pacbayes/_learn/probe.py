"""Refusing a user's estimator if a bound would not hold for it.

It must not have seen the rows that score it, so no part may stay fitted in a clone.

And its output for a row must be a function of that row alone, since a bound treats the rows' losses
as independent. Batch statistics, a forward fill, a memory of earlier calls, or one random draw that
serves many rows break that. So copies of the fitted model are asked about the same rows in other
company and after other calls, and must answer the same.

scikit-learn tests its own estimators for this, and they are not asked: some break ties by
rounding, which does depend on the batch, and does no harm.
"""

import inspect
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from pacbayes._errors import InputError
from pacbayes._learn.inputs import count_rows, own_copy, take_rows
from pacbayes._remarks import Remark

Rows = NDArray[np.intp]

ROW_BY_ROW = Remark(
    "row-by-row",
    "The model's output for a row depends on that row alone: not on other rows, its position, "
    "earlier calls or chance. No sign of those was found, which does not rule them out.",
)
SMALL_BATCHES = 400  # An event that strikes one call in a hundred shows with chance 0.98.
_SIZES = (1, 2, 1, 3, 8)
_PATIENCE = 5.0  # Seconds for those, after which a slow model is spared the rest.
_FEWEST_BATCHES = 20
_MOST_ROWS, _MOST_CELLS = 5000, 5_000_000
_FIRST_ROWS = 256
# What an estimator holds under these names plays no part in its predictions.
_FOR_FITTING = {"cv", "refit", "score_func", "scorer_", "scoring"}
_FOR_SEARCHING = _FOR_FITTING | {"cv_results_", "estimator", "param_distributions", "param_grid"}
_TRUSTED = ("sklearn.", "pacbayes.")


def fresh_clone(estimator: Any, rng: np.random.Generator | None = None) -> Any:
    """An unfitted copy. With ``rng``, every ``random_state`` in it that is None gets a seed.

    An estimator with a part that stays fitted is refused, since that part may have seen the rows
    on which the copy will be scored.
    """
    try:
        copy = clone(estimator)
    except TypeError as error:
        raise InputError(f"estimator must be a scikit-learn estimator. {error}") from error
    for part in _fitted_parts(copy, rebuilt=True, seen={}):
        raise InputError(
            f"The estimator holds a {type(part).__name__} that stays fitted after cloning, so it "
            "may have seen the rows that would certify it. Pass it unfitted; or, if it never saw "
            "these rows, score them and pass the losses to pacbayes.certify."
        )
    if rng is not None:
        unseeded = [
            name
            for name, value in sorted(copy.get_params().items())
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        copy.set_params(**{name: int(rng.integers(2**31)) for name in unseeded})
    return copy


def _fitted_parts(value: Any, *, rebuilt: bool, seen: dict[int, Any]) -> Iterator[Any]:
    """Fitted estimators in or under ``value``.

    ``rebuilt`` says that ``clone`` reached ``value``, and so made it anew unless it objects.
    """
    if id(value) in seen or inspect.isclass(value) or inspect.ismodule(value):
        return
    seen[id(value)] = value  # Held, so that no later object takes its id.
    if hasattr(value, "get_params"):
        cloner = getattr(type(value), "__sklearn_clone__", BaseEstimator.__sklearn_clone__)
        rebuilt = rebuilt and cloner is BaseEstimator.__sklearn_clone__
        if not rebuilt and _keeps_state(value):
            yield value
        parts: Iterable[Any] = value.get_params(deep=False).values()
    elif isinstance(value, list | tuple | set | frozenset):
        parts = value
    elif isinstance(value, Mapping):
        parts, rebuilt = value.values(), rebuilt and type(value) is dict
    else:
        parts, rebuilt = _carried_by(value), False
    for part in parts:
        yield from _fitted_parts(part, rebuilt=rebuilt, seen=seen)


def _keeps_state(estimator: Any) -> bool:
    if not hasattr(estimator, "fit"):
        return False
    if clone(estimator) is estimator:
        return True
    if not (isinstance(estimator, BaseEstimator) and get_tags(estimator).requires_fit):
        return any(name.endswith("_") for name in vars(estimator))
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _carried_by(value: Any) -> list[Any]:
    """What an object that ``clone`` merely copies brings along, such as a lambda's model."""
    if inspect.ismethod(value):
        return [value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.isfunction(value):
        try:
            names = inspect.getclosurevars(value)
        except ValueError:  # A variable of the enclosing function is not yet assigned.
            return [value.__defaults__]
        models = [item for item in names.globals.values() if isinstance(item, BaseEstimator)]
        return [value.__defaults__, *names.nonlocals.values(), *models]
    if isinstance(value, np.ndarray):
        return list(value.flat) if value.dtype == object else []
    return list(getattr(value, "__dict__", {}).values())


def require_row_by_row(
    model: Any, method: str, seen: Any, X: Any, batches: int = SMALL_BATCHES
) -> None:
    """Refuse a fitted model unless ``method`` gives each row of ``X`` one answer in any batch.

    ``seen`` holds its training rows. Call this before the model has predicted anything.
    """
    if fault := _fault(model, method, seen, X, batches):
        raise InputError(
            f"{fault}. Its errors on different rows are then not independent, and no certificate "
            "would hold. Learn any statistics in fit, do not fill gaps from neighbouring rows, and "
            "predict without randomness."
        )


def _fault(model: Any, method: str, seen: Any, X: Any, batches: int) -> str | None:
    parts = list(_parts(model))
    for random in filter(_is_random, parts):
        return f"{type(random).__name__} draws random numbers when it predicts"
    if all(map(_is_trusted, parts)):
        return None
    seen = take_rows(seen, np.arange(min(count_rows(seen), _FIRST_ROWS)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Such as that a batch of one has no variance.
        fault = _difference(model, method, seen, X, batches)
    inner = getattr(model, "best_estimator_", model)
    if fault is None or not (isinstance(inner, Pipeline) and _is_trusted(model)):
        return fault
    # The difference is harmless if only scikit-learn's own steps can have made it.
    *steps, last = [pair for pair in inner.steps if pair[1] not in (None, "passthrough")]
    for name, step in steps:
        if fault := _fault(step, "transform", seen, X, batches):
            return f"In the step {name!r}, {fault}"
        seen, X = step.transform(own_copy(seen)), step.transform(own_copy(X))
    fault = _fault(last[1], method, seen, X, batches)
    return fault and f"In the step {last[0]!r}, {fault}"


def _parts(model: Any) -> Iterator[Any]:
    """The estimators and functions that a fitted model may run.

    They are sought in all that it holds, and not in its settings alone, which do not show what
    a search inside it has chosen.
    """
    pending, visited = [model], {}
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | type) or id(value) in visited:
            continue
        visited[id(value)] = value  # Held, so that no later object takes its id.
        if hasattr(value, "fit") or hasattr(value, "fit_transform"):
            yield value
        elif callable(value):
            yield value
            continue
        if isinstance(value, dict | list | tuple):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, np.ndarray) or type(value).__module__.startswith(_TRUSTED):
            pending += _held_by(value)


def _held_by(value: Any) -> list[Any]:
    """An array's objects, or the attributes that may serve an object's predictions."""
    if isinstance(value, np.ndarray):
        return _carried_by(value)
    held = getattr(value, "__dict__", {})
    unused = _FOR_SEARCHING if "refit" in held and "cv" in held else _FOR_FITTING
    settings = value.get_params(deep=False) if hasattr(value, "get_params") else {}
    # A function that is no setting is scikit-learn's own choice, as a link or a loss is.
    return [
        part
        for name, part in held.items()
        if name not in unused and (name in settings or hasattr(part, "fit") or not callable(part))
    ]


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


def _difference(model: Any, method: str, seen: Any, X: Any, batches: int) -> str | None:
    """How copies of the model fail to give the same answers, if they do."""
    name, used = type(model).__name__, _copied(model, method)
    # Whatever keeps the first batch where no copy can part with it then keeps only training rows.
    with suppress(Exception):
        used(own_copy(seen))
    whole = _copied(model, method)(own_copy(X))
    width = int(np.prod(np.shape(whole)[1:]))
    examined = min(count_rows(X), _MOST_ROWS, max(_MOST_CELLS // max(width, 1), _FEWEST_BATCHES))
    expected = _table(take_rows(whole, np.arange(examined)), examined)
    tolerance = _tolerance(expected)
    for rows, afresh in _batches(expected, batches):
        answer = _copied(model, method) if afresh else used
        try:
            answers = _table(answer(take_rows(X, rows)), len(rows))
        except Exception as error:
            if len(rows) == 1:  # Much honest code squeezes a batch of one out of shape.
                continue
            return f"{name} fails on some of the rows without the others ({error})"
        if not _agree(answers, expected[rows], tolerance):
            return (
                f"{name}'s output for a row depends on the other rows, its position, earlier "
                "calls or chance"
            )
    return None


def _copied(model: Any, method: str) -> Any:
    """The method of a copy, which leaves the model as it was; or its own, if it has no copies."""
    with suppress(Exception):  # Any class may refuse in its own way.
        model = deepcopy(model)
    return getattr(model, method)


def _batches(expected: NDArray[Any], small: int) -> Iterator[tuple[Rows, bool]]:
    """The rows with other neighbours, in batches that are unlike the whole, and a few at once.

    Each batch comes with whether to put it to a new copy of the model, as its very first.
    """
    rng, count = np.random.default_rng(0), len(expected)
    ranked = np.argsort(expected[:, 0].astype(str) if expected.dtype == object else expected[:, 0])
    quarters = np.array_split(ranked, min(count, 4))
    yield from ((rows, True) for rows in (quarters[0], quarters[-1]))
    yield from ((rows, False) for rows in (*quarters, np.arange(count)[::-1]))
    yield rng.permutation(count), False
    deadline = time.monotonic() + _PATIENCE * small / SMALL_BATCHES
    for number in range(small):
        if number >= _FEWEST_BATCHES and time.monotonic() > deadline:
            return
        yield rng.choice(count, min(_SIZES[number % len(_SIZES)], count), replace=False), False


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


def _agree(answers: NDArray[Any], expected: NDArray[Any], tolerance: Any) -> bool:
    if answers.shape != expected.shape:
        return False
    try:
        numbers = answers.astype(np.float64), expected.astype(np.float64)
    except (TypeError, ValueError):
        return bool(np.array_equal(answers.astype(str), expected.astype(str)))
    return bool(np.allclose(*numbers, rtol=1e-12, atol=tolerance, equal_nan=True))
