"""A graph's edges, as given or cleaned, kept up to date while nodes and edges are added."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import entry_rows, matrix_blocks, row_slice, row_sums
from graphdecant._ops.growing import GrowingArray, GrowingMatrix
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.edge_weights import MAX_RATIO


class Links(Protocol):
    """A nodes × nodes matrix that is read by rows."""

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        """With sorted columns, and no stored zero."""

    def sums(self, rows: np.ndarray) -> np.ndarray: ...


class GrowingEdges(ABC):
    """Attributes:
    links: one for each of the graph's relations, in their order.
    is_scale_free: whether `rescale` multiplies all weights of a relation alike.
    """

    links: Sequence[Links]
    is_scale_free: bool = True

    @abstractmethod
    def add(self, rows: np.ndarray, part: Graph) -> np.ndarray | None:
        """Take in new nodes, and edges that are new or have a new weight.

        Args:
            rows: the sorted rows of the nodes that are new or have such an edge.
            part: those nodes, with scaled features and with just those edges.

        Returns:
            The sorted rows that changed in any relation. None if everything may have changed,
            after which this object is of no use.
        """

    @abstractmethod
    def rescale(self, factors: Sequence[float]) -> bool:
        """From now on, each edge set's given weights count this many times. False as for None."""


class GivenLinks:
    """A matrix as it was given, times a `factor`."""

    def __init__(self, matrix: sp.csr_array) -> None:
        def sums(block: slice) -> np.ndarray:
            part = row_slice(matrix, block)
            return row_sums(part.data, part.indptr).astype(np.float64)

        self.matrix, self.factor = GrowingMatrix(matrix), 1.0
        self.strength = GrowingArray(map_blocks(sums, matrix_blocks(matrix)))

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        part = self.matrix[rows]
        if self.factor != 1:
            ratios = part.data * np.float64(self.factor)
            part.data = ratios.clip(1 / MAX_RATIO, MAX_RATIO).astype(np.float32)
        return part

    def sums(self, rows: np.ndarray) -> np.ndarray:
        return self.strength.values[rows] * self.factor

    def grow(self, size: int) -> None:
        self.matrix.grow(size)
        self.strength.extend(size - len(self.strength))

    def set(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> None:
        before = self.matrix.get(rows, columns)
        self.matrix.set(rows, columns, weights)
        np.add.at(self.strength.values, rows, weights.astype(np.float64) - before)


class GivenEdges(GrowingEdges):
    """Edges that nothing cleans."""

    links: list[GivenLinks]

    def __init__(self, graph: Graph) -> None:
        self.links = list(map(GivenLinks, graph.relations.values()))
        self.sets = [place for place, one in enumerate(graph.edge_sets) for _ in one.relations]

    def add(self, rows: np.ndarray, part: Graph) -> np.ndarray:
        for links, matrix in zip(self.links, part.relations.values(), strict=True):
            links.grow(max(len(links.strength), rows[-1] + 1))
            links.set(rows[entry_rows(matrix)], rows[matrix.indices], matrix.data)
        return rows

    def rescale(self, factors: Sequence[float]) -> bool:
        for links, place in zip(self.links, self.sets, strict=True):
            links.factor = factors[place]
        return True
