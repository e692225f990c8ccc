"""The chance that a chosen threshold breaks its requirement, on laws with a known truth."""

import mpmath
import numpy as np
import pytest
from scipy import stats

import pacbayes as pb
from pacbayes._claims import threshold
from pacbayes._claims.threshold import RowWalker
from pacbayes._results.audit import choice, walks
from pacbayes._results.gate import Requirement
from pacbayes.bounds import _walk as walk
from pacbayes.bounds._proportions import two_proportions

DELTA, UNDER = 0.2, 0.7 - 1e-9
# The chance of a positive at each of some equally likely scores, from the highest down.
LAWS = {
    "flat": np.full(2000, UNDER),
    "ties": np.full(12, UNDER),
    "sawtooth": np.tile(np.repeat([UNDER + 0.3, UNDER - 0.3], 25), 40),
    "tied sawtooth": np.tile([UNDER - 0.3, UNDER + 0.3], 10),
    "good, then flat": np.concatenate([np.repeat([1, 2 * UNDER - 1], 100), np.full(1800, UNDER)]),
}


class Counts:
    """What a walker needs of the rows, straight from a law."""

    def __init__(self, chances, n, rng):
        cells = rng.multinomial(n, np.column_stack([chances, 1 - chances]).ravel() / len(chances))
        self.seen = np.flatnonzero(cells.reshape(-1, 2).any(axis=1))
        self.overall = np.cumsum([[0, 0], *cells.reshape(-1, 2)[self.seen]], axis=0)

    def __len__(self):
        return len(self.overall)

    def flagged(self, cut):
        return self.overall[cut][None]


def walk_for(text, counts, prevalence=None):
    metric, limit = text.split(">=")
    return walks.Walk(
        requirements=[Requirement(metric=metric, side="lower", limit=float(limit))],
        subgroups=(),
        totals=counts.overall[-1:],
        prevalence=prevalence,
        delta=DELTA,
    )


def misses(chances, runs, n=400, prevalence=None):
    """The share of runs in which the lowest certified threshold has too low a precision."""
    rng, found = np.random.default_rng(0), 0
    hits, false = np.cumsum(chances), np.cumsum(1 - chances)
    if prevalence:
        hits, false = prevalence * hits / hits[-1], (1 - prevalence) * false / false[-1]
    for _ in range(runs):
        counts = Counts(chances, n, rng)
        cuts = np.flatnonzero(
            RowWalker(walk_for("precision>=0.7", counts, prevalence), counts).certified
        )
        found += len(cuts) and (hits / (hits + false))[counts.seen[cuts[-1] - 1]] < 0.7
    return found / runs


def allowed(runs):
    return stats.binom.isf(0.002, runs, DELTA) / runs


def without_a_correction(monkeypatch):
    """Every few rows get a start with the whole of delta."""
    starts = [walk.Start(rank, rank, False, DELTA) for rank in range(4, 200, 7)]
    monkeypatch.setattr(walk, "by_rank", lambda *_, **__: starts)
    monkeypatch.setattr(walk, "level", lambda *_: DELTA)


@pytest.mark.parametrize("name", LAWS)
def test_precision_holds_at_the_chosen_threshold(name):
    assert misses(LAWS[name], 300) <= allowed(300)


@pytest.mark.parametrize("name", ["flat", "ties", "good, then flat"])
def test_it_would_not_without_the_correction(name, monkeypatch):
    without_a_correction(monkeypatch)
    assert misses(LAWS[name], 100) > allowed(100)


def test_precision_holds_at_a_declared_prevalence(monkeypatch):
    chances = np.concatenate([np.full(20, 0.9), np.full(20, 0.1)])
    prevalence = 0.7 / (0.7 + 9 * 0.3) - 1e-9  # The first half is then just below the limit.
    assert misses(chances, 60, 1000, prevalence) <= allowed(60)
    without_a_correction(monkeypatch)
    assert misses(chances, 25, 1000, prevalence) > allowed(25)


