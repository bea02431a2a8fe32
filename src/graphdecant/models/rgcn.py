"""The relational graph convolutional network (Schlichtkrull et al. 2018), with skips."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import shortest_path
from torch import nn
from torch.nn.functional import batch_norm

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import row_sums, take_rows
from graphdecant._ops.blocks import entry_blocks
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts, require_flags
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture
from graphdecant.models.layers import (
    Inputs,
    Linear,
    Rng,
    dropout,
    matmul,
    needs_grad,
    parameter,
    plus,
)
from graphdecant.models.matrices import filled_columns, reach, relation_kinds, take_columns
from graphdecant.models.network import Network
from graphdecant.models.training_data import TrainingData

MIN_LAYERS, MAX_LAYERS = 2, 4
"""Of the default depth."""
MIN_VARIANCE = 1e-3
SKIP = 0.5
"""At 1, a node's own features outweigh what comes from four hops away, which is learned slowly."""


class Messages(NamedTuple):
    """One for each node's own row, and one for each relation by which it has a neighbour.

    Attributes:
        means: messages × the previous layer's rows: the own rows by kind, then each relation's.
        counts: of the messages of each kind and each relation.
        degrees: messages × (1, log(1 + the weight of the neighbours)).
        sums: nodes × messages.
        own: each node's place among the previous layer's rows.
    """

    means: SparseMatrix
    counts: list[int]
    degrees: torch.Tensor
    sums: SparseMatrix
    own: torch.Tensor


@dataclass(frozen=True, eq=False)
class Step:
    """What one layer reads to give `nodes` their rows.

    Attributes:
        places: each node's row in the previous layer, which has `width` of them.
        receivers: the kind that each relation leads to.
    """

    relations: list[sp.csr_array]
    receivers: list[int]
    num_kinds: int
    nodes: np.ndarray
    kinds: np.ndarray
    places: np.ndarray
    width: int
    device: torch.device

    @cached_property
    def whole(self) -> Messages:
        return self.messages(slice(0, len(self.nodes)))

    def messages(self, block: slice) -> Messages:
        nodes, kinds = self.nodes[block], self.kinds[block]
        rows = [np.flatnonzero(kinds == kind) for kind in range(self.num_kinds)]
        ones = np.ones(len(nodes), np.float32)
        lengths, columns, values = [ones.astype(int)], [nodes[np.concatenate(rows)]], [ones]
        totals = [0 * ones]
        for matrix, kind in zip(self.relations, self.receivers, strict=True):
            part = matrix[nodes[rows[kind]]]
            filled = np.flatnonzero(np.diff(part.indptr))
            rows.append(rows[kind][filled])
            lengths.append(np.diff(part.indptr)[filled])
            columns.append(part.indices)
            totals.append(row_sums(part.data, part.indptr)[filled])
            values.append(part.data / totals[-1].repeat(lengths[-1]))
        indptr, to = np.r_[0, np.concatenate(lengths).cumsum()], np.concatenate(rows)
        entries = np.concatenate(values, dtype=np.float32), self.places[np.concatenate(columns)]
        means = sp.csr_array((*entries, indptr), (len(to), self.width))
        sums = sp.csc_array(
            (np.ones(len(to), np.float32), to, np.arange(len(to) + 1)), (len(nodes), len(to))
        )
        degrees = np.c_[np.ones(len(to)), np.log1p(np.concatenate(totals))].astype(np.float32)
        return Messages(
            SparseMatrix(means, self.device),
            list(map(len, rows)),
            tensor(degrees, self.device),
            SparseMatrix(sums.tocsr(), self.device),
            tensor(self.places[nodes], self.device),
        )

    @cached_property
    def entries(self) -> np.ndarray:
        """How many entries the nodes before each one read, their own rows included."""
        degrees = (m.indptr[self.nodes + 1] - m.indptr[self.nodes] for m in self.relations)
        return np.r_[0, sum(degrees, np.ones(len(self.nodes), int)).cumsum()]


