"""A monitor reads batches as each kind of stored result says."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import pacbayes as pb
from pacbayes._cli.main import run
from tests.readers.logs import as_archive, inspect_log, lm_eval_run

FORMATS = Path(__file__).parents[1] / "formats"
SCORES = "--score-column new --range 0 1"
CLASSES = "--target label --prediction p --positive yes"


def table(name, seed, n=1500, skill=2.0, share=0.3):
    rng = np.random.default_rng(seed)
    truth, y, animal = rng.random(n) < share, rng.uniform(2, 8, n), rng.integers(3, size=n)
    p = expit(skill * (2 * truth - 1) + rng.normal(size=n) * 1.5)
    chances = softmax(skill * np.eye(3)[animal] + rng.normal(size=(n, 3)), axis=1)
    new = 1.0 * (rng.random(n) < expit(skill))
    columns = {
        "id": seed * 10**6 + np.arange(n),
        "label": np.where(truth, "yes", "no"),
        "p": p,
        "guess": np.where(p > 0.5, "yes", "no"),
        "y": y,
        "fitted": np.clip(y + rng.normal(size=n) * (2.5 - skill), 0, 10),
        "animal": np.array(["cat", "dog", "eel"])[animal],
        **{f"p_{one}": chances[:, at] for at, one in enumerate(["cat", "dog", "eel"])},
        "new": new,
        "old": 1.0 * (rng.random(n) < 0.7),
        "gappy": np.where(rng.random(n) < 0.05, np.nan, new),
        "sex": rng.choice(["F", "M"], n),
        "site": rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1]),
        "user": seed * 10**4 + rng.integers(n // 3, size=n),
        "w": rng.uniform(0, 3, n),
    }
    pl.DataFrame(columns).write_parquet(name)
    return name


@pytest.fixture
def issue(cli):
    def call(command, *files, out="run"):
        verb, *options = command.split()
        result = cli(verb, *files, *options, "--json", "--out", out)
        assert result.code in (0, 1), result.err
        return json.loads(result.out)

    return call


@pytest.mark.parametrize(
    "command",
    [
        f"certify {SCORES} --where sex==F",
        f"certify {SCORES} --groups user --max-group-size 15 --weight w --max-weight 3",
        f"certify {SCORES} --strata site",
        f"certify {SCORES} --groups user --attempts max",
        "certify --score-column old --score-column gappy --range 0 1 --missing drop",
        "certify --score-column gappy --range 0 1 --missing worst",
        "certify --target y --prediction fitted --loss squared --range 3 7 --clip",
        "compare --score-column new --score-column gappy --range 0 1 --missing worst --groups user",
        f"compare {SCORES} --score-column old --weight w --max-weight 3",
        f"audit {SCORES} --by sex --by site --groups user",
        f"audit {SCORES} --by sex --strata site",
        f"audit {SCORES} --by sex --groups user --attempts mean",
        f"audit {CLASSES} --by sex&site --require f1-worst>=0.5 --require brier<=0.2",
        f"audit {CLASSES} --prevalence 0.05 --metric precision --metric brier",
        f"audit {CLASSES} --require balanced-accuracy>=0.8",
        f"audit {CLASSES} --choose-threshold --require precision>=0.8 --prevalence 0.2",
        f"audit {CLASSES} --threshold 0.3 --metric recall@no --metric cost@fp=1,fn=5 --groups user",
        "audit --target label --prediction guess --positive yes --weight w --max-weight 3 "
        "--metric npv",
        "audit --target animal --prediction p_cat --prediction p_dog --prediction p_eel",
        "audit --target y --prediction fitted --range 0 10 --where site!=c",
    ],
)
def test_a_batch_measures_what_the_result_did(issue, monitor, command):
    own = issue(command, table("test.parquet", 0, n=700))
    pl.read_parquet("test.parquet").with_columns(id=-pl.col("id")).write_parquet("same.parquet")
    status = monitor("same.parquet")
    assert (status["alarm"], status["n"]) == (None, own["n"])
    claims = {(one["metric"], one["subgroup"]): one["observed"] for one in own.get("claims", ())}
    for one in status["watched"]:
        if not (one["metric"] or "").startswith("error@"):
            expected = claims[one["metric"], one["subgroup"]] if claims else own["empirical"]
            assert one["observed"] == pytest.approx(expected, abs=1e-4), one["label"]
    if "compare --score-column new --score-column gappy" not in command:
        assert monitor(table("worse.parquet", 2, 700, skill=0.0))["alarm_batch"] == "worse.parquet"


def test_requirements_are_watched_in_place_of_the_bounds(issue, monitor):
    wanted = "recall-worst>=0.7 f1[F]>0.6 auc>=0.8 recall-gap<=0.2 selection-rate<=0.9"
    options = " ".join(f"--require {one}" for one in wanted.split())
    issue(f"audit {CLASSES} --by sex {options}", table("test.parquet", 0))
    status = monitor(table("a.parquet", 1, skill=1.5))
    assert [one["label"] for one in status["watched"]] == [
        "recall[F] >= 0.7",
        "recall[M] >= 0.7",
        "f1[F] >= 0.6",
        "selection-rate <= 0.9",
    ]
    assert [one["label"] for one in status["not_watched"]] == ["auc >= 0.8", "recall-gap <= 0.2"]
    assert (status["exit"], status["headline"].startswith("NOT WATCHED")) == (3, True)
    rows = pl.read_parquet(table("b.parquet", 2))
    rows.drop("sex").write_csv("b.csv")
    assert "'sex'" in monitor("b.csv")
    rows.with_columns(p=pl.when(sex="M").then(pl.col("p") / 2).otherwise("p")).write_csv("b.csv")
    assert [bool(one["alarm"]) for one in monitor("b.csv")["watched"]] == [
        False,
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("requirement", "true", "false"),
    [("error@0.9<={}", 0.86, 0.74), ("error@0.9>={}", 0.78, 0.9), ("rmse@3<={}", 0.52, 0.42)],
)
def test_a_limit_on_either_side_of_the_truth(issue, monitor, requirement, true, false):
    """The errors are normal with a deviation of 0.5, so their 0.9-quantile is 0.822."""
    for limit in (true, false):
        command = f"audit --target y --prediction fitted --require {requirement.format(limit)}"
        issue(command, table("test.parquet", 0), out=str(limit))
        alarm = monitor(table("a.parquet", 1, n=30_000), folder=str(limit))["alarm"]
        assert (alarm is None) == (limit == true)


def test_a_prevalence_holds_whatever_share_a_batch_has(issue, monitor):
    command = f"audit {CLASSES} --prevalence 0.3 --require precision>=0.79 --require recall>=0.8"
    issue(command, table("test.parquet", 0, share=0.5))
    assert monitor(table("rare.parquet", 1, n=30_000, share=0.02))["alarm"] is None
    assert "lacking-strata" in monitor(table("none.parquet", 2, share=0))["codes"]
    assert monitor(table("worse.parquet", 3, skill=1.0, share=0.7))["watched"][0]["alarm"]


def test_a_tiny_batch_is_read_as_the_audit_was(issue, monitor):
    issue(f"audit {CLASSES} --require accuracy>=0.8", table("test.parquet", 0))
    Path("a.csv").write_text("label,p\nno,0\nno,0\nno,1\nno,0\n")
    assert monitor("a.csv")["watched"][0]["observed"] == 0.75
    for label, code in (("Yes", "two-spellings"), ("sick", "unknown-classes")):
        Path("b.csv").write_text(f"label,p\n{label},0.9\nno,0.1\n")
        assert f"--assume {code}" in monitor("b.csv")
    assert monitor("b.csv", "--assume", "unknown-classes")["codes"][0] == "unknown-classes"


def test_what_cannot_be_watched_is_refused(issue, monitor):
    issue(f"audit {CLASSES} --metric auc", table("test.parquet", 0))
    assert "AUC is no mean" in monitor("test.parquet")
    issue(f"audit {CLASSES} --choose-threshold --require recall>=0.9999", "test.parquet")
    assert "no threshold" in monitor("test.parquet")
    Path("run/certificate.json").write_text(pb.certify([0] * 9, loss_range=(0, 1)).to_json())
    assert "pacbayes.Monitor" in monitor("test.parquet")
    assert "Cannot read" in monitor("test.parquet", folder="nowhere")
    assert not list(Path("run").glob("monitor*"))


def test_two_files_make_one_batch_where_they_made_the_result(issue, monitor):
    def halves(seed, **options):
        rows, names = pl.read_parquet(table("all.parquet", seed, 400, **options)), []
        for part in (
            rows.select("id", "new", "p"),
            rows.select("id", "label", new="old").reverse(),
        ):
            names.append(f"{seed}-{len(names)}.csv")
            part.write_csv(names[-1])
        return names

    (first, second), new, worse = halves(0), halves(1), halves(2, skill=0.0)
    issue(f"compare {SCORES}", first, second)
    issue(f"audit {CLASSES} --require recall>=0.8 --truth {second}", first, out="audit")
    for folder in ("run", "audit"):
        assert "two at a time" in monitor(first, folder=folder)
        status = monitor(*new, *new, first, second, folder=folder)
        assert (status["n"], status["alarm"]) == (400, None)
        assert "the same new rows" in monitor(worse[0], new[1], folder=folder)
        assert monitor(*worse, folder=folder)["alarm"] == 800


def test_with_a_judge_only_people_s_labels_count(issue, monitor):
    issue("certify --score-column gappy --judge-column p --range 0 1", table("test.parquet", 0))
    labels = pl.read_parquet(table("a.parquet", 1))["gappy"].drop_nans()
    status = monitor("a.parquet")
    assert (status["n"], status["watched"][0]["observed"]) == (
        len(labels),
        pytest.approx(labels.mean()),
    )


def test_pooled_tasks_come_together(issue, monitor):
    rng = np.random.default_rng(0)

    def evaluation(name, drop=0.0):
        return [
            lm_eval_run(
                Path(name), (1.0 * (rng.random(400) < rate - drop)).tolist(), task, text=name + task
            )
            for task, rate in (("easy", 0.95), ("hard", 0.45))
        ]

    evaluation("test")
    issue("audit --range 0 1 --by task", "test", out="audit")
    issue("certify --range 0 1 --require 0.65", "test")
    easy, hard = evaluation("monday")
    assert "all the tasks" in monitor(hard)
    status = monitor(hard, easy)
    assert (status["batches"], status["n"], status["alarm"]) == (1, 800, None)
    again = evaluation("tuesday", drop=0.3)
    assert "another mix" in monitor(shutil.copy(easy, easy.with_name("rerun.jsonl")), again[1])
    easy.with_name("rerun.jsonl").unlink()
    assert monitor("monday", "tuesday")["alarm"] == 1600
    watched = monitor("monday", folder="audit")["watched"]
    assert [round(one["observed"], 1) for one in watched] in (
        [0.7, e, h] for e in (0.9, 1) for h in (0.4, 0.5)
    )


def test_a_log_is_reduced_by_question_and_must_measure_the_same(issue, monitor):
    rng = np.random.default_rng(0)

    def log(name, rate, reducer="max", **options):
        grades = [tuple(np.where(one, "C", "I").tolist()) for one in rng.random((200, 3)) < rate]
        Path(name).write_bytes(as_archive(inspect_log(grades, 3, reducers=[reducer], **options)))
        return name

    issue("certify --range 0 1", log("test.eval", 0.5))
    assert "in the same way" in monitor(log("mean.eval", 0.5, "mean"))
    status = monitor(log("a.eval", 0.5, model="other"))
    assert (status["n"], status["alarm"], "other-model" in status["codes"]) == (200, None, True)
    assert monitor(log("b.eval", 0.2))["alarm"] == 400
    issue("compare --range 0 1", log("new.eval", 0.5), log("old.eval", 0.2), out="pair")
    assert monitor(log("c.eval", 0.2), log("d.eval", 0.5), folder="pair")["alarm"] == 200


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("name", "target"), [("linear", "price"), ("boosted", "kind")])
def test_a_saved_model_predicts_and_is_scored(monitor, version, name, target):
    shutil.copytree(FORMATS / f"models-v{version}" / name, "run")
    rows = pl.read_csv(FORMATS / f"models-v{version}" / "rows.csv", infer_schema=False)
    predicted = pl.read_csv("run/expected.csv")["prediction"]
    if target == "kind":
        errors, wrong = rows[target] != predicted, predicted.replace({"odd": "even", "even": "odd"})
    else:
        errors, wrong = (rows[target].cast(float) - predicted).abs(), 40.0 * (predicted < 20)
    rows.write_csv("a.csv")
    assert monitor("a.csv")["watched"][0]["observed"] == pytest.approx(errors.mean())
    rows.drop(target).write_csv("unlabelled.csv")
    assert target in monitor("unlabelled.csv")
    rows.with_columns(wrong.alias(target)).write_csv("b.csv")
    assert "holds rows of a.csv" in monitor("b.csv")  # The same rows, with other labels.
    assert monitor("b.csv", "--assume", "overlap")["alarm"] == 40


def test_a_classifier_s_audit_and_its_certificate(issue, monitor):
    def write(name, seed, **options):
        rows = pl.read_parquet(table("all.parquet", seed, 300, **options))
        rows.select(
            "p", "sex", sick=pl.col("label").replace({"yes": "TRUE", "no": "FALSE"})
        ).write_csv(name)
        return name

    wanted = "--require recall-worst>=0.6 --require brier<=0.2 --require 0.3"
    issue(f"fit --target sick --classify --by sex --threshold 0.3 {wanted}", write("t.csv", 0))
    status, rows = monitor(write("a.csv", 1)), pl.read_csv("a.csv")
    assert run(["predict", "run", "a.csv", "--probabilities", "--out", "p.csv"]) == 0
    rows = rows.hstack(pl.read_csv("p.csv"))
    assert {one["label"]: one["observed"] for one in status["watched"]} == pytest.approx(
        {
            "recall[F] >= 0.6": rows.filter("sick", sex="F")["prediction"].mean(),
            "recall[M] >= 0.6": rows.filter("sick", sex="M")["prediction"].mean(),
            "brier <= 0.2": ((rows["probability_TRUE"] - rows["sick"]) ** 2).mean(),
            "error rate <= 0.3": (rows["sick"] != rows["prediction"]).mean(),
        }
    )
    assert status["alarm"] is None
    assert not status["warnings"]
    assert all(one["alarm"] for one in monitor(write("b.csv", 2, skill=-2.0))["watched"])


def test_a_fit_with_groups_gaps_and_no_names(issue, monitor):
    def write(name, seed, shift=0.0):
        rows = pl.read_parquet(table("all.parquet", seed, n=600))
        y = pl.when(pl.col("gappy").is_not_nan()).then(pl.col("y") + shift)
        rows.select("fitted", "user", y).write_csv(name, include_header=False)
        return name

    issue("fit --target 3 --groups 2 --range 0 10 --model linear --missing drop", write("t.csv", 0))
    status = monitor("t.csv", write("a.csv", 1))
    assert (status["alarm"], status["batches"], 150 < status["n"] <= 200) == (None, 1, True)
    assert "outside the declared range" in monitor(write("far.csv", 2, 50))
    assert monitor(write("b.csv", 3, 2))["alarm"]


@pytest.mark.parametrize("name", ["gaps", "groups", "pooled"])
def test_a_table_s_certificate_of_release_1(monitor, name):
    Path("run").mkdir()
    shutil.copy(FORMATS / "rechecked-v1" / f"{name}.json", "run/certificate.json")
    pl.read_csv(FORMATS / "rechecked-v1" / "rows.csv").reverse().write_csv("a.csv")
    stored, status = json.loads(Path("run/certificate.json").read_text()), monitor("a.csv")
    assert status["n"] == stored["n"]
    assert status["watched"][0]["observed"] == pytest.approx(stored["empirical"])


@pytest.mark.parametrize(("name", "logs"), [("epochs", 1), ("paired", 2)])
def test_a_log_s_certificate_of_release_1(monitor, name, logs):
    Path("run").mkdir()
    shutil.copy(FORMATS / "logs-v1" / f"{name}.json", "run/certificate.json")
    for at, grades in enumerate([("C", "I"), ("C", "C")][:logs]):
        Path(f"{at}.json").write_text(json.dumps(inspect_log([grades] * 5, 2, reducers=["max"])))
    status = monitor(*(f"{at}.json" for at in range(logs)))
    assert (status["n"], status["watched"][0]["observed"]) == (5, [0.5, -0.5][logs - 1])
