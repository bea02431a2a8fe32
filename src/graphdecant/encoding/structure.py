"""Features for a graph that has none."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from graphdecant.encoding.base import Block, Encoder
from graphdecant.graph import Graph
from graphdecant.holdout import hash_ids
from graphdecant.io.limits import require_memory
from graphdecant.io.tables.table import Table
from graphdecant.kernels.adjacency import normalised

DEGREE_FEATURES = 4
HASH_BITS = 64
STEPS = 6


@dataclass(frozen=True)
class Structure(Encoder):
    """A node's degree profile, and its position among the others. Nothing is fitted.

    The profile is log(1 + degree), its mean and spread over the neighbours, and the mean of that
    mean (after Cai and Wang 2018). The position is a row of Â^6 R at unit length, where R holds ±1
    for the bits of each id's hash (a random projection, as in FastRP, Chen et al. 2019). A new
    node therefore lands near the known nodes that it links to.
    """

    @property
    def width(self) -> int:
        return DEGREE_FEATURES + HASH_BITS

    @property
    def is_fitted(self) -> bool:
        return False

    def summary(self) -> str:
        return "degree profile and position in the graph"

    def encode(self, table: Table, column: str, graph: Graph) -> tuple[Block, str]:
        require_memory(12 * graph.num_nodes * self.width, "the structural features")
        # Sums run in id order, so that the order of a table's rows changes no bit.
        order = np.argsort(graph.node_ids, kind="stable")
        graph = graph.subgraph(order)
        block = np.empty((graph.num_nodes, self.width), np.float32)
        block[order, :DEGREE_FEATURES] = _degree_profile(graph)
        block[order, DEGREE_FEATURES:] = _position(graph)
        return block, ""


def _degree_profile(graph: Graph) -> np.ndarray:
    strength = graph.adjacency.sum(1, dtype=np.float64)
    strength[strength == 0] = 1
    degree = np.log1p(np.diff(graph.adjacency.indptr))
    mean, square = (graph.adjacency @ np.stack([degree, degree**2], 1)).T / strength
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return np.stack([degree, mean, spread, graph.adjacency @ mean / strength], 1)


def _position(graph: Graph) -> np.ndarray:
    bits = np.unpackbits(hash_ids(graph.node_ids).astype("<u8").view(np.uint8))
    position = bits.reshape(-1, HASH_BITS).astype(np.float32) * 2 - 1
    step = normalised(graph.adjacency)
    for _ in range(STEPS):
        position = step @ position
    return position / np.maximum(np.linalg.norm(position, axis=1, keepdims=True), 1e-30)
