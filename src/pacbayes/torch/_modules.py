"""Copying, inspecting and calling the user's module."""

import copy
import hashlib
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pacbayes._errors import InputError

# A module's arguments by position or by name, with the rows along the first axis of each.
Inputs: TypeAlias = dict[int | str, Tensor]

# For each module that a call of this process has trained, the digests of that call's rows.
FITTED_ON: WeakKeyDictionary[nn.Module, NDArray[np.uint64]] = WeakKeyDictionary()
# Copied layers whose original holds a view of a weight. The copy's does not follow that weight.
CUT_OFF: WeakSet[nn.Module] = WeakSet()


def private_copy(module: nn.Module) -> nn.Module:
    """A deep copy in evaluation mode. Tied weights stay tied."""
    if not isinstance(module, nn.Module):
        raise InputError(f"Expected a torch.nn.Module, not {type(module).__name__}.")
    if any(nn.parameter.is_lazy(tensor) for tensor in tensors_of(module).values()):
        raise InputError("The module has lazy parameters. Run it once on zeros to create them.")
    # Weight norm and saved activations leave tensors with a history, which deepcopy refuses.
    memo = {
        id(value): value.detach().clone()
        for layer in module.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    try:
        result = copy.deepcopy(module, memo)
    except (RuntimeError, TypeError) as error:
        raise InputError(f"The module must support copy.deepcopy, which said: {error}") from error
    result.eval()  # A class with its own train() may not return itself.
    weights = {_memory(x) for x in module.parameters() if x.requires_grad} - {0}
    for original, layer in zip(module.modules(), result.modules(), strict=False):
        # A hook, as that of spectral norm, makes its attribute anew for each call.
        views = weights & set(map(_memory, vars(original).values()))
        if (views and not original._forward_pre_hooks) or original in CUT_OFF:
            CUT_OFF.add(layer)
        if original in FITTED_ON:
            FITTED_ON[layer] = FITTED_ON[original]
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            layer.sparse = False  # The output is the same, and training needs dense gradients.
        elif isinstance(layer, nn.RNNBase):
            layer.flatten_parameters()  # Copying parts the weights that cuDNN wants in one block.
    return result


def _memory(x: Any) -> int:
    plain = type(x) in (Tensor, nn.Parameter) and x.layout == torch.strided
    return x.untyped_storage().data_ptr() if plain else 0


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Every parameter and buffer, a tied one under its first name only."""
    return dict(module.named_parameters()) | dict(module.named_buffers())


def assign(module: nn.Module, values: Mapping[str, Tensor]) -> None:
    """Overwrite the named parameters and buffers."""
    tensors = tensors_of(module)
    with torch.no_grad():
        for name, value in values.items():
            tensors[name].copy_(value)


def architecture_of(module: nn.Module) -> list[str]:
    """The layers' classes and the tensors' shapes and types, for telling modules apart."""
    layers = [f"{name}: {type(layer).__name__}" for name, layer in module.named_modules()]
    return layers + [f"{name}: {list(x.shape)} {x.dtype}" for name, x in tensors_of(module).items()]


def settings_of(module: nn.Module) -> dict[str, str]:
    """The layers' numeric attributes and declared constants, such as strides and dropout rates."""
    return {
        f"{name}.{key}".lstrip("."): repr(value)
        for name, layer in module.named_modules()
        for key, value in vars(layer).items()
        if not key.startswith("_") and key != "training"
        if isinstance(value, (int, float)) or key in getattr(layer, "__constants__", ())
    }


def placement_of(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """The device that the module is on and the floating-point type that it computes in."""
    floats = (x for x in chain(module.parameters(), module.buffers()) if x.is_floating_point())
    first = next(floats, torch.empty(0))
    return first.device, first.dtype


def moved_to(module: nn.Module, inputs: Inputs) -> Inputs:
    """The inputs on the module's device, floating-point ones in its type."""
    device, dtype = placement_of(module)
    return {k: x.to(device, dtype if x.is_floating_point() else None) for k, x in inputs.items()}


def output_of(module: Callable[..., object], inputs: Inputs) -> Tensor:
    """The tensor that the module returns, or the logits among what it returns."""
    copies = {key: x.clone() for key, x in inputs.items()}  # A first layer may work in place.
    result = module(
        *(x for key, x in copies.items() if isinstance(key, int)),
        **{key: x for key, x in copies.items() if isinstance(key, str)},
    )
    if isinstance(result, Tensor):
        return result
    logits = (
        result.get("logits") if isinstance(result, Mapping) else getattr(result, "logits", None)
    )
    if not isinstance(logits, Tensor):
        raise InputError(
            f"The module must return one tensor, or something with logits, not this "
            f"{type(result).__name__}. Wrap it in a module that picks out the scores or the "
            "prediction."
        )
    return logits


def bytes_of(tensor: Tensor) -> NDArray[np.uint8]:
    """The tensor's memory, whatever its type and device."""
    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()


def weights_sha256(module: nn.Module) -> str:
    """The SHA-256 of the names, types, shapes and values of a module's ``state_dict`` and buffers.

    It does not depend on the device or on the file that the weights came from. Compare it with a
    certificate's ``provenance.weights_sha256``.
    """
    digest = hashlib.sha256()
    # PEFT neither runs nor saves the head that it replaced.
    replaced = tuple(
        f"{name}.original_module."
        for name, layer in module.named_modules()
        if "modules_to_save" in dict(layer.named_children())
    )
    for name, entry in sorted((dict(module.named_buffers()) | module.state_dict()).items()):
        if name.startswith(replaced):
            continue
        for x in entry if isinstance(entry, tuple) else [entry]:  # A quantised layer holds a tuple.
            if isinstance(x, Tensor):
                digest.update(f"{name} {x.dtype} {list(x.shape)}\n".encode())
                digest.update(bytes_of(x.dequantize() if x.is_quantized else x.to_dense()).data)
    return digest.hexdigest()


def require_finite(module: nn.Module, *, frozen: bool = True) -> None:
    """Refuse NaN or infinite parameters, if ``frozen`` those too. Buffers may hold infinities."""
    for name, parameter in module.named_parameters():
        if (frozen or parameter.requires_grad) and not parameter.isfinite().all():
            raise diverged(f"{name!r} holds NaN or infinite weights")


def diverged(symptom: str) -> InputError:
    """The error for a network whose numbers are no longer finite."""
    return InputError(
        f"The network has diverged: {symptom}. No certificate is issued. Lower the learning "
        "rate, scale the inputs or use float32, and train again."
    )


def new_seed(rng: np.random.Generator) -> int:
    """A seed for one of PyTorch's generators."""
    return int(rng.integers(2**63))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's, NumPy's and Python's generators, and give the caller's back afterwards."""
    others = [] if device.type == "cpu" else [device]
    python, numpy = random.getstate(), np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        with torch.random.fork_rng(others, device_type=device.type if others else "cuda"):
            # All three are Mersenne Twisters, which would give one stream from one seed.
            random.seed(f"python {seed}")
            np.random.seed(divmod(seed, 2**32))  # noqa: NPY002
            torch.default_generator.manual_seed(seed)
            if others:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
