"""Outward rounding, of floats, of printed digits and of roots.

A sum or product of non-negative terms has a relative error of at most one unit roundoff (2^-53)
for each operation, and a few for each call of exp or log. `SLACK` is 64 unit roundoffs, which
covers every such formula in the package. Code that subtracts adds `SLACK` times the size of the
terms, not of the result.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Self, TypeVar

import numpy as np

from pacbayes._numerics import Broadcast, Floats, unwrap

SLACK = 2.0**-47

# The relative error that is allowed to SciPy's incomplete beta and gamma functions, wherever one
# of them decides a bound. The greatest that has been seen is 5e-10.
TAIL_MARGIN = ContextVar("TAIL_MARGIN", default=1e-8)

_TOLERANCE = 2.0**-42  # Of a root, relative to its size.
_MAX_STEPS = 200

_Value = TypeVar("_Value", float, Floats)


@contextmanager
def tail_margin(margin: float) -> Iterator[None]:
    """Take bounds with another `TAIL_MARGIN`, in this thread and within this block."""
    token = TAIL_MARGIN.set(margin)
    try:
        yield
    finally:
        TAIL_MARGIN.reset(token)


def round_up(value: _Value) -> _Value:
    """Raise a non-negative result past the rounding error of the formula that gave it."""
    return value * (1 + SLACK)


def round_down(value: _Value) -> _Value:
    """Lower a non-negative result past the rounding error of the formula that gave it."""
    return value * (1 - SLACK)


def capped_up(value: Floats, cap: float = 1.0) -> Broadcast:
    """The last step of an upper bound: round up, cap at the trivial bound, unwrap a scalar."""
    return unwrap(np.minimum(round_up(value), cap))


def float_above(exact: Fraction) -> float:
    """The least float that is not below ``exact``."""
    nearest = float(exact)
    return nearest if nearest >= exact else math.nextafter(nearest, math.inf)


def float_below(exact: Fraction) -> float:
    """The greatest float that is not above ``exact``."""
    return 0.0 - float_above(-exact)


class Counting(float):
    """A bound that is a count over a size, rounded up. ``exact`` is the fraction itself.

    In a user's units it is the float nearest to that, so that 400 of 500 meet a limit of 0.8.
    """

    exact: Fraction

    @classmethod
    def of(cls, count: int, size: int) -> Self:
        bound = cls(float_above(Fraction(count, size)))
        bound.exact = Fraction(count, size)
        return bound


def root_up(value: float) -> float:
    """The least float whose square is not below ``value``."""
    root = math.sqrt(value)
    return root if Fraction(root) ** 2 >= value else math.nextafter(root, math.inf)


def digits_up(value: float, significant: int = 4) -> str:
    """``value`` in decimal digits that, read as a float, are not below it."""
    return _digits(value, significant, ROUND_CEILING)


def digits_down(value: float, significant: int = 4) -> str:
    """``value`` in decimal digits that, read as a float, are not above it."""
    return _digits(value, significant, ROUND_FLOOR)


def _digits(value: float, significant: int, rounding: str) -> str:
    context = Context(prec=significant, rounding=rounding)
    rounded = context.normalize(Decimal(repr(float(value) + 0.0)))
    return format(rounded, "f" if -7 < rounded.adjusted() < 15 else "e")


def least_accepted(excess: Callable[[float], float], guess: float, step: float) -> float:
    """Nearly the least s in [0, 1] with ``excess(s) <= 0``, for a decreasing function.

    The result is 1 or a point at which ``excess`` was evaluated and found not positive, so noise
    in the function and an early stop can only raise it. ``step`` is the scale of the first search
    around ``guess``. The bracket is then narrowed by the Illinois rule.
    """
    low, high = 0.0, 1.0
    at_low = at_high = None
    s, moved = min(max(guess, step / 4), 1 - min(step, 0.5) / 4), 0
    for _ in range(_MAX_STEPS):
        if not low < s < high:
            s = (low + high) / 2
        value = excess(s)
        if value <= 0:
            if moved < 0 and at_low is not None:
                at_low /= 2
            high, at_high, moved = s, value, -1
        else:
            if moved > 0 and at_high is not None:
                at_high /= 2
            low, at_low, moved = s, value, 1
        if high - low <= _TOLERANCE * high:
            break
        if at_low is None or at_high is None:
            s, step = s + moved * step, 2 * step
        else:
            s = low + (high - low) * at_low / (at_low - at_high)
            s = min(max(s, low + _TOLERANCE * high / 2), high * (1 - _TOLERANCE / 2))
    return high
