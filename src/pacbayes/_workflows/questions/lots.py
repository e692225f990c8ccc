"""The attempts that one table holds for one model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from pacbayes._data.attempts import Reducer
from pacbayes._numerics.types import Ints
from pacbayes._read import Table
from pacbayes._statistics.screening import Batch
from pacbayes._workflows.scoring import Scorer


@dataclass(frozen=True, kw_only=True)
class Lot:
    """A table's rows, with a scorer that gives each one value.

    ``model``, ``questions`` and ``tasks`` are numbers that all lots share. The reducer takes the
    rows of one number in ``samples``, as a log's own does. Without those it takes a question's
    attempts in one task, from all the model's lots.
    """

    table: Table
    scorer: Scorer
    model: int
    questions: Ints
    tasks: Ints
    reducer: Reducer
    binary: bool
    samples: Ints | None = None

    @cached_property
    def batch(self) -> Batch:
        return self.scorer.batch(self.table)

    @property
    def task_column(self) -> str:
        return "task" if self.table.log is None else self.table.log.columns["task"]


def place_of(lots: Sequence[Lot], question: int, *, folder: bool = True) -> str:
    """The file and the row in which a question first stands. Stored notes name no folder."""
    lot = next(lot for lot in lots if question in lot.questions)
    name, row = lot.table.source.name, int(np.argmax(lot.questions == question))
    return f"{name if folder else Path(name).name}, {lot.table.where(row)}"
