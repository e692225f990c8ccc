"""Laws of a loss in [0, 1], on finitely many values, so that every truth is a finite sum."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.stats import beta, multinomial

from pacbayes._numerics import Floats, Ints

UNIT = (0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Law:
    name: str
    values: Floats
    chances: Floats

    @classmethod
    def of(cls, name: str, chances: dict[float, float]) -> "Law":
        return cls(name, np.array(list(chances), dtype=float), np.array(list(chances.values())))

    @property
    def mean(self) -> float:
        return float(self.chances @ self.values)

    @property
    def variance(self) -> float:
        return float(self.chances @ (self.values - self.mean) ** 2)

    @property
    def is_binary(self) -> bool:
        return set(self.values) == {0, 1}

    def draw(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Floats:
        return np.asarray(rng.choice(self.values, shape, p=self.chances))

    def every_sample(self, n: int) -> tuple[Ints, Floats]:
        """The counts of each value in every possible sample of n, and each sample's chance."""
        slots = n + len(self.values) - 1
        bars = np.array([(-1, *cut, slots) for cut in combinations(range(slots), slots - n)])
        counts = np.diff(bars) - 1
        return counts, multinomial.pmf(counts, n, self.chances)


def bernoulli(p: float) -> Law:
    return Law.of(f"Bernoulli({p:g})", {0: 1 - p, 1: p})


_POINTS = np.linspace(0.0, 1.0, 201)
_DENSITY = beta.pdf(_POINTS, 2, 18)

SPIKES = Law.of("rare spikes", {0.01: 0.49, 0.03: 0.49, 1: 0.02})
# Few enough values to enumerate every sample.
SMALL_LAWS = (
    bernoulli(0.03),
    bernoulli(0.3),
    bernoulli(0.9),
    SPIKES,
    Law.of("two-point", {0.2: 0.7, 0.7: 0.3}),
    Law.of("low variance", {0.49: 0.5, 0.51: 0.5}),
    Law.of("three-point", {0: 0.5, 0.4: 0.3, 1: 0.2}),
)
LAWS = (*SMALL_LAWS, Law("Beta(2, 18)", _POINTS, _DENSITY / _DENSITY.sum()))
