"""`pacbayes predict`: the covered predictor's output, for rows in any usual layout."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from pacbayes._cli.main import run
from pacbayes._learn.table.predict import as_csv


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    code = rng.choice(["007", "7", "x1"], size=120)
    size = rng.uniform(size=120).round(3)
    day = [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(300, size=120)]
    price = 20 * (code == "007") + 10 * size + rng.uniform(size=120)
    columns = {"Size": np.where(size < 0.1, np.nan, size), "price": price, "code": code, "day": day}
    return pl.DataFrame({**columns, "memo": "checked"})


def fitted(folder, table, *options, header=True):
    table.write_csv(folder / "rows.csv", include_header=header)
    assert (
        run(["fit", str(folder / "rows.csv"), "--out", str(folder), "--seed", "0", *options]) == 0
    )
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory, table):
    options = ("--target", "price", "--range", "0", "40", "--drop", "memo")
    return fitted(tmp_path_factory.mktemp("model"), table, *options)


@pytest.fixture
def predict(cli, tmp_path):
    def call(model, table, *options, header=True):
        table.write_csv(tmp_path / "new.csv", include_header=header)
        return cli("predict", model, tmp_path / "new.csv", *options)

    return call


def test_each_row_gets_a_prediction_in_order(predict, model, table):
    header, *values = predict(model, table).out.split()
    assert header == "prediction"
    assert np.abs(np.array(values, dtype=float) - table["price"].to_numpy()).mean() < 1


def test_a_row_of_empty_cells_keeps_its_line_wherever_it_stands(predict, model, table):
    gap = table.clear(1)
    lines = predict(model, pl.concat([gap, table[:1], gap, table[1:2], gap])).out.split()[1:]
    assert lines[1::2] == predict(model, table[:2]).out.split()[1:]
    assert lines[::2] == lines[:1] * 3


def test_an_empty_edge_of_a_file_without_names_is_warned_of(predict, model, table):
    result = predict(model, table.with_columns(Size=None), "--no-header", header=False)
    assert "matched wrongly" in result.err


def test_the_layout_of_the_columns_does_not_matter(predict, model, table):
    expected = predict(model, table).out
    shuffled = table.select("day", extra=1, CODE="code", size="Size")
    assert predict(model, shuffled).out == expected
    for absent in ([], ["price"], ["price", "memo"]):
        assert predict(model, table.drop(absent), "--no-header", header=False).out == expected


def test_columns_keep_their_types_whatever_the_new_rows_hold(predict, model, table):
    numeric = (table["code"] != "x1").to_numpy()
    expected = np.array(predict(model, table).out.split()[1:])[numeric]
    assert predict(model, table.filter(numeric)).out.split()[1:] == expected.tolist()
    strange = table[:2].with_columns(Size=None, code=pl.lit("unseen"), day=None)
    assert all(0 <= float(value) <= 40 for value in predict(model, strange).out.split()[1:3])


@pytest.mark.parametrize(
    ("change", "header", "cause"),
    [
        (lambda table: table.drop("code"), True, "needs: 'code'"),
        (lambda table: table.select("Size", "price"), False, "by position"),
    ],
)
def test_rows_that_do_not_suit_are_refused(predict, model, table, change, header, cause):
    result = predict(model, change(table), header=header)
    assert (result.code, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        (pl.col("code").str.to_uppercase(), "such as 'X1'. Training saw 'x1'"),
        (pl.lit("big").alias("Size"), "'Size' has unseen values in 120 of 120 rows (100%)"),
        (pl.lit("soon").alias("day"), "Training saw dates"),
        (pl.lit(None).alias("Size"), "'Size' is empty in 120 of 120 rows (100%)"),
        (pl.lit(None).alias("code"), "'code' is empty"),
    ],
)
def test_values_unlike_the_training_rows_are_warned_of(predict, model, table, change, warning):
    assert "Warning" not in predict(model, table).err
    result = predict(model, table.with_columns(change))
    assert (result.code, len(result.out.split()), result.err.count("Warning")) == (0, 121, 1)
    assert warning in result.err


def test_ids_are_kept_as_written_and_probabilities_are_not_covered(predict, model, table, tmp_path):
    rows = table.select("code", label=pl.col("code").replace({"x1": "=no", "7": "b", "007": "b"}))
    classifier = fitted(tmp_path, rows, "--target", "label", "--classify")
    new = pl.DataFrame({"id": ["0012", "=A1", None], "code": ["x1", "7", "007"]})
    result = predict(classifier, new, "--keep", "ID", "--probabilities")
    assert result.out.splitlines() == [
        "id,prediction,probability_=no,probability_b",
        "0012,'=no,1.0,0.0",
        "'=A1,b,0.0,1.0",
        ",b,0.0,1.0",
    ]
    assert "says nothing of the probabilities" in result.err
    assert "predicts a number" in predict(model, table, "--probabilities").err
    assert predict(classifier, new.rename({"id": "prediction"}), "--keep", "prediction").code == 2


def test_a_redirect_under_a_code_page_gets_the_labels_and_no_heavy_library_loads(table, tmp_path):
    rows = table.select("code", label=pl.col("code").replace({"x1": "猫", "7": "犬", "007": "犬"}))
    folder = fitted(tmp_path, rows, "--target", "label", "--classify")
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "pacbayes",
        "predict",
        folder,
        folder / "rows.csv",
    ]
    result = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert result.stdout.decode().split()[1:] == rows["label"].to_list()
    loaded = {line.rpartition(b"|")[2].strip() for line in result.stderr.splitlines()}
    assert b"polars" in loaded
    assert not loaded & {b"sklearn", b"skops", b"torch", b"dask", b"matplotlib"}


def test_many_rows_come_back_in_order(predict, model, table, monkeypatch):
    expected = predict(model, table).out
    monkeypatch.setattr("pacbayes._learn.table.predict._MOST_ROWS", 25)
    twice = predict(model, pl.concat([table, table[::-1]])).out.split()[1:]
    assert twice == expected.split()[1:] + expected.split()[:0:-1]


def test_classes_from_a_file_without_names(predict, table, tmp_path):
    rows = table.select(label=pl.col("code").replace({"x1": "=1+1", "7": "-1"}), code="code")
    model = fitted(tmp_path, rows, "--target", "1", "--classify", "--no-header", header=False)
    expected = rows["label"].replace({"=1+1": "'=1+1"}).to_list()
    assert predict(model, rows.drop("label"), header=False).out.split()[1:] == expected


def test_the_names_of_a_model_settle_whether_a_file_of_words_has_a_header(predict, table, tmp_path):
    rows = table.select(label=pl.col("code").replace({"007": "True", "7": "False", "x1": "c"}))
    rows = rows.with_columns(word=pl.col("label") + "word")
    model = fitted(tmp_path, rows, "--target", "label", "--classify", "--header")
    assert predict(model, rows[:2]).out.split()[1:] == rows["label"][:2].to_list()


def test_labels_cannot_run_in_a_spreadsheet_or_steer_a_terminal():
    labels = pl.Series("p", ["@a", "-2+3", "+x", "-1.5", "+", "<=50K", "a,b", "\x1b[2J"])
    expected = ["p", "'@a", "'-2+3", "'+x", "-1.5", "+", "<=50K", '"a,b"', "\\x1b[2J"]
    assert as_csv(labels.to_frame()).split() == expected


def test_out_writes_a_file_but_never_over_an_input(predict, model, table, tmp_path):
    assert predict(model, table, "--out", tmp_path / "out.csv").out == ""
    assert (tmp_path / "out.csv").read_text() == predict(model, table).out
    for path in (tmp_path, tmp_path / "new.csv", model / "model.skops"):
        assert predict(model, table, "--out", path).code == 2


def test_a_foreign_damaged_or_absent_model_is_refused(predict, model, table, tmp_path):
    def refusal():
        result = predict(copy, table)
        assert (result.code, result.out) == (2, "")
        return result.err

    def record(digest):
        certificate = json.loads((copy / "certificate.json").read_text())
        certificate["provenance"]["model_sha256"] = digest
        (copy / "certificate.json").write_text(json.dumps(certificate))

    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / "model.skops").write_bytes(b"other")
    assert "does not belong to the certificate" in refusal()
    record(hashlib.sha256(b"other").hexdigest())
    assert "damaged" in refusal()
    (copy / "model.skops").unlink()
    assert "Cannot read" in refusal()
    record(None)
    assert "names no model" in refusal()
