"""PAC-Bayes bounds that gain from losses which vary little."""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics import Broadcast, Floats
from pacbayes._numerics.checks import require
from pacbayes._numerics.kl import deviance, kl_inverse_lower, kl_inverse_upper
from pacbayes._numerics.rounding import SLACK, capped_up, round_down, round_up
from pacbayes.bounds._arguments import Grid, checked, complexity
from pacbayes.bounds._kl import catoni_at, xi_budget

# I. Tolstikhin and Y. Seldin, PAC-Bayes-Empirical-Bernstein Inequality (2013).

_E_MINUS_2 = 0.7182818284590453


def bernstein(
    risk: ArrayLike,
    variance: ArrayLike,
    kl_div: ArrayLike,
    n: ArrayLike,
    delta: ArrayLike,
    c: ArrayLike = 1.15,
) -> Broadcast:
    """The PAC-Bayes-Bernstein bound, for a known bound on the true variance.

    With C = KL + ln(nu1/delta): L <= risk + (1 + c) sqrt((e - 2) variance C / n) where
    C <= (e - 2) variance n, and L <= risk + 2 C / n elsewhere. The bound drops at that switch.

    It holds under the conditions in `pacbayes.bounds`, for c > 1 fixed beforehand and a
    ``variance`` of at most 1/4 that is not below the posterior mean of the true variance.
    Source: Tolstikhin and Seldin (2013), Theorem 2, with max(1, nu1) for the printed nu1, which
    is zero or negative at small n.
    """
    risk, variance, kl_div, n, delta, c = checked(
        risk=risk, variance=variance, kl_div=kl_div, n=n, delta=delta, c=c
    )
    return capped_up(risk + _margin(variance, kl_div, n, -np.log(delta), c))


def variance_bound(
    sample_variance: ArrayLike,
    kl_div: ArrayLike,
    n: ArrayLike,
    delta: ArrayLike,
    c: ArrayLike = 1.15,
) -> Broadcast:
    """A bound on the posterior mean V of the true variance, capped at 1/4.

    With v the sample variance and b = (KL + ln(nu2/delta)) / (n - 1):
    V <= v + (1 + c) sqrt(v b / 2) + 2 c b.

    It holds under the conditions in `pacbayes.bounds`, for n >= 2 and c > 1 fixed beforehand.
    Source: Tolstikhin and Seldin (2013), Theorem 3.
    """
    sample_variance, kl_div, n, delta, c = checked(
        2, sample_variance=sample_variance, kl_div=kl_div, n=n, delta=delta, c=c
    )
    return capped_up(_variance(sample_variance, kl_div, n, -np.log(delta), c), 0.25)


def empirical_bernstein(
    risk: ArrayLike,
    sample_variance: ArrayLike,
    kl_div: ArrayLike,
    n: ArrayLike,
    delta: ArrayLike,
    c1: ArrayLike = 1.15,
    c2: ArrayLike = 1.15,
) -> Broadcast:
    """The PAC-Bayes-Empirical-Bernstein bound: `bernstein` on `variance_bound`, at delta/2 each.

    It holds under the conditions in `pacbayes.bounds`, for n >= 2 and c1, c2 > 1 fixed
    beforehand. Source: Tolstikhin and Seldin (2013), Theorem 4. `empirical_bennett` is tighter,
    and has no drop at a branch switch.
    """
    risk, sample_variance, kl_div, n, delta, c1, c2 = checked(
        2, risk=risk, sample_variance=sample_variance, kl_div=kl_div, n=n, delta=delta, c1=c1, c2=c2
    )
    surprise = complexity(0.0, 2.0, delta)
    variance = np.minimum(round_up(_variance(sample_variance, kl_div, n, surprise, c2)), 0.25)
    return capped_up(risk + _margin(variance, kl_div, n, surprise, c1))


def nu1(n: Floats, surprise: Floats, c: Floats) -> Floats:
    """The size of Theorem 2's grid, where ``surprise`` is ln(1/delta)."""
    return np.maximum(_steps(np.sqrt(_E_MINUS_2 * n / (4 * surprise)), c) + 1, 1.0)


def nu2(n: Floats, surprise: Floats, c: Floats) -> Floats:
    """The size of Theorem 3's grid, where ``surprise`` is ln(1/delta)."""
    return np.maximum(_steps(np.sqrt((n - 1) / surprise + 1) / 2 + 0.5, c), 1.0)


