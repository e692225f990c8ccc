"""From the command's files to batches of rows that were not counted before.

A copy of a counted file is skipped, and of a file that has grown only the end is new. Any other
overlap that shows is refused. To skip rows because they look like earlier ones selects them by
their outcomes, which is harmless only if new rows could hardly look so by chance. Otherwise they
are in doubt.
"""

import hashlib
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._data.columns import is_id_like, times_of
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError, listing
from pacbayes._load.files import read_options
from pacbayes._monitor.state import Seen
from pacbayes._numerics import Ints
from pacbayes._read import Table, expand, fold, open_partitions, read_table
from pacbayes._remarks import Remark, Sign
from pacbayes._results import DataFile

_SKETCH = 24  # The hashes that are kept of a batch's ids, times or groups, to know it again.
_DISTINCTIVE = 12  # Rows whose outcome changes this often are not alike by chance.
_OPENING = 32  # A file's opening ends with this many changes of outcome.


@dataclass(frozen=True)
class Arrival:
    """A file whose first ``known`` rows look like those of the ``earlier`` one.

    They are in ``doubt`` if new rows could look the same by chance. ``overlap`` is the sign that
    its other rows were counted too.
    """

    table: Table
    seen: Seen
    known: int
    earlier: str
    doubt: bool
    overlap: Sign | None

    def rows(self, *, with_doubtful: bool) -> Table:
        """The rows that are new."""
        skipped = 0 if with_doubtful and self.doubt else self.known
        return self.table.take(np.arange(skipped, len(self.table))) if skipped else self.table


