import numpy as np
import pytest

import graphdecant as gd
from graphdecant.data.id_order import leaning_sets
from graphdecant.pipeline.direction import build_task

COUNT = 1000
BY_ID = np.arange(COUNT) * 2 // COUNT


def partly_sorted(share):
    rng = np.random.default_rng(0)
    ends = rng.integers(0, COUNT, (2, 8 * COUNT))
    return np.where(rng.random(8 * COUNT) < share, np.sort(ends, 0), ends)


def task_of(ends, y, **options):
    x = np.random.default_rng(1).normal(size=(COUNT, 1))
    return build_task(gd.Graph(ends, x, y, directed=None, **options))


@pytest.mark.parametrize("ids", [None, [f"n{number}" for number in range(COUNT)]])
def test_a_list_that_is_sorted_in_part_does_not_give_the_order_away(ids):
    assert not task_of(partly_sorted(0.6), BY_ID, node_ids=ids).graph.directed


def test_a_direction_that_tells_more_than_the_ids_is_kept():
    ends, y = partly_sorted(0.6), np.random.default_rng(2).integers(0, 2, COUNT)
    graph = task_of(np.where(y[ends[0]] < y[ends[1]], ends[::-1], ends), y).graph
    assert graph.directed and leaning_sets(graph)


def test_a_direction_between_two_blocks_of_ids_is_kept():
    ends = partly_sorted(0)
    assert task_of(
        np.where(BY_ID[ends[0]] > BY_ID[ends[1]], ends[::-1], ends), BY_ID
    ).graph.directed
