"""Files as a source of rows: tables that stream, and logs and tables that must be read whole."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from functools import partial
from glob import glob
from itertools import count, groupby, islice
from pathlib import Path
from typing import Any

import polars as pl

from pacbayes._data.attempts import Reducer
from pacbayes._data.merging import merged_in_turn
from pacbayes._data.spec import Spec
from pacbayes._errors import InputError
from pacbayes._load.combined import Combined
from pacbayes._load.layout import listed_tasks, task_column
from pacbayes._load.naming import resolved, subject_of
from pacbayes._load.source import Chunk, Source, columns_in, condition_in
from pacbayes._load.whole import whole_source
from pacbayes._read import Partition, ReadOptions, Table, expand, fold, open_partitions
from pacbayes._results import DataFile
from pacbayes._terminal import progress

_EXAMINED_ROWS = 200_000
_EXAMINED_PARTS = 8
_THREADS = 4
_THREADED_BYTES = 2**28  # A larger partition is a file that may have to be held whole.


def read_options(spec: Spec) -> ReadOptions:
    """How the spec's files are read."""
    names = (option.name for option in fields(ReadOptions) if hasattr(spec, option.name))
    given = {name: getattr(spec, name) for name in names}
    return ReadOptions(**given, keep_empty_rows=spec.missing != "refuse")


def file_source(paths: Sequence[str], spec: Spec, *, replay: bool = False) -> Source:
    """The source for files, folders and patterns.

    To ``replay`` a stored spec, which knows the files of each side, give them all in their order.
    """
    if sum(map(bool, [spec.loss_columns, spec.score_columns, spec.target or spec.predictions])) > 1:
        raise InputError(
            "Name the values in exactly one way: --score-column, --loss-column, or --target with "
            "--prediction."
        )
    if spec.attempts is not None:
        spec = replace(spec, attempts=Reducer.named(spec.attempts).name)
    partitions = open_partitions(paths, read_options(spec))
    leading = next(filter(None, (list(islice(part.tables(), 2)) for part in partitions)), None)
    if leading is None:
        raise InputError(f"{partitions[0].path} has no rows.")
    if not replay:
        spec, others = _with_sides(paths, leading[0], spec)
        for path in others:
            partitions += open_partitions([path], read_options(spec))
    if must_be_whole(leading[0], spec):
        return whole_source(_whole_tables(partitions, leading), spec)
    if spec.on:
        raise InputError("--on goes with two files, or with --attempts. Leave it out.")
    spec = resolved(spec, leading[0])
    held = leading if len(partitions) == len(leading) == 1 else None
    sample = _sample(partitions, leading, spec)
    pooled = sample is not None and task_column(sample.selected, spec) is not None
    tasks = listed_tasks(sample.selected, spec) if sample and spec.is_paired else None
    subject = replace(subject_of(spec), pooled=pooled, tasks=tasks)
    files = dict.fromkeys(Path(part.path) for part in partitions)
    folders = tuple("/".join(name for name in file.parent.parts if "=" in name) for file in files)
    counts_copies = spec.groups is None or spec.max_group_size is not None
    return Source(
        spec=spec,
        subject=replace(subject, folders=folders if counts_copies else ()),
        reduce=partial(_reduced, partitions, held, leading[0].names),
        sample=sample,
        whole=held is not None,
    )


def must_be_whole(head: Table, spec: Spec) -> bool:
    """Whether rows of different chunks belong together, so that the files cannot stream."""
    by_rows = spec.sides or (spec.is_paired and not spec.baseline_in_columns)
    return bool(head.log or spec.job == "leaderboard" or spec.attempts or by_rows)


def _with_sides(paths: Sequence[str], head: Table, spec: Spec) -> tuple[Spec, list[str]]:
    """The spec that knows where the baseline is, and the paths that its options add.

    A baseline is a column if there is one of that name, or else a path, or else a model's name.
    """
    two_paths = spec.job == "compare" and len(paths) == 2 and not spec.model_column
    if spec.baseline and spec.job == "compare" and (two_paths or len(spec.value_columns) == 2):
        raise InputError(
            "Of two columns or paths, the second is the baseline. Leave --baseline out."
        )
    if spec.models and not (spec.is_paired or spec.job == "leaderboard"):
        if len(spec.models) > 1:
            raise InputError("Give one --model. For several, use compare or leaderboard.")
        chosen = f"{spec.model_column or 'model'}=={spec.models[0]}"
        spec = replace(spec, where=(*spec.where, chosen), models=(), model_column=None)
    sides, others = [[path] for path in paths] if two_paths else [], []
    if len(spec.value_columns) == 2 and two_paths:
        sides = []
    elif spec.baseline and {*map(fold, spec.baseline)} <= {*map(fold, head.names)}:
        spec = replace(spec, baseline_columns=spec.baseline)
    elif spec.baseline and all(Path(p).exists() or glob(p) for p in spec.baseline):  # noqa: PTH207
        sides, others = [list(paths), list(spec.baseline)], list(spec.baseline)
        expand([*paths, *others])  # It refuses a file that is its own baseline.
        spec = replace(spec, baseline=(Path(others[0]).absolute().name,))
    if spec.truth:
        sides, others = [*(sides or [list(paths)]), [spec.truth]], [*others, spec.truth]
    counted = tuple((Path(side[0]).absolute().name, len(expand(side))) for side in sides)
    return replace(spec, sides=counted, truth=spec.truth and Path(spec.truth).name), others


