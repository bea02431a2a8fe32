"""Nodes a few hops apart, and the best of them: irregular loops that Numba compiles."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.adjacency import induced_subgraph
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.jit import compiled
from graphdecant._ops.pairs import sampled_dots
from graphdecant._ops.tensors import tensor
from graphdecant._utils.types import Features


@dataclass(frozen=True)
class CandidatePairs:
    """Node i is paired with `columns[starts[i]:starts[i + 1]]`."""

    starts: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, matrix: sp.csr_array) -> "CandidatePairs":
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32))

    @classmethod
    def of_edges(cls, adjacency: sp.csr_array) -> "CandidatePairs":
        """Each edge once, in the order of `edge_list`."""
        return cls.of(sp.triu(adjacency, format="csr"))

    def dots(self, x: Features, other: np.ndarray | None = None) -> np.ndarray:
        """x[i] · x[j] for each pair, or x[i] · other[j] where both are dense."""
        if isinstance(x, np.ndarray):
            return self._dense_dots(tensor(x), tensor(x if other is None else other))
        rows = CandidatePairs.of(x)
        return _sparse_dots(
            self.starts, self.columns, rows.starts, rows.columns, x.data.copy(), x.shape[1]
        )

    def _dense_dots(self, left: torch.Tensor, right: torch.Tensor) -> np.ndarray:
        starts, columns, out = self.starts, self.columns, np.empty(len(self.columns), np.float32)

        def fill(block: slice) -> None:
            pairs = slice(starts[block.start], starts[block.stop])
            indptr = (starts[block.start : block.stop + 1] - pairs.start).astype(np.int32)
            pattern = tensor(indptr), tensor(columns[pairs].view(np.int32))
            out[pairs] = sampled_dots(*pattern, left[block], right).numpy()

        thread_map(fill, list(entry_blocks(starts, 4)))
        return out

    def best(self, scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns and scores of each node's `count` best pairs. Of equals, the first wins."""
        positions = _topk_positions(self.starts, scores, count)
        rows = np.nonzero(positions >= 0)[0]
        positions = positions[positions >= 0]
        return rows, self.columns[positions].astype(np.int64), scores[positions]


def within_hops(adjacency: sp.csr_array, x: Features, hops: int, reach: int) -> CandidatePairs:
    """Each node's non-neighbours within `hops` hops, by a walk of bounded length.

    The walk is breadth first and reads at most `reach` edges beyond the node's own. It visits
    nodes of low degree first, so a hub cannot crowd the others out, and settles ties by the
    features `x`, so that the order of the rows decides nothing.
    """
    direction = np.random.default_rng(0).standard_normal((x.shape[1],)).astype(np.float32)
    projections = np.einsum("ij,j->i", x, direction) if isinstance(x, np.ndarray) else x @ direction
    order = np.lexsort((projections, np.diff(adjacency.indptr)))
    ranked = CandidatePairs.of(induced_subgraph(adjacency, order))
    node_of_rank, ranks = order.astype(np.uint32), np.argsort(order)
    return CandidatePairs(
        *_bounded_bfs(ranked.starts, ranked.columns, node_of_rank, ranks, hops, reach)
    )


@compiled()
def _bounded_bfs(
    starts: np.ndarray,
    neighbours: np.ndarray,
    node_of_rank: np.ndarray,
    ranks: np.ndarray,
    hops: int,
    reach: int,
) -> tuple[np.ndarray, np.ndarray]:
    count = len(ranks)
    bounds = np.zeros(count + 1, np.int64)
    found = np.empty(count * min(reach, count), np.uint32)  # pages never written cost no memory
    seen_by = np.full(count, -1, np.int32)
    queue = np.empty(count + 1, np.uint32)
    for row in range(count):
        node, tail, left = ranks[row], 0, reach
        seen_by[node] = row
        for other in neighbours[starts[node] : starts[node + 1]]:
            seen_by[other], queue[tail] = row, other
            tail += 1
        head, degree = 0, tail
        for _ in range(hops - 1):
            end = tail
            while head < end and left:
                first = starts[queue[head]]
                read = min(starts[queue[head] + 1] - first, left)
                for other in neighbours[first : first + read]:
                    queue[tail] = other
                    tail += seen_by[other] != row
                    seen_by[other] = row
                head, left = head + 1, left - read
        for place in range(degree, tail):
            found[bounds[row] + place - degree] = node_of_rank[queue[place]]
        bounds[row + 1] = bounds[row] + tail - degree
    return bounds, found[: bounds[count]]


@compiled()
def _sparse_dots(
    starts: np.ndarray,
    columns: np.ndarray,
    x_starts: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    width: int,
) -> np.ndarray:
    """Spreads a row out once for all its pairs, where `sparse_pair_dots` copies it for each."""
    out = np.empty(len(columns), np.float32)
    dense_row = np.zeros(width, np.float32)
    for row in range(len(starts) - 1):
        own = slice(x_starts[row], x_starts[row + 1])
        dense_row[features[own]] = values[own]
        for pair in range(starts[row], starts[row + 1]):
            other, total = columns[pair], np.float32(0)
            for entry in range(np.uint64(x_starts[other]), np.uint64(x_starts[other + 1])):
                total += values[entry] * dense_row[features[entry]]
            out[pair] = total
        dense_row[features[own]] = 0
    return out


@compiled()
def _topk_positions(starts: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    positions = np.full((len(starts) - 1, count), -1, np.int64)
    for row in range(len(starts) - 1):
        kept, worst_kept = positions[row], -np.inf
        for pair in range(starts[row], starts[row + 1]):
            if scores[pair] > worst_kept:
                slot = count - 1
                while slot and (kept[slot - 1] < 0 or scores[kept[slot - 1]] < scores[pair]):
                    kept[slot] = kept[slot - 1]
                    slot -= 1
                kept[slot] = pair
                worst_kept = scores[kept[-1]] if kept[-1] >= 0 else -np.inf
    return positions
