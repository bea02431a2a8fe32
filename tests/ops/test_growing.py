import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._blockwise.workspace import Workspace, using
from graphdecant._ops import buckets
from graphdecant._ops.growing import GrowingMatrix


@pytest.mark.parametrize("allowance", [np.inf, 0])
def test_a_growing_matrix_matches_a_dense_one(tmp_path, allowance):
    rng, dense = np.random.default_rng(0), np.zeros((200, 200), np.float32)
    dense[:5, :5] = rng.random((5, 5)) > 0.5
    with using(Workspace(allowance, tmp_path)):
        matrix = GrowingMatrix(sp.csr_array(dense[:5, :5]))
    for size in range(5, 201, 5):
        matrix.grow(size)
        rows, columns = np.divmod(rng.choice(size * size, 20, replace=False), size)
        assert np.array_equal(matrix.get(rows, columns), dense[rows, columns])
        dense[rows, columns] = rng.random(20)
        matrix.set(rows, columns, dense[rows, columns])
    every = rng.permutation(200)
    assert np.array_equal(matrix[every].toarray(), dense[every])
    assert matrix[every].has_sorted_indices
    np.testing.assert_allclose(matrix.sums(every), dense[every].sum(1), rtol=1e-6)
    assert not list(tmp_path.iterdir())


def _unit_rows(count, distinct):
    rng = np.random.default_rng(0)
    rows = torch.tensor(rng.standard_normal((distinct, 6), np.float32))
    return torch.nn.functional.normalize(rows)[np.arange(count) % distinct]


def test_buckets_find_most_true_neighbours_in_any_order(monkeypatch):
    rows = _unit_rows(2000, 2000)
    exact = buckets.unpacked(buckets.bucket_neighbours(rows, 4))[0]
    truth = (rows @ rows.T).fill_diagonal_(-1).topk(4).indices.numpy()
    assert np.mean(exact == truth) > 0.9  # rounding swaps near ties
    monkeypatch.setattr(buckets, "EXACT_ROWS", 100)
    found = buckets.unpacked(buckets.bucket_neighbours(rows, 4))[0]
    assert (found[:, :, None] == truth[:, None]).any(1).mean() > 0.85
    flipped = buckets.unpacked(buckets.bucket_neighbours(rows.flip(0), 4))[0]
    assert np.array_equal(1999 - flipped[::-1], found)


@pytest.mark.parametrize("distinct", [600, 7])
def test_growing_neighbours_match_a_fresh_search(monkeypatch, distinct):
    monkeypatch.setattr(buckets, "EXACT_ROWS", 100)
    monkeypatch.setattr(buckets, "BUCKET_ROWS", 32)
    rows = _unit_rows(600, distinct)
    keys = buckets.bucket_neighbours(rows[:2], 4)
    growing = buckets.GrowingNeighbours(rows[:2], keys)
    for count in (3, 90, 120, 121, 300, 330, 600):
        changed, before = growing.add(rows[:count]), keys
        keys = buckets.bucket_neighbours(rows[:count], 4)
        assert np.array_equal(growing.keys.values, keys)
        assert np.isin(np.flatnonzero((keys[: len(before)] != before).any(1)), changed).all()
