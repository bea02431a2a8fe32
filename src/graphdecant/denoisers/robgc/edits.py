"""The edges that RobGC may delete or add, each with its reliability (Eq. 10 and 11)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import edge_list, from_upper_triangle
from graphdecant._ops.walks import CandidatePairs
from graphdecant.data.graph import Graph
from graphdecant.denoisers.neighbours import typical_weight
from graphdecant.denoisers.robgc.reliability import Reliability
from graphdecant.denoisers.robgc.screening import screened

ROUNDING = 5e-7
"""A threshold may be one pair's very score, which another machine rounds otherwise."""


@dataclass(frozen=True)
class ScoredPairs:
    """Sorted, distinct pairs with row < column."""

    rows: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    scores: np.ndarray

    def above(self, threshold: float, num_nodes: int) -> sp.csr_array:
        weights = self.weights * (self.scores > np.float32(threshold + ROUNDING))
        return from_upper_triangle(self.rows, self.columns, weights, num_nodes)


@dataclass(frozen=True)
class Edits:
    num_nodes: int
    edges: ScoredPairs
    additions: ScoredPairs

    def adjacency(self, keep_above: float, add_above: float) -> sp.csr_array:
        kept = self.edges.above(keep_above, self.num_nodes)
        return kept + self.additions.above(add_above, self.num_nodes)


class Candidates:
    """A graph's edges with their x_i·x_j, and its candidate pairs, which no round changes."""

    def __init__(self, graph: Graph, candidates: CandidatePairs) -> None:
        self.graph = graph
        self.edges = CandidatePairs.of_edges(graph.adjacency)
        self.edge_dots = self.edges.dots(graph.x)
        self.candidates = candidates

    def edits(self, reliability: Reliability, neighbours: int) -> Edits:
        """Every edge, and each node's `neighbours` most reliable candidates."""
        count = self.graph.num_nodes
        edges = ScoredPairs(
            *edge_list(self.graph.adjacency), reliability.scores(self.edges, self.edge_dots)
        )
        pairs = screened(self.candidates, self.graph.x, reliability, neighbours)
        scores = reliability.scores(pairs, pairs.dots(self.graph.x))
        rows, columns, scores = pairs.best(scores, neighbours)
        keys = np.minimum(rows, columns) * count + np.maximum(rows, columns)
        keys, first = np.unique(keys, return_index=True)
        weights = np.full(len(keys), typical_weight(self.graph), np.float32)
        return Edits(count, edges, ScoredPairs(keys // count, keys % count, weights, scores[first]))
