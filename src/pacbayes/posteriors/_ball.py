"""The absolute loss of linear models drawn uniformly from a ball.

The setting is section 5 of Tolstikhin and Seldin (2013): rows x in the unit ball, targets in
[-1/2, 1/2], a uniform prior on the weights of norm at most 1/2, and a uniform posterior on a ball
of radius epsilon inside it. Every function here costs O(nd).
"""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pacbayes._errors import InputError
from pacbayes._numerics import Broadcast, Floats, unwrap
from pacbayes._numerics.checks import (
    as_floats,
    check_above,
    check_between,
    check_count,
    check_shapes,
)
from pacbayes._numerics.rounding import TAIL_MARGIN
from pacbayes.posteriors._moments import (
    SUM_SLACK,
    GibbsStatistics,
    RowLosses,
    Sizes,
    pool,
    row_weights,
)

PRIOR_RADIUS = 0.5
# Inputs scaled to a limit may pass it by rounding.
_ROUNDING = 1 + 1e-14


def ball_density(t: ArrayLike, half_width: ArrayLike, d: ArrayLike) -> Broadcast:
    """The density at t of <w, x>, for w uniform on a ball about 0 in d dimensions.

    ``half_width`` is the ball's radius times |x|. The law has mean 0 and variance
    ``half_width**2 / (d + 2)``. This is Lemma 3 of Tolstikhin and Seldin (2013).

    Examples:
        >>> round(ball_density(0.0, half_width=1.0, d=3), 12)
        0.75
    """
    width, d = check_above(half_width, "half_width", 0), check_count(d, "d")
    t = check_between(t, "t", -math.inf, math.inf)
    check_shapes(t=t, half_width=width, d=d)
    u = np.abs(t) / width
    inside = np.minimum(u, 1)
    shape = ((1 - inside) * (1 + inside)) ** ((d - 1) / 2)
    return unwrap((u <= 1) * shape / (width * special.beta(0.5, (d + 1) / 2)))


def ball_statistics(
    X: ArrayLike, y: ArrayLike, weights: ArrayLike, epsilon: float
) -> GibbsStatistics:
    """The exact Gibbs risk of the ball about ``weights``, with a close bound on its variance.

    This sharpens Theorem 7 of Tolstikhin and Seldin (2013) by integrating against `ball_density`.
    It needs |x| <= 1, |y| <= 1/2, ``|weights| + epsilon <= 1/2`` and at least two rows.
    """
    fit = BallFit.checked(X, y, weights)
    return fit.statistics(epsilon, np.ones(len(fit.residual), dtype=np.intp))


def ball_theorem6(
    X: ArrayLike, y: ArrayLike, weights: ArrayLike, *, as_printed: bool = False
) -> GibbsStatistics:
    """Theorem 6 of Tolstikhin and Seldin (2013): a ball so small that no residual changes sign.

    The radius is the least absolute residual, or the room left in the prior if that is less. No
    residual may be 0. Other conditions, and ``as_printed``, are as for `ball_theorem7`.
    """
    fit = BallFit.checked(X, y, weights)
    row = int(np.abs(fit.residual).argmin())
    if not fit.residual[row]:
        raise InputError(
            f"The residual at index {row} is 0, so Theorem 6 has no ball. Use ball_theorem7."
        )
    return fit.theorem7(min(abs(float(fit.residual[row])), fit.room), as_printed)


def ball_theorem7(
    X: ArrayLike, y: ArrayLike, weights: ArrayLike, epsilon: float, *, as_printed: bool = False
) -> GibbsStatistics:
    """Theorem 7 of Tolstikhin and Seldin (2013): upper bounds for a ball of any radius.

    It needs |x| <= 1, |y| <= 1/2, ``|weights| + epsilon <= 1/2`` and at least two rows.
    ``as_printed`` keeps two of the paper's slips, both on the safe side: a KL of
    d ln(2 / epsilon) for d ln(0.5 / epsilon), and a factor 1/4 on the covariances.
    """
    return BallFit.checked(X, y, weights).theorem7(epsilon, as_printed)


