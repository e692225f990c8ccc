"""The shape that every format gives to its share of a file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source
from pacbayes._read.table import Table


class FilePart(Protocol):
    @property
    def size(self) -> int:
        """The bytes of the file that it stands for."""

    def chunks(
        self, columns: Sequence[str] | None, numbers: Sequence[str] = ()
    ) -> Iterator[Table]: ...


@dataclass(frozen=True)
class Whole:
    """A file that is read in one go."""

    read: Callable[[Source, ReadOptions], Table]
    source: Source
    options: ReadOptions

    @property
    def size(self) -> int:
        return self.source.size

    def chunks(self, columns: Sequence[str] | None, numbers: Sequence[str] = ()) -> Iterator[Table]:
        yield self.read(self.source, self.options)
