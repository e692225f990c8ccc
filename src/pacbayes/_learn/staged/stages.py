"""Staged certification: models trained on ever more rows, each scored on the rows after its own.

Block by block, in shuffled order, this module fixes a predictor and a bet, and only then looks at
the block's targets. The predictor is a weighted average of the models that have not seen the block.
That order is all that the certificate needs; the `Bettor`'s forecasts only make it tighter.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

from pacbayes._learn.splits import Shuffle
from pacbayes._numerics import Floats
from pacbayes._results import StagedBlock, StagedEvidence

_MOST_STAGES = 10
_BLOCKS_A_STAGE = 2
# A block's predictor weighs each model by (training size)^power, with the power that has done best
# so far. An unstable learner gains by averaging widely, and one that learns fast does not.
_POWERS = np.array([8.0, 4.0, 16.0, 2.0, 64.0, 0.0])
_LEAST_WEIGHT = 0.02
# The bets to choose from, as shares of the bet that a loss at the ceiling would wipe out.
_SHARES = np.concatenate([[0.0], expit(np.linspace(-7.0, 6.0, 79))])
_HIGHEST_CENTRE = 0.95  # As a share of the ceiling.
_SURPRISES = 0.15  # Losses at the ceiling to allow for in a whole run, beyond those seen.
# Loss is taken to fall as (training size)^-slope. This is the slope before any evidence of it.
_SLOPE, _SLOPE_DEVIATION = 0.15, 0.12


@dataclass(frozen=True)
class Forecasts:
    """One model's outputs for all the rows after its own, and the most that it can lose on any."""

    outputs: NDArray[Any]
    ceiling: float = 1.0


