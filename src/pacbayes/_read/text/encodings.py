"""Text in any encoding, as UTF-8."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pacbayes._errors import InputError
from pacbayes._read.source import Source
from pacbayes._remarks import Remark

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
_WESTERN = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}
WESTERN_NOTE = Remark(
    "latin-1", "Text that is not UTF-8 was read as Latin-1 (Windows-1252); --encoding changes that."
)


@dataclass(frozen=True)
class Text:
    """A source of text. Without a codec its bytes pass as they are, to be mended later."""

    source: Source
    codec: str | None
    old_mac: bool  # Lines end in a carriage return alone.

    @property
    def seekable(self) -> bool:
        """Whether offsets in the text are offsets in the file."""
        return not (self.codec or self.old_mac or self.source.packed)

    def pieces(self, size: int, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        if self.seekable:
            yield from self.source.pieces(size, start, stop)
            return
        for piece in self._decoded(size):
            if len(piece) > start:
                yield piece[start:].replace(b"\r", b"\n") if self.old_mac else piece[start:]
            start = max(0, start - len(piece))

    def _decoded(self, size: int) -> Iterator[bytes]:
        if self.codec is None:
            yield from self.source.pieces(size)
            return
        try:
            for text in codecs.iterdecode(self.source.pieces(size), self.codec):
                yield text.encode()
        except UnicodeError as error:
            raise InputError(
                f"{self.source.name} is not valid {self.codec} text ({error}). "
                "Name its encoding with --encoding."
            ) from error


def open_text(source: Source, encoding: str | None) -> Text:
    codec = encoding or _wide_codec(source.head(4096))
    start = next(Text(source, codec, old_mac=False).pieces(2**16), b"")
    if len(_CONTROL.findall(start)) > 4 + len(start) // 25:
        raise InputError(
            f"{source.name} is not text, nor any other format that can be read. Use CSV, Parquet, "
            "xlsx, xls, JSON Lines or .npy, or name the text's encoding with --encoding."
        )
    return Text(source, codec, old_mac=b"\n" not in start and b"\r" in start.rstrip(b"\r"))


def _wide_codec(start: bytes) -> str | None:
    for mark, codec in _MARKS:
        if start.startswith(mark):
            return codec
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 > 10 * min(even, odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def mend(data: bytes) -> tuple[bytes, bool]:
    """Valid UTF-8, and whether bytes had to be read as Windows-1252 to get it.

    The choice is made byte by byte, so it does not depend on where a chunk begins.
    """
    if data.isascii():
        return data, False
    try:
        data.decode()
    except UnicodeDecodeError:
        return data.decode(errors="surrogateescape").translate(_WESTERN).encode(), True
    return data, False
