"""Dot products between chosen pairs of rows."""

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.blocks import uneven_blocks
from graphdecant._ops.tensors import csr_from_parts, gather, tensor


class NodePairs:
    """Pairs of nodes on a device. A run of pairs with one first node reads its row once."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, device: torch.device) -> None:
        self.rows, self.columns = rows, columns
        self.first, self.second = tensor(rows, device), tensor(columns, device)
        is_head = torch.ones(len(rows) + 1, dtype=torch.bool, device=device)
        is_head[1:-1] = self.first.diff() != 0
        self._runs = is_head.nonzero()[:, 0]
        self._heads = self.first.index_select(0, self._runs[:-1])

    def __len__(self) -> int:
        return len(self.rows)

    def ends(self, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return values.index_select(0, self.first), values.index_select(0, self.second)

    def sides(self, table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The row of each run's first node, and of each pair's second."""
        return gather(table, self._heads), gather(table, self.second)

    def dots(self, firsts: torch.Tensor, seconds: torch.Tensor) -> torch.Tensor:
        """The dot product of each pair, for rows laid out as `sides` gives them."""
        every = torch.arange(len(self), device=seconds.device)
        return sampled_dots(self._runs, every, firsts, seconds)


def sampled_dots(
    indptr: torch.Tensor, indices: torch.Tensor, left: torch.Tensor, right: torch.Tensor
) -> torch.Tensor:
    """left[i] · right[j] for each entry (i, j) of a CSR pattern."""
    zeros = left.new_zeros(len(indices))
    if not len(indices) or not left.shape[1]:
        return zeros
    pattern = csr_from_parts(indptr, indices, zeros, (len(left), len(right)))
    return torch.sparse.sampled_addmm(pattern, left, right.T, beta=0).values()


def sparse_pair_dots(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[rows[k]] · matrix[columns[k]] for each k, at the cost of both rows' entries."""
    indptr, out = matrix.indptr, np.empty(len(rows), np.float32)

    def fill(block: slice) -> None:
        both = matrix[rows[block]].multiply(matrix[columns[block]])
        # One column: a vector of ones as long as a row could be as long as the graph.
        summed = (both.data, np.zeros_like(both.indices), both.indptr)
        out[block] = sp.csr_array(summed, shape=(both.shape[0], 1)) @ np.ones(1, np.float32)

    lengths = indptr[rows + 1] - indptr[rows] + indptr[columns + 1] - indptr[columns]
    thread_map(fill, list(uneven_blocks(lengths)))
    return out
