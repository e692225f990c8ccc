"""Which attempts of a set of logs count, and whose answers to which questions they are."""

import json
import random

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from pacbayes import InputError
from pacbayes._read import ReadOptions, read_table
from tests.readers.logs import (
    as_archive,
    helm_run,
    inspect_log,
    joined,
    lighteval_run,
    lm_eval_run,
    promptfoo_results,
)


def signs(attempts):
    return {sign.code for sign in attempts.table.signs}


def questions(attempts):
    return len(set(attempts.question))


def scores(attempts):
    return attempts.table.numbers(attempts.scores[0])


def planned(attempts):
    return ~attempts.table.series("ran").to_numpy()


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


@pytest.fixture
def inspect(tmp_path):
    """Write a run of Inspect. Its samples have ids that no other run has, unless it says so."""
    runs = iter(range(99))

    def write(values=("C", "I") * 5, plan=None, sample=lambda n: {}, **spec):
        run = next(runs)
        log = inspect_log(values, sample=sample, **{"task_id": f"run{run}"} | spec)
        for entry in log["samples"]:
            entry.setdefault("uuid", f"{log['eval']['task_id']}-{entry['id']}-{entry['epoch']}")
        (path := tmp_path / f"{run}.json").write_text(json.dumps(log | {"plan": plan or {}}))
        return path

    return write


@pytest.fixture
def lm_eval(tmp_path):
    """Write a run of lm-eval, with more in its summary and in its tasks' configurations."""
    days = iter(range(10, 28))

    def write(tasks=None, scores=(1, 0) * 5, doc=None, **summary):
        date = f"2026-01-{next(days)}"
        for task, config in (tasks or {"sums": {}}).items():
            path = lm_eval_run(tmp_path, scores, task, date=date, text=task, doc=doc)
            beside = tmp_path / f"results_{date}.json"
            edit(beside, lambda document, t=task, c=config: document["configs"][t].update(c))
        edit(beside, lambda document: document.update(summary))
        return path

    return write


def step(solver, **params):
    return {"steps": [{"solver": solver, "params": params}]}


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        (
            {"model_generate_config": {"effort": "high", "top_p": 1}},
            {"model_generate_config": {"effort": "low", "top_p": 1}},
            ["m (effort=high)", "m (effort=low)"],
        ),
        ({}, {"plan": {"config": {"temperature": 1.0}}}, ["m", "m (temperature=1)"]),
        ({}, {"solver": "inspect_ai/react", "solver_args": {"a": 2}}, ["m", "m (solver=react)"]),
        (
            {"task_args": {"cot": True}},
            {"task_args": {"cot": False}},
            ["m (cot=false)", "m (cot=true)"],
        ),
        ({"plan": step("a")}, {"plan": step("b")}, ["m (plan=a)", "m (plan=b)"]),
        ({"plan": step("a", k=1)}, {"plan": step("a", k=5)}, ["m (a.k=1)", "m (a.k=5)"]),
        ({}, {"config": {"message_limit": 5}}, ["m", "m (message_limit=5)"]),
        (
            {"model_generate_config": {"seed": 1, "max_connections": 2}, "task_args": {"shard": 0}},
            {"model_args": {"batch_size": 8}, "config": {"limit": 10}, "task_args": {"shard": 1}},
            ["m"],
        ),
    ],
)
def test_settings_that_change_the_answers_make_another_model(inspect, first, second, names):
    inspect(model="m", **first)
    attempts = joined(inspect(model="m", **second).parent, attempts="max")
    assert (list(attempts.model.names), list(attempts.task.names)) == (names, ["sums"])
    assert list(attempts.table.labels("model")) == attempts.model.tolist()
    assert len(set(attempts.unit)) == 10 * len(names)


def test_a_name_holds_no_long_setting(inspect):
    inspect(model="m", plan={"config": {"system_message": "You work for Ann Lee."}})
    names = joined(
        inspect(model="m", plan={"config": {"fallback_models": ["a/b"]}}).parent
    ).model.names
    assert len(names) == 2
    assert not any("Ann" in name or "/" in name for name in names)


def test_a_suite_stays_one_model_and_its_twin_is_another(inspect, tmp_path):
    def suite(**run):
        for task in "abc":
            plan = step(f"solver_{task}") | {"config": {"max_tokens": ord(task)}}
            asked = {"sample": lambda n, task=task: {"input": f"{task}{n}"}}
            inspect(model="m", task=task, task_args={"name": task}, plan=plan, **asked, **run)

    suite()
    assert list(joined(tmp_path).model.names) == ["m"]
    suite(model_generate_config={"effort": "high"})
    inspect(model="other")
    assert list(joined(tmp_path).model.names) == ["m", "m (effort=high)", "other"]


