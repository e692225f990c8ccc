"""A monitor's files: nothing is lost, and nothing counts twice."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pacbayes as pb

SAMPLE = Path(__file__).parents[1] / "formats" / "monitor-v1"
FILES = ("monitor.json", "monitor-batches.jsonl")


def stored(folder="run"):
    return [Path(folder, name).read_bytes() for name in FILES]


def evidence(folder):
    return json.loads(Path(folder, "monitor.json").read_text())["tracks"]


def test_the_alarm_comes_stays_and_is_placed(run, losses, monitor, cli):
    assert monitor()["batches"] == 0
    assert {one.name for one in Path(run).iterdir()} == {"certificate.json", "report.html"}
    assert monitor(*(losses(f"good{day}.csv") for day in range(9)))["alarm"] is None
    size = len(stored()[0])
    status = monitor(losses("bad0.csv", 100, 0.12), losses("<b>bad1.csv", 1000, 0.12))
    assert (status["alarm"], status["change"], status["change_batch"]) == (10_100, 9000, "bad0.csv")
    assert monitor(losses("mended.csv", 50_000))["alarm"] == monitor()["alarm"] == 10_100
    assert len(stored()[0]) < size + 300 < 3000
    page = Path(run, "report.html").read_text()
    assert (page.count("<circle"), "ALARM" in page, "<b>bad1" in page) == (12, True, False)
    Path(run, "report.html").unlink()
    assert cli("report", run).code == 0
    assert Path(run, "report.html").read_text() == page
    assert "ALARM" in cli("report", run, "--markdown").out
    verified = cli("verify", run, "--data", "test.csv")
    assert (verified.code, "ALARM" in verified.out, pb.verify(run).ok) == (0, True, True)


def test_a_file_is_taken_whole_unless_it_is_said_to_be_in_order(run, losses, monitor):
    rows = pl.concat(map(pl.read_csv, [losses("a.csv", 20_000), losses("b.csv", 1500, 0.12)]))
    rows.write_csv("timed.csv")
    rows.sort("loss").write_csv("sorted.csv")
    for name in "abc":
        shutil.copytree(run, name)
    assert monitor("timed.csv", folder="a")["alarm"] is None
    assert monitor("sorted.csv", folder="b")["alarm"] is None
    assert evidence("a") == evidence("b")
    assert monitor("sorted.csv", "--in-order", folder="c")["alarm"] is None
    assert 20_000 < monitor("timed.csv", "--in-order")["alarm"] < 21_000


def test_the_same_rows_count_once_under_any_name_or_format(run, losses, monitor):
    assert monitor(losses("a.csv"), "a.csv", shutil.copy("a.csv", "copy.csv"))["n"] == 1000
    before, rows = stored(), pl.read_csv("a.csv")
    rows.select("loss", "id").write_parquet("a.parquet")
    rows.write_csv("windows.csv", line_terminator="\r\n")
    status = monitor("copy.csv", "a.parquet", "windows.csv", "test.csv")
    assert (status["n"], status["codes"], stored()) == (1000, ["counted-before"], before)


@pytest.mark.parametrize("ids", [True, False])
def test_counted_rows_in_a_joined_or_sorted_file_are_refused(run, losses, monitor, ids):
    days = [pl.read_csv(losses("day.csv", 2000)).drop([] if ids else "id") for _ in range(3)]
    for day, rows in enumerate(days):
        rows.write_csv(f"{day}.csv")
    pl.concat(days).write_csv("joined.csv")
    days[0].sort("loss").write_csv("sorted.csv")
    assert monitor("0.csv", "1.csv")["n"] == 4000
    for name in ["joined.csv", *["sorted.csv"] * ids]:
        assert "--assume overlap" in monitor(name)
    assert monitor("2.csv")["n"] == 6000


@pytest.mark.parametrize("first", ["a.csv", "test.csv"])
def test_of_a_grown_file_only_the_new_rows_count(run, losses, monitor, first):
    counted = monitor(losses("a.csv"))["n"]
    for rows in (300, 200):
        added = Path(losses("more.csv", rows)).read_text().partition("\n")[2]
        Path(first).write_text(Path(first).read_text() + added)
        status, counted = monitor(first), counted + rows
        assert (status["n"], status["codes"]) == (counted, ["grown-file"])
    pl.concat(map(pl.read_csv, [first, losses("more.csv", 70)])).write_parquet("all.parquet")
    assert monitor("all.parquet")["n"] == counted + 70


def test_a_counted_file_that_was_cut_or_edited_is_refused(run, losses, monitor):
    monitor(losses("a.csv", 3000))
    pl.read_csv("a.csv").head(2500).write_csv("a.csv")
    assert "cannot be changed" in monitor("a.csv")


def test_batches_that_are_alike_by_chance_raise_no_false_alarm(run, monitor):
    """Were each repeat skipped, little but the batches with several errors would count."""
    rng, names = np.random.default_rng(0), [f"{day:03}.csv" for day in range(120)]
    for name in names:
        pl.DataFrame({"loss": 1 * (rng.random(5) < 0.05)}).write_csv(name)
    status = monitor(*names)
    assert (status["alarm"], status["batches"]) == (None, 120)
    assert "doubtful-repeat" in status["codes"]
    before = stored()
    monitor(Path(names[7]).rename("renamed.csv"), *names[:7])
    assert stored() == before


def test_targets_that_follow_a_plan_do_not_make_a_batch_a_copy(cli, monitor):
    rng, names = np.random.default_rng(0), [f"{day:02}.csv" for day in range(60)]
    for name in ("test.csv", *names):
        targets = np.arange(14) % 2
        pl.DataFrame({"y": targets, "p": targets ^ (rng.random(14) < 0.04)}).write_csv(name)
    options = "--target y --prediction p --loss zero-one --require 0.05 --out run"
    cli("certify", "test.csv", *options.split())
    status = monitor(*names)
    assert (status["alarm"], status["batches"] >= 30) == (None, True)


def test_groups_that_recur_or_change_the_weights_are_named(run, losses, monitor, cli):
    for name, first in (("a.csv", 0), ("b.csv", 100), ("c.csv", 50), ("d.csv", 197)):
        pl.read_csv(losses(name)).with_columns(user=first + pl.col("id") % 100).write_csv(name)
    assert monitor("--delta", 0.01)["codes"] == ["unused-option"]
    assert monitor("a.csv", "b.csv", "--groups", "user")["codes"] == ["reweighed-groups"]
    assert "--assume recurring-groups" in monitor("c.csv")
    assert monitor("d.csv")["n"] == 300  # A few groups may come again.
    assert monitor("c.csv", "--assume", "recurring-groups")["codes"][0] == "recurring-groups"
    assert "assumes that a group's rows in different batches" in cli("monitor", run).out


def test_copies_of_a_small_bad_batch_add_no_evidence(run, monitor):
    for day in range(30):
        Path(f"{day}.csv").write_text("loss\n1\n0\n0\n")
    status = monitor("[0-9]*.csv")
    assert (status["alarm"], status["n"]) == (None, 3)


@pytest.mark.parametrize("content", ["loss\n0\n7\n", "id,loss\n1,0\n2,\n", "other\n0\n1\n", ""])
def test_a_refused_batch_changes_nothing(run, losses, monitor, content):
    monitor(losses("a.csv"))
    before = stored()
    Path("bad.csv").write_text(content)
    assert "Nothing was counted" in monitor(losses("b.csv"), "bad.csv")
    assert stored() == before


def edit(name, old, new):
    path = Path("run", name)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda: edit("certificate.json", '"name": null', '"name": "v2"'), "another result"),
        (lambda: edit("monitor.json", '"delta": 0.05', '"delta": 0.5'), "checksum"),
        (lambda: edit("monitor-batches.jsonl", "a.csv", "z.csv"), "not the log"),
        (lambda: Path("run/monitor.json").write_text("[1"), "not valid JSON"),
        (lambda: Path("run/monitor.json").unlink(), "Cannot read"),
        (lambda: Path("run/monitor-batches.jsonl").unlink(), "Cannot read"),
    ],
)
def test_changed_files_are_noticed(run, losses, monitor, cli, damage, cause):
    monitor(losses("a.csv"))
    damage()
    assert cause in monitor(losses("b.csv"))
    verified, reported = cli("verify", run), cli("report", run)
    assert (verified.code, reported.code) == (1, 2)
    assert cause in verified.out


def test_other_line_ends_are_no_change_and_a_newer_format_is_named(run, losses, monitor):
    monitor(losses("a.csv"))
    for name in ("certificate.json", *FILES):
        Path(run, name).write_bytes(Path(run, name).read_bytes().replace(b"\n", b"\r\n"))
    assert monitor(losses("b.csv"))["n"] == monitor()["n"] == 2000
    edit("monitor.json", '"format_version": 2', '"format_version": 3')
    assert "Upgrade pacbayes" in monitor()


def test_options_that_shape_the_test_are_remembered(run, losses, monitor):
    assert monitor(losses("a.csv"), "--delta", 0.01, "--related")["delta"] == 0.01
    assert "cannot change" in monitor(losses("b.csv"), "--delta", 0.05)
    assert "cannot change" in monitor("b.csv", "--groups", "id")
    assert "Leave --in-order out" in monitor("b.csv", "--in-order")
    assert monitor(losses("one-bad-day.csv", 5000, 0.5))["alarm"] is None
    assert monitor(*(losses(f"bad{day}.csv", 100, 0.5) for day in range(5)))["alarm"]


# Forks one run for each call that touches the disk, and kills it just before that call.
KILLER = """
import os, shutil, signal, sys
from pacbayes._monitor import run as store

