import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pacbayes import InputError
from pacbayes._learn.inputs import check_groups
from pacbayes._learn.splits import generator, shuffle_rows


@given(st.lists(st.integers(0, 6), min_size=1, max_size=40), st.integers(0, 99), st.data())
def test_any_cut_keeps_groups_whole_and_every_row(names, seed, data):
    names = np.array(names)
    shuffle = shuffle_rows(len(names), check_groups(names, names), generator(seed))
    cut = data.draw(st.integers(0, len(shuffle)))
    before, after = shuffle.rows(0, cut), shuffle.rows(cut)
    assert len(shuffle) == len(set(names))
    assert sorted([*before, *after]) == list(range(len(names)))
    assert not set(names[before]) & set(names[after])
    means = shuffle.means(names[after].astype(float), cut)
    assert sorted(means) == sorted(set(names[after]))


def test_every_order_of_groups_is_equally_likely_whatever_their_sizes():
    groups = np.repeat([0, 1, 2], [1, 5, 30])
    first = [groups[shuffle_rows(36, groups, generator(seed)).order[0]] for seed in range(900)]
    assert np.abs(np.bincount(first) - 300).max() < 50


def test_a_cut_leaves_units_on_both_sides():
    shuffle = shuffle_rows(5, None, generator(0))
    assert [shuffle.cut(0.01), shuffle.cut(0.6), shuffle.cut(0.99), shuffle.cut(0.99, keep=2)] == [
        1,
        3,
        4,
        3,
    ]
    with pytest.raises(InputError, match="Too few rows"):
        shuffle.cut(0.5, keep=5)


def test_the_shuffle_is_not_the_one_that_a_user_gets_from_the_same_seed():
    ours = shuffle_rows(50, None, generator(0)).order
    assert np.array_equal(ours, shuffle_rows(50, None, generator(0)).order)
    assert not np.array_equal(ours, np.random.default_rng(0).permutation(50))


@pytest.mark.parametrize("seed", [-1, "seed", 1.5])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(InputError, match="random_state"):
        generator(seed)
