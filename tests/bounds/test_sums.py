import mpmath as mp
import numpy as np
import pytest
from scipy.stats import binom

from pacbayes.bounds._gaffke import ratio_bound
from pacbayes.bounds._sums import shortfall
from pacbayes.bounds._walk import by_mass


def exact_shortfall(total, squares, limit, delta):
    """In 50 digits, and at the best of all stakes."""
    with mp.workdps(50):
        total, squares, limit, delta = map(mp.mpf, (total, squares, limit, delta))
        top = 1 - limit

        def least(cost):
            def at(x):
                return cost(x) + x * total / top + (-mp.log1p(-x) - x) * squares / top**2

            low, high = mp.mpf(0), mp.mpf(1)
            for _ in range(90):  # It is convex.
                left, right = (2 * low + high) / 3, (low + 2 * high) / 3
                low, high = (low, right) if at(left) < at(right) else (left, high)
            return at(low)

        normal = mp.erfinv(1 - 2 * delta) ** 2
        moved = least(lambda x: normal + mp.log((1 + x * limit / top) / (1 - x)))
        return float(min(least(lambda _: -mp.log(delta)), moved))


@pytest.mark.parametrize("delta", [0.3, 0.05, 1e-9])
@pytest.mark.parametrize("limit", [0.01, 0.3, 0.52, 0.9])
@pytest.mark.parametrize("n", [30, 3000, 10**7])
def test_it_is_never_below_its_value_in_high_precision(n, limit, delta):
    squares = n * limit * (1 - limit) / 3
    total = -3 * np.sqrt(squares)
    ours = shortfall(n, np.array([total]), np.array([squares]), limit, delta)
    assert 0 <= ours - exact_shortfall(total, squares, limit, delta) < 0.01


def test_it_passes_only_limits_above_gaffkes_bound():
    rng, close = np.random.default_rng(0), 0
    for n in [3, 10, 40, 300, 3000] * 12:
        weight = rng.random(n) ** rng.choice([0, 0.3, 3])
        bad = weight * rng.beta(*rng.choice([0.05, 0.5, 5], 2), n)
        delta = rng.choice([0.4, 0.05, 1e-4])
        exact = ratio_bound(bad, weight - bad, np.ones(n), delta)

        def passes(limit, n=n, bad=bad, weight=weight, delta=delta):
            gaps = bad - limit * weight
            return shortfall(n, gaps.sum(), gaps @ gaps, limit, delta) <= 0

        assert not any(map(passes, np.linspace(0, exact * (1 - 1e-6), 20)))
        close += n == 3000 and passes(exact + 0.01)
    assert close >= 9


@pytest.mark.parametrize("groups", [100, 5000])
def test_the_starts_of_a_walk_over_groups_lie_in_their_brackets(groups):
    """Masses of 0 and 1 are the most spread, and some expected mass suits both ends."""
    starts, means = by_mass(groups, 9.0, 0.05), np.linspace(0, 1, 20001)
    outside = [
        np.min(binom.cdf(s.first - 1, groups, means) + binom.sf(s.last - 1, groups, means))
        for s in starts
    ]
    assert starts and sum(outside) + sum(start.share for start in starts) <= 0.05
