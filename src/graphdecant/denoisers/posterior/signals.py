"""What a graph says about a pair of nodes, apart from that pair's own edge."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import row_slice, row_sums
from graphdecant._ops.blocks import map_rows
from graphdecant._ops.pairs import NodePairs, sparse_pair_dots
from graphdecant._ops.sparse import Matrix, SparseMatrix, as_matrix, matmul_rows, product_blocks
from graphdecant._ops.tensors import auto_format, gather, tensor
from graphdecant.data.graph import Graph

HUB_DEGREE = 128
"""Common neighbours are not counted for a node with more: its degree already vouches for it."""
BUSY_DEGREE = 32
"""A node with more edges sends and hears only what features say. It has evidence enough, and
through it a new edge would change much of the graph."""
COMPILED_ENTRIES = 2_000_000
"""From this size of adjacency, counting common neighbours repays loading Numba."""
MIN_NORM = 1e-6
"""Features that are no longer than this count as blank."""
AGREEMENT_FLOOR = 0.02
"""Added to the probability of one class, so that two sure and different guesses are no proof."""
LIKENESS = 3
"""The first signals, which read only the two nodes' features."""
DEGREE_STEPS = 8
"""The mean degree is taken in this many steps to a doubling, so a few more edges do not move it."""


@dataclass(frozen=True)
class NodeEncoder:
    """The fitted maps from a node's features to an embedding and to class probabilities.

    `mixing[a, b]` is how much more often classes a and b are joined than at random.
    `mean_degree` is the fitted graph's. Earlier files have none, and their signals are not local.
    """

    directions: np.ndarray
    centre: np.ndarray
    class_weight: np.ndarray
    class_bias: np.ndarray
    mixing: np.ndarray
    mean_degree: float | None = None

    def degree_unit(self, mean_degree: float) -> float:
        """What degrees are divided by, in a graph of this mean degree."""
        if self.mean_degree is None:
            return mean_degree + 1
        return degree_unit(self.mean_degree, mean_degree)


def degree_unit(fitted_mean: float, mean: float) -> float:
    """1 + `mean`, to the nearest step from the fitted graph's."""
    steps = round(DEGREE_STEPS * np.log2((mean + 1) / (fitted_mean + 1)))
    return (fitted_mean + 1) * 2 ** (steps / DEGREE_STEPS)


class NodeSignals:
    """Signals from the two nodes alone. Each method returns one row for each signal.

    Attributes:
        embedding: unit rows of centred principal components.
        norms, embedded_norms: of the features, and of their part in those components.
    """

    def __init__(
        self,
        graph: Graph,
        encoder: NodeEncoder,
        device: torch.device,
        logits: torch.Tensor | None = None,
    ) -> None:
        self.device, self.is_local = device, encoder.mean_degree is not None
        x = self.x = as_matrix(auto_format(graph.x), device)
        directions, centre, weight, bias, self.mixing = (
            tensor(part, device) for part in list(vars(encoder).values())[:5]
        )

        def encoded(block: slice) -> tuple[torch.Tensor, ...]:
            embedding = matmul_rows(x, block, directions)
            norms = _norms(x, block).clamp_min_(MIN_NORM), embedding.norm(dim=1)
            embedding -= centre
            embedding /= embedding.norm(dim=1, keepdim=True).clamp_min(1e-12)
            return embedding, *norms

        tables = map_blocks(encoded, product_blocks(x, len(centre)))
        self.embedding, self.norms, self.embedded_norms = tables
        self._classifier = (weight, bias) if logits is None else None
        self.logits = self.logits if logits is None else logits  # not first inside a pass
        self.degree = tensor(np.diff(graph.adjacency.indptr).astype(np.float32), device)
        self.degree_unit = encoder.degree_unit(graph.adjacency.nnz / graph.num_nodes)

    @cached_property
    def logits(self) -> torch.Tensor:
        assert self._classifier is not None
        x, (weight, bias) = self.x, self._classifier
        blocks = product_blocks(x, len(bias))
        return map_blocks(lambda block: matmul_rows(x, block, weight).add_(bias), blocks)

    def forget_logits(self) -> None:
        """Free them until they are asked for again, unless they were given."""
        if self._classifier:
            vars(self).pop("logits", None)

    def among_first(self, adjacency: sp.csr_array) -> NodeSignals:
        """For the edges among the first nodes, with degrees in the whole graph's unit."""
        first, count = copy.copy(self), adjacency.shape[0]
        first.embedding, first.logits = self.embedding[:count], self.logits[:count]
        first._classifier = None
        first.degree = tensor(np.diff(adjacency.indptr).astype(np.float32), self.device)
        return first

    @property
    def pair_width(self) -> int:
        """The longest row that scoring a pair reads."""
        return max(self.logits.shape[1], 0 if isinstance(self.x, SparseMatrix) else self.x.shape[1])

    def is_busy(self, degree: torch.Tensor) -> torch.Tensor:
        return (degree > BUSY_DEGREE) & self.is_local

    def likeness(self, pairs: NodePairs) -> torch.Tensor:
        """Two cosines, and how well the classes go together."""
        if isinstance(self.x, SparseMatrix):
            overlap = tensor(
                sparse_pair_dots(self.x.matrix, pairs.rows, pairs.columns), self.device
            )
        else:
            overlap = pairs.dots(*pairs.sides(self.x))
        cosine = overlap / torch.mul(*pairs.ends(self.norms))
        firsts, seconds = (side.softmax(1) for side in pairs.sides(self.logits))
        return torch.stack(
            [
                pairs.dots(*pairs.sides(self.embedding)),
                cosine.sign() * cosine.abs().sqrt(),
                pairs.dots(firsts @ self.mixing, seconds).log(),
            ]
        )

    def signals(
        self, pairs: NodePairs, joined: bool, likeness: torch.Tensor | None = None
    ) -> torch.Tensor:
        """`likeness`, which may be known already, and both relative degrees."""
        ends = pairs.ends(self.degree)
        degrees = torch.stack([torch.maximum(*ends), torch.minimum(*ends)])
        degrees = degrees.add_(float(not joined)).div_(self.degree_unit).log_()
        return torch.cat([self.likeness(pairs) if likeness is None else likeness, degrees])


