"""A column of classes, groups or other labels, held as a number for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._numerics.types import Bools, Ints


@dataclass(frozen=True, eq=False)
class Labels:
    """Row i has the label ``names[codes[i]]``, or none if its code is -1.

    The names are distinct, and some may belong to no row. Those from a file are text.
    """

    codes: Ints
    names: NDArray[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.names)

    @property
    def gaps(self) -> Bools:
        """Which rows have no label."""
        return self.codes < 0

    def among(self, names: Sequence[Any]) -> Bools:
        """Which rows have one of these labels."""
        return np.append(np.isin(self.names, np.array(names, dtype=object)), False)[self.codes]

    def tolist(self) -> list[Any]:
        """Each row's label, or None."""
        return list(np.append(self.names.astype(object), np.array([None]))[self.codes])
