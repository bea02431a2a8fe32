import numpy as np
import pytest

from graphdecant import Graph
from graphdecant.reports.audit.mixing import class_mixing

EDGES = [[0, 1, 2, 3], [1, 2, 3, 4]]


def test_exact_values_on_a_path():
    graph = Graph(EDGES, np.eye(5), ["b", "b", "a", "a", ""], edge_weight=[1, 2, 1, 9])
    table, homophily = class_mixing(graph, graph.edge_sets[0], np.array([1, 0.25, 0.5, 1]))
    assert table.rows() == [("a", "a", 1, 0.5), ("a", "b", 2, 0.5), ("b", "b", 1, 1)]
    assert homophily == pytest.approx(
        {"edges": 3, "steps": 1, "before": 0.5, "after": 0.75, "chance": 0.5}
    )


@pytest.mark.parametrize("y", [None, [0, -1, 1, -1, 0]])
def test_with_no_edge_between_two_labels_there_is_no_homophily(y):
    graph = Graph(EDGES, np.eye(5), y)
    table, homophily = class_mixing(graph, graph.edge_sets[0], np.ones(4))
    assert table.is_empty()
    assert homophily is None


def test_directed_edges_lead_from_the_first_class_to_the_second():
    graph = Graph([[0, 1, 3], [2, 2, 0]], np.eye(4), ["b", "b", "a", "a"], directed=True)
    table, _ = class_mixing(graph, graph.edge_sets[0], np.array([1, 0.5, 0.25]))
    assert table.rows() == [("a", "b", 1, 0.25), ("b", "a", 2, 1.5)]


def test_labelled_nodes_mix_through_a_kind_without_labels():
    """Item 4 joins a, a and b. Item 5 has one user, so it joins none."""
    edges, y = [[0, 1, 2, 3], [4, 4, 4, 5]], ["a", "a", "b", "b", "", ""]
    graph = Graph(edges, np.eye(6), y, node_type=["a user"] * 4 + ["item"] * 2)
    table, homophily = class_mixing(graph, graph.edge_sets[0], np.array([1, 1, 0, 1.0]))
    assert table.rows() == [("a", "a", 0.5, 0.5), ("a", "b", 1, 0)]
    assert (homophily["edges"], homophily["steps"], homophily["after"]) == (3, 2, 1)
