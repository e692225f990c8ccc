"""One request for a certificate: its checks and signs, its scoring of rows, and its result."""

import hashlib
import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch import nn

from pacbayes._data.signs import signs_in
from pacbayes._errors import InputError
from pacbayes._numerics import Floats, checks
from pacbayes._remarks import Remark, Sign, overruled
from pacbayes._results import Evidence, Provenance, Scope, issue
from pacbayes._results.gate import check_confidence
from pacbayes._terminal import progress
from pacbayes.torch._certified import CertifiedNetwork, Rng, Saved, fingerprint_of
from pacbayes.torch._gaussian import Predictor, require_plain
from pacbayes.torch._modules import CUT_OFF, FITTED_ON, Inputs, require_finite, weights_sha256
from pacbayes.torch._readouts import Readout
from pacbayes.torch._rows import Batch, Data, Groups, Index, Rows, batches
from pacbayes.torch._sampler import Sampler, require_rowwise

DRAWS = 100_000
PREDICTORS = ("gibbs", "draw")
_FIXED, _RANDOM = "this network", "a random draw of the network (fresh for each row)"
_ALONE = Remark(
    "scored-alone",
    "Each row was scored alone, unpadded by others and in evaluation mode, and scoring left the "
    "module's tensors and its output on a probe batch as they were.",
)
_FIXED_ROWS = Remark(
    "fixed-rows",
    "The dataset gives each row as it will be met in use, and nothing in it, such as a scaling "
    "or a vocabulary, was learned from the counted rows.",
)
_VIEW = Sign(
    "view-of-a-weight",
    "The module holds a view of a trainable weight in a plain attribute, which would not follow "
    "the drawn weights. A new module that loads their state_dict would be another network. Take "
    "the view, such as weight.T, inside forward.",
    "the network is not rebuilt from its state_dict",
)
_REPEATS = Sign(
    "rows-taken-twice",
    "The Subset or ConcatDataset takes some rows more than once, so they are not independent. Take "
    "each row once.",
    "the rows were drawn with replacement from all those that the claim is about",
)


@dataclass(frozen=True)
class Seed:
    """The number that, as ``rng``, repeats a run; and whether the user had a say in it.

    ``salt`` is what sorted rows have added to it, before they were split.
    """

    value: int
    given: bool
    salt: tuple[int, ...] = ()

    @classmethod
    def of(cls, rng: Rng) -> Self:
        if rng is None:  # From the operating system, whatever global seeds the caller has set.
            return cls(secrets.randbits(53), given=False)
        try:
            generator = np.random.default_rng(rng)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"rng must be a whole number of 0 or more, or a NumPy generator, not {rng!r}."
            ) from error
        storable = isinstance(rng, int | np.integer) and rng < 2**63
        return cls(int(rng if storable else generator.integers(2**53)), given=True)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Scored:
    """A predictor, and the evidence from its ``losses`` in [0, 1] on the groups ``counted``."""

    predictor: Predictor
    evidence: Evidence
    method: str
    counted: Index
    losses: Floats


