"""The logs of tools that evaluate language models."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.archives import Archive
from pacbayes._read.logs import helm, inspect_ai, lighteval, lm_eval, promptfoo
from pacbayes._read.logs.tables import LogFormat, Values, log_table
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source, open_source
from pacbayes._read.table import Table

FORMATS = (
    helm.FORMAT,
    inspect_ai.FORMAT,
    lighteval.FORMAT,
    lm_eval.FORMAT,
    promptfoo.FORMAT,
)

_JSON_NAMES = (".json", ".jsonl", ".json.gz", ".jsonl.gz")
_OPENING_BYTES = 2**16


def json_log(source: Source, first: Any, values: Values, options: ReadOptions) -> Table | None:
    """The table of a JSON file that is a log. Otherwise ``values`` is left unread."""
    for known in FORMATS:
        with _refusing_other_shapes(source, known):
            if known.json and (log := known.json(source, first, values, options)):
                return log_table(source, known.tool, log)
    return None


def archived_log(archive: Archive) -> Table | None:
    for known in FORMATS:
        with _refusing_other_shapes(archive.source, known):
            if known.archive and (log := known.archive(archive)):
                return log_table(archive.source, known.tool, log)
    return None


def parquet_format(columns: set[str]) -> LogFormat | None:
    return next((known for known in FORMATS if any(c <= columns for c in known.columns)), None)


def parquet_log(known: LogFormat, source: Source, options: ReadOptions) -> Table:
    assert known.parquet is not None
    with _refusing_other_shapes(source, known):
        return log_table(source, known.tool, known.parquet(source))


def log_files(folder: Path) -> list[str]:
    """The logs under a folder, in sorted order, without their summaries and side files."""
    found: dict[Path, str] = {}  # A link, such as HELM's "latest", may lead to a file again.
    visited = {folder.resolve()}
    for parent, folders, files in os.walk(folder, onerror=_refuse_unreadable, followlinks=True):
        folders.sort(key=lambda name: (Path(parent, name).is_symlink(), name))
        for name in folders[:]:
            if name.startswith(".") or (real := Path(parent, name).resolve()) in visited:
                folders.remove(name)
            else:
                visited.add(real)
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if _is_log(path):
                found.setdefault(path.resolve(), str(path))
    return sorted(found.values())


def _is_log(path: Path) -> bool:
    if any(known.names and known.names.fullmatch(path.name) for known in FORMATS):
        return True
    if not (path.name.endswith(_JSON_NAMES) and path.is_file()):
        return False
    start = open_source(str(path)).head(_OPENING_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    return any(known.opening and known.opening.match(start) for known in FORMATS)


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error


@contextmanager
def _refusing_other_shapes(source: Source, known: LogFormat) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise limits.too_deep(source.name) from None
    except (
        *(AttributeError, LookupError, TypeError, ValueError, OverflowError, SyntaxError),
        pl.exceptions.PolarsError,
    ) as error:
        raise InputError(
            f"{source.name} looks like a log of {known.tool}, but is damaged or of an unknown "
            f"version ({type(error).__name__}: {error!s:.200}). Export its scores as CSV."
        ) from error
