import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pacbayes as pb
from pacbayes._results import SampleEvidence

pytestmark = pytest.mark.filterwarnings("ignore:The losses")
UNIT = {"loss_range": (0, 1)}
LOSSES = np.random.default_rng(0).beta(2, 18, 500)


def errors(wrong, n):
    return np.random.default_rng(0).permutation(np.arange(n) < wrong)


def test_known_values():
    assert pb.certify([0] * 50, **UNIT).bound == pytest.approx(0.058155079117, abs=1e-9)
    assert pb.certify(errors(20, 100), **UNIT).bound == pytest.approx(0.277200249671, abs=1e-9)
    accuracy = pb.certify(errors(14, 307), side="lower", **UNIT)
    assert accuracy.bound == pytest.approx(0.0277770679423, abs=1e-9)
    assert accuracy.side == "lower"
    assert "at least 0.02777." in accuracy.claim


def test_one_row_is_enough():
    assert pb.certify([0.0], **UNIT).bound == pytest.approx(0.95)
    assert pb.certify([1.0], **UNIT).vacuous


@pytest.mark.parametrize("delta", [0.5, 0.05, 1e-30])
@pytest.mark.parametrize("n", [2, 40, 3000])
def test_within_one_grid_step_above_the_exact_bound(n, delta):
    losses = np.random.default_rng(n).random(n)
    excess = pb.certify(losses, delta=delta, **UNIT).bound - pb.bounds.gaffke(losses, delta)
    assert -1e-12 <= excess <= 2.0**-17


def test_the_order_of_the_rows_changes_nothing():
    assert pb.certify(np.sort(LOSSES), **UNIT).bound == pb.certify(LOSSES, **UNIT).bound


def test_each_method_is_its_formula():
    mean, variance, bounds = LOSSES.mean(), LOSSES.var(ddof=1), pb.bounds
    expected = {
        "kl": bounds.chernoff_kl(mean, 500, 0.05),
        "hoeffding": bounds.hoeffding(mean, 500, 0.05),
        "empirical-bernstein": bounds.maurer_pontil(mean, variance, 500, 0.05),
        "betting": bounds.betting(LOSSES, 0.05),
        "anytime": bounds.anytime_betting(LOSSES, 0.05),
    }
    tightest = pb.certify(LOSSES, **UNIT)
    for method, value in expected.items():
        certificate = pb.certify(LOSSES, method=method, **UNIT)
        assert max(tightest.bound, value - 1e-15) <= certificate.bound <= value + 1e-5
        assert certificate.method == method


def test_clopper_pearson_takes_only_two_valued_losses():
    losses = 5 * errors(9, 80)
    named = pb.certify(losses, loss_range=(0, 5), method="Clopper_Pearson")
    assert named.bound == pytest.approx(pb.certify(losses, loss_range=(0, 5)).bound, rel=1e-13)
    with pytest.raises(pb.InputError, match="gaffke"):
        pb.certify(LOSSES, method="clopper-pearson", **UNIT)


@settings(max_examples=30)
@given(st.floats(-8, 8), st.floats(-1e3, 1e3))
def test_the_bound_is_in_the_users_units(power, shift):
    scale = 10**power
    low = shift * scale
    moved = pb.certify(low + scale * LOSSES, loss_range=(low, low + scale))
    assert (moved.bound - low) / scale == pytest.approx(pb.certify(LOSSES, **UNIT).bound, abs=1e-7)


def test_the_best_of_many_pays_for_the_choice():
    table = np.column_stack([errors(50 + abs(column - 7), 500) for column in range(40)])
    certificate = pb.certify(table, **UNIT)
    assert certificate.bound == pytest.approx(0.146800183475, abs=1e-9)
    assert (certificate.winner, certificate.budget[0].parts) == (7, 40)
    named = pb.certify(pd.DataFrame(table).add_prefix("model "), **UNIT)
    assert "'model 7', picked from 40" in named.claim


@pytest.mark.parametrize("epochs", [1, 5])
def test_groups_are_the_unit(epochs):
    groups = np.tile(np.repeat(np.arange(25), 20), epochs)
    certificate = pb.certify(groups < 5, groups=groups, **UNIT)
    assert certificate.n == 25
    assert certificate.bound == pytest.approx(0.375405135125, abs=1e-9)
    assert "groups weigh equally" in certificate.claim


def test_groups_weigh_equally_whatever_their_size():
    certificate = pb.certify([1] + [0] * 99, groups=["a"] + ["b"] * 99, **UNIT)
    assert (certificate.n, certificate.empirical) == (2, 0.5)


@pytest.mark.parametrize("kind", [list, tuple, pd.Series, pl.Series, pd.DataFrame, pl.DataFrame])
def test_containers(kind):
    assert pb.certify(kind(LOSSES), **UNIT).bound == pb.certify(LOSSES, **UNIT).bound


@pytest.mark.parametrize(
    "losses",
    [
        [0, None, 1],
        [0, np.nan, 1],
        pd.Series([0, None, 1], dtype="Int64"),
        pd.Series([False, None, True], dtype="boolean"),
        pd.Series([0, pd.NA, 1], dtype=object),
        pl.Series([0, None, 1]),
        pl.Series([False, None, True]),
        np.ma.array([0, 0, 1], mask=[0, 1, 0]),
    ],
)
def test_a_missing_loss_is_refused_by_row(losses):
    with pytest.raises(pb.InputError, match=r"row 1 .* missing"):
        pb.certify(losses, **UNIT)
    assert pb.certify(losses, missing="worst", **UNIT).empirical == pytest.approx(2 / 3)


