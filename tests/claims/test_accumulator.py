import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import pacbayes as pb

RNG = np.random.default_rng(0)
LOSSES = RNG.beta(2, 18, 40_000)
GROUPS = RNG.integers(0, 900, LOSSES.size)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("size", [37, 5000, 40_000])
def test_chunks_and_merges_change_nothing(size, grouped):
    halves = [pb.Accumulator((0, 1)), pb.Accumulator((0, 1))]
    for index, start in enumerate(range(0, LOSSES.size, size)):
        rows = slice(start, start + size)
        halves[index % 2].update(LOSSES[rows], GROUPS[rows] if grouped else None)
    merged = pickle.loads(pickle.dumps(halves[1])).merge(halves[0])
    for method, tolerance in [("gaffke", 0), ("empirical-bernstein", 1e-14)]:
        groups = GROUPS if grouped else None
        whole = pb.certify(LOSSES, loss_range=(0, 1), groups=groups, method=method)
        found = merged.certificate(method=method)
        assert found.bound == pytest.approx(whole.bound, rel=tolerance, abs=0)
        assert found.n == whole.n


def test_moments_are_stable_and_the_bound_errs_outward():
    losses = 0.5 + 1e-9 * RNG.random(50_000)
    accumulator = pb.Accumulator((0, 1))
    for chunk in np.array_split(losses, 3):
        accumulator.update(chunk)
    certificate = accumulator.certificate(method="hoeffding")
    assert certificate.evidence.sample_variance == pytest.approx(
        losses.var(ddof=1), rel=1e-6, abs=0
    )
    mean = sum(map(Fraction, losses.tolist())) / losses.size
    assert Fraction(certificate.bound) - mean >= np.sqrt(np.log(20) / (2 * losses.size))


def test_one_long_batch_gives_the_evidence_of_many_short_ones():
    losses = np.random.default_rng(0).beta(0.1, 0.1, 200_001)
    accumulator = pb.Accumulator(loss_range=(0, 1))
    for batch in np.array_split(losses, 9):
        accumulator.update(batch)
    short, long = accumulator.certificate().evidence, pb.certify(losses, loss_range=(0, 1)).evidence
    assert (long.levels, long.counts) == (short.levels, short.counts)
    assert long.sample_variance == pytest.approx(losses.var(ddof=1), rel=1e-12)


def test_its_size_is_bounded():
    accumulator = pb.Accumulator((0, 1))
    for _ in range(30):
        accumulator.update(RNG.random(100_000))
    assert len(pickle.dumps(accumulator)) < 3e6


def test_a_batch_may_be_reused_by_the_caller():
    accumulator, batch = pb.Accumulator((0, 1)), np.zeros(10)
    accumulator.update(batch)
    batch[:] = 1
    assert accumulator.certificate().empirical == 0


def test_a_refused_batch_changes_nothing():
    accumulator = pb.Accumulator((0, 1)).update([0, 0])
    for losses, groups in [([1, 2], None), ([[0, 1]], None), ([1], ["a"])]:
        with pytest.raises(pb.InputError):
            accumulator.update(losses, groups)
    assert accumulator.update([]).certificate().n == 2


def test_what_cannot_merge_is_refused():
    accumulator = pb.Accumulator((0, 1)).update(pd.DataFrame({"a": [0], "b": [1]}))
    with pytest.raises(pb.InputError, match="same range"):
        accumulator.merge(pb.Accumulator((0, 2)))
    with pytest.raises(pb.InputError, match="other rows"):
        accumulator.merge(accumulator)
    with pytest.raises(pb.InputError, match="same order"):
        accumulator.update(pd.DataFrame({"b": [0], "a": [1]}))


def test_looking_again_is_refused_unless_the_bound_allows_it():
    accumulator = pb.Accumulator((0, 1)).update(LOSSES[:100])
    assert not accumulator.certificate().warnings
    accumulator.update(LOSSES[100:200])
    assert not accumulator.certificate(method="anytime").warnings
    with pytest.raises(pb.InputError, match="anytime"):
        accumulator.certificate()
