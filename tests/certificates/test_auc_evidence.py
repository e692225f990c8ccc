from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import pacbayes as pb
from pacbayes._results.evidence import AucEvidence

RNG = np.random.default_rng(0)
EVIDENCE = AucEvidence.of(RNG.normal(1, size=100), RNG.normal(size=3000))


@pytest.mark.parametrize(("m", "n"), [(1, 1), (1, 9), (40, 3), (300, 700), (200_000, 300_000)])
@pytest.mark.parametrize(("shift", "decimals"), [(0, -3), (1, 0), (1, 12), (-50, 12), (5, 12)])
def test_honest_evidence_passes_its_checks_on_both_sides(m, n, shift, decimals):
    rng = np.random.default_rng(m)
    x, y = rng.normal(shift, size=m).round(decimals), rng.normal(size=n).round(decimals)
    below, above = (AucEvidence.of(*pair).prove("auto", 0.05) for pair in ((x, y), (y, x)))
    area = roc_auc_score(np.arange(m + n) < m, np.append(x, y))
    assert (1 - below.empirical, above.empirical) == pytest.approx((area, area), abs=1e-12)
    assert 0 <= 1 - below.bound <= area <= above.bound <= 1
    assert below.n == m + n


@pytest.mark.parametrize("scores", [([], [1, 2]), ([True], []), ([], [])])
def test_an_empty_class_proves_nothing(scores):
    finding = AucEvidence.of(*scores).prove("auto", 0.05)
    assert finding.bound == finding.empirical == 1


@pytest.mark.parametrize(
    ("scores", "message"),
    [(([1, None], [0]), "must be a number"), (([[1]], [0]), "one score"), ((["a"], [0]), "real")],
)
def test_bad_scores_are_refused(scores, message):
    with pytest.raises(pb.InputError, match=message):
        AucEvidence.of(*scores)


def with_positives(**changes):
    return {"positives": replace(EVIDENCE.positives, **changes)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"half_inversions": EVIDENCE.half_inversions - 3}, "does not agree"),
        ({"half_inversions": EVIDENCE.half_inversions + 3}, "does not agree"),
        ({"half_inversions": -1}, "half_inversions must"),
        ({"interaction": -0.1}, "interaction must"),
        (with_positives(n=1000), "do not hold"),
        (with_positives(n=-1), "size must"),
        (with_positives(values=EVIDENCE.positives.values[::-1]), "rising"),
        (with_positives(values=()), "rising"),
        (with_positives(values=(0.1, 0.2), counts=(50.5, 49.5)), "whole number"),
        (with_positives(values=tuple(np.divide(EVIDENCE.positives.values, 2))), "does not agree"),
    ],
)
def test_fields_that_cannot_belong_together_are_refused(changes, message):
    with pytest.raises(pb.InputError, match=message):
        replace(EVIDENCE, **changes).prove("auto", 0.05)
