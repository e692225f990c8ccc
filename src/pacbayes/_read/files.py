"""From paths to tables: which files they stand for, which format each has, and its partitions."""

import functools
import glob
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import numpy as np
import polars as pl

from pacbayes._cells.numerals import is_number
from pacbayes._errors import InputError
from pacbayes._files import is_part_of_a_result
from pacbayes._read import summaries
from pacbayes._read.logs import inspect_ai, lm_eval, others, swe_bench, understanding
from pacbayes._read.names import Names, fold
from pacbayes._read.records import TOP, is_json, json_values, read_records
from pacbayes._read.sheets import read_workbook
from pacbayes._read.source import ReadOptions, Source, local_path, open_source, refusing
from pacbayes._read.summaries import Survey, Verdict
from pacbayes._read.table import Table, join_tables
from pacbayes._read.text import TextPart, open_text
from pacbayes._read.typed import ParquetPart, open_parquet, read_array, scanned
from pacbayes._remarks import Remark

_DETECT = ReadOptions()
_PARQUET = (b"PAR1\x15", b"PAR1\x19")
_FOREIGN = {
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"\x1f\x8b"): "a packed file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded",
    (b"%PDF-",): "a PDF document",
    (b"ARROW1", b"SQLite format 3", b"\x89HDF"): "an Arrow, SQLite or HDF5 file",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "a web page or XML",
    (b"version https://git-lfs",): "a Git LFS pointer, not the file that it points to",
}
_TABLES = {".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xls", ".npy"}
_PERHAPS_TABLES = {".json", ".txt", ".data"}  # Beside tables, these are side files.
_VERSIONED = ("_delta_log", ".hoodie", "metadata/*.metadata.json")
_LOGS = inspect_ai, lm_eval, others, swe_bench
_JSON_LOGS = inspect_ai.read_json, lm_eval.read_json, others.read_json, swe_bench.read_json
_ONE_AT_A_TIME = threading.Lock()  # Threads wait for a verdict, and do not each read the file.


@dataclass(frozen=True)
class _Whole:
    """A file of a format that is read in one go."""

    source: Source
    options: ReadOptions
    size: int

    def chunks(self, columns: Sequence[str] | None, numbers: Sequence[str] = ()) -> Iterator[Table]:
        yield self.whole()

    def split(self) -> list["_Whole"]:
        return [self]

    def whole(self) -> Table:
        source, options = self.source, self.options
        start = source.head(6)
        log: Table | None
        if start == b"\x93NUMPY":
            return read_array(source, options)
        if start.startswith((b"PK", b"\xd0", b"PAR1")):
            with understanding(source):
                reader = others.read_lighteval if start[1:2] == b"A" else inspect_ai.read_archive
                log = None if start[0] == 0xD0 else reader(source)
            return read_workbook(source, options) if log is None else log
        too_deep = f"{source.name} is nested too deeply"
        with refusing((RecursionError,), too_deep, "Save flat records."):
            rest = json_values(source, options)
            values = chain([first := next(rest)], rest)
            for read in _JSON_LOGS if options.records is None else ():
                with understanding(source):
                    log = read(source, first[1], values, options)
                if log is not None:
                    return log
            return read_records(source, values, options)


_Part: TypeAlias = TextPart | ParquetPart | _Whole


def _opened(source: Source, options: ReadOptions) -> _Part:
    """All of a file's rows as one part. The content decides the format."""
    if not (start := source.head(32)):
        raise InputError(f"{source.name} is empty.")
    for signatures, kind in _FOREIGN.items():
        if start.lstrip().startswith(signatures):
            raise InputError(
                f"{source.name} is {kind}. Give the table as CSV (plain or gzip), Parquet, xlsx, "
                "xls, JSON Lines or .npy."
            )
    whole = _Whole(source, options, source.size)
    binary = start.startswith((*_PARQUET, b"\x93NUMPY", b"PK\3\4", b"PK\5\6", b"\xd0\xcf\x11\xe0"))
    if not binary and is_json(source, options):
        return whole
    if options.records not in (None, TOP):
        raise InputError(f"--records finds the rows in JSON, and {source.name} is none.")
    if start.startswith(_PARQUET):
        part = open_parquet(source, options)
        return whole if options.records is None and others.is_lighteval(part.names) else part
    return whole if binary else open_text(source, options)


