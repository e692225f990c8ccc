"""Finding the records in a JSON document."""

from collections.abc import Iterator, Sequence
from typing import Any

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.names import quoted

TOP = "."  # As --records: the file's own values are the records, and it is read as no log.
_KEY = "key"  # The column for the keys of an object of records.


def records_in(document: Any, source: str) -> tuple[str, list[Any]] | None:
    """The path and the records of a lone value. None if it is itself the only record."""
    if not isinstance(document, dict):
        return (TOP, document) if isinstance(document, list) else None
    found, columns = dict(_tables(document, "", source)), _columns(document)
    lists = [key for key, item in document.items() if isinstance(item, list)]
    if columns and all(len(rows) <= len(columns) for rows in found.values()):
        lone = len(lists) == 1 and lists[0] in found
        return (lists[0], found[lists[0]]) if lone else (TOP, columns)
    if len(found) > 1:
        raise InputError(
            f"{source} holds several lists of records: {_listed(found)}. Name the one that has a "
            "record for each question, with --records KEY."
        )
    return next(iter(found.items()), None)


def records_at(values: Sequence[Any], path: str, source: str) -> list[Any]:
    """Those under a path such as "results.rows", with the single values of the lists' objects."""
    try:
        return [row for value in values for row in _under(value, path, len(values) > 1)]
    except RecursionError:
        raise limits.too_deep(source) from None
    except KeyError:
        first = values[0][0] if isinstance(values[0], list) and values[0] else values[0]
        found = dict(_tables(first, "", source)) if isinstance(first, dict) else {}
        others = f" It has {_listed(found)}." if found else " Leave --records out."
        raise InputError(f"{source} has no records under {path!r} throughout.{others}") from None


def _under(value: Any, path: str, inherit: bool) -> list[Any]:
    if not path:
        rows = value
        if isinstance(value, dict):
            rows = _columns(value) or _keyed(value, fewest=1)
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
    if not inherit:
        return rows
    shared = {name: item for name, item in value.items() if not isinstance(item, list | dict)}
    return [shared | (row if isinstance(row, dict) else {key: row}) for row in rows]


def _tables(
    value: dict[str, Any], prefix: str, source: str, depth: int = 1
) -> Iterator[tuple[str, list[Any]]]:
    """Every list of objects, and every object of records or of columns, with its path."""
    if depth > limits.NESTING:
        raise limits.too_deep(source)
    if (keyed := _keyed(value)) is not None:
        yield prefix[:-1] or TOP, keyed
        return
    for key, item in value.items():
        if _is_records(item):
            yield prefix + key, item
        elif isinstance(item, dict):
            inner = list(_tables(item, f"{prefix}{key}.", source, depth + 1))
            rows = _columns(item) or []
            numeric = len(rows) > 1 and any(isinstance(v, int | float) for v in rows[0].values())
            yield from inner or ([(prefix + key, rows)] if numeric else [])


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _columns(value: dict[str, Any]) -> list[Any] | None:
    """The rows of an object whose lists have one length, or that pandas wrote by default."""
    indexed = [item for item in value.values() if isinstance(item, dict) and "0" in item]
    if indexed and len(indexed) == len(value):
        labels = dict.fromkeys(label for item in indexed for label in item)
        return [{key: item.get(label) for key, item in value.items()} for label in labels]
    lists = {key: item for key, item in value.items() if isinstance(item, list)}
    if len({len(item) for item in lists.values()}) != 1 or not any(lists.values()):
        return None
    return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]


def _keyed(value: dict[str, Any], fewest: int = 10) -> list[Any] | None:
    """The rows of {"q1": {...}, "q2": {...}}. A few such entries are more often a summary."""
    items = list(value.values())
    if len(items) < fewest or not _is_records(items):
        return None
    if fewest > 1 and not set(items[0]).intersection(*items):
        return None
    return [{_KEY: key} | item for key, item in value.items()]


def _listed(found: dict[str, list[Any]]) -> str:
    longest = sorted(found, key=lambda path: -len(found[path]))[:10]
    return ", ".join(f"{quoted(path)} ({len(found[path]):,})" for path in longest)
