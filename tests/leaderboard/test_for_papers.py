"""What a paper takes from a result: each model's own interval, a LaTeX table and an SVG plot."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom, binomtest

import pacbayes as pb

UNIT = {"score_range": (0, 1)}
NAMES = [
    "org/gpt_4 & co",
    "[draft] 100%",
    "*$x^2$ #1 ~{",
    r"\input{secret}\\",
    "<b>|\"`'--",
    "Zoë's 模型 🤖\uffff",
    "two\n\nlines",
]
SCORES = {name: np.arange(100) < 90 - 10 * at for at, name in enumerate(NAMES)}
TASKS = np.tile(["a_b", "c&d"], 50)


def test_each_gives_the_exact_interval_of_every_model_and_says_so(cli, tmp_path):
    board = pb.leaderboard(SCORES, **UNIT, by=TASKS, each=True, out=tmp_path)
    for model in board.models:
        for score, n in ((model, 100), (model.tasks[0], 50)):
            exact = binomtest(round(n * score.observed), n).proportion_ci()
            assert (score.lower, score.upper) == pytest.approx(exact, abs=1e-7)
    for name in ("certificate.json", "report.html", "leaderboard.svg"):
        assert "one at a time" in (tmp_path / name).read_text(encoding="utf-8")
    assert cli("verify", tmp_path).code == 0
    edited = json.loads(board.to_json()) | {"each": False}
    (tmp_path / "certificate.json").write_text(json.dumps(edited))
    assert cli("verify", tmp_path).code == 1


def test_with_tasks_two_models_are_ordered_nearly_as_often_as_by_the_exact_test():
    """6.5% of 200 questions are fixed and 2% broken. The exact test is two-sided, at 5%."""
    tasks, questions, ours, exact = np.arange(200) % 5, np.arange(200), 0.0, 0.0
    for broken in range(12):
        fixed = np.arange(40)
        chances = binom.pmf(broken, 200, 0.02) * binom.pmf(fixed, 200 - broken, 0.065 / 0.98)
        least = int(np.argmax(binom.sf(fixed - 1, fixed + broken, 0.5) <= 0.025))
        exact += chances[least:].sum()
        for count in (least, least + 1):
            scores = {"new": questions >= broken, "old": questions < 200 - count}
            if pb.leaderboard(scores, **UNIT, by=tasks).ordered_pairs:
                ours += chances[count:].sum()
                break
    assert ours >= 0.9 * exact > 0.4


def test_the_plot_is_an_svg_file_that_replaces_no_other(cli, tmp_path):
    pb.leaderboard(SCORES, **UNIT, out=tmp_path)
    plot = ElementTree.parse(tmp_path / "leaderboard.svg").getroot()
    assert set(NAMES[:5]) <= {text.text for text in plot.findall(".//{*}text")}
    places = [float(dot.get("cx")) for dot in plot.findall(".//{*}circle")]
    assert np.diff(places) == pytest.approx([-40] * 6)
    assert cli("report", tmp_path, "--out", tmp_path / "figure.svg").code == 0
    assert (tmp_path / "figure.svg").read_bytes() == (tmp_path / "leaderboard.svg").read_bytes()
    pb.certify([0, 1], loss_range=(0, 1), out=tmp_path)
    assert not (tmp_path / "leaderboard.svg").exists()
    (tmp_path / "leaderboard.svg").write_text("<svg/>")
    with pytest.raises(pb.InputError, match="did not write"):
        pb.leaderboard(SCORES, **UNIT, out=tmp_path)


@pytest.fixture
def tables(cli, tmp_path):
    pb.leaderboard(SCORES, **UNIT, by=TASKS, out=tmp_path / "0")
    pb.audit_scores(SCORES[NAMES[1]], **UNIT, by=np.resize(NAMES, 100), out=tmp_path / "1")
    pair = {"new": SCORES[NAMES[1]], "old": SCORES[NAMES[0]], "task": TASKS}
    pl.DataFrame(pair).write_csv(path := tmp_path / "pair.csv")
    pb.compare(path, score_column=["new", "old"], require=0, out=tmp_path / "2")
    pb.leaderboard(np.eye(70), **UNIT, out=tmp_path / "3")
    return [cli("report", tmp_path / name, "--latex").out for name in "0123"]


def test_names_stay_text_in_latex(tables):
    assert r"& org/gpt\_4 \& co & 0.900 &" in tables[0]
    assert r"\textbackslash{}input\{secret\}" in tables[0]
    assert "{[}U+6A21{]}" in tables[1]
    assert r"\caption{With 95\% confidence" in tables[2]
    assert r"c\&d & 50 &" in tables[2]
    assert tables[3].count("continued") == 2


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="it needs LaTeX")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_tables_compile(tables, tmp_path, packages):
    start = rf"\documentclass{{article}}\usepackage{{{packages}}}\begin{{document}}"
    (tmp_path / "a.tex").write_text("\n".join([start, *tables, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "a.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout
    assert b"Missing character" not in (tmp_path / "a.log").read_bytes()
