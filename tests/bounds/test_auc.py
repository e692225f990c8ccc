"""The bound on 1 - AUC, and the inequality behind it."""

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.metrics import roc_auc_score

import pacbayes as pb
from pacbayes import bounds
from pacbayes.bounds import _auc as auc
from pacbayes.bounds import _proportions
from pacbayes.bounds._auc import auc_bound, summarise
from tests.bounds import oracle
from tests.bounds.oracle import F


def bound(positives, negatives, delta=0.05):
    return auc_bound(summarise(np.asarray(positives), np.asarray(negatives)), delta)


def binormal(m, n, area, decimals=12, seed=0):
    rng = np.random.default_rng(seed)
    scores = rng.normal(np.sqrt(2) * special.ndtri(area), size=m), rng.normal(size=n)
    return [np.sort(each.round(decimals)) for each in scores]


def inversions(x, y):
    return (x[:, None] < y) + 0.5 * (x[:, None] == y)


def moved(x, y):
    pairs = inversions(x, y)
    pairs[-1], pairs[:, 0] = 1, 1
    return pairs


def best_weights(values, z):
    """The weights with -sum ln(n w) = z^2 / 2 that give the values their largest mean."""

    def weights(log_pole):
        inverse = 1 / (np.exp(log_pole) + np.maximum(1 - values, 0))
        return inverse / inverse.sum()

    def excess(log_pole):
        return -np.log(values.size * weights(log_pole)).sum() - z * z / 2

    return weights(optimize.brentq(excess, -60, 20, xtol=1e-13))


@pytest.mark.parametrize("seed", range(6))
def test_gaffkes_p_value_is_below_the_normal_tail_of_the_likelihood_ratio(seed):
    rng = np.random.default_rng(seed)
    for n in (2, 3, 8, 25):
        values = np.sort(rng.beta(*rng.choice([0.3, 1, 8], 2), n)) * 0.999
        changed = np.append(values[1:], 1.0)
        for z in (0.01, 0.7, 1.6, 4.0):
            s = F(best_weights(changed, z) @ changed)
            assert oracle.gaffke_tail(values.tolist(), [1] * n, s) <= oracle.mp.ncdf(-z)


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 6), (7, 1), (40, 25), (300, 700)])
@pytest.mark.parametrize("decimals", [-2, 0, 12])
def test_the_summary_against_all_pairs(m, n, decimals):
    x, y = binormal(m, n, 0.8, decimals)
    summary, pairs = summarise(x[::-1], np.roll(y, 3)), moved(x, y)
    assert summary.loss == pytest.approx(1 - roc_auc_score([1] * m + [0] * n, [*x, *y]), abs=1e-14)
    residuals = pairs - pairs.mean(axis=0) - pairs.mean(axis=1, keepdims=True) + pairs.mean()
    assert 0 < summary.interaction - np.mean(residuals**2) < 1e-11
    for side, exact in ((summary.positives, pairs.mean(1)), (summary.negatives, pairs.mean(0))):
        values, shares, mean = auc._moved(side)
        assert side.values.size <= auc.MOST_VALUES and shares.min() >= 0
        assert mean == pytest.approx(pairs.mean(), abs=1e-14)
        assert -1e-14 <= shares @ values**2 - np.mean(exact**2) < 1e-5


@pytest.mark.parametrize(("m", "n"), [(260, 260), (300, 1200)])
@pytest.mark.parametrize(("area", "decimals"), [(0.1, 12), (0.5, 0), (0.9, 12), (0.999, 1)])
def test_it_is_just_above_the_best_weights_found_on_all_pairs(m, n, area, decimals):
    x, y = binormal(m, n, area, decimals)
    pairs, summary, reached = moved(x, y), summarise(x, y), []
    for z1, z2 in np.transpose(auc.region(m, n, 0.05))[3::8]:
        second = np.full(n, 1 / n)
        for _ in range(2):
            first = best_weights(pairs @ second, z1)
            second = best_weights(first @ pairs, z2)
        reached.append(first @ pairs @ second)
    found = auc._two_stage(summary.positives, summary.negatives, summary.interaction, 0.05)
    assert 0 <= found - max(reached) <= 0.11 * (found - summary.loss)


@pytest.mark.parametrize(("m", "n"), [(2, 500), (12, 300), (150, 3000)])
def test_with_a_small_class_it_is_above_gaffkes_bound_under_the_best_weights(m, n):
    x, y = binormal(m, n, 0.8)
    pairs, reached = inversions(x, y), []
    pairs[:, 0] = 1
    for z1, z2 in np.transpose(auc.region(m, n, 0.05))[::2]:
        losses = np.minimum(pairs @ best_weights(pairs.mean(axis=0), z2), 1)
        reached.append(bounds.gaffke(losses, special.ndtr(-z1)))
    found = bound(x, y)
    assert 0 <= found - max(reached) <= 0.08 * (found - pairs.mean())


