"""Results that a release stored, of every kind and design, beside the data that they came from.

Each folder's commands.txt says how its samples were made.
"""

import contextlib
import io
import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pacbayes as pb

SAMPLES = {
    manifest.parent / name: entry
    for manifest in sorted(Path(__file__).parent.glob("results-v*/manifest.json"))
    for name, entry in json.loads(manifest.read_text()).items()
}
KINDS = {"certificate": "Certificate", "audit": "Audit", "leaderboard": "Leaderboard"}


def each_sample(wanted=lambda folder: True):
    folders = [folder for folder in SAMPLES if wanted(folder)]
    return pytest.mark.parametrize("folder", folders, ids=lambda f: f"{f.parent.name}/{f.name}")


def document(folder):
    return json.loads((folder / "certificate.json").read_bytes())


def confidence(folder):
    return f"{100 * (1 - document(folder)['delta']):g}%"


def located(folder, key):
    """The manifest's arguments under this key, with whole paths."""
    return [
        folder.parent / argument if argument.startswith("data/") else argument
        for argument in SAMPLES[folder][key]
    ]


@each_sample()
def test_it_opens_whole(folder):
    stored = document(folder)
    result = getattr(pb, KINDS[stored["kind"]]).from_json(json.dumps(stored))
    assert json.loads(result.to_json()) == stored
    assert (result.n, result.passed) == (stored["n"], stored["passed"])
    assert list(map(str, result.warnings)) == stored["warnings"]
    assert confidence(folder) in result.to_markdown()


@each_sample()
def test_it_verifies(folder):
    assert not pb.verify(folder).problems


@each_sample()
def test_it_verifies_against_its_data(folder):
    verification = pb.verify(folder, located(folder, "data"))
    assert not verification.problems
    assert "The data have the recorded SHA-256 hash." in verification.checked
    if SAMPLES[folder]["replay"] == "plain":
        assert "The data give the stored evidence." in verification.checked, verification


@each_sample()
def test_other_data_do_not_verify(folder):
    assert pb.verify(folder, folder.parent / "data/worst.csv").problems


@each_sample()
def test_it_has_a_page(cli, folder, tmp_path):
    result = cli("report", folder, "--out", tmp_path / "page.html")
    assert result.code == 0, result.err
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert confidence(folder) in page
    assert "<b>run" not in page


@each_sample(lambda folder: folder.name.endswith(("gate", "wide", "alarm", "audit", "by-id")))
def test_the_commands_verify_it_and_print_markdown(cli, folder):
    data = [part for path in located(folder, "data") for part in ("--data", path)]
    assert (cli("verify", folder).code, cli("verify", folder, *data).code) == (0, 0)
    assert confidence(folder) in cli("report", folder, "--markdown").out


@each_sample(lambda folder: (folder / "expected.csv").exists())
def test_its_model_predicts_the_same(cli, folder):
    result = cli("predict", folder, *located(folder, "data"))
    assert_frame_equal(pl.read_csv(io.StringIO(result.out)), pl.read_csv(folder / "expected.csv"))


@each_sample(lambda folder: "after" in SAMPLES[folder])
def test_its_monitor_carries_on(cli, folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "run")

    def monitored(*arguments):
        result = cli("monitor", copy, *arguments, "--json")
        assert result.code in (0, 1, 3), result.err
        shown, status = json.loads(result.out), result.code % 3  # Not watched was once 0 too.
        return {"status": status} | {key: shown[key] for key in ("n", "alarm", "change")}

    assert monitored() == SAMPLES[folder]["before"]
    assert monitored(*located(folder, "further")) == SAMPLES[folder]["after"]
    assert monitored(*located(folder, "counted")) == SAMPLES[folder]["after"]  # Not counted twice.
    assert not pb.verify(copy).problems


def move_a_bound(stored):
    if stored["kind"] == "certificate":
        stored["bound"] = (stored["bound"] + stored["empirical"]) / 2
    else:
        first = (stored.get("claims") or stored["models"])[0]
        first["lower"] = (first["lower"] + first["observed"]) / 2


def reword_a_claim(stored):
    holder, key = (stored["claims"][0], "sentence") if "claims" in stored else (stored, "claim")
    holder[key] += " It is never wrong."


def turn_the_verdict(stored):
    stored["passed"] = not stored["passed"]


def double_the_evidence(stored):
    """As if every row had been seen twice."""

    def doubled(part, key=None):
        if isinstance(part, dict):
            return {key: doubled(value, key) for key, value in part.items()}
        if isinstance(part, list):
            return [doubled(value, key) for value in part]
        is_count = key in ("n", "counts", "sizes", "residual_counts") and isinstance(part, int)
        return 2 * part if is_count else part

    for key in stored.keys() & {"evidence", "measurements", "scorings", "choice"}:
        stored[key] = doubled(stored[key])


@each_sample(lambda folder: folder.name != "threshold-none")  # It claims nothing.
def test_tampering_is_caught(folder, tmp_path):
    for tamper in (move_a_bound, reword_a_claim, turn_the_verdict, double_the_evidence):
        stored = document(folder)
        tamper(stored)
        (tmp_path / "certificate.json").write_text(json.dumps(stored))
        with contextlib.suppress(pb.InputError):  # To refuse the file is to catch it too.
            assert pb.verify(tmp_path).problems, tamper.__name__


@each_sample(lambda folder: folder.name in ("certify-loss", "audit-labels", "board-losses"))
def test_a_result_of_some_rows_does_not_pass_for_one_of_others(folder, tmp_path):
    """The forgery agrees with itself and has the right hash, so only the rows can show it."""
    stored = document(folder)
    stored["provenance"]["data"] = document(folder.with_name("certify-files"))["provenance"]["data"]
    (tmp_path / "certificate.json").write_text(json.dumps(stored))
    assert not pb.verify(tmp_path).problems
    assert pb.verify(tmp_path, located(folder.with_name("certify-files"), "data")).problems
