"""Metrics of the scores' order: a change in AUC, groups, many classes, KS and the rest."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import special, stats
from sklearn import metrics as sk

import pacbayes as pb
from validity.truths import recall_at_rate

ALL = ["auc", "ks", "recall@fpr=0.05", "average-precision"]


def scored(n=1200, decimals=12, seed=0):
    """Labels, a model's scores, and those of a similar but worse baseline."""
    rng = np.random.default_rng(seed)
    y, shared = 1 * (rng.random(n) < 0.4), rng.normal(size=n)
    scores = (shared + gain * y + rng.normal(0, 0.3, n) for gain in (1.5, 1.1))
    return y, *(special.expit(each).round(decimals) for each in scores)


def peers(y, scores):
    return {
        "auc": sk.roc_auc_score(y, scores),
        "ks": stats.ks_2samp(scores[y == 1], scores[y == 0]).statistic,
        "recall@fpr=0.05": recall_at_rate(0.05, y, scores, None),
        "average-precision": sk.average_precision_score(y, scores),
    }


def many_classes(n=900):
    rng = np.random.default_rng(0)
    y, noise = rng.choice(3, n, p=[0.5, 0.3, 0.2]), rng.normal(size=(n, 3))
    return y, *(special.softmax(noise + gain * np.eye(3)[y], axis=1) for gain in (1.5, 1.0))


def reopened(audit, folder):
    (folder / "audit.json").write_text(audit.to_json(), "utf-8")
    assert pb.verify(folder / "audit.json")
    return pb.Audit.from_json(audit.to_json())


@pytest.mark.parametrize("decimals", [1, 12])
def test_observed_values_and_changes_are_the_peers_and_verify(decimals, tmp_path):
    y, new, old = scored(decimals=decimals)
    audit = pb.audit(y, new, baseline=old, metrics=ALL)
    before = peers(y, old)
    for name, value in peers(y, new).items():
        for claim, seen in ((audit[name], value), (audit[f"{name}-change"], value - before[name])):
            assert claim.observed == pytest.approx(seen, abs=1e-12)
            assert claim.lower < seen < claim.upper
            assert not claim.vacuous
    assert reopened(audit, tmp_path).claims == audit.claims
    assert (tmp_path / "audit.json").stat().st_size < 400_000


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("average_precision", "average-precision"),
        ("average_precision_score", "average-precision"),
        ("pr_auc", "average-precision"),
        ("ks_2samp", "ks"),
        ("roc_auc_ovr", "auc"),
        ("tpr@fpr=5%", "recall@fpr=0.05"),
    ],
)
def test_other_spellings(spelling, name):
    y, new, _ = scored()
    audit = pb.audit(y, new, metrics=spelling, require=f"{spelling}>=0.1")
    assert audit[spelling].observed == pytest.approx(peers(y, new)[name])


def test_pairing_certifies_a_gain_that_two_intervals_cannot():
    y, new, old = scored()
    assert pb.audit(y, new, baseline=old, require="auc-change>=0.03")
    assert pb.audit(y, new, metrics="auc")["auc"].lower < pb.audit(y, old)["auc"].upper + 0.01
    assert "auc-change" in {claim.metric for claim in pb.audit(y, new, baseline=old).claims}


def test_the_same_ranking_on_another_scale_has_no_change():
    y, new, _ = scored()
    claim = pb.audit(y, new, baseline=100 * new - 7, metrics="auc-change")["auc-change"]
    assert claim.observed == 0
    assert -0.02 < claim.lower < 0 < claim.upper < 0.02


def test_a_missing_score_counts_against_the_new_model():
    y, new, old = scored()
    gaps = [np.where(np.arange(len(y)) % 50 == at, np.nan, s) for at, s in enumerate((new, old))]
    audit = pb.audit(y, gaps[0], baseline=gaps[1], metrics="auc-change", missing="worst")
    worst, best = (np.where(np.isnan(s), end, s) for s, end in zip(gaps, (1 - y, y), strict=True))
    filled = sk.roc_auc_score(y, worst) - sk.roc_auc_score(y, best)
    assert audit["auc-change"].observed == pytest.approx(filled)
    with pytest.raises(pb.InputError, match="ks has no worst value"):
        pb.audit(y, gaps[0], metrics="ks", missing="worst")


