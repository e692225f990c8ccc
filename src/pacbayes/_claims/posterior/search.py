"""Finding the finite posterior, or the bet, that minimises a bound. It is certified afresh."""

from collections.abc import Callable, Mapping

import numpy as np

from pacbayes._numerics import Floats
from pacbayes._numerics.rounding import SLACK
from pacbayes._results import Wager
from pacbayes._results.budget import take
from pacbayes._results.evidence.posterior import INEQUALITIES, METHODS, evaluate
from pacbayes.bounds._betting import regret_budget
from pacbayes.posteriors._moments import finite_kl, gibbs

_ZOOMS = 12
_VALUES_AT_A_TIME = 2**20


def best_posterior(
    method: str, columns: Mapping[str, Floats], prior: Floats, n: int, delta: float
) -> Floats:
    """The posterior with the least bound by a resolved method, given each column's statistics."""
    found = [
        _minimise(name, columns, prior, n, take(name, delta, fraction).each)
        for name, fraction in METHODS[method].items()
    ]
    return min(found, key=lambda pair: pair[0])[1]


def _minimise(
    inequality: str, columns: Mapping[str, Floats], prior: Floats, n: int, delta: float
) -> tuple[float, Floats]:
    """The least value of one bound, and the posterior that gives it.

    The bound sees a posterior through its risk, one second statistic at most, and KL. Given the
    first two, KL is least for weights prior * exp(-beta (risk + kappa second)), so a search over
    beta and kappa is a search over all posteriors. The bound is not convex in them, so a scan of
    the whole plane comes first.
    """
    second = INEQUALITIES[inequality].statistic
    names = ["risk", *filter(None, [second])]
    statistics = np.array([columns[name] for name in names])
    centred = statistics - statistics.min(axis=1, keepdims=True)

    def family(points: Floats) -> tuple[Floats, Floats]:
        slopes = np.column_stack([np.ones(len(points)), 0.05 * np.sinh(points[:, 1])])
        return gibbs(prior, np.exp(points[:, :1]) * (slopes[:, : len(names)] @ centred))

    def values(points: Floats) -> Floats:
        found = []
        for part in np.array_split(points, 1 + len(points) * len(prior) // _VALUES_AT_A_TIME):
            weights, divergence = family(part)
            means = np.minimum(statistics @ weights.T, statistics.max(axis=1, keepdims=True))
            found.append(np.vstack([means, divergence]))
        named = dict(zip([*names, "kl_div"], np.hstack(found), strict=True))
        return np.asarray(evaluate(inequality, named, n, delta))

    tilts = np.arange(-6.0, 8.5, 0.5) if second else np.zeros(1)
    scan = _plane(np.arange(-3.0, np.log(n) + 10, 0.5), tilts)
    best = _zoom(values, scan[np.argmin(values(scan))], bool(second))[None]
    return float(values(best)[0]), family(best)[0][0]


def _zoom(values: Callable[[Floats], Floats], point: Floats, tilted: bool) -> Floats:
    steps = np.linspace(-1, 1, 7)
    offsets = _plane(steps, steps if tilted else np.zeros(1))
    for zoom in range(_ZOOMS):
        points = point + offsets / 2**zoom
        point = points[np.argmin(values(points))]
    return point


def _plane(first: Floats, second: Floats) -> Floats:
    return np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2)


_LEAST_WEALTH = 1e-9  # Left to the gambler after a loss of 1.
_WAGERED_AT_A_TIME = 2**16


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
        for part in np.array_split(used, min(1 + n * len(used) // _WAGERED_AT_A_TIME, len(used))):
            centres[part], gains[part] = _play(np.ascontiguousarray(losses[:, part].T), bet)
        weights = gibbs(prior, n * (bet * centres - gains))[0] if posterior is None else posterior
        centre = np.sum(weights * centres) + SLACK * np.sum(weights * np.abs(centres))
        wager = Wager(bet=bet, centre=float(centre), log_wealth=float(np.sum(weights * gains)))
        cost = fixed_cost + min(finite_kl(weights, prior), 1e100) / n
        return wager.centre + (cost - wager.log_wealth) / bet, weights, wager

    start = min(np.arange(-np.log(n), 9.0, 1.5), key=lambda log_bet: attempt(log_bet)[0])
    from scipy.optimize import minimize_scalar  # It loads slowly.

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