def _norms(x: Matrix, block: slice) -> torch.Tensor:
    if isinstance(x, torch.Tensor):
        return x[block].norm(dim=1)
    part = row_slice(x.matrix, block)
    squares = row_sums(np.square(part.data, dtype=np.float64), part.indptr)
    return tensor(np.sqrt(squares).astype(np.float32), x.device)


def message(beliefs: torch.Tensor, mixing: torch.Tensor) -> torch.Tensor:
    """What nodes with these logits say of their neighbours' classes."""
    return (beliefs.softmax(1) @ mixing).log_()


def both_messages(second: torch.Tensor, first: torch.Tensor, is_busy: torch.Tensor) -> torch.Tensor:
    """nodes × 2 × classes: what each sends to an ordinary node, and to a busy one."""
    return torch.stack([torch.where(is_busy[:, None], first, second), first], 1)


def heard(trusted: sp.csr_array, is_busy: torch.Tensor, messages: torch.Tensor) -> torch.Tensor:
    """The sums of `both_messages` for some rows."""
    sides = is_busy.cpu().numpy().repeat(np.diff(trusted.indptr))
    parts = trusted.data, 2 * trusted.indices + sides, trusted.indptr
    step = sp.csr_array(parts, shape=(trusted.shape[0], 2 * len(messages)))
    return SparseMatrix(step, messages.device) @ messages.flatten(0, 1)


