"""A classifier's audit of its own held-out rows."""

import io
import json
import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier

import pacbayes as pb
from pacbayes._learn.draw import Draw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y = np.where(X[:, 0] + 0.6 * RNG.normal(size=600) > 0.5, "sick", "well")
SEX = RNG.choice(["F", "M"], 600)


def fitted(estimator=None, by=None, groups=None, y=Y, **options):
    options = {"holdout": 0.5, "random_state": 0} | options
    model = pb.CertifiedClassifier(estimator or LogisticRegression(), **options)
    return model.fit(X, y, groups, by=by)


@pytest.fixture
def held_out(monkeypatch):
    """The counted rows of the last fit."""
    draws = []

    def recorded(*arguments):
        draws.append(Draw(*arguments))
        return draws[-1]

    monkeypatch.setattr("pacbayes._learn.staged.classifier.Draw", recorded)
    return lambda: draws[-1].shuffle.rows(len(draws[-1].shuffle) // 2)


def figures(audit):
    return [(one.metric, one.subgroup, one.n, one.lower, one.upper) for one in audit.claims]


def test_without_the_options_nothing_changes():
    model = fitted()
    assert model.audit_ is None and model.certificate_.delta == 0.05


@pytest.mark.parametrize("threshold", [None, 0.2])
@pytest.mark.parametrize("groups", [None, np.arange(600) // 2])
def test_predict_is_what_was_audited_within_one_delta(held_out, threshold, groups):
    asked = {"metrics": ["recall", "precision"], "positive": "sick"}
    model = fitted(by=SEX, groups=groups, threshold=threshold, **asked)
    rows, audit = held_out(), model.audit_
    guess = pickle.loads(pickle.dumps(model)).predict(X[rows])
    own = {"delta": 0.025, "groups": None if groups is None else groups[rows]}
    assert figures(audit) == figures(pb.audit(Y[rows], guess, by=SEX[rows], **asked, **own))
    errors = pb.certify(guess != Y[rows], loss_range=(0, 1), **own)
    assert model.certificate_.bound == pytest.approx(errors.bound)
    assert np.array_equal(guess == "sick", model.predict_proba(X[rows])[:, 0] >= (threshold or 0.5))
    assert audit.delta == 0.05 >= sum(share.delta for share in audit.budget) > 0.0499
    assert audit.certificate == model.certificate_ and model.certificate_.claim in str(audit)
    assert pb.verify(pb.Audit.from_json(audit.to_json())).ok


def test_classes_come_from_predict_even_where_probabilities_disagree(held_out):
    inner = FixedThresholdClassifier(LogisticRegression(), threshold=0.9)
    model = fitted(inner, metrics=["recall", "auc"], positive="sick")
    sick = held_out()[Y[held_out()] == "sick"]
    assert model.audit_["recall"].observed == pytest.approx(
        np.mean(model.predict(X[sick]) == "sick")
    )
    assert model.audit_["auc"].lower > 0.8 and "score" not in model.audit_.predictor


def test_many_classes_and_the_brier_score():
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    model = fitted(y=y, loss="brier", metrics=["recall", "log-loss"])
    assert [one.metric for one in model.audit_.claims][2:] == ["recall@2", "log-loss"]


def test_a_gate_and_a_clone():
    model = clone(fitted(require=["recall>=0.99"], positive=True, y=Y == "sick")).fit(
        X, Y == "sick"
    )
    assert model.audit_.passed is False and model.predict(X).dtype == bool


def test_a_subgroup_without_a_held_out_row_fails_the_gate(held_out):
    fitted()
    rare = np.where(np.arange(600) == np.setdiff1d(range(600), held_out())[0], "X", SEX)
    audit = fitted(by={"sex": rare}, require="accuracy-worst>=0.5").audit_
    assert audit["accuracy", "X"].vacuous
    assert not audit.passed


class Untrainable(LogisticRegression):
    def fit(self, X, y):
        raise AssertionError("Bad options are refused before the training.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "recall"}, "which class is the positive"),
        ({"threshold": 0.3}, "which class is the positive"),
        ({"threshold": 0.3, "positive": "Sick"}, "Did you mean 'sick'"),
        ({"threshold": 3, "positive": "sick"}, "is a probability"),
        ({"threshold": 0.3, "y": np.arange(600) % 3}, "--threshold .* has no meaning"),
        ({"metrics": "within@1"}, "needs quantities"),
        ({"require": "accuracy[X]>=0.5", "by": SEX}, "no single subgroup"),
        ({"by": SEX[1:]}, "by"),
        ({"metrics": "accuracy", "loss": "brier", "holdout": None}, "holdout="),
        ({"metrics": "auc", "positive": "sick", "estimator": RidgeClassifier()}, "predict_proba"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(pb.InputError, match=message):
        fitted(**{"estimator": Untrainable()} | options)


@pytest.mark.parametrize(
    "edit",
    [
        lambda plain: plain["certificate"].update(bound=0.01),
        lambda plain: plain.update(delta=0.03),
        lambda plain: plain.update(certificate=None),
        lambda plain: plain["budget"].pop(0),
    ],
)
def test_an_edited_record_fails(edit):
    plain = json.loads(fitted(metrics="accuracy").audit_.to_json())
    edit(plain)
    assert not pb.verify(pb.Audit.from_json(json.dumps(plain))).ok


@pytest.fixture
def table(tmp_path):
    columns = {
        "x": X[:200, 0],
        "sex": SEX[:200],
        "ill": np.where(Y == "sick", "True", "False")[:200],
    }
    pl.DataFrame(columns).write_csv(tmp_path / "rows.csv")
    return tmp_path / "rows.csv"


def test_the_command(cli, table, tmp_path, held_out):
    run, fit = tmp_path / "run", ("fit", table, "--target", "ill", "--classify", "--seed", 1)
    gate = ("--threshold", 0.2, "--by", "sex", "--drop", "sex", "--require", "recall-worst>=0.2")
    assert cli(*fit, *gate, "--require", 0.6, "--out", run).code == 0
    audit = pb.Audit.from_json((run / "certificate.json").read_text())
    predicted = cli("predict", run, table, "--keep", "ill", "--probabilities").out
    rows = pl.read_csv(io.StringIO(predicted))[held_out()]
    assert (rows["prediction"] == (rows["probability_True"] >= 0.2)).all()
    assert audit["recall"].observed == pytest.approx(rows.filter("ill")["prediction"].mean())
    assert audit.certificate.empirical == pytest.approx((rows["ill"] != rows["prediction"]).mean())
    assert cli("verify", run, "--data", table).code == cli("report", run).code == 0
    assert "error rate" in (run / "report.html").read_text()
    failed = cli(*fit, *gate, "--require", 0.01, "--out", run)
    assert failed.code == 1 and "wanted at most 0.01" in failed.err
    assert cli("verify", run).code == 0
    assert cli(*fit, "--require", "recall>=0.999").code == 1


def test_a_numeric_target_has_no_audit(cli, table):
    refused = cli("fit", table, "--target", "x", "--range", -9, 9, "--by", "sex")
    assert refused.code == 2 and "--classify" in refused.err
