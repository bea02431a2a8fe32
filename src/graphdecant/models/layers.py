"""The pieces that networks share. Each works on a receptive field, not on the whole graph.

Where no gradient is wanted, their products run as passes, whose results may be read-only.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import take_rows, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sparse import Matrix, SparseMatrix, as_matrix, matmul_rows, product_blocks
from graphdecant._ops.tensors import tensor
from graphdecant._utils.types import Features
from graphdecant.models.matrices import for_products, restrict

Rng = np.random.Generator | None
"""The source of dropout masks while training; None while predicting."""
Epilogue = Callable[[slice, torch.Tensor], Any]
"""What becomes of a block of a product's rows. It may overwrite them."""


def parameter(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32))


def uniform(rng: np.random.Generator, bound: float, *shape: int) -> nn.Parameter:
    return parameter(rng.uniform(-bound, bound, shape))


def glorot(rng: np.random.Generator, *shape: int) -> nn.Parameter:
    return uniform(rng, np.sqrt(6 / sum(shape[-2:])), *shape)


class Linear(nn.Module):
    """x · weight + bias. Unlike torch's, its weight is laid out as the sparse product reads it."""

    def __init__(self, weight: nn.Parameter, bias: nn.Parameter) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias

    @classmethod
    def uniform(cls, in_channels: int, out_channels: int, rng: np.random.Generator) -> Linear:
        """Started as torch's `Linear` is."""
        bound = in_channels**-0.5
        return cls(
            uniform(rng, bound, in_channels, out_channels), uniform(rng, bound, out_channels)
        )

    @classmethod
    def glorot(cls, in_channels: int, out_channels: int, rng: np.random.Generator) -> Linear:
        """Started as PyG's `GCNConv` is."""
        return cls(glorot(rng, in_channels, out_channels), parameter(np.zeros(out_channels)))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, x, self.weight)


def dropout(values: torch.Tensor, rate: float, rng: Rng) -> torch.Tensor:
    """Dropout from one random byte an entry, so the rate is rounded down to a 256th."""
    if rng is None or not rate:
        return values
    count, cut = values.numel(), int(rate * 256)
    if not values.is_cpu:  # a mask from the host would take longer than the layer
        generator = torch.Generator(values.device).manual_seed(int(rng.integers(2**63)))
        kept = torch.empty_like(values).bernoulli_(1 - cut / 256, generator=generator)
        return values * kept.mul_(256 / (256 - cut))
    draws = rng.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]
    mask = (draws >= cut).astype(np.float32)
    mask *= 256 / (256 - cut)
    return values * tensor(mask).view(values.shape)


def identity(block: slice, rows: torch.Tensor) -> torch.Tensor:
    return rows


def plus(bias: torch.Tensor) -> Epilogue:
    return lambda block, rows: rows.add_(bias)


def needs_grad(values: torch.Tensor) -> bool:
    return values.requires_grad and torch.is_grad_enabled()


def matmul(
    matrix: Matrix, other: torch.Tensor, epilogue: Epilogue = identity, width: int = 0
) -> Any:
    """`epilogue` of `matrix @ other`: in one piece for a gradient, and else as a pass.

    `width` is that of `epilogue`'s widest matrix, where this is wider than the product.
    """
    if needs_grad(other):
        return epilogue(slice(0, matrix.shape[0]), matrix @ other)
    other = other.detach().contiguous()
    blocks = product_blocks(matrix, max(other.shape[1], width))
    return map_blocks(lambda block: epilogue(block, matmul_rows(matrix, block, other)), blocks)


