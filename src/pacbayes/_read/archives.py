"""Zip archives, as workbooks and Inspect logs use them."""

import copy
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zstandard

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.source import Source

_ZSTANDARD = 93  # The method's number in the zip format; zipfile knows it from Python 3.14.
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstandard.ZstdError, EOFError, OSError)
_UNSUPPORTED = (NotImplementedError, RuntimeError, ValueError)  # Such as passwords.


@contextmanager
def _refusing_damage(source: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, *_UNSUPPORTED) as error:
        raise InputError(
            f"{source} is a damaged, unfinished or encrypted archive ({error}). Save it again."
        ) from error


class Archive:
    """Members are read whole, and never beyond the size that they declare."""

    def __init__(self, source: Source) -> None:
        self.source = source
        content = source.unpacked()
        with _refusing_damage(source.name):
            self._zip = zipfile.ZipFile(
                content if isinstance(content, Path) else io.BytesIO(content)
            )
        self.sizes = {member.filename: member.file_size for member in self._zip.infolist()}

    def close(self) -> None:
        self._zip.close()

    def read_all(self, names: list[str]) -> Iterator[bytes]:
        if sum(self.sizes[name] for name in names) > limits.WHOLE_BYTES:
            raise limits.too_large(self.source.name)
        for name in names:
            with _refusing_damage(self.source.name):
                data = self._read(self._zip.getinfo(name))
            yield data

    def _read(self, member: zipfile.ZipInfo) -> bytes:
        if member.compress_type != _ZSTANDARD:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)
        stored = copy.copy(member)  # Take the packed bytes as they are, and unpack them here.
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, member.compress_size
        del stored.CRC
        with self._zip.open(stored) as packed:
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            data = reader.read(member.file_size + 1)
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile(f"bad checksum for {member.filename!r}")
        return data