def context_rows(sums: torch.Tensor, own: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From the `sums` of the neighbours' embeddings: the context, and its products with `own`."""
    around = sums.add_(own)
    products = (around.square(), around * own, own.square())
    return around, torch.stack([product.sum(1) for product in products], 1)


class NeighbourhoodSignals:
    """Signals from the two nodes' other neighbours, each counted by a first estimate of trust.

    `logits` are those of each node's class once its neighbours are heard.
    """

    def __init__(self, nodes: NodeSignals, trusted: sp.csr_array) -> None:
        self.nodes, self.trusted = nodes, trusted
        step = SparseMatrix(trusted, nodes.device)
        self._pass_messages(step)
        nodes.forget_logits()
        self._sum_contexts(step)

    def _pass_messages(self, step: SparseMatrix) -> None:
        nodes, trusted = self.nodes, self.trusted
        logits, mixing = nodes.logits, nodes.mixing
        # Two rounds. A node's message holds its neighbours' features, but leaving out an edge
        # removes the whole message that crossed it.
        is_busy, blocks = nodes.is_busy(nodes.degree), step.blocks(2 * logits.shape[1])
        own = map_blocks(lambda b: message(logits[b], mixing), product_blocks(logits, 1))

        def sent(block: slice) -> torch.Tensor:
            beliefs = step.matmul_rows(block, own).add_(logits[block])
            return both_messages(message(beliefs, mixing), own[block], is_busy[block])

        messages = self.messages = map_blocks(sent, blocks)
        self.logits = map_blocks(
            lambda b: heard(row_slice(trusted, b), is_busy[b], messages).add_(logits[b]), blocks
        )

    def _sum_contexts(self, step: SparseMatrix) -> None:
        embedding = self.nodes.embedding

        def context(block: slice) -> tuple[torch.Tensor, torch.Tensor]:
            return context_rows(step.matmul_rows(block, embedding), embedding[block])

        self.context, self.products = map_blocks(context, step.blocks(embedding.shape[1]))

    def signals(self, pairs: NodePairs, own: torch.Tensor, direct: torch.Tensor) -> torch.Tensor:
        """All signals: the `direct` ones, common neighbours, the neighbourhoods' cosine, how well
        their classes go together, and the log probability of one class.

        `own` is each pair's weight in `trusted`, to be left out.
        """
        return self.with_classes(pairs, own, self.near_signals(pairs, own, direct))

    def near_signals(
        self, pairs: NodePairs, own: torch.Tensor, direct: torch.Tensor
    ) -> torch.Tensor:
        """Those that change only if one of the two nodes gains an edge."""
        shape = torch.stack([self._common(pairs).log1p_(), self._cosine(pairs, own, direct[0])])
        return torch.cat([direct, shape])

    def with_classes(self, pairs: NodePairs, own: torch.Tensor, near: torch.Tensor) -> torch.Tensor:
        return torch.cat([near, self._classes(pairs, own).T])

    def absent_signals(self, rows: np.ndarray, columns: np.ndarray) -> torch.Tensor:
        """All signals for pairs that have no edge."""
        pairs = NodePairs(rows, columns, self.nodes.device)
        direct = self.nodes.signals(pairs, joined=False)
        return self.signals(pairs, direct.new_zeros(len(pairs)), direct)

    def _common(self, pairs: NodePairs) -> torch.Tensor:
        is_small = torch.maximum(*pairs.ends(self.nodes.degree)) <= HUB_DEGREE
        counted = np.flatnonzero(is_small.cpu().numpy())
        common = np.zeros(len(pairs), np.float32)
        common[counted] = self._overlaps(pairs.rows[counted], pairs.columns[counted])
        return tensor(common, self.nodes.device)

    def _overlaps(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.trusted.nnz < COMPILED_ENTRIES:
            return sparse_pair_dots(self.trusted, rows, columns)
        from graphdecant._ops.overlaps import row_overlaps

        return row_overlaps(self.trusted, rows, columns)

    def _cosine(self, pairs: NodePairs, own: torch.Tensor, alike: torch.Tensor) -> torch.Tensor:
        """Of c₁ − own · e₂ and c₂ − own · e₁, for contexts c and embeddings e with e₁·e₂ = `alike`.

        Multiplied out, it takes three dot products a pair.
        """
        (c1, c2), (e1, e2) = pairs.sides(self.context), pairs.sides(self.nodes.embedding)
        (cc1, ce1, ee1), (cc2, ce2, ee2) = (end.T for end in pairs.ends(self.products))
        overlap = pairs.dots(c1, c2) - own * (ce1 + ce2 - own * alike)
        left = cc1 - own * (2 * pairs.dots(c1, e2) - own * ee2)
        right = cc2 - own * (2 * pairs.dots(e1, c2) - own * ee1)
        return (overlap / left.mul_(right).clamp_min_(1e-6).sqrt_()).clamp_(-1, 1)

    def _classes(self, pairs: NodePairs, own: torch.Tensor) -> torch.Tensor:
        messages = self.messages.flatten(0, 1)
        is_first_busy, is_second_busy = map(self.nodes.is_busy, pairs.ends(self.nodes.degree))
        said = 2 * pairs.second + is_first_busy, 2 * pairs.first + is_second_busy

        def compare(block: slice) -> torch.Tensor:
            left, right = (
                gather(self.logits, one[block])
                .addcmul_(own[block, None], gather(messages, other[block]), value=-1)
                .softmax(1)
                for one, other in zip((pairs.first, pairs.second), said, strict=True)
            )
            fit = (left @ self.nodes.mixing).mul_(right).sum(1)
            return torch.stack([fit, left.mul_(right).sum(1) + AGREEMENT_FLOOR], 1).log_()

        width = min(4 * self.logits.shape[1], 2048)
        return map_rows(compare, len(pairs), 2, self.nodes.device, working_width=width)
