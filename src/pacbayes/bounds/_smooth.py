"""One bound for any smooth function of a few means, at every sample size.

Each observation has some *terms* that are not negative, of which the first is its weight. A *form*
is a linear function of the terms, and a *rate* is the ratio of two forms' means. A formula asks a
`Box` for the rates that it needs, and builds its metric from them as a quotient A / B.

The box holds each true rate in a wide interval, at a small share of delta. The rest of delta goes
to one test, of the linear part of A - t B at the true rates and the true metric t. That part has
mean 0, and the box bounds its spread, its greatest value and all that is not linear. So the box's
width counts only in the second order. The proof is in docs/proofs.md.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import lambertw, ndtri

from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._numerics.kl import kl_inverse_lower, kl_inverse_upper
from pacbayes.bounds._contrast import gamma_shortfall
from pacbayes.bounds._spans import Jet, Span, exactly

Forms: TypeAlias = Any  # A row for each form and a column for each term. Wide ones are sparse.
Corners: TypeAlias = Sequence[tuple[float, float]]  # Of a numerator and its denominator.
SHARE: Corners = ((0, 1), (1, 1))
_ONE_OF_TWO: Corners = ((0, 0.5), (1, 0.5), (1, 1))

_TEST, _BOXES, _LISTS = 0.84, 0.15, 0.01  # The shares of delta.
_POOLED = 0.25  # Of the level of the classes' denominators, for a limit on them together.
_LIST_EVENTS = 8  # Four for each of two models.
_MOST_RATES = 600  # The test's work grows with their square. Past this, the box alone is used.
MOST_DENSE = 200  # Terms.
_ROUNDS = 3
_TINY = 1e-14  # A denominator below this may be 0 but for rounding.
_MARGIN = 1e-9  # For the rounding errors of the intervals.
_ROUNDOFF = 1e-11  # Of a sum, relative to the sum of its terms' sizes.


@dataclass(frozen=True)
class Sums:
    """The ``totals`` of n observations' terms, and those of the terms' ``products`` in pairs.

    The weight lies in [0, 1]. Each of the ``layouts`` puts every other term in one slot, and a
    slot's terms add up to at most the weight. The first ``listed`` classes count in a mean over
    classes, even if these observations lack them.
    """

    n: int
    totals: Floats
    products: Forms
    layouts: Sequence[Sequence[Ints]]
    listed: int = 0

    @cached_property
    def terms(self) -> Forms:
        """Each term as a form."""
        size = len(self.totals)
        return sparse.eye_array(size, format="csr") if size > MOST_DENSE else np.eye(size)

    def paired(self, first: Forms, second: Forms) -> Floats:
        """For each row of the two, the observations' sum of one form times the other."""
        return np.asarray(((first @ self.products) * second).sum(axis=1))

    def greatest(self, coefficients: Floats) -> float:
        """The most that any observation could give a form with these coefficients, or else 0."""
        sums = [sum(coefficients[at].max(initial=0.0) for at in slots) for slots in self.layouts]
        return float(np.maximum(coefficients[0] + np.min(sums), 0.0))


@dataclass(frozen=True)
class Classes:
    """What is known of the classes that a model's rows show, and of those that they do not.

    A class is *common* if a sample would hardly lack it, and those that are ``sure`` are. A common
    class's share is at least ``least``. Each class's share is at most its ``most``. Half of any
    box's level goes by the shares, and half to the common classes alike, so that each has at least
    its ``parts``. The unseen classes' shares add up to at most ``unseen``, and none is above
    ``largest``.
    """

    parts: Floats
    most: Floats
    sure: Bools
    least: float
    unseen: float
    largest: float


@dataclass(frozen=True)
class _Family:
    """Rates that are boxed together.

    A slope times ``scale`` is a rate's coefficient in the test, and ``drift`` is the scale times
    the denominator's observed share of the whole, less 1. ``centred`` has the numerators less the
    observed rates times the denominators, and ``uneven`` likewise the denominators against the
    whole, if they differ from it. The sizes of drift times error add up to at most ``most``.
    """

    error: Span
    scale: Span
    drift: Span
    centred: Forms
    uneven: Forms | None
    most: float


