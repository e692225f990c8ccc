"""What both linear learners promise."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pacbayes as pb
from pacbayes._results import disagreements

RANGE = (-6.0, 8.0)


@pytest.fixture(params=["BallRegressor", "GaussianLinearRegressor"])
def make(request):
    def build(y_range=RANGE, random_state=0, **options):
        return getattr(pb, request.param)(y_range=y_range, random_state=random_state, **options)

    return build


def rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    return X * [1, 100, 1e-3] + [0, 1e4, 5], 1 + X @ [2, -1, 0.5] + rng.uniform(-1, 1, n)


class Spy(TransformerMixin, BaseEstimator):
    """Remembers the first column of the rows that it was fitted on, and passes on the others."""

    def fit(self, X, y=None):
        self.seen_ = X[:, 0].astype(int)
        return self

    def transform(self, X):
        return X[:, 1:]


def test_passes_scikit_learns_checks(make):
    check_estimator(make(y_range=(-1e3, 1e3)), on_skip=None)


def test_learns_raw_data_and_certifies_it(make):
    model, (X, y) = make().fit(*rows(3000)), rows(20_000, seed=1)
    certificate = model.certificate_
    assert np.abs(model.predict(X) - y).mean() < certificate.bound < 0.75 < certificate.baseline
    assert model.coef_ == pytest.approx([2, -0.01, 500], rel=0.3)
    assert np.median(np.abs(X @ model.coef_ + model.intercept_ - model.predict(X))) < 1e-6
    assert not disagreements(pb.Certificate.from_json(certificate.to_json()))


@pytest.mark.parametrize("grouped", [False, True])
def test_the_bound_counts_just_the_units_that_the_preprocessor_never_saw(make, grouped):
    X, y = rows(600)
    groups = np.random.default_rng(1).integers(40, size=600) if grouped else np.arange(600)
    table = np.c_[np.arange(600), X]
    model = make(preprocessor=Spy()).fit(table, y, groups if grouped else None)
    counted = ~np.isin(np.arange(600), model.preprocessor_.seen_)
    assert not set(groups[counted]) & set(groups[~counted])
    assert model.certificate_.n == len(set(groups[counted]))

    def unit_mean(prediction):
        return pd.Series(np.abs(prediction - y)[counted]).groupby(groups[counted]).mean().mean()

    assert unit_mean(model.predict(table)) <= model.certificate_.empirical
    assert model.certificate_.baseline == pytest.approx(unit_mean(np.median(y[~counted])), rel=0.05)


def test_counted_rows_move_only_the_posterior(make):
    X, y = rows(500)
    table = np.c_[np.arange(500), X]
    before = make(preprocessor=Spy()).fit(table, y)
    counted = ~np.isin(np.arange(500), before.preprocessor_.seen_)
    table[counted, 1:] *= -7
    y[counted] = RANGE[1]
    after = make(preprocessor=Spy()).fit(table, y)
    for name, value in dataclasses.asdict(before._predictor).items():
        assert isinstance(value, float | np.ndarray)
        if name not in ("weights", "mean", "deviation"):
            assert np.array_equal(value, getattr(after._predictor, name)), name
    assert before.certificate_.scope.range == after.certificate_.scope.range


@pytest.mark.parametrize("law", ["noise", "spikes", "groups"])
def test_coverage(make, law):
    def draw(rng, n):
        if law == "groups":
            groups = np.repeat(np.arange(n), 4)
            return rng.normal(size=(n, 20))[groups], rng.random(n)[groups], groups
        y = rng.random(n) if law == "noise" else (rng.random(n) < 0.01).astype(float)
        return rng.normal(size=(n, 20)), y, None

    rng, misses = np.random.default_rng(0), 0
    X, y, _ = draw(rng, 20_000 if law == "spikes" else 3000)
    for seed in range(30):
        model = make((0, 1), seed, delta=0.2).fit(*draw(rng, 120))
        misses += np.abs(model.predict(X) - y).mean() > model.certificate_.bound
    assert stats.binomtest(int(misses), 30, 0.2, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize("scale", [1e-8, 0.3, 1e8])
def test_units_do_not_matter(make, scale):
    X, y = rows(400)
    plain = make().fit(X, y)
    scaled = make(tuple(scale * np.array(RANGE))).fit(X / scale, y * scale)
    assert scaled.certificate_.bound / scale == pytest.approx(plain.certificate_.bound, rel=1e-6)
    assert scaled.predict(X / scale) / scale == pytest.approx(plain.predict(X), abs=1e-5)


def test_copies_within_a_group_buy_nothing(make):
    X, y = rows(300)
    groups = np.repeat(np.arange(300), 5)
    copied, once = make().fit(X[groups], y[groups], groups), make().fit(X, y, np.arange(300))
    assert copied.certificate_.n == once.certificate_.n
    assert copied.certificate_.bound == pytest.approx(once.certificate_.bound, rel=0.005)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_with_and_without_a_preprocessor(make, frame):
    X, y = rows(800)
    numbers = dict(zip("abc", X.T, strict=True))
    model = make().fit(frame(numbers), y)
    assert model.certificate_.bound == pytest.approx(make().fit(X, y).certificate_.bound)
    assert list(model.feature_names_in_) == ["a", "b", "c"]

    table = frame({"kind": np.where(y > 1, "high", "low").tolist(), "c": X[:, 2]})
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]))
    model = make(preprocessor=encoder).fit(table, y)
    assert np.abs(model.predict(table) - y).mean() < 0.7 * model.certificate_.baseline


AWKWARD = {
    "constant columns": lambda X, y: (np.ones_like(X), y),
    "constant target": lambda X, y: (X, np.full_like(y, RANGE[1])),
    "collinear": lambda X, y: (np.c_[X, X, X.sum(axis=1)], y),
    "more columns than rows": lambda X, y: (np.sin(X[:20, :1] * np.arange(60)), y[:20]),
    "exact": lambda X, y: (X, X[:, 0]),
    "three rows": lambda X, y: (X[:3], y[:3]),
    "huge values": lambda X, y: (np.where(X.max(axis=0) == X, 1e308, X), y),
    "tiny values": lambda X, y: (X * 1e-300, y * 1e-300),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data(make, case):
    X, y = AWKWARD[case](*rows(200))
    model = make().fit(X, y)
    predictions = model.predict(np.r_[X, -X[:1] / 2 - 1e300])
    assert ((predictions >= RANGE[0]) & (predictions <= RANGE[1])).all()
    assert np.abs(predictions[:-1] - y).mean() <= model.certificate_.bound
    assert model.certificate_.bound <= 2 * (RANGE[1] - RANGE[0]) + 1e-9


def test_bad_input_is_refused_by_name(make):
    X, y = rows(50)
    frozen = make_pipeline(FrozenEstimator(StandardScaler().fit(X)))
    for message, model, data in [
        ("y_range is required", make(y_range=None), (X, y)),
        ("outside y_range", make(y_range=(0, 1)), (X, y)),
        ("delta", make(delta=1), (X, y)),
        ("NaN", make(), (X * np.nan, y)),
        ("Too few rows", make(), (X[:2], y[:2])),
        ("Too few groups", make(), (X, y, y > 1)),
        ("stays fitted", make(preprocessor=frozen), (X, y)),
        ("transformer", make(preprocessor=Ridge()), (X, y)),
        ("finite numbers", make(preprocessor=FunctionTransformer()), (X * np.nan, y)),
        ("rows into", make(preprocessor=FunctionTransformer(lambda X: X[1:])), (X, y)),
        ("handle_unknown", make(preprocessor=OneHotEncoder()), (X, y)),
    ]:
        with pytest.raises(pb.InputError, match=message):
            model.fit(*data)
        assert not hasattr(model, "certificate_")
