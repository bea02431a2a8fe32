"""Sparse × dense products."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import entry_slice, normalised
from graphdecant._ops.blocks import entry_blocks, map_rows, row_blocks
from graphdecant._ops.tensors import CPU, tensor


class SparseMatrix:
    """A constant CSR matrix on a device. `matrix @ dense` is differentiable in `dense`.

    The product runs on `embedding_bag`, whose prefetching kernel beats torch's CSR product.
    """

    def __init__(
        self, matrix: sp.csr_array, device: torch.device = CPU, *, symmetric: bool = False
    ) -> None:
        self.matrix = matrix
        self.shape: tuple[int, int] = matrix.shape
        self.device = device
        self.symmetric = symmetric
        self.indptr = tensor(matrix.indptr, device)
        self.indices = tensor(matrix.indices, device)
        self.values = tensor(matrix.data.astype(np.float32, copy=False), device)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(SparseMatrix, symmetric=self.symmetric), (self.matrix, self.device)

    def __copy__(self) -> SparseMatrix:
        """Shares the tensors, which `__reduce__` would send to the device again."""
        clone = object.__new__(SparseMatrix)
        vars(clone).update(vars(self))
        return clone

    @property
    def T(self) -> SparseMatrix:
        return self if self.symmetric else self._transposed

    @cached_property
    def _transposed(self) -> SparseMatrix:
        return SparseMatrix(self.matrix.T.tocsr(), self.device)

    def __matmul__(self, other: torch.Tensor) -> torch.Tensor:
        if other.requires_grad and torch.is_grad_enabled():
            return _Product.apply(other, self)
        other = other.detach().contiguous()
        return map_rows(
            lambda block: self.matmul_rows(block, other), self.shape[0], other.shape[1], self.device
        )

    def blocks(self, width: int) -> list[slice]:
        """Blocks of rows for a pass that multiplies them by `width` columns."""
        return list(entry_blocks(self.matrix.indptr, 1 + width // 32, width, self.device))

    def matmul_rows(
        self, block: slice, other: torch.Tensor, factors: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Rows `block` of the product. Only the rows of `other` that they name are read.

        `factors` multiply the entries of those rows.
        """
        indptr, indices, values = self.indptr, self.indices, self.values
        if block.stop - block.start < self.shape[0]:
            entries = entry_slice(self.matrix, block)
            indptr = indptr[block.start : block.stop + 1] - entries.start
            indices, values = indices[entries], values[entries]
        values = values if factors is None else values * factors
        return torch.nn.functional.embedding_bag(
            indices, other, indptr, mode="sum", per_sample_weights=values, include_last_offset=True
        )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, other: torch.Tensor, matrix: SparseMatrix) -> torch.Tensor:
        ctx.matrix = matrix
        return matrix @ other

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return ctx.matrix.T @ gradient, None


Matrix = SparseMatrix | torch.Tensor


def as_matrix(x: np.ndarray | sp.csr_array, device: torch.device = CPU) -> Matrix:
    """Dense or sparse features in a form that supports `@`, `.T` and `.shape`."""
    return tensor(x, device) if isinstance(x, np.ndarray) else SparseMatrix(x, device)


def matmul_rows(matrix: Matrix, block: slice, other: torch.Tensor) -> torch.Tensor:
    """`matrix[block] @ other`."""
    return (
        matrix.matmul_rows(block, other)
        if isinstance(matrix, SparseMatrix)
        else matrix[block] @ other
    )


def select_rows(matrix: Matrix, nodes: np.ndarray) -> Matrix:
    """`matrix[nodes]`, in memory."""
    if isinstance(matrix, SparseMatrix):
        return SparseMatrix(matrix.matrix[nodes], matrix.device)
    return matrix.index_select(0, tensor(nodes, matrix.device))


def product_blocks(matrix: Matrix, width: int) -> list[slice]:
    """Blocks of rows for a pass that multiplies them by `width` columns."""
    if isinstance(matrix, SparseMatrix):
        return matrix.blocks(width)
    return list(row_blocks(len(matrix), max(width, matrix.shape[1]), matrix.device))


def product(matrix: Matrix, other: torch.Tensor) -> torch.Tensor:
    """`matrix @ other` as a pass: within the memory budget, read-only and with no gradient."""
    other = other.detach().contiguous()
    blocks = product_blocks(matrix, other.shape[1])
    return map_blocks(lambda block: matmul_rows(matrix, block, other), blocks)


def gcn_adjacency(adjacency: sp.csr_array, device: torch.device = CPU) -> SparseMatrix:
    """Â = D^-½ (A + I) D^-½, ready to multiply."""
    return SparseMatrix(normalised(adjacency), device, symmetric=True)
