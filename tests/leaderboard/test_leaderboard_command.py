"""`pacbayes leaderboard`."""

import json

import numpy as np
import polars as pl
import pytest

import pacbayes as pb
from tests.readers.logs import (
    helm_run,
    inspect_log,
    lighteval_run,
    lm_eval_run,
    promptfoo_results,
)

RNG = np.random.default_rng(0)
SCORES = {name: 1 * (RNG.random(200) < p) for name, p in (("a", 0.5), ("b", 0.9), ("c", 0.1))}
RANKS = {"b": (1, 1), "a": (2, 2), "c": (3, 3)}
WIDE = pl.DataFrame({"id": np.arange(200), "task": np.repeat(["x", "y"], [80, 120]), **SCORES})
LONG = WIDE.unpivot(list(SCORES), index=["id", "task"], variable_name="model", value_name="score")


@pytest.fixture
def board(cli, tmp_path):
    """The JSON, which has been verified against its data; or the text of a refusal."""

    def call(data, *options, verify=True):
        if isinstance(data, pl.DataFrame):
            data.write_csv(data := tmp_path / "table.csv")
        limits = [] if "--range" in options else ["--range", 0, 1]
        limits += ["--out", tmp_path / "out"] if verify else []
        result = cli("leaderboard", data, *options, *limits, "--json")
        assert result.code in (0, 2), result.err
        if result.code:
            return result.err
        if verify:
            checked = cli("verify", tmp_path / "out", "--data", data)
            assert checked.code == 0, checked.out + checked.err
        return json.loads(result.out)

    return call


def ranks(found):
    return {one["name"]: (one["best_rank"], one["worst_rank"]) for one in found["models"]}


def figures(found):
    cells = [cell for one in found["models"] for cell in (one, *one["tasks"])]
    return [cell[key] for cell in cells for key in ("observed", "lower", "upper")]


def test_every_layout_gives_what_python_gives(board, tmp_path):
    def wanted(kind):
        """A log says that its scores are 0 or 1 by definition, as Booleans do."""
        scores = WIDE.select(*SCORES).cast(kind)
        return json.loads(pb.leaderboard(scores, score_range=(0, 1), by=WIDE["task"]).to_json())

    (tmp_path / "each").mkdir()
    for name in SCORES:
        own = WIDE.select("id", "task", score=name).sample(fraction=1, shuffle=True, seed=1)
        own.write_csv(tmp_path / "each" / f"{name}.csv")
        for task in "xy":
            scores = WIDE.filter(task=task)[name].to_list()
            lm_eval_run(tmp_path / "logs" / name, scores, task=task, model=name, text=task)
    renamed = LONG.rename({"model": "who", "id": "what", "score": "mark"})
    for data, *options in (
        [LONG.sample(fraction=1, shuffle=True, seed=0)],
        [renamed, "--model-column", "who", "--on", "what", "--score-column", "mark"],
        [WIDE],
        [WIDE.drop("id"), *(word for name in SCORES for word in ("--score-column", name))],
        [tmp_path / "each"],
        [logs := tmp_path / "logs"],
    ):
        found, kind = board(data, *options), pl.Boolean if data is logs else pl.Int64
        assert (ranks(found), found["n"]) == (RANKS, 200)
        assert figures(found) == pytest.approx(figures(wanted(kind)))
        assert not found["warnings"]


def test_other_tools_logs(board, tmp_path):
    passes = {name: [bool(one) for one in own] for name, own in SCORES.items()}
    (tmp_path / "promptfoo.json").write_text(json.dumps(promptfoo_results(passes)))
    (tmp_path / "inspect").mkdir()
    for name, own in SCORES.items():
        log = inspect_log(own.tolist(), epochs=2, model=name, run_id=name, task_id=name)
        (tmp_path / "inspect" / f"{name}.json").write_text(json.dumps(log))
        helm_run(tmp_path / "helm", own.tolist(), name)
        lighteval_run(tmp_path / "lighteval", own.tolist(), name)
    for path, *options in (
        ["inspect"],
        ["promptfoo.json", "--score-column", "success"],
        ["helm", "--score-column", "exact_match"],
        ["lighteval", "--score-column", "acc"],
    ):
        found = board(tmp_path / path, *options, verify=not options)
        assert (list(ranks(found).values()), found["n"]) == (list(RANKS.values()), 200)


