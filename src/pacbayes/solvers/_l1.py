"""L1 regression in a Euclidean ball: problem (10) of Tolstikhin and Seldin (2013)."""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg
from threadpoolctl import ThreadpoolController

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import as_floats, check_non_negative, require

_COLUMNS_FOR_THREADS = 200
_TOLERANCE = 1e-9
_EPS = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class L1Solution:
    """What `l1_in_ball` found.

    Attributes:
        weights: One weight for each column of X. Their norm is at most the radius.
        gap: A duality gap, in the units of y. No weights in the ball have a mean absolute
            residual that is smaller by more than this.
    """

    weights: Floats
    gap: float


@dataclass(frozen=True)
class Bracket:
    """A feasible point, its sum of absolute residuals, and a lower bound on the least such sum."""

    weights: Floats
    upper: float
    lower: float

    def closed(self, tolerance: float, y: Floats) -> bool:
        """Whether the gap is within a share of the objective, or of rounding in the targets."""
        return self.upper - self.lower <= tolerance * self.upper + 1e-13 * float(np.abs(y).sum())


def l1_in_ball(X: ArrayLike, y: ArrayLike, radius: float) -> L1Solution:
    """Minimise ``mean |y - X w|`` subject to ``|w|_2 <= radius``.

    This is problem (10) of Tolstikhin and Seldin (2013) together with its search for the penalty.
    There is no intercept. Columns may be constant, collinear or more than the rows; those that
    are collinear to within rounding count as collinear. The gap is about 1e-9 of the mean
    absolute residual. Time and memory are linear in the rows.

    Args:
        X: Features, rows by columns.
        y: One target for each row.
        radius: The largest norm allowed, which may be 0 or infinite.

    Examples:
        >>> l1_in_ball([[1.0], [1.0], [1.0]], [1.0, 2.0, 9.0], radius=5).weights.round(6)
        array([2.])
    """
    features, targets, radius = _checked(X, y, radius)
    x_unit = float(max(features.max(), -features.min()))
    y_unit = float(np.abs(targets).max())
    if not (x_unit and y_unit and radius):
        return L1Solution(np.zeros(features.shape[1]), 0.0)
    # The limits keep squares finite. Beyond them the ball is a point, or no constraint at all.
    unit_radius = min(radius * (x_unit / y_unit), 1e100)
    if unit_radius < 1e-30:
        return L1Solution(np.zeros(features.shape[1]), radius * x_unit * features.shape[1])
    with one_thread("blas", wanted=features.shape[1] < _COLUMNS_FOR_THREADS):
        fit = _solve_tall(features / x_unit, targets / y_unit, unit_radius, _TOLERANCE)
    weights = fit.weights * (y_unit / x_unit)
    length = math.hypot(*weights) * (1 + 4 * _EPS)
    if length > radius:
        weights *= radius / length
    reached = float(np.abs(targets - features @ weights).mean())
    rounding = 64 * _EPS * float(np.abs(targets).mean())
    return L1Solution(weights, max(reached - fit.lower / len(targets) * y_unit, 0.0) + rounding)


