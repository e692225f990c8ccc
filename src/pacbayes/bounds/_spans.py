"""Arithmetic on numbers that are only known to lie in an interval, and on their expansions.

Anything undefined, such as 0 times infinity, becomes NaN and stays NaN, which callers read as
"nothing is known". Rounding errors are left to the margin that `_smooth` adds at its end.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Span:
    """An interval, or an array of them."""

    low: Any
    high: Any

    @property
    def middle(self) -> Any:
        return (self.low + self.high) / 2

    @property
    def radius(self) -> Any:
        return (self.high - self.low) / 2

    @property
    def size(self) -> Any:
        """The greatest absolute value."""
        return np.maximum(-self.low, self.high)

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __neg__(self) -> "Span":
        return Span(-self.high, -self.low)

    def __sub__(self, other: "Span") -> "Span":
        return self + -other

    def __mul__(self, other: "Span") -> "Span":
        ends = np.array([a * b for a in (self.low, self.high) for b in (other.low, other.high)])
        low = ends.min(axis=0)
        return Span(np.maximum(low, 0.0) if other is self else low, ends.max(axis=0))

    def inverse(self) -> "Span":
        """1 over a number that cannot be negative."""
        return Span(np.divide(1.0, self.high), 1 / (np.maximum(self.low, 0.0) + 0.0))

    def root(self) -> "Span":
        return Span(np.sqrt(np.maximum(self.low, 0.0)), np.sqrt(np.maximum(self.high, 0.0)))

    def within(self, low: Any, high: Any) -> "Span":
        """The part that also lies between these limits. A limit that is NaN is ignored."""
        return Span(np.fmax(self.low, low), np.fmin(self.high, high))

    def total(self) -> "Span":
        return Span(np.sum(self.low), np.sum(self.high))


def exactly(value: Any) -> Span:
    return Span(value, value)


@dataclass(frozen=True)
class Jet:
    """A function of some rates: what the sample shows, and how that differs from the ``truth``.

    With e the observed rates minus the true ones, and the ``slopes`` taken at the true rates,

        observed - truth  =  sum of slopes * e  +  rest.

    Rates come in numbered families, with one rate or one for each class. A jet may also hold a
    function for each class, of that class's rates alone; its `total` is an ordinary jet.
    """

    observed: Any
    truth: Span
    slopes: Mapping[int, Span] = field(default_factory=dict)
    rest: Span = Span(0.0, 0.0)

    @classmethod
    def flat(cls, observed: float, truth: Span) -> Self:
        """A number with no slopes, whose whole error is in the rest."""
        return cls(observed, truth, {}, exactly(observed) - truth)

    @property
    def error(self) -> Span:
        return exactly(self.observed) - self.truth

    def __add__(self, other: "Jet | float") -> "Jet":
        other = other if isinstance(other, Jet) else Jet(other, exactly(other))
        slopes = {**self.slopes, **other.slopes}
        for family in self.slopes.keys() & other.slopes.keys():
            slopes[family] = self.slopes[family] + other.slopes[family]
        truth, rest = self.truth + other.truth, self.rest + other.rest
        return Jet(self.observed + other.observed, truth, slopes, rest)

    def __neg__(self) -> "Jet":
        slopes = {family: -slope for family, slope in self.slopes.items()}
        return Jet(-self.observed, -self.truth, slopes, -self.rest)

    def __sub__(self, other: "Jet | float") -> "Jet":
        return self + -other

    def __rsub__(self, other: float) -> "Jet":
        return -self + other

    def __mul__(self, other: "Jet | float") -> "Jet":
        if not isinstance(other, Jet):
            return self.times(exactly(other)).of(self.observed * other, self.truth * exactly(other))
        error = self.error
        both = error * (error if other is self else other.error)
        product = self.times(other.truth) + other.times(self.truth)
        return product.of(self.observed * other.observed, self.truth * other.truth, both)

    def divided(self, other: "Jet", truth: Span | None = None) -> "Jet":
        """The quotient by a number that cannot be negative, whose ``truth`` may be known better."""
        inverse, observed = other.truth.inverse(), np.divide(self.observed, other.observed)
        truth = self.truth * inverse if truth is None else truth
        both = (truth - exactly(observed)) * other.error * inverse
        return (self - other.times(truth)).times(inverse).of(observed, truth, both)

    def root(self) -> "Jet":
        """The square root of a number that cannot be negative."""
        observed, truth = np.sqrt(np.maximum(self.observed, 0.0)), self.truth.root()
        error, slope = exactly(observed) - truth, (truth + truth).inverse()
        return self.times(slope).of(observed, truth, -(error * error) * slope)

    def total(self) -> "Jet":
        """The sum over the classes."""
        rest = self.rest + exactly(np.zeros_like(self.observed))
        return Jet(np.sum(self.observed), self.truth.total(), self.slopes, rest.total())

    def times(self, factor: Span) -> "Jet":
        """The error times a factor that depends on the truth alone. `of` says whose error it is."""
        slopes = {family: slope * factor for family, slope in self.slopes.items()}
        return Jet(0.0, exactly(0.0), slopes, self.rest * factor)

    def of(self, observed: Any, truth: Span, more: Span | None = None) -> "Jet":
        """The jet of a function whose error is this one's, and so much ``more``."""
        return Jet(observed, truth, self.slopes, self.rest if more is None else self.rest + more)
