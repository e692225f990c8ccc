"""The parts of a certificate that record circumstances, and enter no bound."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import numpy as np

from pacbayes._data.spec import Spec
from pacbayes._numerics import Floats
from pacbayes._remarks import Remark
from pacbayes._version import __version__

_PROFILE_BINS = 32


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """What the claim rests on: what the software checked, and what the user vouches for."""

    checked: tuple[Remark, ...] = ()
    declared: tuple[Remark, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The observed losses for display: counts in equal bins from ``low`` to ``high`` in [0, 1]."""

    low: float
    high: float
    counts: tuple[int, ...]

    @classmethod
    def of(cls, losses: Floats, counts: Floats | None = None) -> Self:
        """The profile of losses scaled to [0, 1]."""
        low, high = float(losses.min()), float(losses.max())
        if high - low < 1e-9:
            low, high = 0.0, 1.0
        bins = np.clip((losses - low) / (high - low) * _PROFILE_BINS, 0, _PROFILE_BINS - 1)
        binned = np.bincount(bins.astype(int), counts, _PROFILE_BINS)
        return cls(low=low, high=high, counts=tuple(int(count) for count in binned))


@dataclass(frozen=True, kw_only=True)
class DataFile:
    """A file that the evidence came from: its name without the folder, and its SHA-256."""

    name: str
    sha256: str

    @classmethod
    def of(cls, path: str, sha256: str) -> Self:
        """The record of a path. Its folder is left out, since certificates travel."""
        return cls(name=Path(path).name, sha256=sha256)


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a result came from. ``notes`` say what the reader skipped or interpreted.

    ``recipe`` is the resolved `Spec` of a result that was made from files. ``issued`` is the date,
    in UTC. ``data_hash`` identifies values that were given in Python, in whatever order. ``seed``
    repeats a run's random draws. ``name`` and ``meta`` are the user's own. ``model_sha256`` is that
    of the model's file, and ``weights_sha256`` a fixed network's by
    `pacbayes.torch.weights_sha256`.
    """

    software: str = f"pacbayes {__version__}"
    data: tuple[DataFile, ...] = ()
    model_sha256: str | None = None
    weights_sha256: str | None = None
    recipe: Spec | None = None
    notes: tuple[Remark, ...] = ()
    issued: str | None = field(default=None, compare=False)
    data_hash: str | None = None
    seed: int | None = None
    name: str | None = None
    meta: tuple[tuple[str, str], ...] = ()

    def dated(self) -> Self:
        """The same, issued today."""
        return replace(self, issued=datetime.now(UTC).date().isoformat())
