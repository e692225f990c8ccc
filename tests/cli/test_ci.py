"""--config, --junit, --markdown and `to_dict`."""

import hashlib
import json
import re
import shlex
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
Y = 1 * (RNG.random(600) < 0.4)
NEW, OLD = (np.where(RNG.random(600) < right, Y, 1 - Y) for right in (0.9, 0.7))
SEX = RNG.choice(["F", "M"], 600)
COLUMNS = 'target = "y"\nprediction = "new"\n'
FLAGS = ("--target", "y", "--prediction", "new")


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ci").mkdir()
    rows = pl.DataFrame({"id": range(600), "y": Y, "new": NEW, "old": OLD, "sex": SEX})
    rows.write_csv(path := Path("ci", "test.csv"))
    return path


def config(text, files='files = ["test.csv"]\n'):
    (path := Path("ci", "gate.toml")).write_text(files + text, encoding="utf-8-sig")
    return path


def cases(path):
    root = ElementTree.parse(path).getroot()
    found = {case.get("name"): case.find("failure") is None for case in root.iter("testcase")}
    for counted in (root, root.find("testsuite")):
        assert int(counted.get("tests")) == len(found)
        assert int(counted.get("failures")) == list(found.values()).count(False)
    return found


def test_a_config_gives_what_its_flags_give(cli, table):
    keys = 'by = "sex"\nrequire = ["recall-worst>=0.7"]\nfail-if = "accuracy-change<0"\n'
    path = config(f'{COLUMNS}{keys}baseline = "old"\ndelta = 0.01\nmeta = {{ team = "risk" }}')
    flags = ("--by", "sex", "--require", "recall-worst>=0.7", "--fail-if", "accuracy-change<0")
    flags += ("--baseline", "old", "--delta", 0.01, "--meta", "team=risk")
    typed = cli("audit", table, *FLAGS, *flags, "--json")
    assert typed.code == 0 and cli("audit", "--config", path, "--json").out == typed.out
    assert pb.audit(config=path).to_json() == pb.audit(table, config=path).to_json() == typed.out


def test_only_a_flag_that_was_typed_overrides(cli, table):
    keys = 'delta = 0.01\nstrict = true\nmissing = "drop"\nrequire = ["recall>=0.99"]\n'
    path = config(COLUMNS + keys + "skip-rows = 3\nheader = true", 'files = ["gone.csv"]\n')
    done = cli("audit", table, "--config", path, "--skip-rows", 0, "--json")
    result = json.loads(done.out)
    assert (done.code, result["delta"], result["strict"]) == (1, 0.01, True)
    assert result["provenance"]["recipe"]["missing"] == "drop"
    flags = ("--skip-rows", 0, "--delta", 0.05, "--require", "recall>=0.5", "--json")
    done = cli("audit", table, "--config", path, *flags)
    assert done.code == 0 and json.loads(done.out)["delta"] == 0.05
    assert cli("audit", table, "--config", path, *flags, "--no-header").code == 2


def test_paths_start_from_the_configs_folder(cli, table):
    rows = pl.read_csv(table)
    rows.select("id", "y").write_csv("ci/truth.csv")
    rows.select("id", "new").write_csv("ci/new.csv")
    rows.select("id", new="old").write_csv("ci/old.csv")
    Path("ci/model.bin").write_bytes(b"weights")
    paths = 'truth = "truth.csv"\nbaseline = "old.csv"\nmodel-file = "model.bin"\nout = "run"\n'
    keys = 'junit = "run/gate.xml"\nrequire = "accuracy-change>=0.1"'
    done = cli("audit", "--config", config(COLUMNS + paths + keys, 'files = "n*.csv"\n'))
    assert done.code == 0 and cases("ci/run/gate.xml") == {"accuracy-change>=0.1": True}
    assert "gate.toml" not in Path("ci/run/certificate.json").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('requires = ["recall>=0.8"]', "The nearest is 'require'"),
        ('Fail_If = "f1<0.5"', "The nearest is 'fail-if'"),
        ("[audit]\ndelta = 0.1", "under no [section]"),
        ('out = ["run"]', "one value"),
        ('groups = ["id"]', "one value"),
        ("threshold = true", "one number"),
        ('range = "01"', "a pair"),
        ('config = "other.toml"', "does not know"),
        ('metric = "f1"\nmetrics = "recall"', "twice"),
        ("require = recall>=0.8", "line 4"),
        ('strict = "no"', "true or false"),
        ('delta = "5%"', "one number"),
    ],
)
def test_a_bad_config_is_refused(cli, table, text, message):
    done = cli("audit", "--config", config(COLUMNS + text))
    assert done.code == 2 and message in done.err


