"""Features for nodes that have none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import shake_128

import numpy as np

from graphdecant._ops.adjacency import normalised
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import hash_ids
from graphdecant.data.provenance import Provenance
from graphdecant.data.relations import union
from graphdecant.io.encoding.base import Block, Encoder, Remarks
from graphdecant.io.limits import require_memory
from graphdecant.io.tables.table import Table
from graphdecant.preprocessing.edge_weights import relative_weights

DEGREE_FEATURES = 4
POSITION_FEATURES = 128
MAX_ANCHORS = 4096
MIN_SHARED = 0.02
HOPS = range(4, 17)
BYTES_A_NODE = 20 * (DEGREE_FEATURES + POSITION_FEATURES)


@dataclass(frozen=True)
class Structure(Encoder):
    """A node's degree profile, and its position among the nodes that were fitted on.

    The profile is log(1 + degree), its mean and spread over the neighbours, and the mean of that
    mean (after Cai and Wang 2018). The position is a row of (Â⁴ + … + Â¹⁶) R at unit length: a
    random projection, as in FastRP (Chen et al. 2019). R has random signs in the rows of the
    `anchors`, which are hashes of ids, and zeros elsewhere. A new node therefore adds no noise,
    and lands near the known nodes that it links to.

    Attributes:
        relative_weights: False in files of version 1, which took edge weights in their own unit.
    """

    anchors: list[int]
    relative_weights: bool = False

    @classmethod
    def fit(cls, ids: np.ndarray) -> Structure:
        return cls(None, "structure", np.sort(hash_ids(ids))[:MAX_ANCHORS].tolist(), True)

    @property
    def width(self) -> int:
        return DEGREE_FEATURES + POSITION_FEATURES

    def summary(self) -> str:
        return "degree profile and position in the graph"

    def is_anchored(self, ids: np.ndarray) -> bool:
        """Whether enough of these nodes are anchors for positions to mean what they did."""
        shared = np.isin(hash_ids(ids), np.array(self.anchors, np.uint64)).sum()
        rate = max(self.anchors) / 2**64  # the anchors are the nodes with the lowest hashes
        return shared > MIN_SHARED * min(len(self.anchors), rate * len(ids))

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        from graphdecant._utils.torch_state import default_torch_state

        require_memory(BYTES_A_NODE * graph.num_nodes, "the structural features")
        # Sums run in id order, so that the order of a table's rows changes no bit.
        order = np.argsort(graph.node_ids, kind="stable")
        graph = graph.merged().derive(provenance=Provenance(), timeline=None).subgraph(order)
        if self.relative_weights:
            graph = relative_weights(graph)
        block = np.empty((graph.num_nodes, self.width), np.float32)
        block[order, :DEGREE_FEATURES] = _degree_profile(graph)
        with default_torch_state():
            block[order, DEGREE_FEATURES:] = _position(graph, self.anchors)
        if not self.is_anchored(graph.node_ids):
            remarks.counts["with no path to a known node"] += graph.num_nodes
        return block


@dataclass(frozen=True)
class Degrees(Encoder):
    """log(1 + degree) in each relation.

    Attributes:
        relations: a type of edge, the kind at its other end, and "in", "out" or "both". Only a
            stated direction counts, as an assumed one may mean nothing.
    """

    relations: list[list[str]]

    @property
    def width(self) -> int:
        return len(self.relations)

    def summary(self) -> str:
        return "degree in each relation"

    def encode(self, table: Table, column: str, graph: Graph, remarks: Remarks) -> Block:
        block = np.zeros((graph.num_nodes, self.width), np.float32)
        for place, (name, kind, way) in enumerate(self.relations):
            matrices = {}
            for one in (one for one in graph.edge_sets if one.relation.name == name):
                if way != "out" and one.relation.source == kind:
                    matrices[id(one.incoming)] = one.incoming
                if way != "in" and one.relation.target == kind:
                    matrices[id(one.outgoing)] = one.outgoing
            if matrices:
                block[:, place] = np.log1p(np.diff(union(list(matrices.values())).indptr))
        return block


def fit_structure(graph: Graph) -> Callable[[str], list[Encoder]]:
    """Gives the encoders of a kind without columns, fitted on what precedes any split by time."""
    past = graph if graph.cuts is None else graph.derive(encoding=None).before(graph.cuts[0])
    structure = Structure.fit(past.node_ids)

    def encoders(kind: str) -> list[Encoder]:
        found = set()
        for one in (one for one in past.edge_sets if one.incoming.nnz):
            source, name, target = one.relation
            ways = ("in", "out") if one.directed and not one.is_symmetric else ("both", "both")
            found |= {(name, source, ways[0])} if target == kind else set()
            found |= {(name, target, ways[1])} if source == kind else set()
        degrees = Degrees(None, "structure", sorted(map(list, found)))
        return [structure, degrees] if degrees.width > 1 else [structure]

    return encoders


def _degree_profile(graph: Graph) -> np.ndarray:
    strength = graph.adjacency.sum(1, dtype=np.float64)
    strength[strength == 0] = 1
    degree = np.log1p(np.diff(graph.adjacency.indptr))
    mean, square = (graph.adjacency @ np.stack([degree, degree**2], 1)).T / strength
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    return np.stack([degree, mean, spread, graph.adjacency @ mean / strength], 1)


def _position(graph: Graph, anchors: list[int]) -> np.ndarray:
    import torch

    from graphdecant._ops.sparse import SparseMatrix

    hashes = hash_ids(graph.node_ids)
    rows = np.flatnonzero(np.isin(hashes, np.array(anchors, np.uint64)))
    digests = b"".join(
        shake_128(b"%d" % own).digest(POSITION_FEATURES // 8) for own in hashes[rows]
    )
    start = np.zeros((graph.num_nodes, POSITION_FEATURES), np.float32)
    start[rows] = (
        np.unpackbits(np.frombuffer(digests, np.uint8)).reshape(-1, POSITION_FEATURES) - 0.5
    )
    propagated = torch.from_numpy(start)
    adjacency = SparseMatrix(normalised(graph.adjacency))
    # Â keeps its top eigenvector, which says nothing of position and would drown the rest.
    stationary = torch.from_numpy(np.sqrt(graph.adjacency.sum(1) + 1, dtype=np.float32))
    stationary /= stationary.norm()
    propagated.addr_(stationary, stationary @ propagated, alpha=-1)
    position = torch.zeros_like(propagated)
    for hop in range(1, HOPS[-1] + 1):
        propagated = adjacency @ propagated
        if hop in HOPS:
            position += propagated
    return torch.nn.functional.normalize(position, eps=1e-12).numpy()
