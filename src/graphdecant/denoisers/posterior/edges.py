"""Scoring the edges of a graph, in two passes over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks, map_csr_blocks, sum_blocks
from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.adjacency import map_values, matrix_blocks, row_slice, row_sums, to_undirected
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.buckets import bucket_neighbours, unpacked
from graphdecant._ops.neighbours import nearest_neighbours
from graphdecant._ops.numbering import EdgeIndexer, edge_values_by_entry
from graphdecant._ops.pairs import NodePairs
from graphdecant._ops.sorting import count_where
from graphdecant._ops.tensors import tensor
from graphdecant.denoisers.posterior.drift import NoiseReference
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.same_class import SameClassModel
from graphdecant.denoisers.posterior.signals import (
    LIKENESS,
    MIN_NORM,
    NeighbourhoodSignals,
    NodeSignals,
)
from graphdecant.teachers.validation import sample_indices

FITTED_EDGES = 20_000
"""Enough for a dozen coefficients, and for the share to about a point."""
MIN_RANDOM_PAIRS = 5_000
"""Pairs are free, so a small graph is compared with more of them than it has edges."""
FEATURE_NEIGHBOURS = 8
"""The nearest nodes by features, among which a node's new neighbours are chosen."""


@dataclass(frozen=True)
class PairModel:
    """`first` scores a pair by its nodes' features, so no other edge changes what it says (in
    earlier files, also by their degrees). `final` adds their neighbours, as `first` trusts them.
    """

    first: Mixture
    final: Mixture
    same_class: SameClassModel | None = None
    reference: NoiseReference | None = None

    def judged(self, signals: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The log odds of being real, and the log probability of one class."""
        same = self.same_class
        agreement = same.log_agreement(signals) if same else signals[-1].clone()
        return self.final.log_odds(signals), agreement


@dataclass(frozen=True, eq=False)
class EdgeScores:
    """A graph's edges, each once, with what a model makes of them.

    Attributes:
        entry_edges: the edge of each entry of the adjacency.
        model: with its shares raised, if this graph is noisier than the fitted one.
        log_odds: that an edge is real.
        log_agreement: the log probability that its ends are of one class.
        embedding, norms, logits: the nodes', as in `NodeSignals` and `NeighbourhoodSignals`.
        is_local: as in `NodeSignals`.
        near_signals: edges × `NeighbourhoodSignals.near_signals`, if they were asked for.
    """

    numbering: EdgeIndexer
    entry_edges: np.ndarray
    model: PairModel
    log_odds: torch.Tensor
    log_agreement: torch.Tensor
    embedding: torch.Tensor
    norms: torch.Tensor
    logits: torch.Tensor
    is_local: bool = True
    near_signals: torch.Tensor | None = None

    @property
    def adjacency(self) -> sp.csr_array:
        return self.numbering.adjacency

    @cached_property
    def is_weighted(self) -> bool:
        return count_where(lambda weights: weights != 1, self.adjacency.data) > 0

    def forget_nodes(self) -> None:
        """Free the tables that only feature neighbours are chosen by."""
        vars(self).update(embedding=None, logits=None)

    def mean_trust(self) -> float:
        odds = self.log_odds
        blocks = row_blocks(len(odds), 4, odds.device)
        total = sum_blocks(lambda block: odds[block].sigmoid().sum().double().cpu().numpy(), blocks)
        return float(total) / len(odds)

    @cached_property
    def trusted_degrees(self) -> np.ndarray:
        """How many of each node's edges are more likely real than not."""
        adjacency = self.adjacency
        odds = edge_values_by_entry(adjacency, self.entry_edges, self.log_odds.cpu().numpy())

        def counts(block: slice) -> np.ndarray:
            indptr = adjacency.indptr[block.start : block.stop + 1]
            return row_sums(odds(block) > 0, indptr).astype(np.int32)

        return map_blocks(counts, matrix_blocks(adjacency))

    @cached_property
    def _neighbours(self) -> dict[tuple[int | None, float], sp.csr_array]:
        return {}

    def feature_neighbours(
        self, min_degree: int | None = None, min_agreement: float = 0.0
    ) -> sp.csr_array:
        """Ones for the pairs with no edge in which one node is among the other's nearest.

        A node takes only those of its class with probability `min_agreement`, and only as many as
        bring its trusted edges to `min_degree`.
        """
        key = min_degree, min_agreement
        if key not in self._neighbours:
            self._neighbours[key] = self._find_neighbours(*key)
        return self._neighbours[key]

    @cached_property
    def nearest(self) -> np.ndarray:
        """The keys of `bucket_neighbours`."""
        return bucket_neighbours(self.embedding, FEATURE_NEIGHBOURS)

    def chosen(self, min_degree: int | None, min_agreement: float) -> np.ndarray:
        """`chosen_neighbours` of every node."""
        norms, logits, count = self.norms, self.logits, len(self.norms)
        keys = self.nearest if self.is_local else None
        earlier = () if self.is_local else nearest_neighbours(self.embedding, FEATURE_NEIGHBOURS)
        room = np.full(count, FEATURE_NEIGHBOURS, np.int32)
        if min_degree is not None:
            room = min_degree - self.trusted_degrees

        def rows(block: slice) -> np.ndarray:
            own = np.arange(block.start, block.stop)
            found = [part[block] for part in earlier] if keys is None else unpacked(keys[block])
            return chosen_neighbours(own, found, norms, logits, room[block], min_agreement)

        width = FEATURE_NEIGHBOURS * max(8, 2 * logits.shape[1])
        return map_blocks(rows, row_blocks(count, width, norms.device))

    def _find_neighbours(self, min_degree: int | None, min_agreement: float) -> sp.csr_array:
        adjacency, targets = self.adjacency, self.chosen(min_degree, min_agreement)
        count, width = targets.shape
        sources = map_blocks(
            lambda b: np.arange(b.start, b.stop, dtype=np.int32)[:, None].repeat(width, 1),
            row_blocks(count, width),
        )
        near = to_undirected(sources.reshape(-1), targets.reshape(-1), None, count)

        def unlinked(block: slice) -> sp.csr_array:
            linked = row_slice(adjacency, block).astype(bool)
            return (row_slice(near, block) > linked).astype(np.float32)

        return map_csr_blocks(unlinked, matrix_blocks(near))


def chosen_neighbours(
    nodes: np.ndarray,
    nearest: Sequence[Any],
    norms: torch.Tensor,
    logits: torch.Tensor,
    room: np.ndarray,
    min_agreement: float,
) -> np.ndarray:
    """Those that each node takes of its `nearest` (rows, and how alike they are), up to its `room`.

    The node itself stands in the places of the others: a loop, which drops out.
    """
    own, others, alike = (tensor(part, norms.device) for part in (nodes[:, None], *nearest))
    agreement = (logits[others].softmax(2) * logits[own].softmax(2)).sum(2)
    usable = (norms[own] > MIN_NORM) & (norms[others] > MIN_NORM)
    usable &= (alike > 0) & (agreement >= min_agreement)
    usable &= usable.cumsum(1) <= tensor(room[:, None], norms.device)
    return others.where(usable, own).int().cpu().numpy()


def score_edges(
    adjacency: sp.csr_array,
    nodes: NodeSignals,
    model: PairModel | None = None,
    labels: np.ndarray | None = None,
    seed: int = 0,
    *,
    keep_signals: bool = False,
) -> tuple[EdgeScores, NeighbourhoodSignals]:
    """Without a `model`, one is fitted to a sample of these very edges and the training `labels`.

    The neighbourhoods score further pairs. They are large: let go of them otherwise.
    """
    numbering, device = EdgeIndexer(adjacency), nodes.device
    if model:
        first = model.first
    else:
        chosen = sample_indices(numbering.count, FITTED_EDGES, seed)
        rows, columns, places = numbering.ends(chosen)
        absent = random_pairs(adjacency, max(len(chosen), MIN_RANDOM_PAIRS), seed)
        samples = [(NodePairs(rows, columns, device), True), (NodePairs(*absent, device), False)]
        direct = thread_map(lambda sample: nodes.signals(*sample), samples, device)
        first = Mixture.fit(*(part[: LIKENESS if nodes.is_local else None] for part in direct))

    def first_pass(block: slice) -> tuple[torch.Tensor, torch.Tensor]:
        pairs = NodePairs(*numbering.ends(block)[:2], device)
        likeness = nodes.likeness(pairs)
        signals = likeness if nodes.is_local else nodes.signals(pairs, True, likeness)
        return likeness.T, first.log_ratio(signals)

    entry_edges = numbering.of_entries()
    likeness, ratios = map_blocks(first_pass, numbering.blocks(device, nodes.pair_width // 2))
    reference = model.reference if model else None
    added = reference and reference.added_share(reference.count_unlike(likeness), len(likeness))
    if model and added:
        model = replace(model, first=model.first.diluted(added), final=model.final.diluted(added))
    trusted = _trusted(adjacency, entry_edges, ratios, model.first if model else first)
    del ratios
    around = NeighbourhoodSignals(nodes, trusted)
    if not model:
        weights = tensor(trusted.data[places], device), direct[1].new_zeros(len(absent[0]))
        known = list(zip((pairs for pairs, _ in samples), weights, direct, strict=True))
        signals = thread_map(lambda sample: around.signals(*sample), known, device)
        width, ends = likeness.shape[1], np.stack([rows, columns])
        model = PairModel(
            first,
            Mixture.fit(*signals),
            None if labels is None else SameClassModel.fit(signals[0], labels[ends]),
            NoiseReference.fit(first.weights[:width], direct[0][:width].T, direct[1][:width].T),
        )
    judged = model.judged

    def second_pass(block: slice) -> tuple[torch.Tensor, ...]:
        rows, columns, places = numbering.ends(block)
        pairs, own = NodePairs(rows, columns, device), tensor(trusted.data.take(places), device)
        near = around.near_signals(pairs, own, nodes.signals(pairs, True, likeness[block].T))
        return *judged(around.with_classes(pairs, own, near)), *[near.T] * keep_signals

    odds, agreement, *kept = map_blocks(second_pass, numbering.blocks(device))
    of_nodes = nodes.embedding, nodes.norms, around.logits, nodes.is_local
    return EdgeScores(numbering, entry_edges, model, odds, agreement, *of_nodes, *kept), around


def _trusted(
    adjacency: sp.csr_array, entry_edges: np.ndarray, log_ratios: torch.Tensor, mixture: Mixture
) -> sp.csr_array:
    """The adjacency with each edge's probability of being real."""
    ratios, prior = (
        edge_values_by_entry(adjacency, entry_edges, log_ratios.cpu().numpy()),
        mixture.prior,
    )
    return map_values(adjacency, lambda block: (tensor(ratios(block)) + prior).sigmoid_().numpy())


def random_pairs(adjacency: sp.csr_array, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` uniformly drawn pairs of nodes that have no edge."""
    # A stream of its own: noise that was drawn with the same seed must not be drawn again here.
    rng = np.random.default_rng(seed).spawn(1)[0]
    rows, columns = rng.integers(adjacency.shape[0], size=(2, count))
    absent = (rows != columns) & (adjacency[rows, columns] == 0)
    return rows[absent], columns[absent]
