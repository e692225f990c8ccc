"""What single PAC-Bayes bounds promise beyond the common contract."""

import numpy as np
import pytest

import pacbayes as pb
from pacbayes import bounds
from pacbayes.bounds._betting import coin_betting_at, staged
from pacbayes.bounds._kl import recursive_step
from pacbayes.bounds._variance import empirical_bennett_slopes
from tests.bounds import oracle
from tests.bounds.oracle import F


@pytest.mark.parametrize("n", [1, 2, 7, 8, 299, 3999, 4000, 4001, 10**7])
def test_xi_on_both_sides_of_its_switch(n):
    assert oracle.xi(n) <= bounds.xi(n) <= oracle.xi(n) * (1 + 1e-11)


@pytest.mark.parametrize("n", [2, 3999, 4000, 4001, 5000])
def test_c_n_on_both_sides_of_its_switch(n):
    exact = oracle.mp.fsum(1 / oracle.sqrt(k * (n - k)) for k in range(1, n))
    assert exact * (1 - 1e-12) <= bounds.c_n(n) <= exact


def test_xi_lies_between_maurers_bounds():
    n = np.unique(np.geomspace(2, 1e12, 300).round())
    assert np.all(np.sqrt(n) <= bounds.xi_lower(n))
    assert np.all((bounds.xi_lower(n) <= bounds.xi(n)) & (bounds.xi(n) <= bounds.xi_upper(n)))
    assert np.all(bounds.xi(n) <= 2 * np.sqrt(n))


def test_log_xi_over_n_falls():
    """The vote bounds rest on this, to use the smallest out-of-bag set for all."""
    n = np.arange(1, 5000)
    assert np.all(np.diff(np.log(bounds.xi(n)) / n) < 0)


def test_known_values():
    assert bounds.pac_bayes_kl(0.1, 143854.78, 55000, 0.05) == pytest.approx(0.961734634, abs=1e-9)
    assert bounds.pac_bayes_kl(0.1, 5, 1000, 0.05) == pytest.approx(0.153109628195, abs=1e-12)


def test_the_published_nu1_would_fail_at_small_n():
    assert np.all(bounds.empirical_bernstein(0.0, 0.0, 0.0, np.arange(2, 16), 0.05) > 0.49)


def test_bennett_beats_theorem_4():
    n, variance = np.geomspace(1e3, 1e5, 41).round()[:, None], np.geomspace(1e-3, 0.1, 41)
    margins = [
        bound(0.2, variance, 18, n, 0.05) - 0.2
        for bound in (bounds.empirical_bennett, bounds.empirical_bernstein)
    ]
    assert np.mean(margins[0] / margins[1]) <= 0.8
    assert np.all(margins[0] <= margins[1])


def test_the_kl_inequality_for_the_variance_beats_theorem_3():
    n, variance = np.geomspace(100, 1e5, 20).round()[:, None], np.geomspace(1e-3, 0.1, 20)
    new, old = (b(variance, 18, n, 0.05) for b in (bounds.variance_kl, bounds.variance_bound))
    assert np.all(new <= old)


def test_bennett_slopes_match_differences():
    point = np.array([0.1, 0.007, 11.0])
    slopes = empirical_bennett_slopes(*point, 3000, 0.05)
    for step, slope in zip(np.eye(3) * point * 1e-6, slopes[1:], strict=True):
        rise = bounds.empirical_bennett(*(point + step), 3000, 0.05) - slopes.value
        assert rise / step.sum() == pytest.approx(slope, rel=1e-4)


def test_catoni_with_one_parameter():
    exact = (1 - oracle.exp(-F(0.5) * 0.1 - (5 - oracle.ln(0.05)) / 1000)) / (1 - oracle.exp(-0.5))
    assert exact <= bounds.catoni(0.1, 5, 1000, 0.05, c=0.5) <= exact * (1 + 1e-12)


def test_coin_betting_never_exceeds_anytime_kl():
    risk, share = np.linspace(0, 1, 21)[:, None], np.linspace(0, 1, 11)
    found = bounds.coin_betting(risk, risk**2 + share * risk * (1 - risk), 3, 200, 0.05)
    assert np.all(found <= bounds.anytime_kl(risk, 3, 200, 0.05) + 1e-12)
    np.testing.assert_allclose(found[:, -1], bounds.anytime_kl(risk[:, 0], 3, 200, 0.05))


@pytest.mark.parametrize("bound", [bounds.coin_betting, bounds.unexpected_bernstein])
def test_a_variance_in_place_of_the_second_moment_is_refused(bound):
    with pytest.raises(pb.InputError, match="not the variance"):
        bound(0.3, 0.01, 1, 100, 0.05)


def test_an_impossible_shortfall_is_refused():
    with pytest.raises(pb.InputError, match="shortfall must be"):
        bounds.split_kl(0.1, 0.1, 1, 100, 0.05)


def test_dual_coin_betting_is_rounded_up():
    exact = F(0.11) + (oracle.regret(F(2), F(500), F(0.05)) - 0.003) / 0.7
    assert exact <= coin_betting_at(0.7, 0.11, 0.003, 2.0, 500, 0.05) <= exact * (1 + 1e-12)


def test_staged_is_rounded_up():
    losses = np.random.default_rng(0).beta(2, 8, (3, 100))
    centres, bets = np.array([0.3, 0.2, 0.25]), np.array([0.2, 0.9, 1.3])
    gains = np.log1p(bets[:, None] * (centres[:, None] - losses)).sum(axis=1)
    total = sum(
        F(bet) * centre - oracle.ln(1 + bet * (F(centre) - x))
        for block, centre, bet in zip(losses.tolist(), centres.tolist(), bets.tolist(), strict=True)
        for x in block
    )
    exact = (total - oracle.ln(0.05)) / (100 * sum(map(F, bets.tolist())))
    assert exact <= staged(np.full(3, 100.0), centres, bets, gains, 0.05) <= exact * (1 + 1e-10)


def test_recursive_step_is_rounded_up():
    budget = oracle.exact(F(7), 900, F(0.01) / 3)
    tops = [oracle.up(rate, budget) for rate in (0.9, 0.15, 0.05)]
    exact = F(0.4) * 0.3 - 0.4 + 0.4 * tops[0] + (1 - F(0.4)) * tops[1] + 0.4 * tops[2]
    assert exact <= recursive_step(0.3, 0.4, (0.9, 0.15, 0.05), 7, 900, 0.01) <= exact * (1 + 1e-10)
