"""Several tables as one, with their rows in turn or joined. Each cell stays in its own file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from pacbayes._data.labels import Labels
from pacbayes._errors import InputError
from pacbayes._load.source import Columns
from pacbayes._numerics import Floats, Ints
from pacbayes._read import fold
from pacbayes._remarks import Remark, Sign


class Piece(NamedTuple):
    """A table, where its ``rows`` stand in the whole, and its own name for each column there."""

    table: Columns
    rows: Ints
    names: Mapping[str, str]


@dataclass(frozen=True)
class Combined:
    """A cell comes from the first piece that has its row and its column, or else is missing."""

    pieces: Sequence[Piece]
    length: int
    _coded: dict[tuple[str, bool], Labels] = field(default_factory=dict)  # Ids are slow to code.

    @classmethod
    def stacked(cls, tables: Sequence[Columns]) -> Columns:
        """The rows of each table in turn. Columns are matched by name."""
        if len(tables) == 1:
            return tables[0]
        spelled = {fold(name): name for table in tables[::-1] for name in table.names}
        ends, pieces = np.cumsum([len(table) for table in tables]), []
        for table, end in zip(tables, ends, strict=True):
            names = {spelled[fold(name)]: name for name in table.names}
            names |= {name: name for name in table.names if len(names) < len(table.names)}
            pieces.append(Piece(table, np.arange(end - len(table), end), names))
        return cls(pieces, int(ends[-1]))

    def __len__(self) -> int:
        return self.length

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for piece in self.pieces for name in piece.names))

    @property
    def notes(self) -> list[Remark]:
        return [note for piece in self.pieces for note in piece.table.notes]

    @property
    def signs(self) -> list[Sign]:
        return [sign for piece in self.pieces for sign in piece.table.signs]

    def resolve(self, col: str) -> str:
        """The name meant, as the first piece that has such a column understands it."""
        for piece in () if col in self.names else self.pieces:
            with suppress(InputError, KeyError):
                return {own: name for name, own in piece.names.items()}[piece.table.resolve(col)]
        return col if col in self.names else self.pieces[0].table.resolve(col)

    def take(self, rows: Any) -> Self:
        """The rows that a mask or some indices select, in their order here."""
        kept = np.zeros(self.length, dtype=bool)
        kept[rows] = True
        places = np.cumsum(kept) - 1
        pieces = [Piece(t.take(kept[at]), places[at[kept[at]]], n) for t, at, n in self.pieces]
        return type(self)(pieces, int(kept.sum()))

    def cell(self, row_index: int, name: str) -> str:
        """The cell's place in its own file, or else its row's."""
        holders = [piece for piece in self.pieces if row_index in piece.rows]
        table, rows, names = max(holders, key=lambda piece: name in piece.names)
        return table.cell(int(np.argmax(rows == row_index)), names.get(name, table.names[0]))

    def numbers(self, name: str, *limits: Any, **options: Any) -> Floats:
        parts = [table.numbers(own, *limits, **options) for table, own in self._having(name)]
        return np.concatenate([*parts, [np.nan]])[self._origins(name)]

    def coded(self, name: str, *, classes: bool = False) -> Labels:
        if (key := (name, classes)) not in self._coded:
            labels = Labels.joined([t.coded(own, classes=classes) for t, own in self._having(name)])
            codes = np.append(labels.codes, -1)[self._origins(name)]
            self._coded[key] = Labels(codes, labels.names)
        return self._coded[key]

    def is_binary(self, name: str) -> bool:
        return all(table.is_binary(own) for table, own in self._having(name) if len(table))

    def precision(self, name: str) -> type[np.floating]:
        return next(table.precision(own) for table, own in self._having(name))

    def series(self, name: str) -> pl.Series:
        return self._gathered(name, [table.series(own) for table, own in self._having(name)])

    def typed(self, name: str) -> pl.Series:
        return self._gathered(name, [table.typed(own) for table, own in self._having(name)])

    def _having(self, name: str) -> list[tuple[Columns, str]]:
        """The tables that have a column, each with its own name for it."""
        return [(table, names[name]) for table, _, names in self.pieces if name in names]

    def _origins(self, name: str) -> Ints:
        """For each row, its place among the rows of the pieces that have the column, or -1."""
        rows = np.concatenate([piece.rows for piece in self.pieces if name in piece.names])
        origins = np.full(self.length, -1)
        origins[rows[::-1]] = np.arange(len(rows))[::-1]
        return origins

    def _gathered(self, name: str, parts: list[pl.Series]) -> pl.Series:
        """The pieces' columns as one, which is text if their types differ."""
        parts = [part for part in parts if len(part)] or parts
        if len({part.dtype for part in parts}) > 1:
            parts = [pl.Series(list(map(str, p))) if p.dtype.is_nested() else p for p in parts]
            parts = [part.cast(pl.String) for part in parts]
        return pl.concat(parts).gather(pl.Series(self._origins(name)).replace(-1, None))
