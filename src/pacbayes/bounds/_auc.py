"""An upper bound on 1 - AUC, the chance that a negative outscores a positive. Ties count a half.

Move the best row of each class to the worst place. Then some weights on each class, no further
from equal than a normal score allows, make the weighted share of inverted pairs reach the true
one. The bound is the most that such weights can give, over a region for the two scores.
docs/proofs.md has the proof.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from pacbayes._numerics import Floats
from pacbayes._numerics.checks import require
from pacbayes._numerics.kl import kl_inverse_upper
from pacbayes._numerics.rounding import least_accepted, round_up
from pacbayes.bounds._gaffke import log_tail
from pacbayes.bounds._proportions import Corners, least_staircase

MOST_VALUES = 256  # In the summary of one class.
_CORNERS = 192
_ACCURACIES = (1e-4, 1e-2)  # Of Gaffke's tail. Its error goes outward.
_FLATNESS = 5.0  # Of the region. More suits classes of equal spread, and less unequal ones.
_CAP_SHARE = 1 / 400  # Of delta, for the chance that the larger class's score is off the region.
_POLES = 1 + 2.0 ** (np.arange(-240, 200) / 8)
_ROUNDOFF = 2.0**-38  # Covers the sums over rows, and over the summary.


@dataclass(frozen=True)
class Placements:
    """One class's rows, each by the share of the other class that it is inverted with.

    The other class's best row counts as inverted with all. The values rise. Past `MOST_VALUES`
    of them, each row is split between two neighbouring values so that its mean is kept.
    """

    size: int
    values: Floats
    counts: Floats


@dataclass(frozen=True)
class Summary:
    """All that the bound needs of the scores."""

    positives: Placements
    negatives: Placements
    half_inversions: int  # Two for each inverted pair, and one for each tie.
    interaction: float  # The variance over pairs that the placements leave unexplained.

    @property
    def loss(self) -> float:
        """The observed 1 - AUC, and 1 if there are no pairs."""
        pairs = self.positives.size * self.negatives.size
        return self.half_inversions / (2 * pairs) if pairs else 1.0


def summarise(positive_scores: Floats, negative_scores: Floats) -> Summary:
    """The summary of two classes' scores, in O(n log n). It ignores their order."""
    for name, scores in (("positive", positive_scores), ("negative", negative_scores)):
        require(~np.isnan(scores), scores, f"each {name} row's score", "a number")
    x, y = np.sort(positive_scores), np.sort(negative_scores)
    m, n = x.size, y.size
    if not m or not n:
        return Summary(placements_of(np.ones(m)), placements_of(np.ones(n)), 0, 0.0)
    below, up_to = np.searchsorted(y, x, "left"), np.searchsorted(y, x, "right")
    half_inversions = 2 * m * n - int(below.sum() + up_to.sum())
    beaten = np.bincount(below[:-1], minlength=n + 1) + np.bincount(up_to[:-1], minlength=n + 1)
    b = (np.cumsum(beaten[:n]) + 2) / (2 * m)
    below, up_to = np.maximum(below, 1), np.maximum(up_to, 1)  # The lowest negative moves up.
    a = (2 * n + 2 - below - up_to)[::-1] / (2 * n)
    interaction = _interaction(a, b, ties=int(np.sum(up_to[:-1] - below[:-1])))
    return Summary(placements_of(a), placements_of(b), half_inversions, interaction)


def _interaction(a: Floats, b: Floats, ties: int) -> float:
    """From rising placements, with both best rows moved. It is rounded up to a fixed grid."""
    a, b = np.append(a[1:], 1.0), np.append(b[1:], 1.0)
    variance = a.mean() * (1 - a.mean()) - ties / (4 * a.size * b.size)
    return (math.ceil(float(variance - a.var() - b.var()) / _ROUNDOFF) + 1) * _ROUNDOFF


def placements_of(shares: Floats) -> Placements:
    firsts = np.flatnonzero(np.diff(shares, prepend=-1.0))
    values, counts = shares[firsts], np.diff(firsts, append=shares.size).astype(np.float64)
    if values.size <= MOST_VALUES:
        return Placements(shares.size, values, counts)
    u = np.arange(MOST_VALUES) / (MOST_VALUES - 1)
    nodes = values[0] + (values[-1] - values[0]) * (u * u * (3 - 2 * u))  # Finer at the ends.
    nodes[-1] = values[-1]
    cells = np.searchsorted(nodes[1:-1], values, "right")
    raised = counts * ((values - nodes[cells]) / np.diff(nodes)[cells])
    split = np.bincount(cells, counts - raised, MOST_VALUES)
    split += np.bincount(cells + 1, raised, MOST_VALUES)
    return Placements(shares.size, nodes[split > 0], split[split > 0].astype(np.float64))


