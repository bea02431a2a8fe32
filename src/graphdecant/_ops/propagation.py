"""Rows of features smoothed over a graph, such as Â²X, without filling in sparse features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.workspace import IN_MEMORY, using
from graphdecant._ops.blocks import map_rows
from graphdecant._ops.logistic import Design
from graphdecant._ops.sampling import thinned_rows
from graphdecant._ops.sparse import Matrix, SparseMatrix, product, product_blocks, select_rows
from graphdecant._ops.tensors import tensor

Filter = tuple[float, ...]
"""The coefficients of I, Â, Â², … in a polynomial of the normalised adjacency."""

NO_HOPS: Filter = (1.0,)
TWO_HOPS: Filter = (0.0, 0.0, 1.0)
PAGERANK: Filter = (*(0.1 * 0.9**hop for hop in range(8)), 0.9**8)

LARGE_GRAPH = 250_000
"""Beyond this many nodes, the rows that are asked for are a small part of all."""
FAN_OUT = (12, 6)
"""Mean neighbours read at each hop, for sparse features on a large graph."""


def smooth(step: SparseMatrix, coefficients: Filter, values: torch.Tensor) -> torch.Tensor:
    """Σ_k coefficients[k] · stepᵏ · values, by Horner's rule, in one pass a hop."""
    values = values.contiguous()
    blocks, highest, total = step.blocks(values.shape[1]), coefficients[-1], values
    if highest != 1:
        total = map_blocks(lambda block: values[block] * highest, blocks)
    for coefficient in coefficients[-2::-1]:
        total = map_blocks(_Hop(step, total, values, coefficient), blocks)
    return total


@dataclass(frozen=True)
class _Hop:
    """step · inner + coefficient · values."""

    step: SparseMatrix
    inner: torch.Tensor
    values: torch.Tensor
    coefficient: float

    def __call__(self, block: slice) -> torch.Tensor:
        rows = self.step.matmul_rows(block, self.inner)
        return rows.add_(self.values[block], alpha=self.coefficient) if self.coefficient else rows

    def at(self, nodes: np.ndarray) -> torch.Tensor:
        def some(block: slice) -> torch.Tensor:
            rows = select_rows(self.step, nodes[block]) @ self.inner
            if self.coefficient:
                rows.add_(self.values[tensor(nodes[block], rows.device)], alpha=self.coefficient)
            return rows

        return map_rows(some, len(nodes), self.inner.shape[1], self.inner.device)


class PropagatedFeatures:
    """filter(Â) · X. Dense features are smoothed once; sparse ones inside each product.

    On a large graph, the last hop over dense features is taken only for the rows asked for.
    """

    def __init__(self, step: SparseMatrix | None, coefficients: Filter, x: Matrix) -> None:
        self.step, self.coefficients, self.x = step, coefficients, x
        self.is_large = x.shape[0] > LARGE_GRAPH
        self._last_hop = None
        if step is None or isinstance(x, SparseMatrix):
            return
        if self.is_large and len(coefficients) > 1:
            self._last_hop = _Hop(step, smooth(step, coefficients[1:], x), x, coefficients[0])
        else:
            self.x = smooth(step, coefficients, x)

    @property
    def is_dense(self) -> bool:
        return isinstance(self.x, torch.Tensor)

    def rows(self, nodes: np.ndarray) -> Design:
        """The design matrix of distinct `nodes`."""
        step, x = self.step, self.x
        if self._last_hop:
            return self._last_hop.at(nodes)
        if step is None or isinstance(x, torch.Tensor):
            return select_rows(x, nodes)
        if not self.is_large or self.coefficients != TWO_HOPS:
            return _Rows(step, self.coefficients, x, tensor(nodes, step.device))
        factors = []
        for fan_out in FAN_OUT:
            hop, nodes = thinned_rows(step.matrix, nodes, fan_out * len(nodes))
            factors.append(SparseMatrix(hop, step.device))
        return Chain((*factors, select_rows(x, nodes)))

    def times(self, nodes: np.ndarray, weight: torch.Tensor) -> torch.Tensor:
        """`rows(nodes) @ weight`, exactly and within the memory budget, for a single use."""
        if self.is_dense:
            return self.rows(nodes) @ weight
        return self._narrowed(weight).index_select(0, tensor(nodes, weight.device))

    def _narrowed(self, weight: torch.Tensor) -> torch.Tensor:
        narrow = product(self.x, weight)
        return narrow if self.step is None else smooth(self.step, self.coefficients, narrow)

    def map(self, weight: torch.Tensor, finish: Callable[[slice, torch.Tensor], Any]) -> Any:
        """A pass that gives `finish` each block of the product of all rows with `weight`."""
        x, hop = self.x, self._last_hop
        if hop:
            blocks = hop.step.blocks(max(weight.shape))
            return map_blocks(lambda block: finish(block, hop(block) @ weight), blocks)
        if isinstance(x, torch.Tensor):
            blocks = product_blocks(x, weight.shape[1])
            return map_blocks(lambda block: finish(block, x[block] @ weight), blocks)
        narrow = self._narrowed(weight)
        return map_blocks(
            lambda block: finish(block, narrow[block].clone()), product_blocks(narrow, 1)
        )


@dataclass(frozen=True)
class Chain:
    """The product of its factors."""

    factors: tuple[Design, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.factors[0].shape[0], self.factors[-1].shape[1]

    @property
    def T(self) -> Chain:
        return Chain(tuple(factor.T for factor in reversed(self.factors)))

    def __matmul__(self, other: torch.Tensor) -> torch.Tensor:
        for factor in reversed(self.factors):
            other = factor @ other
        return other


@dataclass(frozen=True)
class _Rows:
    step: SparseMatrix
    coefficients: Filter
    x: SparseMatrix
    index: torch.Tensor
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.index), self.x.shape[1])[:: -1 if self.transposed else 1]

    @property
    def T(self) -> _Rows:
        return _Rows(self.step, self.coefficients, self.x, self.index, not self.transposed)

    def __matmul__(self, other: torch.Tensor) -> torch.Tensor:
        with using(IN_MEMORY):  # a fit takes hundreds of these
            if not self.transposed:
                smoothed = smooth(self.step, self.coefficients, self.x @ other)
                return smoothed.index_select(0, self.index)
            spread = other.new_zeros(self.x.shape[0], other.shape[1])
            spread.index_copy_(0, self.index, other)
            return self.x.T @ smooth(self.step, self.coefficients, spread)
