"""Tables as people bring them, from the file to the certificate."""

import decimal
import json
import re
import zipfile
from datetime import timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from pacbayes import Certificate
from pacbayes._read import limits

SCORE = ("--score-column", "score", "--range", 0, 1)
CLASSES = ("--target", "truth", "--prediction", "guess", "--loss", "zero-one")
SCORES = [int(i % 5 != 2) for i in range(40)]
ROWS = "case,score\n" + "".join(f"q{i},{score}\n" for i, score in enumerate(SCORES))
FORMATS = Path(__file__).parents[1] / "formats"
BOUND = pytest.approx(0.667972, abs=2e-6)  # Of 32 right in 40.


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def save(tmp_path):
    def write(text, name="rows.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return name

    return write


@pytest.fixture
def certified(cli, tmp_path):
    """The certificate, which must also verify against its data, and all that was printed."""
    folders = (f"result-{number}" for number in range(99))

    def run(file, *flags):
        result = cli("certify", file, *flags, "--out", out := next(folders))
        assert result.code == 0, result.err
        assert cli("verify", out, "--data", file).code == 0
        text = (tmp_path / out / "certificate.json").read_text(encoding="utf-8")
        return Certificate.from_json(text), " ".join((result.out + result.err).split())

    return run


def refusal(result):
    assert result.code == 2
    return " ".join(result.err.split())


def test_an_average_does_not_pass_a_gate(cli, certified, save):
    file = save(ROWS + "Average,0.8\n")
    certificate, printed = certified(file, *SCORE)
    assert (certificate.n, certificate.bound) == (40, BOUND)
    assert "Rows skipped as totals, averages or the like: 1." in printed
    assert cli("certify", file, *SCORE, "--require", 0.67).code == 1


def test_a_block_of_statistics(certified):
    frame = pd.DataFrame({"score": np.random.default_rng(0).random(20).round(2)})
    pd.concat([frame, frame.describe().loc[["mean", "std", "25%", "50%", "75%"]]]).to_csv("a.csv")
    assert certified("a.csv", *SCORE)[0].n == 20


def test_a_failed_case_named_total_counts(certified, save):
    passes = "case,score\n" + "".join(f"q{i},1\n" for i in range(20))
    certificate, _ = certified(save(passes + "total,0\n"), *SCORE)
    assert (certificate.n, certificate.empirical) == (21, pytest.approx(20 / 21))


def test_a_flag_settles_a_doubt_for_verify_too(cli, certified, save):
    file = save(ROWS + "min,0\n")
    assert "line 42 ('min')" in refusal(cli("certify", file, *SCORE))
    assert certified(file, *SCORE, "--keep-summaries")[0].n == 41
    assert certified(file, *SCORE, "--skip-summaries")[0].n == 40


def test_an_old_certificate_verifies_though_a_row_is_now_in_doubt(cli):
    folder = FORMATS / "tables-v1"
    result = cli("verify", folder, "--data", folder / "total.csv")
    assert result.code == 0
    assert "line 32 ('Total')" in " ".join(result.out.split())


def test_summaries_of_a_streamed_file(certified, save, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 2000)
    monkeypatch.setattr(limits, "CHUNKS_PER_PARTITION", 2)
    header, body = ROWS.split("\n", 1)
    text = f"{header}\nOverall,0.8\n" + f"{body}Subtotal,32\n{header}\n" * 50
    certificate, _ = certified(save(text), *SCORE, "--assume", "repeating-id")
    assert (certificate.n, certificate.empirical) == (2000, pytest.approx(0.8))


@pytest.mark.parametrize("kind", ["parquet", "ndjson", "csv"])
def test_the_class_na(cli, certified, kind):
    truth = np.random.default_rng(0).choice(["NA", "EU", "AS"], 60).tolist()
    guess = ["EU" if label == "NA" else "NA" for label in truth[:6]] + truth[6:]
    getattr(pl.DataFrame({"truth": truth, "guess": guess}), f"write_{kind}")("rows")
    label, missing = (["--na-is-label"], []) if kind == "csv" else ([], ["--na-is-missing"])
    assert certified("rows", *CLASSES, *label)[0].bound == pytest.approx(0.187857, abs=2e-6)
    assert "--na-is-label" in refusal(cli("certify", "rows", *CLASSES, *missing))


def test_nan_in_json_is_no_class(cli, save):
    rows = [{"truth": "a", "guess": "a"}, {"truth": float("nan"), "guess": float("nan")}]
    assert "missing" in refusal(cli("certify", save(json.dumps(rows)), *CLASSES))


@pytest.mark.parametrize("words", ["no yes", "FAIL PASS", "N Y", "F T"])
def test_scores_in_words(certified, save, words):
    rows = "".join(f"q{i},{words.split()[score]}\n" for i, score in enumerate(SCORES))
    certificate, printed = certified(save("case,score\n" + rows), *SCORE)
    assert certificate.bound == BOUND
    assert "read as 1" in printed


def test_a_released_model_takes_no_words_for_numbers(cli):
    rows = pl.read_csv(FORMATS / "models-v1" / "rows.csv")
    rows.with_columns(pl.lit("F").alias(rows.select(pl.col(pl.Float64)).columns[0])).write_csv("a")
    assert "not a number" in refusal(cli("predict", FORMATS / "models-v1" / "linear", "a"))


def test_a_pass_is_no_loss(cli, save):
    file = save("case,result\nq1,pass\nq2,fail\n")
    assert "--score-column" in refusal(cli("certify", file, "--loss-column", 2, "--range", 0, 1))


def test_a_limit_in_single_precision(certified):
    pl.DataFrame({"loss": [0.1, 0.05, 0.0]}).cast(pl.Float32).write_parquet("rows.parquet")
    assert certified("rows.parquet", "--loss-column", "loss", "--range", 0, 0.1)[0].n == 3


def test_two_files_are_paired_without_their_summaries(cli, save):
    files = save(ROWS + "Average,0.8\n", "a.csv"), save(ROWS + "Total,32\n", "b.csv")
    assert Certificate.from_json(cli("compare", *files, *SCORE, "--json").out).n == 40


def test_fit_and_predict_read_a_data_set(cli):
    frame = pd.DataFrame({"x": range(60), "site": list("ab") * 30, "y": [0.25, 0.75] * 30})
    frame.to_parquet("set", partition_cols=["site"])
    fit = ("fit", "set", "--target", "y", "--range", 0, 1, "--model", "linear", "--out", "model")
    assert cli(*fit).code == cli("verify", "model", "--data", "set").code == 0
    assert len(cli("predict", "model", "set").out.split()) == 61


def test_a_parquet_data_set(certified, save):
    frame = pl.DataFrame({"site": [f"a/{i // 2}" for i in range(40)], "score": SCORES})
    pq.write_to_dataset(frame.to_arrow(), "set", partition_cols=["site"])
    frame.clear().write_parquet("set/empty.parquet")
    save("", "set/_SUCCESS")
    save("{}", "set/about.json")
    certificate, printed = certified("set", *SCORE)
    assert certificate.bound == BOUND
    assert "have no rows: 1" in printed
    assert "about.json" not in printed
    assert certified("set", *SCORE, "--groups", "site")[0].n == 20


@pytest.mark.parametrize(
    ("other", "cause"), [("b.jsonl", "several kinds"), ("_delta_log/0.json", "Delta")]
)
def test_a_folder_that_may_hold_rows_twice(cli, save, other, cause):
    save(ROWS, "set/a.csv")
    save('{"score": 1}', f"set/{other}")
    assert cause in refusal(cli("certify", "set", *SCORE))


def test_unused_columns_of_any_type(certified):
    zone = timezone(timedelta(hours=5, minutes=30))
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2020-01", periods=40, freq="M"),
            "bin": pd.interval_range(0, 40),
            "at": pd.date_range("2020", periods=40, tz=zone),
            "score": SCORES,
        }
    )
    wide = pa.array([decimal.Decimal(10**45 + i) for i in range(40)], pa.decimal256(50, 2))
    pq.write_table(pa.table(frame).append_column("wide", wide), "rows.parquet")
    assert certified("rows.parquet", *SCORE)[0].bound == BOUND


