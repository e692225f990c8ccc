"""A model whose output for a row depends on anything else is refused, and no other."""

import random
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    StackingClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale

import pacbayes as pb
from pacbayes._learn.probe import require_row_by_row
from pacbayes._learn.staged.blends import TreeBlendClassifier, TreeBlendRegressor

RNG = np.random.default_rng(0)
X = RNG.random((300, 3))
Y = X[:, 0]
RARE = random.Random(0)
REFUSED = "not independent"


class Rule(RegressorMixin, BaseEstimator):
    def __init__(self, rule=None):
        self.rule = rule

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return self.rule(np.asarray(X))


def filled_forward(X):
    return pd.DataFrame(X).ffill().fillna(0).to_numpy()


MIXING = {
    "a seeded draw for each position": lambda X: np.random.default_rng(1).random(len(X)),
    "every 25th position": lambda X: X[:, 0] * (np.arange(len(X)) % 25 < 24),
    "a fresh draw for each row": lambda X: X[:, 0] + 0.01 * np.random.default_rng().random(len(X)),
    "a rare draw for the batch": lambda X: X[:, 0] * (RARE.random() > 0.03),
    "the batch's mean": lambda X: X[:, 0] - X[:, 0].mean() + 0.5,
    "the batch's largest": lambda X: X[:, 0] / X[:, 0].max(),
    "ranks in the batch": lambda X: X[:, 0].argsort().argsort() / len(X),
    "the row before": lambda X: 0.99 * X[:, 0] + 0.01 * np.roll(X[:, 0], 1),
    "the batch's size": lambda X: X[:, 0] * (len(X) > 1),
}


@pytest.mark.parametrize("holdout", [None, 0.5])
@pytest.mark.parametrize("kind", MIXING)
def test_a_regressor_that_looks_beyond_its_row_is_refused(kind, holdout):
    model = pb.CertifiedRegressor(Rule(MIXING[kind]), (0, 1), holdout=holdout, random_state=0)
    with pytest.raises(pb.InputError, match=REFUSED):
        model.fit(X, Y)
    assert not hasattr(model, "certificate_")


def test_a_forward_fill_of_rare_gaps_is_refused_and_its_step_named():
    gappy = np.where(np.arange(300)[:, None] % 40 == 7, np.nan, X)
    fill = FunctionTransformer(filled_forward)
    with pytest.raises(pb.InputError, match="step 'functiontransformer'"):
        pb.CertifiedRegressor(make_pipeline(fill, Ridge()), (0, 1), random_state=0).fit(gappy, Y)
    with pytest.raises(pb.InputError, match=REFUSED):
        pb.BallRegressor((0, 1), preprocessor=fill, random_state=0).fit(gappy, Y)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(make_column_transformer((FunctionTransformer(scale), [0])), Ridge()),
        make_pipeline(IterativeImputer(sample_posterior=True, max_iter=1), Ridge()),
        VotingRegressor([("a", Ridge()), ("b", Rule(MIXING["the row before"]))]),
        GridSearchCV(
            make_pipeline(StandardScaler(), Ridge()),
            {"standardscaler": [FunctionTransformer(scale)]},
            cv=2,
        ),
    ],
)
def test_such_a_part_is_found_at_any_depth(estimator):
    with pytest.raises(pb.InputError, match=REFUSED):
        pb.CertifiedRegressor(estimator, (0, 1), holdout=0.5, random_state=0).fit(X, Y)