class Box:
    """Intervals on the true rates, which hold together but for a share of delta.

    That share is split over so many ``families``. Each call of `rate` or `narrowed` takes one, and
    a rate with a denominator of its own takes two. Such a denominator is measured against the
    ``whole``, a form in [0, 1] which is the weight unless a formula sets it first.
    """

    def __init__(self, sums: Sums, families: int, delta: float, narrows: bool = True) -> None:
        self.sums, self.delta, self.left, self.narrows = sums, delta, families, narrows
        self.level = _BOXES * delta / (2 * families)
        self.whole = sums.terms[[0]]
        self.families: list[_Family] = []
        self._bases: dict[int, tuple[Floats, Floats, Floats]] = {}

    @property
    def total(self) -> Any:
        return (self.whole @ self.sums.totals)[0]

    def classes(self, shares: Forms) -> Classes:
        """The list of the classes that were seen. All classes' shares add up to the weight."""
        n, totals = self.sums.n, shares @ self.sums.totals
        level = _LISTS * self.delta / _LIST_EVENTS
        rare = math.log(n / level)  # The expected total that makes a class common.
        # The expected total m at which Chernoff's bound on the observed one is level * m / n.
        over = np.maximum(totals - 1, 1e-3)
        logs = (totals * np.log(totals) - totals - rare) / over
        expected = -over * lambertw(-np.exp(logs) / over).real * (1 - 1e-6)
        sure = expected >= rare
        doubtful = min(totals[~sure].sum() / self.total, 1.0)
        unseen = kl_inverse_upper(doubtful, -math.log(level) / self.total)
        most = kl_inverse_upper(np.minimum(totals / self.total, 1.0), rare / self.total)
        least = (rare + math.log(self.delta)) / n  # Free of delta, so a smaller one only widens.
        parts = (expected / n + sure / len(sure)) / 2
        return Classes(parts, most, sure, least, unseen, min(unseen, rare / self.total))

    def rate(
        self,
        numerators: Forms,
        denominators: Forms | None = None,
        corners: Corners = SHARE,
        classes: Classes | None = None,
    ) -> Jet:
        """The ratios of these forms' means, or of one for each of the ``classes``.

        An observation's numerator and denominator must be a mixture of the ``corners`` and (0, 0).
        The denominator is at most the whole, or else one of two whose mean is the whole. A class's
        numerator is no larger in size than its share, which is its only denominator but the whole.
        """
        wholes = self.whole[np.zeros(numerators.shape[0], dtype=int)]
        levels = self.level * (1.0 if classes is None else classes.parts)
        under = wholes if denominators is None else denominators
        observed, truth, centred = self._boxed(numerators, under, corners, levels)
        seen, share, uneven = np.ones(len(observed)), exactly(np.ones(len(observed))), None
        if denominators is not None:
            parts, kept = (_ONE_OF_TWO, 1.0) if classes is None else (SHARE, 1 - _POOLED)
            seen, share, uneven = self._boxed(denominators, wholes, parts, kept * levels)
        elif classes is not None:
            truth = truth.within(-classes.most, classes.most)
        scale = share.inverse()
        if classes is not None:  # The test leaves out the classes that are not common.
            scale = Span(scale.low * classes.sure, np.minimum(scale.high, 1 / classes.least))
        error, drift = exactly(observed) - truth, scale * exactly(seen) - exactly(1.0)
        pooled = classes is not None and denominators is not None
        most = self._pooled(seen, scale, error.size, drift.size) if pooled else math.inf
        self.families.append(_Family(error, scale, drift, centred, uneven, most))
        jet = Jet(observed, truth, {len(self.families) - 1: exactly(np.ones(len(observed)))})
        return jet.total() if classes is None else jet

    def narrowed(self, jet: Jet) -> Jet:
        """The jet with an interval from tests of its own, where its rates' would add up."""
        if not self.narrows:  # Only the observed value is wanted.
            return jet
        self.left -= 1
        below, above = (self.reach([self.test(side)], self.level) for side in (-jet, jet))
        return replace(jet, truth=jet.truth.within(jet.observed - below, jet.observed + above))

    def test(self, jet: Jet) -> Floats:
        """For the jet's linear part: limits on its spread and its values, and on what is left."""
        if sum(len(family.error.low) for family in self.families) > _MOST_RATES:
            return np.full(5, np.nan)
        left, coefficients = -jet.rest, []
        for at, family in enumerate(self.families):
            slope = jet.slopes.get(at, exactly(np.zeros_like(family.error.low)))
            most = slope.size.max() * family.most
            left += (slope * (family.drift * family.error)).total().within(-most, most)
            coefficients.append(scaled := slope * family.scale)
            coefficients += [] if family.uneven is None else [scaled * family.error]
        middle = np.concatenate([span.middle for span in coefficients])
        radius = np.concatenate([span.radius for span in coefficients])
        forms, products, with_whole = self._basis()
        centre, blur = middle @ forms, radius @ np.abs(forms)
        pull, sizes = products @ middle, np.abs(centre) + blur
        squares = middle @ pull + 2 * radius @ np.abs(pull) + radius @ np.abs(products) @ radius
        squares += _ROUNDOFF * sizes @ (self.sums.products @ sizes)
        cross = radius @ np.abs(with_whole) - middle @ with_whole
        top, depth = self.sums.greatest(blur + centre), self.sums.greatest(blur - centre)
        return np.array([squares, cross, top, np.minimum(depth, np.sqrt(squares)), left.high])

    def reach(self, tests: Sequence[Floats], level: float) -> Any:
        """By how much any mixture of these tests' jets may exceed its observed value."""
        squares, cross, top, depth, left = np.max(tests, axis=0)
        wholes = self.sums.paired(self.whole, self.whole)[0]
        return _reach(self.total, (squares, cross, wholes), top, depth, level) + left

    def _pooled(self, shares: Floats, scale: Span, errors: Floats, drifts: Floats) -> Any:
        """A limit on the sum of the classes' errors times their drifts, in size.

        The drifts are hardly all at their ends. One test for each pattern of signs limits their
        sum, each times the root of its true share. Any price on that sum gives a limit.
        """
        total, top = self.total, 2 * np.sqrt(scale.high.max())
        level = 2 * _POOLED * self.level * 0.5 ** len(shares)
        budget = _reach(total, (total * shares @ scale.high, 0.0, total), top, top, level)
        costs = (scale.low > 0) / np.sqrt(scale.high)
        prices = np.quantile(errors * np.sqrt(scale.high), np.linspace(0, 1, 33))
        return np.min(prices * budget + np.maximum(errors - prices[:, None] * costs, 0.0) @ drifts)

    def _basis(self) -> tuple[Floats, Floats, Floats]:
        """The families' forms, their products in pairs, and their products with the whole."""
        if (count := len(self.families)) not in self._bases:
            pairs = ((family.centred, family.uneven) for family in self.families)
            forms = np.vstack([_dense(one) for pair in pairs for one in pair if one is not None])
            weighed = forms @ self.sums.products
            self._bases[count] = forms, weighed @ forms.T, weighed @ _dense(self.whole)[0]
        return self._bases[count]

    def _boxed(
        self, over: Forms, under: Forms, corners: Corners, levels: Any
    ) -> tuple[Floats, Span, Forms]:
        """The observed ratios, their intervals, and the forms that they leave with a sum of 0."""
        self.left -= 1
        sums, (tops, bottoms) = self.sums, np.array(corners).T[:, :, None]
        least, width = np.min(tops / bottoms), np.ptp(tops / bottoms)
        totals = under @ sums.totals
        observed = np.clip(np.nan_to_num((over @ sums.totals) / totals), least, least + width)
        centred, gaps = over - under * observed[:, None], tops - observed * bottoms
        cross, unders = sums.paired(centred, under), sums.paired(under, under)
        squares = sums.paired(centred, centred) + _ROUNDOFF * width**2 * unders
        top, depth = gaps.max(axis=0), -gaps.min(axis=0)
        up = _reach(totals, (squares, -cross, unders), top, depth, levels)
        down = _reach(totals, (squares, cross, unders), depth, top, levels)
        place, nats = (observed - least) / width, -np.log(levels) / totals
        low, high = (least + width * f(place, nats) for f in (kl_inverse_lower, kl_inverse_upper))
        return observed, Span(low, high).within(observed - down, observed + up), centred


