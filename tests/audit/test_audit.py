import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics as sk

import pacbayes as pb
from pacbayes.bounds._holdout import quantile_rank

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
ORDER = RNG.permutation(1000)  # TP = 80, FN = 20, FP = 30, TN = 870.
Y, GUESS = (np.repeat(one, [80, 20, 30, 870])[ORDER] for one in ([1, 1, 0, 0], [1, 0, 1, 0]))
CHANCE = np.clip(0.2 + 0.5 * GUESS + RNG.normal(0, 0.08, 1000), 0, 1)
SEX = RNG.choice(["F", "M"], 1000)
PRICE = RNG.uniform(10, 100, 1000)
ESTIMATE = np.clip(PRICE + RNG.normal(0, 4, 1000), 0, 120)


@pytest.mark.parametrize(
    ("metric", "bound"),
    [
        ("recall", 0.72279975),
        ("precision", 0.648748573),
        ("specificity", 0.955057902),
        ("f1", 0.701207),
    ],
)
def test_a_single_requirement_is_exact(metric, bound):
    found = pb.audit(Y, GUESS, require=f"{metric}>=0.6")
    assert (found[metric].lower, found[metric].upper) == (pytest.approx(bound, abs=1e-9), 1)
    assert found.passed is True


def test_one_metric_is_two_sided():
    found = pb.audit(Y, GUESS, metrics="recall")
    assert (found["recall"].lower, found["recall"].upper) == pytest.approx(
        (0.708157311, 0.873344448)
    )
    assert (found["recall"].n, found.passed) == (100, None)
    assert "whose label is '1'" in found["recall"].sentence


def test_observed_values_are_scikit_learns():
    scores = {"roc_auc": sk.roc_auc_score, "brier_score_loss": sk.brier_score_loss}
    classes = ["accuracy", "balanced_accuracy", "recall", "precision", "f1"]
    found = pb.audit(
        Y, CHANCE, metrics=[*classes, *scores, "neg_log_loss", "cost@fp=1,fn=5", "npv"]
    )
    expected = {name: getattr(sk, f"{name}_score")(Y, CHANCE >= 0.5) for name in classes}
    expected |= {name: score(Y, CHANCE) for name, score in scores.items()}
    (tn, fp), (fn, _) = sk.confusion_matrix(Y, CHANCE >= 0.5)
    expected |= {"cost": (fp + 5 * fn) / 1000, "npv": tn / (tn + fn)}
    expected["log-loss"] = -np.log(np.maximum(np.where(Y, CHANCE, 1 - CHANCE), 1e-3)).mean()
    for name, value in expected.items():
        assert found[name].observed == pytest.approx(value), name
        assert found[name].lower < value < found[name].upper
    assert sum(share.delta for share in found.budget) <= 0.05


def test_regression():
    errors, names = (
        np.abs(PRICE - ESTIMATE),
        ["mae", "rmse", "mape@50%", "within@2.5", "within@10%"],
    )
    found = pb.audit(PRICE, ESTIMATE, metrics=names, y_range=(0, 120))
    expected = [
        errors,
        errors**2,
        np.minimum(errors / PRICE, 0.5),
        errors <= 2.5,
        errors <= PRICE / 10,
    ]
    means = np.mean(expected, axis=1) ** [1, 0.5, 1, 1, 1]
    assert [claim.observed for claim in found.claims] == pytest.approx(means)
    assert "capped at 0.5" in found["mape"].sentence
    plain = pb.certify(errors, loss_range=(0, 120)).bound
    assert pb.audit(PRICE, ESTIMATE, require="mae<=5", y_range=(0, 120))[
        "mae"
    ].upper == pytest.approx(plain)
    assert "capped at 9" in pb.audit(PRICE, ESTIMATE, metrics="rmse@9")["rmse"].sentence
    assert [claim.metric for claim in pb.audit(PRICE, ESTIMATE).claims] == [
        "error@0.5",
        "error@0.95",
    ]


