"""A monitor raises no alarm from rows that it counts twice, and names what it does not watch."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

DAY = 60  # Rows.
COLUMNS = {
    "id": lambda n: np.arange(n),  # The first export's ids look like the numbers of its rows.
    "request_id": lambda n: [f"{key:012x}" for key in np.random.default_rng(1).permutation(n) * 7],
    "time": lambda n: [datetime(2025, 3, 1) + timedelta(days=row / DAY) for row in range(n)],
    "date": lambda n: [f"2025-03-{1 + row // DAY:02}" for row in range(n)],
}


def days(count, *keys):
    n = count * DAY
    losses = 1 * (np.random.default_rng(0).random(n) < 0.03)
    return pl.DataFrame({key: COLUMNS[key](n) for key in keys} | {"loss": losses})


@pytest.mark.parametrize("dress", ["plain", "sorted", "numbered", "stamped"])
@pytest.mark.parametrize("keys", ["id", "request_id", "time", "date", "id date"])
def test_exports_of_the_last_seven_days_are_refused(run, monitor, keys, dress):
    rows = days(14, *keys.split())
    for day in (0, 1, 7):
        week = rows[day * DAY : (day + 7) * DAY]
        if dress == "sorted":
            week = week.sort("loss")
        elif dress == "numbered" and keys != "id":
            week = week.with_row_index()
        elif dress == "stamped" and keys in ("time", "date"):
            week = week.with_columns(exported_at=pl.lit(f"2025-03-{day + 8:02}"))
        week.write_csv(f"{day}.csv")
    assert monitor("0.csv")["n"] == 7 * DAY
    assert "holds rows of 0.csv" in monitor("1.csv")
    assert monitor("7.csv")["n"] == 14 * DAY


def test_a_week_of_counted_days_is_refused(run, monitor):
    rows = days(4, "date")
    for day in range(3):
        rows[day * DAY : (day + 1) * DAY].write_csv(f"{day}.csv")
    rows.reverse().write_csv("all.csv")
    assert monitor("[0-2].csv")["n"] == 3 * DAY
    assert "--assume overlap" in monitor("all.csv")


@pytest.mark.parametrize("kind", ["row numbers", "one date", "returning users", "a new run"])
def test_ordinary_batches_are_no_overlap(run, monitor, kind):
    rng = np.random.default_rng(0)
    for day in range(8):
        columns = {
            "row numbers": {"id": np.arange(500)},
            "one date": {"date": ["2025-03-01"] * 500},
            "returning users": {"user_id": rng.choice(20_000, 500, replace=False)},
            "a new run": {"id": 100 + np.arange(500), "date": [f"2025-03-0{day + 1}"] * 500},
        }[kind]
        pl.DataFrame(columns | {"loss": 1 * (rng.random(500) < 0.03)}).write_csv(f"{day}.csv")
    status = monitor("[0-9].csv")
    assert (status["exit"], status["n"], status["codes"]) == (0, 4000, [])


def predictions(name, seed, positives=0.4, sexes="FM"):
    rng, n = np.random.default_rng(seed), 800
    truth = rng.random(n) < positives
    guess = truth ^ (rng.random(n) < 0.05)
    pl.DataFrame({"y": 1 * truth, "p": 1 * guess, "sex": rng.choice([*sexes], n)}).write_csv(name)
    return name


@pytest.fixture
def audit(cli):
    def issue(options):
        command = f"audit {predictions('test.csv', 0)} --target y --prediction p {options}"
        assert cli(*command.split(), "--out", "run").code == 0

    return issue


def assert_not_watched(cli, status):
    assert (status["exit"], status["headline"].startswith("NOT WATCHED")) == (3, True)
    page, markdown = Path("run/report.html").read_text(), cli("report", "run", "--markdown").out
    for text in (cli("monitor", "run").out, cli("verify", "run").out, page, markdown):
        assert "NOT WATCHED" in text
        assert "No alarm" not in text


def test_a_gap_alone_is_refused(audit, monitor):
    audit("--by sex --require recall-gap<=0.2")
    assert "a gap or a ratio between subgroups" in monitor(predictions("a.csv", 1))


def test_a_gap_beside_another_requirement_is_not_watched(audit, monitor, cli):
    audit("--by sex --require recall-gap<=0.2 --require accuracy>=0.9")
    assert_not_watched(cli, monitor(predictions("a.csv", 1)))


@pytest.mark.parametrize(
    ("options", "batch"),
    [
        ("--require recall>=0.85", {"positives": 0}),
        ("--require recall>=0.85 --require accuracy>=0.85", {"positives": 0}),
        ("--where sex==F --require accuracy>=0.85", {"sexes": "M"}),
        ("--by sex --require accuracy[F]>=0.85", {"sexes": "M"}),
    ],
)
def test_a_batch_without_a_watched_row_says_so(audit, monitor, cli, options, batch):
    audit(options)
    assert_not_watched(cli, monitor(predictions("a.csv", 1, **batch)))
    status = monitor(predictions("b.csv", 2))
    assert (status["exit"], status["headline"].startswith("No alarm")) == (0, True)
    assert "NOT WATCHED in the last" in monitor(predictions("c.csv", 3, **batch))["headline"]


def test_a_subgroup_that_is_respelled_is_refused_and_a_new_one_is_named(audit, monitor):
    audit("--by sex --require accuracy-worst>=0.85")
    assert "--assume two-spellings" in monitor(predictions("a.csv", 1, sexes="fM"))
    assert monitor(predictions("b.csv", 2, sexes="FMX"))["codes"] == ["new-subgroups"]


@pytest.mark.parametrize(
    "options", ["--require balanced-accuracy>=0.85", "--prevalence 0.3 --require precision>=0.7"]
)
@pytest.mark.parametrize("together", ["--related", "--groups=sex"])
def test_classes_are_not_weighed_anew_in_related_rows(audit, monitor, options, together):
    audit(options)
    assert "cannot be weighed anew" in monitor(predictions("a.csv", 1), together)


def test_a_certified_bound_is_watched_at_twice_delta(audit, monitor, cli):
    audit("--metric accuracy")
    assert monitor(predictions("a.csv", 1))["false_alarm"] == 0.1
    assert "at most 0.1, ever: 0.05 that a certified bound" in cli("monitor", "run").out


def test_a_requirement_is_watched_at_delta(run, losses, monitor):
    assert monitor(losses("a.csv"))["false_alarm"] == 0.05


def test_out_never_replaces_a_monitored_result(run, losses, monitor, cli):
    assert monitor(losses("a.csv", rate=0.3))["alarm"]
    before = {path: path.read_bytes() for path in Path(run).iterdir()}
    for command in (
        "certify test.csv --loss-column loss --range 0 1",
        "audit test.csv --loss-column loss --range 0 1",
        "fit test.csv --target loss --classify",
        "demo audit",
    ):
        refused = cli(*command.split(), "--out", run)
        assert (refused.code, "a monitor" in refused.err) == (2, True)
    assert cli("report", run).code == 0
    assert {path: path.read_bytes() for path in before} == before