def _whole_tables(partitions: Sequence[Partition], leading: Sequence[Table]) -> list[Table]:
    """Each file as one table."""
    tables = []
    total = sum(part.size for part in partitions) if len(partitions) > 1 else None
    with progress("Reading", total) as advance:
        for path, (first, *others) in groupby(partitions, lambda part: part.path):
            is_read = not others and len(leading) == 1 and leading[0].source.path == path
            tables.append(leading[0] if is_read else first.whole())
            advance(first.source.size)
    return tables


def _sample(partitions: Sequence[Partition], leading: Sequence[Table], spec: Spec) -> Chunk | None:
    """The leading rows of a few partitions, unless the files hold only the values."""
    if len(leading[0].names) == 1:
        return None
    if len(partitions) == len(leading) == 1:
        return Chunk(leading[0].head(_EXAMINED_ROWS), spec.where)
    spread = partitions[:: -(-len(partitions) // _EXAMINED_PARTS)]
    firsts = (table for part in spread for table in islice(part.tables(), 1) if table.log is None)
    tables = [table.head(_EXAMINED_ROWS // len(spread)) for table in firsts]
    return Chunk(Combined.stacked(tables or leading[:1]), spec.where)


def _reduced(
    partitions: Sequence[Partition],
    held: Sequence[Table] | None,
    names: Sequence[str],
    spec: Spec,
    work: Callable[[Chunk], Any],
) -> Any:
    """What ``work`` makes of every chunk, merged: here, or on the spec's cluster."""
    selecting = [condition_in(text)[0] for text in spec.where]
    named = [spec.target, *spec.value_columns, *spec.design_columns, *columns_in(spec.by, names)]
    columns = list(dict.fromkeys(filter(None, [*named, *selecting])))
    numbers = [] if selecting or spec.predictions else spec.value_columns
    firsts = {part.path: part for part in partitions[::-1]}
    shares = [(part, part is firsts[part.path]) for part in partitions]
    read = partial(_read, work, spec.where, columns, numbers, None if spec.scheduler else held)
    total = sum(part.size for part in partitions) if len(partitions) > 1 else None
    with progress("Reading", total) as advance:
        if spec.scheduler is None:
            return merged_in_turn(_in_threads(read, shares, advance))
        if any(part.path == "-" for part in partitions):
            raise InputError("Workers cannot read standard input. Name a file that they share.")
        from pacbayes._load.cluster import reduce_at

        return reduce_at(spec.scheduler, read, shares, lambda share: advance(share[0].size))


def _in_threads(
    read: Any, shares: Sequence[Any], advance: Callable[[float], None]
) -> Iterator[Any]:
    """In order. Parsing, hashing and NumPy release the interpreter, so threads share them."""
    small = max(partition.size for partition, _ in shares) <= _THREADED_BYTES
    with ThreadPoolExecutor(min(pl.thread_pool_size() + 1, _THREADS) if small else 1) as threads:
        results = threads.map(read, shares) if len(shares) > 1 else map(read, shares)
        for (partition, _), result in zip(shares, results, strict=True):
            yield result
            advance(partition.size)


def _read(
    work: Callable[[Chunk], Any],
    where: Sequence[str],
    columns: Sequence[str],
    numbers: Sequence[str],
    held: Iterable[Table] | None,
    share: tuple[Partition, bool],
) -> Any:
    """What ``work`` makes of one partition. The chunk that begins a file gives its record."""
    partition, begins_file = share

    def of_table(at: int, table: Table) -> Any:
        if table.log is not None:
            raise InputError(f"Only some files are logs, as {partition.path} is. Give one kind.")
        files = [partition] if begins_file and not at else []
        return work(
            Chunk(table, where, identify=lambda: [DataFile.of(f.path, f.sha256) for f in files])
        )

    return merged_in_turn(map(of_table, count(), held or partition.tables(columns, numbers)))