def test_lower_is_better(board, tmp_path):
    turned = {name: (4 - best, 4 - best) for name, (best, _) in RANKS.items()}
    for name, own in SCORES.items():
        setting = {"higher_is_better": False}
        lm_eval_run(
            tmp_path / "logs" / name, own.tolist(), model=name, metric="wer", setting=setting
        )
    assert ranks(board(tmp_path / "logs")) == turned
    assert ranks(board(WIDE, "--lower-is-better")) == turned
    assert ranks(board(LONG, "--loss-column", "score")) == turned
    assert "which way 'test_error' is better" in board(LONG.rename({"score": "test_error"}))


def test_repeated_rows_count_once(board):
    for table in (LONG.drop("task"), WIDE.drop("task")):
        found = board(pl.concat([table] * 3))
        assert figures(found) == pytest.approx(figures(board(table, verify=False)))
        assert "mean of 3 attempts" in found["claim"]


def test_copies_under_new_ids(board):
    text = pl.format("What is the answer to {}?", pl.col("id"))
    copies = [LONG.with_columns(question=text, id=pl.col("id") + 200 * at) for at in range(3)]
    assert board(pl.concat(copies[:2]))["n"] == 200
    assert board(pl.concat(copies)).endswith("--groups question\n")
    assert board(pl.concat(copies), "--groups", "question")["n"] == 200


def test_ids_that_start_again_in_each_task(board):
    table = LONG.with_columns(id=pl.col("id") - 80 * (pl.col("task") == "y"))
    whole, merged = board(table), board(table, "--on", "id")
    assert (whole["n"], merged["n"]) == (200, 120)
    for found in (whole, merged):
        assert [(task["n"], task["observed"]) for task in found["models"][0]["tasks"]] == [
            (80, pytest.approx(SCORES["b"][:80].mean())),
            (120, pytest.approx(SCORES["b"][80:].mean())),
        ]


def test_a_table_by_task_that_cannot_be_made_is_left_out_unless_asked_for(board):
    table = LONG.with_columns(task=pl.col("task") + pl.col("model"))
    found = board(table, "--on", "id")
    assert (ranks(found), found["scope"]["pooled"]) == (RANKS, True)
    assert "no-table-by-task" in found["codes"]["notes"]
    assert "other tasks" in board(table, "--on", "id", "--by", "task")
    assert not board(LONG.rename({"task": "Task"}), "--groups", "task")["scope"]["pooled"]


def test_attempts(board):
    table = pl.concat([LONG, LONG.with_columns(score=pl.lit(0, pl.Int64))])
    for name, share in (("pass@2", 1), ("pass@1", 0.5), ("all-of-2", 0)):
        best = board(table, "--attempts", name, verify=share == 1)["models"][0]
        assert best["observed"] == pytest.approx(share * SCORES["b"].mean())


def test_models_that_lack_questions(board):
    table = LONG.filter((pl.col("model") != "a") | (pl.col("id") >= 30))
    refusal = board(table)
    assert all(words in refusal for words in ("'a' lacks 30 of the 200", "--complete", "worst"))
    shared, charged = (board(table, "--missing", how) for how in ("drop", "worst"))
    assert (shared["n"], charged["n"]) == (170, 200)
    assert "dropped: 30" in shared["claim"]
    assert "worst: 30" in charged["claim"]
    for options in (["--complete"], ["--model", "[bc]"], ["--model", "b", "--model", "c"]):
        found = board(table, *options)
        assert (ranks(found), found["n"]) == ({"b": (1, 1), "c": (2, 2)}, 200)
        assert "are ranked" in found["claim"]
        assert any(note.endswith(": 'a'.") for note in found["provenance"]["notes"])
    gap = WIDE.with_columns(a=pl.when(pl.col("id") > 0).then("a"))
    for options in (["--complete"], ["--model", "[bc]"]):
        assert list(ranks(board(gap, *options))) == ["b", "c"]


