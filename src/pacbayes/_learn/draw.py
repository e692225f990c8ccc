"""The start and the end of every estimator's run: signs and a shuffle, then a certificate."""

import secrets
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy import sparse

from pacbayes._data.signs import signs_in
from pacbayes._learn import splits
from pacbayes._learn.inputs import as_polars, as_series, take_rows
from pacbayes._metrics import Metric
from pacbayes._numerics import Floats
from pacbayes._remarks import Remark, Sign, overruled
from pacbayes._results import Certificate, Evidence, Provenance, Scope, issue

_MOST_CELLS, _MOST_COLUMNS = 2_000_000, 1000  # Of features that are examined for signs.

# Gives the signs in a table, from each row's loss in [0, 1] or NaN; or from None, before training.
Signs = Callable[[Floats | None], list[Sign]]


@dataclass(frozen=True)
class Origin:
    """What a command knows of the rows, and ``X`` and ``y`` do not show.

    ``words`` are fields of the claim's `Scope`. ``table`` holds all the columns of its file
    with their types, and ``signs`` looks for signs in that file.
    """

    words: dict[str, Any]
    table: pl.DataFrame
    signs: Signs


class Draw:
    """A run's rows, their ``shuffle`` and its ``rng``, with what its certificate must say of them.

    It refuses the signs that are not in the estimator's ``assume``. Without a ``random_state``
    there, the seed comes from the system, and not from NumPy's global state.
    """

    def __init__(
        self, estimator: Any, X: Any, y: NDArray[Any], groups: Any, origin: Origin | None
    ) -> None:
        self.X, self.y, self._assume = X, y, estimator.assume
        given = estimator.random_state is not None
        seed = estimator.random_state if given else secrets.randbits(32)
        self.rng, rows = splits.generator(seed), splits.examined_rows(len(y), groups)
        examined = _table(X, y, rows) if origin is None else origin.table[rows]
        if salt := splits.salt_for(examined, rows):
            self.rng = np.random.default_rng([*self.rng.integers(2**32, size=4), *salt])
        self._signs = signs_of(X, y, groups) if origin is None else origin.signs
        signs = [*self._signs(None), *splits.signs_in_order(examined, salt, given=given)]
        self._warnings = overruled(signs, self._assume)
        self.shuffle = splits.shuffle_rows(len(y), groups, self.rng)
        self._seed = int(seed) if isinstance(seed, Integral) else None
        self._words = {"population": self.shuffle.noun, **(origin.words if origin else {})}
        self._checked, self._declared = splits.seed_remarks(salt, given=given)

    def certificate(
        self,
        evidence: Evidence,
        metric: Metric,
        worst: float,
        losses: Floats,
        remarks: tuple[list[Remark], list[Remark]],
        **options: Any,
    ) -> Certificate:
        """Certify evidence about the metric divided by ``worst``. The options go to `issue`.

        ``losses`` are those of the last observations of the shuffle. They may show signs that the
        columns alone did not, such as drift. ``remarks`` say what was checked, and what declared.
        """
        first, by_row = len(self.shuffle) - len(losses), np.full(len(self.shuffle.order), np.nan)
        by_row[self.shuffle.rows(first)] = np.repeat(losses, self.shuffle.sizes(first))
        known = {sign.code for sign in self._warnings}
        new = [sign for sign in self._signs(by_row) if sign.code not in known]
        return issue(
            evidence,
            Scope(quantity=metric.quantity, range=(0.0, worst), root=metric.root, **self._words),
            checked=[*remarks[0], *self._checked],
            declared=[*remarks[1], *self._declared],
            warnings=(*self._warnings, *overruled(new, self._assume)),
            losses=losses,
            provenance=Provenance(seed=self._seed),
            **options,
        )


def signs_of(X: Any, y: NDArray[Any], groups: NDArray[np.intp] | None = None) -> Signs:
    """The search for signs in the leading rows of ``X``, if it is a dense table."""
    if not _is_table(X):
        return lambda _: []
    rows, named = np.arange(min(len(y), _MOST_CELLS // X.shape[1])), hasattr(X, "columns")
    names = map(str, X.columns) if named else (f"x{place}" for place in range(X.shape[1]))
    columns = dict(zip([*names, "(y)"], _table(X, y, rows), strict=True))
    search = partial(signs_in, columns, used=["(y)"], whole=len(rows) == len(y))
    if groups is not None:
        columns["(groups)"], search = pl.Series(groups[rows]), partial(search, groups="(groups)")
    # Ids and times are known by their names, so the losses show nothing more in a bare array.
    return lambda losses: search(None) if losses is None else search(losses[rows]) if named else []


def _is_table(X: Any) -> bool:
    shape: Any = () if sparse.issparse(X) else getattr(X, "shape", ())
    return len(shape) == 2 and 0 < shape[1] <= _MOST_COLUMNS


def _table(X: Any, y: NDArray[Any], rows: NDArray[np.intp]) -> pl.DataFrame:
    """Those rows' features and targets. Features that are no table give a checksum for each row."""
    some = take_rows(X, rows)
    if _is_table(X):
        columns = [_comparable(column) for column in as_polars(some)]
    else:
        each = some.to_numpy() if hasattr(some, "to_numpy") else some
        columns = [pl.Series("rows", [zlib.crc32(_content(row)) for row in each])]
    return pl.DataFrame([*columns, as_series(y[rows]).alias("y")])


def _comparable(column: pl.Series) -> pl.Series:
    """The column as numbers, dates or text, which can be sorted and written down."""
    if column.dtype.is_numeric() or column.dtype in (pl.String, pl.Date, pl.Datetime):
        return column
    if column.dtype in (pl.Boolean, pl.Duration, pl.Time):
        return column.to_physical().cast(pl.Int64)
    return pl.Series(column.name, [str(cell) for cell in column.to_list()])


def _content(row: Any) -> bytes:
    if sparse.issparse(row):
        return bytes(row.indices.tobytes() + row.data.tobytes())
    numeric = isinstance(row, np.ndarray) and row.dtype != object
    return bytes(row.tobytes()) if numeric else str(row).encode(errors="replace")
