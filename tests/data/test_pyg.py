import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from graphdecant import Graph
from graphdecant._ops.tensors import dense
from graphdecant.data.graph import MASKS


@pytest.mark.parametrize("self_loops", [False, True])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_round_trip_changes_nothing(small_graph, sparse, self_loops):
    weights = np.random.default_rng(0).uniform(0.1, 2, small_graph.num_edges)
    graph = small_graph.replace(edge_weight=weights).derive(self_loops=self_loops)
    data = graph.to_pyg(sparse=sparse)
    assert data.validate()
    assert data.is_undirected()
    assert data.num_edges == 2 * graph.num_edges + self_loops * graph.num_nodes
    back = Graph.from_pyg(data)
    assert (sp.issparse(back.x), back.self_loops) == (sparse, self_loops)
    for field in ("x", "y", "edge_index", "edge_weight", *MASKS):
        np.testing.assert_array_equal(dense(getattr(back, field)), getattr(graph, field))


def test_writing_to_the_data_leaves_the_graph_alone():
    graph = Graph([[0], [1]], np.ones((2, 1)), [1, 1])
    for _, value in graph.to_pyg():
        value.zero_()
    assert graph.x.all() and graph.y.all() and graph.train_mask.all()
    assert (graph.edge_index.tolist(), graph.edge_weight.tolist()) == ([[0], [1]], [1])


def test_masks_with_several_splits_and_a_sparse_adjacency():
    adjacency = torch.diag(torch.ones(2), 1).to_sparse()
    data = Data(torch.eye(3), y=torch.arange(3), adj_t=adjacency, val_mask=torch.eye(3, 2).bool())
    graph = Graph.from_pyg(data, split=1)
    assert graph.val_mask.tolist() == [False, True, False]
    assert graph.edge_index.tolist() == [[0, 1], [1, 2]]
