"""From the command's files to batches of rows that were not counted before.

Rows that are skipped because they look like earlier ones are selected by their outcomes. That is
harmless only if new rows could hardly look so by chance. Otherwise they are in doubt.
"""

import hashlib
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from pacbayes._data.columns import is_id_like, times_of
from pacbayes._errors import InputError, listing
from pacbayes._load.files import read_options
from pacbayes._monitor.reader import Reader
from pacbayes._monitor.state import Seen
from pacbayes._numerics.types import Ints
from pacbayes._read import Table, expand, fold, open_partitions, read_table
from pacbayes._remarks import Remark, Sign
from pacbayes._results import DataFile

MARKS = 24  # The hashes that are kept of a batch's ids, times or groups, to know it again.
_DISTINCTIVE = 12  # Changes of outcome from one row to the next.
_OPENING = 32
_WORDED = (pl.String, pl.Boolean, pl.Categorical, pl.Enum, pl.Date, pl.Datetime)


@dataclass(frozen=True)
class Arrival:
    """A file, whose first ``known`` rows are those of ``earlier``, for ``sure`` or perhaps."""

    table: Table
    seen: Seen
    known: int = 0
    earlier: str = ""
    sure: bool = True

    def rows(self, *, with_doubtful: bool) -> Table:
        skipped = 0 if with_doubtful and not self.sure else self.known
        return self.table.take(np.arange(skipped, len(self.table))) if skipped else self.table


@dataclass
class Intake:
    """Hands out each batch's name and the files of its sides, and adds those to the ``log``.

    If the result's tasks are ``mixed`` in fixed shares, all the files of a command are one batch.
    """

    reader: Reader
    log: list[Seen]
    data: Sequence[DataFile]
    mixed: bool
    remarks: list[Remark] = field(default_factory=list)

    def batches(self, sources: Sequence[str]) -> Iterator[tuple[str, list[list[Arrival]]]]:
        planned, skipped = self._planned(sources), list[tuple[str, str]]()
        for sides in planned:
            name = " and ".join(_named(side) for side in sides)
            found = [
                list(self._arrivals(side, skipped, several=len(planned) > 1)) for side in sides
            ]
            found = _paired(found, name) if len(sides) > 1 else found
            if all(any(len(one.rows(with_doubtful=True)) for one in side) for side in found):
                if self.mixed and (copies := [pair for pair in skipped if pair[0] != pair[1]]):
                    raise InputError(
                        "{} has the rows of {}, which were counted. Without them the other files "
                        "may be another mix of tasks than the result's. Give new rows of every "
                        "task, and no copies.".format(*copies[0])
                    )
                self.log += [one.seen for side in found for one in side]
                yield name, found
        if names := [
            own if own == first else f"{own}, a copy of {first}" for own, first in skipped
        ]:
            text = (
                "Skipped, as the result or the monitor has counted their rows: "
                f"{listing(names, 5)}."
            )
            self.remarks.append(Remark("counted-before", text))

    def _planned(self, sources: Sequence[str]) -> list[list[list[str]]]:
        """Each batch's sides, and their paths. A folder is one batch, and a pattern several."""
        count = len(self.reader.spec.sides)
        if count and len(sources) % count:
            roles = ", then ".join(f"one like {name}" for name, _ in self.reader.spec.sides)
            raise InputError(f"Give the files {'two' if count == 2 else count} at a time: {roles}.")
        if count:
            planned = [
                [[path] for path in sources[at : at + count]]
                for at in range(0, len(sources), count)
            ]
        else:
            planned = [
                [[path]]
                for one in sources
                for path in ([one] if Path(one).is_dir() else expand([one]))
            ]
        if self.mixed:
            return [[[path for (path,) in side] for side in zip(*planned, strict=True)]]
        return planned

    def _arrivals(
        self, sources: Sequence[str], skipped: list[tuple[str, str]], *, several: bool
    ) -> Iterator[Arrival]:
        log = list(self.log)
        parts = [
            part
            for one in sources
            for part in open_partitions([one], read_options(self.reader.spec))
        ]
        for path, (first, *_) in groupby(parts, lambda part: part.path):
            name, stamp = Path(first.source.name).name, _stamp(path)
            for seen in (one for one in log if one.sha256 == first.sha256):
                # A plain file is the same one if it was not written again, or is named among
                # others.
                if (
                    not seen.plain
                    or (stamp and seen.stamp == stamp)
                    or (several and seen.name == name)
                ):
                    skipped.append((name, seen.name))
                    break
            else:
                arrival = self._arrival(first.whole(), log)
                if arrival.sure and arrival.known == len(arrival.table):
                    skipped.append((name, arrival.earlier))
                    continue
                if arrival.sure and arrival.known:
                    new = len(arrival.table) - arrival.known
                    text = (
                        f"{name} begins with the rows of {arrival.earlier}. Only its last {new:,} "
                        "are new."
                    )
                    self.remarks.append(Remark("grown-file", text))
                log.append(arrival.seen)
                yield arrival

    def _arrival(self, table: Table, log: Sequence[Seen]) -> Arrival:
        frame, name = _cells(table), Path(table.source.name).name
        changes = _changes(frame, self.reader.outcomes)
        opening = int(changes[_OPENING - 1]) + 1 if len(changes) >= _OPENING else 0
        digests = _digests(frame, {len(frame), opening, *(one.rows for one in log)})
        known, earlier = _longest(digests, log)
        for one in log:
            if opening and one.opening == digests[opening] and one.rows > known:
                raise InputError(
                    f"{table.source.name} begins like {one.name}, which was counted, but then "
                    "differs from it or ends sooner. A counted batch cannot be changed. Put any "
                    "new rows in a file of their own."
                )
        if not known:
            known, earlier = self._in_the_result(table)
        sure = not known or np.count_nonzero(changes < known) >= _DISTINCTIVE
        marks = _marks(frame[known:]) if table.log is None else set()
        rest = _longest(
            _digests(frame[known:], {one.rows for one in log}),
            [one for one in log if not one.plain],
        )
        overlaps = [
            one.name
            for one in log
            if one.marks and len(marks.intersection(one.marks)) >= min(3, len(one.marks))
        ]
        if sure and (overlaps := [*overlaps, *([rest[1]] if rest[0] else [])]):
            text = (
                f"{name} holds rows of {overlaps[0]}, which were counted. To count them again "
                "would make an alarm false. Give only the new rows; for a new run of the same "
                "questions, add a column with its time."
            )
            self.remarks.append(Sign("overlap", text, "rows that look like counted ones are new"))
        seen = Seen(
            name=name,
            sha256=table.sha256,
            stamp=_stamp(table.source.path),
            rows=len(frame),
            plain=len(changes) < _DISTINCTIVE and not marks,
            in_order=digests[len(frame)],
            opening=digests[opening] if opening else None,
            marks=tuple(sorted(marks)[:MARKS]),
        )
        return Arrival(table, seen, known, earlier, bool(sure))

    def _in_the_result(self, table: Table) -> tuple[int, str]:
        """The leading rows that the result was made from.

        Only the hashes of its files are known.
        """
        names, path = {one.sha256: one.name for one in self.data}, Path(table.source.path)
        if table.sha256 in names:
            return len(table), names[table.sha256]
        digest, lines = (
            hashlib.sha256(),
            path.read_bytes().splitlines(keepends=True) if path.is_file() else [],
        )
        for count, line in enumerate(lines, 1):
            digest.update(line)
            if (name := names.get(digest.hexdigest())) is not None:
                with tempfile.TemporaryDirectory() as scratch:
                    (start := Path(scratch, path.name)).write_bytes(b"".join(lines[:count]))
                    return len(read_table(str(start), read_options(self.reader.spec))), name
        return 0, ""


