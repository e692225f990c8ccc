"""What a column's name and values say that it is: an id, a time, or the name of a model."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from pacbayes._cells.dates import parse_each
from pacbayes._numerics.types import Floats

_ID = re.compile(r"\b(id|uid|uuid|guid|mrn|(user|doc|patient|subject|session)id)\b")
_QUESTION = re.compile(
    r"(question|prompt|input|sample|example|item|case|problem|instance|query)"
    r"(id|idx|hash|text|name|no|number)?|(doc|task|test|q)(id|idx|hash)|id|idx|key"
)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def names_questions(name: str) -> bool:
    """Whether a column's name says that it tells which question a row answers."""
    return bool(_QUESTION.fullmatch(_words(name).replace(" ", "")))


def is_id_like(name: str) -> bool:
    """Whether a column's name says that it identifies a person, a document or the like."""
    return bool(_ID.search(_words(name)))


def is_id(name: str, values: pl.Series) -> bool:
    """Whether a column has many values and a name that calls them ids."""
    return is_id_like(name) and not values.dtype.is_nested() and values.n_unique() >= 20


def model_column(columns: Mapping[str, pl.Series], used: Collection[str]) -> str | None:
    """The column that names several models, if there is one."""
    for name, values in columns.items():
        if _words(name) == "model" and name not in used and values.n_unique() > 1:
            return name
    return None


def times_of(name: str, values: pl.Series) -> Floats | None:
    """A column of times as numbers that grow with time, or None if it holds anything else."""
    if values.dtype == pl.String:
        values = parse_each(values, day_first=False)
    if not values.dtype.is_temporal() or not values.count() or "birth" in _words(name):
        return None
    return values.to_physical().cast(pl.Float64).to_numpy()
