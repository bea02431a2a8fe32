"""GraphSAGE (Hamilton, Ying and Leskovec 2017) with the mean of all neighbours."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.sparse import matmul_rows
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import unweighted
from graphdecant.models.base import Architecture
from graphdecant.models.layers import ReceptiveField, Rng, dropout, matmul, needs_grad, uniform
from graphdecant.models.mlp import MLPNetwork
from graphdecant.models.network import RootBatch


class GraphSAGENetwork(MLPNetwork):
    reads_degrees = False

    @property
    def hops(self) -> int:
        return 2

    def init_parameters(self, rng: np.random.Generator) -> None:
        super().init_parameters(rng)
        self.root1 = uniform(rng, self.in_channels**-0.5, *self.lin1.weight.shape)
        self.root2 = uniform(rng, self.config.hidden**-0.5, *self.lin2.weight.shape)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> RootBatch:
        mean = normalised(unweighted(graph).adjacency, 1, 0, self_loops=graph.self_loops)
        field = ReceptiveField(mean, nodes, 2, device)
        return RootBatch.of(graph, field, self.config.input_dropout)

    def forward(self, batch: RootBatch, rng: Rng = None) -> torch.Tensor:
        roots, (kept,) = batch.roots, batch.kept

        def first_layer(block: slice, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            """What each node sends to its neighbours, and what the kept ones add themselves."""
            x = roots.dropped(rng)
            rows += x @ self.root1 if needs_grad(rows) else matmul_rows(x, block, self.root1)
            hidden = dropout(rows.add_(self.lin1.bias).relu_(), self.config.dropout, rng)
            sent = hidden @ self.lin2.weight
            if len(kept) == x.shape[0]:
                return sent, hidden @ self.root2
            low, high = torch.searchsorted(kept, kept.new_tensor([block.start, block.stop]))
            mine = kept[low:high] - block.start
            added = hidden.index_select(0, mine) @ self.root2
            return sent, torch.zeros_like(sent).index_copy_(0, mine, added)

        sent, added = batch.inputs.matmul(self.lin1.weight, rng, first_layer)

        def second_layer(block: slice, rows: torch.Tensor) -> torch.Tensor:
            return rows.add_(self.lin2.bias).add_(added.index_select(0, kept[block]))

        return matmul(batch.field.steps[1], sent, second_layer)


@dataclass(frozen=True, kw_only=True)
class GraphSAGE(Architecture):
    """Two layers of M H W + b + H W_root, where M averages over a node's neighbours.

    Edge weights are not read. A node is its own neighbour only if the graph lists self-loops.
    """

    name = "sage"
    network = GraphSAGENetwork
    reads_edge_weights = False
