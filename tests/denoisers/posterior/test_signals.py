import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._ops.overlaps import SLOTS, row_overlaps
from graphdecant._ops.pairs import NodePairs, sparse_pair_dots
from graphdecant._ops.tensors import CPU
from graphdecant.denoisers.posterior.signals import NeighbourhoodSignals, NodeSignals
from graphdecant.denoisers.posterior.trust import fit_task_trust
from graphdecant.preprocessing.task import Task


@pytest.mark.parametrize("edge", [0, 500, 1200])
def test_an_edge_has_the_signals_of_its_pair_in_the_graph_without_it(small_graph, edge):
    task = Task.build(small_graph)
    graph, encoder = task.graph, fit_task_trust(task).model.encoder
    pair = graph.edge_index[:, edge : edge + 1]
    without = graph.replace(edge_index=np.delete(graph.edge_index, edge, 1))

    def signals(graph, joined):
        nodes = NodeSignals(graph, encoder, CPU)
        around = NeighbourhoodSignals(nodes, graph.adjacency * np.float32(0.7))
        pairs = NodePairs(*pair, CPU)
        return around.signals(pairs, torch.tensor([0.7 * joined]), nodes.signals(pairs, joined))

    # The mean degree differs by one edge.
    torch.testing.assert_close(signals(graph, True), signals(without, False), atol=1e-3, rtol=0)


def test_sparse_pair_dots_match_the_dense_product(monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 16)
    rng = np.random.default_rng(0)
    matrix = sp.random_array((30, 20), density=0.1, format="csr", dtype=np.float32, rng=rng)
    rows, columns = rng.integers(30, size=(2, 200))
    expected = (matrix @ matrix.T).toarray()[rows, columns]
    np.testing.assert_allclose(sparse_pair_dots(matrix, rows, columns), expected, atol=1e-6)


def test_compiled_overlaps_match_scipys_where_columns_share_a_mark():
    rng = np.random.default_rng(0)
    part = sp.random_array((30, 20), density=0.2, format="csr", dtype=np.float32, rng=rng)
    columns = part.indices % 4 + part.indices // 4 * np.int32(SLOTS)
    matrix = sp.csr_array((part.data, columns, part.indptr), shape=(30, 5 * SLOTS))
    ends = np.sort(rng.integers(30, size=200)), rng.integers(30, size=200)
    expected = sparse_pair_dots(matrix, *ends)
    np.testing.assert_allclose(row_overlaps(matrix, *ends), expected, atol=1e-6)
