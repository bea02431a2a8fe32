"""APPNP (Gasteiger, Bojchevski and Günnemann 2019, "Predict then Propagate")."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.graph import Graph
from graphdecant.kernels.adjacency import normalised
from graphdecant.models.base import Forward
from graphdecant.models.layers import (
    Hops,
    Noise,
    Weights,
)
from graphdecant.models.mlp import MLP


@dataclass(frozen=True, kw_only=True)
class APPNP(MLP):
    """Z ← (1 − α) Â Z + α H, `hops` times from Z = H = MLP(X), with α = `teleport`."""

    name = "appnp"
    hops: int = 10
    teleport: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_counts("hops")
        self.require_numbers("teleport", below=1)

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        hops = Hops(normalised(graph.adjacency), nodes, self.hops, device)
        local = super().bind(weights, graph, hops.sources, device)
        places = [hops.places(level + 1) for level in range(self.hops)]

        def run(noise: Noise) -> torch.Tensor:
            start = logits = local.run(noise)
            for step, rows in zip(hops.steps, places, strict=True):
                own = start if len(rows) == len(start) else start.index_select(0, rows)
                logits = torch.lerp(step @ logits, own, self.teleport)
            return logits

        return Forward(run, local.work + hops.work)