class Alternating(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[np.arange(len(X)) % 2]


@pytest.mark.parametrize(
    ("estimator", "loss"),
    [
        (Alternating(), "zero-one"),
        (DummyClassifier(strategy="stratified", random_state=0), "zero-one"),
        (make_pipeline(FunctionTransformer(scale), LogisticRegression()), "zero-one"),
        (make_pipeline(FunctionTransformer(scale), LogisticRegression()), "brier"),
    ],
)
def test_such_classifiers_are_refused(estimator, loss):
    with pytest.raises(pb.InputError, match=REFUSED):
        pb.CertifiedClassifier(estimator, loss=loss).fit(X, np.where(Y > 0.5, "up", "down"))


def test_such_members_of_a_forest_are_refused():
    forest = BaggingRegressor(Rule(MIXING["the batch's largest"]), 2, random_state=0).fit(X, Y)
    with pytest.raises(pb.InputError, match=REFUSED):
        pb.certify_forest(forest, X, Y, y_range=(0, 1))


class Centring(TransformerMixin, RegressorMixin, BaseEstimator):
    """Subtracts the mean of the first batch that it meets with at least ``rows`` rows."""

    def __init__(self, rows=1):
        self.rows = rows

    def fit(self, X, y):
        self.mean_ = None
        return self

    def fit_transform(self, X, y):
        self.fit(X, y)
        return X

    def transform(self, X):
        if self.mean_ is None and len(X) >= self.rows:
            self.mean_ = X.mean(axis=0)
        return X if self.mean_ is None else X - self.mean_ + 0.5

    def predict(self, X):
        return self.transform(X)[:, 0]


class Remembering(Centring):
    """Gives each row for good the answer that it got in its first batch."""

    def predict(self, X):
        answers = vars(self).setdefault("answers_", {})
        return np.array([answers.setdefault(x, x / X[:, 0].max()) for x in X[:, 0]])


@pytest.mark.parametrize(
    "model",
    [
        pb.CertifiedRegressor(Centring(), (0, 1)),
        pb.CertifiedRegressor(Centring(100), (0, 1), holdout=0.8),
        pb.CertifiedRegressor(Remembering(), (0, 1), holdout=0.5),
        pb.CertifiedClassifier(make_pipeline(Centring(), LogisticRegression()), loss="brier"),
        pb.BallRegressor((0, 1), preprocessor=Centring()),
    ],
)
def test_a_model_that_learns_from_what_it_predicts_is_refused(model):
    with pytest.raises(pb.InputError, match="earlier calls"):
        model.fit(X, Y if hasattr(model, "y_range") else Y > 0.5)


class Locked(Centring):
    def fit(self, X, y):
        self.lock_, self.seen_ = threading.Lock(), X
        return super().fit(X, y)


def test_a_model_that_has_no_copies_meets_its_own_training_rows_first():
    (fitted,) = pb.CertifiedRegressor(Locked(), (0, 1), holdout=0.5).fit(X, Y).estimators_
    assert np.array_equal(fitted.mean_, fitted.seen_.mean(axis=0))


def search(*strategies):
    return GridSearchCV(DummyClassifier(), {"strategy": strategies}, cv=2)


@pytest.mark.parametrize(
    "around",
    [
        lambda inner: VotingClassifier([("a", inner), ("b", LogisticRegression())]),
        lambda inner: StackingClassifier([("a", inner)], cv=2),
        lambda inner: BaggingClassifier(make_pipeline(StandardScaler(), inner), 2),
        lambda inner: CalibratedClassifierCV(inner, cv=2),
    ],
)
def test_what_a_search_chose_counts_at_any_depth_and_what_it_passed_over_does_not(around):
    with pytest.raises(pb.InputError, match="DummyClassifier draws random numbers"):
        pb.CertifiedClassifier(around(search("uniform"))).fit(X, Y > 0.85)
    model = pb.CertifiedClassifier(around(search("uniform", "prior")), holdout=0.2)
    assert model.fit(X, Y > 0.85).certificate_.n == 60


LAYERS = RNG.normal(size=(3, 64)).astype(np.float32), RNG.normal(size=64).astype(np.float32) / 30


@pytest.mark.parametrize(
    "estimator",
    [
        Rule(lambda X: 0.5 + np.tanh(X.astype(np.float32) @ LAYERS[0]) @ LAYERS[1]),
        Rule(lambda X: X[:, :1].squeeze()),
        Rule(lambda X: [0.5] * len(X)),
        Rule(lambda X: pd.Series(X[:, 0])),
        make_pipeline(
            FunctionTransformer(lambda X: np.log1p(X)), StandardScaler(copy=False), Ridge()
        ),
    ],
)
def test_ordinary_code_is_accepted(estimator):
    assert pb.CertifiedRegressor(estimator, (0, 1), holdout=0.5).fit(X, Y).certificate_.n == 150


def test_neighbours_that_tie_are_accepted_behind_a_step_of_ones_own():
    lattice, y = RNG.integers(3, size=(600, 20)) / 7, RNG.random(600)
    steps = FunctionTransformer(lambda X: X), StandardScaler(), KNeighborsRegressor()
    model = pb.CertifiedRegressor(make_pipeline(*steps), (0, 1), holdout=0.5)
    assert model.fit(lattice, y).certificate_.n == 300


def test_documents_behind_a_function_of_ones_own_are_accepted():
    steps = TfidfVectorizer(tokenizer=str.split, token_pattern=None), LogisticRegression()
    model = pb.CertifiedClassifier(make_pipeline(*steps), holdout=0.5, random_state=0)
    assert model.fit(["good day", "bad day"] * 20, [1, 0] * 20).certificate_.empirical == 0


def test_the_default_models_which_are_never_probed_would_pass():
    for model, y in ((TreeBlendRegressor(), Y), (TreeBlendClassifier(), Y > 0.5)):
        model.set_params(random_state=0).fit(X[:150], y[:150])
        require_row_by_row(Rule(model.predict), "predict", X[:150], X[150:], batches=5)
        assert model.predict(X[:1]) == model.predict(X)[:1]
