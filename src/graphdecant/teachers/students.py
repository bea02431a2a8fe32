"""Small networks of several families, which show how well a condensed graph teaches."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from graphdecant._ops.adam import Adam
from graphdecant._ops.adjacency import entry_rows, row_sums, with_values
from graphdecant._ops.sampling import distinct, picked_entries
from graphdecant._ops.sparse import SparseMatrix, product
from graphdecant._ops.tensors import tensor
from graphdecant.data.target import Target
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.layers import linear
from graphdecant.teachers.linear import features_of
from graphdecant.teachers.validation import Validator

FAMILIES = ("gcn", "sage", "attention", "gin", "residual", "mlp")
WITH_HEAD = ("gin", "residual")
"""The others end in their last aggregation."""
DEPTH = 3
"""Of the residual network. The others have two layers."""
HIDDEN = 64
HEADS = 4
WEIGHT_DECAY = 3e-4
TRIAL_RATE, TRIAL_STEPS = 0.025, 80
"""A short run, at a high rate, that ends about where a usual one does."""
TRIAL_NODES = 3000
FAN_OUT = 10
"""Neighbours read for a node of a sample, on average. Only the busiest nodes' are sampled."""
MAX_ENTRIES = 150_000
"""Read by each layer below the last."""


def depth(families: tuple[str, ...]) -> int:
    return DEPTH if "residual" in families else 2