def test_error_quantiles_are_order_statistics():
    def upper(n, level):
        found = pb.audit(np.zeros(n), RNG.permutation(n) + 1.0, require=f"error@{level}<=1e9")
        assert pb.Audit.from_json(found.to_json()) == found
        return found[f"error@{level}"].upper

    assert (upper(200, 0.9), upper(59, 0.95), upper(58, 0.95)) == (188, 59, np.inf)
    assert upper(50_000, 0.5) == stats.binom.ppf(0.95, 50_000, 0.5) + 1


@pytest.mark.parametrize(("n", "level"), [(30, 0.5), (200, 0.9), (1000, 0.01)])
def test_the_rank_of_a_quantile_is_the_least_that_is_valid(n, level):
    for below, chance in ((False, level), (True, 1 - level)):
        rank = quantile_rank(n, level, 0.05, below=below)
        assert stats.binom.sf(rank - 1, n, chance) <= 0.05 < stats.binom.sf(rank - 2, n, chance)


def test_many_classes():
    truth = RNG.choice(["cat", "dog", "eel"], 600)
    chances = (
        RNG.dirichlet([1, 1, 1], 600) / 2 + (truth[:, None] == ["cat", "dog", "eel"]) * 0.2 + 0.1
    )
    guess = np.array(["cat", "dog", "eel"])[chances.argmax(axis=1)]
    named = pd.DataFrame(chances[:, ::-1], columns=["p_eel", "p_dog", "p_cat"])
    for predictions in (chances, named):
        found = pb.audit(truth, predictions)
        assert found["log-loss"].observed == pytest.approx(sk.log_loss(truth, chances))
        assert found["macro-recall"].observed == pytest.approx(
            sk.recall_score(truth, guess, average="macro")
        )
        assert found["recall@dog"].n == (truth == "dog").sum()
        assert pb.verify(found).ok
    assert len(pb.audit(truth, guess, require="recall>=0.1").requirements) == 3
    priced = pb.audit(truth, guess, metrics="cost@cat>dog=5,other=1")["cost"].observed
    assert priced == pytest.approx(
        np.mean((truth != guess) + 4 * (truth == "cat") * (guess == "dog"))
    )


def test_two_columns_of_probabilities_are_scores():
    both = np.column_stack([1 - CHANCE, CHANCE])
    assert pb.audit(Y, both).claims == pb.audit(Y, CHANCE).claims


@pytest.mark.parametrize(
    "spell", [lambda x: x == 1, lambda x: x * 1.0, pl.Series, lambda x: x[:, None]]
)
def test_classes_in_any_container(spell):
    assert pb.audit(spell(Y), spell(GUESS)).claims == pb.audit(Y.tolist(), GUESS).claims


def test_what_has_no_rows_says_nothing():
    found = pb.audit(Y, np.zeros(1000), metrics=["precision", "recall"], by=np.where(Y, "a", SEX))
    for claim in (found["precision"], found["recall", "F"]):
        assert (claim.n, claim.observed, claim.lower, claim.upper, claim.vacuous) == (
            0,
            None,
            0,
            1,
            True,
        )
    assert (found["recall-worst"].lower, found["recall-gap"].upper) == (0, 1)
    assert "says nothing" in str(found)
    assert "NaN" not in found.to_json()
    assert pb.audit(Y, np.zeros(1000), require="precision>=0.1").passed is False


def test_the_worst_subgroup_and_the_gap_need_no_split():
    found = pb.audit(Y, GUESS, by=SEX, require=["recall-worst>=0.6", "recall-gap<=0.3"])
    own = [pb.audit(Y[s == SEX], GUESS[s == SEX], require="recall>=0.01")["recall"] for s in "FM"]
    assert found["recall-worst"].lower == min(claim.lower for claim in own)
    error = np.sqrt(sum(one.observed * (1 - one.observed) / one.n for one in own))
    assert 0.9 < (found["recall-gap"].upper - found["recall-gap"].observed) / (1.645 * error) < 1.15
    assert pb.audit(Y, GUESS, by=SEX, require="recall[F]>=0.6")["recall", "F"].lower == own[0].lower


