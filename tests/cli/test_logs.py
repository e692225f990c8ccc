"""Evaluation logs, attempts and pairing, through the commands."""

import json
import random
import shutil

import pytest

from tests.readers.logs import (
    as_archive,
    helm_run,
    inspect_log,
    lighteval_run,
    lm_eval_run,
    promptfoo_results,
)

UNIT = ("--range", 0, 1)
SEVENTY = [0, 1, 1, 1, 0, 1, 1, 0, 1, 1] * 10


@pytest.fixture
def certify(cli):
    """The certificate's JSON, or the text of a refusal."""

    def call(*arguments, command="certify"):
        result = cli(command, *arguments, *([] if "--range" in arguments else UNIT), "--json")
        assert result.code in (0, 2), result.err
        return json.loads(result.out) if result.code == 0 else result.err

    return call


@pytest.fixture
def compare(certify):
    return lambda *arguments: certify(*arguments, command="compare")


@pytest.fixture
def inspect(tmp_path):
    def write(values, name="log.eval", **options):
        log, path = inspect_log(values, **options), tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(as_archive(log) if name.endswith(".eval") else json.dumps(log).encode())
        return path

    return write


@pytest.fixture
def table(tmp_path):
    def write(name, header, rows):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


def figures(found):
    return found["n"], pytest.approx(found["bound"], abs=1e-6)


def warned(found):
    return set(found["codes"]["warnings"])


def shuffled(inspect, scores, seed, **options):
    """A run whose ids were given after the questions were shuffled."""
    order = random.Random(seed).sample(range(len(scores)), len(scores))
    values = ["IC"[scores[question]] for question in order]
    return inspect(values, f"{seed}.eval", sample=lambda n: {"input": f"Q{order[n]}"}, **options)


def test_two_filters_do_not_double_n(certify, tmp_path):
    for early in (False, True):
        filters = ("strict", "loose")
        path = lm_eval_run(tmp_path, [0, 1, 1, 1, 1] * 20, filters=filters, early=early)
        assert "'strict', 'loose'. Choose one with --filter" in certify(path)
        assert figures(certify(path, "--filter", "strict")) == (100, 1 - 0.277200249671)


def test_a_filter_serves_a_suite_in_which_some_tasks_have_none(certify, tmp_path):
    lm_eval_run(tmp_path, [1] * 5, "a", text="a", filters=("strict", "loose"))
    plain = lm_eval_run(tmp_path, [1] * 5, "b", text="b")
    assert certify(tmp_path, "--filter", "strict")["n"] == 10
    assert "No log has the filter" in certify(plain, "--filter", "sex==F")


def test_crashed_samples_are_refused_or_charged(certify, inspect):
    path = inspect((["C"] * 8 + ["I", None]) * 10)
    assert "sample 'q9'" in certify(path)
    assert figures(certify(path, "--missing", "worst")) == (100, 1 - 0.277200249671)
    assert certify(path, "--missing", "drop")["n"] == 90


def test_grades(certify, inspect):
    assert certify(inspect(["C", "I", "P", "N"]))["empirical"] == 0.375
    for bad in (1.5, "inf", "excellent"):
        assert "sample 'q1'" in certify(inspect(["C", bad]))


@pytest.mark.parametrize(("epochs", "method"), [(1, "clopper-pearson"), (5, "gaffke")])
def test_epochs_change_nothing(certify, inspect, epochs, method):
    found = certify(inspect(["C", "C", "I", "C", "C"] * 5, epochs=epochs))
    assert (*figures(found), found["method"]) == (25, 1 - 0.375405135125, method)
    assert "on a new question" in found["claim"]
    assert "group" not in found["claim"]


def test_the_logs_own_summary_is_no_score(certify, inspect):
    path = inspect(["C"] * 14 + ["I"] * 293, metrics={"accuracy": {"value": 0.99}})
    assert "--assume summary-differs" in certify(path)
    found = certify(path, "--assume", "summary-differs")
    assert figures(found) == (307, 0.0277770679423)
    assert "'mockllm/model'" in found["claim"]
    assert "summary-differs" in warned(found)


HALF_FAIL_ONCE = ["C", ("C", "C", "I", "C")] * 50


