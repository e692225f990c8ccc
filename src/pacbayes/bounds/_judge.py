"""A bound on the mean of a loss that is known on a few rows, helped by a judge that scores all.

A *scale* turns the judge's score into a number c in [0, 1]. For any *trust* t, the mean loss is
that of loss - t c, from the labelled rows, plus that of t c, from the others. Both parts go into
one test of Vlassis and Thomas, so there is one margin, not two.

That test needs a scale and a trust that do not depend on the sample. So both are defined by the
law of the rows, and are unknown. The sample rules out most of them, and a mean is refuted only if
all the others refute it (Berger and Boos, 1994). The proof is in docs/proofs.md, and stored
certificates rest on every constant here.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, product
from typing import Any

import numpy as np

from pacbayes._numerics import Floats, Ints
from pacbayes._numerics.rounding import SLACK, least_accepted, round_up
from pacbayes.bounds._gaffke import gaffke_quantile, hull_log_tail, log_tail
from pacbayes.bounds._holdout import quantile_rank

_FEWEST_LABELS, _LEAST_DELTA = 80, 2e-5  # Below these, no judge repays its cost.
_LABELS_FOR_GRADES = 300  # With fewer, only a judge with about two verdicts is used.
_SCALE_MISS = 1e-6  # The chance that the true scale is not listed.
_SLOPE_SHARE = 1 / 50  # Of delta, for each end of the interval on the slope.
_MINOR_SHARE = 1 / 1000  # For each end of the interval on the mean of c, and for the labels alone.
_STEPS = 4  # A scale has from this many steps to twice as many.
_MOST_SCALES = 400  # Past this, the labels alone decide.
_STEEPEST = 4.0  # The trust is constant well before the slope reaches this, or its negative.
_LEVELS = np.linspace(0, 1, 33)  # The values of c at which the worst row is sought.


@dataclass(frozen=True)
class JudgedSample:
    """Rows, sorted into bands of the judge's score on which every scale is constant.

    ``counts[i]`` labelled rows lie in band ``bands[i]``, and have the mean loss ``losses[i]``.
    Their losses differ by at most ``blur``. ``unlabelled`` counts the other rows of each band.
    """

    bands: Ints
    losses: Floats
    counts: Floats
    blur: float
    unlabelled: Floats

    @property
    def sizes(self) -> tuple[float, float]:
        """The numbers of rows with a label, and without one."""
        return float(self.counts.sum()), float(self.unlabelled.sum())

    @property
    def band_sizes(self) -> Floats:
        """The rows of each band, with or without a label."""
        return self.unlabelled + np.bincount(self.bands, self.counts, self.unlabelled.size)


def judge_can_help(labelled: float, unlabelled: float, delta: float = 0.05) -> bool:
    """Whether the judge is consulted at all. No score and no loss has a say in this."""
    return _FEWEST_LABELS <= labelled <= unlabelled and delta >= _LEAST_DELTA


def plausible_scales(scores: Floats, counts: Ints, labelled: int) -> tuple[Ints, Floats]:
    """The band of each score, and the scales that the rows leave open, with a value for each band.

    The scores are distinct and rise, and ``counts`` has all rows, with a label or without. The true
    scale climbs from 0 to 1 in equal steps, between a low and a high quantile of the finite scores.
    With few labels it is 0 throughout, unless nearly all rows lie at one end of it or the other.
    If the rows leave too many scales open, none is listed.
    """
    rows = int(counts.sum())
    tail = max(1 / math.sqrt(labelled), 20 / labelled)
    ranks = _ranks(rows, tail)
    finite = np.isfinite(scores)
    values, weights = np.append(scores[finite], np.inf), counts[finite]
    lows = values[np.searchsorted(np.cumsum(weights), ranks)]
    values[-1] = -np.inf
    highs = values[weights.size - 1 - np.searchsorted(np.cumsum(weights[::-1]), ranks[::-1])]
    staircases = list(islice(_staircases(lows, highs, scores), _MOST_SCALES + 1))
    if len(staircases) > _MOST_SCALES:
        return np.zeros(scores.size, dtype=np.int64), np.empty((0, 1))
    places = [np.searchsorted(scores, edges) for edges in staircases]
    if labelled < _LABELS_FOR_GRADES:
        few, many = _ranks(rows, tail / 2)
        graded = [counts[steps[0] : steps[-1]].sum() if steps.size else 0 for steps in places]
        places = [steps for steps, size in zip(places, graded, strict=True) if size < many]
        if max(graded) >= few:
            places.append(np.empty(0, dtype=np.int64))
    starts = np.setdiff1d(np.concatenate([[0], *places]), [scores.size])
    scales = [np.searchsorted(steps, starts, "right") / max(steps.size, 1) for steps in places]
    return np.searchsorted(starts[1:], range(scores.size), "right"), np.unique(scales, axis=0)


def _ranks(rows: int, share: float) -> list[int]:
    """The ranks of the two rows that bracket a quantile, each but for a fifth of the miss."""
    lowest = rows + 1 - quantile_rank(rows, share, _SCALE_MISS / 5, below=True)
    return [lowest, quantile_rank(rows, share, _SCALE_MISS / 5)]


def _staircases(lows: Floats, highs: Floats, scores: Floats) -> Iterator[list[float]]:
    """The scores at which a scale steps up, for each pair of quantiles within these limits.

    They are the multiples of a power of two that lie above the low quantile and not above the high
    one, for the greatest power that has `_STEPS` of them. Equal quantiles give no step.
    """
    if lows[1] >= highs[0]:
        yield []
    if lows[0] >= highs[1]:
        return
    least_low, most_low, least_high, most_high = (
        Fraction(limit) for limit in np.clip([*lows, *highs], lows[0], highs[1])
    )
    # Where the limits meet at one score, steps finer than the gap to its neighbours repeat.
    nearest = np.abs(scores[scores != float(most_low)] - float(most_low)).min()
    finest = Fraction(nearest) / (8 * _STEPS) if most_low == least_high else 0
    width = Fraction(2) ** math.frexp(most_high - least_low)[1]
    while width > finest and least_high // (2 * width) - most_low // (2 * width) < _STEPS:
        lowest = max(least_low // width, least_high // width - 2 * _STEPS)
        for first in range(lowest, min(most_low // width, most_high // width - _STEPS) + 1):
            for last in range(first + _STEPS, first + 2 * _STEPS):
                possible = least_high // width <= last <= most_high // width
                if possible and (finest or last // 2 - first // 2 < _STEPS):
                    yield [float(step * width) for step in range(first + 1, last + 1)]
        width /= 2


def assisted(sample: JudgedSample, scales: Floats, delta: float) -> float:
    """An upper bound on the mean loss, for a sample in the bands of `plausible_scales`.

    It uses no seed and ignores the order of the rows. Unless `judge_can_help`, it is `gaffke` on
    the labels. It holds when all rows are i.i.d., losses lie in [0, 1], and the numbers of rows
    with and without a label are fixed beforehand. Nothing is assumed of the judge's scores.
    Source: docs/proofs.md, from the theorem of Vlassis and Thomas (2026, arXiv:2607.08415).

    >>> bands, losses, counts = np.array([[0, 0, 1, 1], [0, 1, 0, 1], [180, 20, 20, 180]])
    >>> sample = JudgedSample(bands, 1.0 * losses, 1.0 * counts, 0.0, np.array([4000.0, 4000]))
    >>> round(assisted(sample, scales=np.array([[0.0, 1.0]]), delta=0.05), 3)
    0.529
    """
    blind = np.zeros(sample.unlabelled.size)
    if not judge_can_help(*sample.sizes, delta):
        return _Test(sample, blind, delta).least_refuted(math.log(delta), (0.0, 0.0))
    ceiling = _Test(sample, blind, delta).least_refuted(math.log(delta * _MINOR_SHARE), (0.0, 0.0))
    level = math.log(delta * (1 - 2 * _SLOPE_SHARE - 3 * _MINOR_SHARE) - _SCALE_MISS) - 1e-12
    bound = 0.0 if len(scales) else ceiling
    for scale in scales:
        test, limit = _Test(sample, scale, delta), ceiling
        floor = max(bound, estimate(sample, scale)[0])
        # Only the means from the floor to the limit are still in question. The fewer they are,
        # the more closely the trust is known, so a second round refutes more of them.
        for _ in range(2):
            if floor < limit:
                limit = min(limit, test.least_refuted(level, test.trusts((floor, limit))))
        bound = max(floor, limit)
    return min(bound, ceiling)


def estimate(sample: JudgedSample, scale: Floats) -> tuple[float, float]:
    """The labels' mean as the judge corrects it, and the trust that the observed slope earns."""
    (labelled, unlabelled), placed = sample.sizes, scale[sample.bands]
    shares = sample.counts / labelled
    mean, centre = float(shares @ sample.losses), float(shares @ placed)
    covariance = float(shares @ ((placed - centre) * sample.losses))
    toll = _toll(math.copysign(1.0, covariance), mean, labelled)
    kept = covariance - toll if abs(covariance) > abs(toll) else 0.0
    trust = _trust(kept / (float(shares @ (placed - centre) ** 2) + 1e-9), labelled, unlabelled)
    missed = float(sample.unlabelled @ (scale - centre)) / max(unlabelled, 1.0)
    return min(max(mean + trust * missed, 0.0), 1.0), trust


