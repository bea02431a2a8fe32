"""A deep GCN with linear skips and layer normalisation."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from graphdecant._ops.adjacency import normalised
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Linear, ReceptiveField, Rng, dropout, matmul, plus
from graphdecant.models.network import Network, RootBatch
from graphdecant.models.training_data import TrainingData


class ResidualLayer(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.conv = Linear.glorot(in_channels, out_channels, rng)
        self.skip = Linear.uniform(in_channels, out_channels, rng)
        self.norm = nn.LayerNorm(out_channels, dtype=torch.float32)

    def forward(self, products: torch.Tensor) -> torch.Tensor:
        """The layer's output, from Â H W + H W_skip."""
        return self.norm(products.add_(self.conv.bias + self.skip.bias)).relu_()


class DeepGCNNetwork(Network):
    @property
    def hops(self) -> int:
        return len(self.layers)

    def init_parameters(self, rng: np.random.Generator) -> None:
        hidden = self.config.hidden
        widths = [self.in_channels, *[hidden] * (self.config.layers - 1)]
        self.layers: Any = nn.ModuleList(ResidualLayer(width, hidden, rng) for width in widths)
        self.head = Linear.uniform(hidden, self.out_channels, rng)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> RootBatch:
        field = ReceptiveField(normalised(graph.adjacency), nodes, len(self.layers), device)
        return RootBatch.of(graph, field, self.config.input_dropout)

    def forward(self, batch: RootBatch, rng: Rng = None) -> torch.Tensor:
        first, *others = self.layers
        rate, skipped = self.config.dropout, batch.roots.matmul(first.skip.weight, rng)

        def first_layer(block: slice, rows: torch.Tensor) -> torch.Tensor:
            return dropout(first(rows.add_(skipped[block])), rate, rng)

        def later_layer(
            layer: Any, before: torch.Tensor, kept: torch.Tensor, block: slice, rows: torch.Tensor
        ) -> torch.Tensor:
            own = before[block] if len(kept) == len(before) else before.index_select(0, kept[block])
            return dropout(
                layer((rows @ layer.conv.weight).addmm_(own, layer.skip.weight)), rate, rng
            )

        hidden = batch.inputs.matmul(first.conv.weight, rng, first_layer)
        for layer, step, kept in zip(others, batch.field.steps[1:], batch.kept, strict=True):
            hidden = matmul(step, hidden, partial(later_layer, layer, hidden, kept))
        return matmul(hidden, self.head.weight, plus(self.head.bias))


@dataclass(frozen=True, kw_only=True)
class DeepGCN(Architecture):
    """`layers` times H ← ReLU(LayerNorm(Â H W + H W_skip + b)), then a linear head."""

    name = "deep"
    network = DeepGCNNetwork
    layers: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "layers")

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        # Normalised layers need no more width, and the decay's rule is for two plain ones.
        return super().defaults(data) | {"hidden": 64, "weight_decay": 5e-4}
