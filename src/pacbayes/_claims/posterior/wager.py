"""The bet and the centres that minimise the coin-betting bound for a loss matrix."""

import numpy as np
from scipy.optimize import minimize_scalar

from pacbayes._numerics.rounding import SLACK
from pacbayes._numerics.types import Floats
from pacbayes._results import Wager
from pacbayes.bounds._betting import regret_budget
from pacbayes.posteriors._moments import finite_kl, gibbs

_LEAST_WEALTH = 1e-9  # Left to the gambler after a loss of 1.
_VALUES_AT_A_TIME = 2**16


def best_wager(
    losses: Floats, posterior: Floats | None, prior: Floats, delta: float
) -> tuple[Floats, Wager]:
    """The posterior (the one given, or else the best) and its wager, for losses in [0, 1]."""
    n = len(losses)
    fixed_cost = float(regret_budget(np.zeros(()), np.asarray(float(n)), np.asarray(delta)))
    used = np.flatnonzero(prior if posterior is None else posterior)

    def attempt(log_bet: float) -> tuple[float, Floats, Wager]:
        bet = float(np.exp(log_bet))
        centres, gains = np.zeros((2, len(prior)))
        for part in np.array_split(used, min(1 + n * len(used) // _VALUES_AT_A_TIME, len(used))):
            centres[part], gains[part] = _play(np.ascontiguousarray(losses[:, part].T), bet)
        weights = gibbs(prior, n * (bet * centres - gains))[0] if posterior is None else posterior
        centre = np.sum(weights * centres) + SLACK * np.sum(weights * np.abs(centres))
        wager = Wager(bet=bet, centre=float(centre), log_wealth=float(np.sum(weights * gains)))
        cost = fixed_cost + min(finite_kl(weights, prior), 1e100) / n
        return wager.centre + (cost - wager.log_wealth) / bet, weights, wager

    start = min(np.arange(-np.log(n), 9.0, 1.5), key=lambda log_bet: attempt(log_bet)[0])
    best = minimize_scalar(
        lambda log_bet: attempt(log_bet)[0],
        bounds=(start - 1.5, start + 1.5),
        options={"xatol": 1e-4},
    )
    return attempt(best.x)[1:]


def _play(losses: Floats, bet: float) -> tuple[Floats, Floats]:
    """For each row of ``losses``, the best centre and the mean log-wealth, rounded down.

    At the best centre the wealth factors have a harmonic mean of 1. That mean is concave in the
    centre, so Newton's method climbs to it from the left.
    """
    centres = np.maximum(losses.mean(axis=1), 1 - (1 - _LEAST_WEALTH) / bet)
    for _ in range(30):
        inverse = 1 / (1 + bet * (centres[:, None] - losses))
        mean = inverse.mean(axis=1)
        step = np.maximum(mean * (mean - 1) / np.square(inverse).mean(axis=1), 0.0) / bet
        centres += step
        if mean.max() < 1 + 1e-5:
            break
    returns = bet * (centres[:, None] - losses)
    logs = np.log1p(returns)
    error = SLACK * (np.abs(logs) + (bet + np.abs(returns)) / (1 + returns)).mean(axis=1)
    return centres, logs.mean(axis=1) - error
