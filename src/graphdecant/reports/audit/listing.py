"""The edges of a set by their places in its `edge_list`, without that list in memory."""

from collections.abc import Callable

import numpy as np

from graphdecant._ops.numbering import EdgeIndexer
from graphdecant.data.relations import EdgeSet

Reader = Callable[[slice], tuple[np.ndarray, np.ndarray, np.ndarray]]


def edge_reader(one: EdgeSet) -> Reader:
    """Gives the sources, the targets and the weights of a block of edges."""
    matrix = one.outgoing
    numbering = EdgeIndexer(matrix) if one.is_symmetric else None

    def read(block: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if numbering:
            sources, targets, places = numbering.ends(block)
            return sources, targets, matrix.data.take(places)
        places = np.arange(block.start, block.stop, dtype=matrix.indptr.dtype)
        sources = matrix.indptr.searchsorted(places, "right") - 1
        return sources, matrix.indices[block], matrix.data[block]

    return read


def edge_places(one: EdgeSet, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The places of those of a few pairs that are edges."""
    matrix, found = one.outgoing, []
    starts = EdgeIndexer(matrix).starts if one.is_symmetric else matrix.indptr
    for source, target in zip(sources, targets, strict=True):
        end = matrix.indptr[source + 1]
        listed = matrix.indices[end - (starts[source + 1] - starts[source]) : end]
        found += (starts[source] + np.flatnonzero(listed == target)).tolist()
    return np.array(found, np.int64)