def _with_options(table: Table, options: ReadOptions) -> Table:
    """Apply the options that all formats share. None is ignored in silence."""
    source, of_text = table.source.name, table.format in ("text", "workbook")
    if options.filter is not None and (table.log is None or table.log.tool != "lm-eval"):
        raise InputError(
            f"--filter chooses among the filters of an lm-eval log, and {source} is none. To "
            "choose rows, use --where 'COL==VALUE' where the command has it."
        )
    if options.skip_rows and not of_text:
        raise InputError(
            f"--skip-rows skips lines above a table in text or on a sheet, and {source} is "
            "neither. Leave it out."
        )
    if options.header and not (of_text or table.has_header) and len(table):
        cells = [column[0] for column in table.columns.values()]
        if all(isinstance(cell, str) and cell and not is_number(cell) for cell in cells):
            table = replace(table.take(np.arange(1, len(table))), header=Names.of(cells))
    unused = {
        "--separator": options.separator and table.format != "text",
        "--encoding": options.encoding and table.format not in ("text", ""),
        "--sheet": options.sheet and table.format != "workbook",
        "--header": options.header and not (of_text or table.has_header),
        "--no-header": options.header is False and table.has_header and not of_text,
        "--skip-summaries": options.skip_summaries and table.log,
    }
    for flag in filter(unused.get, unused):
        table.note("unused-option", f"{flag} does not apply to such a file.")
    na_is_label = not of_text if options.na_is_label is None else options.na_is_label
    table = replace(table, day_first=options.day_first, na_is_label=na_is_label)
    return table if table.log else summaries.without_repeated_headers(table)


@dataclass(frozen=True)
class Partition:
    """A share of one file's rows. It can be pickled, and read wherever the file can."""

    source: Source
    options: ReadOptions
    file: _Part  # All of the file's rows,
    part: _Part  # and this share of them.
    identity: uuid.UUID  # The file's partitions share it, also on the way to a worker.
    first: "Partition | None"  # Of the first file, if this is another.
    notes: Sequence[Remark]

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def size(self) -> int:
        """Bytes, for showing progress. A file's partitions add up to its size."""
        return self.part.size

    @property
    def sha256(self) -> str:
        """The hash of the whole file, computed once for all its partitions."""
        return self.source.sha256

    def whole(self) -> Table:
        """All rows of the file, and not only this share."""
        return _read_whole(self.file, self.options)

    def tables(
        self, columns: Sequence[str] | None = None, numbers: Sequence[str] = ()
    ) -> Iterator[Table]:
        """Chunks of bounded size, in order; none is empty.

        Each lists all the file's names, but only ``columns`` (None for all) can be read from it.
        Those in ``numbers`` will be asked for as nothing else, which lets text be parsed faster.
        """
        held, streamed = None, not isinstance(self.part, _Whole)
        for table in self.part.chunks(columns, numbers) if streamed else [self.whole()]:
            table = self._sifted(_with_options(table, self.options)) if streamed else table
            table.remarks.extend(self.notes)
            if held is None:
                self._check_numbers(table, columns or [])
            elif not len(table):  # What was skipped in it is reported by a neighbour.
                held.remarks.extend(table.remarks)
                continue
            elif len(held):
                yield held
            else:
                table.remarks.extend(held.remarks)
            held = table
        if held is not None and (len(held) or self.size == self.source.size):
            yield _with_rows(held)

    def _sifted(self, table: Table) -> Table:
        """Only when a chunk holds a row that may be a total is the whole file read to judge it."""
        if self.options.skip_summaries is False or not len(summaries.suspects_in(table)):
            return table
        with _ONE_AT_A_TIME:
            verdict = _file_verdict(replace(self, part=self.file))
        return verdict.applied(table, np.asarray(table.places.values))

    def _check_numbers(self, table: Table, columns: Sequence[str]) -> None:
        """A column that is given by number must be the same column in every file."""
        numbers = [col for col in columns if fold(col) != fold(table.resolve(col))]
        if self.first is None or not (numbers and table.has_header):
            return
        first = next(self.first.part.chunks(numbers))
        for number in numbers:
            here, there = table.resolve(number), first.resolve(number)
            if fold(here) != fold(there):
                raise InputError(
                    f"Column {number} is {there!r} in {first.source.name}, but {here!r} in "
                    f"{table.source.name}. Give the column by name."
                )


