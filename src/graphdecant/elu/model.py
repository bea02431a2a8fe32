"""ELU-GCN: a GCN with a second branch on a graph learned from the labels' influence."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphdecant._ops.label_propagation import spread_labels
from graphdecant._ops.sparse import propagator
from graphdecant._ops.tensors import tensor
from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.elu.graph import EluGraph, learn_rows
from graphdecant.elu.loss import mean_entropy, pair_contrast
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.fit import fit
from graphdecant.models.gcn import GCN
from graphdecant.models.layers import Noise, Weights, glorot
from graphdecant.models.lesson import Lesson
from graphdecant.models.mlp import MLP

TEACHER = "teacher."
"""The prefix of the pre-trained weights."""
DECAY_SHARE = 1 / 3
"""Of a GCN's weight decay. The entropy term regularises too, and with more it merges classes."""
RAMP_EPOCHS = 80
"""λ grows from 0 over this many epochs. At full weight from the start, one class can take all."""
LARGEST_VALUES = 1 << 27
"""Nodes × classes. Training holds about twenty arrays of that size."""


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

    def defaults(self, lesson: Lesson) -> dict[str, Any]:
        if lesson.condensed:
            raise InputError(
                "elu-gcn carries labels to unlabelled nodes, and every node of a condensed graph "
                "is labelled: train it on the real graph"
            )
        require_room(lesson.graph, lesson.num_classes)
        plain = super().defaults(lesson)
        return plain | {"weight_decay": float(f"{plain['weight_decay'] * DECAY_SHARE:.2g}")}

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Beside the GCN's weights: the teacher, and S folded into two small constant factors."""
        graph, classes = lesson.graph, lesson.num_classes
        pretrained = fit(self.teacher().settled(lesson), lesson).weights
        teacher = {TEACHER + name: weight for name, weight in pretrained.items()}
        learned = self.learn_graph(teacher, graph, lesson.device)
        return {
            **super().initial(lesson, rng),
            **{name: weight.cpu().numpy() for name, weight in teacher.items()},
            "head": glorot(rng, classes, classes),
            "head_bias": np.zeros(classes),
            "group_features": learned.rows @ graph.x,
            "group_links": learned.rows @ learned.left,
        }

    def teacher(self) -> Architecture:
        """The MLP pre-trains through the graph: alone, it guesses too poorly from few labels."""
        return GCN(
            self_loops=self.self_loops,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay / DECAY_SHARE,
            epochs=min(self.epochs, 300),
            patience=50,
        )

    @torch.no_grad()
    def guess(self, weights: Weights, graph: Graph, device: torch.device) -> torch.Tensor:
        """Each node's class according to the teacher."""
        return _teacher_logits(self.teacher(), weights, graph, device).argmax(1)

    @torch.no_grad()
    def probabilities(self, weights: Weights, graph: Graph, device: torch.device) -> torch.Tensor:
        """H = softmax(MLP(X)): the teacher's layers on each node's own features."""
        return _teacher_logits(MLP(), weights, graph, device).softmax(1)

    def learn_graph(self, weights: Weights, graph: Graph, device: torch.device) -> EluGraph:
        """The ELU graph of a prepared graph whose labels are class positions."""
        groups = self.groups(weights, graph, device)
        h = self.probabilities(weights, graph, device).cpu().numpy()
        return EluGraph(
            groups, learn_rows(h, groups, self.ridge, self.rounds, self.keep), graph.node_ids
        )

    def groups(self, weights: Weights, graph: Graph, device: torch.device) -> np.ndarray:
        """`EluGraph.groups`."""
        guessed, taught = self.guess(weights, graph, device), graph.training_labels
        classes = len(weights[TEACHER + "second_bias"])
        mass = spread_labels(propagator(graph.adjacency, device), taught, classes)
        strongest = mass.amax(1)
        agrees = (mass.gather(1, guessed[:, None])[:, 0] == strongest) & (strongest > 0)
        groups = torch.where(agrees, guessed, 2 * classes).cpu().numpy()
        return np.where(taught >= 0, classes + taught, groups).astype(np.int32)

    def elu_branch(
        self, weights: Weights, graph: Graph, groups: torch.Tensor
    ) -> Callable[[Noise], torch.Tensor]:
        """S · ReLU(S X W₁ + b₁) · W₂ + b₂, computed once for each distinct row of S.

        There is no dropout: each row of S averages over so many nodes that it would cancel out.
        """
        features, links = weights["group_features"].detach(), weights["group_links"].detach()

        def run(noise: Noise) -> torch.Tensor:
            hidden = torch.addmm(weights["first_bias"], features, weights["first"]).relu()
            logits = torch.addmm(weights["second_bias"], links, hidden @ weights["second"])
            return logits.index_select(0, groups)

        return run

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        """No label is read: each node takes the stored row of the teacher's class for it."""
        plain = super().bind(weights, graph, nodes, device)
        branch = self.elu_branch(weights, graph, self.guess(weights, graph, device))
        rows = tensor(nodes, device)
        return Forward(
            lambda noise: plain.run(noise).lerp(branch(noise)[rows], self.fusion), plain.work
        )

    def objective(self, weights: Weights, lesson: Lesson) -> Forward:
        graph, device = lesson.graph, lesson.device
        groups = tensor(self.groups(weights, graph, device), device)
        nodes = np.arange(graph.num_nodes) if self.contrast else lesson.taught
        plain = super().bind(weights, graph, nodes, device)
        branch = self.elu_branch(weights, graph, groups)
        elu, taught = groups < 2 * lesson.num_classes, tensor(lesson.taught, device)
        epochs = itertools.count(1)

        def run(noise: Noise) -> torch.Tensor:
            first, second = plain.run(noise), branch(noise)
            if not self.contrast:
                return lesson.loss(first.lerp(second[taught], self.fusion))
            logits = first.lerp(second, self.fusion)
            weight = self.contrast * min(next(epochs) / RAMP_EPOCHS, 1)
            extra = self.contrastive_loss(weights, first, second, logits, elu)
            return lesson.loss(logits.index_select(0, taught)) + weight * extra

        return Forward(run, plain.work // 2)

    def contrastive_loss(
        self,
        weights: Weights,
        first: torch.Tensor,
        second: torch.Tensor,
        logits: torch.Tensor,
        elu: torch.Tensor,
    ) -> torch.Tensor:
        pairs = pair_contrast(
            project(weights, first), project(weights, second), elu, self.temperature
        )
        return pairs + mean_entropy(logits)


def require_room(graph: Graph, classes: int) -> None:
    if graph.num_nodes * classes > LARGEST_VALUES:
        raise InputError(
            f"graph has {graph.num_nodes:,} nodes, but an ELU graph of {classes:,} classes takes "
            f"at most {LARGEST_VALUES // classes:,}; use a subgraph or another model"
        )


def _teacher_logits(
    network: Architecture, weights: Weights, graph: Graph, device: torch.device
) -> torch.Tensor:
    own = {name.removeprefix(TEACHER): w for name, w in weights.items() if name.startswith(TEACHER)}
    return network.bind(own, graph, np.arange(graph.num_nodes), device).run(None)


def project(weights: Weights, logits: torch.Tensor) -> torch.Tensor:
    """The projection head that the branches share."""
    return torch.nn.functional.elu(torch.addmm(weights["head_bias"], logits, weights["head"]))
