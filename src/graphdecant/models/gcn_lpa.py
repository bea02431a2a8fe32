"""GCN-LPA (Wang and Leskovec 2020): edge weights learned so that labels propagate rightly."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.utils import softmax

from graphdecant._ops.adjacency import entry_rows, with_values
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph
from graphdecant.models.gcn import GCN, GCNNetwork
from graphdecant.models.layers import Inputs, Rng, dropout, parameter
from graphdecant.models.learned_product import LearnedProduct
from graphdecant.models.network import Objective
from graphdecant.models.training_data import TrainingData


class LPABatch(NamedTuple):
    """A whole graph. For each entry of `product`: its row, its logit's place, and if it has one."""

    inputs: Inputs
    nodes: torch.Tensor
    product: LearnedProduct
    rows: torch.Tensor
    places: torch.Tensor
    seen: torch.Tensor
    work: int


class GCNLPANetwork(GCNNetwork):
    no_decay = ("edge_logits",)
    edge_keys: torch.Tensor

    def init_parameters(self, rng: np.random.Generator) -> None:
        super().init_parameters(rng)
        self.register_buffer("edge_keys", torch.empty(0, dtype=torch.int64))
        self.edge_logits = parameter(np.zeros(0))

    def setup(self, data: TrainingData) -> None:
        keys = np.sort(edge_keys(self.config.links(data.graph), data.graph.x))
        keys = keys[np.r_[True, keys[1:] != keys[:-1]]]  # np.unique hashes, 20 times slower
        self.edge_keys = tensor(keys, data.device)
        self.edge_logits.data = self.edge_logits.new_zeros(len(keys))

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Any:
        links = self.config.links(graph)
        stored, keys = self.edge_keys.cpu().numpy(), edge_keys(links, graph.x)
        order = np.argsort(keys)  # a search for sorted keys stays in cache
        places = np.empty_like(order)
        places[order] = np.searchsorted(stored, keys[order]).clip(max=len(stored) - 1)
        inputs = Inputs(graph.x, np.arange(graph.num_nodes), device, self.config.input_dropout)
        return LPABatch(
            inputs,
            tensor(nodes, device),
            LearnedProduct(links, device),
            rows=tensor(entry_rows(links), device).long(),
            places=tensor(places, device),
            seen=tensor(stored[places] == keys, device),
            work=inputs.work + graph.adjacency.nnz,
        )

    def propagator(self, batch: LPABatch) -> Callable[[torch.Tensor], torch.Tensor]:
        """The product with the matrix that the current logits give."""
        pattern = batch.product.pattern
        logits = self.edge_logits.index_select(0, batch.places) * batch.seen + pattern.values.log()
        return partial(batch.product, softmax(logits, batch.rows, num_nodes=pattern.shape[0]))

    def forward(self, batch: Any, rng: Rng = None) -> torch.Tensor:
        step = self.propagator(batch)
        hidden = (step(batch.inputs.matmul(self.lin1.weight, rng)) + self.lin1.bias).relu_()
        logits = step(dropout(hidden, self.config.dropout, rng) @ self.lin2.weight)
        return logits.index_select(0, batch.nodes) + self.lin2.bias

    def objective(self, data: TrainingData) -> Objective:
        batch = self.prepare(data.graph, data.train_idx, data.device)
        nodes, y = batch.nodes, data.y_train
        known = y if y.ndim == 2 else torch.eye(self.out_channels, device=data.device)[y]

        def loss(rng: np.random.Generator) -> torch.Tensor:
            shown = tensor(rng.random(len(nodes)) < 0.5, data.device)
            step = self.propagator(batch)
            mass = known.new_zeros(data.graph.num_nodes, self.out_channels)
            for _ in range(self.config.rounds):
                mass = step(mass.index_copy(0, nodes[shown], known[shown]))
            losses = data.target.losses((mass[nodes[~shown]] + 1e-3).log(), y[~shown])
            propagation = losses.sum() / max(len(losses), 1)
            return data.loss(self(batch, rng)) + self.config.label_weight * propagation

        return Objective(loss, batch.work)


@dataclass(frozen=True, kw_only=True)
class GCNLPA(GCN):
    """A GCN on the row softmax of one logit an edge, trained on CE + λ CE(propagated labels).

    Each epoch, a random half of the training labels propagates and the other half is scored. On
    another graph an edge is known again by its ends' features; a new edge has the logit 0.

    Attributes:
        rounds: of label propagation.
        label_weight: λ.
    """

    name = "gcn-lpa"
    network = GCNLPANetwork
    needs_classes = True
    rounds: int = 5
    label_weight: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "rounds")
        require_numbers(self, "label_weight")


def edge_keys(links: sp.csr_array, x: Features) -> np.ndarray:
    """For each stored entry, a 64-bit hash of its two ends' features, rounded to bfloat16."""
    factors = np.random.PCG64(0).random_raw(x.shape[1] + 1) | np.uint64(1)
    hashes = np.empty(x.shape[0], np.uint64)
    for block in row_blocks(x.shape[0], x.shape[1] // 8):
        rows = sp.csr_array(x[block])
        rounded = (rows.data.view(np.uint32).astype(np.uint64) + 0x8000 >> 16) * (rows.data != 0)
        hashes[block] = with_values(rows, rounded) @ factors[1:]
    return (hashes[entry_rows(links)] * factors[0] + hashes[links.indices]).view(np.int64)
