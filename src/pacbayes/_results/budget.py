"""Delta as a budget: named shares that add up to at most the whole."""

from dataclasses import dataclass
from fractions import Fraction

from pacbayes._errors import InputError
from pacbayes._numerics.checks import check_count
from pacbayes._numerics.rounding import float_below


@dataclass(frozen=True)
class Share:
    """A part of delta, split evenly over the ``parts`` events of a union bound."""

    purpose: str
    delta: float
    parts: int = 1

    @property
    def each(self) -> float:
        """The failure probability allowed to one event."""
        each = float_below(Fraction(self.delta) / self.parts)
        if each == 0:
            raise InputError("delta is too small to be shared out. Choose a larger one.")
        return each


def take(purpose: str, delta: float, fraction: Fraction | int = 1, parts: int = 1) -> Share:
    """The given fraction of delta, rounded down."""
    check_count(parts, f"the number of events in '{purpose}'")
    return Share(purpose, float_below(Fraction(delta) * fraction), parts)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What evidence proves about a loss in [0, 1], and how delta was spent on it."""

    method: str
    bound: float
    empirical: float
    n: int
    shares: tuple[Share, ...]
