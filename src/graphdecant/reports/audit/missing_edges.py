"""Unlinked pairs that look more like real edges than the median edge does."""

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.adjacency import (
    entry_rows,
    map_values_dropping_zeros,
    row_slice,
    rows_from_keys,
    with_values,
)
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.numbering import EDGE_WIDTH, edge_values_by_entry
from graphdecant._ops.sorting import count_where, packed, sort
from graphdecant.denoisers.posterior.edges import EdgeScores
from graphdecant.denoisers.posterior.trust import Trust

FEW_NEIGHBOURS = 8
"""Paths through busier nodes say little, and are many."""


def missing_edges(trust: Trust, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M × 2 pairs, best first, and the share of the edges that each outranks.

    Node k of the scored graph is called `order[k]`.
    """
    edges, around, final = trust.edges, trust.neighbourhoods, trust.edges.model.final
    count = len(edges.log_odds)
    if not count:
        return np.empty((0, 2), np.int64), np.empty(0)
    candidates = _candidates(edges)
    indptr, columns = candidates.indptr, candidates.indices

    def scored(block: slice) -> tuple[np.ndarray, np.ndarray]:
        positions = np.arange(block.start, block.stop, dtype=indptr.dtype)
        rows = (indptr.searchsorted(positions, "right") - 1).astype(columns.dtype)
        return rows, final.log_odds(around.absent_signals(rows, columns[block])).cpu().numpy()

    rows, odds = map_blocks(scored, row_blocks(candidates.nnz, EDGE_WIDTH, edges.log_odds.device))
    known = sort(edges.log_odds.cpu().numpy())[0]
    best_odds, best = sort(odds, descending=True)
    threshold = max(known[count // 2], 0)
    likely = count_where(lambda part: part > threshold, odds)

    def table_rows(block: slice) -> tuple[np.ndarray, np.ndarray]:
        first, second = (order.take(end.take(best[block])) for end in (rows, columns))
        pairs = np.stack([np.minimum(first, second), np.maximum(first, second)], 1)
        return pairs, known.searchsorted(best_odds[block]) / count

    return map_blocks(table_rows, row_blocks(min(likely, count // 2), 8))


def _candidates(edges: EdgeScores) -> sp.csr_array:
    """Unlinked feature neighbours and ends of trusted two-step paths, each in its smaller row."""
    adjacency, near = edges.adjacency, edges.feature_neighbours()
    odds = edge_values_by_entry(adjacency, edges.entry_edges, edges.log_odds.cpu().numpy())
    trusted = map_values_dropping_zeros(adjacency, lambda block: odds(block) > 0)
    has_low_degree = np.diff(trusted.indptr) <= FEW_NEIGHBOURS

    def rows(block: slice) -> sp.csr_array:
        part, beside, linked = (row_slice(matrix, block) for matrix in (trusted, near, adjacency))
        through = np.flatnonzero(has_low_degree.take(part.indices))
        # SciPy's own product would set up vectors as long as the graph for each block.
        onward = trusted[part.indices.take(through)]
        starts = np.repeat(entry_rows(part).take(through), np.diff(onward.indptr))
        first, second = np.r_[starts, entry_rows(beside)], np.r_[onward.indices, beside.indices]
        first = first + block.start
        found = rows_from_keys(block, part.shape[1], np.sort(packed(first, second)[second > first]))
        return found.astype(bool) > with_values(linked, linked.data > 0)

    return map_csr_blocks(rows, entry_blocks(trusted.indptr, 2 * FEW_NEIGHBOURS, 64))
