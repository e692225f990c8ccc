"""From a Dataset or a DataLoader to batches of a module's arguments and their targets."""

import inspect
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils import data

from pacbayes._errors import InputError
from pacbayes.torch._modules import Inputs, seeded

Index: TypeAlias = NDArray[np.int64]
Data: TypeAlias = data.Dataset[Any] | data.DataLoader[Any]

_TARGET_KEYS = ("labels", "label", "target", "targets", "y")


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows. ``unused`` names the fields that are neither an argument nor the target."""

    inputs: Inputs
    targets: Tensor
    unused: tuple[str, ...] = ()


class Signature:
    """The ``names`` that a module's ``forward`` takes, and whether it ``takes_any`` other too."""

    def __init__(self, module: nn.Module) -> None:
        try:
            parameters = list(inspect.signature(module.forward).parameters.values())
        except (TypeError, ValueError):  # TorchScript has none.
            parameters = []
        self.names = {
            p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
        }
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def batch(self, collated: object) -> Batch:
        """Part a collated batch into arguments and targets. A module never sees a target."""
        if isinstance(collated, Mapping):
            parts, target = [collated], collated[_target_key(collated)]
        elif isinstance(collated, list | tuple) and len(collated) >= 2:
            *parts, target = collated
        else:
            raise InputError(
                "Each row of the dataset must be (input, target), (input, ..., input, target), or "
                "a mapping with the target under 'labels', as in TensorDataset(inputs, targets)."
            )
        (inputs, unused), targets = self.inputs(parts), _required(target, "A target")
        if len(targets) != rows_in(inputs):
            raise _misaligned([*inputs.values(), targets])
        return Batch(inputs, targets, unused)

    def inputs(self, parts: Sequence[object]) -> tuple[Inputs, tuple[str, ...]]:
        """The arguments in some arrays and mappings, and the names of the fields left unused."""
        arrays = [_required(x, "An input") for x in parts if not isinstance(x, Mapping)]
        mappings = (x for x in parts if isinstance(x, Mapping))
        fields = {key: x for part in mappings for key, x in part.items() if key not in _TARGET_KEYS}
        numeric = {key: t for key, x in fields.items() if (t := _as_tensor(x)) is not None}
        named = {
            key: _required(x, f"The field {key!r}")
            for key, x in fields.items()
            if (key in self.names and x is not None) or (self.takes_any and key in numeric)
        }
        inputs: Inputs = {**dict(enumerate(arrays)), **named}
        if not inputs and len(numeric) == 1:  # There is no doubt which argument it is.
            inputs, named = {0: next(iter(numeric.values()))}, numeric
        if not inputs:
            raise InputError(
                f"The rows have the fields {list(fields)}, and the module's forward takes "
                f"{sorted(self.names)}. Give each input the name of its argument."
            )
        if len({len(x) for x in inputs.values()}) > 1:
            raise _misaligned(list(inputs.values()))
        return inputs, tuple(str(key) for key in fields if key not in named)


def _stack(rows: Sequence[Any]) -> object:
    """Collate rows of one shape. Unlike in PyTorch's default, a list of numbers is an array."""
    if isinstance(rows[0], list | tuple):
        return [_stack_field(field) for field in zip(*rows, strict=True)]
    return _stack_field(rows)


def rows_in(inputs: Inputs) -> int:
    """The number of rows in a batch."""
    return len(next(iter(inputs.values())))


def select(inputs: Inputs, rows: int | slice | list[int]) -> Inputs:
    """Some rows of a batch."""
    return {key: x[rows] for key, x in inputs.items()}


def batches(index: Index, size: int) -> list[Index]:
    """Consecutive pieces of ``index``, the last of which may be short."""
    return [index[start : start + size] for start in range(0, len(index), size)]


def require_finite_rows(columns: Sequence[Tensor], index: Index) -> None:
    """Refuse the first row that holds NaN or an infinity, by its entry in ``index``."""
    for column in columns:
        if not (finite := column.isfinite()).all():
            bad = ~finite.reshape(len(index), -1).all(dim=1).cpu().numpy()
            raise InputError(f"The row at index {index[bad][0]} holds NaN or an infinity. Mend it.")


def _stack_field(values: Sequence[Any]) -> object:
    if isinstance(values[0], Mapping):
        return {key: _stack_field([value[key] for value in values]) for key in values[0]}
    return torch.stack(list(values)) if isinstance(values[0], Tensor) else list(values)


def _target_key(fields: Mapping[str, object]) -> str:
    keys = [key for key in _TARGET_KEYS if key in fields]
    if len(keys) != 1:
        raise InputError(
            f"A row must hold its target under exactly one of {', '.join(_TARGET_KEYS)}, but has "
            f"the fields {list(fields)}. Rename or remove one."
        )
    return keys[0]


