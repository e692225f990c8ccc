"""Gaffke's bound on the mean of one fixed predictor's loss, and its forms for ratios and policies.

With z the distinct values among the losses and one extra 1, k their counts and G_j independent
Gamma(k_j) variables, the bound is the least s with P(Y > 0) <= delta, for Y = sum_j G_j (z_j - s).
Y has the moment generating function M(x) = prod_j (1 - x (z_j - s))^(-k_j), and for any t > 0
before its first pole

    P(Y > 0) = (1/pi) integral_0^inf Re[M(t + iu) / (t + iu)] du.

Both errors of the quadrature go outward. By Poisson's summation formula, the trapezoid rule with
step 2 pi / T gives sum_m exp(t m T) P(Y > m T) over all whole m: the wanted term, plus positive
ones. And ln |M| is concave in ln u, which bounds the part that is cut off; that bound is added.
"""

from __future__ import annotations  # So that `help` shows ArrayLike by its name.

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, ndtri_exp

from pacbayes._numerics import Bools, Floats
from pacbayes._numerics.checks import check_delta
from pacbayes._numerics.rounding import SLACK, least_accepted, round_down, round_up
from pacbayes.bounds._arguments import checked_sample
from pacbayes.bounds._holdout import binomial_limit

# Relative errors to aim for in the tail probability: the first that fits in the work limit is used.
_ACCURACIES = (1e-10, 1e-7, 1e-5, 1e-3, 1e-1)
_WORK_LIMIT = 2**20  # Nodes times factors.
_ROUNDOFF = 1e-11  # Added to the integral, relative to the sum of the moduli of its terms.
_SERIES_RADIUS = 0.25
_SERIES_TERMS = 26
_SERIES_COST = 2**12  # About as much as so many nodes times factors.
_HULL_STEP, _HULL_NODES = 2 / 3, 16  # Of the trapezoid rule, in widths of the integrand.
_HULL_ROUNDOFF = 1e-8  # In nats.


def gaffke(losses: ArrayLike, delta: float, counts: ArrayLike | None = None) -> float:
    """Gaffke's bound: the (1 - delta)-quantile of W_0 + sum_i W_i x_i, rounded up.

    W is uniform on the simplex with n + 1 parts. ``counts`` says how often each loss occurs. The
    bound ignores the order of the losses, rises with each, and equals `clopper_pearson` when all
    are 0 or 1.

    It holds for one fixed predictor and n i.i.d. losses in [0, 1], with n fixed beforehand.
    Source: Gaffke (2005) conjectured it. The proof, by Vlassis and Thomas (2026,
    arXiv:2607.08415), is a recent preprint; `betting` has a classical one. Wang and Zhang
    formalised it in Lean as ``VlassisThomas.exactCalibration`` (github.com/pengzhang91/Feige): for
    independent Y_i >= 0, each with mean at most 1, and independent exponentials E_i,
    P(sum_i (Y_i - 1) E_i <= E_0) is a p-value. This bound takes Y_i = (1 - x_i) / (1 - s).

    >>> round(gaffke([0.0] * 50, delta=0.05), 9)
    0.058155079
    """
    return gaffke_quantile(*checked_sample(losses, counts), check_delta(delta))


def gaffke_quantile(values: Floats, counts: Floats, delta: float, complexity: float = 0.0) -> float:
    """`gaffke` at delta / exp(complexity), for distinct values in rising order.

    The counts may be fractional, and the complexity infinite.
    """
    below = values < 1
    z = np.append(values[below], 1.0)
    k = np.append(counts[below], counts[~below].sum() + 1)
    if z.size == 1:
        return 1.0
    if z.size == 2:  # The weight on 1 has a beta law.
        weight = binomial_limit(k[1] - 1, k.sum() - 1, delta, complexity)
        return min(round_up(float(z[0] + (1 - z[0]) * weight)), 1.0)
    mean = float(k @ z / k.sum())
    deviation = math.sqrt(k @ (z - mean) ** 2 / (k.sum() * (k.sum() + 1)))
    return least_rejected(lambda s: log_tail(z - s, k), mean, deviation, delta, complexity)


def least_rejected(
    log_p: Callable[[float], float], mean: float, deviation: float, delta: float, complexity: float
) -> float:
    """The least s in [0, 1] whose p-value is at most delta / exp(complexity), rounded up.

    ``mean`` and ``deviation`` only say where the search starts.
    """
    if complexity == math.inf:
        return 1.0
    level = math.log(delta) - round_up(complexity)
    guess = mean - float(ndtri_exp(level) if complexity else ndtri(delta)) * deviation
    root = least_accepted(lambda s: log_p(s) - level, guess, max(deviation, 1e-15) / 4)
    return min(round_up(root), 1.0)


