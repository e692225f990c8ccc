"""Whether the samples of some logs are a random part of their benchmark, and of how large a one.

lm-eval, Inspect and promptfoo take the first samples unless told otherwise. HELM and lighteval
always shuffle, and record no size. Every tool draws from each task on its own.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np
import polars as pl

from pacbayes._numerics import Ints
from pacbayes._read.logs import Extent, Log
from pacbayes._remarks import Remark, Sign

Extents: TypeAlias = Mapping[str, list[Extent]]  # Those of each task's logs.

_DRAWN_BY_TASK = Sign(
    "drawn-by-task",
    "These logs have several tasks, and a tool takes its samples from each on its own, which is no "
    "random part of them all. Certify one task, with --where 'task==NAME'.",
    "the questions were drawn at random from all the tasks together",
)


def extents_of(logs: Sequence[Log], rows: pl.DataFrame) -> Extents:
    """``rows`` has each row's task as it is shown, its log's number, and its task in that log."""
    extents: dict[str, list[Extent]] = {}
    for shown, at, task in sorted(rows.unique().iter_rows()):
        extents.setdefault(shown, []).extend(filter(None, [logs[at].extents.get(task)]))
    return extents


def lists_undrawn(log: Log) -> bool:
    """Whether its samples that never ran are just the rest of the benchmark, and not missing."""
    return any(extent.lists_rest and not extent.in_order for extent in log.extents.values())


def size_of(extents: Extents) -> int | None:
    """The number of questions in all the tasks, if the logs of each agree on one."""
    sizes = [{extent.size for extent in of_task} for of_task in extents.values()]
    known = [size for of_task in sizes for size in of_task if len(of_task) == 1 and size]
    return sum(known) if len(known) == len(sizes) else None


def remarks_on(extents: Extents, population: int | None, seen: int) -> Iterator[Remark]:
    """The signs against a claim about a ``population``. Without one, there is at most a note."""
    size, runs = size_of(extents), chain.from_iterable(extents.values())
    parts = [run for run in runs if run.scored < (run.size or population or math.inf)]
    is_part = seen < (size or population or math.inf)  # Batches or shards may add up to the whole.
    if first := next((part for part in parts if part.in_order and is_part), None):
        of = f" of {first.size:,}" if first.size else ""
        text = f"The run took {first.scored:,}{of} samples in the data set's own order"
        if population is not None:
            text += (
                ", and so no random part of it. Draw one, with Inspect's --sample-shuffle, "
                "lm-eval's --samples or promptfoo's --filter-sample."
            )
            yield Sign("first-questions", text, "the data set is in random order")
        elif first.size:
            yield Remark("limited", f"{text}. They stand for the rest only if that is random.")
    if population is not None and len(extents) > 1 and is_part:
        yield _DRAWN_BY_TASK
    if population is not None and size not in (None, population):
        text = f"The logs say that the benchmark has {size:,} questions. Pass --population {size}."
        yield Sign("other-population", text, f"the questions were drawn from {population:,}")


def items(samples: pl.Series, task: Ints, log: Ints, question: Ints) -> Ints:
    """Each row's item of the benchmark, which counts a question as often as it holds it."""
    rows = pl.DataFrame({"sample": samples, "task": task, "log": log, "question": question})
    copy = pl.col("sample").rank("dense").over("log", "task", "question")
    item = pl.struct("task", "question", "copy").rank("dense") - 1
    return rows.with_columns(copy=copy).select(item).to_series().to_numpy().astype(np.int64)