def test_the_configs_folder_is_no_pattern(cli, table):
    config(COLUMNS, 'files = "t*.csv"\n')
    assert cli("audit", "--config", Path("ci").rename("ci [1]") / "gate.toml").code == 0


def test_no_file_is_refused(cli, table):
    assert "Pass it as --config" in cli("audit", config(COLUMNS)).err
    for flags in (FLAGS, ("--config", config(COLUMNS, ""))):
        done = cli("audit", *flags)
        assert done.code == 2 and "No FILE was named" in done.err


def test_a_remedy_is_tried_with_the_config(cli, table):
    pl.read_csv(table).with_columns(new=pl.when(pl.col("id") > 0).then("new")).write_csv(table)
    done = cli("audit", "--config", config(COLUMNS + 'require = "recall>=0.5"'))
    assert "would work:\n  pacbayes audit --config ci/gate.toml --missing worst" in done.err


def test_arrays_take_a_config_that_names_no_column(table):
    path = config('by = "sex"\nrequire = "recall-worst>=0.7"', "")
    assert pb.audit(Y, NEW, by=SEX, config=path).passed
    with pytest.raises(pb.InputError, match="Pass by= too"):
        pb.audit(Y, NEW, config=path)


def test_junit_has_a_case_for_each_requirement_and_each_test(cli, table):
    gate = ("--require", "recall>=0.7", "--require", "f1>=0.99", "--baseline", "old", "--strict")
    gate += ("--fail-if", "accuracy-change<0", "--fail-if", "accuracy<0.99")
    assert cli("audit", table, *FLAGS, *gate, "--junit", "new/gate.xml").code == 1
    assert cases("new/gate.xml") == {
        "recall>=0.7": True,
        "f1>=0.99": False,
        "fail if accuracy-change<0": True,
        "fail if accuracy<0.99": False,
        "strict": True,
    }
    for case in ElementTree.parse("new/gate.xml").findall(".//failure/.."):
        assert case.get("name").removeprefix("fail if ") in case.find("failure").get("message")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("certify --score-column y --range 0 1 --require 0.3", {"bound>=0.3": True}),
        ("leaderboard --score-column new --score-column old --range 0 1", {}),
        (
            "audit --target y --prediction new --choose-threshold --require precision>=0.999",
            {"precision>=0.999": False},
        ),
        (
            "fit --target y --classify --require recall>=0.999 --require 0.9",
            {"recall>=0.999": False, "bound<=0.9": True},
        ),
    ],
)
def test_every_job_writes_junit_and_markdown(cli, table, command, expected):
    done = cli(*command.split(), table, "--junit", "gate.xml", "--markdown")
    assert cases("gate.xml") == expected and done.code == (not all(expected.values()))
    assert done.out.startswith("### ") and ("NOT passed" in done.out) == done.code
    for case in ElementTree.parse("gate.xml").iter("testcase"):
        assert ("NOT" in case.find("system-out").text) != expected[case.get("name")]


def test_junit_replaces_only_its_own_file(cli, table):
    audit = ("audit", table, *FLAGS, "--junit")
    Path("theirs.xml").write_text(theirs := '<testsuites name="pytest tests"/>')
    for name in ("theirs.xml", table, "ci", f"{table}/gate.xml"):
        assert cli(*audit, name).code == 2
    assert Path("theirs.xml").read_text() == theirs
    assert cli(*audit, "gate.xml").code == cli(*audit, "gate.xml", "--require", "f1>=0.5").code == 0
    assert cli(*audit, "gate.xml", "--require", "nonsense>=0.5").code == 2
    assert not Path("gate.xml").exists()


