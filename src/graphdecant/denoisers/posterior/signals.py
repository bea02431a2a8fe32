"""What a graph says about a pair of nodes, apart from that pair's own edge."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant.graph import Graph
from graphdecant.kernels.adjacency import entry_rows, with_values
from graphdecant.kernels.blocks import map_rows
from graphdecant.kernels.pairs import pair_dots, sparse_pair_dots
from graphdecant.kernels.sparse import Sparse, operand, product
from graphdecant.kernels.tensors import compact, tensor

HUB_DEGREE = 128
"""Common neighbours are not counted for a node with more: its degree already vouches for it."""


@dataclass(frozen=True)
class Lens:
    """The fitted maps from a node's features to an embedding and to class probabilities.

    `mixing[a, b]` is how much more often classes a and b are joined than chance would have it.
    """

    directions: np.ndarray
    centre: np.ndarray
    class_weight: np.ndarray
    class_bias: np.ndarray
    mixing: np.ndarray


class Nodes:
    """Signals from the two nodes alone. Each method returns one row for each signal."""

    def __init__(
        self, graph: Graph, lens: Lens, device: torch.device, logits: torch.Tensor | None = None
    ) -> None:
        self.x, self.device = compact(graph.x), device
        x = self.operand = operand(self.x, device)
        directions, centre = tensor(lens.directions, device), tensor(lens.centre, device)
        self.mixing = tensor(lens.mixing, device)
        self.embedding = product(x, directions)
        self.embedded_lengths = self.embedding.norm(dim=1)
        self.embedding -= centre
        self.embedding /= self.embedding.norm(dim=1, keepdim=True).clamp_min(1e-12)
        if logits is None:
            logits = product(x, tensor(lens.class_weight, device))
            logits += tensor(lens.class_bias, device)
        self.logits = logits
        self.chances = by_rows(lambda rows: rows.softmax(1), logits)
        self.expected = product(self.chances, self.mixing)
        self.degree = tensor(np.diff(graph.adjacency.indptr).astype(np.float32), device)
        every = np.arange(graph.num_nodes)
        self.lengths = self._overlap(every, every).sqrt().clamp_min(1e-6)

    def _overlap(self, rows: np.ndarray, columns: np.ndarray) -> torch.Tensor:
        if isinstance(self.operand, Sparse):
            return tensor(sparse_pair_dots(self.x, rows, columns), self.device)
        return pair_dots(self.operand, self.operand, rows, columns)

    def signals(self, rows: np.ndarray, columns: np.ndarray, joined: bool) -> torch.Tensor:
        """Two cosines, how well the classes go together, and both relative degrees."""
        first, second = tensor(rows, self.device), tensor(columns, self.device)
        cosine = self._overlap(rows, columns) / (self.lengths[first] * self.lengths[second])
        degree = ((self.degree + (not joined)) / (self.degree.mean() + 1)).log()
        return torch.stack(
            [
                pair_dots(self.embedding, self.embedding, rows, columns),
                cosine.sign() * cosine.abs().sqrt(),
                pair_dots(self.expected, self.chances, rows, columns).log(),
                torch.maximum(degree[first], degree[second]),
                torch.minimum(degree[first], degree[second]),
            ]
        )


class Neighbourhoods:
    """Signals from the two nodes' other neighbours, each counted by a first estimate of trust."""

    def __init__(self, nodes: Nodes, trusted: sp.csr_array) -> None:
        self.nodes = nodes
        step = Sparse(trusted, nodes.device)
        self.context = (step @ nodes.embedding).add_(nodes.embedding)
        # Two rounds. A node's message holds its neighbours' features, but leaving out an edge
        # removes the whole message that crossed it.
        self.beliefs = (step @ by_rows(torch.log, nodes.expected)).add_(nodes.logits)
        self.messages = by_rows(lambda rows: (rows.softmax(1) @ nodes.mixing).log_(), self.beliefs)
        self.beliefs = (step @ self.messages).add_(nodes.logits)
        is_hub = np.diff(trusted.indptr) > HUB_DEGREE
        self.trusted = with_values(trusted, trusted.data * ~is_hub[entry_rows(trusted)]).copy()
        self.trusted.eliminate_zeros()

    def signals(self, rows: np.ndarray, columns: np.ndarray, own: torch.Tensor) -> torch.Tensor:
        """Common neighbours, the neighbourhoods' cosine, how well their classes go together, and
        the log chance of one class. `own` is each pair's weight in `trusted`, to be left out."""
        device = self.nodes.device
        first, second = tensor(rows, device), tensor(columns, device)

        def compare(block: slice) -> torch.Tensor:
            weight = -own[block, None]

            def without_other(totals: torch.Tensor, parts: torch.Tensor) -> list[torch.Tensor]:
                return [
                    totals.index_select(0, one).addcmul_(weight, parts.index_select(0, other))
                    for one, other in ((first[block], second[block]), (second[block], first[block]))
                ]

            left, right = without_other(self.context, self.nodes.embedding)
            lengths = left.norm(dim=1) * right.norm(dim=1)
            cosine = left.mul_(right).sum(1) / lengths.clamp_min(1e-3)
            left, right = (side.softmax(1) for side in without_other(self.beliefs, self.messages))
            fit = (left @ self.nodes.mixing).mul_(right).sum(1).log()
            return torch.stack([cosine, fit, (left.mul_(right).sum(1) + 0.02).log()], 1)

        width = 4 * (self.context.shape[1] + self.beliefs.shape[1])
        compared = map_rows(compare, len(rows), 3, device, working_width=width)
        common = tensor(sparse_pair_dots(self.trusted, rows, columns), device).log1p()
        return torch.cat([common[None], compared.T])


def by_rows(change, matrix):
    return change(matrix)
