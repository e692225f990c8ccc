import gzip
import io
import json

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
Y = RNG.uniform(0, 10, 300)
GOOD, BAD = (np.clip(Y + RNG.normal(0, spread, 300), 0, 10) for spread in (0.5, 2))
CHANCE = RNG.random(300)
OUTCOME = 1 * (RNG.random(300) < CHANCE)
REGRESSION = ("--target", "y", "--prediction", "good", "--range", 0, 10)
UNIT = ("--range", 0, 1)


@pytest.fixture
def table(tmp_path):
    columns = {"y": Y, "good": GOOD, "bad": BAD, "outcome": OUTCOME, "chance": CHANCE}
    frame = pl.DataFrame({**columns, "guess": 1 * (CHANCE > 0.5), "site": np.arange(300) % 30})
    frame.write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


@pytest.fixture
def run(cli):
    def call(*arguments):
        result = cli(*arguments, "--json")
        assert result.code == 0, result.err
        return pb.Certificate.from_json(result.out)

    return call


def write(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("options", "losses", "worst"),
    [
        ([*REGRESSION, "--loss", "absolute"], np.abs(Y - GOOD), 10),
        ([*REGRESSION, "--loss", "squared"], (Y - GOOD) ** 2, 100),
        (
            [*REGRESSION, "--loss", "pinball", "--quantile", 0.9],
            np.where(Y > GOOD, 0.9, -0.1) * (Y - GOOD),
            9,
        ),
        (
            ["--target", "outcome", "--prediction", "guess", "--loss", "zero-one"],
            (CHANCE > 0.5) != OUTCOME,
            1,
        ),
        (["--target", "outcome", "--prediction", 5, "--loss", "brier"], (OUTCOME - CHANCE) ** 2, 1),
        (
            ["--target", "outcome", "--prediction", "chance", "--loss", "log", "--floor", 0.25],
            -np.log(np.maximum(np.where(OUTCOME, CHANCE, 1 - CHANCE), 0.25)),
            np.log(4),
        ),
    ],
)
def test_each_loss(run, table, options, losses, worst):
    found, expected = run("certify", table, *options), pb.certify(losses, loss_range=(0, worst))
    assert found.bound == pytest.approx(expected.bound)
    assert found.empirical == pytest.approx(losses.mean())
    assert found.baseline > found.empirical
    assert not found.warnings
    assert ("RMSE at most" in found.claim) == ("squared" in options)
    assert ("clipped" in found.claim) == ("log" in options)


def test_best_of_many_and_groups(run, table):
    options = (
        "--target",
        "Y ",
        "--prediction",
        "bad",
        "--prediction",
        "good",
        "--loss",
        "absolute",
    )
    found = run("certify", table, *options, "--range", 0, 10, "--groups", "site")
    errors = np.abs(Y[:, None] - np.column_stack([BAD, GOOD]))
    assert found.bound == pb.certify(errors, loss_range=(0, 10), groups=np.arange(300) % 30).bound
    assert found.n == 30
    assert "'good', picked from 2" in found.claim


@pytest.mark.parametrize(
    ("kind", "require", "code"),
    [
        ("--loss-column", 0.9, 0),
        ("--loss-column", 0.4, 1),
        ("--score-column", 0.4, 0),
        ("--score-column", 0.9, 1),
    ],
)
def test_the_gate(cli, table, kind, require, code):
    result = cli("certify", table, kind, "chance", *UNIT, "--require", require, "--json")
    assert result.code == code
    assert json.loads(result.out)["n"] == 300
    assert ("NOT met" in result.err) == bool(code)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--loss-column", "chance"], "observed range of 'chance' is 0.00"),
        (["--loss-column", "chanse", *UNIT], "'chance'"),
        (["--loss-column", "y", *UNIT], "line 2, column 'y'"),
        (["--loss-column", "chance", "--range", 1, 0], "low < high"),
        (["--loss-column", "chance", *UNIT, "--delta", 95], "delta must be"),
        (["--loss-column", "chance", *UNIT, "--require", "nan"], "--require takes a finite number"),
        (["--loss-column", "chance", *UNIT, "--missing", "skip"], "Unknown missing"),
        (["--loss-column", "chance", *UNIT, "--loss", "brier"], "--loss goes with"),
        (["--loss-column", "chance", "--score-column", "y", *UNIT], "exactly one way"),
        (["--target", "y", "--prediction", "y", "--loss", "absolute"], "named twice"),
        (["--target", "y", "--prediction", "chance", "--loss", "brier"], "target of 0 or 1"),
        (REGRESSION, "go together"),
        ([], "The columns are"),
        (["--bogus"], "No such option"),
    ],
)
def test_bad_input_is_status_2(cli, table, options, message):
    result = cli("certify", table, *options)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


