"""Metrics that are functions of several means, and changes in ratios."""

import json
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import pacbayes as pb
from pacbayes import InputError

OF_TABLES = {
    "matthews_corrcoef": sk.matthews_corrcoef,
    "cohen_kappa_score": sk.cohen_kappa_score,
    "f1_macro": partial(sk.f1_score, average="macro"),
    "f1_weighted": partial(sk.f1_score, average="weighted"),
}
OF_TWO = {
    "f1": sk.f1_score,
    "precision": sk.precision_score,
    "npv": partial(sk.precision_score, pos_label=0),
}
OF_NUMBERS = {
    "r2_score": sk.r2_score,
    "rmse": sk.root_mean_squared_error,
    "wape": lambda y, p, sample_weight: sample_weight @ abs(y - p) / (sample_weight @ abs(y)),
}


def classes(count, n=1500):
    rng = np.random.default_rng(count)
    truth = rng.integers(0, count, n)
    guesses = (np.where(rng.random(n) < right, truth, truth[::-1]) for right in (0.8, 0.6))
    return truth, *guesses


def numbers(n=1500):
    rng = np.random.default_rng(0)
    truth = rng.uniform(-2, 8, n)
    return truth, *((truth + rng.normal(0, noise, n)).clip(-2, 8) for noise in (1, 2))


def designs(n=1500):
    """Each design's keywords, and what each row then weighs."""
    rng = np.random.default_rng(1)
    weights, groups = rng.uniform(1, 2, n), rng.integers(0, n // 2, n)
    sizes = np.bincount(groups)[groups]
    return {
        "rows": ({}, np.ones(n)),
        "weights": ({"weights": weights, "max_weight": 2}, weights),
        "groups": ({"groups": groups}, 1 / sizes),
        "largest size": ({"groups": groups, "max_group_size": 9}, np.ones(n)),
    }


@pytest.mark.parametrize("design", designs())
@pytest.mark.parametrize(
    ("data", "scores", "options"),
    [
        (classes(2), OF_TWO, {}),
        (classes(4), OF_TABLES, {}),
        (numbers(), OF_NUMBERS, {"y_range": (-2, 8)}),
    ],
)
def test_observed_values_are_scikit_learns(data, scores, options, design):
    (truth, new, old), (keywords, weights) = data, designs()[design]
    audit = pb.audit(truth, new, baseline=old, metrics=list(scores), **options, **keywords)
    for name, score in scores.items():
        ours, theirs = (score(truth, said, sample_weight=weights) for said in (new, old))
        change = audit[f"{name}-change"]
        assert audit[name].observed == pytest.approx(ours, rel=1e-6)
        assert change.observed == pytest.approx(ours - theirs)
        assert change.lower < change.observed < change.upper
    assert pb.verify(pb.Audit.from_json(audit.to_json()))


def test_a_change_turns_round_with_the_models():
    truth, new, old = classes(2)
    forth, back = (
        pb.audit(truth, a, baseline=b, metrics=["f1-change", "mcc-change"]).claims
        for a, b in ((new, old), (old, new))
    )
    assert [c.lower for c in forth] == pytest.approx([-c.upper for c in back])
    assert all(claim.lower > 0 for claim in forth)


def test_a_subgroup_is_a_file_with_only_its_rows():
    truth, said, _ = classes(4)
    inside = (truth < 3) & (said < 3)
    split = pb.audit(truth, said, by=np.where(inside, "a", "b"), require="mcc[a]>=0.5")
    alone = pb.audit(truth[inside], said[inside], require="mcc>=0.5")
    assert split.requirements[0].bound == pytest.approx(alone.requirements[0].bound)


def test_a_class_that_a_subgroup_lacks_may_have_any_f1():
    truth, said, _ = classes(2)
    inside = np.arange(len(truth)) % 2
    audit = pb.audit(truth * inside, said * inside, by=inside, require="macro-f1[0]>=0.6")
    assert 0.49 < audit.requirements[0].bound < 0.5


def test_a_file_with_one_class_is_taken_to_lack_another():
    claim = pb.audit([0] * 500, [0] * 500, metrics="macro-f1")["macro-f1"]
    assert 0.49 < claim.lower < 0.5


@pytest.mark.parametrize(
    ("name", "count", "most"),
    [
        ("matthews_corrcoef", 2, 1.35),
        ("cohen_kappa_score", 2, 1.35),
        *((name, 4, 1.6) for name in OF_TABLES),
        ("f1_macro", 10, 1.6),
    ],
)
def test_margins_are_near_the_bootstraps(name, count, most):
    assert 1 < margin_over_the_bootstraps(name, *classes(count, 1100 * count)[:2]) < most


def test_a_weak_model_that_flags_few_rows_has_a_narrow_correlation():
    truth, said = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [1850, 150, 1650, 350], axis=1)
    assert 1 < margin_over_the_bootstraps("matthews_corrcoef", truth, said) < 1.35