def _dense(forms: Forms) -> Any:
    return forms.toarray() if sparse.issparse(forms) else forms


def _reach(total: Any, sums: tuple[Any, Any, Any], top: Any, depth: Any, level: Any) -> Any:
    """A limit on the x at which the values v = u - x d pass the test that their mean is 0.

    The u add up to 0 and can only lie between -``depth`` and ``top``. The d lie in [0, 1] and add
    up to ``total``. ``sums`` are upper limits on those of u², -u d and d². Values that are at most
    M and at least -m pass only if

        -sum v  <=  m + M (1 + z²/3 + z³/36) + z sqrt(M² + sum v² - m²),

    with z the normal quantile of the level. Without -m² that is a quadratic in x, whose root limits
    the sum of the v². That goes into the whole inequality, and into the gamma tail, which is better
    where an unseen value dwarfs the rest.
    """
    squares, cross, unders = sums
    z = -ndtri(level) * (1 + _ROUNDOFF)
    unseen = top * (1 + z**2 / 3 + z**3 / 36)
    fixed, rest = depth + unseen, total - 1  # As m <= depth + x.
    a, b = rest**2 - z**2 * unders, rest * fixed + z**2 * cross
    c = fixed**2 - z**2 * (squares + top**2)
    root = (b + np.sqrt(np.maximum(b * b - a * c, 0.0))) / a
    x = np.where((rest > 0) & (a > 1e-3 * rest**2), np.maximum(root, fixed / rest), np.inf)
    squares, depth = squares + np.maximum(x * (2 * cross + x * unders), 0.0), depth + x
    least = np.minimum(depth, np.sqrt((top**2 + squares) / (1 + z**2)))  # The worst m.
    normal = least + unseen + z * np.sqrt(top**2 + squares - least**2)
    return np.fmin(x, np.fmin(normal, gamma_shortfall(top, depth, squares, level)) / total)


