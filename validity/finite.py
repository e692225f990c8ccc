"""Claims about a finite population, from a part of it that was drawn without replacement.

The populations are small, so that every sample of every population can be listed.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import product

import numpy as np
from scipy.stats import multivariate_hypergeom

import pacbayes as pb
from pacbayes._claims.summaries import Histogram
from pacbayes._numerics import Bools, Floats
from pacbayes._results.evidence import FiniteEvidence
from validity.checks import Check, Outcome, simulated
from validity.limits import Limit

_DELTA = 0.1
SCORES, CHANGES, GRADED = (0.0, 1.0), (0.0, 0.5, 1.0), (0.0, 0.875, 1.0)

Counts = tuple[int, ...]


def checks() -> Iterator[Check]:
    for law, levels, size, n in (
        ("scores of 0 and 1", SCORES, 200, 60),
        ("scores of 0 and 1, most of them run", SCORES, 100, 80),
        ("a change", CHANGES, 40, 12),
        ("a change, most of it run", CHANGES, 24, 18),
        ("graded scores, which a sample may miss", GRADED, 24, 14),
    ):
        measure = partial(_worst, fixed_misses, levels, size, n)
        yield Check("a finite population", law, measure, ["finite: finite"])
    for law, levels, size in (("scores of 0 and 1", SCORES, 60), ("a change", CHANGES, 12)):
        measure = partial(_worst, anytime_misses, levels, size, size)
        yield Check("a finite population, looking again", law, measure, ["finite: anytime"])
    covers = ["cell: mean, population"]
    yield simulated("--population", "a score and its change", _trial, runs=24, covers=covers)


def _trial(rng: np.random.Generator, delta: float) -> dict[str, Bools]:
    """The public functions, on 200 of 300 questions."""
    old = np.arange(300) < 200
    new = old ^ (np.arange(300) % 7 == 0)
    rows, options = rng.permutation(300)[:200], {"population": 300, "delta": delta}
    one = pb.certify(new[rows], loss_range=(0, 1), **options)
    two = pb.compare(new[rows], old[rows], score_range=(0, 1), **options)
    change = new.mean() - old.mean()
    return {"certify": Limit.of(one).misses(new.mean()), "compare": Limit.of(two).misses(change)}


def _worst(
    misses: Callable[..., Floats], levels: Sequence[float], size: int, n: int, *_: object
) -> Iterator[Outcome]:
    yield Outcome(misses(levels, size, n, _DELTA).max(axis=0), _DELTA)


@cache
def splits(total: int, parts: int) -> list[Counts]:
    """Every way to give ``total`` values to so many levels."""
    firsts = product(range(total + 1), repeat=parts - 1)
    return [(*first, total - sum(first)) for first in firsts if sum(first) <= total]


def evidence_of(levels: Sequence[float], counts: Sequence[int], size: int) -> FiniteEvidence:
    sample = Histogram.of_losses(np.repeat(levels, counts)).evidence()
    return FiniteEvidence(sample=sample, size=size, change=tuple(levels) == CHANGES)


def _misses(
    levels: Sequence[float], counts: Counts, size: int, method: str, delta: float
) -> Floats:
    """For each population, whether each variant of this sample's bound is below its mean."""
    evidence = evidence_of(levels, counts, size)
    bounds = [evidence.prove(method, level).bound for level in (delta, 4 * delta)]
    means = np.array(splits(size, len(levels))) @ levels / size
    return 1.0 * Limit(evidence.mean, *bounds).misses(means[:, None])


def fixed_misses(levels: Sequence[float], size: int, n: int, delta: float) -> Floats:
    """For each population, each variant's exact chance of a miss."""
    populations = splits(size, len(levels))
    return np.sum(
        [
            multivariate_hypergeom.pmf(counts, populations, n)[:, None]
            * _misses(levels, counts, size, "finite", delta)
            for counts in splits(n, len(levels))
        ],
        axis=0,
    )


def anytime_misses(
    levels: Sequence[float], size: int, n: int, delta: float, method: str = "anytime"
) -> Floats:
    """For each population, each variant's exact chance of a miss at any of the first n rows."""
    populations, steps = np.array(splits(size, len(levels))), np.eye(len(levels), dtype=int)
    unmissed = {(0,) * len(levels): np.ones((len(populations), 4))}
    for seen in range(n):
        following = dict.fromkeys(splits(seen + 1, len(levels)), 0.0 * populations[:, :1])
        for (counts, chance), step in product(unmissed.items(), steps):
            left = np.maximum((populations - counts) @ step, 0)[:, None]
            after = tuple((step + counts).tolist())
            following[after] = following[after] + chance * left / (size - seen)
        unmissed = {
            counts: chance * (1 - _misses(levels, counts, size, method, delta))
            for counts, chance in following.items()
        }
    return 1 - np.sum(list(unmissed.values()), axis=0)
