"""ELU-GCN: a GCN with a second branch on a graph learned from the labels' influence."""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from graphdecant._ops.label_propagation import propagate_labels
from graphdecant._ops.sparse import gcn_adjacency
from graphdecant._ops.tensors import tensor
from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.elu.graph import EluGraph, learn_rows
from graphdecant.elu.loss import mean_entropy, pair_contrast
from graphdecant.models.base import Architecture
from graphdecant.models.gcn import GCN, GCNNetwork
from graphdecant.models.layers import Inputs, Linear, Rng, plus
from graphdecant.models.network import Batch, Objective
from graphdecant.models.trainer import fit
from graphdecant.models.training_data import TrainingData

DECAY_SHARE = 1 / 3
"""Of a GCN's weight decay. The entropy term regularises too, and with more it merges classes."""
RAMP_EPOCHS = 80
"""λ grows from 0 over this many epochs. At full weight from the start, one class can take all."""
LARGEST_VALUES = 1 << 27
"""Nodes × classes. Training holds about twenty arrays of that size."""


class EluBatch(NamedTuple):
    """`groups` has each node's choice among the distinct rows of S."""

    plain: Batch
    groups: torch.Tensor
    work: int


class EluGCNNetwork(GCNNetwork):
    """Beside a GCN's weights: the frozen teacher, and S folded into two small constant factors."""

    group_features: torch.Tensor
    group_links: torch.Tensor

    def init_parameters(self, rng: np.random.Generator) -> None:
        super().init_parameters(rng)
        self.head = Linear.glorot(self.out_channels, self.out_channels, rng)
        # Places for what `setup` or a file brings.
        teacher = dataclasses.replace(self.config.teacher(), hidden=1)
        self.teacher: Any = teacher.build(1, self.out_channels, np.random.default_rng(0))
        self.register_buffer("group_features", torch.empty(0))
        self.register_buffer("group_links", torch.empty(0))

    def setup(self, data: TrainingData) -> None:
        self.teacher = fit(self.config.teacher(), data).network
        learned = self.learn_graph(data.graph, data.device)
        self.group_features = tensor(learned.rows @ data.graph.x, data.device)
        self.group_links = tensor(learned.rows @ learned.left, data.device)

    def guess(self, graph: Graph, device: torch.device) -> torch.Tensor:
        """Each node's class according to the teacher."""
        return self.teacher.predict(graph, device).argmax(1)

    def probabilities(self, graph: Graph, device: torch.device) -> torch.Tensor:
        """H = softmax(MLP(X)): the teacher's layers on each node's own features."""
        first, second = self.teacher.lin1, self.teacher.lin2
        inputs = Inputs(graph.x, np.arange(graph.num_nodes), device)
        return inputs.two_layers(first, second, 0, None, plus(second.bias)).softmax(1)

    def learn_graph(self, graph: Graph, device: torch.device) -> EluGraph:
        """The ELU graph of a prepared graph whose labels are class positions."""
        groups, config = self.groups(graph, device), self.config
        h = self.probabilities(graph, device).cpu().numpy()
        rows = learn_rows(h, groups, config.ridge, config.rounds, config.keep)
        return EluGraph(groups, rows, graph.node_ids)

    def groups(self, graph: Graph, device: torch.device) -> np.ndarray:
        """`EluGraph.groups`."""
        guessed, y, classes = self.guess(graph, device), graph.training_labels, self.out_channels
        mass = propagate_labels(gcn_adjacency(graph.adjacency, device), y, classes)
        strongest = mass.amax(1)
        agrees = (mass.gather(1, guessed[:, None])[:, 0] == strongest) & (strongest > 0)
        groups = torch.where(agrees, guessed, 2 * classes).cpu().numpy()
        return np.where(y >= 0, classes + y, groups).astype(np.int32)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Any:
        """No label is read: each node takes the stored row of the teacher's class for it."""
        plain = super().prepare(graph, nodes, device)
        return EluBatch(plain, self.guess(graph, device)[tensor(nodes, device)], plain.work)

    def elu_branch(self, batch: EluBatch, rng: Rng) -> torch.Tensor:
        """S · ReLU(S X W₁ + b₁) · W₂ + b₂, computed once for each distinct row of S.

        There is no dropout: each row of S averages over so many nodes that it would cancel out.
        """
        sent = self.lin1(self.group_features).relu() @ self.lin2.weight
        return torch.addmm(self.lin2.bias, self.group_links, sent).index_select(0, batch.groups)

    def branches(self, batch: EluBatch, rng: Rng) -> tuple[torch.Tensor, ...]:
        """The logits on Â, on S, and fused."""
        first, second = super().forward(batch.plain, rng), self.elu_branch(batch, rng)
        return first, second, first.lerp(second, self.config.fusion)

    def forward(self, batch: Any, rng: Rng = None) -> torch.Tensor:
        return self.branches(batch, rng)[2]

    def objective(self, data: TrainingData) -> Objective:
        graph, device, contrast = data.graph, data.device, self.config.contrast
        nodes = np.arange(graph.num_nodes) if contrast else data.train_idx
        groups = tensor(self.groups(graph, device)[nodes], device)
        batch = self.prepare(graph, nodes, device)._replace(groups=groups)
        elu, train_idx = groups < 2 * self.out_channels, tensor(data.train_idx, device)
        epochs = itertools.count(1)

        def loss(rng: np.random.Generator) -> torch.Tensor:
            first, second, logits = self.branches(batch, rng)
            if not contrast:
                return data.loss(logits)
            weight = contrast * min(next(epochs) / RAMP_EPOCHS, 1)
            extra = self.contrastive_loss(first, second, logits, elu)
            return data.loss(logits.index_select(0, train_idx)) + weight * extra

        return Objective(loss, batch.work // 2)

    def project(self, logits: torch.Tensor) -> torch.Tensor:
        """The projection head that the branches share."""
        return torch.nn.functional.elu(self.head(logits))

    def contrastive_loss(
        self, first: torch.Tensor, second: torch.Tensor, logits: torch.Tensor, elu: torch.Tensor
    ) -> torch.Tensor:
        heads = self.project(first), self.project(second)
        return pair_contrast(*heads, elu, self.config.temperature) + mean_entropy(logits)


@dataclass(frozen=True, kw_only=True)
class EluGCN(GCN):
    """(1 − η) GCN(Â) + η GCN(S) with shared weights, trained on CE + λ (pair term + entropy).

    Attributes:
        fusion: η. With `contrast`, 0 gives a plain GCN.
        contrast: λ. 0 gives the ELU graph without the contrastive loss.
        temperature: τ of the pair term.
        ridge: β, the penalty on the entries of S.
        rounds: of the Woodbury iteration.
        keep: the share of each row of S that is kept.
    """

    name = "elu-gcn"
    network = EluGCNNetwork
    needs_classes = True
    fusion: float = 0.3
    contrast: float = 0.3
    temperature: float = 0.5
    ridge: float = 1000.0
    rounds: int = 0
    keep: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "rounds", least=0)
        require_numbers(self, "contrast", "temperature", "ridge")
        require_numbers(self, "fusion", "keep", most=1)
        for field in ("temperature", "ridge", "keep"):
            if not getattr(self, field):
                raise InputError(f"{field} is 0; expected a number above 0")

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        if data.condensed:
            raise InputError(
                "elu-gcn carries labels to unlabelled nodes, and every node of a condensed graph "
                "is labelled: train it on the real graph"
            )
        require_room(data.graph, data.target.num_outputs)
        plain = super().defaults(data)
        return plain | {"weight_decay": float(f"{plain['weight_decay'] * DECAY_SHARE:.2g}")}

    def teacher(self) -> Architecture:
        """The MLP pre-trains through the graph: alone, it guesses too poorly from few labels."""
        return GCN(
            self_loops=self.self_loops,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay / DECAY_SHARE,
            epochs=min(self.epochs, 300),
            patience=50,
        )


def require_room(graph: Graph, classes: int) -> None:
    if graph.num_nodes * classes > LARGEST_VALUES:
        raise InputError(
            f"graph has {graph.num_nodes:,} nodes, but an ELU graph of {classes:,} classes takes "
            f"at most {LARGEST_VALUES // classes:,}; use a subgraph or another model"
        )