@pytest.mark.parametrize(("m", "n"), [(1, 1), (5, 10**7), (300, 300), (10**4, 10**9)])
@pytest.mark.parametrize("delta", [0.99, 0.05, 1e-9, 1e-300])
def test_the_region_has_its_chance(m, n, delta):
    first, second = auc.region(m, n, delta)
    assert np.all(np.diff(first) <= 0) and np.all(np.diff(second) >= 0)
    assert min(first[-1], second[0]) >= 0
    assert _proportions.chance_outside(first, second) <= delta
    scores = np.random.default_rng(0).normal(size=(2, 20_000, 1))
    outside = 1 - np.any((scores[0] <= first) & (scores[1] <= second), axis=1).mean()
    assert outside == pytest.approx(_proportions.chance_outside(first, second), abs=0.01)


def exact_miss_rate(m, n, low_share, high_share, delta):
    """A share of the positives lies below all negatives, and one of negatives above all others."""
    truth = 1 - (1 - low_share) * (1 - high_share)
    highs, most, misses = 0, stats.binom.isf(1e-6, n, high_share), 0.0
    for lows in range(m, -1, -1):  # The bound rises with both counts, so walk along its edge.
        if stats.binom.sf(lows - 1, m, low_share) < 1e-6:
            continue
        x = np.where(np.arange(m) < lows, 0.0, 2.0)
        while highs <= most and bound(x, np.where(np.arange(n) < highs, 3.0, 1.0), delta) < truth:
            highs += 1
        misses += stats.binom.pmf(lows, m, low_share) * stats.binom.cdf(highs - 1, n, high_share)
    return misses


@pytest.mark.parametrize(
    "case",
    [
        (3, 400, 0.45, 0.001),
        (20, 20, 0.3, 0.1),
        (40, 2000, 0.15, 0.002),
        (300, 300, 0.0054, 0.0),
        (300, 300, 0.03, 0.03),
        (400, 900, 0.002, 0.1),
        (1000, 1000, 0.1, 0.1),
    ],
)
def test_exact_coverage_with_rare_inversions(case):
    assert exact_miss_rate(*case, delta=0.2) <= 0.2


def test_coverage_fails_if_the_larger_class_is_taken_as_known(monkeypatch):
    monkeypatch.setattr(auc, "region", lambda m, n, delta: (-special.ndtri([delta]), np.zeros(1)))
    assert exact_miss_rate(400, 900, 0.002, 0.1, delta=0.2) > 0.25


@pytest.mark.parametrize("chances", [(0.7, 0.4), (0.98, 0.5), (0.2, 0.9)])
def test_coverage_with_heavy_ties(chances):
    rng, (p, q) = np.random.default_rng(0), chances
    truth = (1 - p + q) / 2
    found = [
        bound(1.0 * (rng.random(400) < p), 1.0 * (rng.random(600) < q), 0.2) for _ in range(200)
    ]
    assert 0.01 < np.mean(np.array(found) < truth) <= 0.2


def test_the_margin_is_near_delongs():
    ratios = []
    for m, n in ((200, 4000), (500, 500), (2000, 3000)):
        for area in (0.75, 0.9):
            pairs = inversions(*(scores := binormal(m, n, area)))
            variance = pairs.mean(axis=1).var(ddof=1) / m + pairs.mean(axis=0).var(ddof=1) / n
            ratios.append((bound(*scores) - pairs.mean()) / (1.645 * np.sqrt(variance)))
    assert 1.1 < stats.gmean(ratios) < 1.42


@pytest.mark.parametrize(("m", "n"), [(1, 2), (3, 200), (60, 90), (900, 500)])
@pytest.mark.parametrize("area", [1e-9, 0.4, 0.95, 1 - 1e-9])
def test_only_the_ranks_matter_and_a_smaller_delta_gives_more(m, n, area):
    x, y = binormal(m, n, area, decimals=1)
    found = [bound(x, y, delta) for delta in (0.9, 0.05, 1e-6, 1e-300)]
    assert summarise(x, y).loss <= found[0] <= found[1] <= found[2] <= found[3] <= 1
    cubes = [1.0 * np.rint(10 * scores).astype(int) ** 3 for scores in (x[::-1], y)]
    assert [bound(*cubes), bound(-y, -x)] == pytest.approx([found[1]] * 2, rel=1e-9)


def test_perfect_scores_on_like_classes_get_the_best_possible_bound():
    assert bound([np.inf] * 500, [-np.inf] * 600) == pytest.approx(1 - 0.05 ** (1 / 500))


def test_an_empty_class_gives_one_and_nan_is_refused():
    assert bound([], [0.5]) == bound([0.5], []) == bound([], []) == 1
    with pytest.raises(pb.InputError, match="negative row's score must be a number"):
        bound([0.5], [0.1, np.nan])
