"""Buehler's bound on a function of two proportions."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

from pacbayes import bounds
from pacbayes.bounds import _proportions as proportions
from pacbayes.bounds._proportions import two_proportions
from tests.bounds import oracle


def mean(first, second):
    return (first + second) / 2


def false_discoveries(missed, alarms):
    """1 - precision at a prevalence of 0.001."""
    wrong, right = 0.999 * alarms, 0.001 * (1 - missed)
    return np.divide(wrong, wrong + right, out=np.ones_like(wrong), where=wrong + right > 0)


def jump(first, second):
    return 0.5 * (first + second > 0.7) + 0.5 * first * second


COMBINES = [mean, false_discoveries, np.minimum, np.maximum, jump]


def worst_miss_rate(sizes, combine, delta, tops=None):
    """The largest chance of a miss over a grid of rates. Counts past ``tops`` count as misses."""
    counts = [np.arange(top + 1) for top in tops or sizes]
    found = [two_proportions(k, sizes, combine, delta) for k in itertools.product(*counts)]
    found = np.reshape(found, (counts[0].size, -1))
    grid = np.sin(np.linspace(0, np.pi / 2, 151)) ** 2
    rates = [
        grid * (1 if k[-1] == n else 0.3 * k[-1] / n) for k, n in zip(counts, sizes, strict=True)
    ]
    ones, twos = map(stats.binom.pmf, counts, sizes, [p[:, None] for p in rates])
    worst = 0.0
    for p, masses in zip(rates[0], ones, strict=True):
        covered = found >= combine(np.full(grid.size, p), rates[1])[:, None, None]
        worst = max(worst, 1 - np.einsum("i,pij,pj->p", masses, covered, twos).min())
    return worst


@pytest.mark.parametrize("combine", COMBINES)
@pytest.mark.parametrize(("sizes", "delta"), [((1, 1), 0.6), ((3, 25), 0.05), ((12, 12), 0.2)])
def test_coverage_by_enumeration(combine, sizes, delta):
    assert worst_miss_rate(sizes, combine, delta) <= delta


@pytest.mark.parametrize("combine", [mean, false_discoveries])
def test_coverage_with_rare_events_is_exact_and_nearly_spent(combine):
    assert 0.09 < worst_miss_rate((10**6, 10**9), combine, 0.1, tops=(22, 22)) <= 0.1


def test_the_enumeration_catches_a_bound_that_leaves_out_the_observed_outcome(monkeypatch):
    monkeypatch.setattr(proportions, "SLACK", -1e-9)
    assert worst_miss_rate((12, 12), mean, 0.2) > 0.22


@pytest.mark.parametrize(
    ("errors", "sizes"), [((20, 30), (100, 900)), ((4000, 9000), (20_000, 30_000))]
)
def test_it_lies_just_above_buehlers_bound_found_by_brute_force(errors, sizes):
    def order(first, second):
        limits = map(proportions.upper_limit, (first, second), sizes, proportions._corners(0.05))
        return mean(*limits).max(axis=-1)

    rates = np.divide(errors, sizes)
    spread = np.sqrt(rates * (1 - rates) / sizes)
    least = 1 - bounds.clopper_pearson(sizes[1] - errors[1], sizes[1], 0.05 / 400)  # The box.
    most = bounds.clopper_pearson(errors[1], sizes[1], 0.05 / 400)
    ones, twos = map(np.arange, np.maximum(np.add(errors, -600), 0), np.add(errors, 600))
    reach = [twos[0] - 1 + np.sum(order(k, twos[:, None]) <= order(*errors)) for k in ones]

    def value(p):
        masses = stats.binom.pmf(ones, sizes[0], p)

        def excess(q):
            return masses @ stats.binom.cdf(reach, sizes[1], q) - 0.05

        return mean(p, min(optimize.brentq(excess, least, 1), most)) if excess(least) > 0 else 0

    exact = max(map(value, rates[0] + spread[0] * np.linspace(-3, 3.5, 60)))
    assert 0 <= two_proportions(errors, sizes, mean, 0.05) - exact <= 0.03 * (exact - rates.mean())


@pytest.mark.parametrize("n", [1, 7, 400, 10**5, 10**9])
def test_the_binomial_bounds_err_outward(n):
    for errors, z in itertools.product({0, 1, n // 10, n // 2, n - 1}, [0.0, 0.5, 2.0, 6.0]):
        assert proportions.upper_limit(errors, n, z) >= bounds.clopper_pearson(
            errors, n, special.ndtr(-z)
        ) * (1 - 1e-11)
        rate = proportions._Rate.of(errors, errors, n, 4.0)
        found = rate.cumulative[::7, :-1:9]
        logits, edges = rate.logits[::7, None], rate.starts[1::9]
        exact = np.where(
            logits < 0,
            stats.binom.cdf(edges - 1, n, special.expit(logits)),
            stats.binom.sf(n - edges, n, special.expit(-logits)),
        )
        assert np.all(found >= exact * (1 - 1e-12 - 2e-16 * n))  # SciPy rounds 1 - p.
    assert np.all(np.diff(proportions.upper_limit(np.arange(min(n, 10**5) + 1.0), n, 3.0)) >= 0)


@pytest.mark.parametrize("delta", [0.05, 1e-12, 1e-300])
def test_with_no_errors_it_is_above_the_closed_form(delta):
    """Then the only outcome as low has the chance (1 - p1)^n (1 - p2)^n."""
    exact = 1 - oracle.F(delta) ** (oracle.F(1) / 2000)
    assert exact <= two_proportions((0, 0), (1000, 1000), mean, delta) <= 1.3 * exact


@pytest.mark.parametrize(
    ("errors", "sizes"),
    [
        ((20, 20), (40, 40)),
        ((20, 20), (100, 101)),
        ((20, 80), (100, 100)),
        ((20, 20), (1000, 1300)),
        ((20, 2000), (100, 10**4)),
        ((2 * 10**8, 30), (10**9, 100)),
        ((2 * 10**8, 3 * 10**8), (10**9, 10**9)),
    ],
)
def test_the_margin_is_near_the_normal_one(errors, sizes):
    rates = np.divide(errors, sizes)
    normal = 1.645 * np.sqrt(np.sum(rates * (1 - rates) / sizes)) / 2
    assert 1 < (two_proportions(errors, sizes, mean, 0.05) - rates.mean()) / normal <= 1.15


@pytest.mark.parametrize("combine", COMBINES)
def test_the_floor_changes_nothing_else_and_extremes_stay_in_range(combine):
    rng = np.random.default_rng(0)
    for _ in range(40):
        sizes = tuple(int(10 ** rng.uniform(0, 12)) for _ in range(2))
        errors = tuple(int(n * rng.choice([0, 1e-7, 0.01, 0.5, 1 - 1e-7, 1])) for n in sizes)
        delta = rng.choice([0.05, 1e-6, 1e-100])
        found = two_proportions(errors, sizes, combine, delta)
        assert combine(*np.divide(errors, sizes)[:, None]) <= found <= 1
        for floor in (found * 0.999, found * 1.001):
            assert two_proportions(errors, sizes, combine, delta, floor) == max(floor, found)


def test_an_empty_sample_leaves_its_rate_free():
    alone = bounds.clopper_pearson(20, 100, 0.05)
    assert two_proportions((20, 0), (100, 0), mean, 0.05) == pytest.approx((alone + 1) / 2)
    assert two_proportions((0, 20), (0, 100), np.minimum, 0.05) == pytest.approx(alone)
    assert two_proportions((0, 0), (0, 0), mean, 0.05) == 1