def test_groups_count_only_pairs_from_different_groups(tmp_path):
    y, new, old = scored(2400, decimals=2)
    groups = np.random.default_rng(1).integers(900, size=len(y))
    audit = pb.audit(y, new, baseline=old, groups=groups)
    weights = 1 / np.bincount(groups)[groups]
    pairs = np.outer(weights * y, weights * (1 - y)) * (groups[:, None] != groups)
    seen, before = (
        np.average((1 + np.sign(s[:, None] - s)) / 2, weights=pairs) for s in (new, old)
    )
    assert audit["auc"].observed == pytest.approx(seen)
    assert audit["auc-change"].observed == pytest.approx(seen - before)
    assert audit["auc"].n == len(set(groups))
    for name in ("auc", "auc-change"):
        assert "pairs of rows from different groups" in audit[name].sentence
    assert seen - 0.15 < audit["auc"].lower < seen < audit["auc"].upper < seen + 0.1
    assert reopened(audit, tmp_path).claims == audit.claims


def test_copies_within_a_group_add_no_certainty():
    y, new, _ = scored(400)
    once, copied = (
        pb.audit(y[rows], new[rows], groups=rows, metrics="auc")["auc"]
        for rows in (np.arange(400), np.arange(4000) % 400)
    )
    assert (copied.lower, copied.upper) == pytest.approx((once.lower, once.upper))


def test_weights_are_scikit_learns():
    y, new, _ = scored(decimals=2)
    weights = np.random.default_rng(2).integers(4, size=len(y))
    claim = pb.audit(y, new, weights=weights, max_weight=3, metrics="auc")["auc"]
    assert claim.observed == pytest.approx(sk.roc_auc_score(y, new, sample_weight=weights))
    assert 0.5 < claim.lower < claim.observed < claim.upper


def test_a_generous_largest_weight_costs_in_proportion_and_not_by_its_square(tmp_path):
    y, new, _ = scored(4000)
    audit = pb.audit(y, new, weights=np.ones(4000), max_weight=10, metrics="auc")
    assert 0.03 < audit["auc"].observed - audit["auc"].lower < 0.1
    assert reopened(audit, tmp_path).claims == audit.claims


def test_weights_far_below_the_declared_largest_prove_nothing():
    y, new, _ = scored(200)
    assert pb.audit(y, new, weights=np.full(200, 1e-200), max_weight=1, metrics="auc")[
        "auc"
    ].vacuous


@pytest.mark.parametrize(
    ("positive", "negative", "metrics"),
    [(0, 1, "auc"), (False, True, "ks"), (1, 2, "auc"), (2, 1, ["auc", "recall"])],
)
def test_predicted_classes_are_not_taken_for_scores_of_another(positive, negative, metrics):
    y, new, old = scored()
    truth, labels = (np.where(flags, positive, negative) for flags in (y, old > 0.5))
    with pytest.raises(pb.InputError, match="would not stand for the positive class"):
        pb.audit(truth, new, baseline=labels, positive=positive, metrics=metrics)


@pytest.mark.parametrize("negative", [0, -1])
def test_predicted_classes_may_serve_as_scores_of_the_greater(negative):
    y, new, old = scored()
    truth, labels = (np.where(flags, 1, negative) for flags in (y, old > 0.5))
    audit = pb.audit(truth, new, baseline=labels, metrics=["auc", "recall"])
    change = sk.roc_auc_score(y, new) - sk.roc_auc_score(y, labels)
    assert audit["auc-change"].observed == pytest.approx(change)


