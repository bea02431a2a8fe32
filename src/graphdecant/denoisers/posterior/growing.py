"""The default denoiser on a growing graph: only the edges whose signals move are scored again.

A new edge changes its ends' degrees, contexts and messages, and so the class beliefs of their
neighbours, unless either is busy. Nothing further away moves, unless the graph as a whole takes
one of the steps in `_is_settled`.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import (
    edge_list,
    induced_subgraph,
    matrix_blocks,
    row_sums,
    with_values,
)
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.growing import GrowingArray, GrowingMatrix, sorted_set
from graphdecant._ops.numbering import EDGE_WIDTH, edge_values_by_entry
from graphdecant._ops.pairs import NodePairs, sparse_pair_dots
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import CPU, gather, tensor
from graphdecant.data.graph import Graph
from graphdecant.denoisers.growing import GrowingEdges
from graphdecant.denoisers.posterior.edges import EdgeScores
from graphdecant.denoisers.posterior.growing_neighbours import GrowingFeatureNeighbours
from graphdecant.denoisers.posterior.signals import (
    HUB_DEGREE,
    LIKENESS,
    NeighbourhoodSignals,
    NodeSignals,
    both_messages,
    context_rows,
    heard,
    message,
)
from graphdecant.denoisers.posterior.trust import MIN_PREFIX_EDGES, TrustModel, prefix_rows
from graphdecant.denoisers.posterior.weighting import MAX_WEIGHT, EdgeWeighting, Evidence

ROUNDING = 1e-6
"""A message that moves by less stays as it was, so such moves cannot add up."""


class _Neighbourhoods(NeighbourhoodSignals):
    """The same signals, read from the growing tables."""

    def __init__(self, owner: GrowingPosterior) -> None:
        self.owner, self.nodes = owner, copy.copy(owner.nodes)
        self.nodes.embedding, self.nodes.degree = owner.embedding.tensor, owner.degree.tensor
        self.context, self.products = owner.context.tensor, owner.products.tensor
        self.messages, self.logits = owner.messages.tensor, owner.logits.tensor

    def _overlaps(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        ends, places = np.unique(np.r_[rows, columns], return_inverse=True)
        return sparse_pair_dots(self.owner.trusted(ends), *np.split(places, 2))

    def renewed(
        self, pairs: NodePairs, own: torch.Tensor, known: torch.Tensor, may_close: np.ndarray
    ) -> torch.Tensor:
        """`near_signals`, from those `known` before. Only edges that `may_close` a triangle have
        their common neighbours counted again."""
        direct = self.nodes.signals(pairs, True, known[:LIKENESS])
        common = known[-2] * (torch.maximum(*pairs.ends(self.nodes.degree)) <= HUB_DEGREE)
        if may_close.any():
            some = NodePairs(pairs.rows[may_close], pairs.columns[may_close], CPU)
            common[tensor(may_close)] = self._common(some).log1p_()
        return torch.cat([direct, torch.stack([common, self._cosine(pairs, own, direct[0])])])


class GrowingPosterior(GrowingEdges):
    """It is its own one matrix of `links`.

    Attributes:
        numbers: the adjacency, with each entry's edge in place of its weight.
        strength: each node's sum of `weight`.
    """

    def __init__(
        self,
        model: TrustModel,
        weighting: EdgeWeighting,
        edges: EdgeScores,
        around: NeighbourhoodSignals,
    ) -> None:
        assert edges.near_signals is not None
        self.model, self.pairs, self.weighting = model, edges.model, weighting
        adjacency, numbering, nodes = edges.adjacency, edges.numbering, around.nodes
        self.is_weighted, self.factor = edges.is_weighted, 1.0
        self.numbers = GrowingMatrix(with_values(adjacency, edges.entry_edges))

        def of_edges(block: slice) -> tuple[np.ndarray, ...]:
            rows, columns, places = numbering.ends(block)
            ends = np.stack([rows, columns], 1)
            return ends, around.trusted.data.take(places), adjacency.data.take(places)

        self.ends, self.trust, self.given = map(
            GrowingArray, map_blocks(of_edges, numbering.blocks())
        )
        self.signals, self.log_odds = GrowingArray(edges.near_signals), GrowingArray(edges.log_odds)
        weights = weighting.edge_weights(edges)
        self.weight, self.heaviest = GrowingArray(weights), float(weights.max(initial=0))
        by_entry = edge_values_by_entry(adjacency, edges.entry_edges, weights)
        self.strength = GrowingArray(
            map_blocks(
                lambda b: row_sums(by_entry(b), adjacency.indptr[b.start : b.stop + 1]),
                matrix_blocks(adjacency),
            )
        )

        self.embedding, self.degree = GrowingArray(nodes.embedding), GrowingArray(nodes.degree)
        self.own_logits, self.logits = GrowingArray(nodes.logits), GrowingArray(around.logits)
        self.messages, self.context = GrowingArray(around.messages), GrowingArray(around.context)
        self.products = GrowingArray(around.products)
        self.nodes = copy.copy(nodes)
        del self.nodes.x, self.nodes.embedding, self.nodes.logits
        self.near = GrowingFeatureNeighbours(weighting, edges) if weighting.neighbours else None
        self.is_scale_free = self.near is None or not weighting.given

        count, reference = numbering.count, model.pairs.reference
        self.unlike = reference.count_unlike(edges.near_signals[:, :LIKENESS]) if reference else 0
        self.trust_sum = edges.mean_trust() * count if count else 0.0
        self.prefix, self.prefix_edges = prefix_rows(adjacency.shape[0]), 0
        if self.pairs is not model.pairs and model.may_refit(count):
            self.prefix_edges = induced_subgraph(adjacency, np.arange(self.prefix)).nnz // 2
        self.could_settle = self._is_settled()

    @property
    def links(self) -> Sequence[GrowingPosterior]:  # type: ignore[override]
        return [self]

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        part = self.numbers[rows]
        part.data = self.weight.values.take(part.data) * np.float32(self.factor)
        if self.near:
            return part + self.near.weights[rows]
        part.eliminate_zeros()
        return part

    def sums(self, rows: np.ndarray) -> np.ndarray:
        given = self.strength.values[rows] * self.factor
        return given + self.near.weights.sums(rows) if self.near else given

    def trusted(self, rows: np.ndarray) -> sp.csr_array:
        part = self.numbers[rows]
        return with_values(part, self.trust.values.take(part.data))

    def rescale(self, factors: Sequence[float]) -> bool:
        self.factor = factors[0] ** self.weighting.given
        is_clamped = self.heaviest * max(self.factor, 1) > 0.99 * MAX_WEIGHT * self.weighting.gain
        return self.factor == 1 or not is_clamped

    def add(self, rows: np.ndarray, part: Graph) -> np.ndarray | None:
        nodes = NodeSignals(part, self.model.encoder, CPU)
        before = len(self.degree)
        self._add_nodes(rows, nodes)
        first, second = self._add_edges(rows, part, nodes)
        if self.prefix_edges and (second < self.prefix).any():
            return None
        moved = self._hear_neighbours(rows)
        size = len(self.weight)
        touched = sorted_set(self.numbers[rows].data, size)
        edges = sorted_set(np.r_[touched, self.numbers[moved].data], size)
        odds, weights = self.log_odds.values[edges], self.weight.values[edges]
        # A triangle through a new node has its other corners among the `rows`.
        closing = np.zeros(len(self.degree), np.int8)
        closing[rows] = 1
        closing[np.r_[first[second < before], second[second < before]]] = 2
        self._score(touched, edges, closing)
        now = self.log_odds.values[edges]
        self.trust_sum += float((tensor(now).sigmoid() - tensor(odds).sigmoid()).double().sum())
        if not self._is_settled():
            return None
        change = self.weight.values[edges].astype(np.float64) - weights
        ends, change = self.ends.values[edges[change != 0]].ravel(), change[change != 0]
        np.add.at(self.strength.values, ends, change.repeat(2))
        changed = [rows, ends]
        if self.near:
            self.near.count_trusted(self.ends.values[edges], odds > 0, now > 0)
            tables = self.embedding.tensor, self.logits.tensor
            changed.append(self.near.add(*tables, np.r_[rows, moved], self.numbers, first, second))
        return sorted_set(np.concatenate(changed), len(self.degree))

    def _add_nodes(self, rows: np.ndarray, nodes: NodeSignals) -> None:
        count = int((rows >= len(self.degree)).sum())
        new = slice(len(rows) - count, None)
        self.embedding.extend(count, nodes.embedding[new])
        self.own_logits.extend(count, nodes.logits[new])
        self.messages.extend(count, message(nodes.logits[new], nodes.mixing)[:, None])
        rest = self.degree, self.strength, self.logits, self.context, self.products
        for table in rest:
            table.extend(count)
        self.numbers.grow(len(self.degree))
        if self.near:
            self.near.grow(nodes.norms[new])

    def _add_edges(
        self, rows: np.ndarray, part: Graph, nodes: NodeSignals
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the ends of those that are new."""
        first, second, given = edge_list(part.adjacency)
        self.is_weighted |= bool((given != 1).any())
        known = self.numbers.get(rows[first], rows[second], -1)
        self.given.values[known[known >= 0]] = given[known >= 0]
        first, second, given = first[known < 0], second[known < 0], given[known < 0]
        if not (count := len(given)):
            return first, second
        likeness, mixture = nodes.likeness(NodePairs(first, second, CPU)), self.pairs.first
        if reference := self.model.pairs.reference:
            self.unlike += reference.count_unlike(likeness.T)
        first, second, numbers = rows[first], rows[second], len(self.given) + np.arange(count)
        self.numbers.set(np.r_[first, second], np.r_[second, first], np.tile(numbers, 2))
        self.degree.values[rows] = self.numbers.lengths.values[rows]
        self.ends.extend(count, np.stack([first, second], 1))
        self.trust.extend(count, mixture.log_odds(likeness).sigmoid())
        self.given.extend(count, given)
        self.signals.extend(count)
        self.signals.values[-count:, :LIKENESS] = likeness.T
        self.log_odds.extend(count, -np.inf)
        self.weight.extend(count)
        return first, second

    def _hear_neighbours(self, rows: np.ndarray) -> np.ndarray:
        """Refresh the nodes' tables. Returns those whose class probabilities may have moved."""
        step, mixing = SparseMatrix(self.trusted(rows)), self.nodes.mixing
        embedding, index = self.embedding.tensor, tensor(rows)
        context = context_rows(step @ embedding, gather(embedding, index))
        self.context.values[rows], self.products.values[rows] = context
        messages, degree = self.messages.tensor, self.degree.tensor
        is_busy, first = self.nodes.is_busy(degree[index]), messages[index, 1]
        beliefs = heard(step.matrix, torch.ones_like(is_busy), messages)
        second = message(beliefs.add_(gather(self.own_logits.tensor, index)), mixing)
        sent = both_messages(second, first, is_busy).numpy()
        speaks = np.abs(sent - self.messages.values[rows]).max((1, 2)) > ROUNDING
        self.messages.values[rows[speaks]] = sent[speaks]
        moved = sorted_set(step.matrix[speaks].indices, len(degree))
        moved = moved[~self.nodes.is_busy(degree[tensor(moved)]).numpy()]
        again = sorted_set(np.r_[rows, moved], len(degree))
        sums = heard(self.trusted(again), self.nodes.is_busy(degree[tensor(again)]), messages)
        self.logits.values[again] = sums.numpy() + self.own_logits.values[again]
        return moved

    def _score(self, touched: np.ndarray, edges: np.ndarray, closing: np.ndarray) -> None:
        """All signals of the `touched` edges, and those of the classes for all `edges`.

        An edge may be in a new triangle if its ends' `closing` add up to 2.
        """
        around, signals = _Neighbourhoods(self), self.signals.values

        def read(some: np.ndarray) -> tuple[NodePairs, torch.Tensor, torch.Tensor]:
            first, second = self.ends.values.take(some, 0).T.copy()
            pairs = NodePairs(first, second, CPU)
            return pairs, tensor(self.trust.values[some]), tensor(signals.take(some, 0)).T

        for block in row_blocks(len(touched), EDGE_WIDTH):
            pairs, own, known = read(touched[block])
            may_close = closing[pairs.rows] + closing[pairs.columns] >= 2
            signals[touched[block]] = around.renewed(pairs, own, known, may_close).T
        for block in row_blocks(len(edges), EDGE_WIDTH):
            some = edges[block]
            odds, agreement = self.pairs.judged(around.with_classes(*read(some)))
            given = tensor(self.given.values[some]).double() if self.is_weighted else None
            weights = self.weighting.weights(Evidence(odds, agreement, given))
            self.log_odds.values[some], self.weight.values[some] = odds, weights
            self.heaviest = max(self.heaviest, float(weights.max()))

    def _is_settled(self) -> bool:
        """Whether `TrustModel.score` would still use the same mixtures and unit of degree."""
        model, count, size = self.model, len(self.weight), len(self.degree)
        if model.encoder.degree_unit(2 * count / size) != self.nodes.degree_unit:
            return False
        reference = model.pairs.reference
        is_noisier = bool(reference and reference.added_share(self.unlike, count))
        if self.pairs is model.pairs:
            fits = not model.may_refit(count) or model.describes(self.trust_sum / count)
            return fits and not is_noisier
        has_prefix = self.prefix_edges >= MIN_PREFIX_EDGES * count
        return is_noisier and has_prefix and prefix_rows(size) == self.prefix
