"""Rows of features smoothed over a graph, such as Â²X, without filling in sparse features."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.kernels.logistic import Design
from graphdecant.kernels.sparse import Matrix, Sparse
from graphdecant.kernels.tensors import tensor

Filter = tuple[float, ...]
"""The coefficients of I, Â, Â², … in a polynomial of the normalised adjacency."""

NO_HOPS: Filter = (1.0,)
TWO_HOPS: Filter = (0.0, 0.0, 1.0)
PAGERANK: Filter = (*(0.1 * 0.9**hop for hop in range(8)), 0.9**8)


def smooth(step: Sparse, coefficients: Filter, values: torch.Tensor) -> torch.Tensor:
    """Σ_k coefficients[k] · stepᵏ · values, by Horner's rule."""
    total = values if coefficients[-1] == 1 else values * coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = step @ total
        if coefficient:
            total.add_(values, alpha=coefficient)
    return total


class Smoothed:
    """filter(Â) · X. Dense features are smoothed once; sparse ones inside each product."""

    def __init__(self, step: Sparse, coefficients: Filter, x: Matrix) -> None:
        self.step, self.coefficients = step, coefficients
        self.x = smooth(step, coefficients, x) if isinstance(x, torch.Tensor) else x

    @property
    def is_dense(self) -> bool:
        return isinstance(self.x, torch.Tensor)

    def rows(self, nodes: np.ndarray | None = None) -> Design:
        """The design matrix of distinct `nodes`, or of all nodes."""
        if nodes is None:
            return self.x if self.is_dense else self.rows(np.arange(self.x.shape[0]))
        index = tensor(nodes, self.step.device)
        if isinstance(self.x, torch.Tensor):
            return self.x.index_select(0, index)
        if self.coefficients == NO_HOPS:
            return Sparse(self.x.matrix[nodes], self.x.device)
        return _Rows(self.step, self.coefficients, self.x, index)


@dataclass(frozen=True)
class _Rows:
    step: Sparse
    coefficients: Filter
    x: Sparse
    index: torch.Tensor
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.index), self.x.shape[1])[:: -1 if self.transposed else 1]

    @property
    def T(self) -> _Rows:
        return _Rows(self.step, self.coefficients, self.x, self.index, not self.transposed)

    def __matmul__(self, other: torch.Tensor) -> torch.Tensor:
        if not self.transposed:
            return smooth(self.step, self.coefficients, self.x @ other).index_select(0, self.index)
        spread = other.new_zeros(self.x.shape[0], other.shape[1]).index_copy_(0, self.index, other)
        return self.x.T @ smooth(self.step, self.coefficients, spread)
