import json

import numpy as np
import pytest

from pacbayes import _experiments
from pacbayes._experiments import DATASETS, load_dataset

PAPER = {
    "winequality": (0.106, 0.106, 0.175, 0.162),
    "parkinsons": (0.188, 0.188, 0.266, 0.250),
    "concrete": (0.110, 0.111, 0.242, 0.264),
}
SHARP = {"winequality": 0.125, "parkinsons": 0.219, "concrete": 0.176}


def figure_records(cli, name, folder):
    result = cli("reproduce", name, "--out", folder, "--json")
    assert result.code == 0
    assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((folder / f"{name}.json").read_text()) == json.loads(result.out)
    return json.loads(result.out)


def test_table1_matches_the_paper_and_improves_on_it(cli, data_dir):
    rows = json.loads(cli("reproduce", "table1", "--data", data_dir / "uci", "--json").out)
    assert [(row["dataset"], row["n"], row["d"]) for row in rows] == [
        ("winequality", 6497, 11),
        ("parkinsons", 5875, 16),
        ("concrete", 1030, 8),
    ]
    for row in rows:
        found = [row[key] for key in ("train", "test", "pb_kl", "pb_eb")]
        assert found == pytest.approx(PAPER[row["dataset"]], abs=0.003)
        assert row["corrected_kl"] < row["pb_kl"]
        assert row["test"] < row["sharp"] < row["corrected_eb"] < row["pb_eb"]
        assert row["sharp"] <= SHARP[row["dataset"]]


@pytest.mark.parametrize("name", DATASETS)
def test_data_sets_are_in_the_papers_units(data_dir, name):
    X, y = load_dataset(name, data_dir)
    assert (np.linalg.norm(X, axis=1).max(), np.abs(y).max()) == pytest.approx((1, 0.5))
    assert np.abs(np.c_[X, y].mean(axis=0)).max() < 1e-12


def test_figure1_favours_bernstein_at_low_variance_and_high_loss(cli, tmp_path):
    small, large = (np.array(r["ratio"]) for r in figure_records(cli, "figure1", tmp_path))
    assert 0.3 < large[0, -1] < 0.4 < small[0, -1] < 1 < small[0, 0]
    assert (np.diff(large, axis=0) > 0).all()


def test_figure2_has_four_settings_and_the_bounds_cross(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(_experiments, "_REPEATS", 1)
    points = figure_records(cli, "figure2", tmp_path)
    assert {(p["d"], p["nonzero"]) for p in points} == {(2, 2), (5, 2), (3, 3), (6, 3)}
    assert all(p["test"] < p["sharp"] < min(p["pb_kl"], p["pb_eb"]) for p in points)
    assert all(p["pb_eb"] < p["pb_kl"] for p in points if p["n"] >= 1000)
    assert all(p["pb_eb"] > p["pb_kl"] for p in points if p["n"] == 300 and p["d"] >= 5)


def test_maurers_constant_lies_between_its_bounds(cli, tmp_path):
    for r in figure_records(cli, "maurer", tmp_path):
        assert r["n"] ** 0.5 <= r["lower"] <= r["xi"] <= min(r["upper"], 2 * r["n"] ** 0.5)


def test_figures_go_to_a_default_folder(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "xi(n)" in cli("reproduce", "maurer").out
    assert (tmp_path / "reproduced" / "maurer.png").is_file()


def test_bad_folders_are_named(cli, tmp_path):
    def refusal(folder):
        result = cli("reproduce", "table1", "--data", folder)
        assert result.code == 2
        return " ".join(result.err.split())

    assert "not a folder" in refusal(tmp_path / "absent")
    assert "no winequality-red.csv" in refusal(tmp_path)
    for colour in ("red", "white"):
        (tmp_path / f"winequality-{colour}.csv").write_text("a,b\n1,2\n")
    assert "12 columns" in refusal(tmp_path)
