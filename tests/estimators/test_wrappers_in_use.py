"""Awkward but honest uses, in which the predictor must stay the one that was certified."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pacbayes as pb

RNG = np.random.default_rng(0)
X = RNG.random((120, 2))
Y = X[:, 0]


@pytest.mark.parametrize(
    ("trained", "met"),
    [([True, False, None], [True, False]), ([1, 2, "x"], [1.0, 2.0]), (["1", "2", "x"], [1, 2])],
)
def test_a_cell_means_the_same_whatever_its_columns_type(trained, met):
    frame = pd.DataFrame({"code": pd.Series(trained * 50, dtype=object), "text": "a"})
    model = pb.CertifiedClassifier(random_state=0).fit(frame, [0, 1, 2] * 50)
    assert model.predict(pd.DataFrame({"code": met, "text": "a"})).tolist() == [0, 1]


def test_a_repeating_id_in_a_frame_is_refused_before_the_training():
    patients = np.arange(120) // 4
    frame = pd.DataFrame({"x": X[:, 0], "patient_id": patients})
    with pytest.raises(pb.InputError, match="'patient_id'"):
        pb.CertifiedRegressor(Ridge(alpha=-1), (0, 1)).fit(frame, Y)
    assert not pb.CertifiedRegressor(Ridge(), (0, 1)).fit(frame, Y, patients).certificate_.warnings


def test_stacks_are_accepted():
    regressor = pb.CertifiedRegressor(StackingRegressor([("r", Ridge())]), (0, 1), random_state=0)
    assert regressor.fit(X, Y).certificate_.bound < 0.2
    stack = StackingClassifier([("l", LogisticRegression())])
    classifier = pb.CertifiedClassifier(stack, loss="brier", random_state=0).fit(X, Y > 0.5)
    assert classifier.predict_proba(X).shape == (120, 2)


def test_a_nested_split_by_group_is_explained():
    search = GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold(2))
    model = pb.CertifiedRegressor(make_pipeline(StandardScaler(), search), (0, 1))
    with pytest.raises(ValueError, match="around the Pipeline"):
        model.fit(X, Y, groups=np.arange(120) // 2)


def test_a_masked_target_is_refused():
    with pytest.raises(pb.InputError, match="masked"):
        pb.BallRegressor((0, 1)).fit(X, np.ma.array(Y, mask=Y > 0.9))


def test_the_wrong_kind_of_input_names_its_remedy():
    with pytest.raises(pb.InputError, match="Use CertifiedRegressor"):
        pb.CertifiedClassifier(Ridge()).fit(X, Y > 0.5)
    with pytest.raises(pb.InputError, match="preprocessor="):
        pb.BallRegressor((0, 1)).fit(pd.DataFrame({"pet": ["dog"] * 120}), Y)
