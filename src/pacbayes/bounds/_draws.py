"""The bound for a posterior that is known only through draws from it, and their share of delta."""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._numerics import Broadcast
from pacbayes._numerics.kl import kl_inverse_upper
from pacbayes._numerics.rounding import capped_up, round_up
from pacbayes.bounds._arguments import checked
from pacbayes.bounds._betting import regret_budget


def centred_betting(
    risk: ArrayLike, sample_variance: ArrayLike, kl_div: ArrayLike, n: ArrayLike, delta: ArrayLike
) -> Broadcast:
    """The coin-betting bound around each hypothesis's own mean, or `anytime_kl` if that is less.

    With v = sample_variance (n - 1) / n, up the kl inverse and C as in `anytime_kl`::

        L <= risk - v + (1 + v) up(v / (1 + v), C / n)

    Unlike `coin_betting`, it never falls as the risk or the variance rises. So upper bounds on the
    two, such as Monte Carlo gives, may take their place.

    It holds under the conditions in `pacbayes.bounds`, for all n >= 2 at once. Source: Jang, Jun,
    Kuzborskij and Orabona (2023); the reduction to the variance is in docs/proofs.md.

    >>> round(centred_betting(0.1, sample_variance=0.005, kl_div=18, n=5000, delta=0.05), 4)
    0.1109
    """
    risk, sample_variance, kl_div, n, delta = checked(
        2, risk=risk, sample_variance=sample_variance, kl_div=kl_div, n=n, delta=delta
    )
    budget, variance = regret_budget(kl_div, n, delta), round_up(sample_variance * (n - 1) / n)
    top = kl_inverse_upper(round_up(variance / (1 + variance)), budget)
    centred = risk + (round_up((1 + variance) * top) - variance)
    return capped_up(np.minimum(centred, kl_inverse_upper(risk, budget)))


def share_of_draws(n: int, draws: int) -> Fraction:
    """The part of delta for Monte Carlo error, when each of ``draws`` is scored on all n rows.

    A sum of two margins is least when each has delta in proportion to what one more nat would add
    to it. That is about 1 / draws for the draws, and 1/n + 1 / (32 sqrt(n)) for the rows, at an
    ordinary variance and KL. Any share is valid, as long as it does not depend on the losses.
    """
    return 1 / (1 + Fraction(draws, n) + Fraction(draws, 32 * math.isqrt(n)))
