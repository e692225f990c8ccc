"""Summarising the rows of files, here or on a cluster, in bounded memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, groupby, islice
from typing import Any, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pacbayes._diagnostics.columns import EXAMINED_ROWS, is_id_like, table_warnings
from pacbayes._errors import InputError
from pacbayes._progress import progress
from pacbayes._read import Partition, Table, open_partitions
from pacbayes._remarks import Caution, Remark
from pacbayes._results import DataFile, Recipe
from pacbayes._workflows import selection
from pacbayes._workflows.recipes import read_options

_SPOT_CHECKS = 8
_EXAMINED_COLUMNS = 100
_THREADS = 4
_THREADED_BYTES = 2**28  # A larger partition is a file that may have to be held whole.


class Job(Protocol):
    """What is taken from each table. It can be pickled."""

    @property
    def recipe(self) -> Recipe: ...

    @property
    def columns(self) -> Sequence[str]:
        """Those that it reads."""

    def summarise(self, table: Table) -> Any:
        """A summary of one row or more, with a method ``merge`` that gives a new one."""


@dataclass(frozen=True)
class Reading:
    """The summary of some rows (None of none), and what was seen on the way.

    ``samples`` are the leading rows of a few chunks, with all their columns, for the diagnostics.
    """

    summary: Any = None
    rows: int = 0
    selected: int = 0
    remarks: tuple[Remark, ...] = ()
    files: tuple[DataFile, ...] = ()
    samples: tuple[Mapping[str, NDArray[Any]], ...] = ()

    def merge(self, *others: "Reading") -> "Reading":
        return reduce(_merged, others, self)

    @property
    def notes(self) -> tuple[Remark, ...]:
        notes = [remark for remark in self.remarks if not isinstance(remark, Caution)]
        if self.selected < self.rows:
            text = f"--where selected {self.selected:,} of the {self.rows:,} rows."
            notes.append(Remark("selected", text))
        return tuple(notes)

    def warnings(self, *, grouped: bool) -> list[Remark]:
        """The readers' cautions, and signs of copies unless the user has named the groups."""
        cautions = [remark for remark in self.remarks if isinstance(remark, Caution)]
        rows = [] if grouped else table_warnings(_shared_columns(self.samples))
        return [*rows, *_copied_files(self.files), *cautions]


