"""Any module, with a Gaussian posterior over its weights."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.special import log_ndtr
from torch import Tensor, nn

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes.torch._kl import gaussian_kl, kl_inverse_upper
from pacbayes.torch._modules import assign, diverged, new_seed, private_copy, require_finite

_DEFAULT_SCALES = tuple(2.0 ** (-step / 3) for step in range(2, 42))
_FIRST_SCALE = 0.01
_BLOCK = 2**20
# In standard deviations. Below it, width times density errs by less than 1e-11 (1 + centre^2).
# Above it, the difference of two tails loses no more than that to cancellation.
_NARROW = 1e-5
_ALLOWANCE = 1e-9  # For each weight, relative to 1 + |ln chance|.


class Flattening:
    """Where each piece of the vector goes in a module, or in any copy of it."""

    def __init__(self, module: nn.Module, names: Sequence[str]) -> None:
        self.names = tuple(names)
        parameters = {name: module.get_parameter(name) for name in names}
        self._shapes = [x.shape for x in parameters.values()]
        # A tied parameter fills several slots, and a layer that is used twice only one. PyTorch's
        # own handling of ties visits such a layer twice, and leaves the drawn weights in it.
        owner = {id(x): name for name, x in parameters.items()}
        self._slots = {
            slot: (owner[id(x)], x.dtype)
            for prefix, layer in module.named_modules()
            for slot, x in layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
            if id(x) in owner
        }
        self._recurrent = any(isinstance(layer, nn.RNNBase) for layer in module.modules())

    def flatten(self, module: nn.Module) -> Tensor:
        """The module's values of these parameters, in float32 or wider."""
        flat = torch.cat([module.get_parameter(name).detach().flatten() for name in self.names])
        return flat.to(torch.promote_types(flat.dtype, torch.float32))

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of ``flat`` in the parameters' shapes, by name."""
        parts = torch.split(flat, [shape.numel() for shape in self._shapes])
        pieces = zip(self.names, parts, self._shapes, strict=True)
        return {name: part.reshape(shape) for name, part, shape in pieces}

    def run(
        self, module: nn.Module, flat: Tensor, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Any:
        """The output of the module with ``flat`` in place of these parameters."""
        parts = self.split(flat)
        weights = {slot: parts[name].to(dtype) for slot, (name, dtype) in self._slots.items()}
        with _without_cudnn() if self._recurrent else nullcontext():
            return torch.func.functional_call(
                module, weights, tuple(args), dict(kwargs), tie_weights=False
            )


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN's recurrent layers move their weights in place, and lack gradients in eval mode."""
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Independent normal weights, as flat vectors of means and standard deviations."""

    flattening: Flattening
    mean: Tensor
    scale: Tensor

    def kl_from(self, prior: "Gaussian") -> float:
        """KL(self || prior) of the very numbers that are sampled, in float64 and rounded up."""
        unit = prior.scale.double()
        shift = (self.mean.double() - prior.mean.double()) / unit
        value = float(gaussian_kl(shift, (self.scale.double() / unit).log()))
        # A sum of k non-negative terms errs by less than k roundings, and each term by a few more.
        return value + (value + 1) * (len(unit) + 16) * 2.0**-50


@dataclass(frozen=True, eq=False)
class Predictor:
    """A module that is never run or changed, and the law of its weights if they are random."""

    module: nn.Module
    weights: Gaussian | None

    def at_its_mean(self, module: nn.Module | None = None) -> nn.Module:
        """``module``, or else a new copy, with the mean in place of any random weights."""
        module = private_copy(self.module) if module is None else module
        if self.weights is not None:
            assign(module, self.weights.flattening.split(self.weights.mean))
        return module

    def at_a_draw(self) -> nn.Module:
        """A module to probe: the fixed one, or a copy with one draw of the random weights."""
        if (law := self.weights) is None:
            return self.module
        noise = torch.randn(len(law.mean), generator=torch.Generator().manual_seed(0))
        module = private_copy(self.module)
        assign(module, law.flattening.split(law.mean + law.scale * noise.to(law.mean)))
        return module


@dataclass(frozen=True)
class Snapshot:
    """A network as it stood. ``priors`` is the number of priors that it could choose from."""

    module: nn.Module
    prior: Gaussian
    posterior: Gaussian
    priors: int


class GaussianNetwork(nn.Module):
    """A copy of ``module`` whose trainable weights are independent Gaussians.

    The module as it is now, with its buffers, is the prior's mean: it must not have seen the
    rows that will be certified. The posterior starts equal to the prior. Parameters with
    ``requires_grad=False`` stay fixed and cost no KL, and tied ones are drawn and counted once.
    The copy always runs in evaluation mode, so dropout is off and batch-norm statistics are
    frozen. ``module`` itself is never changed.

    Each call draws one network for its whole batch, with gradients, which suits training.
    ``certify`` draws its own networks.

    Args:
        module: Any module that can be deep-copied.
        prior_scale: The prior's standard deviation, or a grid of them, fixed before the rows are
            seen. With a grid the scale is trained too, then projected onto the grid, and the
            certificate pays for the grid's size. The default has 40 scales from 8e-5 to 0.63.
    """

    _grid: Tensor
    _prior_mean: Tensor
    _prior_shape: Tensor

    def __init__(
        self, module: nn.Module, *, prior_scale: float | Sequence[float] | None = None
    ) -> None:
        super().__init__()
        # Training runs _scratch only. Whatever that copy may remember of the rows never reaches
        # _template, which is the one that is certified.
        self._template = private_copy(module)
        require_plain(module)
        require_finite(module)
        self._flattening = _flattening_of(module)
        self._scratch = private_copy(self._template.requires_grad_(False))
        mean = self._flattening.flatten(module)
        grid = _grid_of(_DEFAULT_SCALES if prior_scale is None else prior_scale).to(mean)
        self.register_buffer("_grid", grid)
        self.register_buffer("_prior_mean", mean)
        self.register_buffer("_prior_shape", torch.ones_like(mean))
        # The posterior is held in units of the prior's scale, so KL does not depend on that scale
        # and projecting it onto the grid costs none.
        self._shift = nn.Parameter(torch.zeros_like(mean))
        self._log_ratio = nn.Parameter(torch.zeros_like(mean))
        self._log_scale = nn.Parameter(mean.new_tensor(_FIRST_SCALE).clamp(grid[0], grid[-1]).log())

    def train(self, mode: bool = True) -> Self:
        """Set the flag on this wrapper alone: the wrapped module stays in evaluation mode."""
        self.training = mode
        return self

    def forward(self, *args: object, **kwargs: object) -> Any:
        """The module's output under one fresh draw from the posterior."""
        if self.training:
            scale = self._log_scale.exp().clamp(self._grid[0], self._grid[-1])
        else:
            scale = self._projected_scale()
        noise = torch.randn_like(self._shift) * self._log_ratio.exp()
        draw = self._prior_mean + scale * self._prior_shape * (self._shift + noise)
        return self._flattening.run(self._scratch, draw, args, kwargs)

    def kl(self) -> Tensor:
        """KL(posterior || prior) in nats: a differentiable float64 sum over the random weights."""
        return gaussian_kl(self._shift, self._log_ratio)

    def bound(self, risk: Tensor, n: int, delta: float = 0.05) -> Tensor:
        """The PAC-Bayes-kl bound as a training objective. It is not a certificate.

        Args:
            risk: A batch's mean loss, in [0, 1].
            n: The number of rows that will be certified, not the size of the batch.
            delta: The probability of failure.
        """
        if not (n >= 1 and 0 < delta < 1):
            raise InputError(f"n must be at least 1 and delta in (0, 1), not {n} and {delta}.")
        budget = (self.kl() + math.log(2 * math.sqrt(n) * len(self._grid) / delta)) / n
        if not (risk + budget).isfinite().all():
            raise diverged("the loss or the KL is NaN or infinite")
        return kl_inverse_upper(risk, budget)

    def _projected_scale(self) -> Tensor:
        return self._grid[(self._grid.log() - self._log_scale.detach()).abs().argmin()]


@torch.no_grad()
def snapshot(network: GaussianNetwork) -> Snapshot:
    """The network as it stands, out of the reach of any later training."""
    require_finite(network)
    unit = network._projected_scale() * network._prior_shape
    prior = Gaussian(network._flattening, network._prior_mean.clone(), unit)
    mean, scale = prior.mean + unit * network._shift, unit * network._log_ratio.exp()
    if not (mean.isfinite() & scale.log().isfinite()).all():
        raise diverged("the posterior's means or scales have left the range of its floats")
    posterior = Gaussian(prior.flattening, mean, scale)
    return Snapshot(private_copy(network._template), prior, posterior, len(network._grid))


def continued_from(module: nn.Module, prior: Gaussian) -> GaussianNetwork:
    """A network whose prior is exactly an earlier posterior over the same module."""
    network = GaussianNetwork(module, prior_scale=1.0)
    network._prior_mean, network._prior_shape = prior.mean, prior.scale
    return network


def require_plain(module: nn.Module) -> None:
    """Refuse a posterior hidden in a module, whose KL would go unpaid."""
    if any(isinstance(layer, GaussianNetwork) for layer in module.modules()):
        raise InputError(
            "The module is or contains a GaussianNetwork, whose KL would go uncounted. Wrap the "
            "whole model once, freeze the parts that stay fixed, and pass that to certify."
        )


def _flattening_of(module: nn.Module) -> Flattening:
    trainable = {name: x for name, x in module.named_parameters() if x.requires_grad}
    if not trainable:
        raise InputError(
            "The module has no trainable parameter. Unfreeze some, or pass it to "
            "pacbayes.torch.certify as it is, for a hold-out certificate."
        )
    if any(isinstance(x, (nn.DataParallel, torch.jit.ScriptModule)) for x in module.modules()):
        raise InputError(
            "The weights of a TorchScript or DataParallel module cannot be made random. Pass the "
            "module that it was made from."
        )
    if any(x.is_complex() for x in trainable.values()):
        raise InputError("Complex parameters are not supported. Store them as pairs of reals.")
    if len({x.device for x in trainable.values()}) > 1:
        raise InputError("The module is spread over several devices. Move it to one.")
    return Flattening(module, list(trainable))


def _grid_of(prior_scale: float | Sequence[float]) -> Tensor:
    problem = InputError(f"prior_scale must be one or more positive numbers, not {prior_scale!r}.")
    try:
        grid = torch.as_tensor(prior_scale, dtype=torch.float64).flatten().sort().values
    except (TypeError, ValueError, RuntimeError) as error:
        raise problem from error
    if not len(grid) or not grid.float().log().isfinite().all():
        raise problem
    return grid


def keep_one(state: Snapshot, rng: np.random.Generator) -> tuple[nn.Module, float]:
    """A copy of the module with drawn weights, and ln(posterior / prior) at them, rounded up.

    A kept weight is a real draw rounded to the nearest number of the parameter's type. So under the
    prior and the posterior alike, its chance is that of the interval which rounds to it. The ratio
    is that of those chances: it belongs to the very weights that are kept, in any precision.
    """
    module, prior, posterior = private_copy(state.module), state.prior, state.posterior
    log_ratio = 0.0
    module.train()  # Some layers then drop what they had computed from the old weights.
    rng = np.random.default_rng(new_seed(rng))  # The user's own seed may have made the data too.
    vectors = (posterior.mean, posterior.scale, prior.mean, prior.scale)
    parts = [posterior.flattening.split(x) for x in vectors]
    for name in posterior.flattening.names:
        parameter, kept = module.get_parameter(name), []
        blocks = (torch.split(part[name].flatten(), _BLOCK) for part in parts)
        for block in zip(*blocks, strict=True):
            mean, scale, prior_mean, prior_scale = (x.cpu().double().numpy() for x in block)
            kept.append(_nearest(mean + scale * rng.standard_normal(len(mean)), parameter.dtype))
            new = _log_chance(kept[-1], mean, scale)
            old = _log_chance(kept[-1], prior_mean, prior_scale)
            log_ratio += float(np.sum(new - old + _ALLOWANCE * (2 + np.abs(new) + np.abs(old))))
        assign(module, {name: torch.cat(kept).view_as(parameter)})
    if not math.isfinite(log_ratio):
        raise diverged("the drawn weights have left the range of their floats")
    module.eval()
    return module, log_ratio


def _log_chance(kept: Tensor, mean: Floats, scale: Floats) -> Floats:
    """ln of the chance that a normal draw rounds to each kept weight."""
    value = kept.double().numpy()
    with np.errstate(all="ignore"):
        down, up = (np.abs(x.double().numpy() - value) / scale / 2 for x in _neighbours(kept))
        position = (value - mean) / scale
        low, high = position - down, position + up
        narrow = np.log(down + up) - (low + high) ** 2 / 8 - math.log(2 * math.pi) / 2
        # The interval is mirrored into the lower tail, where log_ndtr keeps its digits.
        larger, smaller = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
        wide = larger + np.log(-np.expm1(smaller - larger))
    return np.asarray(np.where(down + up < _NARROW, narrow, wide))


def _nearest(values: Floats, dtype: torch.dtype) -> Tensor:
    """PyTorch rounds to 16 bits by way of 32, which now and then misses the nearest number."""
    exact = torch.from_numpy(values)
    kept = exact.to(dtype)
    for other in _neighbours(kept):
        nearer = (other.double() - exact).abs() < (kept.double() - exact).abs()
        kept = torch.where(nearer, other, kept)
    return kept


def _neighbours(x: Tensor) -> list[Tensor]:
    return [torch.nextafter(x, torch.full_like(x, end)) for end in (-math.inf, math.inf)]
