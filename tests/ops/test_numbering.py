import numpy as np
import pytest
import torch

from graphdecant._ops.adjacency import edge_list, entry_rows, to_undirected
from graphdecant._ops.numbering import EdgeIndexer
from graphdecant._ops.pairs import NodePairs
from graphdecant._ops.tensors import CPU


@pytest.mark.parametrize("block", [70, 700, 1 << 20])
@pytest.mark.parametrize(("nodes", "edges"), [(1, 0), (50, 0), (50, 1), (300, 60), (40, 900)])
def test_numbers_follow_the_edge_list(nodes, edges, block, monkeypatch):
    monkeypatch.setattr("graphdecant._ops.blocks.BLOCK_VALUES", block)
    rng = np.random.default_rng(edges)
    sources, targets = rng.integers(nodes, size=(2, edges))
    sources[::3] = nodes // 2  # a hub
    weights = rng.integers(4, size=edges).astype(np.float32)
    expected = np.zeros((nodes, nodes), np.float32)
    np.maximum.at(expected, (sources, targets), weights * (sources != targets))
    adjacency = to_undirected(sources, targets, weights, nodes)
    np.testing.assert_array_equal(adjacency.toarray(), np.maximum(expected, expected.T))
    assert adjacency.has_canonical_format
    assert adjacency.data.all()

    numbering, (rows, columns, given) = EdgeIndexer(adjacency), edge_list(adjacency)
    for some in (*numbering.blocks(), slice(0, 0), np.arange(0, len(rows), 3)):
        first, second, places = numbering.ends(some)
        found = [first, second, adjacency.data[places]]
        np.testing.assert_array_equal(found, [rows[some], columns[some], given[some]])
    numbers = numbering.of_entries()
    ends = np.sort([entry_rows(adjacency), adjacency.indices], axis=0)
    np.testing.assert_array_equal(ends, [rows[numbers], columns[numbers]])


@pytest.mark.parametrize("count", [0, 1, 400])
@pytest.mark.parametrize("in_order", [False, True])
def test_node_pairs_match_the_dense_product(count, in_order):
    rng = np.random.default_rng(0)
    left, right = torch.tensor(rng.normal(size=(2, 9, 5)), dtype=torch.float32)
    rows, columns = rng.integers(9, size=(2, count))
    rows = np.sort(rows) if in_order else rows
    pairs = NodePairs(rows, columns, CPU)
    found = pairs.dots(pairs.sides(left)[0], pairs.sides(right)[1])
    torch.testing.assert_close(found, (left @ right.T)[rows, columns])
