"""The bytes of a file or of standard input, unpacked if need be."""

import atexit
import gzip
import hashlib
import io
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from pacbayes._errors import InputError
from pacbayes._files import sha256_of_file
from pacbayes._read import limits

_GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Source:
    """Bytes that can be read again and again, also by another process."""

    path: str  # As the user gave it; "-" for standard input.
    content: Path | bytes = field(repr=False)
    size: int
    in_data_set: bool = False  # Then folders such as year=2024 above it are columns.

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    @cached_property
    def sha256(self) -> str:
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        return sha256_of_file(self.content)

    @cached_property
    def packed(self) -> bool:
        with self.open() as file:
            return file.read(2) == _GZIP

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The raw bytes, which must still be as many as when the source was first opened."""
        if isinstance(self.content, bytes):
            yield io.BytesIO(self.content)
            return
        try:
            with self.content.open("rb") as file:
                if self.content.stat().st_size != self.size:
                    raise InputError(
                        f"{self.name} changed while it was being read. Wait until it is complete."
                    )
                yield file
        except OSError as error:
            raise _unreadable(self.name, error) from error

    def pieces(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        """The unpacked bytes, ``size`` at a time. Only a plain file takes a range."""
        if self.packed:
            yield from (piece for piece, _ in self._unpack(size))
            return
        stop = self.size if stop is None else stop
        with self.open() as file:
            file.seek(start)
            for offset in range(start, stop, size):
                yield file.read(min(size, stop - offset))

    def head(self, size: int) -> bytes:
        return next(self.pieces(size), b"")

    def whole(self) -> bytes:
        self.check_fits()
        return join(self.pieces(16 * limits.MIB), self.name)

    def check_fits(self) -> None:
        if self.size > limits.WHOLE_BYTES:
            raise limits.too_large(self.name)

    def unpacked(self) -> Path | bytes:
        """For libraries that seek."""
        return self.whole() if self.packed else self.content

    def _unpack(self, size: int) -> Iterator[tuple[bytes, bool]]:
        """Pieces, each with whether the file has so far grown beyond the packing ratio."""
        total = 0
        with self.open() as raw, gzip.GzipFile(fileobj=raw) as file:
            try:
                while piece := file.read(size):
                    total += len(piece)
                    swollen = total > limits.PACKING_RATIO * raw.tell()
                    if swollen and total > limits.WHOLE_BYTES:
                        raise limits.too_large(self.name)
                    yield piece, swollen
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(
                    f"{self.name} is a damaged or unfinished gzip file ({error}). Copy it again."
                ) from error

    def check_packing(self) -> None:
        """Refuse a file that swells past the limit now, before any time goes into parsing it."""
        if self.packed and self.size > limits.WHOLE_BYTES // 2000:  # gzip cannot gain more.
            for _, swollen in self._unpack(32 * limits.MIB):
                if not swollen:
                    return


def join(pieces: Iterable[bytes], name: str) -> bytes:
    kept, total = [], 0
    for piece in pieces:
        kept.append(piece)
        total += len(piece)
        if total > limits.WHOLE_BYTES:
            raise limits.too_large(name)
    return b"".join(kept)


def local_path(path: str) -> Path:
    return Path(path).expanduser() if path.startswith("~/") else Path(path)


def open_source(path: str, *, in_data_set: bool = False) -> Source:
    """A file, or "-" for standard input. A pipe is copied, since it can be read only once."""
    try:
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Name a file instead of '-'.")
            return _copy(path, sys.stdin.buffer)
        file = local_path(path)
        if file.is_dir():
            raise InputError(f"{path} is a folder. Name a file in it.")
        if file.is_file():
            return Source(path, file.absolute(), file.stat().st_size, in_data_set)
        with file.open("rb") as pipe:
            return _copy(path, pipe)
    except OSError as error:
        raise _unreadable(path, error) from error


def _copy(path: str, pipe: IO[bytes]) -> Source:
    start = pipe.read(limits.CHUNK_BYTES)
    if len(start) < limits.CHUNK_BYTES:
        return Source(path, start, len(start))
    if not start.strip(b"\0"):
        raise InputError(f"{path} holds only zero bytes. Name a file of data.")
    with tempfile.NamedTemporaryFile(prefix="pacbayes-", delete=False) as copy:
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        copy.write(start)
        shutil.copyfileobj(pipe, copy, limits.MIB)
        return Source(path, Path(copy.name), copy.tell())


def _unreadable(name: str, error: OSError) -> InputError:
    return InputError(f"Cannot read {name}: {error.strerror or error}. Check the path.")
