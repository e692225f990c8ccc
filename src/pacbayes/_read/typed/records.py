"""JSON Lines, and JSON that holds a table."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import Names, quoted
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source, join
from pacbayes._read.table import Places, Table, table_of
from pacbayes._read.text.encodings import mend, open_text
from pacbayes._read.text.quoting import unify_line_ends
from pacbayes._read.typed.documents import TOP, records_at, records_in
from pacbayes._remarks import Remark

_REMARK = r"(?:```|//)[^\n\r]*+"
_BEGINNING = re.compile(
    rf'\ufeff?(?:\s|{_REMARK})*+(?:\{{\s*["}}]|\[\s*(?:[\[{{\]"]|[-0-9.eE+]+\s*[,\]]|null|true|false|NaN))'
)
_GAP = re.compile(rf"(?:[\s,\ufeff]|{_REMARK})*+")


def is_json(source: Source, options: ReadOptions) -> bool:
    start = next(open_text(source, options.encoding).pieces(4096), b"")
    return options.separator is None and bool(_BEGINNING.match(start.decode(errors="replace")))


def json_values(source: Source, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: many for JSON Lines, one for a document."""
    source.check_fits()
    data = join(open_text(source, options.encoding).pieces(16 * limits.MIB), source.name)
    text = mend(unify_line_ends(data))[0].decode()
    del data
    decode = json.JSONDecoder().raw_decode
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decode(text, start)
        except RecursionError:
            raise limits.too_deep(source.name) from None
        except ValueError as error:
            raise InputError(
                f"{source.name}, line {line}: not valid JSON ({error}). If the file was cut "
                "short, write it again."
            ) from error
        yield line, value


def read_records(source: Source, values: Iterable[tuple[int, Any]], options: ReadOptions) -> Table:
    """Objects or lists as rows. A lone value is searched for its list of rows."""
    lines, rows = zip(*values, strict=True)
    places = Places("line", np.array(lines, np.intp))
    path, inner = TOP, None
    if options.records not in (None, TOP):
        inner = records_at(rows, options.records, source.name)
    elif len(rows) == 1:
        path, inner = records_in(rows[0], source.name) or (TOP, None)
    if inner is not None:
        rows, places = tuple(inner), Places("record", range(1, len(inner) + 1))
    columns: dict[str, list[Any]] = {}
    shape = next((_shape(row) for row in rows if row is not None), None)
    for index, row in enumerate(rows):
        if row is not None and _shape(row) != shape:
            raise InputError(
                f"{source.name}, {places.unit} {places.values[index]}: the record is not shaped "
                "like the first. Write one object for each row."
            )
        for name, value in _cells(row, source.name):
            if name not in columns:
                limits.check_columns(len(columns) + 1, source.name)
                limits.check_cells((len(columns) + 1) * len(rows), limits.WHOLE_CELLS, source.name)
                columns[name] = [None] * len(rows)
            columns[name][index] = value
    if not columns:
        raise InputError(f"{source.name} is empty.")
    names = (
        Names.of([*map(valid_text, columns)]) if shape == "object" else Names.numbered(len(columns))
    )
    series = [series_of(column, source.name) for column in columns.values()]
    table = table_of(source, names, series, places, options.decimal)
    if path != TOP:
        table.remarks.append(Remark("records", f"The records under {quoted(path)} were read."))
    return table


def _shape(row: Any) -> str | int:
    return "object" if isinstance(row, dict) else len(row) if isinstance(row, list) else "value"


def _cells(row: Any, source: str) -> Iterable[tuple[str, Any]]:
    if isinstance(row, dict):
        return flatten(row, source)
    if isinstance(row, list):
        return ((str(index), value) for index, value in enumerate(row))
    return [] if row is None else [("", row)]


def flatten(
    record: dict[str, Any], source: str, prefix: str = "", depth: int = 1
) -> Iterator[tuple[str, Any]]:
    """An object's values, with nested ones under names such as "scores.f1"."""
    if depth > limits.NESTING:
        raise limits.too_deep(source)
    for key, value in record.items():
        if isinstance(value, dict):
            yield from flatten(value, source, f"{prefix}{key}.", depth + 1)
        else:
            yield prefix + key, value


def series_of(values: Sequence[Any], source: str) -> pl.Series:
    """Floats if all are floats; otherwise text, which keeps long integers exact."""
    if {type(value) for value in values} <= {float, type(None)}:
        return pl.Series(values, dtype=pl.Float64)
    return pl.Series([_as_text(value, source) for value in values], dtype=pl.String)


def _as_text(value: Any, source: str) -> str | None:
    if value is None or value != value:  # NaN is missing, and must not become the label "nan".
        return None
    if isinstance(value, str):
        return valid_text(value)
    if isinstance(value, float):  # With an exponent, its point is safe from --decimal.
        return f"{value:.17e}"
    if isinstance(value, int):
        return str(value)
    level = [value]
    for _ in range(limits.NESTING):
        inner = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inner for item in items if isinstance(item, list | dict)]
        if not level:
            return json.dumps(value)
    raise limits.too_deep(source)


def valid_text(text: str) -> str:
    """JSON can spell half a surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
