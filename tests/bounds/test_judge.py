"""The bound for a few labelled rows and many that only a judge has scored."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats

import pacbayes as pb
from pacbayes import bounds
from pacbayes._results.evidence.judge import AssistedEvidence, labels_not_random
from pacbayes.bounds._gaffke import hull_log_tail, log_tail
from pacbayes.bounds._judge import plausible_scales
from tests.bounds.oracle import F, mp


def rows(losses, scores, labels):
    """The arguments of the evidence, where only the first rows have a label."""
    known = np.where(np.arange(len(scores)) < labels, np.ceil(losses * 2**17) / 2**17, np.nan)
    return np.asarray(scores, dtype=float), known, np.ones(len(scores), dtype=int)


def finding(losses, scores, labels, delta=0.05):
    return AssistedEvidence.of(*rows(losses, scores, labels)).prove("auto", delta)


def tail(gaps, counts):
    """P(sum_j Gamma(counts_j) gaps_j > 0), by Gil-Pelaez's formula."""
    gaps, counts = [F(float(gap)) for gap in gaps], [int(count) for count in counts]
    deviation = mp.sqrt(mp.fdot(counts, [gap**2 for gap in gaps]))

    def integrand(u):
        logs = (mp.log(1 - 1j * u * gap / deviation) for gap in gaps)
        return mp.exp(-mp.fdot(counts, logs)).imag / u

    with mp.workdps(20):
        return 1 / F(2) + mp.quad(integrand, [0, 2, 5, 12, 60]) / mp.pi


def verdicts(rng, size, rate=0.5, agreement=0.9):
    losses = 1.0 * (rng.random(size) < rate)
    return losses, np.where(rng.random(size) < agreement, losses, 1 - losses)


def grades(rng, size, correlation=0.8):
    shared, noise = rng.standard_normal((2, size))
    return special.ndtr(shared), correlation * shared + math.sqrt(1 - correlation**2) * noise


@pytest.mark.parametrize("table", [(190, 10, 12, 188), (170, 45, 50, 135), (110, 90, 105, 95)])
def test_the_bound_is_just_above_its_statement(table):
    """A 0/1 judge. The table counts the labels of 0 and 1 under a verdict of 0, and then of 1."""
    x, c, others = np.array([0.0, 1, 0, 1]), np.array([0.0, 0, 1, 1]), [4150, 3850]
    pairs = np.append(c, [0, 1]), np.append(x, [np.nan] * 2), np.array([*table, *others])
    found = AssistedEvidence.of(*pairs).prove("auto", 0.05)
    flagged, level = others[1] + sum(table[2:]), 0.05 * (1 - 2 / 50 - 3 / 1000) - 1e-6
    centres = (
        stats.beta.ppf(5e-5, flagged, 8401 - flagged),
        stats.beta.isf(5e-5, flagged + 1, 8400 - flagged),
    )

    def trust(m, u, sign):
        def excess(b):
            def term(x, c):
                toll = np.clip(40 * b, -1, 1) * 4.5 * (1 - m) / 400
                return sign * ((x - m - b * (c - u)) * (c - u) - toll)

            top = term(np.array([[0], [1]]), np.linspace(0, 1, 1001)).max()
            return log_tail(np.append(term(x, c), top), np.append(table, 1.0)) - math.log(1e-3)

        b = optimize.brentq(excess, -1.5, 1.5)
        most = 1 - 1.6 / 400**0.25
        return np.clip(1.3 * (max(b - 0.025, 0) + min(b + 0.15, 0)), -most, most) * 20 / 21

    def p_value(m, u, t):
        top = max(1 - m + t * u, 1 - m - t * (1 - u))
        return tail([*(x - m - t * (c - u)), -t * u / 20, t * (1 - u) / 20, top], [*pairs[2], 1])

    def worst(m):
        return max(p_value(m, u, trust(m, u, sign)) for u in centres for sign in (-1, 1))

    assert worst(found.bound) <= level < worst(0.97 * found.bound + 0.03 * found.empirical)


