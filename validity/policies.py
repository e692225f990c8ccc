"""A policy's value from logged decisions, and that of a posterior over policies."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import pacbayes as pb
from pacbayes._numerics import Bools
from validity.checks import Check, every_coin, simulated
from validity.designs import POLICY_SIGNS
from validity.laws import UNIT
from validity.limits import Limit

# For each of three decisions: its chance in the log and under the target, and its score.
_LOGS = {
    "a seldom logged decision that scores well": (
        [0.6, 0.35, 0.05],
        [0.1, 0.3, 0.6],
        [0.2, 0.5, 0.9],
    ),
    "a hardly logged decision that fails": (
        [0.5, 0.4999, 0.0001],
        [0.7, 0.1, 0.2],
        [0.9, 0.5, 0.0],
    ),
}
_ROWS, _TOSSES, _POLICIES = 200, 20, 40
_SCORES = {"loss_range": UNIT, "side": "lower", "policy": True, "assume": POLICY_SIGNS}


def checks() -> Iterator[Check]:
    yield every_coin("certify, policy", "every coin", _tossed, _TOSSES, ["policy: gaffke"])
    for name, log in _LOGS.items():
        yield simulated("certify, policy", name, partial(_policy, *map(np.array, log)), runs=12)
    subject, covers = "certify_posterior, policies", ["policy-posterior: log-smoothing"]
    yield simulated(subject, "equally good policies", _posterior, 24, covers)


def _tossed(wins: int, delta: float) -> Limit:
    """A win is a term of 1, which comes from a weight of 4."""
    weights = 4.0 * (np.arange(_TOSSES) < wins)
    return Limit.of(pb.certify([0.25] * _TOSSES, weights=weights, delta=delta, **_SCORES))


def _policy(logged, target, scores, rng: np.random.Generator, delta: float) -> Bools:
    decisions = rng.choice(len(logged), _ROWS, p=logged)
    wins, weights = rng.random(_ROWS) < scores[decisions], (target / logged)[decisions]
    return Limit.of(pb.certify(wins, weights=weights, delta=delta, **_SCORES)).misses(
        target @ scores
    )


def _posterior(rng: np.random.Generator, delta: float) -> Bools:
    """Each policy makes the logged decision on a random fifth of the rows."""
    weights, wins = 5.0 * (rng.random((_ROWS, _POLICIES)) < 0.2), rng.random(_ROWS) < 0.5
    return Limit.of(pb.certify_posterior(wins, weights=weights, delta=delta, **_SCORES)).misses(0.5)