@pytest.mark.parametrize(
    ("reducer", "mean", "words"),
    [
        ("at_least_4", 0.5, "all of 4 attempts"),
        ("pass_k_4", 0.5, "all of 4 attempts"),
        ("min", 0.5, "worst of 4 attempts"),
        ("pass_k_2", 0.75, "all of 2 attempts"),
        ("pass_at_1", 0.875, "any of 1 attempt (pass@1)"),
        ("at_least_3", 1, "at least 3 of 4 attempts"),
        ("mean", 0.875, "mean of 4 attempts"),
        *((name, 1, "of 4 attempts") for name in ("max", "median", "mode", "majority")),
    ],
)
def test_the_logs_reducer_is_applied_and_named(certify, inspect, reducer, mean, words):
    found = certify(inspect(HALF_FAIL_ONCE, epochs=4, reducers=[reducer]))
    assert (found["n"], found["empirical"]) == (100, pytest.approx(mean))
    assert f"{words}, is at least" in found["claim"]
    if mean == 0.5:
        assert (*figures(found), found["method"]) == (100, 0.413622, "clopper-pearson")


def test_unknown_and_several_reducers_need_a_choice(certify, inspect):
    path = inspect(HALF_FAIL_ONCE, epochs=4, reducers=["mine"])
    assert "'mine', which is not known" in certify(path)
    assert certify(path, "--attempts", "mean")["empirical"] == 0.875
    path = inspect(HALF_FAIL_ONCE, epochs=4, reducers=["mean", "at_least_4"])
    assert "'mean', 'at-least-4'. Choose one with --attempts" in certify(path)
    assert certify(path, "--attempts", "at_least_4")["empirical"] == 0.5
    assert "needs 5 attempts" in certify(path, "--attempts", "pass@5", "--missing", "worst")


def test_a_threshold_that_the_log_leaves_out(certify, inspect):
    values = [(5, 8), (2, 10), (5, 5), (4, 9)]
    path = inspect(values, epochs=2, reducers=["at_least_2"], reduced=[1, 0, 1, 0])
    found = certify(path, "--range", 0, 10)
    assert (found["empirical"], found["scope"]["range"]) == (0.5, [0, 1])


def test_missing_attempts(certify, inspect):
    values = [("C", None, "C")] * 10 + ["C"] * 10
    every, best = (inspect(values, f"{r}.eval", epochs=3, reducers=[r]) for r in ("min", "max"))
    assert "sample 'q0' (epoch 2)" in certify(every)
    assert certify(every, "--missing", "worst")["empirical"] == 0.5
    assert certify(best, "--missing", "worst")["empirical"] == 1
    assert certify(every, "--missing", "drop")["n"] == 10
    assert certify(every, "--missing", "drop", "--attempts", "all-of-2")["n"] == 20


def test_no_majority_is_missing(certify, inspect):
    path = inspect([("C", "I"), "C"], epochs=2, reducers=["majority"])
    assert "no value has a majority" in certify(path)
    assert certify(path, "--missing", "worst")["empirical"] == 0.5


def test_lower_is_better_where_the_summary_says_so(cli, certify, tmp_path):
    lower = {"higher_is_better": False}
    for metric in ("wer", "harm"):
        path = lm_eval_run(tmp_path / metric, ([1] * 9 + [0]) * 10, metric=metric, setting=lower)
        for named in ([], ["--score-column", metric], ["--loss-column", metric]):
            result = cli("certify", path, *named, *UNIT, "--require", 0.2, "--json")
            assert (result.code, *figures(json.loads(result.out))) == (1, 100, 0.944737)
    lm_eval_run(path.parent, [1] * 9, "other", text="o")
    assert "lower is better for 'harm'" in certify(path.parent)
    turned = ("--loss-column", "exact_match", "--where", "task==other")
    assert "Use --score-column" in certify(path.parent, *turned)
    against = certify(path.parent, *turned, "--assume", "against-direction")
    assert (against["side"], warned(against)) == ("upper", {"against-direction"})


def test_what_is_no_mean_is_refused_with_the_reason(certify, tmp_path):
    path = lm_eval_run(tmp_path, [-3.5] * 9, metric="perplexity", summary=None)
    for more in ([], ["--score-column", "perplexity", "--clip"], ["--attempts", "mean"]):
        assert "log-likelihood" in certify(path, *more)
    path = lm_eval_run(tmp_path, [1, 0, 1], setting={"aggregation": "median"})
    assert "by 'median', not by the mean" in certify(path)
    assert "over all samples at once" in certify(path, "--score-column", "bleu")


def test_five_prompts_count_once(certify, tmp_path):
    for prompt in range(5):
        lm_eval_run(tmp_path, SEVENTY, f"prompt{prompt}")
    for more in ([], ["--strata", "task"], ["--groups", "sample"]):
        found = certify(tmp_path, *more)
        assert (found["n"], found["scope"]["pooled"], warned(found)) == (100, False, set())
    assert figures(certify(tmp_path)) == (100, 0.615779)


