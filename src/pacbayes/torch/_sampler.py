"""Running a finished network so that no two rows share a draw, of weights or of anything else."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from pacbayes.torch import _modules as modules
from pacbayes.torch._batches import Index, rows_in, select
from pacbayes.torch._gaussian import Gaussian, Predictor
from pacbayes.torch._modules import Inputs
from pacbayes.torch._probes import require_unchanged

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
