import json

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import pacbayes as pb

RNG = np.random.default_rng(0)
Y = RNG.random(1500) < 0.3
SCORE = RNG.normal(size=1500) + 2.4 * Y
SEX = RNG.choice(["F", "M"], 1500)
OLD = RNG.random(1500) < 0.3
SEVERAL = ["precision>=0.7", "recall-worst>=0.6", "recall-gap<=0.25"]


def choose(require, scores=SCORE, **options):
    chosen = pb.choose_threshold(Y, scores, require=require, **options)
    assert pb.verify(pb.Audit.from_json(chosen.audit.to_json()), data=(Y, scores)).ok
    assert chosen.audit.passed is (chosen.threshold is not None)
    assert sum(share.delta for share in chosen.audit.budget) <= chosen.audit.delta
    return chosen


def test_recall_alone_is_an_order_statistic():
    hits = np.sort(SCORE[Y])
    missed = max(k for k in range(len(hits)) if stats.binom.cdf(k, len(hits), 0.1) <= 0.05)
    assert choose("recall>=0.9").threshold == hits[missed]


def test_specificity_alone_is_too():
    others = np.sort(SCORE[~Y])[::-1]
    flagged = max(k for k in range(200) if stats.binom.cdf(k, len(others), 0.05) <= 0.05)
    assert choose("specificity>=0.95").threshold == SCORE[others[flagged] < SCORE].min()


@pytest.mark.parametrize(
    ("require", "options"),
    [
        ("precision>=0.85", {}),
        ("npv>0.97", {}),
        ("answered-error<=0.15", {}),
        ("selection-rate<=0.2", {}),
        ("selection-rate>=0.2", {"prevalence": 0.1}),
        ("precision>=0.5", {"prevalence": 0.05}),
        ("npv>=0.99", {"prevalence": 0.05}),
        ("f1>=0.7", {}),
        ("f1>=0.4", {"prevalence": 0.05}),
        ("cost@fp=1,fn=5<=0.4", {}),
        ("balanced-accuracy>=0.8", {}),
        ("precision-worst>=0.75", {"by": SEX}),
        ("recall[F]>=0.9", {"by": SEX}),
        ("recall-gap<=0.25", {"by": SEX}),
        ("selection-rate-ratio>=0.5", {"by": SEX}),
        ("fpr<=0.1", {}),
        ("fnr-worst<=0.2", {"by": SEX}),
        (["recall-worst[sex]>=0.8", "recall-gap[old]<=0.3"], {"by": {"sex": SEX, "old": OLD}}),
        (SEVERAL, {"by": SEX}),
    ],
)
def test_a_chosen_threshold_claims_its_limits_and_no_more(require, options):
    chosen = choose(require, **options)
    fixed = pb.audit(Y, SCORE, threshold=chosen.threshold, require=require, **options)
    assert fixed.passed and chosen.threshold in SCORE
    limits = {one.limit for one in chosen.audit.requirements}
    for claim in chosen.audit.claims:
        assert claim.vacuous or len({claim.lower, claim.upper} & limits) == 1
    for one in chosen.audit.requirements:
        claim = chosen.audit[one.metric, one.subgroup]
        assert getattr(claim, one.side) == one.limit
        assert claim.observed == fixed[one.metric, one.subgroup].observed


def test_a_walk_over_two_columns_of_subgroups_has_half_of_delta_for_each():
    twice = choose("recall-worst>=0.8", by={"sex": SEX, "again": SEX})
    assert twice.threshold == choose("recall-worst>=0.8", by=SEX, delta=0.025).threshold


