"""A saved model: the columns that it reads, its predictor, and the bytes of its file."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._learn.linear.predictors import BallPredictor, GaussianPredictor
from pacbayes._learn.saved import archive, parts
from pacbayes._learn.saved.trees import Trees
from pacbayes._learn.tabular import columns
from pacbayes._learn.tabular.encoding import Encoding, Reading
from pacbayes._learn.tabular.notation import Notation
from pacbayes._numerics.types import Floats

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Column:
    """A column of the training file, and whether the model reads it.

    In format 1 a feature's role is its type, and ``decimal`` and ``day_first`` say how the training
    file wrote it. Since then each encoding holds its own types and notation.
    """

    name: str
    role: Literal["feature", "target", "unused", "number", "date", "text"]
    decimal: str | None = None
    day_first: bool | None = None

    @property
    def is_feature(self) -> bool:
        return self.role not in ("target", "unused")


@dataclass(frozen=True, eq=False)
class Model:
    """``columns`` are those of the training file, in its order. A regressor has no ``classes``."""

    columns: tuple[Column, ...]
    has_header: bool
    predictor: parts.Predictor
    classes: tuple[str, ...]
    cutoff: parts.Cutoff | None = None

    def predict(self, table: pl.DataFrame) -> NDArray[Any]:
        return self.decided(self.predictor.predict(table))

    def decided(self, outputs: Floats) -> NDArray[Any]:
        """The predictor's numbers, or the class by the cutoff, or else by the greatest share."""
        if not self.classes:
            return outputs
        columns = self.cutoff.columns(outputs) if self.cutoff else outputs.argmax(axis=1)
        return np.asarray(np.array(self.classes, dtype=object)[columns])

    def readings(self) -> dict[str, Reading]:
        """For each column that gives a feature, how the last stage that uses it reads it."""
        used = (reading for encoding in _encodings(self.predictor) for reading in encoding.in_use())
        return {reading.name: reading for reading in used}

    def parsed(self, table: pl.DataFrame) -> pl.DataFrame:
        """A table with the same predictions, in which what all stages read alike is read once."""
        ways: dict[str, dict[object, Reading]] = {}
        for encoding in _encodings(self.predictor):
            for one in encoding.rules:
                if isinstance(one, Reading):
                    ways.setdefault(one.name, {})[type(one.rule), one.notation] = one
        shared = [one for way in ways.values() if len(way) == 1 for one in way.values()]
        values = {
            one.name: one.values(table[one.name])
            for one in shared
            if not isinstance(one.rule, columns.Category)
        }
        return pl.DataFrame(table.to_dict() | values)

    def assuming(self, stated: Mapping[str, Any]) -> "Model":
        """The model for a file whose `Notation` has these fields."""
        return replace(self, predictor=_with_notation(self.predictor, stated)) if stated else self

    def to_bytes(self) -> bytes:
        return archive.pack({"format_version": FORMAT_VERSION, "model": _to_plain(self)})

    @staticmethod
    def from_bytes(content: bytes) -> "Model":
        try:
            plain = archive.unpack(content)
            if plain["format_version"] <= FORMAT_VERSION:
                return Model(**_fields_from_plain(plain["model"]))
        except _DAMAGE as error:
            raise InputError(
                f"This is not a pacbayes model, or it is damaged: {error}. Get a fresh copy."
            ) from error
        raise InputError(
            f"This model has the newer format version {plain['format_version']}, and this release "
            f"reads up to version {FORMAT_VERSION}. Upgrade pacbayes to open it."
        )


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
_KINDS: dict[str, Any] = {
    "model": Model,
    "column": Column,
    "encoding": Encoding,
    "reading": Reading,
    "notation": Notation,
    "number": columns.Number,
    "date": columns.Date,
    "category": columns.Category,
    "trees": Trees,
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
_WORDS = {kind: word for word, kind in _KINDS.items()}


def _pieces(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}


def _encodings(value: Any) -> Iterator[Encoding]:
    if isinstance(value, Encoding):
        yield value
    elif isinstance(value, tuple) or type(value) in _WORDS:
        for piece in value if isinstance(value, tuple) else _pieces(value).values():
            yield from _encodings(piece)


def _with_notation(value: Any, stated: Mapping[str, Any]) -> Any:
    if isinstance(value, Notation):
        return replace(value, **stated)
    if isinstance(value, tuple):
        return tuple(_with_notation(item, stated) for item in value)
    if type(value) not in _WORDS:
        return value
    return type(value)(**{key: _with_notation(one, stated) for key, one in _pieces(value).items()})


def _to_plain(value: Any) -> Any:
    if type(value) in _WORDS:
        content = {name: _to_plain(piece) for name, piece in _pieces(value).items()}
        return {"kind": _WORDS[type(value)], **content}
    if isinstance(value, tuple):
        return [_to_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _from_plain(plain: Any) -> Any:
    if isinstance(plain, dict):
        return _KINDS[plain["kind"]](**_fields_from_plain(plain))
    return tuple(map(_from_plain, plain)) if isinstance(plain, list) else plain


def _fields_from_plain(plain: dict[str, Any]) -> dict[str, Any]:
    return {name: _from_plain(value) for name, value in plain.items() if name != "kind"}
