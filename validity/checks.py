"""A check: one subject against one law, by simulation or exactly."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import binom

from pacbayes._numerics import Floats
from validity.limits import ROUNDING, SMALL_DELTA, Limit

# For so many runs or more, a delta at which they tell a true method from one with no margin.
_DELTAS = ((300, 0.1), (100, 0.05), (40, 0.01), (0, SMALL_DELTA))

Trial = Callable[[np.random.Generator, float], Any]


@dataclass(frozen=True)
class Outcome:
    """How often each of `VARIANTS` was false, about the named claim. With no runs, exactly.

    The claim may have several ``part``s, such as its sides, which come from the same runs.
    """

    rates: Floats
    delta: float
    runs: int = 0
    claim: str = ""
    part: str = ""


@dataclass(frozen=True)
class Check:
    """``measure`` takes a generator and the effort. ``covers`` holds names in `suite.required`."""

    subject: str
    law: str
    measure: Callable[[np.random.Generator, int], Iterable[Outcome]]
    covers: Iterable[str] = ()

    def run(self, effort: int, seed: int = 0) -> list[Outcome]:
        """The seeds that the package draws afresh come from ``seed`` too, so that a run repeats."""
        stream = zlib.crc32(f"{self.subject}, {self.law}".encode())
        rng, seeds = np.random.default_rng([seed, stream]).spawn(2)
        with mock.patch("secrets.randbits", lambda bits: int(seeds.integers(2 ** min(bits, 63)))):
            return list(self.measure(rng, effort))


def simulated(
    subject: str,
    law: str,
    trial: Trial,
    runs: int,
    covers: Iterable[str] = (),
    delta: float | None = None,
    quick: int | None = None,
) -> Check:
    """A check that calls ``trial(rng, delta)``, ``runs`` times for each unit of effort.

    Give a ``delta`` only for a law that is hard at that one alone. A slow trial may have fewer
    runs, ``quick``, at effort 1.
    """

    def measure(rng: np.random.Generator, effort: int) -> Iterator[Outcome]:
        count = quick if effort == 1 and quick is not None else runs * effort
        level = delta or next(one for least, one in _DELTAS if count >= least)
        found = defaultdict(list)
        for _ in range(count):
            for claim, misses in _by_claim(trial(rng, level)).items():
                found[claim].append(misses)
        for claim, misses in found.items():
            yield Outcome(np.mean(misses, axis=0), level, len(misses), *claim)

    return Check(subject, law, measure, covers)


def exact(
    subject: str,
    law: str,
    samples: Callable[[float], Iterable[tuple[float, Any]]],
    delta: float = 0.05,
    covers: Iterable[str] = (),
) -> Check:
    """``samples(delta)`` gives every possible sample's chance, and what a trial gives for it."""

    def measure(*_: object) -> Iterator[Outcome]:
        rates: dict[Any, Any] = defaultdict(float)
        for chance, found in samples(delta):
            for claim, misses in _by_claim(found).items():
                rates[claim] += chance * np.asarray(misses)
        return (Outcome(rate, delta, 0, *claim) for claim, rate in rates.items())

    return Check(subject, law, measure, covers)


def every_coin(
    subject: str,
    law: str,
    limit: Callable[[int, float], Limit],
    n: int,
    covers: Iterable[str] = (),
) -> Check:
    """``limit(k, delta)`` bounds the chance of an event that was seen k times in ``n``.

    The miss rate is exact, and the greatest over all chances: those just beyond some bound.
    """

    def measure(*_: object) -> Iterator[Outcome]:
        delta, counts = 0.05, np.arange(n + 1)
        limits = [limit(int(k), delta) for k in counts]
        edges = np.concatenate([one.variants for one in limits])
        truths = np.clip([*(edges - 2 * ROUNDING), *(edges + 2 * ROUNDING)], 0, 1)
        rates = [binom.pmf(counts, n, p) @ [one.misses(p) for one in limits] for p in truths]
        yield Outcome(np.max(rates, axis=0), delta)

    return Check(subject, law, measure, covers)


def _by_claim(misses: Any) -> dict[tuple[str, str], Any]:
    named = misses if isinstance(misses, dict) else {"": misses}
    return {key if isinstance(key, tuple) else (key, ""): each for key, each in named.items()}
