import dataclasses
import json
import math
import pickle
from decimal import Decimal
from fractions import Fraction

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pacbayes as pb
from pacbayes import _results as c
from pacbayes._results.scope import confidence
from pacbayes._results.storage import load_result
from tests.certificates import schema
from tests.certificates.samples import certificates

CERTIFICATES = certificates()
each_kind = pytest.mark.parametrize("certificate", CERTIFICATES.values(), ids=CERTIFICATES)
SCOPE = c.Scope(range=(0, 1))


def edited(certificate, path, value):
    plain = place = json.loads(certificate.to_json())
    *parents, last = path.split(".")
    for key in parents:
        place = place[key]
    place[last] = value(place[last]) if callable(value) else value
    return json.dumps(plain)


def test_the_published_schema_is_current():
    assert json.loads(schema.PUBLISHED.read_text()) == schema.schema()


@each_kind
def test_round_trip(certificate):
    jsonschema.validate(json.loads(certificate.to_json()), schema.schema())
    assert pb.Certificate.from_json(certificate.to_json()) == certificate
    assert pb.Certificate.from_json(certificate.to_json().encode("utf-16")) == certificate
    assert hash(pickle.loads(pickle.dumps(certificate))) == hash(certificate)
    assert not c.disagreements(certificate)


RESULTS = sorted(one for one in schema.SAMPLES.rglob("*.json") if one.name != "monitor.json")
RESULTS = [path for path in RESULTS if "results-v2" not in path.parts]  # They have their own tests.


@pytest.mark.parametrize("path", RESULTS, ids=lambda p: p.name)
def test_stored_certificates_open_whole_and_verify(path):
    certificate = load_result(path)
    if certificate.format_version == schema.FORMAT_VERSION:
        jsonschema.validate(json.loads(path.read_text()), schema.schema())
    assert json.loads(certificate.to_json()) == json.loads(path.read_text())
    assert not c.disagreements(certificate)


@each_kind
def test_immutable_and_within_budget(certificate):
    assert 0.999 * certificate.delta < sum(Fraction(s.delta) for s in certificate.budget)
    assert sum(Fraction(share.delta) for share in certificate.budget) <= certificate.delta
    with pytest.raises(dataclasses.FrozenInstanceError):
        certificate.bound = 0


@each_kind
@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("bound", lambda bound: bound - 1e-7),
        ("empirical", lambda value: value + 1e-6),
        ("n", lambda n: n + 1),
        ("delta", lambda delta: delta / 2),
        ("delta", 7),
        ("method", "hoeffding"),
        ("side", lambda side: "upper" if side == "lower" else "lower"),
        ("vacuous", lambda flag: not flag),
        ("budget", []),
        ("claim", lambda claim: claim.replace("%", "9%")),
        ("scope.range", [0, 77]),
    ],
)
def test_an_edited_figure_is_found(certificate, path, change):
    assert c.disagreements(pb.Certificate.from_json(edited(certificate, path, change)))


@pytest.mark.parametrize(
    ("kind", "path", "change"),
    [
        ("sample", "evidence.n", 5000),
        ("sample", "evidence.mean", 0.01),
        ("sample", "evidence.sample_variance", 0.0),
        ("sample", "evidence.candidates", 1),
        ("sample", "evidence.candidates", 0),
        ("sample", "evidence.winner", 3),
        ("sample", "evidence.grid", 0),
        ("sample", "evidence.levels", []),
        ("posterior", "evidence.kl_div", -1),
        ("posterior", "evidence.sample_variance", None),
        ("monte-carlo", "evidence.monte_carlo", None),
        ("staged", "evidence.blocks", lambda blocks: [{**blocks[0], "bet": 5}]),
        ("vote", "evidence.overlap", None),
        ("auc", "evidence.interaction", 0.0),
        ("recursive", "evidence.stages", lambda stages: stages[::-1]),
    ],
)
def test_edited_evidence_is_found(kind, path, change):
    assert c.disagreements(pb.Certificate.from_json(edited(CERTIFICATES[kind], path, change)))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("format_version", 4, "newer format version 4.*Upgrade"),
        ("format_version", "1", "no format_version"),
        ("bound", "small", "damaged: bound must be a number"),
        ("bound", math.nan, "bound must be a finite number"),
        ("n", 10**400, "n must be a finite number"),
        ("n", True, "n must be a whole number"),
        ("evidence.kind", "os.system", "evidence.kind is missing or not known"),
        ("evidence", lambda fields: {**fields, "extra": 1}, "evidence.extra is not a known"),
        ("scope", {}, "scope.range is missing"),
        ("scope.range", [1, 0], "low < high"),
        ("warnings", "none", "warnings must be a list"),
    ],
)
def test_a_damaged_certificate_is_named(path, value, message):
    with pytest.raises(pb.InputError, match=message):
        pb.Certificate.from_json(edited(CERTIFICATES["sample"], path, value))


