"""Inputs that invite a false claim, a wrong verdict, a loss or a leak, and their right answers."""

import inspect
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb
from tests.readers.logs import inspect_log, lm_eval_run

UNIT = "--range 0 1"
SCORE = f"--score-column ok {UNIT}"
RNG = np.random.default_rng(0)
Y = 1 * (RNG.random(300) < 0.4)
CHANCE = np.clip(0.25 + 0.5 * Y + RNG.normal(0, 0.2, 300), 0.01, 0.99).round(3)
GUESS = 1 * (CHANCE > 0.5)
OK = 1 * (GUESS == Y)
EMAILS = [f"person{number}@example.org" for number in range(300)]
PATIENTS = {"patient_id": np.repeat(np.arange(50), 6), "ok": np.repeat(OK[:50], 6)}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    frame = pl.DataFrame(columns).fill_nan(None)
    {".csv": frame.write_csv, ".json": frame.write_json}[Path(name).suffix](name)


@pytest.fixture
def result(cli):
    """The JSON of a command that must go through."""

    def call(command):
        done = cli(*shlex.split(command), "--json")
        assert done.code == 0, done.out + done.err
        return json.loads(done.out)

    return call


@pytest.fixture
def refusal(cli):
    """The message of a command that must be refused. If it ends with a command, that one works."""

    def call(command):
        done = cli(*shlex.split(command))
        assert (done.code, done.out) == (2, ""), done.out + done.err
        if "would work" in done.err:
            assert cli(*shlex.split(done.err.splitlines()[-1])[1:]).code in (0, 1)
        return done.err

    return call


@pytest.mark.parametrize("scores", [CHANCE, OK], ids=["graded", "binary"])
@pytest.mark.parametrize("step", [1, -1])
def test_tables_that_are_each_sorted_by_their_score_are_not_paired(refusal, result, scores, step):
    save("runs/new.csv", ok=np.sort(scores)[::step])
    save("runs/old.csv", ok=np.sort(scores[::-1] * OK)[::step])
    for command in ("compare runs/new.csv runs/old.csv", "leaderboard runs"):
        assert "each sorted by 'ok'" in refusal(f"{command} {SCORE}")
    for name in ("runs/new.csv", "runs/old.csv"):  # Numbers that were given after the sorting.
        pd.read_csv(name).to_csv(name)
    assert "each sorted by 'ok'" in refusal(f"compare runs/new.csv runs/old.csv {SCORE}")
    for name, own in (("new", scores), ("old", scores[::-1] * OK)):
        save(f"runs/{name}.csv", id=np.argsort(own), ok=np.sort(own))
    assert result(f"compare runs/new.csv runs/old.csv {SCORE}")["n"] == 300


def test_tables_in_one_order_are_paired_though_that_is_the_order_of_one_score(result):
    order = np.argsort(CHANCE)
    save("new.csv", ok=CHANCE[order])
    save("old.csv", ok=(CHANCE * OK)[order].round(1) + RNG.random(300) / 100 * (1 - CHANCE[order]))
    assert not result("compare new.csv old.csv --score-column ok --range 0 2")["warnings"]


@pytest.mark.parametrize("rule", ["mean", "max", "pass@1"])
@pytest.mark.parametrize("questions", [20, 200])
def test_attempts_that_stop_at_the_first_pass(refusal, result, rule, questions):
    rng = np.random.default_rng(0)
    tries = 1 * (rng.random((questions, 4)) < rng.random((questions, 1)))
    made, ids = (tries.cumsum(axis=1) - tries == 0).ravel(), np.arange(4 * questions) // 4
    command = f"certify t.csv {SCORE} --attempts {rule}"
    save("t.csv", question=ids[made], ok=tries.ravel()[made])
    assert "until it passes" in refusal(command)
    if rule != "max":
        save("t.csv", question=ids, ok=np.where(made, tries.ravel(), np.nan))
        assert "until it passes" in refusal(f"{command} --missing drop")
    some = (rng.random(4 * questions) < 0.7) | (np.arange(4 * questions) % 4 == 0)
    save("t.csv", question=ids[some], ok=tries.ravel()[some])
    assert not result(command)["warnings"]


