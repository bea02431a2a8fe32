"""How far to lean on the edges."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._ops.adjacency import matrix_blocks, rows_of, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.numbering import Numbering, at_entries
from graphdecant._ops.pruning import pruned
from graphdecant._ops.tensors import tensor
from graphdecant.denoisers.posterior.edges import Edges

HEAVIEST = 1e6
FAINT = 0.02
SOLID = 0.35


class Evidence(NamedTuple):
    """What a dial reads of some edges. `given` is None where all weigh 1."""

    log_odds: torch.Tensor
    log_agreement: torch.Tensor
    given: torch.Tensor | None


@dataclass(frozen=True)
class EvidenceTable:
    """The evidence on all edges, for passes to read from."""

    numbering: Numbering
    entry_edges: np.ndarray
    log_odds: torch.Tensor
    log_agreement: torch.Tensor
    is_weighted: bool

    @classmethod
    def of(cls, edges: Edges) -> EvidenceTable:
        judged = edges.log_odds, edges.log_agreement
        return cls(edges.numbering, edges.entry_edges, *judged, edges.is_weighted)

    def blocks(self) -> list[slice]:
        return list(row_blocks(self.numbering.count, 8, self.log_odds.device))

    def of_edges(self, block: slice) -> Evidence:
        given = self._given(self.numbering.ends(block)[2]) if self.is_weighted else None
        return Evidence(self.log_odds[block], self.log_agreement[block], given)

    def of_entries(self, places: slice | np.ndarray) -> Evidence:
        edges = tensor(self.entry_edges[places], self.log_odds.device)
        judged = (part.index_select(0, edges) for part in (self.log_odds, self.log_agreement))
        return Evidence(
            next(judged), next(judged), self._given(places) if self.is_weighted else None
        )

    def _given(self, places: slice | np.ndarray) -> torch.Tensor:
        return tensor(self.numbering.adjacency.data[places], self.log_odds.device).double()


@dataclass(frozen=True)
class EdgeWeighting:
    """An edge weighs gain · sigmoid(log odds − cutoff) · (chance of one class)^agreement,
    times its given weight to the power `given`.

    The self-loop stays 1, so gain 0 is the features alone; the lowest cutoff trusts every edge.
    Each node's nearest nodes by features join it at the weight `neighbours`. `unit` is the typical
    weight before the gain on the graph that the dial was set on, so the gain keeps its meaning.
    """

    gain: float = 1.0
    agreement: float = 0.0
    cutoff: float = 0.0
    neighbours: float = 0.0
    given: float = 1.0
    unit: float = 1.0

    def belief(self, evidence: Evidence) -> torch.Tensor:
        """Each edge's weight, from 0 to 1, before its given weight and the gain."""
        belief = (evidence.log_odds - self.cutoff).sigmoid_()
        if self.agreement:
            belief *= (self.agreement * evidence.log_agreement).exp_()
        return torch.threshold_(belief, FAINT, 0)

    def weights(self, evidence: Evidence) -> torch.Tensor:
        belief = self.belief(evidence)
        if evidence.given is not None:
            belief = belief * evidence.given**self.given
        return belief.div_(self.unit).clamp_(max=HEAVIEST).float().mul_(self.gain)

    def calibrated(self, edges: Edges) -> EdgeWeighting:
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

    def adjacency(self, edges: Edges) -> sp.csr_array:
        table = EvidenceTable.of(edges)
        weights = map_blocks(
            lambda b: self.weights(table.of_edges(b)).cpu().numpy(), table.blocks()
        )
        return _with_weights(edges, weights, self.neighbours)

    def hard_adjacency(self, edges: Edges) -> sp.csr_array:
        """The given edges that weigh enough to be worth a full weight."""
        table = EvidenceTable.of(edges)

        def solid(block: slice) -> np.ndarray:
            kept = (self.belief(table.of_edges(block)) > SOLID) & (self.gain >= 0.1)
            return kept.float().cpu().numpy()

        return _with_weights(edges, map_blocks(solid, table.blocks()), 0.0)


def _with_weights(edges: Edges, weights: np.ndarray, neighbours: float) -> sp.csr_array:
    """The edges with these weights, without those of weight 0, and the feature neighbours."""
    adjacency = edges.adjacency
    values = at_entries(adjacency, edges.entry_edges, weights)
    if not neighbours:
        return pruned(adjacency, values)
    near = edges.feature_neighbours

    def rows(block: slice) -> sp.csr_array:
        own = with_values(rows_of(adjacency, block), values(block))
        return own + rows_of(near, block) * np.float32(neighbours)

    return map_csr_blocks(rows, matrix_blocks(adjacency))
