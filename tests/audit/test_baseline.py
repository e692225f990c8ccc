"""A model against a baseline: its changes and wins, from every kind of source."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import beta
from sklearn import metrics as sk

import pacbayes as pb

NAMES = ("--target", "y", "--prediction", "p")
GATE = ("--require", "recall-change>=-0.05", "--metric", "accuracy", "--metric", "brier")


def releases(seed=0, n=1500, first_id=0, worse=0.0):
    """Two models' probabilities. The new one is a little better, unless it is made ``worse``."""
    rng = np.random.default_rng(seed)
    y, shared = 1 * (rng.random(n) < 0.4), rng.normal(size=n)
    p, old = (
        (1 / (1 + np.exp(gap * (0.5 - y) - shared - rng.normal(0, 0.3, n)))).round(3)
        for gap in (3 - worse, 2.7)
    )
    sex = rng.choice(["F", "M"], n)
    return pl.DataFrame({"id": first_id + np.arange(n), "y": y, "p": p, "old": old, "sex": sex})


ROWS = releases()


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def limits(result):
    claims = result["claims"] if isinstance(result, dict) else map(vars, result.claims)
    return [claim[end] for claim in claims for end in ("lower", "upper")]


def test_a_change_is_the_difference_of_scikit_learns_values():
    y, p, old = (ROWS[name].to_numpy() for name in ("y", "p", "old"))
    audit = pb.audit(y, p, baseline=old, baseline_threshold=0.4)
    for name, score in {
        "accuracy": sk.accuracy_score,
        "recall": sk.recall_score,
        "balanced-accuracy": sk.balanced_accuracy_score,
    }.items():
        claim = audit[f"{name}-change"]
        assert claim.observed == pytest.approx(score(y, p >= 0.5) - score(y, old >= 0.4))
        assert claim.lower < claim.observed < claim.upper
    brier = sk.brier_score_loss(y, p) - sk.brier_score_loss(y, old)
    assert audit["brier-change"].observed == pytest.approx(brier, abs=1e-6)
    pair = next(one.pair for one in audit.measurements if one.metric == "accuracy-change")
    right, was_right = (p >= 0.5) == y, (old >= 0.4) == y
    assert (pair.fixed, pair.broken) == (sum(right & ~was_right), sum(was_right & ~right))
    assert pair.baseline == pytest.approx(was_right.mean())


def test_a_change_is_far_narrower_than_two_audits():
    def margin(column, name="recall", **options):
        claim = pb.audit(ROWS["y"], ROWS[column], require=f"{name}>=0.001", **options)[name]
        return claim.observed - claim.lower

    assert margin("p", "recall-change", baseline=ROWS["old"]) < 0.5 * (margin("p") + margin("old"))


def test_compare_is_the_short_form():
    new, old = ((ROWS[name] >= 0.5) == ROWS["y"] for name in ("p", "old"))
    audits = [
        pb.audit_scores(new, baseline=old, require="score-change>=-0.5"),
        pb.audit(ROWS["y"], ROWS["p"], baseline=ROWS["old"], require="accuracy-change>=-0.5"),
    ]
    bound = pb.compare(new, old, score_range=(0, 1)).bound
    assert [audit.requirements[0].bound for audit in audits] == pytest.approx([bound] * 2)


