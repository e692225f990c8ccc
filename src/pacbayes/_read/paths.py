"""The files that paths, patterns and folders stand for."""

import glob
from collections.abc import Sequence
from pathlib import Path

from pacbayes._errors import InputError
from pacbayes._read.logs import log_files
from pacbayes._read.names import listing
from pacbayes._read.source import local_path
from pacbayes._read.typed.parquet import is_empty_part, is_parquet
from pacbayes._remarks import Remark

_TABLES = {".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xls", ".npy"}
_PERHAPS_TABLES = {".json", ".txt", ".data"}  # Beside tables, these are side files.
_VERSIONED = ("_delta_log", ".hoodie", "metadata/*.metadata.json")


def expand(sources: Sequence[str]) -> list[str]:
    """Paths, with patterns and folders expanded in sorted order. No file may be named twice."""
    return gather(sources)[0]


def gather(sources: Sequence[str]) -> tuple[list[str], list[Remark]]:
    """As ``expand``, with notes on the files that were left out."""
    paths: dict[object, str] = {}
    notes: list[Remark] = []
    for path in (path for source in sources for path in _matches(source, notes)):
        if (identity := _identity(path)) in paths:
            alias = "" if paths[identity] == path else f" (also as {paths[identity]})"
            raise InputError(
                f"{path} is named twice{alias}, so its rows would count twice. Name it once."
            )
        paths[identity] = path
    if not paths:
        raise InputError("No file was named. Give a path, or '-' for standard input.")
    found = list(paths.values())
    empty = dict.fromkeys(path for path in found if len(found) > 1 and is_empty_part(path))
    if 0 < len(empty) < len(found):
        notes.append(Remark("empty-parts", f"Left out, as they have no rows: {_listed([*empty])}."))
        found = [path for path in found if path not in empty]
    return found, notes


def _listed(paths: Sequence[Path | str]) -> str:
    return listing([Path(path).name for path in paths], 5)


def _matches(source: str, notes: list[Remark]) -> list[str]:
    if source != "-" and _is_folder(source):
        return log_files(local_path(source)) or _tables_under(local_path(source), notes)
    if not any(char in source for char in "*?[") or _identity(source) != source:
        return [source]
    found = glob.glob(str(local_path(source)), recursive=True)  # noqa: PTH207 (may be absolute)
    if not (files := sorted(path for path in found if not Path(path).is_dir())):
        raise InputError(f"No file matches {source}. Check the path.")
    return files


def _is_folder(source: str) -> bool:
    try:
        return bool(source) and local_path(source).is_dir()
    except OSError:  # Opening it will say why.
        return False


def _tables_under(folder: Path, notes: list[Remark]) -> list[str]:
    if any(any(folder.glob(f"**/{name}")) for name in _VERSIONED):
        raise InputError(
            f"{folder} holds a Delta, Hudi or Iceberg table, whose files include rows that were "
            "since changed or deleted. Export the table to Parquet."
        )
    files = sorted(p for p in folder.rglob("*") if p.is_file() and not _hidden(p, folder))
    kinds = {path: _kind(path) for path in files}
    chosen = _TABLES & set(kinds.values()) or _PERHAPS_TABLES & set(kinds.values())
    if not chosen:
        raise InputError(f"{folder} is a folder without tables or logs. Name a file.")
    if len(chosen) > 1:
        raise InputError(
            f"{folder} holds files of several kinds ({', '.join(sorted(chosen))}), which may be "
            f"copies. Give a pattern, such as '{folder / '**' / ('*' + min(chosen))}'."
        )
    if others := [path for path in files if kinds[path] not in chosen]:
        notes.append(Remark("other-files", f"Left out of the folder: {_listed(others)}."))
    return [str(path) for path in files if kinds[path] in chosen]


def _hidden(path: Path, folder: Path) -> bool:
    """Such as _SUCCESS, checksums, unfinished parts and a spreadsheet's lock."""
    parts = path.relative_to(folder).parts
    return any(part.startswith((".", "_", "~$")) and "=" not in part for part in parts)


def _kind(path: Path) -> str:
    return ".parquet" if is_parquet(path) else Path(path.name.lower().removesuffix(".gz")).suffix


def _identity(path: str) -> object:
    """The same for all names of one file; the path itself if there is no such file."""
    try:
        status = Path(path).stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()
