"""Streaming gives what reading whole gives."""

import gzip
import hashlib
import io
import pickle
import random
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from pacbayes import InputError
from pacbayes._read import ReadOptions, open_partitions, read_table

pytestmark = pytest.mark.usefixtures("tiny_chunks")

# Each text as it is written, and its label.
TEXTS = {
    "a": "a",
    "1.0": "1",
    "é": "é",
    "": None,
    '"x@y"': "x@y",
    '"two\nlines"': "two\nlines",
    '"p\n\n1@2@3\n"': "p\n\n1@2@3",
    '"say ""hi"""': 'say "hi"',
    '5"': '5"',
    '"a"b': '"a"b',
}


def messy(seed):
    """A file's bytes, with the losses, labels and lines that it holds."""
    rng = random.Random(seed)
    separator = rng.choice(",;\t ")
    texts = rng.sample([text for text in TEXTS if text or separator != " "], 4)
    content = rng.choice(["", "A title\n\n"]) + "id@text@loss\n"
    losses, labels, lines = [], [], []
    for number in range(60):
        content += rng.choice([""] * 8 + ["\n", "@@\n"])
        text, loss = rng.choice(texts), rng.choice([0, 1, 0.5, 1.125, np.nan])
        losses.append(loss)
        labels.append(TEXTS[text] and TEXTS[text].replace("@", separator))
        lines.append(f"line {content.count(chr(10)) + 1}")
        content += f"{number}@{text}@{str(loss).replace('.', ',' if separator == ';' else '.')}\n"
    total = f"Total@1@{np.nansum(losses)}\n".replace(".", "," if separator == ";" else ".")
    content += rng.choice(["", "\n" * 300, total, "@@\n" * 60, total + "\n" * 300])
    content = content.replace("@", separator).replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    data = content.encode(rng.choice(["utf-8", "utf-8-sig"]))
    return gzip.compress(data) if rng.random() < 0.2 else data, losses, labels, lines


def stream(paths, columns=None):
    partitions = [pickle.loads(pickle.dumps(part)) for part in open_partitions(paths)]
    return [table for partition in partitions for table in partition.tables(columns)]


@pytest.mark.parametrize("seed", range(40))
def test_messy_text(write, seed):
    content, losses, labels, lines = messy(seed)
    path = write(content)
    whole, chunks = read_table(path), stream([path], ["loss", "TEXT"])
    assert len(chunks) > 2
    for tables in ([whole], chunks):
        assert_array_equal(np.concatenate([table.numbers("loss") for table in tables]), losses)
        assert [label for table in tables for label in table.labels("text")] == labels
        assert [table.where(row) for table in tables for row in range(len(table))] == lines
    assert {note for table in chunks for note in table.notes} == set(whole.notes)
    assert sum(partition.size for partition in open_partitions([path])) == len(content)


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_text_in_another_encoding(write, encoding):
    path = write(("A title\r\n\r\nid,loss\r\n" + "é,0.5\r\n" * 300).encode(encoding))
    (partition,) = open_partitions([path], ReadOptions(encoding=encoding))
    chunks = list(partition.tables())
    assert len(chunks) > 2
    assert [label for table in chunks for label in table.labels("id")] == ["é"] * 300


def test_gaps_in_one_column_survive_any_cut(write):
    values = np.random.default_rng(0).choice([0, 1, np.nan], 1500, p=[0.2, 0.2, 0.6])
    values[500:800], values[-1] = np.nan, 1
    path = write("loss\n" + "".join("\n" if np.isnan(v) else f"{v}\n" for v in values) + "\n" * 500)
    assert len(open_partitions([path])) > 3
    assert_array_equal(np.concatenate([table.numbers("1") for table in stream([path])]), values)


def test_the_decimal_mark_is_decided_once(write):
    path = write("id;loss\n1;0,5\n" + "2;1.250\n" * 200)
    assert {value for table in stream([path]) for value in table.numbers("loss")} == {0.5, 1250}


def test_parquet(tmp_path):
    path = tmp_path / "a[1].parquet"
    pl.DataFrame({"id": range(100), "loss": np.arange(100) / 100}).write_parquet(path)
    partitions, chunks = open_partitions([str(path)]), stream([str(path)], ["loss"])
    assert len(partitions) > 1
    assert sum(partition.size for partition in partitions) == path.stat().st_size
    assert max(map(len, chunks)) <= 14
    assert_array_equal(np.concatenate([t.numbers("loss") for t in chunks]), np.arange(100) / 100)
    assert chunks[-1].where(len(chunks[-1]) - 1) == "row 100"


@pytest.mark.parametrize("rows", [3, 500])
def test_standard_input_is_read_once(monkeypatch, rows):
    content = b"loss\n" + b"0.5\n" * rows
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    chunks = stream(["-"])
    assert sum(map(len, chunks)) == rows
    assert {table.sha256 for table in chunks} == {hashlib.sha256(content).hexdigest()}


def test_patterns_are_sorted_and_columns_go_by_name(write, tmp_path):
    write("loss,id\n0.2,b\n", "2.csv")
    write("id;Loss\na;0,1\n", "1.csv")
    chunks = stream([str(tmp_path / "*.csv")], ["loss"])
    assert [table.numbers("loss")[0] for table in chunks] == [0.1, 0.2]
    with pytest.raises(InputError, match="by name"):
        stream([str(tmp_path / "*.csv")], ["2"])
    write("id,other\nc,1\n", "3.csv")
    with pytest.raises(InputError, match=r"3\.csv has no column 'loss'"):
        stream([str(tmp_path / "*.csv")], ["loss"])


def test_no_file_counts_twice_or_goes_missing(write, tmp_path):
    path = write("loss\n1\n", "a.csv")
    (tmp_path / "link").symlink_to(path)
    for other in (path, str(tmp_path / "*.csv"), str(tmp_path / "link")):
        with pytest.raises(InputError, match="twice"):
            open_partitions([path, other])
    with pytest.raises(InputError, match="No file matches"):
        open_partitions([path, str(tmp_path / "*.tsv")])
    with pytest.raises(InputError, match="no rows"):
        stream([path, write("loss\n", "b.csv")])


def test_a_file_that_changes_is_refused(write):
    path = write("loss\n" + "1\n" * 500)
    partitions = open_partitions([path])
    Path(path).write_text("loss\n1\n")
    with pytest.raises(InputError, match="changed"):
        list(partitions[-1].tables())
