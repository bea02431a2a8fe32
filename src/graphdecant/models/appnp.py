"""APPNP (Gasteiger, Bojchevski and Günnemann 2019, "Predict then Propagate")."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.graph import Graph
from graphdecant.kernels.adjacency import normalised
from graphdecant.kernels.tensors import tensor
from graphdecant.models.base import Forward
from graphdecant.models.layers import (
    Hops,
    Weights,
)
from graphdecant.models.mlp import MLP
from graphdecant.settings import require_counts, require_numbers


@dataclass(frozen=True, kw_only=True)
class APPNP(MLP):
    """Z ← (1 − α) Â Z + α H, `hops` times from Z = H = MLP(X), with α = `teleport`."""

    name = "appnp"
    hops: int = 10
    teleport: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "hops")
        require_numbers(self, "teleport", most=1)

    def pagerank_weights(self) -> np.ndarray:
        """The weight that the iteration gives to each power of Â."""
        remaining = (1 - self.teleport) ** np.arange(self.hops + 1)
        return np.r_[self.teleport * remaining[:-1], remaining[-1]].astype(np.float32)

    def hop_weights(self, weights: Weights, device: torch.device) -> torch.Tensor:
        return tensor(self.pagerank_weights(), device)

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        hops = Hops(normalised(graph.adjacency), nodes, self.hops, device)
        local = super().bind(weights, graph, hops.sources, device)
        shares = self.hop_weights(weights, device)
        return Forward(
            lambda noise: hops.polynomial(shares, local.run(noise)), local.work + hops.work
        )