@pytest.mark.parametrize("stored", [b"", b"<v></v>", b"<v />", b"<v>0</v>"])
def test_a_formula_that_was_never_computed_is_missing(cli, certified, stored):
    with xlsxwriter.Workbook("written.xlsx") as book:
        book.add_worksheet().write_column("A1", ["score", *SCORES[:-1], "=1-0"])
    with zipfile.ZipFile("written.xlsx") as old, zipfile.ZipFile("rows.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</f><v>0</v>", b"</f>" + stored))
    assert re.search("row 41.*missing", refusal(cli("certify", "rows.xlsx", *SCORE)))
    assert certified("rows.xlsx", *SCORE, "--missing", "worst")[0].n == 40


def test_options_that_do_not_apply(cli, certified, save):
    assert "--where" in refusal(cli("certify", save(ROWS), *SCORE, "--filter", "sex==F"))
    assert "--sheet does not apply" in certified("rows.csv", *SCORE, "--sheet", "2")[1]
    pl.read_csv("rows.csv").write_parquet("rows.parquet")
    assert "--skip-rows" in refusal(cli("certify", "rows.parquet", *SCORE, "--skip-rows", 3))
    assert "--no-header does not apply" in certified("rows.parquet", *SCORE, "--no-header")[1]


def test_a_header_in_lists_does_not_count(certified, save):
    file = save(json.dumps([["truth", "guess"], *[["a", "a"], ["b", "b"]] * 5]))
    assert certified(file, *CLASSES, "--header")[0].n == 10


def test_a_crashed_row_is_no_summary_because_one_cell_fits(save, certified):
    """Its 2 is unlike the other rows' 0 and 1, and is also the number of rows above it."""
    passed, crashed = "fine,1,0,7\nfine,1,1,5\n", ",0,2,3\n,0,2,4\n"
    text = "output,score,failure,ms\n" + (passed + crashed) * 2 + passed * 6
    found, _ = certified(save(text), *SCORE)
    assert (found.n, found.empirical) == (20, pytest.approx(0.8))


def test_rows_of_data_with_gaps_and_odd_cells_never_vanish(cli, save):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n = int(rng.integers(12, 40))
        failed = rng.random(n) < 0.2
        columns = {
            "output": np.where(failed & (rng.random(n) < 0.8), "", "text"),
            "score": np.where(failed, rng.choice([0, 0.5], n), 1),
            "code": np.where(failed, rng.choice([2, 3, 12]), rng.integers(0, 2, n)),
            "ms": rng.integers(1, 15, n),
        }
        result = cli("certify", save(pl.DataFrame(columns).write_csv()), *SCORE, "--json")
        assert result.code == 2 or json.loads(result.out)["n"] == n


def test_empty_cells_at_the_end_are_skipped_unless_kept(certified):
    Path("rows.csv").write_text(ROWS + ",\n" * 10)
    skipped, charged = (
        certified("rows.csv", *SCORE, "--missing", "worst", *more)[0]
        for more in ((), ("--keep-summaries",))
    )
    assert (skipped.n, skipped.warnings) == (40, ())
    assert (charged.n, charged.scope.charged) == (50, 10)
