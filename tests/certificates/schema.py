"""The JSON schema that the certificate's annotations imply.

After a change of format, `python -m tests.certificates.schema` writes it and the samples of the
current version. Samples of released versions are never written again.
"""

import inspect
import json
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import pacbayes as pb
from pacbayes._remarks import Remark
from pacbayes._results import RESULTS
from pacbayes._results.evidence import KINDS, Evidence
from pacbayes._results.formats import FORMAT_VERSION, UNBOUNDED

PUBLISHED = Path(pb.__file__).with_name("certificate.schema.json")
SAMPLES = Path(__file__).parents[1] / "formats"
SCALARS = {int: "integer", float: "number", str: "string", bool: "boolean", NoneType: "null"}
SCALARS[Remark] = "string"
CODES = {
    "description": "The stable codes of the warnings, assumptions and notes, in their order.",
    "type": "object",
    "additionalProperties": {"type": "array", "items": {"type": "string"}},
}


def describe(kind, definitions):
    if kind is Evidence:
        return {"anyOf": [describe(each, definitions) for each in KINDS]}
    if is_dataclass(kind):
        if kind.__name__ not in definitions:
            definitions[kind.__name__] = {}  # Evidence may hold evidence.
            definitions[kind.__name__] = record(kind, definitions)
        return {"$ref": f"#/$defs/{kind.__name__}"}
    if kind in SCALARS:
        return {"type": SCALARS[kind]}
    if kind is Any:  # It is never stored.
        return False
    parts = get_args(kind)
    if get_origin(kind) is Literal:
        return {"enum": list(parts)}
    if get_origin(kind) is not tuple:
        return {"anyOf": [describe(part, definitions) for part in parts]}
    if parts[-1] is Ellipsis:
        return {"type": "array", "items": describe(parts[0], definitions)}
    items = [describe(part, definitions) for part in parts]
    return {"type": "array", "prefixItems": items, "minItems": len(items), "items": False}


def record(kind, definitions):
    hints = get_type_hints(kind)
    properties = {field.name: describe(hints[field.name], definitions) for field in fields(kind)}
    for name in properties.keys() & UNBOUNDED:
        properties[name] = {"anyOf": [properties[name], {"const": "inf"}]}
    for name in (name for name in properties if f"{name}[]" in UNBOUNDED):
        properties[name] = {
            "type": "array",
            "items": {"anyOf": [{"type": "number"}, {"const": "inf"}]},
        }
    if kind in RESULTS:
        properties |= {"format_version": {"const": FORMAT_VERSION}, "codes": CODES}
    needed = [f.name for f in fields(kind) if f.default is f.default_factory is MISSING]
    return {
        "description": " ".join(inspect.getdoc(kind).split("\n\nAttributes")[0].split()),
        "type": "object",
        "properties": properties,
        "required": needed + (["kind"] if "kind" in properties else []),
        "additionalProperties": False,
    }


def schema():
    definitions = {}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"pacbayes certificate, format version {FORMAT_VERSION}",
        "anyOf": [describe(kind, definitions) for kind in RESULTS],
        "$defs": definitions,
    }


if __name__ == "__main__":
    from tests.certificates.samples import certificates, other_results

    PUBLISHED.write_text(json.dumps(schema(), indent=1) + "\n")
    folder = SAMPLES / f"certificates-v{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True, parents=True)
    for name, certificate in (certificates() | other_results()).items():
        (folder / f"{name}.json").write_text(certificate.to_json())
