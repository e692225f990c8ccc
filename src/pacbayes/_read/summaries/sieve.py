"""Taking summaries and repeated headers out of a file's tables."""

import functools
import threading
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pacbayes._read.summaries import suspects
from pacbayes._read.summaries.agreement import Digest
from pacbayes._read.summaries.suspects import Roles, Sign, Suspect
from pacbayes._read.summaries.verdict import Verdict, judge, rows_of_classes
from pacbayes._read.table import Table

_SAMPLE = 400  # So many suspects show which words are classes.
_FEWEST_ROWS = 10  # For suspecting a row that has no telling label.
_TAIL = 12
_ONE_AT_A_TIME = threading.Lock()  # Threads wait for a verdict, and do not each read the file.


@dataclass(frozen=True)
class Chunk:
    """A table, and whether its file begins and ends with it."""

    table: Table
    first: bool
    last: bool


@dataclass(frozen=True)
class Sieve:
    """One file's. Only when a chunk holds a suspect is the whole file read again, to judge it."""

    chunks: Callable[[], Iterable[Chunk]] = field(compare=False)  # With all their columns.
    skip: bool | None
    identity: uuid.UUID = field(default_factory=uuid.uuid4)  # Survives the way to a worker.

    def sift(self, chunk: Chunk) -> Table:
        table = chunk.table
        if self.skip is False or table.log is not None:
            return table
        roles = Roles.of(table, first=chunk.first)
        if not (found := _suspects(chunk, roles)):
            return table
        digest = Digest.of(table, roles, found)
        if chunk.first and chunk.last and len(table.columns) == len(table.names):
            verdict = judge(digest, table, self.skip)
            rows = np.asarray(verdict.rows, np.intp)
        elif len(rows_of_classes(digest)) < len(found):
            with _ONE_AT_A_TIME:
                verdict = _file_verdict(self)
            rows = np.flatnonzero(
                np.isin(table.places.take(np.arange(len(table))).values, np.array(verdict.places))
            )
        else:
            return table
        table.remarks.extend(verdict.remarks)
        return table.take(np.delete(np.arange(len(table)), rows)) if len(rows) else table


@functools.lru_cache(maxsize=16)
def _file_verdict(sieve: Sieve) -> Verdict:
    digests, roles = [], None
    for chunk in sieve.chunks():
        roles = roles or Roles.of(chunk.table, first=True)
        digests.append(Digest.of(chunk.table, roles, _suspects(chunk, roles)))
    return judge(Digest.joined(digests), chunk.table, sieve.skip)


def _suspects(chunk: Chunk, roles: Roles) -> dict[int, Suspect]:
    table = chunk.table
    found = suspects.by_row(_without_classes(table, roles, suspects.labelled(table, roles)))
    if len(table) <= _FEWEST_ROWS and chunk.first and chunk.last:
        return found
    if chunk.first:
        found = suspects.misfits(table, roles, set(found), last=False) | found
    if chunk.last:
        found = suspects.misfits(table, roles, set(found), last=True) | found
        # A few rows below a summary may be more of it.
        tail = range(len(table))[-_TAIL:]
        named = [row for row in tail if row in found and found[row].sign == Sign.NAME]
        if named or (chunk.first and suspects.ends_in_mean(table, roles)):
            below = range(max(named, default=tail[-1]), len(table))
            found = dict.fromkeys(below, Suspect(Sign.PLACE)) | found
    return found


def _without_classes(table: Table, roles: Roles, labelled: pl.DataFrame) -> pl.DataFrame:
    """Words such as a rating of "average" may fill a column. Its first rows show that."""
    if len(labelled) <= _SAMPLE:
        return labelled
    sample, family = labelled.head(_SAMPLE), ["column", "word"]
    digest = Digest.of(table.head(sample["row"][-1] + 1), roles, suspects.by_row(sample))
    classes = sample.filter(
        pl.col("row").is_in(rows_of_classes(digest)), pl.len().over(family) > 20
    )
    return labelled.join(classes, family, "anti", maintain_order="left")
