"""Bounds from the wealth of a gambler who bets that the mean loss is below a value m.

Staking the fraction f in [0, 1] multiplies the wealth by 1 + f (m - x) / (1 - m) at a loss x. If
the true mean is at least m, that factor has a mean of at most 1, so the wealth, and any weighted
average of the wealths for several f, reaches 1/delta with probability at most delta: by Markov's
inequality at a fixed n, and by Ville's at all n at once. The wealth rises with m, and a product
ignores the order of its factors.
"""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics import Broadcast, Floats
from pacbayes._numerics.checks import check_delta
from pacbayes._numerics.kl import kl_inverse_upper
from pacbayes._numerics.rounding import SLACK, capped_up, least_accepted, round_up
from pacbayes.bounds._arguments import checked, checked_sample, complexity
from pacbayes.bounds._variance import check_second_moment

_RUNGS = np.arange(56.0)
_ROUNDOFF = 1e-11  # In nats.


def betting(losses: ArrayLike, delta: float, counts: ArrayLike | None = None) -> float:
    """An order-free betting bound: the least m at which the average wealth reaches 1/delta.

    The wealth prod_i (1 + f (m - x_i) / (1 - m)) is averaged over the stakes
    f = min(1, sqrt(2^j ln(1/delta) / n)) with weights in proportion to 1 / (1 + (j/11)^8), for
    j = 0 to 55. ``counts`` says how often each loss occurs.

    It holds for one fixed predictor and n i.i.d. losses in [0, 1], with n fixed beforehand.
    Source: Markov's inequality, for the wealth of Waudby-Smith and Ramdas (2024).
    """
    values, counts = checked_sample(losses, counts)
    delta = check_delta(delta)
    ladder = np.minimum(np.sqrt(2**_RUNGS * -math.log(delta) / counts.sum()), 1.0)
    stakes, rung = np.unique(ladder, return_inverse=True)
    weights = np.bincount(rung, 1 / (1 + (_RUNGS / 11) ** 8))
    return _least_refuted(values, counts, delta, stakes, weights / weights.sum())


def anytime_betting(losses: ArrayLike, delta: float, counts: ArrayLike | None = None) -> float:
    """`betting` with weights that do not depend on n, so that it holds for all n at once.

    The stake 2^(-j/2) has the weight 6 / ((j + 6) (j + 7)), for j = 0 to 55.

    It holds for one fixed predictor and i.i.d. losses in [0, 1], however often one looks and
    whenever one stops. Source: Ville's inequality, for the wealth of Waudby-Smith and Ramdas
    (2024).
    """
    stakes, weights = 2 ** (-_RUNGS / 2), 6 / ((_RUNGS + 6) * (_RUNGS + 7))
    return _least_refuted(*checked_sample(losses, counts), check_delta(delta), stakes, weights)


def _least_refuted(
    values: Floats, counts: Floats, delta: float, stakes: Floats, weights: Floats
) -> float:
    def lack_of_wealth(m: float) -> float:
        returns = np.maximum((m - values) / (1 - m), -1.0)
        with np.errstate(divide="ignore"):
            logs = [np.sum(counts * np.log1p(f * returns)) for f in stakes]
        wealth = float(np.logaddexp.reduce(logs + np.log(weights)))
        return _ROUNDOFF - math.log(delta) - max(wealth, -1e3)

    n = float(counts.sum())
    step = 1 / math.sqrt(n)
    root = least_accepted(lack_of_wealth, float(counts @ values) / n + step / 2, step / 2)
    return min(round_up(root), 1.0)


# K. Jang, K.-S. Jun, I. Kuzborskij and F. Orabona, Tighter PAC-Bayes Bounds Through
# Coin-Betting (2023). Every bound here holds for all n at once.

_EXACT_REGRETS = np.array([4**n / math.comb(2 * n, n) for n in range(64)])


def regret_budget(kl_div: Floats, n: Floats, delta: Floats) -> Floats:
    """(KL + ln(sqrt(pi) Gamma(n+1) / Gamma(n+1/2)) + ln(1/delta)) / n, rounded up."""
    # Stirling's series for the ratio alternates, and this cut leaves it above the true value.
    series = np.sqrt(np.pi * n) * np.exp(1 / (8 * n) - 1 / (192 * n**3) + 1 / (640 * n**5))
    exact = _EXACT_REGRETS[np.minimum(n, _EXACT_REGRETS.size - 1).astype(int)]
    return round_up(complexity(kl_div, np.where(n < _EXACT_REGRETS.size, exact, series), delta) / n)


