import json

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
PATIENT = np.repeat(np.arange(900), RNG.integers(1, 7, 900))
Y = RNG.random(len(PATIENT)) < RNG.choice([0.2, 0.5], 900)[PATIENT]
SCORE = np.round(2.5 * Y + 0.6 * RNG.normal(size=900)[PATIENT] + 0.8 * RNG.normal(size=len(Y)), 2)
SHIFT = RNG.choice(["day", "night"], len(Y))
DESIGNS = {
    "groups": {"groups": PATIENT},
    "a largest size": {"groups": PATIENT, "max_group_size": 6},
    "weights": {"weights": RNG.integers(1, 4, len(Y)), "max_weight": 3},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "require",
    [
        "precision>=0.8",
        "npv>=0.9",
        "specificity>=0.9",
        "f1>=0.6",
        "balanced-accuracy>=0.7",
        ["recall-worst>=0.7", "precision[day]>=0.6", "precision>=0.7"],
    ],
)
def test_a_chosen_threshold_would_pass_as_a_fixed_one_in_any_order(require, design):
    options = DESIGNS[design] | {"by": SHIFT, "require": require}
    chosen = pb.choose_threshold(Y, SCORE, **options)
    assert chosen.audit.passed and pb.audit(Y, SCORE, threshold=chosen.threshold, **options).passed
    assert pb.verify(pb.Audit.from_json(chosen.audit.to_json())).ok
    assert sum(share.delta for share in chosen.audit.budget) <= chosen.audit.delta
    turned = {name: x[::-1] if isinstance(x, np.ndarray) else x for name, x in options.items()}
    assert pb.choose_threshold(Y[::-1], SCORE[::-1], **turned).threshold == chosen.threshold


def test_a_recall_costs_nothing_for_the_choice():
    options = {"groups": PATIENT, "require": "recall>=0.85"}
    chosen = pb.choose_threshold(Y, SCORE, **options).threshold
    assert not pb.audit(Y, SCORE, threshold=SCORE[chosen < SCORE].min(), **options)


def test_a_walk_sums_each_groups_masses():
    chosen = pb.choose_threshold(Y, SCORE, groups=PATIENT, require="precision>=0.8")
    rows = pl.DataFrame({"id": PATIENT, "bad": (chosen.threshold <= SCORE) & ~Y})
    bad = rows.group_by("id").mean()["bad"]
    last = chosen.audit.choice.routes[0].legs[-1]
    assert last.sums[0::2][:2] == pytest.approx((bad.sum(), (bad**2).sum()))
    assert chosen.audit["precision"].observed < 0.85


def test_copies_of_a_groups_rows_change_no_walk():
    rows = np.repeat(np.arange(len(Y)), np.where(PATIENT % 2, 4, 1))
    thresholds = {
        pb.choose_threshold(Y[at], SCORE[at], groups=PATIENT[at], require="npv>=0.9").threshold
        for at in (rows, slice(None))
    }
    assert len(thresholds) == 1


def test_intervals_leave_out_a_whole_group_and_pay_for_its_rows():
    options = {"groups": PATIENT, "metrics": "accuracy"}
    chosen = pb.choose_threshold(Y, SCORE, require="recall>=0.85", **options)
    sizes = np.bincount(PATIENT)
    spared = min(PATIENT[chosen.threshold == SCORE], key=lambda one: (sizes[one], str(one)))
    kept, delta = spared != PATIENT, 0.05 / (900 * sizes[spared])
    options |= {"groups": PATIENT[kept], "metrics": ["accuracy", "recall"], "delta": delta}
    fixed = pb.audit(Y[kept], SCORE[kept], threshold=chosen.threshold, **options)
    assert chosen.audit["accuracy"].lower == pytest.approx(fixed["accuracy"].lower)


@pytest.mark.parametrize("require", ["precision>=0.9", "recall>=0.9", "f1>=0.9", "npv>=1"])
@pytest.mark.parametrize("groups", [[0, 0, 0, 0], [0, 0, 1, 1]])
def test_too_few_groups(groups, require):
    assert not pb.choose_threshold([0, 1, 0, 1], [1, 4, 2, 3], groups=groups, require=require).audit


@pytest.mark.parametrize(
    "edit",
    [
        lambda choice: choice.update(groups=9000),
        lambda choice: choice.update(spared=0),
        lambda choice: choice["routes"][0].update(legs=[]),
        lambda choice: choice["routes"][0].update(legs=choice["routes"][0]["legs"][:1]),
        lambda choice: choice["routes"][0]["legs"][-1].update(sums=[90, 200, 50, 9, 150]),
    ],
)
def test_an_edited_choice_fails(edit):
    chosen = pb.choose_threshold(Y, SCORE, groups=PATIENT, require="precision>=0.8")
    plain = json.loads(chosen.audit.to_json())
    edit(plain["choice"])
    assert not pb.verify(pb.Audit.from_json(json.dumps(plain))).ok


def test_the_command(cli, tmp_path):
    table, run = tmp_path / "test.csv", tmp_path / "run"
    pl.DataFrame({"y": 1 * Y, "s": SCORE, "patient_id": PATIENT}).write_csv(table)
    flags = ("--target", "y", "--prediction", "s", "--groups", "patient_id", "--out", run)
    done = cli("audit", table, *flags, "--choose-threshold", "--require", "precision>=0.8")
    chosen = pb.choose_threshold(Y, SCORE, groups=PATIENT, require="precision>=0.8")
    assert done.code == 0 and f"Chosen threshold:   {chosen.threshold!r}" in done.out
    assert f"of the {len(Y):,} rows" in done.out
    assert cli("verify", run, "--data", table).code == cli("monitor", run).code == 0