def _steps(span: Floats, c: Floats) -> Floats:
    """ceil(ln(span) / ln(c)). A quotient within rounding error of a whole number goes up."""
    log_span = np.log(span)
    steps: Floats = np.ceil((log_span + SLACK * (1 + np.abs(log_span))) / np.log(c))
    return steps


def _cost(kl_div: Floats, grid_size: Floats, surprise: Floats) -> Floats:
    return complexity(kl_div, grid_size, np.ones(())) + surprise


def _margin(variance: Floats, kl_div: Floats, n: Floats, surprise: Floats, c: Floats) -> Floats:
    rate = _cost(kl_div, nu1(n, surprise, c), surprise) / n
    spread = _E_MINUS_2 * variance
    # At the switch the first branch is the larger, so a near tie takes it.
    return np.where(rate <= round_up(spread), (1 + c) * np.sqrt(spread * rate), 2 * rate)


def _variance(v: Floats, kl_div: Floats, n: Floats, surprise: Floats, c: Floats) -> Floats:
    rate = _cost(kl_div, nu2(n, surprise, c), surprise) / (n - 1)
    return v + (1 + c) * np.sqrt(v * rate / 2) + 2 * c * rate


# A kl inequality for the variance, and the empirical Bennett bound that builds on it.
#
# The proofs are in docs/proofs.md.

VARIANCE_SHARE = 0.25  # Of delta; the inequality for the mean takes the rest.
MEAN_GRID = Grid(top=0.9, ratio=1.5, reach=12.0)
VARIANCE_GRID = Grid(top=3.0, ratio=2.0, reach=24.0)


