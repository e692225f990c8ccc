"""Upper bounds on a mean over pairs of a positive and a negative: a change in AUC, and groups.

A pair's loss is 1 if the negative outscores the positive, and 1/2 on a tie. With two models it is
the mean of their losses, so negating the baseline's scores makes it (1 - the change in AUC)/2.
docs/proofs.md has the proofs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._numerics.rounding import least_accepted
from pacbayes.bounds._auc import Placements, placements_of, region, reweighted_mean

_ROUNDOFF = 1e-9  # Covers the sums over rows.
_WEIGHT_SHARE = 0.02  # Of delta, for the chance of a group heavier than any that was seen.
_LEAST_MASS = 1e-100  # Of all pairs. Less proves nothing, and its square may underflow.
_STAKES = 1 / (1 + 2.0 ** (np.arange(-120, 200) / 8))  # As shares of the greatest.


def paired_placements(
    positive_scores: Sequence[Floats], negative_scores: Sequence[Floats]
) -> tuple[Placements, Placements, float]:
    """Each class's rows by their mean loss, and a bound on the deviation of all pairs' losses.

    Each argument has one array for each model. The result ignores the order of the rows.
    """
    m, n, models = len(positive_scores[0]), len(negative_scores[0]), len(positive_scores)
    halves, losses = (np.zeros(m, np.int64), np.zeros(n, np.int64)), []
    for x, y in zip(positive_scores, negative_scores, strict=True):
        by_x, by_y = np.argsort(x), np.argsort(y)
        below, up_to = (np.searchsorted(y[by_y], x[by_x], side) for side in ("left", "right"))
        beaten = np.bincount(below, minlength=n + 1) + np.bincount(up_to, minlength=n + 1)
        halves[0][by_x] += 2 * n - below - up_to
        halves[1][by_y] += np.cumsum(beaten[:n])
        losses.append(1 - int(below.sum() + up_to.sum()) / (2 * m * n))
    deviation = math.sqrt(_squared(losses) - (sum(losses) / models) ** 2 + _ROUNDOFF / 100)
    shares = (np.sort(halves[0]) / (2 * n * models), np.sort(halves[1]) / (2 * m * models))
    return placements_of(shares[0]), placements_of(shares[1]), deviation


def _squared(losses: Sequence[float]) -> float:
    """From the sum of each model's losses, a bound on the sum of the squares of their mean."""
    return float(np.minimum.outer(losses, losses).mean())


def paired_bound(first: Placements, second: Placements, deviation: float, delta: float) -> float:
    """An upper bound on the mean of any fixed loss in [0, 1] of a row from each of two classes.

    It holds for independent rows, i.i.d. within each class, given the two class sizes.
    Source: docs/proofs.md, from the theorem behind `gaffke`.

    >>> scores = np.arange(1000.0)
    >>> same = paired_placements([scores + 500, -scores - 500], [scores, -scores])
    >>> round(paired_bound(*same, 0.05), 3)
    0.503
    """
    small, large = sorted((first, second), key=lambda side: side.size)
    m, n = small.size, large.size
    z1, z2 = region(m, n, delta)
    mean = float(small.counts @ small.values) / m
    linear = reweighted_mean(small, z1) + reweighted_mean(large, z2) - mean
    # What reweighting both classes can add to the sum of what each does alone.
    norm, rest1, rest2 = deviation * math.sqrt(m * n), 1 + z1 * z1 / 2, 1 + z2 * z2 / 2
    row, column, entry = (min(max(mean, 1 - mean) * math.sqrt(size), norm) for size in (n, m, 1))
    cross = z1 * z2 * norm + rest1 * z2 * row + z1 * rest2 * column + rest1 * rest2 * entry
    return min(float(np.max(linear + cross / (m * n))) + _ROUNDOFF, 1.0)


@dataclass(frozen=True, kw_only=True)
class PairMoments:
    """Means over the pairs of ``n`` groups, each of which spreads a weight of at most 1 over rows.

    Two groups' mass is the weight of all pairs of a positive from one and a negative from the
    other, and their loss is those pairs' weighted loss. ``loss`` and ``mass`` are the means.

    The next two hold a, b and c such that a - 2 b t + c t^2 is at least the mean square of
    loss - t mass: of each two groups' own, and of each group's mean with all the others.
    ``heaviest`` is the largest weight of a group, if the bound is to use it.
    """

    n: int
    loss: float
    mass: float
    of_pairs: tuple[float, float, float]
    of_groups: tuple[float, float, float]
    heaviest: float | None

    def mirrored(self) -> Self:
        """The moments of 1 less each pair's loss."""
        first, second = ((a - 2 * b + c, c - b, c) for a, b, c in (self.of_pairs, self.of_groups))
        return replace(self, loss=self.mass - self.loss, of_pairs=first, of_groups=second)


