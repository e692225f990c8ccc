"""`pacbayes.bounds` on tensors, to train with. A bound of a batch's loss is not a certificate.

Each function has the arguments, the conditions and the very value of its namesake, in float64.
The statistics and ``kl_div`` may be tensors. They broadcast, and can be differentiated in either
mode and under `torch.func`. ``n``, ``delta`` and the constants are plain numbers. A bound that has
reached 1 has no slope.

>>> risk = torch.tensor(0.1, requires_grad=True)
>>> bound = empirical_bennett(risk, sample_variance=0.005, kl_div=18, n=5000, delta=0.05)
>>> bound.backward()
>>> round(bound.item(), 3), risk.grad.item()
(0.113, 1.0)
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from pacbayes import bounds as exact
from pacbayes._errors import InputError
from pacbayes._numerics import Broadcast
from pacbayes.bounds._arguments import Grid
from pacbayes.bounds._kl import CATONI_GRID
from pacbayes.bounds._variance import MEAN_GRID, VARIANCE_GRID, VARIANCE_SHARE, nu1, nu2
from pacbayes.torch._kl import as_tensors, in_numpy, kl_inverse_upper, with_value

__all__ = [
    "bernstein",
    "catoni",
    "empirical_bennett",
    "empirical_bernstein",
    "pac_bayes_kl",
    "pac_bayes_kl_xi",
    "pac_bayes_lambda",
]

_Real: TypeAlias = Tensor | float


def pac_bayes_kl(risk: _Real, kl_div: _Real, n: int, delta: float) -> Tensor:
    """`pacbayes.bounds.pac_bayes_kl` on tensors."""
    value, (risk, kl_div) = _evaluate(exact.pac_bayes_kl, (risk, kl_div), n, delta)
    return _join(kl_inverse_upper(risk, _cost(kl_div, 2 * math.sqrt(n), delta) / n), value)


def pac_bayes_kl_xi(risk: _Real, kl_div: _Real, n: int, delta: float) -> Tensor:
    """`pacbayes.bounds.pac_bayes_kl_xi` on tensors."""
    value, (risk, kl_div) = _evaluate(exact.pac_bayes_kl_xi, (risk, kl_div), n, delta)
    return _join(kl_inverse_upper(risk, _cost(kl_div, float(exact.xi(n)), delta) / n), value)


def pac_bayes_lambda(risk: _Real, kl_div: _Real, n: int, delta: float) -> Tensor:
    """`pacbayes.bounds.pac_bayes_lambda` on tensors."""
    value, (risk, kl_div) = _evaluate(exact.pac_bayes_lambda, (risk, kl_div), n, delta)
    budget = _cost(kl_div, 2 * math.sqrt(n), delta) / n
    return _join(risk + budget + _root(budget * (budget + 2 * risk)), value)


def catoni(risk: _Real, kl_div: _Real, n: int, delta: float, c: float | None = None) -> Tensor:
    """`pacbayes.bounds.catoni` on tensors."""
    value, (risk, kl_div) = _evaluate(exact.catoni, (risk, kl_div), n, delta, c)
    grid = _values(CATONI_GRID, n, delta, risk) if c is None else risk.new_tensor([c])
    return _join(_least_catoni(grid, risk, _cost(kl_div, len(grid), delta) / n), value)


def bernstein(
    risk: _Real, variance: _Real, kl_div: _Real, n: int, delta: float, c: float = 1.15
) -> Tensor:
    """`pacbayes.bounds.bernstein` on tensors. The slopes are those of the branch that applies."""
    statistics = (risk, variance, kl_div)
    value, (risk, variance, kl_div) = _evaluate(exact.bernstein, statistics, n, delta, c)
    return _join(risk + _bernstein_margin(variance, kl_div, n, delta, c), value)


def empirical_bernstein(
    risk: _Real,
    sample_variance: _Real,
    kl_div: _Real,
    n: int,
    delta: float,
    c1: float = 1.15,
    c2: float = 1.15,
) -> Tensor:
    """`pacbayes.bounds.empirical_bernstein` on tensors, with slopes as for `bernstein`."""
    statistics = (risk, sample_variance, kl_div)
    value, (risk, v, kl_div) = _evaluate(exact.empirical_bernstein, statistics, n, delta, c1, c2)
    size = float(nu2(np.asarray(n), -np.log(delta / 2), np.asarray(c2)))
    rate = _cost(kl_div, size, delta / 2) / (n - 1)
    variance = (v + (1 + c2) * _root(v * rate / 2) + 2 * c2 * rate).clamp_max(0.25)
    return _join(risk + _bernstein_margin(variance, kl_div, n, delta / 2, c1), value)


def empirical_bennett(
    risk: _Real, sample_variance: _Real, kl_div: _Real, n: int, delta: float
) -> Tensor:
    """`pacbayes.bounds.empirical_bennett` on tensors."""
    statistics = (risk, sample_variance, kl_div)
    value, (risk, v, kl_div) = _evaluate(exact.empirical_bennett, statistics, n, delta)
    g, t = (_values(grid, n, delta, risk) for grid in (VARIANCE_GRID, MEAN_GRID))
    pair_rate = _cost(kl_div, len(g) / VARIANCE_SHARE, delta) / (n // 2)
    variance = (_least_catoni(g, 2 * v, pair_rate) / 2).clamp_max(0.25)
    rate = _cost(kl_div, len(t) / (1 - VARIANCE_SHARE), delta) / n
    margins = ((t.expm1() - t) * variance[..., None] + rate[..., None]) / t
    return _join(risk + margins.amin(-1), value)


def _evaluate(
    bound: Callable[..., Broadcast], statistics: tuple[_Real, ...], *constants: float | None
) -> tuple[Tensor, list[Tensor]]:
    """The namesake's value, which checks every argument, and the statistics as finite tensors."""
    if any(getattr(x, "requires_grad", False) or np.asarray(x).ndim for x in constants):
        raise InputError(
            "n, delta and a bound's constants must be plain numbers, fixed beforehand."
        )
    tensors = as_tensors(*statistics)
    value = in_numpy(lambda *arrays: bound(*arrays, *constants), *tensors)
    return value, [x.clamp_max(1e100) for x in tensors]


def _join(formula: Tensor, value: Tensor) -> Tensor:
    return with_value(torch.where(value < 1, formula, 1), value)


def _cost(kl_div: Tensor, factor: float, delta: float) -> Tensor:
    return kl_div + (math.log(factor) - math.log(delta))


def _root(x: Tensor) -> Tensor:
    """The square root, with a slope of zero at zero and not an infinite one."""
    return x.clamp_min(1e-100).sqrt()


def _values(grid: Grid, n: int, delta: float, like: Tensor) -> Tensor:
    size = int(grid.size(np.asarray(n), np.asarray(delta)))
    return like.new_tensor([grid.top / grid.ratio**step for step in range(size)])


def _least_catoni(grid: Tensor, risk: Tensor, rate: Tensor) -> Tensor:
    return (torch.expm1(-grid * risk[..., None] - rate[..., None]) / torch.expm1(-grid)).amin(-1)


def _bernstein_margin(variance: Tensor, kl_div: Tensor, n: int, delta: float, c: float) -> Tensor:
    size = float(nu1(np.asarray(n), -np.log(delta), np.asarray(c)))
    rate, spread = _cost(kl_div, size, delta) / n, (math.e - 2) * variance
    return torch.where(rate <= spread, (1 + c) * _root(spread * rate), 2 * rate)
