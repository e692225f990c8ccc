"""Ways in which a worse model could pass a gate, each with its right answer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb
from pacbayes import InputError

N = 2000
PATIENT = np.arange(N) // 40
DAYS = np.datetime64("2020-01-01") + np.arange(N)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def saved(name="rows.csv", **columns):
    pl.DataFrame(columns).write_csv(name)
    return name


def chances(rng, y, noise):
    return np.clip(0.3 + 0.4 * y + rng.normal(0, noise, len(y)), 0.001, 0.999)


@pytest.mark.parametrize("require", ["recall>=0.8", ()])
def test_a_fall_in_recall_does_not_drown_among_the_negatives(rng, require):
    y, day = rng.random(20_000) < 0.03, np.sort(rng.integers(0, 365, 20_000))
    p = rng.random(20_000) < np.where(y, np.where(day > 290, 0.5, 0.95), 0.08)
    path = saved(date=DAYS[day], y=1 * y, p=1 * p)
    with pytest.raises(InputError, match="--assume drift"):
        pb.audit(path, target="y", prediction="p", require=require)


def test_errors_that_have_one_sign_for_each_patient(rng):
    y, errors = rng.uniform(20, 80, N), rng.uniform(0, 5, N) * (-1) ** PATIENT
    path = saved(patient_id=PATIENT, y=y, p=y + errors)
    with pytest.raises(InputError, match="--groups 'patient_id'"):
        pb.audit(path, target="y", prediction="p", require="bias@10>=-1")


@pytest.mark.parametrize("require", ["score[icu]>=0.6", "score-worst>=0.6"])
def test_related_rows_within_one_small_subgroup(rng, require):
    patient = np.arange(4000) // 10
    ok = np.where(patient < 20, patient % 5 > 0, rng.random(4000) < 0.8)
    path = saved(patient_id=patient, ward=np.where(patient < 20, "icu", "other"), ok=ok)
    with pytest.raises(InputError, match="repeating-id"):
        pb.audit_scores(path, score_column="ok", by="ward", require=require)


def test_a_baseline_in_another_file_that_has_got_better(rng):
    shared = {"id": [f"r{row}" for row in range(N)], "date": DAYS}
    new = saved("new.csv", **shared, ok=rng.random(N) < 0.8)
    old = saved("old.csv", **shared, ok=rng.random(N) < np.where(np.arange(N) > 1600, 0.98, 0.65))
    with pytest.raises(InputError, match="--assume drift"):
        pb.audit_scores(new, score_column="ok", baseline=old, require="score-change>=0")


def test_a_baseline_of_points_takes_the_threshold(rng):
    y = 1 * (rng.random(N) < 0.25)
    new, old = (y * rng.choice(4, N, p=p) for p in ([0.2, 0.2, 0.2, 0.4], [0.02, 0.03, 0.25, 0.7]))
    audit = pb.audit(y, new, baseline=old, threshold=2, require="recall-change>=0")
    fall = np.mean(new[y == 1] >= 2) - np.mean(old[y == 1] >= 2)
    assert audit["recall-change"].observed == pytest.approx(fall)
    assert not audit


@pytest.mark.parametrize(
    ("new", "old", "threshold"),
    [
        (lambda p: p, lambda p: 100 * p, None),
        (lambda p: np.log(p / (1 - p)), lambda p: p, 0),
        (lambda p: 100 * p, lambda p: 1000 * p, 50),
        (lambda p: 300 + 550 * p, lambda p: 100 * p, 600),
    ],
)
def test_a_baseline_on_another_scale_needs_its_own_threshold(rng, new, old, threshold):
    y = 1 * (rng.random(N) < 0.4)
    given = {"baseline": old(chances(rng, y, 0.1)), "threshold": threshold}
    with pytest.raises(InputError, match="baseline_threshold"):
        pb.audit(y, new(chances(rng, y, 0.3)), require="accuracy-change>=0", **given)
    assert pb.audit(y, new(chances(rng, y, 0.3)), metrics="auc", **given) is not None


def test_a_baseline_that_names_its_classes_otherwise(rng):
    y = rng.integers(0, 5, N)
    with pytest.raises(InputError, match="The baseline predicts '5'"):
        pb.audit(y, np.where(rng.random(N) < 0.7, y, 0), baseline=y + 1)


def test_a_confidence_in_percent(rng):
    with pytest.raises(InputError, match="No score is below 50"):
        pb.audit(rng.random(N) < 0.4, rng.uniform(50, 100, N), threshold=50)


def test_only_scikit_learns_names_are_negated(rng):
    old = -rng.uniform(0, 0.5, N)
    path = saved(neg_loss=old - 0.05, old=old)
    given = {"score_column": "neg_loss", "baseline": "old", "range": (-1, 0)}
    assert not pb.audit_scores(path, require="neg_loss-change>=0", **given)
    own = pb.Metric("neg_rate", lambda _, p: p == 0, range=(0, 1))
    assert not pb.audit([1] * 99, [0] * 99, metrics=[own], require="neg_rate<=0.5")


@pytest.mark.parametrize(
    "gate",
    [
        {"require": "accuracy-change>=0"},
        {"require": "score-change>=0"},
        {"fail_if": "score-change<0"},
    ],
)
def test_a_loss_is_not_gated_as_a_score(rng, gate):
    path = saved(err=rng.random(N) < 0.4, old=rng.random(N) < 0.1)
    with pytest.raises(InputError, match="lower is better"):
        pb.audit_scores(path, loss_column="err", baseline="old", **gate)
    assert not pb.audit_scores(path, loss_column="err", baseline="old", fail_if="loss-change>0")


def test_wins_need_as_many_attempts(rng):
    new = saved("new.csv", question=np.arange(1500) // 5, ok=rng.random(1500) < 0.25)
    old = saved("old.csv", question=np.arange(300), ok=rng.random(300) < 0.3)
    with pytest.raises(InputError, match="as many attempts"):
        pb.audit_scores(new, score_column="ok", baseline=old, require="score-wins>=0.5")


def test_a_model_that_gives_no_answers_does_not_pass_fail_if(rng):
    y = 1 * (rng.random(600) < 0.4)
    old = chances(rng, y, 0.15)
    new = np.where(rng.random(600) < 0.6, np.nan, old)
    with pytest.raises(InputError, match="would pass"):
        pb.audit(y, new, baseline=old, missing="worst", fail_if="accuracy-change<0")


def test_rounding_is_no_win_and_no_miss():
    given = {"baseline": np.full(600, 0.1), "score_range": (0, 1), "metrics": "score_wins"}
    assert pb.audit_scores(np.full(600, 0.1, "f4"), **given)["score-wins"].n == 0
    assert pb.audit([1.1] * 50, [1.0] * 50, metrics="within@0.1")["within@0.1"].observed == 1


def test_a_subgroup_that_is_called_missing_takes_in_the_gaps():
    by = [None] * 50 + ["(missing)"] * 50 + ["a"] * 50
    audit = pb.audit_scores([0] * 50 + [1] * 100, score_range=(0, 1), by=by)
    assert (audit["score", "(missing)"].n, audit["score", "(missing)"].observed) == (100, 0.5)


@pytest.mark.parametrize("require", ["accuracy>=0.8", ()])
def test_free_answers_are_not_stored(require):
    truth = [f"person{row}@example.org" for row in range(300)]
    path = saved(y=truth, p=[f"x{one}" if row % 10 == 0 else one for row, one in enumerate(truth)])
    audit = pb.audit(path, target="y", prediction="p", require=require)
    assert audit["accuracy"].observed == pytest.approx(0.9)
    assert "example.org" not in audit.to_json()
    assert pb.verify(audit, path)


@pytest.mark.parametrize("name", ["age_group", "Age Group&sex"])
def test_a_column_in_a_requirement_is_spelled_as_in_by(rng, name):
    columns = {"Age Group": rng.choice(["a", "b"], N), "sex": rng.choice(["F", "M"], N)}
    path, test = saved(ok=rng.random(N) < 0.8, **columns), f"score-gap[{name}]<=0.3"
    assert pb.audit_scores(path, score_column="ok", by=[name, "sex"], require=test)


def test_a_monitor_watches_the_limit_of_fail_if(cli, rng):
    for name, noise in (("", 0.1), ("day-", 0.4)):
        y = 1 * (rng.random(N) < 0.4)
        shared = {"id": [f"{name}{row}" for row in range(N)], "y": y}
        saved(f"{name}new.csv", **shared, p=chances(rng, y, noise))
        saved(f"{name}base.csv", **shared, p=chances(rng, y, 0.1))
    gate = ("--require", "accuracy>=0.5", "--fail-if", "recall-change<-0.05", "--out", "run")
    names = ("--target", "y", "--prediction", "p", "--baseline", "base.csv")
    assert cli("audit", "new.csv", *names, *gate).code == 0
    assert "is the baseline's" in cli("monitor", "run", "day-base.csv", "day-new.csv").err
    done = cli("monitor", "run", "day-new.csv", "day-base.csv")
    assert done.code == 1
    assert "recall-change >= -0.05" in done.out


@pytest.mark.parametrize(
    ("key", "ids"),
    [
        ("date", DAYS),
        ("loan_no", 5000 + 3 * np.arange(N)),
        ("ref", np.arange(N) / 7),
        ("line", np.arange(N)),
    ],
)
def test_any_column_that_names_each_row_once_joins_the_baseline(rng, key, ids):
    y = rng.uniform(50, 500, N)
    p, old = (y + rng.normal(0, noise, N) for noise in (20, 5))
    new = saved("new.csv", **{key: ids}, y=y, p=p)
    given = {"target": "y", "prediction": "p", "require": "mae-wins>=0.5"}
    audit = pb.audit(new, baseline=saved("old.csv", **{key: ids[::-1]}, p=old[::-1]), **given)
    assert audit["mae-wins"].observed == pytest.approx(np.mean(abs(p - y) < abs(old - y)))
    assert pb.verify(audit, [new, "old.csv"])


@pytest.mark.parametrize("names", [("id", "loan_id"), ("region", "region")])
def test_files_with_the_same_values_in_another_order_are_not_paired(rng, names):
    y, order = 1 * (rng.random(N) < 0.4), rng.permutation(N)
    cells = np.arange(N) % (9 if "region" in names else N)
    new = saved("new.csv", **{names[0]: cells}, y=y, p=chances(rng, y, 0.3))
    old = saved("old.csv", **{names[1]: cells[order]}, p=chances(rng, y, 0.1)[order])
    with pytest.raises(InputError, match="do not go together"):
        pb.audit(new, target="y", prediction="p", baseline=old)


@pytest.mark.parametrize("columns", [("y", "p"), ("p",)])
def test_files_that_were_sorted_apart_are_not_paired(rng, columns):
    y = 1 * (rng.random(N) < 0.25)
    new, old = (pl.DataFrame({"y": y, "p": chances(rng, y, 0.25)}) for _ in range(2))
    (new.sort(columns) if "y" in columns else new).write_csv("new.csv")
    old.sort(columns).select(columns).write_csv("old.csv")
    with pytest.raises(InputError, match="sorted by 'p'"):
        pb.audit("new.csv", target="y", prediction="p", baseline="old.csv")


def test_files_that_share_an_order_by_class_are_paired(rng):
    y = np.sort(rng.choice(["cat", "dog", "eel"], N))
    p, old = (np.where(rng.random(N) < right, y, "eel") for right in (0.9, 0.95))
    files = {"baseline": saved("old.csv", p=old), "target": "y", "prediction": "p"}
    audit = pb.audit(saved(y=y, p=p), metrics="accuracy", **files)
    assert audit["accuracy-change"].observed == pytest.approx(np.mean(p == y) - np.mean(old == y))


def test_copies_of_a_file_beside_a_baseline(rng, tmp_path):
    for folder in ("new", "old"):
        (tmp_path / folder).mkdir()
        ok = rng.random(100) < 0.7
        for copy in range(3):
            saved(f"{folder}/{copy}.csv", ok=ok)
    with pytest.raises(InputError, match="identical"):
        pb.audit_scores("new", score_column="ok", baseline="old")
    with pytest.raises(InputError, match="named twice"):
        pb.audit_scores("new/0.csv", score_column="ok", baseline="new/0.csv")


def test_columns_of_the_new_file_serve_the_baseline_too(rng):
    y, kept, order = rng.random(N), rng.random(N) < 0.5, rng.permutation(N)
    p, old = rng.random((2, N))
    new = saved("new.csv", id=np.arange(N), y=y, p=p, kept=kept)
    given = {"target": "y", "prediction": "p", "loss": "absolute", "range": (0, 1)}
    change = pb.compare(new, saved("old.csv", id=order, p=old[order]), where="kept==true", **given)
    assert change.empirical == pytest.approx(np.mean((abs(p - y) - abs(old - y))[kept]), abs=1e-4)


def test_a_shuffled_baseline_with_nothing_to_check_its_order_by(rng):
    y = 1 * (rng.random(N) < 0.4)
    new, old = saved(y=y, p=chances(rng, y, 0.3)), chances(rng, y, 0.1)
    given = {"target": "y", "prediction": "p", "require": "auc-change>=0"}
    with pytest.raises(InputError, match="do not go together"):
        pb.audit(new, baseline=saved("old.csv", p=rng.permutation(old)), **given)
    audit = pb.audit(new, baseline=saved("old.csv", p=old), **given)
    assert not audit
    assert "Rows go by position." in audit.provenance.notes


def test_the_worst_of_two_columns_is_the_worst_of_each(rng):
    by = {name: rng.choice(["a", "b"], N) for name in ("sex", "site")}
    given = {"scores": rng.random(N) < 0.8, "by": by}
    (both,) = pb.audit_scores(**given, require="score-worst>=0.7").requirements
    each = pb.audit_scores(**given, require=[f"score-worst[{name}]>=0.7" for name in by])
    assert both.bound == min(one.bound for one in each.requirements)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_saved_index_is_no_model(rng, suffix):
    frame = pd.DataFrame(1 * (rng.random((300, 3)) < 0.7), columns=["a", "b", "c"]).sample(frac=1)
    getattr(frame, f"to_{suffix}")(path := f"board.{suffix}")
    assert {model.name for model in pb.leaderboard(path, score_range=(0, 1)).models} == {*"abc"}


def test_a_table_of_words_under_an_index_has_its_header(rng):
    pd.DataFrame(rng.choice(["cat", "dog"], (200, 2)), columns=["y", "p"]).to_csv("words.csv")
    assert pb.audit("words.csv", target="y", prediction="p", metrics="accuracy").n == 200


@pytest.mark.parametrize("name", ["confidence", "percentile", "decile"])
def test_a_models_own_output_is_no_key(rng, name):
    y = 1 * (rng.random(N) < 0.4)
    old = chances(rng, y, 0.1)
    new = np.where(rng.random(N) < 0.25, rng.random(N), old)
    for path, p in (("new.csv", new), ("old.csv", old)):
        ranks = p.argsort().argsort() / N
        own = {"confidence": p + ranks / N * (p == 0.999), "percentile": ranks}
        saved(path, y=y, p=p, **{name: own.get(name, (10 * ranks).astype(int))})
    given = {"target": "y", "prediction": "p", "metrics": "accuracy", "missing": "drop"}
    change = pb.audit("new.csv", baseline="old.csv", **given)["accuracy-change"]
    assert change.observed == pytest.approx(np.mean((new >= 0.5) == y) - np.mean((old >= 0.5) == y))


def test_ids_that_were_given_after_sorting(rng):
    for path in ("new.csv", "old.csv"):
        saved(path, id=np.arange(N), ok=np.sort(rng.random(N)))
    with pytest.raises(InputError, match="each sorted by 'ok'"):
        pb.compare("new.csv", "old.csv", score_column="ok", range=(0, 1))


def test_forecasts_of_other_days_are_not_paired(rng):
    y = np.arange(N) + rng.normal(0, 5, N)
    new, old = saved(date=DAYS, y=y, p=y + 3), saved("old.csv", date=DAYS + 30, p=y + 30)
    with pytest.raises(InputError, match="differ in 'date'"):
        pb.audit(new, baseline=old, target="y", prediction="p", require="mae-wins>=0.5")


def test_a_baseline_that_does_worse_than_guessing(rng):
    y, sales = 1 * (rng.random(N) < 0.4), rng.uniform(5000, 9000, N)
    new, old, five = chances(rng, y, 0.3), chances(rng, y, 0.1), rng.integers(0, 5, N)
    for truth, ours, theirs in [
        (y, new, 1 - old),
        (five, five, (five + 1) % 5),
        (sales, sales + 50, sales / 1000),
    ]:
        with pytest.raises(InputError, match="misread-baseline"):
            pb.audit(truth, ours, baseline=theirs)
    with pytest.raises(InputError, match="misread-baseline"):
        pb.audit_scores(100 * new, baseline=old, score_range=(0, 100))
    for guesses in (rng.random(N), np.zeros(N)):
        assert pb.audit(y, new, baseline=guesses, require="accuracy-change>=0")


@pytest.mark.parametrize(
    ("share", "require"), [(0.4, ["auc-change>=-0.1", "recall>=0.5"]), (0, "specificity>=0.5")]
)
def test_an_honest_gate_verifies(rng, share, require):
    y = 1 * (rng.random(N) < share)
    path = saved(y=y, p=chances(rng, y, 0.2), old=chances(rng, y, 0.2))
    audit = pb.audit(path, target="y", prediction="p", baseline="old", require=require)
    assert pb.verify(audit, path)


def test_one_prevalence_cannot_serve_subgroups_that_differ_in_it(rng):
    sex = rng.choice(["F", "M"], N)
    y = rng.random(N) < np.where(sex == "F", 0.3, 0.6)
    with pytest.raises(InputError, match="uneven-prevalence"):
        pb.audit(y, y, by=sex, prevalence=0.05, require="selection-rate-ratio>=0.8")
    assert pb.audit(y, y, by=sex, prevalence=0.05, require="recall-worst>=0.8")


def test_twins_that_go_against_each_other_across_a_gap(rng):
    first = rng.random(400) < 0.6
    columns = {"question": np.tile(np.arange(400), 2), "order": np.repeat(["AB", "BA"], 400)}
    path = saved(**columns, ok=np.r_[first, ~first])
    with pytest.raises(InputError, match="repeating-id"):
        pb.audit_scores(path, score_column="ok", by="order", require="score-gap<=0.3")


def test_a_baseline_that_is_a_little_off_a_steady_target_is_not_misread(rng):
    y = rng.uniform(5, 5.1, N)
    assert pb.audit(y, y, baseline=y + 0.2, require="mae-wins>=0.9")


def test_a_first_row_that_lacks_its_number_is_no_header(tmp_path):
    (tmp_path / "rows.csv").write_text(",first\n0,second\n1,third\n0,fourth\n1,fifth\n")
    assert len(pb.read("rows.csv")) == 5


def test_fail_if_pays_for_each_column_of_the_worst(rng):
    by = {name: rng.choice(["a", "b"], N) for name in ("sex", "site")}
    given = {"scores": rng.random(N) < 0.8, "by": by}
    (both,) = pb.audit_scores(**given, fail_if="score-worst>0.7").fail_if
    each = pb.audit_scores(**given, fail_if=[f"score-worst[{name}]>0.7" for name in by])
    assert both.bound == pytest.approx(min(one.bound for one in each.fail_if), abs=1e-9)


def test_a_baseline_that_scores_nothing_is_no_share(rng):
    given = {"baseline": np.zeros(N), "score_range": (0, 100), "require": "score-change>=0"}
    assert pb.audit_scores(100 * rng.random(N), **given)


def test_a_limit_with_a_space_inside_is_no_number(cli, rng):
    options = ("--score-column", "ok", "--range", "0", "1", "--require")
    assert cli("certify", saved(ok=rng.random(N)), *options, "0.1 5").code == 2
    assert cli("certify", "rows.csv", *options, "score >= 0.15").code == 0