def test_shuffled_runs_are_matched_by_content(certify, compare, inspect):
    runs = [shuffled(inspect, SEVENTY, seed) for seed in range(3)]
    assert figures(certify(*runs)) == (100, 0.615779)
    assert certify(*runs, "--attempts", "all-of-3")["empirical"] == pytest.approx(0.7)
    same = compare(*runs[:2])
    assert (same["n"], same["evidence"]["sample_variance"]) == (100, 0)


def test_equal_ids_are_not_equal_questions(certify, compare, inspect):
    first = inspect(["C"] * 9, "a.eval")
    second = inspect(["I"] * 9, "b.eval", sample=lambda n: {"input": f"Other {n}"})
    assert certify(first, second)["n"] == 18
    assert "lacks 9 of the 18" in compare(first, second)
    assert compare(first, second, "--missing", "worst")["comparison"]["verdict"] == "undecided"
    assert compare(first, second, "--on", "sample")["n"] == 9


def test_pooled_models(certify, tmp_path):
    for summary, date in [("x", "2026-01-01"), (None, "2026-02-01")]:
        paths = [
            lm_eval_run(
                tmp_path / f"{summary}", SEVENTY, model=m, date=f"{date}T0{m}", summary=summary
            )
            for m in "12"
        ]
        assert "different models" in certify(*paths)
    assert "of '2' on" in certify(tmp_path / "x", "--where", "model==2")["claim"]


def test_a_table_of_several_models(certify, compare, table, monkeypatch):
    rows = [(f"m{m}", q, (q + m) % 2) for m in range(93) for q in range(20)]
    path = table("long.csv", "model,question,ok", rows)
    monkeypatch.setattr("pacbayes._read.limits.CHUNK_BYTES", 999)
    assert "Column 'model' names" in certify(path, "--score-column", "ok")
    one = certify(path, "--score-column", "ok", "--where", "model==m7")
    assert (one["n"], warned(one)) == (20, set())
    pair = table("two.csv", "model,question,ok", rows[:20] + rows[39:19:-1])
    found = compare(pair, "--score-column", "ok", "--baseline", "m1")
    assert "'m0' minus that of 'm1'" in found["claim"]


def test_groups_from_metadata(certify, inspect):
    values = ["I" if n % 5 == 0 else "C" for n in range(500)]
    path = inspect(values, "log.json", sample=lambda n: {"metadata": {"passage": f"p{n % 25}"}})
    assert figures(certify(path, "--groups", "metadata.passage")) == (25, 0.624595)
    assert "--groups metadata.passage" in certify(path)
    clustered = inspect(
        values,
        "log.json",
        sample=lambda n: {"metadata": {"topic": n % 25}},
        metrics={"stderr": {"value": 0.1, "params": {"cluster": "topic"}}},
    )
    assert figures(certify(clustered)) == (25, 0.624595)


def test_an_unfinished_run(certify, tmp_path):
    log = inspect_log(["C"] * 14, planned=16, status="started") | {"total_samples": 60}
    for number, sample in enumerate(log["samples"]):
        sample["metadata"] = {"odd": number % 2}
    (path := tmp_path / "log.json").write_text(json.dumps(log))
    found = certify(path, "--missing", "worst")
    assert (found["scope"]["charged"], found["n"]) == (46, 60)
    assert certify(path, "--missing", "worst", "--where", "metadata.odd==1")["n"] == 53


def test_retries_and_copies_are_no_further_attempts(certify, inspect, tmp_path):
    run = {"task_id": "t", "epochs": 2}
    inspect(["C", None], "logs/1.eval", planned=4, status="error", created="1", **run)
    scorers = [{"name": "match"}]
    inspect([None], "logs/0.eval", planned=4, status="error", created="0", scorers=scorers, **run)
    for name in ("logs/2.eval", "logs/2.json"):
        inspect(["C", "I", ("C", "I"), "C"], name, created="2", **run)
    found = certify(tmp_path / "logs", "--attempts", "all-of-2")
    assert (found["n"], found["empirical"], warned(found)) == (4, 0.5, set())


