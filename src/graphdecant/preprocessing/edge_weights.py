"""Edge weights without their unit."""

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import sum_blocks
from graphdecant._ops.adjacency import entry_slice, map_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import count_where
from graphdecant.data.graph import Graph

MAX_RATIO = 1e12
"""No weight is further than this from the median, so that sums and products stay finite."""
_HALF = 1 << 16


def is_unweighted(graph: Graph) -> bool:
    weights = (one.incoming.data for one in graph.edge_sets)
    return not any(count_where(lambda part: part != 1, values) for values in weights)


def relative_weights(graph: Graph) -> Graph:
    """The graph with a median edge weight of 1, which is what every model gives a self-loop.

    Weights that a denoiser or a condenser chose are on that scale already, and stay.
    """
    if graph.is_denoised or is_unweighted(graph):
        return graph
    if graph.merged() is not graph:
        return graph.with_edge_sets(one.map(_over_median) for one in graph.edge_sets)
    return graph.derive(adjacency=_over_median(graph.adjacency))


def _over_median(adjacency: sp.csr_array) -> sp.csr_array:
    if not adjacency.nnz:
        return adjacency
    unit = np.float64(median_weight(adjacency.data))

    def divided(block: slice) -> np.ndarray:
        ratios = adjacency.data[entry_slice(adjacency, block)] / unit
        return ratios.clip(1 / MAX_RATIO, MAX_RATIO).astype(np.float32)

    return map_values(adjacency, divided)


def median_weight(weights: np.ndarray) -> np.float32:
    """The upper median, from two counting passes: positive floats sort as their bits do."""
    bits, blocks = weights.view(np.uint32), list(row_blocks(len(weights), 4))

    def select(rank: int, high: int | None) -> tuple[int, int]:
        def counts(block: slice) -> np.ndarray:
            part = bits[block]
            halves = part >> 16 if high is None else part[part >> 16 == high] & (_HALF - 1)
            return np.bincount(halves, minlength=_HALF)

        below = np.r_[0, np.cumsum(sum_blocks(counts, blocks, _HALF))]
        half = int(below.searchsorted(rank, "right")) - 1
        return half, rank - int(below[half])

    high, rank = select(len(weights) // 2, None)
    return np.uint32(high << 16 | select(rank, high)[0]).view(np.float32)
