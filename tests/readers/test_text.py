"""Delimited text as people save and type it."""

import gzip

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pacbayes import InputError
from pacbayes._read import ReadOptions, read_table

NAN = float("nan")
LOSS = [0.25, 1.5, 0.125]
CLEAN = "id,loss\né1,0.25\nq2,1.5\nq3,0.125\n"
SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,loss\né1,"0,25"\nq2,"1,5"\nq3,"0,125"\n',
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": "id    loss\n é1   0.25 \n q2   1.5\n q3   0.125",
    "aligned decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "spaces in names": "id   loss   the rest\né1   0.25   a\nq2   1.5    b\nq3   0.125  c\n",
    "savetxt": "# " + CLEAN.replace(",", " "),
    "row names": '"id" "loss"\n"1" "é1" 0.25\n"2" "q2" 1.5\n"3" "q3" 0.125\n',
    "windows": CLEAN.replace("\n", "\r\n"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed ends": "id,loss\r\né1,0.25\nq2,1.5\rq3,0.125",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "title": "Results of the run\n\n" + CLEAN,
    "padded title": "Results,\n,\n" + CLEAN,
    "title with a comma": "Results, final\n\n" + CLEAN,
    "details": "Rows:,3\nModel:,small\n" + CLEAN,
    "comments": "# exported: today, at noon\n" + CLEAN.replace("q2", "# half way\nq2") + "# end\n",
    "fence": "```csv\n" + CLEAN + "```\n",
    "markdown": "| id | loss |\n|---|---:|\n| é1 | 0.25 |\n| q2 | 1.5 |\n| q3 | 0.125 |\n",
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": CLEAN.replace("loss\n", "loss\n,[kg]\n"),
    "empty rows": CLEAN.replace("q2", '\n,\n  \n"",""\nq2') + ",\n\n",
    "empty columns": ",id,,loss,\n,é1,,0.25,\n,q2,,1.5,\n,q3,,0.125,\n",
    "trailing separators": "id,loss\né1,0.25,\nq2,1.5,\nq3,0.125\n",
    "totals": CLEAN + "Total,1.875\n\nMade by the nightly job\n",
    "stray spaces": ' ID , Loss \n "é1" , 0.25 \nq2,\t1.5\nq3, 0.125\n',
    "percent": "id,loss\né1,25%\nq2,150 %\nq3,12.5%\n",
    "stray quotes": 'id,loss,size\né1,0.25,5" disk\nq2,1.5,"big" one\nq3,0.125,6"\n',
    "quoted line ends": 'id,loss,text\né1,0.25,"a\n\n1,2,""b"""\nq2,1.5,\nq3,0.125,c\n',
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_reads_like_the_clean_file(read, content):
    table = read(content)
    assert table.numbers("loss").tolist() == LOSS
    assert table.labels("id").tolist() == ["é1", "q2", "q3"]


@pytest.mark.parametrize(
    "name",
    ["title", "comments", "units", "empty rows", "empty columns", "totals", "percent"],
)
def test_what_is_skipped_or_interpreted_is_noted(read, name):
    table, clean = read(SAME[name]), read(CLEAN)
    table.numbers("loss")
    assert table.notes
    assert not clean.notes


@pytest.mark.parametrize(
    ("content", "values", "header"),
    [
        ("loss\n1\n\n0\n\n\n", [1, NAN, 0], True),
        ("loss\n\n1\n  \n0", [NAN, 1, NAN, 0], True),
        ('loss\n1\n""\n', [1, NAN], True),
        ('""\n1\n0\n', [NAN, 1, 0], False),
        ("loss,\n1,\n,\n0,\n", [1, NAN, 0], True),
        ("NA\n1\n?\n0\n#N/A\n", [NAN, 1, NAN, 0, NAN], False),
        ("0\n1\n0\n", [0, 1, 0], False),
        ("0.5", [0.5], False),
        ("true\nFALSE\n", [1, 0], False),
        ("test loss\n0,5\n0,25\n", [0.5, 0.25], True),
        ("0,5\n1\n0,25\n", [0.5, 1, 0.25], False),
        ("0,05\n0,25\n", [0.05, 0.25], False),
        ("test loss\n12 %\n7 %\n", [0.12, 0.07], True),
        ("Results of the run\nloss\n1\n0\n", [1, 0], True),
        ("Results\n\nloss\n1\n0\n", [1, 0], True),
        ("# loss\n1\n0\n", [1, 0], True),
    ],
)
def test_one_column(read, content, values, header):
    table = read(content)
    assert (len(table.names), table.has_header) == (1, header)
    assert_array_equal(table.numbers("1"), values)


@pytest.mark.parametrize(
    ("content", "header", "rows"),
    [
        ("0,1\n1,1\n0,0\n", False, 3),
        ("0,1\n0.5,0.25\n0.1,0.3\n", True, 2),
        (",0\n0,1\n1,0\n", True, 2),
        ("q1,NA\nq2,0.5\nq3,1\n", False, 3),
        ("q1,,\nq2,0.5,1\nq3,1,1\n", False, 3),
        ("id,a,b\nq1,,\nq2,0.5,1\nq3,1,1\n", True, 3),
        ("id,2023,2024\n1,0.5,0.1\n2,0.25,0.2\n", True, 2),
        ("#,loss\n1,0.5\n2,0.25\n", True, 2),
        ("cat,dog\ndog,dog\ncat,cat\n", False, 3),
        ("truth,guess\ndog,dog\ncat,cat\n", True, 2),
        ("Yearly report,,\n,,\n1,2,0.5\n2,3,0.1\n", False, 2),
        ("rating,loss\ngood,0.5\npoor,1\naverage,0\n", True, 3),
        ("kind,loss\ntotal,0.5\npart,1\ntotal,0\n", True, 3),
        ("id,loss\n1,0.5\n2,1\nmean,0.75\n", True, 2),
        ("colour,loss\n#fff,0.5\n#000,\n#abc,\n", True, 3),
    ],
)
def test_finds_the_rows_of_data(read, content, header, rows):
    table = read(content)
    assert (table.has_header, len(table)) == (header, rows)


@pytest.mark.parametrize(
    ("content", "flag", "options", "first"),
    [
        ("0,5\n0,25\n0,75\n", "--decimal", {"decimal": ","}, 0.5),
        ("0,5\n0,25\n0,75\n", "--separator", {"separator": ","}, 0),
        ("a;b\n1.234;1\n2.500;2\n", "--decimal", {"decimal": ","}, 1234),
        ("a\tb\n1,234\t1\n2,500\t2\n", "--decimal", {"decimal": ","}, 1.234),
        ("a\tb\n1,234\t1\n2,500\t2\n", "--decimal", {"decimal": "."}, 1234),
        ("0\n" + "0.5\n" * 20, "--header", {"header": True}, 0.5),
        ("0,1,2\n5,1,1\n3,2,0\n", "--no-header", {"header": False}, 0),
        ("1,failed,0.5\n2,0.1,0.2\n3,0.3,0.1\n", "--no-header", {"header": False}, 1),
        ("about 0.25\n0.5\n0.1\n", "--header", {"header": True}, 0.5),
        ("a,b\nc,d\n7,1\n8,2\n", "not a number", {"skip_rows": 1}, 7),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(read, content, flag, options, first):
    with pytest.raises(InputError, match=flag):
        read(content).numbers("1")
    assert read(content, **options).numbers("1")[0] == first


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("id,loss\n", "no rows"),
        ("q1,timeout\nq2,0.5\nq3,1\n", "--no-header"),
        ("id,loss\nq1,timeout\nq2,1\nq3,0\n", "line 2.*'timeout'"),
        ("loss\n1\n0\nerror\n1\n0\n1\n", "line 4.*'error'"),
        ("loss\n1\n0\n\nthe run was stopped\n", "line 5"),
        ('id,loss\n"a\nb",1\n\nc,oops\nd,1\n', "line 5.*'oops'"),
        ("id,loss,n\n1,0.5,2\n2,3\n3,0.5,2\n", "line 3.*2 fields"),
        ("id,loss\n1,0.5\n2,0,5\n3,1\n", "line 3.*3 fields"),
        ("id,loss\n1,0.5\n2,0.5\n3", "line 4.*1 field "),
        ("id,loss\n1,0,5\n2,0,25\n", "header has 2 fields"),
        ('id,loss\n1,0.5\n2,1\n"3,1\n4,1\n', "line 4.*never closed"),
        ("id,loss,loss\n1,2,3\n", "columns 2 and 3"),
        ("id,losses\n1,2\n", "Did you mean 'losses'"),
        ("1,2.5\n3,4.5\n", "no header"),
        (bytes(range(256)) * 8, "not text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "unfinished gzip"),
        (b"\x80\x04\x95", "pickle"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content).numbers("loss")


def test_a_type_may_change_late(read):
    table = read("a;b;c\n" + "1;;1\n" * 5000 + "0,5;2.5;x\n")
    assert (table.numbers("a")[-1], table.numbers("b")[-1]) == (0.5, 2.5)
    assert table.typed("c")[-1] == "x"
    assert "1 of 5,001 rows" in table.notes[-1]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-be", "utf-32", "gb18030"])
@pytest.mark.parametrize("text", [CLEAN, '{"id": "é1", "loss": 0.25}\n{"id": "q2", "loss": 1.5}'])
def test_another_encoding_must_be_named(read, text, encoding, pack):
    content = pack(text.replace("\n", "\r\n").encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        read(content)
    table = read(content, encoding=encoding)
    assert (table.labels("id")[0], table.numbers("loss")[1]) == ("é1", 1.5)


def test_another_encoding_is_noticed_late_in_a_file(read):
    with pytest.raises(InputError, match="--encoding"):
        read(("id,loss\n" + "a,1\n" * 200_000 + "é,0\n").encode("latin-1"))


@pytest.mark.parametrize("keep_empty_rows", [False, True])
def test_rows_of_empty_cells_at_the_end_pass_without_remark(read, keep_empty_rows):
    table = read(CLEAN + ",\n" * 30, keep_empty_rows=keep_empty_rows)
    assert (len(table), table.notes, table.signs) == (3, (), ())


def test_prose_of_several_lines_is_one_value(read):
    rows = "".join(f'q{i},"Dear {i}, how are you\nI, for one\n\nam well",1\n' for i in range(25))
    assert len(read("case,text,score\n" + rows)) == 25


def test_notes_quote_no_cell(read):
    table = read("Report on Ann\n\n" + CLEAN + "Total,1.875\n\nWritten for Ann Lee\n")
    assert {note.code for note in table.notes} == {"titles", "summaries", "footer"}
    assert not any("Ann" in note or "Total" in note for note in table.notes)


def test_two_stray_quotes_do_not_swallow_rows(read):
    text = 'case,prompt,score\nq1,text,1\nq2,"text,0\nq3,text,0\nq4,a disk of 5",1\nq5,text,1\n'
    with pytest.raises(InputError, match=r"line 3.*--multiline"):
        read(text)
    assert len(read(text, multiline=True)) == 3


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "hex"}, {"skip_rows": -1}, {"sheet": 1}],
)
def test_bad_options(options):
    with pytest.raises(InputError):
        ReadOptions(**options)


PIECES = ["0", "1.5", ",", ";", " ", "\t", '"', "\n", "\n", "\r", "a", "#", "NA", "Total", "é", "["]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_read_or_refused(read, text):
    try:
        table = read(text)
        assert all(len(table.typed(name)) == len(table) for name in table.names)
    except InputError:
        pass


@pytest.mark.parametrize(
    ("name", "rows", "columns", "header"),
    [
        ("uci/Concrete_Data.csv", 1030, 9, True),
        ("uci/Concrete_Data.xls", 1030, 9, True),
        ("uci/parkinsons_updrs.data", 5875, 22, True),
        ("uci/winequality-red.csv", 1599, 12, True),
        ("uci/winequality-white.csv", 4898, 12, True),
        ("more/Folds5x2_pp.csv", 9568, 5, True),
        ("more/abalone.data", 4177, 9, False),
        ("more/adult.data", 32561, 15, False),
        ("more/agaricus-lepiota.data", 8124, 23, False),
        ("more/letter-recognition.data", 20000, 17, False),
        ("more/spambase.data", 4601, 58, False),
    ],
)
def test_public_data_loads_as_it_is(data_dir, name, rows, columns, header):
    table = read_table(str(data_dir / name))
    assert (len(table), len(table.names), table.has_header) == (rows, columns, header)
    assert not np.equal(table.labels(str(columns)), None).any()
