import numpy as np
import pytest
import scipy.sparse as sp
import torch

from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import CPU
from graphdecant.models.layers import ReceptiveField, Reweighted, dropout
from graphdecant.models.matrices import looped
from graphdecant.models.trainer import MIN_CHECKS, check_epochs


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.99])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    dropped = dropout(torch.ones(1001, 301), rate, np.random.default_rng(0))
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.006)
    assert dropped.mean().item() == pytest.approx(1, abs=0.05)


def test_a_reweighted_matrix_and_its_transpose_have_the_new_values():
    matrix = sp.random_array((9, 7), density=0.3, format="csr", rng=0)
    changed = Reweighted(SparseMatrix(matrix)).of(torch.tensor(matrix.data**2, dtype=torch.float32))
    np.testing.assert_allclose(changed @ torch.eye(7), matrix.toarray() ** 2, rtol=1e-6)
    np.testing.assert_allclose(changed.T @ torch.eye(9), matrix.toarray().T ** 2, rtol=1e-6)


def test_hops_read_only_the_receptive_field():
    path = sp.csr_array(sp.diags_array([np.ones(99)] * 2, offsets=[-1, 1]))
    assert ReceptiveField(looped(path), np.array([0, 50]), 2, CPU).sources.tolist() == [
        0,
        1,
        2,
        *range(48, 53),
    ]


def test_cheap_validation_runs_every_epoch_and_costly_validation_seldom():
    assert check_epochs(200, 5.0) == set(range(1, 201))
    seldom = check_epochs(200, 1e-4)
    assert len(seldom) == MIN_CHECKS
    assert {1, 200} <= seldom