first = store.commit
def commit(place, *arguments):
    for step in range(1000):
        copy = shutil.copytree(place, f"killed-{step}")
        if not (child := os.fork()):
            left = [step]
            def count(frame, event, function):
                names = {"write", "flush", "fsync", "replace"}
                ours = frame.f_code.co_filename.endswith(("_files.py", "pathlib.py", "_local.py"))
                if event == "c_call" and function.__name__ in names and ours:
                    left[0] -= 1
                    if left[0] < 0:
                        os.kill(os.getpid(), signal.SIGKILL)
            with store.locked(type(place)(copy)):
                sys.setprofile(count)
                first(type(place)(copy), *arguments)
            os._exit(0)
        if os.waitpid(child, 0)[1] == 0:
            break
    os.kill(os.getpid(), signal.SIGKILL)
store.commit = commit
from pacbayes._cli.main import run
run(["monitor", *sys.argv[1:]])
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_run_that_is_killed_at_any_step_counts_all_or_nothing(run, losses, monitor):
    """The first run has the most steps, as it writes an empty state before the log."""
    shutil.copytree(run, "whole")
    files = losses("b.csv"), losses("c.csv", rate=0.12)
    killed = subprocess.run([sys.executable, "-c", KILLER, run, *files], check=False)
    assert killed.returncode == -signal.SIGKILL
    monitor(*files, folder="whole")
    counts = set()
    for folder in [run, *Path().glob("killed-*")]:
        assert pb.verify(folder).ok
        counts.add(monitor(folder=folder)["n"])
        assert monitor(*files, folder=folder)["n"] == 2000
        assert evidence(folder) == evidence("whole")
        assert len(stored(folder)[1].splitlines()) == 2
        assert not list(Path(folder).glob("*.tmp"))
    assert counts == {0, 2000}
    assert len(list(Path().glob("killed-*"))) > 8


