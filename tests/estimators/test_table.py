"""Raw tables become finite numbers, by rules learned from training rows alone."""

from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from pacbayes._learn.table.encoder import TableEncoder


def encode(train, new=None, y=None):
    """The features of one column: of its training values, or of new ones."""
    table = pl.DataFrame({"x": train})
    encoder = TableEncoder().fit(table, np.arange(len(train)) if y is None else y)
    return encoder.transform(table if new is None else pl.DataFrame({"x": new}))


def test_complete_numbers_pass_unchanged_and_constants_are_left_out():
    table = pl.DataFrame({"a": [1.5, 2.5, 9], "b": [7, 7, 7], "c": ["k"] * 3, "d": [3, 1, 2]})
    table = table.with_columns(empty=None)
    features = TableEncoder().fit_transform(table, [0, 1, 2])
    assert features.tolist() == [[1.5, 3], [2.5, 1], [9, 2]]


def test_a_table_of_constants_still_gives_a_feature():
    assert encode([4, 4, 4], [5]).tolist() == [[0]]


def test_gaps_take_the_training_median_and_are_flagged():
    new = [None, float("nan"), float("inf"), 100.0]
    assert encode([1.0, None, 2.0, 9.0], new).tolist() == [[2, 1], [2, 1], [2, 1], [100, 0]]
    assert encode([1.0, 2.0, 9.0], new).tolist() == [[2], [2], [2], [100]]


def test_a_stray_word_does_not_turn_numbers_into_categories():
    assert encode([*map(str, range(21)), "unknown"], ["3.5", "?"]).tolist() == [[3.5, 0], [10, 1]]


def test_categories_with_gaps_and_unseen_levels():
    train = ["b", "a", "b", "b", "a", None, None, "once"]
    features = encode(train, [" b ", None, "a", "once", "never"])
    assert features.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_an_identifier_gives_no_feature():
    assert not encode([f"row-{i}" for i in range(100)]).any()


@pytest.mark.parametrize("classify", [False, True])
def test_many_levels_stay_narrow_and_keep_their_signal(classify):
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=6000)
    y = rng.integers(2, size=300)[codes]
    table = pl.DataFrame({"town": [f"town {code}" for code in codes]})
    encoder = TableEncoder(classify)
    features = encoder.fit_transform(table[:5000], y[:5000])
    assert features.shape[1] == 17
    model = LinearRegression().fit(features, y[:5000])
    assert model.score(encoder.transform(table[5000:]), y[5000:]) > 0.95


def test_a_training_row_does_not_see_its_own_target_in_a_level_mean():
    y = np.random.default_rng(0).normal(size=3000)
    table = pl.DataFrame({"pair": [f"p{i // 2}" for i in range(3000)]})
    assert abs(np.corrcoef(TableEncoder().fit_transform(table, y)[:, -1], y)[0, 1]) < 0.1


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%d %b %Y"])
def test_dates_as_text_match_real_dates(layout):
    days = [date(2024, 1, 1) + timedelta(3 * i) for i in range(41)]
    expected = [[3 * i - 60, day.month, day.isoweekday()] for i, day in enumerate(days)]
    assert encode(days).tolist() == expected
    assert encode([day.strftime(layout) for day in days]).tolist() == expected


def test_times_keep_their_hour_in_any_spelling():
    train = [datetime(2024, 3, 1, hour, tzinfo=UTC) for hour in (0, 6, 12)]
    new = ["2024-03-01 18:00", "2024-03-01T20:00:00+02:00", "2024-03-01T18:00:00Z", "soon"]
    assert encode(train, new).tolist() == [[0.5, 18]] * 3 + [[0, 0]]


@pytest.mark.parametrize(
    "values", [[True, False], [time(1), time(2)], [timedelta(1), timedelta(2)], [1e300, -1e300]]
)
def test_other_types_become_distinct_float32_numbers(values):
    features = encode(values).astype(np.float32)
    assert np.isfinite(features).all()
    assert features[0, 0] != features[1, 0]


COLUMNS = st.one_of(
    st.lists(st.none() | kind, min_size=1, max_size=20)
    for kind in (st.floats(), st.text(max_size=4), st.dates(), st.booleans(), st.integers(-9, 9))
)


@settings(max_examples=60)
@given(COLUMNS, COLUMNS)
def test_any_column_gives_finite_features_that_ignore_the_other_rows(train, new):
    features = encode(train, new)
    assert features.shape == (len(new), encode(train).shape[1])
    assert np.isfinite(features).all()
    assert np.array_equal(encode(train, pl.Series(new)[-1:]), features[-1:])


def test_notation_comes_from_the_training_cells_and_settles_only_unclear_ones():
    new = ["1,234", "1.234", "2,5", "2.5", "$3", "4%", "-"]
    assert encode(["0,5", "1", "7"], new)[:, 0].tolist() == [1.234, 1234, 2.5, 2.5, 3, 0.04, 1]
    assert encode(["0.5", "1", "7"], new)[:2, 0].tolist() == [1234, 1.234]
    for train, month in ((["13/01/2024", "14/03/2024"], 2), (["01/13/2024", "03/14/2024"], 1)):
        months = encode(train, ["01/02/2024", "25/12/2024", "12/25/2024"])[:, 1]
        assert months.tolist() == [month, 12, 12]


def test_words_for_a_gap_do_not_count_against_a_column_of_numbers():
    assert encode(["-"] * 30 + ["1", "3"], ["2.5", "pos", "-"]).tolist() == [
        [2.5, 0],
        [2, 1],
        [2, 1],
    ]


SPELLINGS = "|-|?|1,234|1.234|2,5|$5|5%|007|7|pos|True|01/02/2024|13/02/2024|2/13/2024|é|e\u0301"
CELLS = st.lists(st.sampled_from([None, *SPELLINGS.split("|")]), min_size=1, max_size=6)


@settings(max_examples=25)
@given(CELLS, CELLS)
def test_a_cell_means_the_same_whatever_the_other_cells_are(train, new):
    encoder = TableEncoder().fit(pl.DataFrame({"x": train[:3] * 2}), np.arange(2 * len(train[:3])))
    table = pl.DataFrame({"x": new}, schema={"x": pl.String})
    alone = [encoder.transform(table[row]) for row in range(len(new))]
    assert np.array_equal(encoder.transform(table), np.vstack(alone))
