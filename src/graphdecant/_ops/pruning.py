"""A sparse matrix with new values, of which the zeros drop out."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_csr_blocks
from graphdecant._ops.adjacency import matrix_blocks, rows_of, with_values


def pruned(matrix: sp.csr_array, values: Callable[[slice], np.ndarray]) -> sp.csr_array:
    """Like `revalued`, without the entries whose new value is 0."""

    def rows(block: slice) -> sp.csr_array:
        part = with_values(rows_of(matrix, block), values(block)).copy()
        part.eliminate_zeros()
        return part

    return map_csr_blocks(rows, matrix_blocks(matrix))
