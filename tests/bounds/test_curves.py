"""The bounds on recall at a false positive rate, KS and average precision."""

import math

import numpy as np
import pytest
from scipy import stats

from pacbayes._results.evidence.curves import (
    AveragePrecisionEvidence,
    KsEvidence,
    RecallAtRateEvidence,
)
from pacbayes.bounds._curves import _mean_log_p
from tests.bounds import oracle
from tests.bounds.test_auc import binormal


def bound(evidence, delta=0.05):
    return evidence.prove("auto", delta).bound


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("recall", [0.1, 0.5, 0.9])
def test_recall_at_a_rate_holds_exactly_where_the_curve_is_steepest(side, recall):
    """Just past the true threshold, all the other positives are gained, or all are lost."""
    m, n, rate, delta = 12, 20, 0.25, 0.1
    missed = 0.0
    for hits, alarms in np.ndindex(m + 1, n + 1):
        x = np.repeat([0.0, 1.6] if side == "upper" else [1.4, 3.0], [m - hits, hits])
        y = np.append(np.linspace(0.5, 1, n - alarms), np.linspace(2, 2.5, alarms))
        limit = bound(RecallAtRateEvidence.of(x, y, side, rate), delta)
        if limit < (recall if side == "upper" else 1 - recall):
            missed += stats.binom.pmf(hits, m, recall) * stats.binom.pmf(alarms, n, rate)
    assert missed <= delta


@pytest.mark.parametrize("side", ["lower", "upper"])
def test_recall_at_a_rate_is_no_tighter_than_at_a_known_threshold(side):
    x, y = np.repeat([0.0, 2.0], [30, 70]), np.ones(5000)
    limit = bound(RecallAtRateEvidence.of(x, y, side, 0.01))
    errors = 70 if side == "upper" else 30
    chance = oracle.mp.betainc(errors + 1, 100 - errors, limit, 1, regularized=True)
    assert 0.01 < chance <= 0.05


@pytest.mark.parametrize("side", ["lower", "upper"])
def test_ks_is_no_tighter_than_either_rate_at_a_known_threshold(side):
    x, y = np.repeat([0.0, 1.0], [30, 70]), np.repeat([0.0, 1.0], [4500, 500])
    limit = bound(KsEvidence.of(x, y, side))
    errors, rate = (70, limit + 0.1) if side == "upper" else (30, limit - 0.1)
    assert 1e-7 < oracle.mp.betainc(errors + 1, 100 - errors, rate, 1, regularized=True) <= 0.05


def test_ks_sees_a_scorer_that_ranks_the_classes_the_wrong_way_round():
    x, y = binormal(2000, 2000, 0.1)
    evidence = KsEvidence.of(x, y, "lower")
    assert 1 - evidence.mean == pytest.approx(stats.ks_2samp(x, y).statistic)
    assert evidence.mean < bound(evidence) < evidence.mean + 0.08


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("decimals", [0, 12])
def test_average_precision_allows_for_the_whole_budget_spent_evenly(side, decimals):
    """Every positive's exact mean log p-value may be at one level, and Gaffke's p-value too."""
    x, y = binormal(40, 60, 0.8, decimals)
    limit = bound(AveragePrecisionEvidence.of(x, y, side))
    level = 0.05 * oracle.exp(-((oracle.mp.gamma(2.5) / 0.98) ** (2 / 3)))
    hits, alarms = ((s >= x[:, None]).sum(axis=1).tolist() for s in (x, y))
    peers = [
        (h - 1, a) if side == "upper" else (a, h - 1) for h, a in zip(hits, alarms, strict=True)
    ]
    losses = [
        oracle.least(lambda rate, seen=seen: mean_log_p(*seen, rate) <= oracle.ln(level), steps=24)
        for seen in peers
    ]
    values = [loss * (1 - 1e-9 * at) for at, loss in enumerate(losses)]  # They must be distinct.
    assert limit < 1
    assert oracle.gaffke_tail(values, [1] * 40, oracle.F(limit)) <= level


def mean_log_p(events, others, rate):
    """The integral of ln p, between the chances of fewer events and of no more."""
    n = events + others
    chances = [math.comb(n, k) * rate**k * (1 - rate) ** (n - k) for k in range(events + 1)]
    low, high = (p * oracle.ln(p) if p else 0 for p in (sum(chances[:-1]), sum(chances)))
    return (high - low) / chances[-1] - 1


@pytest.mark.parametrize(
    ("events", "others"), [(0, 0), (0, 9), (1, 30), (7, 0), (40, 3), (90, 200)]
)
def test_the_closed_form_is_never_below_the_mean_log_p_value(events, others):
    rates = np.linspace(events / max(events + others, 1), 1, 12).clip(1e-9, 1 - 1e-9)
    for rate, log_p in zip(rates, _mean_log_p(events, others, rates), strict=True):
        assert log_p >= mean_log_p(events, others, oracle.F(rate)) - 1e-9


@pytest.mark.parametrize("side", ["lower", "upper"])
@pytest.mark.parametrize("decimals", [0, 2, 12])
def test_a_bin_is_no_better_than_any_of_its_positives_and_splits_no_tie(side, decimals):
    x, y = binormal(3000, 2000, 0.8, decimals)
    evidence = AveragePrecisionEvidence.of(x, y, side)
    hits, alarms = ((s >= x[::-1, None]).sum(axis=1) for s in (x, y))
    counted, others = (hits - 1, alarms) if side == "upper" else (alarms, hits - 1)
    assert np.all(np.repeat(evidence.counted, evidence.counts) >= counted)
    assert np.all(np.repeat(evidence.others, evidence.counts) <= others)
    assert set(np.cumsum(evidence.counts)) <= set(hits)
    assert evidence.mean < bound(evidence) < evidence.mean + 0.035


def test_average_precision_keeps_narrowing_as_the_rows_grow():
    few, many = (AveragePrecisionEvidence.of(*binormal(n, n, 0.8), "lower") for n in (2000, 50_000))
    assert bound(many) - many.mean < (bound(few) - few.mean) / 5


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 500), (500, 1), (3, 4)])
@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-12])
def test_tiny_classes_get_a_bound_beyond_what_was_seen(m, n, delta):
    x, y = binormal(m, n, 0.9)
    for side in ("lower", "upper"):
        for evidence in (
            RecallAtRateEvidence.of(x, y, side, 0.01),
            KsEvidence.of(x, y, side),
            AveragePrecisionEvidence.of(x, y, side),
        ):
            assert evidence.mean - 0.01 <= bound(evidence, delta) <= 1