def test_tasks_with_different_questions_are_strata(certify, table, tmp_path):
    lm_eval_run(tmp_path / "run", [0] * 40, "small", text="a")
    lm_eval_run(tmp_path / "run", [1] * 360, "large", text="b", metric="acc")
    by_row, by_task = certify(tmp_path / "run"), certify(tmp_path / "run", "--strata", "task")
    assert (by_row["n"], by_row["empirical"], warned(by_row)) == (400, 0.9, set())
    assert by_row["method"] == "clopper-pearson"
    assert "it weights questions, not tasks" in by_row["claim"]
    assert (by_task["n"], by_task["empirical"]) == (400, 0.5)
    assert "groups weigh equally" in certify(tmp_path / "run", "--groups", "task")["claim"]
    assert "no column 'typo'" in certify(
        tmp_path / "run", *(f"--score-column={name}" for name in ("acc", "exact_match", "typo"))
    )
    plain = table("t.csv", "task,right", [("a", 0)] * 10 + [("b", 1)] * 990)
    assert "not tasks" in certify(plain, "--score-column", "right")["claim"]


def test_a_few_questions_in_two_tasks(certify, inspect):
    first = inspect(["C"] * 50, "a.eval", task="a")
    second = inspect(
        ["I"] * 50, "b.eval", task="b", sample=lambda n: {"input": f"What is {49 + n}?"}
    )
    assert certify(first, second)["n"] == 99
    assert certify(first, second, "--strata", "task")["empirical"] == 0.5


def test_one_task_with_other_arguments_is_another_stratum(certify, inspect):
    paths = [
        inspect(["C"] * 9, f"{s}.eval", task_args={"s": s}, sample=lambda n, s=s: {"target": s})
        for s in "ab"
    ]
    assert certify(*paths)["scope"]["pooled"]


@pytest.fixture
def suites(tmp_path):
    for model, scores in [("new", [1] * 40), ("old", [1, 0] * 20)]:
        for task in "ab":
            lm_eval_run(tmp_path / "runs" / model, scores, task, model, text=task)
    return tmp_path / "runs" / "new", tmp_path / "runs" / "old"


def test_compare_suites(compare, suites):
    new, old = suites
    for found in (compare(new, old), compare(new.parent, "--baseline", "old")):
        assert (found["n"], found["empirical"], found["comparison"]["verdict"]) == (
            80,
            0.5,
            "better",
        )
        assert "'new' minus that of 'old' on a new question" in found["claim"]
    next(old.glob("samples_b*")).unlink()
    assert "'old' lacks 40 of the 80 questions" in compare(new, old)
    assert compare(new, old, "--missing", "drop")["n"] == 40
    assert compare(new, old, "--missing", "worst")["empirical"] == 0.25
    assert compare(old, new, "--missing", "worst")["empirical"] == -0.75


def test_compare_needs_one_rule(compare, inspect):
    new = inspect(["C"] * 40, "new.eval", model="new", epochs=2)
    assert compare(new, inspect(["C", "I"] * 20, epochs=3))["empirical"] == 0.5
    best = [inspect(["C"] * 9, f"{n}.eval", epochs=n, reducers=["max"]) for n in (2, 3)]
    assert "'best of 2 attempts', 'best of 3 attempts'" in compare(*best)
    assert compare(*best, "--attempts", "pass@2")["n"] == 9


def test_samples_that_never_ran_pair_with_what_is_left(compare, inspect):
    whole = shuffled(inspect, [1] * 20, 0)
    part = inspect(["C"] * 5, planned=20, status="error", sample=lambda n: {"input": f"Q{n}"})
    found = compare(part, whole, "--missing", "worst")
    assert (found["n"], found["empirical"], found["scope"]["charged"]) == (20, -0.75, 15)


def test_the_other_tools(certify, compare, tmp_path):
    path = tmp_path / "promptfoo.json"
    path.write_text(json.dumps(promptfoo_results({"a": [True] * 9, "b": [False] * 9}, repeat=2)))
    assert "different models" in certify(path, "--score-column", "success")
    found = compare(path, "--score-column", "success", "--attempts", "pass@2", "--baseline", "b")
    assert (found["n"], found["empirical"]) == (9, 1)
    helm_run(tmp_path / "helm", SEVENTY)
    assert figures(certify(tmp_path / "helm", "--score-column", "exact_match")) == (100, 0.615779)
    lighteval_run(tmp_path / "light", SEVENTY)
    assert figures(certify(tmp_path / "light", "--score-column", "acc")) == (100, 0.615779)
    assert certify(tmp_path / "light", "--score-column", "wer")["side"] == "upper"


def test_no_hint_points_at_a_summary(certify, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"stats": {"successes": 8, "total": 10}}))
    assert "successes" not in certify(tmp_path / "s.json")


