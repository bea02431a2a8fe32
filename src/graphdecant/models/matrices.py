"""The constant matrices that networks multiply by, each made by passes."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._ops.adjacency import (
    entry_slice,
    map_values_dropping_zeros,
    matrix_blocks,
    row_slice,
    rows_with_self_loops,
    take_rows,
)
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import take
from graphdecant._ops.tensors import to_csr, to_format
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph

DENSE_SHARE = 0.25
"""Above this share of non-zero features, a dense product is the faster one."""


def looped(adjacency: sp.csr_array) -> sp.csr_array:
    return map_csr_blocks(
        lambda block: rows_with_self_loops(adjacency, block), matrix_blocks(adjacency)
    )


def looped_where_isolated(adjacency: sp.csr_array) -> sp.csr_array:
    """With a self-loop on each node that has no neighbour."""

    def rows(block: slice) -> sp.csr_array:
        part = row_slice(adjacency, block)
        isolated = (np.diff(part.indptr) == 0).astype(np.float32)
        return part + sp.diags_array(isolated, offsets=block.start, shape=part.shape)

    return map_csr_blocks(rows, matrix_blocks(adjacency))


def restrict(matrix: sp.csr_array, rows: np.ndarray) -> tuple[sp.csr_array, np.ndarray]:
    """The sorted `rows` of a square matrix, on only the columns they need; and those columns.

    The columns include `rows` themselves.
    """
    if len(rows) == matrix.shape[0]:
        return matrix, rows
    part = take_rows(matrix, rows)
    assert isinstance(part, sp.csr_array)
    needed, index_type = _needed(part, rows), part.indices.dtype
    columns = np.flatnonzero(needed).astype(index_type)
    places = take(np.cumsum(needed, dtype=index_type) - 1, part.indices)
    return sp.csr_array((part.data, places, part.indptr), (len(rows), len(columns))), columns


def reach(matrix: sp.csr_array, rows: np.ndarray) -> np.ndarray:
    """The columns that `restrict` keeps."""
    if len(rows) == matrix.shape[0]:
        return rows
    return np.flatnonzero(_needed(take_rows(matrix, rows), rows))


def _needed(part: Any, rows: np.ndarray) -> np.ndarray:
    needed = np.zeros(part.shape[1], bool)
    needed[rows] = True
    for block in row_blocks(part.nnz, 1):
        needed[part.indices[block]] = True
    return needed


def take_columns(x: Features, columns: np.ndarray) -> Features:
    """`x[:, columns]` for sorted, distinct columns, as a pass."""
    if len(columns) == x.shape[1]:
        return x
    if isinstance(x, np.ndarray):
        return map_blocks(lambda block: x[block].take(columns, 1), row_blocks(*x.shape))
    return map_csr_blocks(lambda block: row_slice(x, block)[:, columns], matrix_blocks(x))


def count_filled(x: Features) -> int:
    values = x if isinstance(x, np.ndarray) else x.data[:, None]
    return int(
        sum_blocks(lambda block: np.count_nonzero(values[block] != 0), row_blocks(*values.shape))
    )


def for_products(x: Features) -> Features:
    """CSR with no stored zero if the features are mostly zero, else dense, however stored."""
    filled = count_filled(x)
    is_mostly_zero = filled <= DENSE_SHARE * x.shape[0] * x.shape[1]
    if isinstance(x, np.ndarray) or not is_mostly_zero:
        return to_format(x, sparse=is_mostly_zero)
    return (
        x
        if filled == x.nnz
        else map_values_dropping_zeros(x, lambda block: x.data[entry_slice(x, block)])
    )


def relation_kinds(graph: Graph) -> tuple[np.ndarray, np.ndarray]:
    """The kind that each relation leads from, and the kind that it leads to."""
    ends = [graph.kind_names.index(name) for one in graph.relations for name in one[::2]]
    return np.array(ends[::2], int), np.array(ends[1::2], int)


def filled_columns(graph: Graph) -> np.ndarray:
    """Kinds × features: whether some node of the kind has a value there."""
    x, kinds, shape = graph.x, graph.kinds, (len(graph.kind_names), graph.num_features)

    def counts(block: slice) -> np.ndarray:
        rows, columns = to_csr(x[block]).nonzero()
        cells = np.ravel_multi_index((kinds[block][rows], columns), shape)
        return np.bincount(cells, minlength=shape[0] * shape[1])

    blocks = row_blocks(len(kinds), 4 * x.size // len(kinds))
    filled = sum_blocks(counts, blocks, shape[0] * shape[1]).reshape(shape) > 0
    filled[~filled.any(1), 0] = True  # products need a column
    return filled
