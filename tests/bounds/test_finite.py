"""Bounds on a finite population, against exact arithmetic."""

from fractions import Fraction
from math import comb, sqrt

import mpmath as mp
import numpy as np
import pytest

import pacbayes as pb
from pacbayes import bounds
from pacbayes._results import Scope, disagreements, issue
from pacbayes.bounds import _finite
from validity.finite import CHANGES, SCORES, anytime_misses, evidence_of


def chance(count, n, size, marked):
    return Fraction(comb(marked, count) * comb(size - marked, n - count), comb(size, n))


SAMPLES = [(80, 400, 500), (0, 30, 1000), (30, 30, 90), (3, 7, 8), (400, 900, 1200), (5, 9, 9)]


@pytest.mark.parametrize(("errors", "n", "size"), SAMPLES)
@pytest.mark.parametrize("delta", [0.05, 1e-9])
def test_most_errors_is_the_exact_bound(errors, n, size, delta):
    most = _finite.most_errors(errors, n, size, delta)
    here, beyond = (
        sum(chance(count, n, size, total) for count in range(errors + 1)) if total <= size else 0
        for total in (most, most + 1)
    )
    assert beyond <= delta < here


@pytest.mark.parametrize(("errors", "n", "size"), SAMPLES)
def test_the_anytime_count_is_the_last_that_its_ratio_leaves(errors, n, size):
    likelihoods = [chance(errors, n, size, total) for total in range(size + 1)]
    below = np.cumsum([0, *likelihoods])
    left = [k for k in range(size + 1) if 20 * max(k, 1) * likelihoods[k] > below[k]]
    assert _finite.most_errors(errors, n, size, 0.05, anytime=True) == left[-1]


def test_a_vast_population_gives_the_bound_for_new_questions():
    most = _finite.most_errors(80, 400, 10**9, 0.05)
    assert most / 10**9 == pytest.approx(bounds.clopper_pearson(80, 400, 0.05), rel=1e-4)


@pytest.mark.parametrize(
    ("worse", "better", "n", "size"),
    [(2, 6, 25, 40), (0, 0, 20, 45), (7, 3, 12, 36), (1, 20, 28, 30)],
)
def test_a_change_is_never_below_buehlers_exact_bound_and_close_to_it(worse, better, n, size):
    z = 106 / 64 * sqrt(1 - n / size)

    def rank(a, b):
        return a - b + z * sqrt(a + b + z * z / 4)

    low = [
        (a, b) for a in range(n + 1) for b in range(n + 1 - a) if rank(a, b) <= rank(worse, better)
    ]
    exact = max(
        losses - gains
        for losses in range(size + 1)
        for gains in range(size + 1 - losses)
        if 20
        * sum(
            comb(losses, a) * comb(gains, b) * comb(size - losses - gains, n - a - b)
            for a, b in low
        )
        > comb(size, n)
    )
    assert exact <= _finite.greatest_excess(worse, better, n, size, 0.05) <= exact + 1


@pytest.mark.parametrize(("n", "size"), [(3000, 9000), (3000, 3100)])
def test_the_staircase_adds_up_the_chances_of_its_outcomes(n, size):
    from scipy.stats import hypergeom

    betters, limits = _finite._no_higher(700, 900, n, size, 0.05)
    losses, gains = 712 * size // n, 897 * size // n
    given = hypergeom.cdf(limits, size - gains, losses, n - betters)
    exact = np.nansum(given * hypergeom.pmf(betters, size, gains, n))
    (bound,) = _finite._within(betters, limits, n, size, np.array([[losses]]), np.array([[gains]]))
    assert 1e-6 < exact <= bound <= exact * (1 + 1e-5) + 1e-9


@pytest.mark.parametrize(
    ("worse", "better", "n", "size"), [(4, 13, 200, 1000), (0, 0, 200, 400), (30, 200, 400, 10**4)]
)
def test_a_change_gains_as_much_as_the_normal_correction_promises(worse, better, n, size):
    evidence = evidence_of(CHANGES, (better, n - worse - better, worse), size)
    ours, usual = (e.prove("auto", 0.05).bound - e.mean for e in (evidence, evidence.sample))
    assert 0 < ours <= 1.03 * usual * sqrt(1 - n / size)


def test_the_bet_reaches_its_level_in_high_precision():
    values, counts, size, n = [0.0, 0.25, 0.875], [200, 150, 50], 500, 400
    bound = _finite.finite_betting(np.array(values), np.array(counts, float), size, 0.05)

    def wealth(m):
        unseen = (size * m - mp.fdot(values, counts)) / (size - n)
        horizon = 0.02 - mp.log(1 - mp.mpf(n) / size) + mp.sqrt(mp.mpf(n) / size / (size - n))
        weights, total = [1 / (1 + (mp.mpf(j) / 6) ** 8) for j in range(24)], 0
        for rung, weight in enumerate(weights):
            stake = min(mp.sqrt(mp.mpf(3) * 2**rung / n), 1)
            *seen, rest = (
                -mp.expm1(-horizon * (1 + stake * (m - x) / (1 - m))) for x in [*values, unseen]
            )
            ratios = mp.fprod((p / rest) ** k for p, k in zip(seen, counts, strict=True))
            total += weight * ratios * mp.betainc(n, size - n + 1, 0, rest, regularized=True)
        return total / sum(weights)

    with mp.workdps(40):
        assert wealth(mp.mpf(bound)) >= 20 > wealth(mp.mpf(bound) - 1e-8)


def test_looking_again_breaks_the_exact_bound_and_not_the_anytime_one():
    fixed, anytime = (
        anytime_misses(SCORES, 40, 40, 0.1, m)[:, 0].max() for m in ("finite", "anytime")
    )
    assert anytime <= 0.1 < fixed


def test_320_of_400_from_500_certify_392_and_verify():
    evidence = evidence_of(SCORES, (320, 80), 500)
    certificate = issue(evidence, Scope(range=(0, 1), side="lower"), delta=0.05)
    assert certificate.bound == 392 / 500
    assert evidence.prove("auto", 0.05).bound.exact == Fraction(108, 500)
    assert "at random, without replacement" in certificate.assumptions.declared[0]
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))


@pytest.mark.parametrize("method", ["auto", "anytime"])
@pytest.mark.parametrize("levels", [(0.0, 0.0, 1.0), CHANGES, (0.1, 0.3, 0.7)])
def test_the_whole_population_gives_its_mean(levels, method):
    evidence = evidence_of(levels, (30, 50, 7), 87)
    assert evidence.mean <= evidence.prove(method, 0.05).bound + 1e-16 <= evidence.mean + 1e-13


def test_graded_scores_are_narrower_than_for_new_questions_or_refused():
    most, few = (evidence_of((0.1, 0.3, 0.7), (200, 150, 50), size) for size in (500, 2000))
    most.refuse_if_wider("auto", 0.05)
    assert most.prove("auto", 0.05).bound < most.sample.prove("auto", 0.05).bound
    with pytest.raises(pb.InputError, match="wider than that for new questions"):
        few.refuse_if_wider("auto", 0.05)
    with pytest.raises(pb.InputError, match="Stopping early"):
        most.prove("anytime", 0.05)


def test_more_questions_than_the_population_are_refused():
    with pytest.raises(pb.InputError, match="more than the population of 300"):
        evidence_of(SCORES, (320, 80), 300).prove("auto", 0.05)