def auc_bound(summary: Summary, delta: float) -> float:
    """An upper bound on 1 - AUC. Swap the classes for an upper bound on the AUC itself.

    It holds for one fixed scorer and independent rows, i.i.d. within each class, given the two
    class sizes. It uses no seed. An empty class gives 1.
    Source: docs/proofs.md, from the theorem behind `gaffke`, and Hoeffding (1963), section 5b.

    >>> scores = np.arange(1000.0)
    >>> summary = summarise(scores + 500, scores)
    >>> summary.loss, round(auc_bound(summary, 0.05), 3)
    (0.125, 0.141)
    """
    small, large = sorted((summary.positives, summary.negatives), key=lambda side: side.size)
    if not small.size:
        return 1.0
    # Each value may have a test of its own. Hoeffding's is the stronger for the lowest ones.
    switch = (5 - 3 * math.log(delta)) / large.size
    bound = _two_stage(small, large, summary.interaction, delta, max(switch - 2 * _ROUNDOFF, 0.0))
    if bound > switch:
        return bound
    budget = round_up(-math.log(delta) / small.size)
    return min(float(kl_inverse_upper(min(round_up(summary.loss), 1.0), budget)), switch)


def _two_stage(
    small: Placements, large: Placements, interaction: float, delta: float, floor: float = 0.0
) -> float:
    """No time is spent on sharpening the bound below the ``floor``."""
    m, n = small.size, large.size
    z1, z2 = region(m, n, delta)
    linear = reweighted_mean(small, z1) + reweighted_mean(large, z2) - _moved(small)[2]
    limits = np.minimum(linear + _cross_term(interaction, m, n, z1, z2), 1.0)
    bound = _sharpened(small, n, z1, z2, limits, floor) if m <= MOST_VALUES else float(limits.max())
    return min(bound + _ROUNDOFF, 1.0)


@lru_cache(maxsize=64)
def region(m: int, n: int, delta: float) -> Corners:
    """Corners for the scores of the smaller and the larger class, on a circle.

    Its centre lies opposite the direction that matters when both classes' placements vary alike.
    """
    # `_sharpened` pays for each corner, and few are needed where the larger class adds little.
    count = min(8 + math.isqrt(5000 * m // n), 32) if m <= MOST_VALUES else _CORNERS
    back1, back2 = (_FLATNESS / 2 * math.sqrt((m + n) / size) for size in (m, n))
    cap = math.ceil(-64 * ndtri_exp(math.log(delta) + math.log(_CAP_SHARE))) / 64
    steps = np.arange(1, count + 1)

    def corners(scale: float) -> Corners:
        radius = scale + math.sqrt(back1 * back1 + back2 * back2)
        step = min(math.sqrt(radius * radius - back1 * back1) - back2, cap) / count
        heights = (steps - 0.5) * step + back2
        return np.sqrt(radius * radius - heights * heights) - back1, steps * step

    return least_staircase(corners, delta)


def _moved(side: Placements) -> tuple[Floats, Floats, float]:
    """Values, their shares and their mean, once the class's own best row is in the worst place."""
    values, shares = np.append(side.values, 1.0), np.append(side.counts, 1.0)
    shares[0] -= 1
    return values, shares / side.size, float(shares @ values) / side.size


def reweighted_mean(side: Placements, z: Floats) -> Floats:
    """For each z, a bound on the mean under weights w with -sum ln(n w_i) <= z^2 / 2.

    Every pole p > 1 gives one, p - exp(mean ln(p - value) - z^2/(2n)), by the AM-GM inequality.
    """
    values, shares, _ = _moved(side)
    logs = np.log1p(-values / _POLES[:, None]) @ shares
    means: Floats = np.min(-_POLES * np.expm1(logs - z[:, None] ** 2 / (2 * side.size)), axis=1)
    return means


def _cross_term(interaction: float, m: int, n: int, z1: Floats, z2: Floats) -> Floats:
    """What reweighting both classes can add to the sum of what each does alone."""
    norm, rest1, rest2 = math.sqrt(interaction * m * n), z1 * z1 / 2, z2 * z2 / 2
    row, column = min(math.sqrt(n / 2), norm), min(math.sqrt(m / 2), norm)
    total = z1 * z2 * norm + rest1 * z2 * row + z1 * rest2 * column + rest1 * rest2 * min(2, norm)
    return total / (m * n)


def _sharpened(
    small: Placements, n: int, z1: Floats, z2: Floats, limits: Floats, floor: float
) -> float:
    """The floor or the largest limit, after Gaffke's bound on the smaller class has lowered them.

    Each placement is first raised as far as any weights on the larger class could raise it.
    """
    raised = kl_inverse_upper(np.minimum(round_up(small.values), 1), z2[:, None] ** 2 / (2 * n))
    raised = np.column_stack([raised, np.ones(z1.size)])
    levels, counts, bound = log_ndtr(-z1), np.append(small.counts, 1.0), floor

    def excess(i: int, s: float) -> float:
        return log_tail(raised[i] - s, counts, _ACCURACIES) - float(levels[i]) if s < 1 else -1.0

    # From coarse to fine, so that few corners set a new record and need their root.
    for i in sorted(range(z1.size), key=lambda i: -((i + 1) & -(i + 1))):
        limit = float(limits[i])
        if limit <= bound or excess(i, bound) <= 0:
            continue
        if excess(i, limit) <= 0:
            limit = least_accepted(
                partial(excess, i), bound if bound > floor else limit, (limit - bound) / 8
            )
        bound = max(bound, limit)
    return bound