def test_a_real_gap_is_refuted():
    guess = np.where(SEX == "F", 0, GUESS)
    found = pb.audit(Y, guess, by=SEX, require=["recall-gap<=0.2", "balanced-accuracy-gap<=0.1"])
    assert [one.status for one in found.requirements] == ["refuted"] * 2
    gap = pb.audit(Y, guess, by=SEX, metrics="recall-gap")
    assert len(gap.claims) == 1
    assert 0.5 < gap["recall-gap"].lower < gap["recall-gap"].observed


def test_several_columns_of_subgroups():
    found = pb.audit(Y, GUESS, metrics="accuracy", by={"sex": SEX, "old": ORDER % 3})
    assert found["accuracy", "F"] == found["accuracy", "sex=F"]
    assert found["accuracy", 2].subgroup == "old=2"
    assert found.to_frame().shape == (8, 8)
    with pytest.raises(KeyError, match="accuracy"):
        found["recall"]


def test_each_requirement_is_met_refuted_or_undecided():
    found = pb.audit(Y, GUESS, require=["recall>=70%", "recall>=0.75", "precision>=0.9"])
    assert [one.status for one in found.requirements] == ["met", "undecided", "refuted"]
    assert found.passed is False
    times = found.requirements[1].rows_needed / 1000
    for factor, passed in ((np.ceil(1.2 * times), True), (np.floor(0.8 * times), False)):
        larger = (np.tile(one, int(factor)) for one in (Y, GUESS))
        assert pb.audit(*larger, require="recall>=0.75").passed is passed
    assert pb.audit(Y, np.zeros(1000), require="recall>0").passed is False
    assert pb.audit(Y, CHANCE, require="neg_log_loss>=-0.01").passed is False


def test_a_declared_prevalence():
    truth, guess = (
        np.repeat([1, 1, 0, 0], [450, 50, 40, 460]),
        np.repeat([1, 0, 1, 0], [450, 50, 40, 460]),
    )
    names = [
        "precision",
        "npv",
        "accuracy",
        "f1",
        "cost@fp=1,fn=5",
        "selection-rate",
        "recall",
        "brier",
    ]
    found = pb.audit(truth, guess * 0.8, metrics=names, prevalence=0.05)
    tp, fn, fp, tn = 0.05 * 0.9, 0.05 * 0.1, 0.95 * 0.08, 0.95 * 0.92
    brier = tp * 0.04 + fn + fp * 0.64
    expected = [
        tp / (tp + fp),
        tn / (tn + fn),
        tp + tn,
        2 * tp / (2 * tp + fp + fn),
        fp + 5 * fn,
        tp + fp,
        0.9,
        brier,
    ]
    assert [claim.observed for claim in found.claims] == pytest.approx(expected)
    assert all(claim.lower < claim.observed < claim.upper for claim in found.claims)
    assert 0.25 < found["precision"].lower < found["precision"].upper < 0.5
    assert pb.verify(found).ok


