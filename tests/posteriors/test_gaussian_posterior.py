import mpmath as mp
import numpy as np
import pytest

from pacbayes.posteriors._moments import ClippedLoss, clipped_mean, gaussian_kl, pool

LOW, HIGH = -0.4, 0.7


def expectation(function, centre, deviation, y):
    """By quadrature inside the interval, with the clipped tails as point masses."""
    near = [centre + k * deviation for k in (-40, -8, -2, 0, 2, 8, 40)]
    knots = sorted({LOW, HIGH, *(k for k in [y, *near] if LOW < k < HIGH)})
    inside = mp.quad(lambda f: function(f) * mp.npdf(f, centre, deviation), knots)
    below, above = mp.ncdf(LOW, centre, deviation), 1 - mp.ncdf(HIGH, centre, deviation)
    return inside + below * function(mp.mpf(LOW)) + above * function(mp.mpf(HIGH))


@pytest.mark.parametrize("y", [-2.0, 0.1, 0.7])
@pytest.mark.parametrize(
    ("centre", "deviation"),
    [(0.1, 1e-7), (0.0, 0.2), (0.69, 0.01), (-3.0, 1.0), (1e3, 0.1), (2e3, 1e4)],
)
def test_moments_bracket_quadrature(centre, deviation, y):
    arrays = [np.array([value]) for value in (centre, deviation, y)]
    rows = ClippedLoss(*arrays, LOW, HIGH).outward()
    with mp.workdps(25):
        mean = expectation(lambda f: abs(f - y), centre, deviation, y)
        variance = expectation(lambda f: (abs(f - y) - mean) ** 2, centre, deviation, y)
        prediction = expectation(lambda f: f, centre, deviation, y)
    size = 1 + abs(centre) + deviation
    assert abs(rows.mean[0] - mean) <= rows.error[0] / 10 <= 1e-13 * size
    assert variance <= rows.variance[0] <= variance + 1e-11 * size**2
    assert abs(clipped_mean(*arrays[:2], LOW, HIGH)[0] - prediction) <= 1e-14 * size


def test_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    centre, y, d_mean, d_variance = rng.normal(size=(4, 200))
    deviation = rng.uniform(0.02, 2, 200)

    def value(shift, stretch):
        loss = ClippedLoss(centre + shift, deviation + stretch, y, LOW, HIGH)
        return d_mean * loss.mean + d_variance * loss.variance

    found = ClippedLoss(centre, deviation, y, LOW, HIGH).gradient(d_mean, d_variance)
    assert found[0] == pytest.approx((value(1e-6, 0) - value(-1e-6, 0)) / 2e-6, abs=1e-7)
    assert found[1] == pytest.approx((value(0, 1e-6) - value(0, -1e-6)) / 2e-6, abs=1e-7)


@pytest.mark.parametrize("sizes", [[1] * 12, [5, 1, 2, 4]])
def test_pooled_statistics_cover_drawn_hypotheses(sizes):
    rng, sizes = np.random.default_rng(1), np.array(sizes)
    X, y = rng.normal(size=(12, 3)), rng.uniform(-1, 1, 12)
    drawn = 0.2 + 0.1 * rng.normal(size=(200_000, 3))
    losses = np.abs(np.clip(drawn @ X.T, LOW, HIGH) - y)
    losses = np.add.reduceat(losses, np.cumsum(sizes) - sizes, axis=1) / sizes
    rows = ClippedLoss(0.2 * X.sum(1), 0.1 * np.linalg.norm(X, axis=1), y, LOW, HIGH).outward()
    risk, variance = pool(rows, sizes)
    assert risk == pytest.approx(losses.mean(), rel=2e-3)
    assert 0 <= variance - losses.var(axis=1, ddof=1).mean() <= 2 * rows.variance.mean()


def test_divergence_is_a_sum_over_weights():
    assert 500 <= gaussian_kl(np.ones(1000), np.zeros(1000)) <= 500 + 1e-8
    exact = mp.quad(
        lambda w: mp.npdf(w, 0.3, 0.5) * mp.log(mp.npdf(w, 0.3, 0.5) / mp.npdf(w)), [-9, 0, 9]
    )
    assert 0 <= gaussian_kl(np.array([0.3]), np.log([0.5])) - exact <= 1e-11
