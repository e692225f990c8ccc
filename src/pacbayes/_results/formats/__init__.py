"""Results as JSON, in every format that was released.

The dataclasses are the current format. Each earlier one has a frozen module with its FIELDS, its
wording, and ``upgrade`` to the next. A result remembers its format, and is written in it again.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pacbayes._errors import InputError
from pacbayes._remarks import Remark
from pacbayes._results.formats import codec, v1

if TYPE_CHECKING:
    from pacbayes._results.result import Result

FORMAT_VERSION = 2
EARLIER = {1: v1}


def encode(result: "Result") -> str:
    """The JSON text. Remarks stay plain sentences, and their codes stand apart, in their order."""
    if (earlier := EARLIER.get(result.format_version)) is not None:
        return codec.dumps(codec.to_plain(result, earlier.FIELDS)) + "\n"
    codes = {name: [remark.code for remark in each] for name, each in result._remarks().items()}
    return codec.dumps({**codec.to_plain(result), "codes": codes}) + "\n"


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
        return _decoded(plain, version, kinds)
    except (InputError, RecursionError) as error:
        raise _damaged(str(error).rstrip(".")) from error


def _decoded(plain: dict[str, Any], version: int, kinds: Collection[type["Result"]]) -> Any:
    current = dict(plain)
    for step in range(version, FORMAT_VERSION):
        current = EARLIER[step].upgrade(current)
    codes = current.pop("codes", {})
    result = codec.from_plain(codec.by_tag(kinds, current, ""), current, "")
    if version in EARLIER and not _within(plain, result, EARLIER[version].FIELDS):
        raise InputError(f"it has a field that format {version} does not know")
    if not isinstance(codes, dict):
        raise InputError("codes must be an object")
    coded = {name: _coded(each, codes.get(name)) for name, each in result._remarks().items()}
    return replace(
        result,
        warnings=coded["warnings"],
        assumptions=replace(result.assumptions, **{k: coded[k] for k in ("checked", "declared")}),
        provenance=replace(result.provenance, notes=coded["notes"]),
    )


def _within(plain: Any, value: Any, stored: dict[str, list[str]]) -> bool:
    """Whether the object, and those inside it, have only the fields of an earlier format."""
    if isinstance(plain, dict):
        known = stored.get(type(value).__name__, [])
        return all(k in known and _within(v, getattr(value, k), stored) for k, v in plain.items())
    if isinstance(plain, list) and plain and isinstance(plain[0], dict):
        return all(_within(item, own, stored) for item, own in zip(plain, value, strict=True))
    return True


def _coded(sentences: Sequence[str], codes: object) -> tuple[Remark, ...]:
    """Remarks without their codes, as those of format 1 are, get the code ""."""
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