def test_users_text_stays_text(cli, table):
    odd = '<b>"&]]>|@all\x1b\uffff'
    pl.read_csv(table).with_columns(pl.col("sex").replace("F", odd)).write_csv(table)
    gate = ("--by", "sex", "--require", f"recall[{odd}]>=0.5", "--name", odd)
    done = cli("audit", table, *FLAGS, *gate, "--junit", "gate.xml", "--markdown")
    assert list(cases("gate.xml")) == ['recall[<b>"&]]>|@all\\x1b\ufffd]>=0.5']
    assert not re.search(r"<b>|\x1b|@all|&gt;\|", done.out)


def test_a_comment_leads_with_the_verdict_and_has_the_hashes(cli, table):
    Path("model.bin").write_bytes(b"weights")
    audit = ("audit", table, *FLAGS, "--markdown", "--model-file", "model.bin", "--out", "run")
    done = cli(*audit, "--require", "recall>=0.99")
    assert done.code == 1 and done.out.startswith("### Audit: NOT passed\n\n- Requirement NOT met")
    assert "NOT met" in done.err and "<details><summary>Assumed" in done.out
    for text in (done.out, cli("report", "run", "--markdown").out):
        for content in (table.read_bytes(), b"weights"):
            assert hashlib.sha256(content).hexdigest() in text
    assert cli(*audit, "--json").code == 2


def test_a_long_comment_is_cut_short(cli, table):
    rows = pl.read_csv(table).with_columns(sex=pl.format("{} " + "x" * 400, pl.col("id") % 60))
    for at, part in enumerate(rows.iter_slices(20)):
        part.write_csv(f"part-{at}.csv")
    gate = ("--by", "sex", "--metric", "accuracy", "--metric", "recall", "--metric", "f1")
    comment = cli("audit", "part-*.csv", *FLAGS, *gate, "--markdown").out
    assert len(comment) < 30_000 and "too long for a comment" in comment
    assert "SHA-256 of part-0.csv" in comment and "Further files" in comment


ODD = ["a b", "a/b", "a_b", "A_B", "a.b", "..", "", "lower", "é" * 300, "é" * 301, "x:y\n", ">=65"]


def results():
    yield pb.audit(Y, NEW, by=np.resize(ODD, 600), metrics="cost@fp=1,fn=5", assume="two-spellings")
    yield pb.audit(Y, NEW, baseline=OLD, require="recall-change>=0", fail_if="recall-change<0")
    yield pb.audit([1.0, 2.5, 3.0], [1.5, 2.0, 4.0], metrics="error@0.95")
    yield pb.choose_threshold(Y, NEW, require="recall>=0.5").audit
    yield pb.certify(NEW != Y, loss_range=(0, 1), require=0.2)
    yield pb.compare(NEW != Y, OLD != Y, loss_range=(0, 1))
    yield pb.leaderboard({"../a": NEW, "b.lower": OLD, "b": Y}, score_range=(0, 1))


def test_the_figures_are_flat_floats_under_plain_keys():
    odd, paired, *others = (result.to_dict() for result in results())
    for figures in (odd, paired, *others):
        assert {type(value) for value in figures.values()} == {float}
        assert all(
            re.fullmatch(r"[\w-][\w.-]*", key) and len(key.encode()) < 250 for key in figures
        )
        assert len({key.casefold() for key in figures}) == len(figures)
    assert sum(key.endswith(".observed") for key in odd) == len(ODD) + 3
    assert "passed" not in odd and "cost_at_fp_1_fn_5._ge_65.upper" in odd
    assert paired["passed"] == paired["require.recall-change_ge_0.met"] == 1
    assert paired["fail-if.recall-change_lt_0.failed"] == 0
    assert paired["recall-change.observed"] == pytest.approx((NEW - OLD)[Y == 1].mean())


def test_the_workflows_command_runs(cli, table):
    page = (Path(__file__).parents[2] / "docs" / "ci.md").read_text(encoding="utf-8")
    Path("gate.toml").write_text(f'files = "{table.as_posix()}"\n{COLUMNS}require = "f1>=0.5"')
    Path("model.pkl").write_bytes(b"weights")
    command = shlex.split(re.search(r"- run: pacbayes (.*) > comment.md", page)[1])
    assert cli(*command).code == cli(*command).code == 0 and cases("run/gate.xml")