class Job:
    """The rows, the loss and the settings that every kind of certificate shares.

    Whatever can be checked before any training is checked on construction.
    """

    def __init__(
        self,
        module: nn.Module,
        dataset: Data,
        readout: Readout,
        groups: Any,
        delta: float,
        draws: int,
        batch_size: int,
    ) -> None:
        require_plain(module)
        check_confidence(delta)
        self.readout, self.metric, self.delta = readout, readout.metric, float(delta)
        self.draws = int(checks.check_count(draws, "draws"))
        self.batch_size = int(checks.check_count(batch_size, "batch_size"))
        self.rows = Rows(dataset, module)
        self.groups = Groups(groups, self.rows.source)
        self.warnings: tuple[Sign, ...] = ()
        self.require_usable(module)

    def overrule(
        self, module: nn.Module, assume: Collection[str], more: Sequence[Sign], *, keeps_one: bool
    ) -> None:
        """Refuse the signs that are not in ``assume``. The others become the result's warnings.

        ``module`` is a private copy, and ``keeps_one`` says that one draw of it will be kept.
        """
        signs, digests = list(more), self.rows.digests
        if keeps_one and any(layer in CUT_OFF for layer in module.modules()):
            signs.append(_VIEW)
        if seen := np.isin(digests, _trained_on(module)).sum():
            text = (
                f"The module is the result of an earlier call, which trained on {seen:,} of these "
                "rows. Use new rows, or start again from the first module."
            )
            signs.append(Sign("seen-rows", text, "they equal its training rows only by chance"))
        if self.rows.source.takes_rows_twice():
            signs.append(_REPEATS)
        elif not self.groups.given:  # The two halves of a row's digest stand for its contents.
            halves = digests.view(np.uint32).reshape(-1, 2) / 2**32
            signs += signs_in(pl.DataFrame(halves, orient="row").to_dict(), None)
        self.warnings = overruled(signs, assume)

    def require_usable(self, module: nn.Module) -> None:
        """Refuse a module that has diverged, that mixes rows, or that does not fit the loss."""
        require_finite(module)
        index = self.rows.probed()
        batch = self.rows.batch(index)
        alone = [self.rows.batch(row).inputs for row in batches(index, 1)]
        output = require_rowwise(module, batch.inputs, alone)
        self.readout.check(module, output, self.rows.targets)
        self.readout.losses(output, batch.targets)  # A loss of the user's own may mix rows.

    def example(self) -> Inputs:
        """The inputs of two rows, or of the only one."""
        return self.rows.batch(self.rows.probed()[:2]).inputs

    def losses(
        self, predictor: Predictor, rounds: Sequence[Index], rng: np.random.Generator
    ) -> Floats:
        """The loss, scaled to [0, 1], on each entry of the sorted rounds, under its own draw."""
        sampler, losses = Sampler(predictor, rng), []
        with progress("Scoring", sum(map(len, rounds))) as advance:
            for entries in rounds:
                draws = np.bincount(entries)
                for chunk in batches(np.flatnonzero(draws), self.batch_size):
                    for index, batch in self.rows.unpadded(chunk):
                        losses.append(self._losses(sampler, index, batch, draws[index]))
                        advance(len(losses[-1]))
        sampler.require_unchanged(self.example())
        return np.concatenate(losses)

    @torch.no_grad()
    def _losses(self, sampler: Sampler, index: Index, batch: Batch, draws: Index) -> Floats:
        place = np.repeat(np.arange(len(index)), draws)
        output = sampler(batch.inputs, self.batch_size, draws)
        losses = self.readout.losses(output, batch.targets[torch.from_numpy(place)])
        low, high = self.metric.range
        if (outside := ~((low <= losses) & (losses <= high))).any():
            raise InputError(
                f"The row at index {self.rows.source.index[index[place][outside][0]]} has the loss "
                f"{losses[outside][0]}, outside the declared range {low} to {high}. Declare the "
                "limits of every possible loss, or clamp it inside your function."
            )
        return (losses - low) / (high - low)

    def result(
        self,
        scored: Scored,
        seed: Seed,
        checked: Sequence[Remark],
        declared: Sequence[Remark],
        *,
        trained: bool = True,
    ) -> CertifiedNetwork:
        """The certificate, tied to its predictor by hashes. ``trained``: it had a posterior."""
        predictor, metric, groups = scored.predictor, self.metric, self.groups
        saved = Saved(predictor, self.readout, fingerprint_of(predictor, self.example()))
        fixed, targets = predictor.weights is None, self.rows.targets
        # A weight that was 0, as at a padding_idx or in an adapter, hid its effect from the probes.
        if trained and (fixed or self.rows.source.collate_fn):
            self.require_usable(predictor.at_a_draw())
        if trained:
            earlier = _trained_on(predictor.module)
            FITTED_ON[predictor.module] = np.union1d(earlier, self.rows.digests)
        rows, baseline = groups.rows_of(scored.counted), None
        if targets is not None:
            baseline = metric.baseline(targets[rows], groups.weights(rows))
        scope = Scope(
            predictor=self.readout.covered(_FIXED if fixed else _RANDOM),
            quantity=metric.quantity,
            range=metric.range,
            root=metric.root,
            population=groups.noun,
        )
        provenance = Provenance(
            model_sha256=hashlib.sha256(saved.to_bytes()).hexdigest(),
            weights_sha256=weights_sha256(predictor.module) if fixed else None,
            seed=seed.value if trained or not saved.fingerprint else None,
            notes=tuple(self._notes()),
        )
        certificate = issue(
            scored.evidence,
            scope,
            delta=self.delta,
            method=scored.method,
            checked=[_ALONE, *checked],
            declared=[*declared, _FIXED_ROWS],
            warnings=self.warnings,
            provenance=provenance,
            baseline=baseline,
            losses=scored.losses,
        )
        return CertifiedNetwork(certificate, saved)

    def _notes(self) -> Iterator[Remark]:
        taken, length = len(self.rows.digests), self.rows.source.length
        if taken < length:
            text = f"The DataLoader's sampler takes {taken:,} of the dataset's {length:,} rows."
            yield Remark("sampler-subset", text)
        if unused := sorted(self.rows.unused):
            text = f"The module takes none of these fields, which were not used: {unused}."
            yield Remark("unused-fields", text)


def _trained_on(module: nn.Module) -> Any:
    """The digests of the rows on which earlier calls have trained any part of the module."""
    earlier = (FITTED_ON[layer] for layer in module.modules() if layer in FITTED_ON)
    return np.concatenate([np.empty(0, np.uint64), *earlier])
