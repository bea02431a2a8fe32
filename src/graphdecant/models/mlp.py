"""A perceptron on the features alone: what a graph must improve on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Inputs, Linear, Rng, plus
from graphdecant.models.network import Network


class MLPNetwork(Network):
    @property
    def hops(self) -> int:
        return 0

    def init_parameters(self, rng: np.random.Generator) -> None:
        self.lin1 = Linear.uniform(self.in_channels, self.config.hidden, rng)
        self.lin2 = Linear.uniform(self.config.hidden, self.out_channels, rng)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Any:
        return Inputs(graph.x, nodes, device, self.config.input_dropout)

    def forward(self, batch: Any, rng: Rng = None) -> torch.Tensor:
        add_bias = plus(self.lin2.bias)
        return batch.two_layers(self.lin1, self.lin2, self.config.dropout, rng, add_bias)


@dataclass(frozen=True, kw_only=True)
class MLP(Architecture):
    """ReLU(X W₁ + b₁) · W₂ + b₂."""

    name = "mlp"
    network = MLPNetwork
    merges_relations = False
