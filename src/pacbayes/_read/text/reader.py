"""Files of delimited text, whole or in parts."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from pacbayes._read import limits
from pacbayes._read.options import ReadOptions
from pacbayes._read.source import Source, join
from pacbayes._read.table import Table
from pacbayes._read.text import quoting
from pacbayes._read.text.delimited import BlockReader
from pacbayes._read.text.dialect import Dialect, detect_dialect, read_head
from pacbayes._read.text.encodings import Text, open_text


@dataclass(frozen=True)
class TextPart:
    """Whole rows, from the offset ``start`` to ``stop`` or the end."""

    text: Text
    dialect: Dialect
    start: int
    stop: int | None
    line: int
    size: int
    chunk_bytes: int

    def blocks(self) -> Iterator[tuple[bytes, int, bool]]:
        pieces = self.text.pieces(self.chunk_bytes, self.start, self.stop)
        separator, source = self.dialect.separator, self.text.source.name
        pieces = quoting.without_long_gaps(pieces, separator, source)
        return quoting.blocks(pieces, separator, self.line, source)

    def chunks(self, columns: Sequence[str] | None, numbers: Sequence[str] = ()) -> Iterator[Table]:
        reader = BlockReader(self.text.source, self.dialect, numbers)
        for block, line, last in self.blocks():
            yield reader.read(block, line, last and self.stop is None, columns)


def _open(source: Source, options: ReadOptions) -> tuple[Text, Dialect]:
    text = open_text(source, options.encoding)
    return text, detect_dialect(read_head(text), options, source.name)


def read_text(source: Source, options: ReadOptions) -> Table:
    text, dialect = _open(source, options)
    source.check_fits()
    pieces = text.pieces(limits.CHUNK_BYTES, dialect.start)
    data = join(quoting.without_long_gaps(pieces, dialect.separator, source.name), source.name)
    return BlockReader(source, dialect).read(data, dialect.line, last=True, columns=None)


def split_text(source: Source, options: ReadOptions) -> list[TextPart]:
    """A large plain file is scanned once, to learn where rows end and on which lines."""
    text, dialect = _open(source, options)
    chunk = limits.CHUNK_BYTES
    whole = TextPart(text, dialect, dialect.start, None, dialect.line, source.size, chunk)
    target = chunk * limits.CHUNKS_PER_PARTITION
    if not text.seekable or source.size <= target:
        return [whole]
    with ThreadPoolExecutor(1) as beside:
        beside.submit(lambda: source.sha256)  # It is kept, and the scan leaves a core free.
        return _parts(whole, target)


def _parts(whole: TextPart, target: int) -> list[TextPart]:
    parts, part, offset, counted = [], whole, whole.start, 0
    # Small blocks stay in the processor's cache.
    for block, line, _ in replace(whole, chunk_bytes=whole.chunk_bytes // 8).blocks():
        if offset - part.start >= target and whole.size - offset > whole.chunk_bytes:
            parts.append(replace(part, stop=offset, size=offset - counted))
            part, counted = replace(whole, start=offset, line=line), offset
        offset += len(block)
    return [*parts, replace(part, size=whole.size - counted)]