def test_a_prediction_outside_the_range_is_refused_or_clipped(cli, run, tmp_path):
    path = write(tmp_path / "t.csv", "y,good\n1,2\n9,14\n")
    assert "line 3, column 'good'" in cli("certify", path, *REGRESSION, "--loss", "absolute").err
    found = run("certify", path, *REGRESSION, "--loss", "absolute", "--clip")
    assert (found.empirical, found.scope.clipped) == (pytest.approx(1), 0.5)


@pytest.mark.parametrize("loss", ["absolute", "zero-one"])
def test_a_missing_target(cli, run, tmp_path, loss):
    arguments = (
        "certify",
        write(tmp_path / "t.csv", "y,good\n1,1\nNA,2\n"),
        *REGRESSION,
        "--loss",
        loss,
    )
    assert "line 3, column 'y': the value is missing" in cli(*arguments).err
    charged = run(*arguments, "--missing", "worst")
    assert charged.empirical == charged.scope.range[1] / 2
    assert run(*arguments, "--missing", "drop").n == 1


def test_an_empty_line_in_one_column_is_a_missing_loss(cli, tmp_path):
    result = cli("certify", write(tmp_path / "t.txt", "loss\n0\n\n1\n"), "--loss-column", 1, *UNIT)
    assert "line 3, column 'loss': the value is missing" in result.err


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"0\n" * 50))))
    assert run("certify", "-", "--loss-column", 1, *UNIT).bound == pytest.approx(0.058155079117)


def test_many_files_and_formats_give_one_certificate(cli, run, table, tmp_path):
    frame, options = pl.read_csv(table), ("--loss-column", "chance", "--groups", "site", *UNIT)
    frame[:100].write_parquet(tmp_path / "part-1.parquet")
    frame[100:].select(reversed(frame.columns)).write_csv(tmp_path / "part-2.csv")
    found = run("certify", tmp_path / "part-*", *options, "--out", tmp_path / "out")
    assert found.bound == run("certify", table, *options).bound
    assert [file.name for file in found.provenance.data] == ["part-1.parquet", "part-2.csv"]
    assert cli("verify", tmp_path / "out", "--data", tmp_path / "part-*").code == 0
    assert cli("verify", tmp_path / "out", "--data", tmp_path / "part-2.csv").code == 1
    (tmp_path / "part-3.csv").write_bytes((tmp_path / "part-2.csv").read_bytes())
    assert "are identical" in cli("certify", tmp_path / "part-*", *options[:2], *UNIT).err


def test_a_sign_is_refused_or_else_reaches_the_user_as_a_warning(cli, run, tmp_path):
    pl.DataFrame({"patient_id": np.arange(300) % 60, "loss": np.tile(CHANCE[:60], 5)}).write_csv(
        tmp_path / "t.csv"
    )
    arguments = ("certify", tmp_path / "t.csv", "--loss-column", "loss", *UNIT)
    assert "share an id in 'patient_id'" in cli(*arguments).err
    assumed = (*arguments, "--assume", "repeating-id")
    assert "not separate evidence" in cli(*assumed).out
    assert "Warning: " in cli(*assumed, "--json").err
    assert not run(*arguments, "--groups", "patient_id").warnings