def test_the_tail_over_a_hull_is_above_the_tail_at_each_point_and_near_it():
    rng, nearest = np.random.default_rng(0), -math.inf
    for _ in range(150):
        counts = np.append(rng.choice([1, 4, 60], 6), 1.0)
        gaps = rng.uniform(-1, 1, 6) * rng.choice([0.05, 1])
        gaps -= (counts[:-1] @ gaps + rng.uniform(0, 5) * math.sqrt(counts[:-1] @ gaps**2)) / sum(
            counts[:-1]
        )
        corners = np.append(gaps, 2.0) + rng.uniform(-1, 1, (3, 7)) * rng.choice([1e-4, 0.02, 0.4])
        blur = rng.choice([0, 0.2])
        found = hull_log_tail(corners, counts, np.append(np.full(6, blur), 0))
        for weights in [*np.eye(3), rng.dirichlet(np.ones(3))]:
            *inner, top = weights @ corners
            spread = np.add.outer(inner, [-blur / 2, blur / 2]).ravel()
            halves = np.append(np.repeat(counts[:-1] / 2, 2), 1)
            exact = log_tail(np.append(spread, max(top, spread.max())), halves)
            if top >= spread.max():
                assert exact <= found + 1e-4
                nearest = max(nearest, exact - found if found < -2 else -math.inf)
    assert nearest > -0.02


SCORES = {
    "two verdicts": ([0, 1], [0.7, 0.3]),
    "a verdict as rare as the quantile": ([-3, 5], [0.9501, 0.0499]),
    "ties between two rare differences": ([-1, 0, 0.3, 1], [0.051, 0.898, 0.003, 0.048]),
    "marks": (np.arange(101), stats.binom.pmf(np.arange(101), 100, 0.6)),
    "tiny": (np.geomspace(1e-30, 1e-25, 300), np.full(300, 1 / 300)),
    "unscored rows": ([-np.inf, 1, 2, 3, 7, np.inf], [0.1, 0.0501, 0.2, 0.3, 0.0499, 0.3]),
    "nothing scored": ([np.inf], [1]),
}


@pytest.mark.parametrize("name", SCORES)
def test_the_scale_that_the_law_defines_is_among_those_listed(name):
    scores, chances = (np.array(part, dtype=float) for part in SCORES[name])
    finite = np.where(np.isfinite(scores), chances, 0)
    low = scores[np.cumsum(finite) >= 0.05].min(initial=np.inf)
    high = scores[np.cumsum(finite[::-1])[::-1] >= 0.05].max(initial=-np.inf)
    true, width = np.zeros(scores.size), 2.0**20
    if low < high:
        while high // width - low // width < 4:
            width /= 2
        steps = np.floor(np.clip(scores, low, high) / width) - low // width
        true = steps / steps.max()
    for counts in np.random.default_rng(0).multinomial(3000, chances / chances.sum(), 25):
        bands, scales = plausible_scales(scores[counts > 0], counts[counts > 0], 400)
        assert (scales[:, bands] == true[counts > 0]).all(axis=1).any()


def unseen_faults(rng, size):
    """The judge is right, but for a few bad rows that it takes for good ones."""
    scores = 1.0 * (rng.random(size) < 0.4)
    return np.maximum(scores, rng.random(size) < 0.015), scores


def rare_third_score(rng, size):
    """A score far better than the usual two is rare, and marks the worst rows."""
    losses, scores = verdicts(rng, size, 0.3, 0.95)
    third = rng.random(size) < 0.01
    return np.where(third, 1.0, losses), np.where(third, -50.0, scores)


def heavy_tails(rng, size):
    losses, scores = grades(rng, size)
    return losses, np.sinh(2 * scores)


# Each law, its mean loss, and the numbers of labels and of rows.
LAWS = [
    (unseen_faults, 0.4 + 0.6 * 0.015, 100, 20_000),
    (unseen_faults, 0.4 + 0.6 * 0.015, 150, 300),
    (rare_third_score, 0.3 + 0.7 * 0.01, 100, 1000),
    (heavy_tails, 0.5, 300, 30_000),
    (lambda rng, size: verdicts(rng, size, 0.3, 0.3), 0.3, 80, 2000),
    (grades, 0.5, 12, 500),
]


@pytest.mark.parametrize(("law", "truth", "labels", "size"), LAWS)
def test_it_covers_and_the_estimate_would_not(law, truth, labels, size):
    """At a miss rate of 0.1, 24 misses in 100 have a chance below 1 in 10,000."""
    rng = np.random.default_rng(0)
    findings = [finding(*law(rng, size), labels, delta=0.1) for _ in range(100)]
    assert sum(each.bound < truth for each in findings) < 24
    assert sum(each.empirical < truth for each in findings) >= 24


