"""The bytes of a file or of standard input, and the options that say how to read them."""

import atexit
import copy
import gzip
import hashlib
import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import zstandard

from pacbayes._cells.numerals import DECIMAL_NAMES
from pacbayes._errors import InputError
from pacbayes._files import sha256_of_file
from pacbayes._read import limits

SPACE, WIDE_SPACE = " ", "  "
NO_SEPARATOR = "\x1f"  # ASCII's unit separator, which no text holds: every line is one value.
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|"}
SEPARATORS |= {"space": SPACE, "spaces": WIDE_SPACE, "none": NO_SEPARATOR}
_ZSTANDARD = 93  # The method's number in the zip format; zipfile knows it from Python 3.14.
_BAD_ZIP = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError, EOFError, OSError)


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. ``None`` means "detect it"; every field is a JSON value."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None  # None is UTF-8.
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    filter: str | None = None
    day_first: bool | None = None
    na_is_label: bool | None = None
    skip_summaries: bool | None = None  # True skips those in doubt too; False skips none.
    multiline: bool | None = None  # Quoted values may hold lines that look like rows.
    keep_empty_rows: bool | None = None  # Rows of empty cells are data whose values are missing.
    records: str | None = None

    def __post_init__(self) -> None:
        for name, annotation in ReadOptions.__annotations__.items():
            if not isinstance(value := getattr(self, name), annotation):
                raise InputError(f"The reading option {name} cannot be {value!r}.")
        mark = re.fullmatch(r'(?![a-zA-Z0-9"\r\n])[\x01-\x7f]', self.separator or "")
        if not (mark or self.separator in (None, *SEPARATORS)):
            raise InputError(
                f"--separator {self.separator!r} cannot be used. Give one punctuation mark, or "
                "one of: tab, space, spaces, none."
            )
        if self.decimal not in (None, *DECIMAL_NAMES):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.skip_rows is not None and self.skip_rows < 0:
            raise InputError(f"--skip-rows must be 0 or more, not {self.skip_rows}.")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Try utf-8, utf-16 or cp1252."
            ) from None


@contextmanager
def refusing(errors: tuple[type[BaseException], ...], problem: str, remedy: str) -> Iterator[None]:
    """Turn a library's errors into a refusal that gives their first line as the reason."""
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        # A panic in a Rust library arrives as an exception that cannot be imported.
        if not (isinstance(error, errors) or type(error).__name__ == "PanicException"):
            raise
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        raise InputError(f"{problem} ({reason:.200}). {remedy}") from error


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
        with self._open() as file:
            return file.read(2) == b"\x1f\x8b"

    @contextmanager
    def _open(self) -> Iterator[IO[bytes]]:
        content = self.content
        with refusing((OSError,), f"Cannot read {self.name}", "Check the path."):
            if isinstance(content, Path) and content.stat().st_size != self.size:
                raise InputError(f"{self.name} changed while it was being read. Try again.")
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
                yield file

    def pieces(
        self, size: int, start: int = 0, stop: int | None = None, encoding: str | None = None
    ) -> Iterator[bytes]:
        """The unpacked bytes from ``start`` to ``stop``, about ``size`` at a time.

        With an ``encoding`` they are text, which comes as UTF-8 with plain line ends.
        """
        most = max(limits.WHOLE_BYTES, limits.PACKING_RATIO * self.size)
        unfinished = f"{self.name} is a damaged or unfinished gzip file"
        with (
            self._open() as raw,
            refusing((EOFError, zlib.error, gzip.BadGzipFile), unfinished, "Copy it again."),
            self.decoding(encoding),
        ):
            file: Any = gzip.GzipFile(fileobj=raw) if self.packed else raw
            if encoding:
                file, offset = io.TextIOWrapper(file, encoding), 0
            else:
                offset = file.seek(start)
            while piece := file.read(size if stop is None else min(size, stop - offset)):
                piece = piece.encode() if encoding else piece
                limits.check(offset + len(piece), most, "bytes when unpacked", self.name)
                if offset + len(piece) > start:
                    yield piece[max(0, start - offset) :]
                offset += len(piece)

    def decoding(self, encoding: str | None = None) -> AbstractContextManager[None]:
        """A context in which a failure to decode the text is refused."""
        remedy = "Name its encoding, as in --encoding cp1252 or --encoding utf-16."
        return refusing((UnicodeError,), f"{self.name} is not {encoding or 'UTF-8'} text", remedy)

    def head(self, size: int, encoding: str | None = None) -> bytes:
        return next(self.pieces(size, encoding=encoding), b"")

    def whole(self, encoding: str | None = None) -> bytes:
        """All of `pieces`, if they fit the limit for reading a file whole."""
        pieces, total = [], 0
        for piece in self.pieces(16 * limits.MIB, encoding=encoding):
            pieces.append(piece)
            total += len(piece)
            held = max(total, self.size)
            limits.check(held, limits.WHOLE_BYTES, "bytes when unpacked", self.name)
        return b"".join(pieces)

    def seekable(self) -> Path | io.BytesIO:
        """The unpacked content, for a library that seeks."""
        if isinstance(self.content, Path) and not self.packed:
            return self.content
        return io.BytesIO(self.whole())


def local_path(path: str) -> Path:
    return Path(path).expanduser() if path.startswith("~/") else Path(path)


def open_source(path: str, *, in_data_set: bool = False) -> Source:
    """A file, or "-" for standard input. A pipe is copied, since it can be read only once."""
    with refusing((OSError,), f"Cannot read {path}", "Check the path."):
        if path == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Name a file instead of '-'.")
            return _copied(path, sys.stdin.buffer)
        if (file := local_path(path)).is_file():
            return Source(path, file.absolute(), file.stat().st_size, in_data_set)
        with file.open("rb") as pipe:
            return _copied(path, pipe)


def _copied(path: str, pipe: IO[bytes]) -> Source:
    start = pipe.read(limits.CHUNK_BYTES)
    if len(start) < limits.CHUNK_BYTES:
        return Source(path, start, len(start))
    if not start.strip(b"\0"):
        raise InputError(f"{path} holds only zero bytes. Name a file of data.")
    with tempfile.NamedTemporaryFile(prefix="pacbayes-", delete=False) as file:
        atexit.register(Path(file.name).unlink, missing_ok=True)
        file.write(start)
        shutil.copyfileobj(pipe, file, limits.MIB)
        return Source(path, Path(file.name), file.tell())


@contextmanager
def open_archive(source: Source) -> Iterator[zipfile.ZipFile]:
    """A zip archive, as workbooks and Inspect logs are. Read its members with `unzipped`."""
    problem = f"{source.name} is a damaged, unfinished or encrypted archive"
    with (
        refusing((*_BAD_ZIP, RuntimeError, ValueError), problem, "Save it again."),
        zipfile.ZipFile(source.seekable()) as archive,
    ):
        yield archive


def unzipped(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member's bytes, which are never more than it declares."""
    member = archive.getinfo(name)
    limits.check(member.file_size, limits.WHOLE_BYTES, "bytes when unpacked", repr(name))
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    stored = copy.copy(member)  # Take the packed bytes as they are, and unpack them here.
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
    del stored.CRC
    with archive.open(stored) as packed:
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        data = reader.read(member.file_size + 1)
    if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
        raise zipfile.BadZipFile(f"bad checksum for {name!r}")
    return data