def test_accuracy_holds_where_every_threshold_is_just_too_poor(monkeypatch):
    def certified(runs):
        rng, options = np.random.default_rng(0), {"require": "accuracy>=0.5000001", "delta": DELTA}
        draws = ((rng.random(100) < 0.5, rng.random(100)) for _ in range(runs))
        return np.mean([pb.choose_threshold(*one, **options).audit.passed for one in draws])

    monkeypatch.setattr(threshold, "_MOST_TRIES", 1)  # The best observed accuracy decides.
    assert certified(40) <= allowed(40)
    take = choice.take
    monkeypatch.setattr(choice, "take", lambda purpose, delta, *_, **__: take(purpose, delta))
    assert certified(40) > allowed(40)


@pytest.mark.parametrize("text", ["precision>=0.6", "npv>=0.6", "recall>=0.7"])
def test_long_stretches_certify_what_single_steps_do(text):
    rng = np.random.default_rng(1)
    for chances in (
        np.linspace(1, 0, 3000),
        np.linspace(0.9, 0.1, 15),
        np.repeat([0.5, 1, 0], 300),
    ):
        counts = Counts(chances, 300, rng)
        own = walk_for(text, counts)
        passed = own.passed(counts.overall[:, None])[:: -1 if own.goes_up else 1]
        ranked, expected = own.ranked(passed), np.zeros(len(counts), dtype=bool)
        for begin in range(len(counts)):
            before = ranked[begin - 1] if begin else -1
            met = [start for start in own.starts if start.is_ahead(before, ranked[begin])]
            for place in range(begin, len(counts) if met else 0):
                if not own.passes(passed[place], passed[place], met):
                    break
                expected[place] |= ranked[place] >= met[0].last
        assert np.array_equal(
            RowWalker(own, counts).certified[:: -1 if own.goes_up else 1], expected
        )


@pytest.mark.parametrize(("rows", "fewest", "exact"), [(300, 14, True), (500, 30, False)])
def test_the_starts_spend_at_most_delta(rows, fewest, exact):
    """Each start is a quantile that its ranks may miss. That chance counts beside its share."""

    def at_most(count, mass):
        p = mpmath.mpf(mass)
        terms = (mpmath.binomial(rows, k) * p**k * (1 - p) ** (rows - k) for k in range(count + 1))
        return mpmath.fsum(terms)

    starts = walk.by_rank(rows, fewest, 0.05, exact=exact, even=False)
    shares, missed = sum(mpmath.mpf(start.share) for start in starts), 0
    for start in starts:
        masses = stats.beta.ppf(np.geomspace(1e-5, 1e-3, 25), start.last, rows - start.last + 1)
        tails = stats.binom.sf(start.last - 1, rows, masses)
        mass = masses[np.argmin(tails + stats.binom.cdf(start.first - 1, rows, masses))]
        missed += 1 - at_most(start.last - 1, mass) + at_most(start.first - 1, mass)
    assert 0.045 < shares + missed <= 0.05
    assert walk.level(starts, rows) <= (-mpmath.expm1(-shares) if exact else shares) * (1 + 1e-12)


def test_two_proportions_at_a_stretchs_worst_counts_cover_each_within_it():
    def mean(a, b):
        return (a + b) / 2

    whole = two_proportions((30, 40), (100, 900), mean, 0.05, fewest=(2, 5))
    within = [(30, 40), (2, 40), (30, 5), (2, 5)]
    assert whole >= max(two_proportions(k, (100, 900), mean, 0.05) for k in within) - 1e-3


def test_two_proportions_in_one_order_never_rise_with_delta():
    def precision(misses, false):
        return 9 * false / np.maximum(9 * false + 1 - misses, 1e-300)

    deltas = np.linspace(0.01, 0.05, 40)
    bounds = [two_proportions((12, 3), (40, 90), precision, d, least_delta=0.01) for d in deltas]
    assert np.diff(bounds).max() <= 1e-12 and bounds[-1] < bounds[0]
