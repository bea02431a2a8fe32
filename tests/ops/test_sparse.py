import copy

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._ops import blocks
from graphdecant._ops.adjacency import normalised
from graphdecant._ops.sparse import SparseMatrix, as_matrix, gcn_adjacency


def normal(*shape):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))


@pytest.mark.parametrize("density", [0, 0.05, 0.6])
@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_the_product_and_its_gradient_match_dense_ones(density, index_type):
    matrix = sp.random_array((30, 20), density=density, format="csr", rng=0)
    matrix.indices, matrix.indptr = (a.astype(index_type) for a in (matrix.indices, matrix.indptr))
    other = normal(5, 20).T.requires_grad_()
    fast, slow = SparseMatrix(matrix) @ other, torch.tensor(matrix.toarray()).float() @ other
    torch.testing.assert_close(fast, slow)
    torch.testing.assert_close(
        *(torch.autograd.grad(out, other, normal(30, 5)) for out in (fast, slow))
    )


@pytest.mark.parametrize("values", [1, 50, 1000])
def test_the_block_size_changes_nothing(small_graph, values, monkeypatch):
    step, x = gcn_adjacency(small_graph.adjacency), as_matrix(small_graph.x)
    whole = step @ x
    np.testing.assert_allclose(whole, normalised(small_graph.adjacency) @ small_graph.x, atol=1e-5)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", values)
    assert torch.equal(step @ x, whole)


def test_dense_and_sparse_operands_agree(small_graph):
    dense, sparse = as_matrix(small_graph.x), as_matrix(sp.csr_array(small_graph.x))
    torch.testing.assert_close(sparse @ normal(16, 3), dense @ normal(16, 3))
    torch.testing.assert_close(
        sparse.T @ normal(400, 3), dense.T @ normal(400, 3), atol=1e-4, rtol=1e-4
    )


def test_a_copy_shares_its_tensors(small_graph):
    matrix = SparseMatrix(small_graph.adjacency)
    assert copy.copy(matrix).indices is matrix.indices
