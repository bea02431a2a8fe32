"""The graph attention network (Veličković et al. 2018)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import elu, leaky_relu
from torch_geometric.utils import softmax

from graphdecant._ops.adjacency import entry_rows, row_slice
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Inputs, Linear, ReceptiveField, Rng, dropout, glorot
from graphdecant.models.learned_product import LearnedProduct
from graphdecant.models.matrices import looped
from graphdecant.models.network import Network
from graphdecant.models.training_data import TrainingData

BLOCK_FACTOR = 16
"""Blocks only bound the attention's memory, and each costs a gradient for all sources."""


class EdgeBlock(NamedTuple):
    """The edges into a block of rows. `targets` are those rows' places among the sources."""

    targets: torch.Tensor
    rows: torch.Tensor
    product: LearnedProduct


class GATBatch(NamedTuple):
    inputs: Inputs
    edges: list[list[EdgeBlock]]
    work: int


class Attention(torch.nn.Module):
    """PyG's `GATConv`, with the messages summed by one sparse product a head."""

    def __init__(self, in_channels: int, heads: int, width: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.lin = Linear.glorot(in_channels, heads * width, rng)
        self.att_src, self.att_dst = (glorot(rng, 1, heads, width) for _ in range(2))

    def forward(
        self, projected: torch.Tensor, edges: list[EdgeBlock], rate: float, rng: Rng
    ) -> torch.Tensor:
        """`projected` is the input times `lin.weight`, so that sparse features stay sparse."""
        messages = projected.view(-1, *self.att_src.shape[1:]).transpose(0, 1).contiguous()
        vectors, parts = torch.stack([self.att_src[0], self.att_dst[0]], 2), []
        as_source, as_target = (messages @ vectors).permute(2, 1, 0).contiguous()
        for targets, rows, product in edges:
            scores = as_source.index_select(0, product.pattern.indices.long())
            scores = scores + as_target.index_select(0, targets).index_select(0, rows)
            attention = softmax(leaky_relu(scores, 0.2), rows, num_nodes=len(targets))
            attention = dropout(attention, rate, rng).T.contiguous()
            parts.append(torch.hstack(list(map(product, attention, messages))))
        return torch.cat(parts) + self.lin.bias


class GATNetwork(Network):
    reads_degrees = False

    @property
    def hops(self) -> int:
        return 2

    def init_parameters(self, rng: np.random.Generator) -> None:
        heads = self.config.heads
        width = -(-self.config.hidden // heads)
        self.conv1 = Attention(self.in_channels, heads, width, rng)
        self.conv2 = Attention(heads * width, 1, self.out_channels, rng)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> GATBatch:
        field = ReceptiveField(looped(graph.adjacency), nodes, 2, device)
        inputs = Inputs(graph.x, field.sources, device, self.config.input_dropout)

        def blocks(level: int, heads: int) -> Iterator[EdgeBlock]:
            links, targets = field.steps[level].matrix, field.places(level + 1, among=level)
            for block in entry_blocks(links.indptr // BLOCK_FACTOR, heads, device=device):
                part = row_slice(links, block)
                rows = tensor(entry_rows(part), device).long()
                yield EdgeBlock(targets[block], rows, LearnedProduct(part, device))

        edges = [list(blocks(0, self.config.heads)), list(blocks(1, 1))]
        return GATBatch(inputs, edges, inputs.work + 8 * field.work)

    def forward(self, batch: GATBatch, rng: Rng = None) -> torch.Tensor:
        (first, second), rate = batch.edges, self.config.dropout
        hidden = elu(self.conv1(batch.inputs.matmul(self.conv1.lin.weight, rng), first, rate, rng))
        return self.conv2(dropout(hidden, rate, rng) @ self.conv2.lin.weight, second, rate, rng)


@dataclass(frozen=True, kw_only=True)
class GAT(Architecture):
    """`heads` attention heads that share `hidden` between them, ELU, then one head for the classes.

    `dropout` also acts on the attention. Edge weights are not read.
    """

    name = "gat"
    network = GATNetwork
    reads_edge_weights = False
    heads: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "heads")

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        return super().defaults(data) | {"hidden": 64}  # as in the paper
