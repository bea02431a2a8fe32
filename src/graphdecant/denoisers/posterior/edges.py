"""Judging the edges of a graph, in two passes over them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._blockwise.threads import thread_map
from graphdecant._ops.adjacency import matrix_blocks, revalued, rows_of, undirected
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.neighbours import nearest_neighbours
from graphdecant._ops.numbering import Numbering, at_entries
from graphdecant._ops.pairs import NodePairs
from graphdecant._ops.sorting import count_where
from graphdecant._ops.tensors import tensor
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.signals import SHORTEST, Neighbourhoods, Nodes
from graphdecant.teachers.validation import sample_below

FITTED_EDGES = 20_000
MIN_RANDOM_PAIRS = 5_000
FEATURE_NEIGHBOURS = 8


@dataclass(frozen=True, eq=False)
class Edges:
    """A graph's edges, each once, with what a trust model makes of them.

    Attributes:
        entry_edges: the edge of each entry of the adjacency.
        log_odds: that an edge is real.
        log_agreement: the log chance that its ends are of one class, judged without it.
        embedding, lengths: the nodes', as in `Nodes`.
    """

    numbering: Numbering
    entry_edges: np.ndarray
    first: Mixture
    final: Mixture
    log_odds: torch.Tensor
    log_agreement: torch.Tensor
    embedding: torch.Tensor
    lengths: torch.Tensor

    @property
    def adjacency(self) -> sp.csr_array:
        return self.numbering.adjacency

    @cached_property
    def is_weighted(self) -> bool:
        return count_where(lambda weights: weights != 1, self.adjacency.data) > 0

    @cached_property
    def feature_neighbours(self) -> sp.csr_array:
        """Ones for the pairs with no edge in which one node is among the other's nearest."""
        adjacency, lengths, count = self.adjacency, self.lengths, len(self.lengths)
        found, similarity = nearest_neighbours(self.embedding, FEATURE_NEIGHBOURS)

        def pairs(block: slice) -> tuple[np.ndarray, np.ndarray]:
            described = (lengths[block, None] > SHORTEST) & (lengths[found[block]] > SHORTEST)
            own = torch.arange(block.start, block.stop, device=found.device)[:, None]
            # An unusable pair becomes a loop, which drops out.
            others = found[block].where(described & (similarity[block] > 0), own)
            return own.expand_as(others).int().cpu().numpy(), others.int().cpu().numpy()

        sources, targets = map_blocks(
            pairs, row_blocks(count, 8 * FEATURE_NEIGHBOURS, found.device)
        )
        near = undirected(sources.reshape(-1), targets.reshape(-1), None, count)

        def unlinked(block: slice) -> sp.csr_array:
            linked = rows_of(adjacency, block).astype(bool)
            return (rows_of(near, block) > linked).astype(np.float32)

        return map_csr_blocks(unlinked, matrix_blocks(near))


def score_edges(
    adjacency: sp.csr_array,
    nodes: Nodes,
    mixtures: tuple[Mixture, Mixture] | None = None,
    seed: int = 0,
) -> tuple[Edges, Neighbourhoods]:
    """Without `mixtures`, they are fitted to a sample of these very edges, against random pairs.

    The neighbourhoods judge further pairs. They are large: let go of them otherwise.
    """
    numbering, device = Numbering(adjacency), nodes.device
    if mixtures:
        first, final = mixtures
    else:
        chosen = sample_below(numbering.count, FITTED_EDGES, seed)
        rows, columns, places = numbering.ends(chosen)
        present = NodePairs(rows, columns, device)
        absent = random_pairs(adjacency, max(len(chosen), MIN_RANDOM_PAIRS), seed)
        samples = [(present, True), (NodePairs(*absent, device), False)]
        direct = thread_map(lambda sample: nodes.signals(*sample), samples, device)
        first = Mixture.fit(*direct)

    def first_look(block: slice) -> tuple[torch.Tensor, torch.Tensor]:
        pairs = NodePairs(*numbering.ends(block)[:2], device)
        likeness = nodes.likeness(pairs)
        return likeness.T, first.log_odds(nodes.signals(pairs, True, likeness)).sigmoid()

    entry_edges = numbering.of_entries()
    likeness, own = map_blocks(first_look, numbering.blocks(device, nodes.pair_width // 2))
    trusted = revalued(adjacency, at_entries(adjacency, entry_edges, own.cpu().numpy()))
    del own
    around = Neighbourhoods(nodes, trusted)
    if not mixtures:
        weights = tensor(trusted.data[places], device), direct[1].new_zeros(len(absent[0]))
        known = list(zip((pairs for pairs, _ in samples), weights, direct, strict=True))
        final = Mixture.fit(*thread_map(lambda sample: around.signals(*sample), known, device))

    def second_look(block: slice) -> tuple[torch.Tensor, torch.Tensor]:
        rows, columns, places = numbering.ends(block)
        pairs, own = NodePairs(rows, columns, device), tensor(trusted.data.take(places), device)
        signals = around.signals(pairs, own, nodes.signals(pairs, True, likeness[block].T))
        return final.log_odds(signals), signals[-1].clone()

    odds, agreement = map_blocks(second_look, numbering.blocks(device))
    of_nodes = nodes.embedding, nodes.lengths
    return Edges(numbering, entry_edges, first, final, odds, agreement, *of_nodes), around


def random_pairs(adjacency: sp.csr_array, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` uniformly drawn pairs of nodes that have no edge."""
    # A stream of its own: noise that was drawn with the same seed must not be drawn again here.
    rng = np.random.default_rng(seed).spawn(1)[0]
    rows, columns = rng.integers(adjacency.shape[0], size=(2, count))
    absent = (rows != columns) & (adjacency[rows, columns] == 0)
    return rows[absent], columns[absent]