@pytest.mark.parametrize("way", ["column", "file", "folder", "model", "truth"])
def test_every_way_to_name_the_baseline_gives_one_answer_that_verifies(cli, tmp_path, way):
    new, old = ROWS.drop("old"), ROWS.drop("p").rename({"old": "p"}).reverse()
    (tmp_path / "before").mkdir()
    old[:700].write_parquet("before/a.parquet")
    old[700:].write_parquet("before/b.parquet")
    both = pl.concat([new.with_columns(model=pl.lit("v2")), old.with_columns(model=pl.lit("v1"))])
    tables = {"both": ROWS, "new": new, "old": old, "long": both, "labels": ROWS["id", "y"]}
    for name, table in (tables | {"said": new.drop("y"), "had": old.drop("y")}).items():
        table.write_csv(f"{name}.csv")
    arguments, data = {
        "column": (["both.csv", "--baseline", "old"], ["both.csv"]),
        "file": (["new.csv", "--baseline", "old.csv"], ["new.csv", "old.csv"]),
        "folder": (["new.csv", "--baseline", "before"], ["new.csv", "before"]),
        "model": (["long.csv", "--baseline", "v1"], ["long.csv"]),
        "truth": (
            ["said.csv", "--baseline", "had.csv", "--truth", "labels.csv"],
            ["said.csv", "had.csv", "labels.csv"],
        ),
    }[way]
    result = cli("audit", *arguments, *NAMES, *GATE, "--by", "sex", "--json", "--out", "run")
    assert result.code == 0, result.err
    options = {"metrics": ["accuracy", "brier"], "require": GATE[1], "by": ROWS["sex"]}
    expected = pb.audit(ROWS["y"], ROWS["p"], baseline=ROWS["old"], **options)
    assert limits(json.loads(result.out)) == pytest.approx(limits(expected))
    checked = cli("verify", "run", *(word for path in data for word in ("--data", path)))
    assert checked.code == 0, checked.out + checked.err
    assert "Against the baseline" in (tmp_path / "run" / "report.html").read_text()


def test_dask_gives_the_same_answer():
    da = pytest.importorskip("dask.array")
    y, p, old = (ROWS[name].to_numpy() for name in ("y", "p", "old"))
    lazy = pb.audit(*(da.from_array(x, 400) for x in (y, p)), baseline=da.from_array(old, 400))
    assert limits(lazy) == pytest.approx(limits(pb.audit(y, p, baseline=old)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda old: old[5:], "lacks 5 of the ids"),
        (lambda old: old.with_columns(y=1 - pl.col("y")), "has another 'y'"),
        (lambda old: pl.concat([old, old[:1]]), "repeats"),
        (lambda old: old.with_columns(p=pl.when(pl.col("id") > 3).then("p")), "--missing"),
        (lambda old: old.with_columns(p=pl.lit("yes")), "'yes'"),
    ],
)
def test_a_baseline_of_other_rows_or_classes_is_refused(cli, change, words):
    ROWS.drop("old").write_csv("new.csv")
    change(ROWS.drop("p").rename({"old": "p"})).write_csv("old.csv")
    result = cli("audit", "new.csv", "--baseline", "old.csv", *NAMES, "--metric", "recall")
    assert result.code == 2
    assert words in result.err


def test_gaps_count_against_the_new_model_or_are_dropped():
    y, new, old = np.ones(200), np.ones(200), np.ones(200)
    y[:100], new[:100], old[:100], old[-10:] = 0, 0, 0, np.nan
    new[-20:-10] = np.nan
    audit = {
        how: pb.audit(y, new, baseline=old, missing=how, require="accuracy-change>=-0.5")
        for how in ("worst", "drop")
    }
    assert audit["worst"]["accuracy-change"].observed == pytest.approx(-10 / 200)
    assert (audit["drop"]["accuracy-change"].observed, audit["drop"].n) == (0, 180)


def test_wins_need_no_range():
    sales = np.arange(30.0) * 1e6
    misses = np.array([1e3] * 26 + [1e9] * 2 + [5e4] * 2)
    audit = pb.audit(sales, sales + misses, baseline=sales + 5e4, require="mae-wins>=0.79")
    assert audit.passed
    assert (audit["mae-wins"].n, audit["mae-wins"].lower) == (28, pytest.approx(0.791795287))


def test_wins_count_groups_by_their_means():
    weeks, old = np.repeat(np.arange(20), 3), np.zeros(60)
    new = np.tile([-1.0, -1.0, 5.0], 20) * np.where(weeks < 18, 1, -1)
    claim = pb.audit_scores(new, baseline=old, groups=weeks, require="score-wins>=0.5")[
        "score-wins"
    ]
    assert (claim.n, claim.lower) == (20, pytest.approx(beta.ppf(0.05, 18, 3)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"require": "recall-change>=0"}, "--baseline"),
        ({"baseline": ROWS["old"], "require": "f1-wins>=0.5"}, "says of each row"),
        ({"baseline": ROWS["old"][1:]}, "one value for each"),
        ({"baseline_threshold": 0.3}, "goes with a baseline"),
        ({"baseline": ROWS["old"], "require": "recall-change>=-1"}, "not inside the range"),
    ],
)
def test_what_has_no_meaning_is_refused(options, words):
    with pytest.raises(pb.InputError, match=words):
        pb.audit(ROWS["y"], ROWS["p"], **options)


