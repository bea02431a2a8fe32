"""SGC (Wu et al. 2019, "Simplifying Graph Convolutional Networks")."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Inputs, Linear, ReceptiveField, Rng, plus
from graphdecant.models.network import Network


class SGCNetwork(Network):
    @property
    def hops(self) -> int:
        return self.config.hops

    def init_parameters(self, rng: np.random.Generator) -> None:
        self.lin = Linear.uniform(self.in_channels, self.out_channels, rng)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Inputs:
        field = ReceptiveField(normalised(graph.adjacency), nodes, self.config.hops, device)
        return Inputs(graph.x, field.sources, device, self.config.input_dropout, field.steps)

    def forward(self, batch: Inputs, rng: Rng = None) -> torch.Tensor:
        return batch.matmul(self.lin.weight, rng, plus(self.lin.bias))


@dataclass(frozen=True, kw_only=True)
class SGC(Architecture):
    """Âᵏ X W + b, with k = `hops`. It has no hidden layer."""

    name = "sgc"
    network = SGCNetwork
    hops: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "hops")
