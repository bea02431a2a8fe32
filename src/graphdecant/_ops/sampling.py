"""A bounded stand-in for the neighbourhoods of a few nodes in a large graph."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class Picks(NamedTuple):
    """Where each row's chosen entries start, their places in the matrix, and how many of its
    row's entries each stands for."""

    indptr: np.ndarray
    places: np.ndarray
    boost: np.ndarray


def picked_entries(matrix: sp.csr_array, rows: np.ndarray, limit: int) -> Picks:
    """All entries of `rows` if there are at most `limit`; else the longest rows give only some,
    evenly spaced."""
    starts = matrix.indptr[rows].astype(np.int64)
    lengths = matrix.indptr[rows + 1] - starts
    taken = np.minimum(lengths, _cap(lengths, limit))
    indptr = np.r_[0, np.cumsum(taken)].astype(np.int32)
    boost = np.repeat(lengths / np.maximum(taken, 1), taken)
    places = np.arange(0.5, indptr[-1])
    places -= np.repeat(indptr[:-1], taken)
    places *= boost
    return Picks(
        indptr, np.repeat(starts, taken) + places.astype(np.int64), boost.astype(np.float32)
    )


def _cap(lengths: np.ndarray, limit: int) -> int:
    """The most entries a row that keep the total within `limit`, and at least one."""
    longer_than = len(lengths) - np.cumsum(np.bincount(lengths))
    return max(int(np.searchsorted(np.cumsum(longer_than), limit, "right")), 1)


def distinct(nodes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique(nodes, return_inverse=True)` for nodes below `count`, without a sort."""
    places = np.zeros(count, np.int32)
    places.put(nodes, 1)
    found = np.flatnonzero(places)
    places[found] = np.arange(len(found))
    return found, places.take(nodes)


def thinned_rows(
    step: sp.csr_array, rows: np.ndarray, limit: int
) -> tuple[sp.csr_array, np.ndarray]:
    """An estimate of `step[rows]` with its diagonal exact, on only the columns that it needs;
    and those columns."""
    indptr, places, boost = picked_entries(step, rows, limit)
    row, columns = np.repeat(np.arange(len(rows)), np.diff(indptr)), step.indices[places]
    values = np.r_[step.data[places] * boost * (columns != rows[row]), step[rows, rows]]
    needed, columns = distinct(np.r_[columns, rows], step.shape[1])
    ends = np.r_[row, np.arange(len(rows))].astype(np.int32), columns
    return sp.csr_array((values, ends), shape=(len(rows), len(needed))), needed
