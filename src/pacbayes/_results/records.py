"""The parts of a certificate that record circumstances, and enter no bound."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np

from pacbayes._numerics.types import Floats
from pacbayes._remarks import Remark
from pacbayes._version import __version__

Setting: TypeAlias = str | int | float | bool | None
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
class Recipe:
    """How a command got its values from the data, so that `verify` can again.

    The fields are the command's options. In a comparison, ``charge`` says what takes the worst
    value when one model lacks its own: that model's side, or the whole difference. ``sides`` has
    the name and the number of files of each of the two paths that were compared. With
    ``choose_threshold``, ``threshold`` is the one that was chosen.
    """

    loss_columns: tuple[str, ...] = ()
    score_columns: tuple[str, ...] = ()
    target: str | None = None
    predictions: tuple[str, ...] = ()
    loss: str | None = None
    quantile: float | None = None
    floor: float | None = None
    range: tuple[float, float] | None = None
    groups: str | None = None
    missing: str = "refuse"
    clip: bool = False
    compare: bool = False
    reading: tuple[tuple[str, Setting], ...] = ()
    charge: Literal["side", "difference"] = "side"
    tolerance: float | None = None
    where: tuple[str, ...] = ()
    strata: str | None = None
    weight: str | None = None
    max_weight: float | None = None
    policy: bool = False
    max_group_size: int | None = None
    complexity: float = 0.0
    judge: str | None = None
    attempts: str | None = None
    on: tuple[str, ...] = ()
    sides: tuple[tuple[str, int], ...] = ()
    metrics: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    positive: str | None = None
    threshold: float | None = None
    prevalence: float | None = None
    truth_file: bool = False
    model_column: str | None = None
    models: tuple[str, ...] = ()
    complete: bool = False
    lower_is_better: bool = False
    choose_threshold: bool = False


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where a result came from. ``notes`` say what the reader skipped or interpreted.

    ``issued`` is the date, in UTC. ``data_hash`` identifies values that were given in Python, in
    whatever order. ``seed`` repeats a run's random draws. ``name`` and ``meta`` are the user's own.
    ``model_sha256`` is that of the model's file, and ``weights_sha256`` a fixed network's by
    `pacbayes.torch.weights_sha256`.
    """

    software: str = f"pacbayes {__version__}"
    data: tuple[DataFile, ...] = ()
    model_sha256: str | None = None
    weights_sha256: str | None = None
    recipe: Recipe | None = None
    notes: tuple[Remark, ...] = ()
    issued: str | None = field(default=None, compare=False)
    data_hash: str | None = None
    seed: int | None = None
    name: str | None = None
    meta: tuple[tuple[str, str], ...] = ()

    def dated(self) -> Self:
        """The same, issued today."""
        return replace(self, issued=datetime.now(UTC).date().isoformat())
