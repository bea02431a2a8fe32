"""Many eigenpairs of a large Â at once, by Chebyshev-filtered subspace iteration.

Lanczos adds one vector at a time and reads all the others for each. Here the work is products of
Â with a block of vectors, and a few factorisations, all on the task's device.
"""

import math

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import tensor
from graphdecant.progress import track

RESIDUAL = 1e-3
"""The largest ‖Âu − λu‖ that ends the iteration."""
MAX_ROUNDS = 30
MAX_DEGREE = 48
MAX_GROWTH = 1e4
"""The most that a filter favours one direction over another, so that float32 keeps both."""
COLUMNS = 64


def largest_eigenpairs(
    matrix: sp.csr_array, count: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest, in descending order, of a symmetric matrix of norm at most 1."""
    size = matrix.shape[0]
    if not count:
        return np.zeros(0, np.float32), np.zeros((size, 0), np.float32)
    width = min(count + max(count // 4, 16), size)
    basis = tensor(np.random.default_rng(0).standard_normal((size, width), np.float32), device)
    adj_norm, cutoff = SparseMatrix(matrix, device), 0.0
    for _ in track(range(MAX_ROUNDS), "Finding eigenvectors"):
        _chebyshev_filter(matrix, basis, cutoff)
        basis = torch.linalg.qr(basis).Q.contiguous()
        values, rotation = torch.linalg.eigh(basis.T @ (adj_norm @ basis))
        values, basis = values.flip(0), basis @ rotation.flip(1)
        wanted = basis[:, :count]
        residuals = (adj_norm @ wanted).addcmul_(wanted, values[:count], value=-1)
        if residuals.square_().sum(0).max() <= RESIDUAL**2:
            break
        cutoff = max(values[-1].item(), -0.5)
    return values[:count].cpu().numpy(), wanted.cpu().numpy()


def _chebyshev_filter(matrix: sp.csr_array, basis: torch.Tensor, cutoff: float) -> None:
    """Apply, in place, the Chebyshev polynomial that is small on [−1, cut] and grows above."""
    radius, centre = (cutoff + 1) / 2, (cutoff - 1) / 2
    growth_per_degree = math.acosh(max((1 - centre) / radius, 1 + 1e-6))
    degree = min(int(math.acosh(MAX_GROWTH) / growth_per_degree), MAX_DEGREE)
    shifted = matrix - centre * sp.eye_array(matrix.shape[0], dtype=np.float32)
    twice = SparseMatrix(sp.csr_array(shifted * (2 / radius)), basis.device)
    for columns in basis.split(COLUMNS, 1):
        before = columns.contiguous()
        now = (twice @ before).div_(2)
        for _ in range(degree - 1):
            before, now = now, (twice @ now).sub_(before)
        columns.copy_(now)
