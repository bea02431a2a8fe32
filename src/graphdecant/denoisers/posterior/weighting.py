"""How far to lean on the edges."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import logit

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._ops.adjacency import (
    map_values_dropping_zeros,
    matrix_blocks,
    row_slice,
    with_values,
)
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.numbering import EdgeIndexer, edge_values_by_entry
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.denoisers.posterior.edges import EdgeScores

KEEP_ALL = -30.0
"""A cutoff under which every edge is trusted."""
SOLID = 0.35
"""Dropping edges above this costs a GCN; keeping those below it costs layers without weights."""
MAX_WEIGHT = 1e6
"""Keeps the sum of a hub's weights finite in float32."""


class Evidence(NamedTuple):
    """What a weighting reads of some edges. `given` is None where all weigh 1."""

    log_odds: torch.Tensor
    log_agreement: torch.Tensor
    given: torch.Tensor | None


@dataclass(frozen=True)
class EvidenceTable:
    """The evidence on all edges, for passes to read from."""

    numbering: EdgeIndexer
    entry_edges: np.ndarray
    log_odds: torch.Tensor
    log_agreement: torch.Tensor
    is_weighted: bool

    @classmethod
    def of(cls, edges: EdgeScores) -> EvidenceTable:
        scores = edges.log_odds, edges.log_agreement
        return cls(edges.numbering, edges.entry_edges, *scores, edges.is_weighted)

    def blocks(self) -> list[slice]:
        return list(row_blocks(self.numbering.count, 8, self.log_odds.device))

    def of_edges(self, block: slice) -> Evidence:
        given = self._given(self.numbering.ends(block)[2]) if self.is_weighted else None
        return Evidence(self.log_odds[block], self.log_agreement[block], given)

    def of_entries(self, places: slice | np.ndarray) -> Evidence:
        edges = tensor(self.entry_edges[places], self.log_odds.device)
        scores = (part.index_select(0, edges) for part in (self.log_odds, self.log_agreement))
        return Evidence(
            next(scores), next(scores), self._given(places) if self.is_weighted else None
        )

    def _given(self, places: slice | np.ndarray) -> torch.Tensor:
        return tensor(self.numbering.adjacency.data[places], self.log_odds.device).double()


@dataclass(frozen=True)
class EdgeWeighting:
    """An edge weighs gain · sigmoid(log odds − cutoff) · (probability of one class)^agreement,
    times its given weight to the power `given`.

    The self-loop stays 1, so gain 0 is the features alone; the lowest cutoff trusts every edge.

    Attributes:
        neighbours: the weight at which nodes are joined to their nearest by features.
        unit: the typical weight before the gain on the fitted graph, so the gain keeps its meaning.
        min_trust: edges that look this little real are left out, since many layers take every
            listed edge at full strength. A strict cutoff does not count here.
        min_belief: the same for the weight before the gain, so real edges can go too.
        min_degree, min_agreement: see `EdgeScores.feature_neighbours`. Without these limits
            the neighbours cost a plain mean several points, and gain a GCN hardly any.
    """

    gain: float = 1.0
    agreement: float = 0.0
    cutoff: float = 0.0
    neighbours: float = 0.0
    given: float = 1.0
    unit: float = 1.0
    min_trust: float = SOLID
    min_belief: float = 0.0
    min_degree: int | None = 5
    min_agreement: float = 0.15

    @property
    def is_selective(self) -> bool:
        """Whether it favours some of the edges that look real over others."""
        return bool(self.agreement) or self.cutoff > 0

    def belief(self, evidence: Evidence) -> torch.Tensor:
        """Each edge's weight, from 0 to 1, before its given weight and the gain."""
        belief = (evidence.log_odds - self.cutoff).sigmoid_()
        belief *= evidence.log_odds > min(self.cutoff, 0) + float(logit(self.min_trust))
        if self.agreement:
            belief *= (self.agreement * evidence.log_agreement).exp_()
        return torch.threshold_(belief, self.min_belief, 0)

    def weights(self, evidence: Evidence) -> torch.Tensor:
        belief = self.belief(evidence)
        if evidence.given is not None:
            belief = belief * evidence.given**self.given
        return belief.div_(self.unit).clamp_(max=MAX_WEIGHT).float().mul_(self.gain)

    def calibrated(self, edges: EdgeScores) -> EdgeWeighting:
        """With `unit` set. Given weights are often skewed, so their mean is geometric."""
        table = EvidenceTable.of(edges)

        def sums(block: slice) -> np.ndarray:
            evidence = table.of_edges(block)
            belief = self.belief(evidence).double()
            logs = belief[:0] if evidence.given is None else belief * evidence.given.log()
            return torch.stack([belief.sum(), belief.square().sum(), logs.sum()]).cpu().numpy()

        mass, squares, logs = sum_blocks(sums, table.blocks())
        if not mass:
            return self
        return replace(self, unit=float(squares / mass * np.exp(self.given * logs / mass)))

    def kept_share(self, edges: EdgeScores) -> float:
        """The share of the edges that stay listed."""
        table = EvidenceTable.of(edges)

        def kept(block: slice) -> np.ndarray:
            evidence = Evidence(table.log_odds[block], table.log_agreement[block], None)
            return self.belief(evidence).count_nonzero().cpu().numpy()

        count = sum_blocks(kept, table.blocks()) if self.gain else 0
        return float(count) / max(len(edges.log_odds), 1)

    def feature_neighbours(self, edges: EdgeScores) -> sp.csr_array:
        return edges.feature_neighbours(self.min_degree, self.min_agreement)

    def apply(self, graph: Graph, edges: EdgeScores) -> Graph:
        """Self-loops are listed as in a condensed graph, so a mean over neighbours is defined."""
        return graph.derive(adjacency=self.adjacency(edges), self_loops=True)

    def edge_weights(self, edges: EdgeScores) -> np.ndarray:
        table = EvidenceTable.of(edges)
        return map_blocks(lambda b: self.weights(table.of_edges(b)).cpu().numpy(), table.blocks())

    def adjacency(self, edges: EdgeScores) -> sp.csr_array:
        """The weighted edges, without those of weight 0, and the feature neighbours."""
        adjacency, weights = edges.adjacency, self.edge_weights(edges)
        values = edge_values_by_entry(adjacency, edges.entry_edges, weights)
        if not self.neighbours:
            return map_values_dropping_zeros(adjacency, values)
        near = self.feature_neighbours(edges)

        def rows(block: slice) -> sp.csr_array:
            own = with_values(row_slice(adjacency, block), values(block))
            return own + row_slice(near, block) * np.float32(self.neighbours)

        return map_csr_blocks(rows, matrix_blocks(adjacency))
