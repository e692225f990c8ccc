"""`--population`: claims about the benchmark itself, from arrays, tables and logs."""

import json

import numpy as np
import polars as pl
import pytest

import pacbayes as pb
from tests.readers.logs import inspect_log, lm_eval_run, promptfoo_results

UNIT = {"score_range": (0, 1)}
RIGHT = np.arange(400) < 320
NEW, OLD = np.arange(200) >= 4, np.arange(200) < 187  # 13 fixed, and 4 broken.


def test_320_of_400_from_500_give_392_everywhere(cli, tmp_path):
    pl.DataFrame({"ok": RIGHT}).write_csv(path := tmp_path / "a.csv")
    options = "--score-column", "ok", "--population", 500, "--out", tmp_path / "out"
    for job, gate in (("audit", "score>=0.784"), ("certify", 0.784)):
        done = cli(job, path, *options, "--require", gate)
        assert (done.code, "on all 500 rows" in done.out) == (0, True), done.err
        assert "many new" not in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
        assert cli("verify", tmp_path / "out", "--data", path).code == 0
        assert "--population" in cli("monitor", tmp_path / "out", path).err
    assert "at least 0.784 (" in done.out
    assert pb.certify(~RIGHT, loss_range=(0, 1), population=500).bound == 108 / 500
    assert not pb.audit_scores(RIGHT, **UNIT, population=500, require="score>=0.785")
    audit = pb.audit(np.arange(400) % 2, (np.arange(400) + ~RIGHT) % 2, population=400)
    assert (audit["accuracy"].lower, audit["accuracy"].upper) == (0.8, 0.8)


def test_a_change_is_the_same_in_compare_and_audit():
    finite, usual = (pb.compare(NEW, OLD, **UNIT, population=size) for size in (250, None))
    assert usual.bound < finite.bound == 8 / 250
    assert (finite.pair.fixed, finite.comparison.verdict) == (13, "better")
    audit = pb.audit_scores(NEW, baseline=OLD, **UNIT, population=250, require="score-change>=0")
    assert audit.requirements[0].bound == finite.bound
    assert pb.audit_scores(NEW, baseline=OLD, **UNIT, population=200)["score-change"].lower == 0.045


def test_the_whole_benchmark_gives_its_mean_in_few_digits():
    result = pb.compare(np.arange(1300) < 121, np.zeros(1300), **UNIT, population=1300)
    assert "on all 1,300 rows is at least 0.09307 (" in result.claim
    audit = pb.audit_scores(np.linspace(0, 2 / 3, 50), **UNIT, population=50)
    assert "at least 0.3333 and at most 0.3334 (" in audit["score"].sentence


def test_stopping_early_costs_some_of_the_gain():
    for claim in (
        lambda **options: pb.certify(RIGHT, loss_range=(0, 1), side="lower", **options),
        lambda **options: pb.compare(NEW, OLD, **UNIT, **options),
    ):
        anytime = claim(population=450, method="anytime")
        assert claim(method="anytime").bound < anytime.bound < claim(population=450).bound
        assert "fixed-n" not in [premise.code for premise in anytime.assumptions.declared]


def test_graded_scores_are_narrower_or_refused():
    scores = np.random.default_rng(0).beta(4, 2, 400)
    finite, usual = (pb.audit_scores(scores, **UNIT, population=n)["score"] for n in (500, None))
    assert usual.lower < finite.lower < finite.upper < usual.upper
    with pytest.raises(pb.InputError, match="wider than that for new questions"):
        pb.certify(scores, loss_range=(0, 1), population=5000)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["audit", "--by", "task"], "cannot be combined with --by"),
        (["certify", "--groups", "task"], "cannot be combined with --groups"),
        (["certify", "--strata", "task"], "cannot be combined with --strata"),
        (["certify", "--where", "task==1"], "unknown how many"),
        (["certify", "--missing", "drop"], "unknown how many"),
        (["certify", "--method", "gaffke"], "finite, anytime"),
    ],
)
def test_what_has_no_proof_is_refused(cli, tmp_path, options, words):
    pl.DataFrame({"ok": RIGHT, "task": np.arange(400) % 2}).write_csv(path := tmp_path / "a.csv")
    done = cli(*options, path, "--score-column", "ok", "--population", 500)
    assert (done.code, words in done.err) == (2, True), done.err


def test_other_metrics_and_impossible_sizes_are_refused():
    with pytest.raises(pb.InputError, match="no bound for a finite population"):
        pb.audit(RIGHT, RIGHT, metrics="recall", population=500)
    for size in (0, 399, 450.5):
        with pytest.raises(pb.InputError, match="population"):
            pb.certify(RIGHT, loss_range=(0, 1), population=size)


