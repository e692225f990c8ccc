"""Inputs on which a claim could be false, or an ordinary file refused, each with its right
answer."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
SCORES = ("--score-column", "ok", "--range", 0, 1)
PREDICTIONS = ("--target", "y", "--prediction", "p")


@pytest.fixture
def saved(tmp_path):
    def save(name="rows.csv", **columns):
        frame, path = pl.DataFrame(columns), tmp_path / name
        (frame.write_parquet if name.endswith(".parquet") else frame.write_csv)(path)
        return path

    return save


def printed(result):
    assert result.code in (0, 1), result.err
    return json.loads(result.out)


def assert_refused(result, *words):
    assert (result.code, result.out) == (2, "")
    for word in words:
        assert word in result.err


@pytest.mark.parametrize(
    ("column", "ids", "ok"),
    [
        ("patient_id", np.arange(2000) // 40, np.arange(2000) >= 200),
        ("mrn", RNG.integers(10**5, 10**6, 50).repeat(40), np.arange(2000) >= 200),
        ("rowIndex", np.arange(150) % 50, np.arange(150) % 50 >= 5),
    ],
)
@pytest.mark.parametrize("job", ["certify", "audit"])
def test_related_rows_are_refused_until_they_are_grouped(cli, saved, job, column, ids, ok):
    limit = "0.85" if job == "certify" else "score>=0.85"
    command = job, saved(**{column: ids, "ok": ok * 1}), *SCORES, "--require", limit, "--json"
    assert_refused(cli(*command), f"--groups {column}", "This would work")
    grouped = printed(cli(*command, "--groups", column))
    bound = grouped.get("bound") or grouped["requirements"][0]["bound"]
    assert (bound, grouped["passed"]) == (pytest.approx(0.801166997, abs=1e-8), False)


def test_an_assumed_sign_stands_in_the_claim_and_fails_a_strict_gate(cli, saved):
    path = saved(patient_id=np.arange(2000) // 40, ok=np.arange(2000) >= 200)
    command = "certify", path, *SCORES, "--require", 0.85, "--assume", "repeating-id", "--json"
    assumed = printed(cli(*command))
    assert "assuming that" in assumed["claim"]
    assert (assumed["codes"]["warnings"], assumed["passed"]) == (["repeating-id"], True)
    assert cli(*command, "--strict").code == 1


def test_copies_are_refused_where_other_columns_show_them(cli, saved):
    ok, age = np.tile(RNG.random(200) < 0.9, 5), np.tile(RNG.normal(50, 9, 200).round(3), 5)
    assert_refused(cli("certify", saved(ok=ok, age=age), *SCORES), "--assume copied-rows")
    assert cli("certify", saved(ok=ok), *SCORES).code == 0


@pytest.mark.parametrize("groups", [(), ("--groups", "case")])
def test_pooled_models_are_refused_whatever_the_design(cli, saved, groups):
    ok = np.r_[np.arange(500) < 490, np.arange(500) < 300]
    ids = {"case": np.arange(1000) % 500} if groups else {}
    path = saved(model=["a"] * 500 + ["b"] * 500, ok=ok, **ids)
    for job in ("certify", "audit"):
        assert_refused(cli(job, path, *SCORES, *groups), "several-models")
        assert cli(job, path, *SCORES, *groups, "--where", "model==a").code == 0


def test_the_newest_rows_refute_the_claim_in_any_order(cli, saved):
    ok = np.r_[np.arange(1600) % 50 > 0, np.arange(400) % 4 > 0]
    days, order = np.datetime64("2024-01-01") + np.arange(2000) // 10, RNG.permutation(2000)
    path = saved(date=days[order], ok=ok[order])
    assert_refused(cli("certify", path, *SCORES, "--require", 0.9), "--assume drift")
    assert cli("certify", saved(ok=ok), *SCORES).code == 0  # Order alone is no sign.


def test_an_ordinary_table_draws_no_remark(cli, saved):
    n, y = 1000, np.arange(1000) < 300
    path = saved(
        id=np.minimum(np.arange(n), n - 20 + np.arange(n) % 20),
        y=y * 1,
        p=np.sort(0.4 * y + 0.6 * RNG.random(n))[::-1],
        store_id=RNG.integers(1, 5, n),
        device=RNG.choice(["phone", "tablet", "desktop", "watch"], n),
        model=RNG.choice(["Golf", "Polo", "Clio"], n),
        age=RNG.integers(18, 90, n),
        zip=RNG.integers(10_000, 10_200, n),
    )
    path.write_text(path.read_text() + ",,,,,,,\n" * 3)
    for more in ((), ("--by", "store_id"), ("--missing", "worst")):
        result = printed(cli("audit", path, *PREDICTIONS, "--threshold", 0.5, "--json", *more))
        assert (result["n"], result["warnings"]) == (n, [])


def test_two_spellings_of_a_class_or_a_subgroup_are_refused():
    truth = ["spam"] * 600 + ["Spam"] * 400 + ["ham"] * 1000
    guesses = ["spam"] * 600 + ["ham"] * 1400
    with pytest.raises(pb.InputError, match="'Spam' and 'spam'"):
        pb.audit(truth, guesses, positive="spam", require="recall>=0.9")
    with pytest.raises(pb.InputError, match="'F' and 'f'"):
        pb.audit_scores([1, 0, 1] * 20, score_range=(0, 1), by=["F", "f", "M"] * 20)


def test_a_threshold_is_compared_in_the_columns_own_precision(saved):
    y = np.r_[np.zeros(1000, int), np.ones(100, int)]
    p = np.r_[[0.7] * 510, [0.1] * 490, [0.9] * 100].astype(np.float32)
    options, path = {"threshold": 0.7, "require": "specificity>=0.9"}, saved("a.parquet", y=y, p=p)
    for audit in (pb.audit(y, p, **options), pb.audit(path, target="y", prediction="p", **options)):
        assert audit["specificity"].lower == pytest.approx(0.463544786, abs=1e-8)


def test_a_confidence_is_no_score_of_the_positive_class(cli, saved):
    y, p = RNG.integers(0, 2, 500), RNG.uniform(0.5, 1, 500).round(3)
    path = saved(y=y, p=p, region=np.where(p > 0.7, "north", "south"))
    assert_refused(cli("audit", path, *PREDICTIONS, "--metric", "recall"), "--assume confidence")
    answered = "--metric", "answered-error", "--threshold", 0.8
    assert cli("audit", path, *PREDICTIONS, *answered).code == 0
    path = saved(y=y, p=(p := RNG.random(500).round(3)), region=np.where(p > 0.7, "north", "south"))
    assert cli("audit", path, *PREDICTIONS, "--where", "region==north").code == 0


def test_a_column_that_is_named_after_the_other_class_is_refused(cli, saved):
    path = saved(y=["Yes", "No"] * 50, **{".pred_No": RNG.random(100)})
    result = cli("audit", path, "--target", "y", "--prediction", ".pred_No", "--positive", "Yes")
    assert_refused(result, "--assume other-class")


@pytest.mark.parametrize("mark", [-1, -100])
@pytest.mark.parametrize("guesses", [np.arange(300) % 2, np.arange(300) % 5, RNG.random(300)])
def test_a_mark_for_rows_without_a_label_is_refused(cli, saved, mark, guesses):
    path = saved(y=np.where(np.arange(300) < 30, mark, guesses.round().astype(int)), p=guesses)
    assert_refused(cli("audit", path, *PREDICTIONS), f"y!={mark}", "--assume not-labelled")
    assert printed(cli("audit", path, *PREDICTIONS, "--where", f"y!={mark}", "--json"))["n"] == 270


def test_columns_of_probabilities_get_the_right_classes_or_are_refused():
    order = ["low", "medium", "high"]
    truth = pd.Series(pd.Categorical(order * 30, order, ordered=True))
    with pytest.raises(pb.InputError, match="which class each"):
        pb.audit(truth, np.eye(3)[truth.cat.codes], metrics="accuracy")
    from_one = np.arange(90) % 3 + 1
    with pytest.raises(pb.InputError, match="which class each"):
        pb.audit(from_one, np.eye(4)[from_one - 1], metrics="accuracy")


def test_logits_give_the_metrics_that_need_only_the_largest():
    truth = np.arange(90) % 3
    logits = 5 * np.eye(3)[truth] + RNG.normal(-2, 0.1, (90, 3))
    assert pb.audit(truth, logits)["accuracy"].observed == 1
    with pytest.raises(pb.InputError, match="no probabilities"):
        pb.audit(truth, logits, metrics="log-loss")


def test_a_target_and_scores_that_were_swapped_are_refused():
    with pytest.raises(pb.InputError, match="swapped"):
        pb.audit(RNG.random(200), RNG.integers(0, 2, 200))


def test_a_result_that_did_not_pass_is_false():
    truth, guesses = [1] * 100 + [0] * 100, [1] * 80 + [0] * 120
    assert not pb.audit(truth, guesses, require="recall>=0.9")
    assert pb.audit(truth, guesses, require="recall>=0.7")
    assert pb.audit(truth, guesses)
    assert not pb.certify(guesses, loss_range=(0, 1), require=0.1)


@pytest.mark.parametrize("shown", [(), "f1", ["recall", "precision", "accuracy"]])
def test_what_is_shown_does_not_move_the_gate(shown):
    truth, guesses = [1] * 100 + [0] * 100, [1] * 80 + [0] * 120
    audit = pb.audit(truth, guesses, require="recall>=0.72", metrics=shown)
    assert audit.passed
    assert audit.requirements[0].bound == pytest.approx(0.722799750, abs=1e-8)


@pytest.mark.parametrize("limit", [5, 1, -1])
def test_a_limit_that_every_model_or_none_meets_is_refused(limit):
    with pytest.raises(pb.InputError, match="not inside the range"):
        pb.certify([0, 1], loss_range=(0, 1), require=limit)


@pytest.mark.parametrize(
    ("columns", "metric"), [(PREDICTIONS, "accuracy"), (SCORES, "score")], ids=["classes", "scores"]
)
def test_a_group_weighs_as_much_as_any_other_in_a_subgroup(cli, saved, columns, metric):
    patient, visit = np.divmod(np.arange(4000), 10)
    night = np.where(patient < 200, visit < 9, visit < 1)
    ok, y = ~night | (patient < 200), visit % 2
    shift = np.where(night, "night", "day")
    path = saved(patient=patient, shift=shift, ok=ok, y=y, p=np.where(ok, y, 1 - y))
    for narrowing in (
        ("--by", "shift", "--require", f"{metric}[night]>=0.8"),
        ("--where", "shift==night", "--require", f"{metric}>=0.8"),
    ):
        audit = printed(cli("audit", path, *columns, "--groups", "patient", *narrowing, "--json"))
        assert audit["requirements"][0]["bound"] == pytest.approx(0.457730459, abs=1e-8)


def test_a_class_that_is_only_predicted_is_listed():
    truth = np.array(["a", "b", "c"] * 100)
    guesses = np.where(np.arange(300) < 3, "d", truth)
    for metric in ("precision", "f1", "npv", "specificity"):
        audit = pb.audit(truth, guesses, require=f"{metric}>=0.8")
        assert f"{metric}@d" in [one.metric for one in audit.requirements]
    assert not pb.audit(truth, guesses, require="precision>=0.8")


def test_a_subgroup_of_a_handful_has_no_evidence():
    salary, team = np.r_[RNG.normal(50_000, 900, 200), 91_000], ["staff"] * 200 + ["board"]
    wanted = {"metrics": "error@0.5", "require": "error@0.5-worst<=9000"}
    audit = pb.audit(salary, np.r_[salary[:200] + 50, 91_000 - 7_777], by=team, **wanted)
    claim, stored = audit["error@0.5", "board"], json.loads(audit.to_json())
    assert (claim.observed, claim.vacuous) == (None, True)
    assert audit.requirements[0].status == "undecided"
    assert "7777" not in json.dumps([one for one in stored["measurements"] if one["subgroup"]])


def test_the_sentences_say_no_more_than_was_shown():
    truth, guesses = np.arange(200) % 2, np.where(np.arange(200) < 120, np.nan, np.arange(200) % 2)
    charged = pb.audit(truth, guesses, missing="worst", require="accuracy>=0.9")
    assert charged.requirements[0].status == "undecided"
    balanced = pb.audit(truth, truth, metrics="balanced-accuracy")
    assert "classes that were seen" in balanced["balanced-accuracy"].sentence


def test_scikit_learns_name_gives_its_brier_score():
    from sklearn.metrics import brier_score_loss

    truth, chances = np.arange(90) % 3, RNG.dirichlet([1, 1, 1], 90)
    (claim,) = pb.audit(truth, chances, metrics="brier_score_loss").claims
    assert claim.observed == pytest.approx(brier_score_loss(truth, chances))
