"""The one training loop, for priors and posteriors alike, with its checkpoint and its shortcut."""

import hashlib
import json
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from pacbayes._errors import InputError
from pacbayes._files import write_files
from pacbayes._terminal import progress
from pacbayes.torch import _modules as modules
from pacbayes.torch._certified import decode, encode, under
from pacbayes.torch._gaussian import GaussianNetwork
from pacbayes.torch._job import Job, Seed
from pacbayes.torch._modules import Inputs
from pacbayes.torch._rows import Index

_LEAST_EPOCHS, _LEAST_STEPS = 10, 500
_ROOM = 2**30  # Bytes of outputs that are kept. Batches beyond it are computed each time.
_LIVE = object()

Settings = Mapping[str, object]
Forward = Callable[[], Tensor]
Tape = list[tuple[nn.Module, object]]


class Checkpoint:
    """The state of every phase of one run. With no path, nothing is kept.

    A checkpoint from other rows or another split would put counted rows into the prior, so it
    carries a description of its run, and serves no other.
    """

    def __init__(self, path: str | Path | None) -> None:
        self._path = None if path is None else Path(path)
        self._run: dict[str, Any] = {}
        self.seed: Seed | None = None  # That of the run that is being resumed.
        self._epochs: dict[str, int] = {}
        self._tensors: dict[str, Tensor] = {}
        if self._path is not None and self._path.exists():
            header, self._tensors = decode("checkpoint", self._path)
            self._run, self._epochs = header["run"], header["epochs"]
            self.seed = Seed(**header["rng"]) if "rng" in header else None

    def claim(self, run: Mapping[str, object], seed: Seed) -> None:
        """Tie the checkpoint to a run, or refuse if it belongs to another."""
        run = json.loads(json.dumps(run))
        keys = {**run, **self._run} if self._run else {}
        different = [key for key in keys if self._run.get(key) != run.get(key)]
        if different:
            raise InputError(
                f"The checkpoint {self._path} belongs to another run, which differs in: "
                f"{', '.join(different)}. Repeat that call exactly, or name a new file."
            )
        self._run, self.seed = dict(run), seed

    def load(self, phase: str) -> tuple[int, dict[str, Tensor]]:
        """How many epochs of a phase are done, and the tensors saved after the last of them."""
        return self._epochs.get(phase, 0), under(f"{phase}/", self._tensors)

    def save(self, phase: str, epochs: int, tensors: Mapping[str, Tensor]) -> None:
        """Replace a phase's state. An interruption leaves the earlier file whole."""
        if self._path is None:
            return
        self._epochs[phase] = epochs
        self._tensors = {k: x for k, x in self._tensors.items() if not k.startswith(f"{phase}/")}
        self._tensors |= {
            f"{phase}/{k}": x.detach().to("cpu", copy=True) for k, x in tensors.items()
        }
        header = {"run": self._run, "epochs": self._epochs, "rng": vars(self.seed)}
        content = encode("checkpoint", header, self._tensors)
        write_files(self._path.parent, {self._path.name: content})


class Shortcut:
    """Keeps the output of the last frozen part that comes before any trained weight.

    When a batch comes again that output is handed on, and the frozen parts before it give NaN
    without running. So if anything else reads them, it shows, and the batch is run in full. This
    serves training alone: a certificate always runs the module itself.
    """

    def __init__(self, model: nn.Module, parts: Sequence[nn.Module]) -> None:
        self._parts, self._room = parts, _ROOM
        self._learning = [layer for layer in model.modules() if layer.training]
        self._device = modules.placement_of(model)[0]
        self._tapes: dict[Hashable, Tape] = {}

    def suits(self, forward: Forward) -> bool:
        """Whether a kept output stands in for a new one, which augmentation would prevent."""
        if not self._parts:
            return False
        with modules.seeded(0, self._device):
            tape = self._record(forward)[1]
        with modules.seeded(1, self._device):
            expected = forward()
        with modules.seeded(1, self._device):
            replayed = self._replay(forward, tape)
        return replayed is not None and torch.allclose(replayed, expected, rtol=1e-4, atol=1e-6)

    def __call__(self, batch: Hashable, forward: Forward) -> Tensor:
        """``forward()``, which runs the model on the batch."""
        if batch in self._tapes:
            output = self._replay(forward, self._tapes[batch])
            return forward() if output is None else output
        if self._room <= 0:
            return forward()
        output, self._tapes[batch] = self._record(forward)
        kept = (x for _, entry in self._tapes[batch] for x in _tensors(entry) if not x.is_meta)
        self._room -= sum(x.nbytes for x in kept)
        return output

    def _record(self, forward: Forward) -> tuple[Tensor, Tape]:
        tape: Tape = []

        def record(part: nn.Module, call: Callable[[], object]) -> object:
            result = call()
            if any(x.requires_grad for x in _tensors(result)):
                tape.append((part, _LIVE))
            else:
                tape[:] = [(earlier, tree_map(_outline, entry)) for earlier, entry in tape]
                tape.append((part, tree_map(_kept, result)))
            return result

        with self._intercepted(record):
            return forward(), tape

    def _replay(self, forward: Forward, tape: Tape) -> Tensor | None:
        entries = iter(tape)
        buffers = [(x, x.clone()) for layer in self._learning for x in layer.buffers(False)]

        def replay(part: nn.Module, call: Callable[[], object]) -> object:
            recorded, entry = next(entries, (None, _LIVE))
            kept = recorded is part and entry is not _LIVE
            return tree_map(self._filled, entry) if kept else call()

        try:
            with self._intercepted(replay):
                output = forward()
            if output.isfinite().all() and any(entry is not _LIVE for _, entry in tape):
                return output
        except Exception:  # The module's own code has met a stand-in that it cannot use.
            pass
        for buffer, before in buffers:  # Batch norm may have learned from NaN.
            buffer.copy_(before)
        return None

    def _filled(self, x: object) -> object:
        if not isinstance(x, Tensor):
            return x
        return torch.full_like(x, torch.nan, device=self._device) if x.is_meta else x.clone()

    @contextmanager
    def _intercepted(self, instead: Callable[..., object]) -> Iterator[None]:
        def call(part: nn.Module, *args: object, **kwargs: object) -> object:
            return instead(part, partial(type(part)._call_impl, part, *args, **kwargs))

        for part in self._parts:
            vars(part)["_call_impl"] = partial(call, part)  # Unlike forward, it covers the hooks.
        try:
            yield
        finally:
            for part in self._parts:
                del vars(part)["_call_impl"]


