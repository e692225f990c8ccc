"""What a file's way of writing must not change."""

import json

import numpy as np
import pytest

from pacbayes._learn.splits import generator, shuffle_rows


def test_predict_reads_numbers_and_dates_as_the_training_file_wrote_them(cli, tmp_path):
    rows = [f"{k}.500\t{k + 10}/11/2020\t{k},5" for k in range(1, 10)] * 20
    (tmp_path / "train.tsv").write_text("\n".join(["x\tday\ty", *rows]))
    options = ("--target", "y", "--range", 0, 10, "--model", "linear", "--out", tmp_path)
    assert cli("fit", tmp_path / "train.tsv", *options, "--assume", "drift").code == 0
    (tmp_path / "new.tsv").write_text("x\tday\n2.500\t12/11/2020\n")
    assert float(cli("predict", tmp_path, tmp_path / "new.tsv").out.split()[1]) == pytest.approx(
        2.5, abs=0.1
    )


def test_codes_that_are_one_number_are_not_merged(cli, tmp_path):
    (tmp_path / "t.csv").write_text("x,version\n" + "1,3.1\n2,3.10\n3,3.2\n" * 9)
    for command in (["fit", "--classify"], ["certify", "--prediction", "x", "--loss", "zero-one"]):
        assert "'3.1' and '3.10'" in cli(*command, tmp_path / "t.csv", "--target", "version").err


def test_a_row_number_does_not_hide_copies(cli, tmp_path):
    rows = np.repeat(np.random.default_rng(0).random((40, 3)), 4, axis=0).tolist()
    lines = [f"{number},{a},{b},{y}" for number, (a, b, y) in enumerate(rows)]
    (tmp_path / "t.csv").write_text("\n".join([",a,b,y", *lines]))
    result = cli("fit", tmp_path / "t.csv", "--target", "y", "--range", 0, 1, "--model", "ball")
    assert "120 of the 160 rows are copies" in result.err


@pytest.mark.parametrize("form", ["${:.2f}", "{:.2f}%", "({:.2f})", "1,{:06.2f}"])
def test_a_word_in_a_counted_row_does_not_change_the_model(cli, tmp_path, form):
    values = np.random.default_rng(0).uniform(0, 100, 200)
    cells = [form.format(value) for value in values]
    counted = shuffle_rows(200, None, generator(0)).rows()[-1]
    predictions = []
    for name, cell in (("plain", cells[counted]), ("worded", "unknown")):
        cells[counted] = cell
        rows = [f"{x}\t{value > 50}" for x, value in zip(cells, values, strict=True)]
        (file := tmp_path / f"{name}.tsv").write_text("\n".join(["x\ty", *rows]))
        assert (
            cli(
                "fit", file, "--target", "y", "--classify", "--seed", 0, "--out", tmp_path / name
            ).code
            == 0
        )
        predictions.append(cli("predict", tmp_path / name, tmp_path / "plain.tsv").out.split())
    assert predictions[0] == predictions[1]
    assert set(predictions[0]) == {"prediction", "True", "False"}


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (lambda k: "-" if k % 3 else f"{k}", "pos"),
        (lambda k: f"{k % 12 + 1}/{k % 11 + 13}/2024", "soon"),
        (lambda k: f"{k}.{k:03}", "2,5"),
    ],
)
def test_no_counted_cell_changes_the_model_and_predict_gives_what_was_scored(
    cli, tmp_path, usual, odd
):
    rng = np.random.default_rng(0)
    codes, counted = rng.integers(1, 99, 120), shuffle_rows(120, None, generator(0)).rows(60)
    cells, labels = np.array([usual(k) for k in codes], dtype=object), codes > 50
    models = []
    for name in ("plain", "odd"):
        rows = [f"{cell}\t{label}" for cell, label in zip(cells, labels, strict=True)]
        (file := tmp_path / f"{name}.tsv").write_text("\n".join(["x\ty", *rows]))
        options = ("--classify", "--seed", 0, "--json", "--out", tmp_path / name)
        record = json.loads(cli("fit", file, "--target", "y", *options).out)
        models.append(record["provenance"]["model_sha256"])
        cells[counted[:20]] = odd
    assert models[0] == models[1]
    predicted = np.array(cli("predict", tmp_path / name, file).out.split()[1:]) == "True"
    assert np.mean((predicted != labels)[counted]) == pytest.approx(record["empirical"])


def test_another_notation_is_read_as_in_training_with_a_warning_or_as_stated(cli, tmp_path):
    rows = [f"{k}.25\t{k}" for k in np.random.default_rng(0).integers(10, size=150)]
    (tmp_path / "train.tsv").write_text("\n".join(["x\ty", *rows]))
    options = ("--target", "y", "--range", 0, 10, "--model", "linear", "--out", tmp_path)
    assert cli("fit", tmp_path / "train.tsv", *options).code == 0
    (new := tmp_path / "new.tsv").write_text("x\tz\n2,250\t1\n3,25\t1\n")
    result, stated = (cli("predict", tmp_path, new, *flag) for flag in ((), ("--decimal", ",")))
    assert "pass --decimal ," in result.err
    assert float(result.out.split()[1]) > 8
    assert list(map(float, stated.out.split()[1:])) == pytest.approx([2, 3], abs=0.2)
    assert "Warning" not in stated.err