@functools.lru_cache(maxsize=16)
def _file_verdict(partition: Partition) -> Verdict:
    surveys = []
    for chunk in partition.file.chunks(None):
        if len(table := _with_options(chunk, partition.options)):
            places = np.asarray(table.places.values)
            surveys.append(Survey.of(table, summaries.suspects_in(table), places))
    return Verdict.of(surveys, chunk, partition.options.skip_summaries, whole=False)


def _read_whole(file: _Part, options: ReadOptions) -> Table:
    table = _with_rows(_with_options(file.whole(), options))
    keeps_all = options.skip_summaries is False or table.log
    if keeps_all or not len(rows := summaries.suspects_in(table)):
        return table
    verdict = Verdict.of([Survey.of(table, rows)], table, options.skip_summaries, whole=True)
    return _with_rows(verdict.applied(table, np.arange(len(table))))


def _with_rows(table: Table) -> Table:
    if not len(table):
        raise InputError(
            f"{table.source.name} has names but no rows. If its only row is data, pass --no-header."
        )
    return table


def read_table(source: str, options: ReadOptions = _DETECT) -> Table:
    """All rows of a file, pattern or folder, or of standard input for "-"."""
    paths, notes = _gathered([source])
    sources = [open_source(path, in_data_set=paths != [source]) for path in paths]
    table = join_tables(source, [_read_whole(_opened(file, options), options) for file in sources])
    table.remarks.extend(notes)
    return table


def open_partitions(sources: Sequence[str], options: ReadOptions = _DETECT) -> list[Partition]:
    """The partitions of files, folders, patterns such as "runs/*.csv" and "-", in order."""
    partitions: list[Partition] = []
    paths, notes = _gathered(sources)
    for path in paths:
        source, identity = open_source(path, in_data_set=True), uuid.uuid4()
        file, first = _opened(source, options), partitions[0] if partitions else None
        for part in file.split():
            partitions.append(Partition(source, options, file, part, identity, first, notes))
    return partitions


def expand(sources: Sequence[str]) -> list[str]:
    """Paths, with patterns and folders expanded in sorted order. No file may be named twice."""
    return _gathered(sources)[0]


def _gathered(sources: Sequence[str]) -> tuple[list[str], list[Remark]]:
    """What `expand` gives, with notes on the files that were left out."""
    named, notes = dict[object, str](), list[Remark]()
    for path in (path for source in sources for path in _matches(source, notes)):
        if (identity := _identity(path)) in named:
            alias = "" if named[identity] == path else f" (also as {named[identity]})"
            raise InputError(
                f"{path} is named twice{alias}, so its rows would count twice. Name it once."
            )
        named[identity] = path
    if not named:
        raise InputError("No file was named. Give a path, or '-' for standard input.")
    paths = [path for path in named.values() if len(named) == 1 or not _is_empty_part(path)]
    if 0 < len(paths) < len(named):
        text = f"Parquet files left out, as they have no rows: {len(named) - len(paths):,}."
        notes.append(Remark("empty-parts", text))
    return paths or list(named.values()), notes