@dataclass(frozen=True)
class Phase:
    """One stretch of training. With ``epochs=None``, at least 10 epochs and 500 steps.

    ``losses`` takes outputs and targets, and gives a value for each row. ``objective`` takes those
    values and their rows, and gives the number to minimise.
    """

    name: str
    groups: Index
    losses: Callable[[Tensor, Tensor], Tensor]
    objective: Callable[[Tensor, Index], Tensor]
    learning_rate: float
    epochs: int | None


class Trainer:
    """A copy of the ``module``, the groups in shuffled ``order``, and Adam with a cosine schedule.

    A resumed run takes the module and the seed from its checkpoint, which is saved after every
    epoch. Each epoch has its own seed, so that run repeats an uninterrupted one.
    """

    def __init__(
        self, job: Job, module: nn.Module, seed: Seed, checkpoint: Checkpoint, recipe: Settings
    ) -> None:
        inner = modules.new_seed(np.random.default_rng(seed.value))
        self.rng = np.random.default_rng([inner, *seed.salt] if seed.salt else inner)
        self.order, self.module = self.rng.permutation(len(job.groups)), module
        self.job, self.rows, self.checkpoint = job, job.rows, checkpoint
        learned = _learned_state(module)
        frozen = {name: x for name, x in modules.tensors_of(module).items() if name not in learned}
        description = {
            **recipe,
            "seed": inner,
            "rows": _sha256([job.rows.digests]),
            "groups": _sha256([job.groups.codes]),
            "split": _sha256([self.order]),
            "loss": [job.metric.quantity, job.metric.range, job.readout.y_range],
            "delta": job.delta,
            "batch_size": job.batch_size,
            "architecture": modules.architecture_of(module),
            "layer settings": modules.settings_of(module),
            "frozen weights": _sha256(
                k.encode() + modules.bytes_of(x).tobytes() for k, x in frozen.items()
            ),
        }
        checkpoint.claim(description, seed)
        # A restarted script initialises its module anew, and the saved phases build on the first.
        started, initial = checkpoint.load("start")
        modules.assign(module, initial)
        if not started:
            checkpoint.save("start", 1, learned)

    def run(self, model: nn.Module, phase: Phase) -> None:
        """Train the module, or a posterior over it, in place on the phase's groups alone."""
        rows = self.job.groups.rows_of(phase.groups)
        # Batches of nearly equal size: batch norm cannot train on a last batch of one row.
        steps = max(1, len(rows) // self.job.batch_size)
        epochs = phase.epochs or max(_LEAST_EPOCHS, math.ceil(_LEAST_STEPS / steps))
        seeds = [modules.new_seed(self.rng) for _ in range(epochs)]
        first = _shuffled(rows, steps, seeds[0])
        shortcut = self._start(model, first[0])
        trainable = [x for x in model.parameters() if x.requires_grad]
        half = any(x.dtype == torch.float16 for x in trainable)  # There Adam's 1e-8 is zero.
        optimiser = torch.optim.Adam(trainable, eps=1e-3 if half else 1e-8)
        done, saved = self.checkpoint.load(phase.name)
        _restore(model, optimiser, saved)
        with progress(f"Training the {phase.name}", epochs * steps) as advance:
            advance(done * steps)
            for epoch, seed in list(enumerate(seeds))[done:]:
                if shortcut is None:
                    order = _shuffled(rows, steps, seed)
                else:  # It keeps an output for each batch, so only their order changes.
                    order = [first[i] for i in np.random.default_rng(seed).permutation(steps)]
                with modules.seeded(seed, modules.placement_of(model)[0]), torch.enable_grad():
                    for step, index in enumerate(order, epoch * steps):
                        decay = (1 + math.cos(math.pi * step / (epochs * steps))) / 2
                        optimiser.param_groups[0]["lr"] = phase.learning_rate * decay
                        optimiser.zero_grad()
                        torch.autograd.backward(self._value(model, phase, index, shortcut))
                        optimiser.step()
                        advance(1)
                modules.require_finite(model, frozen=False)
                self.checkpoint.save(phase.name, epoch + 1, _state(model, optimiser))
        model.eval()
        model.zero_grad()

    def _start(self, model: nn.Module, batch: Index) -> Shortcut | None:
        """Put all but the frozen parts in training mode, and see whether they can be skipped."""
        inner = model._scratch if isinstance(model, GaussianNetwork) else model
        model.train()
        parts = [inner.get_submodule(name) for name in _frozen_parts(self.module)]
        for part in parts:
            part.eval()
        shortcut = Shortcut(model, parts)
        inputs = self.rows.batch(self.rows.pieces(batch)[0]).inputs
        with torch.enable_grad():
            return shortcut if shortcut.suits(self._forward(model, inputs)) else None

    def _forward(self, model: nn.Module, inputs: Inputs) -> Callable[[], Tensor]:
        return partial(modules.output_of, model, modules.moved_to(self.module, inputs))

    def _value(
        self, model: nn.Module, phase: Phase, index: Index, shortcut: Shortcut | None
    ) -> Tensor:
        pieces, losses, when = self.rows.pieces(index), [], f"while training the {phase.name}"
        for piece in pieces:
            batch = self.rows.batch(piece)
            forward = self._forward(model, batch.inputs)
            output = forward() if shortcut is None else shortcut(int(piece[0]), forward)
            if not output.isfinite().all():
                raise modules.diverged(f"its output is NaN or infinite {when}")
            if output.shape[:1] != piece.shape:  # The module has squeezed a batch of one.
                output = output[None]
            losses.append(phase.losses(output, batch.targets.to(output.device)))
        value = phase.objective(torch.cat(losses), np.concatenate(pieces))
        if not value.isfinite():
            raise modules.diverged(f"the loss became {value.item()} {when}")
        return value


def _sha256(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _learned_state(model: nn.Module) -> dict[str, Tensor]:
    """What training can change: the trainable parameters and the buffers."""
    trainable = {name: x for name, x in model.named_parameters() if x.requires_grad}
    return trainable | dict(model.named_buffers())


def _shuffled(index: Index, steps: int, seed: int) -> Sequence[Index]:
    return np.array_split(np.random.default_rng(seed).permutation(index), steps)


def _state(model: nn.Module, optimiser: torch.optim.Adam) -> dict[str, Tensor]:
    moments = optimiser.state_dict()["state"]
    return {f"model/{name}": x for name, x in _learned_state(model).items()} | {
        f"adam/{place}/{name}": x for place, state in moments.items() for name, x in state.items()
    }


def _restore(model: nn.Module, optimiser: torch.optim.Adam, saved: dict[str, Tensor]) -> None:
    modules.assign(model, under("model/", saved))
    state = optimiser.state_dict()
    for place in state["param_groups"][0]["params"]:
        if moments := under(f"adam/{place}/", saved):
            state["state"][place] = moments
    optimiser.load_state_dict(state)


def _frozen_parts(module: nn.Module) -> list[str]:
    """The names of the largest submodules that have weights, and none to train.

    A layer with statistics and no weights, such as batch norm with ``affine=False``, is frozen if
    the weights before it are.
    """
    names: list[str] = []
    after_frozen = False
    for name, layer in module.named_modules():
        own, every = [*layer.parameters(recurse=False)], [*layer.parameters()]
        after_frozen = not any(x.requires_grad for x in own) if own else after_frozen
        if every:
            frozen = not any(x.requires_grad for x in every)
        else:
            frozen = after_frozen and any(True for _ in layer.buffers())
        inside = names and name.startswith(f"{names[-1]}.")
        if frozen and not inside and not isinstance(layer, nn.ModuleList | nn.ModuleDict):
            names.append(name)
    return names


def _tensors(tree: Any) -> list[Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, Tensor)]


def _kept(x: object) -> object:
    """A copy of a tensor. An object such as a decoder's cache is dropped, as it may be large."""
    if isinstance(x, Tensor):
        return x.clone()
    return x if isinstance(x, int | float | str) else None


def _outline(x: object) -> object:
    return x.to("meta") if isinstance(x, Tensor) and x.is_floating_point() else x