def variance_kl(
    sample_variance: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """A kl inequality for the posterior mean V of the true variance, capped at 1/4.

    With v the sample variance and k = floor(n/2): kl(2v, 2V) <= (KL + ln(xi(k)/delta)) / k.

    It holds under the conditions in `pacbayes.bounds`, for n >= 2. It answers the second open
    problem of Tolstikhin and Seldin (2013). Source: docs/proofs.md.
    """
    sample_variance, kl_div, n, delta = checked(
        2, sample_variance=sample_variance, kl_div=kl_div, n=n, delta=delta
    )
    budget = xi_budget(kl_div, np.floor(n / 2), delta)
    return capped_up(kl_inverse_upper(2 * sample_variance, budget) / 2, 0.25)


def empirical_bennett(
    risk: ArrayLike, sample_variance: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """The PAC-Bayes-Empirical-Bennett bound. It never falls as risk, variance or KL rise.

    With v the sample variance, k = floor(n/2), and minima over two geometric grids of sizes
    nu1 and nu2 that depend on n and delta only::

        V  = min_g (1 - exp(-2 g v - (KL + ln(4 nu2/delta)) / k)) / (2 (1 - exp(-g))), at most 1/4
        L <= risk + min_t [(exp(t) - 1 - t) V + (KL + ln(4 nu1/(3 delta))) / n] / t

    It holds under the conditions in `pacbayes.bounds`, for n >= 2. It sharpens Theorem 4 of
    Tolstikhin and Seldin (2013). Source: docs/proofs.md.

    >>> round(empirical_bennett(0.1, sample_variance=0.005, kl_div=18, n=5000, delta=0.05), 3)
    0.113
    """
    return capped_up(empirical_bennett_slopes(risk, sample_variance, kl_div, n, delta).value)


class Slopes(NamedTuple):
    """A bound before it is capped, and its partial derivatives."""

    value: Floats
    d_risk: Floats
    d_variance: Floats
    d_kl: Floats


def empirical_bennett_slopes(
    risk: ArrayLike, sample_variance: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Slopes:
    """`empirical_bennett` for optimisers."""
    risk, sample_variance, kl_div, n, delta = checked(
        2, risk=risk, sample_variance=sample_variance, kl_div=kl_div, n=n, delta=delta
    )
    pairs = np.floor(n / 2)
    size = VARIANCE_GRID.size(n, delta)
    pair_rate = complexity(kl_div, size / VARIANCE_SHARE, delta) / pairs
    doubled, g = VARIANCE_GRID.minimum(
        lambda value: catoni_at(value, 2 * sample_variance, pair_rate), size
    )
    variance = np.minimum(round_up(doubled / 2), 0.25)

    size = MEAN_GRID.size(n, delta)
    rate = complexity(kl_div, size / (1 - VARIANCE_SHARE), delta) / n
    margin, t = MEAN_GRID.minimum(lambda value: (_phi(value) * variance + rate) / value, size)

    # The slope of the margin with respect to the exponent in the variance bound.
    pull = np.exp(-2 * g * sample_variance - pair_rate) / (-2 * np.expm1(-g))
    pull = np.where(variance < 0.25, pull, 0.0) * (np.expm1(t) - t) / t
    value = risk + margin
    return Slopes(value, np.ones_like(value), 2 * g * pull, 1 / (n * t) + pull / pairs)


def _phi(t: float) -> float:
    """exp(t) - 1 - t for t in (0, 1], free of cancellation."""
    return math.fsum(t**power / math.factorial(power) for power in range(2, 21))


# Bounds that use a second statistic of the losses in place of their variance.

_ODDS_GRID = Grid(top=8.0, ratio=1.6, reach=2.0)
_CONSISTENCY = 1 + 1e-6  # Room for statistics that were rounded, or computed in float32.


def check_second_moment(risk: Floats, second_moment: Floats) -> None:
    """Refuse a mean square that no losses with this mean have: it is probably a variance."""
    rule = "at least risk**2 (it is the mean squared loss, not the variance)"
    require(second_moment * _CONSISTENCY >= risk**2, second_moment, "second_moment", rule)


def unexpected_bernstein(
    risk: ArrayLike, second_moment: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """L <= risk + min_g [s (-g - ln(1 - g)) + (KL + ln(k/delta)) / n] / g.

    s is the posterior mean of the mean squared loss. The minimum runs over k values of g in
    (0, 1), whose odds are 8, 8/1.6, ... down to sqrt(2 ln(1/delta) / n). It holds under the
    conditions in `pacbayes.bounds`. Source: Mhammedi, Grünwald and Guedj (2019).
    """
    risk, second_moment, kl_div, n, delta = checked(
        risk=risk, second_moment=second_moment, kl_div=kl_div, n=n, delta=delta
    )
    check_second_moment(risk, second_moment)
    size = _ODDS_GRID.size(n, delta)
    rate = complexity(kl_div, size, delta) / n

    def margin(odds: float) -> Floats:
        g: Floats = np.asarray(odds / (1 + odds))
        return (second_moment * deviance(np.ones(()), 1 - g, -g) + rate) / g

    return capped_up(risk + _ODDS_GRID.minimum(margin, size)[0])


def split_kl(
    risk: ArrayLike,
    shortfall: ArrayLike,
    kl_div: ArrayLike,
    n: ArrayLike,
    delta: ArrayLike,
    pivot: ArrayLike = 0.5,
) -> Broadcast:
    """The split-kl bound: L <= m + (1 - m) up(p / (1 - m), F) - m lo(q / m, F).

    m is the pivot, fixed beforehand. q is the ``shortfall``, the posterior mean of the mean of
    max(m - loss, 0), and p = risk - m + q is that of max(loss - m, 0). up and lo are the kl
    inverses, and F = (KL + ln(4 sqrt(n)/delta)) / n. It holds under the conditions in
    `pacbayes.bounds`. Source: Wu and Seldin (2022).
    """
    risk, shortfall, kl_div, n, delta, pivot = checked(
        risk=risk, shortfall=shortfall, kl_div=kl_div, n=n, delta=delta, pivot=pivot
    )
    room = _CONSISTENCY - 1
    possible = (shortfall >= pivot - risk - room) & (shortfall <= pivot * (1 - risk) + room)
    require(possible, shortfall, "shortfall", "between pivot - risk and pivot (1 - risk)")
    excess = risk - pivot + shortfall + 4 * math.ulp(1.0) * pivot
    budget = round_up(complexity(kl_div, 4 * np.sqrt(n), delta) / n)
    above = kl_inverse_upper(np.clip(round_up(excess / (1 - pivot)), 0, 1), budget)
    below = kl_inverse_lower(np.minimum(round_down(shortfall / pivot), 1), budget)
    return capped_up((1 - pivot) * above + pivot * (1 - below + SLACK))
