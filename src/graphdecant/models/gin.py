"""The graph isomorphism network (Xu, Hu, Leskovec and Jegelka 2019)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import unweighted
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Inputs, Linear, ReceptiveField, Rng, dropout, matmul
from graphdecant.models.matrices import looped
from graphdecant.models.network import Batch, Network


class GINNetwork(Network):
    reads_degrees = False

    @property
    def hops(self) -> int:
        return 2

    def init_parameters(self, rng: np.random.Generator) -> None:
        widths = [self.in_channels, *[self.config.hidden] * 3, self.out_channels]
        self.lin1, self.lin2, self.lin3, self.lin4 = (
            Linear.uniform(*pair, rng) for pair in pairwise(widths)
        )

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Batch:
        links = looped(unweighted(graph).adjacency)
        field = ReceptiveField(looped(links) if graph.self_loops else links, nodes, 2, device)
        inputs = Inputs(graph.x, field.sources, device, self.config.input_dropout, field.steps[:1])
        return Batch(inputs, field, inputs.work + field.work)

    def forward(self, batch: Batch, rng: Rng = None) -> torch.Tensor:
        def first(block: slice, rows: torch.Tensor) -> torch.Tensor:
            hidden = self.lin2(rows.add_(self.lin1.bias).relu_()).relu_()
            return dropout(hidden, self.config.dropout, rng)

        def second(block: slice, rows: torch.Tensor) -> torch.Tensor:
            return self.lin4(self.lin3(rows).relu_())

        hidden = batch.inputs.matmul(self.lin1.weight, rng, first)
        return matmul(batch.field.steps[1], hidden, second, self.out_channels)


@dataclass(frozen=True, kw_only=True)
class GIN(Architecture):
    """Two layers of MLP(H + A H), with a ReLU between them. Each MLP has one hidden layer.

    Edge weights are not read. As in PyG, a listed self-loop counts the node once more.
    """

    name = "gin"
    network = GINNetwork
    reads_edge_weights = False
