"""Reducing partitions on a Dask cluster.

Every task is a pure function, and partial results merge in a fixed tree. Dask runs the task of a
lost worker again, and its result takes the same one place in the tree: no partition is lost or
counted twice.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from math import isnan
from typing import Any

from pacbayes._data.merging import merged
from pacbayes._errors import ClusterError, InputError, MissingExtraError
from pacbayes._load.arrays import as_array

try:
    import dask.array as da
    from dask.delayed import delayed
except ImportError as error:
    raise MissingExtraError("Working on a Dask cluster", "dask") from error

_FAN_IN = 8
_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_REORDERS = re.compile(r"shuffle|merge|join", re.IGNORECASE)


def summarise(work: Callable[..., Any], values: Any, columns: Sequence[Any]) -> Any:
    """``work(values, *columns)`` on each partition, merged. A column may be None."""
    if not (_is_frame(values) or (isinstance(values, da.Array) and values.ndim in (1, 2))):
        raise InputError("Give a Dask series or frame, or a Dask array of one or two dimensions.")
    task = delayed(partial(_on_partition, work, [column is not None for column in columns]))
    with _naming_failures():
        pieces = _partitions(values, [column for column in columns if column is not None])
        return _tree([task(index, piece) for index, piece in enumerate(pieces)]).compute()


def _on_partition(work: Callable[..., Any], present: list[bool], index: int, piece: Any) -> Any:
    values, *given = piece.iloc[0] if hasattr(piece, "iloc") else piece
    try:
        return work(values, *(given.pop(0) if there else None for there in present))
    except InputError as error:
        raise InputError(f"Partition {index}: {error}") from error


def _partitions(values: Any, columns: list[Any]) -> list[Any]:
    """Whole rows of the values, each piece with its rows of the columns."""
    if _is_frame(values) and all(hasattr(column, "loc") for column in columns):
        if any(getattr(column, "npartitions", None) != values.npartitions for column in columns):
            raise InputError(
                "The values and the columns that go with them have indexes but not the same "
                "partitions, so their rows may not match. Take all from one Dask frame, or pass "
                "the columns as plain arrays."
            )
        # One expression, as Dask would repeat a join for each column, in another order each time.
        packed = values.map_partitions(_packed, *columns, meta=(None, "O"), enforce_metadata=False)
        return list(packed.to_delayed())
    if columns:
        _refuse_joins([values, *columns])
        values, *columns = map(_sized_array, [values, *columns])
    if shapes := [column.shape for column in columns if column.shape[:1] != values.shape[:1]]:
        raise InputError(
            f"Groups, weights and the like must have one label for each of the {values.shape[0]} "
            f"rows, got shape {shapes[0]}."
        )
    arrays = [values, *(column.rechunk({0: values.chunks[0]}) for column in columns)]
    whole_rows = (array.rechunk({1: -1}) if array.ndim == 2 else array for array in arrays)
    return list(zip(*(array.to_delayed().ravel() for array in whole_rows), strict=True))


def _packed(*pieces: Any) -> Any:
    import pandas as pd

    return pd.Series([pieces], dtype=object)


def _refuse_joins(collections: list[Any]) -> None:
    """Arrays do not say which rows belong together, and a join gives its rows in no fixed order."""
    graphs = [c.__dask_graph__() for c in collections if hasattr(c, "__dask_graph__")]
    names = {key[0] if isinstance(key, tuple) else key for graph in graphs for key in graph}
    if any(_REORDERS.search(str(name)) and "rechunk" not in str(name) for name in names):
        raise InputError(
            "These rows come out of a join or a shuffle, in an order that changes from one "
            "computation to the next, so they cannot be matched by position. Pass the losses and "
            "the other columns as series of one Dask frame."
        )


def _sized_array(values: Any) -> Any:
    if _is_frame(values):
        return values.to_dask_array(lengths=True)
    if not isinstance(values, da.Array):
        return da.from_array(as_array(values, "groups"), chunks=-1)
    return values.copy().compute_chunk_sizes() if isnan(values.shape[0]) else values


def _is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def reduce_at(
    address: str, work: Callable[[Any], Any], items: Sequence[Any], done: Callable[[Any], None]
) -> Any:
    """``work`` on each item, merged, on the scheduler at ``address``, calling ``done`` with each
    finished item."""
    try:
        from distributed import Client, as_completed

        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise MissingExtraError("--scheduler", "dask") from error
    except Exception as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Check that it runs, and that "
            "the address has the form tcp://HOST:PORT."
        ) from error
    with client, _naming_failures():
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise ClusterError(
                f"The scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from error
        # Only a small marker of each leaf is held, so that its result is freed once it is merged.
        level = [delayed(work)(delayed(item, traverse=False)) for item in items]
        markers = [delayed(lambda _, at: at)(leaf, index) for index, leaf in enumerate(level)]
        root, *finished = client.compute([_tree(level), *markers])
        for future in as_completed(finished, loop=client.loop):
            done(items[future.result()])
        return root.result()


def _tree(level: list[Any]) -> Any:
    while len(level) > 1:
        starts = range(0, len(level), _FAN_IN)
        level = [delayed(merged)(*level[start : start + _FAN_IN]) for start in starts]
    return level[0]


@contextmanager
def _naming_failures() -> Iterator[None]:
    """Turn whatever a task or the cluster raises into a message with a remedy."""
    try:
        yield
    except InputError:
        raise
    except (Exception, CancelledError) as error:
        raise ClusterError(
            f"A partition could not be computed, so there is no certificate "
            f"({type(error).__name__}: {error}). Check that the cluster still runs, and that every "
            "worker has this release of pacbayes and can read the data."
        ) from error
