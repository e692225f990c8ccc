"""One test for a gap or a ratio of means. `validity.gaps` checks coverage."""

import json
from itertools import combinations

import mpmath
import numpy as np
import polars as pl
import pytest
from scipy import stats

import pacbayes as pb
from validity.lists import paired_gap

UNIT, Z = (0, 1), stats.norm.ppf(0.95)
GUARDS = {"gap": ("<=0.999", "upper"), "ratio": (">=0.001", "lower")}


def guarded(name, values, by, **options):
    """The observed gap or ratio, and its bound on the side that guards."""
    limit, side = GUARDS[name]
    audit = pb.audit_scores(
        values, by=by, score_range=UNIT, require=f"score-{name}{limit}", **options
    )
    return audit[f"score-{name}"].observed, getattr(audit[f"score-{name}"], side)


def graded(*sizes):
    by = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(0).beta(5 - by % 3, 3), by


def paired(correlation, n=1000):
    first, noise = np.random.default_rng(0).normal(size=(2, n))
    second = correlation * first + np.sqrt(1 - correlation**2) * noise
    return stats.norm.cdf(np.r_[first + 0.5, second]), np.repeat([0, 1], n), np.tile(range(n), 2)


def p_value(terms, counts):
    """P(sum of terms times independent exponentials > 0), by inverting its Laplace transform."""

    def log_transform(s):
        factors = (k * mpmath.log(1 - s * g) for g, k in zip(terms, counts, strict=True))
        return -mpmath.fsum(factors) - mpmath.log(s)

    width = 1 / np.sqrt(np.square(terms) @ counts)
    with mpmath.workdps(25):
        places = width * np.array([0, 2, 5, 10, 40])
        along = mpmath.quad(lambda u: mpmath.exp(log_transform(2 * width + 1j * u)).real, places)
        return along / mpmath.pi


@pytest.mark.parametrize("name", GUARDS)
@pytest.mark.parametrize("design", ["rows", "groups", "weighted groups"])
def test_the_exact_test_refutes_all_means_on_the_bound(name, design):
    values = np.array([[1, 0.25], [0.75, 0.5], [0.25, 0], [0.5, 1]])
    weights = (
        np.array([[1, 0.5], [0.5, 1], [1, 0], [0.25, 0.5]]) if design[0] == "w" else 1 + 0 * values
    )
    counts = np.array([400, 300, 250, 50])
    kinds = np.repeat(np.arange(4), counts)
    groups, by = np.nonzero(weights[kinds])
    options = {} if design == "rows" else {"groups": groups}
    if design == "weighted groups":
        options |= {"weights": weights[kinds[groups], by], "max_weight": 1}
    _, bound = guarded(name, values[kinds[groups], by], by, **options)
    totals = counts @ weights
    chances = []
    for b in (counts @ (weights * values) / totals)[1] + np.linspace(-0.03, 0.01, 5):
        a = b + bound if name == "gap" else b / bound
        balance = totals[0] / totals[1] * (1 if name == "gap" else a / b)
        terms = weights * (values - [a, b]) * [1, -balance]
        if design == "rows":
            chances += [p_value([*terms.T.flat, max(1 - a, balance * b)], [*counts, *counts, 1])]
        else:
            chances += [p_value([*terms.sum(axis=1), 1 - a + balance * b], [*counts, 1])]
    assert 0.01 < max(chances) <= 0.95 * 0.05


@pytest.mark.parametrize("sizes", [(1000, 1000), (1000, 10_000), (10_000, 1000)])
@pytest.mark.parametrize("kind", [bool, int, float])
def test_the_margins_are_near_the_normal_ones(sizes, kind):
    values, by = graded(*sizes)
    values = values if kind is float else (values > 0.6).astype(kind)
    means, errors = np.transpose(
        [(x.mean(), stats.sem(1.0 * x)) for x in (values[by == k] for k in (0, 1))]
    )
    gap, most = guarded("gap", values, by)
    assert 1 < (most - gap) / (Z * np.hypot(*errors)) < 1.2
    ratio, least = guarded("ratio", values, by)
    assert ratio == pytest.approx(means[1] / means[0])
    assert 0.95 < (ratio - least) / (Z * ratio * np.hypot(*errors / means)) < 1.25


@pytest.mark.parametrize("name", GUARDS)
def test_integers_get_what_booleans_get(name, tmp_path):
    values, by = graded(300, 300)
    expected = guarded(name, values > 0.6, by)
    assert guarded(name, 1 * (values > 0.6), by) == expected
    table = pl.DataFrame({"ok": 1 * (values > 0.6), "sex": by})
    table.write_parquet(tmp_path / "ok.parquet")
    assert guarded(name, tmp_path / "ok.parquet", "sex", score_columns="ok") == expected
    table.write_csv(tmp_path / "ok.csv")  # Text has no type, so it may have been graded.
    seen, bound = guarded(name, tmp_path / "ok.csv", "sex", score_columns="ok")
    assert 1 < (bound - seen) / (expected[1] - seen) < 1.25


@pytest.mark.parametrize(("correlation", "most"), [(0.8, 1.45), (0, 1.25), (-0.8, 1.2)])
def test_shared_groups_are_paired(correlation, most):
    values, by, groups = paired(correlation)
    gap, bound = guarded("gap", values, by, groups=groups)
    assert 1 < (bound - gap) / (Z * stats.sem(values[by == 0] - values[by == 1])) < most


def test_shared_questions_are_paired(tmp_path):
    assert 0.2816 < 2 * paired_gap(240, 0.05, questions=400).bound - 1 < 0.3
    values, by, groups = paired(0.8, 500)
    kept = np.random.default_rng(0).permutation(1000)[:900]
    table = pl.DataFrame({"grade": values, "prompt": by, "id": groups})[kept]
    table.write_csv(path := tmp_path / "grades.csv")
    asked = guarded("gap", path, "prompt", score_columns="grade", on="id", attempts="mean")
    assert asked == pytest.approx(guarded("gap", values[kept], by[kept], groups=groups[kept]))


