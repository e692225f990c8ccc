"""Plain data in a skops archive: dictionaries, lists, JSON scalars and NumPy arrays, no more.

skops can open these files. They are read and written here, since importing skops takes seconds:
it imports all of scikit-learn, and PyTorch and Dask if they are installed.
"""

import io
import json
import zipfile
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

_SCHEMA = "schema.json"
_HEADING = {"protocol": 2, "_skops_version": "0.13.0"}
# The only types that a file may hold, by the name that skops gives their nodes.
_TYPES = {
    "DictNode": ("builtins", "dict"),
    "ListNode": ("builtins", "list"),
    "JsonNode": ("builtins", "str"),
    "TypeNode": ("builtins", "str"),
    "NdArrayNode": ("numpy", "ndarray"),
}


def pack(data: dict[str, Any]) -> bytes:
    """A compressed archive. Equal data give equal bytes, so a repeated run has equal hashes."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        schema = _written(data, archive, count(1))
        _add(archive, _SCHEMA, json.dumps(schema | _HEADING).encode())
    return packed.getvalue()


def unpack(content: bytes) -> Any:
    """The data of an archive. Any other type is refused, and nothing is imported or unpickled."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return _read(json.loads(archive.read(_SCHEMA)), archive)


def _written(value: Any, archive: zipfile.ZipFile, numbers: Iterator[int]) -> dict[str, Any]:
    """The node that describes ``value``. Arrays go into the archive."""
    number = next(numbers)

    def node(loader: str, **fields: Any) -> dict[str, Any]:
        module, name = _TYPES[loader]
        kind = {"__class__": name, "__module__": module, "__loader__": loader}
        return {**kind, "__id__": number, **fields}

    if isinstance(value, dict):
        content = {key: _written(item, archive, numbers) for key, item in value.items()}
        key_types = _written([str] * len(value), archive, numbers)
        return node("DictNode", content=content, key_types=key_types)
    if isinstance(value, list):
        return node("ListNode", content=[_written(item, archive, numbers) for item in value])
    if isinstance(value, np.ndarray):
        np.save(array := io.BytesIO(), value, allow_pickle=False)
        _add(archive, f"{number}.npy", array.getvalue())
        return node("NdArrayNode", type="numpy", file=f"{number}.npy")
    if value is str:
        return node("TypeNode")
    return node("JsonNode", content=json.dumps(value), is_json=True)


def _read(node: dict[str, Any], archive: zipfile.ZipFile) -> Any:
    loader, kind = node["__loader__"], (node["__module__"], node["__class__"])
    if _TYPES.get(loader) != kind:
        raise ValueError(f"it holds a {'.'.join(kind)}, which is not a trusted type")
    if loader == "DictNode":
        return {key: _read(item, archive) for key, item in node["content"].items()}
    if loader == "ListNode":
        return [_read(item, archive) for item in node["content"]]
    if loader == "NdArrayNode":
        return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)
    return json.loads(node["content"])


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    undated = zipfile.ZipInfo(name)
    archive.writestr(undated, content, zipfile.ZIP_DEFLATED, compresslevel=1)