@dataclass(frozen=True)
class Files:
    """The partitions of a command's files, and the leading chunks of the ``first`` with rows."""

    partitions: Sequence[Partition]
    first: Partition
    leading: Sequence[Table]

    @classmethod
    def opened(cls, sources: Sequence[str], recipe: Recipe) -> Self:
        partitions = open_partitions(sources, read_options(recipe))
        for partition in partitions:
            if leading := _leading(partition):
                return cls(partitions, partition, leading)
        raise InputError(f"{partitions[0].path} has no rows.")

    @property
    def head(self) -> Table:
        return self.leading[0]

    def whole(self) -> list[Table]:
        """Each file as one table."""
        tables = []
        total = sum(part.size for part in self.partitions) if len(self.partitions) > 1 else None
        with progress("Reading", total) as advance:
            for _, (part, *others) in groupby(self.partitions, lambda part: part.path):
                is_read = part is self.first and not others and len(self.leading) == 1
                tables.append(self.head if is_read else part.whole())
                advance(part.source.size)
        return tables

    def summarised(self, job: Job, scheduler: str | None = None) -> Reading:
        """The job's summary of all selected rows, with progress shown on a terminal."""
        if self.head.log is not None:
            raise InputError(
                f"{self.head.source.name} is an evaluation log, whose rows are attempts and not "
                "observations. This command takes tables. For a log, use pacbayes certify, and "
                "choose a part of it with --where."
            )
        parts = self.partitions
        step = -(-len(parts) // _SPOT_CHECKS)
        share = EXAMINED_ROWS // -(-len(parts) // step)
        shares = [
            _Share(
                part, not index or part.path != parts[index - 1].path, 0 if index % step else share
            )
            for index, part in enumerate(parts)
        ]
        total = sum(part.size for part in parts) if len(parts) > 1 else None
        with progress("Reading", total) as advance:
            if scheduler is None:
                reading = Reading()
                for one, part in zip(shares, self._read_here(job, shares), strict=True):
                    reading = reading.merge(part)
                    advance(one.partition.size)
            else:
                if any(part.path == "-" for part in parts):
                    raise InputError(
                        "Workers cannot read standard input. Name a file that they share."
                    )
                from pacbayes._distributed.reduction import reduce_at

                work = partial(_read, job)
                reading = reduce_at(
                    scheduler, work, shares, Reading.merge, lambda one: advance(one.partition.size)
                )
        if not reading.selected:
            raise selection.nothing_selected(job.recipe.where, self.head)
        return reading

    def _read_here(self, job: Job, shares: Sequence["_Share"]) -> Iterator[Reading]:
        """In order. Parsing, hashing and NumPy release the interpreter, so threads share them."""

        def read(share: _Share) -> Reading:
            return _read(job, share, self.leading if share.partition is self.first else None)

        if len(shares) == 1 or max(one.partition.size for one in shares) > _THREADED_BYTES:
            yield from map(read, shares)
            return
        with ThreadPoolExecutor(min(pl.thread_pool_size() + 1, _THREADS)) as threads:
            yield from threads.map(read, shares)


@dataclass(frozen=True)
class _Share:
    """A partition, whether its file begins with it, and how many of its rows to examine."""

    partition: Partition
    begins_file: bool
    examined: int


def _leading(partition: Partition) -> list[Table]:
    """With all their columns. If there are fewer than two, they are the whole partition."""
    return list(islice(partition.tables(), 2))


def _read(job: Job, share: _Share, leading: Sequence[Table] | None = None) -> Reading:
    partition, where = share.partition, job.recipe.where
    tables: Iterable[Table] = leading or ()
    if leading is None or len(leading) > 1:
        selecting = selection.columns_of(where)
        numbers = [] if selecting else [*job.recipe.loss_columns, *job.recipe.score_columns]
        tables = partition.tables(list(dict.fromkeys([*job.columns, *selecting])), numbers)
    reading, samples = Reading(), list[Mapping[str, NDArray[Any]]]()
    for table in tables:
        if table.log is not None:
            raise InputError(
                f"{table.source.name} is an evaluation log and the first file is not. "
                "Certify them separately."
            )
        reading = reading.merge(read_table(job, table))
        if share.examined and not samples:
            if len(table.columns) < len(table.names):
                table = leading[0] if leading else next(partition.tables())
            samples.append(sample_of(selection.selected(table, where), share.examined))
    files = [DataFile.of(partition.path, partition.sha256)] if share.begins_file else []
    return replace(reading, files=tuple(files), samples=tuple(samples))


def read_table(job: Job, table: Table) -> Reading:
    """The job's summary of one table's selected rows."""
    chosen = selection.selected(table, job.recipe.where)
    summary = job.summarise(chosen) if len(chosen) else None
    return Reading(summary, len(table), len(chosen), chosen.notes)


def files_of(tables: Sequence[Table]) -> tuple[DataFile, ...]:
    return tuple(DataFile.of(table.source.path, table.sha256) for table in tables)


def sample_of(table: Table, rows: int = EXAMINED_ROWS) -> dict[str, NDArray[Any]]:
    """The table's leading rows as labels, in its first columns and in those that look like ids."""
    head, columns = replace(table.head(rows), remarks=[]), {}
    for name in chain(head.names[:_EXAMINED_COLUMNS], filter(is_id_like, head.names)):
        try:
            columns[name] = head.labels(name)
        except InputError:  # Lists or objects, in which any two rows may differ.
            columns[f"[{len(columns)}]"] = np.arange(len(head))
    return columns


def _merged(first: Reading, second: Reading) -> Reading:
    summaries = [one.summary for one in (first, second) if one.summary is not None]
    return Reading(
        summaries[0].merge(summaries[1]) if len(summaries) == 2 else next(iter(summaries), None),
        first.rows + second.rows,
        first.selected + second.selected,
        tuple(dict.fromkeys(first.remarks + second.remarks)),
        first.files + second.files,
        first.samples + second.samples,
    )


def _shared_columns(samples: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    names = [name for name in next(iter(samples), {}) if all(name in one for one in samples)]
    return {name: np.concatenate([one[name] for one in samples]) for name in names}


def _copied_files(files: Sequence[DataFile]) -> Iterator[Remark]:
    names: dict[str, str] = {}
    for file in files:
        if file.sha256 in names:
            yield Remark(
                "identical-files",
                f"{names[file.sha256]} and {file.name} are identical. If one is a copy, its rows "
                "count twice and the certificate may be false: leave it out.",
            )
            return
        names[file.sha256] = file.name
