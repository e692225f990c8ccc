"""The exit status 1 is only ever a verdict, and no option or field passes unseen."""

import errno
import json
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

UNIT = ("--range", 0, 1)
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "y": (Y := RNG.integers(0, 2, 400)),
        "guess": np.where(RNG.random(400) < 0.1, 1 - Y, Y),
        "loss": RNG.random(400) / 5,
        "other": RNG.random(400),
        "sex": RNG.choice(["F", "M"], 400),
        "age": RNG.integers(18, 90, 400),
    }
)
TWO_MODELS = FRAME.select("y", "guess", "loss", model="sex", id=pl.int_range(pl.len()).over("sex"))
ASSUME = ("--assume", "several-models")
CLASSES = ("--target", "y", "--prediction", "guess", "--loss", "zero-one")
LOSS = ("--loss-column", "loss", *UNIT)


@pytest.fixture
def table(tmp_path):
    FRAME.write_csv(tmp_path / "t.csv")
    return tmp_path / "t.csv"


@pytest.fixture
def run(cli):
    def call(*arguments):
        result = cli(*arguments, "--json")
        assert result.code == 0, result.err
        return pb.Certificate.from_json(result.out)

    return call


def test_every_requirement_must_hold_and_is_recorded(cli, table, tmp_path):
    for limits in [(0.01, 0.99), (0.99, 0.01)]:
        gate = [word for limit in limits for word in ("--require", limit)]
        assert cli("certify", table, *LOSS, *gate, "--out", tmp_path).code == 1
    stored = json.loads((path := tmp_path / "certificate.json").read_text())
    assert [one["status"] for one in stored["requirements"]] == ["met", "not met"]
    assert stored["passed"] is False
    assert pb.verify(path).ok
    path.write_text(json.dumps({**stored, "passed": True}))
    assert not pb.verify(path).ok


@pytest.mark.parametrize(
    "twice",
    [["--loss", "brier"], ["--delta=0.5", "--delta", 0.01], ["--header", "--no-header"]],
)
def test_an_option_with_two_values_is_refused(cli, table, twice):
    result = cli("certify", table, *CLASSES, *twice)
    assert (result.code, "cannot both hold" in result.err) == (2, True)
    assert cli("certify", table, *CLASSES, "--loss", "zero-one").code == 0


