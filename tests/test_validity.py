"""`python -m validity --effort 1`, and the rules by which it judges."""

import numpy as np
import pytest

from pacbayes._claims import supported
from pacbayes._metrics import METRICS
from pacbayes._results.evidence import Evidence, VoteEvidence
from validity import suite
from validity.checks import Outcome, every_coin
from validity.limits import Limit
from validity.patches import PATCHES, patched
from validity.verdicts import failing, verdicts

SUBJECTS, WRONG = suite.by_subject(), suite.by_subject(["broken"])


def judged(checks):
    found = verdicts((check, check.run(effort=1)) for check in checks)
    assert found
    return found


@pytest.fixture
def proved(monkeypatch):
    """The methods of evidence that have given a bound, and the cells that were looked up."""
    names, real = set(), Evidence.prove

    def prove(evidence, method, delta):
        finding = real(evidence, method, delta)
        names.add(f"{evidence.kind}: {finding.method}")
        return finding

    class Watched(dict):
        def __getitem__(self, cell):
            names.add("cell: {}, {}".format(*cell))
            return super().__getitem__(cell)

    monkeypatch.setattr(Evidence, "prove", prove)
    monkeypatch.setattr(supported, "SUPPORTED", Watched(supported.SUPPORTED))
    return names


@pytest.mark.parametrize("subject", SUBJECTS)
def test_it_holds_and_would_not_with_no_margin(subject, proved):
    found = judged(SUBJECTS[subject])
    assert not [one.row() for one in found if not (one.holds and one.has_power)]
    covers = {name for check in SUBJECTS[subject] for name in check.covers}
    assert {name for name in covers if not name.startswith("metric")} <= proved


def test_every_cell_metric_and_method_of_evidence_has_a_check(monkeypatch):
    assert not suite.uncovered(SUBJECTS)
    monkeypatch.setitem(METRICS, "new", METRICS["recall"])
    monkeypatch.setattr(VoteEvidence, "METHODS", (*VoteEvidence.METHODS, "new"))
    assert suite.uncovered(SUBJECTS) == ["metric: new", "vote: new"]


@pytest.mark.parametrize("cell", [("new", "rows"), ("mean", "new"), ("ranks", "prevalence")])
def test_a_new_cell_of_the_table_needs_a_check(monkeypatch, cell):
    monkeypatch.setitem(supported.SUPPORTED, cell, "a method")
    assert suite.uncovered(suite.by_subject()) == ["cell: {}, {}".format(*cell)]


@pytest.mark.parametrize("subject", WRONG)
def test_a_wrong_method_is_caught(subject):
    assert not any(one.holds for one in judged(WRONG[subject]))


@pytest.mark.parametrize("patch", PATCHES)
@pytest.mark.parametrize("subject", ["catoni", "certify, clopper-pearson", "audit: share, rows"])
def test_a_patched_bound_fails(subject, patch):
    with patched(patch):
        assert not any(one.holds for one in judged(SUBJECTS[subject]))


def test_laws_with_few_runs_are_judged_together():
    once = Outcome(np.array([0, 0.25, 0, 0]), delta=0.001, runs=4)
    assert not failing([once]).any()
    assert failing([once] * 3).tolist() == [False, True, False, False]


def test_every_coin_finds_the_worst_chance():
    def one_toss(errors, delta):
        return Limit(errors, max(errors, 0.9), max(errors, 0.6))

    (outcome,) = every_coin("", "", one_toss, n=1).run(effort=1)
    assert outcome.rates == pytest.approx([0.1, 1, 0.55, 0.4])