def test_compare_columns_and_files(cli, run, table, tmp_path):
    options = (*REGRESSION, "--loss", "absolute")
    expected = pb.compare(np.abs(Y - GOOD), np.abs(Y - BAD), loss_range=(0, 10)).bound
    assert run("compare", table, *options, "--prediction", "bad").bound == expected
    assert "is certified to be better" in cli("compare", table, *options, "--prediction", "bad").out
    pl.DataFrame({"y": Y, "good": BAD}).write_csv(tmp_path / "old.csv")
    assert run("compare", table, tmp_path / "old.csv", *options).bound == expected
    assert cli("compare", tmp_path / "old.csv", table, *options, "--require", 0).code == 1
    pl.DataFrame({"y": Y, "good": BAD}).reverse().write_csv(tmp_path / "old.csv")
    assert "same order" in cli("compare", table, tmp_path / "old.csv", *options).err
    assert "needs two models" in cli("compare", table, *options).err


def test_an_unusable_out_is_refused_and_nothing_is_left(cli, table, tmp_path):
    assert cli("certify", table, "--loss-column", "chance", *UNIT, "--out", table).code == 2
    (tmp_path / "out" / "certificate.json").mkdir(parents=True)
    assert cli("certify", table, "--loss-column", 5, *UNIT, "--out", tmp_path / "out").code == 2
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["certificate.json"]


def test_names_cannot_steer_the_terminal(cli, tmp_path):
    path = write(tmp_path / "t.csv", "a\x1b[2J[red],b\n0,2\n")
    for column in (1, 2, "c"):
        result = cli("certify", path, "--loss-column", column, *UNIT)
        assert "\x1b" not in result.out + result.err


def test_rows_of_empty_cells_are_spacers_or_failures(run, tmp_path):
    path, options = tmp_path / "t.csv", ("--loss-column", "a", *UNIT)
    write(path, "a,b\n" + "0,0\n" * 5 + ",\n" + "0,0\n" * 5 + "\n,\n")
    spaced = run("certify", path, *options)
    assert (spaced.n, len(spaced.warnings)) == (10, 0)
    assert run("certify", path, *options, "--missing", "worst").scope.charged == 1


def test_percentages_must_agree_with_the_range(cli, run, tmp_path):
    arguments = ("certify", write(tmp_path / "t.csv", "loss\n10%\n30%\n0\n"), "--loss-column", 1)
    assert run(*arguments, *UNIT).empirical == pytest.approx(0.4 / 3)
    assert "--range 0 1" in cli(*arguments, "--range", 0, 100).err
    write(tmp_path / "t.csv", "loss\n10%\n3\n")
    assert "line 3" in cli(*arguments, "--range", 0, 5).err


def test_ids_and_tasks_are_seen_across_files(cli, run, tmp_path):
    for seed in range(3):
        columns = {
            "patient_id": np.arange(100),
            "loss": CHANCE[:100] / (9 + seed) * 9,
            "task": f"task {seed}",
        }
        pl.DataFrame(columns).write_csv(tmp_path / f"seed{seed}.csv")
    arguments = ("certify", tmp_path / "seed*.csv", "--loss-column", "loss", *UNIT)
    assert "only 100 ids" in cli(*arguments).err
    assert "not tasks" in run(*arguments, "--assume", "repeating-id").claim


@pytest.mark.parametrize("command", ["certify", "compare"])
def test_verify_finds_a_claim_about_another_column(cli, table, tmp_path, command):
    options = (*REGRESSION, "--prediction", "bad", "--loss", "absolute", "--out", tmp_path)
    assert cli(command, table, *options).code == 0
    path = tmp_path / "certificate.json"
    path.write_text(path.read_text().replace("'good'", "'bad'"))
    assert "another claim" in cli("verify", path, "--data", table).out


def test_verify_finds_a_warning_that_was_removed(cli, tmp_path):
    data = write(tmp_path / "t.csv", "loss,model\n" + "0,a\n" * 50 + "1,b\n" * 50)
    options = ("--loss-column", 1, *UNIT, "--assume", "several-models", "--out", tmp_path)
    assert cli("certify", data, *options).code == 0
    path = tmp_path / "certificate.json"
    stored = json.loads(path.read_text())
    write(path, json.dumps({**stored, "warnings": []}))
    assert "lacks a warning" in cli("verify", path, "--data", data).out
    write(path, json.dumps({**stored, "assumptions": {}}))
    assert "lacks an assumption" in cli("verify", path).out
