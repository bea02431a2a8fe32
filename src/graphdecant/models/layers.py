"""The pieces that networks share. Each works on a receptive field, not on the whole graph."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant.checks import Features
from graphdecant.kernels.adjacency import entry_rows, with_values
from graphdecant.kernels.blocks import map_rows
from graphdecant.kernels.sparse import Matrix, Sparse, operand
from graphdecant.kernels.tensors import dense, tensor, to_csr

Weights = dict[str, torch.Tensor]
Noise = np.random.Generator | None
"""The source of dropout masks while training; None while predicting."""

DENSE_SHARE = 0.25
"""Above this share of non-zero features, a dense product is the faster one."""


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


def looped(adjacency: sp.csr_array) -> sp.csr_array:
    return adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")


def degree_scaled(links: sp.csr_array, power: float) -> sp.csr_array:
    """D^-power · links · D^-power, for a matrix with no empty row."""
    scale = (links.sum(1, dtype=np.float64) ** -power).astype(np.float32)
    return with_values(links, links.data * scale[entry_rows(links)] * scale[links.indices])


def restrict(matrix: sp.csr_array, rows: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """The sorted `rows` of a square matrix, on only the columns they need; and those columns.

    The columns include `rows` themselves.
    """
    if len(rows) == matrix.shape[0]:
        return matrix, rows
    part = matrix[rows]
    needed = np.zeros(matrix.shape[1], bool)
    needed[rows] = needed[part.indices] = True
    columns = np.flatnonzero(needed)
    places = (np.cumsum(needed) - 1).astype(part.indices.dtype)[part.indices]
    return sp.csr_array((part.data, places, part.indptr), (len(rows), len(columns))), columns


def is_mostly_zero(x: Features) -> bool:
    filled = np.count_nonzero(x if isinstance(x, np.ndarray) else x.data)
    return bool(filled <= DENSE_SHARE * x.shape[0] * x.shape[1])


class Hops:
    """Repeated products with one square matrix, each on only the rows that `nodes` depend on.

    Attributes:
        steps: the products in the order in which they run.
        sources: the nodes whose rows the first step reads.
    """

    def __init__(
        self, matrix: sp.csr_array, nodes: np.ndarray, count: int, device: torch.device
    ) -> None:
        self.steps: list[Sparse] = []
        self.levels = [nodes]
        for _ in range(count):
            if len(self.levels) < 2 or len(self.levels[0]) > len(self.levels[1]):
                part, nodes = restrict(matrix, nodes)
                step = Sparse(part, device)
            self.steps.insert(0, step)
            self.levels.insert(0, nodes)
        self.sources = nodes
        self.device = device
        self.work = sum(step.matrix.nnz for step in self.steps)

    def places(self, level: int, among: int = 0) -> torch.Tensor:
        """Where the rows left after `level` steps stand among those left after `among` steps."""
        return tensor(np.searchsorted(self.levels[among], self.levels[level]), self.device)

    def polynomial(self, coefficients: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        """Σₖ coefficients[k] · matrixᵏ · start, by Horner's rule. `start` has the sources' rows."""
        *lower, highest = coefficients.unbind()
        total = highest * start
        for step, rows, share in zip(self.steps, self._kept, reversed(lower), strict=True):
            own = start if len(rows) == len(start) else start.index_select(0, rows)
            total = torch.addcmul(step @ total, own, share)
        return total

    @cached_property
    def _kept(self) -> list[torch.Tensor]:
        return [self.places(level + 1) for level in range(len(self.steps))]


class Reweighted:
    """A sparsity pattern that takes new values at each product without being transposed again."""

    def __init__(self, pattern: Sparse) -> None:
        self.pattern = pattern

    @cached_property
    def _transposed(self) -> tuple[Sparse, torch.Tensor]:
        matrix = self.pattern.matrix
        moved = with_values(matrix, np.arange(matrix.nnz, dtype=matrix.indptr.dtype)).T.tocsr()
        return Sparse(moved, self.pattern.device), tensor(moved.data, self.pattern.device)

    def of(self, values: torch.Tensor) -> Sparse:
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
        steps: tuple[Sparse, ...] = (),
    ) -> None:
        x = x if len(rows) == x.shape[0] else x[rows]
        if is_mostly_zero(x):
            x = to_csr(x).copy()
            x.eliminate_zeros()
            self.work = x.nnz
        else:
            x = dense(x)
            self.work = x.size // 4
        self.x: Matrix = operand(x, device)
        self.rate, self.steps = rate, steps
        if isinstance(self.x, Sparse):
            self._pattern = Reweighted(self.x)
        elif not rate:
            self.x, self.steps = _along(steps, self.x), ()
            self.work = self.x.numel() // 4
        self.work += sum(step.matrix.nnz for step in self.steps)

    def times(self, weight: torch.Tensor, noise: Noise) -> torch.Tensor:
        x = self.x
        if isinstance(x, torch.Tensor):
            x = dropout(x, self.rate, noise)
        elif noise is not None and self.rate:
            x = self._pattern.of(dropout(x.values, self.rate, noise))
        return _along(self.steps, x @ weight)

    def through(self, weights: Weights, rate: float, noise: Noise) -> torch.Tensor:
        """dropout(ReLU(steps · X · first + first_bias)) · second."""
        first, bias, second = weights["first"], weights["first_bias"], weights["second"]
        x = self.x
        if noise is None and isinstance(x, torch.Tensor) and not self.steps:
            return map_rows(  # the hidden layer of a large graph is never held whole
                lambda block: torch.addmm(bias, x[block], first).relu_() @ second,
                len(x),
                second.shape[1],
                x.device,
                working_width=len(bias),
            )
        return dropout((self.times(first, noise) + bias).relu_(), rate, noise) @ second


def _along(steps: tuple[Sparse, ...], values: torch.Tensor) -> torch.Tensor:
    for step in steps:
        values = step @ values
    return values
