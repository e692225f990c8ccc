"""`pacbayes audit` reads a log as `certify` does."""

import json

import numpy as np
import polars as pl
import pytest

from tests.readers.logs import inspect_log, lm_eval_run

RNG = np.random.default_rng(0)
FIRST, SECOND = ((RNG.random(n) < p).astype(int).tolist() for n, p in ((100, 0.7), (150, 0.4)))


@pytest.fixture
def run(cli, tmp_path):
    """The JSON, which has been verified against its data; or the text of a refusal."""

    def call(command, data, *options):
        result = cli(command, data, *options, "--range", 0, 1, "--json", "--out", tmp_path / "out")
        if result.code == 2:
            return result.err
        assert command != "audit" or cli("verify", tmp_path / "out", "--data", data).code == 0
        return json.loads(result.out)

    return call


@pytest.fixture
def agree(run):
    """A gate on all rows, or on a subgroup, has the bound of the matching certificate."""

    def check(data, *options, by=None, subgroup=None, sign=">="):
        wanted = f"score{f'[{subgroup}]' if by else ''}{sign}0.5"
        audit = run("audit", data, *options, "--require", wanted, *(["--by", by] if by else []))
        found = run("certify", data, *options, *(["--where", f"{by}=={subgroup}"] if by else []))
        (claim,) = (one for one in audit["claims"] if one["subgroup"] == subgroup)
        assert (claim["n"], claim["observed"]) == (found["n"], pytest.approx(found["empirical"]))
        assert claim["lower" if sign == ">=" else "upper"] == pytest.approx(found["bound"])
        return audit

    return check


def test_pooled_tasks_and_one_of_them(agree, tmp_path):
    lm_eval_run(tmp_path / "logs", FIRST, task="x", text="x")
    lm_eval_run(tmp_path / "logs", SECOND, task="y", text="y")
    assert agree(tmp_path / "logs")["population"]["pooled"]
    agree(tmp_path / "logs", "--score-column", "exact_match", by="task", subgroup="y")
    agree(tmp_path / "logs", "--strata", "task")


def test_the_same_questions_under_two_tasks(agree, tmp_path):
    lm_eval_run(tmp_path / "logs", FIRST, task="x")
    lm_eval_run(tmp_path / "logs", SECOND[:100], task="y")
    assert agree(tmp_path / "logs")["n"] == 100
    agree(tmp_path / "logs", by="task", subgroup="y")


def test_the_direction(agree, tmp_path):
    lm_eval_run(tmp_path / "logs", FIRST, metric="wer", setting={"higher_is_better": False})
    assert agree(tmp_path / "logs", sign="<=")["measurements"][0]["better"] == "lower"


def test_reducers_metadata_and_gaps(agree, run, tmp_path):
    def sample(number):
        return {"metadata": {"level": "hard" if number % 3 else "easy", "page": number // 5}}

    path, epochs = tmp_path / "log.json", list(zip(FIRST, SECOND, strict=False))
    log = inspect_log(epochs, epochs=2, reducers=["at_least_2"], sample=sample)
    path.write_text(json.dumps(log))
    assert "all of 2 attempts" in agree(path)["population"]["observation"]
    for options in ([], ["--attempts", "pass@2"], ["--groups", "metadata.page"]):
        agree(path, *options, by="metadata.level", subgroup="hard")
    assert "needs 2 attempts at each question" in run("audit", path, "--by", "attempt")
    assert "several times" in run("audit", path, "--target", "target", "--prediction", "match")
    path.write_text(json.dumps(inspect_log([*FIRST, None], planned=110, sample=sample)))
    assert agree(path, "--missing", "worst")["n"] == 110
    claims = run("audit", path, "--missing", "worst", "--by", "metadata.level")["claims"]
    assert {"easy", "hard", "(missing)"} <= {claim["subgroup"] for claim in claims}


def test_attempts_in_a_table(agree, run, tmp_path):
    rows = {"id": np.tile(np.arange(100), 2), "score": FIRST + SECOND[:100]}
    pl.DataFrame(rows).with_columns(half=pl.col("id") % 2).write_csv(path := tmp_path / "t.csv")
    options = "--score-column", "score", "--groups", "id", "--attempts", "pass@2"
    agree(path, *options, by="half", subgroup="1")
    refusal = run("audit", path, "--target", "half", "--prediction", "score", *options[2:])
    assert "--attempts goes with --score-column" in refusal


def test_a_judge(run, tmp_path):
    def sample(number):
        judge = {"judge": {"value": SECOND[number]}}
        human = {} if number % 2 else {"human": {"value": SECOND[number]}}
        return {"scores": judge | human, "metadata": {"level": number % 3}}

    (path := tmp_path / "log.json").write_text(json.dumps(inspect_log(SECOND, sample=sample)))
    options = "--score-column", "human", "--judge-column", "judge"
    audit = run("audit", path, *options, "--by", "metadata.level", "--require", "score>=0.1")
    assert audit["claims"][0]["lower"] == pytest.approx(run("certify", path, *options)["bound"])
