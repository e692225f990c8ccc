"""What the readers make of evaluation logs."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pacbayes import InputError
from pacbayes._read import expand, read_table
from tests.readers.logs import (
    DATE,
    as_archive,
    helm_run,
    inspect_log,
    joined,
    lighteval_run,
    lm_eval_log,
    lm_eval_run,
    promptfoo_results,
)


def codes(notes):
    return {note.code for note in notes}


def count(*tables):
    return joined(list(tables), wanted=["3"], attempts="mean").question.max() + 1


def models(table):
    return tuple(table.coded("model").names)


@pytest.fixture(params=[json.dumps, as_archive])
def inspect(request, read):
    return lambda log: read(request.param(log))


def test_several_filters_need_a_choice(read):
    log = lm_eval_log([0.0] * 20 + [1.0] * 80, filters=("strict-match", "flexible-extract"))
    with pytest.raises(InputError, match=r"'strict-match', 'flexible-extract'.*--filter"):
        read(log)
    with pytest.raises(InputError, match="no filter 'loose'"):
        read(log, filter="loose")
    table = read(log, filter="strict-match")
    assert table.log.scores == ("exact_match",)
    assert (len(table), table.numbers("exact_match").sum()) == (100, 80)
    assert any("'bleu'" in note for note in table.notes)


def test_a_document_that_lacks_the_filter_is_missing(read):
    lines = lm_eval_log([1, 1], filters=("a", "b")).split("\n")
    assert_array_equal(read("\n".join(lines[:3]), filter="b").numbers("exact_match"), [1, np.nan])


def test_tasks_do_not_share_samples(write, read):
    write(json.dumps({"model_name": "toy"}), f"results_{DATE}.json")
    first, second = (
        read_table(write(lm_eval_log([1, 0]), f"samples_{task}_{DATE}.jsonl"))
        for task in ("arc_easy", "piqa")
    )
    assert (set(first.labels("task")), models(first)) == ({"arc_easy"}, ("toy",))
    assert not set(first.labels("sample")) & set(second.labels("sample"))
    both = read(lm_eval_log([1, 0]) + lm_eval_log([1, 0], text="other") + lm_eval_log([1, 0]))
    assert len(set(both.labels("sample"))) == 4


def test_early_lm_eval_does_not_list_its_metrics(read):
    record = {"doc_id": 0, "doc": {}, "target": 1, "resps": [], "filtered_resps": [], "acc": 1.0}
    assert read(json.dumps(record)).log.scores == ("acc",)


def test_the_summary_points_to_the_samples(read):
    with pytest.raises(InputError, match="--log_samples"):
        read(json.dumps({"results": {}, "configs": {}, "n-shot": {}}))


def test_grades(inspect):
    table = inspect(inspect_log(["C", "I", "P", "N", "Yes", "false", True, "0.25", 0.75, np.nan]))
    assert_array_equal(table.numbers("match"), [1, 0, 0.5, 0, 1, 0, 1, 0.25, 0.75, np.nan])
    assert (table.log.tool, models(table)) == ("Inspect", ("mockllm/model",))


@pytest.mark.parametrize("value", ["great", "c", [1, 0]])
def test_an_unknown_grade_is_refused_by_sample(inspect, value):
    with pytest.raises(InputError, match="sample 'q1'"):
        inspect(inspect_log(["C", value])).numbers("match")


def test_crashed_samples_stay(inspect):
    log = inspect_log(["C"] * 80 + ["I"] * 10 + [None] * 10)
    log["samples"][-1]["scores"] = {"match": {"value": "C"}}  # Scored before its error.
    table = inspect(log)
    assert_array_equal(table.numbers("match"), [1] * 80 + [0] * 10 + [np.nan] * 10)
    assert table.where(90) == "sample 'q90'"
    log["eval"]["config"]["score_on_error"] = True
    assert_array_equal(inspect(log).numbers("match")[-2:], [np.nan, 1])


@pytest.mark.parametrize("status", ["started", "cancelled"])
def test_samples_that_never_ran_are_missing(inspect, status):
    log = inspect_log(["C", "I"], planned=4, status=status)
    assert_array_equal(inspect(log).numbers("match"), [1, 0, np.nan, np.nan])
    log["eval"] |= {"dataset": {"samples": 1000}, "config": {"limit": 5}}
    assert len(inspect(log)) == 5


def test_epochs_share_their_sample(inspect):
    table = inspect(inspect_log(["C"] * 20 + ["I"] * 5, epochs=5))
    assert (len(table), len(set(table.labels("sample")))) == (125, 25)
    assert table.where(26) == "sample 'q1' (epoch 2)"


def test_scores_come_from_samples_not_from_the_summary(inspect):
    table = inspect(inspect_log(["C"] * 14 + ["I"] * 293, metrics={"accuracy": {"value": 0.99}}))
    assert (table.numbers("match").sum(), codes(joined([table]).table.signs)) == (
        14,
        {"summary-differs"},
    )


def test_a_score_with_several_values(inspect):
    table = inspect(inspect_log([{"a": "C", "b": 0.5}, np.nan]))
    assert table.log.scores == ("match.a", "match.b")
    assert_array_equal(table.numbers("match.b"), [0.5, np.nan])


def test_damaged_logs(read):
    log = inspect_log(["C"])
    for content, message in [
        (json.dumps(log | {"samples": [1]}), "damaged"),
        (json.dumps(log | {"samples": None}), "no sample"),
        (json.dumps(log).replace('"epochs": 1', '"epochs": 1000000000'), "limit"),
        (as_archive(log)[:-30], "damaged"),
        (as_archive(log).replace(b'{"version', b'{"versiom', 1), "checksum"),
    ]:
        with pytest.raises(InputError, match=message):
            read(content)


@pytest.mark.parametrize("where", ["header", "results"])
def test_a_plan_that_is_only_a_total(inspect, where):
    log = inspect_log(["C"] * 7, epochs=2, planned=8, status="cancelled")
    (log if where == "header" else log["results"])["total_samples"] = 60
    assert np.isnan(inspect(log).numbers("match")).sum() == 46


def test_a_reducers_threshold_is_found_from_its_results(inspect):
    values = [(0.5, 0.75), (0.25, 1), (0.5, 0.5)]
    log = inspect_log(values, epochs=2, reducers=["at_least_2"], reduced=[1, 0, 1])
    (reducer,) = inspect(log).log.meanings["match"].reducers
    assert (reducer.name, reducer.threshold) == ("at-least-2", 0.5)
    log = inspect_log(values, epochs=2, reducers=["at_least_2"], reduced=[0, 1, 1])
    assert "does not record" in inspect(log).log.meanings["match"].problem


@pytest.mark.parametrize(
    ("metric", "problem"),
    [
        ({"name": "accuracy", "value": 0.25, "params": {"to_float": "to_float"}}, "to_float"),
        ({"name": "accuracy", "value": 0.75, "params": {"to_float": "to_float"}}, None),
        ({"name": "my/f1", "value": 0.6}, "'f1'"),
        ({"name": "my/share", "value": 75.0}, None),
        ({"name": "perplexity_per_token", "value": 3.0}, "log-likelihood"),
    ],
)
def test_a_metric_must_be_the_mean(inspect, metric, problem):
    log = inspect_log(["C", "C", "C", "I"], metrics={"it": metric, "stderr": {"value": 0.1}})
    found = inspect(log).log.meanings["match"].problem
    assert found is None if problem is None else problem in found


def test_what_is_zero_or_one_by_definition(inspect):
    binary = [["C", "I"], [True, False], ["yes", "no"]]
    logs = [inspect(inspect_log(values)).log for values in [*binary, ["C", "P"], [1, 0]]]
    assert [log.meanings["match"].binary for log in logs] == [True] * 3 + [False] * 2
    log = inspect_log(["C", "I"])
    log["eval"]["scorers"] = [{"name": "match", "options": {"partial_credit": True}}]
    assert not inspect(log).log.meanings["match"].binary


def test_edits_and_limits_are_noted(inspect):
    log = inspect_log(["C", "I"])
    log["samples"][0]["scores"]["match"]["history"] = [{"value": "I"}, {"value": "C"}]
    log["eval"]["config"]["limit"] = 2
    assert codes(joined([inspect(log)]).table.notes) == {"edited-scores", "limited"}


def test_a_question_is_the_same_however_it_is_shown(inspect):
    def shown(**fields):
        return inspect(inspect_log(["C"], sample=lambda number: fields))

    chat = [{"role": "system", "content": "Be brief."}, {"id": "x", "role": "user", "content": "Q"}]
    plain = shown(input="Q", choices=["no", "yes"], target="B")
    assert count(plain, shown(input=chat, choices=["yes", "no"], target="A", id=7)) == 1
    assert count(plain, shown(input="Q", choices=["yes", "no"], target="B")) == 2


@pytest.mark.parametrize(
    ("sample", "questions", "signs"),
    [
        (lambda n: {"input": "Solve it", "metadata": {"level": n}}, 60, set()),
        (lambda n: {"input": f"Kind {n % 20}", "files": {"a.py": f"x = {n}"}}, 60, set()),
        (lambda n: {"input": "Solve it"}, 60, {"generic-input"}),
        (lambda n: {"input": f"Q{n % 20}"}, 20, set()),
        (lambda n: {"input": f"Q{n % 20}", "metadata": {"row": n, "uid": f"u{n}"}}, 20, set()),
        (lambda n: {"input": f"Q{n % 2}", "metadata": {"repeat": n // 2}}, 2, set()),
    ],
)
def test_copies_are_told_from_questions_with_a_generic_input(inspect, sample, questions, signs):
    table = inspect(inspect_log(["C"] * 60, sample=lambda n: {"target": ""} | sample(n)))
    both = joined([table], [table])
    assert (both.question.max() + 1, codes(both.table.signs)) == (questions, signs)


def test_what_a_solver_wrote_does_not_make_a_question_new(read):
    def run(name):
        fields = {"input": "Solve it", "target": ""}
        log = inspect_log(["C"] * 30, sample=lambda n: fields | {"metadata": {"to": f"{name}{n}"}})
        return read(json.dumps(log))

    assert count(run("a"), run("b")) == 30


def test_early_lm_eval_names_its_filters_in_the_summary(tmp_path, read):
    lines = lm_eval_log([1, 0], filters=("a", "b"), early=True)
    with pytest.raises(InputError, match="'1', '2'"):
        read(lines)
    assert len(read(lines, filter="2")) == 2
    path = lm_eval_run(tmp_path, [1, 0], filters=("strict", "loose"), early=True)
    with pytest.raises(InputError, match="'strict', 'loose'"):
        read_table(str(path))


def test_lm_eval_before_its_files_had_dates(write):
    records = [json.loads(line) for line in lm_eval_log([1, 0], early=True).split("\n")[:-1]]
    setting = {"metric": "exact_match", "higher_is_better": False}
    summary = {"config": {"model_args": "pretrained=a/b,revision=step9"}}
    write(json.dumps(summary | {"configs": {"sums": {"metric_list": [setting]}}}), "results.json")
    table = read_table(write(json.dumps(records), "pretrained__a__b,revision__step9_sums.jsonl"))
    assert (models(table), joined([table]).lower_is_better) == (("a/b@step9",), True)


def test_lm_eval_results_that_hold_their_samples(read):
    records = [json.loads(line) for line in lm_eval_log([1, 0]).split("\n")[:-1]]
    summary = {"results": {}, "configs": {}, "n-shot": {}, "samples": {"a": records, "b": records}}
    table = read(json.dumps(summary))
    assert (list(table.labels("task")), count(table)) == (["a", "a", "b", "b"], 2)


@pytest.mark.parametrize("lines", [False, True])
def test_promptfoo(read, lines):
    document = promptfoo_results({"a": [True, False, None], "b": [True] * 3}, ["P", "Q"], repeat=2)
    text = "\n".join(map(json.dumps, document["results"]["results"]))
    table = read(text if lines else json.dumps(document))
    assert models(table) == ("a / P", "a / Q", "b / P", "b / Q")
    own = table.take(table.labels("model") == "a / Q")
    assert_array_equal(own.numbers("success"), [1, 1, 0, 0, np.nan, np.nan])
    assert (count(table), len(set(own.labels("sample")))) == (3, 3)
    assert table.log.meanings["success"].binary
    assert read(text, records=".").log is None


def test_helm(tmp_path):
    folder = helm_run(tmp_path, [1, 0, None])
    table = read_table(str(folder / "per_instance_stats.json"))
    assert (models(table), set(table.labels("task"))) == (("org/toy",), {"sums:level=1"})
    assert table.log.scores == ("exact_match", "toxic_frac", "exact_match[typos]")
    assert_array_equal(table.numbers("exact_match"), [1, 0, np.nan])
    assert table.log.meanings["toxic_frac"].higher_is_better is False
    with pytest.raises(InputError, match="per_instance_stats"):
        read_table(str(folder / "run_spec.json"))


def test_lighteval_in_three_layouts(tmp_path):
    paths = [lighteval_run(tmp_path / v, [1, 0], version=v) for v in ("0.13", "0.10", "0.5")]
    tables = [read_table(str(path)) for path in paths]
    for table in tables:
        acc, wer, longest = (table.log.meanings[name] for name in table.log.scores)
        assert (acc.binary, wer.higher_is_better, "'max'" in longest.problem) == (True, False, True)
        assert (models(table), list(table.numbers("3"))) == (("org/toy",), [1, 0])
    assert count(*tables) == 2


def test_a_folder_gives_its_logs_and_nothing_else(tmp_path, write):
    log = inspect_log(["C"])
    expected = [
        lm_eval_run(tmp_path / "a", [1]),
        helm_run(tmp_path / "b", [1]) / "per_instance_stats.json",
        lighteval_run(tmp_path / "c", [1]),
        write(as_archive(log), "d.eval"),
        write(json.dumps(log, indent=2), "e.json"),
        write(json.dumps(promptfoo_results({"a": [True]})), "f.json"),
    ]
    write(json.dumps({"d.eval": log}), "logs.json")
    write('{"doc_id": 1, "score": 1}', "table.jsonl")
    (tmp_path / "latest").symlink_to(tmp_path / "b")
    assert expand([str(tmp_path)]) == list(map(str, expected))


def test_real_logs(data_dir):
    tables = [read_table(path) for path in expand([str(data_dir / "evals")])]
    rows = {Path(table.source.name).name[:14]: len(table) for table in tables}
    assert list(rows.values()) == [10, 3, 5, 2, 100, 10]
    assert (
        len(set(joined(tables, wanted=["task"]).question)) == 127
    )  # Two models answered three of the same questions.
    assert not any(m.problem for table in tables for m in table.log.meanings.values())


ROWS = [{"ok": 1}, {"ok": 0}]


@pytest.mark.parametrize(
    ("document", "records"),
    [
        ({"stats": {"passed": 1}, "run": {"cases": ROWS}}, None),
        ({"tags": ["a"], "run": {"cases": ROWS}}, None),
        ({"summary": {"n": 2}, "data": {"ok": [1, 0]}}, None),
        ({"models": [{"name": "a"}], "run": {"cases": ROWS}}, "run.cases"),
        ({"by.id": {"q1": ROWS[0], "q2": ROWS[1]}}, "by.id"),
        ([{"model": "a", "cases": ROWS[:1]}, {"model": "b", "cases": ROWS[1:]}], "cases"),
    ],
)
def test_the_records_of_other_json(read, document, records):
    assert list(read(json.dumps(document), records=records).numbers("ok")) == [1, 0]


def test_records_in_doubt_are_asked_for(read):
    document = json.dumps({"passed": 1, "models": [{"name": "a"}], "run": {"cases": ROWS}})
    for options in ({}, {"records": "passed"}, {"records": "rows"}):
        with pytest.raises(InputError, match=r"'run.cases' \(2\), 'models' \(1\)"):
            read(document, **options)
    with pytest.raises(InputError, match="--records"):
        read("a,b\n1,2\n", records="rows")
    keyed = read(json.dumps({"n": 12, "by_id": {f"q{n}": {"ok": 1} for n in range(12)}}))
    assert (keyed.names, len(keyed)) == (("key", "ok"), 12)