def anytime_kl(risk: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike) -> Broadcast:
    """kl(risk, L) <= C / n, with C = KL + ln(sqrt(pi) Gamma(n+1)/Gamma(n+1/2)) + ln(1/delta).

    It holds under the conditions in `pacbayes.bounds`, for all n at once: one may look again as
    rows arrive. Source: Jang, Jun, Kuzborskij and Orabona (2023).
    """
    risk, kl_div, n, delta = checked(risk=risk, kl_div=kl_div, n=n, delta=delta)
    return kl_inverse_upper(risk, regret_budget(kl_div, n, delta))


def coin_betting(
    risk: ArrayLike, second_moment: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """The coin-betting bound, for the least favourable losses with the given two moments.

    Those losses take the values a and 1, with 1 - a = (1 - 2 risk + s) / (1 - risk) and s the
    posterior mean of the mean squared loss. Then L <= a + (1 - a) up((risk - a)/(1 - a), C / n),
    with up the kl inverse and C as in `anytime_kl`, which it never exceeds.

    It holds under the conditions in `pacbayes.bounds`, for all n at once. Source: Jang, Jun,
    Kuzborskij and Orabona (2023); the reduction to two moments is in docs/proofs.md.
    ``certify_posterior(method="coin-betting")`` uses every loss, and is tighter still.
    """
    risk, second_moment, kl_div, n, delta = checked(
        risk=risk, second_moment=second_moment, kl_div=kl_div, n=n, delta=delta
    )
    check_second_moment(risk, second_moment)
    # Any a at or below the exact one gives a valid bound, so a is rounded down.
    spread = np.maximum(second_moment - risk**2, 0.0) + SLACK / 8 * second_moment
    gap = np.minimum(round_up(spread / np.maximum(1 - risk, 2.0**-53)), risk)  # risk - a
    width = np.maximum(1 - risk + gap, 2.0**-53)  # 1 - a
    top = kl_inverse_upper(np.minimum(round_up(gap / width), 1), regret_budget(kl_div, n, delta))
    return capped_up(risk - gap + width * top)


def coin_betting_at(
    bet: float, centre: float, log_wealth: float, kl_div: float, n: int, delta: float
) -> float:
    """The coin-betting bound in its dual form: L <= centre + (C / n - log_wealth) / bet.

    Each hypothesis h has a centre c_h >= 1 - 1/bet. ``centre`` is the posterior mean of c_h, and
    ``log_wealth`` that of the mean over rows of ln(1 + bet (c_h - loss)). Any bet > 0 and any
    centres give a valid bound, also when chosen from the data, so an optimiser that stops early
    errs outward. The conditions and C are those of `anytime_kl`. Source: docs/proofs.md.
    """
    budget = float(regret_budget(*checked(kl_div=kl_div, n=n, delta=delta)))
    slack = SLACK * (abs(centre) + (budget + abs(log_wealth)) / bet)
    return min(max(centre + (budget - log_wealth) / bet + slack, 0.0), 1.0)


# Covers the rounding in a sum of ln(1 + bet (centre - loss)), relative to the stakes and the sum.
_STAGED_ROUNDOFF = 2.0**-40


def staged(rows: Floats, centres: Floats, bets: Floats, log_wealths: Floats, delta: float) -> float:
    """The bound for a sequence of models, each scored on a block of rows that it has not seen.

    It bounds sum(w_b mu_b) / sum(w_b), with w_b = rows_b bets_b, over the blocks b.
    mu_b is the true risk of the model scored on block b, and log_wealths_b is the block's sum of
    ln(1 + bet (centre - loss)). The bound is

        [ln(1/delta) + sum(w_b centres_b) - sum(log_wealths_b)] / sum(w_b).

    It holds for i.i.d. rows if each block's model, centre and bet >= 0 depend on earlier rows
    only, and 1 + bet (centre - loss) > 0 for every possible loss. The product of
    (1 + bet (centre - loss)) exp(-bet (centre - mu)) over the rows is then a supermartingale.
    Source: Ville's inequality.
    """
    stake = math.fsum(rows * bets)
    if stake == 0:
        return 1.0
    gains = math.fsum(log_wealths)
    slack = _STAGED_ROUNDOFF * (stake + float(np.abs(log_wealths).sum()) - math.log(delta))
    total = -math.log(delta) + math.fsum(rows * bets * centres) - gains + slack
    return min(max(total / stake, 0.0), 1.0)
