import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pacbayes as pb
from pacbayes import _results as c


@pytest.fixture
def issued(cli, tmp_path):
    (tmp_path / "data.csv").write_text("loss;other\n" + "0,5;0\n0,25;0\n0;0\n" * 9)
    options = ("--loss-column", "loss", "--range", 0, 1, "--decimal", ",", "--out", tmp_path)
    assert cli("certify", tmp_path / "data.csv", *options).code == 0
    return tmp_path / "certificate.json", tmp_path / "data.csv"


def test_verify_says_what_it_cannot_check(cli, issued):
    result = cli("verify", issued[0])
    assert result.code == 0
    assert "cannot check" in result.out
    assert "Pass --data FILE" in result.out
    assert "The data give the stored evidence" in cli("verify", issued[0], "--data", issued[1]).out


def test_an_edited_bound_fails(cli, issued):
    path, _ = issued
    path.write_text(json.dumps({**json.loads(path.read_text()), "bound": 0.3}))
    result = cli("verify", path, "--json")
    assert (result.code, json.loads(result.out)["verified"]) == (1, False)
    assert cli("report", path).code == 2


def test_other_data_fail(cli, issued):
    path, data = issued
    data.write_text(data.read_text() + "1;0\n")
    result = cli("verify", path, "--data", data)
    assert result.code == 1
    assert "SHA-256" in result.out


def test_a_consistent_forgery_is_found_by_the_data(cli, issued):
    path, data = issued
    real = pb.Certificate.from_json(path.read_text()).provenance
    forged = pb.certify([0] * 27, loss_range=(0, 1))
    path.write_text(c.annotate(forged, data=real.data, recipe=real.recipe).to_json())
    path.with_name("report.html").unlink()
    assert cli("verify", path).code == 0
    assert "other evidence" in cli("verify", path, "--data", data).out


@pytest.mark.parametrize("command", ["verify", "report"])
def test_damage_is_status_2(cli, issued, command):
    path, _ = issued
    text = path.read_text()
    for content, message in [
        (text[:200], "damaged"),
        (json.dumps({**json.loads(text), "format_version": 99}), "newer format"),
    ]:
        path.write_text(content)
        result = cli(command, path)
        assert result.code == 2
        assert message in result.err
    assert "Cannot read" in cli(command, path.with_name("absent.json")).err


def test_bound_shows_the_methods_side_by_side(cli):
    statistics = ("--risk", 0.1, "--kl", 5, "--n", 1000, "--variance", 0.01)
    table = json.loads(cli("bound", *statistics, "--json").out)
    assert table["pac-bayes-kl"] == pytest.approx(0.153109628195)
    assert table["empirical-bennett"] == pb.bounds.empirical_bennett(0.1, 0.01, 5, 1000, 0.05)
    assert table["split-kl"] is None
    assert "hoeffding" not in table
    text = cli("bound", *statistics).out
    assert "0.1531097" in text
    assert "before you see the data" in text
    assert cli("bound", *statistics, "--method", "split-kl").code == 2
    assert "risk must be" in cli("bound", "--risk", 2, "--n", 10).err


def test_bound_for_one_fixed_model(cli):
    table = json.loads(cli("bound", "--risk", 0.2, "--n", 100, "--json").out)
    assert table["clopper-pearson"] == pytest.approx(0.277200249671)


def test_plan(cli):
    result = cli("plan", "--margin", 0.01, "--mean", 0.9, "--score", "--json")
    assert json.loads(result.out)["n"] == pb.plan(0.01, loss_range=(0, 1), mean=0.1)


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("import pacbayes", set()),
        ("from pacbayes._cli.main import run; run(['--help'])", set()),
        ("import pacbayes; pacbayes.certify([0], loss_range=(0, 1))", {"numpy", "scipy"}),
    ],
)
def test_nothing_heavy_loads_before_it_is_used(code, allowed):
    script = f"{code}; import sys; print(*sys.modules, file=sys.stderr)"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    heavy = {"numpy", "scipy", "sklearn", "polars", "pandas", "torch", "dask", "jinja2", "rich"}
    assert heavy & set(result.stderr.split()) == allowed


@pytest.mark.parametrize(("module", "extra"), [("torch", "torch"), ("_load.cluster", "dask")])
def test_a_missing_extra_names_its_command(module, extra):
    script = f"import sys; sys.modules[{extra!r}] = None; import pacbayes.{module}"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )
    assert f'pip install ".[{extra}]"' in result.stderr


def test_the_model_beside_the_certificate_is_checked(cli, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats/models-v1/ball", tmp_path / "run")
    assert "model beside the certificate has the recorded" in cli("verify", folder).out
    (folder / "model.skops").write_bytes(b"another")
    assert cli("verify", folder).code == 1
    (folder / "model.skops").unlink()
    assert "no model file" in cli("verify", folder).out
    assert "the folder that `fit --out` wrote" in cli("predict", tmp_path, folder).err


def test_a_closed_pipe_does_not_change_the_gate(issued):
    command = [sys.executable, "-m", "pacbayes", "certify", issued[1], "--loss-column", "other"]
    reader, writer = os.pipe()
    os.close(reader)
    for require, status in (("0.5", 0), ("0.01", 1)):
        gate = ["--range", "0", "1", "--require", require]
        assert subprocess.run([*command, *gate], stdout=writer, check=False).returncode == status
    os.close(writer)


def test_percentages_typed_for_fractions(cli, issued):
    command = ("certify", issued[1], "--loss-column", "other", "--range", 0, 1)
    assert "--delta 0.05" in cli(*command, "--delta", 0.95).err
    assert cli(*command, "--delta", 0.95, "--require", 0.5).code == 2
    assert "not inside the range 0 to 1" in cli(*command, "--require", 90).err
