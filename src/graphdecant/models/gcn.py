"""The graph convolutional network (Kipf and Welling 2017)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._utils.settings import require_flags
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Inputs, Linear, ReceptiveField, Rng, matmul, plus
from graphdecant.models.matrices import looped, looped_where_isolated
from graphdecant.models.network import Batch, Network


class GCNNetwork(Network):
    @property
    def hops(self) -> int:
        return 2

    def init_parameters(self, rng: np.random.Generator) -> None:
        self.lin1 = Linear.glorot(self.in_channels, self.config.hidden, rng)
        self.lin2 = Linear.glorot(self.config.hidden, self.out_channels, rng)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Batch:
        matrix = normalised(self.config.links(graph), self_loops=False)
        field = ReceptiveField(matrix, nodes, 2, device)
        inputs = Inputs(graph.x, field.sources, device, self.config.input_dropout, field.steps[:1])
        return Batch(inputs, field, inputs.work)

    def forward(self, batch: Batch, rng: Rng = None) -> torch.Tensor:
        narrow = batch.inputs.two_layers(self.lin1, self.lin2, self.config.dropout, rng)
        return matmul(batch.field.steps[1], narrow, plus(self.lin2.bias))


@dataclass(frozen=True, kw_only=True)
class GCN(Architecture):
    """Â · ReLU(Â X W₁ + b₁) · W₂ + b₂, with Â = D^-½ (A + I) D^-½.

    Attributes:
        self_loops: False leaves I out, which helps where neighbours tend to differ in class.
    """

    name = "gcn"
    network = GCNNetwork
    self_loops: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_flags(self, "self_loops")

    def links(self, graph: Graph) -> sp.csr_array:
        """A + I. A node with no neighbours keeps its self-loop in any case, or it sees nothing."""
        return (looped if self.self_loops else looped_where_isolated)(graph.adjacency)
