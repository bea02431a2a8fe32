"""Edges to each node's nearest neighbours by features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import to_undirected
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.denoisers.neighbours import nearest_by_cosine, search_rows, typical_weight
from graphdecant.denoisers.tuned import Tuned
from graphdecant.preprocessing.task import Task


@dataclass(frozen=True)
class KNN(Tuned):
    """Join each node to the `neighbours` others of greatest cosine, and keep every given edge.

    A pair whose cosine is not above 0 is never joined. `neighbours` is chosen on validation by
    default.
    """

    name = "knn"
    setting = "neighbours"

    neighbours: int | None = None

    def __post_init__(self) -> None:
        require_counts(self, "neighbours")

    def choices(self, task: Task) -> tuple[int, ...]:
        return (1, 2, 3, 5, 10)

    def cleaner(
        self, graph: Graph, largest: int, device: torch.device
    ) -> Callable[[int], sp.csr_array]:
        nearest, cosines = nearest_by_cosine(search_rows(graph.x, device), largest)
        given, weight = graph.adjacency.astype(bool), np.float32(typical_weight(graph))

        def joined(count: int) -> sp.csr_array:
            rows, ranks = np.nonzero(cosines[:, :count] > 0)
            near = to_undirected(rows, nearest[rows, ranks], None, graph.num_nodes)
            return graph.adjacency + (near > given).astype(np.float32) * weight

        return joined
