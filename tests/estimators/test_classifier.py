import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.datasets import load_digits, make_blobs
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import pacbayes as pb
from pacbayes._learn.splits import generator, shuffle_rows
from pacbayes._results import disagreements

LOSSES = ["zero-one", "brier"]


def blobs(n, classes=2):
    return make_blobs(n, 5, centers=classes, cluster_std=6, random_state=0)


def certified(estimator, random_state=0, **options):
    return pb.CertifiedClassifier(estimator, random_state=random_state, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "loss"),
    [(None, "zero-one"), (SVC(), "zero-one"), (LogisticRegression(), "brier")],
)
def test_scikit_learn_checks(estimator, loss):
    check_estimator(pb.CertifiedClassifier(estimator, loss=loss))


def test_the_error_bound_is_clopper_pearson_for_what_predict_returns():
    X, y = blobs(1000)
    model = certified(KNeighborsClassifier(1), holdout=0.3).fit(X, y)
    errors = np.sum(model.predict(X) != y)  # It makes none on its training rows.
    certificate = model.certificate_
    assert (certificate.n, certificate.method) == (300, "clopper-pearson")
    assert 0 <= certificate.bound - stats.beta.isf(0.05, errors + 1, 300 - errors) < 1e-9
    assert 0.45 < certificate.baseline <= 0.5
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))


@pytest.mark.parametrize("holdout", [None, 0.3])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_brier_bound_covers_predict_proba(classes, holdout):
    X, y = blobs(12_000, classes)
    model = certified(GaussianNB(), loss="brier", holdout=holdout).fit(X[:2000], y[:2000])
    shares = model.predict_proba(X[2000:])
    score = np.square(shares - np.eye(classes)[y[2000:]]).sum(axis=1).mean() / 2
    assert model.certificate_.empirical == pytest.approx(score, rel=0.3)
    assert score < model.certificate_.bound < model.certificate_.baseline
    assert model.certificate_.baseline == pytest.approx((1 - 1 / classes) / 2, abs=0.005)
    assert np.array_equal(model.predict(X[2000:]), shares.argmax(axis=1))
    assert not disagreements(model.certificate_)


@pytest.mark.parametrize("loss", LOSSES)
def test_coverage_when_a_learner_memorises_coin_flips(loss):
    cells, runs, delta, misses = np.arange(200.0)[:, None], 80, 0.1, 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        model = certified(ExtraTreeClassifier(), seed, loss=loss, delta=delta)
        model.fit(rng.choice(cells, 60), rng.integers(2, size=60))
        brier = 0.25 + np.mean((model.predict_proba(cells)[:, 0] - 0.5) ** 2)
        misses += model.certificate_.bound < (brier if loss == "brier" else 0.5)
    assert stats.binomtest(misses, runs, delta, alternative="greater").pvalue > 0.01


def test_the_model_does_not_depend_on_the_counted_labels():
    X, y = blobs(300)
    y, model = y.astype(str), certified(ExtraTreeClassifier(), holdout=0.3)
    before = model.fit(X, y).predict(X)
    y[shuffle_rows(300, None, generator(0)).rows(210)] = "!"
    assert np.array_equal(model.fit(X, y).predict(X), before)
    assert model.certificate_.bound == 1
    assert list(model.classes_) == ["!", "0", "1"]
    assert not model.predict_proba(X)[:, 0].any()


def test_a_class_that_only_the_last_row_has_changes_no_earlier_block():
    X, y = blobs(300)
    model = certified(GaussianNB(), loss="brier")
    blocks, shares = model.fit(X, y).certificate_.evidence.blocks, model.predict_proba(X)
    y[shuffle_rows(300, None, generator(0)).order[-1]] = -1
    assert model.fit(X, y).certificate_.evidence.blocks[:-1] == blocks[:-1]
    assert np.array_equal(model.predict_proba(X)[:, 1:], shares)


@pytest.mark.parametrize("loss", LOSSES)
def test_training_rows_of_one_class(loss):
    X, y = blobs(100)[0], np.zeros(100, dtype=int)
    y[shuffle_rows(100, None, generator(0)).order[-1]] = 1
    model = certified(LogisticRegression(), loss=loss).fit(X, y)
    assert not model.predict(X).any()
    assert 0 < model.certificate_.empirical < model.certificate_.bound < 0.2


def test_a_file_sorted_by_class_is_as_tight_as_a_shuffled_one():
    """One pair of bounds differs with a deviation of 0.012, and the means of 16 by 0.003."""
    X, y = blobs(5000)
    models, order = [certified(GaussianNB(), seed) for seed in range(16)], np.argsort(y)
    shuffled = np.mean([model.fit(X, y).certificate_.bound for model in models])
    in_order = np.mean([model.fit(X[order], y[order]).certificate_.bound for model in models])
    assert in_order == pytest.approx(shuffled, abs=0.02)


@pytest.mark.parametrize(("loss", "chance"), [("zero-one", 0.5), ("brier", 0.25)])
def test_groups_keep_a_memoriser_from_a_false_certificate(loss, chance):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 10)
    X, y = rng.uniform(size=(100, 2))[groups], rng.integers(2, size=100)[groups]
    model = certified(make_pipeline(StandardScaler(), DecisionTreeClassifier()), loss=loss)
    with pytest.raises(pb.InputError, match="copies"):
        model.fit(X, y)
    assert model.fit(X, y, groups=groups).certificate_.bound > chance
    assert model.certificate_.n < 100


@pytest.mark.parametrize(
    ("frame", "series"), [(pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series)]
)
def test_the_default_model_takes_frames_with_text_and_gaps(frame, series):
    kinds = ["cap", "stem", None] * 60
    y = series(["unknown" if kind is None else kind.upper() for kind in kinds])
    X = frame({"kind": kinds, "size": [1.0, None] * 90})
    model = certified(None).fit(X, y)
    assert list(model.predict(X)) == list(y)
    assert model.certificate_.bound < 0.04


def test_the_default_model_blends_with_gaps_and_rare_classes():
    X, y = load_digits(n_class=3, return_X_y=True)
    X[::3, 20], X[:, 21], y[:4] = np.nan, np.nan, [3, 4, 5, 6]
    model = certified(None).fit(X, y)
    assert model.certificate_.bound < 0.06
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


def test_predict_proba_exists_only_if_the_estimator_has_it():
    assert not hasattr(certified(SVC()), "predict_proba")


class Overconfident(GaussianNB):
    def predict_proba(self, X):
        return 2 * super().predict_proba(X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "log"}, "Unknown loss"),
        ({"holdout": 0}, "holdout"),
        ({"estimator": SVC(), "loss": "brier"}, "predict_proba"),
        ({"estimator": Overconfident(), "loss": "brier"}, "sum to 1"),
        ({"estimator": FrozenEstimator(GaussianNB().fit(*blobs(50)))}, "stays fitted"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_earlier_claim(change, message):
    model = certified(GaussianNB()).fit(*blobs(50))
    with pytest.raises(pb.InputError, match=message):
        model.set_params(**change).fit(*blobs(50))
    assert not hasattr(model, "certificate_")
