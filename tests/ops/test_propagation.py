import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._ops import propagation as smoothing
from graphdecant._ops.propagation import NO_HOPS, PAGERANK, TWO_HOPS, PropagatedFeatures
from graphdecant._ops.sparse import as_matrix, gcn_adjacency


@pytest.mark.parametrize("hops", [NO_HOPS, TWO_HOPS, PAGERANK])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize("large_from", [100, 1000])
def test_rows_and_their_transpose_match_matrix_powers(
    small_graph, hops, form, large_from, monkeypatch
):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", 50)
    monkeypatch.setattr(smoothing, "LARGE_GRAPH", large_from)
    monkeypatch.setattr(smoothing, "FAN_OUT", (400, 400))
    step, nodes = gcn_adjacency(small_graph.adjacency), np.array([7, 3, 399, 100])
    powers = (np.linalg.matrix_power(step.matrix.toarray(), k) for k in range(len(hops)))
    expected = (sum(c * power for c, power in zip(hops, powers, strict=True)) @ small_graph.x)[
        nodes
    ]
    features = PropagatedFeatures(step, hops, as_matrix(form(small_graph.x)))
    design, everywhere = features.rows(nodes), features.map(torch.eye(16), lambda _, rows: rows)
    np.testing.assert_allclose(everywhere[nodes], expected, atol=1e-5)
    np.testing.assert_allclose(features.times(nodes, torch.eye(16)), expected, atol=1e-5)
    assert tuple(design.shape) == expected.shape
    np.testing.assert_allclose(design @ torch.eye(16), expected, atol=1e-5)
    np.testing.assert_allclose(design.T @ torch.eye(4), expected.T, atol=1e-5)
