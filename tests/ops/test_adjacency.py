import numpy as np
import pytest

from graphdecant._ops.adjacency import edge_list, induced, mirrored, normalised, undirected


@pytest.fixture(params=[(seed, weighted) for seed in range(3) for weighted in (False, True)])
def pair(request):
    """An adjacency with repeats, loops and zero weights in its input, and its slow dense twin."""
    seed, weighted = request.param
    rng = np.random.default_rng(seed)
    sources, targets = rng.integers(0, 12, (2, 60))
    weights = rng.integers(0, 4, 60).astype(np.float32) if weighted else np.ones(60, np.float32)
    slow = np.zeros((14, 14))
    for source, target, weight in zip(sources, targets, weights, strict=True):
        if source != target:
            slow[source, target] = slow[target, source] = max(slow[source, target], weight)
    return undirected(sources, targets, weights if weighted else None, 14), slow


def test_undirected(pair):
    fast, slow = pair
    np.testing.assert_array_equal(fast.toarray(), slow)
    assert fast.nnz == np.count_nonzero(slow)
    assert fast.has_canonical_format
    assert fast.dtype == np.float32


def test_edge_list_and_mirrored_undo_each_other(pair):
    fast, slow = pair
    rows, columns, weights = edge_list(fast)
    np.testing.assert_array_equal([rows, columns], np.nonzero(np.triu(slow)))
    np.testing.assert_array_equal(mirrored(rows, columns, weights, 14).toarray(), slow)
    assert mirrored(rows, columns, weights * (rows > 0), 14).nnz == np.count_nonzero(slow[1:, 1:])


def test_induced(pair):
    fast, slow = pair
    nodes = np.array([9, 2, 13, 0, 5])
    np.testing.assert_array_equal(induced(fast, nodes).toarray(), slow[np.ix_(nodes, nodes)])


def test_normalised(pair):
    fast, slow = pair
    looped = slow + np.eye(14)
    scale = np.diag(looped.sum(1) ** -0.5)
    np.testing.assert_allclose(normalised(fast).toarray(), scale @ looped @ scale, rtol=1e-6)
    np.testing.assert_array_equal(fast.toarray(), slow)


def test_node_numbers_whose_product_overflows_32_bits():
    adjacency = undirected(np.int32([99_999, 70_000]), np.int32([99_998, 1]), None, 100_000)
    assert [part.tolist() for part in edge_list(adjacency)[:2]] == [[1, 99_998], [70_000, 99_999]]
