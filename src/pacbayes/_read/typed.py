"""Parquet files, whole or in parts, and NumPy's .npy files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from math import ceil
from pathlib import Path
from tokenize import TokenError
from typing import Any
from urllib.parse import unquote

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import Names
from pacbayes._read.source import ReadOptions, Source, refusing
from pacbayes._read.summaries import head_of, label_columns
from pacbayes._read.table import Places, Table, marks_of

# Without this, Polars fails on a whole file for one column in a zone such as +05:30.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
_BAD_ARRAY = (ValueError, EOFError, OSError, MemoryError, OverflowError, SyntaxError, TokenError)


@contextmanager
def scanned(source: Source) -> Iterator[pl.LazyFrame]:
    """A Parquet file as it is stored."""
    problem = f"{source.name} is a damaged or unfinished Parquet file"
    with refusing((pl.exceptions.PolarsError, OSError), problem, "Write it again."):
        yield pl.scan_parquet(source.seekable(), glob=False, hive_partitioning=False)


def _flat_columns(scan: pl.LazyFrame, source: Source) -> list[pl.Expr]:
    """With the fields of structs, such as "scores.f1", and with folders such as year=2024."""
    schema = scan.collect_schema()
    limits.check(len(schema), limits.COLUMNS, "columns", source.name)
    columns = [leaf for i, item in enumerate(schema.items()) for leaf in _leaves(pl.nth(i), *item)]
    if source.in_data_set and isinstance(source.content, Path):
        folders = takewhile(lambda folder: folder.name.find("=") > 0, source.content.parents)
        pairs = (folder.name.split("=", 1) for folder in reversed([*folders]))
        keys = {unquote(key): unquote(value) for key, value in pairs}
        for key in (key for key in keys if key not in schema):
            value = None if keys[key] == "__HIVE_DEFAULT_PARTITION__" else keys[key]
            columns.append(pl.repeat(value, pl.len(), dtype=pl.String).alias(key))
    return columns


def _leaves(column: pl.Expr, name: str, dtype: object) -> Iterator[pl.Expr]:
    if hasattr(dtype, "ext_storage"):  # Such as pandas' periods and intervals.
        yield from _leaves(column.ext.storage(), name, dtype.ext_storage())
    elif isinstance(dtype, pl.Struct) and name.count(".") < 100:
        for index, field in enumerate(dtype.fields):
            yield from _leaves(column.struct[index], f"{name}.{field.name}", field.dtype)
    elif isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        yield column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")).alias(name)
    elif isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > 38:  # Polars cannot read it.
        yield pl.repeat(None, pl.len(), dtype=pl.Binary).alias(name)
    else:
        yield column.alias(name)


@dataclass(frozen=True)
class ParquetPart:
    """Some rows of a Parquet file, which stand for ``size`` of its bytes."""

    source: Source
    names: Names
    marks: tuple[Mark, ...]
    labels: Sequence[int]  # These columns are always read, to find the summaries.
    rows: range
    size: int

    def chunks(self, columns: Sequence[str] | None, numbers: Sequence[str] = ()) -> Iterator[Table]:
        wanted = sorted({*self.names.indices(columns, self.source.name), *self.labels}) or [0]
        return self._tables(wanted, ceil(len(self.rows) * len(wanted) / limits.CHUNK_CELLS))

    def whole(self) -> Table:
        cells = len(self.rows) * len(self.marks)
        limits.check(cells, limits.WHOLE_CELLS, "cells", self.source.name)
        return next(self._tables(range(len(self.marks)), 1))

    def split(self) -> list["ParquetPart"]:
        most = limits.CHUNK_CELLS * max(1, limits.CHUNKS_PER_PARTITION // 4)
        shares = _shares(self.rows, ceil(len(self.rows) / most))
        pairs = zip(shares, _shares(range(self.size), len(shares)), strict=True)
        return [replace(self, rows=rows, size=len(span)) for rows, span in pairs]

    def _tables(self, wanted: Sequence[int], count: int) -> Iterator[Table]:
        with scanned(self.source) as scan:
            columns = _flat_columns(scan, self.source)
            chosen = [columns[index] for index in wanted]
            for rows in _shares(self.rows, count):
                frame = scan.slice(rows.start, len(rows)).select(chosen).collect()
                if frame.height != len(rows):
                    raise InputError(f"{self.source.name} changed while it was being read.")
                loaded = dict(zip(wanted, frame, strict=True))
                places = Places("row", range(rows.start + 1, rows.stop + 1))
                yield Table(self.source, self.names, loaded, places, self.marks, format="Parquet")


def _shares(rows: range, count: int) -> list[range]:
    count = max(1, min(count, len(rows)))
    return [rows[a:b] for a, b in pairwise(len(rows) * i // count for i in range(count + 1))]


def open_parquet(source: Source, options: ReadOptions) -> ParquetPart:
    """All of a file's rows as one part. Only the first rows of its text are read yet."""
    with scanned(source) as scan:
        columns = _flat_columns(scan, source)
        schema = scan.select(columns).collect_schema()
        if not schema:
            raise InputError(f"{source.name} is empty.")
        rows = range(scan.select(pl.len()).collect().item())
        texts = (pl.String, pl.Categorical, pl.Enum)
        text = [c for c, dtype in zip(columns, schema.values(), strict=True) if dtype in texts]
        heads = scan.head(1000).select(text).collect().to_dict() if text else {}
    sample = [heads.get(name, pl.Series()) for name in schema]
    names, labels = Names.of(schema.names()), label_columns([*map(head_of, sample)])
    return ParquetPart(source, names, marks_of(sample, options.decimal), labels, rows, source.size)


def read_array(source: Source, options: ReadOptions) -> Table:
    """A vector, a matrix with a row for each example, or a vector of records."""
    limits.check(source.size, limits.WHOLE_BYTES, "bytes", source.name)
    problem = f"{source.name} is damaged or holds Python objects, which are never loaded"
    with refusing(_BAD_ARRAY, problem, "Save an array of numbers or text."):
        content = source.seekable()  # Mapping checks the declared shape against the file's size.
        array = np.asarray(np.load(content, "r" if isinstance(content, Path) else None, False))
    fields = array.dtype.names
    if array.ndim not in ((1,) if fields else (1, 2)) or 0 in array.shape[1:]:
        raise InputError(
            f"{source.name} has the shape {array.shape}. Save a vector, or a matrix with one row "
            "for each example."
        )
    limits.check(sum(array.shape[1:]), limits.COLUMNS, "columns", source.name)
    columns = [array[name] for name in fields] if fields else np.atleast_2d(array.T)
    series = [_series(column, source.name) for column in columns]
    names, marks = Names.of(fields or [""] * len(series)), marks_of(series, options.decimal)
    places = Places("row", range(1, len(array) + 1))
    return Table(source, names, dict(enumerate(series)), places, marks, format="array")


def _series(column: NDArray[Any], source: str) -> pl.Series:
    kind = column.dtype.kind
    if column.ndim != 1 or kind not in "biufUSM" or not column.dtype.itemsize:
        raise InputError(f"{source} holds values of type {column.dtype}. Save numbers or text.")
    if kind == "S":
        return pl.Series(np.char.decode(column, "utf-8", "replace"), dtype=pl.String)
    plain = "f8" if kind == "f" and column.dtype.itemsize > 8 else column.dtype.newbyteorder("=")
    return pl.Series(column.astype("datetime64[us]" if kind == "M" else plain))
