"""A graph's edges, as given or cleaned, kept up to date while nodes and edges are added."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from graphdecant.data.graph import Graph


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
