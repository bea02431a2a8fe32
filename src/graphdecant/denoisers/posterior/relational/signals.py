"""What a graph says about a pair of nodes in one edge set, apart from that pair's own edges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from graphdecant._ops.pairs import sparse_pair_dots
from graphdecant._ops.tensors import gather, tensor
from graphdecant.data.relations import EdgeSet
from graphdecant.denoisers.posterior.relational.coupling import Coupling
from graphdecant.denoisers.posterior.relational.profiles import Profiles, Side
from graphdecant.denoisers.posterior.signals import AGREEMENT_FLOOR, HUB_DEGREE

SHRINKAGE = 2.0
"""A mean over neighbours counts this many more, who say nothing."""

Ends = Sequence[np.ndarray]
"""The sources and the targets of some pairs."""
Signals = dict[str, torch.Tensor]


class PairSignals:
    """Which signals there are depends only on the graph's kinds and relations.

    Attributes:
        degrees: each node's edges in this set, as a source and as a target.
        mean_degrees: over the nodes of each end's kind.
    """

    def __init__(self, profiles: Profiles, edges: EdgeSet) -> None:
        graph, self.device = profiles.graph, profiles.device
        self.kinds = [graph.kind_names.index(kind) for kind in edges.relation[::2]]
        self.sides: Sequence[Side] = profiles.sides(*self.kinds)
        self.places = profiles.places
        self.width, self.rates, self.joined = profiles.width, profiles.rates, profiles.joined
        self.all_degrees = np.diff(self.joined.indptr)
        self.is_symmetric = edges.is_symmetric
        self.has_triangles = bool(set.intersection(*(profiles.adjacent[k] for k in self.kinds)))
        self.degrees = [np.diff(matrix.indptr) for matrix in (edges.outgoing, edges.incoming)]
        self.mean_degrees = [
            edges.outgoing.nnz / max(len(profiles.members[kind]), 1) for kind in self.kinds
        ]

    @property
    def row_width(self) -> int:
        return max(side.sent.shape[1] for side in self.sides)

    def sent(self, ends: Ends) -> list[torch.Tensor]:
        sides = zip(self.sides, self._places(ends), strict=True)
        return [gather(side.sent, places) for side, places in sides]

    def __call__(
        self, ends: Ends, partners: Ends | None, coupling: Coupling, units: Sequence[float]
    ) -> Signals:
        """`partners` holds, for each source and for each target, the neighbour whose edge is left
        out: the other end, for an edge. Degrees are in `units`."""
        sent, left_out = self.sent(ends), None
        if partners is not None:
            left_out = sent if partners[0] is ends[1] else self.sent(partners[::-1])
        means = self._means(ends, left_out)
        by_end = [self._compare(sent[end], means[1 - end]) for end in (0, 1)]
        for own, nodes, degrees, unit in zip(by_end, ends, self.degrees, units, strict=True):
            degree = (degrees[nodes] + (partners is None)).astype(np.float32)
            own["degree"] = tensor(degree, self.device).div_(unit).log_()
        signals = {"coupling": coupling.score(*sent)}
        if self.is_symmetric:
            signals["coupling"] += coupling.score(*sent[::-1])
        for name in by_end[0] | by_end[1]:
            if self.is_symmetric:
                both = by_end[0][name], by_end[1][name]
                signals[f"greater {name}"] = torch.maximum(*both)
                signals[f"lesser {name}"] = torch.minimum(*both)
                continue
            for end, own in zip(("source", "target"), by_end, strict=True):
                signals |= {f"{end} {name}": own[name]} if name in own else {}
        if self.kinds[0] == self.kinds[1]:
            signals |= {f"shared {k}": v for k, v in self._compare(*sent).items()}
            signals |= {f"neighbours' {k}": v for k, v in self._compare(*means).items()}
        if self.has_triangles:
            signals["common neighbours"] = tensor(self._common(*ends), self.device).log1p_()
        return signals

    def _places(self, ends: Ends) -> list[torch.Tensor]:
        return [tensor(self.places[nodes], self.device) for nodes in ends]

    def _means(self, ends: Ends, left_out: list[torch.Tensor] | None) -> list[torch.Tensor]:
        """For each end, the mean of its other neighbours of the far end's kind."""
        means = []
        for end, (side, places) in enumerate(zip(self.sides, self._places(ends), strict=True)):
            sums, counts = gather(side.heard, places), side.counts[places] + SHRINKAGE
            if left_out:
                sums, counts = sums.sub_(left_out[1 - end]), counts - 1
            sums[:, self.width : self.width + len(self.rates)] += SHRINKAGE * self.rates
            means.append(sums.div_(counts[:, None]))
        return means

    def _compare(self, first: torch.Tensor, second: torch.Tensor) -> Signals:
        bounds = [self.width, self.width + len(self.rates)]
        features, classes, context = (first * second).tensor_split(bounds, 1)
        lift = (classes @ self.rates.reciprocal()).clamp_min_(0).add_(AGREEMENT_FLOOR)
        found = {"features": features.sum(1), "class": lift.log_()}
        return found | ({"context": context.sum(1)} if context.shape[1] else {})

    def _common(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        degrees = np.maximum(self.all_degrees[sources], self.all_degrees[targets])
        counted, common = np.flatnonzero(degrees <= HUB_DEGREE), np.zeros(len(sources), np.float32)
        common[counted] = self.overlaps(sources[counted], targets[counted])
        return common

    def overlaps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return sparse_pair_dots(self.joined, sources, targets)
