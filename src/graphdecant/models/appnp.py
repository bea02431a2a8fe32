"""APPNP (Gasteiger, Bojchevski and Günnemann 2019, "Predict then Propagate")."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.models.base import Forward
from graphdecant.models.layers import Hops, Inputs, Noise, Weights, dropout, multiply
from graphdecant.models.mlp import MLP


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
        shares = self.hop_weights(weights, device)
        if len(weights["second_bias"]) <= self.hidden:
            local = super().bind(weights, graph, hops.sources, device)
            return Forward(
                lambda noise: hops.polynomial(shares, local.run(noise)), local.work + hops.work
            )
        inputs = Inputs(graph.x, hops.sources, device, self.input_dropout)

        def run(noise: Noise) -> torch.Tensor:
            """The last layer is linear, so with many classes the hops go over the narrower side."""

            def with_ones(block: slice, rows: torch.Tensor) -> torch.Tensor:
                hidden = dropout(rows.add_(weights["first_bias"]).relu_(), self.dropout, noise)
                return torch.nn.functional.pad(hidden, (0, 1), value=1.0)

            spread = hops.polynomial(shares, inputs.times(weights["first"], noise, with_ones))
            return multiply(spread, torch.vstack([weights["second"], weights["second_bias"]]))

        return Forward(run, inputs.work + hops.work)