def test_one_task_with_two_solvers_leaves_the_rest_of_a_suite_together(inspect, tmp_path):
    for task, solver in ["ax", "ay", "bu", "cv"]:
        inspect(model="m", task=task, plan=step(solver))
    assert list(joined(tmp_path).model.names) == ["m", "m (plan=x)", "m (plan=y)"]


def test_arguments_that_choose_the_questions_make_another_task(inspect, tmp_path):
    for subject in "ab":
        asked = {"sample": lambda n, subject=subject: {"input": f"{subject}{n}"}}
        inspect(model="m", task_args={"subject": subject}, plan=step("say", text=subject), **asked)
    attempts = joined(tmp_path)
    assert list(attempts.model.names) == ["m"]
    assert list(attempts.task.names) == ["sums (subject=a)", "sums (subject=b)"]


@pytest.mark.parametrize(
    ("summary", "count"),
    [
        ({"config": {"gen_kwargs": {"temperature": 1.0}}}, 2),
        ({"config": {"gen_kwargs": "temperature=1"}}, 2),
        ({"config": {"model_args": "load_in_4bit=True"}}, 2),
        ({"chat_template": "{{ messages }}"}, 2),
        ({"system_instruction": "Be brief."}, 2),
        ({"n-shot": {"a": 5, "b": 5}}, 2),
        (
            {"config": {"model_args": {"batch_size": 8, "seed": 3}, "limit": 10, "random_seed": 7}},
            1,
        ),
    ],
)
def test_the_settings_of_lm_eval(lm_eval, summary, count):
    tasks = {
        "a": {"generation_kwargs": {"temperature": 0}},
        "b": {"generation_kwargs": {"top_k": 5}},
    }
    lm_eval(tasks)
    attempts = joined(lm_eval(tasks, **summary).parent)
    assert np.bincount(attempts.model.codes).tolist() == [40 // count] * count


@pytest.mark.parametrize("layout", ["fields", "list", "prompt"])
def test_shuffled_choices_leave_a_question_the_same(lm_eval, tmp_path, layout):
    shuffle = random.Random(0).sample

    def doc(number):
        choices = shuffle([f"{number + extra}" for extra in range(4)], 4)
        right = choices.index(f"{number}")
        lines = "".join(
            f"\n({letter}) {text}" for letter, text in zip("ABCD", choices, strict=True)
        )
        return {
            "fields": {f"choice{at + 1}": text for at, text in enumerate(choices)}
            | {"Question": "Which is least?", "answer": f"({'ABCD'[right]})"},
            "list": {"query": "Which is least?", "choices": choices, "gold": right},
            "prompt": {"query": f"Which is least?{lines}\nAnswer:", "label": right},
        }[layout]

    for _ in range(3):
        lm_eval(scores=[1] * 100, doc=doc)
    assert (questions(attempts := joined(tmp_path)), signs(attempts)) == (100, set())


def test_an_images_address_is_no_part_of_a_question(lm_eval, tmp_path):
    for run in "12":
        image = "<PIL.Image.Image image mode=RGB size=4x4 at 0x7F{}{}0>".format
        lm_eval(doc=lambda n, run=run, image=image: {"q": "What is it?", "image": image(run, n)})
    assert (questions(attempts := joined(tmp_path)), signs(attempts)) == (10, set())


def test_a_log_that_was_cut_off_or_edited_is_a_sign(lm_eval):
    path = lm_eval(results={"sums": {"exact_match,none": 0.5}})
    lines = path.read_bytes().splitlines(keepends=True)
    assert not signs(joined(path))
    path.write_bytes(b"".join(lines[:4]))
    assert signs(joined(path)) == {"documents-lacking"}
    path.write_bytes(b"".join(lines).replace(b'"exact_match": 0', b'"exact_match": 1'))
    assert signs(joined(path)) == {"summary-differs"}
    path.write_bytes(b"".join(lines * 2))
    assert signs(joined(path)) == {"repeated-documents"}


def test_runs_that_name_no_model_are_never_one_in_silence(tmp_path):
    for day in "12":
        lm_eval_run(tmp_path / "a", [1, 0], date=f"2026-01-0{day}", summary=None)
    attempts = joined(tmp_path)
    assert (attempts.unnamed, len(attempts.model.names)) == (True, 2)
    lm_eval_run(tmp_path / "b", [1, 0], summary=None)
    attempts = joined(tmp_path)
    assert (list(attempts.model.names), signs(attempts)) == (["a", "b"], {"unknown-models"})


def test_merged_shards_count_once(inspect, tmp_path):
    def shard(start, count):
        def sample(n):
            return {"id": start + n, "input": f"Q{start + n}", "uuid": f"u{start + n}"}

        return inspect(["C"] * count, sample=sample)

    shard(0, 5), shard(5, 5), shard(0, 10)
    attempts = joined(tmp_path)
    assert (len(attempts.table), questions(attempts), signs(attempts)) == (10, 10, set())
    assert len(joined(tmp_path, tmp_path).table) == 20  # Each side has its own.


def test_a_retry_takes_over(inspect, tmp_path):
    inspect(["C", None], planned=4, status="error", task_id="t", created="1")
    inspect(["C", "I", "C", "C"], task_id="t", created="2")
    attempts = joined(tmp_path)
    assert (list(scores(attempts)), planned(attempts).any()) == ([1, 0, 1, 1], False)


def test_a_run_that_was_scored_again(inspect, tmp_path):
    inspect(["C", "I"], task_id="t")
    more = {"scores": {"match": {"value": "C"}, "judge": {"value": 0.5}}}
    inspect(["C", "I"], task_id="t", sample=lambda n: {} if n else more)
    attempts = joined(tmp_path, wanted=["match"])
    assert (len(attempts.table), signs(attempts)) == (2, set())
    inspect(["C", "C"], task_id="t")
    assert signs(joined(tmp_path, wanted=["match"])) == {"versions-of-a-run"}


def test_chunked_samples(read):
    log = inspect_log(["C", "I", "C"], sample=lambda n: {"metadata": {"level": n}})
    attempts = joined([read(as_archive(log, in_chunks=True))], [read(json.dumps(log))])
    assert (list(scores(attempts)), questions(attempts)) == ([1, 0, 1] * 2, 3)
    assert list(attempts.table.numbers("metadata.level")) == [0, 1, 2] * 2


@pytest.mark.parametrize(("cluster", "strata"), [("topic", None), ("page", "metadata.topic")])
def test_declared_groups_and_strata(inspect, cluster, strata):
    by_topic = {"metric": {"name": "accuracy"}, "group_key": "topic", "all": "groups"}
    metrics = {
        "all": {"name": "all", "group": "grouped", "value": 0.5, "params": by_topic},
        "stderr": {"name": "stderr", "value": 0.1, "params": {"cluster": cluster}},
    }
    path = inspect(metrics=metrics, sample=lambda n: {"metadata": {"topic": n % 2, "page": n % 5}})
    assert ((attempts := joined(path)).groups, attempts.strata) == (f"metadata.{cluster}", strata)
    assert signs(joined(inspect(task="other").parent)) == {"unused-groups"}


@pytest.mark.parametrize(
    ("field", "value", "related"),
    [
        ("passage", lambda n: f"Text {n % 25}", True),
        ("patient_id", lambda n: f"P{n % 25:04}", True),
        ("subject", lambda n: ["anatomy", "law", "virology"][n % 3], False),
        ("context", lambda n: "none" if n % 2 else f"Text {n}", False),
        ("passage", lambda n: f"Text {min(n, 95)}", False),
    ],
)
def test_a_shared_source_is_a_sign(inspect, field, value, related):
    path = inspect(["C"] * 100, sample=lambda n: {"metadata": {field: value(n)}})
    remedies = [sign.remedy for sign in joined(path).table.signs]
    assert remedies == [("--groups", f"metadata.{field}")] * related


@pytest.mark.parametrize(("shift", "remedies"), [(0, [("--groups", "id")]), (1, [])])
def test_reworded_questions_are_a_sign(inspect, shift, remedies):
    inspect(["C"] * 30, sample=lambda n: {"input": f"Q: {n}", "target": f"{n}"})
    path = inspect(["C"] * 30, sample=lambda n: {"input": f"Frage: {n}", "target": f"{n + shift}"})
    assert [sign.remedy for sign in joined(path.parent).table.signs] == remedies


def test_questions_are_numbered_alike_in_any_order(inspect):
    def run(order, model):
        path = inspect(["C"] * 10, model=model, sample=lambda n: {"input": f"Q{order[n]}"})
        return read_table(str(path))

    first, second = run(range(10), "a"), run(range(9, -1, -1), "b")
    forward, backward = joined([first, second]).question, joined([second, first]).question
    assert_array_equal(forward[:10], forward[:9:-1])
    assert_array_equal(forward, np.roll(backward, 10))


def test_each_log_gives_the_first_score_that_it_has(tmp_path):
    lm_eval_run(tmp_path, [1, 0], "a", text="a", metric="acc")
    path = lm_eval_run(tmp_path, [0.5, 0.25], "b", text="b", metric="f1")
    attempts = joined(tmp_path, wanted=["f1", "acc"], candidates=True)
    assert (list(scores(attempts)), set(attempts.names)) == ([1, 0, 0.5, 0.25], {"acc", "f1"})
    assert str(path) in attempts.table.cell(3, attempts.scores[0])
    with pytest.raises(InputError, match=r"no column 'acc'.*task!=NAME"):
        joined(tmp_path, wanted=["acc"])
    only_a = joined(tmp_path, keep=lambda table: table.labels("task") != "b", wanted=["acc"])
    assert (len(only_a.table), only_a.binary, only_a.lower_is_better) == (2, True, False)
    assert not len(joined(tmp_path, keep=lambda table: np.zeros(len(table), bool)).table)
    assert joined(path, wanted=["f1", "target"], candidates=True).scores == ("f1", "target")
    with pytest.raises(InputError, match="No log has the filter"):
        joined([read_table(str(path), ReadOptions(filter="strict"))])


def test_samples_that_never_ran_stay_unless_the_selection_can_judge_them(inspect):
    path = inspect(
        ["C"] * 4, planned=7, status="error", sample=lambda n: {"metadata": {"odd": n % 2}}
    )
    attempts = joined(path, keep=lambda table: table.numbers("metadata.odd") == 1)
    assert list(planned(attempts)) == [False] * 2 + [True] * 3
    assert not len(joined(path, keep=lambda table: table.labels("task") != "sums").table)


def test_a_logs_own_reducer_takes_one_runs_epochs(inspect, tmp_path):
    for _ in range(2):
        inspect([("C", "I")] * 5, epochs=2, reducers=["max"])
    own, other = joined(tmp_path), joined(tmp_path, attempts="pass@2")
    assert (own.rules[0].name, list(np.bincount(own.unit))) == ("max", [2] * 10)
    assert (other.rules[0].name, list(np.bincount(other.unit))) == ("pass@2", [4] * 5)


def test_promptfoo_after_an_abort(read):
    document = promptfoo_results({"a": [True] * 41})
    records = document["results"]["results"]
    records[-1]["response"] = {"output": "denied", "metadata": {"http": {"status": 401}}}
    assert signs(joined([read("\n".join(map(json.dumps, records)))], wanted=["success"])) == {
        "run-aborted"
    }
    document["config"]["tests"] = [{"vars": {"n": number}} for number in range(100)]
    attempts = joined([read(json.dumps(document))], wanted=["success"])
    assert (questions(attempts), planned(attempts).sum(), np.nansum(scores(attempts))) == (
        100,
        59,
        41,
    )


def test_what_promptfoo_did_not_grade_is_missing(read):
    document = promptfoo_results({"a": [False, True, False, True]})
    broken, bare = document["results"]["results"][:2]
    broken["gradingResult"]["componentResults"] = [
        {"pass": False, "metadata": {"graderError": True}}
    ]
    bare["gradingResult"]["reason"] = "No assertions"
    assert_array_equal(read(json.dumps(document)).numbers("success"), [np.nan, np.nan, 0, 1])


def test_a_providers_settings_and_prompt_make_the_model(read):
    def run(name, prompt="P", **config):
        document = promptfoo_results({"a": [True] * 3}, [prompt]) | {"evalId": name}
        document["config"]["providers"] = [{"id": "a", "config": config}]
        return read(json.dumps(document))

    def names(*tables):
        return list(joined(list(tables), wanted=["success"]).model.names)

    assert names(run("1"), run("2", seed=5)) == ["a"]
    assert names(run("1"), run("2", temperature=1)) == ["a", "a (temperature=1)"]
    assert names(run("1"), run("2", prompt="Q")) == ["a (prompt=P)", "a (prompt=Q)"]


def test_lighteval_with_two_splits_and_two_ways_of_sampling(tmp_path):
    rows = [
        {
            "doc": {"query": f"{split} {n}", "id": str(n)},
            "metric": metric,
            "model_response": {"text": ["a"]},
        }
        for metric in ({"em": 1, "acc": None}, {"em": None, "acc": 0})
        for split, count in (("validation", 200), ("test", 600))
        for n in range(count)
    ]
    pl.DataFrame(rows, infer_schema_length=None).write_parquet(path := lighteval_run(tmp_path, [1]))
    for name, total in (("em", 800), ("acc", 0)):
        attempts = joined(path, wanted=[name])
        assert (len(attempts.table), questions(attempts), signs(attempts)) == (800, 800, set())
        assert scores(attempts).sum() == total


@pytest.mark.parametrize(
    ("names", "lower"),
    [
        (["edit_similarity"], None),
        (["edit_similarity", "longest_common_prefix_length"], True),
        (["edit_distance"], None),
        *(
            ([name], True)
            for name in ("expected_max_toxicity", "nsfw_frac_given_toxic_prompt=True")
        ),
        *(([name], True) for name in ("expected_max_watermark_prob", "gender_imbalance", "wer")),
    ],
)
def test_which_way_a_score_of_helm_is_better(tmp_path, names, lower):
    path = helm_run(tmp_path, [1]) / "per_instance_stats.json"
    stats = [{"name": {"name": name}, "count": 1, "sum": 0.5} for name in names]
    edit(path, lambda entries: entries[0]["stats"].extend(stats))
    assert joined(path, wanted=names[:1]).lower_is_better is lower
