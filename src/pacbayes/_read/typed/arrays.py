"""NumPy's .npy files."""

import io
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import Names
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._read.table import Places, Table, table_of


def read_array(source: Source, options: ReadOptions) -> Table:
    """A vector, a matrix with a row for each example, or a vector of records."""
    array = _load(source)
    if array.ndim not in ((1,) if array.dtype.names else (1, 2)) or 0 in array.shape[1:]:
        raise InputError(
            f"{source.name} has the shape {array.shape}. Save a vector, or a matrix with one row "
            "for each example."
        )
    if array.dtype.names:
        names, columns = Names.of(array.dtype.names), [array[name] for name in array.dtype.names]
    else:
        matrix = array[:, None] if array.ndim == 1 else array
        limits.check_columns(matrix.shape[1], source.name)
        names, columns = Names.numbered(matrix.shape[1]), list(matrix.T)
    series = [_series(column, source.name) for column in columns]
    places = Places("row", range(1, len(array) + 1))
    return replace(table_of(source, names, series, places, options.decimal), format="array")


def _load(source: Source) -> NDArray[Any]:
    source.check_fits()
    content = source.unpacked()
    try:
        if isinstance(content, Path):  # Mapping checks the declared shape against the file's size.
            return np.asarray(np.load(content, mmap_mode="r", allow_pickle=False))
        return np.asarray(np.load(io.BytesIO(content), allow_pickle=False))
    except (
        ValueError,
        EOFError,
        OSError,
        MemoryError,
        OverflowError,
        SyntaxError,
        TokenError,
    ) as e:
        raise InputError(
            f"{source.name} is damaged or holds Python objects, which are never loaded ({e}). "
            "Save an array of numbers or text."
        ) from e


def _series(column: NDArray[Any], source: str) -> pl.Series:
    kind = column.dtype.kind
    if column.ndim != 1 or kind not in "biufUSM" or not column.dtype.itemsize:
        raise InputError(
            f"{source} holds values of type {column.dtype}. Save real numbers or text."
        )
    if kind == "S":
        return pl.Series(np.char.decode(column, "utf-8", "replace"), dtype=pl.String)
    if kind == "M":
        return pl.Series(column.astype("datetime64[us]"))
    if kind == "f" and column.dtype.itemsize > 4:
        return pl.Series(column.astype(np.float64))
    return pl.Series(column.astype(column.dtype.newbyteorder("=")))
