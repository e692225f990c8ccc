"""From a Dataset or a DataLoader to checked rows, their groups, and batches for a module."""

import hashlib
import inspect
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils import data

from pacbayes._data.labels import factorise
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_labels
from pacbayes._numerics import Floats
from pacbayes._terminal import progress
from pacbayes.torch._modules import Inputs, bytes_of, seeded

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
        origins = {_origin(self.dataset, entry) for entry in self.index.tolist()}
        return len(origins) < len(self.index)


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


_READ_AT_ONCE = 256
_PROBED = 16


class Rows:
    """A dataset whose rows are finite and fixed. Memory holds a few numbers for each row.

    Those are its ``targets`` entry, unless a target is more than one number, a 64-bit digest, and
    a code that rows of one shape share. ``unused`` names the fields that the module does not take.
    """

    def __init__(self, given: Data, module: nn.Module) -> None:
        self.source, self._signature, self.unused = Source(given), Signature(module), set[str]()
        count, targets, digests, shapes = len(self.source.index), [], [], []
        known: dict[object, int] = {}
        with progress("Reading rows", count) as advance:
            for index, batch in self._each_alone(np.arange(count)):
                require_finite_rows(columns := _columns(batch), self.source.index[index])
                if batch.targets.numel() == len(index):
                    targets.append(batch.targets.flatten().cpu().double().numpy())
                digests.append(_digests(batch))
                shape = (*batch.inputs, *(x.shape[1:] for x in columns))
                shapes += [known.setdefault(shape, len(known))] * len(index)
                self.unused.update(batch.unused)
                advance(len(index))
        self.targets = np.concatenate(targets) if len(targets) == len(digests) else None
        self.digests, self._shapes = np.concatenate(digests), np.array(shapes)
        self.unpadded(self._spread(2 * _PROBED))  # Most augmentation shows now, before training.

    def batch(self, index: Index) -> Batch:
        """These rows, collated."""
        batch = self._signature.batch(self.source.collated(index))
        if len(batch.targets) != len(index):
            raise InputError(
                f"collate_fn turned {len(index)} rows into {len(batch.targets)}. It must keep "
                "every row, once. Filter or cut the rows in the dataset."
            )
        return batch

    def unpadded(self, index: Index) -> list[tuple[Index, Batch]]:
        """These rows in consecutive batches, each row as it is alone and as it was first read."""
        pieces = list(self._each_alone(index))
        if any((_digests(batch) != self.digests[rows]).any() for rows, batch in pieces):
            raise InputError(
                "The dataset gave different values when a row was read again. Random augmentation "
                "changes what is certified, and mixing rows leaks them into the prior. Pass the "
                "rows as they will be met in use, and augment inside the module under "
                "`if self.training:`."
            )
        if np.ptp(self._shapes[index]):
            return pieces
        *inputs, targets = map(torch.cat, zip(*(_columns(x) for _, x in pieces), strict=True))
        return [(index, Batch(dict(zip(pieces[0][1].inputs, inputs, strict=True)), targets))]

    def pieces(self, index: Index) -> list[Index]:
        """The fewest pieces of ``index`` that can be collated."""
        if self.source.collate_fn is not None:
            return [index]
        shapes = self._shapes[index]
        return [index[shapes == shape] for shape in np.unique(shapes)]

    def probed(self) -> Index:
        """A few rows from all over the dataset that can be collated, for checking a module."""
        return max(self.pieces(self._spread(_PROBED)), key=len)

    def _spread(self, most: int) -> Index:
        return np.linspace(0, len(self.digests) - 1, min(len(self.digests), most)).astype(np.int64)

    def _each_alone(self, rows: Index) -> Iterator[tuple[Index, Batch]]:
        for index in batches(rows, _READ_AT_ONCE if self.source.is_tensors else 1):
            yield index, self.batch(index)


def _columns(batch: Batch) -> list[Tensor]:
    return [*batch.inputs.values(), batch.targets]


def _digests(batch: Batch) -> NDArray[np.uint64]:
    table = np.hstack([bytes_of(x).reshape(len(x), -1) for x in _columns(batch)])
    return np.frombuffer(b"".join(hashlib.sha256(row).digest()[:8] for row in table), np.uint64)


class Groups:
    """The independent observations. Unless labels are ``given``, each row is a group of its own.

    ``labels`` has one for each entry of the source's dataset. ``codes`` numbers each row's group.
    """

    def __init__(self, labels: Any, source: Source) -> None:
        self.given, self.codes = labels is not None, np.arange(len(source.index))
        if labels is not None:
            labels = as_labels(labels, range(source.length))[source.index]
            if (gaps := labels.gaps).any():
                raise InputError(
                    f"The row at index {source.index[gaps][0]} has no group. Give every row one; a "
                    "row that stands alone takes a label of its own."
                )
            self.codes = factorise(labels.codes)[0]
        self.sizes = np.bincount(self.codes)
        self.noun: Literal["groups", "rows"] = "groups" if self.given else "rows"

    def __len__(self) -> int:
        return len(self.sizes)

    def rows_of(self, chosen: Index) -> Index:
        """Every row of the chosen groups."""
        return np.flatnonzero(np.isin(self.codes, chosen)) if self.given else chosen

    def weights(self, rows: Index) -> Floats:
        """Weights with a mean of 1, under which each group counts alike."""
        weights = 1 / self.sizes[self.codes[rows]]
        return np.asarray(weights / weights.mean())

    def means(self, rows: Index, values: Floats) -> Floats:
        """The mean of the values in each group that ``rows`` reach, in the order of the data."""
        counts = np.bincount(self.codes[rows])
        return np.bincount(self.codes[rows], values)[counts > 0] / counts[counts > 0]

    def rounds(
        self, chosen: Index, draws: int, passes: int, rng: np.random.Generator
    ) -> list[Index]:
        """A row for each Monte Carlo draw, in sorted rounds of at most ``passes`` over the groups.

        The draws go through the groups in whole passes, the rest pick groups with replacement,
        and each takes a random row of its group. Their losses are then independent, and their
        mean is unbiased for the mean over the groups. That is all that Hoeffding's kl inequality
        needs: the terms need not share one law.
        """
        whole, rest = divmod(draws, len(chosen))
        picked = np.concatenate([np.tile(chosen, whole), rng.choice(chosen, rest)])
        starts = np.cumsum(self.sizes) - self.sizes
        by_group = np.argsort(self.codes, kind="stable")
        rows = by_group[starts[picked] + rng.integers(self.sizes[picked])]
        return [np.sort(part) for part in batches(rows, passes * len(chosen))]
