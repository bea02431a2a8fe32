import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from graphdecant._ops import sorting
from graphdecant._ops.sorting import count_where, sort, take


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 80)
        yield


def check_sort(values, descending):
    expected = np.argsort(-values if descending else values, kind="stable")
    ordered, order = sort(values, descending=descending)
    np.testing.assert_array_equal(order, expected)
    np.testing.assert_array_equal(ordered, values[expected], strict=True)


@given(arrays(st.sampled_from([np.float32, np.float64]), st.integers(0, 120)), st.booleans())
def test_any_floats_sort_as_numpy_sorts_them(values, descending):
    check_sort(values, descending)


@pytest.mark.parametrize("descending", [False, True])
def test_close_doubles_signed_zeros_and_many_runs(descending):
    close = 1 + np.random.default_rng(0).integers(2**34, size=6000) * 2.0**-52
    check_sort(np.r_[0.0, -0.0, np.nan, -np.nan, 0.0, close, -close, -np.inf, np.inf], descending)


def test_a_flood_of_equal_values_is_never_merged_at_once(monkeypatch):
    sizes, in_order = [], sorting._sorted
    monkeypatch.setattr(sorting, "_sorted", lambda keys: sizes.append(len(keys)) or in_order(keys))
    sort(np.ones(5000))
    assert max(sizes) <= 40


def test_taking_and_counting():
    places = np.random.default_rng(0).integers(3, size=2000)
    names = np.array(["a", "a long one", ""])
    np.testing.assert_array_equal(take(names, places), names[places])
    assert count_where(lambda block: block == 1, places) == (places == 1).sum()
