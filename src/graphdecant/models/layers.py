"""The pieces that networks share. Each works on a receptive field, not on the whole graph.

Where no gradient is wanted, their products run as passes, whose results may be read-only.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import take_rows, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sparse import Matrix, SparseMatrix, operand, product_blocks, rows_times
from graphdecant._ops.tensors import tensor
from graphdecant._utils.types import Features
from graphdecant.models.matrices import for_products, restrict

Weights = dict[str, torch.Tensor]
Noise = np.random.Generator | None
"""The source of dropout masks while training; None while predicting."""
Finish = Callable[[slice, torch.Tensor], Any]
"""What becomes of a block of a product's rows. It may overwrite them."""


def glorot(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    bound = np.sqrt(6 / (rows + columns))
    return rng.uniform(-bound, bound, (rows, columns))


def fan_in(rng: np.random.Generator, rows: int, *shape: int) -> np.ndarray:
    """torch's own start for a linear layer with `rows` inputs."""
    return rng.uniform(-(rows**-0.5), rows**-0.5, shape)


def perceptron(
    rng: np.random.Generator, features: int, hidden: int, classes: int
) -> dict[str, np.ndarray]:
    return {
        "first": fan_in(rng, features, features, hidden),
        "first_bias": fan_in(rng, features, hidden),
        "second": fan_in(rng, hidden, hidden, classes),
        "second_bias": fan_in(rng, hidden, classes),
    }


def dropout(values: torch.Tensor, rate: float, noise: Noise) -> torch.Tensor:
    """Dropout from one random byte an entry, so the rate is rounded down to a 256th."""
    if noise is None or not rate:
        return values
    count, cut = values.numel(), int(rate * 256)
    draws = noise.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count]
    mask = (draws >= cut).astype(np.float32)
    mask *= 256 / (256 - cut)
    return values * tensor(mask, values.device).view(values.shape)


def as_it_is(block: slice, rows: torch.Tensor) -> torch.Tensor:
    return rows


def plus(bias: torch.Tensor) -> Finish:
    return lambda block, rows: rows.add_(bias)


def is_learning(values: torch.Tensor) -> bool:
    return values.requires_grad and torch.is_grad_enabled()


def multiply(matrix: Matrix, other: torch.Tensor, finish: Finish = as_it_is, width: int = 0) -> Any:
    """`finish` of `matrix @ other`: in one piece for a gradient, and else as a pass.

    `width` is that of `finish`'s widest matrix, where this is wider than the product.
    """
    if is_learning(other):
        return finish(slice(0, matrix.shape[0]), matrix @ other)
    other = other.detach().contiguous()
    blocks = product_blocks(matrix, max(other.shape[1], width))
    return map_blocks(lambda block: finish(block, rows_times(matrix, block, other)), blocks)


class Hops:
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
        if is_learning(start):
            total = highest * start
        else:
            total = map_blocks(lambda block: highest * start[block], product_blocks(start, 1))
        for step, kept, share in zip(self.steps, self._kept, reversed(lower), strict=True):
            total = multiply(step, total, partial(added, kept, share))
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
        steps: tuple[SparseMatrix, ...] = (),
    ) -> None:
        x = for_products(x if len(rows) == x.shape[0] else take_rows(x, rows))
        self.x: Matrix = operand(x, device)
        self.rate, self.steps = rate, steps
        hop_work = sum(step.matrix.nnz for step in steps)
        if isinstance(self.x, SparseMatrix):
            self._pattern = Reweighted(self.x)
            self.work = self.x.matrix.nnz + hop_work
        elif rate:
            self.work = x.size // 4 + hop_work
        else:
            self.work = (steps[-1] if steps else x).shape[0] * x.shape[1] // 4

    def dropped(self, noise: Noise) -> Matrix:
        x = self.x
        if isinstance(x, torch.Tensor):
            return dropout(x, self.rate, noise)
        if noise is None or not self.rate:
            return x
        return self._pattern.of(dropout(x.values, self.rate, noise))

    def times(self, weight: torch.Tensor, noise: Noise, finish: Finish = as_it_is) -> Any:
        """`finish` of the product, which a pass never holds whole."""
        if self.steps and isinstance(self.x, torch.Tensor) and not self.rate:
            if weight.requires_grad:
                self.x, self.steps = _along(self.steps, self.x), ()
            elif weight.shape[1] >= len(weight):  # fixed weights come once: hop on the narrow side
                width = weight.shape[1]
                return _along(self.steps, self.x, lambda b, rows: finish(b, rows @ weight), width)
        return _along((self.dropped(noise), *self.steps), weight, finish)

    def through(
        self, weights: Weights, rate: float, noise: Noise, finish: Finish = as_it_is
    ) -> torch.Tensor:
        """`finish` of dropout(ReLU(steps · X · first + first_bias)) · second."""
        bias, second = weights["first_bias"], weights["second"]

        def layers(block: slice, rows: torch.Tensor) -> torch.Tensor:
            return finish(block, dropout(rows.add_(bias).relu_(), rate, noise) @ second)

        return self.times(weights["first"], noise, layers)


def _along(
    factors: tuple[Matrix, ...], values: torch.Tensor, finish: Finish = as_it_is, width: int = 0
) -> Any:
    for factor in factors[:-1]:
        values = multiply(factor, values)
    return multiply(factors[-1], values, finish, width)
