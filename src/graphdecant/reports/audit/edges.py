"""What the default denoiser makes of the edges of a graph of one relation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.adjacency import entry_rows, remap_columns, with_values
from graphdecant._ops.blocks import entry_blocks, row_blocks
from graphdecant._ops.pairs import NodePairs
from graphdecant._ops.tensors import tensor
from graphdecant.denoisers.posterior.edges import EdgeScores, random_pairs
from graphdecant.denoisers.posterior.mixture import Mixture
from graphdecant.denoisers.posterior.trust import Trust
from graphdecant.reports.audit.edge_reasons import doubted_reasons
from graphdecant.reports.audit.missing_edges import missing_edges

MIN_EDGES = 100
MAX_OVERLAP = 0.8
"""The edges may look like random pairs to this extent before their share cannot be told."""
SAMPLE = 5000
GROUPS = (
    *("features", "features", "classes", "degrees", "degrees"),
    *("common", "neighbourhoods", "classes", "classes"),
)
"""Of the denoiser's signals, in their order."""


@dataclass(frozen=True)
class EdgeFindings:
    """On one edge set, in the order of its `edge_list` in the given graph. They may be read-only.

    Attributes:
        trust: each edge's probability of being real; NaN in a relation that has no `share`.
        reasons: a code of `edge_reasons` for each edge; `NO_REASON` unless it is doubted.
        share: of the edges that look like random pairs, or None with the cause in `note`.
        missing: M × 2 unlinked pairs that look more like edges than the median edge does.
        missing_scores: the share of the given edges that each of them outranks.
    """

    trust: np.ndarray
    reasons: np.ndarray
    share: float | None
    note: str
    missing: np.ndarray
    missing_scores: np.ndarray


def judge_edges(trust: Trust, order: np.ndarray, seed: int) -> EdgeFindings:
    """Node k of the scored graph is node `order[k]` of the given one."""
    edges, mixture = trust.edges, trust.edges.model.final
    absent = trust.neighbourhoods.absent_signals(*random_pairs(edges.adjacency, SAMPLE, seed))
    note = why_share_is_unknown(mixture, len(edges.log_odds), absent)
    return EdgeFindings(
        *_as_listed(edges, _reasons(trust, seed), order),
        None if note else mixture.share,
        note,
        *missing_edges(trust, order.astype(edges.adjacency.indices.dtype)),
    )


def why_share_is_unknown(mixture: Mixture | None, count: int, absent: torch.Tensor | None) -> str:
    """`absent` holds the signals of random pairs that have no edge, if a mixture was fitted."""
    if count < MIN_EDGES:
        return f"there are fewer than {MIN_EDGES} edges"
    if mixture and absent is not None:
        if not absent.shape[1]:
            return "nearly every pair of nodes has an edge"
        overlap = mixture.log_ratio(absent).clamp(max=0).exp().mean()
        if mixture.share + (1 - mixture.share) * overlap <= MAX_OVERLAP:
            return ""
    return "features and neighbours hardly tell any of its edges from random pairs"


def _reasons(trust: Trust, seed: int) -> np.ndarray:
    numbering, around = trust.edges.numbering, trust.neighbourhoods
    odds, weights = trust.edges.log_odds, trust.edges.model.final.weights

    def signals(chosen: np.ndarray) -> torch.Tensor:
        rows, columns, places = numbering.ends(chosen)
        pairs = NodePairs(rows, columns, odds.device)
        own = tensor(around.trusted.data.take(places), odds.device)
        return around.signals(pairs, own, around.nodes.signals(pairs, joined=True))

    return doubted_reasons(odds, signals, weights, GROUPS, numbering.blocks(odds.device), seed)


def _as_listed(
    edges: EdgeScores, reasons: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Trust and reasons, in the given graph's order of edges."""
    odds = edges.log_odds.cpu().numpy()

    def values(chosen: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return tensor(odds[chosen]).double().sigmoid_().numpy(), reasons[chosen]

    if (order[1:] > order[:-1]).all():
        return map_blocks(values, row_blocks(len(odds), 2))
    numbers = with_values(edges.adjacency, edges.entry_edges)
    order = order.astype(numbers.indices.dtype)
    places = np.argsort(order).astype(order.dtype)

    def upper(block: slice) -> sp.csr_array:
        """The numbers of the edges that the given graph lists under these rows."""
        part = numbers[places[block]]
        columns = order.take(part.indices)
        return remap_columns(part, columns, columns > entry_rows(part) + block.start, len(order))

    blocks = list(entry_blocks(np.r_[0, np.cumsum(np.diff(numbers.indptr)[places])], 4, 4))
    starts = np.r_[0, np.cumsum(map_blocks(lambda block: np.diff(upper(block).indptr), blocks))]
    return map_blocks(lambda block: values(upper(block).sorted_indices().data), blocks, starts)
