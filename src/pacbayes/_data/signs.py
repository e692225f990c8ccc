"""Signs, in a table's columns, that its rows are not independent draws from one source."""

from collections.abc import Collection, Mapping

import polars as pl

from pacbayes._data.columns import model_column
from pacbayes._numerics.types import Floats
from pacbayes._remarks import Sign


def signs_in(
    columns: Mapping[str, pl.Series],
    losses: Floats | None,
    *,
    used: Collection[str] = (),
    groups: str | None = None,
    delta: float = 0.05,
    whole: bool = True,
) -> list[Sign]:
    """The signs in a table that a claim about its ``losses`` would be false."""
    if (name := model_column(columns, used)) is None:
        return []
    text = f"Column {name!r} names several models. Choose one with --where."
    return [Sign("several-models", text, "the rows are those of one model")]
