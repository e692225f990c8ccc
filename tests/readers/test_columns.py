"""Names, numbers, labels and dates."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from pacbayes import InputError


@pytest.fixture
def column(read):
    def table(*cells, **options):
        rows = "".join(f"{number}\t{cell}\n" for number, cell in enumerate(cells))
        return read("id\tx\n" + rows, header=True, separator="tab", **options)

    return table


def test_a_name_comes_before_a_number(read):
    table = read("a,A,  Mean  Loss ,1,\n1,2,3,4,5\n", header=True)
    wanted = ["A", "mean loss", "1", "2", "5"]
    assert [table.resolve(name) for name in wanted] == ["A", "Mean  Loss", "1", "A", "column 5"]
    for name, message in [(" a", "columns 1 and 2"), ("6", "from 1 to 5"), ("0", "no column")]:
        with pytest.raises(InputError, match=message):
            table.resolve(name)


def test_repeated_names_go_by_number(read):
    table = read("x,x\n1,2\n")
    assert table.numbers(table.resolve("2")).tolist() == [2]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e-3", "+2", ".5", "5.", "-inf"], [0.001, 2, 0.5, 5, -np.inf]),
        (["1,234.5", "1,234", "1 234", "1'234.5"], [1234.5, 1234, 1234, 1234.5]),
        (["1.234,5", "1.234", "0,5", "1,5e-1"], [1234.5, 1234, 0.5, 0.15]),
        (["\N{MINUS SIGN}1", "(2.5)", "3-", "\N{FULLWIDTH DIGIT FOUR}"], [-1, -2.5, -3, 4]),
        (["$5", "-$5.5", "5 €", "True", "false"], [5, -5.5, 5, 1, 0]),
        (["0.7%", "57%", "8.2 %"], [0.007, 0.57, 0.082]),
        (["", "?", "na", "None", "-", "#DIV/0!", "NaN", " 1 "], [np.nan] * 7 + [1]),
    ],
)
def test_numbers(column, cells, values):
    assert_array_equal(column(*cells).numbers("x"), values)


@pytest.mark.parametrize("cell", ["1.2.3", "1 2", "10²", "1_0", "0x1", "5-3", "(-1)", "%", "1e"])
def test_near_numbers_are_refused(column, cell):
    with pytest.raises(InputError, match="line 3"):
        column("1", cell).numbers("x")


def test_floats_survive_to_the_last_digit(column):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=300) * 10.0 ** rng.integers(-20, 20, 300)).tolist()
    assert column(*map(repr, values)).numbers("x").tolist() == values
    assert column(*(repr(v).replace(".", ",") for v in values)).numbers("x").tolist() == values


LABELS = {
    "1": ["1", "1.0", " 1", "+1", "1.000", "1.000000e+00"],
    "0": ["0", "-0", "0.0", "-0.0"],
    "0.5": ["0.5", ".50", "5e-1"],
    "007": ["007"],
    "9007199254740993": ["9007199254740993", "9007199254740993.0"],
    "9007199254740992": ["9007199254740992"],
    "12e345": ["12e345"],
    "true": ["True", "TRUE"],
    "é": ["é", "e\N{COMBINING ACUTE ACCENT}"],
    "none": ["none"],
    "-": ["-"],
    None: ["", "?", "NA"],
}


def test_labels_are_canonical_value_by_value(column):
    pairs = [(cell, label) for label, cells in LABELS.items() for cell in cells]
    cells, labels = zip(*pairs, strict=True)
    assert tuple(column(*cells).labels("x")) == labels
    assert tuple(column(*cells * 5).labels("x")) == labels * 5
    assert tuple(column(cell).labels("x")[0] for cell in cells) == labels


def test_coded_labels(column):
    table = column("cat", "Cat", "", "True", "1.0", " cat")
    assert table.coded("x").tolist() == ["cat", "Cat", None, "true", "1", "cat"]
    classes = table.coded("x", classes=True)
    assert classes.tolist() == ["cat", "Cat", None, "1", "1", "cat"]
    assert sorted(classes.names) == ["1", "Cat", "cat"]
    assert column("", "").coded("x").gaps.all()
    with pytest.raises(InputError, match="one number"):
        column("1.1", "1.10").coded("x", classes=True)


def test_typed(column):
    assert column("1", "?").typed("x").to_list() == [1.0, None]
    assert column("a", "?", "2.0").typed("x").to_list() == ["a", None, "2"]
    assert column("", "").typed("x").dtype == pl.Float64
    with pytest.raises(InputError, match="--decimal"):
        column("1,234", "2").typed("x")


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31", "2024/01/31", "31.01.2024", "1/31/2024", "31 Jan 2024", "January 31, 2024",
     "2024-01-31T00:00:00Z", "2024-01-31 01:00:00+01:00", "2024-01-31 00:00"],
)  # fmt: skip
def test_dates(column, cell):
    assert column(cell, "").typed("x").to_list() == [datetime(2024, 1, 31), None]


def test_the_order_of_day_and_month_is_not_guessed(column):
    with pytest.raises(InputError, match="--day-first"):
        column("01/02/2024").typed("x")
    assert column("01/02/2024", day_first=True).typed("x")[0] == datetime(2024, 2, 1)
    assert column("01/02/2024", day_first=False).typed("x")[0] == datetime(2024, 1, 2)


def test_a_name_that_looks_like_a_pattern(read):
    table = read("^a.*$,*\n1,2%\n3,4%\n")
    assert (table.numbers("^a.*$").tolist(), table.numbers("*").tolist()) == ([1, 3], [0.02, 0.04])


def test_a_row_of_units_may_hold_a_currency(read):
    assert read("name,price,loss\n,$,-\na,2,0.5\nb,3,0.25\n").numbers("price").tolist() == [2, 3]


@pytest.mark.parametrize("pair", ["yes no", "PASS Fail", "Y N", "T F", "P F", "True false", "✓ ✗"])
def test_answers_are_one_and_zero(column, pair):
    table = column(*pair.split(), "", "1")
    assert table.is_binary("x")
    assert_array_equal(table.numbers("x"), [1, 0, np.nan, 1])


def test_answers_are_noted_and_stay_categories_as_features(column):
    table = column("yes", "no")
    assert table.typed("x").to_list() == ["yes", "no"]
    assert table.numbers("x", is_loss=True).tolist() == [1, 0]
    assert [note.code for note in table.notes] == ["yes-no"]


@pytest.mark.parametrize("cells", ["P N", "M F", "0.5 fail", "yes no maybe"])
def test_other_words_are_no_answers(column, cells):
    assert not column(*cells.split()).is_binary("x")
    with pytest.raises(InputError, match="not a number"):
        column(*cells.split()).numbers("x")


def test_numbers_are_not_binary_by_definition(column):
    assert not column("0", "1").is_binary("x")


def test_a_pass_is_no_loss(column):
    with pytest.raises(InputError, match="--score-column"):
        column("pass", "fail").numbers("x", is_loss=True)


def test_only_the_float32_rounding_of_a_limit_moves(column):
    tenth, fifth = float(np.float32(0.1)), float(np.float32(0.2))
    table = column(tenth, -tenth, fifth, 0.1000001)
    assert table.numbers("x", 0.1, -0.1).tolist() == [0.1, -0.1, fifth, 0.1000001]
    assert table.numbers("x", 1, 0.1)[0] == table.numbers("x", 0.1)[0] == tenth


def test_taken_rows_keep_their_lines(column):
    table = column("1", "2", "oops")
    assert table.take([True, False, False]).numbers("x").tolist() == [1]
    assert not len(table.take([]))
    with pytest.raises(InputError, match="line 4"):
        table.take([False, True, True]).take([1]).numbers("x")
