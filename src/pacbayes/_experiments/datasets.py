"""The three UCI data sets of Tolstikhin and Seldin's Table 1. docs/papers.md has the credits."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from pacbayes._errors import InputError
from pacbayes._experiments.download import cached
from pacbayes._numerics.types import Floats
from pacbayes._read import read_table


@dataclass(frozen=True)
class _Layout:
    """A set's files as paths at UCI, their number of columns, and which of those are used."""

    files: tuple[str, ...]
    width: int
    features: slice
    target: int


_LAYOUTS = {
    "winequality": _Layout(
        ("wine-quality/winequality-red.csv", "wine-quality/winequality-white.csv"),
        12,
        slice(11),
        11,
    ),
    # The 16 voice measures predict motor_UPDRS.
    "parkinsons": _Layout(
        ("parkinsons/telemonitoring/parkinsons_updrs.data",), 22, slice(6, 22), 4
    ),
    "concrete": _Layout(("concrete/compressive/Concrete_Data.xls",), 9, slice(8), 8),
}
NAMES = tuple(_LAYOUTS)


def load(name: str, folder: Path | None) -> tuple[Floats, Floats]:
    """One of `NAMES` in the paper's units: centred, with |x| <= 1 and |y| <= 1/2.

    The files lie in ``folder`` or its subfolder uci, and are downloaded if it is None. The
    scaling reads every row, so it suits comparisons with the paper, and no real certificate.
    """
    layout = _LAYOUTS[name]
    read = partial(_read, width=layout.width)
    paths = [cached(file, read) if folder is None else _find(folder, file) for file in layout.files]
    table = np.vstack([read(path) for path in paths])
    table -= table.mean(axis=0)
    X, y = table[:, layout.features], table[:, layout.target]
    if not (X.any() and y.any()):
        raise InputError(f"The rows of {paths[0]} do not vary. Use the file as UCI gives it.")
    return X / np.linalg.norm(X, axis=1).max(), y / (2 * np.abs(y).max())


def _find(folder: Path, remote: str) -> Path:
    """The file as UCI names it, or else an export of it to CSV."""
    name = PurePosixPath(remote).name
    for path in (folder / name, folder / "uci" / name, (folder / name).with_suffix(".csv")):
        if path.is_file():
            return path
    raise InputError(
        f"There is no {name} in {folder}. Name the folder that holds the UCI files, or leave "
        "--data out to download them."
    )


def _read(path: Path, width: int) -> Floats:
    table = read_table(str(path))
    if len(table.names) != width or len(table) < 10:
        raise InputError(
            f"{path} has {len(table)} rows and {len(table.names)} columns, where the data set has "
            f"over a thousand rows and {width} columns. Use the file as UCI gives it."
        )
    values = np.column_stack([table.numbers(name) for name in table.names])
    if (gaps := np.flatnonzero(~np.isfinite(values).all(axis=1))).size:
        raise InputError(
            f"{path}, {table.where(int(gaps[0]))}: a value is missing or infinite. Use the file "
            "as UCI gives it."
        )
    return values
