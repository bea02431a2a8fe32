import numpy as np
import pytest
import torch

from graphdecant._ops import neighbours
from graphdecant._ops.decomposition import l2_normalise, principal_directions
from graphdecant._ops.neighbours import nearest_neighbours


@pytest.fixture
def rows():
    return l2_normalise(torch.randn(1500, 6, generator=torch.Generator().manual_seed(0)))


def all_pairs(rows, k):
    return (rows @ rows.T).fill_diagonal_(-9).topk(k)


def test_a_small_search_is_exact(rows):
    indices, similarities = nearest_neighbours(rows, 4)
    torch.testing.assert_close(similarities, all_pairs(rows, 4).values)
    torch.testing.assert_close((rows[indices] * rows[:, None]).sum(2), similarities)


def test_trees_find_most_neighbours_whatever_the_row_order(rows, monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_ROWS", 100)
    monkeypatch.setattr(neighbours, "LEAF_ROWS", 200)
    indices, _ = nearest_neighbours(rows, 4)
    assert (indices[:, :, None] == all_pairs(rows, 4).indices[:, None]).any(2).float().mean() > 0.9
    assert all(len({node, *found}) == 5 for node, found in enumerate(indices.tolist()))
    assert torch.equal(1499 - nearest_neighbours(rows.flip(0), 4)[0].flip(0), indices)


@pytest.mark.parametrize("repeated", [False, True])
def test_trees_grown_on_a_sample_find_most_neighbours(rows, repeated, monkeypatch):
    for name in ("EXACT_ROWS", "WHOLE_TREE_ROWS", "LEAF_ROWS"):
        monkeypatch.setattr(neighbours, name, 200)
    monkeypatch.setattr(neighbours, "CELL_ROWS", 400)
    rows = rows[torch.arange(1500) % 2] if repeated else rows
    indices, similarities = nearest_neighbours(rows, 4)
    assert (similarities >= all_pairs(rows, 4).values[:, -1:] - 1e-6).float().mean() > 0.85
    assert all(len({node, *found}) == 5 for node, found in enumerate(indices.tolist()))
    torch.testing.assert_close((rows[indices] * rows[:, None]).sum(2), similarities)


def test_principal_directions_match_the_svd():
    x = (np.random.default_rng(0).normal(size=(300, 40)) * 0.7 ** np.arange(40)).astype(np.float32)
    overlap = np.linalg.svd(x)[2][:4] @ principal_directions(x, 4).numpy()
    np.testing.assert_allclose(np.abs(overlap), np.eye(4), atol=1e-2)
