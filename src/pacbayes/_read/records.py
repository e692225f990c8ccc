"""JSON Lines, and JSON documents that hold a table somewhere."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from pacbayes._errors import InputError, quoted
from pacbayes._read import limits
from pacbayes._read.names import Names
from pacbayes._read.source import ReadOptions, Source
from pacbayes._read.table import Places, Table, marks_of
from pacbayes._read.text import plain_line_ends

TOP = "."  # As --records: the file's own values are the records, and it is read as no log.
Values: TypeAlias = Iterable[tuple[int, Any]]  # A file's top-level values, with their lines.

_REMARK = r"(?:```|//)[^\n\r]*+"
_GAP = re.compile(rf"(?:[\s,\ufeff]|{_REMARK})*+")
_LIST = r'\[\s*(?:[\[{\]"]|[-0-9.eE+]+\s*[,\]]|null|true|false|NaN)'
_BEGINNING = re.compile(rf'\ufeff?(?:\s|{_REMARK})*+(?:\{{\s*["}}]|{_LIST})')


def is_json(source: Source, options: ReadOptions) -> bool:
    start = source.head(4096, options.encoding).decode(errors="replace")
    return options.separator is None and bool(_BEGINNING.match(start))


def json_values(source: Source, options: ReadOptions) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line: many for JSON Lines, one for a document."""
    with source.decoding():
        text = plain_line_ends(source.whole(options.encoding)).decode()
    decode = json.JSONDecoder().raw_decode
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, start := gap.end())
        try:
            value, end = decode(text, start)
        except ValueError as error:
            raise InputError(
                f"{source.name}, line {line}: not valid JSON ({error}). If the file was cut "
                "short, write it again."
            ) from error
        yield line, value


def read_records(source: Source, values: Values, options: ReadOptions) -> Table:
    """Objects or lists as rows. A lone value is searched for its list of rows."""
    lines, rows = zip(*values, strict=True)
    places, path, inner = Places("line", np.array(lines)), TOP, None
    if options.records not in (None, TOP):
        inner = _records_at(rows, options.records, source.name)
    elif len(rows) == 1:
        path, inner = _records_in(rows[0], source.name)
    if inner is not None:
        rows, places = tuple(inner), Places("record", range(1, len(inner) + 1))
    shapes = {index: _shape(row) for index, row in enumerate(rows) if row is not None}
    shape = next(iter(shapes.values()), 0)
    if odd := [index for index in shapes if shapes[index] != shape]:
        raise InputError(
            f"{source.name}, {places.unit} {places.values[odd[0]]}: the record is not shaped like "
            "the first. Write one object for each row."
        )
    if shape == "object":
        columns = columns_of([row or {} for row in rows], source.name)
    elif isinstance(shape, int):
        limits.check(shape, limits.COLUMNS, "columns", source.name)
        columns = {str(at): [row and row[at] for row in rows] for at in range(shape)}
    else:
        columns = {"": list(rows)}
    if not columns:
        raise InputError(f"{source.name} is empty.")
    names = Names.of([valid_text(name) if shape == "object" else "" for name in columns])
    series = [series_of(column) for column in columns.values()]
    table = Table(source, names, dict(enumerate(series)), places, marks_of(series, options.decimal))
    if path != TOP:
        table.note("records", f"The records under {quoted(path)} were read.")
    return table


def _shape(row: Any) -> str | int:
    return "object" if isinstance(row, dict) else len(row) if isinstance(row, list) else "value"


def columns_of(
    records: Sequence[dict[str, Any]], source: str, most: int | None = None
) -> dict[str, list[Any]]:
    """The records' values by column, with nested ones under names such as "scores.f1".

    Of an object that has more than ``most`` keys in all the records, only the commonest are kept.
    """
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    if most is not None and len(keys) > most:
        keys = [key for key, _ in Counter(chain.from_iterable(records)).most_common(most)]
    columns: dict[str, list[Any]] = {}
    for key in keys:
        values: list[Any] = list(map(dict.get, records, repeat(key)))
        if dict in set(map(type, values)):
            inner = columns_of([v if type(v) is dict else {} for v in values], source, most)
            columns |= {f"{key}.{name}": column for name, column in inner.items()}
            values = [None if type(value) is dict else value for value in values]
            values = values if values.count(None) < len(values) else []
        if values:
            columns[key] = values
        limits.check(len(columns), limits.COLUMNS, "columns", source)
        limits.check(len(columns) * len(records), limits.WHOLE_CELLS, "cells", source)
    return columns


