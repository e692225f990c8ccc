"""`pacbayes fit`, from a file to a certificate and a saved model."""

import hashlib
import json

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

LINEAR = ("--target", "grade", "--range", 0, 10, "--model", "linear")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    size, age = rng.uniform(size=(2, 150)).round(4)
    grade = np.clip(np.round(2 + 6 * size + rng.normal(size=150)), 0, 10)
    return pl.DataFrame({"size": size, "age": age, "grade": grade})


@pytest.fixture
def fit(cli, tmp_path):
    def call(table, *options):
        table.write_csv(tmp_path / "rows.csv")
        return cli("fit", tmp_path / "rows.csv", *options)

    return call


def certificate(result):
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_the_claim_is_printed_and_the_files_belong_together(cli, fit, table, tmp_path):
    run = tmp_path / "new" / "run"
    result = fit(table, *LINEAR, "--out", run)
    assert result.code == 0
    assert result.out.splitlines()[0].endswith("grade points.")
    assert "Constant predictor" in result.out
    assert "Warning" not in result.out
    assert {path.name for path in run.iterdir()} == {
        "certificate.json",
        "model.skops",
        "report.html",
    }
    recorded = json.loads((run / "certificate.json").read_text())["provenance"]
    assert (
        recorded["model_sha256"] == hashlib.sha256((run / "model.skops").read_bytes()).hexdigest()
    )
    assert cli("verify", run, "--data", tmp_path / "rows.csv").code == 0


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        ("auto", "CertifiedRegressor"),
        ("ball", "BallRegressor"),
        ("linear", "GaussianLinearRegressor"),
    ],
)
def test_the_command_agrees_with_the_estimator(cli, fit, table, tmp_path, model, kind):
    options = (*LINEAR[:-1], model, "--seed", 3, "--delta", 0.1, "--json", "--out", tmp_path)
    estimator = getattr(pb, kind)(y_range=(0, 10), delta=0.1, random_state=3)
    X = table.drop("grade").to_numpy(order="c")
    estimator.fit(X, table["grade"])
    assert certificate(fit(table, *options))["bound"] == pytest.approx(estimator.certificate_.bound)
    printed = cli("predict", tmp_path, tmp_path / "rows.csv").out.split()[1:]
    assert list(map(float, printed)) == pytest.approx(estimator.predict(X))


def test_a_run_repeats_to_the_byte_unless_the_seed_changes(fit, table, tmp_path):
    first, again, other = (
        fit(table, *LINEAR, "--json", "--out", tmp_path / "run", *seed).out
        for seed in (("--seed", 0), ("--seed", 0), ("--seed", 1))
    )
    assert first == again != other


def test_without_a_seed_each_run_is_fresh_and_prints_the_seed_that_repeats_it(fit, table):
    table = table.sort("grade")
    first, second = (certificate(fit(table, *LINEAR, "--json")) for _ in range(2))
    assert first["evidence"] != second["evidence"]
    assert not first["warnings"]
    again = fit(table, *LINEAR, "--json", "--seed", first["provenance"]["seed"])
    assert certificate(again)["evidence"] == first["evidence"]
    assert not certificate(again)["warnings"]
    assert "Pass --seed" in fit(table, *LINEAR).err


