from itertools import product

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacbayes._learn.splits import Shuffle
from pacbayes._learn.staged.stages import Forecasts, schedule, score_stages
from pacbayes._results import Scope, issue


def play(y, cuts, guesses, delta=0.05, ceiling=1.0):
    """Each stage predicts a constant. Returns the evidence, the weights and the bound."""
    n = len(y)
    shuffle = Shuffle(np.arange(n), np.arange(n + 1), grouped=False)
    forecasts = [
        Forecasts(np.full(n - cut, guess), ceiling)
        for cut, guess in zip(cuts, guesses, strict=True)
    ]
    evidence, weights, _ = score_stages(
        shuffle, cuts, forecasts, lambda guess, rows: np.abs(guess - y[rows]), delta
    )
    return evidence, weights, issue(evidence, Scope(range=(0, 1)), delta=delta).bound


@given(st.integers(2, 300) | st.integers(2, 10**10))
def test_a_schedule_has_at_most_ten_models_and_scores_each(n):
    cuts = schedule(n)
    assert 1 <= len(cuts) <= 10
    assert np.all(np.diff([0, *cuts, n]) > 0)


def test_the_bound_matches_a_high_precision_sum_over_the_rows():
    y = np.random.default_rng(0).beta(2, 8, 500)
    evidence, _, bound = play(y, [100], [0.0])
    blocks = evidence.blocks
    terms = [(mpmath.mpf(b.bet), mpmath.mpf(b.centre)) for b in blocks for _ in range(b.rows)]
    with mpmath.workdps(40):
        rows = zip(terms, y[100:], strict=True)
        total = mpmath.fsum(b * c - mpmath.log(1 + b * (c - x)) for (b, c), x in rows)
        exact = (total - mpmath.log(0.05)) / mpmath.fsum(b for b, _ in terms)
        assert exact <= bound <= exact + 1e-10


@pytest.mark.parametrize("delta", [0.05, 0.5])
def test_coverage_over_every_sample_of_nine_coins(delta):
    """The later stage predicts what the earlier coins favoured, so its risk depends on them."""
    samples = np.array(list(product([0.0, 1.0], repeat=9)))[::2, ::-1]  # The first is never read.
    results = []
    for y in samples:
        guesses = np.array([0.0, y[1:5].mean()])
        _, weights, bound = play(y, [1, 5], guesses, delta)
        results.append((weights @ guesses, bound))
    (guess, bound), heads = np.transpose(results), samples.sum(axis=1)
    for p in np.linspace(0.02, 0.98, 49):
        missed = bound < p * (1 - guess) + (1 - p) * guess
        assert (p**heads * (1 - p) ** (8 - heads)) @ missed <= delta


@given(st.integers(0, 10**6))
def test_the_weights_are_those_that_the_evidence_covers(seed):
    """With all targets 0, the loss is linear in the prediction, so Jensen's inequality is tight."""
    guesses = np.random.default_rng(seed).uniform(0.2, 0.3, 3)
    evidence, weights, bound = play(np.zeros(90), [30, 50, 70], guesses)
    blocks = evidence.blocks
    covered = np.average([b.mean for b in blocks], weights=[b.rows * b.bet for b in blocks])
    assert weights @ guesses == pytest.approx(covered, rel=1e-12)
    assert covered < bound


def test_a_lower_ceiling_tightens_a_small_loss():
    y = np.random.default_rng(0).uniform(0, 0.002, 500)
    assert play(y, [100], [0.0], ceiling=0.5)[-1] < 0.6 * play(y, [100], [0.0])[-1]


def test_rare_worst_losses_do_not_ruin_the_bets():
    samples = np.random.default_rng(0).binomial(1, 0.005, (20, 3000)).astype(float)
    assert np.mean([play(y, schedule(3000), np.zeros(10))[-1] for y in samples]) < 0.013