@dataclass
class Intake:
    """Hands out the batches that have new rows, and adds their files to the ``log``.

    ``outcomes`` are the scored columns, and ``data`` the result's own files. If its tasks are
    ``mixed`` in fixed shares, all the files of a command are one batch. ``skipped`` pairs the name
    of each file that was left out with the name under which it was counted.
    """

    spec: Spec
    outcomes: Collection[str]
    log: list[Seen]
    data: Sequence[DataFile]
    mixed: bool
    notes: list[Remark] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def batches(self, sources: Sequence[str]) -> Iterator[tuple[str, list[list[Arrival]]]]:
        """Each batch's name, and the files of each of its sides."""
        for paths in (planned := self._planned(sources)):
            name = " and ".join(_name(side[0]) + ", ..." * (len(side) > 1) for side in paths)
            sides = [list(self._arrivals(side, among_others=len(planned) > 1)) for side in paths]
            repeats = any(not side or any(f.known and not f.doubt for f in side) for side in sides)
            if repeats and any(side and not any(f.known for f in side) for side in sides):
                raise InputError(
                    f"Of {name}, one holds rows that were counted before and the other does not. "
                    "Give two files about the same new rows."
                )
            if not all(sides):
                continue
            if self.mixed and (copies := [pair for pair in self.skipped if pair[0] != pair[1]]):
                raise InputError(
                    "{} has the rows of {}, which were counted. Without them the other files may "
                    "be another mix of tasks than the result's. Give new rows of every task, and "
                    "no copies.".format(*copies[0])
                )
            self.log += [file.seen for side in sides for file in side]
            yield name, _aligned(sides)
        if self.skipped:
            names = [", a copy of ".join(dict.fromkeys(pair)) for pair in self.skipped]
            text = f"Skipped, as their rows were counted before: {listing(names, 5)}."
            self.notes.append(Remark("counted-before", text))

    def _planned(self, sources: Sequence[str]) -> list[list[list[str]]]:
        """Each batch's sides, and their paths. A folder is one batch, and a pattern several."""
        if not (count := len(self.spec.sides)):
            named = ([path] if Path(path).is_dir() else expand([path]) for path in sources)
            sources, count = [path for paths in named for path in paths], 1
        if len(sources) % count:
            roles = ", then ".join(f"one like {name}" for name, _ in self.spec.sides)
            raise InputError(f"Give the files two at a time: {roles}.")
        sides = [list(sources[side::count]) for side in range(count)]
        if self.spec.is_paired and count > bool(self.spec.truth) + 1:
            _refuse_swapped(sides[0][0], sides[1][0], [name for name, _ in self.spec.sides])
        apart = [[[path] for path in batch] for batch in zip(*sides, strict=True)]
        return [sides] if self.mixed else apart

    def _arrivals(self, paths: Sequence[str], *, among_others: bool) -> Iterator[Arrival]:
        """The files under these paths that may have new rows."""
        log, options = list(self.log), read_options(self.spec)
        parts = [part for path in paths for part in open_partitions([path], options)]
        for path, (part, *_) in groupby(parts, lambda part: part.path):
            name, stamp = _name(path), _stamp(path)
            twins = (seen for seen in log if seen.sha256 == part.sha256)
            # Another day may bring the bytes of a plain file again. It is the same file only if it
            # was not written anew, or if it is one of a series of files and has kept its name.
            same = [
                seen
                for seen in twins
                if not seen.plain
                or (stamp and seen.stamp == stamp)
                or (among_others and seen.name == name)
            ]
            file = None if same else self._arrival(part.whole(), log)
            if file is None or not len(file.rows(with_doubtful=True)):
                self.skipped.append((name, file.earlier if file else same[0].name))
                continue
            if file.known and not file.doubt:
                text = f"The first {file.known:,} rows of {name} were counted, in {file.earlier}."
                self.notes.append(Remark("grown-file", text))
            log.append(file.seen)
            yield file

    def _arrival(self, table: Table, log: Sequence[Seen]) -> Arrival:
        frame, name = _cells(table), _name(table.source.path)
        digests = _digests(frame, {len(frame), *(seen.rows for seen in log)})
        starts = [(seen.rows, seen.name) for seen in log if digests.get(seen.rows) == seen.in_order]
        known, earlier = max(starts, key=lambda pair: pair[0]) if starts else self._in_result(table)
        outcomes = [name for name in frame.columns if fold(name) in map(fold, self.outcomes)]
        changes = _changes(frame, outcomes or frame.columns)
        doubt = bool(known and np.count_nonzero(changes < known) < _DISTINCTIVE)
        ends = changes[changes > known][_OPENING - 1 :][:1] + 1 - known
        opening = next(iter(_digests(frame[known:], ends.tolist()).values()), None)
        marks, kept = (set(), set()) if table.log else _marks(frame[known:], outcomes)
        overlaps = {seen.name: same for seen in self.log if (same := recurring(marks, seen.marks))}
        others = [*overlaps] if len(set().union(*overlaps.values())) > 1 and not doubt else []
        overlap = None
        if others := others + [seen.name for seen in log if opening and seen.opening == opening]:
            text = (
                f"{name} holds rows of {others[0]}, which were counted, and to count them again "
                "could raise a false alarm. A counted batch cannot be changed, so give only the "
                "new rows. For a new run of the same questions, add a column with its time."
            )
            overlap = Sign("overlap", text, "rows that look like counted ones are new")
        seen = Seen(
            name=name,
            sha256=table.sha256,
            stamp=_stamp(table.source.path),
            rows=len(frame),
            plain=len(changes) < _DISTINCTIVE,
            in_order=digests[len(frame)],
            opening=opening,
            marks=sketch(kept),
        )
        return Arrival(table, seen, known, earlier, doubt, overlap)

    def _in_result(self, table: Table) -> tuple[int, str]:
        """How many leading rows the result was made from, and in which of its files."""
        names, path = {file.sha256: file.name for file in self.data}, Path(table.source.path)
        if table.sha256 in names:
            return len(table), names[table.sha256]
        digest = hashlib.sha256()
        lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
        for count, line in enumerate(lines, 1):
            digest.update(line)
            if name := names.get(digest.hexdigest()):
                with tempfile.TemporaryDirectory() as scratch:
                    (start := Path(scratch, path.name)).write_bytes(b"".join(lines[:count]))
                    return len(read_table(str(start), read_options(self.spec))), name
        return 0, ""


def hashes(texts: Iterable[object]) -> set[str]:
    """A short hash of each text. Monitors store them, so they are part of the format."""
    encoded = (str(text).encode(errors="replace") for text in texts)
    return {hashlib.blake2b(text, digest_size=8).hexdigest() for text in encoded}


def sketch(marks: Collection[str]) -> tuple[str, ...]:
    """The least few hashes, which are a random sample of them."""
    return tuple(sorted(marks)[:_SKETCH])


def recurring(marks: set[str], earlier: Sequence[str]) -> set[str]:
    """The hashes of an earlier `sketch` that come again, if a quarter of them do.

    A few returning ids or groups are ordinary.
    """
    shared = marks.intersection(earlier)
    return shared if 4 * len(shared) >= len(earlier) else set()


