"""APPNP (Gasteiger, Bojchevski and Günnemann 2019, "Predict then Propagate")."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Inputs, ReceptiveField, Rng, dropout, matmul
from graphdecant.models.mlp import MLPNetwork
from graphdecant.models.network import Batch


class APPNPNetwork(MLPNetwork):
    """A polynomial in a matrix, applied to an MLP's output. Subclasses choose other ones."""

    @property
    def hops(self) -> int:
        return len(self.coefficients()) - 1

    def activation(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.relu_()

    def matrix(self, graph: Graph) -> sp.csr_array:
        return normalised(graph.adjacency)

    def coefficients(self) -> torch.Tensor:
        """The weight that the iteration gives to each power of Â."""
        teleport = self.config.teleport
        remaining = (1 - teleport) ** np.arange(self.config.hops + 1)
        return self.lin1.weight.new_tensor(np.r_[teleport * remaining[:-1], remaining[-1]])

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Batch:
        field = ReceptiveField(self.matrix(graph), nodes, self.hops, device)
        inputs = Inputs(graph.x, field.sources, device, self.config.input_dropout)
        return Batch(inputs, field, inputs.work + field.work)

    def forward(self, batch: Batch, rng: Rng = None) -> torch.Tensor:
        # The last layer is linear, so with many classes the hops go over its narrower input.
        hops_first = self.out_channels > self.config.hidden

        def layers(block: slice, rows: torch.Tensor) -> torch.Tensor:
            hidden = dropout(self.activation(rows.add_(self.lin1.bias)), self.config.dropout, rng)
            if hops_first:
                return torch.nn.functional.pad(hidden, (0, 1), value=1.0)
            return self.lin2(hidden)

        local = batch.inputs.matmul(self.lin1.weight, rng, layers)
        spread = batch.field.polynomial(self.coefficients(), local)
        if hops_first:
            return matmul(spread, torch.vstack([self.lin2.weight, self.lin2.bias]))
        return spread


@dataclass(frozen=True, kw_only=True)
class APPNP(Architecture):
    """Z ← (1 − α) Â Z + α H, `hops` times from Z = H = MLP(X), with α = `teleport`."""

    name = "appnp"
    network = APPNPNetwork
    hops: int = 10
    teleport: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "hops")
        require_numbers(self, "teleport", most=1)
