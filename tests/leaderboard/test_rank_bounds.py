"""The bounds behind a leaderboard, each against an independent value."""

import math
from itertools import product

import mpmath
import numpy as np
import pytest
from scipy.stats import binom

from pacbayes import bounds
from pacbayes.bounds._gaffke import log_tail
from pacbayes.bounds._ranks import (
    Samples,
    average_at_least,
    certified_order,
    mean_at_least,
    most_true,
    paired_log_p,
    sums_of,
    unequal_log_p,
)
from pacbayes.bounds._strata import stratified, stratified_log_p


def histogram(values):
    distinct, counts = np.unique(values, return_counts=True)
    return distinct, counts.astype(float)


def draws(seed, count):
    """Samples in [0, 1] of many sizes and shapes, with and without ties."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        values = rng.beta(*10 ** rng.uniform(-1.3, 1.3, 2), rng.choice([1, 2, 7, 40, 600]))
        yield rng, values.round(rng.choice([0, 1, 3]))


def at_least(values, delta):
    sums = [len(values), values.sum(), values @ values, values.max()]
    return mean_at_least(*np.array(sums, dtype=float)[:, None], delta)[0]


def samples(differences):
    return Samples.of(len(differences), sums_of(differences)[None])


def test_a_mean_is_never_bounded_past_gaffke_and_comes_near_it():
    for rng, values in draws(0, 50):
        delta = rng.choice([0.3, 0.01, 1e-6])
        ours, exact = at_least(values, delta), 1 - bounds.gaffke(1 - values, delta)
        assert 0 <= ours <= exact + 1e-9
        if len(values) == 600:
            assert exact - ours < 0.3 * (values.mean() - exact) + 1 / 600


def test_the_normal_tail_against_high_precision():
    """30 of 50 values are 0.75, and the exchange leaves 29."""
    with mpmath.workdps(40):
        share, z = mpmath.mpf(29) / 50, mpmath.sqrt(2) * mpmath.erfinv(1 - mpmath.mpf("2e-4"))

        def excess(p):
            kl = share * mpmath.log(share / p) + (1 - share) * mpmath.log((1 - share) / (1 - p))
            return 100 * kl - z**2

        exact = float(0.75 * mpmath.findroot(excess, 0.3))
    assert exact - 1e-9 < at_least(np.repeat([0.75, 0], [30, 20]), 1e-4) <= exact


def test_an_average_of_strata_is_never_bounded_past_the_whole_histograms():
    for rng, first in draws(1, 40):
        strata = [first, rng.random(rng.choice([3, 200])).round(2)]
        sums = np.array([[len(one), one.sum(), one @ one] for one in strata]).T
        exact = 1 - stratified([histogram(1 - one) for one in strata], np.full(2, 0.5), 1e-3)
        assert exact - 0.1 <= average_at_least(*sums, 1e-3) <= exact + 1e-9


def test_the_tests_are_never_past_those_on_the_whole_histogram():
    for rng, values in draws(2, 80):
        differences = values - rng.permutation(values) * rng.choice([0.5, 0.9, 1])
        exact = log_tail(*histogram(np.append(-differences, 1)))
        # The integral is itself rounded up, by more where there are few rows.
        assert exact - 1e-5 <= paired_log_p(samples(differences))[0] <= 0
        exact = stratified_log_p([histogram((1 - differences) / 2)], np.ones(1), 0.5)
        assert exact - 1e-7 <= next(unequal_log_p(samples(differences), 1e-4)) <= 0


@pytest.mark.parametrize(("wins", "defeats"), [(1, 0), (10, 0), (15, 5), (620, 480)])
def test_on_right_and_wrong_it_is_the_sign_test(wins, defeats):
    exact = math.log(sum(math.comb(wins + defeats, k) for k in range(defeats + 1)))
    exact -= (wins + defeats) * math.log(2)
    found = paired_log_p(samples(np.repeat([1.0, 0, -1], [wins, 300, defeats])))[0]
    assert exact <= found < exact + 1e-7


@pytest.mark.parametrize("tasks", [(30, 0.5, 30, 0.5), (10, 0.9, 90, 0.1), (200, 0.05, 10, 1.0)])
def test_the_exact_size_where_one_task_gives_the_wins_and_another_the_defeats(tasks):
    first, winning, second, losing = tasks
    counts = list(product(range(min(first, 40) + 1), range(min(second, 30) + 1)))
    sums = np.array([[wins, wins, defeats, 0, 0] for wins, defeats in counts], dtype=float)
    log_p = np.array(list(unequal_log_p(Samples.of(first + second, sums), 0.01)))
    chances = binom.pmf(sums[:, 0], first, winning) * binom.pmf(sums[:, 2], second, losing)
    for level in (0.2, 0.01, 1e-4):
        assert chances[log_p <= math.log(level)].sum() <= level


def test_the_count_of_hypotheses_that_can_be_true_covers_every_order():
    rng, means = np.random.default_rng(3), np.array(list(product(range(5), repeat=5)))
    above = means[:, :, None] > means[:, None, :]
    for _ in range(60):
        some = above[rng.integers(len(above))] & (rng.random((5, 5)) < rng.random())
        known = certified_order(np.zeros((5, 5)), 0.05, some)
        most = 20 - above[above[:, known].all(axis=1)].sum(axis=(1, 2)).min()
        assert most <= most_true(known) <= 20 - known.sum()


def test_each_step_down_passes_delta_on_and_the_order_is_transitive():
    p = np.ones((3, 3))
    p[0, 1], p[1, 2] = 0.0099, 0.0149  # At 0.06 over 6 hypotheses, and then over 4: not 5.
    better = certified_order(np.log(p), 0.06, np.zeros((3, 3), dtype=bool))
    assert np.argwhere(better).tolist() == [[0, 1], [0, 2], [1, 2]]
    p[0, 1] = 0.0101
    assert not certified_order(np.log(p), 0.06, np.zeros((3, 3), dtype=bool)).any()