class RelationalConv(nn.Module):
    """H W_kind + b_kind + Σᵣ (standardised Mᵣ H) Wᵣ + bᵣ + log degree · dᵣ, over its relations.

    A mean over many neighbours varies little, and would be drowned by a node's own row. Its
    `centre` and `variance` are those of the last training step, and fixed afterwards.
    `weight` and `bias` hold the kinds' parameters, then the relations'.
    """

    centre: torch.Tensor
    variance: torch.Tensor

    def __init__(self, normalise: bool) -> None:
        super().__init__()
        self.normalise = normalise
        self.weight, self.bias = parameter(np.zeros(0)), parameter(np.zeros(0))
        self.register_buffer("centre", torch.zeros(0))
        self.register_buffer("variance", torch.zeros(0))

    def forward(self, hidden: torch.Tensor, part: Messages, rate: float, rng: Rng) -> torch.Tensor:
        means, sent = (part.means @ hidden).split(part.counts), []
        layers = zip(means, part.degrees.split(part.counts), self.weight, self.bias, strict=True)
        for r, (rows, degrees, weight, bias) in enumerate(layers, len(self.centre) - len(means)):
            if not len(rows):
                continue
            if self.normalise and r >= 0:  # the kinds come before relation 0
                learns = rng is not None and len(rows) > 1
                statistics = self.centre[r], self.variance[r]
                rows = batch_norm(rows, *statistics, training=learns, momentum=1, eps=MIN_VARIANCE)
            sent.append((degrees @ bias).addmm_(dropout(rows, rate, rng), weight))
        return part.sums @ torch.cat(sent)


class RGCNBatch(NamedTuple):
    """`inputs` has the features of each kind that is read, and the first step's rows follow it."""

    inputs: dict[int, Inputs]
    steps: list[Step]
    work: int


class RGCNNetwork(Network):
    """Its sizes follow the graph's kinds and relations, so `setup` or a file brings the weights.

    Attributes:
        columns: kinds × features, true where the training graph's nodes of a kind had a value.
        projection: a row for each of those, kind after kind.
    """

    columns: torch.Tensor
    reads_degrees = False

    @property
    def hops(self) -> int:
        return len(self.convs)

    def init_parameters(self, rng: np.random.Generator) -> None:
        hidden, layers = self.config.hidden, range(self.config.layers)
        self.register_buffer("columns", torch.empty(0, dtype=torch.bool))
        self.projection, self.kind_bias = parameter(np.zeros(0)), parameter(np.zeros(0))
        self.convs: Any = nn.ModuleList(RelationalConv(self.config.normalise) for _ in layers)
        norm = nn.LayerNorm if self.config.normalise else nn.Identity
        self.norms: Any = nn.ModuleList(norm(hidden, dtype=torch.float32) for _ in layers)
        self.head = Linear.uniform(hidden, self.out_channels, rng)

    def setup(self, data: TrainingData) -> None:
        graph, hidden = data.graph, self.config.hidden
        rng, columns = np.random.default_rng([data.seed, 1]), filled_columns(graph)

        def start(weight: nn.Parameter, bounds: np.ndarray, *shape: int) -> None:
            values = rng.uniform(-1, 1, (*shape, len(bounds))) * bounds
            weight.data = tensor(np.moveaxis(values, -1, 0).astype(np.float32), data.device)

        widths, receivers = columns.sum(1), relation_kinds(graph)[1]
        self.columns = tensor(columns, data.device)
        start(self.projection, np.sqrt(6 / (widths + hidden)).repeat(widths), hidden)
        start(self.kind_bias, np.zeros(len(columns)), hidden)
        # What a node is sent weighs together as much as its own row, however many relations send.
        senders = np.r_[np.ones(len(columns)), np.bincount(receivers, minlength=1)[receivers]]
        for conv in self.convs:
            start(conv.weight, np.sqrt(3 / hidden / senders), hidden, hidden)
            start(conv.bias, 0 * senders, 2, hidden)
            conv.centre = torch.zeros(len(receivers), hidden, device=data.device)
            conv.variance = torch.ones_like(conv.centre)

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> RGCNBatch:
        kinds, num_kinds, levels = graph.kinds, len(self.columns), [nodes]
        for _ in self.convs:
            levels.insert(0, reach(graph.adjacency, levels[0]))
        inputs, groups = {}, [levels[0][kinds[levels[0]] == kind] for kind in range(num_kinds)]
        for kind, (rows, own) in enumerate(zip(groups, self.columns.cpu().numpy(), strict=True)):
            if len(rows):
                x = take_columns(take_rows(graph.x, rows), np.flatnonzero(own))
                inputs[kind] = Inputs(x, rows, device, self.config.input_dropout)
        steps, before = [], np.concatenate(groups)
        schema = list(graph.relations.values()), relation_kinds(graph)[1].tolist(), num_kinds
        for rows in levels[1:]:
            places = np.zeros(graph.num_nodes, np.int32)
            places[before] = np.arange(len(before))
            steps.append(Step(*schema, rows, kinds[rows], places, len(before), device))
            before = rows
        work = sum(int(step.entries[-1]) + 16 * len(step.nodes) for step in steps)
        return RGCNBatch(inputs, steps, work + sum(part.work for part in inputs.values()))

    def forward(self, batch: RGCNBatch, rng: Rng = None) -> torch.Tensor:
        weights = self.projection.split(self.columns.sum(1).tolist())
        parts = [
            x.matmul(weights[k], rng, plus(self.kind_bias[k])) for k, x in batch.inputs.items()
        ]
        hidden = parts[0] if len(parts) == 1 else torch.cat(parts)
        for conv, norm, step in zip(self.convs, self.norms, batch.steps, strict=True):
            layer = partial(_layer, conv, norm, hidden, self.config.dropout, rng)
            hidden = _on_blocks(layer, step, hidden)
        return matmul(hidden, self.head.weight, plus(self.head.bias))


