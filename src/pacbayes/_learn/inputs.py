"""Checking what an estimator is given: features, targets, labels, groups and a wrapped model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from pacbayes._data.labels import is_missing
from pacbayes._errors import InputError
from pacbayes._load.arrays import labels_of, require_aligned
from pacbayes._remarks import Remark


def check_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Record (``reset``) or check the columns of ``X``, and leave its values to a wrapped model.

    Frames, and sequences of documents, come back as they are, so that a Pipeline finds its
    columns and types. Sparse input comes back as CSR and anything else as an array.
    """
    if hasattr(X, "collect") and not hasattr(X, "shape"):
        raise InputError("X is a lazy frame. Call .collect() on it first.")
    with _as_input_error():
        if hasattr(X, "columns") or _holds_documents(X):
            return validate_data(estimator, X, reset=reset, skip_check_array=True)
        return validate_data(
            estimator,
            _keeping_cell_types(X),
            reset=reset,
            dtype=None,
            accept_sparse="csr",
            ensure_all_finite=False,
            allow_nd=True,
        )


def numeric_features(estimator: Any, X: Any, *, reset: bool) -> NDArray[np.float64]:
    """Record (``reset``) or check the columns of ``X``, and return it as a finite dense matrix."""
    with _as_input_error(" For text or gaps, pass an encoder or an imputer as preprocessor=."):
        return np.asarray(validate_data(estimator, X, reset=reset, dtype=np.float64))


def count_rows(X: Any) -> int:
    """The number of rows of checked features."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: NDArray[np.intp]) -> Any:
    """The rows at these positions, in a container of the same kind."""
    return _safe_indexing(X, rows)


def own_copy(X: Any) -> Any:
    """Features for one of several models: a step with ``copy=False`` would spoil the next one's."""
    return take_rows(X, np.arange(count_rows(X)))


def check_targets(X: Any, y: Any, y_range: tuple[float, float]) -> NDArray[np.float64]:
    """One float for each row of ``X``, inside ``y_range``. Pass ``X`` as the user gave it."""
    column = _column("y", y, X)
    try:
        targets = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"y must hold numbers ({error}). For class labels, use CertifiedClassifier."
        ) from error
    low, high = y_range
    outside = np.flatnonzero((targets < low) | (targets > high))
    if outside.size:
        raise InputError(
            f"y is {targets[outside[0]]} at position {outside[0]}, outside y_range ({low}, {high}) "
            f"({outside.size} such in all). Declare a range that holds every possible target."
        )
    _refuse_missing("y", targets)
    return targets


def targets_inside(low: float, high: float) -> Remark:
    """What `check_targets` has checked."""
    return Remark("targets-in-range", f"Every target lay between {low:.15g} and {high:.15g}.")


def check_labels(X: Any, y: Any) -> NDArray[Any]:
    """One class label for each row of ``X``. Pass ``X`` as the user gave it."""
    labels = _column("y", y, X)
    if labels.dtype == object and not any(isinstance(label, str) for label in labels):
        labels = np.array(labels.tolist())
    try:
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold class labels, all of one type. {error}") from error
    return labels


def check_groups(X: Any, groups: Any) -> NDArray[np.intp] | None:
    """Number each row's group from 0. Pass ``X`` as the user gave it."""
    if groups is None:
        return None
    numbers: dict[Any, int] = {}
    names = _column("groups", groups, X).tolist()
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)


def as_polars(X: Any) -> pl.DataFrame:
    """A frame of either library, or a matrix, with its columns named by their positions."""
    if isinstance(X, pl.DataFrame):
        columns = X.get_columns()
    elif hasattr(X, "iloc"):
        columns = [as_series(column) for _, column in X.items()]
    else:
        columns = [as_series(column) for column in np.asarray(X).T]
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)})


def as_series(column: Any) -> pl.Series:
    """A column of pandas or NumPy as numbers, times or text. Polars' own way needs PyArrow."""
    kind, in_pandas = column.dtype.kind, hasattr(column, "iloc")
    if kind in "iu" and isinstance(column.dtype, np.dtype):
        return pl.Series(np.asarray(column))
    if kind in "biuf":
        floats = column.to_numpy(float, na_value=np.nan) if in_pandas else column.astype(float)
        return pl.Series(floats)
    if kind in "mM":
        return pl.Series(np.asarray(column, f"{kind}8[us]"))
    return pl.Series([_spelled(cell) for cell in column], dtype=pl.String)


def _spelled(cell: object) -> str | None:
    """A gap makes a column of booleans one of objects, which must not change what True means."""
    if isinstance(cell, bool | np.bool_):
        return str(int(cell))
    return None if not hasattr(cell, "__len__") and is_missing(cell) else str(cell)


def _column(name: str, values: Any, X: Any) -> NDArray[Any]:
    """``values`` as a vector that matches the rows of ``X`` and has no gaps."""
    if values is None:
        raise InputError(f"Fitting requires {name} to be passed, but the target {name} is None.")
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked values. Fill them in, or remove their rows.")
    try:
        # scikit-learn would turn pandas' booleans and nullable integers into floats.
        cells = np.asarray(values) if hasattr(values, "iloc") else _keeping_cell_types(values)
        column = np.asarray(column_or_1d(cells, warn=name == "y"))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a single column of values. {error}") from error
    n_rows = count_rows(X if hasattr(X, "shape") or hasattr(X, "__len__") else np.asarray(X))
    if len(column) != n_rows:
        raise InputError(
            f"X and {name} have inconsistent numbers of samples: {n_rows} and {len(column)}. "
            f"Give one value for each row."
        )
    require_aligned(X, values, f"X and {name}")
    _refuse_missing(name, column)
    return column


def _refuse_missing(name: str, column: NDArray[Any]) -> None:
    gaps = ~np.isfinite(column) if column.dtype.kind in "fmM" else labels_of(column, "y").gaps
    if gaps.any():
        raise InputError(
            f"{name} is missing, NaN or infinite at position {gaps.argmax()} ({gaps.sum()} such "
            f"in all). Fill in those values, or remove their rows if the claim need not cover them."
        )


def _holds_documents(X: Any) -> bool:
    """Whether ``X`` is a sequence of texts or of dictionaries, as vectorisers take."""
    if sparse.issparse(X) or not (isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1):
        return False
    return isinstance(next(iter(X), None), str | bytes | dict)


def _keeping_cell_types(values: Any) -> Any:
    """Stop NumPy from turning the numbers and NaNs of a list into text when some cells are text."""
    if isinstance(values, list | tuple) and np.asarray(values).dtype.kind == "U":
        return np.array(values, dtype=object)
    return values


@contextmanager
def _as_input_error(remedy: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        about_cells = "convert string" in str(error) or "NaN" in str(error)
        raise InputError(f"{error}{remedy * about_cells}") from error
