"""The published formulas against 400 values that were computed to 30 digits."""

import json
from pathlib import Path

import numpy as np
import pytest

import pacbayes as pb
from pacbayes import bounds
from pacbayes.bounds import _kl, _variance
from tests.bounds.oracle import F

CASES = json.loads(Path(__file__).with_name("reference_values.json").read_text())["cases"]

# Each name's function, the side on which it may err, and its cap.
FUNCTIONS = {
    "kl": (pb.kl, 1, np.inf),
    "kl_inverse_upper": (pb.kl_inverse_upper, 1, 1),
    "kl_inverse_lower": (pb.kl_inverse_lower, -1, 1),
    "xi": (bounds.xi, 1, np.inf),
    "c_n": (bounds.c_n, -1, np.inf),
    "maurer_eq3_budget": (_kl.old_budget, 1, np.inf),
    "maurer_eq4_budget": (_kl.maurer_budget, 1, np.inf),
    "maurer_eq3_bound": (bounds.pac_bayes_kl_old, 1, 1),
    "maurer_eq4_bound": (bounds.pac_bayes_kl, 1, 1),
    "maurer_eq5": (bounds.xi_upper, 1, np.inf),
    "maurer_eq6": (bounds.xi_lower, -1, np.inf),
    "mcallester_eq2": (bounds.mcallester, 1, 1),
    "relaxation_eq3": (bounds.kl_relaxed, 1, 1),
    "nu1": (lambda n, delta, c: _variance.nu1(n, -np.log(delta), c), 1, np.inf),
    "nu2": (lambda n, delta, c: _variance.nu2(n, -np.log(delta), c), 1, np.inf),
    "theorem2": (bounds.bernstein, 1, 1),
    "theorem3": (bounds.variance_bound, 1, 0.25),
    "theorem4": (bounds.empirical_bernstein, 1, 1),
}


def test_every_function_is_covered():
    assert {case["function"] for case in CASES} == set(FUNCTIONS)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_on_the_safe_side_and_close(name):
    function, side, cap = FUNCTIONS[name]
    cases = [case for case in CASES if case["function"] == name]
    columns = {key: np.array([case["inputs"][key] for case in cases]) for key in cases[0]["inputs"]}
    for case, from_array in zip(cases, function(**columns), strict=True):
        expected = min(F(case["value"] or case["value_clamped"]), cap)
        expected = max(expected, 1) if name == "nu1" else expected
        for found in (float(from_array), float(function(**case["inputs"]))):
            if found != expected:
                assert side * (found - expected) >= -1e-29 * expected, case
                assert abs(found - expected) <= 1e-10 * expected + 1e-322, case
