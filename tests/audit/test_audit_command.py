import json

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
Y = RNG.random(800) < 0.2
FRAME = pl.DataFrame(
    {
        "id": np.arange(800),
        "label": np.where(Y, "default", "repaid"),
        "p": np.clip(0.1 + 0.3 * Y + RNG.normal(0, 0.1, 800), 0, 1).round(4),
        "sex": RNG.choice(["F", "<b>M"], 800),
        "old": RNG.random(800) < 0.5,
    }
)
CREDIT = ("--target", "label", "--prediction", "p", "--positive", "default", "--threshold", 0.25)
IN_PYTHON = {"positive": "default", "threshold": 0.25}


@pytest.fixture
def table(tmp_path):
    FRAME.write_csv(tmp_path / "test.csv")
    return tmp_path / "test.csv"


@pytest.fixture
def run(cli):
    def call(*arguments):
        result = cli("audit", *arguments, "--json")
        assert result.code == 0, result.err
        return pb.Audit.from_json(result.out)

    return call


def figures(audit):
    return [(one.metric, one.subgroup, one.n, one.lower, one.upper) for one in audit.claims]


def test_from_a_file_to_a_record_and_a_page(cli, run, table, tmp_path):
    found = run(table, *CREDIT, "--by", "sex", "--out", tmp_path / "run")
    assert figures(found) == figures(
        pb.audit(FRAME["label"], FRAME["p"], by=FRAME["sex"], **IN_PYTHON)
    )
    assert cli("verify", tmp_path / "run", "--data", table).code == 0
    page = (tmp_path / "run/report.html").read_text()
    assert all(f'id="{name}"' in page for name in ("claims", "confusion", "curve", "budget"))
    assert "<b>M" not in page + cli("report", tmp_path / "run", "--markdown").out
    stored = json.loads((tmp_path / "run/certificate.json").read_text())
    stored["picture"]["confusion"][0][2] += 1
    (tmp_path / "run/certificate.json").write_text(json.dumps(stored))
    assert cli("verify", tmp_path / "run", "--data", table).code == 1


def test_the_gate(cli, table, tmp_path):
    assert cli("audit", table, *CREDIT, "--require", "recall>=0.8").code == 0
    result = cli(
        "audit",
        table,
        *CREDIT,
        "--require",
        "recall>=0.8",
        "--require",
        "f1>=0.99",
        "--out",
        tmp_path,
    )
    assert (result.code, "refuted" in result.out) == (1, True)
    assert json.loads((tmp_path / "certificate.json").read_text())["passed"] is False
    assert "Not passed" in (tmp_path / "report.html").read_text()
    assert cli("verify", tmp_path, "--data", table).code == 0
    assert cli("audit", table, *CREDIT, "--require", "0.8").code == 2


def test_sorted_parts_give_the_same_audit(run, table, tmp_path):
    for (label,), part in FRAME.group_by("label"):
        part.write_parquet(tmp_path / f"part-{label}.parquet")
    parts, whole = (
        figures(run(files, *CREDIT, "--by", "sex&old")) for files in (tmp_path / "part-*", table)
    )
    assert parts == [(*claim[:3], *(pytest.approx(x, 1e-12) for x in claim[3:])) for claim in whole]


def test_the_truth_in_a_second_file(cli, run, table, tmp_path):
    FRAME.select("id", "p").reverse().write_csv(guesses := tmp_path / "guesses.csv")
    FRAME.drop("p").write_parquet(truth := tmp_path / "truth.parquet")
    options = (*CREDIT, "--truth", truth, "--by", "sex", "--metric", "recall")
    assert figures(run(guesses, *options)) == figures(
        run(table, *CREDIT, "--by", "sex", "--metric", "recall")
    )
    split = FRAME.with_row_index().with_columns(day=pl.col("index") // 7, id=pl.col("index") % 7)
    split.select("day", "id", "p").reverse().write_csv(guesses)
    split.drop("p", "index").write_csv(daily := tmp_path / "daily.csv")
    by_two = run(guesses, *CREDIT, "--truth", daily, "--on", "day", "--on", "id")
    assert figures(by_two) == figures(run(table, *CREDIT))
    FRAME.select("id", "p")[100:].write_csv(guesses)
    assert "lacks 100 of the ids" in cli("audit", guesses, *options).err
    charged = run(guesses, *options, "--missing", "worst", "--on", "id", "--out", tmp_path / "run")
    assert (charged.population.charged, charged["recall"].n) == (100, Y.sum())
    assert cli("verify", tmp_path / "run", "--data", truth, "--data", guesses).code == 0
    pl.concat([FRAME, FRAME[:1]]).write_csv(guesses)
    assert "the id repeats" in cli("audit", guesses, *options).err


def test_a_column_of_scores(cli, run, table, tmp_path):
    options = ("--score-column", "p", "--range", 0, 1, "--by", "sex", "--where", "old==true")
    found = run(table, *options, "--require", "p-worst>=0.1", "--out", tmp_path)
    old = FRAME.filter("old")
    expected = pb.audit_scores(
        old["p"], score_range=(0, 1), by=old["sex"], require="score-worst>=0.1"
    )
    assert figures(found) == figures(expected)
    assert cli("verify", tmp_path, "--data", table).code == 0
    assert (
        "--threshold (threshold=) has no meaning"
        in cli("audit", table, *options, "--threshold", 1).err
    )


def test_groups_that_are_subgroups_point_to_by(cli, table):
    assert "--by" in cli("audit", table, *CREDIT, "--groups", "sex").err
