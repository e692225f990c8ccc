"""Testing a bound of your own, or one of `pacbayes.bounds`, on laws that are hard for bounds.

Each law has few values, so every possible sample is listed, and the results are exact.

>>> def normal(risk, sample_variance, n, delta):
...     return risk + 1.645 * np.sqrt(sample_variance / n)
>>> round(coverage(normal, SPIKES, n=50).miss_rate, 2)
0.36
"""

from __future__ import annotations  # So that `help` shows short names for the types.

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import multinomial

from pacbayes._errors import InputError
from pacbayes._numerics import Floats, Ints, checks

__all__ = ["LAWS", "SPIKES", "Coverage", "Law", "bernoulli", "coverage"]

_MOST_CELLS = 10**7  # Samples times values.
_ROUNDING = 1e-12  # A law's mean is a sum of floats.


@dataclass(frozen=True, eq=False)
class Law:
    """A law of a loss in [0, 1]: its ``values``, and the ``chances`` of each."""

    name: str
    values: Floats
    chances: Floats

    @classmethod
    def of(cls, name: str, chances: Mapping[float, float]) -> Law:
        """The law with these chances by value, such as ``{0: 0.9, 1: 0.1}``."""
        values = checks.check_between(list(chances), "a loss")
        weights = checks.check_weights(list(chances.values()), "the chances", len(values))
        return cls(name, values, weights)

    @property
    def mean(self) -> float:
        """The true risk."""
        return float(self.chances @ self.values)

    @property
    def variance(self) -> float:
        """The true variance of the loss."""
        return float(self.chances @ (self.values - self.mean) ** 2)

    @property
    def is_binary(self) -> bool:
        """Whether the loss is 0 or 1."""
        return set(self.values) == {0, 1}

    def draw(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
        """Independent losses, for a simulation of your own."""
        return np.asarray(rng.choice(self.values, shape, p=self.chances))

    def every_sample(self, n: int) -> tuple[Ints, Floats]:
        """The counts of each value in every possible sample of n, and each sample's chance."""
        slots = n + len(self.values) - 1
        if math.comb(slots, n) * len(self.values) > _MOST_CELLS:
            raise InputError(f"There are too many samples of {n:,} to list. Take a smaller n.")
        bars = np.array([(-1, *cut, slots) for cut in combinations(range(slots), slots - n)])
        counts = np.diff(bars) - 1
        return counts, multinomial.pmf(counts, n, self.chances)

    def statistics(self, counts: Ints) -> dict[str, Any]:
        """Each sample's statistics, by their names in `pacbayes.bounds`."""
        n = counts.sum(axis=-1)
        risk, squares = counts @ self.values / n, counts @ self.values**2 / n
        return {
            "risk": risk,
            "errors": counts @ self.values,
            "second_moment": squares,
            "sample_variance": np.maximum(squares - risk**2, 0) * n / (n - 1),
            "shortfall": counts @ np.maximum(0.5 - self.values, 0) / n,
            "variance": self.variance,
            "n": n,
        }

    def apply(self, bound: Callable[..., Any], counts: Ints, **given: Any) -> Floats:
        """The bound on each sample. It gets those of the statistics and ``given`` that it names."""
        wanted = inspect.signature(getattr(bound, "pyfunc", bound)).parameters  # Inside vectorize.
        known = self.statistics(counts) | given
        required = {name for name, each in wanted.items() if each.default is each.empty}
        if unknown := sorted(required - {"losses", *known}):
            raise InputError(
                f"The bound takes {unknown[0]!r}. Give that a default, or name it one of: losses, "
                f"{', '.join(known)}."
            )
        taken = {name: value for name, value in known.items() if name in wanted}
        if "losses" not in wanted:
            return np.broadcast_to(checks.as_floats(bound(**taken), "the bound"), len(counts))
        each = np.vectorize(
            lambda index, **row: bound(losses=self.values.repeat(counts[index]), **row), "d"
        )
        return np.asarray(each(np.arange(len(counts)), **taken))


def bernoulli(p: float) -> Law:
    """The zero-one loss with the error rate p."""
    return Law.of(f"Bernoulli({p:g})", {0: 1 - p, 1: p})


SPIKES = Law.of("rare spikes", {0.01: 0.49, 0.03: 0.49, 1: 0.02})
LAWS = (
    bernoulli(0.03),
    bernoulli(0.3),
    bernoulli(0.9),
    SPIKES,
    Law.of("two-point", {0.2: 0.7, 0.7: 0.3}),
    Law.of("low variance", {0.49: 0.5, 0.51: 0.5}),
    Law.of("three-point", {0: 0.5, 0.4: 0.3, 1: 0.2}),
)


class Coverage(NamedTuple):
    """How often a bound is false, and by how much it exceeds the true risk on average."""

    miss_rate: float
    margin: float


def coverage(
    bound: Callable[..., Any], law: Law, *, n: int, kl_div: float = 0.0, delta: float = 0.05
) -> Coverage:
    """The exact chance that an upper bound on the risk is false. It must be at most delta.

    There are exp(kl_div) hypotheses, rounded down, with independent losses from the law on each of
    n rows. The prior is uniform, and the posterior sits on the hypothesis with the least bound. So
    a PAC-Bayes bound that pays too little for its KL is caught. With ``kl_div=0`` there is one
    fixed hypothesis. The margin is that of one fixed hypothesis, which pays the same KL.

    To pass is evidence, and no proof: a bound can fail on another law, or for a posterior that is
    spread over many hypotheses.

    Parameters
    ----------
    bound : function
        It gets its arguments by name, from ``risk``, ``sample_variance``, ``second_moment``,
        ``shortfall``, ``errors``, the true ``variance``, ``n``, ``kl_div`` and ``delta``. It is
        called once, with an array entry for each sample; wrap a function of plain numbers in
        ``numpy.vectorize``. A bound that takes ``losses`` is called for each sample instead. It
        must ignore their order, as equal values come together.
    law : Law
        One of `LAWS`, or one of your own from `Law.of`.

    Examples
    --------
    >>> from pacbayes import bounds
    >>> round(coverage(bounds.catoni, LAWS[1], n=200, kl_div=5).miss_rate, 4)
    0.0005
    >>> round(coverage(bounds.chernoff_kl, LAWS[1], n=200, kl_div=5).miss_rate, 2)
    0.65
    """
    kl_div, delta = float(checks.check_between(kl_div, "kl_div", 0, 500)), checks.check_delta(delta)
    counts, chances = law.every_sample(int(checks.check_count(n, least=2)))
    values = law.apply(bound, counts, kl_div=kl_div, delta=delta)
    alone = float(chances @ ~(values >= law.mean - _ROUNDING))  # So NaN misses.
    hypotheses = math.floor(math.exp(kl_div) * (1 + _ROUNDING))
    missed = 0.0 - math.expm1(hypotheses * math.log1p(-alone)) if alone < 1 else 1.0
    return Coverage(missed, float(chances @ values) - law.mean)
