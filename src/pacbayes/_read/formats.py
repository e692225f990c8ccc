"""Telling formats apart by their content."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain

from pacbayes._errors import InputError
from pacbayes._read.archives import Archive
from pacbayes._read.logs import archived_log, json_log, parquet_format, parquet_log
from pacbayes._read.options import ReadOptions
from pacbayes._read.parts import FilePart
from pacbayes._read.source import Source
from pacbayes._read.table import Table
from pacbayes._read.text.reader import read_text, split_text
from pacbayes._read.typed.arrays import read_array
from pacbayes._read.typed.documents import TOP
from pacbayes._read.typed.parquet import column_names, read_parquet, split_parquet
from pacbayes._read.typed.records import is_json, json_values, read_records
from pacbayes._read.typed.sheets import check_workbook, read_workbook


@dataclass(frozen=True)
class Format:
    read: Callable[[Source, ReadOptions], Table]
    split: Callable[[Source, ReadOptions], Sequence[FilePart]] | None = None


def _read_json(source: Source, options: ReadOptions) -> Table:
    rest = json_values(source, options)
    line, first = next(rest)
    values = chain([(line, first)], rest)
    log = json_log(source, first, values, options) if options.records is None else None
    return read_records(source, values, options) if log is None else log


def _read_zip(source: Source, options: ReadOptions) -> Table:
    with closing(Archive(source)) as archive:
        if (log := archived_log(archive)) is not None:
            return log
        check_workbook(archive)
    return read_workbook(source, options)


_PARQUET = Format(read_parquet, split_parquet)
_SIGNATURES = {
    (b"PAR1\x15", b"PAR1\x19"): _PARQUET,
    (b"\x93NUMPY",): Format(read_array),
    (b"PK\x03\x04", b"PK\x05\x06"): Format(_read_zip),
    (b"\xd0\xcf\x11\xe0",): Format(read_workbook),
}
_FOREIGN = {
    (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"\x1f\x8b"): "a packed file",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a pickle, which is never loaded",
    (b"%PDF-",): "a PDF document",
    (b"ARROW1",): "an Arrow file",
    (b"SQLite format 3",): "a database",
    (b"\x89HDF",): "an HDF5 file",
    (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"): "a web page or XML",
    (b"version https://git-lfs",): "a Git LFS pointer, not the file that it points to",
}


def detect_format(source: Source, options: ReadOptions) -> Format:
    found = _by_content(source, options)
    if options.records is None and found is _PARQUET:
        if known := parquet_format(column_names(source)):
            return Format(partial(parquet_log, known))
    elif options.records not in (None, TOP) and found.read is not _read_json:
        raise InputError(f"--records finds the rows in JSON, and {source.name} is none.")
    return found


def _by_content(source: Source, options: ReadOptions) -> Format:
    start = source.head(32)
    if not start:
        raise InputError(f"{source.name} is empty.")
    source.check_packing()
    for signatures, known in _SIGNATURES.items():
        if start.startswith(signatures):
            return known
    for signatures, kind in _FOREIGN.items():
        if start.lstrip().startswith(signatures):
            raise InputError(
                f"{source.name} is {kind}. Give the table as CSV (plain or gzip), Parquet, xlsx, "
                "xls, JSON Lines or .npy."
            )
    return Format(_read_json) if is_json(source, options) else Format(read_text, split_text)
