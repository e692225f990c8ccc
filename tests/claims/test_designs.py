"""Weights, strata, groups of a declared size, a search's complexity, and two-sided verdicts."""

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

UNIT = {"loss_range": (0, 1)}
RNG = np.random.default_rng(0)
LOSSES, WEIGHTS = RNG.beta(2, 8, 600), RNG.uniform(0, 5, 600)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_weights():
    losses, weights = np.repeat([1, 0, 1, 0], [10, 90, 5, 15]), np.repeat([1, 4], [100, 20])
    found = pb.certify(losses, weights=weights, max_weight=4, **UNIT)
    assert found.bound == pytest.approx(0.269421, abs=1e-6)
    assert found.empirical == pytest.approx(30 / 180)
    assert "weighted by their weights" in found.claim
    assert "Effective number:   77" in str(found)


def test_equal_weights_give_the_plain_bound():
    found = pb.certify(LOSSES, weights=np.full(600, 3), max_weight=3, **UNIT)
    assert found.bound == pytest.approx(pb.certify(LOSSES, **UNIT).bound, rel=1e-9)


@pytest.mark.parametrize(("weight", "cause"), [(-1, "negative"), (np.nan, "missing"), (6, "above")])
def test_a_bad_weight_is_refused_by_row(weight, cause):
    with pytest.raises(pb.InputError, match=f"weights, row 2 .*{cause}"):
        pb.certify([0, 1, 0], weights=[1, 1, weight], max_weight=5, **UNIT)


@pytest.mark.parametrize(
    "options",
    [{"weights": [1, 1]}, {"max_weight": 2}, {"max_group_size": 2}, {"strata": [0, None]}],
)
def test_half_a_design_is_refused(options):
    with pytest.raises(pb.InputError):
        pb.certify([0, 1], **UNIT, **options)


def test_weighted_batches_merge_to_the_same_evidence():
    losses, weights = RNG.random(300_000), RNG.random(300_000)
    accumulator = pb.Accumulator((0, 1), max_weight=1)
    for rows in np.array_split(RNG.permutation(300_000), 7):
        accumulator.update(losses[rows], weights=weights[rows])
    whole, merged = (
        pb.certify(losses, weights=weights, max_weight=1, **UNIT),
        accumulator.certificate(),
    )
    assert (merged.bound, merged.provenance) == (whole.bound, whole.provenance)
    assert 0 < whole.bound - whole.empirical < 0.005


def test_a_largest_group_size_weighs_rows_equally():
    groups = np.repeat(np.arange(120), [1] * 100 + [4] * 20)
    losses = np.repeat([1, 0, 1, 0], [10, 90, 20, 60])
    found = pb.certify(losses, groups=groups, max_group_size=4, **UNIT)
    assert (found.n, found.bound) == (120, pytest.approx(0.269421, abs=1e-6))
    assert "on new rows" in found.claim
    with pytest.raises(pb.InputError, match="'100' has 4 rows"):
        pb.certify(losses, groups=groups, max_group_size=3, **UNIT)


def test_weights_inside_groups():
    groups = np.arange(600) // 2
    found = pb.certify(LOSSES, groups=groups, weights=WEIGHTS, max_weight=5, **UNIT)
    assert (found.n, found.empirical) == (300, pytest.approx(np.average(LOSSES, weights=WEIGHTS)))


def test_strata_weigh_equally():
    strata = np.repeat(["small", "large"], [100, 500])
    found = pb.certify(LOSSES, strata=strata, **UNIT)
    assert found.empirical == pytest.approx((LOSSES[:100].mean() + LOSSES[100:].mean()) / 2)
    assert pb.certify(LOSSES, strata=strata, groups=np.arange(600) // 2, **UNIT).n == 300
    with pytest.raises(pb.InputError, match="several strata"):
        pb.certify(LOSSES, strata=strata, groups=np.arange(600) % 50, **UNIT)


def test_complexity_divides_delta():
    errors = np.arange(1000) < 100
    assert pb.certify(errors, complexity=30, **UNIT).bound == pytest.approx(0.189693531)
    for method in ("gaffke", "betting", "chernoff-kl", "maurer-pontil"):
        found = pb.certify(LOSSES, complexity=4, method=method, **UNIT)
        assert found.bound == pytest.approx(
            pb.certify(LOSSES, delta=0.05 * np.exp(-4), method=method, **UNIT).bound
        )
    assert pb.certify(np.zeros(10**5), complexity=5000, **UNIT).bound < 0.05


@pytest.mark.parametrize(
    ("shift", "tolerance", "verdict"),
    [(-0.05, None, "better"), (0.05, 0.01, "worse"), (0, None, "undecided"), (0, 0.05, "within")],
)
@pytest.mark.parametrize("side", ["upper", "lower"])
def test_the_verdict_of_a_comparison(shift, tolerance, verdict, side):
    first, second = 0.2 + LOSSES / 2 + shift, 0.2 + LOSSES[::-1] / 2
    first, second = (first, second) if side == "upper" else (1 - first, 1 - second)
    found = pb.compare(first, second, side=side, tolerance=tolerance, **UNIT)
    assert found.comparison.verdict.startswith(verdict)
    assert found.comparison.lower < found.empirical < found.comparison.upper


def test_a_square_matrix_is_refused():
    targets = RNG.random(177)
    with pytest.raises(pb.InputError, match="square matrix"):
        pb.certify(np.abs(targets[:, None] - targets), **UNIT)


def test_python_results_record_a_hash_of_their_values():
    found = pb.certify(LOSSES, **UNIT)
    assert pb.verify(found, pl.Series(LOSSES[::-1])).ok
    assert not pb.verify(found, np.append(LOSSES[1:], 0.5)).ok
    assert pb.verify(pb.compare(LOSSES, WEIGHTS / 5, **UNIT), (LOSSES, WEIGHTS / 5)).ok
    assert not pb.verify(pb.compare(LOSSES, WEIGHTS / 5, **UNIT), (WEIGHTS / 5, LOSSES)).ok


@pytest.mark.parametrize("kind", [int, float, str, object, "datetime64[D]"])
def test_labels_of_any_type_make_the_same_groups(kind):
    losses, groups = RNG.random(9000), RNG.integers(0, 10**6, 3000).repeat(3)
    found = pb.certify(losses, groups=groups.astype(kind), **UNIT)
    means = pl.DataFrame({"g": groups, "x": losses}).group_by("g").mean()["x"]
    assert (found.n, found.empirical) == (len(means), pytest.approx(means.mean()))