def test_a_model_that_skipped_the_hard_prompt_does_not_win(board, cli, tmp_path):
    for name, tasks in {"x": "bc", "y": "ac", "z": "b"}.items():
        for task, own in zip(("easy", "hard"), tasks, strict=False):
            lm_eval_run(tmp_path / "logs" / name, SCORES[own].tolist(), task=task, model=name)
    logs = tmp_path / "logs"
    assert "'z' lacks 200 of the 200 questions, or has them under fewer" in board(logs)
    assert "no rows" in board(logs, "--missing", "drop")
    assert "under fewer" in cli("compare", logs / "z", logs / "x", "--range", 0, 1).err
    assert ranks(board(logs, "--missing", "worst"))["z"] == (1, 3)
    assert list(ranks(board(logs, "--complete"))) == ["x", "y"]
    assert ranks(board(logs, "--where", "task==easy"))["z"] == (1, 2)


def test_a_run_with_other_shots_or_another_solver_is_another_model(board, tmp_path):
    for name, shots in ("a", 0), ("a", 5), ("b", 5):
        folder = tmp_path / "lm" / f"{name}{shots}"
        lm_eval_run(folder, SCORES[name].tolist(), model=name, date=f"2026-01-1{shots}")
        summary = next(folder.glob("results_*"))
        summary.write_text(summary.read_text().replace('{"sums": 0}', f'{{"sums": {shots}}}'))
    assert len(board(tmp_path / "lm")["models"]) == 3
    for name, model in zip(SCORES, "xxy", strict=True):
        log = inspect_log(SCORES[name].tolist(), model=model, solver=name, task_id=name)
        (tmp_path / "agents").mkdir(exist_ok=True)
        (tmp_path / "agents" / f"{name}.json").write_text(json.dumps(log))
    assert len(board(tmp_path / "agents", verify=False)["models"]) == 3


def test_a_logs_score_that_sounds_like_a_loss_needs_a_direction(board, tmp_path):
    for name, own in SCORES.items():
        lm_eval_run(tmp_path / name, own.tolist(), metric="toxicity", summary=None)
    assert "which way 'toxicity' is better" in board(tmp_path)
    assert ranks(board(tmp_path, "--loss-column", "toxicity", verify=False))["c"] == (1, 1)