def schedule(n: int) -> list[int]:
    """How many of ``n`` observations each model trains on.

    A larger sample needs a smaller share for the bound. Stages shorten toward the end, where the
    best models earn the largest bets.
    """
    share = min(0.6 * (4000 / n) ** 0.05, 0.7)
    scored = max(min(int(share * n), n - min(n // 2, 30)), 1)
    stages = min(max(int(0.4 * scored**0.5), 1), _MOST_STAGES)
    left = scored * np.linspace(1, stages**-0.5, stages) ** 2
    return sorted({n - round(count) for count in left})


def score_stages(
    shuffle: Shuffle,
    cuts: Sequence[int],
    forecasts: Sequence[Forecasts],
    row_losses: Callable[[Floats, NDArray[np.intp]], Floats],
    delta: float,
) -> tuple[StagedEvidence, Floats, Floats]:
    """The evidence, each model's weight in the average that it covers, and the scored losses.

    ``row_losses(outputs, rows)`` gives the losses in [0, 1] on the rows at those positions. It
    must be convex in the outputs.
    """
    sizes, ends = np.array(cuts, dtype=np.float64), np.array([*cuts[1:], len(shuffle)])
    bettor, totals = Bettor(delta), np.zeros(len(_POWERS))
    blocks, scored, weights = [], [], np.zeros(len(cuts))

    def losses_of(mix: Floats, start: int, stop: int) -> Floats:
        first, last = shuffle.starts[start], shuffle.starts[stop]
        outputs = sum(
            mix[k] * forecasts[k].outputs[first - shuffle.starts[cuts[k]] :][: last - first]
            for k in np.flatnonzero(mix).tolist()
        )
        return shuffle.means(
            row_losses(np.asarray(outputs), shuffle.rows(start, stop)), start, stop
        )

    for stage, start, stop in _blocks(cuts, len(shuffle)):
        choice, mixes = int(totals.argmin()), _mixes(sizes[: stage + 1])
        ceiling = max(forecast.ceiling for forecast in forecasts[: stage + 1])
        remaining = ends[stage:] - np.maximum(sizes[stage:], start)
        centre, bet = bettor.propose(sizes[stage:], remaining, ceiling)
        weights[: stage + 1] += bet * (stop - start) * mixes[choice]

        # The predictor and the bet are now fixed, so the block's targets may be read.
        rivals = [losses_of(mix, start, stop) for mix in mixes]
        losses = np.minimum(rivals[choice], ceiling)  # Only rounding can pass the ceiling.
        blocks.append(StagedBlock.from_losses(losses, centre, bet, ceiling))
        scored.append(losses)
        totals += [rival.sum() for rival in rivals]
        bettor.record(centre, bet, losses, sizes[stage])
        if stage:
            before = losses_of(_mixes(sizes[:stage])[choice], start, stop)
            bettor.compare(before, losses, sizes[stage] / sizes[stage - 1])

    if not weights.any():  # Too few observations for any bet, so the bound is 1 anyway.
        weights[-1] = 1.0
    return StagedEvidence(blocks=tuple(blocks)), weights / weights.sum(), np.concatenate(scored)


def _blocks(cuts: Sequence[int], n: int) -> Iterator[tuple[int, int, int]]:
    """Each block's stage, first observation and end. The very first is short: it gets no bet."""
    for stage, (first, end) in enumerate(pairwise([*cuts, n])):
        edges = {first + (end - first) * i // _BLOCKS_A_STAGE for i in range(_BLOCKS_A_STAGE + 1)}
        if stage == 0:
            edges.add(min(first + max(round(0.4 * n**0.5), 1), end))
        for start, stop in pairwise(sorted(edges)):
            yield stage, start, stop


def _mixes(sizes: Floats) -> Floats:
    """For each power, the weights of the models so far. A model that hardly counts is left out."""
    weights = (sizes / sizes[-1]) ** _POWERS[:, None]
    weights[weights < _LEAST_WEIGHT * weights.sum(axis=1, keepdims=True)] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


@dataclass
class Bettor:
    """Bets so as to make the final bound as low as can be foreseen.

    An observation with loss x multiplies the wealth by 1 + bet (centre - x).
    For a bound B, the best a block can do is to take B as its centre and the Kelly bet, which
    maximises the mean of ln(1 + bet (B - x)). So the bettor finds the B at which the wealth so far
    and the Kelly bets to come reach 1/delta. A stage whose loss is above B gets no bet.
    """

    delta: float
    _stake: float = 0.0
    _surplus: float = 0.0  # The log-wealth at a bound B is _surplus + _stake * B.
    _losses: list[Floats] = field(default_factory=list)
    _counts: list[Floats] = field(default_factory=list)
    _trained_on: list[float] = field(default_factory=list)
    _gain: float = 0.0
    _gain_squares: float = 0.0
    _gain_at_slope_one: float = 0.0

    def propose(self, trained_on: Floats, remaining: Floats, ceiling: float) -> tuple[float, float]:
        """The next centre and bet, given each stage's size and unscored observations from here."""
        if not self._losses:
            return 0.0, 0.0
        losses, chances, savings = self._forecast(trained_on, remaining.sum(), ceiling)

        def growth(bound: float) -> Floats:
            """Each stage's expected log-wealth an observation, for each bet."""
            sizes = _SHARES / (ceiling - bound)
            present = np.log1p(np.outer(sizes, bound - losses)) @ chances
            return np.asarray(present + np.outer(savings, sizes))

        def excess(bound: float) -> float:
            to_come = float(remaining @ growth(bound).max(axis=1))
            return self._surplus + self._stake * bound + to_come + math.log(self.delta)

        bound = _HIGHEST_CENTRE * ceiling
        if excess(0.0) >= 0:
            bound = 0.0
        elif excess(bound) > 0:
            bound = brentq(excess, 0.0, bound, rtol=1e-5)
        return bound, float(_SHARES[growth(bound)[0].argmax()] / (ceiling - bound))

    def record(self, centre: float, bet: float, losses: Floats, trained_on: float) -> None:
        """Learn the losses of the block that ``bet`` was placed on."""
        self._stake += bet * len(losses)
        gains = np.log1p(bet * (centre - losses)) - bet * centre
        self._surplus += float(gains.sum())
        typical, counts = _summarise(losses)
        self._losses.append(typical)
        self._counts.append(counts)
        self._trained_on.append(trained_on)

    def compare(self, before: Floats, after: Floats, growth: float) -> None:
        """Learn the losses on the same observations before and after training grew by a factor."""
        self._gain += float(np.sum(before - after))
        self._gain_squares += float(np.sum((before - after) ** 2))
        self._gain_at_slope_one += float(after.sum()) * math.log(growth)

    def _slope(self) -> float:
        if self._gain_squares == 0:
            return 0.0 if self._gain_at_slope_one else _SLOPE
        noise, full = self._gain_squares / _SLOPE_DEVIATION**2, self._gain_at_slope_one
        return min(max((_SLOPE * noise + self._gain * full) / (noise + full**2), 0.0), 1.0)

    def _forecast(
        self, trained_on: Floats, remaining: float, ceiling: float
    ) -> tuple[Floats, Floats, Floats]:
        """This stage's losses, their chances, and how much lower each stage's mean will be."""
        slope, losses, counts = self._slope(), *map(np.concatenate, (self._losses, self._counts))
        sizes = np.repeat(self._trained_on, [len(block) for block in self._losses])
        shrink, seen = (sizes / trained_on[0]) ** slope, counts.sum()
        means = counts @ (losses * shrink) / seen * (trained_on / trained_on[0]) ** -slope
        # More training makes small losses smaller, but the worst ones only rarer.
        moved = losses * (shrink + (1 - shrink) * losses / ceiling)
        surprises = _SURPRISES * seen / (seen + remaining)
        chances = np.append(counts, surprises) / (seen + surprises)
        savings = counts @ moved / seen - means
        return np.minimum(np.append(moved, ceiling), ceiling), chances, savings


def _summarise(losses: Floats) -> tuple[Floats, Floats]:
    """A few typical losses and their counts, finest among the largest, which decide a bet."""
    count = len(losses)
    from_top = np.concatenate([2 ** np.arange(count.bit_length()), np.arange(4) * count // 4])
    starts = np.unique(np.append(from_top[from_top < count], 0))
    counts = np.diff(starts, append=count).astype(np.float64)
    return np.add.reduceat(np.sort(losses)[::-1], starts) / counts, counts