@dataclass(frozen=True)
class BallFit:
    """Rows and their residuals at a ball's centre, which lies ``room`` inside the prior."""

    X: Floats
    residual: Floats
    lengths: Floats
    room: float

    @classmethod
    def of(cls, X: Floats, y: Floats, weights: Floats) -> BallFit:
        """The fit of ``weights`` to rows that are known to meet the conditions."""
        lengths = np.sqrt(np.einsum("ij,ij->i", X, X))
        return cls(X, y - X @ weights, lengths, PRIOR_RADIUS - float(np.linalg.norm(weights)))

    @classmethod
    def checked(cls, X: ArrayLike, y: ArrayLike, weights: ArrayLike) -> BallFit:
        """The same, refusing input outside the paper's setting."""
        rows, targets, centre = as_floats(X, "X"), as_floats(y, "y"), as_floats(weights, "weights")
        if rows.ndim != 2 or (targets.shape, centre.shape) != (rows.shape[:1], rows.shape[1:]):
            raise InputError(
                f"X, y and weights have shapes {rows.shape}, {targets.shape} and {centre.shape}. "
                "They must be (n, d), (n,) and (d,)."
            )
        if len(rows) < 2 or not rows.size:
            raise InputError(f"X has shape {rows.shape}. It needs at least 2 rows and 1 column.")
        fit = cls.of(rows, targets, centre)
        for name, sizes, limit in (("X", fit.lengths, 1.0), ("y", np.abs(targets), 0.5)):
            if (outside := np.flatnonzero(~(sizes <= limit * _ROUNDING))).size:
                raise InputError(
                    f"|{name}[{outside[0]}]| is {sizes[outside[0]]}. Scale {name} so that it is "
                    f"at most {limit} in every row."
                )
        if not fit.room > 0:
            raise InputError(f"|weights| is {PRIOR_RADIUS - fit.room}. It must be below 0.5.")
        return fit

    def kl_div(self, epsilon: float) -> float:
        """The log ratio of the two balls' volumes."""
        if not (epsilon > 0 and epsilon <= self.room + (_ROUNDING - 1)):
            raise InputError(
                f"epsilon is {epsilon}. It must be positive, and at most 0.5 - |weights| = "
                f"{self.room:.6g} so that the posterior lies inside the prior."
            )
        return len(self.X.T) * (math.log(PRIOR_RADIUS) - math.log(epsilon) + SUM_SLACK)

    def statistics(self, epsilon: float, sizes: Sizes) -> GibbsStatistics:
        """Exact moments, for units of ``sizes`` consecutive rows.

        Of the variance that the rows share, only the part that is linear in the weights is
        counted. That is less than the whole (Bessel's inequality), so the result errs upward.
        """
        kl_div, d = self.kl_div(epsilon), self.X.shape[1]
        size, width, h = np.abs(self.residual), epsilon * self.lengths, (d + 1) / 2
        crossing = size < width
        u2 = (size[crossing] / width[crossing]) ** 2
        excess, slope = np.zeros_like(size), np.sign(self.residual)
        excess[crossing] = width[crossing] * np.exp(h * np.log1p(-u2)) / (h * special.beta(0.5, h))
        excess[crossing] -= size[crossing] * (1 - special.betainc(0.5, h, u2))
        slope[crossing] *= special.betainc(0.5, h + 1, u2)

        error = TAIL_MARGIN.get() * width + self._residual_error
        least = np.maximum(excess - error, 0)
        variance = width**2 / (d + 2) * (1 + SUM_SLACK) - least * (2 * size + least)
        pull = float(np.linalg.norm((slope * row_weights(sizes)) @ self.X))
        shared = epsilon**2 / (d + 2) * max(pull - 10 * TAIL_MARGIN.get(), 0) ** 2
        rows = RowLosses(size + excess, np.maximum(variance, 0), error)
        risk, sample_variance = pool(rows, sizes, shared)
        return GibbsStatistics(risk, sample_variance + 8 * self._residual_error, kl_div)

    def theorem7(self, epsilon: float, as_printed: bool) -> GibbsStatistics:
        """Theorem 7, whose double sum over the four cases of gamma factors into single sums."""
        (n, d), size = self.X.shape, np.abs(self.residual)
        kl_div = self.kl_div(epsilon) + as_printed * d * math.log(4)
        far = size >= epsilon
        n_near = n - int(far.sum())
        pull = (np.sign(self.residual) * far) @ self.X
        covariance = epsilon**2 * (
            float(pull @ pull) / (d + 2) / (4 if as_printed else 1)
            - 2 * n_near * float(self.lengths[far].sum()) / math.sqrt(d + 2)
            - n_near**2
        )
        squares = float(np.sum(size**2 + (epsilon * self.lengths) ** 2 / (d + 2)))
        variance = (squares - (float(size[far].sum()) ** 2 + covariance) / n) / (n - 1)
        slack = SUM_SLACK * squares / (n - 1) + 8 * self._residual_error
        risk = (float(size.mean()) + epsilon * n_near / n) * (1 + SUM_SLACK) + self._residual_error
        return GibbsStatistics(risk, max(variance, 0.0) + slack, kl_div)

    @property
    def _residual_error(self) -> float:
        """How far rounding can move a residual, all of whose terms sum to at most 1."""
        return (len(self.X.T) + 2) * float(np.finfo(np.float64).eps)
