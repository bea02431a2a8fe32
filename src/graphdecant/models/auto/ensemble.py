"""The fitted members and their weights, as the network that a model predicts with."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import CPU, tensor
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.review import restore
from graphdecant.denoisers.base import Denoiser
from graphdecant.io.decant import dumps, loads
from graphdecant.models.auto.labels import LabelMemory, is_reached
from graphdecant.models.auto.perceptron import Perceptrons
from graphdecant.models.auto.statistics import Statistics, table_rows, table_width
from graphdecant.models.auto.trees import Trees
from graphdecant.models.auto.walker import Walker
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Rng
from graphdecant.models.network import Network

TABLE_LEARNERS: dict[str, Any] = {"trees": Trees, "perceptron": Perceptrons}
DENOISER = "posterior", {"mend_labels": False}

logger = logging.getLogger("graphdecant")


@dataclass(frozen=True)
class Member:
    """A learner on the table's rows, or a network.

    Attributes:
        weights: where no training label is near a node, and where one is.
    """

    name: str
    learner: Any
    reads_labels: bool = False
    weights: tuple[float, float] = (1.0, 1.0)

    def state(self) -> State:
        learner = self.learner
        if isinstance(learner, Network):
            stored = learner.config.describe() | {"weights": learner.weights()}
        else:
            stored = learner.state()
        return vars(self) | {"learner": stored}

    @classmethod
    def from_state(cls, state: State, in_channels: int, out_channels: int) -> Member:
        stored = state["learner"]
        if state["name"] in TABLE_LEARNERS:
            learner = TABLE_LEARNERS[state["name"]].from_state(stored)
        else:
            architecture = Architecture.resolve(stored["name"], stored["settings"])
            learner = architecture.build(in_channels, out_channels, np.random.default_rng(0))
            learner.load_weights({name: torch.tensor(w) for name, w in stored["weights"].items()})
        return cls(state["name"], learner, state["reads_labels"], tuple(state["weights"]))


class Ensemble(Network):
    """A weighted sum of its members' outputs. The table's learners run on the CPU.

    Attributes:
        denoising: the denoiser's state, if the training graph had random-looking edges.
        statistics: the table's columns.
        memory: the training labels, if they helped.
    """

    members: list[Member]
    denoising: State | None
    statistics: Statistics
    memory: LabelMemory | None

    def init_parameters(self, rng: np.random.Generator) -> None:
        self.assemble([], None, Statistics.plain(self.in_channels, None), None)

    def assemble(
        self,
        members: list[Member],
        denoising: State | None,
        statistics: Statistics,
        memory: LabelMemory | None,
    ) -> None:
        self.members, self.denoising = members, denoising
        self.statistics, self.memory = statistics, memory
        learners = [member.learner for member in members]
        self.networks: Any = nn.ModuleList(one for one in learners if isinstance(one, Network))

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Any:
        graph = denoised(graph, self.denoising, device)
        outputs = [network.predict(graph, device, nodes).cpu() for network in self.networks]
        return self.batch(graph, nodes, Walker(graph), outputs, device)

    def batch(
        self,
        graph: Graph,
        nodes: np.ndarray,
        walker: Walker,
        outputs: list[torch.Tensor],
        device: torch.device,
    ) -> Any:
        """From the denoised graph and what the networks output: with the table's two parts."""
        columns, labels = [], []
        if len(self.members) > len(outputs):
            columns = self.statistics.columns(walker)
            if self.memory and (recalled := walker.recall(self.memory)):
                labels = recalled[0].columns(walker, recalled[1])
            elif self.memory and walker.is_whole:
                logger.warning(
                    "this graph lacks the training nodes, by their ids and features, so their "
                    "labels cannot help: expect the score in info['without_labels']"
                )
        has_row = np.isin(graph.kinds[nodes], self.statistics.kinds)
        return nodes, has_row, columns, labels, outputs, device

    def forward(self, batch: Any, rng: Rng = None) -> torch.Tensor:
        """Zero for the kinds that had no labels."""
        nodes, has_row, columns, labels, outputs, device = batch
        weights = [m.weights for m in self.members if isinstance(m.learner, Network)]
        on_table = [m for m in self.members if not isinstance(m.learner, Network)]
        width, out_channels = table_width(columns), self.out_channels

        def summed(block: slice) -> torch.Tensor:
            own = np.flatnonzero(has_row[block])
            asked, index = nodes[block][own], tensor(own)
            total, side = torch.zeros(len(own), out_channels), torch.zeros_like(index)
            rows = table_rows(columns + labels, asked) if columns else total
            if labels:
                side = is_reached(labels, asked).long()
            for pair, found in zip(weights, outputs, strict=True):
                total += torch.tensor(pair)[side, None] * found[block][index]
            for member in on_table:
                weight = torch.tensor(member.weights)[side, None]
                if len(needed := weight[:, 0].nonzero()[:, 0]):
                    seen = rows[needed] if member.reads_labels else rows[needed, :width]
                    total[needed] += weight[needed] * member.learner(seen)
            return torch.zeros(block.stop - block.start, out_channels).index_copy_(0, index, total)

        blocks = row_blocks(len(nodes), max(width + table_width(labels), 4 * out_channels, 256))
        return map_blocks(summed, blocks).to(device)

    def weights(self) -> dict[str, torch.Tensor]:
        """One array: the bytes of a `.decant` file, which can hold the members' nested parts."""
        state = {
            "members": [member.state() for member in self.members],
            "denoising": self.denoising,
            "statistics": self.statistics.state(),
            "memory": self.memory and self.memory.state(),
        }
        return {"ensemble": tensor(np.frombuffer(dumps("ensemble", state), np.uint8).copy())}

    def load_weights(self, weights: dict[str, torch.Tensor]) -> None:
        state = loads(weights["ensemble"].numpy().tobytes(), "the model's ensemble")[1]
        sizes = self.in_channels, self.out_channels
        members = [Member.from_state(member, *sizes) for member in state["members"]]
        memory = state["memory"] and LabelMemory.from_state(state["memory"])
        if "statistics" in state:
            statistics = Statistics.from_state(state["statistics"])
        else:  # saved before there were relations
            statistics = Statistics.plain(self.in_channels, state["basis"])
        self.assemble(members, state["denoising"], statistics, memory)


def denoised(graph: Graph, state: State | None, device: torch.device = CPU) -> Graph:
    if state is None:
        return graph
    return restore(Denoiser.resolve(*DENOISER).apply(state, graph, device), graph)
