"""A perceptron on means along paths through the relations, after SeHGNN (Yang et al. 2023)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.functional import silu

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.hops import ANY, Path, path_means
from graphdecant._ops.sparse import as_matrix, product, product_blocks
from graphdecant._ops.tensors import dense, tensor
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Linear, Rng, dropout, needs_grad, parameter
from graphdecant.models.network import Network, Objective
from graphdecant.models.training_data import TrainingData
from graphdecant.teachers.path_features import hops_of
from graphdecant.teachers.path_ridge import path_probe
from graphdecant.teachers.path_teacher import kind_components
from graphdecant.teachers.paths import MAX_FIRST_HOPS, MAX_HOPS, choose_layout

NO_HOP = -2
BATCH = 3000
MAX_SMALL_NODES = 5000
PENALTIES = 10.0 ** np.arange(-4, 3)


class Rows(NamedTuple):
    values: torch.Tensor
    work: int


class MetapathNetwork(Network):
    """A fixed linear fit, and a perceptron that learns what it leaves."""

    paths: torch.Tensor
    basis: torch.Tensor
    centre: torch.Tensor
    spread: torch.Tensor
    linear_weight: torch.Tensor
    reads_degrees = False

    def init_parameters(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.register_buffer("paths", torch.zeros(0, dtype=torch.long))
        for name in ("basis", "centre", "spread", "linear_weight"):
            self.register_buffer(name, torch.zeros(0))
        hidden = self.config.hidden
        self.lin1, self.lin2 = Linear.uniform(1, hidden, rng), Linear.uniform(hidden, hidden, rng)
        zeros = np.zeros((hidden + 1, self.out_channels))
        self.head = Linear(parameter(zeros[1:]), parameter(zeros[0]))

    @property
    def path_list(self) -> list[Path]:
        return [tuple(r for r in row if r != NO_HOP) for row in self.paths.tolist()]

    @property
    def hops(self) -> int:
        return max(1, *map(len, self.path_list))

    def setup(self, data: TrainingData) -> None:
        graph, task = data.graph, None if data.condensed else data.task
        if task is None:
            paths, self.basis = data.paths or _first_hops(graph), _row_space(graph, data)
        else:
            task = task if task.graph is graph else task.on(graph, data.validation or graph)
            layout = choose_layout(task)
            paths, probe = layout.paths, path_probe(task, layout).model
            weights, of_degrees = layout.split(probe.weight[:, 0])
            self.basis = kind_components(graph, data.seed).to(data.device)
            if self.basis.shape[1] < graph.num_features:
                read = weights.transpose(0, 1).flatten(1)
                self.basis = _span(torch.cat([self.basis, read / read.norm(dim=0).max()], 1))
        padded = [[*path, *[NO_HOP] * (MAX_HOPS - len(path))] for path in paths]
        self.paths = torch.tensor(padded, device=data.device)
        rows, width = self._rows(graph, data.train_idx, data.device), self.basis.shape[1]
        self.centre, variances = rows.mean(0), rows.var(0, correction=0)
        # One scale for a whole path, so that its faint directions stay faint.
        blocks = variances[: len(paths) * width].view(len(paths), width)
        blocks = blocks.amax(1).clamp_min(1e-4 * blocks.max()).repeat_interleave(width)
        self.spread = torch.cat([blocks, variances[len(blocks) :] + 0.1]).sqrt().clamp_min(1e-6)
        if task is None:
            weight, bias = _ridge((rows - self.centre) / self.spread, _ideal_outputs(data))
        else:
            weight = torch.cat([(self.basis.T @ weights).flatten(0, 1), of_degrees])
            weight, bias = weight * self.spread[:, None], probe.bias[0] + self.centre @ weight
        self.linear_weight = torch.cat([weight, bias[None]])
        self.lin1 = Linear.uniform(len(weight), self.config.hidden, self.rng).to(data.device)

    def _rows(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> torch.Tensor:
        hops, paths = hops_of(graph, device), self.path_list
        means = path_means(hops, paths, product(as_matrix(graph.x, device), self.basis))
        degrees = hops.log_degrees(nodes, dict.fromkeys(path[0] for path in paths if path))

        def joined(block: slice) -> torch.Tensor:
            index = tensor(nodes[block], device)
            return torch.cat([*(part.index_select(0, index) for part in means), degrees[block]], 1)

        return map_blocks(joined, row_blocks(len(nodes), len(means) * means[0].shape[1], device))

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Rows:
        rows = self._rows(graph, nodes, device)
        return Rows(rows, rows.numel() // 4)

    def objective(self, data: TrainingData) -> Objective:
        """Rows depend on no others, so a step reads only some of a large graph's."""
        rows, work = self.prepare(data.graph, data.train_idx, data.device)
        if len(rows) <= BATCH:
            return Objective(lambda rng: data.loss(self._outputs(rows, rng)), work)

        def loss(rng: np.random.Generator) -> torch.Tensor:
            some = tensor(rng.integers(len(rows), size=BATCH), data.device)
            return data.target.loss(self._outputs(rows[some], rng), data.y_train[some])

        return Objective(loss, work * BATCH // len(rows))

    def forward(self, batch: Rows, rng: Rng = None) -> torch.Tensor:
        rows = batch.values
        if needs_grad(self.head.weight):
            return self._outputs(rows, rng)
        blocks = product_blocks(rows, self.config.hidden)
        return map_blocks(torch.no_grad()(lambda block: self._outputs(rows[block], rng)), blocks)

    def _outputs(self, rows: torch.Tensor, rng: Rng) -> torch.Tensor:
        rows, rate = (rows - self.centre) / self.spread, self.config.dropout
        hidden = dropout(silu(self.lin1(dropout(rows, self.config.input_dropout, rng))), rate, rng)
        linear = torch.addmm(self.linear_weight[-1], rows, self.linear_weight[:-1])
        return linear + self.head(dropout(silu(self.lin2(hidden)), rate, rng))


@dataclass(frozen=True, kw_only=True)
class Metapath(Architecture):
    """Reads a node's own features, their means along useful paths of up to four hops, and its
    degree in each relation. A condensed result brings its teacher's paths."""

    name = "metapath"
    network = MetapathNetwork
    merges_relations = False

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        own = {"hidden": 64, "input_dropout": 0.0, "epochs": 200}
        return (
            super().defaults(data)
            | own
            | ({} if data.condensed else {"dropout": 0.2, "patience": 40})
        )


def _first_hops(graph: Graph) -> tuple[Path, ...]:
    count = len(graph.relations)
    own = [(r,) for r in range(count)] if 1 < count <= 4 * MAX_FIRST_HOPS else []
    return (), (ANY,), (ANY, ANY), *own


def _row_space(graph: Graph, data: TrainingData) -> torch.Tensor:
    """The directions in which a small graph's features vary: it can teach no others."""
    if graph.num_nodes > MAX_SMALL_NODES:
        return kind_components(graph, data.seed).to(data.device)
    return _span(tensor(dense(graph.x), data.device).T)


def _span(columns: torch.Tensor) -> torch.Tensor:
    directions, strengths, _ = torch.linalg.svd(columns, full_matrices=False)
    return directions[:, : max(int((strengths > 1e-4 * strengths[0]).sum()), 1)].contiguous()


def _ideal_outputs(data: TrainingData) -> torch.Tensor:
    labels = data.target.columns(data.y_train)
    if data.graph.y_soft is None and data.target.task != "regression":
        labels = labels.clamp(0.05, 0.95)
    return data.target.inverse_link(labels)


def _ridge(rows: torch.Tensor, outputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Weight and bias for centred rows, under the penalty of least leave-one-out error."""
    bias = outputs.mean(0)
    left, strengths, right = torch.linalg.svd(rows.double(), full_matrices=False)
    centred = (outputs - bias).double()
    projected = left.T @ centred

    def error(penalty: float) -> float:
        kept = strengths**2 / (strengths**2 + penalty)
        leverage = left.square() @ kept + 1 / len(rows)
        misses = centred - left @ (kept[:, None] * projected)
        return float((misses / (1 - leverage).clamp_min(1e-9)[:, None]).square().sum())

    factors = strengths / (strengths**2 + min(PENALTIES, key=error))
    return (right.T @ (factors[:, None] * projected)).float(), bias