def test_runs_at_once_wait_for_each_other(run, losses, monitor):
    shared = [losses(f"shared{day}.csv", 500) for day in range(8)]
    command = [sys.executable, "-m", "pacbayes", "monitor", run, *shared]
    runs = [subprocess.Popen([*command, losses(f"own{at}.csv", 700)]) for at in range(2)]
    assert [one.wait() for one in runs] == [0, 0]
    assert (monitor()["n"], monitor()["batches"]) == (8 * 500 + 2 * 700, 10)


def test_a_monitor_of_format_1_goes_on(monitor):
    """Its folder stays as it is for good. It has counted monday.csv."""
    shutil.copytree(SAMPLE, "run")
    assert pb.verify("run").ok
    status = monitor("run/monday.csv", "run/tuesday.csv", "--in-order")
    assert (status["n"], status["alarm"], status["change"]) == (240, 147, 121)


def test_a_monitor_of_format_2_goes_on_and_knows_its_rows_and_groups(monitor):
    shutil.copytree(SAMPLE.with_name("monitor-v2"), "run")
    assert pb.verify("run").ok
    counted = pl.read_csv("run/monday.csv")
    counted.reverse().write_csv("reversed.csv")
    counted.with_columns(id=pl.col("id") + 500).write_csv("returning.csv")
    assert "--assume overlap" in monitor("reversed.csv")
    status = monitor("run/monday.csv", "run/tuesday.csv")
    assert (status["n"], status["alarm"], status["change"]) == (80, 80, 40)
    assert monitor("returning.csv")["codes"] == ["recurring-groups"]


def test_the_demo_shows_an_alarm_and_leaves_a_monitor(cli, monitor):
    shown = cli("demo", "monitor", "--out", "run", "--json")
    assert (shown.code, json.loads(shown.out)["change_batch"]) == (0, "day-25.csv")
    assert monitor("run/day-*.csv")["n"] == 9000