@pytest.mark.parametrize(
    "text", ["", "[]", "{", "[" * 100_000, b"\xff\xfe\x00", '{"n": 1, "n": 2}']
)
def test_text_that_is_no_certificate(text):
    with pytest.raises(pb.InputError, match="not a certificate, or it is damaged"):
        pb.Certificate.from_json(text)


def test_a_grid_of_priors_divides_delta():
    evidence = c.PosteriorEvidence(n=1000, risk=0.1, kl_div=5.0, priors=10)
    found = c.issue(evidence, SCOPE, delta=0.05, method="pac-bayes-kl").bound
    assert found == pytest.approx(pb.bounds.pac_bayes_kl(0.1, 5, 1000, 0.005), rel=1e-14)


def test_monte_carlo_error_has_its_own_shares():
    bounds, estimate = pb.bounds, c.MonteCarlo(draws=9000, pivot=0.2, spread=0.01)
    evidence = c.PosteriorEvidence(n=1000, risk=0.1, kl_div=5.0, monte_carlo=estimate)
    expected = bounds.pac_bayes_kl(bounds.chernoff_kl(0.1, 9000, 0.01), 5, 1000, 0.025)
    assert c.issue(evidence, SCOPE, delta=0.035, method="kl").bound == pytest.approx(expected)
    variance = 1000 / 999 * 0.64 * bounds.chernoff_kl(0.01 / 0.64, 9000, 0.005)
    risk = bounds.chernoff_kl(0.1, 9000, 0.005)
    found = c.issue(evidence, SCOPE, delta=0.035, method="empirical-bennett").bound
    assert found == pytest.approx(bounds.empirical_bennett(risk, variance, 5, 1000, 0.025))


@given(st.floats(-1e12, 1e12), st.floats(1e-6, 1e12), st.floats(0, 1))
def test_units_and_printed_digits_round_outward(low, width, unit):
    high = low + max(width, abs(low) * 1e-9)
    step = Fraction(unit) * (Fraction(high) - Fraction(low))
    for side, sign, exact in [
        ("upper", 1, Fraction(low) + step),
        ("lower", -1, Fraction(high) - step),
    ]:
        scope = c.Scope(range=(low, high), side=side)
        bound = scope.bound(unit)
        assert sign * (Fraction(bound) - exact) >= 0
        assert sign * (float(scope.digits(bound, scope.value(unit / 2))) - bound) >= 0


@given(st.floats(1e-8, 1, exclude_max=True))
def test_the_confidence_is_never_rounded_up(delta):
    assert Decimal(confidence(delta).rstrip("%")) <= 100 - 100 * Decimal(repr(delta))


def test_users_text_stays_text():
    name = "<img src=x onerror=alert(1)> [a](http://b) *c* \x1b[2J\n\u202e"
    scope = dataclasses.replace(SCOPE, predictor=name)
    certificate = c.issue(CERTIFICATES["sample"].evidence, scope, delta=0.05)
    for shown in (str(certificate), certificate.to_markdown(), certificate._repr_html_()):
        assert "\x1b" not in shown
        assert "\u202e" not in shown
    assert "<img" not in certificate.to_markdown() + certificate._repr_html_()
    assert r"\[a\](http\://b) \*c\*" in certificate.to_markdown()