@pytest.fixture
def run(tmp_path):
    """Write an Inspect log of some samples of 100, four fifths of them right."""

    def write(name, numbers, shuffled=True, asked=lambda at: f"Q{at}", **spec):
        log = inspect_log(
            ["C" if at % 5 else "I" for at in numbers],
            sample=lambda at: {"id": numbers[at], "input": asked(numbers[at])},
            **{"run_id": name, "config": {"sample_shuffle": 0} if shuffled else {}} | spec,
        )
        log["eval"]["dataset"]["samples"] = 100
        (tmp_path / f"{name}.json").write_text(json.dumps(log))
        return tmp_path

    return write


def test_the_first_questions_of_a_log_are_refused_until_all_have_run(run):
    with pytest.raises(pb.InputError, match=r"60 of 100 samples .*--sample-shuffle"):
        pb.certify(folder := run("a", range(60), shuffled=False), population=100)
    assert "assuming" in pb.certify(folder, population=100, assume="first-questions").claim
    assert pb.certify(run("b", range(60, 100), shuffled=False), population=100).bound == 0.8


def test_a_shuffled_log_gives_what_its_scores_give_and_knows_its_size(run):
    folder = run("a", range(60), asked=lambda at: f"Q{max(at, 1)}")  # It holds a question twice.
    result = pb.certify(folder, population=100)
    scores = pb.certify(np.arange(60) % 5 > 0, loss_range=(0, 1), side="lower", population=100)
    assert (result.n, result.bound) == (60, scores.bound)
    assert "on all 100 questions" in result.claim
    with pytest.raises(pb.InputError, match="Pass --population 100"):
        pb.certify(folder, population=70)


def test_tasks_are_drawn_one_by_one(run):
    for task in "ab":
        folder = run(task, range(60), task=task, asked=lambda at, task=task: f"{task}{at}")
    with pytest.raises(pb.InputError, match="task==NAME"):
        pb.certify(folder, population=200)
    assert pb.certify(folder, population=100, where="task==a").n == 60


def test_the_first_documents_of_lm_eval_are_refused(tmp_path):
    with pytest.raises(pb.InputError, match="own order"):
        pb.certify(lm_eval_run(tmp_path, [1, 0] * 20, summary=None), population=100)


def test_a_claim_is_about_this_run_and_no_other():
    assert "in this run" in pb.certify(RIGHT, loss_range=(0, 1), population=400).claim


@pytest.mark.parametrize("ids", [range(1, 41), [*range(1, 40), 45], range(1, 50, 2)])
def test_ids_from_one_end_of_the_data_set_are_refused(run, ids):
    chosen = {"shuffled": False, "config": {"sample_id": [1]}}
    with pytest.raises(pb.InputError, match="own order"):
        pb.certify(run("a", ids, **chosen), population=100)
    assert pb.certify(run("a", range(1, 101, 3), **chosen), population=100).n == 34


def test_a_sample_of_a_promptfoo_suite_needs_no_rule_for_the_rest(tmp_path):
    def certified(drawn):
        document = promptfoo_results({"m": [at % 5 > 0 for at in range(100)]})
        document["config"]["tests"] = [{"vars": {"n": at}} for at in range(100)]
        results = document["results"]["results"]
        results[:] = [results[at] | {"testIdx": place} for place, at in enumerate(drawn)]
        (path := tmp_path / "results.json").write_text(json.dumps(document))
        return pb.certify(path, score_column="success", population=100)

    drawn = np.random.default_rng(0).permutation(100)[:60]
    plain = pb.certify(drawn % 5 > 0, loss_range=(0, 1), side="lower", population=100)
    result = certified(drawn.tolist())
    assert (result.bound, result.provenance.notes) == (plain.bound, ())
    with pytest.raises(pb.InputError, match="missing"):  # It ended early, with two in flight.
        certified([*range(58), 59, 61])


def test_a_table_with_as_many_questions_from_each_unlike_task_is_refused(tmp_path):
    def certified(tasks):
        pl.DataFrame({"ok": RIGHT, "category": tasks}).write_csv(path := tmp_path / "a.csv")
        return pb.certify(path, score_column="ok", population=500)

    with pytest.raises(pb.InputError, match="exactly 80 questions"):
        certified(np.arange(400) // 80)
    assert certified(np.arange(400) % 5).bound == certified(np.arange(400) // 90).bound == 0.784
