"""Telling which of a file's rows were counted before.

Rows that are skipped because they look like earlier ones are selected by their outcomes. That is
harmless only if new rows could hardly look so by chance. Otherwise they are in doubt.
"""

import hashlib
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._errors import InputError
from pacbayes._numerics.types import Ints
from pacbayes._read import ReadOptions, Table, read_table
from pacbayes._read.names import fold
from pacbayes._read.source import Source
from pacbayes._results import DataFile
from pacbayes._results.monitor.state import Seen

_DISTINCTIVE = 12  # Changes of outcome from one row to the next.
_OPENING = 32
_SLICE = 2**16
_WORDED = (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date, pl.Datetime)


@dataclass(frozen=True)
class Arrival:
    """A file, whose first ``known`` rows are those of ``earlier``, for ``sure`` or perhaps."""

    table: Table
    seen: Seen
    known: int = 0
    earlier: str = ""
    sure: bool = True

    @property
    def fresh(self) -> Table:
        return self.table.take(np.arange(self.known, len(self.table))) if self.known else self.table


def counted_before(source: Source, log: Iterable[Seen]) -> Seen | None:
    """The same file, where its bytes alone show that."""
    stamp = _stamp(source)
    same = (one for one in log if one.sha256 == source.sha256)
    return next((one for one in same if not one.plain or (stamp and stamp == one.stamp)), None)


def arrival_of(
    table: Table,
    outcomes: Collection[str],
    log: Sequence[Seen],
    data: Sequence[DataFile],
    options: ReadOptions,
) -> Arrival:
    """``outcomes`` name the columns that are scored, and ``data`` the result's own files."""
    frame, name = _cells(table), Path(table.source.name).name
    changes = _changes(frame, outcomes)
    opening = int(changes[_OPENING - 1]) + 1 if len(changes) >= _OPENING else None
    digests = _digests(frame, {len(frame), opening or 0, *(one.rows for one in log)})
    varied = 2 * frame.n_unique() > len(frame)
    seen = Seen(
        name=name,
        sha256=table.sha256,
        stamp=_stamp(table.source),
        rows=len(frame),
        plain=len(changes) < _DISTINCTIVE,
        in_order=digests[len(frame)],
        sorted=_digests(frame.sort(pl.all()), {len(frame)})[len(frame)] if varied else None,
        opening=digests[opening] if opening else None,
    )
    if copy := next((one for one in log if seen.sorted and one.sorted == seen.sorted), None):
        return Arrival(table, seen, seen.rows, copy.name, sure=not (seen.plain and copy.plain))
    known, earlier = _longest(digests, log)
    for one in log:
        if seen.opening and one.opening == seen.opening and one.rows > known:
            raise InputError(
                f"{table.source.name} begins like {one.name}, which was counted, but then differs "
                "from it or ends sooner. A counted batch cannot be changed. Put any new rows in a "
                "file of their own."
            )
    if not known:
        known, earlier = _in_the_result(table, data, options)
    sure = not known or np.count_nonzero(changes < known) >= _DISTINCTIVE
    distinctive = [one for one in log if not one.plain]
    while known and sure and distinctive:  # Counted files may have been joined.
        lengths = {one.rows for one in distinctive}
        more, _ = _longest(_digests(frame.slice(known, max(lengths)), lengths), distinctive)
        if not more:
            break
        known += more
    return Arrival(table, seen, known, earlier, bool(sure))


def _longest(digests: Mapping[int, str], log: Iterable[Seen]) -> tuple[int, str]:
    """The rows and the name of the longest counted file that some rows begin with."""
    matches = [(one.rows, one.name) for one in log if digests.get(one.rows) == one.in_order]
    return max(matches, key=lambda match: match[0], default=(0, ""))


def _stamp(source: Source) -> str | None:
    """It stays when a file is renamed, and changes when it is written or copied."""
    if source.path == "-" or not isinstance(source.content, Path):
        return None
    status = source.content.stat()
    return f"{status.st_ino}:{status.st_mtime_ns}"


def _cells(table: Table) -> pl.DataFrame:
    """As text that is the same in CSV and in Parquet, with the columns sorted by name."""
    columns = {
        table.names[index]: column.cast(pl.String).str.strip_suffix(".0")
        for index, column in table.columns.items()
        if column.dtype.is_numeric() or column.dtype in _WORDED
    }
    return pl.DataFrame(dict(sorted(columns.items())) or {"": np.zeros(len(table))})


def _changes(frame: pl.DataFrame, outcomes: Collection[str]) -> Ints:
    """The rows whose outcome differs from that of the row before.

    All right predictions are one outcome, as the targets may follow a plan and not chance.
    """
    wanted = set(map(fold, outcomes))
    names = [name for name in frame.columns if fold(name) in wanted] or frame.columns
    differs = np.zeros(len(frame), dtype=bool)
    for column in map(frame.get_column, names):
        differs[1:] |= column.ne_missing(column.shift()).to_numpy()[1:]
    if len(names) == 2:
        right = frame[names[0]].eq_missing(frame[names[1]]).to_numpy()
        differs[1:] &= ~(right[1:] & right[:-1])
    return np.flatnonzero(differs)


def _digests(frame: pl.DataFrame, lengths: Collection[int]) -> dict[int, str]:
    """The hash of the first so many rows, for each length that the frame has."""
    digest, found, start = hashlib.sha256(), {}, 0
    for stop in sorted(n for n in {*lengths, *range(0, len(frame), _SLICE)} if n <= len(frame)):
        digest.update(frame[start:stop].write_csv(include_header=False).encode())
        found[stop], start = digest.hexdigest(), stop
    return found


def _in_the_result(table: Table, data: Sequence[DataFile], options: ReadOptions) -> tuple[int, str]:
    """The leading rows that the result was made from. Only the hashes of its files are known."""
    names = {one.sha256: one.name for one in data}
    if table.sha256 in names:
        return len(table), names[table.sha256]
    if table.format in ("Parquet", "workbook", "array") or table.source.packed or not names:
        return 0, ""
    digest, size = hashlib.sha256(), 0
    with table.source.open() as file:
        for line in file:
            digest.update(line)
            size += len(line)
            if (name := names.get(digest.hexdigest())) is not None:
                file.seek(0)
                return _rows_in(file.read(size), table.source, options), name
    return 0, ""


def _rows_in(content: bytes, source: Source, options: ReadOptions) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / Path(source.name).name
        path.write_bytes(content)
        return len(read_table(str(path), options))
