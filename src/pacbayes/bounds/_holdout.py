"""Classical bounds for one predictor that was fixed before the rows were seen."""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math
from bisect import bisect_left

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincc, betainccinv

from pacbayes._numerics import Bools, Broadcast, Floats
from pacbayes._numerics.checks import check_count, require
from pacbayes._numerics.kl import kl, kl_inverse_upper
from pacbayes._numerics.rounding import TAIL_MARGIN, capped_up, round_down, round_up
from pacbayes.bounds._arguments import checked, complexity

# Below this the incomplete beta function may underflow, and then reads as zero too early.
_LEAST_LOG_TAIL = math.log(1e-200)
_ROUNDOFF = 1e-12  # Relative, of the exponent of a far tail.
_EXACT_TERMS = 1000


def hoeffding(risk: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """L <= risk + sqrt(ln(1/delta) / (2n)).

    It holds for one fixed predictor and n independent losses in [0, 1]. Source: Hoeffding (1963).
    """
    risk, n, delta = checked(risk=risk, n=n, delta=delta)
    return capped_up(risk + np.sqrt(-np.log(delta) / (2 * n)))


def chernoff_kl(risk: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """The kl test-set bound: the largest L with kl(risk, L) <= ln(1/delta) / n.

    It holds for one fixed predictor and n independent losses in [0, 1], whose laws may differ;
    L is then their average mean. Source: Hoeffding (1963), Theorem 1.
    """
    risk, n, delta = checked(risk=risk, n=n, delta=delta)
    return kl_inverse_upper(risk, round_up(-np.log(delta) / n))


def maurer_pontil(
    risk: ArrayLike, sample_variance: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """The empirical Bernstein bound: L <= risk + sqrt(2 v C / n) + 7 C / (3 (n - 1)).

    v is the unbiased sample variance and C = ln(2/delta). It holds for one fixed predictor and
    n >= 2 i.i.d. losses in [0, 1]. Source: Maurer and Pontil (2009).
    """
    risk, sample_variance, n, delta = checked(
        2, risk=risk, sample_variance=sample_variance, n=n, delta=delta
    )
    cost = complexity(0.0, 2.0, delta)
    return capped_up(risk + np.sqrt(2 * sample_variance * cost / n) + 7 * cost / (3 * (n - 1)))


def clopper_pearson(errors: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """The exact binomial bound: the largest L with P(Binomial(n, L) <= errors) >= delta.

    It holds for one fixed predictor and n i.i.d. losses that are each 0 or 1.
    Source: Clopper and Pearson (1934).

    >>> round(clopper_pearson(errors=20, n=100, delta=0.05), 9)
    0.27720025
    """
    errors, n, delta = checked(errors=check_count(errors, "errors", 0), n=n, delta=delta)
    require(errors <= n, errors, "errors", "at most n")
    return capped_up(binomial_limit(errors, n, delta))


def binomial_limit(
    errors: Floats | float, n: Floats | float, delta: Floats | float, complexity: float = 0.0
) -> Floats:
    """`clopper_pearson` at delta / exp(complexity), by bisection below the kl bound.

    The counts may be fractional, and the complexity infinite.

    >>> round(float(binomial_limit(100, 1000, 0.05, complexity=30)), 9)
    0.189693531
    """
    errors, n = np.asarray(errors, dtype=np.float64), np.asarray(n, dtype=np.float64)
    level = np.log(delta) - round_up(complexity)
    high = np.asarray(kl_inverse_upper(np.minimum(round_up(errors / n), 1), -level / n))
    high = np.minimum(round_up(high), 1.0)
    allowed = level - TAIL_MARGIN.get()
    # Stored certificates with no complexity rest on the plain far tail, so they keep it.
    far_tail = np.vectorize(_sharp_far_tail if complexity else _far_tail, otypes=[float])

    def accepted(rate: Floats) -> Bools:
        with np.errstate(divide="ignore", invalid="ignore"):
            tail = np.log(betaincc(errors + 1, n - errors, rate))
        if np.any(level < _LEAST_LOG_TAIL):
            tail = np.where(tail < _LEAST_LOG_TAIL, far_tail(errors, n, rate), tail)
        return np.asarray((errors < n) & (tail <= allowed))

    # SciPy's inverse only narrows the first bracket, and only where the test bears it out.
    guess = np.nan_to_num(betainccinv(errors + 1, n - errors, np.exp(allowed)))
    below, above = np.minimum(round_down(guess), high), np.minimum(round_up(guess), high)
    low = np.where(errors < n, np.where(accepted(below), 0.0, below), high)
    high = np.where(accepted(above), above, high)
    for _ in range(60):
        middle = (low + high) / 2
        if not np.any((low < middle) & (middle < high)):
            break
        passed = accepted(middle)
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    return high


def _far_tail(k: float, n: float, p: float) -> float:
    """An upper bound on ln P(Binomial(n, p) <= k) that is tight far out in the tail."""
    ratio = k * (1 - p) / ((n - k + 1) * p) if p > 0 else math.inf  # Between successive terms.
    if k >= n or ratio >= 1:
        return 0.0
    exponent = -n * float(kl(k / n, p)) * (1 - _ROUNDOFF)
    if k == 0:
        return exponent
    # Stirling's formula bounds the last term, and a geometric series the sum.
    return exponent - math.log(2 * math.pi * k * (1 - k / n)) / 2 - math.log1p(-ratio)


def _sharp_far_tail(k: float, n: float, p: float) -> float:
    """`_far_tail` with the next terms of Stirling's series, and the first terms summed exactly."""
    plain = _far_tail(k, n, p)
    if k < 1 or n - k < 1 or not -math.inf < plain < 0:
        return plain
    counts = k - np.arange(min(math.floor(k), _EXACT_TERMS))
    ratios = counts * (1 - p) / ((n - counts + 1) * p)
    terms = np.cumprod(ratios)
    rest = 0.0 if counts[-1] == 1 else terms[-1] * ratios[-1] / (1 - ratios[-1])
    stirling = 1 / (12 * n) - sum(1 / (12 * x) - 1 / (360 * x**3) for x in (k, n - k))
    return plain + stirling + math.log((1 + terms.sum() + rest) * (1 - ratios[0]))


def quantile_rank(n: int, level: float, delta: float, *, below: bool = False) -> int:
    """The least k for which the k-th smallest of n values bounds their ``level``-quantile above.

    That is the least k with P(Binomial(n, level) >= k) <= delta, or n + 1 if there is none. With
    ``below`` it is the k-th largest value, which bounds the quantile from below.

    It holds for n i.i.d. values with any law, ties included. Source: Thompson (1936), Wilks (1941).

    >>> quantile_rank(200, 0.9, 0.05)
    188
    """

    def suffices(k: int) -> bool:
        tail = betaincc(n - k + 1, k, level) if below else betainc(k, n - k + 1, level)
        return bool(tail * (1 + TAIL_MARGIN.get()) <= delta)

    return bisect_left(range(n + 1), True, lo=1, key=suffices)
