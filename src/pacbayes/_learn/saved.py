"""A saved model: the columns that it reads, its predictor, and the bytes of its file.

The file is a skops archive of dictionaries, lists, JSON scalars and NumPy arrays, and no more.
It is read and written here, since importing skops takes seconds: it imports all of scikit-learn,
and PyTorch and Dask if they are installed.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import count
from typing import Any, Literal, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._cells.numerals import DECIMAL_NAMES
from pacbayes._errors import InputError
from pacbayes._learn import parts
from pacbayes._learn.linear.predictors import BallPredictor, GaussianPredictor
from pacbayes._learn.table.encoding import Category, Date, Encoding, Notation, Number, Reading
from pacbayes._numerics import Floats
from pacbayes._read import ReadOptions, Table

FORMAT_VERSION = 2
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


@dataclass(frozen=True)
class Column:
    """A column of the training file, and whether the model reads it."""

    name: str
    role: Literal["feature", "target", "unused"]


@dataclass(frozen=True, eq=False)
class Model:
    """``columns`` are those of the training file, in its order. A regressor has no ``classes``."""

    columns: tuple[Column, ...]
    has_header: bool
    predictor: parts.Predictor
    classes: tuple[str, ...]
    cutoff: parts.Cutoff | None = None

    def options_for(self, options: ReadOptions) -> ReadOptions:
        """How to read rows to predict, so that the output lines up with the file.

        Nothing is counted, so a row that is empty or looks like a total gets its prediction too.
        """
        return replace(options, keep_empty_rows=True, skip_summaries=bool(options.skip_summaries))

    def cells(self, table: Table, name: str, feature: Column) -> pl.Series:
        """The table's column ``name``, as the model takes that feature."""
        return raw_cells(table, name)

    def decided(self, outputs: Floats) -> NDArray[Any]:
        """The predictor's numbers, or the class by the cutoff, or else by the greatest share."""
        if not self.classes:
            return outputs
        columns = self.cutoff.columns(outputs) if self.cutoff else outputs.argmax(axis=1)
        return np.asarray(np.array(self.classes, dtype=object)[columns])

    def readings(self) -> list[Reading]:
        """For each column that gives a feature, how the last stage that uses it reads it."""
        used = (reading for encoding in _encodings(self.predictor) for reading in encoding.in_use())
        return list({reading.name: reading for reading in used}.values())

    def parsed(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table with the same predictions, in which what all stages read alike is read once."""
        ways: dict[str, dict[object, Reading]] = {}
        for encoding in _encodings(self.predictor):
            for reading in encoding.rules:
                ways.setdefault(reading.name, {})[type(reading.rule), reading.notation] = reading
        values = {
            name: reading.values(table[name])
            for name, way in ways.items()
            for reading in way.values()
            if len(way) == 1 and not isinstance(reading.rule, Category)
        }
        return pl.DataFrame(table.to_dict() | values)

    def assuming(self, options: ReadOptions) -> "Model":
        """The model for a file whose notation the user has stated."""
        stated = stated_notation(options)
        return replace(self, predictor=_with_notation(self.predictor, stated)) if stated else self

    def to_bytes(self) -> bytes:
        return pack({"format_version": FORMAT_VERSION, "model": _to_plain(self)})

    @staticmethod
    def from_bytes(content: bytes) -> "Model":
        try:
            plain = unpack(content)
            if plain["format_version"] < FORMAT_VERSION:
                from pacbayes._legacy.estimators import older_model

                return older_model(plain["model"])
            if plain["format_version"] == FORMAT_VERSION:
                return cast(Model, from_plain(plain["model"]))
        except _DAMAGE as error:
            raise InputError(
                f"This is not a pacbayes model, or it is damaged: {error}. Get a fresh copy."
            ) from error
        raise InputError(
            f"This model has the newer format version {plain['format_version']}, and this release "
            f"reads up to version {FORMAT_VERSION}. Upgrade pacbayes to open it."
        )


def raw_cells(table: Table, name: str) -> pl.Series:
    """The column as the file has it. What its text means is left to each model's own encoder."""
    column = table.series(name)
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time):
        return column.cast(pl.String)
    return column if column.dtype.is_numeric() else table.typed(name)


def stated_notation(options: ReadOptions) -> dict[str, Any]:
    """The fields of a `Notation` that the user's flags settle."""
    given = {"decimal": DECIMAL_NAMES.get(options.decimal or ""), "day_first": options.day_first}
    return {field: value for field, value in given.items() if value is not None}


_DAMAGE = (
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)

# A file names its pieces by these words, and never by an import path. Add to them; change none.
KINDS: dict[str, Any] = {
    "model": Model,
    "column": Column,
    "encoding": Encoding,
    "reading": Reading,
    "notation": Notation,
    "number": Number,
    "date": Date,
    "category": Category,
    "trees": parts.Trees,
    "encoded": parts.Encoded,
    "constant": parts.Constant,
    "sum": parts.Sum,
    "clipped": parts.Clipped,
    "forest-shares": parts.ForestShares,
    "forest-value": parts.ForestValue,
    "boosted": parts.Boosted,
    "softmax": parts.Softmax,
    "sharpened": parts.Sharpened,
    "cutoff": parts.Cutoff,
    "ball": BallPredictor,
    "gaussian": GaussianPredictor,
}
_WORDS = {kind: word for word, kind in KINDS.items()}
# Fields that the format has, and that hold nothing.
_EMPTY: dict[type, dict[str, Any]] = {
    Column: {"decimal": None, "day_first": None},
    Date: {"formats": []},
}


def _pieces(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _encodings(value: Any) -> Iterator[Encoding]:
    if isinstance(value, Encoding):
        yield value
    elif isinstance(value, tuple) or is_dataclass(value):
        for piece in value if isinstance(value, tuple) else _pieces(value).values():
            yield from _encodings(piece)


def _with_notation(value: Any, stated: Mapping[str, Any]) -> Any:
    if isinstance(value, Notation):
        return replace(value, **stated)
    if isinstance(value, tuple):
        return tuple(_with_notation(item, stated) for item in value)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    pieces = {name: _with_notation(piece, stated) for name, piece in _pieces(value).items()}
    return replace(value, **pieces)


def _to_plain(value: Any) -> Any:
    if type(value) in _WORDS:
        content = {name: _to_plain(piece) for name, piece in _pieces(value).items()}
        return {"kind": _WORDS[type(value)], **content, **_EMPTY.get(type(value), {})}
    if isinstance(value, tuple):
        return [_to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_plain(plain: Any, kinds: Mapping[str, Any] = KINDS) -> Any:
    """The pieces that plain data describe, given the class of each kind."""
    if not isinstance(plain, dict):
        return tuple(from_plain(item, kinds) for item in plain) if type(plain) is list else plain
    kind = kinds[plain["kind"]]
    names = plain.keys() - {"kind", *_EMPTY.get(kind, ())}
    return kind(**{name: from_plain(plain[name], kinds) for name in names})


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
