"""pb.read."""

import decimal
from datetime import UTC, date, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pacbayes as pb


def test_columns_get_their_types(write):
    text = (
        "id;long;n;x;ok;day;at;kind\n"
        f"007;{10**20 + 1};1;0,5;True;31.01.2024;2024-01-31 10:00;a\n"
        f"8;{10**20 + 2};;12%;false;01.02.2024;2024-02-01 00:00;NA\n"
    )
    assert pb.read(write(text)).rows() == [
        ("007", str(10**20 + 1), 1, 0.5, True, date(2024, 1, 31), datetime(2024, 1, 31, 10), "a"),
        ("8", str(10**20 + 2), None, 0.12, False, date(2024, 2, 1), datetime(2024, 2, 1), None),
    ]
    assert pb.read(write(text), na_is_label=True)["kind"].to_list() == ["a", "NA"]


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "code": ["1", "NA"],
        "at": pa.array([0, 60], pa.timestamp("s", "+05:30")),
        "wide": pa.array([decimal.Decimal("0.25"), decimal.Decimal(-3)], pa.decimal256(50, 2)),
    }
    pq.write_table(pa.table(columns), tmp_path / "a")
    with pytest.warns(UserWarning, match="'wide'.*38 digits"):
        frame = pb.read(tmp_path / "a")
    assert frame.rows() == [
        ("1", datetime(1970, 1, 1, tzinfo=UTC), None),
        ("NA", datetime(1970, 1, 1, 0, 1, tzinfo=UTC), None),
    ]


def test_files_are_joined_by_name(write, tmp_path):
    write("id,loss\n1,0.5\n", "1.csv")
    write("Loss;id;more\n0,25;007;x\n", "2.csv")
    for source in (tmp_path, str(tmp_path / "*.csv")):
        assert pb.read(source).rows() == [("1", 0.5, None), ("007", 0.25, "x")]


def test_folders_of_a_data_set_are_columns(tmp_path):
    frame = pl.DataFrame({"loss": [0.5, 1.0], "site": ["a b", None]})
    frame.to_pandas().to_parquet(tmp_path / "set", partition_cols=["site"])
    assert pb.read(tmp_path / "set").sort("loss").equals(frame)


def test_dates_in_doubt_stay_text(write):
    with pytest.warns(UserWarning, match="--day-first"):
        assert pb.read(write("a,b\n01/02/2024,1\n01/03/2024,2\n"))["a"].dtype == pl.String


def test_a_word_among_numbers_is_named(write):
    with pytest.warns(UserWarning, match="line 14.*'timeout'"):
        assert pb.read(write("loss\n" + "0.5\n" * 12 + "timeout\n"))["loss"].dtype == pl.String


def test_an_unknown_option_is_refused(write):
    with pytest.raises(pb.InputError, match=r"'sep'.*'separator'"):
        pb.read(write("a\n1\n"), sep=";")
