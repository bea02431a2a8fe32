"""How far to lean on the edges, chosen on validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant.denoisers.posterior.trust import Edges
from graphdecant.kernels.adjacency import mirrored, with_values
from graphdecant.kernels.sparse import Sparse
from graphdecant.probes.judge import Judge

SCALES: dict[str, tuple[float, ...]] = {
    "gain": (0.0, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 16.0),
    "agreement": (0.0, 0.5, 1.0),
    "cutoff": (-30.0, -2.0, 0.0, 2.0, 4.0),
    "given": (0.0, 0.5, 1.0),
    "neighbours": (0.0, 0.025, 0.07, 0.2),
}
SPARSE_DEGREE = 6.0
"""Feature neighbours are tried only where a node has fewer trusted edges than this."""
HEAVIEST = 1e6
LIKE_RANDOM = 0.55
FAINT = 0.02
SOLID = 0.35


@dataclass(frozen=True)
class Dial:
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

    def belief(self, edges: Edges) -> np.ndarray:
        """Each edge's weight, from 0 to 1, before its given weight and the gain."""
        belief = (edges.log_odds - self.cutoff).sigmoid()
        belief *= (self.agreement * edges.log_agreement).exp()
        return belief.masked_fill_(belief < FAINT, 0).cpu().numpy()

    def weights(self, edges: Edges) -> np.ndarray:
        given = edges.weights.astype(np.float64) ** self.given if edges.is_weighted else 1.0
        weights = self.belief(edges) * (given * (self.gain / self.unit))
        return weights.clip(max=HEAVIEST).astype(np.float32, copy=False)

    def calibrated(self, edges: Edges) -> Dial:
        """With `unit` set. Given weights are often skewed, so their mean is geometric."""
        belief = self.belief(edges).astype(np.float64)
        if not belief.any():
            return self
        # Not `@`: NumPy's BLAS threads would go on spinning against torch's.
        unit = np.average(belief, weights=belief)
        if edges.is_weighted:
            unit *= np.exp(self.given * np.average(np.log(edges.weights), weights=belief))
        return replace(self, unit=float(unit))

    def adjacency(self, edges: Edges) -> sp.csr_array:
        count = edges.graph.num_nodes
        adjacency = mirrored(edges.rows, edges.columns, self.weights(edges), count)
        if not self.neighbours:
            return adjacency
        rows, columns = edges.feature_neighbours
        return adjacency + mirrored(rows, columns, np.full(len(rows), self.neighbours), count)

    def hard_adjacency(self, edges: Edges) -> sp.csr_array:
        """The given edges that weigh enough to be worth a full weight."""
        solid = (self.belief(edges) > SOLID) & (self.gain >= 0.1)
        return mirrored(edges.rows, edges.columns, solid, edges.graph.num_nodes)


def set_dial(edges: Edges, logits: list[torch.Tensor], judge: Judge) -> Dial:
    """Climb each scale in turn. A setting scores as the best of the `logits`, smoothed by it."""
    stacked = torch.cat(logits, 1)
    trusted_degree = 2 * float(edges.log_odds.sigmoid().sum()) / edges.graph.num_nodes
    names = [name for name in SCALES if name != "neighbours" or trusted_degree < SPARSE_DEGREE]
    names = [name for name in names if name != "given" or edges.is_weighted]
    extra = edges.feature_neighbours if "neighbours" in names else (edges.rows[:0],) * 2
    rows, columns = np.r_[edges.rows, extra[0]], np.r_[edges.columns, extra[1]]
    field = _TwoHops(rows, columns, edges.graph.num_nodes, judge.nodes)

    @cache
    def score(dial: Dial) -> float:
        added = np.full(len(extra[0]), dial.neighbours, np.float32)
        smoothed = field.smooth(np.r_[dial.calibrated(edges).weights(edges), added], stacked)
        return max(judge.score(part) for part in smoothed.chunk(len(logits), 1))

    def climb(best: Dial, rivals: list[Dial]) -> Dial:
        leader = max(rivals, key=score)
        return leader if score(leader) > score(best) + judge.resolution else best

    best = Dial(neighbours=SCALES["neighbours"][1] if "neighbours" in names else 0.0)
    rivals = [best, Dial(gain=0.25), Dial(gain=0.03), Dial(gain=0.0), Dial(cutoff=-30.0)]
    if edges.final.separation < LIKE_RANDOM:
        # Nothing sets these edges apart from random pairs, so they must prove their worth.
        best = Dial(gain=0.0)
    best = climb(best, rivals + [Dial(given=0.0)] * edges.is_weighted)
    previous = None
    while best != previous:
        previous = best
        for name in names:
            place = SCALES[name].index(getattr(best, name))
            beside = SCALES[name][max(place - 1, 0) : place + 2]
            best = climb(best, [replace(best, **{name: value}) for value in beside])
    return best.calibrated(edges)


class _TwoHops:
    """Rows `nodes` of Â², for any weights on one fixed list of edges."""

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, count: int, nodes: np.ndarray
    ) -> None:
        self.rows, self.columns, self.count = rows, columns, count
        edge, loops = np.arange(len(rows)), np.arange(count, dtype=rows.dtype)
        ends = np.r_[rows, columns, loops], np.r_[columns, rows, loops]
        place = sp.csr_array((np.r_[edge, edge, len(rows) + loops], ends), shape=(count, count))
        outer = place[nodes]
        near, compacted = np.unique(outer.indices, return_inverse=True)
        self.inner = place[near]
        self.outer = sp.csr_array(
            (outer.data, compacted.astype(outer.indptr.dtype), outer.indptr),
            (len(nodes), len(near)),
        )

    def smooth(self, weights: np.ndarray, values: torch.Tensor) -> torch.Tensor:
        degree = 1 + sum(np.bincount(end, weights, self.count) for end in (self.rows, self.columns))
        scale = (degree**-0.5).astype(np.float32)
        entries = np.r_[weights * scale[self.rows] * scale[self.columns], scale**2]
        for hop in (self.inner, self.outer):
            values = Sparse(with_values(hop, entries[hop.data]), values.device) @ values
        return values
