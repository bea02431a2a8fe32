"""Bookkeeping on symmetric float32 CSR adjacency matrices with an empty diagonal."""

import numpy as np
import scipy.sparse as sp


def undirected(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, num_nodes: int
) -> sp.csr_array:
    """The adjacency of an edge list, without loops or zero weights. Repeats keep their maximum."""
    keep = sources != targets
    if weights is not None:
        keep &= weights > 0
    keys = np.minimum(sources, targets).astype(np.int64)
    keys <<= 32
    keys |= np.maximum(sources, targets)
    keys = keys[keep]
    if weights is None:
        keys.sort()
    else:
        order = np.argsort(keys)
        keys, weights = keys[order], weights[keep][order]
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    keys = keys[first]
    if weights is None:
        weights = np.ones(len(keys), np.float32)
    else:
        weights = np.maximum.reduceat(weights, np.flatnonzero(first))
    return mirrored(keys >> 32, keys & 0xFFFFFFFF, weights, num_nodes)


def mirrored(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, num_nodes: int
) -> sp.csr_array:
    """The adjacency of sorted, distinct pairs with row < column. Zero weights drop out."""
    index_type = sp.get_index_dtype(maxval=2 * len(rows) + num_nodes)
    indptr = np.zeros(num_nodes + 1, index_type)
    np.cumsum(np.bincount(rows, minlength=num_nodes), out=indptr[1:])
    upper = sp.csr_array(
        (weights.astype(np.float32, copy=False), columns.astype(index_type, copy=False), indptr),
        shape=(num_nodes, num_nodes),
    )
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
