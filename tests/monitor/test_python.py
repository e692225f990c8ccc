"""`pb.Monitor`, and the wealth behind it."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import pacbayes as pb
from pacbayes.bounds import _change
from pacbayes.bounds._change import Wealth, growth


def watch(limit=0.05, **options):
    return pb.Monitor(limit, loss_range=(0, 1), **options)


def fed(monitor, losses, size, **options):
    for start in range(0, len(losses), size):
        if monitor.update(losses[start : start + size], **options).alarm:
            break
    return monitor


def jump(rng, after=2000):
    return np.r_[rng.random(20_000) < 0.03, rng.random(after) < 0.12]


def exact_log_wealth(batches, limit):
    """Every gambler, one by one. A batch is its terms, and whether they are taken in order."""
    steps = mp.linspace(-7, mp.log(16 / mp.mpf(limit)), 32)
    shares = [1 / (1 + (step / 1.5) ** 2) for step in steps]
    bets = [mp.exp(step) / (1 + limit * mp.exp(step)) for step in steps]
    terms, stakes, waiting = [], {}, 0
    for number, (batch, in_order) in enumerate(batches, 1):
        waiting += (mp.mpf(number) ** -0.25 - mp.mpf(number + 1) ** -0.25) / 2
        for place, term in enumerate(batch):
            row = mp.mpf(len(terms))
            waiting += ((1 + row / 1000) ** -0.25 - (1 + (row + 1) / 1000) ** -0.25) / 2
            if in_order or not place:
                stakes[len(terms)], waiting = waiting, 0
            terms.append(term)
    return mp.log(
        mp.fsum(
            stake * share * mp.fprod(1 + bet * term for term in terms[start:])
            for start, stake in stakes.items()
            for bet, share in zip(bets, shares, strict=True)
        )
        / mp.fsum(shares)
    )


@pytest.mark.parametrize("limit", [1e-4, 0.05, 0.9])
def test_the_wealth_is_just_below_the_sum_over_all_gamblers(limit, monkeypatch):
    monkeypatch.setattr(_change, "_BLOCK", 4)
    rng, wealth = np.random.default_rng(0), Wealth()
    plan = [(9, True), (5, False), (1, True), (40, False), (11, True)]
    batches = [(rng.random(n) * (rng.random(n).round() - limit), order) for n, order in plan]
    for terms, in_order in batches:
        if in_order:
            wealth, _ = wealth.in_order(terms, limit, np.inf)
        else:
            wealth = wealth.at_once(growth(terms, limit), len(terms), limit)
    with mp.workdps(40):
        assert 0 <= exact_log_wealth(batches, limit) - wealth.log_total < 1e-9


def test_all_stakes_add_up_to_at_most_one():
    wealth, totals = Wealth(), []
    for power in range(18):
        wealth = wealth.at_once(np.zeros(32), 10**power, 0.05)
        totals.append(wealth.log_total)
    assert totals == sorted(totals)
    assert np.log(0.7) < totals[-1] < 0


@pytest.mark.parametrize("size", [100, 22_000])
def test_a_jump_is_found_within_400_rows_and_placed(size):
    rng = np.random.default_rng(0)
    monitors = [fed(watch(), jump(rng), size, in_order=True) for _ in range(15)]
    assert min(one.alarm for one in monitors) > 20_000
    assert np.median([one.alarm for one in monitors]) <= 20_400
    assert abs(np.median([one.change for one in monitors]) - 20_000) < 50


def test_rows_one_by_one_raise_the_alarm_about_where_one_array_does():
    losses = jump(np.random.default_rng(0), 1000)[-3000:]
    single, whole = watch(), watch().update(losses, in_order=True)
    for loss in losses:
        single.update(loss)
    assert (single.n, single.change) == (3000, whole.change)
    assert 0 <= whole.alarm - single.alarm < 150


@pytest.mark.parametrize("direction", [1, -1])
def test_sorting_an_array_takes_its_alarm_away(direction):
    losses = jump(np.random.default_rng(0))
    assert losses.mean() < 0.05
    assert watch().update(losses, in_order=True).alarm
    assert watch().update(np.sort(losses)[::direction], in_order=True).alarm is None
    in_pieces = np.sort(losses.reshape(-1, 200))[:, ::direction].ravel()
    assert watch().update(in_pieces, in_order=True).alarm is None
    assert watch().update(losses).alarm is None
    assert watch(0.03).update(np.sort(losses)[::direction]).alarm == len(losses)


def test_batches_sorted_by_label_raise_no_false_alarm():
    """A tenth of the rows are positive, and err in 30%; the others err in 1%. That is 3.9%."""
    rng, believed = np.random.default_rng(0), 0
    for _ in range(20):
        whole, ordered = watch(), watch()
        for _ in range(3):
            losses = rng.random(3000) < np.where(np.sort(rng.random(3000) < 0.1), 0.3, 0.01)
            whole.update(losses), ordered.update(losses, in_order=True)
        assert whole.alarm is None
        believed += ordered.alarm is not None
    assert believed == 20


def test_a_jump_of_steady_losses_is_not_taken_for_sorting():
    rng = np.random.default_rng(0)
    losses = np.r_[rng.normal(0.03, 0.002, 20_000), rng.normal(0.12, 0.002, 200)]
    assert 20_000 < watch().update(losses, in_order=True).alarm < 20_040


def false_alarms(draw, runs=100, **options):
    """At a delta of 0.5 and the very limit, where the guarantee has least to spare."""
    rng, count = np.random.default_rng(0), 0
    for _ in range(runs):
        monitor = watch(0.3, delta=0.5)
        for batch in draw(rng):
            monitor.update(batch, **options)
        count += monitor.alarm is not None
    return count / runs


def dependent(rng):
    """Each row's spread is set by the row before, and its mean is the limit."""
    losses = [0.3]
    for chance in rng.random(300):
        top = 1.0 if losses[-1] > 0 else 0.35
        losses.append(top * (chance < 0.3 / top))
    return [losses]


