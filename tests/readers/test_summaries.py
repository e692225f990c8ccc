"""A row that is no observation never counts, and a real one never vanishes."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

from pacbayes import InputError
from pacbayes._read import ReadOptions, limits, open_partitions, read_table

PASSES = [(f"q{i}", int(i % 5 != 2)) for i in range(40)]  # 32 right.
PERFECT = [(f"q{i}", 1) for i in range(40)]
NUMBERED = [(str(i), score) for i, (_, score) in enumerate(PASSES)]
NAMED = [("abcdefgh"[i % 8] + "vwxyz"[i // 8] * 2, score) for i, (_, score) in enumerate(PASSES)]
FINE = [(f"q{i}", x) for i, x in enumerate(np.random.default_rng(0).random(40).round(3).tolist())]
DESCRIBED = list(pd.Series([x for _, x in FINE]).describe().round(4).items())
MEAN = dict(DESCRIBED)["mean"]


def subtotals(rows, label, above=False):
    table = []
    for start, stop in ((0, 7), (7, 20), (20, 29), (29, 40)):
        group = rows[start:stop]
        total = [(label.format(start), round(float(np.mean([x for _, x in group])), 3))]
        table += total + group if above else group + total
    return table


SUMMARISED = {
    "average": [*PASSES, ("Average", 0.8)],
    "at the top": [("Overall", 0.8), *PASSES],
    "in the middle": [*PASSES[:20], ("Mean", 0.8), *PASSES[20:]],
    "sum": [*PASSES, ("**Total:**", 32)],
    "percent": [*PASSES, ("Accuracy (%)", 80)],
    "of perfect scores": [*PERFECT, ("Average", 1.0)],
    "describe": FINE + DESCRIBED,
    "describe above": DESCRIBED + FINE,
    "percentiles": [*PASSES, ("Mean", 0.8), ("Std", 0.41), ("p25", 1), ("p50", 1), ("p90", 1)],
    "numbered percentiles": [
        *FINE,
        ("Mean", MEAN),
        *((f"Percentile {p}", 0.5) for p in (5, 50, 95)),
    ],
    "extremes first": [*PASSES, ("Min", 0), ("Max", 1), ("Sum", 32)],
    **{
        word: [*FINE, (word, round(MEAN, 2))] for word in ("Mittelwert", "Moyenne", "平均", "Итого")
    },
    "below numbers": [*NUMBERED, ("mean", 0.8)],
    "subtotals": [*subtotals(PASSES, "Subtotal"), ("Grand total", 0.8)],
    "subtotals by name": subtotals(FINE, "Part {} average"),
    "subtotals above": subtotals(FINE, "Mean", above=True),
    "below a case named sum": [*PASSES[:2], ("sum", 0), *PASSES[3:], ("Average", 0.8)],
}
DATA = {
    "a failed total": [*PERFECT, ("total", 0)],
    "a total that the mean rounds to": [*PASSES, ("total", 1)],
    "a failed average": [("average", 0), *PASSES],
    "a total among fractions": [*FINE[:9], ("total", 0.05), *FINE[9:]],
    "ratings": [(("poor", "average", "good")[i % 3], x) for i, (_, x) in enumerate(PASSES)],
    "ratings of perfect scores": [(("good", "average", "average")[i % 3], 1) for i in range(40)],
    "ratings that are the scores": [
        (("poor", "average", "good")[k], k / 2) for k in np.random.default_rng(0).integers(0, 3, 60)
    ],
    "one metric of several": [
        (("accuracy", "f1", "recall", "precision")[i % 4], x) for i, (_, x) in enumerate(FINE)
    ],
    "a metric's name": [("accuracy", x) for _, x in FINE],
    "statistics as classes": [
        (("min", "max", "max", "mean")[i % 4], x) for i, (_, x) in enumerate(FINE)
    ],
    "ids like percentiles": [(f"p{i + 11}", x) for i, (_, x) in enumerate(PASSES)],
    "tests of functions": [*PASSES[:9], ("test_sum", 1), ("mean_of_none", 0), *PASSES[9:]],
    "lost ids": [("" if i % 9 == 3 else name, x) for i, (name, x) in enumerate(FINE)],
    "a minimum in the middle": [*PASSES[:9], ("min", 0), *PASSES[9:]],
    "partial credit": [*PASSES, ("q40", 0.5)],
}
UNCLEAR = {
    "a minimum": [*PASSES, ("min", 0)],
    "a total that passed": [*PERFECT, ("total", 1)],
    "a stale average": [*PASSES, ("Average", 0.65)],
    "a weighted average": [*FINE, ("Average", 0.6)],
    "a lone median": [*FINE, ("Median", 0.55)],
    "a stale block": [*FINE, ("Mean", 0.11), ("Std", 0.05)],
    "an unknown statistic": [*FINE, ("Mean", MEAN), ("IQR", 0.5)],
    "a family below a mean": [*FINE, ("Mean", MEAN), *((f"ci {p}", 0.4) for p in (90, 95, 99))],
    "more below a mean": [*NAMED, ("Mean", 0.8), ("Passed", 32), ("Failed", 8)],
    "means of other groups": [*PASSES, ("Mean", 0.7), ("Mean", 0.9), ("Mean", 0.65)],
}


@pytest.fixture(params=["csv", "streamed csv"])
def rows_of(request, write, monkeypatch):
    """Write rows in a format, and give the labels that are read and the notes."""
    monkeypatch.setattr(limits, "CHUNK_BYTES", 150)
    monkeypatch.setattr(limits, "CHUNK_CELLS", 48)
    monkeypatch.setattr(limits, "CHUNKS_PER_PARTITION", 1)
    kind = request.param.split()[-1].replace("xlsx", "excel").replace("jsonl", "ndjson")

    def read(rows, **options):
        columns = {"case": [a or None for a, _ in rows], "score": [float(b) for _, b in rows]}
        if kind == "csv":
            columns["score"] = [str(b) for _, b in rows]
        getattr(pl.DataFrame(columns), f"write_{kind}")(content := io.BytesIO())
        path, options = write(content.getvalue()), ReadOptions(**options)
        if "streamed" in request.param:
            parts = [pickle.loads(pickle.dumps(p)) for p in open_partitions([path], options)]
            tables = [table for part in parts for table in part.tables(["score"])]
        else:
            tables = [read_table(path, options)]
        scores = [score for table in tables for score in table.numbers("score")]
        return scores, {note.code: note for table in tables for note in table.remarks}

    return read


@pytest.mark.parametrize("name", SUMMARISED)
def test_summaries_are_skipped_with_a_note(rows_of, name):
    scores, notes = rows_of(SUMMARISED[name])
    assert scores in [[x for _, x in rows] for rows in (PASSES, PERFECT, FINE)]
    assert "summaries" in notes


@pytest.mark.parametrize("rows_of", ["parquet", "streamed parquet", "xlsx", "jsonl"], indirect=True)
def test_every_format_is_sifted(rows_of):
    for name in ("average", "describe", "subtotals"):
        assert len(rows_of(SUMMARISED[name])[0]) == 40
    assert len(rows_of(DATA["a failed total"])[0]) == 41


@pytest.mark.parametrize("name", DATA)
def test_real_rows_count(rows_of, name):
    scores, _ = rows_of(DATA[name])
    assert scores == [x for _, x in DATA[name]]


@pytest.mark.parametrize("name", UNCLEAR)
def test_what_could_be_either_is_refused(rows_of, name):
    with pytest.raises(InputError, match=r"--skip-summaries.*--keep-summaries"):
        rows_of(UNCLEAR[name])
    assert len(rows_of(UNCLEAR[name], skip_summaries=True)[0]) == 40
    assert len(rows_of(UNCLEAR[name], skip_summaries=False)[0]) == len(UNCLEAR[name])


def test_every_column_must_agree(read):
    rows = "".join(f"{i},7,{name},{x},{i % 7 / 4}\n" for i, (name, x) in enumerate(FINE))
    head = ",seed,case,score,seconds\n" + rows
    assert len(read(head + f"40,7,mean,{MEAN},0.719\n")) == 40
    with pytest.raises(InputError, match="line 42"):
        read(head + f"40,7,mean,{MEAN},0.25\n")


@pytest.mark.parametrize("usual", ["all", ""])
def test_what_fills_a_column_hides_no_summary_and_is_none(read, usual):
    rows = "split,case,score,ms\n" + "".join(
        f"{usual},{name},{x},{name[1:]}0\n" for name, x in PASSES
    )
    assert len(read(rows)) == len(read(f"{rows}{usual},Average,0.8,\n")) == 40


@pytest.mark.parametrize("footer", ["Pass rate,,80%", "Total,32", ",Average,0.8"])
def test_a_summary_of_words(read, footer):
    rows = "".join(f"{name},é,{'pass' if x else 'fail'}\n" for name, x in PASSES)
    assert read(f"case,kind,result\n{rows}{footer}\n").numbers("result").mean() == 0.8


@pytest.mark.parametrize("label", ["", "q40,", ","])
def test_a_row_without_the_label_of_a_summary_counts(read, label):
    rows = [f"{name}," * bool(label) + str(x) for name, x in PASSES]
    text = "\n".join(["case," * bool(label) + "score", *rows, f"{label}0.5", f"{label}0.4"])
    assert len(read(text)) == 42


def test_a_rare_class_among_words_counts(read):
    assert len(read("truth,guess\n" + "good,poor\n" * 9 + "average,good\n")) == 10


def test_repeated_headers(write, tiny_chunks):
    table = "case,truth,guess\n" + "".join(f"{i},cat,dog\n" for i in range(20))
    path = write(table + "\ufeff" + table + table)
    chunks = [table for part in open_partitions([path]) for table in part.tables(["guess"])]
    assert len(read_table(path)) == sum(map(len, chunks)) == 60
    with pytest.raises(InputError, match=r"line 22.*another order"):
        read_table(write(table + table.replace("truth,guess", "guess,truth")))
