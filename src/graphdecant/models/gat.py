"""The graph attention network (Veličković et al. 2018), on PyG's `GATConv`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch_geometric.nn import GATConv

from graphdecant._ops.adjacency import entry_rows, rows_of
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import Hops, Inputs, Noise, Weights, dropout, glorot
from graphdecant.models.learned_product import LearnedProduct
from graphdecant.models.lesson import Lesson
from graphdecant.models.matrices import looped

BLOCK_FACTOR = 16


@dataclass(frozen=True, kw_only=True)
class GAT(Architecture):
    """`heads` attention heads that share `hidden` between them, ELU, then one head for the classes.

    `dropout` also acts on the attention. Edge weights are not read.
    """

    name = "gat"
    weighted = False
    heads: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "heads")

    def defaults(self, lesson: Lesson) -> dict[str, Any]:
        return super().defaults(lesson) | {"hidden": 64}  # as in the paper

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        width = -(-self.hidden // self.heads)
        layers = {
            "first": (lesson.graph.num_features, self.heads, width),
            "second": (self.heads * width, 1, lesson.num_classes),
        }
        weights = {}
        for name, (inputs, heads, outputs) in layers.items():
            weights[name] = glorot(rng, inputs, heads * outputs)
            weights[f"{name}_bias"] = np.zeros(heads * outputs)
            weights[f"{name}_att_src"] = glorot(rng, heads, outputs)[None]
            weights[f"{name}_att_dst"] = glorot(rng, heads, outputs)[None]
        return weights

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        hops = Hops(looped(graph.adjacency), nodes, 2, device)
        inputs = Inputs(graph.x, hops.sources, device, self.input_dropout)
        first = _Attention(weights, "first", hops.steps[0], hops.places(1), self.dropout)
        second = _Attention(weights, "second", hops.steps[1], hops.places(2, among=1), self.dropout)

        def run(noise: Noise) -> torch.Tensor:
            hidden = torch.nn.functional.elu(first(inputs.times(weights["first"], noise), noise))
            return second(dropout(hidden, self.dropout, noise) @ weights["second"], noise)

        return Forward(run, inputs.work + 8 * hops.work)


class _Layer(GATConv):
    """PyG's attention, with the messages summed by one sparse product a head."""

    product: LearnedProduct

    def propagate(self, edge_index: Any, size: Any, x: Any, alpha: torch.Tensor) -> torch.Tensor:
        return torch.stack(list(map(self.product, alpha.T.contiguous(), x[0].unbind(1))), 1)


class _Attention:
    """`GATConv` on rows already multiplied by its weight, so that sparse features stay sparse."""

    def __init__(
        self, weights: Weights, name: str, links: SparseMatrix, targets: torch.Tensor, rate: float
    ) -> None:
        self.parameters = {key: weights[f"{name}_{key}"] for key in ("att_src", "att_dst", "bias")}
        _, heads, width = self.parameters["att_src"].shape
        with torch.device("meta"):  # starts no weights, so draws no global random numbers
            self.layer = _Layer(1, width, heads, add_self_loops=False)
        self.layer.lin = torch.nn.Identity()
        self.rate = rate
        self.blocks = []
        # Large blocks, as the layer scores all sources for each; they bound the attention's memory.
        for block in entry_blocks(links.matrix.indptr // BLOCK_FACTOR, heads, device=links.device):
            part = rows_of(links.matrix, block)
            edges = tensor(np.stack([part.indices, entry_rows(part)], dtype=np.int64), links.device)
            self.blocks.append((targets[block], edges, LearnedProduct(part, links.device)))

    def __call__(self, rows: torch.Tensor, noise: Noise) -> torch.Tensor:
        parts = []
        with self.layer.register_edge_update_forward_hook(
            lambda layer, inputs, attention: dropout(attention, self.rate, noise)
        ):
            for targets, edges, product in self.blocks:
                self.layer.product = product
                inputs = (rows, rows.index_select(0, targets)), edges
                parts.append(torch.func.functional_call(self.layer, self.parameters, inputs))
        return torch.cat(parts)
