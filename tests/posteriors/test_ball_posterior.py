import itertools

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate

from pacbayes import InputError, posteriors
from pacbayes.posteriors._ball import BallFit


def in_ball(rng, n, d, radius=1.0):
    points = rng.normal(size=(n, d + 2))
    return radius * points[:, :d] / np.linalg.norm(points, axis=1, keepdims=True)


def sample(seed, n=12, d=3):
    rng = np.random.default_rng(seed)
    return in_ball(rng, n, d), rng.uniform(-0.3, 0.3, n), in_ball(rng, 1, d, 0.3)[0]


def drawn_statistics(X, y, weights, epsilon, sizes=None):
    drawn = weights + in_ball(np.random.default_rng(0), 200_000, X.shape[1], epsilon)
    losses = np.abs(y - drawn @ X.T)
    if sizes is not None:
        losses = np.add.reduceat(losses, np.cumsum(sizes) - sizes, axis=1) / sizes
    return losses.mean(), losses.var(axis=1, ddof=1).mean()


@pytest.mark.parametrize("d", [1, 2, 5, 40])
def test_lemma_3_is_a_density_with_the_stated_variance(d):
    def moment(k):
        return integrate.quad(lambda t: t**k * posteriors.ball_density(t, 0.2, d), -0.2, 0.2)[0]

    assert moment(0) == pytest.approx(1)
    assert moment(2) == pytest.approx(0.04 / (d + 2))
    assert not posteriors.ball_density([-0.3, 0.21], 0.2, d).any()


@pytest.mark.parametrize("d", [1, 2, 11, 300, 5000])
@pytest.mark.parametrize("residual", [0.0, 1e-9, 0.001, 0.03, 0.0999999, 0.3])
def test_risk_is_just_above_quadrature(d, residual):
    X = np.zeros((2, d))
    X[:, 0] = 0.5
    found = posteriors.ball_statistics(X, [residual] * 2, np.zeros(d), 0.2)
    with mp.workdps(25):
        width = mp.mpf(0.2) / 2
        knots = sorted({-1, -(d**-0.5), 0, min(residual / width, 1), d**-0.5, 1})
        exact = mp.quad(lambda u: abs(residual - width * u) * (1 - u * u) ** ((d - 1) / 2), knots)
        exact /= mp.beta(0.5, (d + 1) / 2)
    allowance = 1e-9 + (d + 2) * np.finfo(float).eps + 1e-12 * float(exact)
    assert found.risk - exact == pytest.approx(allowance, abs=1e-13)
    assert found.kl_div == pytest.approx(d * np.log(2.5))
    assert found.kl_div >= d * np.log(2.5)


@pytest.mark.parametrize("seed", range(4))
def test_statistics_against_drawn_hypotheses(seed):
    X, y, weights = sample(seed)
    risk, variance = drawn_statistics(X, y, weights, 0.15)
    exact = posteriors.ball_statistics(X, y, weights, 0.15)
    assert exact.risk == pytest.approx(risk, rel=2e-3)
    assert 0.998 * variance <= exact.sample_variance <= 1.02 * variance
    loose = posteriors.ball_theorem7(X, y, weights, 0.15)
    assert loose.risk >= exact.risk
    assert loose.sample_variance >= exact.sample_variance


def test_groups_weigh_equally_and_the_variance_errs_upward():
    X, y, weights = sample(5)
    sizes = np.array([1, 6, 2, 3])
    risk, variance = drawn_statistics(X, y, weights, 0.15, sizes)
    found = BallFit.of(X, y, weights).statistics(0.15, sizes)
    assert found.risk == pytest.approx(risk, rel=2e-3)
    assert variance <= found.sample_variance <= variance + 4 / 3 * 0.15**2 / 5


@pytest.mark.parametrize("as_printed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_theorem_7_equals_its_double_sum(seed, as_printed):
    X, y, weights = sample(seed, n=25)
    (n, d), epsilon, r = X.shape, 0.1, y - X @ weights
    far, lengths = np.abs(r) >= epsilon, np.linalg.norm(X, axis=1)

    def gamma(i, j):
        if far[i] and far[j]:
            return np.sign(r[i] * r[j]) * (X[i] @ X[j]) / (d + 2) / (4 if as_printed else 1)
        if far[i] or far[j]:
            return -lengths[i if far[i] else j] / np.sqrt(d + 2)
        return -1

    total = epsilon**2 * sum(itertools.starmap(gamma, itertools.product(range(n), repeat=2)))
    variance = np.sum(r**2 + epsilon**2 * lengths**2 / (d + 2)) / (n - 1)
    variance -= (np.abs(r[far]).sum() ** 2 + total) / (n * (n - 1))
    found = posteriors.ball_theorem7(X, y, weights, epsilon, as_printed=as_printed)
    assert variance <= found.sample_variance <= variance + 1e-12
    assert found.risk == pytest.approx(np.abs(r).mean() + epsilon * np.mean(~far))
    assert found.kl_div == pytest.approx(d * np.log((2 if as_printed else 0.5) / epsilon))


def test_theorem_6_is_an_equality():
    X, _, weights = sample(6)
    y = X @ weights + np.linspace(0.1, 0.2, 12) * np.sign(X[:, 0])
    found = posteriors.ball_theorem6(X, y, weights)
    risk, variance = drawn_statistics(X, y, weights, 0.1)
    assert (found.risk, found.sample_variance) == pytest.approx((risk, variance), rel=3e-3)
    assert found.kl_div == pytest.approx(3 * np.log(5))
    exact = posteriors.ball_statistics(X, y, weights, 0.1)
    assert found.sample_variance == pytest.approx(exact.sample_variance)


@pytest.mark.parametrize(
    ("X", "y", "weights", "epsilon", "message"),
    [
        ([[2.0], [0.0]], [0, 0], [0.1], 0.1, r"X\[0\]"),
        ([[0.0], [np.nan]], [0, 0], [0.1], 0.1, r"X\[1\]"),
        ([[1.0], [0.0]], [0, 0.6], [0.1], 0.1, r"y\[1\]"),
        ([[1.0], [0.0]], [0, 0], [0.45], 0.1, "inside the prior"),
        ([[1.0], [0.0]], [0, 0], [np.nan], 0.1, "weights"),
        ([[1.0], [0.0]], [0, 0], [0.1], 0.0, "positive"),
        ([[1.0], [0.0]], [[0], [0]], [0.1], 0.1, "shapes"),
        ([[1.0]], [0], [0.1], 0.1, "at least 2 rows"),
    ],
)
def test_input_outside_the_setting_is_refused(X, y, weights, epsilon, message):
    for function in (posteriors.ball_statistics, posteriors.ball_theorem7):
        with pytest.raises(InputError, match=message):
            function(X, y, weights, epsilon)


def test_theorem_6_refuses_an_interpolated_row():
    with pytest.raises(InputError, match="index 1 is 0"):
        posteriors.ball_theorem6([[1.0], [0.5]], [0.3, 0.1], [0.2])
