"""The feature neighbours of a growing graph."""

import numpy as np
import torch

from graphdecant._ops.adjacency import map_values, row_slice
from graphdecant._ops.buckets import GrowingNeighbours, unpacked
from graphdecant._ops.growing import GrowingArray, GrowingMatrix, sorted_set
from graphdecant._ops.sorting import LOW_HALF, packed
from graphdecant.denoisers.posterior.edges import FEATURE_NEIGHBOURS, EdgeScores, chosen_neighbours
from graphdecant.denoisers.posterior.weighting import EdgeWeighting


class GrowingFeatureNeighbours:
    """Attributes:
    weights: of the pairs that are joined by features; 0 for those that no longer are.
    chosen: each node's own choice, as `chosen_neighbours` gives it.
    """

    def __init__(self, weighting: EdgeWeighting, edges: EdgeScores) -> None:
        self.weighting, near = weighting, weighting.feature_neighbours(edges)
        weight = np.float32(weighting.neighbours)
        self.weights = GrowingMatrix(map_values(near, lambda b: row_slice(near, b).data * weight))
        self.nearest = GrowingNeighbours(edges.embedding, edges.nearest)
        self.norms, self.trusted = GrowingArray(edges.norms), GrowingArray(edges.trusted_degrees)
        self.chosen = GrowingArray(edges.chosen(weighting.min_degree, weighting.min_agreement))
        self._recounted = np.zeros(0, int)

    def grow(self, norms: torch.Tensor) -> None:
        new = len(self.norms) + np.arange(len(norms))
        self.norms.extend(len(new), norms)
        self.trusted.extend(len(new))
        self.chosen.extend(len(new), new[:, None])
        self.weights.grow(len(self.norms))

    def count_trusted(self, ends: np.ndarray, before: np.ndarray, now: np.ndarray) -> None:
        """Of some edges: their ends, and whether they were and are trusted."""
        flipped = before != now
        self._recounted = ends[flipped].ravel()
        np.add.at(self.trusted.values, self._recounted, np.where(now[flipped], 1, -1).repeat(2))

    def add(
        self,
        embedding: torch.Tensor,
        logits: torch.Tensor,
        moved: np.ndarray,
        given: GrowingMatrix,
        first: np.ndarray,
        second: np.ndarray,
    ) -> np.ndarray:
        """After the `moved` nodes' logits changed, and edges from `first` to `second` joined the
        `given` ones. Returns the rows of `weights` that changed."""
        weighting, size = self.weighting, len(embedding)
        found = self.nearest.add(embedding) if size > len(self.nearest.keys) else moved[:0]
        keys, chosen = self.nearest.keys.values, self.chosen.values
        room = np.full(size, FEATURE_NEIGHBOURS)
        if weighting.min_degree is not None:
            room = weighting.min_degree - self.trusted.values
        has_moved, choosers = np.zeros(size, bool), np.flatnonzero(room > 0)
        has_moved[moved] = True
        watching = choosers[has_moved[unpacked(keys[choosers])[0]].any(1)]
        nodes = sorted_set(np.r_[found, moved, watching, self._recounted], size)
        tables = self.norms.tensor, logits, room[nodes], weighting.min_agreement
        before, chosen[nodes] = (
            chosen[nodes],
            chosen_neighbours(nodes, unpacked(keys[nodes]), *tables),
        )
        places = np.nonzero(before != chosen[nodes])
        one = np.r_[nodes[places[0]], nodes[places[0]], first]
        other = np.r_[before[places], chosen[nodes][places], second]
        pairs = np.unique(np.r_[packed(one, other), packed(other, one)])
        one, other = pairs >> 32, pairs & LOW_HALF
        is_near = (chosen[one] == other[:, None]).any(1) | (chosen[other] == one[:, None]).any(1)
        is_near &= (one != other) & (given.find(one, other) < 0)
        weights = is_near * np.float32(weighting.neighbours)
        differs = weights != self.weights.get(one, other)
        self.weights.set(one[differs], other[differs], weights[differs])
        return one[differs]
