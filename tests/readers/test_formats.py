"""Workbooks, Parquet, JSON and .npy; the limits; the flags."""

import gzip
import io
import json
import zipfile
from dataclasses import asdict
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_array_equal

from pacbayes import InputError
from pacbayes._read import ReadOptions, limits, open_partitions, read_table

TABLE = [["id", "loss"], ["a", 0.1234567890123456], ["b", 1e-12], ["c", 1]]
LOSS = [row[1] for row in TABLE[1:]]


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def parquet(**columns):
    content = io.BytesIO()
    pl.DataFrame(columns).write_parquet(content)
    return content.getvalue()


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


FORMATS = {
    "xlsx": workbook(data=TABLE),
    "xlsx among other sheets": workbook(empty=[], notes=[["Read me"], ["Made in May"]], data=TABLE),
    "xlsx with a title": workbook(data=[["A title"], [], *([None, *row] for row in TABLE)]),
    "parquet": parquet(loss=pl.Series(LOSS, dtype=pl.Float64)),
    "json lines": "\n".join(json.dumps({"loss": loss}) for loss in LOSS).encode(),
    "json records": json.dumps([{"loss": loss} for loss in LOSS], indent=1).encode(),
    "json columns": json.dumps({"model": "m", "loss": LOSS}).encode("utf-8-sig"),
    "json of pandas": json.dumps({"loss": dict(enumerate(LOSS))}).encode(),
    "npy records": npy(np.array([(loss,) for loss in LOSS], [("loss", ">f8")])),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("content", FORMATS.values(), ids=FORMATS)
def test_the_content_tells_the_format(write, content, pack):
    path = write(pack(content), "data.csv")
    assert read_table(path).numbers("loss").tolist() == LOSS
    (partition,) = open_partitions([path])
    assert [table.numbers("loss").tolist() for table in partition.tables(["loss"])] == [LOSS]


@pytest.mark.parametrize("name", ["xlsx", "parquet", "json records", "npy records"])
def test_a_file_cut_short_is_refused(read, name):
    content = FORMATS[name]
    for size in (12, len(content) // 2, len(content) - 5):
        with pytest.raises(InputError):
            read(content[:size])


def test_sheets(read):
    book = workbook(first=TABLE, Second=[["loss"], [1], [0]])
    with pytest.raises(InputError, match="--sheet"):
        read(book)
    assert len(read(book, sheet="second")) == len(read(book, sheet="2")) == 2
    with pytest.raises(InputError, match="'first', 'Second'"):
        read(book, sheet="third")


def test_cells_of_a_sheet(read):
    day = datetime(2024, 1, 31)
    rows = [[], ["a", "b", "c", "d"], ["0,5", "1.200", day, True], [1.234, 2, day, "x\ny"]]
    table = read(workbook(data=rows))
    assert table.numbers("a").tolist() == [0.5, 1.234]
    assert table.numbers("b").tolist() == [1200, 2]
    assert table.typed("c").to_list() == [day, day]
    assert table.where(1) == "row 4"


def test_an_error_in_the_last_cell_is_a_missing_value(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["loss", 1, None, 0])
        sheet.write_formula("A5", "=1/0", None, "#DIV/0!")
    assert_array_equal(read(content.getvalue()).numbers("loss"), [1, np.nan, 0, np.nan])


def test_types_of_parquet(read):
    table = read(
        parquet(
            id=[2**60 + 1, None],
            single=pl.Series([0.1, 1], dtype=pl.Float32),
            ok=[True, False],
            kind=pl.Series(["a", "b"], dtype=pl.Categorical),
            day=[date(2024, 1, 31), None],
            scores=[{"f1": 0.5}, {"f1": None}],
            many=[[1], [2]],
        )
    )
    assert table.labels("id").tolist() == [str(2**60 + 1), None]
    assert table.labels("single").tolist() == ["0.1", "1"]
    assert (table.precision("single"), table.precision("id")) == (np.float32, np.float64)
    assert table.coded("ok", classes=True).tolist() == ["1", "0"]
    assert table.series("many").to_list() == [[1], [2]]
    assert table.numbers("ok").tolist() == [1, 0]
    assert table.typed("kind").to_list() == ["a", "b"]
    assert table.typed("day").to_list() == [datetime(2024, 1, 31), None]
    assert_array_equal(table.numbers("scores.f1"), [0.5, np.nan])
    for name in ("many", "kind", "day"):
        with pytest.raises(InputError, match=name):
            table.numbers(name)


def test_json_lines(read):
    table = read(
        '{"id": 9007199254740993, "s": {"f1": 1}}\n\n{"id": 2.0}\nnull\n{"s": {"f1": "x"}}'
    )
    assert table.labels("id").tolist() == ["9007199254740993", "2", None, None]
    with pytest.raises(InputError, match=r"line 5.*'x'"):
        table.numbers("s.f1")
    with pytest.raises(InputError, match="line 2"):
        read('{"a": 1}\n[1]\n')


def test_arrays(read):
    assert read(npy(np.arange(6).reshape(3, 2))).numbers("2").tolist() == [1, 3, 5]
    assert read(npy(np.array([0.5], np.float16))).numbers("1").tolist() == [0.5]
    assert read(npy(np.array([0.5], np.float16))).precision("1") is np.float16
    assert read(npy(np.array(["a", "b"]))).labels("1").tolist() == ["a", "b"]
    for array in (np.zeros((2, 2, 2)), np.array([{}]), np.array([1j]), np.zeros(0), np.array(1)):
        with pytest.raises(InputError):
            read(npy(array))


def test_limit_on_columns(read):
    names = [f"c{number}" for number in range(limits.COLUMNS + 1)]
    for content in (
        ",".join(names),
        json.dumps(dict.fromkeys(names, 1)),
        npy(np.ones((1, 20_001))),
    ):
        with pytest.raises(InputError, match="20,000 columns"):
            read(content)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_limit_on_nesting(read, opening, closing):
    depth = 100_000
    with pytest.raises(InputError, match="nested"):
        read('{"loss": 1, "x": ' + opening * depth + "1" + closing * depth + '}\n{"loss": 0}')


@pytest.mark.parametrize(
    "tail", ["x" * 3000 + ",1\n", "\n" * 3000 + "x,1\n", '"x,1\n' + "y,1\n" * 1000]
)
def test_limit_on_line_length(write, monkeypatch, tiny_chunks, tail):
    monkeypatch.setattr(limits, "LINE_BYTES", 2000)
    path = write("id,loss\n" + "a,1\n" * 2000 + tail)
    with pytest.raises(InputError, match=r"line 200[12].*longer"):
        [list(partition.tables()) for partition in open_partitions([path])]


def test_limit_on_unpacked_size(write, monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_BYTES", 100_000)
    zeros = b"0\n" * 1_000_000
    for content in (gzip.compress(zeros), zipped(**{"header.json": zeros, "xl/workbook.xml": ""})):
        with pytest.raises(InputError, match="unpacked"):
            [list(partition.tables()) for partition in open_partitions([write(content)])]
    assert open_partitions([write(zeros)])


def test_limit_on_a_sheet(read):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 1)
    with pytest.raises(InputError, match="cells"):
        read(content.getvalue())


def test_other_files(read, tmp_path):
    with pytest.raises(InputError, match="Unpack it"):
        read(zipped(**{"a.csv": "1\n"}))
    with pytest.raises(InputError, match="folder without tables"):
        read_table(str(tmp_path))
    with pytest.raises(InputError, match="Check the path"):
        read_table(str(tmp_path / "absent.csv"))


def test_options_are_plain_data():
    options = ReadOptions(separator="tab", decimal=",", header=False, skip_rows=2, records="rows")
    assert ReadOptions(**json.loads(json.dumps(asdict(options)))) == options
