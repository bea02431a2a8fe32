"""The `nn.Module` that the trainer fits and a model predicts with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import nn

from graphdecant.data.graph import Graph
from graphdecant.models.layers import Inputs, ReceptiveField, Rng
from graphdecant.models.training_data import TrainingData


class Batch(NamedTuple):
    """What most networks read of a graph. `work` counts the entries that a forward pass reads."""

    inputs: Inputs
    field: ReceptiveField
    work: int


class RootBatch(NamedTuple):
    """For layers that also read each node's own row.

    Attributes:
        roots: the features of the nodes that the first layer gives rows to.
        kept: for each later layer, its nodes' places among the rows of the layer before.
    """

    inputs: Inputs
    roots: Inputs
    field: ReceptiveField
    kept: list[torch.Tensor]
    work: int

    @classmethod
    def of(cls, graph: Graph, field: ReceptiveField, input_dropout: float) -> RootBatch:
        inputs = Inputs(graph.x, field.sources, field.device, input_dropout, field.steps[:1])
        roots = Inputs(graph.x, field.levels[1], field.device, input_dropout)
        kept = [field.places(level + 1, among=level) for level in range(1, len(field.steps))]
        return cls(inputs, roots, field, kept, inputs.work + roots.work)


class Objective(NamedTuple):
    """`loss(rng)` is the training loss under the current weights."""

    loss: Callable[[np.random.Generator], torch.Tensor]
    work: int


class Network(nn.Module, ABC):
    """`network(network.prepare(graph, nodes, device))` is the logits of `nodes`.

    All random numbers come from a generator that is handed in, so no global state is touched.

    Attributes:
        config: the `Architecture` that built it.
    """

    no_decay: ClassVar[tuple[str, ...]] = ()
    """The parameters on which weight decay does not act."""
    reads_degrees: ClassVar[bool] = True
    """Whether the sums of the edge weights of the nodes `hops` away matter too."""

    def __init__(
        self, config: Any, in_channels: int, out_channels: int, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.config, self.in_channels, self.out_channels = config, in_channels, out_channels
        self.init_parameters(rng)

    @property
    def hops(self) -> int | None:
        """A node's logits depend on the features this far away, and on the edges of nearer nodes.

        None if that is not known.
        """
        return None

    @abstractmethod
    def init_parameters(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Any:
        """A batch: all that the sorted `nodes` depend on and that no training step changes."""

    @abstractmethod
    def forward(self, batch: Any, rng: Rng = None) -> torch.Tensor:
        """The logits, with dropout if there is an `rng`. Without gradients they are read-only."""

    def setup(self, data: TrainingData) -> None:
        """Make whatever depends on the training graph, before the first step."""

    def objective(self, data: TrainingData) -> Objective:
        batch = self.prepare(data.graph, data.train_idx, data.device)
        return Objective(lambda rng: data.loss(self(batch, rng)), batch.work)

    @torch.no_grad()
    def predict(
        self, graph: Graph, device: torch.device, nodes: np.ndarray | None = None
    ) -> torch.Tensor:
        """The logits of the sorted `nodes`, or of all."""
        if nodes is None:
            nodes = np.arange(graph.num_nodes, dtype=graph.adjacency.indices.dtype)
        return self(self.prepare(graph, nodes, device))

    def weights(self) -> dict[str, torch.Tensor]:
        """What a file keeps."""
        return self.state_dict()

    def load_weights(self, weights: dict[str, torch.Tensor]) -> None:
        """Unlike `load_state_dict`, this also takes the sizes, which `setup` may have chosen."""
        for name, own in self.state_dict(keep_vars=True).items():
            own.data = weights[name]