def test_a_group_above_the_declared_size_is_refused():
    y, new, _ = scored(200)
    with pytest.raises(pb.InputError, match="declared largest size"):
        pb.audit(y, new, groups=np.arange(200) // 4, max_group_size=3, metrics="auc")


@pytest.mark.parametrize("groups", [None, np.arange(900)])
def test_many_classes_are_each_against_the_rest(groups, tmp_path):
    y, new, old = many_classes()
    columns = [pl.DataFrame(x, ["p_0", "p_1", "p_2"], orient="row") for x in (new, old)]
    baseline = columns[1].select("p_2", "p_0", "p_1")
    audit = pb.audit(y, columns[0], baseline=baseline, groups=groups, metrics="roc_auc_ovr")
    seen, before = (sk.roc_auc_score(y, x, multi_class="ovr") for x in (new, old))
    assert audit["auc"].observed == pytest.approx(seen)
    assert audit["auc-change"].observed == pytest.approx(seen - before)
    assert 0.6 < audit["auc"].lower < seen < audit["auc"].upper < 1
    assert reopened(audit, tmp_path).claims == audit.claims


def test_one_class_s_scores_are_not_compared_with_many_classes():
    y, new, old = many_classes()
    with pytest.raises(pb.InputError, match="same classes"):
        pb.audit(y, new[:, 2], baseline=old, positive=2)


def test_a_class_without_rows_has_any_auc():
    y, new, _ = many_classes()
    claim = pb.audit(y[y < 2], new[y < 2], metrics="auc")["auc"]
    assert claim.observed is None
    assert 0.4 < claim.lower < 2 / 3 < claim.upper


def test_a_subgroup_is_a_file_with_only_its_rows_and_may_lack_a_class():
    y, new, old = scored()
    by = np.where((y == 0) & (new < 0.3), "low", np.where(np.arange(len(y)) % 2, "F", "M"))
    for name in [*ALL, "auc-change"]:
        inside = by == "F"
        alone = pb.audit(y[inside], new[inside], baseline=old[inside], require=f"{name}>=0.01")
        audit = pb.audit(y, new, baseline=old, by=by, require=f"{name}[F]>=0.01")
        assert audit[name, "F"].lower == alone[name].lower
        assert pb.audit(y, new, baseline=old, by=by, metrics=name)[name, "low"].vacuous


@pytest.mark.parametrize(
    ("metric", "options", "cause"),
    [
        ("ks", {"groups": np.arange(1200) // 2}, "independent rows"),
        ("average-precision", {"prevalence": 0.01}, "own balance"),
        ("recall@fpr=1", {}, "between 0 and 1"),
        ("recall@fpr", {}, "recall@fpr=0.01"),
        ("ks@3", {}, "nothing after"),
    ],
)
def test_refusals_name_their_cause(metric, options, cause):
    y, new, _ = scored()
    with pytest.raises(pb.InputError, match=cause):
        pb.audit(y, new, metrics=metric, **options)


@pytest.mark.parametrize(
    ("metric", "field", "value"),
    [
        ("ks", "positives", 10**6),
        ("average-precision", "negatives", 1),
        ("auc-change", "deviation", 0),
        ("auc-change", "positives", {"n": 0, "values": [], "counts": []}),
        ("auc-change", "positives", {"n": 2, "values": [0.1, 0.2], "counts": [1, 0.5, 0.5]}),
        ("ks", "side", "upper"),
        ("ks", "mean", 0.0),
        ("recall@fpr=0.05", "mean", 0.0),
        ("ks-change", "parts", []),
    ],
)
def test_altered_evidence_does_not_verify(metric, field, value, tmp_path):
    y, new, old = scored()
    stored = json.loads(pb.audit(y, new, baseline=old, require=f"{metric}>=0.01").to_json())
    stored["measurements"][0]["below"][field] = value
    (path := tmp_path / "audit.json").write_text(json.dumps(stored))
    assert not pb.verify(path)


def test_the_command_gates_on_them_and_verifies_against_the_file(cli, tmp_path):
    y, new, old = scored()
    pl.DataFrame({"y": y, "new": new, "old": old}).write_csv(path := tmp_path / "rows.csv")
    columns = ["--target", "y", "--prediction", "new", "--baseline", "old"]
    gate = ["--require", "auc-change>=0", "--require", "recall@fpr=0.05>=0.2", "--metric", "ks"]
    run = cli("audit", path, *columns, *gate, "--out", tmp_path / "a")
    assert run.code == 0, run.err
    assert "ks-change" in run.out
    assert pb.verify(tmp_path / "a", data=path)
