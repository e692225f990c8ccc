"""What a claim pays for being on a list that the rows decide. `validity.lists` checks coverage."""

import mpmath
import numpy as np
import pytest
from scipy import stats

import pacbayes as pb
from pacbayes._results.evidence.lists import Listing
from validity.lists import paired_gap

UNIT = (0, 1)


def lower(right, n, delta):
    return pytest.approx(stats.beta.ppf(delta, right, n - right + 1), abs=1e-6)


def three_classes(*sizes):
    """The model takes every tenth row of a class for the first class."""
    truth = np.repeat(["a", "b", "c"], sizes)
    return truth, np.where(np.arange(len(truth)) % 10 == 0, "a", truth)


def test_a_gap_over_shared_questions_is_no_less_than_the_paired_bound():
    assert paired_gap(240, 0.05, questions=400).bound >= stats.beta.ppf(0.95, 241, 160)


def test_a_large_subgroup_of_groups_keeps_most_of_delta():
    right, by = np.arange(400) % 10 > 0, np.arange(400) // 200
    options = {"groups": np.arange(400) % 200, "by": by, "require": "score-worst>=0.5"}
    claim = pb.audit_scores(right, score_range=UNIT, **options)["score-worst"]
    assert claim.lower == lower(180, 200, 0.85 * 0.05)


def test_a_small_one_is_bounded_without_its_best_group():
    groups, by = np.append(np.arange(200), np.arange(10)), np.repeat(["a", "b"], [200, 10])
    options = {"groups": groups, "by": by, "require": "score-worst>=0.1"}
    claim = pb.audit_scores(np.ones(210), score_range=UNIT, **options)["score-worst"]
    assert claim.lower == lower(9, 9, 0.05 / 10 * 10 / (200 * 3))


@pytest.mark.parametrize(("n", "delta"), [(40, 0.05), (1000, 0.5), (10**6, 1e-6)])
def test_a_rare_member_hardly_ever_passes_for_common(n, delta):
    listings = (Listing(support=k, observations=n, members=7) for k in range(n))
    least = next(listing.support for listing in listings if listing.is_common(delta))
    with mpmath.workdps(50):
        chance = mpmath.log(40 / mpmath.mpf(delta)) / n
        among_the_others = mpmath.betainc(least - 1, n - least + 1, 0, chance, regularized=True)
        assert among_the_others <= delta / (50 * n * 7)


def test_a_class_that_a_subgroup_lacks_has_no_bound_there():
    truth, said = three_classes(100, 100, 100)
    by = np.where((truth != "c") & (np.arange(300) % 2 == 0), "few", "all")
    audit = pb.audit(truth, said, by=by, metrics="specificity")
    assert audit["specificity@c", "few"].vacuous and not audit["specificity@c", "all"].vacuous


@pytest.mark.parametrize(
    ("rarest", "also", "level"),
    [
        (100, "precision>=0.1", 0.05),
        (10, "accuracy>=0.1", 0.05),
        (10, "balanced-accuracy>=0.1", 0.05),
        (10, "precision>=0.1", 0.98 * 0.05 / 2),
    ],
)
def test_a_gate_splits_delta_only_over_lists_with_a_rare_member(rarest, also, level):
    audit = pb.audit(*three_classes(100, 100, rarest), require=["recall>=0.1", also])
    assert audit["recall@b"].lower == lower(90, 100, level)
    assert pb.verify(pb.Audit.from_json(audit.to_json())).ok


def test_a_row_without_a_class_supports_none():
    truth, said = three_classes(100, 100, 10)
    truth = np.where(np.arange(210) < 40, None, truth)
    audit = pb.audit(truth, said, missing="worst", require="recall>=0.01")
    assert audit["recall@b"].lower == lower(90, 140, 0.85 * 0.05)
    assert audit["recall@c"].lower == lower(8, 49, 0.05 / 10 / (210 * 3))


def test_a_leaderboard_splits_the_tasks_delta_by_column():
    scores, rows = np.ones((120, 2)), np.arange(120)
    board = pb.leaderboard(scores, score_range=UNIT, by={"a": rows % 2, "b": rows % 3})
    tasks = {task.name: task for task in board["0"].tasks}
    assert tasks["a=0"].lower == lower(60, 60, 0.005 / (4 * 2 * 2))
    assert tasks["b=0"].lower == lower(40, 40, 0.005 / (4 * 2 * 3))


def test_a_leaderboard_lists_the_tasks_of_groups_as_an_audit_does():
    groups, by = np.append(np.arange(200), np.arange(10)), np.repeat(["a", "b"], [200, 10])
    board = pb.leaderboard(np.ones((210, 2)), score_range=UNIT, groups=groups, by=by)
    large, small = board["0"].tasks
    assert large.lower == lower(200, 200, 0.58 * 0.005 / 4 / 2)
    assert small.lower == lower(9, 9, 0.005 / 4 / 10 * 10 / (210 * 2))
    assert pb.verify(pb.Leaderboard.from_json(board.to_json())).ok


@pytest.mark.parametrize(("job", "shape"), [(pb.audit_scores, 120), (pb.leaderboard, (120, 2))])
def test_subgroups_that_share_groups_are_refused_in_strata(job, shape):
    rows = np.arange(120)
    with pytest.raises(pb.InputError, match="which strata a subgroup covers"):
        job(np.ones(shape), score_range=UNIT, groups=rows // 2, strata=rows // 60, by=rows % 2)


def test_pooled_tasks_of_fixed_sizes_miss_at_most_minus_the_log_of_the_confidence():
    """One row may succeed, and the others never do."""
    one_success = pb.certify(np.arange(1000) == 0, loss_range=UNIT, side="lower").bound
    assert 0.05 < 1000 * one_success <= -np.log(0.95)