@pytest.mark.parametrize("baseline", ["old", "old.csv"])
def test_a_monitor_watches_the_changes_that_are_means(cli, baseline):
    def save(name, rows):
        rows.write_csv(f"{name}.csv")
        rows.drop("p").rename({"old": "p"}).write_csv(f"{name}-old.csv")
        return [f"{name}.csv"] + ([] if baseline == "old" else [f"{name}-old.csv"])

    gate = ("--require", "recall-change>=-0.02", "--require", "brier-wins>=0.3", "--out", "run")
    new, *old = save("test", ROWS)
    assert cli("audit", new, "--baseline", *(old or ["old"]), *NAMES, *gate).code == 0
    fine = cli("monitor", "run", *save("week1", releases(1, first_id=10_000)))
    assert fine.code != 1, fine.err
    assert "Not watched, as brier-wins is no mean over rows" in fine.out + fine.err
    worse = cli("monitor", "run", *save("week2", releases(2, 4000, 20_000, worse=2)))
    assert (worse.code, "recall-change" in worse.out) == (1, True)


def test_a_comparison_shows_each_task_at_no_cost(cli):
    new, old = np.ones(200, dtype=int), np.ones(200, dtype=int)
    old[:13], new[13:17] = 0, 0
    tasks = [f"task {at % 5}" for at in range(200)]
    pl.DataFrame({"task": tasks, "new": new, "old": old}).write_csv("scores.csv")
    options = {"score_range": (0, 1), "score_columns": ["new", "old"]}
    result = pb.compare("scores.csv", **options)
    assert result.bound == pytest.approx(0.0066, abs=1e-4)
    assert (result.pair.fixed, result.pair.broken) == (13, 4)
    assert [task.pair.fixed for task in result.tasks] == [3, 3, 3, 2, 2]
    assert "task 4" in str(result)
    options |= {"score_columns": "new", "baseline": "old", "require": "change>=0"}
    audit = pb.audit_scores("scores.csv", **options)
    assert (audit.requirements[0].bound, len(audit.tasks)) == (pytest.approx(result.bound), 5)
    flags = ("--score-column", "new", "--score-column", "old", "--range", 0, 1)
    assert cli("compare", "scores.csv", *flags, "--out", "run").code == 0
    assert cli("verify", "run", "--data", "scores.csv").code == 0


def test_a_judge_for_each_model_narrows_their_change():
    rng = np.random.default_rng(0)
    new, old = (rng.random((2, 4000)) < [[0.7], [0.6]]) * 1.0
    judges = np.abs(np.c_[new, old] - (rng.random((4000, 2)) < 0.05))
    shown = np.where(np.arange(4000) < 400, 1, np.nan)
    judged = pb.compare(new * shown, old * shown, judge=judges, score_range=(0, 1))
    alone = pb.compare(new[:400], old[:400], score_range=(0, 1))
    assert judged.empirical - judged.bound < 0.75 * (alone.empirical - alone.bound)
    options = {"judge": judges, "score_range": (0, 1), "require": "change>=0"}
    audit = pb.audit_scores(new * shown, baseline=old * shown, **options)
    assert audit.requirements[0].bound == pytest.approx(judged.bound)


def test_a_judge_takes_whole_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(600), 1 + np.arange(600) % 3)
    scores = 1.0 * (rng.random(len(groups)) < 0.7)
    options = {"groups": groups, "judge": scores, "loss_range": (0, 1)}
    assert (
        "100 of 600 groups" in pb.certify(np.where(groups < 100, scores, np.nan), **options).claim
    )
    with pytest.raises(pb.InputError, match="only some rows of a group"):
        pb.certify(np.where(rng.random(len(groups)) < 0.2, scores, np.nan), **options)