def log_tail(gaps: Floats, k: Floats, accuracies: tuple[float, ...] = _ACCURACIES) -> float:
    """An upper bound on ln P(sum_j G_j gaps_j > 0). The last gap is the largest, and is > 0."""
    if gaps.min() >= 0:
        return 0.0
    t = _saddle(gaps, k)
    tilted = gaps / (1 - t * gaps)  # M(t + iu) = M(t) prod_j (1 - iu tilted_j)^(-k_j)
    log_chernoff = -float(np.sum(k * np.log1p(-t * gaps)))
    integral = _integral(tilted, k, t, log_chernoff, accuracies)
    return min(log_chernoff + math.log(min(integral, 1.0)), 0.0)


def hull_log_tail(corners: Floats, k: Floats, blurs: Floats) -> float:
    """An upper bound on `log_tail` for all gaps in the convex hull of the rows of ``corners``.

    The k_j gaps that column j stands for may also differ from each other by ``blurs[j]``, if the
    column holds their mean. The bound integrates |M| in place of M, which loses about a hundredth
    of the chance unless one gap dwarfs the others. ln |M| is bounded by a convex function of the
    gaps, which is greatest at a corner. The proof is in docs/proofs.md.
    """
    lows, highs = corners.min(axis=0) - blurs, corners.max(axis=0) + blurs
    if highs.max() <= 0:
        return -1e3
    t = _hull_saddle(corners, k, float(highs.max()))
    log_chernoff = -np.log1p(-t * corners) @ k + k @ (t * blurs / (1 - t * highs)) ** 2 / 8
    middle = corners.mean(axis=0)
    low, tilted, high = (gaps / (1 - t * gaps) for gaps in (lows, middle, highs))
    least, most = np.clip(0.0, low, high) ** 2, np.maximum(low**2, high**2) + 1e-100
    # A tilted gap's square is convex above -1 / (2t), so there it lies above its tangent.
    tangents = tilted**2 + 2 * tilted * (corners - middle) / (1 - t * middle) ** 2
    squares = np.where(2 * t * lows > -1, tangents, least)
    step = _HULL_STEP / math.sqrt(k @ tilted**2 + 1 / t**2)
    u = step * np.arange(_HULL_NODES + 1.0)
    decays = (k * np.log1p(np.outer(u**2, most)) / most) @ squares.T
    peak = float(log_chernoff.max())
    moduli = np.exp(np.minimum((log_chernoff - decays / 2).max(axis=1) - peak, 0.0))
    terms = step * moduli / np.hypot(t, u)
    cut = moduli[-1] / (k @ (least / (least + u[-1] ** -2)) + 1e-100)
    integral = float(terms.sum() - terms[0] / 2 + cut) / math.pi
    return min(peak + math.log(min(integral, 1.0)) + _HULL_ROUNDOFF, 0.0)


def _hull_saddle(corners: Floats, k: Floats, highest: float) -> float:
    """Nearly the t that minimises the greatest M(t)/t of any corner. Any t is valid."""
    odds = -4.0  # As a logarithm, of t over the way that is left to the first pole.
    for move in 8 / 2.0 ** np.arange(11):
        t = 1 / (1 + math.exp(-odds)) / highest
        gaps = corners[np.argmin(np.log1p(-t * corners) @ k)]
        odds += -move if k @ (gaps / (1 - t * gaps)) > 1 / t else move
    return t


def _saddle(gaps: Floats, k: Floats) -> float:
    """Nearly the t that minimises M(t)/t, where the integrand varies least. Any t is valid."""
    low, high = 0.0, 1 / float(gaps[-1])
    t = high / 2
    for _ in range(200):
        tilted = gaps / (1 - t * gaps)
        weighted = k * tilted
        slope, curvature = weighted.sum() - 1 / t, weighted @ tilted + 1 / t**2
        if slope**2 <= 1e-4 * curvature:
            break
        low, high = (low, t) if slope > 0 else (t, high)
        newton = t - slope / curvature
        following = float(newton) if low < newton < high else (low + high) / 2
        if following * gaps[-1] > 1 - 1e-12:
            break
        t = following
    return t


