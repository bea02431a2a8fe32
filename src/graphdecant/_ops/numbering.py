"""A number for each undirected edge, so that what is known of it is computed and stored once."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import entry_rows, entry_slice, matrix_blocks, row_slice, row_sums
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import LOW_HALF, Keyed, SortedRuns, packed

EDGE_WIDTH = 32
"""Makes a block of edges large enough to repay the many small steps that score it."""


class EdgeIndexer:
    """The edges of an adjacency in the order of `edge_list`, without that list in memory."""

    def __init__(self, adjacency: sp.csr_array) -> None:
        def later_neighbours(block: slice) -> np.ndarray:
            part = row_slice(adjacency, block)
            is_later = part.indices > entry_rows(part) + block.start
            return row_sums(is_later, part.indptr).astype(np.int32)

        self.adjacency, self.count = adjacency, adjacency.nnz // 2
        self.starts = np.zeros_like(adjacency.indptr)
        np.cumsum(map_blocks(later_neighbours, matrix_blocks(adjacency)), out=self.starts[1:])

    def blocks(self, device: object = None, width: int = 0) -> Iterator[slice]:
        return row_blocks(self.count, max(EDGE_WIDTH, width), device)

    def ends(self, edges: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The smaller and the larger node of some edges, and the place of their first entry."""
        starts, index_type = self.starts, self.starts.dtype
        if isinstance(edges, slice):
            bounds = np.array([edges.start, edges.stop], index_type)
            first, last = (
                starts.searchsorted(bounds[0], "right") - 1,
                starts.searchsorted(bounds[1]),
            )
            lengths = np.diff(starts[first : last + 1].clip(*bounds))
            rows = np.repeat(np.arange(first, first + len(lengths), dtype=index_type), lengths)
            edges = np.arange(*bounds, dtype=index_type)
        else:
            rows = (starts.searchsorted(edges.astype(index_type), "right") - 1).astype(index_type)
        positions = edges + (self.adjacency.indptr[1:].take(rows) - starts[1:].take(rows))
        return rows, self.adjacency.indices.take(positions), positions

    def of_entries(self) -> np.ndarray:
        """The edge that each stored entry belongs to. A row's entries are in their edges' order."""

        def keyed(block: slice) -> Keyed:
            numbers = np.arange(block.start, block.stop)
            return (np.concatenate([packed(end, numbers) for end in self.ends(block)[:2]]),)

        runs, number_type = SortedRuns(keyed, self.count, 2), self.starts.dtype

        def numbers(block: slice) -> np.ndarray:
            return (runs.of_rows(block)[0] & LOW_HALF).astype(number_type)

        adjacency = self.adjacency
        return map_blocks(numbers, runs.row_blocks(adjacency.shape[0]), adjacency.indptr)


def edge_values_by_entry(
    adjacency: sp.csr_array, numbers: np.ndarray, values: np.ndarray
) -> Callable[[slice], np.ndarray]:
    """The edges' `values` for the entries of a block of rows. `numbers` is from `of_entries`."""
    return lambda block: values.take(numbers[entry_slice(adjacency, block)])
