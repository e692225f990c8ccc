"""Notes on the columns from which a model learns nothing, or next to nothing."""

from collections.abc import Iterable, Iterator

import polars as pl

from pacbayes._learn.tabular.columns import Category
from pacbayes._learn.tabular.encoding import Encoding, Reading
from pacbayes._remarks import Remark

_MOSTLY_NEW = 0.9
_REASONS = {
    "empty-column": "Not used, since every cell is empty: {}.",
    "constant-column": "Not used, since the training rows all hold one value: {}.",
    "unique-text-column": (
        "Of little or no use, since the text hardly ever repeats: {}. Text counts as categories, "
        "and is not split into words. If it holds numbers or dates, write those plainly."
    ),
}


def unused_notes(encodings: Iterable[Encoding], typed: pl.DataFrame) -> Iterator[Remark]:
    """A note for each reason, given every stage's encoding and the features with their types."""
    used = {reading.name: reading for encoding in encodings for reading in encoding.in_use()}
    found = {column.name: _reason(column, used.get(column.name)) for column in typed}
    for code, text in _REASONS.items():
        if names := [name for name, reason in found.items() if reason == code]:
            yield Remark(code, text.format(", ".join(map(repr, names))))


def _reason(column: pl.Series, reading: Reading | None) -> str | None:
    if reading is not None:
        new = reading.strangers > _MOSTLY_NEW * (1 - reading.gaps)
        return "unique-text-column" if new and isinstance(reading.rule, Category) else None
    values = column.drop_nulls()
    if not len(values):
        return "empty-column"
    rarely_repeats = column.dtype == pl.String and 2 * values.n_unique() > len(column)
    return "unique-text-column" if rarely_repeats else "constant-column"
