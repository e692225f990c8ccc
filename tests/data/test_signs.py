"""Tables that show a claim to be false draw a sign, and ordinary tables draw none."""

import datetime

import numpy as np
import polars as pl
import pytest

from benchmarks import signs as families
from benchmarks.signs import dates, signs_of, spelled
from pacbayes._data.columns import is_id, is_id_like, model_column, names_questions, times_of
from pacbayes._data.signs import signs_in

PATIENT = np.repeat(np.arange(50), 40)
WRONG = PATIENT < 5
ROW = np.arange(2000)
LATE = np.where(ROW < 1600, ROW % 50 == 0, ROW % 4 == 0)  # Errors rise from 2% to 25%.


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def codes(table, **options):
    return [sign.code for sign in signs_of(table, **options)]


@pytest.mark.parametrize("text", [True, False])
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("patient_id", "{}"),
        ("PatientID", "{}.0"),
        ("id_patient", "{}"),
        ("subject#", "{}"),
        ("mrn", "{six}"),
        ("nhs", "{six}"),
        ("speaker", "{word}"),
        ("who", "{code:x}"),
        ("sender", "{word}@example.org"),
        ("ssn", "{six}-11-2222"),
        ("store_id", "{}"),
        ("metadata.passage", "Once upon a {word}"),
        ("question", "Why {word}?"),
    ],
)
def test_an_id_with_like_losses_is_a_sign_that_groups_mend(name, pattern, text):
    table = {name: spelled(pattern, PATIENT), "loss": WRONG}
    (sign,) = signs_of(table, text=text)
    assert (sign.code, sign.remedy) == ("repeating-id", ("--groups", name))
    assert "50 ids" in sign and repr(name) in sign.assumption
    assert not codes(table, groups=name)
    assert not codes(table, used=["loss", name])


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("age", "{}"),
        ("patient_age", "{}"),
        ("column 1", "{}"),
        ("zip", "{six}"),
        ("postal_code", "AB{}"),
        ("income", "{six}"),
        ("income_usd", "{six}"),
        ("age_group", "{}-9"),
        ("budget", "{six}00"),
        ("dose", "{}.25"),
        ("memory", "{}GB"),
        ("app", "v1.{}"),
        ("class_id", "{}"),
        ("predicted_speaker", "p{}"),
        ("task", "task_{}"),
        ("metadata.subject", "{word}"),
        ("occupation", "{word}"),
        ("label_text", "{word}"),
        ("birth_date", "19{:02}-01-01"),
    ],
)
def test_a_feature_with_the_same_losses_is_none(name, pattern):
    assert not codes({name: spelled(pattern, PATIENT), "loss": WRONG})