@pytest.mark.parametrize(
    "draw",
    [
        dependent,
        lambda rng: np.sort(rng.random((5, 4)) < 0.3),
        lambda rng: np.sort(rng.random((4, 60)) < 0.3)[:, ::-1],
        lambda rng: np.sort(rng.beta(0.3, 0.7, (1, 600))),
    ],
)
@pytest.mark.parametrize("in_order", [False, True])
def test_false_alarms_stay_below_delta(draw, in_order):
    assert false_alarms(draw, in_order=in_order) <= 0.5


def test_that_simulation_fails_if_a_sorted_order_is_believed(monkeypatch):
    monkeypatch.setattr("pacbayes._monitor.monitor._looks_sorted", lambda _: False)
    assert (
        false_alarms(lambda rng: np.sort(rng.random((4, 60)) < 0.3), runs=40, in_order=True) > 0.9
    )


def test_rows_that_fail_together_need_their_groups():
    def users(rng):
        return np.repeat(rng.random((3, 10)) < 0.3, 30, axis=1)

    assert false_alarms(users, runs=100) > 0.5
    assert false_alarms(users, runs=100, groups=np.repeat(np.arange(10), 30)) < 0.2


@pytest.mark.parametrize("arrange", ["shuffled", "sorted"])
def test_groups_whose_rows_stand_apart_have_no_order(arrange):
    """Single rows do worse, and their groups would come last. The groups' mean is 0.043."""
    rng = np.random.default_rng(0)
    sizes = rng.choice([1, 10], 4000, p=[0.3, 0.7])
    groups = np.repeat(np.arange(4000), sizes)
    means = np.where(sizes[groups] == 1, 0.12, 0.01)
    losses = rng.beta(10 * means, 10 * (1 - means))
    order = rng.permutation(len(groups)) if arrange == "shuffled" else np.argsort(-losses)
    assert watch().update(losses[order], groups[order], in_order=True).alarm is None
    worse = np.append(losses, np.full(200, 0.3)), np.append(groups, -1 - np.arange(200))
    assert 4000 < watch().update(*worse, in_order=True).alarm < 4200


def test_scores_units_and_kinds_of_column_agree():
    losses = 1.0 * (np.random.default_rng(0).random(2000) < 0.1)
    expected = watch().update(losses, in_order=True).alarm
    assert expected < 2000
    scores = pb.Monitor(95, loss_range=(0, 100), side="lower")
    assert scores.update(100 - 100 * losses, in_order=True).alarm == expected
    for column in (losses.tolist(), pd.Series(losses), pl.Series(losses), losses[:, None] > 0):
        assert watch().update(column, in_order=True).alarm == expected


def test_an_alarm_stays_and_the_size_is_constant():
    monitor = watch().update([1] * 20)
    first, size = monitor.alarm, len(pickle.dumps(monitor))
    monitor = pickle.loads(pickle.dumps(monitor)).update(np.zeros(50_000)).update([])
    assert (monitor.alarm, monitor.n) == (first, 50_020)
    assert len(pickle.dumps(monitor)) < size + 200


def test_the_limit_itself_raises_no_alarm_and_a_limit_of_zero_takes_one_error():
    assert pb.Monitor(0.7, loss_range=(0.1, 0.9), delta=0.5).update([0.7] * 9999).alarm is None
    assert watch(0).update([0, 0]).update(1).alarm == 3


@pytest.mark.parametrize(
    ("losses", "cause"),
    [([0, 2], "row 1"), ([1, np.nan], "missing"), ([[0, 1]], "one value"), (["a"], "real numbers")],
)
def test_a_refused_batch_changes_nothing(losses, cause):
    monitor = watch().update([0, 1])
    before = pickle.dumps(monitor)
    with pytest.raises(pb.InputError, match=cause):
        monitor.update(losses)
    assert pickle.dumps(monitor) == before


@pytest.mark.parametrize("limit", [-0.1, 1, 5, np.nan, [0.1, 0.2], "high"])
def test_a_limit_that_cannot_be_watched_is_refused(limit):
    with pytest.raises(pb.InputError, match="limit"):
        watch(limit)
