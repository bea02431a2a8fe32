import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._ops.hops import path_means
from graphdecant._ops.sparse import as_matrix
from graphdecant._ops.tensors import CPU
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic.relational import bibliography_graph, flow_graph
from graphdecant.teachers.path_features import Layout, PathFeatures, hops_of
from graphdecant.teachers.paths import choose_paths

PATHS = ((), (0,), (1, 0), (-1, 1, 1, 0))


def literal_means(graph, path):
    values, matrices = graph.x, [*graph.relations.values(), graph.adjacency]
    for relation in reversed(path):
        matrix = matrices[relation].toarray()
        values = matrix / matrix.sum(1, keepdims=True).clip(1e-9) @ values
    return values


def test_path_means_are_products_of_row_means():
    graph = flow_graph(60, 2, 3)
    found = path_means(hops_of(graph, CPU), PATHS, torch.tensor(graph.x))
    for path, means in zip(PATHS, found, strict=True):
        np.testing.assert_allclose(means, literal_means(graph, path), atol=1e-5)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_the_design_is_scaled_means_beside_log_degrees(form):
    graph, nodes = flow_graph(60, 2, 3), np.arange(0, 60, 7)
    layout = Layout(PATHS, (1.0, 2.0, 3.0, 4.0), (1,))
    blocks = [literal_means(graph, p) * s for p, s in zip(PATHS, layout.scales, strict=True)]
    degrees = list(graph.relations.values())[1].sum(1)
    literal = torch.tensor(np.c_[np.hstack(blocks), np.log1p(degrees)][nodes], dtype=torch.float32)
    features = PathFeatures(hops_of(graph, CPU), layout, as_matrix(form(graph.x)))
    design, weight = features.rows(nodes), torch.linspace(-1, 1, 26).view(13, 2)
    torch.testing.assert_close(design @ weight, literal @ weight)
    torch.testing.assert_close(design.T @ literal, literal.T @ literal)
    torch.testing.assert_close(features.times(nodes, weight), literal @ weight)


def test_a_useful_path_of_four_hops_is_found():
    task = Task.build(bibliography_graph(1000))
    relations = list(task.graph.relations)
    kinds = [[relations[r].source for r in path] for path in choose_paths(task)]
    assert ["paper", "venue", "paper", "author"] in kinds
    assert not any("term" in path[:-1] for path in kinds)
