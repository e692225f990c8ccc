"""Where the rows of delimited text end, given that quoted values may hold line ends."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from pacbayes._errors import InputError
from pacbayes._read import limits
from pacbayes._read.options import SPACE, WIDE_SPACE

Offsets = NDArray[np.intp]
LINE_END = re.compile(rb"\r{0,2}\n|\r")
# The last block of a file holds at least this many lines, so that a footer lies wholly in it.
FOOTER_LINES = 12
_INSIDE = rb'(?:[^"]++|"")*+'


def find(data: bytes, byte: bytes) -> Offsets:
    if byte not in data:
        return np.empty(0, np.intp)
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord(byte))


def outside(offsets: Offsets, quotes: Offsets) -> Offsets:
    """The offsets that no pair of quotes encloses."""
    return offsets[np.searchsorted(quotes, offsets) & 1 == 0] if len(quotes) else offsets


def _has_lone_return(data: bytes) -> bool:
    if b"\r" not in data:
        return False
    codes = np.frombuffer(data, np.uint8)
    return data.endswith(b"\r") or bool(((codes[:-1] == 13) & (codes[1:] != 10)).any())


def unify_line_ends(data: bytes) -> bytes:
    if _has_lone_return(data):
        return LINE_END.sub(b"\n", data)
    return data.translate(None, b"\r") if b"\r" in data else data


def count_lines(data: bytes) -> int:
    data = LINE_END.sub(b"\n", data) if _has_lone_return(data) else data
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == 10))


def delimiter(separator: str) -> bytes:
    """The one byte between fields once ``regular`` has done its work."""
    return b"\t" if separator in (SPACE, WIDE_SPACE) else separator.encode()


def _edges(separator: str) -> bytes:
    return b"\r\n" + (b" \t" if separator in (SPACE, WIDE_SPACE) else separator.encode())


def _standard_quotes(data: bytes, separator: str) -> Offsets | None:
    """The offsets of all quotes, or None unless each opens a field, closes it, or is doubled."""
    quotes = find(data, b'"')
    if not len(quotes):
        return quotes
    codes = np.frombuffer(data, np.uint8)
    allowed = np.zeros(256, bool)
    allowed[list(_edges(separator) + b'"')] = True
    before = codes[np.maximum(quotes[::2] - 1, 0)]
    after = codes[np.minimum(quotes[1::2] + 1, len(data) - 1)]
    return quotes if allowed[before].all() and allowed[after].all() else None


def _fields_with_quotes(separator: str) -> re.Pattern[bytes]:
    """A quoted field (group 1), one still open at the end (2), or one with a stray quote (3)."""
    edge = re.escape(_edges(separator))
    pad = b"" if separator in (SPACE, WIDE_SPACE) else b" *+"
    return re.compile(
        rb'(?<![^%b])(?:%b("%b")%b(?![^%b])|%b("%b)\Z|([^%b"]*+"[^%b]*+))'
        % (edge, pad, _INSIDE, pad, edge, pad, _INSIDE, edge, edge)
    )


def regular(data: bytes, separator: str) -> bytes:
    """The same rows as standard CSV: stray quotes are escaped, and runs of spaces become a tab."""
    data = unify_line_ends(data)
    if _standard_quotes(data, separator) is None:
        data = _fields_with_quotes(separator).sub(
            lambda field: field[1] or field[2] or b'"%b"' % field[3].replace(b'"', b'""'), data
        )
    return _gaps_to_tabs(data, separator) if separator in (SPACE, WIDE_SPACE) else data


def _gaps_to_tabs(data: bytes, separator: str) -> bytes:
    codes = np.frombuffer(b"\n" + data + b"\n", np.uint8).copy()
    gap = (codes == 32) | (codes == 9)
    if b'"' in data:
        gap &= ~np.logical_xor.accumulate(codes == 34)
    starts, stops = (np.flatnonzero(gap[1:] != gap[:-1]) + 1).reshape(-1, 2).T
    inner = (codes[starts - 1] != 10) & (codes[stops] != 10)
    splits = inner
    if separator == WIDE_SPACE:
        by_quote = (codes[starts - 1] == 34) | (codes[stops] == 34)
        splits = inner & ((stops - starts > 1) | (codes[starts] == 9) | by_quote)
    codes[starts[splits]] = 9
    gap[starts[inner]] = False
    return bytes(codes[~gap][1:-1])


def last_row_end(data: bytes, separator: str, before: int) -> int:
    """The offset just past the last row that ends before ``before``, or 0."""
    quotes = _standard_quotes(data, separator)
    if quotes is None:
        fields = _fields_with_quotes(separator).finditer(data)
        spans = [(field.start(), field.end() - 1) for field in fields if not field[3]]
        quotes = np.array(spans, np.intp).ravel()
    end = data.rfind(b"\n", 0, before)
    while end >= 0 and (passed := int(np.searchsorted(quotes, end))) % 2:
        end = data.rfind(b"\n", 0, quotes[passed - 1])
    return end + 1


def blocks(
    pieces: Iterable[bytes], separator: str, line: int, source: str
) -> Iterator[tuple[bytes, int, bool]]:
    """Cut text into whole rows. Yields each block, its first line, and whether it is the last."""
    rest = held = b""  # What the last block left over, and the piece after it.
    for piece in pieces:
        if b'"' in rest or not footer_start(held, separator) or b'"' in held:
            rest, held = b"", rest + held  # Otherwise a piece can be cut alone, which saves a copy.
        if cut := last_row_end(held, separator, footer_start(held, separator)):
            block = b"".join([rest, memoryview(held)[:cut]])
            yield block, line, False
            line += count_lines(block)
            rest = b""
        elif len(rest) + len(held) > limits.LINE_BYTES:
            _check_growth(rest + held, separator, line, source)
        rest, held = rest + held[cut:], piece
    yield rest + held, line, True


def _check_growth(held: bytes, separator: str, line: int, source: str) -> None:
    end = last_row_end(held, separator, len(held))
    if len(held) - end > limits.LINE_BYTES:
        raise limits.too_long(source, line + count_lines(held[:end]))


def without_long_gaps(pieces: Iterable[bytes], separator: str, source: str) -> Iterator[bytes]:
    """The same pieces, unless a run of empty rows passes the limit."""
    blank, run = filler(separator) + b'"', 0
    for piece in pieces:
        run += len(piece) - len(piece.lstrip(blank))
        if run > limits.LINE_BYTES:
            raise InputError(
                f"{source} has a run of empty lines past the limit of "
                f"{limits.LINE_BYTES // limits.MIB} MiB. Remove them."
            )
        if filled := _filled_length(piece, blank):
            run = len(piece) - filled
        yield piece


def _filled_length(data: bytes, blank: bytes) -> int:
    """The length without the blanks at the end. Mostly it needs no copy."""
    tail = data[-64:]
    if filled := len(tail.rstrip(blank)):
        return len(data) - len(tail) + filled
    return len(data.rstrip(blank))


def filler(separator: str) -> bytes:
    """What an empty row consists of."""
    return b" \t\r\n\x1a" + separator.encode()


def footer_start(data: bytes, separator: str, lines: int = FOOTER_LINES) -> int:
    """An offset that has so many lines after it, besides empty ones at the very end."""
    offset = _filled_length(data, filler(separator))
    for _ in range(lines):
        offset = max(data.rfind(b"\n", 0, offset), 0)
    return offset