@pytest.mark.parametrize("groups", [None, np.arange(1500) // 2])
def test_the_worst_of_one_column_claims_nothing_of_another(groups):
    scores, by = SCORE - 2 * OLD, {"sex": SEX, "old": OLD}
    audit = choose("recall-worst[sex]>=0.6", scores, by=by, groups=groups).audit
    assert audit["recall", "sex=F"].lower == 0.6
    assert audit["recall", "old=True"].vacuous and audit["recall", "old=True"].observed < 0.5


def test_an_error_rate_walks_as_its_opposite_does():
    assert choose("fnr<=0.125").threshold == choose("recall>=0.875").threshold
    assert choose("fpr<=0.125").threshold == choose("specificity>=0.875").threshold


def test_the_first_requirement_says_what_is_maximised():
    both = ["precision>=0.7", "recall>=0.6"]
    low, high = choose(both).threshold, choose(both[::-1]).threshold
    best = choose(["f1>=0.6", *both]).threshold
    assert low < best < high
    scores = [sk.f1_score(Y, one <= SCORE) for one in (best, *np.linspace(low, high, 12)[1:-1])]
    assert scores[0] == max(scores)


def test_a_gap_moves_the_threshold_only_as_far_as_it_must():
    shifted = SCORE + 0.4 * (SEX == "F")
    free = choose(["precision>=0.6", "specificity-gap<=0.99"], shifted, by=SEX).threshold
    held = choose(["precision>=0.6", "specificity-gap<=0.12"], shifted, by=SEX)
    assert free < held.threshold < shifted.max() - 2


def test_named_metrics_get_intervals_that_pay_for_the_choice():
    chosen = choose("precision>=0.8", metrics="recall")
    fixed = pb.audit(Y, SCORE, threshold=chosen.threshold, metrics="recall", delta=0.05 / 1500)
    ours = chosen.audit["recall"]
    assert 0 < ours.lower < fixed["recall"].lower < fixed["recall"].upper < ours.upper < 1
    assert chosen.audit.requirements[0].bound == 0.8
    assert chosen.threshold == choose("precision>=0.8").threshold


@pytest.mark.parametrize("require", ["precision>=0.85", "accuracy>=0.8"])
def test_only_the_order_of_the_scores_matters(require):
    flagged = choose(require).threshold <= SCORE
    for scores in (special.expit(SCORE) ** 9, 1e9 + SCORE, stats.rankdata(SCORE) / 1e300):
        assert np.array_equal(scores >= choose(require, scores).threshold, flagged)
    order = np.argsort(SCORE)
    again = pb.choose_threshold(Y[order], SCORE[order], require=require)
    assert again.audit.choice == choose(require).audit.choice


@pytest.mark.parametrize("on_top", [0, 3])
def test_a_large_tie_at_the_top_is_not_lost(on_top):
    scores = np.repeat([9, 8, 7], [on_top, 600, 400 - on_top])
    right = np.where(scores > 7, np.arange(1000) % 14 > 0, np.arange(1000) % 2)
    chosen = pb.choose_threshold(right, scores, require="answered-error<=0.1")
    assert chosen.threshold == 8
    assert f"It answers {600 + on_top} of the 1,000 rows" in str(chosen)


def test_a_loss_column_abstains_as_its_opposite_does():
    by_loss = pb.choose_threshold(~Y, SCORE, require="answered-error<=0.25", positive=0)
    assert by_loss.threshold == choose("precision>=0.75").threshold


def test_infinite_scores_are_never_the_threshold():
    scores = np.where(Y, np.inf, np.where(SCORE > 0, 1.0, -np.inf))
    assert choose("recall>=0.5", scores).threshold == 1


@pytest.mark.parametrize(
    ("require", "hint"),
    [("precision>=0.999", "More rows"), (["precision>=0.95", "recall>=0.95"], "even on these")],
)
def test_no_threshold(require, hint):
    chosen = choose(require)
    assert chosen.threshold is None and hint in str(chosen)
    assert all(claim.vacuous and claim.observed is None for claim in chosen.audit.claims)


@pytest.mark.parametrize("truth", [[1], [0], [1, 0], [1] * 5, [0] * 5])
@pytest.mark.parametrize("require", ["precision>=0.9", "recall>=0.9", "f1>=0.9", "npv>=1"])
def test_too_few_rows(truth, require):
    assert pb.choose_threshold(truth, range(len(truth)), require=require).threshold is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"require": []}, "goes with --require"),
        ({"require": "auc>=0.9"}, "auc does not depend on a threshold"),
        ({"strata": SEX}, "threshold has no bound for strata"),
        ({"groups": SEX, "prevalence": 0.1}, "threshold has no bound for a prevalence with groups"),
        ({"baseline": -SCORE}, "cannot be combined with --baseline"),
        ({"fail_if": "f1<0.5"}, "cannot be combined with --fail-if"),
        ({"by": SEX, "min_rows": 9}, "cannot be combined with --min-rows"),
        ({"missing": "worst"}, "as the worst"),
        ({"require": "recall-gap<=0.1"}, "--by"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(pb.InputError, match=message):
        pb.choose_threshold(Y, SCORE, **{"require": "recall>=0.5"} | options)


def _more_errors(plain):
    plain["choice"]["routes"][0]["stretches"][-1][1][1] += 40
    plain["choice"]["flagged"][1] += 40


@pytest.mark.parametrize(
    "edit",
    [
        lambda plain: plain["claims"][0].update(lower=0.71),
        lambda plain: plain["choice"].update(threshold=0.0),
        lambda plain: plain["choice"].update(routes=[]),
        lambda plain: plain["choice"].update(others=[]),
        lambda plain: plain["choice"].update(totals=[1, 1499]),
        lambda plain: plain["choice"]["routes"][0]["stretches"].pop(),
        lambda plain: plain["choice"]["routes"][0].update(
            before=10**4, stretches=plain["choice"]["routes"][0]["stretches"][-1:]
        ),
        lambda plain: plain.update(choice=None),
        _more_errors,
    ],
)
def test_an_edited_choice_fails(edit):
    plain = json.loads(pb.choose_threshold(Y, SCORE, require=SEVERAL, by=SEX).audit.to_json())
    edit(plain)
    assert not pb.verify(pb.Audit.from_json(json.dumps(plain))).ok


def test_the_command(cli, tmp_path):
    table, run = tmp_path / "test.csv", tmp_path / "run"
    pl.DataFrame({"y": np.where(Y, "yes", "no"), "s": SCORE, "sex": SEX}).write_csv(table)
    audit = ("audit", table, "--target", "y", "--prediction", "s", "--positive", "yes")
    audit += ("--by", "sex", "--choose-threshold", "--out", run)
    threshold = choose("precision>=0.8").threshold
    done = cli(*audit, "--require", "precision>=0.8")
    assert done.code == 0 and f"Chosen threshold:   {threshold!r}" in done.out
    assert f"chosen threshold, {threshold!r}" in (run / "report.html").read_text()
    assert cli("verify", run, "--data", table).code == 0
    none = cli(*audit, "--require", "precision>=0.999")
    assert none.code == 1 and none.out.startswith("No threshold can be certified")
    assert cli("verify", run, "--data", table).code == cli("report", run).code == 0
    for wrong in (["--threshold", 1], ["--strata", "sex"], ["--metric", "auc"]):
        assert cli(*audit, "--require", "precision>=0.8", *wrong).code == 2


def test_dask_gives_the_same_threshold():
    array = pytest.importorskip("dask.array")
    lazy = [array.from_array(one, chunks=400) for one in (Y, SCORE)]
    found = pb.choose_threshold(*lazy, require="precision>=0.8").audit
    assert found.choice == choose("precision>=0.8").audit.choice
