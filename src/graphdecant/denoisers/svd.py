"""Entezari et al. (2020), "All You Need Is Low (Rank)"."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import edge_list, to_undirected
from graphdecant._ops.decomposition import eigenpairs
from graphdecant._ops.walks import CandidatePairs, within_hops
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.denoisers.tuned import Tuned
from graphdecant.preprocessing.task import Task

REACH = 256
LIGHTEST = 1e-3
"""Entries below this share of the heaviest given edge are left out."""


@dataclass(frozen=True)
class SVD(Tuned):
    """Replace the adjacency by the positive, sparse part of its best approximation of low rank.

    The approximation is kept in factors. Of its entries, those on the given edges survive, and
    each node's `neighbours` largest among the nodes two hops away.

    Attributes:
        rank: chosen on validation by default.
    """

    name = "svd"
    setting = "rank"

    rank: int | None = None
    neighbours: int = 10

    def __post_init__(self) -> None:
        require_counts(self, "rank", "neighbours")

    def choices(self, task: Task) -> tuple[int, ...]:
        return (5, 10, 15, 50, 100)

    def cleaner(
        self, graph: Graph, largest: int, device: torch.device
    ) -> Callable[[int], sp.csr_array]:
        values, vectors = eigenpairs(graph.adjacency, largest, "LM")
        nearby = within_hops(graph.adjacency, graph.x, 2, REACH)
        rows, columns, weights = edge_list(graph.adjacency)
        edges = CandidatePairs.of_edges(graph.adjacency)
        floor = LIGHTEST * weights.max(initial=0)

        def approximated(rank: int) -> sp.csr_array:
            right = np.ascontiguousarray(vectors[:, :rank])
            left = right * values[:rank]
            given = (rows, columns, edges.dots(left, right))
            new = nearby.best(nearby.dots(left, right), self.neighbours)
            sources, targets, entries = map(np.concatenate, zip(given, new, strict=True))
            return to_undirected(sources, targets, entries * (entries >= floor), graph.num_nodes)

        return approximated