class ReceptiveField:
    """Repeated products with one square matrix, each on only the rows that `nodes` depend on.

    Attributes:
        steps: the products in the order in which they run.
        sources: the nodes whose rows the first step reads.
    """

    def __init__(
        self, matrix: sp.csr_array, nodes: np.ndarray, count: int, device: torch.device
    ) -> None:
        self.steps: list[SparseMatrix] = []
        self.levels = [nodes.astype(matrix.indices.dtype)]
        for _ in range(count):
            if len(self.levels) < 2 or len(self.levels[0]) > len(self.levels[1]):
                part, nodes = restrict(matrix, self.levels[0])
                step = SparseMatrix(part, device)
            self.steps.insert(0, step)
            self.levels.insert(0, nodes)
        self.sources = nodes
        self.device = device
        self.work = sum(step.matrix.nnz for step in self.steps)

    def places(self, level: int, among: int = 0) -> torch.Tensor:
        """Where the rows left after `level` steps stand among those left after `among` steps."""
        rows, others = self.levels[level], self.levels[among]
        found = map_blocks(lambda block: others.searchsorted(rows[block]), row_blocks(len(rows), 1))
        return tensor(found, self.device)

    def polynomial(self, coefficients: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        """Σₖ coefficients[k] · matrixᵏ · start, by Horner's rule. `start` has the sources' rows."""

        def added(
            kept: torch.Tensor | None, share: torch.Tensor, block: slice, rows: torch.Tensor
        ) -> torch.Tensor:
            if kept is not None:
                return rows.addcmul_(start.index_select(0, kept[block]), share)
            return rows.addcmul_(start if len(rows) == len(start) else start[block], share)

        *lower, highest = coefficients.unbind()
        if needs_grad(start):
            total = highest * start
        else:
            total = map_blocks(lambda block: highest * start[block], product_blocks(start, 1))
        for step, kept, share in zip(self.steps, self._kept, reversed(lower), strict=True):
            total = matmul(step, total, partial(added, kept, share))
        return total

    @cached_property
    def _kept(self) -> list[torch.Tensor | None]:
        """For each step, the sources that it keeps; None for all."""
        return [
            None if len(rows) == len(self.sources) else self.places(level)
            for level, rows in enumerate(self.levels[1:], 1)
        ]


class Reweighted:
    """A sparsity pattern that takes new values at each product without being transposed again."""

    def __init__(self, pattern: SparseMatrix) -> None:
        self.pattern = pattern

    @cached_property
    def _transposed(self) -> tuple[SparseMatrix, torch.Tensor]:
        matrix = self.pattern.matrix
        moved = with_values(matrix, np.arange(matrix.nnz, dtype=matrix.indptr.dtype)).T.tocsr()
        return SparseMatrix(moved, self.pattern.device), tensor(moved.data, self.pattern.device)

    def of(self, values: torch.Tensor) -> SparseMatrix:
        """The matrix with these constant values."""
        transposed, order = self._transposed
        changed, flipped = copy.copy(self.pattern), copy.copy(transposed)
        changed.values, flipped.values = values, values.index_select(0, order)
        vars(changed)["_transposed"] = flipped
        return changed


class Inputs:
    """The first layer's product, steps · dropout(X) · W, on some rows of X.

    Whether X is treated as sparse depends on its values, not on how it was stored. Without dropout,
    dense features go through the steps once, not at every epoch.
    """

    def __init__(
        self,
        x: Features,
        rows: np.ndarray,
        device: torch.device,
        rate: float = 0.0,
        steps: Sequence[SparseMatrix] = (),
    ) -> None:
        if isinstance(x, np.ndarray) and len(rows) < len(x) and _is_prefix(rows):
            x = x[: len(rows)]  # as on a scorer's cut, which would be copied twice
        x = for_products(x if len(rows) == x.shape[0] else take_rows(x, rows))
        self.x: Matrix = as_matrix(x, device)
        self.rate, self.steps = rate, steps
        hop_work = sum(step.matrix.nnz for step in steps)
        if isinstance(self.x, SparseMatrix):
            self._pattern = Reweighted(self.x)
            self.work = self.x.matrix.nnz + hop_work
        elif rate:
            self.work = x.size // 4 + hop_work
        else:
            self.work = (steps[-1] if steps else x).shape[0] * x.shape[1] // 4

    def dropped(self, rng: Rng) -> Matrix:
        x = self.x
        if isinstance(x, torch.Tensor):
            return dropout(x, self.rate, rng)
        if rng is None or not self.rate:
            return x
        return self._pattern.of(dropout(x.values, self.rate, rng))

    def matmul(self, weight: torch.Tensor, rng: Rng, epilogue: Epilogue = identity) -> Any:
        """`epilogue` of the product, which a pass never holds whole."""
        if self.steps and isinstance(self.x, torch.Tensor) and not self.rate:
            if weight.requires_grad:
                self.x, self.steps = _chain(self.steps, self.x), ()
            elif weight.shape[1] >= len(weight):  # fixed weights come once: hop on the narrow side
                width = weight.shape[1]
                return _chain(self.steps, self.x, lambda b, rows: epilogue(b, rows @ weight), width)
        return _chain((self.dropped(rng), *self.steps), weight, epilogue)

    def two_layers(
        self, first: Linear, second: Linear, rate: float, rng: Rng, epilogue: Epilogue = identity
    ) -> torch.Tensor:
        """`epilogue` of dropout(ReLU(first(steps · X))) · second.weight."""
        bias, weight = first.bias, second.weight

        def layers(block: slice, rows: torch.Tensor) -> torch.Tensor:
            return epilogue(block, dropout(rows.add_(bias).relu_(), rate, rng) @ weight)

        return self.matmul(first.weight, rng, layers)


def _chain(
    factors: Sequence[Matrix], values: torch.Tensor, epilogue: Epilogue = identity, width: int = 0
) -> Any:
    for factor in factors[:-1]:
        values = matmul(factor, values)
    return matmul(factors[-1], values, epilogue, width)


def _is_prefix(rows: np.ndarray) -> bool:
    return np.array_equal(rows, np.arange(len(rows)))
