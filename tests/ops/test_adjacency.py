"""The CSR operations beside dense ones, on generated edge lists and at several block sizes."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from hypothesis import given
from hypothesis import strategies as st

from graphdecant._ops.adjacency import (
    edge_list,
    entry_slice,
    from_upper_triangle,
    induced_subgraph,
    map_values_dropping_zeros,
    normalised,
    take_rows,
    to_undirected,
)
from graphdecant._ops.numbering import EdgeIndexer
from graphdecant._ops.pairs import sparse_pair_dots
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import to_csr

NODES = 12
nodes = st.integers(0, NODES - 1)
# With repeats, loops, zero weights and nodes that have no edge.
edge_lists = st.lists(st.tuples(nodes, nodes, st.sampled_from([0, 0.5, 1, 3])), max_size=60)


@pytest.fixture(autouse=True, scope="module", params=[32, 1 << 20])
def block_values(request):
    with patch("graphdecant._ops.blocks.BLOCK_VALUES", request.param):
        yield


def dense_adjacency(edges, reduce=np.maximum):
    dense = np.zeros((NODES, NODES), np.float32)
    for source, target, weight in edges:
        if source != target:
            dense[source, target] = dense[target, source] = reduce(dense[source, target], weight)
    return dense


def assert_same(matrix, dense):
    np.testing.assert_array_equal(matrix.toarray(), dense, strict=True)
    assert matrix.nnz == np.count_nonzero(dense)
    assert matrix.has_canonical_format


adjacencies = edge_lists.map(dense_adjacency)


@given(edge_lists, st.sampled_from([np.maximum, np.add]))
def test_undirected(edges, reduce):
    *ends, weights = np.array(edges, np.float32).reshape(-1, 3).T
    ends = [end.astype(np.int32) for end in ends]
    assert_same(to_undirected(*ends, weights, NODES, reduce), dense_adjacency(edges, reduce))
    assert_same(to_undirected(*ends, None, NODES), dense_adjacency((s, t, 1) for s, t, _ in edges))


@given(adjacencies)
def test_edge_list_and_mirrored_undo_each_other(dense):
    rows, columns, weights = edge_list(to_csr(dense))
    np.testing.assert_array_equal([rows, columns], np.nonzero(np.triu(dense)))
    assert_same(from_upper_triangle(rows, columns, weights, NODES), dense)
    assert_same(
        from_upper_triangle(rows, columns, weights * (weights > 1), NODES), dense * (dense > 1)
    )


@given(adjacencies, st.lists(nodes, min_size=1, unique=True))
def test_induced_and_take_rows(dense, chosen):
    assert_same(induced_subgraph(to_csr(dense), np.array(chosen)), dense[np.ix_(chosen, chosen)])
    assert_same(take_rows(to_csr(dense), np.array(chosen * 2)), dense[chosen * 2])


@given(adjacencies)
def test_pruned(dense):
    matrix = to_csr(dense)
    found = map_values_dropping_zeros(
        matrix, lambda block: matrix.data[entry_slice(matrix, block)] // 1
    )
    assert_same(found, dense // 1)
    assert_same(matrix, dense)


@given(adjacencies, st.sampled_from([(0.5, 0.5), (1, 0), (0.3, 0.7)]), st.booleans())
def test_normalised(dense, powers, self_loops):
    matrix, looped = to_csr(dense), dense + self_loops * np.eye(NODES)
    left, right = (np.diag(looped.sum(1).clip(1e-9) ** -power) for power in powers)
    found = normalised(matrix, *powers, self_loops=self_loops)
    np.testing.assert_allclose(found.toarray(), left @ looped @ right, rtol=1e-6)
    assert_same(matrix, dense)


@given(adjacencies)
def test_each_entry_knows_its_edge(dense):
    matrix = to_csr(dense)
    edges = np.stack(edge_list(matrix)[:2])[:, EdgeIndexer(matrix).of_entries()]
    np.testing.assert_array_equal(edges, np.sort(np.nonzero(dense), 0))


@given(adjacencies, st.lists(st.tuples(nodes, nodes), min_size=1))
def test_products_of_a_matrix_that_is_not_square(dense, pairs):
    dense, (rows, columns) = dense[:, :7], np.array(pairs).T
    matrix, other = sp.csr_array(dense), torch.arange(21.0).view(7, 3).requires_grad_()
    product = SparseMatrix(matrix) @ other
    np.testing.assert_array_equal(product.detach(), dense @ other.detach().numpy())
    product.sum().backward()
    np.testing.assert_array_equal(other.grad[:, 0], dense.sum(0))
    dots = sparse_pair_dots(matrix, rows, columns)
    np.testing.assert_array_equal(dots, (dense @ dense.T)[rows, columns])


def test_node_numbers_whose_product_overflows_32_bits():
    adjacency = to_undirected(np.int32([99_999, 70_000]), np.int32([99_998, 1]), None, 100_000)
    assert [part.tolist() for part in edge_list(adjacency)[:2]] == [[1, 99_998], [70_000, 99_999]]