def _solve_tall(X: Floats, y: Floats, radius: float, tolerance: float) -> Bracket:
    """Solve with most rows merged, after Portnoy and Koenker's preprocessing for L1 regression.

    A pilot fit on some of the rows tells the sign of most residuals. The rows far above it are
    added up into one, and so are those far below. That can only lower the objective, so the small
    problem's lower bound holds for the large one, and the two agree once no sign was mistaken.
    """
    n, d = X.shape
    size = int(2 * d ** (1 / 3) * n ** (2 / 3)) + 10 * d
    if n < max(3 * size, 2000):
        return solve(X, y, radius, tolerance)
    pilot = np.random.default_rng(0).choice(n, size, replace=False)
    # The pilot's own sampling error costs about d / size of the objective.
    residual = y - X @ _solve_tall(X[pilot], y[pilot], radius, 0.03 * d / size).weights
    rough = max(tolerance, 0.1 * d / n)
    while size < n:
        fit, moved = _solve_merged(X, y, radius, residual, _nearest(residual, size), rough)
        if fit.closed(tolerance, y):
            return fit
        if fit.upper < np.abs(residual).sum():
            residual = moved
        if fit.closed(10 * rough, y):  # The signs are now sure enough for far fewer rows.
            return _finish(X, y, radius, residual, size // 3, tolerance)
        size *= 2
    return solve(X, y, radius, tolerance)


def _finish(
    X: Floats, y: Floats, radius: float, residual: Floats, size: int, tolerance: float
) -> Bracket:
    """From a close fit, add rows to the small problem until its solution is the large one's."""
    near = _nearest(residual, size)
    while size < len(y):
        fit, moved = _solve_merged(X, y, radius, residual, near, tolerance / 2)
        if fit.closed(tolerance, y):
            return fit
        size *= 2
        mistaken = ~near & ((residual >= 0) != (moved >= 0))
        near |= _nearest(residual, size) | (mistaken if mistaken.sum() < size else False)
    return solve(X, y, radius, tolerance)


def _nearest(residual: Floats, count: int) -> NDArray[np.bool_]:
    near = np.zeros(len(residual), dtype=bool)
    near[np.argpartition(np.abs(residual), min(count, len(residual) - 1))[:count]] = True
    return near


def _solve_merged(
    X: Floats, y: Floats, radius: float, residual: Floats, near: NDArray[np.bool_], tolerance: float
) -> tuple[Bracket, Floats]:
    """Keep the near rows and merge the others by sign. Also returns the new residuals."""
    sides = np.array([~near & (residual >= 0), ~near & (residual < 0)], dtype=np.float64)
    small = solve(np.vstack([X[near], sides @ X]), np.append(y[near], sides @ y), radius, tolerance)
    moved = y - X @ small.weights
    return Bracket(small.weights, float(np.abs(moved).sum()), small.lower), moved


def _checked(X: ArrayLike, y: ArrayLike, radius: float) -> tuple[Floats, Floats, float]:
    features, targets = as_floats(X, "X"), as_floats(y, "y")
    if features.ndim != 2 or not features.size or targets.shape != features.shape[:1]:
        raise InputError(
            f"X has shape {features.shape} and y has shape {targets.shape}. Pass X as (rows, "
            "columns) and y as (rows,), with at least one row and one column."
        )
    require(np.isfinite(features), features, "X", "finite")
    require(np.isfinite(targets), targets, "y", "finite")
    limit = check_non_negative(radius, "radius")
    if limit.ndim:
        raise InputError(f"radius must be one number, got an array of shape {limit.shape}.")
    return features, targets, float(limit)


# Least absolute deviations in the unit ball, by Mehrotra's predictor-corrector method.
#
# The residuals are split as ``over - under`` and the dual variables ``u`` lie in [-1, 1]. Only
# those get a barrier. The ball stays a hard constraint, so each Newton system is a trust-region
# problem in as many unknowns as the design has independent columns.

_MAX_STEPS = 100
_TO_BOUNDARY = 0.995


class _Point(NamedTuple):
    """An iterate, or a step from one. ``normal`` is the ball's multiplier times the weights."""

    z: Floats
    over: Floats
    under: Floats
    u: Floats
    normal: Floats


def whitener(X: Floats) -> Floats:
    """A matrix T such that X T has orthonormal columns and ``T z`` is the shortest w with that fit.

    The rank is judged after scaling each column to length 1, so it does not depend on units. The
    columns of T are graded, which keeps Cholesky factors of ``T.T @ T`` accurate.
    """
    lengths = np.linalg.norm(X, axis=0)
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    if not order.size:
        return np.zeros((X.shape[1], 0))
    triangle = np.linalg.qr(X[:, order] / lengths[order], mode="r")
    _, singular, right = np.linalg.svd(triangle, full_matrices=False)
    kept = singular > 16 * _EPS * np.sqrt(X.size) * singular[0]
    factor = singular[kept, None] * right[kept] * lengths[order]
    if kept.sum() == order.size:
        span = np.eye(order.size)
    else:
        span = linalg.qr(factor.T, mode="economic", pivoting=True)[0]
    result = np.zeros((X.shape[1], span.shape[1]))
    result[order] = linalg.solve_triangular(
        np.linalg.qr(factor @ span, mode="r"), span.T, trans="T"
    ).T
    return result


def solve(X: Floats, y: Floats, radius: float, tolerance: float) -> Bracket:
    """Minimise ``sum |y - X w|`` over ``|w| <= radius``, to a relative gap of ``tolerance``."""
    best = Bracket(np.zeros(X.shape[1]), float(np.abs(y).sum()), 0.0)
    to_weights = whitener(X)
    if not to_weights.size:
        return Bracket(best.weights, best.upper, best.upper)
    problem = _Problem(X, y, to_weights, radius)
    point = problem.start()
    for _ in range(_MAX_STEPS):
        fit = problem.bracket(point)
        winner = fit if fit.upper < best.upper else best
        best = Bracket(winner.weights, winner.upper, max(best.lower, fit.lower))
        if best.closed(tolerance, y) or _slack(point) < 16 * _EPS * best.upper:
            break
        point = problem.advance(point)
    return best


def _slack(point: _Point) -> float:
    return float(point.over @ (1 - point.u) + point.under @ (1 + point.u))


def _moved(point: _Point, step: _Point, fraction: float) -> _Point:
    """The point that lies ``fraction`` of the way to the boundary, or a whole step if nearer."""
    rate = max(
        -float((step.over / point.over).min()),
        -float((step.under / point.under).min()),
        float((step.u / (1 - point.u)).max()),
        -float((step.u / (1 + point.u)).min()),
    )
    size = fraction / max(rate, fraction)
    moved = _Point(*(value + size * change for value, change in zip(point, step, strict=True)))
    np.clip(moved.u, _EPS - 1, 1 - _EPS, out=moved.u)
    return moved


def _cholesky(matrix: Floats) -> Floats:
    """The lower factor, with the diagonal raised only if rounding has cost definiteness."""
    factor: Floats
    factor, failed = linalg.lapack.dpotrf(matrix, lower=True)
    lift = _EPS
    while failed and lift < 1:
        lift *= 10
        factor, failed = linalg.lapack.dpotrf(
            matrix + lift * np.diag(matrix.diagonal()), lower=True
        )
    return factor


class _Problem:
    """The problem in coordinates z in which the design, stored by column, is orthonormal."""

    def __init__(self, X: Floats, y: Floats, to_weights: Floats, radius: float) -> None:
        self.X, self.y, self.to_weights, self.radius = X, y, to_weights, radius
        self.columns = to_weights.T @ X.T
        self.metric = to_weights.T @ to_weights
        # No optimum has |z| above |y|_2 + |y|_1, since it fits at least as well as w = 0.
        self.reach = 2 * float(np.linalg.norm(y) + np.abs(y).sum())
        self.multiplier = 0.0

    def start(self) -> _Point:
        """Least squares in the ball, with both parts of each residual lifted off zero."""
        rank = len(self.metric)
        z = self._step_in_ball(np.eye(rank), self.columns @ self.y, np.zeros(rank))
        residual = self.y - z @ self.columns
        sizes = np.abs(residual)
        lift = max(float(np.quantile(sizes, 0.75)), 0.03 * float(sizes.mean()), _EPS)
        over, under = np.maximum(residual, 0) + lift, np.maximum(-residual, 0) + lift
        return _Point(z, over, under, residual / (over + under), np.zeros(len(self.to_weights)))

    def bracket(self, point: _Point) -> Bracket:
        """Weak duality: ``sum |y - X w| >= u.y - u.X w`` for any u in the cube.

        Here ``u.X w <= radius |X.T u|``, but a huge radius magnifies the rounding error of that.
        A second bound uses the radius for the part along ``normal``, and ``reach`` for the rest.
        """
        length = float(np.linalg.norm(self.to_weights @ point.z))
        z = point.z * (self.radius / max(length, self.radius))
        rest = self.columns @ point.u - point.normal @ self.to_weights
        support = min(
            self.radius * np.linalg.norm(point.u @ self.X),
            self.radius * np.linalg.norm(point.normal) + self.reach * np.linalg.norm(rest),
        )
        upper = float(np.abs(self.y - z @ self.columns).sum())
        return Bracket(self.to_weights @ z, upper, float(point.u @ self.y - support))

    def advance(self, point: _Point) -> _Point:
        """Predict with no barrier, then correct towards the central path."""
        room_up, room_down = 1 - point.u, 1 + point.u
        give_up, give_down = point.over / room_up, point.under / room_down
        curvature = 1 / (give_up + give_down)
        scaled = self.columns * np.sqrt(curvature)
        hessian = scaled @ scaled.T

        def direction(to_over: Floats, to_under: Floats) -> _Point:
            pull = curvature * (to_under - to_over)
            dz = self._step_in_ball(hessian, self.columns @ (point.u + pull), point.z)
            du = pull - curvature * (dz @ self.columns)
            normal = self.multiplier * (self.to_weights @ (point.z + dz))
            return _Point(
                dz, to_over + give_up * du, to_under - give_down * du, du, normal - point.normal
            )

        guess = direction(-point.over, -point.under)
        slack = _slack(point)
        barrier = (_slack(_moved(point, guess, 1.0)) / slack) ** 3 * slack / (2 * len(self.y))
        step = direction(
            (barrier + guess.over * guess.u) / room_up - point.over,
            (barrier - guess.under * guess.u) / room_down - point.under,
        )
        return _moved(point, step, _TO_BOUNDARY)

    def _step_in_ball(self, hessian: Floats, pull: Floats, z: Floats) -> Floats:
        """Minimise ``s.H s / 2 - pull.s`` with z + s in the ball.

        Newton's method on 1/|w| as a function of the multiplier, which is concave and nearly
        linear (Moré and Sorensen's iteration). It starts from the previous multiplier.
        """
        for attempt in range(50, 0, -1):
            factor = _cholesky(hessian + self.multiplier * self.metric)
            step: Floats = linalg.lapack.dpotrs(
                factor, pull - self.multiplier * (self.metric @ z), lower=True
            )[0]
            weights = self.to_weights @ (z + step)
            length = float(np.linalg.norm(weights))
            excess = length / self.radius - 1
            if abs(excess) < 1e-13 or (excess < 0 and not self.multiplier) or attempt == 1:
                break
            outward = (weights / (length or 1.0)) @ self.to_weights
            slope = float(outward @ linalg.lapack.dpotrs(factor, outward, lower=True)[0])
            self.multiplier = max(self.multiplier + excess / slope, 0.0) if slope > 0 else 0.0
        return step


def one_thread(library: str, *, wanted: bool) -> AbstractContextManager[Any]:
    """Hold "blas" or "openmp" to one thread: on small work, more only wait for each other."""
    limits = 1 if wanted else None
    context: AbstractContextManager[Any] = _pools(library).limit(limits=limits, user_api=library)
    return context


@cache
def _pools(_library: str) -> Any:
    """Finding the loaded libraries is slow, so it is done once for each kind, at its first use."""
    return ThreadpoolController()