def test_weighted_rows_get_one_test():
    (values, by), weights = graded(2000, 2000), np.tile([1, 2, 3, 4], 1000)
    gap, bound = guarded("gap", values, by, weights=weights, max_weight=4)
    error = np.hypot(*(stats.sem(values[by == k]) for k in (0, 1))) * np.sqrt(30 / 25)
    assert 1 < (bound - gap) / (Z * error) < 1.3


@pytest.mark.parametrize("sizes", [(40, 40), (40, 4000)])
def test_a_small_subgroup_keeps_two_intervals(sizes):
    values, by = graded(*sizes)
    high, low = (
        pb.bounds.gaffke(values[by == 0], 0.025),
        1 - pb.bounds.gaffke(1 - values[by == 1], 0.025),
    )
    gap, bound = guarded("gap", values, by)
    assert 1 < (bound - gap) / (high - low - gap) < 1.01


def test_many_groups_with_few_positives_keep_two_intervals():
    truth, by = np.arange(4000) % 50 < 1, np.arange(4000) // 2000
    said = truth & (np.arange(4000) % (250 - 150 * by) > 0)
    audit = pb.audit(truth, said, by=by, groups=np.arange(4000), require="recall-gap<=0.9")
    intervals = stats.beta.ppf(0.975, 33, 8) - stats.beta.ppf(0.025, 20, 21)
    assert intervals < audit["recall-gap"].upper < intervals + 0.01


def test_a_rare_subgroup_of_groups_pays_for_being_listed():
    values, by = graded(1000, 20)
    options = {"by": by, "groups": np.arange(1020) % 1000}
    _, bound = guarded("gap", values, **options)
    high = pb.bounds.gaffke(values[by == 0], 0.05 / 160)
    low = 1 - pb.bounds.gaffke(1 - values[by == 1], 0.05 / 4 / 10 * 20 / (1000 * 3))
    assert high - low < bound < high - low + 0.03


@pytest.mark.parametrize("name", GUARDS)
@pytest.mark.parametrize("kind", [bool, float])
def test_many_subgroups_have_the_bound_of_their_worst_pair(name, kind):
    values, by = graded(400, 900, 150, 60, 300)
    values = values if kind is float else values > 0.6
    pairs = (np.isin(by, pair) for pair in combinations(range(5), 2))
    bounds = [guarded(name, values[own], by[own])[1] for own in pairs]
    assert guarded(name, values, by)[1] == pytest.approx((max if name == "gap" else min)(bounds))


def test_a_real_gap_is_shown_from_below():
    values, by = graded(1000, 1000)
    audit = pb.audit_scores(values, by=by, score_range=UNIT, require="score-gap>=0.01")
    error = np.hypot(*(stats.sem(values[by == k]) for k in (0, 1)))
    assert 1.96 < (audit["score-gap"].observed - audit["score-gap"].lower) / error < 2.4


def test_a_gap_is_in_the_metrics_own_units():
    values, by = graded(1000, 1000)
    errors, asked = 10 * values, ["mae-gap<=9", "rmse-gap<=9", "rmse-ratio>=0.1"]
    audit = pb.audit(errors, 0 * errors, by=by, y_range=(0, 10), require=asked)
    assert audit["mae-gap"].upper == pytest.approx(10 * guarded("gap", values, by)[1])
    squares = [errors[by == k] ** 2 for k in (0, 1)]
    roots, spreads = np.transpose([(x.mean() ** 0.5, stats.sem(x) / 2) for x in squares])
    gap, ratio = audit["rmse-gap"], audit["rmse-ratio"]
    assert 1 < (gap.upper - gap.observed) / (Z * np.hypot(*spreads / roots)) < 1.25
    assert 1 < (1 - ratio.lower / ratio.observed) / (Z * np.hypot(*spreads / roots**2)) < 1.25


def test_a_handful_of_shared_groups_is_not_told_apart():
    values, by, groups = paired(0.8, 400)
    groups = np.where((by == 1) & (groups > 0), groups + 400, groups)
    audit = pb.audit_scores(values, by=by, groups=groups, score_range=UNIT)
    (overlap,) = json.loads(audit.to_json())["measurements"][2]["moments"]["overlaps"]
    assert (overlap["products"], overlap["blur"]) == ([0] * 4, 5)


@pytest.mark.parametrize("design", ["rows", "groups", "weights"])
def test_the_sums_of_several_files_merge(design, tmp_path):
    values, by, groups = paired(0.8)
    table = pl.DataFrame({"grade": values, "sex": by, "groups": groups, "weights": 1 + groups % 2})
    for at, part in enumerate(table.sort("grade").iter_slices(700)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    named = {} if design == "rows" else {design: design}
    most = {"max_weight": 2} if design == "weights" else {}
    whole = guarded("ratio", values, by, **{name: table[name] for name in named}, **most)
    parts = guarded("ratio", tmp_path / "*.parquet", "sex", score_columns="grade", **named, **most)
    assert parts == pytest.approx(whole, rel=1e-9)


def test_the_stored_sums_verify_and_altered_ones_do_not(tmp_path):
    values, by, groups = paired(0.8)
    text = pb.audit_scores(values, by=by, groups=groups, score_range=UNIT).to_json()
    (path := tmp_path / "audit.json").write_text(text)
    assert pb.verify(path)
    stored = json.loads(text)
    stored["measurements"][2]["moments"]["overlaps"] = []
    path.write_text(json.dumps(stored))
    assert not pb.verify(path)