def _marks(frame: pl.DataFrame, outcomes: Sequence[str]) -> tuple[set[str], set[str]]:
    """Hashes of the rows with each id and at each time: those to look for, and those to keep.

    Ids from 0 or 1 up may only number each file's rows, or be the first of a series. So they are
    never looked for, and are kept if there is nothing better. The hash of a single row leaves out
    its outcome, which could be guessed from it.
    """
    ids = [col.name for col in frame if is_id_like(col.name) and 2 * col.n_unique() > len(col)]
    times = [col.name for col in frame if len(col) and times_of(col.name, col) is not None]
    numbers = [set(map(str, range(start, start + len(frame)))) for start in (0, 1)]
    serials = [name for name in ids if set(frame[name]) in numbers]
    if varying := [name for name in times if frame[name].n_unique() > 1]:
        frame, times = frame.drop(set(times) - set(varying)), varying  # Without the export's own.

    def by(keys: Sequence[str], without: Sequence[str]) -> set[str]:
        if not keys:
            return set()
        hidden = outcomes if 2 * frame[keys[0]].n_unique() > len(frame) else ()
        cells = (column.fill_null("") for column in frame.drop({*without, *hidden} - {keys[0]}))
        rows = pl.select(key=frame[keys[0]], row=pl.concat_str(cells, separator="\x1f"))
        return hashes(rows.group_by("key").agg(pl.col("row").sort().str.join("\n"))["row"])

    by_id, by_time = by([name for name in ids if name not in serials], serials), by(times, ids)
    return by_id | by_time, by_id or by_time or by(serials, [])


def _stamp(path: str) -> str | None:
    """A file's place and time on the disk, which change when it is written, but not renamed."""
    status = Path(path).stat() if path != "-" and Path(path).is_file() else None
    return status and f"{status.st_ino}:{status.st_mtime_ns}"


def _cells(table: Table) -> pl.DataFrame:
    """The table as text that is the same in CSV and in Parquet, with its columns sorted by name."""
    columns = {name: table.series(name) for name in sorted(table.names)}
    worded = (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date, pl.Datetime)
    texts = {
        name: column.cast(pl.String).str.strip_suffix(".0")
        for name, column in columns.items()
        if column.dtype.is_numeric() or column.dtype in worded
    }
    return pl.DataFrame(texts or {"": np.zeros(len(table))})


def _changes(frame: pl.DataFrame, names: Sequence[str]) -> Ints:
    """The rows whose outcome, in the named columns, differs from that of the row before.

    All right predictions are one outcome, as the targets may follow a plan and not chance.
    """
    differs = pl.any_horizontal(frame[n].ne_missing(frame[n].shift()) for n in names)
    if len(names) == 2:
        right = frame[names[0]].eq_missing(frame[names[1]])
        differs &= ~(right & right.shift())
    return np.flatnonzero(frame.select(differs).to_series()[1:].to_numpy()) + 1


def _digests(frame: pl.DataFrame, lengths: Collection[int]) -> dict[int, str]:
    """The hash of the first so many rows, for each length that the frame has."""
    digest, digests, start = hashlib.sha256(), {}, 0
    for stop in sorted(n for n in lengths if n <= len(frame)):
        digest.update(frame[start:stop].write_csv(include_header=False).encode())
        digests[stop], start = digest.hexdigest(), stop
    return digests


def _refuse_swapped(first: str, second: str, stored: Sequence[str]) -> None:
    """A shell sorts day-base.csv before day-new.csv, which would turn a fall into a gain."""
    new, old, *given = (
        {*re.findall(r"[a-z]+", Path(p).stem.lower())} for p in (*stored[:2], first, second)
    )
    marks = (old | {"base", "baseline", "old", "prod", "production"}) - new
    if marks & given[0] - given[1] and not marks & given[1] - given[0]:
        raise InputError(
            f"By its name, {first} is the baseline's. Give the new model's file first."
        )


def _aligned(sides: list[list[Arrival]]) -> list[list[Arrival]]:
    """Two sides are about the same rows, so one that is in no doubt settles the other's."""
    counts = {sum(file.known for file in side) for side in sides}
    surely = any(file.known and not file.doubt for side in sides for file in side)
    if len(sides) == 1 or not (surely or len(counts) > 1):
        return sides
    return [[replace(f, known=f.known * surely, doubt=False) for f in side] for side in sides]


def _name(path: str) -> str:
    return "standard input" if path == "-" else Path(path).absolute().name
