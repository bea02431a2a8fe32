"""Jin et al. (2022), "Graph Condensation for Graph Neural Networks"."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphdecant.condensers.gcond.relays import RELAYS
from graphdecant.condensers.matching import Matching
from graphdecant.errors import InputError
from graphdecant.kernels.adam import Adam
from graphdecant.settings import require_counts
from graphdecant.task import Task

RELAY_RATE = 0.01


@dataclass(frozen=True)
class GCond(Matching):
    """Make the condensed graph give a network the gradients that the real one gives it.

    An epoch trains a fresh relay on the condensed graph, and descends on
    Σ_t Σ_y (n'_y / max n') Σ_columns (1 − cos(∇L_y(θ_t), ∇L'_y(θ_t))) along its path θ_1 … θ_T.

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
        step: torch.Tensor,
        counts: list[int],
        task: Task,
        rng: np.random.Generator,
    ) -> torch.Tensor:
        relay = RELAYS[self.relay]
        whole, views = relay.condensed_views(x, step, counts)
        path = self.path(whole, counts, task, rng)
        targets = torch.eye(len(counts), device=x.device)[:, :, None]
        total = x.new_zeros(())
        for real, view, target, count in zip(
            relay.real_views(task, rng), views, targets, counts, strict=True
        ):
            wanted, given = (relay.gradients(side, target, path) for side in (real, view))
            total = total + count / max(counts) * sum(map(_distance, wanted, given))
        return total

    def path(
        self, whole: Any, counts: list[int], task: Task, rng: np.random.Generator
    ) -> list[torch.Tensor]:
        """Each layer's weights at the points of comparison, stacked."""
        relay = RELAYS[self.relay]
        shapes = relay.shapes(task.graph.num_features, len(counts))
        start = [(2 * rng.random(shape, np.float32) - 1) / shape[1] ** 0.5 for shape in shapes]
        optimiser = Adam.of(start, task.device)
        targets = torch.eye(len(counts)).repeat_interleave(torch.tensor(counts), 1).to(task.device)
        path = [weight.repeat(self.matches, 1, 1) for weight in optimiser.values]
        for point in range(1, self.matches):
            for _ in range(self.relay_steps):
                optimiser.step(relay.gradients(whole, targets, optimiser.values), RELAY_RATE)
            for stack, weight in zip(path, optimiser.values, strict=True):
                stack[point] = weight
        return path


def _distance(wanted: torch.Tensor, given: torch.Tensor) -> torch.Tensor:
    lengths = torch.linalg.vector_norm(wanted, dim=-1) * torch.linalg.vector_norm(given, dim=-1)
    return (1 - torch.linalg.vecdot(wanted, given) / (lengths + 1e-6)).sum()
