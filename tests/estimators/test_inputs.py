from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import ExtraTreesRegressor, StackingRegressor
from sklearn.exceptions import DataConversionWarning
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler

from pacbayes import InputError
from pacbayes._learn.inputs import (
    check_features,
    check_groups,
    check_labels,
    check_targets,
    count_rows,
    take_rows,
)
from pacbayes._learn.probe import fresh_clone
from pacbayes._numerics.checks import check_range

TABLE = {"size": [1.0, None, 3.0], "kind": ["a", "b", "a"]}
X3 = np.zeros((3, 1))


@pytest.mark.parametrize(
    "X",
    [pd.DataFrame(TABLE), pl.DataFrame(TABLE), ["a b", "c", "d"], sparse.csr_array(np.eye(3))],
    ids=["pandas", "polars", "documents", "sparse"],
)
def test_containers_keep_their_kind(X):
    taken = take_rows(check_features(BaseEstimator(), X, reset=True), np.array([2, 0]))
    assert type(taken) is type(X)
    assert count_rows(taken) == 2


def test_a_list_of_mixed_rows_keeps_its_numbers():
    X = check_features(BaseEstimator(), [[1.5, "a"], [2.5, "b"]], reset=True)
    assert X[0, 0] == 1.5


def test_columns_are_checked_against_those_seen_in_fit():
    estimator = BaseEstimator()
    check_features(estimator, pd.DataFrame(TABLE), reset=True)
    with pytest.raises(InputError, match="same order"):
        check_features(estimator, pd.DataFrame(TABLE)[["kind", "size"]], reset=False)


def test_a_lazy_frame_is_refused():
    with pytest.raises(InputError, match="collect"):
        check_features(BaseEstimator(), pl.LazyFrame(TABLE), reset=True)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, 2, 0], "2.0 at position 1, outside y_range"),
        ([0, np.nan, 0], "position 1"),
        (pl.Series([0, 1, None]), "position 2"),
        (pd.Series([0, pd.NA, 1], dtype="Int64"), "position 1"),
        (["0", "nan", "1"], "position 1"),
        (["a", "b", "c"], "must hold numbers"),
        ([0, 1], "3 and 2"),
        (np.zeros((3, 2)), "single column"),
        (None, "requires y"),
    ],
)
def test_bad_targets_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        check_targets(X3, y, (0, 1))


def test_a_column_of_targets_is_flattened_and_never_broadcast():
    with pytest.warns(DataConversionWarning):
        assert check_targets(X3, np.ones((3, 1)), (0, 1)).shape == (3,)


@pytest.mark.parametrize(
    "check", [check_labels, check_groups, partial(check_targets, y_range=(0, 1))]
)
def test_series_with_another_index_are_refused(check):
    with pytest.raises(InputError, match="different indexes"):
        check(pd.DataFrame(X3), pd.Series([0, 1, 1], index=[2, 1, 0]))


@pytest.mark.parametrize("check", [check_labels, check_groups])
@pytest.mark.parametrize(
    "values",
    [["a", None, "b"], ["a", np.nan, "b"], pd.Series(["a", pd.NA, "b"], dtype="string")],
)
def test_missing_names_are_refused(check, values):
    with pytest.raises(InputError, match="position 1"):
        check(X3, values)


@pytest.mark.parametrize(
    ("dtype", "kind"), [("bool", "b"), ("boolean", "b"), ("category", "b"), ("Int64", "i")]
)
def test_labels_keep_their_type(dtype, kind):
    assert check_labels(X3, pd.Series([True, False, True]).astype(dtype)).dtype.kind == kind


@pytest.mark.parametrize("labels", [[0.5, 0.25, 1], ["a", 1, "b"]])
def test_what_is_not_a_class_label_is_refused(labels):
    with pytest.raises(InputError, match="class labels"):
        check_labels(X3, labels)


@pytest.mark.parametrize("y_range", [None, 3, (1, 1), (2, 1), (0, np.inf), (0, np.nan), (0, 1, 2)])
def test_a_bad_range_is_refused(y_range):
    with pytest.raises(InputError, match="y_range"):
        check_range(y_range, "y_range")


class Stubborn(Ridge):
    def __sklearn_clone__(self):
        return self


def estimators_that_remember():
    ridge = Ridge().fit(X3, [0, 1, 2])
    scaler = StandardScaler().fit(X3)
    frozen = FrozenEstimator(scaler)
    return [
        FrozenEstimator(ridge),
        make_pipeline(frozen, Ridge()),
        make_pipeline(ColumnTransformer([("a", make_pipeline(frozen), [0])]), Ridge()),
        StackingRegressor([("a", FrozenEstimator(ridge))]),
        GridSearchCV(Pipeline([("a", Ridge())]), {"a": [Ridge(), FrozenEstimator(ridge)]}),
        make_pipeline(FunctionTransformer(scaler.transform), Ridge()),
        make_pipeline(FunctionTransformer(lambda X: scaler.transform(X)), Ridge()),
        make_pipeline(FunctionTransformer(partial(StandardScaler.transform, scaler)), Ridge()),
        Stubborn().fit(X3, [0, 1, 2]),
    ]


@pytest.mark.parametrize("estimator", estimators_that_remember())
def test_an_estimator_that_stays_fitted_is_refused(estimator):
    with pytest.raises(InputError, match="stays fitted"):
        fresh_clone(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        Ridge().fit(X3, [0, 1, 2]),
        make_pipeline(FunctionTransformer(np.log1p), Normalizer(), Ridge()),
        make_pipeline(FunctionTransformer(Normalizer().transform), Ridge()),
        GridSearchCV(Ridge(), {"alpha": np.ones(2)}, cv=KFold(2)),
        GaussianProcessRegressor(RBF() + RBF()),
    ],
)
def test_stateless_parts_and_fitted_estimators_that_forget_are_accepted(estimator):
    assert not hasattr(fresh_clone(estimator), "n_features_in_")


def test_only_unset_seeds_are_filled_in_and_only_in_the_copy():
    stack = StackingRegressor([("a", ExtraTreesRegressor()), ("b", Ridge(random_state=7))])
    seeds = fresh_clone(stack, np.random.default_rng(0)).get_params()
    assert isinstance(seeds["a__random_state"], int)
    assert seeds["b__random_state"] == 7
    assert stack.get_params()["a__random_state"] is None