def _layer(
    conv: nn.Module, norm: nn.Module, hidden: torch.Tensor, rate: float, rng: Rng, part: Messages
) -> torch.Tensor:
    return (
        norm(conv(hidden, part, rate, rng))
        .relu_()
        .add(hidden.index_select(0, part.own), alpha=SKIP)
    )


def _on_blocks(layer: Any, step: Step, hidden: torch.Tensor) -> torch.Tensor:
    """In one piece for a gradient, and else as a pass."""
    width = hidden.shape[1]
    blocks = list(entry_blocks(step.entries, width // 16, width // 4, step.device))
    if needs_grad(hidden) or len(blocks) == 1:
        return layer(step.whole)
    return map_blocks(lambda block: _without_grad(layer, step.messages(block)), blocks)


@torch.no_grad()
def _without_grad(layer: Any, part: Messages) -> torch.Tensor:
    """A pass's threads do not inherit the caller's mode."""
    return layer(part)


@dataclass(frozen=True, kw_only=True)
class RGCN(Architecture):
    """H = X W_kind, then `layers` times H ← H / 2 + ReLU(H W′_kind + Σᵣ Mᵣ H Wᵣ), then a linear
    head. Mᵣ averages over the neighbours in relation r by their edges' weights, and the logarithm
    of those weights' sum is read too.

    Attributes:
        layers: by default from 2 to 4, one more than it takes to reach the farthest kind and come
            back, and enough for the paths that were found useful.
        normalise: standardise each Mᵣ H, and put a LayerNorm before the ReLU. By default not on a
            condensed graph, whose few nodes vary otherwise than real ones.
    """

    name = "rgcn"
    network = RGCNNetwork
    merges_relations = False
    layers: Any = None
    normalise: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.layers is not None:
            require_counts(self, "layers")
        if self.normalise is not None:
            require_flags(self, "normalise")

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        own = {"hidden": 64, "weight_decay": 5e-4, "layers": self.layers or _depth(data)}
        return super().defaults(data) | own | {"normalise": not data.condensed}


def _depth(data: TrainingData) -> int:
    graph, names = data.graph, data.graph.kind_names
    links = np.zeros((len(names), len(names)))
    links[relation_kinds(graph)] = 1
    distances = shortest_path(links, unweighted=True)[data.labelled_kinds]
    wanted = 2 * distances[np.isfinite(distances)].max() + 1, *map(len, data.useful_paths)
    return int(np.clip(max(wanted), MIN_LAYERS, MAX_LAYERS))