class Block:
    """The edges and self-loops into some `rows` of a graph, from the nodes `sources`."""

    def __init__(
        self, adjacency: sp.csr_array, rows: np.ndarray, limit: int, device: torch.device
    ) -> None:
        indptr, places, boost = picked_entries(adjacency, rows, limit)
        self.sources, columns = distinct(np.r_[rows, adjacency.indices[places]], adjacency.shape[0])
        own, shape = columns[: len(rows)], (len(rows), len(self.sources))

        def looped(values: np.ndarray) -> sp.csr_array:
            loops = (np.ones(len(rows), np.float32), own, np.arange(len(rows) + 1, dtype=np.int32))
            edges = sp.csr_array((values, columns[len(rows) :], indptr), shape)
            return edges + sp.csr_array(loops, shape)

        counts, weights = looped(boost), looped(boost * adjacency.data[places])
        around = picked_entries(adjacency, self.sources, FAN_OUT * len(self.sources) + limit)
        degree = 1 + row_sums(around.boost * adjacency.data[around.places], around.indptr)
        scale = (degree**-0.5).astype(np.float32)
        weights.data *= scale[own][entry_rows(weights)] * scale[weights.indices]
        means = counts.data / row_sums(counts.data, counts.indptr)[entry_rows(counts)]
        self.own = tensor(own, device)
        self.sum, self.gcn = SparseMatrix(counts, device), SparseMatrix(weights, device)
        self.mean = SparseMatrix(with_values(counts, means), device)

    @cached_property
    def _targets(self) -> torch.Tensor:
        return tensor(entry_rows(self.sum.matrix), self.sum.device).long()

    def attend(self, h: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        """GAT's mean of `h` for each head. `scores` is sources × 2 heads."""
        edges = self.sum
        sent, received = scores.chunk(2, 1)
        received = received.index_select(0, self.own).index_select(0, self._targets)
        logits = nn.functional.leaky_relu(sent.index_select(0, edges.indices) + received, 0.2)
        weights = logits.clamp(-20, 20).exp() * edges.values[:, None]
        messages = (
            weights[:, :, None]
            * nn.functional.pad(h, (0, 1), value=1.0).index_select(0, edges.indices)[:, None]
        )
        sums = h.new_zeros(len(self.own), *messages.shape[1:]).index_add(0, self._targets, messages)
        return (sums[..., :-1] / sums[..., -1:]).flatten(1)


class ReceptiveField(NamedTuple):
    """What some layers read to reach some nodes. `x` has the rows of the first block's sources."""

    x: torch.Tensor
    blocks: tuple[Block, ...]

    @classmethod
    def whole(cls, adjacency: sp.csr_array, x: torch.Tensor) -> ReceptiveField:
        return cls(x, (Block(adjacency, np.arange(len(x)), adjacency.nnz, x.device),) * DEPTH)

    @classmethod
    def around(
        cls, adjacency: sp.csr_array, x: torch.Tensor, nodes: np.ndarray, depth: int
    ) -> ReceptiveField:
        blocks = [Block(adjacency, nodes, FAN_OUT * len(nodes), x.device)]
        while len(blocks) < depth:
            rows = blocks[0].sources
            blocks.insert(0, Block(adjacency, rows, max(MAX_ENTRIES, 2 * len(rows)), x.device))
        return cls(x[tensor(blocks[0].sources, x.device)], tuple(blocks))


class Student(nn.Module):
    """Rounds of one family's aggregation, then a linear head, with its own optimiser."""

    def __init__(
        self, family: str, x: torch.Tensor, target: Target, generator: torch.Generator, rate: float
    ) -> None:
        super().__init__()
        self.family, self.target, self.age, width = family, target, 0, x.shape[1]
        copies = 2 if family in ("sage", "residual") else 1
        if family == "attention":
            self.scores = nn.ModuleList(
                [linear(width, 2 * HEADS, generator), linear(HIDDEN, 2, generator)]
            )
        inputs = [width * (HEADS if family == "attention" else copies)]
        inputs += [copies * HIDDEN] * (depth((family,)) - 1) + [HIDDEN] * (family in WITH_HEAD)
        self.layers = nn.ModuleList(
            linear(size, HIDDEN if place < len(inputs) else target.num_outputs, generator)
            for place, size in enumerate(inputs, 1)
        )
        self.to(x.device)
        self.optimiser = Adam(self.parameters(), rate, weight_decay=WEIGHT_DECAY)

    def forward(self, field: ReceptiveField) -> torch.Tensor:
        h, spare = field.x, len(field.blocks) - depth((self.family,))
        for block in field.blocks[:spare]:
            h = h.index_select(0, block.own)
        for place, layer in enumerate(self.layers):
            if place:
                h = (
                    nn.functional.layer_norm(h, (HIDDEN,)) if self.family == "residual" else h
                ).relu()
            if spare + place < len(field.blocks):
                h = self._aggregate(h, field.blocks[spare + place], place)
            h = layer(h)
        return h

    def loss(self, field: ReceptiveField, y: torch.Tensor) -> torch.Tensor:
        return self.target.losses(self(field), y).mean()

    def _aggregate(self, h: torch.Tensor, block: Block, layer: int) -> torch.Tensor:
        if self.family == "attention":
            return block.attend(h, self.scores[layer](h))
        if self.family == "gcn":
            return block.gcn @ h
        own = h.index_select(0, block.own)
        if self.family == "gin":
            return own + block.sum @ h
        if self.family == "mlp":
            return own
        return torch.cat([own, (block.mean if self.family == "sage" else block.gcn) @ h], 1)

    @torch.enable_grad()
    def fit(self, field: ReceptiveField, y: torch.Tensor, steps: int) -> Student:
        """Some more steps on hard or soft labels."""
        for _ in range(steps):
            self.optimiser.zero_grad()
            self.loss(field, y).backward()
            self.optimiser.step()
        self.age += steps
        return self


class StudentScorer:
    """Scores what students learn from small graphs whose features are coordinates in `basis`."""

    def __init__(self, task: Task, basis: torch.Tensor, layers: int = 2) -> None:
        self.target, self.seed, self.validator = (
            task.target,
            task.seed,
            Validator(task, TRIAL_NODES),
        )
        self._rows = Validator.of(task).nodes.searchsorted(self.validator.nodes)
        coordinates = product(features_of(task, task.validation), basis)
        self.field = ReceptiveField.around(
            task.validation.adjacency, coordinates, self.validator.nodes, layers
        )

    def score_of(self, logits: torch.Tensor) -> float:
        """For logits on all nodes of the task's own validator, of which the scorer has a sample."""
        return self.validator.score(logits[self._rows])

    def logits(self, field: ReceptiveField, y: torch.Tensor, family: str) -> torch.Tensor:
        """A new student's, on the validator's nodes."""
        generator = torch.Generator().manual_seed(self.seed)
        student = Student(family, field.x, self.target, generator, TRIAL_RATE)
        return student.fit(field, y, TRIAL_STEPS).requires_grad_(False)(self.field)

    def score(self, field: ReceptiveField, y: torch.Tensor, families: tuple[str, ...]) -> float:
        return float(np.mean([self.validator.score(self.logits(field, y, f)) for f in families]))
