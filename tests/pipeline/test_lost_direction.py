"""A result that reads the direction is never handed an undirected list in silence."""

import numpy as np
import pytest

import graphdecant as gd
from graphdecant.synthetic.relational import flow_graph
from tests.relational import assert_same_edges


@pytest.fixture(scope="module")
def flow():
    return flow_graph(80, 6, 2)


@pytest.fixture(scope="module")
def result(flow):
    return gd.condense(flow, 8, denoiser=None)


@pytest.mark.parametrize("timed", [False, True])
def test_pyg_data_keeps_an_assumed_direction_for_transform(flow, result, timed):
    weights = np.random.default_rng(0).uniform(1, 2, flow.num_edges)
    times = weights if timed else None
    graph = gd.Graph(flow.edge_index, flow.x, edge_weight=weights, directed=None, edge_time=times)
    data = graph.to_pyg()
    assert data.is_undirected()
    assert_same_edges(gd.read(result.transform(data)), result.transform(graph))


def test_edges_that_are_all_listed_both_ways_are_refused(flow, result):
    with pytest.raises(gd.InputError, match="each 'to' edge is listed both ways"):
        result.transform(flow.undirected().to_pyg())
    assert result.transform(flow.undirected().to_pyg(), allow_shift=True).num_relations == 2
