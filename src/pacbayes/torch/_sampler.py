"""Keeping rows apart: no two may share a draw, and a module's output must be each row's own.

The probes look for a module that mixes rows or remembers calls. They are no proof.
"""

import io
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from pacbayes._errors import InputError
from pacbayes.torch import _modules as modules
from pacbayes.torch._gaussian import Gaussian, Predictor
from pacbayes.torch._modules import Inputs
from pacbayes.torch._rows import Index, rows_in, select

_REPEATS = 500
_BOOKKEEPING = frozenset(vars(nn.Module()))
_KEEP_THE_AXIS = ". Each row is scored alone, so keep the batch's axis: squeeze(1), not squeeze()."


def require_rowwise(module: nn.Module, batch: Inputs, alone: Sequence[Inputs]) -> Tensor:
    """Refuse a module whose output for a row depends on other rows, padding or earlier calls.

    ``alone`` holds the batch's rows, each collated by itself. It returns the batch's output.
    """
    subject, batch = modules.private_copy(module), modules.moved_to(module, batch)
    output = probe(subject, batch)
    _require_own_parameters(subject, select(batch, slice(2)))
    require_unchanged(subject, module, select(batch, slice(2)))
    for row in (0, -1):
        among_copies = probe(subject, select(batch, [row] * len(output)))
        if not agree(among_copies[row], output[row], output):
            raise InputError(
                "The module's output for a row depends on the other rows of its batch, even in "
                "evaluation mode, so a row has no loss of its own. Batch norm with "
                "track_running_stats=False does this, and so does a sequence layer without "
                "batch_first=True. Use running statistics, LayerNorm or GroupNorm."
            )
    singles = [
        _call(subject, modules.moved_to(module, row), remedy=_KEEP_THE_AXIS) for row in alone
    ]
    # An output for each token has no one shape to compare, and a random one no one value. Any row
    # of the batch may be the match, as a collate_fn may sort them.
    rounding, comparable = _rounding(module), (x for x in singles if x.numel() == output[0].numel())
    differs = not all(
        any(agree(x.view_as(row), row, output, rounding) for row in output) for x in comparable
    )
    if differs and agree(probe(subject, batch, seed=1), output, output):
        raise InputError(
            "A row's output in a batch is not its output alone: it depends on the padding, on "
            "collate_fn, or on the row's place in the batch. Give the module a mask and use it. "
            "Or pass the rows unpadded, without collate_fn, and call the module on them unpadded."
        )
    return output


def require_unchanged(used: nn.Module, original: nn.Module, inputs: Inputs) -> None:
    """Refuse a module that remembers the calls it has had, in its tensors or its behaviour."""
    before, after = modules.tensors_of(original), modules.tensors_of(used)
    changed = [
        repr(name)
        for name in sorted(before.keys() & after.keys())
        if not torch.equal(before[name].nan_to_num(), after[name].nan_to_num())
    ]
    if changed or not _behave_alike(used, modules.private_copy(original), inputs):
        raise InputError(
            f"The module changes {', '.join(changed) or 'its behaviour'} when it is run in "
            "evaluation mode, so it could learn from the rows that the bound counts, and their "
            "losses are not independent. Update state only under `if self.training:`, and take "
            "random numbers from PyTorch's global generator."
        )


def probe(module: nn.Module, inputs: Inputs, seed: int = 0) -> Tensor:
    """The module's output for a batch, once it is found to be finite and of the right form."""
    output = _call(module, inputs, seed)
    if output.shape[:1] != (rows_in(inputs),):
        raise InputError(
            f"The module's output must have the rows along its first axis, but has the shape "
            f"{list(output.shape)} for {rows_in(inputs)} rows. Keep the batch's axis first."
        )
    return output


def agree(first: Tensor, second: Tensor, typical: Tensor, tolerance: float = 1e-4) -> bool:
    """Whether two outputs differ by at most a share of the largest typical value."""
    difference = (first.double() - second.double()).abs().max()
    return bool(difference <= tolerance * typical.double().abs().max())


def _behave_alike(used: nn.Module, fresh: nn.Module, inputs: Inputs) -> bool:
    expected = _call(fresh, inputs)
    if not agree(_call(used, inputs), expected, expected):
        return False
    if _attributes(used) == _attributes(fresh):
        return True
    # It holds a counter, a generator or the like, which may show in few calls.
    outputs = (_call(module, inputs) for module in (fresh, used) for _ in range(_REPEATS))
    return all(agree(output, expected, expected) for output in outputs)


