"""The gap and the ratio of two means, on samples that are large enough to get one test."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from scipy.stats import binom

import pacbayes as pb
from pacbayes._numerics import Bools, Floats
from pacbayes.bounds import _contrast
from validity.audits import Auditor, limit_of, with_looser
from validity.checks import Check, exact, simulated
from validity.laws import UNIT

_SUBJECT = "audit, one test for two means"
_REQUIRED = {"lower": ">=1e-9", "upper": "<=0.999999"}
_GUARDS = (("gap", "upper"), ("ratio", "lower"))
_OTHERS = (("gap", "lower"), ("ratio", "upper"))


@dataclass(frozen=True)
class _Law:
    """Each kind of observation: its chance, and its value and its weight in each subgroup.

    A weight of 0 stands for no row. An observation is a group, unless it has a single row.
    """

    name: str
    n: int
    kinds: list[tuple[float, tuple[float, ...], tuple[float, ...]]]
    grouped: bool = True

    def trial(self, rng: np.random.Generator, delta: float) -> dict[Any, Bools]:
        chances, values, weights = map(np.array, zip(*self.kinds, strict=True))
        drawn = rng.choice(len(chances), self.n, p=chances / chances.sum())
        groups, by = np.nonzero(weights[drawn])
        options: dict[str, Any] = {"groups": groups} if self.grouped else {}
        if np.any(weights % 1):
            options |= {"weights": weights[drawn[groups], by], "max_weight": 1}
        audit = _audit(values[drawn[groups], by], by, **options)
        means = chances @ (weights * values) / (chances @ weights)
        return _misses(audit, means, delta, (*_GUARDS, *_OTHERS))


_BOTH, _FIRST, _SECOND = (1, 1), (1, 0), (0, 1)
_LAWS = (
    _Law(
        "few positives",
        3000,
        [
            (0.08, (1, 0), _FIRST),
            (0.92, (0, 0), _FIRST),
            (0.3, (0, 1), _SECOND),
            (5, (0, 0), _SECOND),
        ],
        grouped=False,
    ),
    _Law(
        "shared groups, alike",
        400,
        [(5, (0.9, 0.8), _BOTH), (5, (0.3, 0.1), _BOTH), (0.1, (1, 0), _BOTH)],
    ),
    _Law("shared groups, opposed", 400, [(6, (1, 0.1), _BOTH), (4, (0.2, 0.8), _BOTH)]),
    _Law(
        "groups that are shared if they do well",
        700,
        [(4, (1, 0.7), _BOTH), (1, (0.1, 0), _FIRST), (3, (0, 0.1), _SECOND)],
    ),
    _Law(
        "groups whose weights go with their values",
        1000,
        [(3, (1, 0.5), (1, 0.2)), (5, (0.3, 0.1), (0.1, 0.6)), (0.1, (0, 1), (1, 1))],
    ),
    _Law(
        "rows whose weights go with their values",
        2000,
        [
            (1, (1, 0), (1, 0)),
            (3, (0.2, 0), (0.3, 0)),
            (1, (0, 0), (0, 0.9)),
            (3, (0, 0.6), (0, 0.4)),
        ],
        grouped=False,
    ),
    _Law(
        "groups on the edge of large, in three subgroups",
        400,
        [
            (1, (1, 0, 0), (1, 0, 0)),
            (1, (0.4, 0, 0.5), (1, 0, 1)),
            (1, (0, 0.8, 0), (0, 1, 0)),
            (1, (0, 0, 0.5), (0, 1, 1)),
        ],
    ),
    _Law(
        "a subgroup of about 20 groups, beside a large one",
        400,
        [(10, (1, 0), _FIRST), (9, (0.6, 0), _FIRST), (0.7, (0, 0), _BOTH), (0.3, (1, 1), _BOTH)],
    ),
)


def checks() -> Iterator[Check]:
    yield opposed(_SUBJECT)
    yield spiked(_SUBJECT)
    for law in _LAWS:
        yield simulated(_SUBJECT, law.name, law.trial, runs=20, quick=3)


def opposed(subject: str, context: Any = nullcontext) -> Check:
    """Each group is right in just one subgroup, which doubles the variance of the gap."""
    n, chance = 300, 0.7
    groups, by = np.tile(np.arange(n), 2), np.repeat([0, 1], n)

    def misses(first: int, delta: float) -> Any:
        audit = _audit(1.0 * ((groups < first) != by), by, groups=groups)
        with context():
            return _misses(audit, np.array([chance, 1 - chance]), delta, _GUARDS)

    return exact(subject, "right in just one subgroup", partial(_low_counts, n, chance, misses))


def spiked(subject: str, context: Any = nullcontext) -> Check:
    """Both subgroups are constant, but for a rare 1 in the first that many samples lack."""
    n, chance = 1000, 0.0029
    by = np.repeat([0, 1], n)

    def misses(spikes: int, delta: float) -> Any:
        audit = _audit(np.where(np.arange(2 * n) < spikes, 1, 0.3 - 0.1 * by), by)
        with context():
            return _misses(audit, np.array([0.3 + 0.7 * chance, 0.2]), delta, _GUARDS)

    return exact(subject, "a rare large value", partial(_low_counts, n, chance, misses))


def without_overlaps() -> Any:
    real = _contrast.Members.product

    def product(members: Any, first: Any, second: Any, *means: Any) -> Any:
        return real(members, first, second, *means) * (first == second)

    return mock.patch.object(_contrast.Members, "product", product)


def with_sample_range() -> Any:
    real = _contrast.gamma_shortfall
    return mock.patch.object(
        _contrast, "gamma_shortfall", lambda _, low, *rest: real(low, low, *rest)
    )


def _low_counts(n: int, chance: float, misses: Any, delta: float) -> Iterator[tuple[float, Any]]:
    """The counts up to the mean, above which no bound that guards is false.

    The lowest one also stands for those below it, whose chance is under 0.002.
    """
    counts = np.arange(int(binom.ppf(0.002, n, chance)), int(n * chance) + 1)
    for count, mass in zip(counts, np.diff(binom.cdf(counts, n, chance), prepend=0), strict=True):
        yield mass, misses(int(count), delta)


def _audit(values: Floats, by: Any, **options: Any) -> Auditor:
    return partial(pb.audit_scores, values, score_range=UNIT, by=by, **options)


def _misses(audit: Auditor, means: Floats, delta: float, claims: Any) -> dict[Any, Bools]:
    truths, misses = {"gap": np.ptp(means), "ratio": means.min() / means.max()}, {}
    for name, side in claims:
        results = with_looser(audit, delta, require=f"score-{name}{_REQUIRED[side]}")
        limit = limit_of(*(result[f"score-{name}"] for result in results), side)
        misses["", f"{name}, {side}"] = limit.misses(truths[name])
    return misses
