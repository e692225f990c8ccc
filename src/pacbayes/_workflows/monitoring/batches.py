"""From the command's arguments to batches of new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from pacbayes._errors import InputError
from pacbayes._read import Partition, Table, open_partitions
from pacbayes._read.files import expand
from pacbayes._read.names import listing
from pacbayes._read.source import local_path
from pacbayes._remarks import Remark
from pacbayes._results import DataFile
from pacbayes._results.monitor.state import Seen
from pacbayes._workflows.monitoring.reader import Reader, Sides
from pacbayes._workflows.monitoring.repeats import Arrival, arrival_of, counted_before


@dataclass(frozen=True)
class Batch:
    """The files of each side: one side, or the two that a comparison or a file of truths needs."""

    name: str
    sides: Sequence[Sequence[Arrival]]

    @property
    def arrivals(self) -> list[Arrival]:
        return [one for side in self.sides for one in side]

    @property
    def doubtful(self) -> bool:
        return not all(one.sure for one in self.arrivals)

    def tables(self, *, with_doubtful: bool) -> Sides | None:
        """The rows that are new, or that may be. None if there are none."""
        sides = [[_rows(one, with_doubtful) for one in side] for side in self.sides]
        sides = [[table for table in side if len(table)] for side in sides]
        return sides if all(sides) else None


def _rows(arrival: Arrival, with_doubtful: bool) -> Table:
    return arrival.table if with_doubtful and not arrival.sure else arrival.fresh


@dataclass
class Intake:
    """Hands out batches, and remembers their files beside those in the ``log``."""

    reader: Reader
    log: list[Seen]
    data: Sequence[DataFile]
    _grown: list[Remark] = field(default_factory=list)
    _skipped: list[tuple[str, str]] = field(default_factory=list)  # Each with its earlier name.

    @property
    def notes(self) -> list[Remark]:
        """What was left out so far."""
        names = [
            own if own == first else f"{own}, a copy of {first}" for own, first in self._skipped
        ]
        text = f"Skipped, as the result or the monitor has counted their rows: {listing(names, 5)}."
        return [*([Remark("counted-before", text)] if self._skipped else []), *self._grown]

    def batches(self, sources: Sequence[str]) -> Iterator[Batch]:
        for sides in self._planned(sources):
            name = " and ".join(_named(side) for side in sides)
            found = [self._arrivals(side) for side in sides]
            batch = Batch(name, _paired(found, name) if len(sides) == 2 else found)
            if batch.tables(with_doubtful=True) is not None:
                self._refuse_another_mix()
                self.log += [one.seen for one in batch.arrivals]
                yield batch

    def _planned(self, sources: Sequence[str]) -> list[list[list[str]]]:
        """Each batch's sides, and their paths. A folder is one batch, and a pattern several."""
        if self.reader.pairs:
            if len(sources) % 2:
                raise InputError(f"Give the files two at a time: {self.reader.pairs}.")
            pairs = zip(sources[::2], sources[1::2], strict=True)
            planned = [[[first], [second]] for first, second in pairs]
        else:
            planned = [[[path]] for source in sources for path in _paths(source)]
        if self.reader.mixed and planned:
            return [[[path for (path,) in side] for side in zip(*planned, strict=True)]]
        return planned

    def _arrivals(self, sources: Sequence[str]) -> list[Arrival]:
        found: list[Arrival] = []
        for first in self._files(sources):
            log = [*self.log, *(one.seen for one in found)]
            if (before := counted_before(first.source, log)) is not None:
                self._skip(first.source.name, before.name)
                continue
            table = first.whole()
            table.remarks.extend(first.notes)
            one = arrival_of(table, self.reader.outcomes, log, self.data, self.reader.options)
            if one.sure and one.known == len(table):
                self._skip(table.source.name, one.earlier)
                continue
            if one.sure and one.known:
                text = (
                    f"{table.source.name} begins with the rows of {one.earlier}. Only its last "
                    f"{len(table) - one.known:,} are new."
                )
                self._grown.append(Remark("grown-file", text))
            found.append(one)
        return found

    def _files(self, sources: Sequence[str]) -> Iterator[Partition]:
        for source in sources:
            partitions = open_partitions([source], self.reader.options)
            yield from (next(own) for _, own in groupby(partitions, lambda part: part.path))

    def _skip(self, name: str, earlier: str) -> None:
        self._skipped.append((Path(name).name, earlier))

    def _refuse_another_mix(self) -> None:
        """One task's results may repeat exactly where another's do not."""
        for name, earlier in self._skipped if self.reader.mixed else ():
            if name != earlier:
                raise InputError(
                    f"{name} has the rows of {earlier}, which were counted. Without them the other "
                    "files may be another mix of tasks than the result's. Give new rows of every "
                    "task, and no copies."
                )


def _paired(sides: Sequence[Sequence[Arrival]], name: str) -> Sequence[Sequence[Arrival]]:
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


def _paths(source: str) -> list[str]:
    return [source] if local_path(source).is_dir() else expand([source])


def _named(paths: Sequence[str]) -> str:
    names = ["standard input" if one == "-" else Path(one).absolute().name for one in paths]
    return names[0] if len(names) == 1 else listing(names, 3)
