import numpy as np
import pytest

from graphdecant.preprocessing.edge_weights import relative_weights


@pytest.mark.parametrize("spread", [0, 1e-4, 1, 5])
def test_weights_are_divided_by_their_median(small_graph, spread):
    weights = 7 * np.random.default_rng(0).lognormal(0, spread, small_graph.num_edges)
    graph = small_graph.replace(edge_weight=weights)
    median = np.sort(graph.edge_weight)[graph.num_edges // 2]
    np.testing.assert_array_equal(relative_weights(graph).edge_weight, graph.edge_weight / median)


def test_an_unweighted_graph_is_not_copied(small_graph):
    assert relative_weights(small_graph) is small_graph