def _integral(
    tilted: Floats, k: Floats, t: float, log_chernoff: float, accuracies: tuple[float, ...]
) -> float:
    """An upper bound on P(Y > 0) / M(t)."""
    width = 1 / math.sqrt(k @ tilted**2 + 1 / t**2)
    estimate = width / (t * math.sqrt(2 * math.pi))
    for accuracy in accuracies:
        nats = -math.log(accuracy * estimate)
        period = max((nats - log_chernoff) / t, 2 * (nats + 1) / width)
        step = 2 * math.pi / period
        nodes, cut = _fewest_nodes(tilted, k, step, accuracy * estimate)
        far = np.abs(tilted) * (nodes * step) > _SERIES_RADIUS
        if nodes * (np.count_nonzero(far) + 8) <= _WORK_LIMIT:
            u = step * np.arange(nodes + 1, dtype=np.float64)
            terms = np.exp(_log_product(tilted, k, u, far)) / (t + 1j * u)
            terms[0] /= 2
            total = terms.real.sum() + _ROUNDOFF * np.abs(terms).sum()
            return float(total * step / math.pi + cut)
    return 1.0  # Chernoff's bound.


def _fewest_nodes(tilted: Floats, k: Floats, step: float, allowed: float) -> tuple[int, float]:
    """The least power of two from 64 on that cuts off no more than is allowed, and that cut."""
    low, high, cut = 5, _WORK_LIMIT.bit_length(), math.inf
    power = 6
    while high - low > 1:
        if (remainder := _remainder(tilted, k, 2**power * step)) > allowed:
            low = power
        else:
            high, cut = power, remainder
        power = (low + high) // 2
    return 2**high, cut


def _remainder(tilted: Floats, k: Floats, start: float) -> float:
    """A bound on (1/pi) times the integral of |M(t + iu) / M(t)| / u from ``start`` on."""
    squares = (start * tilted) ** 2
    decay = float(k @ (squares / (1 + squares)))
    return math.exp(-float(k @ np.log1p(squares)) / 2) / (math.pi * decay)


def _log_product(tilted: Floats, k: Floats, u: Floats, far: Bools) -> NDArray[np.complex128]:
    """-sum_j k_j ln(1 - iu tilted_j): the ``far`` factors one by one, the rest by power sums."""
    far = far | (np.count_nonzero(~far) * u.size <= _SERIES_COST)
    x = np.outer(u, tilted[far])
    direct: NDArray[np.complex128] = -np.log1p(x * x) @ k[far] / 2 + 1j * (np.arctan(x) @ k[far])
    if far.all():
        return direct
    scaled, powers = tilted[~far] * u[-1], k[~far]
    coefficients = np.zeros(_SERIES_TERMS + 1)
    for order in range(1, _SERIES_TERMS + 1):
        powers *= scaled
        coefficients[order] = powers.sum() / order
    return np.asarray(direct + np.polyval(coefficients[::-1], 1j * u / u[-1]))


# Gaffke's bound for a ratio of two means, such as a weighted mean loss.

_RISKED = 1e-3  # The share of delta that `rounded_ratio_bound` spends on the rounding errors.


def ratio_bound(
    bad: Floats, good: Floats, counts: Floats, delta: float, complexity: float = 0.0
) -> float:
    """An upper bound on E[bad] / E[bad + good], at delta / exp(complexity).

    With independent exponentials E_i, it is that upper quantile of

        (E_0 + sum_i bad_i E_i) / (E_0 + sum_i (bad_i + good_i) E_i),

    rounded up. For a loss x with a weight w in [0, W], bad = w x / W and good = w (1 - x) / W.
    ``counts`` says how often each pair occurs. The bound rises with each bad, falls with each
    good, and is `gaffke` when every weight is 0 or W.

    It holds for n i.i.d. pairs with bad in [0, 1] and good >= 0, with n and W fixed beforehand.
    Source: the theorem behind `gaffke`, applied to Y = 1 - bad + good s / (1 - s). Y is never
    negative, and its mean is at most 1 when the ratio is s or more.

    >>> bad, good = np.array([[0.25, 0, 1, 0], [0, 0.25, 0, 1]])
    >>> round(ratio_bound(bad, good, np.array([10.0, 90, 5, 15]), 0.05), 6)
    0.269421
    """
    kept = (counts > 0) & (bad + good > 0)
    bad, good, counts = np.minimum(bad[kept], 1.0), good[kept], counts[kept]
    if not good.any():
        return 1.0
    if np.all(bad + good == 1):
        values, index = np.unique(bad, return_inverse=True)
        merged = np.bincount(index, counts).astype(np.float64)
        return gaffke_quantile(values, merged, delta, complexity)
    bad, good, k = np.append(bad, 1.0), np.append(good, 0.0), np.append(counts, 1.0)

    def gaps(s: float) -> Floats:
        return (1 - s) * bad - s * good

    total = float(k @ (bad + good))
    mean = float(k @ bad) / total
    deviation = math.sqrt(k @ gaps(mean) ** 2) / total
    return least_rejected(lambda s: log_tail(gaps(s), k), mean, deviation, delta, complexity)


