"""The seeded method ``judged`` of release 0.2.0, kept so that its certificates verify.

A seed set a few rows aside, and those fixed a correction c(judge's score) in [0, height]. The mean
loss is that of loss - c, from the labelled rows, plus that of c, from the others. Both go into one
test of Vlassis and Thomas, which is repeated over cells of an interval for the mean of c.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import ndtri

from pacbayes._errors import InputError
from pacbayes._numerics import Floats
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._numerics.rounding import SLACK, least_accepted, round_down, round_up
from pacbayes._remarks import Remark
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import DERIVED, Picked
from pacbayes._results.evidence.judge import FIXED_JUDGE, RANDOM_LABELS, judge_causes
from pacbayes.bounds._gaffke import gaffke_quantile, log_tail

_RANDOM_SEED = Remark(
    "random-seed",
    "The seed that set a few rows aside was drawn afresh for these rows, as it is by default. The "
    "confidence covers that draw, and is not guaranteed for a seed that is fixed in a script.",
)
_INTERVAL_SHARE = 1 / 400  # Of delta, for each end of the interval on the correction's mean.
_CELLS = 256  # The interval is cut into these. The width of one is added to the margin.

Histogram = tuple[Floats, Floats]


@dataclass(frozen=True, kw_only=True)
class JudgeEvidence(Picked):
    """A judge's score gives each row a correction from 0 to ``height``. All are over ``grid``.

    ``residuals`` are the labelled rows' losses, rounded up, less their corrections. ``corrections``
    are those of the rows without a label. Neither holds the rows that were drawn to teach the
    correction; ``set_aside`` counts the labelled ones among them.
    """

    METHODS = ("judged",)
    ASSUMES = (RANDOM_LABELS, FIXED_JUDGE, _RANDOM_SEED, DERIVED)
    GROWS = ("residual_counts", "correction_counts")

    kind: Literal["judge"] = "judge"
    grid: int
    height: int
    set_aside: int
    residuals: tuple[int, ...] = field(repr=False)
    residual_counts: tuple[int, ...] = field(repr=False)
    corrections: tuple[int, ...] = field(repr=False)
    correction_counts: tuple[int, ...] = field(repr=False)

    def histograms(self) -> tuple[Histogram, Histogram]:
        """The residuals and the corrections, on the scale of the losses."""
        check_between(self.height, "height", 0, float(check_count(self.grid, "grid")))
        check_count(self.set_aside, "set_aside", 0)
        return (
            self._checked("residuals", self.residual_counts, -self.height, self.grid),
            self._checked("corrections", self.correction_counts, 0, self.height),
        )

    def _checked(self, name: str, counts: tuple[int, ...], low: int, high: int) -> Histogram:
        levels = getattr(self, name)
        if not levels or len(levels) != len(counts) or np.any(np.diff(levels) <= 0):
            raise InputError(f"The {name} must rise, and have one count each.")
        return check_between(levels, name, low, high) / self.grid, check_count(counts, "counts")

    def account(self, method: str, delta: float) -> Finding:
        share, histograms = self.share(delta), self.histograms()
        mean = sum(float(np.average(values, weights=counts)) for values, counts in histograms)
        return Finding(
            method=method,
            bound=judged(*histograms, self.height / self.grid, self.searched(share.each)),
            empirical=min(max(mean, 0.0), 1.0),
            n=sum(self.residual_counts),
            shares=(share,),
        )

    def facts(self) -> list[tuple[str, str]]:
        use = f"corrects by up to {self.height / self.grid:.0%} of the range"
        return [
            ("Labels set aside", f"{self.set_aside:,}, to learn how far to trust the judge"),
            ("The judge", use if self.height else "did not agree with those, and is not used"),
        ]

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        yield from judge_causes(finding, delta, *self.histograms())


def judged(residuals: Histogram, corrections: Histogram, height: float, delta: float) -> float:
    """An upper bound on E[loss], from loss - c on labelled rows and from c on the other rows.

    Each histogram holds distinct values in rising order, and their counts. The loss lies in
    [0, 1] and c in [0, height]. The bound ignores the order of the rows and rises with each
    residual. At height 0 it is `gaffke`.

    It holds when all rows are i.i.d., and their numbers, c and the height are fixed beforehand.
    Source: the theorem of Vlassis and Thomas (2026, arXiv:2607.08415).

    >>> residuals = np.array([-0.75, 0, 0.25, 1]), np.array([20.0, 180, 180, 20])
    >>> corrections = np.array([0, 0.75]), np.array([4000.0, 4000])
    >>> round(judged(residuals, corrections, height=0.75, delta=0.05), 4)
    0.5282
    """
    if height == 0:
        return gaffke_quantile(*residuals, delta)
    edges = np.linspace(*_interval(corrections, height, delta), _CELLS + 1)
    level = math.log(delta) + math.log1p(-2 * _INTERVAL_SHARE) - 1e-12
    values = np.concatenate([residuals[0], corrections[0]])
    counts = np.concatenate([residuals[1], corrections[1], [1.0]])
    labelled = np.arange(values.size) < residuals[0].size
    ratio = float(residuals[1].sum() / corrections[1].sum())

    def excess(low: float, high: float, m: float) -> float:
        """Not positive if the mean loss m is refuted for every mean of c from low to high."""
        least = m - high - SLACK  # The least mean of the residuals.
        gaps = np.where(labelled, values - least, (values - low + SLACK) * ratio)
        top = round_up(max(1 - least, (height - low + SLACK) * ratio))
        return log_tail(np.append(gaps, top), counts) - level

    mean, deviation = _normal(residuals, corrections)
    bound = 0.0
    # The outer cells nearly always give the greatest bound, and one test settles each of the rest.
    for cell in sorted(range(_CELLS), key=lambda cell: -abs(2 * cell + 1 - _CELLS)):
        test = partial(excess, edges[cell], edges[cell + 1])
        if bound == 0 or test(bound) > 0:
            guess = bound or mean - float(ndtri(delta)) * deviation
            bound = max(bound, least_accepted(test, guess, deviation / 4))
        if bound == 1:
            break
    return min(round_up(bound), 1.0)


def _interval(corrections: Histogram, height: float, delta: float) -> tuple[float, float]:
    """Gaffke's bounds from both sides on the mean of c."""
    values, counts = corrections
    cost = -math.log(_INTERVAL_SHARE)
    above = gaffke_quantile(values / height, counts, delta, cost)
    below = gaffke_quantile(1 - values[::-1] / height, counts[::-1], delta, cost)
    return max(round_down(height * (1 - below)) - SLACK, 0.0), round_up(height * above) + SLACK


def _normal(*samples: Histogram) -> tuple[float, float]:
    """The sum of the samples' means, and about its deviation. They only start the search."""
    mean, variance = 0.0, 0.0
    for values, counts in samples:
        n = float(counts.sum())
        centre = float(counts @ values) / n
        mean += centre
        variance += (float(counts @ (values - centre) ** 2) + 1) / n**2
    return mean, math.sqrt(variance)
