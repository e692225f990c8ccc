"""The moments of each column of a loss matrix, in one pass and in little memory."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._data.merging import Fingerprint, bit_totals, merged
from pacbayes._data.rows import by_position
from pacbayes._errors import InputError
from pacbayes._numerics import Floats

_TILE = 2**17  # Values at a time, so that each pass after the first runs in the cache.
_TILES_A_BLOCK = 16
_THREADS = 4


@dataclass(frozen=True)
class ColumnSums:
    """For each column of losses in [0, 1]: the sums of x, of x^2 and of max(1/2 - x, 0).

    The last is kept only on request. No term is negative, so each sum has a relative error of at
    most one roundoff for each of the ``depth`` additions that a term went through.
    """

    n: int
    sums: Floats
    depth: int
    fingerprint: Fingerprint

    @classmethod
    def of(cls, losses: NDArray[Any], limits: tuple[float, float], shortfall: bool) -> "ColumnSums":
        """The sums for rows by columns in the given range.

        Threads share the blocks of a large matrix. The blocks depend on its shape and layout
        alone, so the number of processors does not change the result.
        """
        height, _ = _tile_shape(losses)
        step = max(-(-len(losses) // (_THREADS * height)), _TILES_A_BLOCK) * height

        def block(top: int) -> "ColumnSums":
            return cls._of_block(losses[top : top + step], limits, shortfall, top)

        if len(losses) <= step:
            return block(0)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _THREADS)) as threads:
            return merged(*threads.map(block, range(0, len(losses), step)))

    @classmethod
    @np.errstate(invalid="ignore", over="ignore")  # Such values are refused just after their sum.
    def _of_block(
        cls, losses: NDArray[Any], limits: tuple[float, float], shortfall: bool, first_row: int
    ) -> "ColumnSums":
        (n, breadth), (height, stride), (low, high) = losses.shape, _tile_shape(losses), limits
        sums, totals, width = np.zeros((3, breadth)), np.zeros(n, np.uint64), high - low
        # Scaling waits until the end, which saves a pass, unless the squares might overflow.
        scale = width if 1e-50 < width < 1e50 else 1.0
        for top, left in product(range(0, n, height), range(0, breadth, stride)):
            rows, columns = slice(top, top + height), slice(left, left + stride)
            moved = losses[rows, columns].astype(np.float64, copy=False)
            moved = moved - low if low else moved
            tile, ones = moved if scale == width else moved / width, np.ones(len(moved))
            sums[0, columns] += ones @ tile  # First, as BLAS is the quickest to fill the cache.
            # One pass for the whole check: read as unsigned integers, floats from 0 up keep their
            # order, and negative ones and NaN come above them all.
            if moved.view(np.uint64).max() > np.float64(width).view(np.uint64):
                refuse_unfit(losses[rows, columns].astype(float), limits, first_row + top, left)
            totals[rows] += bit_totals(losses[rows, columns] if low else moved)
            sums[1, columns] += np.einsum("ij,ij->j", tile, tile)
            if shortfall:
                sums[2, columns] += ones @ np.maximum(scale / 2 - tile, 0.0)
        scaled = sums / [[scale], [scale**2], [scale]]
        return cls(n, scaled, height + n // height, Fingerprint.of(losses, totals))

    def merge(self, *others: "ColumnSums") -> "ColumnSums":
        """The sums over the rows of them all."""
        parts = (self, *others)
        n, sums, fingerprint = (
            merged(*(getattr(one, name) for one in parts)) for name in ("n", "sums", "fingerprint")
        )
        return ColumnSums(n, sums, max(one.depth for one in parts) + len(others), fingerprint)

    def statistics(self) -> dict[str, Floats]:
        """Each column's statistics, rounded outward by enough to cover their weighted mean too."""
        error = (self.depth + 64) * 2.0**-53
        risk, squares, shortfall = self.sums / self.n
        result = {
            # Split-kl needs the shortfall from below, and risk + shortfall from above.
            "risk": np.minimum(risk * (1 + error) + 2 * error * shortfall, 1.0),
            # By so much that the variance which it implies beside that risk errs upward too.
            "second_moment": np.minimum(squares * (1 + 8 * error), 1.0),
            "shortfall": shortfall * (1 - error),
        }
        if self.n > 1:
            spread = np.maximum(squares - risk**2, 0.0) + 4 * error * squares
            result["sample_variance"] = np.minimum(spread * self.n / (self.n - 1), 0.5)
        return result


def refuse_unfit(
    values: Floats, limits: tuple[float, float], top: int = 0, left: int = 0, name: str = "losses"
) -> None:
    """Refuse a value that is missing or outside the limits, in a tile that starts at that place."""
    if (unfit := ~((values >= limits[0]) & (values <= limits[1]))).any():
        row, column = divmod(int(unfit.argmax()), values.shape[1])
        place = by_position(top + row, f"{name}, column {left + column}")
        value = values[row, column]
        if np.isnan(value):
            raise InputError(
                f"{place}: the value is missing (NaN). Fill it in; the worst is always safe."
            )
        raise InputError(
            f"{place}: {float(value)!r} is outside the declared range {limits[0]:.15g} to "
            f"{limits[1]:.15g}. Correct the value, or declare a range that holds every possible "
            "one."
        )


def _tile_shape(losses: NDArray[Any]) -> tuple[int, int]:
    """Tiles run along the axis that is contiguous in memory."""
    rows, columns = losses.shape
    if columns > 1 and abs(losses.strides[0]) < abs(losses.strides[1]):
        height = min(max(rows, 1), 4096)
        return height, _TILE // height
    breadth = min(columns, _TILE)
    return min(max(rows, 1), _TILE // breadth, 1024), breadth
