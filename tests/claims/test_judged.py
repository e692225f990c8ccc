"""People's mean, from a few labels and a judge's scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pacbayes._diagnostics.labelling import labels_look_random
from pacbayes._statistics.judge import Judgements

import pacbayes as pb
from pacbayes._legacy import judge as _judge

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # They are read off the results.
UNIT = {"loss_range": (0, 1)}


@pytest.fixture(autouse=True)
def few_cells(monkeypatch):
    """Fewer cells are faster, and only widen the bound."""
    monkeypatch.setattr(_judge, "_CELLS", 32)


def sample(seed=0, labels=400, rows=4400, noise=0.1):
    rng = np.random.default_rng(seed)
    human = rng.integers(0, 5, rows) / 4
    judge = human + noise * rng.standard_normal(rows)
    return np.where(np.arange(rows) < labels, human, np.nan), judge


def margin(found):
    return abs(found.bound - found.empirical)


def codes(remarks):
    return [remark.code for remark in remarks]


@pytest.mark.parametrize("side", ["upper", "lower"])
@pytest.mark.parametrize("scale", [1, 100, -3, 1e-9])
def test_a_good_judge_on_any_scale_narrows_the_margin(side, scale):
    human, judge = sample()
    found = pb.certify(human, judge=scale * (judge + 2), side=side, seed=0, **UNIT)
    assert margin(found) < 0.65 * margin(pb.certify(human, missing="drop", side=side, **UNIT))
    assert (found.bound > found.empirical) == (side == "upper")
    assert found.empirical == pytest.approx(0.5, abs=0.025)
    assert "expected human" in found.claim
    assert "random-labels" in codes(found.assumptions.declared)
    assert not found.warnings


def test_a_useless_judge_costs_little():
    human, judge = sample(noise=1e3)
    alone = margin(pb.certify(human, missing="drop", **UNIT))
    for scores in (judge, np.ones(len(judge)), np.where(judge > 0, np.inf, -np.inf)):
        found = [margin(pb.certify(human, judge=scores, seed=seed, **UNIT)) for seed in range(5)]
        assert np.mean(found) < 1.1 * alone


def test_the_order_of_the_rows_changes_nothing_and_the_seed_is_recorded():
    human, judge = sample()
    found, order = pb.certify(human, judge=judge, **UNIT), np.argsort(judge)
    again = pb.certify(human[order], judge=judge[order], seed=found.provenance.seed, **UNIT)
    assert again.evidence == found.evidence
    assert pb.certify(human, judge=judge, **UNIT).provenance.seed != found.provenance.seed
    assert pb.verify(found, data=human).ok


def test_every_row_is_set_aside_equally_often_and_none_is_counted_twice():
    rows = Judgements.of(np.array([0, 0, 0, 1, np.nan, np.nan]), np.array([1.0, 1, 1, 2, 3, 4]))
    splits = [rows.split(2, 1, seed) for seed in range(1000)]
    assert all(a.merge(b).pair_counts.tolist() == [3, 1] for a, b in splits)
    assert np.mean([pilot.losses.max() for pilot, _ in splits]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([pilot.scores[0] for pilot, _ in splits]) == pytest.approx(3.5, abs=0.05)


@pytest.mark.parametrize("seed", [3, 42])
def test_a_fixed_seed_does_not_set_the_same_ranks_aside_in_every_sample(seed):
    """The same ranks would miss a mean of 0.38 or 0.06 in 16% or 12% of samples."""
    rng, rate, errors = np.random.default_rng(0), {3: 0.38, 42: 0.06}[seed], []
    for _ in range(1500):
        human = np.append(rng.random(400) < rate, np.full(1000, np.nan))
        judge = np.append(np.zeros(400), rng.integers(0, 3, 1000))
        _, rest = Judgements.of(human, judge).split(18, 0, seed)
        errors.append(rest.losses @ rest.pair_counts)
    assert np.mean(pb.bounds.clopper_pearson(errors, 382, 0.05) < rate) < 0.065


def test_the_rows_that_teach_the_correction_are_not_counted():
    human, judge = sample()
    found = pb.certify(human, judge=judge, seed=0, **UNIT)
    assert (found.n, found.evidence.set_aside) == (382, 18)
    assert "random-seed" in codes(found.assumptions.declared)
    assert 3800 < sum(found.evidence.correction_counts) < 4000


@pytest.mark.parametrize(("labels", "rows"), [(400, 400), (400, 420), (20, 3000), (1, 9)])
def test_with_too_few_rows_it_is_the_bound_of_the_labels(labels, rows):
    human, judge = sample(labels=labels, rows=rows)
    found, alone = pb.certify(human, judge=judge, **UNIT), pb.certify(human[:labels], **UNIT)
    assert (found.bound, found.empirical, found.n) == (alone.bound, alone.empirical, labels)
    assert "judge-not-used" in codes(found.provenance.notes)
    assert "random-labels" in codes(found.assumptions.declared)


def test_the_rule_for_gaps_is_the_judges():
    human, judge = sample()
    judge[5::10] = np.nan
    with pytest.raises(pb.InputError, match="judge, row 5"):
        pb.certify(human, judge=judge, **UNIT)
    worst = pb.certify(human, judge=judge, missing="worst", seed=0, **UNIT)
    assert "400 of 4,400" in worst.claim
    assert margin(worst) < margin(pb.certify(human, missing="drop", **UNIT))
    dropped = pb.certify(human, judge=judge, missing="drop", seed=0, **UNIT)
    assert "new rows with a judge's score" in dropped.claim
    assert "360 of 3,960 rows; rows without one are dropped: 440" in dropped.claim


def test_labels_outside_the_range_are_refused_by_row_or_clipped():
    human, judge = (column[::-1].copy() for column in sample())
    human[4100] = 7
    with pytest.raises(pb.InputError, match="row 4100"):
        pb.certify(human, judge=judge, **UNIT)
    assert "clipped human loss" in pb.certify(human, judge=judge, clip=True, **UNIT).claim


def test_what_cannot_be_made_valid_is_refused_by_name():
    human, judge = sample()
    labels = np.arange(len(human)) % 50
    for message, arguments in {
        "with groups": {"groups": labels},
        "with strata": {"strata": labels},
        "with weights": {"weights": labels, "max_weight": 50},
        "largest weight": {"max_weight": 50},
        "several candidates": {"losses": np.column_stack([human, human])},
        "method for judge": {"method": "anytime"},
        "No row has both": {"losses": human * np.nan},
        "one number for each": {"judge": judge[1:]},
        "different indexes": {"losses": pd.Series(human), "judge": pd.Series(judge)[::-1]},
        "seed must": {"seed": -1},
        "seed goes with judge": {"judge": None, "seed": 1},
    }.items():
        with pytest.raises(pb.InputError, match=message):
            pb.certify(**{"losses": human, "judge": judge, **UNIT, **arguments})


def test_evidence_that_cannot_belong_together_fails_verify():
    human, judge = sample()
    found = pb.certify(human, judge=judge, seed=0, **UNIT)
    evidence = found.evidence
    for change in [
        {"height": evidence.height // 2},
        {"residual_counts": evidence.residual_counts[1:]},
        {"corrections": evidence.corrections[::-1]},
        {"corrections": (), "correction_counts": ()},
        {"correction_counts": tuple(2 * count for count in evidence.correction_counts)},
    ]:
        assert not pb.verify(replace(found, evidence=replace(evidence, **change))).ok


@pytest.mark.parametrize("picked", [lambda s: s, lambda s: -s, lambda s: np.abs(s - 0.5)])
def test_labels_that_follow_the_judge_are_warned_of(picked):
    human, judge = sample(labels=4400)
    keys = picked(judge) + np.random.default_rng(1).standard_normal(4400) / 2
    human[np.argsort(keys)[400:]] = np.nan
    assert "labels-not-random" in codes(pb.certify(human, judge=judge, seed=0, **UNIT).warnings)


def test_a_rare_verdict_that_is_labelled_too_often_is_warned_of():
    assert labels_look_random(np.array([384, 16]), np.array([8150, 250]))
    assert not labels_look_random(np.array([370, 30]), np.array([8150, 250]))


def test_random_labels_are_seldom_warned_of():
    rng, rows = np.random.default_rng(0), np.full(20, 100)
    alarms = [
        not labels_look_random(rng.multivariate_hypergeometric(rows, 100), rows) for _ in range(300)
    ]
    assert sum(alarms) <= 2


def test_dask_gives_the_local_certificate():
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    human, judge = sample()
    frame = frames.from_pandas(pd.DataFrame({"human": human, "judge": judge}), npartitions=7)
    with dask.config.set(scheduler="synchronous"):
        found = pb.certify(frame.human, judge=frame.judge, seed=4, **UNIT)
    assert found.evidence == pb.certify(human, judge=judge, seed=4, **UNIT).evidence


@pytest.mark.parametrize("seed", [0, 7])
def test_a_judge_with_one_score_leaves_a_fixed_seed_nothing_to_draw(seed):
    """With rows set aside, the bound was a fixed function of the errors that missed up to 18%."""
    human = np.append(np.arange(100) < 9, np.full(2000, np.nan))
    found = pb.certify(human, judge=np.zeros(2100), seed=seed, **UNIT)
    assert (found.bound, found.n) == (pb.certify(human[:100], **UNIT).bound, 100)
    assert "judge-not-used" in codes(found.provenance.notes)