def test_attempts_at_predictions(refusal, result):
    save("t.csv", id=np.tile(np.arange(300), 2), y=np.tile(Y, 2), p=np.append(GUESS, Y))
    command = "certify t.csv --target y --prediction p --loss zero-one --attempts mean"
    assert result(command)["empirical"] == pytest.approx((1 - OK.mean()) / 2)
    again = np.flatnonzero(OK == 0)
    save("t.csv", id=[*range(300), *again], y=[*Y, *Y[again]], p=[*GUESS, *GUESS[again]])
    assert "until it passes" in refusal(command)


@pytest.mark.parametrize(
    "command",
    [
        f"certify runs {SCORE}",
        "audit runs --target y --prediction p",
        f"compare runs --score-column ok --score-column p {UNIT}",
        f"leaderboard runs --score-column ok --score-column p {UNIT}",
    ],
)
def test_three_identical_files(refusal, command):
    for name in "abc":
        save(f"runs/{name}.csv", ok=OK, y=Y, p=GUESS)
    assert "files are identical" in refusal(command)


def test_identical_files_that_do_not_count_twice(result):
    for name in "abc":
        save(f"runs/{name}.csv", id=np.arange(300), ok=OK)
    for options in ("--groups id", "--attempts mean"):
        assert result(f"certify runs {SCORE} {options}")["n"] == 300
    assert len(result(f"leaderboard runs {SCORE}")["models"]) == 3


@pytest.mark.parametrize("scores", [CHANCE, CHANCE.round(1), 4 * CHANCE - 2])
def test_the_zero_one_loss_takes_no_probabilities(refusal, scores):
    save("t.csv", y=Y, good=scores, bad=1 - GUESS)
    save("old.csv", y=Y, good=1 - GUESS)
    for command in ("certify t.csv", "compare t.csv --prediction bad", "compare old.csv t.csv"):
        assert "--loss brier" in refusal(f"{command} --target y --prediction good --loss zero-one")


@pytest.mark.parametrize(
    ("guessed", "true", "flags"),
    [
        ("label", "label", "--target label --prediction label"),
        ("Label", "label", "--target label --prediction label"),
        ("guess", "label", "--target 3 --prediction 2"),
        ("label", "label", "--target label --prediction 2"),
    ],
)
def test_each_column_comes_from_its_own_file(cli, result, guessed, true, flags):
    save("p.csv", id=EMAILS, **{guessed: GUESS})
    save("y.csv", id=EMAILS[::-1], decoy=Y[::-1], **{true: Y[::-1]})
    audit = result(f"audit p.csv --truth y.csv {flags} --metric accuracy --out run")
    assert audit["claims"][0]["observed"] == pytest.approx(OK.mean())
    assert cli("verify", "run", "--data", "y.csv", "--data", "p.csv").code == 0


def test_ids_that_one_file_lacks_are_never_skipped_unasked(refusal, result):
    site = np.where(np.arange(300) < 200, "north", "south")
    save("p.csv", id=EMAILS[20:200], p=GUESS[20:200], device=["phone", "desk"] * 90)
    save("y.csv", id=EMAILS, y=Y, site=site)
    command = "audit p.csv --truth y.csv --target y --prediction p --metric accuracy"
    assert "predictions lacks 120 of the ids" in refusal(command)
    assert "lacks 120" in refusal(f"{command} --where device==phone")
    assert "lacks 20" in refusal(f"{command} --where site==north")
    for selection in ("--where device==phone", "--by device --require accuracy[desk]>=0.5"):
        assert "uncharged" in refusal(f"{command} --missing worst {selection}")
    assert result(f"{command} --missing worst --where site==north")["population"]["charged"] == 20
    claims = result(f"{command} --missing worst --by device")["claims"]
    assert [claim["n"] for claim in claims if claim["subgroup"] == "(missing)"] == [120]
    save("p.csv", id=EMAILS[:200], p=GUESS[:200])
    assert result(f"{command} --where site==north")["n"] == 200