@dataclass(frozen=True)
class Quotient:
    """A metric as a number over ``under``, which is not negative, and its ``truth``'s interval.

    ``excess`` takes t to that number less t times ``under``. It is tighter if their common parts
    cancel before they become intervals.
    """

    excess: Callable[[float], Jet]
    under: Jet
    observed: float
    truth: Span

    @classmethod
    def of(cls, over: Jet, under: Jet | None = None, undefined: float = math.nan) -> Self:
        """``undefined`` is what the sample is said to show where it gives 0/0."""
        under = Jet(1.0, exactly(1.0)) if under is None else under
        observed = over.observed / under.observed if under.observed > _TINY else undefined
        return cls(lambda t: over - under * t, under, observed, over.truth * under.truth.inverse())

    def within(self, known: Span) -> Self:
        return replace(self, truth=self.truth.within(known.low, known.high))

    def __neg__(self) -> "Quotient":
        return Quotient(lambda t: -self.excess(-t), self.under, -self.observed, -self.truth)

    def as_jet(self, box: Box) -> Jet:
        """The metric, within limits of its own. Those take one of the box's families."""
        box.left -= 1
        low, high = (_limit(box, side, math.inf, box.level, 1) for side in (-self, self))
        seen, truth = self.observed, Span(-low, high)
        return self.excess(seen).divided(self.under, truth - exactly(seen)).of(seen, truth)


def smooth_bound(box: Box, metric: Quotient, most: float) -> float:
    """An upper bound on a metric of the box's rates, which cannot be above ``most``.

    It holds at the box's delta, for n i.i.d. observations whose terms keep to their slots, with n
    and the formula fixed beforehand. Source: docs/proofs.md, which builds on Vlassis and Thomas
    (2026) and on Berger and Boos (1994).
    """
    assert box.left >= 0
    limit = _limit(box, metric, most, min(_TEST * box.delta, 0.5), _ROUNDS)  # So that z >= 0.
    return float(min(limit + _MARGIN * (1 + abs(limit)), most))


def _limit(box: Box, metric: Quotient, most: float, level: float, rounds: int) -> Any:
    """Each round tests all values from the observed one up to the limit so far."""
    excess, under, observed = metric.excess, metric.under, metric.observed
    limit = np.fmin(metric.truth.high, most)
    if not (box.narrows and under.observed > _TINY):
        return limit
    first = box.test(excess(observed))
    for _ in range(rounds if under.slopes else 1):
        tests = [first, box.test(excess(limit))] if under.slopes else [first]
        limit = np.fmin(limit, observed + np.maximum(box.reach(tests, level), 0.0) / under.observed)
    return limit