def test_attempts_in_a_table(certify, table):
    rows = [
        (q, int(q % 2 or again), 10 * (q % 2 == again == 0))
        for again in range(4)
        for q in range(100)
    ]
    path = table("t.csv", "question,ok,lost", [(q, min(ok, 1), lost) for q, ok, lost in rows])
    every = ("--attempts", "all-of-4", "--groups", "question")
    found = certify(path, "--score-column", "ok", *every)
    assert figures(found) == (100, 0.413622)
    assert "a new question, all of 4 attempts" in found["claim"]
    lost = certify(path, "--loss-column", "lost", "--range", 0, 10, *every)
    assert (lost["side"], *figures(lost)) == ("upper", 100, 1 - 0.413622)
    assert certify(path, "--score-column", "ok", *every[:2])["bound"] == found["bound"]
    bare = table("bare.csv", "ok,lost", [row[1:] for row in rows])
    assert "--on COL" in certify(bare, "--score-column", "ok", *every[:2])


def test_tables_are_paired_by_id_in_any_order(compare, table):
    rows = [(n, f"Q{n}", n % 3, n % 2) for n in range(60)]
    ok = ("--score-column", "ok")
    for header in ("id,x,y,ok", "x,text,y,ok", "x,y,z,ok"):
        cells = [(a, b if "text" in header else 0, c, d) for a, b, c, d in rows]
        first, second = table("a.csv", header, cells), table("b.csv", header, cells[::-1])
        found = compare(first, second, *ok, *(["--on", "x"] if "z" in header else []))
        assert (found["n"], found["evidence"]["sample_variance"]) == (60, 0)
    first, second = table("a.csv", "id,x,y,ok", rows), table("b.csv", "id,x,y,ok", rows[10:])
    assert "'b.csv' lacks 10 of the 60" in compare(first, second, *ok)
    assert compare(first, second, *ok, "--missing", "drop", "--groups", "y")["n"] == 3
    other = table("b.csv", "id,x,y,ok", [(n, x, y + 1, ok) for n, x, y, ok in rows[::-1]])
    assert "another 'y'" in compare(
        first, other, "--target=y", "--prediction=ok", "--loss=zero-one"
    )


def test_verify_repeats_every_choice(cli, inspect, suites, table, tmp_path):
    new, old = suites
    lower = {"higher_is_better": False}
    for task in "ab":
        lm_eval_run(tmp_path / "wer", [0.1, 0.3], task, text=task, metric="harm", setting=lower)
    attempts = table("t.csv", "q,ok", [(n // 3, n % 2) for n in range(30)])
    for command, paths, options in [
        ("certify", [inspect(HALF_FAIL_ONCE, epochs=4)], ["--attempts", "pass^2"]),
        ("certify", [attempts], ["--attempts=pass@2", "--groups=q", "--score-column=ok"]),
        ("certify", [tmp_path / "wer"], []),
        ("compare", [old, new], ["--strata", "task"]),
    ]:
        assert cli(command, *paths, *options, *UNIT, "--out", tmp_path / "out").code == 0
        given = [part for path in paths[::-1] for part in ("--data", path)]
        result = cli("verify", tmp_path / "out", *given)
        assert (result.code, "support the words" in result.out) == (0, True), result.out
    moved = shutil.copytree(new.parent, tmp_path / "moved", ignore=shutil.ignore_patterns("res*"))
    assert cli("verify", tmp_path / "out", "--data", moved).code == 0


def test_a_judge_in_a_log(certify, inspect):
    def scores(number):
        human = {"human": {"value": number % 2}} if number % 3 == 0 else {}
        return {"scores": {"grader": {"value": number % 2}, **human}}

    columns = ("--score-column", "human", "--judge-column", "grader")
    assert "labelled 10 of 30" in certify(inspect([0] * 30, sample=scores), *columns)["claim"]
    twice = certify(inspect([0] * 30, epochs=2, sample=scores), *columns)
    assert "labelled 10 of 30" in twice["claim"]


def test_every_models_value_for_every_question(certify, suites):
    root = suites[0].parent
    lm_eval_run(root / "unnamed", [0] * 40, "a", text="a", summary=None)
    found = certify(root, "--missing", "worst", "--strata", "task", command="leaderboard")
    observed = {model["name"]: model["observed"] for model in found["models"]}
    assert (observed, found["scope"]["charged"]) == ({"new": 1, "old": 0.5, "unnamed": 0}, 40)
    assert found["models"][2]["upper"] > 0.5


def test_looking_again_takes_batches(certify, tmp_path):
    for batch in "12":
        lm_eval_run(tmp_path, SEVENTY, text=batch, date=f"2026-01-0{batch}T03-04-05.678901")
    found = certify(tmp_path, "--method", "anytime")
    assert (found["n"], warned(found)) == (200, set())
