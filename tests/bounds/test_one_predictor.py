"""The bounds that take the sample itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pacbayes as pb
from pacbayes import bounds
from pacbayes._numerics.rounding import tail_margin
from tests.bounds import oracle
from tests.bounds.oracle import F

OF_THE_SAMPLE = [bounds.gaffke, bounds.betting, bounds.anytime_betting]
samples = st.lists(st.floats(0, 1), min_size=1, max_size=30)


def assert_is_the_quantile(values, counts, delta, tolerance):
    found = F(bounds.gaffke(values, delta, counts))
    margin = abs(found - np.average(values, weights=counts))
    assert found == 1 or oracle.gaffke_tail(values, counts, found) <= delta
    lower = found - tolerance * margin - 1e-12  # At a large delta, the margin may be near 0.
    assert oracle.gaffke_tail(values, counts, lower) > delta * (1 - 1e-4)


@pytest.mark.parametrize("n", [1, 2, 3, 10, 60])
@pytest.mark.parametrize("delta", [0.99, 0.5, 0.05, 1e-9, 1e-60])
@pytest.mark.parametrize("shape", [(1, 1), (2, 18), (0.3, 0.3), (30, 1)])
def test_gaffke_is_the_exact_quantile_rounded_up(n, delta, shape):
    values = np.random.default_rng(n).beta(*shape, n) * (1 - 1e-9)
    assert_is_the_quantile(values.tolist(), [1] * n, delta, 1e-4)


@pytest.mark.parametrize("n", [10**3, 10**6, 10**9, 10**12])
@pytest.mark.parametrize("delta", [0.05, 1e-12, 1e-300])
def test_gaffke_with_nearly_constant_losses_at_extreme_n(n, delta):
    assert_is_the_quantile([0.25, 0.8, 0.9], [n, 1, 1], delta, 5e-3)


@pytest.mark.parametrize(("errors", "n"), [(5, 50), (900, 1000), (3, 10**9), (10**11, 10**12)])
@pytest.mark.parametrize("delta", [0.05, 1e-100])
def test_gaffkes_integral_meets_clopper_pearson(errors, n, delta):
    """A third value next to 0 takes the general path."""
    found = bounds.gaffke([0, 1e-30, 1], delta, [n - errors - 1, 1, errors])
    with tail_margin(1e-12):
        exact = bounds.clopper_pearson(errors, n, delta)
    assert -1e-12 <= found - exact <= 1e-4 * (exact - errors / n)


def test_gaffke_agrees_with_simulation():
    rng = np.random.default_rng(0)
    values, counts = np.array([0, 0.1, 0.35, 0.8, 1]), np.array([300, 500, 150, 40, 10])
    means = rng.dirichlet(counts + (values == 1), 400_000) @ values
    assert np.mean(means > bounds.gaffke(values, 0.05, counts)) == pytest.approx(0.05, abs=0.0015)


@pytest.mark.parametrize(("errors", "n"), [(0, 1), (0, 50), (1, 2), (20, 100), (7, 10**12)])
@pytest.mark.parametrize("delta", [0.9, 0.05, 1e-30, 1e-199, 1e-300])
def test_clopper_pearson_is_rounded_up(errors, n, delta):
    found = F(bounds.clopper_pearson(errors, n, delta))
    assert oracle.binomial_tail(errors, n, found) <= delta
    slack = 1e-10 if delta > 1e-200 else 1e-4
    assert oracle.binomial_tail(errors, n, found * (1 - slack)) > delta * (1 - 2e-8)


@pytest.mark.parametrize(
    ("right", "n", "least"),
    [(45, 50, 0.801166997), (80, 100, 0.722799750), (26, 28, 0.791795287), (320, 400, 0.764237491)],
)
def test_clopper_pearson_leaves_room_for_scipys_error_and_keeps_nine_digits(right, n, least):
    found = bounds.clopper_pearson(n - right, n, 0.05)
    assert 1 - found == pytest.approx(least, abs=1e-9)
    assert oracle.binomial_tail(n - right, n, F(found)) <= 0.05 * (1 - 9e-9)
    with tail_margin(1e-12):
        assert found - 1e-9 < bounds.clopper_pearson(n - right, n, 0.05) < found - 1e-11


def test_clopper_pearson_broadcasts_like_scipy():
    errors = np.arange(200)
    expected = stats.beta.isf(0.05, errors + 1, 200 - errors)
    np.testing.assert_allclose(bounds.clopper_pearson(errors, 200, 0.05), expected, rtol=1e-8)
    assert bounds.clopper_pearson(200, 200, 0.05) == 1
    with pytest.raises(pb.InputError, match="errors must be at most n"):
        bounds.clopper_pearson(3, 2, 0.05)


@pytest.mark.parametrize("n", [3, 40, 400])
def test_betting_bounds_are_where_the_wealth_crosses(n):
    values, rungs = np.random.default_rng(n).beta(2, 5, n).tolist(), [F(j) for j in range(56)]
    shape = [1 / (1 + (j / 11) ** 8) for j in rungs]
    mixtures = {
        bounds.betting: (
            [min(1, oracle.sqrt(2**j * oracle.ln(20) / n)) for j in rungs],
            [weight / sum(shape) for weight in shape],
        ),
        bounds.anytime_betting: (
            [2 ** (-j / 2) for j in rungs],
            [6 / ((j + 6) * (j + 7)) for j in rungs],
        ),
    }
    for bound, mixture in mixtures.items():
        found = bound(values, 0.05)
        assert oracle.wealth(values, *mixture, found) >= 20
        assert oracle.wealth(values, *mixture, found * (1 - 1e-10)) < 20


@pytest.mark.parametrize("bound", OF_THE_SAMPLE)
@settings(max_examples=25)
@given(samples, st.floats(0, 1))
def test_order_free_and_monotone(bound, losses, larger):
    found = bound(losses, 0.05)
    assert np.mean(losses) - 1e-12 <= found <= 1
    assert bound(losses[::-1], 0.05) == found
    assert bound([max(losses[0], larger), *losses[1:]], 0.05) >= found - 1e-6
    assert bound(losses, 0.01) >= found - 1e-9


@pytest.mark.parametrize("bound", OF_THE_SAMPLE)
@pytest.mark.parametrize("losses", [[], [np.nan], [1.5], [[0.5]]])
def test_bad_samples_are_refused(bound, losses):
    with pytest.raises(pb.InputError, match="losses must"):
        bound(losses, 0.05)
