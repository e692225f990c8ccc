"""--fail-if, --min-rows, and the worst, the gap or the ratio within one column."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta

import pacbayes as pb

OLD = np.arange(300) >= 30
AGE = np.array(["young"] * 290 + ["old"] * 10)
SEX = np.array(["F", "M"] * 150)


def broken(rows):
    return OLD & ~((np.arange(300) >= 100) & (np.arange(300) < 100 + rows))


@pytest.mark.parametrize(("rows", "passed"), [(0, True), (3, True), (15, False)])
def test_fail_if_fails_only_on_proof(cli, tmp_path, rows, passed):
    pl.DataFrame({"new": broken(rows), "old": OLD}).write_csv(table := tmp_path / "t.csv")
    for command, second in (("audit", "--baseline"), ("compare", "--score-column")):
        options = ("--score-column", "new", second, "old", "--fail-if", "change<0")
        result = cli(command, table, *options, "--out", tmp_path / command)
        assert result.code == (not passed), result.err
        assert ("proves nothing" in result.out, "FAILED" in result.out) == (passed, not passed)
        assert cli("verify", tmp_path / command, "--data", table).code == 0


def test_the_tests_share_delta_and_leave_the_requirements_alone():
    tests = ["score[F]<0.8", "score[M]<0.95"]
    audit = pb.audit_scores(OLD, by=SEX, fail_if=tests, require="score>=0.8", metrics="score")
    assert [test.bound for test in audit.fail_if] == pytest.approx([beta.ppf(0.975, 136, 15)] * 2)
    assert [test.status for test in audit.fail_if] == ["undecided", "met"]
    assert audit.requirements[0].bound == pytest.approx(beta.ppf(0.05, 270, 31))
    assert (audit.requirements[0].status, audit.passed, bool(audit)) == ("met", False, False)


def test_a_hidden_failure_does_not_verify(cli, tmp_path):
    stored = json.loads(pb.audit_scores(broken(15), baseline=OLD, fail_if="change<0").to_json())
    stored["passed"], stored["fail_if"][0]["status"] = True, "undecided"
    (path := tmp_path / "certificate.json").write_text(json.dumps(stored))
    assert cli("verify", path).code == 1


def test_small_subgroups_are_left_out_by_name():
    options = {"by": AGE, "require": "score-worst>=0.8"}
    assert not pb.audit_scores(OLD, **options)
    audit = pb.audit_scores(OLD, min_rows=11, **options)
    assert audit.passed
    assert audit["score-worst"].lower == audit["score", "young"].lower
    assert "left out, with fewer than 11 rows: 'old'" in audit["score-worst"].sentence
    assert "'old'" in str(audit)
    assert not pb.audit_scores(OLD, min_rows=10, **options)
    with pytest.raises(pb.InputError, match="--min-rows leaves it no subgroup"):
        pb.audit_scores(OLD, min_rows=1000, **options)


def test_with_groups_the_least_size_counts_groups():
    groups, by = np.r_[np.arange(240), np.arange(60) // 10 + 240], np.arange(300) >= 240
    audit = pb.audit_scores(OLD, groups=groups, by=by, min_rows=20)
    assert "fewer than 20 groups: 'true'" in audit["score-worst"].sentence.lower()


@pytest.mark.parametrize("test", ["score-gap{}<=0.1", "score-worst{}>=0.8", "score-ratio{}>=0.8"])
def test_one_columns_claim_is_that_of_an_audit_by_it_alone(test):
    alone = pb.audit_scores(OLD, by={"sex": SEX}, require=test.format(""))
    for metrics in ([], ["score"]):
        by, required = {"age": AGE, "sex": SEX}, test.format("[sex]")
        audit = pb.audit_scores(OLD, by=by, require=required, metrics=metrics)
        assert audit.requirements[0].bound == pytest.approx(alone.requirements[0].bound)
        assert "by 'sex'" in audit[test.partition("{")[0], "sex"].sentence
    with pytest.raises(pb.InputError, match="names no column of --by"):
        pb.audit_scores(OLD, by=by, require=test.format("[gender]"))


def test_the_four_fifths_rule():
    sex, rank = np.arange(4000) % 2, np.arange(4000) // 2 / 2000

    def gate(rate):
        said = rank < np.where(sex, 0.5, rate)
        return pb.audit(rank < 0.4, said, by=sex, require="selection-rate-ratio>=0.8")

    assert [gate(rate).requirements[0].status for rate in (0.45, 0.41, 0.3)] == [
        "met",
        "undecided",
        "refuted",
    ]
    assert gate(0.45)["selection-rate-ratio"].observed == pytest.approx(0.9)
    with pytest.raises(pb.InputError, match="can be below 0"):
        pb.audit(rank, rank, y_range=(0, 1), by=sex, metrics="bias-ratio")
