import numpy as np
import pytest

import graphdecant as gd
from graphdecant.data.graph import Graph
from graphdecant.io.decant import dumps, loads

X = np.eye(4)


def entries(graph):
    return {key: sorted(zip(*m.T.nonzero(), strict=True)) for key, m in graph.relations.items()}


def test_a_plain_graph_is_one_relation():
    graph = gd.Graph([[0], [1]], X)
    assert entries(graph) == {("node", "to", "node"): [(0, 1), (1, 0)]}
    assert not graph.is_relational


def test_a_direction_is_two_relations():
    assert entries(gd.Graph([[0, 2], [1, 1]], X, directed=True)) == {
        ("node", "to", "node"): [(0, 1), (2, 1)],
        ("node", "rev_to", "node"): [(1, 0), (1, 2)],
    }


def test_a_type_that_reverses_another_adds_no_relation():
    kinds = ["user", "user", "item", "item"]
    graph = gd.Graph(
        [[0, 2], [2, 0]], X, directed=True, edge_type=["buys", "sold"], node_type=kinds
    )
    assert entries(graph) == {
        ("user", "buys", "item"): [(0, 2)],
        ("item", "sold", "user"): [(2, 0)],
    }
    assert entries(Graph.from_state(loads(dumps("graph", graph.state()))[1])) == entries(graph)
    assert entries(graph.subgraph([2, 0]))["user", "buys", "item"] == [(1, 0)]


def test_too_many_types_are_refused():
    with pytest.raises(gd.InputError, match="limit is 256"):
        gd.Graph(np.tile([[0], [1]], 300), X, edge_type=np.arange(300))
