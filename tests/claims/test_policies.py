"""Policies from logged decisions, and weights on a coarse grid."""

import json
from dataclasses import replace

import mpmath as mp
import numpy as np
import polars as pl
import pytest
from scipy.stats import beta

import pacbayes as pb
from pacbayes.bounds import _gaffke
from pacbayes.bounds._gaffke import SLOPES, policy_bound, ratio_bound, slope_prices, smoothed_bound

SCORES = {"loss_range": (0, 1), "side": "lower", "policy": True}


def logged(seed=0, n=2000, policies=None):
    """Scores whose mean is 0.6 under every policy, and log-normal weights that average 1."""
    rng = np.random.default_rng(seed)
    shape = n if policies is None else (n, policies)
    return 1.0 * (rng.random(n) < 0.6), rng.lognormal(-0.5, 1, shape)


@pytest.mark.parametrize("terms", [[0.3, 1.1, 2.5, 0.7], [0.01, 0.2, 40.0], [0.5, 0.9, 1e7]])
@pytest.mark.parametrize("delta", [0.05, 1e-4])
def test_the_bound_is_just_beyond_the_exact_quantile(terms, delta):
    """For distinct points, the law of a uniform mixture of them is a divided difference."""

    def below(value):
        points = [mp.mpf(0), *map(mp.mpf, terms)]
        return mp.fsum(
            (value - one) ** len(terms) / mp.fprod(other - one for other in points if other != one)
            for one in points
            if one < value
        )

    bound = policy_bound(np.array(terms), np.ones(len(terms)), delta)
    with mp.workdps(60):
        assert below(1 - mp.mpf(bound)) <= delta
        assert bound < 1e-9 or below((1 - mp.mpf(bound)) * 1.001) > delta


def test_the_smoothed_bound_is_just_beyond_its_formula():
    for n, slope, log_mean, kl_div in [
        (50, 17, 0.3, 0.0),
        (10**7, 8, 7e-4, 12.0),
        (3, 23, 3.0, 1.0),
    ]:
        with mp.workdps(50):
            shares = [1 / (1 + (mp.log(b * mp.sqrt(n) / 3) / 1.2) ** 2) for b in SLOPES.tolist()]
            cost = (kl_div + mp.log(mp.fsum(shares) / shares[slope] / 0.05)) / n
            exact = 1 - mp.expm1(log_mean - cost) / SLOPES[slope]
            assert 0 <= smoothed_bound(log_mean, slope, kl_div, n, 0.05) - exact < 1e-9
        assert np.exp(-slope_prices(n)).sum() <= 1


def test_a_deterministic_policy_gets_clopper_pearson_and_weights_of_one_the_plain_bound():
    scores, weights = np.arange(1000) % 5 > 0, 10.0 * (np.arange(1000) < 100)
    found = pb.certify(scores, weights=weights, **SCORES)
    assert found.bound == pytest.approx(10 * beta.ppf(0.05, 80, 921), abs=1e-8)
    assert (found.empirical, found.evidence.weighing.effective_n) == pytest.approx((0.8, 100))
    assert "of the target policy on new rows that it decides is at least 0.66" in found.claim
    losses = np.random.default_rng(0).uniform(2, 5, 500)
    plain = pb.certify(losses, loss_range=(2, 9)).bound
    assert pb.certify(
        losses, loss_range=(2, 9), weights=np.ones(500), policy=True
    ).bound == pytest.approx(plain, abs=3e-4)


def test_one_huge_weight_proves_little():
    scores, weights = logged()
    before = pb.certify(scores, weights=weights, **SCORES).bound
    scores[0], weights[0] = 0, 1e300
    assert pb.certify(scores, weights=weights, **SCORES).bound == pytest.approx(before, abs=2e-3)
    assert pb.certify([1, 0], weights=[0, 0], **SCORES).vacuous


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda w: w, []),
        (lambda w: 1.3 * w, ["weights-above-one"]),
        (lambda w: np.r_[1e6, 1.3 * w[1:]], ["weights-above-one"]),
        (lambda w: 1000.0 * (w > 1), ["weights-above-one"]),
        (lambda w: w / w.mean(), ["rescaled-weights"]),
        (lambda w: 2.0 * (np.arange(len(w)) % 2), []),
        (lambda w: w / 2, []),
    ],
)
def test_weights_that_do_not_average_one_are_refused(change, codes):
    scores, weights = logged()
    for certify in (pb.certify, pb.certify_posterior):
        if codes:
            with pytest.raises(pb.InputError, match=f"--assume {codes[0]}"):
                certify(scores, weights=change(weights), **SCORES)
        found = certify(scores, weights=change(weights), assume=codes, **SCORES)
        assert [one.code for one in found.warnings] == codes


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": None}, "weight"),
        ({"weights": [1, -1]}, "row 1.*negative"),
        ({"weights": [1, np.nan]}, "row 1.*missing"),
        ({"weights": [np.inf, 1]}, "row 0.*infinite"),
        ({"max_weight": 5}, "with --max-weight"),
        ({"missing": "drop"}, "cannot drop rows"),
        ({"strata": [0, 1]}, "with --strata"),
        ({"judge": [0, 1]}, "judge"),
        ({"method": "hoeffding"}, "gaffke"),
    ],
)
def test_what_would_void_a_policy_s_bound_is_refused(options, cause):
    with pytest.raises(pb.InputError, match=cause):
        pb.certify([0, 1], **{"weights": [1, 1], **SCORES, **options})


