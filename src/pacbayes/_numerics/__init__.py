"""Array types for every layer; and beside them kl, outward rounding and checks of numbers."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Side: TypeAlias = Literal["upper", "lower"]  # Of a bound.

# What a broadcasting function returns: a float for scalar arguments, otherwise a float64 array.
# Overloads cannot say that for half a dozen arguments, and a union would burden every caller.
Broadcast: TypeAlias = Any


def unwrap(values: Floats) -> Broadcast:
    """A Python float for a zero-dimensional array, otherwise the array."""
    return float(values) if np.ndim(values) == 0 else values
