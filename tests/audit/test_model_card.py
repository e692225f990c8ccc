"""Error rates, forecasts' metrics and the user's own."""

import pickle

import numpy as np
import pytest
from scipy.stats import beta

import pacbayes as pb

RNG = np.random.default_rng(0)
SALES = RNG.uniform(0, 100, 2000)
FORECAST = (SALES + RNG.normal(1, 5, 2000)).clip(0, 100)
LATE = pb.Metric("late", lambda y, p: p < y - 5, range=(0, 1))


def test_error_rates_are_exact():
    truth, said = [1] * 100 + [0] * 200, [1] * 90 + [0] * 204 + [1] * 6
    audit = pb.audit(truth, said, require=["false_positive_rate<=0.5", "fnr<=0.5"])
    expected = [beta.ppf(0.95, 7, 194), beta.ppf(0.95, 11, 90)]
    assert [one.bound for one in audit.requirements] == pytest.approx(expected)


def test_a_forecasts_metrics_are_observed_as_they_are_defined():
    audit = pb.audit(SALES, FORECAST, y_range=(0, 100), metrics=["wape", "bias"])
    errors = FORECAST - SALES
    for name, value in {"wape": abs(errors).sum() / SALES.sum(), "bias": errors.mean()}.items():
        assert audit[name].observed == pytest.approx(value, rel=1e-4)
        assert audit[name].lower < value < audit[name].upper


def test_wape_may_be_unlimited():
    audit = pb.audit([0.0] * 20, [1.0] * 20, y_range=(0, 1), metrics="wape")
    assert audit["wape"].upper == np.inf
    assert pb.Audit.from_json(audit.to_json()) == audit


def test_coverage_is_exact():
    inside = int((abs(FORECAST - SALES) <= 8).sum())
    for ends in ((FORECAST - 8, FORECAST + 8), np.c_[FORECAST - 8, FORECAST + 8]):
        claim = pb.audit(SALES, ends, require="coverage>=0.8")["coverage"]
        assert claim.lower == pytest.approx(beta.ppf(0.05, inside, 2001 - inside))
    with pytest.raises(pb.InputError, match="Give the lower first"):
        pb.audit(SALES, (FORECAST + 8, FORECAST - 8), metrics="coverage")


def test_ones_own_metric_is_bounded_as_any_mean_and_stores_no_code(cli, tmp_path):
    groups = np.arange(2000) // 2
    options = {"groups": groups, "baseline": SALES - 6, "require": "late<=0.5"}
    audit = pb.audit(SALES, FORECAST, metrics=[LATE], out=tmp_path / "run", **options)
    plain = pb.certify(1.0 * (FORECAST < SALES - 5), groups=groups, loss_range=(0, 1))
    assert audit.requirements[0].bound == pytest.approx(plain.bound)
    assert audit["late-change"].observed == pytest.approx(plain.empirical - 1)
    assert b"lambda" not in pickle.dumps(audit)
    assert cli("verify", tmp_path / "run").code == 0


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda y, p: np.mean(p < y), "one value for each row"),
        (lambda y, p: p < np.sort(y)[len(y) // 10], "from that row alone"),
        (lambda y, p: abs(y - p), "range"),
    ],
)
def test_a_function_that_is_no_bounded_value_of_a_row_is_refused(function, words):
    with pytest.raises(pb.InputError, match=words):
        pb.audit(SALES, FORECAST, metrics=[pb.Metric("mine", function, range=(0, 1))])


@pytest.mark.parametrize("name", ["recall", "pay-gap", "a@b", ""])
def test_a_name_that_would_mislead_is_refused(name):
    with pytest.raises(pb.InputError, match="cannot be called"):
        pb.Metric(name, np.equal, range=(0, 1))


@pytest.mark.parametrize(("name", "words"), [("wapee", "'wape'"), ("max_error", "error@0.99")])
def test_an_unknown_metric_gets_the_nearest_or_the_reason(name, words):
    with pytest.raises(pb.InputError, match=words):
        pb.audit(SALES, FORECAST, metrics=name)