def _matches(source: str, notes: list[Remark]) -> list[str]:
    path = local_path(source)
    if source not in ("-", "") and os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return _logs_under(path) or _tables_under(path, notes)
    if not any(char in source for char in "*?[") or _identity(source) != source:
        return [source]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (it may be absolute)
    files = sorted(m for m in matches if not (Path(m).is_dir() or is_part_of_a_result(Path(m))))
    if not files:
        raise InputError(f"No file matches {source}. Check the path.")
    return files


def _logs_under(folder: Path) -> list[str]:
    """The logs under a folder, in sorted order, without their summaries and side files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.")

    logs, visited = dict[Path, str](), set[Path]()  # HELM's link "latest" leads to files again.
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        fresh = (real := Path(parent).resolve()) not in visited
        visited.add(real)
        shown = [name for name in folders if fresh and not name.startswith(".")]
        folders[:] = sorted(shown, key=lambda name: (Path(parent, name).is_symlink(), name))
        for path in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            if _is_log(path):
                logs.setdefault(path.resolve(), str(path))
    return sorted(logs.values())


def _is_log(path: Path) -> bool:
    if any(module.FILE_NAME.fullmatch(path.name) for module in _LOGS):
        return True
    if not (path.name.removesuffix(".gz").endswith((".json", ".jsonl")) and path.is_file()):
        return False
    start = open_source(str(path)).head(2**16).removeprefix(b"\xef\xbb\xbf").lstrip()
    return any(module.OPENING.match(start) for module in _LOGS)


def _tables_under(folder: Path, notes: list[Remark]) -> list[str]:
    if any(any(folder.glob(f"**/{name}")) for name in _VERSIONED):
        raise InputError(
            f"{folder} holds a Delta, Hudi or Iceberg table, whose files include rows that were "
            "since changed or deleted. Export the table to Parquet."
        )
    kinds = {}
    for path in sorted(folder.rglob("*")):  # Without _SUCCESS, checksums and a spreadsheet's lock.
        parts = path.relative_to(folder).parts
        hidden = any(p.startswith((".", "_", "~$")) and "=" not in p for p in parts)
        if path.is_file() and not (hidden or is_part_of_a_result(path)):
            suffix = Path(path.name.lower().removesuffix(".gz")).suffix
            kinds[str(path)] = ".parquet" if _is_parquet(path) else suffix
    chosen = _TABLES & set(kinds.values()) or _PERHAPS_TABLES & set(kinds.values())
    if not chosen:
        raise InputError(f"{folder} is a folder without tables or logs. Name a file.")
    if len(chosen) > 1:
        raise InputError(
            f"{folder} holds files of several kinds ({', '.join(sorted(chosen))}), which may be "
            f"copies. Give a pattern, such as '{folder / '**' / ('*' + min(chosen))}'."
        )
    tables = [path for path, kind in kinds.items() if kind in chosen]
    if len(tables) < len(kinds):
        text = f"Files of other kinds left out of the folder: {len(kinds) - len(tables):,}."
        notes.append(Remark("other-files", text))
    return tables


def _is_parquet(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:  # Reading it will say what is wrong.
        return file.read(5) in _PARQUET
    return False


def _is_empty_part(path: str) -> bool:
    """Whether it is a Parquet file without rows, as a writer leaves for an empty partition."""
    if not os.path.isfile(path):  # noqa: PTH113 (it never raises)
        return False
    if not _is_parquet(Path(path)):
        return path.endswith(".parquet") and not Path(path).stat().st_size
    with scanned(open_source(path)) as scan:
        return not scan.select(pl.len()).collect().item()


def _identity(path: str) -> object:
    """The same for all names of one file; the path itself if there is no such file."""
    with suppress(OSError):
        status = Path(path).stat()
        return (status.st_dev, status.st_ino) if status.st_ino else Path(path).resolve()
    return path