def rounded_ratio_bound(
    bad: Floats,
    good: Floats,
    counts: Floats,
    errors: tuple[float, float],
    step: float,
    delta: float,
    complexity: float = 0.0,
) -> float:
    """`ratio_bound` for the exact pairs, from pairs that were rounded against them.

    Each bad was raised and each good lowered by at most ``step``, and ``errors`` are the sums of
    those two changes. Nearly all of that is given back in equal parts, since over many pairs the
    errors weigh as their mean does. The conditions are the same. Source: docs/proofs.md.
    """
    nats = min(complexity, 1e100) - math.log(delta * _RISKED / 2)
    raised, lowered = (
        max(0.0, total - math.sqrt(2 * nats * step * total) - nats * step) for total in errors
    )
    touched = bad > 0  # A bad of 0 was not raised.
    bad = bad - touched * (raised / max(float(counts @ touched), 1.0))
    good = good + lowered / float(counts.sum())
    return ratio_bound(bad, good, counts, delta * (1 - 1.001 * _RISKED), complexity)


# Bounds on a policy's expected loss, from decisions that another policy logged.
#
# A row's weight w is the target policy's probability of the logged decision, over the logging
# policy's. With a loss x in [0, 1], the term t = w (1 - x) is never negative and has no upper
# limit. If the weights average 1, the target policy's expected loss is 1 - E[t]. It is at most that
# if they average less, as they do when some of its decisions could not be logged.

SLOPES = 2.0 ** np.arange(-18, 6)
_ROUNDING = 2.0**-36  # By which computing a term, or a group's mean of them, may have raised it.


def policy_bound(terms: Floats, counts: Floats, delta: float, complexity: float = 0.0) -> float:
    """An upper bound on 1 - E[t], at delta / exp(complexity).

    It is 1 minus that lower quantile of sum_i D_i t_i, where D is uniform on the simplex with
    n + 1 parts and the extra term is 0; and at least 0. ``counts`` says how often each term occurs.
    The bound falls as any term rises, and is `gaffke` when every weight is 1.

    It holds for n i.i.d. terms t >= 0, with n and the policy fixed beforehand. Source: the theorem
    behind `gaffke`, applied to Y = t / (1 - s).

    >>> round(policy_bound(np.array([0.0, 10.0]), np.array([920.0, 80.0]), 0.05), 4)
    0.3368
    """
    kept = (terms > 0) & (counts > 0)
    if not kept.any():
        return 1.0
    values, k = np.append(terms[kept], 0.0), np.append(counts[kept], counts[~kept].sum() + 1)
    mean = float(k @ values / k.sum())
    deviation = min(math.sqrt(k @ (values - mean) ** 2) / k.sum(), 1.0)
    bound = least_rejected(
        lambda s: log_tail(1 - s - values, k), 1 - mean, deviation, delta, complexity
    )
    return min(float(bound) + _ROUNDING, 1.0)


def slope_prices(n: int) -> Floats:
    """-ln of each slope's share of delta. Those near 3 / sqrt(n) suit most terms, and get most."""
    shares = 1 / (1 + (np.log(SLOPES * math.sqrt(n) / 3) / 1.2) ** 2)
    return np.asarray(np.log(shares.sum() / shares) + SLACK * 64)


def smoothed_bound(log_mean: float, slope: int, kl_div: float, n: int, delta: float) -> float:
    """An upper bound on 1 - E[t] under a posterior over policies.

    With b = SLOPES[slope], ``log_mean`` is the posterior mean of the rows' mean of ln(1 + b t), and

        E[t] >= (exp(log_mean - (KL + ln(1 / delta) + price of b) / n) - 1) / b.

    For small b the margin is b Var(t) / 2 + (KL + ...) / (b n): Bernstein's, with the observed
    variance, and with no term for a range.

    It holds for n i.i.d. rows and a prior that was fixed beforehand, for all posteriors and slopes
    at once. Source: docs/proofs.md.

    >>> round(smoothed_bound(0.08 * math.log1p(10 / 32), 13, 0.0, 1000, 0.05), 4)
    0.466
    """
    cost = round_up((kl_div - math.log(delta) + float(slope_prices(n)[slope])) / n)
    growth = max(round_down(log_mean) - cost, 0.0)
    value = round_down(math.expm1(min(growth, 100.0)) / float(SLOPES[slope]))
    return min(max(1 - value, 0.0) + _ROUNDING, 1.0)
