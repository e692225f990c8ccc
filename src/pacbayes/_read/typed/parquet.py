"""Parquet files, whole or in parts."""

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from math import ceil
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from pacbayes._cells.numerals import Mark
from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import Names
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source, open_source
from pacbayes._read.summaries.suspects import first_cells, is_wordy, label_columns
from pacbayes._read.table import Places, Table, marks_of

# Without this, Polars fails on a whole file for one column in a zone such as +05:30.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def is_parquet(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    except OSError:  # Reading it will say why.
        return False


def is_empty_part(name: str) -> bool:
    """Whether it is a Parquet file without rows, as a writer leaves for an empty partition."""
    path = Path(name)
    if not os.path.isfile(name):  # noqa: PTH113 (Path.is_file may raise)
        return False
    if not is_parquet(path):
        return path.suffix == ".parquet" and not path.stat().st_size
    with _scan(open_source(name)) as scan:
        return not scan.select(pl.len()).collect().item()


@contextmanager
def _scan(source: Source) -> Iterator[pl.LazyFrame]:
    """The file, with the fields of its structs as columns such as "scores.f1"."""
    content = source.unpacked()
    try:
        frame = pl.scan_parquet(
            content if isinstance(content, Path) else io.BytesIO(content),
            glob=False,
            hive_partitioning=False,
        )
        schema = frame.collect_schema()
        limits.check_columns(len(schema), source.name)
        columns = [
            column
            for index, (name, dtype) in enumerate(schema.items())
            for column in _leaves(pl.nth(index), name, dtype)
        ]
        keys = {key: value for key, value in _folder_keys(source).items() if key not in schema}
        yield frame.select(*columns, **keys)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{source.name} is a damaged or unfinished Parquet file ({reason}). Write it again."
        ) from error


def column_names(source: Source) -> set[str]:
    """The outermost ones: "scores" for "scores.f1"."""
    with _scan(source) as scan:
        return {name.partition(".")[0] for name in scan.collect_schema()}


def _leaves(column: pl.Expr, name: str, dtype: object) -> Iterator[pl.Expr]:
    if hasattr(dtype, "ext_storage"):  # Such as pandas' periods and intervals.
        yield from _leaves(column.ext.storage(), name, dtype.ext_storage())
    elif isinstance(dtype, pl.Struct) and name.count(".") < limits.NESTING:
        for index, field in enumerate(dtype.fields):
            yield from _leaves(column.struct[index], f"{name}.{field.name}", field.dtype)
    elif isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-")):
        yield column.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC")).alias(name)
    elif isinstance(dtype, pl.Decimal) and (dtype.precision or 0) > 38:  # Polars cannot read it.
        yield pl.repeat(None, pl.len(), dtype=pl.Binary).alias(name)
    else:
        yield column.alias(name)


def _folder_keys(source: Source) -> dict[str, pl.Expr]:
    """The columns of a Hive partition, such as year=2024/month=3."""
    if not (source.in_data_set and isinstance(source.content, Path)):
        return {}
    folders = takewhile(lambda folder: folder.name.find("=") > 0, source.content.parents)
    keys = {}
    for folder in reversed([*folders]):
        key, _, value = map(unquote, folder.name.partition("="))
        keys[key] = pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String)
    return keys


@dataclass(frozen=True)
class ParquetPart:
    source: Source
    names: Names
    marks: tuple[Mark, ...]
    labels: Sequence[int]  # Always read, since they show which rows are summaries.
    rows: range
    size: int
    chunk_cells: int

    def chunks(self, columns: Sequence[str] | None, numbers: Sequence[str] = ()) -> Iterator[Table]:
        wanted = sorted({*self.names.indices(columns, self.source.name), *self.labels})
        with _scan(self.source) as scan:
            scan = scan.select(pl.nth(wanted))
            most = max(1, self.chunk_cells // len(wanted))
            for rows in _shares(self.rows, ceil(len(self.rows) / most)):
                frame = scan.slice(rows.start, len(rows)).collect()
                if frame.height != len(rows):
                    raise InputError(f"{self.source.name} changed while it was being read.")
                loaded = dict(zip(wanted, frame.get_columns(), strict=True))
                places = Places("row", range(rows.start + 1, rows.stop + 1))
                yield Table(self.source, self.names, loaded, places, self.marks, format="Parquet")


def _shares(rows: range, count: int) -> list[range]:
    """Of equal length, so that the last rows have others beside them to be compared with."""
    count = max(1, count)
    return [rows[a:b] for a, b in pairwise(len(rows) * i // count for i in range(count + 1))]


def _whole(source: Source, options: ReadOptions, chunk_cells: int) -> ParquetPart:
    with _scan(source) as scan:
        schema = scan.collect_schema()
        if not schema:
            raise InputError(f"{source.name} is empty.")
        rows = range(scan.select(pl.len()).collect().item())
        text = [name for name in schema if schema[name] in (pl.String, pl.Categorical, pl.Enum)]
        heads = scan.select(pl.nth([schema.names().index(name) for name in text])).head(1000)
        found = heads.collect().to_dict() if text else {}
    sample = [found.get(name, pl.Series()) for name in schema]
    wordy = [index for index, column in enumerate(sample) if is_wordy(first_cells(column))]
    names, marks = Names.of(schema.names()), marks_of(sample, options.decimal)
    return ParquetPart(source, names, marks, label_columns(wordy), rows, source.size, chunk_cells)


def read_parquet(source: Source, options: ReadOptions) -> Table:
    whole = _whole(source, options, limits.WHOLE_CELLS)
    limits.check_cells(len(whole.rows) * len(whole.marks), limits.WHOLE_CELLS, source.name)
    return next(whole.chunks(None))


def split_parquet(source: Source, options: ReadOptions) -> list[ParquetPart]:
    whole = _whole(source, options, limits.CHUNK_CELLS)
    most = limits.CHUNK_CELLS * max(1, limits.CHUNKS_PER_PARTITION // 4)
    shares = _shares(whole.rows, ceil(len(whole.rows) / most))
    sizes = map(len, _shares(range(source.size), len(shares)))
    return [replace(whole, rows=rows, size=size) for rows, size in zip(shares, sizes, strict=True)]
