import numpy as np
import pytest
import scipy.sparse as sp
from numba import njit
from scipy.sparse.csgraph import shortest_path

from graphdecant import Graph
from graphdecant._ops.jit import compiled
from graphdecant._ops.walks import CandidatePairs, within_hops
from graphdecant.synthetic import community_graph


def as_sets(pairs):
    return [set(part.tolist()) for part in np.split(pairs.columns, pairs.starts[1:-1])]


@pytest.mark.parametrize("hops", [2, 3, 4])
def test_an_unbounded_walk_finds_exactly_the_nodes_in_range(hops):
    graph = community_graph(80, 110, 4, 3, seed=hops)
    distance = shortest_path(graph.adjacency, unweighted=True)
    pairs = within_hops(graph.adjacency, graph.x, hops, reach=10**6)
    expected = (distance >= 2) & (distance <= hops)
    assert as_sets(pairs) == [set(np.flatnonzero(row)) for row in expected]
    assert len(pairs.columns) == expected.sum()


def test_loops_compile_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])

    def double(value):
        return 2 * value

    with pytest.raises(RuntimeError, match="no locator"):
        njit(cache=True)(double)
    assert compiled()(double)(4) == 8


def test_a_hub_neither_floods_the_walk_nor_hides_the_quiet_path():
    leaves = np.arange(1, 3000)
    edges = np.c_[[0 * leaves, leaves], [[1, 3000], [3000, 3001]]]
    graph = Graph(edges, np.random.default_rng(0).random((3002, 2)))
    pairs = within_hops(graph.adjacency, graph.x, 3, reach=20)
    assert np.diff(pairs.starts).max() <= 20
    assert 3001 in as_sets(pairs)[1]


def test_a_cut_walk_does_not_depend_on_row_order(small_graph):
    order = np.random.default_rng(0).permutation(small_graph.num_nodes)
    before, after = (
        as_sets(within_hops(graph.adjacency, graph.x, 3, reach=15))
        for graph in (small_graph, small_graph.subgraph(order))
    )
    assert [set(order[list(found)]) for found in after] == [before[node] for node in order]


@pytest.mark.parametrize("block_values", [40, 1 << 20])
def test_dots_and_best_match_the_dense_product(block_values, monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", block_values)
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((40, 37)) * (rng.random((40, 37)) < 0.6)).astype(np.float32)
    chosen = rng.random((40, 40)) < 0.1
    pairs, products = CandidatePairs.of(sp.csr_array(chosen)), x @ x.T
    for form in (x, sp.csr_array(x)):
        np.testing.assert_allclose(pairs.dots(form), products[chosen], atol=1e-4)
    rows, columns, scores = pairs.best(products[chosen], 3)
    np.testing.assert_array_equal(scores, products[rows, columns])
    for node in range(40):
        expected = np.sort(products[node, chosen[node]])[::-1][:3]
        np.testing.assert_array_equal(scores[rows == node], expected)
