"""Means along paths through a graph's relations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import ENTRY_WIDTH, normalised, row_sums, with_values
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.sampling import distinct, picked_entries
from graphdecant._ops.sparse import SparseMatrix, product
from graphdecant._ops.tensors import CPU, tensor

Path = tuple[int, ...]
"""Relations by position, the one next to the node first. () is the node itself."""
ANY = -1
"""A hop over all relations at once."""
MAX_ENTRIES = 1_500_000
"""Read by one hop towards some nodes. Beyond it, the busiest nodes' neighbours are sampled."""


class Hops:
    """`hops[r]` averages over a node's senders in matrix r. The last matrix is that of `ANY`."""

    def __init__(self, matrices: Sequence[sp.csr_array], device: torch.device = CPU) -> None:
        self.matrices, self.device = list(matrices), device
        self._means: dict[int, SparseMatrix] = {}

    def __getitem__(self, relation: int) -> SparseMatrix:
        if relation not in self._means:
            mean = normalised(self.matrices[relation], 1, 0, self_loops=False)
            self._means[relation] = SparseMatrix(mean, self.device)
        return self._means[relation]

    def towards(
        self, paths: Iterable[Path], nodes: np.ndarray, limit: int = MAX_ENTRIES
    ) -> list[tuple[tuple[SparseMatrix, ...], np.ndarray]]:
        """For each path, its factors on just the rows that `nodes` need, and the nodes that the
        last factor reads."""
        found: dict[Path, tuple[tuple[SparseMatrix, ...], np.ndarray]] = {(): ((), nodes)}
        paths = list(paths)
        for path in sorted({whole[:end] for whole in paths for end in range(1, len(whole) + 1)}):
            (factors, rows), matrix = found[path[:-1]], self.matrices[path[-1]]
            indptr, places, _ = picked_entries(matrix, rows, max(limit, len(rows)))
            # Node 0 is always read, so that no factor is without columns.
            sources, columns = distinct(np.r_[matrix.indices[places], 0], matrix.shape[1])
            weights = matrix.data[places]
            weights = weights / np.repeat(row_sums(weights, indptr), np.diff(indptr))
            parts = weights.astype(np.float32), columns[:-1], indptr
            factor = SparseMatrix(sp.csr_array(parts, (len(rows), len(sources))), self.device)
            found[path] = (*factors, factor), sources
        return [found[path] for path in paths]

    def log_degrees(self, nodes: np.ndarray, relations: Iterable[int]) -> torch.Tensor:
        """nodes × relations: log(1 + the weight of a node's senders)."""
        matrices = [self.matrices[relation] for relation in relations]
        sums = np.zeros((len(nodes), len(matrices)))
        for block in row_blocks(len(nodes), ENTRY_WIDTH):
            for column, matrix in enumerate(matrices):
                rows = matrix[nodes[block]]
                sums[block, column] = row_sums(rows.data, rows.indptr)
        return torch.tensor(np.log1p(sums), dtype=torch.float32, device=self.device)


def path_means(hops: Hops, paths: Iterable[Path], x: torch.Tensor) -> list[torch.Tensor]:
    """For each path, the mean of `x` at its far end, for all nodes. Shared ends are taken once."""

    @cache
    def mean(path: Path) -> torch.Tensor:
        return product(hops[path[0]], mean(path[1:])) if path else x

    try:
        return [mean(path) for path in paths]
    finally:
        mean.cache_clear()


def two_means(
    adjacency: sp.csr_array, x: torch.Tensor, nodes: np.ndarray
) -> tuple[torch.Tensor, torch.Tensor]:
    """Rows `nodes` of MX and M²X, where M averages over neighbours. The first hop is taken only
    for them and their neighbours."""
    outer, x = _averaging(adjacency[nodes]), x.detach().contiguous()
    needed, places = distinct(np.r_[nodes, outer.indices], adjacency.shape[0])
    bounds = np.r_[0, np.cumsum(adjacency.indptr[needed + 1] - adjacency.indptr[needed])]

    def means(block: slice) -> torch.Tensor:
        return SparseMatrix(_averaging(adjacency[needed[block]]), x.device) @ x

    first = map_blocks(means, entry_blocks(bounds, ENTRY_WIDTH, x.shape[1], x.device))
    parts = outer.data, places[len(nodes) :], outer.indptr
    second = SparseMatrix(sp.csr_array(parts, (len(nodes), len(needed))), x.device) @ first
    return first.index_select(0, tensor(places[: len(nodes)], x.device)), second


def _averaging(rows: sp.csr_array) -> sp.csr_array:
    sums = row_sums(rows.data, rows.indptr)
    scale = np.divide(1, sums, out=sums, where=sums != 0).astype(np.float32)
    return with_values(rows, rows.data * scale.repeat(np.diff(rows.indptr)))


def through(factors: Sequence[SparseMatrix], values: torch.Tensor) -> torch.Tensor:
    for factor in reversed(factors):
        values = factor @ values
    return values