def test_the_gate_takes_every_requirement_and_strict_fails_on_an_assumption(fit, table):
    assert fit(table, *LINEAR, "--require", 0.1, "--require", 9).code == 1
    gate = (*LINEAR, "--require", 9, "--assume", "repeating-id")
    visits = table.with_columns(patient_id=pl.int_range(150) // 5)
    assert [fit(visits, *gate).code, fit(visits, *gate, "--strict").code] == [0, 1]
    record = certificate(fit(table, *gate, "--strict", "--name", "v2", "--meta", "a=b", "--json"))
    assert (record["passed"], record["provenance"]["name"]) == (True, "v2")


def test_copies_are_judged_by_all_the_files_columns(fit):
    rng = np.random.default_rng(0)
    base = pl.DataFrame(rng.random((50, 4)).round(3), ["a", "b", "c", "grade"])
    copied = pl.concat([base] * 3).sample(fraction=1, shuffle=True, seed=0)
    distinct = copied.with_columns(weight=rng.random(150))
    dropped = ("--drop", "a", "--drop", "b", "--drop", "c")
    assert fit(distinct, *LINEAR, "--drop", "weight").code == 0
    assert fit(copied.with_columns(k=1), *LINEAR, *dropped).err.count("are copies") == 1


def test_each_column_of_no_use_is_named(fit, table):
    memos = pl.Series([f"call {k} back" for k in range(150)])
    result = fit(table.with_columns(blank=None, site=pl.lit("x"), memo=memos), *LINEAR, "--seed", 0)
    notes = [line for line in result.err.splitlines() if line.startswith("Note")]
    assert [note.split("'")[1::2] for note in notes] == [["blank"], ["site"], ["memo"]]


def test_a_class_error_is_bounded_by_clopper_pearson(fit, table):
    record = certificate(fit(table, "--target", "grade", "--classify", "--json"))
    assert record["method"] == "clopper-pearson"


def test_require_sets_the_exit_status(fit, table):
    assert fit(table, *LINEAR, "--require", 9).code == 0
    assert fit(table, *LINEAR, "--require", 0.1).code == 1


def test_a_repeating_id_is_refused_until_it_names_the_groups(fit, table):
    table = table.with_columns(patient_id=pl.int_range(150) // 5)
    for options in ((), ("--drop", "patient_id")):
        refused = fit(table, *LINEAR, *options)
        assert (refused.code, refused.out) == (2, "")
        assert "--groups 'patient_id'" in refused.err
    assumed = certificate(fit(table, *LINEAR, "--json", "--assume", "repeating-id"))
    assert "assuming that" in assumed["claim"]
    grouped = certificate(fit(table, *LINEAR, "--json", "--groups", "patient_id"))
    assert grouped["n"] < 30
    assert "new group" in grouped["claim"]
    assert not grouped["warnings"]


@pytest.mark.parametrize("model", ["linear", "classes"])
def test_a_model_that_is_worse_on_the_newest_rows_is_refused(fit, model, tmp_path):
    rng, days = np.random.default_rng(0), np.arange(3000)
    size = rng.random(3000)
    grade = np.where(days < 2400, size > 0.5, rng.random(3000) > 0.5) * 10
    rows = pl.DataFrame({"date": pl.Series(days).cast(pl.Date), "size": size, "grade": grade})
    options = LINEAR if model == "linear" else ("--target", "grade", "--classify")
    refused = fit(
        rows.sample(fraction=1, shuffle=True, seed=0), *options, "--out", tmp_path / "run"
    )
    assert (refused.code, refused.out) == (2, "")
    assert "--assume drift" in refused.err
    assert not (tmp_path / "run").exists()


def test_a_leak_is_named_until_it_is_dropped(fit, table):
    table = table.with_columns(bonus=pl.col("grade") * 100).sort("grade")
    assert "'bonus' may give the target away" in fit(table, *LINEAR).err
    assert "give the target away" not in fit(table, *LINEAR, "--drop", "BONUS").err


def test_a_missing_target_is_refused_by_row_or_dropped_on_record(fit, table):
    table[6, "grade"] = None
    refused = fit(table, *LINEAR)
    assert refused.code == 2
    assert "line 8" in refused.err
    dropped = certificate(fit(table, *LINEAR, "--missing", "drop", "--json"))
    assert dropped["scope"]["dropped"] == 1
    assert "dropped" in dropped["claim"]


def test_dropping_narrows_the_claim_to_rows_with_a_target_and_not_to_complete_ones(fit, table):
    table = table.with_columns(grade=pl.col("grade") > pl.col("grade").median())
    rows = pl.concat([table[:5], table.clear(2), table[5:]])
    options = ("--target", "grade", "--classify", "--missing", "drop")
    for audit in ((), ("--metric", "accuracy")):
        said = fit(rows, *options, *audit).out
        assert "new rows with a target" in said
        assert "rows without a target are dropped: 2 found" in said
        assert "complete" not in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target grade", "observed range of 'grade' is"),
        ("--target grade --range 0 5", "outside the declared range"),
        ("--target grade --range 5 5", "low < high"),
        ("--target grad --range 0 10", "Did you mean 'grade'"),
        ("--target grade --range 0 10 --classify", "not both"),
        ("--target grade --classify --model ball", "numeric target"),
        ("--target grade --classify --model deep", "auto, ball, linear"),
        ("--target grade --classify --missing worst", "refuse, drop"),
        ("--target grade --classify --drop grade", "is the target"),
        ("--target grade --classify --drop 1 --drop 2 --drop 4 --drop 5", "No column is left"),
        ("--target grade --classify --groups word", "Too few groups: 1"),
        ("--target grade --classify --groups empty", "line 2, column 'empty': the group is"),
        ("--target grade --classify --delta 0", "delta"),
        ("--target grade --classify --seed -1", "--seed"),
        ("--target size --classify", "too many for classes"),
        ("--target word --classify", "nothing to learn"),
        ("--target word --range 0 1", "use --classify"),
        ("--target empty --range 0 1", "is empty"),
    ],
)
def test_bad_input_is_refused_by_name(fit, table, tmp_path, options, cause):
    table = table.with_columns(word=pl.lit("same"), empty=None)
    result = fit(table, *options.split(), "--out", tmp_path / "run")
    assert (result.code, result.out) == (2, "")
    assert cause in result.err
    assert not (tmp_path / "run").exists()


