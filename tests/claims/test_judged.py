"""People's mean, from a few labels and a judge's scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import pacbayes as pb

UNIT = {"loss_range": (0, 1)}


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
    found = pb.certify(human, judge=scale * (judge + 2), side=side, **UNIT)
    assert margin(found) < 0.75 * margin(pb.certify(human, missing="drop", side=side, **UNIT))
    assert (found.bound > found.empirical) == (side == "upper")
    assert found.empirical == pytest.approx(0.5, abs=0.025)
    assert "expected human" in found.claim
    assert "random-labels" in codes(found.assumptions.declared)
    assert not found.warnings


def test_a_useless_judge_costs_little():
    human, judge = sample(noise=1e3)
    alone = margin(pb.certify(human, missing="drop", **UNIT))
    for scores in (judge, np.ones(len(judge)), np.where(judge > 0, np.inf, -np.inf)):
        assert margin(pb.certify(human, judge=scores, **UNIT)) < 1.12 * alone


def test_the_same_rows_give_the_same_bound_in_any_order():
    human, judge = sample()
    found, order = pb.certify(human, judge=judge, **UNIT), np.argsort(judge)
    again = pb.certify(human[order], judge=judge[order], **UNIT)
    assert (again.evidence, again.bound, found.n) == (found.evidence, found.bound, 400)
    assert pb.verify(found, data=human).ok


@pytest.mark.parametrize(("labels", "rows"), [(400, 400), (400, 420), (20, 3000), (1, 9)])
def test_with_too_few_rows_it_is_the_bound_of_the_labels(labels, rows):
    human, judge = sample(labels=labels, rows=rows)
    found, alone = pb.certify(human, judge=judge, **UNIT), pb.certify(human[:labels], **UNIT)
    assert (found.bound, found.n) == (pytest.approx(alone.bound, rel=1e-6), labels)
    assert "is not used" in str(found)
    assert "random-labels" in codes(found.assumptions.declared)


def test_the_rule_for_gaps_is_the_judges():
    human, judge = sample()
    judge[5::10] = np.nan
    with pytest.raises(pb.InputError, match="judge, row 5"):
        pb.certify(human, judge=judge, **UNIT)
    worst = pb.certify(human, judge=judge, missing="worst", **UNIT)
    assert "400 of 4,400" in worst.claim
    assert margin(worst) < margin(pb.certify(human, missing="drop", **UNIT))
    dropped = pb.certify(human, judge=judge, missing="drop", **UNIT)
    assert "new rows with a judge's score" in dropped.claim
    assert "360 of 3,960 rows" in dropped.claim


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
        "with --strata": {"strata": labels},
        "with --weight": {"weights": labels, "max_weight": 50},
        "goes with --weight": {"max_weight": 50},
        "one judge's column for each": {"losses": np.column_stack([human, human])},
        "method for a judge": {"method": "anytime"},
        "No row has both": {"losses": human * np.nan},
        "one value for each": {"judge": judge[1:]},
        "different indexes": {"losses": pd.Series(human), "judge": pd.Series(judge)[::-1]},
    }.items():
        with pytest.raises(pb.InputError, match=message):
            pb.certify(**{"losses": human, "judge": judge, **UNIT, **arguments})


def test_evidence_that_cannot_belong_together_fails_verify():
    human, judge = sample()
    found = pb.certify(human, judge=judge, **UNIT)
    evidence = found.evidence
    for change in [
        {"losses": tuple(loss / 2 for loss in evidence.losses)},
        {"counts": evidence.counts[1:]},
        {"unlabelled": tuple(2 * count for count in evidence.unlabelled)},
    ]:
        assert not pb.verify(replace(found, evidence=replace(evidence, **change))).ok


@pytest.mark.parametrize("picked", [lambda s: s, lambda s: -s, lambda s: np.abs(s - 0.5)])
def test_labels_that_follow_the_judge_are_refused(picked):
    human, judge = sample(labels=4400)
    keys = picked(judge) + np.random.default_rng(1).standard_normal(4400) / 2
    human[np.argsort(keys)[400:]] = np.nan
    with pytest.raises(pb.InputError, match="--assume labels-not-random"):
        pb.certify(human, judge=judge, **UNIT)


def test_dask_gives_the_local_certificate():
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    human, judge = sample()
    frame = frames.from_pandas(pd.DataFrame({"human": human, "judge": judge}), npartitions=7)
    with dask.config.set(scheduler="synchronous"):
        found = pb.certify(frame.human, judge=frame.judge, **UNIT)
    assert found.evidence == pb.certify(human, judge=judge, **UNIT).evidence
