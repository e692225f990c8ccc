"""Without a seed a shuffle is fresh. With one, sorted rows get a shuffle of their own."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import pacbayes as pb

X = np.random.default_rng(0).random((100, 2))
Y = (X[:, 0] + np.random.default_rng(1).random(100)) / 2
LEARNERS = {
    "regressor": lambda seed: pb.CertifiedRegressor(Ridge(), (0, 1), random_state=seed),
    "brier": lambda seed: pb.CertifiedClassifier(
        LogisticRegression(), loss="brier", random_state=seed
    ),
    "ball": lambda seed: pb.BallRegressor((0, 1), random_state=seed),
    "gaussian": lambda seed: pb.GaussianLinearRegressor((0, 1), random_state=seed),
}


def codes(remarks):
    return [remark.code for remark in remarks]


def fitted(kind, seed, order=slice(None)):
    y = Y > 0.5 if kind == "brier" else Y
    return LEARNERS[kind](seed).fit(X[order], y[order]).certificate_


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_fresh_seed_ignores_numpys_and_is_recorded_to_repeat_the_run(kind):
    runs = []
    for _ in range(2):
        np.random.seed(0)  # noqa: NPY002
        runs.append(fitted(kind, None, np.argsort(Y)))
    assert runs[0].provenance.seed != runs[1].provenance.seed
    assert runs[0].evidence != runs[1].evidence
    assert not runs[0].warnings
    assert "order-unrelated" not in codes(runs[0].assumptions.declared)
    assert fitted(kind, runs[0].provenance.seed, np.argsort(Y)).evidence == runs[0].evidence


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_given_seed_assumes_the_order_unless_it_is_sorted_and_so_hashed(kind):
    plain = fitted(kind, 3)
    assert (plain.provenance.seed, plain.warnings) == (3, ())
    assert "order-unrelated" in codes(plain.assumptions.declared)
    for seed, order in ((3, np.argsort(-Y)), (np.random.default_rng(0), X[:, 1].argsort())):
        certificate = fitted(kind, seed, order)
        assert not certificate.warnings
        assert "hashed-seed" in codes(certificate.assumptions.checked)
        assert "order-unrelated" not in codes(certificate.assumptions.declared)


def is_hashed(features, y, groups=None):
    model = pb.CertifiedRegressor(DummyRegressor(), (0, 1), holdout=0.5, random_state=0)
    return "hashed-seed" in codes(model.fit(features, y, groups).certificate_.assumptions.checked)


def test_sorted_groups_are_hashed_but_not_rows_that_only_stand_by_group():
    groups = np.repeat(np.arange(100), 4)
    assert not is_hashed(X[groups], Y[groups], groups)
    assert is_hashed(X[groups], np.sort(Y)[groups], groups)


def test_what_counts_as_sorted():
    rng, rows = np.random.default_rng(0), np.arange(100)
    noise = {f"{share} {k}": rng.random(100) < share for share in (0.02, 0.5) for k in range(50)}
    serial = {"n": rows + 1.0, "name": [f"p{k:03}" for k in rows]}
    assert not is_hashed(pd.DataFrame(noise | serial), Y)
    for values in (
        np.sort(rng.random(100) < 0.1),
        np.repeat(["m", "a", "z", "k"], 25),
        np.sort(rng.random((2, 50))).ravel(),
        pd.date_range("2024-01-01", periods=100),
    ):
        assert is_hashed(pd.DataFrame({"x": values}), Y)


@pytest.mark.parametrize(
    "features",
    [
        [f"text {k}" for k in range(100)],
        pd.Series([f"text {k}" for k in range(100)]),
        sparse.csr_array(X),
        X.reshape(100, 2, 1),
        np.tile(X, 600),
        pl.DataFrame({"x": X.tolist(), "kind": pl.Series(["a"] * 100, dtype=pl.Categorical)}),
    ],
    ids=["documents", "series", "sparse", "images", "wide", "lists"],
)
def test_rows_of_any_kind_may_be_sorted_by_their_label(features):
    assert is_hashed(features, np.sort(Y > 0.5))


def test_one_seed_holds_out_other_ranks_in_each_sorted_sample():
    """The risk is 0.2. The fixed ranks of this seed would give a lower bound in 70% of samples."""
    rng, model = np.random.default_rng(0), pb.CertifiedClassifier(DummyClassifier(), random_state=0)
    samples = ((rng.random((154, 1)), np.sort(rng.random(154) < 0.2)) for _ in range(200))
    misses = sum(model.fit(*sample).certificate_.bound < 0.2 for sample in samples)
    assert stats.binomtest(misses, 200, 0.05, alternative="greater").pvalue > 0.001


def test_sorted_rows_that_are_too_alike_to_hash_are_refused_under_a_given_seed():
    sample = np.ones((154, 1)), np.arange(154) >= 120
    model = pb.CertifiedClassifier(DummyClassifier())
    fresh = model.fit(*sample).certificate_
    assert not fresh.warnings
    with pytest.raises(pb.InputError, match="Leave the seed out"):
        model.set_params(random_state=fresh.provenance.seed).fit(*sample)
    again = model.set_params(assume=["sorted-rows"]).fit(*sample).certificate_
    assert (again.bound, codes(again.warnings)) == (fresh.bound, ["sorted-rows"])
    assert "assuming that the seed was drawn at random" in again.claim


def test_a_seeded_forest_on_sorted_rows_goes_through():
    y = np.sort(Y > 0.5)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    assert not pb.certify_forest(forest, X, y).certificate.warnings
