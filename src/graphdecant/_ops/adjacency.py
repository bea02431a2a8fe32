"""Bookkeeping on float32 CSR adjacency matrices with an empty diagonal."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, place_rows
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.sorting import DROPPED, Keyed, SortedRuns, packed, take

ENTRY_WIDTH = 4
"""About how many values of temporaries a pass over entries holds for each."""


def to_undirected(
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    num_nodes: int,
    reduce: np.ufunc = np.maximum,
) -> sp.csr_array:
    """The adjacency of an edge list, without loops or zero weights.

    The `weights` of a repeated pair, in either direction, are joined by `reduce`.
    """
    return _from_pairs([(sources, targets), (targets, sources)], weights, num_nodes, reduce)


def to_directed(
    rows: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray | None,
    num_nodes: int,
    reduce: np.ufunc = np.maximum,
) -> sp.csr_array:
    """Like `to_undirected`, with one entry for each pair as it is given."""
    return _from_pairs([(rows, columns)], weights, num_nodes, reduce)


def _from_pairs(
    ways: list[tuple[np.ndarray, np.ndarray]],
    weights: np.ndarray | None,
    num_nodes: int,
    reduce: np.ufunc,
) -> sp.csr_array:
    def keyed(block: slice) -> Keyed:
        ends = [[end[block].astype(np.int64) for end in way] for way in ways]
        keys = np.stack([packed(*way) for way in ends])
        keys[:, ends[0][0] == ends[0][1]] = DROPPED
        if weights is None:
            return (keys.ravel(),)
        keys[:, weights[block] == 0] = DROPPED
        return keys.ravel(), np.tile(weights[block], len(ways))

    runs = SortedRuns(keyed, len(ways[0][0]), len(ways))

    def merged(block: slice) -> sp.csr_array:
        keys, *given = runs.of_rows(block)
        return rows_from_keys(block, num_nodes, keys, given[0] if given else None, reduce)

    return map_csr_blocks(merged, runs.row_blocks(num_nodes))


def rows_from_keys(
    block: slice,
    width: int,
    keys: np.ndarray,
    values: np.ndarray | None = None,
    reduce: np.ufunc = np.maximum,
) -> sp.csr_array:
    """A block of rows from its sorted, `packed` entries. Without `values`, each is 1."""
    is_new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    keys = keys[is_new]
    data = np.ones(len(keys), np.float32)
    if values is not None:
        data[:] = reduce.reduceat(values, np.flatnonzero(is_new), dtype=np.float64)
    indptr = keys.searchsorted(np.arange(block.start, block.stop + 1, dtype=np.int64) << 32)
    parts = data, keys.astype(np.int32), indptr.astype(np.int32)  # the cast keeps the low half
    return sp.csr_array(parts, shape=(block.stop - block.start, width))


def remap_columns(
    part: sp.csr_array, columns: np.ndarray, keep: np.ndarray, width: int
) -> sp.csr_array:
    """The entries that `keep` marks, in new `columns`, which need not be in order."""
    kept = np.flatnonzero(keep)
    parts = part.data[kept], columns[kept], kept.searchsorted(part.indptr).astype(columns.dtype)
    return sp.csr_array(parts, shape=(part.shape[0], width))


def from_upper_triangle(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, num_nodes: int
) -> sp.csr_array:
    """The adjacency of sorted, distinct pairs with row < column. Zero weights drop out."""
    indptr = np.searchsorted(rows, np.arange(num_nodes + 1, dtype=rows.dtype))
    index_type = sp.get_index_dtype(maxval=2 * len(columns) + num_nodes)
    parts = columns.astype(index_type, copy=False), indptr.astype(index_type)
    upper = sp.csr_array(
        (weights.astype(np.float32, copy=False), *parts), shape=(num_nodes, num_nodes)
    )
    return upper + upper.T.tocsr()


def entry_rows(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def edge_list(adjacency: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and weights of each edge once, in the form that `from_upper_triangle` takes."""
    rows = entry_rows(adjacency)
    upper = np.flatnonzero(rows < adjacency.indices)
    return rows[upper], adjacency.indices[upper], adjacency.data[upper]


