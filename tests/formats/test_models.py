"""Model files: old ones still open, and a saved predictor is the fitted one to the last bit."""

import io
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import skops.io
from polars.testing import assert_frame_equal
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import Ridge

from pacbayes import InputError
from pacbayes._learn import parts
from pacbayes._learn.parts import mean_and_quantile
from pacbayes._learn.saved import FORMAT_VERSION, KINDS, Model, pack, unpack
from pacbayes._learn.staged.blends import TreeBlendRegressor
from pacbayes._learn.table import fit as export

SAMPLES = sorted(path.parent for path in Path(__file__).parent.glob("models-v*/*/model.skops"))
RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2, 400, 3))


def reloaded(part):
    return Model.from_bytes(Model((), True, part, ()).to_bytes()).predictor


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_models_still_predict(cli, sample):
    result = cli("predict", sample, sample.parent / "rows.csv")
    assert_frame_equal(pl.read_csv(io.StringIO(result.out)), pl.read_csv(sample / "expected.csv"))
    assert cli("verify", sample).code == 0


def test_the_samples_hold_every_kind_of_piece():
    stored = "".join(repr(unpack((path / "model.skops").read_bytes())) for path in SAMPLES)
    assert [kind for kind in KINDS if f"'kind': '{kind}'" not in stored] == ["constant"]


@pytest.mark.parametrize("sample", [SAMPLES[0], SAMPLES[-1]])
def test_skops_reads_the_same_data(sample):
    content = (sample / "model.skops").read_bytes()
    np.testing.assert_equal(unpack(content), skops.io.loads(content))


@pytest.mark.parametrize("level", [0.5, 0.1, 0.9])
@pytest.mark.parametrize("trees", [1, 31, 32])
def test_the_quantile_of_a_forest_is_numpys(level, trees):
    assert np.array_equal(mean_and_quantile(X[:trees], level)[1], np.quantile(X[:trees], level, 0))


@pytest.fixture(params=[1, 10**6], ids=["by columns", "by walks"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(parts, "_MANY_ROWS", request.param)
    monkeypatch.setattr(parts, "_SMALL_TREE", 10**6)
    monkeypatch.setattr(parts, "_WALKS", 5000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("threshold", [-1e30, -1.5, -0.0, 0.0, 1e-45, 1.5, np.inf])
def test_a_split_is_exact_around_its_threshold(either_way, threshold, dtype):
    cut, children = dtype(threshold), np.array([[1, 2], [-1, -1], [-1, -1]])
    stump = parts.Nodes(children, np.ones(3, int), np.full(3, cut), np.array([[9], [0], [1.0]]))
    values = np.r_[np.nextafter(cut, dtype([-np.inf, np.inf])), cut, -cut, -1e30, 1e30].astype(
        dtype
    )
    (turns,) = parts.Trees.of([stump]).outputs(np.column_stack([-values, values]))
    assert np.array_equal(turns[:, 0], values > cut)


def test_a_forest_agrees_even_on_its_thresholds(either_way):
    forest = ExtraTreesClassifier(90, max_depth=8, random_state=0).fit(X, RNG.integers(3, size=400))
    edges = np.array([[tree.tree_.threshold[0]] * 3 for tree in forest])
    rows = np.vstack([NEW, edges])
    assert np.array_equal(
        reloaded(export._shares(forest)).predict(rows), forest.predict_proba(rows)
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_boosted_classes_agree(either_way, classes):
    booster = HistGradientBoostingClassifier(max_iter=5).fit(X, RNG.integers(classes, size=400))
    saved = reloaded(export._shares(booster))
    assert np.array_equal(saved.predict(NEW), booster.predict_proba(NEW))


@pytest.mark.parametrize("y", [X[:, 0] + RNG.normal(size=400), np.ones(400)])
def test_a_blend_of_every_part_agrees(either_way, y):
    blend = TreeBlendRegressor(random_state=0).fit(X[:100], y[:100])
    blend.boosters_ = [HistGradientBoostingRegressor(max_iter=5).fit(X, y)]
    blend.weights_ = np.array([0.2, 0.2, 0.6])
    assert np.array_equal(reloaded(export._regressor_blend(blend)).predict(NEW), blend.predict(NEW))


def test_a_classifier_that_saw_one_class_names_it():
    model = Model((), True, reloaded(parts.Constant(np.ones(1))), ("only",))
    assert model.decided(model.predictor.predict(pl.DataFrame({"x": [1, 2]}))).tolist() == [
        "only",
        "only",
    ]


def test_trees_that_do_not_fit_together_are_refused():
    trees = export._forest(ExtraTreesClassifier(2).fit(X, X[:, 0] > 0))
    with pytest.raises(ValueError, match="do not fit together"):
        replace(trees, splits=np.ones_like(trees.splits))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: pickle.dumps({}), "damaged"),
        (lambda: skops.io.dumps({"format_version": 1, "model": Ridge()}), "not a trusted type"),
        (lambda: pack({"format_version": 1, "model": {"a": {"kind": "?"}}}), "damaged"),
        (lambda: pack({"format_version": FORMAT_VERSION + 1}), "Upgrade"),
        (lambda: (SAMPLES[0] / "model.skops").read_bytes()[:-40], "damaged"),
    ],
)
def test_other_files_are_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        Model.from_bytes(content())
