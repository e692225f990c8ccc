"""Any module, with a Gaussian posterior over its weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from pacbayes._errors import InputError
from pacbayes._legacy.pickles import renamed
from pacbayes.torch._kl import gaussian_kl, kl_inverse_upper
from pacbayes.torch._running.flat import Flattening
from pacbayes.torch._running.modules import diverged, private_copy, require_finite
from pacbayes.torch._running.predictors import Gaussian

_DEFAULT_SCALES = tuple(2.0 ** (-step / 3) for step in range(2, 42))
_FIRST_SCALE = 0.01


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

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(renamed(state, _layout="_flattening"))  # type: ignore[no-untyped-call, unused-ignore]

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


@dataclass(frozen=True)
class Snapshot:
    """A network as it stood. ``priors`` is the number of priors that it could choose from."""

    module: nn.Module
    prior: Gaussian
    posterior: Gaussian
    priors: int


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