def test_groups_are_their_mean_terms():
    (scores, weights), users = logged(policies=4), np.arange(2000) % 400
    terms = (scores[:, None] * weights).reshape(5, 400, 4).mean(axis=0)
    grouped = pb.certify(scores, weights=weights[:, 0], groups=users, **SCORES)
    assert (grouped.n, "a new group's rows that it decides" in grouped.claim) == (400, True)
    assert 0 <= 1 - policy_bound(terms[:, 0], np.ones(400), 0.05) - grouped.bound < 1e-4
    drawn = pb.certify_posterior(scores, weights=weights, groups=users, **SCORES)
    assert drawn.bound == pytest.approx(pb.certify_posterior(terms, **SCORES).bound)


def test_batches_dask_and_files_agree(cli, tmp_path):
    da = pytest.importorskip("dask.array")
    scores, weights = logged(policies=3)
    whole, accumulator = (
        pb.certify(scores, weights=weights[:, 0], **SCORES),
        pb.Accumulator(**SCORES),
    )
    for part in np.array_split(np.arange(2000), 7):
        accumulator.update(scores[part], weights=weights[part, 0])
    lazy = da.from_array(scores, 300), da.from_array(weights, (700, 2))
    assert accumulator.certificate().bound == whole.bound
    assert pb.certify(lazy[0], weights=lazy[1][:, 0], **SCORES).bound == whole.bound
    assert pb.certify_posterior(lazy[0], weights=lazy[1], **SCORES).bound == pytest.approx(
        pb.certify_posterior(scores, weights=weights, **SCORES).bound
    )
    log, run = tmp_path / "log.csv", tmp_path / "run"
    pl.DataFrame({"reward": scores, "ratio": weights[:, 0], "old": 1 - scores}).write_csv(log)
    options = ["--score-column", "reward", "--range", 0, 1, "--weight", "ratio", "--policy"]
    stored = json.loads(cli("certify", log, *options, "--out", run, "--json").out)
    assert (stored["bound"], "weighted by 'ratio'" in stored["claim"]) == (whole.bound, True)
    assert "Effective number" in (run / "report.html").read_text()
    assert cli("verify", run, "--data", log).code == 0
    assert cli("compare", log, *options, "--score-column", "old").code == 2
    for where in ("Ratio>0", "reward>0"):
        assert "do not average 1" in cli("certify", log, *options, "--where", where).err
    for seed, (share, code) in enumerate([(1.0, 0), (0.0, 1)], 1):
        scores, weights = logged(seed)
        pl.DataFrame({"reward": share * scores, "ratio": weights}).write_csv(log)
        assert cli("monitor", run, log).code == code


def test_the_posterior_finds_the_better_policy_and_beats_a_truncated_bound():
    scores, weights = logged(policies=20)
    weights[:, 7] *= (0.25 + scores) / 0.85
    found = pb.certify_posterior(scores, weights=weights, **SCORES)
    assert found.posterior[7] > 0.9
    assert 0.7 < found.bound < 0.6 * 1.25 / 0.85
    assert pb.verify(pb.Certificate.from_json(found.to_json()), data=scores).ok
    terms = scores[:, None] * weights
    assert pb.certify_posterior(terms, **SCORES).bound == pytest.approx(found.bound)
    as_losses = pb.certify_posterior(
        5 - 3 * scores, weights=weights, loss_range=(2, 5), policy=True
    )
    assert as_losses.bound == pytest.approx(5 - 3 * found.bound)
    for cap in (3, 10, 30):
        held = pb.certify_posterior(np.minimum(terms, cap), loss_range=(0, cap), side="lower")
        assert 0.4 < held.bound < found.bound
    for other in np.random.default_rng(0).dirichlet(300 * found.posterior + 0.1, 5):
        assert pb.certify_posterior(terms, posterior=other, **SCORES).bound < found.bound


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"policy": False}, "policy=True"),
        ({"weights": None, "side": "upper"}, "side='lower'"),
        ({"weights": [[1, 1], [1, -2]]}, "column 1, row 1"),
        ({"weights": [[1, 1]] * 3}, "one value for each row"),
        ({"loss_range": (0, 0.5)}, "outside the declared range"),
        ({"method": "catoni"}, "log-smoothing"),
    ],
)
def test_bad_input_to_a_posterior_over_policies(options, cause):
    with pytest.raises(pb.InputError, match=cause):
        pb.certify_posterior([0, 1], **{"weights": [[1, 1]] * 2, **SCORES, **options})


def test_the_posterior_s_coverage_needs_the_kl(monkeypatch):
    def missed(seed):
        scores, weights = logged(seed, 300, 100)
        best = np.eye(100)[(scores @ weights).argmax()]
        found = pb.certify_posterior(scores, weights=weights, posterior=best, delta=0.3, **SCORES)
        return found.bound > 0.6

    assert sum(map(missed, range(20))) <= 6
    monkeypatch.setattr("pacbayes._claims.posterior.finite_kl", lambda *_: 0.0)
    monkeypatch.setattr(_gaffke, "slope_prices", lambda _: np.zeros(len(SLOPES)))
    assert sum(map(missed, range(20))) > 12


@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_grid_stays_on_the_safe_side_and_close(seed, monkeypatch):
    monkeypatch.setattr("pacbayes._claims.summaries._MOST_CELLS", 300)
    rng, n = np.random.default_rng(seed), 20_000
    losses, weights = rng.random(n) ** (1 + seed), rng.random(n) ** (4 - seed)
    weights *= rng.random(n) < 0.3 * seed + 0.3
    found = pb.certify(losses, loss_range=(0, 1), weights=weights, max_weight=1)
    exact = ratio_bound(weights * losses, weights * (1 - losses), np.ones(n), 0.05)
    uncorrected = replace(found.evidence, weight=None).prove("auto", 0.05).bound
    assert 0 <= found.bound - exact < (uncorrected - exact) / 4
    with pytest.raises(pb.InputError, match="mean weight"):
        replace(found.evidence, weight=found.evidence.weight * 3).prove("auto", 0.05)
