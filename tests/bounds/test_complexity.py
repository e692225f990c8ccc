"""The exact bounds at delta / exp(complexity), and the bound on a ratio."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from pacbayes import bounds
from pacbayes.bounds._gaffke import gaffke_quantile, ratio_bound
from pacbayes.bounds._holdout import binomial_limit
from tests.bounds import oracle
from tests.bounds.oracle import F


def weighted(weights, losses, counts, delta, complexity=0.0):
    weights, losses = np.array(weights, dtype=float), np.array(losses, dtype=float)
    pairs = weights * losses, weights * (1 - losses)
    return ratio_bound(*pairs, np.array(counts, dtype=float), delta, complexity)


def ratio_tail(bad, good, counts, s):
    """By residues. Each pair whose own ratio is above s must occur once."""
    gaps = [(1 - s) * F(b) - s * F(g) for b, g in zip(bad, good, strict=True)]
    return oracle.gaffke_tail([gap + s for gap in gaps], counts, s)


@pytest.mark.parametrize(
    ("errors", "n", "complexity"),
    [
        (100, 1000, 30),
        (100, 1000, 456),
        (100, 1000, 460),
        (0, 10**4, 800),
        (1, 10**4, 800),
        (5, 10**7, 1e6),
        (1500, 10**12, 1e6),
        (1500, 10**4, 600),
    ],
)
def test_the_binomial_limit_is_tight_at_any_complexity(errors, n, complexity):
    found, level = F(float(binomial_limit(errors, n, 0.05, complexity))), oracle.exp(-complexity)
    assert oracle.binomial_tail(errors, n, found) <= 0.05 * level
    assert oracle.binomial_tail(errors, n, found * (1 - (1e-9 if errors != 1 else 2e-6))) > (
        0.05 * level
    )


@pytest.mark.parametrize(("n", "complexity"), [(50, 3), (10**4, 900), (10**7, 1e6), (10**12, 1e6)])
def test_gaffke_is_tight_at_any_complexity(n, complexity):
    values, counts = [0.05, 0.8, 0.9], [n, 1, 1]
    found = F(gaffke_quantile(np.array(values), np.array(counts, dtype=float), 0.05, complexity))
    level = 0.05 * oracle.exp(-complexity)
    assert oracle.gaffke_tail(values, counts, found) <= level
    assert oracle.gaffke_tail(values, counts, found - 1e-4 * (found - 0.05)) > level


@pytest.mark.parametrize("complexity", [1e4, 1e300, math.inf])
def test_a_complexity_past_the_rows_gives_one(complexity):
    values, counts = np.array([0, 0.3, 0.6]), np.array([5.0, 5, 5])
    assert binomial_limit(np.array([0.0, 3, 10]), 10, 0.05, complexity).tolist() == [1, 1, 1]
    assert gaffke_quantile(values, counts, 0.05, complexity) == 1
    assert weighted([0.5, 1, 0.2], values, counts, 0.05, complexity) == 1


def test_known_values():
    assert binomial_limit(100, 1000, 0.05, 30) == pytest.approx(0.189693531, abs=1e-9)
    found = weighted([0.25, 0.25, 1, 1], [1, 0, 1, 0], [10, 90, 5, 15], 0.05)
    assert found == pytest.approx(0.269421, abs=1e-6)


@pytest.mark.parametrize("n", [1, 4, 40])
@pytest.mark.parametrize(("delta", "complexity"), [(0.6, 0), (0.05, 0), (0.05, 8)])
@pytest.mark.parametrize("scale", [1, 0.01])
def test_the_ratio_bound_is_the_exact_quantile_rounded_up(n, delta, complexity, scale):
    rng = np.random.default_rng(n)
    weights, losses = scale * rng.random(n), rng.beta(1, 3, n)
    bad, good, level = weights * losses, weights * (1 - losses), delta * oracle.exp(-complexity)
    found = F(ratio_bound(bad, good, np.ones(n), delta, complexity))
    assert ratio_tail(bad, good, [1] * n, found) <= level
    assert ratio_tail(bad, good, [1] * n, found * (1 - 1e-4)) > level


def test_equal_weights_give_gaffke_and_weightless_rows_count_for_nothing():
    losses, counts = [0, 0.25, 0.5, 0.25, 0.9], [30, 5, 7, 1, 1000]
    expected = bounds.gaffke(losses[:4], 0.05, counts[:4])
    assert weighted([1, 1, 1, 1, 0], losses, counts, 0.05) == expected
    assert abs(weighted([1, 1, 1 - 1e-12, 1, 0], losses, counts, 0.05) - expected) < 1e-9
    assert weighted([0, 0], [0, 1], [5, 5], 0.05) == weighted([], [], [], 0.05) == 1


@settings(max_examples=15)
@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=4, max_size=20))
def test_the_ratio_bound_rises_with_bad_and_falls_with_good(pairs):
    (bad, good), counts = np.array(pairs).T * 0.6, np.full(len(pairs), 3.0)
    found = ratio_bound(bad, good, counts, 0.05)
    assert bad.sum() <= found * (bad + good).sum() * (1 + 1e-12)
    assert ratio_bound(bad + 0.01, good, counts, 0.05) >= found - 1e-6
    assert ratio_bound(bad, good + 0.01, counts, 0.05) <= found + 1e-6


def test_the_ratio_bound_covers_rare_heavy_errors_only_with_the_declared_weight():
    """Light rows never err, and rows of ten times their weight always do."""
    n, chance, heavy = 60, 0.02, np.arange(8)
    truth = chance / (chance + 0.1 * (1 - chance))

    def miss_rate(light_weight):
        found = [weighted([1, light_weight(k)], [1, 0], [k, n - k], 0.1) for k in heavy]
        return stats.binom.pmf(heavy, n, chance) @ (np.array(found) < truth)

    assert miss_rate(lambda k: 0.1) <= 0.1
    assert miss_rate(lambda k: 0.1 if k else 1.0) > 0.25  # The largest weight read off the sample.
