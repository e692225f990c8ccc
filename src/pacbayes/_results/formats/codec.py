"""Frozen dataclasses to JSON and back, by their annotations. No class is named by the file."""

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pacbayes._errors import InputError
from pacbayes._remarks import Remark
from pacbayes._results.evidence import KINDS, Evidence

# The fields that may be infinite.
UNBOUNDED = ("kl_div", "complexity", "upper", "lower", "observed", "errors[]", "range[]")
_hints = cache(get_type_hints)
_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def to_plain(value: Any, stored: Mapping[str, Collection[str]] | None = None) -> Any:
    """Dicts, lists and scalars. JSON has no infinity, so that becomes "inf".

    ``stored`` names the fields to write of each class, for an earlier format.
    """
    if is_dataclass(value):
        names = [f.name for f in fields(value)] if stored is None else stored[type(value).__name__]
        return {name: to_plain(getattr(value, name), stored) for name in names}
    if isinstance(value, tuple):
        return [item if type(item) is int else to_plain(item, stored) for item in value]
    if hasattr(value, "item"):  # A NumPy scalar.
        value = value.item()
    return "inf" if value == math.inf else value


def dumps(plain: Any, indent: str = "") -> str:
    """Indented JSON, with each list of numbers on one line."""
    inner = indent + "  "
    if isinstance(plain, dict) and plain:
        lines = [f"{inner}{json.dumps(key)}: {dumps(item, inner)}" for key, item in plain.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(plain, list) and plain and isinstance(plain[0], dict | list | str):
        return "[\n" + ",\n".join(inner + dumps(item, inner) for item in plain) + f"\n{indent}]"
    return json.dumps(plain, allow_nan=False)


def from_plain(kind: Any, plain: Any, path: str) -> Any:
    """A value of the annotated type. Anything else is refused, by its ``path`` in the file."""
    origin = get_origin(kind)
    if kind is Evidence:
        return _record(by_tag(KINDS, plain, path), plain, path)
    if kind is Remark:  # Its code is stored apart.
        return Remark("", _scalar(str, plain, path))
    if is_dataclass(kind):
        return _record(kind, plain, path)
    if origin in (Union, UnionType):
        return _either(get_args(kind), plain, path)
    if origin is tuple:
        return _tuple(get_args(kind), plain, path)
    if origin is Literal:
        if plain not in get_args(kind):
            raise InputError(f"{path} must be one of {', '.join(map(repr, get_args(kind)))}")
        return plain
    return _scalar(kind, plain, path)


def _scalar(kind: type, plain: Any, path: str) -> Any:
    if kind is float and plain == "inf" and path.endswith(UNBOUNDED):
        return math.inf
    if type(plain) is not kind and (kind, type(plain)) != (float, int):
        raise InputError(f"{path} must be {_NAMES.get(kind, 'null')}")
    if kind in (int, float) and not abs(plain) <= (
        1.7976931348623157e308 if kind is float else 2**63
    ):
        raise InputError(f"{path} must be a finite number of ordinary size")
    return float(plain) if kind is float else plain


def _record(kind: Any, plain: Any, path: str) -> Any:
    if not isinstance(plain, Mapping):
        raise InputError(f"{path or 'the top level'} must be an object")
    prefix = f"{path}." if path else ""
    hints = {field.name: _hints(kind)[field.name] for field in fields(kind)}
    for field in fields(kind):
        if field.name not in plain and field.default is field.default_factory is MISSING:
            raise InputError(f"{prefix}{field.name} is missing")
    if unknown := [key for key in plain if key not in hints]:
        raise InputError(f"{prefix}{unknown[0][:60]} is not a known field")
    return kind(**{key: from_plain(hints[key], item, prefix + key) for key, item in plain.items()})


def _either(kinds: tuple[Any, ...], plain: Any, path: str) -> Any:
    if type(plain) in kinds:
        return _scalar(type(plain), plain, path)
    return from_plain(next(kind for kind in kinds if kind is not NoneType), plain, path)


def by_tag(kinds: Collection[Any], plain: Any, path: str) -> Any:
    """The class that an object's "kind" names."""
    tag = plain.get("kind") if isinstance(plain, Mapping) else None
    for kind in kinds:
        if kind.kind == tag:
            return kind
    raise InputError(f"{path}.kind is missing or not known".lstrip("."))


def _tuple(kinds: tuple[Any, ...], plain: Any, path: str) -> tuple[Any, ...]:
    if not isinstance(plain, list):
        raise InputError(f"{path} must be a list")
    if kinds[-1] is Ellipsis:
        kinds = kinds[:1] * len(plain)
    if len(kinds) != len(plain):
        raise InputError(f"{path} must have {len(kinds)} items")
    return tuple(
        from_plain(kind, item, f"{path}[]") for kind, item in zip(kinds, plain, strict=True)
    )
