import itertools
import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import calibration_curve

import pacbayes as pb
from pacbayes.bounds._gaffke import ratio_bound

RNG = np.random.default_rng(0)
LOGIT = RNG.normal(-0.5, 1.5, 3000)
Y, P = 1 * (RNG.random(3000) < expit(LOGIT)), expit(2 * LOGIT)
WARD, SEX = RNG.integers(700, size=3000), RNG.choice(["F", "M"], 3000)
WEIGHT = RNG.random(3000)


def ece(y, p, **options):
    audit = pb.audit(y, p, **{"require": "ece<=0.999"} | options)
    assert pb.verify(pb.Audit.from_json(audit.to_json())).ok
    return audit["ece"]


def bins_of(p):
    return np.searchsorted(np.arange(1, 10) / 10, p)


def test_the_observed_value_and_the_plot_are_scikit_learns():
    shares, means = calibration_curve(Y, P, n_bins=10)
    sizes, audit = np.bincount(bins_of(P)), pb.audit(Y, P, metrics="expected_calibration_error")
    assert audit["ece"].observed == pytest.approx(np.average(abs(shares - means), weights=sizes))
    assert np.allclose(audit.picture.reliability, np.column_stack([sizes, means, shares]))
    assert 0 < audit["ece"].lower < audit["ece"].observed < audit["ece"].upper


def test_a_bin_holds_its_upper_edge_in_any_precision():
    rounded = np.round(P, 1)
    expected = abs(np.bincount(bins_of(rounded), Y - rounded)).sum() / len(Y)
    for p in (rounded, rounded.astype(np.float32)):
        assert ece(Y, p).observed == pytest.approx(expected, abs=1e-7)


def test_several_classes_are_judged_by_the_likeliest():
    chances = softmax(3 * RNG.normal(size=(500, 3)), axis=1)
    y = np.where(RNG.random(500) < 0.5, chances.argmax(axis=1), RNG.integers(3, size=500))
    assert (
        ece(y, chances).upper == ece(1 * (y == chances.argmax(axis=1)), chances.max(axis=1)).upper
    )


@pytest.mark.parametrize(
    ("options", "masses"),
    [
        ({}, 1.0),
        ({"weights": WEIGHT, "max_weight": 1}, WEIGHT),
        ({"groups": WARD}, 1 / np.bincount(WARD)[WARD]),
        ({"groups": WARD, "max_group_size": 16}, 1 / 16),
    ],
)
def test_it_is_a_little_above_gaffkes_bound_for_every_pattern_of_signs(options, masses):
    p = np.array([0.15, 0.32, 0.45, 0.9])[np.digitize(LOGIT, [-1, -0.5, 0])]
    places, bounds = np.unique(p, return_inverse=True)[1], []
    for signs in itertools.product((1, -1), repeat=4):
        values = (1 + np.array(signs)[places] * (Y - p)) / 2
        groups = options.get("groups", np.arange(len(Y)))
        bad, good = (np.bincount(groups, masses * x) for x in (values, 1 - values))
        bounds.append(2 * ratio_bound(bad, good, np.ones(len(bad)), 0.05) - 1)
    claim = ece(Y, p, **options)
    assert (
        1
        <= (claim.upper - claim.observed) / (max(bounds) - claim.observed)
        < (1.5 if "groups" in options else 1.2)
    )


def test_the_margin_is_near_the_bootstraps():
    draws = np.random.default_rng(1).integers(len(Y), size=(1000, len(Y)))
    errors = [abs(np.bincount(bins_of(P[at]), (Y - P)[at])).sum() / len(Y) for at in draws]
    claim = ece(Y, P)
    assert claim.upper - claim.observed < 1.4 * (np.quantile(errors, 0.95) - claim.observed)


@pytest.mark.parametrize("groups", [None, WARD])
def test_a_subgroups_claim_is_that_on_its_rows(groups):
    audit = pb.audit(Y, P, by=SEX, groups=groups, require=["ece[F]<=0.2", "ece-gap<=0.2"])
    women = SEX == "F"
    alone = ece(Y[women], P[women], groups=None if groups is None else groups[women])
    assert audit.passed and audit["ece", "F"].upper == pytest.approx(alone.upper)


def test_a_gap_has_the_worst_value():
    gaps = np.arange(len(Y)) < 60
    claim = ece(Y, np.where(gaps, np.nan, P), missing="worst")
    assert claim.observed == pytest.approx(0.98 * ece(Y[~gaps], P[~gaps]).observed + 0.02)
    assert claim.upper + 1e-9 > max(ece(Y, np.where(gaps, x, P)).upper for x in (P, 1 - Y))


@pytest.mark.parametrize(("rows", "groups"), [(4, None), (40, 4)])
def test_a_bin_of_a_handful_is_not_stored(rows, groups):
    p = np.where(np.arange(len(Y)) < rows, 0.987654, np.minimum(P, 0.85))
    wards = groups and np.where(p > 0.9, np.arange(len(Y)) % groups, WARD + groups)
    audit = pb.audit(Y, p, metrics="ece", groups=wards)
    assert len(audit.picture.reliability) == 9 and "0.9876" not in audit.to_json()


@pytest.mark.parametrize("p", [[0.0], [1.0], [0.3, 0.3]])
def test_too_few_rows_say_nothing(p):
    assert ece([1] * len(p), p, metrics="ece").upper == 1


@pytest.mark.parametrize(
    ("p", "options", "message"),
    [
        (LOGIT, {}, "outside the declared range"),
        (P, {"prevalence": 0.1}, "the real share of each class"),
        (P, {"strata": SEX}, "with --by"),
        (P, {"metrics": "ece@15"}, "takes nothing after"),
        (P, {"baseline": P / 2, "require": "ece-change<=0"}, "Ask for brier-change"),
        (P, {"choose_threshold": True}, "does not depend on a threshold"),
    ],
)
def test_what_has_no_bound_is_refused(p, options, message):
    with pytest.raises(pb.InputError, match=message):
        ece(Y, p, **options)


@pytest.mark.parametrize("change", [{"n": 9}, {"tiers": []}, {"tiers": [[250, 0, 250]]}])
def test_edited_evidence_fails(change):
    plain = json.loads(pb.audit(Y, P, metrics="ece").to_json())
    plain["measurements"][0]["above"].update(change)
    assert not pb.verify(pb.Audit.from_json(json.dumps(plain))).ok


def test_the_command_and_dask(cli, tmp_path):
    table, run = tmp_path / "test.csv", tmp_path / "run"
    pl.DataFrame({"y": Y, "p": P, "sex": SEX}).write_csv(table)
    flags = ("--target", "y", "--prediction", "p", "--by", "sex", "--out", run)
    assert cli("audit", table, *flags, "--require", "ece-worst<=0.15").code == 0
    assert (run / "report.html").read_text().count(" rows: predicted ") == 10
    assert cli("verify", run, "--data", table).code == 0
    watched = cli("monitor", run)
    assert watched.code != 0 and "ece is no mean" in watched.out + watched.err
    refuted = cli("audit", table, *flags, "--require", "ece<=0.02")
    assert refuted.code == 1 and "refuted" in refuted.out
    lazy = [pytest.importorskip("dask.array").from_array(x, chunks=700) for x in (Y, P)]
    assert ece(*lazy).upper == pytest.approx(ece(Y, P).upper)
