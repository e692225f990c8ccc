"""The three UCI data sets of Tolstikhin and Seldin's Table 1. docs/papers.md has the credits."""

import http.client
import os
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from pacbayes._errors import InputError
from pacbayes._files import write_files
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
_BASE_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_MAX_BYTES = 20_000_000  # The largest file has under a million.
_TIMEOUT_SECONDS = 30
_REMEDY = "Try again, or put the files in a folder and name it with --data."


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


def cached(remote: str, check: Callable[[Path], object]) -> Path:
    """The local copy of a file, fetched if there is none.

    A download enters the cache only when it is whole and ``check`` has read it without an
    `InputError`. ``PACBAYES_UCI_URL`` names a mirror, and ``XDG_CACHE_HOME`` moves the cache.
    """
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pacbayes" / "uci"
    name = PurePosixPath(remote).name
    if not (folder / name).is_file():
        url = f"{(os.environ.get('PACBAYES_UCI_URL') or _BASE_URL).rstrip('/')}/{remote}"
        content = _fetch(url)
        with tempfile.TemporaryDirectory() as trial:
            write_files(Path(trial), {name: content})
            try:
                check(Path(trial) / name)
            except InputError as error:
                raise InputError(f"{url} did not give the data set. {_REMEDY}") from error
        write_files(folder, {name: content})
    return folder / name


def _fetch(url: str) -> bytes:
    if not url.startswith(("https://", "http://")):
        raise InputError("PACBAYES_UCI_URL must start with https:// or http://.")
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(_MAX_BYTES + 1)
            missing = response.length
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise InputError(f"Cannot download {url}: {error}. {_REMEDY}") from error
    if len(content) > _MAX_BYTES:
        raise InputError(f"{url} is far larger than the data set. {_REMEDY}")
    if missing:
        raise InputError(f"The download of {url} was cut short. {_REMEDY}")
    return content
