"""What each node is, and what its neighbours of each kind are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.adjacency import ENTRY_WIDTH, remap_columns
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.decomposition import SAMPLE_ROWS, principal_directions
from graphdecant._ops.logistic import Linear
from graphdecant._ops.sparse import Matrix, SparseMatrix, as_matrix, product, select_rows
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import ones_like

WIDTH = 64
"""Principal components of each kind."""
SOFT_NORM = 0.5
"""Rows under this share of the usual length stay short: one column has more than its sign."""


@dataclass(frozen=True)
class ProfileEncoder:
    """The fitted maps from a node's features to an embedding and to class probabilities.

    Attributes:
        directions: for each kind, the principal directions of its columns from `first_columns`.
        centres: kinds × width. `lengths` are the root mean squares about them.
        labelled: the kinds that have a class. The others have the classes' `rates`.
    """

    directions: dict[str, np.ndarray]
    first_columns: np.ndarray
    centres: np.ndarray
    lengths: np.ndarray
    class_weight: np.ndarray
    class_bias: np.ndarray
    labelled: np.ndarray
    rates: np.ndarray

    @classmethod
    def fit(
        cls, graph: Graph, classifier: Linear, logits: torch.Tensor, seed: int
    ) -> ProfileEncoder:
        count, width = len(graph.kind_names), min(WIDTH, graph.num_features)
        directions, first_columns = {}, np.zeros(count, np.int64)
        centres, lengths = np.zeros((count, width), np.float32), np.ones(count, np.float32)
        for kind in range(count):
            x = graph.x[_spaced(np.flatnonzero(graph.kinds == kind))]
            used = np.flatnonzero(abs(x).sum(0))
            directions[str(kind)] = np.zeros((0, width), np.float32)
            if not len(used):
                continue
            x = x[:, used[0] : used[-1] + 1]
            found = principal_directions(x, width, seed).numpy()
            found = np.pad(found, [(0, 0), (0, width - found.shape[1])])
            rows = (x @ found).astype(np.float64)
            directions[str(kind)], first_columns[kind], centres[kind] = found, used[0], rows.mean(0)
            lengths[kind] = max(rows.var(0).sum() ** 0.5, 1e-2 * np.abs(rows).max())
        labelled = np.bincount(graph.kinds[graph.train_mask], minlength=count) > 0
        known = tensor(_spaced(np.flatnonzero(labelled[graph.kinds])), logits.device)
        rates = logits[known].softmax(1).mean(0).clamp_min(1e-6)
        weight, bias = (
            part.cpu().numpy() for part in (classifier.weight[:, 0], classifier.bias[0])
        )
        return cls(
            directions, first_columns, centres, lengths, weight, bias, labelled, rates.cpu().numpy()
        )

    def rows(
        self, kind: int, x: Matrix, nodes: np.ndarray, logits: torch.Tensor | None = None
    ) -> torch.Tensor:
        """[embedding ‖ class probabilities] of `nodes`, which are of this kind."""
        own, first = self.directions[str(kind)], self.first_columns[kind]
        padded = np.pad(own, [(first, x.shape[1] - first - len(own)), (0, 0)])
        parts = padded, self.centres[kind], self.class_weight, self.class_bias, self.rates
        directions, centre, weight, bias, rates = (tensor(part, x.device) for part in parts)
        floor, has_class = float(SOFT_NORM * self.lengths[kind]) ** 2, self.labelled[kind]

        def encoded(block: slice) -> torch.Tensor:
            features = select_rows(x, nodes[block])
            embedding = (features @ directions).sub_(centre)
            embedding *= embedding.square().sum(1, keepdim=True).add_(floor).rsqrt_()
            if not has_class:
                return torch.cat([embedding, rates.expand(len(embedding), -1)], 1)
            own = features @ weight + bias if logits is None else logits[nodes[block]]
            return torch.cat([embedding, own.softmax(1)], 1)

        width = len(centre) + len(rates) + x.shape[1] * isinstance(x, torch.Tensor)
        return map_blocks(encoded, row_blocks(len(nodes), width, x.device))


class Side(NamedTuple):
    """The nodes of one kind, as those of another see them.

    Attributes:
        sent: [embedding ‖ class probabilities ‖ context]. The last two draw on the node's
            neighbours of all other kinds, so no edge to that kind has a part in them.
        heard: the sum of `sent` over the node's neighbours of that kind, and their `counts`.
    """

    sent: torch.Tensor
    heard: torch.Tensor
    counts: torch.Tensor


class Profiles:
    """Tables of the nodes of each kind. A node's row is at its entry in `places`.

    A node's `sent` depends on its neighbours, and its `heard` on theirs too. Nothing depends on the
    graph as a whole. Relations between the same two kinds count as one here, since each alone may
    say little of a node.
    """

    def __init__(
        self,
        graph: Graph,
        encoder: ProfileEncoder,
        device: torch.device,
        logits: torch.Tensor | None = None,
    ) -> None:
        self.graph, self.joined, self.device = graph, ones_like(graph.adjacency), device
        self.width, self.rates = encoder.centres.shape[1], tensor(encoder.rates, device)
        self.members = [np.flatnonzero(graph.kinds == k) for k in range(len(graph.kind_names))]
        self.places, x = np.empty(graph.num_nodes, np.int32), as_matrix(graph.x, device)
        for nodes in self.members:
            self.places[nodes] = np.arange(len(nodes))
        self.own = [encoder.rows(k, x, nodes, logits) for k, nodes in enumerate(self.members)]
        self.adjacent: list[set[int]] = [set() for _ in self.members]
        for source, _, target in graph.relations:
            self.adjacent[graph.kind_names.index(target)].add(graph.kind_names.index(source))
        self._links: dict[tuple[int, int], SparseMatrix] = {}
        self._totals: dict[int, torch.Tensor] = {}
        self._sides: dict[tuple[int, int], Side] = {}

    def sides(self, first: int, second: int) -> tuple[Side, Side]:
        """Only those of the last two kinds that were asked for are kept."""
        if (first, second) not in self._sides:
            ways = {(first, second), (second, first)}
            self._sides = {}
            sent = {kind: self._sent(kind, other) for kind, other in ways}
            for kind, other in ways:
                links = self._between(kind, other)
                counts = links.indptr.diff().float()
                self._sides[kind, other] = Side(sent[kind], product(links, sent[other]), counts)
        return self._sides[first, second], self._sides[second, first]

    def _sent(self, kind: int, other: int) -> torch.Tensor:
        own, width = self.own[kind], self.width
        if len(self.adjacent[kind]) == 1:
            return own
        if kind not in self._totals:
            self._totals[kind] = self._said_by(kind, sorted(self.adjacent[kind]))
        total, left_out = self._totals[kind], self._said_by(kind, [other])

        def rows(block: slice) -> torch.Tensor:
            return with_context(own[block], total[block] - left_out[block], width)

        return map_blocks(rows, row_blocks(len(own), 4 * own.shape[1], self.device))

    def _said_by(self, kind: int, others: list[int]) -> torch.Tensor:
        sources = [(self._between(kind, other), self.own[other]) for other in others]
        width, rates = self.width, self.rates

        def rows(block: slice) -> torch.Tensor:
            counts = (links.indptr[block.start : block.stop + 1].diff() for links, _ in sources)
            sums = (links.matmul_rows(block, own) for links, own in sources)
            return torch.stack(
                [said(*p, width, rates) for p in zip(sums, counts, strict=True)]
            ).sum(0)

        row_width = 4 * len(others) * sources[0][1].shape[1]
        return map_blocks(rows, row_blocks(len(self.members[kind]), row_width, self.device))

    def _between(self, kind: int, other: int) -> SparseMatrix:
        """Ones for the pairs of these kinds that any relation joins."""
        if (kind, other) not in self._links:
            adjacency, kinds, places = self.joined, self.graph.kinds, self.places
            nodes, width = self.members[kind], len(self.members[other])

            def rows(block: slice) -> sp.csr_array:
                part = adjacency[nodes[block]]
                return remap_columns(
                    part, places[part.indices], kinds[part.indices] == other, width
                )

            bounds = np.r_[0, np.cumsum(np.diff(adjacency.indptr)[nodes])]
            links = map_csr_blocks(rows, entry_blocks(bounds, ENTRY_WIDTH, ENTRY_WIDTH))
            self._links[kind, other] = SparseMatrix(links, self.device)
        return self._links[kind, other]


def said(sums: torch.Tensor, counts: torch.Tensor, width: int, rates: torch.Tensor) -> torch.Tensor:
    """What a node's neighbours of one kind say of it, from the `sums` of their rows: the direction
    of their embeddings, and the log of how much likelier than usual each class is among them."""
    embedding, classes = sums[:, :width], sums[:, width:]
    direction = embedding * embedding.square().sum(1, keepdim=True).add_(0.1).rsqrt_()
    return torch.cat([direction, ((classes / rates + 1) / (counts[:, None] + 1)).log_()], 1)


def with_context(own: torch.Tensor, sayings: torch.Tensor, width: int) -> torch.Tensor:
    """Rows of `Side.sent`, from the nodes' own and the sum of what other kinds `said`."""
    classes = own[:, width:].clamp_min(1e-9).log_().add_(sayings[:, width:]).softmax(1)
    return torch.cat([own[:, :width], classes, sayings[:, :width]], 1)


def _spaced(nodes: np.ndarray) -> np.ndarray:
    return nodes[:: 1 + len(nodes) // SAMPLE_ROWS]