def _attributes(module: nn.Module) -> list[bytes]:
    """The values of the layers' plain attributes, as far as they can be read."""
    values = {
        id(value): value  # Layers often share one large configuration.
        for layer in module.modules()
        for key, value in vars(layer).items()
        if key not in _BOOKKEEPING
    }
    return sorted({_pickled(value) for value in values.values()})


class _ByValue(pickle.Pickler):
    def persistent_id(self, value: object) -> object:
        if isinstance(value, Tensor):
            return modules.bytes_of(value).tobytes()
        if isinstance(value, set | frozenset):  # A copy may hold them in another order.
            return sorted(map(_pickled, value))
        return "the same" if isinstance(value, nn.Module | FunctionType) else None


def _pickled(value: object) -> bytes:
    pickler = _ByValue(file := io.BytesIO())
    pickler.fast = True  # Otherwise equal values differ by which of their parts are one object.
    try:
        pickler.dump(value)
    except Exception:  # Any class may refuse in its own way.
        return b""
    return file.getvalue()


class _Reads(TorchFunctionMode):
    """Collects the parameters that PyTorch's functions are given."""

    def __init__(self) -> None:
        self.parameters: set[Tensor] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.parameters.update(x for x in tree_leaves((args, kwargs)) if type(x) is nn.Parameter)
        return func(*args, **kwargs or {})


def _require_own_parameters(module: nn.Module, inputs: Inputs) -> None:
    """Refuse a parameter that the module does not hold: a copy shares it, or fails to save it."""
    first, second = _Reads(), _Reads()  # One that forward makes anew is in only one of them.
    for reads in (first, second):
        with reads:
            _call(module, inputs)
    if (first.parameters & second.parameters) - {*modules.tensors_of(module).values()}:
        raise InputError(
            "The module reaches a layer or a parameter through a lambda, a global or a plain list, "
            "so a copy of it does not use its own weights. Hold it in an attribute, an "
            "nn.ModuleList or an nn.ParameterList, and use it from forward or another method."
        )


def _rounding(module: nn.Module) -> float:
    """By how much batches of different sizes may differ. Accelerators multiply in fewer bits."""
    device, dtype = modules.placement_of(module)
    if dtype.itemsize < 4 or torch.is_autocast_enabled(device.type):
        return 0.1
    return 1e-3 if device.type == "cpu" else 0.02


def _call(module: nn.Module, inputs: Inputs, seed: int = 0, remedy: str = "") -> Tensor:
    with torch.no_grad(), modules.seeded(seed, next(iter(inputs.values())).device):
        try:
            output = modules.output_of(module, inputs)
        except InputError:
            raise
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            shapes = ", ".join(f"{list(x.shape)} ({x.dtype})" for x in inputs.values())
            raise InputError(
                f"The module fails on a batch of shape {shapes}: {error}{remedy}"
            ) from error
    if not output.isfinite().all():
        raise modules.diverged("its output is NaN or infinite")
    return output


# Weights drawn at once: what stays in a processor's cache, and 1 GB on an accelerator.
_CPU_WEIGHTS, _ACCELERATOR_WEIGHTS = 2**21, 2**28
# The most draws, and the most weights in all, for one call on one row.
_ROW_DRAWS, _ROW_WEIGHTS = 256, 2**26


