"""Columns that give the target away are named, and honest ones are not."""

import numpy as np
import polars as pl
import pytest

from pacbayes._learn.table.dataset import leak_notes


def named(columns, y, target="y", classify=False):
    notes = leak_notes(pl.DataFrame(columns), y, target, classify=classify)
    return [note.split("'")[1] for note in notes]


def test_functions_of_a_numeric_target_are_named():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    columns = {
        "copy": y,
        "scaled": -np.exp(y),
        "noisy": y + 0.05 * rng.normal(size=500),
        "band": [f"band {round(8 * value)}" for value in y],
        "honest": y + 0.4 * rng.normal(size=500),
        "id": [f"r{i}" for i in range(500)],
        "constant": np.ones(500),
    }
    assert named(columns, y) == ["copy", "scaled", "noisy", "band"]


def test_a_close_column_counts_only_if_it_is_named_like_the_target():
    rng = np.random.default_rng(0)
    y = rng.normal(size=500)
    close, far = y + 0.3 * rng.normal(size=500), y + rng.normal(size=500)
    columns = {"total_score": close, "heat (points)": close, "last_score": far}
    assert named(columns, y, "motorScore (points)") == ["total_score"]


def test_recodings_of_a_class_are_named():
    rng = np.random.default_rng(0)
    y = rng.choice(["no", "yes"], size=400, p=[0.8, 0.2])
    columns = {
        "word": np.char.upper(y),
        "refund": np.where(y == "yes", rng.uniform(size=400), np.nan),
        "honest": (y == "yes") + 0.4 * rng.normal(size=400),
    }
    assert named(columns, y, classify=True) == ["word", "refund"]


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("rows", [3, 30, 60, 1000])
def test_noise_is_never_named_even_in_a_sorted_file(rows, classify):
    rng = np.random.default_rng(rows)
    for share in (0, 0.02, 0.5):
        y = np.sort(rng.uniform(size=rows) < share).astype(float)
        columns = {f"x{i}": rng.integers(1 + i**2, size=rows) for i in range(20)}
        assert named(columns, y, classify=classify) == []
