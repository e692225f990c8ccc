"""Bars advance in steps, and end full."""

from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import pacbayes as pb


@pytest.fixture
def steps(monkeypatch):
    @contextmanager
    def progress(label, total):
        yield lambda step: taken.append(step / total)

    taken = []
    monkeypatch.setattr("pacbayes._learn.pace.progress", progress)
    return taken


def check(steps):
    assert sum(steps) == pytest.approx(1)
    assert 0 <= min(steps) <= max(steps) <= 0.5


@pytest.mark.parametrize(
    "options",
    ["--classify", "--range 0 1", "--range 0 1 --model ball", "--range 0 1 --model linear"],
)
def test_fit_shows_its_share(cli, tmp_path, steps, options):
    x = np.random.default_rng(0).random(400 if "classify" in options else 60)
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{one},{round(one)}\n" for one in x))
    assert cli("fit", tmp_path / "t.csv", "--target", "y", *options.split()).code == 0
    check(steps)


def test_a_forest_shows_its_share_when_asked(steps):
    X = np.random.default_rng(0).random((50, 1))
    forest = RandomForestRegressor(4).fit(X, X[:, 0])
    pb.certify_forest(forest, X, X[:, 0], y_range=(0, 1))
    assert not steps
    pb.certify_forest(forest, X, X[:, 0], y_range=(0, 1), verbose=True)
    check(steps)
