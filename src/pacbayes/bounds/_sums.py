"""A test of a ratio of two means, from a sum and a sum of squares alone.

It serves where the observations themselves are too many to store, since a bound must cover many
ways to score them: every sign for each bin of a calibration error, or every threshold on a walk.
"""

import math

import numpy as np
from scipy.special import ndtri

from pacbayes._numerics import Floats

_ROUNDOFF = 1e-11  # Of each observation's term in a sum.
_STAKES = np.tanh(np.geomspace(1e-7, 4.0, 1024))[:, None]
_CURVATURES = (-np.log1p(-_STAKES) - _STAKES) * (1 + 1e-7)


def shortfall(n: int, totals: Floats, squares: Floats, limit: float, delta: float) -> float:
    """By how many nats the sums fail to show that E[bad] / E[weight] is below ``limit``.

    ``totals`` adds up the n gaps bad - limit * weight, and ``squares`` their squares. Of several
    such pairs the worst counts. The result rises with both, so upper bounds on them will do.

    For n i.i.d. observations with 0 <= bad <= weight <= 1, whose ratio is ``limit`` or more, the
    result is 0 or less with a chance of at most delta. It is so only where `ratio_bound` is at
    most the limit too. Source: Vlassis and Thomas (2026), and docs/proofs.md.

    >>> [shortfall(100, np.array([total]), np.array([17.0]), 0.3, 0.05) <= 0 for total in (-7, -11)]
    [False, True]
    """
    if not 0 < limit < 1:
        return math.inf
    top, slack = 1 - limit, _ROUNDOFF * n
    wealth = -_STAKES * (totals + slack) / top - _CURVATURES * (squares + slack) / top**2
    exchange = np.log1p(_STAKES * limit / top) - np.log1p(-_STAKES)
    normal = float(ndtri(min(delta, 0.5))) ** 2 / 2
    needed = np.minimum(-math.log(delta), normal + exchange) + 1e-9
    return float((needed - wealth).min(axis=0).max())
