"""The bound for a few labelled rows and many that only a judge has scored."""

import numpy as np
import pytest
from scipy.stats import beta

from pacbayes import bounds
from pacbayes._legacy import judge as _judge
from pacbayes._legacy.judge import judged
from tests.bounds.oracle import F, mp


def histogram(values):
    return tuple(map(np.float64, np.unique(values, return_counts=True)))


def tail(gaps, counts):
    """P(sum_j Gamma(counts_j) gaps_j > 0), by Gil-Pelaez's formula."""
    deviation = mp.sqrt(mp.fdot(counts, [gap**2 for gap in gaps]))

    def integrand(u):
        logs = (mp.log(1 - 1j * u * gap / deviation) for gap in gaps)
        return mp.exp(-mp.fdot(counts, logs)).imag / u

    with mp.workdps(20):
        return 1 / F(2) + mp.quad(integrand, [0, 2, 5, 12, 60]) / mp.pi


def test_the_bound_is_just_above_its_statement():
    residuals, labelled = [-0.75, 0, 0.25, 1], [9, 120, 60, 11]
    found = judged(
        (np.array(residuals), np.float64(labelled)),
        (np.array([0, 0.75]), np.array([1900.0, 1100])),
        height=0.75,
        delta=0.05,
    )
    ends = 0.75 * beta.ppf(0.05 / 400, 1100, 1901), 0.75 * beta.isf(0.05 / 400, 1101, 1900)

    def p_value(m, eta):
        gaps = [(F(z) - m + eta) / 200 for z in [*residuals, 1]]
        return tail([*gaps, -F(eta) / 3000, (0.75 - F(eta)) / 3000], [*labelled, 1, 1900, 1100])

    assert max(p_value(found, eta) for eta in np.linspace(*ends, 3)) <= 0.05 * 199 / 200
    assert max(p_value(found - 3e-4, eta) for eta in ends) > 0.05 * 199 / 200


def test_without_a_correction_it_is_gaffkes_bound():
    losses = np.random.default_rng(0).random(40)
    found = judged(histogram(losses), histogram([0.0] * 500), 0, 0.05)
    assert found == bounds.gaffke(losses, 0.05)


def test_the_worst_losses_give_the_trivial_bound():
    assert judged(histogram([0.5] * 30), histogram([0.5] * 90), 0.5, 0.05) == 1


@pytest.mark.parametrize(
    ("labelled", "unlabelled", "rate", "hidden"),
    [(150, 150, 0.5, 0.0), (300, 20, 0.3, 0.1), (60, 5000, 0.2, 0.05)],
)
def test_it_covers_and_less_margin_would_not(labelled, unlabelled, rate, hidden, monkeypatch):
    """The judge is right, but for bad rows that it takes for good ones."""
    monkeypatch.setattr(_judge, "_CELLS", 12)
    rng, truth = np.random.default_rng(3), rate + (1 - rate) * hidden
    found, estimates = np.empty((2, 120))
    for run in range(120):
        verdicts = rng.random(labelled) < rate
        residuals = (verdicts | (rng.random(labelled) < hidden)) - 0.9 * verdicts
        corrections = 0.9 * (rng.random(unlabelled) < rate)
        found[run] = judged(histogram(residuals), histogram(corrections), 0.9, 0.2)
        estimates[run] = residuals.mean() + corrections.mean()
    assert np.mean(found < truth) <= 0.2 < np.mean((found + 3 * estimates) / 4 < truth)
