"""Jin et al. (2022), "Graph Condensation for Graph Neural Networks"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from graphdecant._ops.adam import Adam
from graphdecant._ops.tensors import tensor
from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_counts
from graphdecant.condensers.gcond.relays import RELAYS, gradients
from graphdecant.condensers.matching import Matching
from graphdecant.preprocessing.task import Task

RELAY_RATE = 0.01
GRADIENT_VALUES = 1 << 26
"""The most entries of class gradients in an epoch. They grow with the square of the classes."""


@dataclass(frozen=True)
class GCond(Matching):
    """Make the condensed graph give a network the gradients that the real one gives it.

    An epoch trains a fresh relay on the condensed graph, and descends on
    Σ_t Σ_y (n'_y / max n') Σ_columns (1 − cos(∇L_y(θ_t), ∇L'_y(θ_t))) along its path θ_1 … θ_T.
    Where the gradients of all classes would not fit, y runs over a random part of them.

    Attributes:
        relay: "sgc" or "gcn".
        matches: T, the points of the path at which gradients are compared.
        relay_steps: the relay's updates between two such points.
    """

    name = "gcond"

    relay: str = "sgc"
    matches: int = 4
    relay_steps: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "matches", "relay_steps")
        if not isinstance(self.relay, str) or self.relay not in RELAYS:
            raise InputError(f"relay is {self.relay!r}; choose from {', '.join(RELAYS)}")

    def loss(
        self,
        x: torch.Tensor,
        adj_norm: torch.Tensor | None,
        counts: list[int],
        task: Task,
        rng: np.random.Generator,
    ) -> torch.Tensor:
        relay = RELAYS[self.relay]
        whole, views = relay.condensed_views(x, adj_norm, counts)
        trajectory = self.trajectory(whole, counts, task, rng)
        classes: Any = np.arange(len(counts))
        if (most := max(GRADIENT_VALUES // sum(map(torch.numel, trajectory)), 1)) < len(classes):
            classes = rng.choice(classes, most, replace=False)
        total, largest = x.new_zeros(()), max(counts)
        for label, real in zip(classes, relay.real_views(task, classes, rng), strict=True):
            real_grads = gradients(relay, real, label, trajectory)
            condensed_grads = gradients(relay, views[label], label, trajectory, create_graph=True)
            total = total + counts[label] / largest * sum(
                map(_cosine_distance, real_grads, condensed_grads)
            )
        return total

    def trajectory(
        self, whole: Any, counts: list[int], task: Task, rng: np.random.Generator
    ) -> list[torch.Tensor]:
        """Each layer's weights at the points of comparison, stacked."""
        relay = RELAYS[self.relay]
        shapes = relay.shapes(task.graph.num_features, len(counts))
        start = [(2 * rng.random(shape, np.float32) - 1) / shape[1] ** 0.5 for shape in shapes]
        weights = [tensor(part, task.device).requires_grad_() for part in start]
        optimiser = Adam(weights, RELAY_RATE)
        labels = tensor(np.repeat(np.arange(len(counts)), counts), task.device)
        trajectory = [weight.detach().repeat(self.matches, 1, 1) for weight in weights]
        for point in range(1, self.matches):
            for _ in range(self.relay_steps):
                optimiser.zero_grad()
                cross_entropy(relay.logits(whole, weights).T, labels).backward()
                optimiser.step()
            for stack, weight in zip(trajectory, weights, strict=True):
                stack[point] = weight.detach()
        return trajectory


def _cosine_distance(real_grads: torch.Tensor, condensed_grads: torch.Tensor) -> torch.Tensor:
    lengths = torch.linalg.vector_norm(real_grads, dim=-1) * torch.linalg.vector_norm(
        condensed_grads, dim=-1
    )
    return (1 - torch.linalg.vecdot(real_grads, condensed_grads) / (lengths + 1e-6)).sum()