def test_the_choice_for_missing_losses_is_recorded():
    scores = [1] * 80 + [0] * 10 + [None] * 10
    charged = pb.certify(scores, side="lower", missing="worst", **UNIT)
    assert 1 - charged.bound == pytest.approx(0.277200249671, abs=1e-9)
    assert (charged.n, charged.scope.charged) == (100, 10)
    dropped = pb.certify(scores, side="lower", missing="drop", **UNIT)
    assert (dropped.n, dropped.scope.dropped) == (90, 10)
    assert "on new complete rows" in dropped.claim


def test_a_clipped_loss_is_called_clipped():
    certificate = pb.certify([0, 0.5, 7, np.inf], clip=True, **UNIT)
    assert "expected clipped loss" in certificate.claim
    assert "50% of the rows were clipped" in certificate.claim


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        ([0, 1.5], {}, r"row 1 .* 1.5 is outside the declared range 0 to 1"),
        ([0, -np.inf], {"missing": "drop"}, "outside the declared range"),
        ([], {}, "no rows"),
        ([None], {"missing": "drop"}, "no rows"),
        ([0, "half"], {}, "real numbers"),
        ([1j], {}, "real numbers"),
        ([[0], [0, 1]], {}, "real numbers"),
        (0.5, {}, "a value for each row"),
        ([0], {"delta": 1}, "delta must be"),
        ([0], {"delta": np.nan}, "delta must be"),
        ([0], {"loss_range": None}, "cannot be read off the sample"),
        ([0], {"loss_range": (1, 1)}, "low < high"),
        ([0], {"loss_range": (0, np.inf)}, "finite"),
        ([0], {"method": "bootstrap"}, f"Choose from: auto, {', '.join(SampleEvidence.METHODS)}"),
        ([0], {"method": "empirical-bernstein"}, "n must be a whole number from 2"),
        ([0, 1], {"groups": ["a"]}, "one value for each"),
        ([0, 1], {"groups": ["a", None]}, r"row 1 .* no group"),
        ([0, 1], {"groups": np.array([1, np.nan])}, r"row 1 .* no group"),
        (pd.Series([0, 1]), {"groups": pd.Series([1, 2], index=[1, 0])}, "different indexes"),
    ],
)
def test_bad_input_is_refused_by_name(losses, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.certify(losses, **{**UNIT, **options})


def test_the_input_is_left_alone():
    losses = LOSSES.copy()
    pb.certify(losses, loss_range=(-1, 3))
    np.testing.assert_array_equal(losses, LOSSES)


def test_compare_bounds_the_paired_difference():
    other = np.clip(LOSSES + 0.05, 0, 1)
    certificate = pb.compare(LOSSES, other, **UNIT)
    assert certificate.bound == pytest.approx(pb.certify(LOSSES - other, loss_range=(-1, 1)).bound)
    assert certificate.empirical == pytest.approx(-0.05)
    assert certificate.bound < 0 < pb.compare(other, LOSSES, **UNIT).bound
    assert pb.compare(1 - LOSSES, 1 - other, side="lower", **UNIT).bound == pytest.approx(
        -certificate.bound
    )


def test_compare_never_broadcasts():
    assert pb.compare(LOSSES[:, None], LOSSES, **UNIT).n == 500
    with pytest.raises(pb.InputError, match="one value for each of the 500 rows"):
        pb.compare(LOSSES, [0.5], **UNIT)
    with pytest.raises(pb.InputError, match="different indexes"):
        pb.compare(pd.Series([0, 1]), pd.Series([0, 1], index=[1, 0]), **UNIT)


@pytest.mark.parametrize("mean", [0.0, 0.1, 0.5])
def test_plan_gives_just_enough_rows(mean):
    n = pb.plan(0.02, mean=mean, **UNIT)
    for rows, enough in [(n + 9 - (n + 9) % 10, True), (n - 10 - n % 10, False)]:
        margin = pb.certify(errors(round(mean * rows), rows), **UNIT).bound - mean
        assert (margin <= 0.02) == enough
    assert n <= pb.plan(0.02, **UNIT) < pb.plan(0.02, candidates=10, **UNIT)


def test_plan_uses_the_spread():
    n = pb.plan(0.005, mean=0.1, std=0.066, **UNIT)
    certificate = pb.certify(np.random.default_rng(0).beta(2, 18, n), **UNIT)
    assert 0.004 < certificate.bound - certificate.empirical <= 0.005
    assert pb.plan(0.5, loss_range=(0, 100), mean=90, std=6.6, side="lower") == n
    with pytest.raises(pb.InputError, match="margin must be"):
        pb.plan(0, **UNIT)


@pytest.mark.parametrize("lacking", [0, 1])
def test_a_gap_never_counts_in_the_first_models_favour(lacking):
    pair = np.full((2, 100), 0.5)
    pair[lacking, :10] = np.nan
    assert pb.compare(*pair, missing="worst", **UNIT).empirical == pytest.approx(0.05)


def test_compare_matches_groups_with_both_models():
    with pytest.raises(pb.InputError, match="second and groups"):
        pb.compare([0, 1], pd.Series([0, 1]), groups=pd.Series([1, 2], index=[1, 0]), **UNIT)


def test_plan_knows_what_the_grid_allows():
    with pytest.raises(pb.InputError, match="narrower range"):
        pb.plan(1, loss_range=(0, 1e6), mean=20, std=5)