def draws_per_call(weights: Gaussian) -> int:
    """The most draws that one row may be given at once."""
    return min(max(_ROW_WEIGHTS // len(weights.mean), 1), _ROW_DRAWS)


class Sampler:
    """Runs a copy of a predictor on each row alone, under weights drawn for that row alone.

    Each row gets a call of its own, so whatever the module's code draws, from any generator, is
    drawn for that row. The row's draws of the weights are vectorised, and what does not depend
    on them, such as a frozen backbone, is computed once. Only a module that holds nothing but
    PyTorch's own code is vectorised over rows. The i-th draw of the weights depends only on the
    seed and on i.
    """

    def __init__(self, predictor: Predictor, rng: np.random.Generator) -> None:
        self._module = modules.private_copy(predictor.module)
        self._predictor, self._weights = predictor, predictor.weights
        self._device = modules.placement_of(self._module)[0]
        self._noise = torch.Generator(self._device).manual_seed(modules.new_seed(rng))
        self._rng = np.random.default_rng(modules.new_seed(rng))
        self._stock, self._vectorised = _is_stock(self._module), True
        size = sum(x.numel() for x in self._module.parameters())
        self._mostly_frozen = self._weights is not None and size > 2 * len(self._weights.mean)

    @torch.no_grad()
    def __call__(self, inputs: Inputs, batch_size: int, counts: Index | None = None) -> Tensor:
        """The outputs, on the predictor's device, under ``counts`` draws for each row, or one."""
        inputs = modules.moved_to(self._module, inputs)
        counts = np.ones(rows_in(inputs), dtype=np.int64) if counts is None else counts
        with modules.seeded(modules.new_seed(self._rng), self._device), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")  # vmap's own loop.
            if self._stock and not (self._mostly_frozen and counts.max() > 1):
                output = torch.cat([*self._across_rows(inputs, counts, batch_size)])
            else:
                output = torch.cat([*self._row_by_row(inputs, counts)])
        if not output.isfinite().all():
            raise modules.diverged("its output is NaN or infinite")
        return output

    def require_unchanged(self, inputs: Inputs) -> None:
        """Refuse a module that has remembered the rows that it was run on."""
        # At the posterior's mean, since the prior's may be all zeros and would show nothing.
        used, original = self._predictor.at_its_mean(self._module), self._predictor.at_its_mean()
        require_unchanged(used, original, modules.moved_to(original, inputs))

    def _across_rows(self, inputs: Inputs, counts: Index, size: int) -> Iterator[Tensor]:
        if self._weights is not None:
            room = _CPU_WEIGHTS if self._device.type == "cpu" else _ACCELERATOR_WEIGHTS
            size = min(size, max(1, room // len(self._weights.mean)))
        for rows in torch.split(torch.from_numpy(np.repeat(np.arange(len(counts)), counts)), size):
            block = {key: x[rows, None] for key, x in inputs.items()}
            yield self._each(self._draw(len(rows)), block, axis=0)

    def _row_by_row(self, inputs: Inputs, counts: Index) -> Iterator[Tensor]:
        for row, count in enumerate(counts.tolist()):
            yield self._each(self._draw(count), select(inputs, slice(row, row + 1)), axis=None)

    def _draw(self, count: int) -> Tensor:
        if self._weights is None:
            return torch.empty(count, 0, device=self._device)
        noise = self._weights.mean.new_empty(count, len(self._weights.mean))
        for row in noise:
            row.normal_(generator=self._noise)
        return torch.addcmul(self._weights.mean, self._weights.scale, noise, out=noise)

    def _each(self, draws: Tensor, inputs: Inputs, axis: int | None) -> Tensor:
        """The output under each draw, on its own row of ``inputs``, or with no axis on the one."""
        if self._vectorised and len(draws) > 1:
            try:
                mapped = torch.vmap(self._one, (0, axis), randomness="different")
                output: Tensor = mapped(draws, inputs)
            except RuntimeError:  # Recurrent layers and branches on values cannot be vectorised.
                self._vectorised = False
                self._module = modules.private_copy(self._predictor.module)
            else:
                return output
        rows = (inputs if axis is None else select(inputs, i) for i in range(len(draws)))
        return torch.stack([self._one(*case) for case in zip(draws, rows, strict=True)])

    def _one(self, draw: Tensor, row: Inputs) -> Tensor:
        if (weights := self._weights) is None:
            output = modules.output_of(self._module, row)
        else:
            run = weights.flattening.run
            output = modules.output_of(
                lambda *args, **named: run(self._module, draw, args, named), row
            )
        return output[0] if output.shape[:1] == (1,) else output  # It may have squeezed the axis.


def _is_stock(module: nn.Module) -> bool:
    """Whether only PyTorch's own layers run, whose random numbers `torch.vmap` draws row by row."""
    base = nn.modules.module
    if base._global_forward_hooks or base._global_forward_pre_hooks:
        return False
    return all(
        type(layer).__module__.startswith("torch.nn.modules.")
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        and all(x in _ACTIVATIONS for x in vars(layer).values() if callable(x))
        for layer in module.modules()
    )


_ACTIVATIONS = (nn.functional.relu, nn.functional.gelu)  # As a transformer layer holds them.