@pytest.mark.parametrize(
    ("name", "refused"),
    [("group", False), ("device", False), ("store_id", False), ("patient", True), ("user", True)],
)
def test_four_codes_are_ids_only_if_they_stand_for_people(name, refused):
    assert bool(codes({name: spelled("A{}", ROW // 500), "loss": WRONG})) == refused


@pytest.mark.parametrize("right", [45, 49, 50])
def test_resampled_predictions(right):
    rows = np.tile(np.arange(50), 3)
    (sign,) = signs_of({"rowIndex": rows, "loss": rows >= right})
    assert sign.remedy == ("--groups", "rowIndex")


def test_an_id_whose_rows_are_independent_is_no_sign(rng):
    assert not codes({"patient": PATIENT, "shop": ROW % 200, "loss": rng.random(2000) < 0.07})


@pytest.mark.parametrize("blank", [None, "", "NA"])
def test_rows_without_an_id_do_not_share_one(blank):
    ids = pl.Series([blank if row < 800 else f"u{row}" for row in ROW])
    assert not codes({"user": ids, "loss": WRONG})


def test_the_remedy_is_the_coarsest_id_that_matters(rng):
    (sign,) = signs_of(families.visits(rng))
    assert sign.remedy == ("--groups", "patient")
    assert not codes(families.visits(rng), groups="patient")


def test_one_question_under_several_tasks_is_not_an_id_that_restarts(rng):
    wrong = np.tile(rng.random(200) < 0.3, 4) ^ (rng.random(800) < 0.05)
    table = {"task": spelled("{word}", ROW[:800] // 200), "id": ROW[:800] % 200, "loss": wrong}
    assert codes(table) == ["repeating-id"]
    assert not codes({**table, "loss": np.zeros(800)})


def test_before_training_only_people_recordings_and_questions_count():
    def before(name):
        return signs_in(pl.DataFrame({name: PATIENT, "x": ROW / 7}).to_dict(), None)

    assert all(map(before, ["patient", "recording_id", "question"]))
    assert not any(map(before, ["store_id", "age", "week"]))


def test_copies_need_a_column_that_shows_them(rng):
    table = pl.DataFrame({"loss": rng.random(200), "id": ROW[:200], "x": rng.random(200)})
    table = pl.concat([table] * 5)
    assert codes(table) == ["repeating-id"]
    assert codes(table.drop("id")) == ["copied-rows"]
    assert codes(table.drop("id"), used=["loss", "x"]) == ["copied-rows"]
    assert codes(table.drop("id").with_columns(fold=ROW[:1000] // 200)) == ["copied-rows"]
    assert not codes(table, groups="id")
    assert not codes(table.select("loss"))


def test_copies_of_discrete_rows_show_in_their_counts(rng):
    table = pl.DataFrame({"age": rng.integers(20, 70, 300), "sex": rng.choice(["F", "M"], 300)})
    table = table.with_columns(loss=rng.random(300) < 0.1)
    assert not codes(table)
    assert codes(pl.concat([table] * 3)) == ["copied-rows"]


def test_a_balanced_experiment_is_no_copy():
    assert not codes({"dose": ROW % 20, "heat": ROW // 100, "loss": np.zeros(2000)})


def test_several_models(rng):
    table = families.two_models(rng)
    (sign,) = signs_of(table)
    assert (sign.code, sign.remedy) == ("several-models", ("--where", "model==a"))
    assert signs_of({**table, "pred_label": ROW[:1000] % 2, "is_correct": ROW[:1000] % 2}) == [sign]
    (versions,) = signs_of({**table, "model": np.repeat(["v1.0", "v2.0"], 500)})
    assert versions.remedy == ("--where", "model==v1.0")
    assert not codes(table, used=["loss", "model"])
    assert not codes({**table, "mileage": rng.random(1000)})
    assert "several-models" in codes({**table, "length": rng.random(1000), "id": ROW[:1000] % 500})
    scores = {"model": pl.Series(rng.random(9) < 0.5), "ok": pl.Series(rng.random(9))}
    assert model_column(scores, ["ok"]) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("date", dates(ROW / 10)),
        ("when", dates(ROW / 10, "%d.%m.%Y")),
        ("date", dates(ROW / 10, "%m/%d/%y")),
        ("date", dates(ROW / 10, "%b %d, %Y")),
        ("date", dates(ROW / 10, "%Y%m%d")),
        ("month", dates(ROW / 10, "%Y-%m")),
        ("created_at", dates(ROW / 1000, families.ISO)),
        ("created_at", dates(ROW / 1000, "%Y-%m-%d %H:%M:%S%.3f+02:00")),
        ("created_at", dates(ROW / 10, "%m/%d/%Y %I:%M %p")),
        ("logged", dates(ROW / 10).str.to_date()),
        ("logged", dates(ROW / 10).str.to_datetime(time_zone="Asia/Tokyo")),
        ("ts", 1_700_000_000_000 + 1000 * ROW),
        ("day", ROW // 20),
    ],
)
def test_the_newest_rows_refute_the_claim_in_any_order(name, values, rng):
    table = pl.DataFrame({name: values, "loss": LATE})
    (sign,) = signs_of(table, text=False)
    assert sign.code == "drift"
    assert signs_of(table[rng.permutation(2000)], text=False) == [sign]


@pytest.mark.parametrize("name", ["id", "age", "year", "time", "time_ms", "day_of_week"])
def test_order_alone_is_no_sign(name):
    assert not codes({name: ROW, "loss": LATE})


@pytest.mark.parametrize("patients", [ROW % 5, ROW % 500, ROW // 4])
def test_groups_do_not_hide_drift(patients):
    table = {"patient": patients, "date": dates(ROW / 10), "loss": LATE}
    assert codes(table, groups="patient") == ["drift"]


def test_improvement_refutes_only_a_claim_with_two_sides():
    table = {"date": dates(ROW / 10), "loss": LATE[::-1]}
    assert not codes(table)
    assert codes(table, two_sided=True) == ["drift"]


def test_times_are_seconds_and_gaps_are_unknown():
    cells = pl.Series(["1970-01-02 00:00:01.5", "1970-01-03", "", None])
    np.testing.assert_array_equal(times_of("t", cells), [86_401.5, 172_800, np.nan, np.nan])
    assert times_of("t", pl.Series(["13/01/1970", "02/01/1970"]))[1] == 86_400
    assert times_of("birth_date", cells) is None


def test_names_alone():
    assert all(map(is_id_like, ["id", "userId", "patient", "doc_id", "order_id", "UUID"]))
    assert not any(map(is_id_like, ["paid", "class_id", "model_id", "user_rating", "n_user"]))
    assert all(map(names_questions, ["question", "doc_id", "Sample ID", "qid"]))
    assert not any(map(names_questions, ["task", "question_type"]))
    assert not is_id("patient", pl.Series([0, 1] * 20))


@pytest.mark.parametrize("rows", [0, 1, 2, 60])
@pytest.mark.parametrize("name", ["patient", "date", "model", "task", "id"])
def test_any_kind_of_column_is_taken(name, rows):
    at = pl.Series(range(rows), dtype=pl.Int64) // 2
    kinds = [
        *(at.cast(kind) for kind in (pl.Float32, pl.Boolean, pl.Date, pl.Time, pl.Duration)),
        at.cast(pl.Decimal(10, 2)),
        at.cast(pl.String).cast(pl.Categorical),
        at.cast(pl.String).cast(pl.Binary),
        at / 0,
        pl.Series([None] * rows),
        pl.Series([[1, 2]] * rows),
        pl.Series([datetime.UTC] * rows, dtype=pl.Object),
        pl.Series(["99/99/9999 {%"] * rows, dtype=pl.String),
    ]
    for values in kinds:
        for losses in (None, np.full(rows, np.nan), ROW[:rows] % 2):
            columns = {name: values, "x": at, "subject": at.cast(pl.String) + "a"}
            for groups in (None, name):
                assert all(sign.assumption for sign in signs_in(columns, losses, groups=groups))


@pytest.mark.parametrize("family", families.BAD)
def test_bad_tables_mostly_draw_their_sign_whatever_their_order(family, rng):
    draw, options, code = families.BAD[family]
    tables = [pl.DataFrame(draw(rng)) for _ in range(8)]
    assert sum(code in codes(table, **options) for table in tables) >= 3
    assert signs_of(tables[0].sort("loss"), **options) == signs_of(tables[0], **options)


@pytest.mark.parametrize("family", [*families.ORDINARY, *families.INDEPENDENT])
def test_ordinary_tables_draw_none(family, rng):
    draw, options = (families.ORDINARY | families.INDEPENDENT)[family]
    assert sum(bool(codes(draw(rng), **options)) for _ in range(15)) <= 1


def test_public_tables(data_dir):
    for path, options in families.PUBLIC.values():
        table = pl.read_csv(data_dir / path, infer_schema=False, **options)
        assert not signs_in(table.to_dict(), None)
        assert [sign.code for sign in signs_in(pl.concat([table] * 2).to_dict(), None)] == [
            "copied-rows"
        ]
    table = pl.read_csv(data_dir / "uci/parkinsons_updrs.data", infer_schema=False)
    assert [sign.remedy for sign in signs_in(table.to_dict(), None)] == [("--groups", "subject#")]
    table = pl.read_parquet(data_dir / "evals/livebench.parquet").rename({"score": "loss"})
    assert "several-models" in codes(table, text=False)
    for _, rows in table.group_by("model"):
        assert not codes(rows, text=False, two_sided=True)
