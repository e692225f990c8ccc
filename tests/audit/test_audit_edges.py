"""Inputs on which a gate could pass a bad model, or a claim could say more than was shown."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
Y, SEX = RNG.random(400) < 0.4, RNG.choice(["F", "M"], 400)
P = np.clip(0.3 + 0.4 * Y + RNG.normal(0, 0.1, 400), 0, 1)
NONE_FOR_F = np.where(SEX == "F", np.nan, P)
COLUMNS = ("--target", "y", "--prediction", "p", "--metric", "accuracy", "--json")


def test_the_stratified_bound_gets_a_grid_that_the_values_do_not_choose():
    truth, chances = np.arange(18_000) % 2, np.full(18_000, 0.1234)
    audit = pb.audit(truth, chances, prevalence=0.1, require="brier<=0.5")
    (found,) = audit.measurements
    assert found.method == "stratified"
    assert {one.grid for one in found.above.samples} == {2**17}


def test_two_sides_of_a_gate_are_not_claimed_together():
    audit = pb.audit(Y, P, require=["selection-rate>=0.1", "selection-rate<=0.6"])
    assert "each bound holds" in str(audit)
    assert "not claimed together" in str(audit)


@pytest.mark.parametrize("metric", ["recall", "brier"])
def test_one_subgroup_shows_nothing_of_a_gap(metric):
    audit = pb.audit(Y, P, by=["M"] * 400, require=f"{metric}-gap<=0.5")
    assert audit[f"{metric}-gap"].vacuous
    assert not audit.passed


def test_one_class_shows_nothing_of_the_other():
    assert pb.audit(["ok"] * 99, ["ok"] * 99, require="balanced-accuracy>=0.5").passed is False


def test_a_subgroup_whose_rows_were_all_dropped_fails_the_gate():
    options = {"by": SEX, "missing": "drop"}
    audit = pb.audit(Y, NONE_FOR_F, require=["recall-worst>=0.3", "auc-worst>=0.6"], **options)
    assert [one.status for one in audit.requirements] == ["undecided"] * 2
    assert audit["recall", "F"].n == 0
    assert pb.verify(audit).ok
    for wanted in ("recall-worst>=0.3", "f1-worst>=0.3"):
        assert pb.choose_threshold(Y, NONE_FOR_F, require=wanted, **options).threshold is None


@pytest.mark.parametrize(
    ("predictions", "require", "options", "cause"),
    [
        (P, "selection-rate-worst<=0.3", {"by": SEX}, "one subgroup would be enough"),
        (NONE_FOR_F, "recall-gap<=0.2", {"by": SEX, "missing": "worst"}, "could help"),
        (NONE_FOR_F, "recall<=0.6", {"missing": "worst"}, "could help"),
        (P, "mae@5<=10", {}, "not inside the range"),
        (P, "mae@5<=10%", {}, "no share"),
        (P, "mape@100%<=1", {}, "not inside the range"),
        (P, "log-loss<=7", {}, "not inside the range"),
        (P, "neg_mean_absolute_error<=3", {"y_range": (0, 9)}, "not inside the range"),
    ],
)
def test_a_requirement_that_a_bad_model_would_meet(predictions, require, options, cause):
    with pytest.raises(pb.InputError, match=cause):
        pb.audit(Y, predictions, require=require, **options)


@pytest.mark.parametrize(
    "guesses", [P > 0.5, np.where(P > 0.5, "yes", "No"), (10 * P).round()], ids=range(3)
)
def test_predictions_that_are_no_classes_do_not_count_as_negative(guesses):
    with pytest.raises(pb.InputError, match="Spell them alike"):
        pb.audit(np.where(Y, "Yes", "No"), guesses, positive="Yes", require="specificity>=0.9")


def test_a_record_with_a_stray_measurement_fails_to_verify():
    audit = pb.audit(Y, P, metrics="recall")
    stray = replace(audit.measurements[0], family="other")
    assert not pb.verify(replace(audit, measurements=(stray,))).ok


def test_scores_in_percent_and_missing_ones():
    with pytest.raises(pb.InputError, match="no share"):
        pb.audit_scores(P * 100, score_range=(0, 100), require="score>=80%")
    audit = pb.audit_scores(NONE_FOR_F * 0, score_range=(0, 1), missing="worst")
    assert audit["score"].upper > np.mean(SEX == "F")


def test_a_claim_names_what_narrows_it():
    clipped = pb.audit(P * 100, P * 50, y_range=(0, 10), clip=True, metrics="mae")
    assert "were clipped" in clipped["mae"].sentence
    assert "share 0.9" in pb.audit(Y, P, prevalence=0.9, metrics="npv")["npv"].sentence


def test_classes_that_look_like_others_or_like_a_suffix():
    truth = np.array(["a", " a", "pay-gap"] * 50)
    audit = pb.audit(
        truth, np.where(truth == " a", "a", truth), require="recall>=0.5", assume="two-spellings"
    )
    assert [one.status for one in audit.requirements] == ["refuted", "met", "met"]
    assert "pay-gap" in audit._repr_html_()
    assert audit["recall@'pay-gap'"].n == 50


def test_each_side_of_a_join_comes_from_its_own_file(cli, tmp_path):
    rows = pl.DataFrame({"id": range(400), "Y": Y, "p": Y * 1.0})
    rows.write_csv(tmp_path / "truth.csv")
    rows[:200].rename({"Y": "y"}).with_columns(y=True).write_csv(tmp_path / "rows.csv")
    joined = "--truth", tmp_path / "truth.csv", "--missing", "worst"
    audit = pb.Audit.from_json(cli("audit", tmp_path / "rows.csv", *COLUMNS, *joined).out)
    assert audit["accuracy"].observed == 0.5
    rows[:200].with_columns(sex=SEX[:200]).write_csv(tmp_path / "rows.csv")
    narrowed = cli("audit", tmp_path / "rows.csv", *COLUMNS, *joined, "--where", "sex==F")
    assert "uncharged" in narrowed.err


def test_the_classes_of_the_columns_follow_from_all_partitions():
    array = pytest.importorskip("dask.array")
    truth = np.repeat([1, 2, 3], 50)
    columns = array.from_array(truth, 50), array.from_array(np.eye(3)[truth - 1], (50, 3))
    assert pb.audit(*columns, metrics="accuracy")["accuracy"].observed == 1


def test_limits_in_another_sign_or_scale():
    assert not pb.audit(P, P + 5, y_range=(0, 9), require="neg mean absolute error>=-3").passed
    with pytest.raises(pb.InputError, match="not inside the range"):
        pb.audit_scores([1] * 99, score_range=(1, 5), require="score>=0.8")


def test_scores_whose_leading_rows_look_like_classes():
    array = pytest.importorskip("dask.array")
    columns = Y, np.append(Y[:250], [0.97] * 150)
    in_parts = pb.audit(*(array.from_array(one, 100) for one in columns), metrics="specificity")
    assert in_parts.claims == pb.audit(*columns, threshold=0.5, metrics="specificity").claims


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("kind", [int, str, object])
def test_columns_are_in_scikit_learns_order(first, kind):
    truth = np.arange(120) % 12 + first
    truth = truth if kind is int else truth.astype(str).astype(kind)
    chances = (truth[:, None] == np.unique(truth)) * 1.0
    assert pb.audit(truth, chances, metrics="accuracy")["accuracy"].observed == 1


def test_many_classes_and_the_positive_one():
    truth = np.array(["cat", "dog", "eel"] * 99)
    guesses = np.where(truth == "dog", "Cat", truth)
    with pytest.raises(pb.InputError, match="Spell it in one way"):
        pb.audit(truth, guesses, require="specificity@cat>=0.9")
    apart = pb.audit(truth, guesses, metrics="precision@Cat", assume="two-spellings")
    assert apart["precision@Cat"].observed == 0
    with pytest.raises(pb.InputError, match="two classes"):
        pb.audit(truth, truth, positive="dog", prevalence=0.01, metrics="specificity@cat")
    with pytest.raises(pb.InputError, match="which class is the positive"):
        pb.audit(Y + 1, P, metrics="auc")


def test_a_clip_or_a_range_makes_scores_probabilities():
    audit = pb.audit(Y, np.where(Y, 2.0, 0.1), clip=True, metrics="recall")
    assert audit.population.clipped == Y.mean()
    with pytest.raises(pb.InputError, match="Leave clip out"):
        pb.audit(Y, 5 * P, clip=True, threshold=2)
    with pytest.raises(pb.InputError, match="outside the declared range"):
        pb.audit(Y, 5 * P, y_range=(0, 1), threshold=0.5, metrics="recall")


@pytest.mark.parametrize("low", [0, -np.inf])
def test_infinite_scores_do_not_ask_for_more_rows(low):
    audit = pb.choose_threshold(Y, np.where(Y, np.inf, low), require="precision>=0.9").audit
    assert "More rows" not in str(audit)
    assert [one.code for one in audit.provenance.notes] == ["infinite-scores"]


def test_a_subgroup_is_not_said_to_cover_strata_that_it_lacks():
    audit = pb.audit_scores(P, score_range=(0, 1), strata=SEX, by=SEX)
    assert "covers the strata of its rows" in audit["score", "F"].sentence


@pytest.mark.parametrize(
    "narrowing",
    [("--where", "Sex==F"), ("--by", "Sex", "--require", "f1[F]>=0.9")],
)
def test_unmatched_ids_are_not_skipped_for_a_column_that_they_lack(cli, tmp_path, narrowing):
    rows = pl.DataFrame({"id": range(400), "y": Y, "sex": SEX, "age": np.arange(400) % 80})
    rows.write_csv(tmp_path / "truth.csv")
    rows[:200].rename({"y": "p", "sex": "Sex"}).write_parquet(path := tmp_path / "rows.parquet")
    joined = "--truth", tmp_path / "truth.csv", "--missing", "worst"
    assert "uncharged" in cli("audit", path, *COLUMNS, *joined, *narrowing).err


def test_a_price_on_a_right_answer_is_refused():
    with pytest.raises(pb.InputError, match="errors only"):
        pb.audit(["cat", "dog"], ["cat", "cat"], metrics="cost@cat>cat=1,other=2")