def hashed(text: object) -> str:
    return hashlib.blake2b(str(text).encode(errors="replace"), digest_size=8).hexdigest()


def _marks(frame: pl.DataFrame) -> set[str]:
    """A hash of the rows at each time, or with each id.

    Ids that only number the rows tell nothing.
    """
    times = [one.name for one in frame if len(one) and times_of(one.name, one) is not None]
    ids = [one.name for one in frame if is_id_like(one.name) and 2 * one.n_unique() > len(one)]
    counting = [set(map(str, range(start, start + len(frame)))) for start in (0, 1)]
    if not (keys := [name for name in ids if set(frame[name]) not in counting] or times):
        return set()
    rows = pl.concat_str(pl.all().fill_null(""), separator="\x1f").alias("\0")
    together = frame.with_columns(rows).group_by(keys[0]).agg(pl.col("\0").sort().str.join("\n"))
    return set(map(hashed, together["\0"]))


def _stamp(path: str) -> str | None:
    """It stays when a file is renamed, and changes when it is written or copied."""
    status = Path(path).stat() if path != "-" and Path(path).is_file() else None
    return status and f"{status.st_ino}:{status.st_mtime_ns}"


def _cells(table: Table) -> pl.DataFrame:
    """As text that is the same in CSV and in Parquet, with the columns sorted by name."""
    columns = {name: table.series(name) for name in sorted(table.names)}
    usable = (
        item for item in columns.items() if item[1].dtype.is_numeric() or item[1].dtype in _WORDED
    )
    texts = {name: column.cast(pl.String).str.strip_suffix(".0") for name, column in usable}
    return pl.DataFrame(texts or {"": np.zeros(len(table))})


def _longest(digests: Mapping[int, str], log: Sequence[Seen]) -> tuple[int, str]:
    """The rows and the name of the longest counted file that some rows begin with."""
    matches = [(one.rows, one.name) for one in log if digests.get(one.rows) == one.in_order]
    return max(matches, key=lambda match: match[0], default=(0, ""))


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
    for stop in sorted(n for n in lengths if n <= len(frame)):
        digest.update(frame[start:stop].write_csv(include_header=False).encode())
        found[stop], start = digest.hexdigest(), stop
    return found


def _paired(sides: list[list[Arrival]], name: str) -> list[list[Arrival]]:
    """Rows repeat only if they do on both sides. A side without files was skipped whole."""
    repeats = [not side or any(one.known for one in side) for side in sides]
    surely = any(not side or any(one.known and one.sure for one in side) for side in sides)
    if surely and not all(repeats):
        raise InputError(
            f"Of {name}, one holds rows that were counted before and the other does not. Give "
            "two files about the same new rows."
        )
    if surely:
        return [[replace(one, sure=True) for one in side] for side in sides]
    if len({sum(one.known for one in side) for side in sides}) > 1:
        return [[replace(one, known=0, sure=True) for one in side] for side in sides]
    return sides


def _named(paths: Sequence[str]) -> str:
    names = ["standard input" if one == "-" else Path(one).absolute().name for one in paths]
    return names[0] if len(names) == 1 else listing(names, 3)
