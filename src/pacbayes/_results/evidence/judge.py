"""People's losses on a few rows, and a judge's scores on all rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
from scipy.special import ndtri

from pacbayes._errors import InputError
from pacbayes._numerics import Bools, Floats, Ints
from pacbayes._numerics.checks import check_between, check_count
from pacbayes._remarks import Remark, Sign
from pacbayes._results.budget import Finding
from pacbayes._results.evidence.base import DERIVED, UNSEEN, Picked
from pacbayes.bounds._judge import (
    JudgedSample,
    assisted,
    estimate,
    judge_can_help,
    plausible_scales,
)

RANDOM_LABELS = Remark(
    "random-labels",
    "The labelled rows are a random sample of all rows: none was picked, skipped or scored by a "
    "person because of its content or the judge's score.",
)
FIXED_JUDGE = Remark(
    "fixed-judge",
    "The judge scored each row on its own, and was not trained, prompted or chosen with these "
    "rows' labels.",
)
_NOT_RANDOM = Sign(
    "labels-not-random",
    "The judge's scores on the labelled rows differ from those on the other rows by more than "
    "chance explains, so the labels do not speak for all rows. Draw a random sample of the rows, "
    "and have that labelled.",
    "the labelled rows were drawn at random",
)

_MOST_ENTRIES = 4096
_FALSE_REFUSALS = 1 / 5000
# Stretches of the rows, in the order of the judge's scores, in which the labels are counted.
_STRETCHES = np.array([(0, 0.1), (0, 0.3), (0, 0.5), (0, 0.7), (0, 0.9), (0.25, 0.75)])


@dataclass(frozen=True, kw_only=True)
class AssistedEvidence(Picked):
    """Rows in bands of a judge's score, with people's losses on ``n`` of them.

    ``counts[i]`` labelled rows lie in band ``bands[i]``, and have the mean loss ``losses[i]``.
    Their losses differ by at most ``blur``, which is 0 unless there are thousands of values.
    ``unlabelled`` counts the other rows of each band. Each of the ``scales`` gives every band a
    number from 0 to 1, and the bound is the worst that any of them gives.
    """

    METHODS = ("assisted",)
    ASSUMES = (RANDOM_LABELS, FIXED_JUDGE, DERIVED)
    GROWS = ("counts", "unlabelled")

    kind: Literal["assisted"] = "assisted"
    blur: float
    bands: tuple[int, ...] = field(repr=False)
    losses: tuple[float, ...] = field(repr=False)
    counts: tuple[int, ...] = field(repr=False)
    unlabelled: tuple[int, ...] = field(repr=False)
    scales: tuple[tuple[float, ...], ...] = field(repr=False)

    @classmethod
    def of(cls, scores: Floats, losses: Floats, counts: Ints) -> Self:
        """From pairs of a judge's score and a loss in [0, 1], with their counts, in any order.

        The loss is NaN for rows without a label. A score may be infinite, and the judge helps most
        if lower scores mean lower losses.
        """
        labelled = with_labels(losses)
        n, others = int(counts[labelled].sum()), int(counts[~labelled].sum())
        bands, scales = np.zeros(scores.size, dtype=np.int64), np.zeros((1, 1))
        if judge_can_help(n, others):
            distinct, places, sizes = _by_score(scores, counts)
            bands, scales = plausible_scales(distinct, sizes, n)
            bands = bands[places]
        blur, entries, means, totals = _merged(bands[labelled], losses[labelled], counts[labelled])
        unlabelled = np.bincount(bands[~labelled], counts[~labelled], scales.shape[1])
        return cls(
            blur=blur,
            bands=tuple(entries.tolist()),
            losses=tuple(means.tolist()),
            counts=tuple(totals.tolist()),
            unlabelled=tuple(unlabelled.astype(np.int64).tolist()),
            scales=tuple(map(tuple, scales.tolist())),
        )

    @property
    def n(self) -> int:
        """The number of labels."""
        return sum(self.counts)

    @property
    def mean(self) -> float:
        """The labels' mean loss, as the judge corrects it."""
        return estimate(self._sample(), self._typical_scale())[0]

    def _sample(self) -> JudgedSample:
        """The fields as arrays. It refuses those that cannot belong together."""
        width = len(self.unlabelled)
        matched = 0 < len(self.bands) == len(self.losses) == len(self.counts)
        if not matched or any(len(scale) != width for scale in self.scales):
            raise InputError("Each loss needs a band and a count, and each scale all the bands.")
        check_between(self.scales, "scales")
        return JudgedSample(
            check_between(self.bands, "bands", 0, width - 1).astype(np.int64),
            check_between(self.losses, "losses"),
            check_count(self.counts, "counts"),
            float(check_between(self.blur, "blur")),
            check_count(self.unlabelled, "unlabelled", 0),
        )

    def _typical_scale(self) -> Floats:
        """The scales' average, which serves the estimate and the report, and certifies nothing."""
        return np.asarray(np.mean(self.scales or np.zeros((1, len(self.unlabelled))), axis=0))

    def account(self, method: str, delta: float) -> Finding:
        share = self.share(delta)
        bound = assisted(self._sample(), np.array(self.scales), self.searched(share.each))
        return Finding(method=method, bound=bound, empirical=self.mean, n=self.n, shares=(share,))

    def facts(self) -> list[tuple[str, str]]:
        if not judge_can_help(self.n, sum(self.unlabelled)):
            return [("The judge", "is not used: there are too few labels, or too few other rows")]
        trust = abs(estimate(self._sample(), self._typical_scale())[1])
        use = f"corrects by up to {trust:.0%} of the range"
        return [("The judge", use if trust else "explains too little of the labels to help")]

    def causes(self, finding: Finding, delta: float) -> Iterator[tuple[str, float]]:
        yield from self.picking(finding.method, delta)
        sample, scale = self._sample(), self._typical_scale()
        corrections = estimate(sample, scale)[1] * scale
        residuals = sample.losses - corrections[sample.bands], sample.counts
        yield from judge_causes(finding, delta, residuals, (corrections, sample.unlabelled))


