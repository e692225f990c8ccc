"""PAC-Bayes bounds on the empirical risk alone: the kl inequality, and what follows from it."""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics import Broadcast, Floats, unwrap
from pacbayes._numerics.checks import check_above, check_count, check_shapes
from pacbayes._numerics.kl import kl_inverse_lower, kl_inverse_upper
from pacbayes._numerics.rounding import SLACK, capped_up, round_down, round_up
from pacbayes.bounds._arguments import Grid, checked, complexity

# A. Maurer, A Note on the PAC Bayesian Theorem (2004), and its two explicit relaxations.

_SUMMED_BELOW = 4000  # Smaller n are summed term by term; larger n use closed forms.

# binomial(2j, j) / 4^j * zeta(1/2 - j), for j = 3, 2, 1, 0.
_C_N_SERIES = (
    5 / 16 * 0.008516928777850331,
    3 / 8 * -0.025485201889833036,
    1 / 2 * -0.20788622497735457,
    -1.4603545088095868,
)


def xi(n: ArrayLike) -> Broadcast:
    """Maurer's constant: the largest E exp(n kl(mean, mu)) for n i.i.d. losses in [0, 1].

    xi(n) = sum_k C(n, k) (k/n)^k (1 - k/n)^(n-k), for n >= 1, rounded up. Source: Maurer (2004),
    proof of Theorem 1.

    It equals 1 + Q(n) with Ramanujan's Q(n) = n! e^n / (2 n^n) - theta(n). From n = 4000 the
    value comes from Stirling's upper bound on n! and theta(n) >= 1/3 + 4 / (135 (n + 8/45)),
    which Ramanujan stated and Flajolet, Grabner, Kirschenhofer and Prodinger proved (1995).

    >>> round(xi(2), 12)
    2.5
    """
    n = check_count(n)
    closed = np.sqrt(np.pi * n / 2) * np.exp(1 / (12 * n)) + 2 / 3 - 4 / (135 * (n + 8 / 45))
    summed = np.vectorize(_xi_summed, otypes=[float])(np.where(n < _SUMMED_BELOW, n, 1))
    return unwrap(round_up(np.where(n < _SUMMED_BELOW, summed, closed)))


@cache
def _xi_summed(n: float) -> float:
    # Term j has 2j roundings, and the terms that matter have j near sqrt(n).
    return (1 + float(np.cumprod(np.arange(n, 0, -1) / n).sum())) * (1 + 4 * SLACK)


def c_n(n: ArrayLike) -> Broadcast:
    """c_n = sum_{k=1}^{n-1} 1 / sqrt(k (n-k)), for n >= 2, rounded down. It rises from 1 to pi.

    Source: Maurer (2004), Lemma 4. From n = 4000 the value comes from the sum's Euler-Maclaurin
    expansion, whose first omitted term is below 1e-15.
    """
    n = check_count(n, least=2)
    closed = np.pi + 2 * np.polyval(_C_N_SERIES, 1 / n) / np.sqrt(n)
    summed = np.vectorize(_c_n_summed, otypes=[float])(np.where(n < _SUMMED_BELOW, n, 2))
    return unwrap(round_down(np.where(n < _SUMMED_BELOW, summed, closed)))


@cache
def _c_n_summed(n: float) -> float:
    k = np.arange(1, n)
    return float(np.sum(1 / np.sqrt(k * (n - k))))


def xi_upper(n: ArrayLike) -> Broadcast:
    """xi(n) <= exp(1/(12n)) sqrt(pi n / 2) + 2, for n >= 2. Source: Maurer (2004), (5)."""
    n = check_count(n, least=2)
    return unwrap(round_up(np.exp(1 / (12 * n)) * np.sqrt(np.pi * n / 2) + 2))


def xi_lower(n: ArrayLike) -> Broadcast:
    """xi(n) >= exp(-1/6) sqrt(n / (2 pi)) c_n + 2, for n >= 2. Source: Maurer (2004), (6)."""
    n = check_count(n, least=2)
    return unwrap(round_down(np.exp(-1 / 6) * np.sqrt(n / (2 * np.pi)) * c_n(n) + 2))


def maurer_budget(kl_div: Floats, n: Floats, delta: Floats) -> Floats:
    """(KL + ln(2 sqrt(n) / delta)) / n, rounded up."""
    return round_up(complexity(kl_div, 2 * np.sqrt(n), delta) / n)


def old_budget(kl_div: Floats, n: Floats, delta: Floats) -> Floats:
    """(KL + ln(2n / delta)) / (n - 1), rounded up."""
    return round_up(complexity(kl_div, 2 * n, delta) / (n - 1))


def xi_budget(kl_div: Floats, n: Floats, delta: Floats, parts: int = 1) -> Floats:
    """(KL + ln(parts xi(n) / delta)) / n, rounded up, for one of ``parts`` equal shares."""
    return round_up(complexity(kl_div, parts * xi(n), delta) / n)