def test_an_unusable_folder_is_refused_before_the_file_is_read(cli, tmp_path):
    (tmp_path / "taken").touch()
    result = cli("fit", tmp_path / "absent.csv", *LINEAR, "--out", tmp_path / "taken" / "run")
    assert result.code == 2
    assert "--out" in result.err


def test_an_interrupted_run_leaves_the_earlier_output(fit, table, tmp_path, monkeypatch):
    def files():
        return {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()}

    def interrupt(*_):
        raise KeyboardInterrupt

    fit(table, *LINEAR, "--out", tmp_path / "run")
    before = files()
    monkeypatch.setattr("os.fsync", interrupt)
    assert fit(table, *LINEAR, "--seed", 1, "--out", tmp_path / "run").code != 0
    assert files() == before


def test_coin_flips_are_not_certified_below_a_half(fit):
    rng = np.random.default_rng(0)
    towns = [f"t{code}" for code in rng.integers(60, size=180)]
    table = pl.DataFrame({"town": towns, "coin": np.sort(rng.integers(2, size=180))})
    assert (
        certificate(fit(table, "--target", "coin", "--classify", "--json", "--seed", 0))["bound"]
        >= 0.5
    )


@pytest.mark.parametrize(
    ("file", "options"),
    [("Folds5x2_pp.csv", "PE --range 400 520"), ("abalone.data", "9 --range 0 50")],
)
def test_public_data_go_through(cli, data_dir, file, options):
    result = cli("fit", data_dir / "more" / file, "--model", "ball", "--target", *options.split())
    assert result.code == 0
    assert "Warning" not in result.out
    assert "give the target away" not in result.err


def test_public_data_with_repeated_subjects_and_a_leak(cli, data_dir):
    options = ("--model", "ball", "--target", "motor_UPDRS", "--range", 0, 108)
    command = ("fit", data_dir / "uci/parkinsons_updrs.data", *options)
    assert "--groups 'subject#'" in cli(*command).err
    grouped = cli(*command, "--groups", "subject#")
    assert grouped.code == 0
    assert "'total_UPDRS' may give the target away" in grouped.err
