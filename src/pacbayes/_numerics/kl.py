"""The kl divergence between Bernoulli laws, and its two inverses.

Both inverses solve one equation. Let the root p lie where the weight r (1 - q for the upper
inverse, q for the lower) has shrunk by the factor exp(-u), and let k = (1 - r) / r. Then
kl(q, p) = budget reads

    f(u) = u - k ln(1 + (1 - exp(-u)) / k) - budget / r = 0.

f is convex and increasing for u > 0, so a Newton step from any point lands at or beyond the root:
stopping early errs outward. An error of a few roundoffs in f moves the upper root by a few
roundoffs of p, and the lower root by a few roundoffs of u. The last line of each inverse adds that.
"""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import sys
from collections.abc import Callable
from math import expm1, log1p, sqrt

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics import Broadcast, Floats, unwrap
from pacbayes._numerics.checks import check_between, check_non_negative, check_shapes
from pacbayes._numerics.rounding import SLACK, round_up

_TINY = sys.float_info.min
_SMALLEST = 5e-324
_BLOCK = 8192  # Values at a time, so that the temporaries stay in cache.
_NEWTON_STEPS = 4
_NOISE_FLOOR = 2.0**-94  # A smaller budget would put the root within rounding error of q.
_SATURATION = 800.0  # exp(-800) is zero in float64.


def kl(q: ArrayLike, p: ArrayLike) -> Broadcast:
    """kl(q, p) = q ln(q/p) + (1-q) ln((1-q)/(1-p)), for q and p in [0, 1], rounded up.

    It is summed from two non-negative parts, so it keeps its relative accuracy when p is next
    to q. Arguments broadcast.

    >>> round(kl(0.1, 0.2), 6)
    0.03669
    """
    q, p = check_between(q, "q"), check_between(p, "p")
    check_shapes(q=q, p=p)
    total = round_up(deviance(q, p, p - q) + deviance(1 - q, 1 - p, q - p))
    return unwrap(np.where(q == p, 0.0, total + 4 * _SMALLEST))


def deviance(a: Floats, b: Floats, gap: Floats) -> Floats:
    """a ln(a/b) + b - a, which is never negative, given ``gap`` = b - a to full precision."""
    with np.errstate(all="ignore"):
        s = gap / (a + b)
        # ln(b/a) = 2 atanh(s); its first term is merged with the gap, which removes cancellation.
        series = np.polyval(1 / np.arange(35.0, 1.0, -2.0), s * s)
        near = s * (gap - 2 * a * s * s * series)
        ratio = a / b
        in_range = (ratio > _TINY) & (ratio < np.inf)
        far = a * np.where(in_range, np.log(ratio), np.log(a) - np.log(b)) + gap
        return np.where(a == 0, gap, np.where(np.abs(s) < 1 / 3, near, far))


def kl_inverse_upper(q: ArrayLike, budget: ArrayLike) -> Broadcast:
    """The largest p with kl(q, p) <= budget, rounded up.

    q lies in [0, 1] and the budget in [0, inf]. Arguments broadcast.

    >>> round(kl_inverse_upper(0.0, 0.01), 10)
    0.0099501663
    """
    if isinstance(q, float) and isinstance(budget, float) and 1e-9 < q < 1 and 1e-18 < budget < 1e9:
        # One ordinary pair: the same steps as `_solve`, without NumPy's overhead.
        r = 1.0 - q
        k, level = q / r, budget / r
        u = level + sqrt(2.0 * q * level if level < 0.5 else q)
        while True:
            w = -expm1(-u)
            step = (u - k * log1p(w / k) - level) * (q / w + r)
            u -= step
            if step <= 1e-7 * u:
                break
        p = float((q - r * expm1(-u)) * (1.0 + SLACK))
        return p if p < 1.0 else 1.0
    return _in_blocks(_upper, q, budget)


def kl_inverse_lower(q: ArrayLike, budget: ArrayLike) -> Broadcast:
    """The smallest p with kl(q, p) <= budget, rounded down.

    q lies in [0, 1] and the budget in [0, inf]. Arguments broadcast.

    >>> round(kl_inverse_lower(1.0, 0.01), 10)
    0.9900498337
    """
    return _in_blocks(_lower, q, budget)


def _in_blocks(
    inverse: Callable[[Floats, Floats], Floats], q: ArrayLike, budget: ArrayLike
) -> Broadcast:
    q, budget = check_between(q, "q"), check_non_negative(budget, "budget")
    check_shapes(q=q, budget=budget)
    q, budget = np.broadcast_arrays(q, budget)
    flat_q, flat_budget = q.ravel(), budget.ravel()
    result = np.empty(q.size)
    with np.errstate(over="ignore", under="ignore"):
        for start in range(0, q.size, _BLOCK):
            block = slice(start, start + _BLOCK)
            result[block] = inverse(flat_q[block], flat_budget[block])
    np.copyto(result, flat_q, where=flat_budget == 0)
    return unwrap(result.reshape(q.shape))


def _upper(q: Floats, budget: Floats) -> Floats:
    q = np.where((q > 0) & (q < _TINY), _TINY, q)
    r = 1 - q
    p: Floats = q - r * np.expm1(-_solve(q, r, budget))
    return np.minimum(round_up(p), 1.0)


def _lower(q: Floats, budget: Floats) -> Floats:
    u = _solve(1 - q, q, budget)
    p: Floats = q * np.exp(-u - SLACK * (1 + u))
    return np.maximum(p - 2 * _SMALLEST, 0.0)


def _solve(rest: Floats, r: Floats, budget: Floats) -> Floats:
    """The root u of the module's equation, where ``rest`` is 1 - r."""
    level = budget / np.maximum(r, _SMALLEST)
    level = np.minimum(np.maximum(level, rest * _NOISE_FLOOR + _TINY), _SATURATION)
    k = rest / np.maximum(r, 2.0**-200)
    minus_inverse_k = -1 / np.maximum(k, _TINY)
    u: Floats = level + np.sqrt(rest) * np.sqrt(np.minimum(2 * level, 1.0))
    for _ in range(_NEWTON_STEPS):
        minus_w = np.expm1(-u)
        u -= (u - k * np.log1p(minus_w * minus_inverse_k) - level) * (r - rest / minus_w)
    return u
