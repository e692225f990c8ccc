"""A dataset's rows, checked once and then fetched as they are needed; and their groups."""

import hashlib
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pacbayes._data.labels import factorise
from pacbayes._errors import InputError
from pacbayes._load.arrays import as_labels
from pacbayes._numerics.types import Floats
from pacbayes._progress import progress
from pacbayes.torch._batches import (
    Batch,
    Data,
    Index,
    Signature,
    Source,
    batches,
    require_finite_rows,
)
from pacbayes.torch._modules import bytes_of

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