def test_attempts_at_a_passages_questions_are_not_mixed(board, cli, tmp_path):
    table = pl.concat([LONG.with_columns(page=pl.col("id") // 4)] * 2)
    options = "--attempts", "pass@2", "--groups", "page"
    found = board(table, *options)
    assert (found["n"], found["models"][1]["observed"]) == (50, pytest.approx(SCORES["a"].mean()))
    table.filter(model="a").write_csv(path := tmp_path / "a.csv")
    for more, n in ((options, 50), (("--attempts", "pass@2", "--on", "id"), 200)):
        result = cli("certify", path, "--score-column", "score", "--range", 0, 1, *more, "--json")
        found = json.loads(result.out)
        assert (found["n"], found["empirical"]) == (n, pytest.approx(SCORES["a"].mean()))
        result = cli("audit", path, "--score-column", "score", "--range", 0, 1, *more, "--json")
        assert json.loads(result.out)["claims"][0]["n"] == n


def test_rows_that_are_no_attempts_or_no_questions(board):
    restarted = LONG.with_columns(id=pl.col("id") % 120).rename({"task": "subject"})
    assert board(restarted)["n"] == board(restarted, "--on", "subject", "--on", "id")["n"] == 200
    metrics = pl.concat(LONG.with_columns(metric=pl.lit(name)) for name in ("acc", "toxicity"))
    assert board(metrics).endswith("--where metric==acc\n")
    assert not board(metrics.rename({"metric": "variant"}))["warnings"]
    related = pl.concat(LONG.with_columns(problem="id", id=pl.col("id") + n) for n in (0, 200, 400))
    assert board(related).endswith("--groups problem\n")


def test_a_summary_or_a_label_is_no_model(board):
    table = WIDE.with_columns(Average=pl.mean_horizontal(*SCORES), best=1, label=pl.col("id") % 2)
    assert ranks(board(table)) == RANKS


def test_files_sorted_by_score_are_paired_by_their_text(board, tmp_path):
    (folder := tmp_path / "each").mkdir()
    for name in SCORES:
        own = WIDE.select(words=pl.format("Say {}", "id"), score=name)
        own.sort("score").write_csv(folder / f"{name}.csv")
    assert board(folder)["leads"] == board(WIDE.drop("task"))["leads"]


def test_logs_without_a_name_in_folders_of_one_name_stay_apart(board, tmp_path):
    for name, own in SCORES.items():
        lm_eval_run(folder := tmp_path / "logs" / name / "out", own.tolist())
        next(folder.rglob("results_*")).unlink()
    assert ranks(board(tmp_path / "logs")) == {f"{name}/out": own for name, own in RANKS.items()}


def test_the_design(board):
    table = LONG.with_columns(page=pl.col("id") // 4, half=pl.col("id") % 2)
    means = [SCORES["b"][:80].mean(), SCORES["b"][80:].mean()]
    assert board(table, "--strata", "task")["models"][0]["observed"] == pytest.approx(
        np.mean(means)
    )
    assert board(table, "--groups", "page")["n"] == 50
    one = board(table, "--where", "task==x")
    assert (one["n"], one["scope"]["pooled"], one["models"][0]["tasks"]) == (80, False, [])
    halves = board(table, "--by", "half")
    assert [scoring["task"] for scoring in halves["scorings"]] == [None, "0", "1"]
    assert halves["scope"]["pooled"]
    assert len(board(table, "--by", "half", "--by", "task")["scorings"]) == 5


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (LONG.drop("id"), [], "--on COL"),
        (LONG.drop("model"), [], "unclear which columns hold the models"),
        (LONG.filter(model="a"), [], "two models or more"),
        (LONG.rename({"score": "x"}).with_columns(y=1), [], "unclear which columns hold"),
        (LONG.with_columns(y=1), ["--score-column", "score", "--score-column", "y"], "give one"),
        (LONG.rename({"score": "errorRate"}), [], "which way"),
        (LONG.rename({"score": "perplexity"}), [], "which way"),
        (LONG, ["--model", "gpt"], "names no model"),
        (LONG, ["--by", "nothing"], "nothing"),
        (LONG, ["--by", "model"], "has the models"),
        (LONG, ["--range", 0, 0.5], "outside the declared range"),
        (LONG, ["--score-column", "score", "--loss-column", "id"], "exactly one way"),
    ],
)
def test_refusals(board, table, options, words):
    assert words in board(table, *options)


def test_a_word_among_a_models_scores_is_refused_and_loses_no_model(board):
    column = WIDE["a"].cast(pl.String).scatter(5, "timeout")
    assert "column 'a'" in board(WIDE.with_columns(column))


def test_swapped_names_fail_against_the_data(board, cli, tmp_path):
    board(LONG)
    path = tmp_path / "out" / "certificate.json"
    path.write_text(
        path.read_text().replace('"b"', '"z"').replace('"c"', '"b"').replace('"z"', '"c"')
    )
    path.with_name("report.html").unlink()
    assert cli("verify", path).code == 0
    assert cli("verify", path, "--data", tmp_path / "table.csv").code == 1


def test_strict_and_the_demo(cli, tmp_path):
    pl.concat([LONG, LONG.filter(score=0)]).write_csv(retried := tmp_path / "retried.csv")
    command = ("leaderboard", retried, "--range", 0, 1, "--assume", "uneven-attempts")
    assert (cli(*command).code, cli(*command, "--strict").code) == (0, 1)
    assert "Pairs ordered" in cli("demo", "leaderboard", "--out", tmp_path / "demo").out
    assert cli("verify", tmp_path / "demo", "--data", tmp_path / "demo" / "results.csv").code == 0


def test_livebench(board, data_dir, tmp_path):
    table = pl.read_parquet(data_dir / "evals" / "livebench.parquet")
    table = table.filter(pl.len().over("model") == 1136)
    table.write_parquet(tmp_path / "complete.parquet")
    assert board(tmp_path / "complete.parquet", verify=False)["ordered_pairs"] >= 410
    wide = table.pivot("model", index="question_id", values="score").drop("question_id")
    assert pb.leaderboard(wide.to_numpy(), score_range=(0, 1)).ordered_pairs >= 420
