"""Looking into a table whose values are otherwise left to the wrapped estimator."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pacbayes._diagnostics.columns import COPIES, EXAMINED_ROWS, table_warnings
from pacbayes._learn.inputs import take_rows
from pacbayes._learn.sorting import TARGET, Columns
from pacbayes._learn.tabular.encoder import TableEncoder
from pacbayes._remarks import Remark

_EXAMINED_CELLS = 2_000_000


def with_encoder(model: Any, X: Any, *, classify: bool) -> Any:
    """``model``, behind an encoder if ``X`` is a frame whose column types are not all numeric."""
    if isinstance(X, pl.DataFrame):
        numeric = all(dtype.is_numeric() or dtype == pl.Boolean for dtype in X.dtypes)
    else:
        numeric = not hasattr(X, "iloc") or X.ndim != 2 or all(t.kind in "biuf" for t in X.dtypes)
    if numeric:
        return model
    return make_pipeline(FunctionTransformer(_as_polars), TableEncoder(classify=classify), model)


def columns_of(X: Any, y: NDArray[Any] | None, rows: NDArray[np.intp]) -> Columns:
    """The values in those rows of any target, and of each column if ``X`` is a dense table."""
    target = {} if y is None else {TARGET: y[rows]}
    if not (isinstance(X, np.ndarray | pl.DataFrame) or hasattr(X, "iloc")) or len(X.shape) != 2:
        return target
    some, names = take_rows(X, rows), getattr(X, "columns", range(X.shape[1]))
    cells = some.iloc if hasattr(some, "iloc") else some
    columns = {str(name): np.asarray(cells[:, place]) for place, name in enumerate(names)}
    return target | {name: values for name, values in columns.items() if values.ndim == 1}


def copy_warnings(X: Any, y: NDArray[Any]) -> list[Remark]:
    """A warning if more rows of a dense table repeat than chance explains."""
    width = X.shape[1] if len(getattr(X, "shape", ())) == 2 else 0
    columns = columns_of(X, y, np.arange(min(len(y), _EXAMINED_CELLS // (width + 1))))
    unnamed = {str(place): values for place, values in enumerate(columns.values())}
    try:
        return [COPIES] if len(columns) > 1 and table_warnings(unnamed) else []
    except (TypeError, ValueError):  # Cells that cannot be compared, such as lists.
        return []


def file_warnings(table: pl.DataFrame) -> list[Remark]:
    """Warnings of copied rows and of ids that repeat, in a command's terms."""
    return table_warnings(columns_of(table, None, np.arange(min(len(table), EXAMINED_ROWS))))


def _as_polars(X: Any) -> pl.DataFrame:
    """Columns are named by position, as the wrapper has already matched their names."""
    if isinstance(X, pl.DataFrame):
        columns = X.get_columns()
    else:
        import pandas as pd  # Only frames of pandas, or arrays in their place, come here.

        columns = [_from_pandas(column) for _, column in pd.DataFrame(X).items()]
    return pl.DataFrame({str(place): column for place, column in enumerate(columns)})


def _from_pandas(column: Any) -> pl.Series:
    """By way of NumPy or text, since Polars' own conversion needs PyArrow."""
    if column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy(dtype=float, na_value=float("nan")))
    if column.dtype.kind in "mM":
        unit = "datetime64[us]" if column.dtype.kind == "M" else "timedelta64[us]"
        return pl.Series(column.to_numpy(dtype=unit))
    words = [
        None if gap else _spelled(cell) for cell, gap in zip(column, column.isna(), strict=True)
    ]
    return pl.Series(words, dtype=pl.String)


def _spelled(cell: object) -> str:
    """A gap makes a column of booleans one of objects, which must not change what True means."""
    return str(int(cell)) if isinstance(cell, bool | np.bool_) else str(cell)
