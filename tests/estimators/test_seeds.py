"""Without a seed a shuffle is fresh; with one, the order of the rows is an assumption."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge

import pacbayes as pb
from pacbayes._learn.sorting import sorted_by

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
def test_a_given_seed_assumes_the_order_and_warns_of_sorted_rows(kind):
    plain = fitted(kind, 3)
    assert (plain.provenance.seed, plain.warnings) == (3, ())
    assert "order-unrelated" in codes(plain.assumptions.declared)
    assert "sorted by the target" in fitted(kind, 3, np.argsort(-Y)).warnings[0]
    assert codes(fitted(kind, np.random.default_rng(0), X[:, 1].argsort()).warnings) == [
        "sorted-rows"
    ]


def test_a_seeded_forest_on_sorted_rows_is_warned_of():
    for seed, expected in ((0, ["sorted-rows"]), (None, [])):
        forest = RandomForestClassifier(3, random_state=seed).fit(X, np.sort(Y > 0.5))
        assert (
            codes(pb.certify_forest(forest, X, np.sort(Y > 0.5)).certificate.warnings) == expected
        )


def test_sorted_groups_are_warned_of_but_not_rows_that_only_stand_by_group():
    groups, model = np.repeat(np.arange(100), 4), LEARNERS["regressor"](0)
    assert not model.fit(X[groups], Y[groups], groups).certificate_.warnings
    assert model.fit(X[groups], np.sort(Y)[groups], groups).certificate_.warnings


def test_even_seed_0_is_seldom_wrong_on_rows_sorted_by_label():
    """The risk is 0.2. Fixed ranks held out by that seed gave a lower bound in 70% of samples."""
    counts, model = np.arange(12, 52), pb.CertifiedClassifier(DummyClassifier(), random_state=0)
    samples = (np.where(np.arange(154) < 154 - sick, "healthy", "sick") for sick in counts)
    false = [model.fit(np.ones((154, 1)), y).certificate_.bound < 0.2 for y in samples]
    assert stats.binom.pmf(counts, 154, 0.2) @ false < 0.15


def test_what_counts_as_sorted():
    rng, rows = np.random.default_rng(0), np.arange(200)
    noise = {
        f"{share} {k}": rng.random(200) < share for share in (0.01, 0.03, 0.5) for k in range(99)
    }
    serial = {"n": rows + 1.0, "order_id": 7 * rows, "name": np.array([f"p{k:03}" for k in rows])}
    assert sorted_by(noise | serial, rows) is None
    for values in (
        np.sort(rng.random(200) < 0.05),
        np.repeat(["m", "a", "z", "k"], 50).astype(object),
        np.sort(rng.random((4, 50))).ravel(),
        pd.date_range("2024-01-01", periods=200).to_numpy(),
    ):
        assert sorted_by({"x": values}, rows) == "column 'x'"