@pytest.mark.parametrize(
    "columns",
    [
        {"target": Y, "a": GUESS, "b": 1 - GUESS},
        {"y_true": Y, "a": CHANCE, "b": CHANCE**2},
        {"label": np.where(Y, "spam", "ham"), "a": CHANCE, "b": CHANCE**2},
        {"model": ["a", "b"] * 150, "id": np.arange(300) // 2, "target": Y, "guess": GUESS},
        {"model": ["a", "b"] * 150, "id": np.arange(300) // 2, "tokens": CHANCE},
    ],
)
def test_a_leaderboard_ranks_no_predictions(refusal, columns):
    save("t.csv", **columns)
    assert "--score-column" in refusal(f"leaderboard t.csv {UNIT}")


@pytest.mark.parametrize("extra", ["tokens", "n_tokens", "Average", "Mean score", "avg.", "total"])
def test_a_leaderboard_leaves_out_what_is_no_model(result, extra):
    scores = {"a": OK, "b": GUESS, extra: (OK + GUESS) / 2}
    save("t.csv", **scores)
    assert {model["name"] for model in result(f"leaderboard t.csv {UNIT}")["models"]} == {"a", "b"}
    for frame in (scores, pd.DataFrame(scores), pl.DataFrame(scores)):
        with pytest.raises(pb.InputError, match="no model"):
            pb.leaderboard(frame, score_range=(0, 1))


def test_of_two_runs_in_one_path_the_user_names_the_baseline(cli, refusal, result):
    for day, scores in (("01", OK), ("02", OK * Y)):
        lm_eval_run(Path("logs", day), scores.tolist(), model=f"day{day}")
        save(f"tables/day{day}.csv", id=np.arange(300), ok=scores)
    save(
        "long.csv",
        model=np.repeat(["day01", "day02"], 300),
        id=[*range(300)] * 2,
        ok=[*OK, *OK * Y],
    )
    for data in (f"logs {UNIT}", f"tables {SCORE}", f"tables/*.csv {SCORE}", f"long.csv {SCORE}"):
        assert "--baseline" in refusal(f"compare {data} --require 0")
        assert cli(*f"compare {data} --require 0 --baseline day01 --out run".split()).code == 1
        assert cli("verify", "run", "--data", data.split()[0]).code == 0
        assert result(f"compare {data} --baseline day02")["comparison"]["verdict"] == "better"
    assert "--baseline" in refusal(f"compare logs/01 logs/02 {UNIT} --baseline day01")


@pytest.mark.parametrize("kind", ["csv", "json", "log"])
@pytest.mark.parametrize("out", ["data", "data/run"])
def test_a_result_inside_its_data_is_passed_over(cli, result, kind, out):
    command = f"certify data {UNIT} --out {out}" + " --score-column ok" * (kind != "log")
    if kind == "log":
        lm_eval_run(Path("data"), OK.tolist())
    else:
        save(f"data/rows.{kind}", ok=OK)
    first = result(command)
    assert result(command)["provenance"] == first["provenance"]
    if kind != "log":
        save(f"new.{kind}", ok=OK[::-1])
        assert cli("monitor", out, f"new.{kind}").code == 0
    Path("data/README.md").write_text("About these rows.")
    assert cli("verify", out, "--data", "data").code == 0
    Path("data/README.md").unlink()
    assert kind == "log" or cli("verify", out, "--data", "data/**/*").code == 0


def test_the_page_of_another_result_does_not_verify(cli, result):
    save("t.csv", ok=OK)
    result(f"certify t.csv {SCORE} --out run --name first")
    result(f"certify t.csv {SCORE} --out other --name second")
    Path("other/report.html").replace("run/report.html")
    failed = cli("verify", "run", "--data", "t.csv")
    assert (failed.code, "another result" in failed.out) == (1, True)
    assert cli("report", "run").code == cli("verify", "run").code == 0


def files_in(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("report.html", f"certify t.csv {SCORE} --out mine"),
        ("certificate.json", f"audit t.csv {SCORE} --out mine"),
        ("model.skops", f"certify t.csv {SCORE} --out mine"),
        ("loans.csv", "demo audit --out mine"),
        ("report.html", "demo certify --out mine"),
        ("report.html", "report run --out mine"),
        ("page.html", "report run --out mine/page.html"),
        ("table.pdf", "report run --out mine/table.pdf"),
        ("other", "report run --out mine/table.pdf"),
    ],
)
def test_a_users_own_file_is_never_replaced(refusal, result, name, command):
    save("t.csv", ok=OK)
    result(f"certify t.csv {SCORE} --out run")
    Path("mine").mkdir()
    Path("mine", name).write_text("My own work.")
    refusal(command)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["My own work."]


def test_only_a_result_that_is_not_monitored_is_replaced(cli, refusal, result):
    save("t.csv", ok=OK)
    save("bad.csv", ok=0 * OK)
    for _ in range(2):
        result(f"certify t.csv {SCORE} --out run")
    assert cli("monitor", "run", "bad.csv").code == 1
    before = files_in("run")
    for command in (f"certify t.csv {SCORE} --out run", "demo certify --out run"):
        assert "a monitor" in refusal(command)
    assert files_in("run") == before
    assert cli("report", "run").code == 0
    assert "ALARM" in Path("run/report.html").read_text()


def test_a_stored_result_names_no_row_no_other_file_and_no_folder(result, tmp_path):
    home = tmp_path / "private"
    save(home / "p.csv", email=EMAILS[10:], p=GUESS[10:])
    save(home / "y.csv", email=EMAILS[:-10], y=Y[:-10])
    save(
        home / "set/a.csv",
        email=[*EMAILS[:50] * 6, "Total"],
        ok=[*np.tile(OK[:50], 6), 6 * OK[:50].sum()],
    )
    (home / "set/salaries.txt").write_text("secret")
    (home / "weights.bin").write_text("weights")
    for name, first in (("new", 0), ("old", 10)):
        save(home / f"two/{name}.csv", email=EMAILS[first:], ok=OK[first:])
    log = inspect_log([*OK.tolist(), None], metrics={"accuracy": {"value": 0.01}})
    for sample in log["samples"]:
        sample["id"] = f"{sample['id']}@example.org"
    log["eval"]["dataset"]["sample_ids"] = [sample["id"] for sample in log["samples"]]
    (home / "log.json").write_text(json.dumps(log))
    lines = [f"{email},some text,1" for email in EMAILS[:25]]
    lines[10], lines[13] = f'{EMAILS[10]},"some text,0', f'{EMAILS[13]},a disk of 5",1'
    (home / "quotes.csv").write_text("\n".join(["email,prompt,ok", *lines]))
    for command in (
        f"audit {home}/p.csv --truth {home}/y.csv --target y --prediction p --missing drop",
        f"certify {home}/set {SCORE} --skip-summaries --assume repeating-id --model-file "
        f"{home}/weights.bin",
        f"certify {home}/set {SCORE} --skip-summaries --groups email",
        f"compare {home}/two/new.csv {home}/two/old.csv {SCORE} --missing worst",
        f"leaderboard {home}/two {SCORE} --missing drop",
        f"certify {home}/log.json {UNIT} --missing drop --assume summary-differs",
        f"certify {home}/quotes.csv {SCORE} --multiline",
    ):
        result(f"{command} --out {home}/run")
        for content in files_in(home / "run").values():
            assert not re.findall(rb"@example|salaries|private|" + tmp_path.name.encode(), content)


def test_nothing_is_stored_about_one_person(result):
    error = np.append(777_123.0, RNG.integers(1, 900, 299))
    save("t.csv", pay=error + 30_000, guess=np.full(300, 30_000), team=["boss", *["staff"] * 299])
    options = "--target pay --prediction guess --metric error@0.5 --by team --out run"
    (alone,) = (c for c in result(f"audit t.csv {options}")["claims"] if c["subgroup"] == "boss")
    assert (alone["observed"], alone["lower"]) == (None, 0)


@pytest.mark.parametrize(
    ("columns", "command", "flags"),
    [
        (PATIENTS, f"certify t.csv {SCORE}", "--groups patient_id"),
        ({"ok": [np.nan, *OK]}, f"audit t.csv {SCORE}", "--missing worst"),
        ({"model": ["a b", "c"] * 150, "ok": OK}, f"certify t.csv {SCORE}", "--where 'model==a b'"),
        (
            PATIENTS | {"ok": [np.nan, *PATIENTS["ok"][1:]]},
            f"certify t.csv {SCORE}",
            "--missing worst --groups patient_id",
        ),
        (
            {"y": [-1] * 20 + [0, 1, 2] * 40, "p": [0] * 20 + [0, 1, 2] * 40},
            "audit t.csv --target y --prediction p",
            "--where 'y!=-1'",
        ),
        (
            {"id": [*range(100), *range(99)], "ok": OK[:199]},
            f"certify t.csv {SCORE} --attempts pass@2",
            "--missing worst",
        ),
        (
            {"model": ["a"] * 100 + ["b"] * 99, "id": [*range(100), *range(99)], "ok": OK[:199]},
            f"leaderboard t.csv {SCORE} --out run",
            "--missing worst",
        ),
    ],
)
def test_a_refusal_ends_with_the_command_that_works(refusal, columns, command, flags):
    save("t.csv", **columns)
    assert refusal(command).endswith(f"This would work:\n  pacbayes {command} {flags}\n")


@pytest.mark.parametrize(
    ("columns", "command"),
    [
        ({"ok": [np.nan, *OK]}, f"certify t.csv {SCORE} --missing=refuse"),
        ({"ok": [np.nan, 7, *OK]}, f"certify t.csv {SCORE}"),
        (
            {"y": Y, "p": [np.nan, *CHANCE[1:]]},
            "audit t.csv --target y --prediction p --choose-threshold --require recall>=0.5",
        ),
        (
            PATIENTS | {"y": np.repeat(Y[:50], 6), "ok": np.repeat(CHANCE[:50], 6)},
            "audit t.csv --target y --prediction ok --metric ks",
        ),
    ],
)
def test_no_command_is_promised_that_would_be_refused(refusal, columns, command):
    save("t.csv", **columns)
    assert "work:" not in refusal(command)


def test_trying_a_remedy_writes_nothing(cli):
    save("t.csv", **PATIENTS)
    assert cli(*f"certify t.csv {SCORE} --out run".split()).code == 2
    assert not Path("run").exists()


@pytest.mark.parametrize("job", ["audit", "certify", "compare", "leaderboard"])
def test_each_flag_has_its_keyword_and_each_keyword_its_flag(cli, job):
    flags = re.findall(r"^  --([a-z-]+)", cli(job, "--help").out, re.MULTILINE)
    flags = {flag.replace("-", "_") for flag in flags} - {"json"}
    function = getattr(pb, job)
    for keyword in flags:  # An unknown keyword would give a TypeError.
        with pytest.raises(pb.InputError):
            function("absent.csv", **{keyword: None})
    parameters = inspect.signature(function).parameters.values()
    keywords = {parameter.name for parameter in parameters if parameter.kind.name == "KEYWORD_ONLY"}
    # These have the names of scikit-learn, or say in their names which way is better.
    spelled = {"metrics": "metric", "weights": "weight", "judge": "judge_column"}
    spelled |= dict.fromkeys(["y_range", "loss_range", "score_range"], "range")
    assert {spelled.get(keyword, keyword) for keyword in keywords - {"side"}} <= flags
