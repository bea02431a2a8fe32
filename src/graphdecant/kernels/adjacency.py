"""Bookkeeping on symmetric float32 CSR adjacency matrices with an empty diagonal."""

import numpy as np
import scipy.sparse as sp

CHUNK = 1 << 15


def undirected(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, num_nodes: int
) -> sp.csr_array:
    """The adjacency of an edge list, without loops or zero weights. Repeats keep their maximum."""
    keys = np.empty(len(sources), np.int64)
    for start in range(0, len(keys), CHUNK):  # temporaries that fit the cache
        first, second = sources[start : start + CHUNK], targets[start : start + CHUNK]
        packed = np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second)
        keys[start : start + CHUNK] = np.where(first == second, -1, packed)
    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[order]
    is_new = keys >= 0
    is_new[1:] &= keys[1:] != keys[:-1]
    if weights is None:
        weights = np.ones(np.count_nonzero(is_new), np.float32)
    else:
        weights = np.maximum.reduceat(weights, np.flatnonzero(is_new))
    keys = keys[is_new]
    indptr = np.searchsorted(keys, np.arange(num_nodes + 1, dtype=np.int64) << 32)
    columns = keys.astype(np.int32)  # the low half
    del keys
    return _from_upper(weights, columns, indptr)


def mirrored(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, num_nodes: int
) -> sp.csr_array:
    """The adjacency of sorted, distinct pairs with row < column. Zero weights drop out."""
    indptr = np.searchsorted(rows, np.arange(num_nodes + 1, dtype=rows.dtype))
    return _from_upper(weights.astype(np.float32, copy=False), columns, indptr)


def _from_upper(weights: np.ndarray, columns: np.ndarray, indptr: np.ndarray) -> sp.csr_array:
    count = len(indptr) - 1
    index_type = sp.get_index_dtype(maxval=2 * len(columns) + count)
    parts = weights, columns.astype(index_type, copy=False), indptr.astype(index_type)
    upper = sp.csr_array(parts, shape=(count, count))
    return upper + upper.T.tocsr()


def entry_rows(matrix: sp.csr_array) -> np.ndarray:
    """The row of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def edge_list(adjacency: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and weights of each edge once, in the form that `mirrored` takes."""
    rows = entry_rows(adjacency)
    upper = np.flatnonzero(rows < adjacency.indices)
    return rows[upper], adjacency.indices[upper], adjacency.data[upper]


def with_values(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    """The same sparsity pattern, shared, with other values."""
    return sp.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def induced(adjacency: sp.csr_array, nodes: np.ndarray) -> sp.csr_array:
    """The adjacency among `nodes`, in their order."""
    part = adjacency[nodes][:, nodes]
    part.sort_indices()
    return part


def normalised(adjacency: sp.csr_array) -> sp.csr_array:
    """Â = D^-½ (A + I) D^-½, as a stock GCN computes it."""
    looped = adjacency + sp.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")
    scale = np.add.reduceat(looped.data, looped.indptr[:-1], dtype=np.float64) ** -0.5
    scale = scale.astype(np.float32)
    looped.data *= np.repeat(scale, np.diff(looped.indptr))
    looped.data *= scale[looped.indices]
    return looped