def margin_over_the_bootstraps(name, truth, said):
    kinds, sizes = np.unique([truth, said], axis=1, return_counts=True)
    score = partial(OF_TABLES[name], *kinds)
    observed = score(sample_weight=sizes)
    moves = [score(sample_weight=sizes + one) - observed for one in np.eye(len(sizes))]
    margin = 1.645 * np.sqrt(sizes @ np.square(moves))
    (gate,) = pb.audit(truth, said, require=f"{name}>=0.1").requirements
    return (observed - gate.bound) / margin


def test_a_rare_class_hardly_moves_a_correlation():
    truth, said, _ = classes(3)
    plain = pb.audit(truth, said, metrics="mcc")["mcc"]
    rare = pb.audit([*truth, 7], [*said, 0], metrics="mcc")["mcc"]
    assert rare.upper - rare.lower < 1.1 * (plain.upper - plain.lower)


def test_a_class_that_only_the_baseline_predicts_counts_in_its_mean_alone():
    truth, new, old = classes(3)
    old[:2] = 9
    change = pb.audit(truth, new, baseline=old, metrics="macro-f1-change")["macro-f1-change"]
    expected = OF_TABLES["f1_macro"](truth, new) - OF_TABLES["f1_macro"](truth, old)
    assert change.lower < change.observed == pytest.approx(expected)


def test_very_many_classes_get_a_bound():
    truth, said, _ = classes(400, 20_000)
    audit = pb.audit(truth, said, metrics=["kappa", "weighted-f1"])
    assert audit["kappa"].observed == pytest.approx(sk.cohen_kappa_score(truth, said))
    assert all(0.55 < claim.lower < claim.observed for claim in audit.claims)


def test_a_constant_prediction_has_no_correlation():
    truth, said, _ = classes(2, 200)
    audit = pb.audit(truth, 0 * truth, baseline=said, metrics=["mcc", "precision-change"])
    assert audit["mcc"].lower < audit["mcc"].observed == 0 < audit["mcc"].upper
    assert audit["precision-change"].observed is None


@pytest.mark.parametrize("target", [0.2, 0.5, 0.8])
def test_r2_allows_for_the_worst_unseen_row_and_little_more(target):
    """One such row in 1,340 would be missing from 4,000 rows over 5% of the time."""
    truth = target + np.resize([-0.15, 0.15], 4000)
    (gate,) = pb.audit(truth, truth, y_range=(0, 1), require="r2>=0.5").requirements
    worst = min(
        sk.r2_score([*truth, y], [*truth, 1 - y], sample_weight=[1] * 4000 + [4000 / 1339])
        for y in (0, 1)
    )
    assert 1 - worst < 1 - gate.bound < 1.2 * (1 - worst)


def test_a_few_rows_leave_r2_unlimited():
    truth, said, _ = numbers(6)
    audit = pb.audit(truth, said, y_range=(-2, 8), metrics="r2")
    assert (audit["r2"].lower, audit["r2"].upper) == (-np.inf, 1)
    assert pb.Audit.from_json(audit.to_json()) == audit


def test_gaps_count_against_a_change():
    truth, new, old = (column.astype(float) for column in classes(2))
    whole = pb.audit(truth, new, baseline=old, metrics="f1-change")["f1-change"]
    new[:20], old[20:40], truth[40:60] = np.nan, np.nan, np.nan
    charged = pb.audit(truth, new, baseline=old, metrics="f1-change", missing="worst")["f1-change"]
    assert charged.lower < whole.lower < whole.upper < charged.upper
    assert charged.observed < whole.observed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "mcc", "missing": "worst"}, "mcc has no worst value"),
        ({"metrics": "f1-change", "prevalence": 0.1}, "no bound for a prevalence"),
        ({"metrics": "kappa", "strata": np.arange(1500) % 2}, "no bound for strata"),
        ({"metrics": "kappa-wins"}, "needs a mean"),
        ({"metrics": "mcc@1"}, "takes nothing after an @"),
        ({"metrics": "r2"}, "range of the target is required"),
        ({"metrics": "mcc", "groups": np.arange(1500) // 5, "max_group_size": 4}, "has 5 rows"),
    ],
)
def test_refusals(options, message):
    truth, new, old = classes(2)
    with pytest.raises(InputError, match=message):
        pb.audit(truth, new, baseline=old, **options)


def test_sums_that_no_table_has_do_not_verify():
    truth, said, _ = classes(3)
    stored = json.loads(pb.audit(truth, said, metrics="kappa").to_json())
    evidence = stored["measurements"][0]["below"]
    evidence["products"] = [product / 100 for product in evidence["products"]]
    (problem,) = pb.verify(pb.Audit.from_json(json.dumps(stored))).problems
    assert "cannot come from one table" in problem


def test_a_gate_on_a_file_verifies_against_it(tmp_path):
    path = tmp_path / "rows.csv"
    pl.DataFrame(dict(zip(("y", "new", "old"), classes(2), strict=True))).write_csv(path)
    gate = ["f1-change>=0", "mcc>=0.7"]
    audit = pb.audit(path, target="y", prediction="new", baseline="old", require=gate)
    assert audit.passed
    assert pb.verify(audit, path)