def _as_tensor(value: object) -> Tensor | None:
    """The value as a tensor with at least one axis, if it is an array of numbers."""
    if not isinstance(value, Tensor):
        try:
            value = torch.tensor(np.asarray(value))
        except (TypeError, ValueError, RuntimeError):
            return None
    return value.detach() if value.ndim else None


def _required(value: object, what: str) -> Tensor:
    if (tensor := _as_tensor(value)) is None:
        raise InputError(
            f"{what} must be a tensor or numbers, with the rows along the first axis. For text or "
            "images, pass a DataLoader whose collate_fn turns them into tensors."
        )
    return tensor


def _misaligned(columns: Sequence[Tensor]) -> InputError:
    return InputError(
        "Every tensor of a batch must hold the same rows along its first axis, but their shapes "
        f"are {', '.join(str(list(x.shape)) for x in columns)}. Pad with batch_first=True."
    )


class Source:
    """The entries ``index`` of a dataset that has ``length``: all, or those a loader visits."""

    def __init__(self, given: Data) -> None:
        loader = given if isinstance(given, data.DataLoader) else None
        dataset: Any = given if loader is None else loader.dataset
        indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
        named = isinstance(dataset, dict) and 0 not in dataset
        if isinstance(dataset, data.IterableDataset) or named or not indexed:
            raise InputError(
                f"Expected a Dataset with a length and indexed rows, or a DataLoader of one, not "
                f"{type(dataset).__name__}. For tensors, pass TensorDataset(inputs, targets)."
            )
        self.dataset, self.length = dataset, len(dataset)
        self.index = np.arange(self.length) if loader is None else _visited(loader, self.length)
        if not len(self.index):
            raise InputError("The dataset has no rows.")
        usual = loader is None or loader.collate_fn is data.default_collate
        self.collate_fn = None if usual or loader is None else loader.collate_fn
        self.is_tensors = usual and type(dataset) is data.TensorDataset

    def collated(self, rows: Index) -> object:
        """These rows as one batch. Without ``collate_fn`` they must have one shape."""
        entries = self.index[rows]
        if self.is_tensors:
            return self.dataset[torch.from_numpy(entries)]
        items = [self.dataset[entry] for entry in entries.tolist()]
        # A collate_fn may take the label out of a row that the dataset still holds.
        return (self.collate_fn or _stack)([dict(x) if type(x) is dict else x for x in items])

    def takes_rows_twice(self) -> bool:
        """Whether a Subset or a ConcatDataset leads several entries to one row."""
        if type(self.dataset) not in (data.Subset, data.ConcatDataset):
            return False
        return len({_origin(self.dataset, entry) for entry in self.index.tolist()}) < len(
            self.index
        )


def _origin(dataset: Any, entry: Any) -> tuple[int, object]:
    """Which dataset holds an entry, and under what index."""
    entry = entry.tolist() if isinstance(entry, torch.Tensor) else entry
    if type(dataset) is data.Subset:
        return _origin(dataset.dataset, dataset.indices[entry])
    if type(dataset) is data.ConcatDataset:
        entry %= len(dataset)
        part = bisect_right(dataset.cumulative_sizes, entry)
        return _origin(dataset.datasets[part], entry - [0, *dataset.cumulative_sizes][part])
    return id(dataset), str(entry)


def _visited(loader: data.DataLoader[Any], length: int) -> Index:
    sampler: Any = loader.batch_sampler
    if sampler is None:
        raise InputError(
            "With batch_size=None, an entry of the DataLoader's dataset may be a whole batch. "
            "Pass a dataset with one row in each entry."
        )
    batched = type(sampler) is not data.BatchSampler
    sampler = sampler if batched else sampler.sampler
    # Only a list may leave rows out. A sampler that does so may be balancing the classes.
    listed = type(sampler) is data.SubsetRandomSampler or isinstance(
        sampler, list | tuple | range | np.ndarray
    )
    weighted = isinstance(sampler, data.WeightedRandomSampler)
    with seeded(0, torch.device("cpu")):
        entries = (entry for batch in sampler for entry in batch) if batched else sampler
        # An endless sampler has repeated a row by then.
        first = [int(entry) for entry, _ in zip(entries, range(length + 1), strict=False)]
    index = np.unique(np.array(first, dtype=np.int64))
    repeats = len(index) < len(first) or getattr(sampler, "replacement", False)
    outside = ((index < 0) | (index >= length)).any()
    if weighted or repeats or outside or not (listed or len(index) == length):
        raise InputError(
            f"The DataLoader's {type(sampler).__name__} repeats, weights or leaves out rows, so "
            "what it gives is not a sample of their source. Pass a loader that visits each row "
            "once, of a Subset if you mean only some of them."
        )
    return index
