"""Results as JSON. The dataclasses are the format, and `_legacy` opens the earlier ones.

Fields are read and written by their annotations, so no class is ever named by a file.
"""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin, get_type_hints

from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._remarks import Remark
from pacbayes._results.evidence import KINDS, Evidence

if TYPE_CHECKING:
    from pacbayes._results.result import Result

FORMAT_VERSION = 3


def encode(result: "Result") -> str:
    """The JSON text. Remarks stay plain sentences, and their codes stand apart, in their order."""
    codes = {name: [remark.code for remark in each] for name, each in result._remarks().items()}
    plain = result._as_read or {**to_plain(result), "codes": codes}
    return dumps(plain) + "\n"


def decode(text: str | bytes, kinds: Collection[type["Result"]]) -> Any:
    """The result, of one of these kinds, that the text holds. This checks the form only."""
    try:
        source = text.lstrip("\ufeff") if isinstance(text, str) else text
        plain = json.loads(source, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError, TypeError) as error:
        raise _damaged(f"it is not valid JSON ({str(error)[:200]})") from error
    version = plain.get("format_version") if isinstance(plain, dict) else None
    if type(version) is not int or version < 1:
        raise _damaged("it has no format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"This certificate has the newer format version {version}, and this release reads "
            f"up to version {FORMAT_VERSION}. Upgrade pacbayes to open it."
        )
    try:
        if version == FORMAT_VERSION:
            return result_from(plain, kinds)
        from pacbayes._legacy.results import opened

        return opened(plain, kinds)
    except (InputError, RecursionError) as error:
        raise _damaged(str(error).rstrip(".")) from error


def result_from(plain: dict[str, Any], kinds: Collection[type["Result"]]) -> Any:
    """The result in a JSON object that has the current format's fields."""
    fields = dict(plain)
    if not isinstance(codes := fields.pop("codes", {}), dict):
        raise InputError("codes must be an object")
    result = from_plain(by_tag(kinds, fields, ""), fields, "")
    coded = {name: _coded(each, codes.get(name)) for name, each in result._remarks().items()}
    return replace(
        result,
        warnings=coded["warnings"],
        assumptions=replace(result.assumptions, **{k: coded[k] for k in ("checked", "declared")}),
        provenance=replace(result.provenance, notes=coded["notes"]),
    )


def _coded(sentences: Sequence[str], codes: object) -> tuple[Remark, ...]:
    """Remarks without their codes get the code ""."""
    if not (isinstance(codes, list) and len(codes) == len(sentences)):
        codes = [""] * len(sentences)
    return tuple(Remark(str(code), text) for code, text in zip(codes, sentences, strict=True))


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Refuse a repeated key, of which a person might read one value and the program another."""
    result = dict(pairs)
    if len(result) < len(pairs):
        raise ValueError("a key is repeated")
    return result


def _damaged(cause: str) -> InputError:
    return InputError(
        f"This is not a certificate, or it is damaged: {cause}. "
        "Get a fresh copy, or issue the certificate again."
    )


# The fields that may be infinite.
UNBOUNDED: tuple[str, ...] = ("kl_div", "complexity", "threshold", "upper", "lower", "observed")
UNBOUNDED += ("errors[]", "range[]", "].bound")
_LARGEST: dict[type, float] = {int: 2**63, float: 1.7976931348623157e308}
_hints = cache(get_type_hints)
_NAMES = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}


def to_plain(value: Any) -> Any:
    """Dicts, lists and scalars. JSON has no infinity, so that becomes "inf"."""
    if is_dataclass(value):
        brief = isinstance(value, Spec)  # Most of its many fields are at their defaults.
        kept = [f for f in fields(value) if not (brief and getattr(value, f.name) == f.default)]
        return {field.name: to_plain(getattr(value, field.name)) for field in kept}
    if isinstance(value, tuple):
        return [item if type(item) is int else to_plain(item) for item in value]
    if hasattr(value, "item"):  # A NumPy scalar.
        value = value.item()
    return str(value) if value in (math.inf, -math.inf) else value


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
    if kind is float and plain in ("inf", "-inf") and path.endswith(UNBOUNDED):
        return float(plain)
    if type(plain) is not kind and (kind, type(plain)) != (float, int):
        raise InputError(f"{path} must be {_NAMES.get(kind, 'null')}")
    if kind in _LARGEST and not abs(plain) <= _LARGEST[kind]:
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