def _trust(slope: float, labelled: float, unlabelled: float) -> float:
    """The trust in a judge, from the slope of the loss on its scale. It rises with the slope.

    The bound pays for every trust that the labels cannot rule out. So the trust is flat near a
    slope of 0, where a useless judge lies, and for steep slopes, where more would gain little.
    With many labels it tends to the coefficient that has the least variance.
    """
    noise, most = 1 / math.sqrt(labelled), 1 - 1.6 * labelled**-0.25
    shrunk = max(slope - noise / 2, 0.0) + min(slope + 3 * noise, 0.0)
    stretched = shrunk * (1 + min(6 * noise, 0.3))
    return min(max(stretched, -most), most) * unlabelled / (labelled + unlabelled)


def _toll(slope: float, mean: Any, labelled: float) -> Any:
    """What is taken off the covariance, in the slope's direction, before it earns any trust.

    It is about what the worst rows that the labels may have missed could add. Without it, labels
    that hardly vary would leave a high trust open, and pay for it.
    """
    direction = min(max(2 * slope * math.sqrt(labelled), -1.0), 1.0)
    return direction * 4.5 * (1 - mean) / labelled


class _Test:
    """The tests for one scale. ``centres`` are the ends of an interval for the mean of c."""

    def __init__(self, sample: JudgedSample, scale: Floats, delta: float) -> None:
        self.sample, self.scale, self.delta = sample, scale, delta
        self.placed = scale[sample.bands]
        self.centres = (0.0, 0.0)
        if scale.any():
            values, index = np.unique(scale, return_inverse=True)
            counts, miss = np.bincount(index, sample.band_sizes).astype(float), delta * _MINOR_SHARE
            below = 1 - gaffke_quantile(1 - values[::-1], counts[::-1], miss)
            self.centres = below - SLACK, gaffke_quantile(values, counts, miss)

    def least_refuted(self, level: float, trusts: tuple[float, float]) -> float:
        """The least mean loss whose log p-value is at most the level, for any trust in between."""
        sample, (labelled, unlabelled) = self.sample, self.sample.sizes
        trust, centre = np.array(list(product(trusts, self.centres))).T[..., None]
        ratio, seen = labelled / max(unlabelled, 1.0), sample.unlabelled > 0
        residuals = sample.losses - trust * (self.placed - centre)
        corrections = ratio * trust * (self.scale[seen] - centre)
        ends = trust * (np.array([0.0, 1.0]) - centre)
        counts = np.concatenate([sample.counts, sample.unlabelled[seen], [1.0]])
        blurs = np.where(np.arange(counts.size) < sample.counts.size, sample.blur, 0.0)

        def excess(mean: float) -> float:
            top = np.maximum(1 - mean - ends, ratio * ends).max(axis=1, keepdims=True)
            gaps = np.hstack([residuals - mean, corrections, top]) + SLACK
            highest = np.minimum(gaps.max(axis=0) + blurs, gaps[:, -1].max())
            return min(hull_log_tail(gaps, counts, blurs), log_tail(highest, counts)) - level

        step = 0.5 / math.sqrt(labelled)
        guess = float(sample.counts @ sample.losses) / labelled + step
        return min(round_up(least_accepted(excess, guess, step)), 1.0)

    def trusts(self, means: tuple[float, float]) -> tuple[float, float]:
        """An interval for the trust, if the mean loss lies between these."""
        if not self.scale.any():
            return 0.0, 0.0
        low, high = (sign * self._slope_limit(sign, means) for sign in (-1, 1))
        return _trust(low, *self.sample.sizes), _trust(high, *self.sample.sizes)

    def _slope_limit(self, sign: int, means: tuple[float, float]) -> float:
        """An upper limit on sign times the slope b, at which E (x - m - b (c - u)) (c - u) = toll.

        Here m is the mean of the loss x, and u that of c. As u runs from u0 to u1, the pair of
        c - u and its square stays in a triangle. Its corners are the pairs at u0 and at u1, and
        c - (u0 + u1) / 2 with (c - u0) (c - u1).
        """
        sample, (low, high) = self.sample, self.centres
        # Beside the rows lie the extremes: both ends of the loss, at each level of c.
        losses = np.concatenate([sample.losses, np.repeat([0.0, 1.0], _LEVELS.size)])
        placed = np.concatenate([self.placed, _LEVELS, _LEVELS])
        corners = product(means, [(low, low), (low, high), (high, high)])
        mean, first, second = np.array([(m, *pair) for m, pair in corners]).T[..., None]
        products = (losses - mean) * (placed - (first + second) / 2)
        squares = (placed - first) * (placed - second)
        counts, size = np.append(sample.counts, 1.0), sample.counts.size
        blurs = np.append(np.full(size, sample.blur), 0.0)
        level = math.log(self.delta * _SLOPE_SHARE) - 1e-12

        def excess(place: float) -> float:
            slope = _STEEPEST * (2 * place - 1)
            toll = _toll(sign * slope, mean, sample.sizes[0])
            terms = sign * (products - toll) - slope * squares + 8 * SLACK
            top = terms[:, size:].max(axis=1) + abs(slope) * _LEVELS[1] ** 2 / 4
            return hull_log_tail(np.column_stack([terms[:, :size], top]), counts, blurs) - level

        return _STEEPEST * (2 * least_accepted(excess, 0.5 + sign / 16, 1 / 32) - 1)
