"""What GCond and GCDM share: features and a learned adjacency that take turns at one loss."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_counts, require_flags, require_numbers
from graphdecant._utils.types import State
from graphdecant.condensers.adjacency_network import (
    initial_weights,
    learned_adjacency,
    normalised_dense,
)
from graphdecant.condensers.base import Condenser, condensed_graph
from graphdecant.condensers.classwise import initial_features, part_means
from graphdecant.condensers.optimiser import adam_step, initial_state, parameters
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task

CYCLE = 50
ADJACENCY_EPOCHS = 10
"""In each cycle, so many epochs train the adjacency, and the others the features."""
LARGEST_STRUCTURE = 1000
"""The adjacency network holds about 3 kB for each pair of condensed nodes."""


@dataclass(frozen=True)
class Matching(Condenser):
    """A step is an epoch: a fresh relay network, one loss and one Adam update.

    Attributes:
        feature_rate: the learning rate of X', as a share of the features' root mean square.
        adjacency_rate: the learning rate of the adjacency network.
        threshold: lighter edges are left out of the condensed graph.
        structure: False learns the features alone, on a graph with no edges.
        averaged_start: False starts X' from single real rows, as the papers do. Both losses see
            only sums over a class, so the noise of such rows largely stays in X'.
    """

    epochs: int = 150
    feature_rate: float = 0.1
    adjacency_rate: float = 1e-3
    threshold: float = 0.05
    structure: bool = True
    averaged_start: bool = True

    def __post_init__(self) -> None:
        require_counts(self, "epochs")
        require_numbers(self, "feature_rate", "adjacency_rate")
        require_numbers(self, "threshold", most=1)
        require_flags(self, "structure", "averaged_start")

    @abstractmethod
    def loss(
        self,
        x: torch.Tensor,
        adj_norm: torch.Tensor | None,
        counts: list[int],
        task: Task,
        rng: np.random.Generator,
    ) -> torch.Tensor:
        """How far (X', Â') is from the task's graph.

        `adj_norm` is Â', or None if there are no edges. `counts` has the nodes of each class.
        """

    def averages(self, task: Task, counts: np.ndarray) -> torch.Tensor:
        """The averaged start: counts[k] rows for each class k."""
        return part_means(task, counts)

    def steps(self, task: Task) -> int:
        return self.epochs

    def start(self, task: Task, labels: np.ndarray) -> State:
        if self.structure and len(labels) > LARGEST_STRUCTURE:
            raise InputError(
                f"size is {len(labels)}, but {self.name} learns an adjacency for at most "
                f"{LARGEST_STRUCTURE} nodes; lower it or set structure to false"
            )
        weights = []
        if self.structure and len(labels) > 1:
            rng = np.random.default_rng(task.seed)
            weights = initial_weights(task.graph.num_features, len(labels), rng)
        network = initial_state(weights, task.device)
        rows = self.averages(task, np.bincount(labels)) if self.averaged_start else None
        return initial_features(task, labels, rows) | {"epoch": 0, "network": network}

    def step(self, state: State, task: Task) -> State:
        (x,), weights = (parameters(state[name], task.device) for name in ("features", "network"))
        rng = np.random.default_rng([task.seed, state["epoch"]])
        counts = np.bincount(state["labels"]).tolist()

        def loss(x: torch.Tensor, weights: Sequence[torch.Tensor]) -> torch.Tensor:
            adj_norm = normalised_dense(learned_adjacency(x, weights)) if weights else None
            return self.loss(x, adj_norm, counts, task, rng)

        if weights and state["epoch"] % CYCLE < ADJACENCY_EPOCHS:
            adam_step(state["network"], lambda *w: loss(x, w), self.adjacency_rate, task.device)
        else:
            rate = self.feature_rate * state["scale"]
            adam_step(state["features"], partial(loss, weights=weights), rate, task.device)
        return state | {"epoch": state["epoch"] + 1}

    def snapshot(self, state: State, task: Task) -> Graph:
        (x,), weights = (parameters(state[name], task.device) for name in ("features", "network"))
        if not weights:
            return condensed_graph(x, state["labels"])
        adjacency = learned_adjacency(x, weights).cpu().numpy()
        return condensed_graph(x, state["labels"], adjacency * (adjacency >= self.threshold))
