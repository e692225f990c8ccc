"""What the PAC-Bayes bounds share: checks of their arguments, and grids of a free parameter."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from pacbayes._errors import InputError
from pacbayes._numerics import Floats, checks

_CHECKS: dict[str, Callable[[ArrayLike, str], Floats]] = {
    "kl_div": checks.check_non_negative,
    "delta": lambda value, _: checks.check_deltas(value),
    "variance": partial(checks.check_between, high=0.25),
    # The unbiased sample variance of two losses, 0 and 1, is 1/2.
    "sample_variance": partial(checks.check_between, high=0.5),
    "pivot": checks.check_inside_unit,
    "overlap": checks.check_count,
    "errors": checks.check_non_negative,
    "c": partial(checks.check_above, low=1.0),
    "c1": partial(checks.check_above, low=1.0),
    "c2": partial(checks.check_above, low=1.0),
}


def checked(least_n: int = 1, /, **arguments: ArrayLike) -> tuple[Floats, ...]:
    """The arguments as float64 arrays, in the order given. Any other name is a rate in [0, 1]."""
    rules = dict(_CHECKS)
    rules["n"] = partial(checks.check_count, least=least_n)
    arrays = {
        name: rules.get(name, checks.check_between)(value, name)
        for name, value in arguments.items()
    }
    checks.check_shapes(**arrays)
    return tuple(arrays.values())


def checked_sample(losses: ArrayLike, counts: ArrayLike | None) -> tuple[Floats, Floats]:
    """The distinct losses in rising order, and how often each occurs."""
    values = checks.check_between(losses, "losses")
    if values.ndim != 1 or not values.size:
        raise InputError(f"losses must be a list of one number or more, got shape {values.shape}.")
    weights = np.ones(values.size) if counts is None else checks.check_count(counts, "counts")
    if weights.shape != values.shape:
        raise InputError(f"counts must have the shape of losses, got {weights.shape}.")
    distinct, index = np.unique(values, return_inverse=True)
    return distinct, np.bincount(index, weights).astype(np.float64)


def complexity(kl_div: Floats | float, factor: Floats | float, delta: Floats) -> Floats:
    """kl_div + ln(factor / delta) for a factor of 1 or more, with no overflow at any delta."""
    # Every bound is trivial long before 1e290, and the cap keeps inf * 0 out of the formulas.
    result: Floats = np.minimum(kl_div, 1e290) + np.log(factor) - np.log(delta)
    return result


@dataclass(frozen=True)
class Grid:
    """The values top, top/ratio, ..., down to about sqrt(reach * ln(1/delta) / n).

    They depend on n and delta only, so a union bound over them is valid.
    """

    top: float
    ratio: float
    reach: float

    def size(self, n: Floats, delta: Floats) -> Floats:
        """How many values the union bound pays for."""
        bottom = np.sqrt(self.reach * np.maximum(-np.log(delta), 1.0) / n)
        steps: Floats = np.floor(np.log(self.top / bottom) / np.log(self.ratio))
        return np.maximum(steps + 1, 1.0)

    def minimum(self, bound: Callable[[float], Floats], size: Floats) -> tuple[Floats, Floats]:
        """The least of ``bound`` over the first ``size`` values, and the value that gives it."""
        least = np.asarray(bound(self.top))
        best = np.full_like(least, self.top)
        for index in range(1, int(size.max(initial=1))):
            value = self.top / self.ratio**index
            candidate = bound(value)
            better = (index < size) & (candidate < least)
            least, best = np.where(better, candidate, least), np.where(better, value, best)
        return least, best
