"""Dot products between sparse rows that have few columns in common, compiled."""

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.jit import compiled
from graphdecant._ops.lanes import prefetch

SLOTS = 1 << 14
AHEAD = 8
"""Pairs between asking for a row and reading it."""


def row_overlaps(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[rows[k]] · matrix[columns[k]] for each k. Each row's indices must be sorted."""
    # One signature, so that a read-only map does not cost a second compilation.
    parts = [part.view() for part in (matrix.indptr, matrix.indices[None], matrix.data)]
    parts += [np.array(ends, np.int64) for ends in (rows, columns)]
    for part in parts:
        part.flags.writeable = False
    return _overlaps(*parts)


@compiled(nogil=True)
def _overlaps(
    indptr: np.ndarray, table: np.ndarray, data: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The first row marks the low bits of its indices, once for a run of pairs. Only an index of
    the second that hits a mark is searched for."""
    indices, out = table[0], np.empty(len(rows), np.float32)
    starts, stops = indptr[columns], indptr[columns + 1]
    marks, own, first = np.zeros(SLOTS, np.bool_), indices[:0], 0
    for pair in range(len(rows)):
        if pair + AHEAD < len(rows):
            start = starts[pair + AHEAD]
            for line in range(start, min(stops[pair + AHEAD], start + 128) + 15, 16):
                prefetch(table, 0, line)
        if pair == 0 or rows[pair] != rows[pair - 1]:
            for index in own:
                marks[index & (SLOTS - 1)] = False
            first = indptr[rows[pair]]
            own = indices[first : indptr[rows[pair] + 1]]
            for index in own:
                marks[index & (SLOTS - 1)] = True
        total = np.float32(0)
        for entry in range(np.uint64(starts[pair]), np.uint64(stops[pair])):
            if marks[indices[entry] & (SLOTS - 1)]:
                place = np.searchsorted(own, indices[entry])
                if place < len(own) and own[place] == indices[entry]:
                    total += data[first + place] * data[entry]
        out[pair] = total
    return out
