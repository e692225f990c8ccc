"""One test for the difference or the ratio of two means, which may share their observations.

An observation has a weight w in [0, 1] and a value x in [0, 1] for each of several members, and a
member's mean is E[w x] / E[w]. At the true means a and b of two members,

    g = w (x - a) - balance w' (x' - b)

has the mean 0, whatever the balance is. With the right one, a test of that is a test of the
contrast alone, to first order. It is Vlassis and Thomas's test, with the gamma tail of the bound
for strata, so sums and products are all that it needs. The proof is in docs/proofs.md.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainccinv

from pacbayes._numerics import Floats, Ints

BOX_SHARE = 1 / 160  # Of delta, for each end of the box on two means and their mean weights.
_STAGES = ((1, 8), (4, 32), (16, 512))  # Cells of the balance, and steps of the second mean.
_AT_A_TIME = 2**19  # Pairs times cells times steps.
_MOST_BALANCE = 1e9
_ROUNDOFF = 1e-12  # Of a mean, and relative to a sum.
_TINY = 1e-150


@dataclass(frozen=True, kw_only=True)
class Members:
    """The ``totals`` over the observations of each member's two masses, w x and w (1 - x).

    ``products[i, j]`` holds the sums of member i's masses times member j's, as a 2 by 2 matrix.
    Each may be too low by ``blurs[i, j]``. A member's observed values lie between ``least`` and
    ``most``. Unless they are ``shared``, each observation belongs to one member, which has so many
    ``rows``. Those are None if every weight is 1 by design.
    """

    totals: Floats
    products: Floats
    blurs: Floats
    least: Floats
    most: Floats
    shared: bool
    rows: Floats | None = None

    @property
    def weights(self) -> Floats:
        return np.asarray(self.totals.sum(axis=1) + 1e-100)

    @property
    def means(self) -> Floats:
        return np.asarray(self.totals[:, 0] / self.weights)

    def ends(self, level: float | Floats) -> Floats:
        """A row of lower and a row of upper bounds on the means, each at that level."""
        (bad, good), products = self.totals.T, np.diagonal(self.products).reshape(4, -1)[[0, 1, 3]]
        lows = 1 - _most_share(good, bad, products[::-1], level, 1 - self.most)
        return np.array([lows, _most_share(bad, good, products, level, self.least)])

    def most_odds(self, first: Ints, second: Ints, level: float) -> Floats:
        """An upper bound on E[w] / E[w'], from one or two bounds at that level."""
        if not self.shared:
            least, most = self._expected_weights(level)
            return np.asarray(most[first] / least[second])
        pairs = (first, first), (first, second), (second, second)
        products = np.array([self.products[pair].sum(axis=(1, 2)) for pair in pairs])
        share = _most_share(self.weights[first], self.weights[second], products, level)
        return np.asarray(share / (1 - share + _TINY))

    def _expected_weights(self, level: float) -> tuple[Floats, Floats]:
        if (n := self.rows) is None:
            return self.weights, self.weights
        weights, squares = self.weights, np.diagonal(self.products).sum(axis=(0, 1))
        rest = np.maximum(n - weights, 0.0)
        products = np.array([squares, weights - squares, rest - weights + squares])
        least = 1 - _most_share(rest, weights, products[::-1], level)
        return n * least + 1e-100, n * _most_share(weights, rest, products, level)

    def product(self, first: Ints, second: Ints, a: Floats, b: Floats) -> Floats:
        """A lower bound on the sum of w (x - a) w' (x' - b). The last axis is that of the pairs."""
        (both, only_first), (only_second, neither) = self.products[first, second].transpose(1, 2, 0)
        blur = self.blurs[first, second]
        alike = (1 - a) * (1 - b) * both + a * b * neither
        unlike = (1 - a) * b * (only_first + blur) + a * (1 - b) * (only_second + blur)
        return np.asarray(alike - unlike)


@dataclass(frozen=True)
class Contrast:
    """The first member's ``value`` less the second's or, as a ``ratio``, over it.

    The value rises with the mean. Its ratio to the ``power`` is about how much faster the contrast
    moves with the second mean than with the first. Any power is valid.
    """

    value: Callable[[Floats], Floats]
    ratio: bool
    power: int

    def at_most(self, a: Floats, b: Floats) -> Floats:
        """The contrast at these means, raised past rounding errors."""
        a, b = np.clip(a + _ROUNDOFF, 0, 1), np.clip(b - _ROUNDOFF, 0, 1)
        return self.quotient(a, b) if self.ratio else self.value(a) - self.value(b)

    def quotient(self, a: Floats, b: Floats) -> Floats:
        return (self.value(a) + _TINY) / (self.value(b) + _TINY)


def largest_contrast(
    members: Members, first: Ints, second: Ints, contrast: Contrast, delta: float
) -> float:
    """The largest of the pairs' upper bounds on their contrast. Each holds at delta on its own.

    The observations are independent, and i.i.d. if they are shared, or else within each member.
    A pair's bound is refined in stages, but only while it could still be the largest.
    Source: docs/proofs.md, from Vlassis and Thomas (2026) and Berger and Boos (1994).
    """
    box = members.ends(delta * BOX_SHARE)

    def refined(pairs: Ints, bounds: Floats, stages: tuple[tuple[int, int], ...]) -> Floats:
        for cells, steps in stages:
            size = _AT_A_TIME // (cells * steps)
            for start in range(0, len(pairs), size):
                chosen, ceilings = pairs[start : start + size], bounds[start : start + size]
                pair = first[chosen], second[chosen]
                a, b = box[:, pair[0]], box[:, pair[1]]
                tilts = _tilts(members, pair, a, b, contrast, ceilings)
                balances = _balances(members, pair, tilts, delta * BOX_SHARE, cells)
                standing = _standing(members, pair, a, b, balances, contrast, delta, steps)
                np.minimum(ceilings, standing, out=ceilings)
        return bounds

    pairs, largest = np.arange(len(first)), -np.inf
    bounds = contrast.at_most(box[1, first], box[0, second])
    for stage in range(len(_STAGES) + 1):
        if len(pairs):
            best = np.array([bounds.argmax()])
            largest = max(largest, refined(pairs[best], bounds[best], _STAGES[stage:])[0])
            bounds[best] = -np.inf
            pairs, bounds = pairs[bounds > largest], bounds[bounds > largest]
            bounds = refined(pairs, bounds, _STAGES[stage : stage + 1])
    return float(largest)


def _tilts(
    members: Members,
    pair: tuple[Ints, Ints],
    a: Floats,
    b: Floats,
    contrast: Contrast,
    ceilings: Floats,
) -> Floats:
    """The least and the greatest power of the values' ratio that could make the bound false."""
    if contrast.ratio:  # A ratio below the observed one makes no bound false.
        ratios = np.array([contrast.at_most(*members.means[np.array(pair)]), ceilings])
    else:
        ratios = contrast.quotient(a, b[::-1])
    return np.asarray(np.clip(ratios, 0.1, 10) ** contrast.power)


def _balances(
    members: Members, pair: tuple[Ints, Ints], tilts: Floats, level: float, cells: int
) -> Floats:
    """The ends of so many cells, of which one holds the true balance."""
    odds = np.array([1 / members.most_odds(*pair[::-1], level), members.most_odds(*pair, level)])
    least, most = np.clip(odds * tilts, 1 / _MOST_BALANCE, _MOST_BALANCE)
    return np.asarray(least * (most / least) ** np.linspace(0, 1, cells + 1)[:, None])


def _standing(
    members: Members,
    pair: tuple[Ints, Ints],
    a: Floats,
    b: Floats,
    balances: Floats,
    contrast: Contrast,
    delta: float,
    steps: int,
) -> Floats:
    """A bound on the contrast of all means in the box, a by b, that the test does not refute."""
    seen, weights = members.means[np.array(pair)], members.weights[np.array(pair)]
    for _ in range(1 + 2 * (len(balances) > 2)):  # Each round cuts the box down to what stands.
        margins = _margins(members, pair, a, b, balances, delta * (1 - 8 * BOX_SHARE))
        stairs = b[0] + (b[1] - b[0]) * np.linspace(0, 1, steps + 1)[:, None]
        moved = ((stairs[1:] - seen[1]) * weights[1])[:, None] * balances
        room = (margins + np.maximum(moved[:, :-1], moved[:, 1:])).max(axis=1)
        tops = np.minimum(seen[0] + room / weights[0], a[1])
        stands = tops + _ROUNDOFF >= a[0]
        a[1], b[0] = tops[-1], np.where(stands, stairs[:-1], b[1]).min(axis=0)
    bounds = np.where(stands, contrast.at_most(tops, stairs[:-1]), -np.inf)
    return np.asarray(np.maximum(bounds.max(axis=0), contrast.at_most(*seen)))


def _margins(
    members: Members, pair: tuple[Ints, Ints], a: Floats, b: Floats, balances: Floats, level: float
) -> Floats:
    """For each cell between two balances: the test refutes means at which -sum g is larger."""
    (first, second), larger = pair, balances[1:]
    joined = np.add if members.shared else np.maximum
    top = joined(1 - a[0], larger * b[1])
    below = np.maximum([a[1] - members.least[first], members.most[second] - b[0]], 0.0)
    bottom = joined(below[0], larger * below[1])
    a, b = a[:, None, None], b[:, None]  # The squares are greatest at a corner.
    squares = members.product(first, first, a, a) + _ROUNDOFF * members.weights[first]
    others = members.product(second, second, b, b) + _ROUNDOFF * members.weights[second]
    squares = squares + balances * (balances * others - 2 * members.product(first, second, a, b))
    worst = squares.max(axis=(0, 1))
    return gamma_shortfall(top, bottom, np.maximum(worst[:-1], worst[1:]), level)


def _most_share(
    part: Floats, rest: Floats, products: Floats, level: float | Floats, least: float | Floats = 0.0
) -> Floats:
    """An upper bound on s = E[u] / E[u + v], from the same test of (1 - s) u - s v.

    ``part`` and ``rest`` are the sums of u and v, and the ``products`` those of u u, u v and v v.
    Both lie in [0, 1]. So does their sum, if no u / (u + v) was below a ``least`` above 0.
    """
    total, (own, mixed, other) = part + rest + _TINY, products
    seen, ceiling = part / total, np.ones(len(part))
    for _ in range(4):
        share = np.array([seen, ceiling])
        squares = (1 - share) ** 2 * own + share**2 * other - 2 * share * (1 - share) * mixed
        worst = squares.max(axis=0) + _ROUNDOFF * total
        reach = gamma_shortfall(1 - seen, ceiling - least, worst, level)
        ceiling = np.minimum(ceiling, seen + reach / total + _ROUNDOFF)
    return ceiling


def gamma_shortfall(top: Floats, bottom: Floats, squares: Floats, level: float | Floats) -> Floats:
    """How far below 0 a sum of terms with the mean 0 falls, but for a chance of ``level``.

    No term could be above ``top``. None was below -``bottom``, and their ``squares`` add up to at
    most so much.
    """
    unit = np.maximum(top, bottom) + _ROUNDOFF
    shape = np.maximum((top**2 + squares) / unit**2, 1.0)
    distance = np.maximum(gammainccinv(shape, level * (1 - 1e-8)) - shape, 1 + np.sqrt(shape + 1))
    return np.asarray((top + unit * distance) * (1 + 1e-9))
