"""A finished network: a module, and the law of its weights if they are random."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pacbayes._legacy.pickles import renamed
from pacbayes.torch._kl import gaussian_kl
from pacbayes.torch._running.flat import Flattening
from pacbayes.torch._running.modules import assign, private_copy


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Independent normal weights, as flat vectors of means and standard deviations."""

    flattening: Flattening
    mean: Tensor
    scale: Tensor

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(renamed(state, layout="flattening"))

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