def test_strict_fails_on_a_warning(cli, table, tmp_path):
    assert cli("certify", table, *LOSS, "--require", 0.5, "--strict").code == 0
    TWO_MODELS.write_csv(table)
    command = ("certify", table, *LOSS, *ASSUME)
    assert cli(*command, "--require", 0.5).code == 0
    assert cli(*command, "--require", 0.5, "--strict", "--out", tmp_path).code == 1
    assert cli(*command, "--strict").code == 1
    assert cli("verify", tmp_path, "--data", table).code == 0


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space"), RuntimeError("a library's"), EOFError()]
)
def test_a_failure_is_no_verdict(cli, table, tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(os, "fsync", fail)
    assert cli("certify", table, *LOSS, "--require", 0.5, "--out", tmp_path / "out").code == 3


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")  # noqa: PTH110
def test_full_or_closed_streams_are_no_verdict(table):
    command = [sys.executable, "-m", "pacbayes", "certify", table, *map(str, LOSS), "--require=0.5"]
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(command, stdout=writer, stderr=writer, check=False).returncode == 0
    os.close(writer)
    with open("/dev/full", "w") as full:  # noqa: PTH123
        assert subprocess.run(command, stdout=full, stderr=full, check=False).returncode == 3


def test_a_stop_during_the_swap_leaves_one_whole_result(tmp_path):
    script = (
        "import os, pathlib, sys; from pacbayes._files import write_files\n"
        "move = pathlib.Path.replace\n"
        "pathlib.Path.replace = lambda *paths: (move(*paths), os.kill(os.getpid(), 15))\n"
        "write_files(pathlib.Path(sys.argv[1]), {'model': 'new', 'certificate': 'new'})"
    )
    for name in ("model", "certificate"):
        (tmp_path / name).write_text("old")
    stopped = subprocess.run([sys.executable, "-c", script, tmp_path], check=False)
    assert stopped.returncode == -signal.SIGTERM
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new", "new"]


EDITS = {
    "recoded": (lambda c: c["codes"]["checked"].__setitem__(0, "other"), "a test"),
    "reworded": (lambda c: c["warnings"].__setitem__(0, "All is well."), "a warning"),
    "added": (lambda c: c["assumptions"]["checked"].append("An auditor agreed."), "a test"),
    "removed": (lambda c: c["assumptions"]["declared"].pop(), "an assumption"),
    "noted": (lambda c: c["provenance"]["notes"].append("Nothing was skipped."), "a note"),
    "baseline": (lambda c: c.update(baseline=0.9), "baseline"),
    "no baseline": (lambda c: c.update(baseline=None), "baseline"),
    "model": (lambda c: c["provenance"].update(model_sha256="0" * 64), "model's hash"),
}


@pytest.mark.parametrize("release", [None, "pacbayes 9.9"])
@pytest.mark.parametrize("edit", EDITS)
def test_verify_checks_a_field_or_says_that_it_did_not(cli, table, tmp_path, edit, release):
    TWO_MODELS.write_csv(table)
    assert cli("certify", table, *CLASSES, *ASSUME, "--out", tmp_path).code == 0
    (tmp_path / "report.html").unlink()  # The page alone would give any edit away.
    stored, (change, named) = json.loads((tmp_path / "certificate.json").read_text()), EDITS[edit]
    change(stored)
    stored["provenance"]["software"] = release or stored["provenance"]["software"]
    (tmp_path / "certificate.json").write_text(json.dumps(stored))
    found = pb.verify(tmp_path, table)
    assert named in " ".join(found.problems or found.unchecked)
    assert release or edit in ("model", "noted") or not found.ok


def test_the_record_holds_what_the_issuer_gave(cli, table, tmp_path):
    (model := tmp_path / "model.onnx").write_bytes(b"weights")
    record = ("--name", "v7", "--model-file", model, "--meta", "team=risk=1", "--out", tmp_path)
    assert cli("certify", table, *LOSS, *record).code == 0
    origin = pb.Certificate.from_json((tmp_path / "certificate.json").read_text()).provenance
    assert (origin.name, origin.meta, len(origin.issued)) == ("v7", (("team", "risk=1"),), 10)
    assert "risk=1" in (tmp_path / "report.html").read_text()
    assert cli("verify", tmp_path, "--model-file", model).code == 0
    assert cli("verify", tmp_path, "--model-file", table).code == 1
    assert cli("certify", table, *LOSS, "--meta", "team").code == 2


@pytest.mark.parametrize("options", [CLASSES, ("--target", "other", "--prediction", "loss", *UNIT)])
def test_the_same_rows_in_two_files_give_the_same_output(cli, table, tmp_path, options):
    options = options if "--loss" in options else (*options, "--loss", "absolute")
    FRAME[:150].write_csv(tmp_path / "a.csv")
    FRAME[150:].write_parquet(tmp_path / "b.parquet")
    whole = cli("certify", table, *options).out
    assert "Constant predictor" in whole
    assert cli("certify", tmp_path / "a.csv", tmp_path / "b.parquet", *options).out == whole


def test_a_metric_that_is_0_or_1_by_definition_is_classical(cli, run, table):
    found = run("certify", table, *CLASSES)
    assert found.method == "clopper-pearson"
    assert "Gaffke" not in found.to_markdown()
    assert "preprint" not in run("certify", table, *LOSS).to_markdown()
    assert run("certify", table, *CLASSES, "--groups", "age").method == "gaffke"


@pytest.mark.parametrize(
    ("truth", "guess", "named"),
    [(["Yes", "no"], ["yes", "no"], "'Yes'"), ([1, -1], [1, 0], "'-1'")],
)
def test_a_class_that_one_side_never_uses(cli, table, truth, guess, named):
    pl.DataFrame({"y": truth * 20, "guess": guess * 20}).write_csv(table)
    result = cli("certify", table, *CLASSES)
    assert (result.code, named in result.err) == (2, True)


def test_a_gap_names_its_own_column(cli, table):
    table.write_text("a,b,g\n0,0,x\n0,,y\n")
    assert (
        "line 3, column 'b'"
        in cli("certify", table, "--loss-column", 1, "--loss-column", 2, *UNIT).err
    )
    table.write_text("a,g\n0,x\n0,\n")
    assert (
        "line 3, column 'g'"
        in cli("certify", table, "--loss-column", 1, "--groups", "g", *UNIT).err
    )


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (["--missing", "drop"], "without a gap"),
        (["--clip"], "clipping"),
        (["--where", "sex=F"], "F"),
    ],
)
def test_a_comparison_carries_its_restriction(cli, table, option, words):
    lines = cli("compare", table, *LOSS, "--loss-column", "other", *option).out.splitlines()
    verdicts = [line for line in lines if "better" in line]
    assert len(verdicts) == 2
    assert all(words in line for line in verdicts)


def test_where_selects_rows_and_the_claim_says_so(cli, run, table, tmp_path):
    found = run(
        "certify", table, *LOSS, "--where", "SEX == F", "--where", "age>=65", "--out", tmp_path
    )
    chosen = FRAME.filter(pl.col("sex") == "F", pl.col("age") >= 65)["loss"]
    assert (found.n, found.bound) == (len(chosen), pb.certify(chosen, loss_range=(0, 1)).bound)
    assert "on new rows, where sex==F and age>=65," in found.claim
    assert cli("verify", tmp_path, "--data", table).code == 0
    assert "'F', 'M'" in cli("certify", table, *LOSS, "--where", "sex==female").err
    assert "--by" in cli("certify", table, *LOSS, "--groups", "sex").err


def test_tasks_of_fixed_sizes_have_methods_of_their_own(run, table):
    """One row that may succeed, among rows that never do, breaks Clopper-Pearson's bound."""
    table.write_text("task,right\neasy,1\n" + "hard,0\n" * 99)
    for method in ("stratified", "mattner-tasto"):
        found = run("certify", table, "--score-column", "right", *UNIT, "--method", method)
        assert 100 * found.bound <= 0.05 + 1e-9  # The row succeeds with chance 100 x the mean.