@pytest.mark.parametrize(
    ("law", "most"),
    [
        (verdicts, 0.72),
        (lambda rng, size: verdicts(rng, size, agreement=0.1), 0.72),
        (lambda rng, size: verdicts(rng, size, 0.3, 0.5), 1.12),
        (lambda rng, size: grades(rng, size, 0), 1.12),
        (lambda rng, size: (np.zeros(size), rng.random(size)), 1.03),
    ],
)
def test_the_margin_over_that_of_400_labels_alone(law, most):
    rng, margins = np.random.default_rng(0), []
    for losses, scores in (law(rng, 8400) for _ in range(25)):
        found, alone = finding(losses, scores, 400), bounds.gaffke(losses[:400], 0.05)
        margins.append((found.bound - found.empirical, alone - losses[:400].mean()))
    assert np.divide(*np.mean(margins, axis=0)) <= most


def test_the_order_of_the_pairs_and_their_counts_change_nothing():
    rng = np.random.default_rng(0)
    losses, scores = grades(rng, 3000)
    pairs, order = rows(losses.round(1), scores.round(1), 400), rng.permutation(3000)
    evidence = AssistedEvidence.of(*pairs)
    assert AssistedEvidence.of(*(part[order] for part in pairs)) == evidence
    keys, counts = np.unique(pairs[0] + 1j * np.nan_to_num(pairs[1], nan=2), return_counts=True)
    merged = keys.real, np.where(keys.imag == 2, np.nan, keys.imag), counts
    assert AssistedEvidence.of(*merged) == evidence


@pytest.mark.parametrize(
    ("labels", "size", "delta"), [(1, 1, 0.05), (30, 900, 0.05), (400, 400, 0.05), (99, 999, 1e-9)]
)
def test_where_no_judge_could_help_it_is_gaffkes_bound(labels, size, delta):
    losses, scores = verdicts(np.random.default_rng(0), size)
    expected = bounds.gaffke(losses[:labels], delta)
    assert finding(losses, scores, labels, delta).bound == pytest.approx(expected, abs=1e-6)


def test_the_worst_losses_give_the_trivial_bound():
    assert finding(np.ones(2000), np.arange(2000) % 2, 400).bound == 1


def test_scores_that_leave_any_scale_open_fall_back_on_the_labels():
    rng = np.random.default_rng(0)
    losses, scores = grades(rng, 4000)
    pairs = rows(losses, np.where(rng.permutation(4000) < 400, scores, np.inf), 400)
    evidence = AssistedEvidence.of(*pairs)
    assert not evidence.scales
    expected = bounds.gaffke(pairs[1][:400], 0.05 / 1000)
    assert evidence.prove("auto", 0.05).bound == pytest.approx(expected, abs=1e-6)


def test_many_distinct_losses_are_merged_at_little_cost(monkeypatch):
    pairs = rows(*grades(np.random.default_rng(0), 30_000), 3000)
    whole = AssistedEvidence.of(*pairs)
    monkeypatch.setattr("pacbayes._results.evidence.judge._MOST_ENTRIES", 400)
    merged = AssistedEvidence.of(*pairs)
    assert len(merged.losses) <= 400 and merged.blur > whole.blur == 0
    exact, found = (evidence.prove("auto", 0.05) for evidence in (whole, merged))
    assert 0 <= found.bound - exact.bound <= 0.05 * (exact.bound - exact.empirical)


@pytest.mark.parametrize(
    "change", [{"bands": (0, 0, 1, 9)}, {"counts": (1,)}, {"scales": ((0.0, 2.0),)}, {"blur": -1.0}]
)
def test_fields_that_cannot_belong_together_are_refused(change):
    evidence = AssistedEvidence.of(*rows(*verdicts(np.random.default_rng(0), 2000), 400))
    with pytest.raises(pb.InputError):
        replace(evidence, **change).prove("auto", 0.05)


def test_rows_without_any_label_are_refused():
    with pytest.raises(pb.InputError, match="Label a random sample"):
        finding(np.zeros(9), np.zeros(9), 0)


@pytest.mark.parametrize("law", [verdicts, grades])
def test_labels_on_the_rows_that_the_judge_liked_are_a_sign(law):
    rng = np.random.default_rng(0)
    losses, scores = law(rng, 2000)
    liked = np.argsort(scores > np.quantile(scores, 0.4), kind="stable")
    assert labels_not_random(*rows(losses[liked], scores[liked], 60)).code == "labels-not-random"
    assert labels_not_random(*rows(losses, scores, 2000)) is None
    assert labels_not_random(*rows(losses, np.zeros(2000), 60)) is None
    signs = [labels_not_random(*rows(*law(rng, 2000), 200)) for _ in range(200)]
    assert signs.count(None) >= 198
