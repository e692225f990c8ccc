"""Checks of the wins over a baseline, of --fail-if, of --min-rows and of one's own metric."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pacbayes as pb
from validity.audits import each_side, limit_of, with_looser
from validity.checks import Check, simulated
from validity.limits import Limit

_CHANCES, _LEAST = (0.3, 0.2, 0.5), 20  # Of a win, a loss and a tie; and the least size.


def checks() -> Iterator[Check]:
    yield simulated("--fail-if", "four true tests, just short of failing", _failing, runs=24)
    yield simulated("--min-rows", "sizes that depend on the outcomes", _small_subgroups, runs=24)
    yield simulated("a metric of one's own", "a rare large cost", _own_metric, runs=24)


def wins_under_design(design: str) -> Iterator[Check]:
    yield simulated(f"audit: wins, {design}", "half are ties", partial(_wins, design), runs=24)


def _wins(design: str, rng: np.random.Generator, delta: float) -> Any:
    """A group that is won is large, and won by little in most of its rows."""
    signs = rng.choice([1, -1, 0], 80, p=_CHANCES)
    sizes = np.where(signs > 0, 6, 2) if design == "groups" else np.ones(80, dtype=int)
    groups = np.repeat(np.arange(80), sizes)
    old = rng.normal(size=len(groups))
    new = old + signs[groups] * rng.exponential(size=len(groups))
    audit = partial(
        pb.audit_scores, new, baseline=old, groups=groups if design == "groups" else None
    )
    return each_side(audit, {"score-wins": _CHANCES[0] / sum(_CHANCES[:2])}, delta)


def _failing(rng: np.random.Generator, delta: float) -> Any:
    """Each subgroup's true change is 0, so no test may be certified."""
    new, old, by = rng.random(400) < 0.6, rng.random(400) < 0.6, np.arange(400) % 4
    audit = partial(pb.audit_scores, new, baseline=old, by=by)
    result, loose = with_looser(audit, delta, fail_if=[f"change[{k}]<0" for k in range(4)])
    misses = [
        Limit(result[test.metric, test.subgroup].observed, test.bound, looser.bound).misses(0.0)
        for test, looser in zip(result.fail_if, loose.fail_if, strict=True)
    ]
    return np.any(misses, axis=0)


def _small_subgroups(rng: np.random.Generator, delta: float) -> Any:
    """A group has rows in the second subgroup mostly if it does well in the first."""
    good = rng.random(2 * _LEAST) < 0.5
    second = np.flatnonzero(rng.random(len(good)) < np.where(good, 0.9, 0.1))
    scores = np.r_[good, rng.random(len(second)) < 0.45]
    groups, by = np.r_[np.arange(len(good)), second], np.arange(len(scores)) >= len(good)
    audit = partial(pb.audit_scores, scores, groups=groups, by=by, min_rows=_LEAST)
    results = with_looser(audit, delta, require="score-worst>=1e-9")
    worst = 0.45 if len(second) >= _LEAST else 0.5
    return limit_of(*(result["score-worst"] for result in results), "lower").misses(worst)


def _own_metric(rng: np.random.Generator, delta: float) -> Any:
    short = pb.Metric("short", lambda y, said: np.where(said < y, 0.9, 0.01), range=(0, 1))
    audit = partial(pb.audit, rng.random(150), np.full(150, 0.95), metrics=[short])
    results = with_looser(audit, delta)
    claims = [result["short"] for result in results]
    return {
        side: limit_of(*claims, side).misses(0.05 * 0.9 + 0.95 * 0.01)
        for side in ("lower", "upper")
    }
