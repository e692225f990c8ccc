"""--judge-column and --strata, from a file to a verified result."""

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

JUDGED = ("--judge-column", "judge", "--range", 1, 5)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    human = rng.integers(1, 6, 3000)
    return pl.DataFrame(
        {
            "human": pl.Series(np.where(np.arange(3000) >= 2800, human, np.nan)).fill_nan(None),
            "judge": 20 * human + rng.integers(-15, 16, 3000),
            "part": rng.choice(["a", "b", "c"], 3000),
        }
    ).with_row_index("id")


@pytest.mark.parametrize("kind", ["--score-column", "--loss-column"])
def test_a_judged_certificate_is_stored_reported_and_verified(cli, frame, tmp_path, kind):
    table, out = tmp_path / "t.csv", tmp_path / "out"
    frame.write_csv(table)
    assert cli("certify", table, kind, "human", *JUDGED, "--out", out, "--strict").code == 0
    found = pb.Certificate.from_json((out / "certificate.json").read_text())
    assert "people labelled 200 of 3,000 rows" in found.claim
    assert "The labelled rows are a random sample" in (out / "report.html").read_text()
    assert cli("verify", out, "--data", table).code == 0
    again = pb.certify(
        frame["human"],
        judge=frame["judge"],
        loss_range=(1, 5),
        side=found.side,
    )
    assert again.evidence == found.evidence


def test_a_judge_with_few_rows_of_its_own_verifies_too(cli, frame, tmp_path):
    frame.tail(220).write_csv(table := tmp_path / "t.csv")
    result = cli("certify", table, "--score-column", "human", *JUDGED, "--out", tmp_path / "out")
    assert "people labelled 200 of 220 rows" in result.out
    assert cli("verify", tmp_path / "out", "--data", table).code == 0


def test_other_designs_are_refused_by_name(cli, frame, tmp_path):
    frame.write_csv(table := tmp_path / "t.csv")
    human = ("--score-column", "human")
    for words, command, arguments in [
        ("combined with --strata", "certify", (*human, "--strata", "part")),
        ("one judge's column for each", "certify", (*human, "--score-column", "id")),
        (
            "with --target",
            "certify",
            ("--target", "human", "--prediction", "id", "--loss", "absolute"),
        ),
        ("one judge's column for each", "compare", (*human, "--score-column", "id")),
    ]:
        result = cli(command, table, *arguments, *JUDGED)
        assert (result.code, words in result.err) == (2, True)


def test_a_judge_on_pooled_tasks_says_what_it_weighs(cli, frame, tmp_path):
    frame.rename({"part": "task"}).write_csv(table := tmp_path / "t.csv")
    result = cli("certify", table, "--score-column", "human", *JUDGED, "--strict")
    assert (result.code, "not tasks" in result.out) == (0, True)


@pytest.mark.parametrize(
    "design", [("--method", "stratified"), ("--strata", "task"), ("--strata", "part")]
)
def test_pooled_tasks_and_strata_come_near_gaffkes_bound_and_verify(cli, frame, tmp_path, design):
    table, out = tmp_path / "t.csv", tmp_path / "out"
    frame.with_columns(task=pl.col("id") % 4).write_csv(table)
    cli("certify", table, "--score-column", "judge", "--range", 0, 120, *design, "--out", out)
    found = pb.Certificate.from_json((out / "certificate.json").read_text())
    plain = pb.certify(frame["judge"], loss_range=(0, 120), side="lower")
    assert found.method == "stratified"
    assert found.empirical - found.bound < 1.1 * (plain.empirical - plain.bound)
    assert cli("verify", out, "--data", table).code == 0