def pac_bayes_kl(risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """The PAC-Bayes-kl bound: the largest L with kl(risk, L) <= (KL + ln(2 sqrt(n)/delta)) / n.

    It holds under the conditions in `pacbayes.bounds`, for n >= 1: the paper asks for n >= 8, but
    xi(n) <= 2 sqrt(n) for smaller n too. Source: Maurer (2004), (4) and Theorem 5, which is
    Tolstikhin and Seldin (2013), (1).

    >>> round(pac_bayes_kl(risk=0.1, kl_div=5, n=1000, delta=0.05), 9)
    0.153109628
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    return kl_inverse_upper(risk, maurer_budget(kl_div, n, delta))


def pac_bayes_kl_xi(
    risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """`pac_bayes_kl` with the exact constant: kl(risk, L) <= (KL + ln(xi(n)/delta)) / n.

    It holds under the conditions in `pacbayes.bounds`. Source: the proof of Theorem 5 in
    Maurer (2004), before xi(n) is relaxed to 2 sqrt(n).
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    return kl_inverse_upper(risk, xi_budget(kl_div, n, delta))


def pac_bayes_kl_old(
    risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """The bound that Maurer improved on: kl(risk, L) <= (KL + ln(2n/delta)) / (n - 1).

    It holds under the conditions in `pacbayes.bounds`, for n >= 2. Source: Maurer (2004), (3).
    """
    risk, kl_div, n, delta = checked(2, risk=risk, kl_div=kl_div, n=n, delta=delta)
    return kl_inverse_upper(risk, old_budget(kl_div, n, delta))


def mcallester(risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """L <= risk + sqrt(E / 2), with E = (KL + ln(2 sqrt(n)/delta)) / n.

    It holds under the conditions in `pacbayes.bounds`. Source: Tolstikhin and Seldin (2013), (2).
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    return capped_up(risk + np.sqrt(maurer_budget(kl_div, n, delta) / 2))


def kl_relaxed(risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """L <= risk + sqrt(2 risk E) + 2 E, with E = (KL + ln(2 sqrt(n)/delta)) / n.

    It holds under the conditions in `pacbayes.bounds`. Source: Tolstikhin and Seldin (2013), (3).
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    budget = maurer_budget(kl_div, n, delta)
    return capped_up(risk + np.sqrt(2 * risk * budget) + 2 * budget)


# Bounds that are linear in the empirical loss and KL once their parameter is fixed.

CATONI_GRID = Grid(top=4.0, ratio=1.5, reach=8.0)


def pac_bayes_lambda(
    risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """The PAC-Bayes-lambda bound at its best parameter: L <= risk + E + sqrt(E (E + 2 risk)).

    That is the minimum over t in (0, 2) of risk / (1 - t/2) + E / (t (1 - t/2)), with
    E = (KL + ln(2 sqrt(n)/delta)) / n. It holds for all t at once under the conditions in
    `pacbayes.bounds`, as it relaxes `pac_bayes_kl`. Source: Thiemann, Igel, Wintenberger and
    Seldin (2017).
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    budget = maurer_budget(kl_div, n, delta)
    return capped_up(risk + budget + np.sqrt(budget) * np.sqrt(budget + 2 * risk))


def catoni(
    risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike, c: ArrayLike | None = None
) -> Broadcast:
    """Catoni's bound: L <= (1 - exp(-c risk - (KL + ln(1/delta)) / n)) / (1 - exp(-c)).

    Pass ``c`` for the published bound, at one constant c > 0 that was fixed before the data were
    seen. Without it the result is the minimum over the grid 4, 4/1.5, ... down to
    sqrt(8 ln(1/delta) / n), and delta is divided by the grid's size. Both hold under the conditions
    in `pacbayes.bounds`. Source: Catoni (2007).

    >>> round(catoni(risk=0.1, kl_div=5, n=1000, delta=0.05, c=0.4), 6)
    0.142144
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    if c is not None:
        c = check_above(c, "c", 0.0)
        check_shapes(risk=risk, kl_div=kl_div, n=n, delta=delta, c=c)
        return capped_up(catoni_at(c, risk, complexity(kl_div, 1.0, delta) / n))
    size = CATONI_GRID.size(n, delta)
    rate = complexity(kl_div, size, delta) / n
    return capped_up(CATONI_GRID.minimum(lambda value: catoni_at(value, risk, rate), size)[0])


def catoni_at(c: Floats | float, risk: Floats, rate: Floats) -> Floats:
    """Catoni's formula, where ``rate`` is the complexity divided by n."""
    result: Floats = np.expm1(-c * risk - rate) / np.expm1(-c)
    return result


# Bounds on the error rate R of a weighted majority vote, with ties counted as errors.
#
# ``risk`` is the posterior mean of the voters' error rates, and ``tandem`` that of the rate at
# which two independently drawn voters both err. Each voter is scored on ``n`` or more rows that it
# has not seen, and each pair on ``overlap`` or more. The sources use 2 sqrt(n) where these use
# Maurer's exact xi(n). Larger sets do no harm, by Jensen's inequality and because ln(xi(n)) / n
# falls with n.


def vote_first_order(
    risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """R <= 2 up(risk, (KL + ln(xi(n)/delta)) / n) for a weighted vote, with up the kl inverse.

    It holds under the conditions in `pacbayes.bounds`, for the zero-one loss, where each voter
    is scored on at least n unseen rows. Source: Markov's inequality on `pac_bayes_kl_xi`.
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    return capped_up(2 * kl_inverse_upper(risk, xi_budget(kl_div, n, delta)))


def vote_tandem(
    tandem: ArrayLike, kl_div: ArrayLike, overlap: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """R <= 4 up(tandem, (2 KL + ln(xi(overlap)/delta)) / overlap) for a weighted vote.

    ``tandem`` is the rate at which two voters drawn from the posterior both err. It holds under
    the conditions in `pacbayes.bounds`, where each pair is scored on at least ``overlap`` rows
    that neither has seen. Source: Masegosa, Lorenzen, Igel and Seldin (2020).
    """
    tandem, kl_div, overlap, delta = checked(
        tandem=tandem, kl_div=kl_div, overlap=overlap, delta=delta
    )
    return capped_up(4 * kl_inverse_upper(tandem, xi_budget(2 * kl_div, overlap, delta)))


def vote_cantelli(
    risk: ArrayLike,
    tandem: ArrayLike,
    kl_div: ArrayLike,
    n: ArrayLike,
    overlap: ArrayLike,
    delta: ArrayLike,
) -> Broadcast:
    """R <= min over m < 1/2 of (U - 2 m G + m^2) / (1/2 - m)^2 for a weighted vote.

    U bounds the tandem rate from above. G bounds the voters' mean error from below if m >= 0 and
    from above otherwise. Each takes delta/2, and the kl inequality gives both sides of G at once.
    The conditions are those of `vote_first_order` and `vote_tandem`. Source: Wu, Masegosa,
    Lorenzen, Igel and Seldin (2021).
    """
    risk, tandem, kl_div, n, overlap, delta = checked(
        risk=risk, tandem=tandem, kl_div=kl_div, n=n, overlap=overlap, delta=delta
    )
    joint = kl_inverse_upper(tandem, xi_budget(2 * kl_div, overlap, delta, parts=2))
    budget = xi_budget(kl_div, n, delta, parts=2)
    right = _chebyshev(joint, kl_inverse_lower(risk, budget), 0.0, 0.499)
    left = _chebyshev(joint, kl_inverse_upper(risk, budget), -1e6, 0.0)
    return capped_up(np.maximum(np.minimum(right, left), 0.0))


def _chebyshev(joint: Floats, mean: Floats, low: float, high: float) -> Floats:
    """The bound at the best m in [low, high]."""
    m = np.clip((mean / 2 - joint) / np.maximum(0.5 - mean, 1e-12), low, high)
    slack = SLACK * (joint + m**2)
    return np.asarray((joint - 2 * m * mean + m**2 + slack) / (0.5 - m) ** 2)


# Y.-S. Wu, Y. Zhang, B.-E. Chérief-Abdellatif and Y. Seldin, Recursive PAC-Bayes (2024).


def recursive_step(
    previous: float, gamma: float, rates: Sequence[float], kl_div: float, n: int, delta: float
) -> float:
    """The bound B_t on posterior t's zero-one risk, from the bound B_(t-1) on the one before.

    With h from posterior t and h' from the one before, f = err(h) - gamma err(h') takes the
    values b_0..b_3 = -gamma, 0, 1 - gamma, 1. ``rates`` bound the frequencies of f >= b_1, b_2, b_3
    on n rows from above. With up the kl inverse,

        B_t = gamma B_(t-1) - gamma + sum_j (b_j - b_(j-1)) up(r_j, (KL + ln(3 xi(n)/delta)) / n).

    It fails with probability at most delta beyond that of B_(t-1), if the n rows are i.i.d., and
    neither gamma in (0, 1) nor the earlier posterior has seen them. KL is taken from that earlier
    posterior. Source: Wu et al. (2024), with Maurer's exact xi(n) for 2 sqrt(n).
    """
    observed, divergence, rows, risked = checked(rates=rates, kl_div=kl_div, n=n, delta=delta)
    true_rates = kl_inverse_upper(observed, xi_budget(divergence, rows, risked, parts=3))
    steps = np.array([gamma, 1 - gamma, gamma])
    return min(max(gamma * previous - gamma + float(steps @ true_rates) + SLACK, 0.0), 1.0)
