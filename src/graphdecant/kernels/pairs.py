"""Dot products between chosen pairs of rows."""

import numpy as np
import torch

from graphdecant.kernels.blocks import row_blocks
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
