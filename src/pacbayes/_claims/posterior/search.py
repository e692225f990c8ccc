"""Finding the finite posterior that minimises a bound. Whatever it finds is certified afresh."""

from collections.abc import Callable, Mapping

import numpy as np

from pacbayes._numerics.types import Floats
from pacbayes._results.budget import take
from pacbayes._results.evidence.posterior import INEQUALITIES, METHODS, evaluate
from pacbayes.posteriors._moments import gibbs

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