def series_of(values: Sequence[Any]) -> pl.Series:
    """Values of one type keep it. A mix becomes text, in which long integers stay exact."""
    kinds = set(map(type, values)) - {type(None)}
    plain = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String}
    if len(kinds) <= 1 and (dtype := plain.get(next(iter(kinds), float))):
        try:
            return pl.Series(values, dtype=dtype)
        except (OverflowError, TypeError, UnicodeError, pl.exceptions.PolarsError):
            pass
    return pl.Series([_as_text(value) for value in values], dtype=pl.String)


def _as_text(value: Any) -> str | None:
    if value is None or value != value:  # NaN is missing, and must not become the label "nan".
        return None
    if isinstance(value, float):  # With an exponent, its point is safe from --decimal.
        return f"{value:.17e}"
    return valid_text(value) if isinstance(value, str) else json.dumps(value, default=str)


def valid_text(text: str) -> str:
    """JSON can spell half a surrogate pair, which UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _records_in(document: Any, source: str) -> tuple[str, list[Any] | None]:
    """The path and the records of a lone value. None if it is itself the only record."""
    if not isinstance(document, dict):
        return TOP, document if isinstance(document, list) else None
    tables, rows = dict(_tables(document)), _by_columns(document)
    lists = [key for key, item in document.items() if isinstance(item, list)]
    if rows and all(len(table) <= len(rows) for table in tables.values()):
        lone = len(lists) == 1 and lists[0] in tables
        return (lists[0], tables[lists[0]]) if lone else (TOP, rows)
    if len(tables) > 1:
        raise InputError(
            f"{source} holds several lists of records: {_listed(tables)}. Name the one that has a "
            "record for each question, with --records KEY."
        )
    return next(iter(tables.items()), (TOP, None))


def _records_at(values: Sequence[Any], path: str, source: str) -> list[Any]:
    """Those under a path such as "results.rows", with the single values of the lists' objects."""
    try:
        return [row for value in values for row in _under(value, path, len(values) > 1)]
    except KeyError:
        first = values[0][0] if isinstance(values[0], list) and values[0] else values[0]
        tables = dict(_tables(first)) if isinstance(first, dict) else {}
        others = f"It has {_listed(tables)}." if tables else "Leave --records out."
        raise InputError(f"{source} has no records under {path!r} throughout. {others}") from None


def _under(value: Any, path: str, inherit: bool) -> list[Any]:
    if not path:
        rows = _by_columns(value) or _by_keys(value, 1) if isinstance(value, dict) else value
        if not isinstance(rows, list):
            raise KeyError(path)
        return rows
    if isinstance(value, list):
        return [row for item in value for row in _under(item, path, inherit=True)]
    keys = value if isinstance(value, dict) else ()
    key = max((key for key in keys if f"{path}.".startswith(f"{key}.")), key=len, default=None)
    if key is None:
        raise KeyError(path)
    rows = _under(value[key], path[len(key) + 1 :], inherit=False)
    shared = {name: item for name, item in value.items() if not isinstance(item, list | dict)}
    return [shared | (r if isinstance(r, dict) else {key: r}) for r in rows] if inherit else rows


def _tables(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Every list of objects, and every object of records or of columns, with its path."""
    if (keyed := _by_keys(value, 10)) is not None:  # Fewer such entries are more often a summary.
        yield prefix[:-1] or TOP, keyed
        return
    for key, item in value.items():
        if isinstance(item, list) and set(map(type, item)) == {dict}:
            yield prefix + key, item
        elif isinstance(item, dict):
            inner, rows = list(_tables(item, f"{prefix}{key}.")), _by_columns(item) or []
            numeric = len(rows) > 1 and any(isinstance(v, int | float) for v in rows[0].values())
            yield from inner or ([(prefix + key, rows)] if numeric else [])


def _by_columns(value: dict[str, Any]) -> list[Any] | None:
    """The rows of an object whose lists have one length, or that pandas wrote by default."""
    if value and all(isinstance(item, dict) and "0" in item for item in value.values()):
        labels = dict.fromkeys(chain.from_iterable(value.values()))
        return [{key: item.get(label) for key, item in value.items()} for label in labels]
    lists = {key: item for key, item in value.items() if isinstance(item, list)}
    if len({len(item) for item in lists.values()}) != 1 or not any(lists.values()):
        return None
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _by_keys(value: dict[str, Any], fewest: int) -> list[Any] | None:
    """The rows of {"q1": {...}, "q2": {...}}, with the keys as the column "key"."""
    items = list(value.values())
    if len(items) < fewest or set(map(type, items)) != {dict}:
        return None
    alike = fewest == 1 or set(items[0]).intersection(*items)
    return [{"key": key} | item for key, item in value.items()] if alike else None


def _listed(tables: dict[str, list[Any]]) -> str:
    longest = sorted(tables, key=lambda path: -len(tables[path]))[:10]
    return ", ".join(f"{quoted(path)} ({len(tables[path]):,})" for path in longest)
