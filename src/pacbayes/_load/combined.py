"""Several tables as one, with their rows in turn or joined. Each cell stays in its own file."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from pacbayes._data.labels import Labels
from pacbayes._errors import InputError
from pacbayes._load.source import Columns
from pacbayes._numerics.types import Floats, Ints
from pacbayes._read import fold
from pacbayes._remarks import Remark, Sign


@dataclass(frozen=True)
class Piece:
    """A table, where its ``rows`` stand in the whole, and its own name for each column there."""

    table: Columns
    rows: Ints
    names: Mapping[str, str]


@dataclass(frozen=True)
class Combined:
    """A cell comes from the first piece that has its row and its column, or else is missing."""

    pieces: Sequence[Piece]
    length: int

    @classmethod
    def stacked(cls, tables: Sequence[Columns]) -> "Combined":
        """The rows of each table in turn. Columns are matched by name."""
        spelled = {fold(name): name for table in tables[::-1] for name in table.names}
        ends, pieces = np.cumsum([len(table) for table in tables]), []
        for table, end in zip(tables, ends, strict=True):
            names = {spelled[fold(name)]: name for name in table.names}
            names |= {name: name for name in table.names if len(names) < len(table.names)}
            pieces.append(Piece(table, np.arange(end - len(table), end), names))
        return cls(pieces, int(ends[-1]))

    def __len__(self) -> int:
        return self.length

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for piece in self.pieces for name in piece.names))

    @property
    def notes(self) -> list[Remark]:
        return [note for piece in self.pieces for note in piece.table.notes]

    @property
    def signs(self) -> list[Sign]:
        return [sign for piece in self.pieces for sign in piece.table.signs]

    def resolve(self, col: str) -> str:
        for piece in () if col in self.names else self.pieces:
            with suppress(InputError, KeyError):
                return {own: name for name, own in piece.names.items()}[piece.table.resolve(col)]
        return col if col in self.names else self.pieces[0].table.resolve(col)

    def take(self, rows: Any) -> Self:
        kept = np.zeros(self.length, dtype=bool)
        kept[rows] = True
        places = np.cumsum(kept) - 1
        pieces = [
            Piece(one.table.take(kept[one.rows]), places[one.rows[kept[one.rows]]], one.names)
            for one in self.pieces
        ]
        return type(self)(pieces, int(kept.sum()))

    def cell(self, row_index: int, name: str) -> str:
        holders = [piece for piece in self.pieces if row_index in piece.rows]
        piece = next((one for one in holders if name in one.names), holders[0])
        row, first = int(np.argmax(piece.rows == row_index)), piece.table.names[0]
        if name in piece.names:
            return piece.table.cell(row, piece.names[name])
        return f"{piece.table.cell(row, first)} has no match with a column {name!r}"

    def numbers(
        self, name: str, high: float = 1.0, low: float | None = None, *, is_loss: bool = False
    ) -> Floats:
        values = np.full(self.length, np.nan)
        for piece in self._having(name)[::-1]:
            values[piece.rows] = piece.table.numbers(piece.names[name], high, low, is_loss=is_loss)
        return values

    def coded(self, name: str, *, classes: bool = False) -> Labels:
        parts = [one.table.coded(one.names[name], classes=classes) for one in self._having(name)]
        labels = Labels.joined(parts)
        return Labels(np.append(labels.codes, -1)[self._origins(name)], labels.names)

    def is_binary(self, name: str) -> bool:
        return all(piece.table.is_binary(piece.names[name]) for piece in self._having(name))

    def precision(self, name: str) -> type[np.floating]:
        piece = self._having(name)[0]
        return piece.table.precision(piece.names[name])

    def series(self, name: str) -> pl.Series:
        return self._gathered(name, lambda table, own: table.series(own))

    def typed(self, name: str) -> pl.Series:
        return self._gathered(name, lambda table, own: table.typed(own))

    def _having(self, name: str) -> list[Piece]:
        name = self.resolve(name)
        return [piece for piece in self.pieces if name in piece.names and len(piece.rows)] or [
            next(piece for piece in self.pieces if name in piece.names)
        ]

    def _origins(self, name: str) -> Ints:
        """For each row, its place among the rows of the pieces that have the column, or -1."""
        rows = np.concatenate([piece.rows for piece in self._having(name)])
        origins = np.full(self.length, -1)
        origins[rows[::-1]] = np.arange(len(rows))[::-1]
        return origins

    def _gathered(self, name: str, read: Callable[[Columns, str], pl.Series]) -> pl.Series:
        parts = [read(piece.table, piece.names[name]) for piece in self._having(name)]
        if len({part.dtype for part in parts}) > 1:
            parts = [pl.Series(list(map(str, p))) if p.dtype.is_nested() else p for p in parts]
            parts = [part.cast(pl.String) for part in parts]
        return pl.concat(parts).gather(pl.Series(self._origins(name)).replace(-1, None))
