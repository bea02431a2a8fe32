"""A few eigenpairs of a sparse symmetric matrix."""

from typing import Literal

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

TOLERANCE = 1e-4


def eigenpairs(
    matrix: sp.csr_array, count: int, which: Literal["LA", "SA", "LM"]
) -> tuple[np.ndarray, np.ndarray]:
    """The largest ("LA"), smallest ("SA") or largest in magnitude ("LM"), the extreme first."""
    size = matrix.shape[0]
    if not count or not matrix.nnz:
        return np.zeros(min(count, size), np.float32), np.eye(size, min(count, size), dtype="f")
    if size <= 4 * count + 20:  # hardly more than the Lanczos basis would be
        values, vectors = np.linalg.eigh(matrix.toarray())
    else:
        start = np.random.default_rng(0).standard_normal(size)
        values, vectors = eigsh(matrix, count, which=which, v0=start, tol=TOLERANCE, rng=0)
    key = {"LA": -values, "SA": values, "LM": -np.abs(values)}[which]
    order = np.argsort(key, kind="stable")[:count]
    return values[order].astype(np.float32), np.ascontiguousarray(vectors[:, order], np.float32)