def with_values(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The same sparsity pattern, shared, with other values."""
    return sp.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_slice(matrix: sp.csr_array, block: slice) -> sp.csr_array:
    """`matrix[block]`, in a fraction of SciPy's time. It may share its arrays with `matrix`."""
    entries = entry_slice(matrix, block)
    indptr = matrix.indptr[block.start : block.stop + 1] - matrix.indptr[block.start]
    parts = matrix.data[entries], matrix.indices[entries], indptr
    return sp.csr_array(parts, shape=(block.stop - block.start, matrix.shape[1]))


def entry_slice(matrix: sp.csr_array, block: slice) -> slice:
    """Where the entries of a block of rows lie."""
    return slice(int(matrix.indptr[block.start]), int(matrix.indptr[block.stop]))


def matrix_blocks(matrix: sp.csr_array) -> list[slice]:
    """Blocks of rows for a pass over all entries."""
    return list(entry_blocks(matrix.indptr, ENTRY_WIDTH, ENTRY_WIDTH))


def map_values(matrix: sp.csr_array, values: Callable[[slice], np.ndarray]) -> sp.csr_array:
    """The same sparsity pattern, with `values(block)` for the entries of each block of rows."""
    return with_values(matrix, map_blocks(values, matrix_blocks(matrix), matrix.indptr))


def map_values_dropping_zeros(
    matrix: sp.csr_array, values: Callable[[slice], np.ndarray]
) -> sp.csr_array:
    """Like `map_values`, without the entries whose new value is 0."""

    def rows(block: slice) -> sp.csr_array:
        part = with_values(row_slice(matrix, block), values(block)).copy()
        part.eliminate_zeros()
        return part

    return map_csr_blocks(rows, matrix_blocks(matrix))


def row_sums(values: np.ndarray, indptr: np.ndarray) -> np.ndarray:
    """The sum of each row's `values`, in float64."""
    sums = np.zeros(len(indptr) - 1)
    filled = np.flatnonzero(np.diff(indptr))
    sums[filled] = np.add.reduceat(values, indptr[filled] - indptr[0], dtype=np.float64)
    return sums


def take_rows(matrix: np.ndarray | sp.csr_array, rows: np.ndarray) -> np.ndarray | sp.csr_array:
    """`matrix[rows]`, as a pass."""
    if isinstance(matrix, np.ndarray):
        return take(matrix, rows)
    lengths = np.diff(matrix.indptr)[rows]
    blocks = entry_blocks(np.r_[0, np.cumsum(lengths)], ENTRY_WIDTH, ENTRY_WIDTH)
    return place_rows(lambda block: matrix[rows[block]], blocks, lengths, matrix.shape[1])


def induced_subgraph(adjacency: sp.csr_array, nodes: np.ndarray) -> sp.csr_array:
    """The adjacency among distinct `nodes`, in their order."""
    positions = np.full(adjacency.shape[0], -1, adjacency.indices.dtype)
    positions[nodes] = np.arange(len(nodes))

    def among(block: slice) -> sp.csr_array:
        part = adjacency[nodes[block]]
        columns = positions[part.indices]
        part = remap_columns(part, columns, columns >= 0, len(nodes))
        part.sort_indices()
        return part

    bounds = np.r_[0, np.cumsum(np.diff(adjacency.indptr)[nodes])]
    return map_csr_blocks(among, entry_blocks(bounds, ENTRY_WIDTH, ENTRY_WIDTH))


def rows_with_self_loops(adjacency: sp.csr_array, block: slice) -> sp.csr_array:
    """A block of rows of A + I."""
    count, index_type = block.stop - block.start, adjacency.indices.dtype
    own = np.arange(block.start, block.stop + 1, dtype=index_type)
    loops = (np.ones(count, np.float32), own[:-1], own - own[0])
    return row_slice(adjacency, block) + sp.csr_array(loops, shape=(count, adjacency.shape[1]))


def normalised(
    adjacency: sp.csr_array, left: float = 0.5, right: float = 0.5, *, self_loops: bool = True
) -> sp.csr_array:
    """D^-left (A + I) D^-right, with D the row sums. By default it is a stock GCN's Â.

    `left=1, right=0` averages over each row. Without `self_loops`, an empty row scales by 0.
    """
    blocks, rows = matrix_blocks(adjacency), rows_with_self_loops if self_loops else row_slice

    def scales(block: slice) -> tuple[np.ndarray, ...]:
        part = rows(adjacency, block)
        degree = row_sums(part.data, part.indptr)
        degree[degree == 0] = np.inf
        return np.diff(part.indptr), *((degree**-p).astype(np.float32) for p in (left, right))

    lengths, row_scale, column_scale = map_blocks(scales, blocks)

    def values(block: slice, part: sp.csr_array) -> np.ndarray:
        return part.data * np.repeat(row_scale[block], lengths[block]) * column_scale[part.indices]

    if not self_loops:
        return map_values(adjacency, lambda block: values(block, row_slice(adjacency, block)))

    def scaled(block: slice) -> sp.csr_array:
        part = rows_with_self_loops(adjacency, block)
        part.data = values(block, part)
        return part

    return place_rows(scaled, blocks, lengths, adjacency.shape[1])
