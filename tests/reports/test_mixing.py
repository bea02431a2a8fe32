import numpy as np
import pytest

from graphdecant import Graph
from graphdecant.reports.audit.mixing import class_mixing

EDGES = [[0, 1, 2, 3], [1, 2, 3, 4]]


def test_exact_values_on_a_path():
    graph = Graph(EDGES, np.eye(5), ["b", "b", "a", "a", ""], edge_weight=[1, 2, 1, 9])
    table, homophily = class_mixing(graph, np.array([1, 0.25, 0.5, 1]))
    assert table.rows() == [("a", "a", 1, 0.5), ("a", "b", 2, 0.5), ("b", "b", 1, 1)]
    assert homophily == pytest.approx({"edges": 3, "before": 0.5, "after": 0.75, "chance": 0.5})


@pytest.mark.parametrize("y", [None, [0, -1, 1, -1, 0]])
def test_with_no_edge_between_two_labels_there_is_no_homophily(y):
    table, homophily = class_mixing(Graph(EDGES, np.eye(5), y), np.ones(4))
    assert table.is_empty()
    assert homophily is None