def with_labels(losses: Floats) -> Bools:
    """Which of the losses a person gave. There must be some."""
    if np.isnan(losses).all():
        raise InputError(
            "No row has both a person's value and a judge's score. Label a random sample of the "
            "rows, and leave the others empty (NaN)."
        )
    return ~np.isnan(losses)


def judge_causes(
    finding: Finding, delta: float, *histograms: tuple[Floats, Floats]
) -> Iterator[tuple[str, float]]:
    """The `causes` of a margin, from the values and counts of the residuals and the corrections."""
    z, (people, judge) = -float(ndtri(delta)), (_variance_of_mean(*each) for each in histograms)
    yield UNSEEN, finding.empirical + z * math.sqrt(people + judge)
    yield "Chance in the judge's own mean", finding.empirical + z * math.sqrt(people)
    yield "What the judge does not explain of the labels", finding.empirical


def labels_not_random(scores: Floats, losses: Floats, counts: Ints, tests: int = 1) -> Sign | None:
    """A sign that people labelled no random sample, from the arrays of `AssistedEvidence.of`.

    In a random sample, the number of labels in any stretch of the judge's scores is
    hypergeometric. A few stretches are tested exactly, so at most one sample in 5,000 is refused,
    by so many such ``tests`` together.
    """
    from scipy.stats import hypergeom

    distinct, places, sizes = _by_score(scores, counts)
    labels = np.bincount(places, counts * ~np.isnan(losses)).astype(np.int64)
    if distinct.size < 2 or labels.sum() in (0, sizes.sum()):
        return None
    labels_below, rows_below = (np.append(0, np.cumsum(part)) for part in (labels, sizes))
    cuts = np.abs(rows_below[1:-1] / rows_below[-1] - _STRETCHES[..., None]).argmin(axis=-1) + 1
    cuts = np.unique(np.where(_STRETCHES > 0, cuts, 0), axis=0)
    starts, ends = cuts[cuts[:, 0] < cuts[:, 1]].T
    inside = labels_below[ends] - labels_below[starts]
    law = hypergeom(rows_below[-1], rows_below[ends] - rows_below[starts], labels_below[-1])
    tails = np.minimum(law.cdf(inside), law.sf(inside - 1))
    return _NOT_RANDOM if 2 * tests * inside.size * tails.min() <= _FALSE_REFUSALS else None


def _by_score(scores: Floats, counts: Ints) -> tuple[Floats, Ints, Ints]:
    """The distinct scores in rising order, each pair's place among them, and their rows."""
    tamed = np.where(np.abs(scores) > 1e100, np.copysign(np.inf, scores), scores)
    distinct, places = np.unique(tamed, return_inverse=True)
    return distinct, places, np.bincount(places, counts).astype(np.int64)


def _merged(bands: Ints, losses: Floats, counts: Ints) -> tuple[float, Ints, Floats, Ints]:
    """The labels in few entries: the blur, and each entry's band, mean loss and count."""
    for blur in (0.0, *(2.0**power for power in range(-14, 1))):
        keys = bands + 1j * (np.ceil(losses / blur) if blur else losses)
        entries, places = np.unique(keys, return_inverse=True)
        if entries.size <= _MOST_ENTRIES:
            break
    totals = np.bincount(places, counts)
    means = np.bincount(places, counts * losses) / totals if blur else entries.imag
    return blur, entries.real.astype(np.int64), np.asarray(means, float), totals.astype(np.int64)


def _variance_of_mean(values: Floats, counts: Floats) -> float:
    n = max(float(counts.sum()), 1.0)
    return float(counts @ (values - counts @ values / n) ** 2) / n**2
