"""Staged certification: models trained on ever more rows, each scored on the rows after its own.

Block by block, in shuffled order, this module fixes a predictor and a bet, and only then looks at
the block's targets. The predictor is a weighted average of the models that have not seen the block.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pacbayes._learn.splits import Shuffle
from pacbayes._learn.staged.bets import Bettor
from pacbayes._numerics.types import Floats
from pacbayes._results import StagedBlock, StagedEvidence

_MOST_STAGES = 10
_BLOCKS_A_STAGE = 2
# A block's predictor weighs each model by (training size)^power, with the power that has done best
# so far. An unstable learner gains by averaging widely, and one that learns fast does not.
_POWERS = np.array([8.0, 4.0, 16.0, 2.0, 64.0, 0.0])
_LEAST_WEIGHT = 0.02


@dataclass(frozen=True)
class Forecasts:
    """One model's outputs for all the rows after its own, and the most that it can lose on any."""

    outputs: NDArray[Any]
    ceiling: float = 1.0


@dataclass(frozen=True)
class Outcome:
    """The evidence, each model's weight in the average that it covers, and the losses bet on."""

    evidence: StagedEvidence
    weights: Floats
    losses: Floats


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
) -> Outcome:
    """Bet on each block in turn.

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
        bet = bettor.propose(sizes[stage:], remaining, ceiling)
        weights[: stage + 1] += bet.size * (stop - start) * mixes[choice]

        # The predictor and the bet are now fixed, so the block's targets may be read.
        rivals = [losses_of(mix, start, stop) for mix in mixes]
        losses = np.minimum(rivals[choice], ceiling)  # Only rounding can pass the ceiling.
        blocks.append(StagedBlock.from_losses(losses, bet.centre, bet.size, ceiling))
        scored.append(losses)
        totals += [rival.sum() for rival in rivals]
        bettor.record(bet, losses, sizes[stage])
        if stage:
            before = losses_of(_mixes(sizes[:stage])[choice], start, stop)
            bettor.compare(before, losses, sizes[stage] / sizes[stage - 1])

    if (
        not weights.any()
    ):  # Too few observations for any bet. The bound is then 1, whatever is returned.
        weights[-1] = 1.0
    staked = [losses for losses, block in zip(scored, blocks, strict=True) if block.bet]
    evidence = StagedEvidence(blocks=tuple(blocks))
    return Outcome(evidence, weights / weights.sum(), np.concatenate(staked or scored))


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