def pair_moments(
    scores: Sequence[Floats], positive: Bools, weights: Floats, groups: Ints, *, weigh: bool
) -> PairMoments | None:
    """The moments of rows in groups numbered from 0, unless no two groups form a pair.

    ``weigh`` keeps the heaviest group's weight, which narrows the bound if it is well below 1. The
    design must decide that, and not the rows. It rules out classes of fixed sizes.
    """
    p, q = (np.bincount(groups, weights * in_class) for in_class in (positive, ~positive))
    n = len(p)
    masses, losses, products = p * (q.sum() - q) + q * (p.sum() - p), np.zeros(n), []
    if masses.sum() < _LEAST_MASS:
        return None
    for model in scores:
        ranks = np.unique(model, return_inverse=True)[1]
        inverted, by_p, by_q = (
            _inverted(ranks, positive, weights * factor) for factor in (1, p[groups], q[groups])
        )
        inverted -= _inverted(ranks, positive, weights, groups)
        losses += np.bincount(groups, weights * inverted) / len(scores)
        products.append(float(weights @ (q[groups] * by_p + p[groups] * by_q)))
    # Sums of mass times loss, and of mass squared. Each group's pair with itself only adds.
    sums = _squared(products), float(np.mean(products)), 2 * ((p @ p) * (q @ q) + (p @ q) ** 2)
    loss, mass = np.clip(losses, 0.0, masses) / (n - 1), masses / (n - 1)
    return PairMoments(
        n=n,
        loss=float(min(loss.mean(), mass.mean())),
        mass=float(mass.mean()),
        of_pairs=(sums[0] / (n * n - n), sums[1] / (n * n - n), float(sums[2]) / (n * n - n)),
        of_groups=(float(loss @ loss) / n, float(loss @ mass) / n, float(mass @ mass) / n),
        heaviest=min(float(np.max(p + q)), 1.0) if weigh else None,
    )


def _inverted(ranks: Ints, positive: Bools, weights: Floats, groups: Ints | None = None) -> Floats:
    """For each row, the weight of the other class that it is inverted with, a tie counting a half.

    With ``groups``, only the rows of its own group count.
    """
    if groups is not None:
        ranks = np.unique(groups * len(ranks) + ranks, return_inverse=True)[1]
    hits, others = (np.bincount(ranks, weights * in_class) for in_class in (positive, ~positive))
    below, above = np.cumsum(hits) - hits / 2, np.cumsum(others[::-1])[::-1] - others / 2
    inverted = np.where(positive, above[ranks], below[ranks])
    if groups is not None:  # Take out the later groups' negatives, and the earlier ones' positives.
        p, q = (np.bincount(groups, weights * in_class) for in_class in (positive, ~positive))
        earlier, later = np.cumsum(p) - p, np.cumsum(q[::-1])[::-1] - q
        inverted -= np.where(positive, later[groups], earlier[groups])
    return inverted


def grouped_bound(moments: PairMoments, delta: float) -> float:
    """An upper bound on the expected loss of two independent groups over their expected mass.

    It holds for i.i.d. groups, however the rows of one depend on each other. The groups are dealt
    into small blocks, whose own pairs give independent values. The test on those is averaged over
    all the ways to deal, and so uses no seed.
    Source: docs/proofs.md, from the theorem behind `gaffke`.
    """
    n, loss, mass, size = moments.n, moments.loss, moments.mass, block_size(moments.n)
    if n <= size:
        return 1.0
    pairs = math.comb(size, 2)
    most = size * size // 4 / pairs  # Of a block's mean mass.
    cap, cut_off = most, 0.0
    if (heaviest := moments.heaviest) is not None:
        # A block all but never holds two groups that are heavier than any that was seen.
        cap = min(((size - 1) * heaviest + (size - 1) ** 2 // 4 * heaviest**2) / pairs, most)
        cut_off = pairs * (math.log(delta * _WEIGHT_SHARE) / n) ** 2 * most
        delta *= 1 - _WEIGHT_SHARE
    z, observed = -float(ndtri(min(delta, 0.5))), loss / mass
    nats = (1 + z * math.exp(-z * z / 2) / math.sqrt(2 * math.pi) / min(delta, 0.5)) / 2
    # What a block's variance has of the pairs' variance, and of the variance of the groups' means.
    parts = np.array([n - size - 1, 2 * (size - 2) * (n - 1)]) * ((n - size) / (n - 2) / (n - 3))
    a, b, c = parts @ np.array([moments.of_pairs, moments.of_groups]) / pairs
    a += _ROUNDOFF * c

    def excess(t: float) -> float:
        mean = loss - t * mass
        top, floor = max((1 - t) * cap - mean, 0.0) + _ROUNDOFF, -t * most - mean
        variance = max(a - 2 * b * t + c * t * t - parts.sum() / pairs * mean**2, 0.0)
        stakes, moved = _STAKES / top, -np.log1p(-_STAKES)
        bend = (moved - _STAKES) / top**2
        removed = np.maximum(floor, -stakes / (2 * bend))
        cost = (nats + moved - stakes * removed - bend * removed**2) / (n // size)
        margin = float(np.min((cost + bend * variance) / stakes))
        return mean + (1 - t) * cut_off + margin + _ROUNDOFF

    return least_accepted(excess, observed, 1 / math.sqrt(n))


def block_size(n: int) -> int:
    """Larger blocks waste fewer pairs, and make one unseen bad block cost more.

    Odd ones do best.
    """
    return 3 + 2 * sum(n >= least for least in (2_000, 20_000, 200_000))