def test_weights_and_groups():
    weights = RNG.integers(0, 4, 1000)
    found = pb.audit(Y, GUESS, weights=weights, max_weight=3, by=SEX)
    assert found["f1"].observed == pytest.approx(sk.f1_score(Y, GUESS, sample_weight=weights))
    wanted = {"require": ["recall>=0.01", "f1>=0.01", "accuracy>=0.01"]}
    plain = [claim.lower for claim in pb.audit(Y, GUESS, **wanted).claims]
    equal = pb.audit(Y, GUESS, weights=np.full(1000, 2), max_weight=2, **wanted)
    copies = pb.audit(Y.repeat(3), GUESS.repeat(3), groups=np.arange(3000) // 3, **wanted)
    for other in (equal, copies):
        assert [claim.lower for claim in other.claims] == pytest.approx(plain, rel=1e-8)
    assert (copies.n, copies["recall"].n) == (1000, 100)
    assert pb.verify(found).ok


def test_a_missing_value_counts_against_the_model():
    guess = np.where(np.arange(1000) < 100, np.nan, GUESS)
    found = pb.audit(Y, guess, missing="worst")
    assert found["recall"].observed == pytest.approx((Y * GUESS)[100:].sum() / 100)
    assert found["precision"].observed <= sk.precision_score(
        Y, np.where(np.isnan(guess), 1 - Y, GUESS)
    )
    dropped = pb.audit(Y, guess, missing="drop", metrics="recall")
    assert (
        dropped["recall"].lower == pb.audit(Y[100:], GUESS[100:], metrics="recall")["recall"].lower
    )
    assert "complete rows" in dropped["recall"].sentence


@pytest.mark.parametrize(
    ("truth", "guess", "options", "message"),
    [
        (Y, GUESS, {"metrics": "recal"}, "Did you mean 'recall'"),
        (Y, GUESS, {"require": "recall=0.8"}, "no requirement"),
        (Y, GUESS, {"require": "recall>=80"}, "not inside the range"),
        (Y, GUESS, {"require": "recall-gap<=0.1"}, "--by"),
        (Y, GUESS, {"require": "recall[X]>=0.1", "by": SEX}, "no single subgroup"),
        (SEX, SEX, {}, "which class is the positive"),
        (SEX, SEX, {"positive": "f"}, "Did you mean 'F'"),
        (Y, CHANCE, {"metrics": "ks", "groups": ORDER}, "ks has no bound for groups"),
        (Y, 9 * CHANCE, {"metrics": "recall"}, "need a threshold"),
        (Y, 9 * CHANCE, {"metrics": "brier"}, "y_pred, row"),
        (Y, GUESS, {"by": ORDER}, "more than 200 subgroups"),
        (Y, GUESS[1:], {}, "one value for each"),
        (Y, np.where(ORDER, GUESS, np.nan), {}, "is missing"),
        (pd.Series(Y), pd.Series(GUESS, index=ORDER), {}, "different indexes"),
        (PRICE, ESTIMATE, {"metrics": "mae"}, "range of the target is required"),
        (PRICE, ESTIMATE, {"metrics": "mape"}, "needs a cap"),
        (PRICE, ESTIMATE, {"y_range": (0, 50)}, "outside the declared range"),
        (PRICE, ESTIMATE, {"metrics": "mae@5", "threshold": 3}, "no meaning here"),
        (Y, GUESS, {"metrics": "cost"}, "needs a price"),
        (Y, GUESS, {"require": "recall>=0.1", "delta": 0.95}, "--delta 0.05"),
    ],
)
def test_bad_input(truth, guess, options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.audit(truth, guess, **options)


def test_scores():
    found = pb.audit_scores(Y == GUESS, score_range=(0, 1), by=SEX)
    assert [one.lower for one in found.claims] == [
        one.lower for one in pb.audit(Y, GUESS, metrics="accuracy", by=SEX).claims
    ]
    gate = pb.audit_scores(PRICE, score_range=(0, 100), strata=SEX, require="mean>=50")
    assert (
        gate["score"].lower
        == pb.certify(PRICE, loss_range=(0, 100), side="lower", strata=SEX).bound
    )
    human = np.where(ORDER < 300, PRICE, np.nan)
    judged = pb.audit_scores(human, score_range=(0, 100), judge=ESTIMATE, by=SEX)
    assert judged["score"].lower < PRICE.mean() < judged["score"].upper
    assert all(pb.verify(one).ok for one in (found, gate, judged))


@pytest.mark.parametrize(
    "edit",
    [
        lambda a: a["claims"][3].update(lower=a["claims"][3]["lower"] + 1e-6),
        lambda a: a["claims"][0].update(sentence="All is well."),
        lambda a: a["claims"].pop(),
        lambda a: a["measurements"][0].update(observed=0.99),
        lambda a: a["requirements"][0].update(status="met"),
        lambda a: a.update(passed=True),
        lambda a: a.update(delta=0.01),
    ],
)
def test_an_edited_audit_fails(edit):
    found = pb.audit(Y, CHANCE, metrics=["recall", "auc"], by=SEX, require="recall>=0.9")
    assert pb.verify(found, (Y, CHANCE)).ok
    edit(stored := json.loads(found.to_json()))
    assert not pb.verify(pb.Audit.from_json(json.dumps(stored))).ok
