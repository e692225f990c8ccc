"""The same question gets the same answer from a file, a log, arrays, batches and Dask."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pacbayes as pb
from pacbayes._claims.supported import DESIGNS, SUPPORTED, Unsupported

da = pytest.importorskip("dask.array")

# Each design's keywords: those that name a column, and the plain ones.
OPTIONS = {
    "rows": ({}, {}),
    "groups": ({"groups": "ward"}, {}),
    "weights": ({"weights": "share"}, {"max_weight": 4}),
    "strata": ({"strata": "region"}, {}),
    "prevalence": ({}, {"prevalence": 0.2}),
    "weighted prevalence": ({"groups": "ward"}, {"prevalence": 0.2, "max_group_size": 40}),
    "policy": ({"weights": "ratio"}, {"policy": True}),
    "judge": ({"judge": "verdict"}, {}),
    "population": ({}, {"population": 260}),
}
# A metric of each kind that an audit of predictions bounds, with its target and its prediction.
METRICS = {
    "mean": ("brier", "label", "chance"),
    "share": ("f1", "label", "chance"),
    "class-mean": ("balanced-accuracy", "label", "chance"),
    "smooth": ("mcc", "label", "chance"),
    "auc": ("auc", "label", "chance"),
    "calibration": ("ece", "label", "chance"),
    "auc-change": ("auc-change", "label", "chance"),
    "roc": (["ks", "recall@fpr=0.2"], "label", "chance"),
    "average-precision": ("average-precision", "label", "chance"),
    "quantile": ("error@0.5", "price", "estimate"),
}
SEEDS = given(seed=st.integers(0, 2**32))
FEW = settings(max_examples=2)


def table(seed, n=240):
    rng = np.random.default_rng(seed)
    label, grade = rng.integers(0, 2, n), rng.integers(0, 9, n) / 8
    return pl.DataFrame(
        {
            "label": label,
            "chance": (0.3 * label + 0.7 * rng.random(n)).round(3),
            "price": rng.random(n).round(3),
            "estimate": rng.random(n).round(3),
            "grade": grade,
            "human": np.where(np.arange(n) < 60, grade, np.nan),
            "verdict": (grade + rng.normal(0, 0.2, n)).round(1),
            "ward": rng.permutation(n) // 3,
            "share": rng.integers(1, 5, n),
            "ratio": rng.permutation(np.arange(n) % 3) * 1.0,
            "region": rng.choice(["north", "south", "west"], n),
            "sex": rng.choice(["F", "M"], n),
        }
    ).fill_nan(None)


def from_every_source(function, rows, data, flags, columns, **options):
    """The result from arrays; and in other orders from Dask, a CSV file and Parquet files."""

    def from_columns(frame, convert):
        design = {key: convert(frame[name].to_numpy()) for key, name in columns.items()}
        return function(*(convert(frame[name].to_numpy()) for name in data), **design, **options)

    yield from_columns(rows, np.asarray)
    yield from_columns(rows.reverse(), lambda column: da.from_array(column, 70))
    with tempfile.TemporaryDirectory() as folder:
        used = rows.select(*data, *columns.values())
        used.sort(data[-1]).write_csv(Path(folder, "rows.csv"))
        for at, part in enumerate(used.sample(fraction=1, shuffle=True, seed=1).iter_slices(100)):
            part.write_parquet(Path(folder, f"{at}.parquet"))
        for files in ("rows.csv", "*.parquet"):
            yield function(Path(folder, files), **flags, **columns, **options)


def assert_same(figures):
    first, *others = figures
    assert others
    for other in others:
        assert other == pytest.approx(first, rel=1e-9)


def offered(kinds):
    cells = [cell for cell, method in SUPPORTED.items() if not isinstance(method, Unsupported)]
    return [(kind, design) for kind, design in cells if kind in kinds]


def test_every_design_is_tried():
    assert OPTIONS.keys() == DESIGNS.keys()


@pytest.mark.parametrize("design", [name for name in DESIGNS if "prevalence" not in name])
@FEW
@SEEDS
def test_one_mean(design, seed):
    rows, (columns, options) = table(seed), OPTIONS[design]
    value, options = "human" if design == "judge" else "grade", {"loss_range": (0, 1), **options}
    flags = {"loss_column": value}
    results = list(from_every_source(pb.certify, rows, [value], flags, columns, **options))
    if design not in ("judge", "population"):
        batches = pb.Accumulator(**options)
        for batch in rows.sort("price").iter_slices(50):
            batches.update(batch[value], **{key: batch[name] for key, name in columns.items()})
        results.append(batches.certificate())
    assert_same([result.bound for result in results])


@pytest.mark.parametrize(
    ("kind", "design"),
    [cell for cell in offered(METRICS) if cell[1] not in ("policy", "judge", "population")],
)
@FEW
@SEEDS
def test_an_audit_by_subgroup(kind, design, seed):
    (metric, *data), (columns, options) = METRICS[kind], OPTIONS[design]
    flags, columns = {"target": data[0], "prediction": data[1]}, {"by": "sex", **columns}
    columns |= {"baseline": "price"} if kind.endswith("-change") else {}
    audits = from_every_source(
        pb.audit, table(seed), data, flags, columns, metrics=metric, **options
    )
    assert_same([[end for c in audit.claims for end in (c.lower, c.upper)] for audit in audits])


@pytest.mark.parametrize("design", [design for _, design in offered(["threshold"])])
@FEW
@SEEDS
def test_a_chosen_threshold(design, seed):
    (columns, options), flags = OPTIONS[design], {"target": "label", "prediction": "chance"}
    rows, data, options = table(seed), list(flags.values()), {"require": "recall>=0.7", **options}
    choices = from_every_source(pb.choose_threshold, rows, data, flags, columns, **options)
    assert_same([choice.threshold for choice in choices])


@pytest.mark.parametrize("design", [design for _, design in offered(["ranks"])])
@FEW
@SEEDS
def test_a_leaderboard(design, seed):
    rows, (columns, _), models = table(seed), OPTIONS[design], ["chance", "grade", "price"]
    arrays = {key: rows[name] for key, name in columns.items()}
    boards = [pb.leaderboard(rows.select(models), score_range=(0, 1), **arrays)]
    with tempfile.TemporaryDirectory() as folder:
        long = rows.with_row_index("id").unpivot(
            models, index=["id", *columns.values()], variable_name="model", value_name="score"
        )
        long.sort("score").write_csv(path := Path(folder, "long.csv"))
        boards.append(pb.leaderboard(path, score_range=(0, 1), **columns))
    assert_same([[x for m in b.models for x in (m.lower, m.upper, m.best_rank)] for b in boards])


@pytest.mark.parametrize("design", ["rows", "groups", "weights", "strata"])
@FEW
@SEEDS
def test_a_log(design, seed):
    rows, (columns, options) = table(seed), OPTIONS[design]
    arrays, options = (
        {k: rows[name] for k, name in columns.items()},
        {"loss_range": (0, 1), **options},
    )
    expected = pb.certify(rows["grade"], side="lower", **arrays, **options)
    samples = [
        {"id": at, "epoch": 1, "input": f"Question {at}", "target": "", "metadata": row}
        | {"scores": {"grader": {"value": row["grade"]}}}
        for at, row in enumerate(rows.select("grade", *columns.values()).to_dicts())
    ]
    header = {"version": 2, "status": "success", "eval": {"task": "quiz", "model": "mock/model"}}
    named = {key: f"metadata.{name}" for key, name in columns.items()}
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "run.json")).write_text(
            json.dumps(header | {"samples": samples[::-1]})
        )
        logged = pb.certify(path, score_column="grader", **named, **options)
    assert_same([expected.bound, logged.bound])


@pytest.mark.parametrize("design", ["rows", "groups", "weights"])
@FEW
@SEEDS
def test_a_subgroup_is_a_file_with_only_its_rows(design, seed):
    rows, (columns, options) = table(seed), OPTIONS[design]
    options = {"target": "label", "prediction": "chance", **columns, **options}
    with tempfile.TemporaryDirectory() as folder:
        used = rows.select("label", "chance", "sex", *columns.values())
        used.write_csv(whole := Path(folder, "whole.csv"))
        used.filter(sex="F").write_csv(part := Path(folder, "part.csv"))
        audits = [
            pb.audit(part, require="f1>=0.1", **options),
            pb.audit(whole, require="f1>=0.1", where="sex==F", **options),
            pb.audit(whole, require="f1[F]>=0.1", by="sex", **options),
        ]
    assert_same([audit.requirements[0].bound for audit in audits])
