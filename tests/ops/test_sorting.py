import numpy as np
import pytest

from graphdecant._ops import sorting as ordering
from graphdecant._ops.sorting import count_where, sort, take


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 800)


@pytest.mark.parametrize("count", [0, 1, 100, 101, 3001])
@pytest.mark.parametrize("distinct", [1, 7, 10**6])
@pytest.mark.parametrize(("descending", "above"), [(False, None), (True, None), (True, 2.0)])
def test_sorting_in_runs_is_a_stable_sort(count, distinct, descending, above):
    values = (np.random.default_rng(count).integers(distinct, size=count) - 1).astype(np.float32)
    expected = np.argsort(-values if descending else values, kind="stable")
    if above is not None:
        expected = expected[values[expected] > above]
    ordered, order = sort(values, descending=descending, above=above)
    np.testing.assert_array_equal(order, expected)
    np.testing.assert_array_equal(ordered, values[expected])


def test_a_flood_of_equal_values_is_never_merged_at_once(monkeypatch):
    sizes, stable_order = [], ordering._stable_order
    monkeypatch.setattr(
        ordering, "_stable_order", lambda keys: sizes.append(len(keys)) or stable_order(keys)
    )
    sort(np.ones(5000))
    assert max(sizes) <= 200


def test_taking_and_counting():
    places = np.random.default_rng(0).integers(3, size=2000)
    names = np.array(["a", "a long one", ""])
    np.testing.assert_array_equal(take(names, places), names[places])
    assert count_where(lambda block: block == 1, places) == (places == 1).sum()
