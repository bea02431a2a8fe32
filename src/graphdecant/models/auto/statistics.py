"""A node and its neighbourhood as one row of a table. No label is read here."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import normalised, row_slice
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.sparse import SparseMatrix, as_matrix, product
from graphdecant._ops.tensors import tensor, to_format
from graphdecant._utils.types import Features

MAX_WIDTH = 128
PRINCIPAL_WIDTH = 64
"""Wider features are read through this many principal components."""
NARROW = 32
"""Up to this many columns get two more hops, and their spread and range among the neighbours."""

Columns = list[torch.Tensor]
"""Matrices of one row a node, which stand side by side. Only some rows are ever joined."""


def fit_basis(x: Features, seed: int) -> np.ndarray | None:
    if x.shape[1] <= MAX_WIDTH:
        return None
    return principal_directions(x, PRINCIPAL_WIDTH, seed).numpy()


def neighbour_mean(adjacency: sp.csr_array) -> SparseMatrix:
    """M, which averages over a node's neighbours by their edges' weights."""
    return SparseMatrix(normalised(adjacency, 1, 0, self_loops=False))


def neighbourhood_statistics(mean: SparseMatrix, x: Features, basis: np.ndarray | None) -> Columns:
    """X, MX, M²X, … and the log degree with its mean among the neighbours."""
    if basis is None:
        own = tensor(to_format(x, sparse=False))
    else:
        own = product(as_matrix(x), tensor(basis))
    hops, is_narrow = [own], own.shape[1] <= NARROW
    for _ in range(4 if is_narrow else 2):
        hops.append(product(mean, hops[-1]))
    degree = tensor(np.log1p(np.diff(mean.matrix.indptr), dtype=np.float32))[:, None]
    columns = [*hops, degree, product(mean, degree)]
    return [*columns, _dispersion(mean.matrix, own, hops[1])] if is_narrow else columns


def _dispersion(mean: sp.csr_array, x: torch.Tensor, means: torch.Tensor) -> torch.Tensor:
    """Each column's distance from its mean among the neighbours, and its spread and range there."""

    def rows(block: slice) -> torch.Tensor:
        part = row_slice(mean, block)
        values, offsets = x.index_select(0, tensor(part.indices)), tensor(part.indptr).long()
        degree = offsets.diff()

        def reduced(entries: torch.Tensor, how: str) -> torch.Tensor:
            found = torch.segment_reduce(entries, how, offsets=offsets)
            return found.where(degree[:, None] > 0, 0)

        squares = (values - means[block].repeat_interleave(degree, 0)).square_()
        spread = reduced(squares.mul_(tensor(part.data)[:, None]), "sum").sqrt_()
        extremes = reduced(values, "min"), reduced(values, "max")
        return torch.cat([x[block] - means[block], spread, *extremes], 1)

    return map_blocks(rows, entry_blocks(mean.indptr, 3 * x.shape[1], 8 * x.shape[1]))


def table_rows(columns: Columns, nodes: np.ndarray) -> torch.Tensor:
    index = tensor(nodes)
    return torch.cat([part.index_select(0, index) for part in columns], 1)


def table_width(columns: Columns) -> int:
    return sum(part.shape[1] for part in columns)
