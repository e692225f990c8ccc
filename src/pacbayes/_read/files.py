"""Reading files whole, or in partitions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from pacbayes._errors import InputError
from pacbayes._read.applying import apply_options
from pacbayes._read.formats import detect_format
from pacbayes._read.joining import join_tables
from pacbayes._read.names import fold
from pacbayes._read.options import ReadOptions
from pacbayes._read.parts import FilePart, Whole
from pacbayes._read.paths import expand, gather
from pacbayes._read.source import Source, open_source
from pacbayes._read.summaries.headers import without_repeated_headers
from pacbayes._read.summaries.sieve import Chunk, Sieve
from pacbayes._read.table import Table
from pacbayes._remarks import Remark

__all__ = ["Partition", "expand", "open_partitions", "read_table"]
_DETECT = ReadOptions()


def read_table(source: str, options: ReadOptions = _DETECT) -> Table:
    """All rows of a file, pattern or folder, or of standard input for "-".

    The content decides the format.
    """
    paths, notes = gather([source])
    if paths == [source]:
        return _read_whole(open_source(source), options)
    tables = [_read_whole(open_source(path, in_data_set=True), options) for path in paths]
    table = join_tables(source, tables)
    table.remarks.extend(notes)
    return table


def _read_whole(source: Source, options: ReadOptions) -> Table:
    table = detect_format(source, options).read(source, options)
    (chunk,) = _chunks([table], options, begins=True, ends=True)
    return Sieve(list, options.skip_summaries).sift(chunk)


@dataclass(frozen=True)
class Partition:
    """A share of one file's rows. It can be pickled, and read wherever the file can."""

    source: Source
    part: FilePart
    options: ReadOptions
    sieve: Sieve
    begins: bool  # Whether the file begins with it,
    ends: bool  # and ends.
    first: "Partition | None"  # Of the first file, if this is another.
    notes: Sequence[Remark]

    @property
    def path(self) -> str:
        return self.source.path

    @property
    def size(self) -> int:
        """Bytes, for showing progress. A file's partitions add up to its size."""
        return self.part.size

    @property
    def sha256(self) -> str:
        """Of the whole file, computed once for all its partitions."""
        return self.source.sha256

    def whole(self) -> Table:
        """All rows of the file, and not only this share."""
        return _read_whole(self.source, self.options)

    def tables(
        self, columns: Sequence[str] | None = None, numbers: Sequence[str] = ()
    ) -> Iterator[Table]:
        """Chunks of bounded size, in order; none is empty.

        Each lists all the file's names, but only ``columns`` (None for all) can be read from it.
        Those in ``numbers`` will be asked for as nothing else, which lets text be parsed faster.
        """
        tables = self.part.chunks(columns, numbers)
        for index, chunk in enumerate(_chunks(tables, self.options, self.begins, self.ends)):
            if index == 0:
                self._check_numbers(chunk.table, columns or [])
            table = self.sieve.sift(chunk)
            table.remarks.extend(self.notes)
            if len(table):
                yield table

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


def open_partitions(sources: Sequence[str], options: ReadOptions = _DETECT) -> list[Partition]:
    """The partitions of files, folders, patterns such as "runs/*.csv" and "-", in order."""
    partitions: list[Partition] = []
    paths, notes = gather(sources)
    for path in paths:
        source = open_source(path, in_data_set=True)
        parts = _parts(source, options)
        sieve = Sieve(partial(_all_chunks, source, options), options.skip_summaries)
        first = partitions[0] if partitions else None
        partitions += [
            Partition(
                source, part, options, sieve, part is parts[0], part is parts[-1], first, notes
            )
            for part in parts
        ]
    return partitions


def _parts(source: Source, options: ReadOptions) -> Sequence[FilePart]:
    kind = detect_format(source, options)
    return kind.split(source, options) if kind.split else [Whole(kind.read, source, options)]


def _all_chunks(source: Source, options: ReadOptions) -> Iterator[Chunk]:
    tables = (table for part in _parts(source, options) for table in part.chunks(None))
    return _chunks(tables, options, begins=True, ends=True)


def _chunks(
    tables: Iterable[Table], options: ReadOptions, begins: bool, ends: bool
) -> Iterator[Chunk]:
    """The tables that have rows, each knowing whether it is its file's first or last."""
    held: Table | None = None
    notes: list[Remark] = []
    for table in tables:
        table = without_repeated_headers(apply_options(table, options))
        if not len(table):  # What was skipped in it is reported by a neighbour.
            notes += table.remarks
            continue
        if held is not None:
            yield Chunk(held, begins, last=False)
            begins = False
        held = table
    if held is not None:
        held.remarks.extend(notes)
        yield Chunk(held, begins, ends)
    elif begins and ends:
        raise InputError(
            f"{table.source.name} has names but no rows. If its only row is data, pass --no-header."
        )
