"""certify_forest: its statistics, its predictor, and its coverage."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.ensemble import BaggingRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression

import pacbayes as pb
from pacbayes._learn.forest.weights import VoteStatistics, bennett_weights
from pacbayes._results import disagreements

METHODS = ("first-order", "tandem", "cantelli", "best-vote", "auto")


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return RandomForestClassifier(25, random_state=0).fit(X, y), X, y


@pytest.fixture(scope="module")
def votes(digits):
    return {method: pb.certify_forest(*digits, method=method) for method in METHODS}


def out_of_bag(forest, n):
    return [np.setdiff1d(np.arange(n), bag) for bag in forest.estimators_samples_]


def test_the_evidence_of_a_vote_matches_a_direct_count(digits, votes):
    forest, X, y = digits
    weights, evidence = votes["cantelli"].weights, votes["cantelli"].certificate.evidence
    wrong, unseen = [tree.predict(X) != y for tree in forest], out_of_bag(forest, len(y))
    pairs = {(i, j): np.intersect1d(unseen[i], unseen[j]) for i, j in product(range(25), repeat=2)}
    tandem = sum(
        weights[i] * weights[j] * np.mean((wrong[i] & wrong[j])[rows])
        for (i, j), rows in pairs.items()
    )
    assert evidence.n == min(map(len, unseen))
    assert evidence.overlap == min(map(len, pairs.values()))
    assert evidence.risk == pytest.approx(weights @ [wrong[i][unseen[i]].mean() for i in range(25)])
    assert evidence.tandem == pytest.approx(tandem)
    used = weights[weights > 0]
    assert evidence.kl_div == pytest.approx(used @ np.log(25 * used))


@pytest.mark.parametrize("method", METHODS)
def test_predict_is_the_weighted_vote_and_the_certificate_verifies(digits, votes, method):
    forest, X, _ = digits
    new = np.random.default_rng(0).permuted(X[:200], axis=0)
    result = votes[method]
    ballots = np.array([np.eye(10)[tree.predict(new).astype(int)] for tree in forest])
    assert result.weights.sum() == 1
    assert np.array_equal(result.predict(new), np.tensordot(result.weights, ballots, 1).argmax(1))
    assert not disagreements(pb.Certificate.from_json(result.certificate.to_json()))


def test_best_vote_pays_for_its_choice(votes):
    bounds = {method: result.certificate.bound for method, result in votes.items()}
    best = min(bounds[method] for method in METHODS[:3])
    assert best < bounds["best-vote"] < best + 0.02


def test_the_default_keeps_the_forests_accuracy(digits, votes):
    forest, X, y = digits
    new = np.random.default_rng(0).normal(X, 3)
    errors = {
        name: np.mean(one.predict(new) != y) for name, one in {**votes, "own": forest}.items()
    }
    assert errors["auto"] < errors["own"] + 0.005 < errors["first-order"]
    assert votes["auto"].certificate.bound < votes["cantelli"].certificate.bound
    regressor = RandomForestRegressor(5, max_depth=4, random_state=0).fit(X, y)
    average = pb.certify_forest(regressor, X, y, y_range=(0, 9))
    assert average.predict(new) == pytest.approx(regressor.predict(new))


def test_no_other_weights_give_a_lower_bound():
    rng = np.random.default_rng(0)
    wrong = rng.uniform(size=(6, 3000)) < np.linspace(0.1, 0.16, 6)[:, None]
    found = VoteStatistics.of(wrong, rng.uniform(size=wrong.shape) < 0.5)
    variances = found.risks[::-1] / 3
    n, overlap = found.n, found.overlap

    def bounds(weights):
        risk, tandem = weights @ found.risks, np.sum(weights @ found.tandems * weights, axis=1)
        kl = np.maximum(np.sum(weights * np.log(6 * weights + 1e-300), axis=1), 0)
        return np.array(
            [
                pb.bounds.vote_first_order(risk, kl, n, 0.05),
                pb.bounds.vote_tandem(tandem, kl, overlap, 0.05),
                pb.bounds.vote_cantelli(risk, tandem, kl, n, overlap, 0.05),
                pb.bounds.empirical_bennett(risk, weights @ variances, kl, n, 0.05),
            ]
        )

    chosen = [weigh(0.05) for weigh in (found.first_order, found.tandem, found.cantelli)]
    chosen.append(bennett_weights(found.risks, variances, n, 0.05))
    rivals = np.vstack([rng.dirichlet(np.full(6, size), 2000) for size in (0.2, 1, 10)])
    assert np.all(bounds(np.array(chosen)).diagonal() <= bounds(rivals).min(axis=1) + 1e-5)


def test_regression_clips_each_member_and_counts_in_the_targets_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.clip(15 + 4 * X[:, 0] + rng.normal(size=300), 10, 20)
    forest = BaggingRegressor(LinearRegression(), 8, random_state=0).fit(X, y)
    result = pb.certify_forest(forest, X, y, y_range=(10, 20))
    clipped = np.clip([member.predict(X) for member in forest], 10, 20)
    errors = [np.abs(clipped[i] - y)[rows] for i, rows in enumerate(out_of_bag(forest, 300))]
    certificate, weights = result.certificate, result.weights
    assert result.predict(X) == pytest.approx(weights @ clipped)
    assert certificate.empirical == pytest.approx(weights @ [e.mean() for e in errors])
    variance = weights @ [e.var(ddof=1) for e in errors]
    assert certificate.evidence.sample_variance == pytest.approx(variance / 100)
    assert certificate.n == min(map(len, errors))
    assert certificate.empirical < certificate.bound < certificate.baseline
    assert not disagreements(certificate)


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, sparse.csr_matrix])
def test_frames_sparse_rows_and_text_labels(wrap):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.where(X[:, 0] > 0, "up", "down")
    forest = RandomForestClassifier(5, random_state=0).fit(wrap(X), y)
    result = pickle.loads(pickle.dumps(pb.certify_forest(forest, wrap(X), y)))
    assert np.mean(result.predict(wrap(X)) == y) > 0.95
    with pytest.raises(pb.InputError, match="does not suit"):
        result.predict(wrap(X[:, :2]))


def test_copied_rows_are_refused_unless_assumed_away():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(60, 5)), (5, 1)), np.tile(rng.integers(2, size=60), 5)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    with pytest.raises(pb.InputError, match="--assume copied-rows"):
        pb.certify_forest(forest, X, y)
    assert (
        "assuming that" in pb.certify_forest(forest, X, y, assume="copied-rows").certificate.claim
    )


@pytest.mark.parametrize("class_weight", [None, "balanced_subsample"])
def test_coin_flips_are_never_certified_below_a_half(class_weight):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(150, 3)), rng.integers(2, size=150)
        forest = RandomForestClassifier(8, class_weight=class_weight, random_state=seed).fit(X, y)
        assert pb.certify_forest(forest, X, y, method=METHODS[seed % 5]).certificate.bound >= 0.5


def test_the_regression_bound_covers_even_a_random_member():
    """On uniform noise a prediction p has the risk p^2 - p + 1/2. The rows are sorted by target."""
    misses = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, y = rng.uniform(size=(400, 1)), np.sort(rng.uniform(size=400))
        forest = RandomForestRegressor(6, random_state=seed).fit(X, y)
        result = pb.certify_forest(forest, X, y, y_range=(0, 1))
        p = np.array([tree.predict(np.linspace(0, 1, 4000)[:, None]) for tree in forest])
        misses += result.certificate.bound < result.weights @ (p**2 - p + 0.5).mean(axis=1)
    assert misses <= 1
