"""`plan` for a comparison, against the real `compare`."""

import json
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

import pacbayes as pb

UNIT = {"loss_range": (0, 1)}


@pytest.mark.parametrize("one_sided", [False, True])
@pytest.mark.parametrize("power", [0.8, 0.95])
@pytest.mark.parametrize(("lead", "share"), [(0.02, 0.15), (0.01, 0.01), (0.1, 0.3), (0.1, 1)])
def test_the_exact_power_of_the_sign_test(lead, share, power, one_sided):
    n = pb.plan(lead, disagreement=share, power=power, one_sided=one_sided, **UNIT)
    differing = np.arange(n + 1)
    too_few = binom.isf(0.05 if one_sided else 0.025, differing, 0.5)
    wins = binom.sf(too_few, differing, (share + lead) / (2 * share))
    assert power - 0.005 <= binom.pmf(differing, n, share) @ wins <= power + 0.05


@pytest.mark.parametrize("kind", ["plain", "pooled", "graded"])
def test_compare_achieves_it(kind):
    rng, runs = np.random.default_rng(0), 120
    given = {"std": 0.4} if kind == "graded" else {"disagreement": 0.3}
    n = pb.plan(0.1, power=0.8, pooled=kind == "pooled", **given, **UNIT)
    options, wins = {"method": "stratified"} if kind == "pooled" else {}, 0
    for _ in range(runs):
        if kind == "graded":
            gaps = rng.choice([0.5, -0.3], n)
        else:
            gaps = rng.choice([1, 0, -1], n, p=[0.2, 0.7, 0.1])
        found = pb.compare(np.maximum(-gaps, 0), np.maximum(gaps, 0), **UNIT, **options)
        wins += found.comparison.verdict == "better"
    assert 0.72 <= wins / runs <= 0.96


def test_units_and_the_worst_case():
    plan = partial(pb.plan, power=0.8, **UNIT)
    assert plan(2, std=20, loss_range=(0, 100)) == plan(0.02, std=0.2)
    assert plan(0.02, std=0.2) < plan(0.02) == plan(0.02, disagreement=1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"power": None, "disagreement": 0.2}, "disagreement goes with a comparison"),
        ({"mean": 0.5}, "mean goes with one model"),
        ({"disagreement": 0.05}, "at least 0.1"),
        ({"disagreement": 0.2, "std": 0.3}, "not both"),
        ({"power": 80}, "below 1"),
        ({"margin": 0}, "difference must be"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(pb.InputError, match=words):
        pb.plan(**{"margin": 0.1, "power": 0.8, **options}, **UNIT)


def test_the_command(cli):
    options = "plan", "--difference", 0.02, "--disagreement", 0.15
    assert json.loads(cli(*options, "--json").out)["n"] == 3078
    assert "a chance of 0.9 to show" in cli(*options, "--power", 0.9, "--pooled").out
    assert cli("plan").code == cli(*options, "--margin", 0.1).code == 2


@pytest.mark.parametrize(("gain", "share"), [(0, 0.1), (-0.02, 0.1), (0.03, 0.3)])
def test_the_gate_for_no_worse_has_the_planned_power(gain, share):
    n, rng = pb.plan(gain, no_worse_than=0.06, disagreement=share, **UNIT), np.random.default_rng(0)
    chances = [(share + gain) / 2, 1 - share, (share - gain) / 2]
    passed = [
        pb.compare(gaps > 0, gaps < 0, score_range=(0, 1), require=-0.06).passed
        for gaps in rng.choice([1, 0, -1], (120, n), p=chances)
    ]
    assert 0.7 <= np.mean(passed) <= 0.94


def test_no_worse_on_the_command_line(cli):
    options = "plan", "--no-worse-than", 0.02, "--disagreement"
    assert json.loads(cli(*options, 0, "--json").out)["n"] == 149  # The first n with 0.98^n < 0.05.
    assert (
        "1,698, for a chance of 0.8 to show that any fall is under 0.02" in cli(*options, 0.1).out
    )
    for mistake in (["--difference", -0.02], ["--margin", 0.1]):
        assert cli(*options, 0.1, *mistake).code == 2
