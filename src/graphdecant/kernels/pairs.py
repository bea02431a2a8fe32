"""Dot products between chosen pairs of rows."""

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant.kernels.blocks import row_blocks, uneven_blocks
from graphdecant.kernels.tensors import tensor


def pair_dots(
    left: torch.Tensor, right: torch.Tensor, rows: np.ndarray, columns: np.ndarray
) -> torch.Tensor:
    """left[rows[k]] · right[columns[k]] for each k."""
    first, second = tensor(rows, left.device), tensor(columns, left.device)
    out = left.new_empty(len(rows))
    for block in row_blocks(len(rows), 8 * left.shape[1]):
        products = left.index_select(0, first[block]).mul_(right.index_select(0, second[block]))
        torch.sum(products, 1, out=out[block])
    return out


def sparse_pair_dots(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[rows[k]] · matrix[columns[k]] for each k, at the cost of both rows' entries."""
    lengths = np.diff(matrix.indptr)
    out = np.empty(len(rows), np.float32)
    ones = np.ones(matrix.shape[1], np.float32)
    for block in uneven_blocks(lengths[rows] + lengths[columns]):
        out[block] = matrix[rows[block]].multiply(matrix[columns[block]]) @ ones
    return out
