"""Reducing attempts, against plain Python."""

import statistics
from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacbayes import InputError
from pacbayes._data.attempts import Reducer


def share(test, k):
    return lambda xs: statistics.fmean(test(x == 1 for x in some) for some in combinations(xs, k))


def majority(xs):
    value, votes = Counter(xs).most_common(1)[0]
    return value if 2 * votes > len(xs) else np.nan


RULES = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "mode": statistics.mode,
    "majority": majority,
    "max": max,
    "min": min,
    "pass@2": share(any, 2),
    "all-of-2": share(all, 2),
    "at_least_2": lambda xs: sum(x == 1 for x in xs) >= 2,
}


@given(st.lists(st.lists(st.sampled_from([0, 0.5, 1, np.nan]), min_size=1, max_size=6), min_size=1))
def test_each_rule_on_interleaved_attempts_with_gaps(attempts):
    rows = sorted((at, q, x) for q, own in enumerate(attempts) for at, x in enumerate(own))
    _, questions, values = map(np.array, zip(*rows, strict=True))
    for name, rule in RULES.items():
        reducer, expected = Reducer.named(name), []
        for own in attempts:
            made = [x for x in own if x == x]
            usable = len(made) >= reducer.k and (reducer.is_estimate or len(made) == len(own))
            expected.append(rule(made) if usable else np.nan)
        np.testing.assert_allclose(reducer.reduce(values * 1.0, questions), expected, atol=1e-15)


@pytest.mark.parametrize(("name", "truth"), [("pass@3", 1 - 0.7**3), ("all-of-3", 0.3**3)])
def test_the_estimates_are_unbiased(name, truth):
    outcomes = np.array(list(product([0.0, 1.0], repeat=7)))
    chances = np.where(outcomes, 0.3, 0.7).prod(axis=1)
    values = Reducer.named(name).reduce(outcomes.ravel(), np.arange(outcomes.size) // 7)
    assert chances @ values == pytest.approx(truth)


def test_a_loss_stays_a_loss():
    losses, questions = np.array([0.0, 7, 3, 7]), np.array([0, 0, 1, 1])
    assert list(Reducer.named("pass@2").reduce(losses, questions, (0, 7), "upper")) == [0, 1]
    assert list(Reducer("pass", 2, threshold=7).reduce(losses, questions, (0, 7), "upper")) == [
        1,
        1,
    ]


def test_names_and_words():
    assert {Reducer.named(name).name for name in ("pass^4", "pass_k_4", "All-of-4")} == {"all-of-4"}
    assert Reducer.named("at_least_4").words(4, 4) == "all of 4 attempts"
    assert Reducer.named("max").words(2, 3, "upper") == "worst of 2 to 3 attempts"
    for name in ("pass@0", "pass@k", "best"):
        with pytest.raises(InputError, match="pass@K"):
            Reducer.named(name)
