"""What the default denoiser makes of each edge set of a graph with several relations."""

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import packed
from graphdecant.data.relations import EdgeSet
from graphdecant.denoisers.posterior.relational.judged import JudgedSet
from graphdecant.denoisers.posterior.relational.profiles import Profiles
from graphdecant.denoisers.posterior.relational.trust import RelationalTrust
from graphdecant.reports.audit.edge_reasons import NO_REASON, doubted_reasons
from graphdecant.reports.audit.edges import SAMPLE, EdgeFindings, why_share_is_unknown

WALKS = 200_000
"""For pairs that may be missing; shared among the edge sets by their size."""
WALKS_AN_EDGE = 3
PAIR_WIDTH = 512


def judge_sets(
    trust: RelationalTrust, profiles: Profiles, order: np.ndarray, seed: int
) -> list[EdgeFindings]:
    """Node k of the scored graph is node `order[k]` of the given one."""
    sets = profiles.graph.edge_sets
    walks = min(WALKS / max(sum(one.num_edges for one in sets), 1), WALKS_AN_EDGE)
    return [
        _judged(JudgedSet(profiles, place, trust.sets[place]), order, walks, seed)
        if place in trust.sets
        else _untold(one.num_edges)
        for place, one in enumerate(sets)
    ]


def _untold(count: int, note: str = "") -> EdgeFindings:
    unknown = np.full(count, np.nan), np.full(count, NO_REASON, np.uint8)
    note = note or why_share_is_unknown(None, count, None)
    return EdgeFindings(*unknown, None, note, np.empty((0, 2), np.int64), np.empty(0))


def _judged(judged: JudgedSet, order: np.ndarray, walks: float, seed: int) -> EdgeFindings:
    one, mixture = judged.edges, judged.mixture
    pairs = judged.random_pairs(SAMPLE, seed)
    absent = judged.signals(pairs[0], pairs[1], joined=False)
    if note := why_share_is_unknown(mixture, one.num_edges, absent):
        return _untold(one.num_edges, note)
    sources, targets, _ = one.edge_list()
    odds = judged.log_odds

    def signals(chosen: np.ndarray) -> torch.Tensor:
        return judged.signals(sources[chosen], targets[chosen], joined=True)

    blocks = row_blocks(len(odds), PAIR_WIDTH, odds.device)
    reasons = doubted_reasons(odds, signals, mixture.weights, judged.groups, blocks, seed)
    listed = np.argsort(packed(*_as_given(one, order, np.stack([sources, targets]))))
    missing, scores = _missing(judged, round(walks * one.num_edges), seed)
    trust = odds.cpu().double().sigmoid().numpy()
    missing = _as_given(one, order, missing).T
    return EdgeFindings(trust[listed], reasons[listed], mixture.share, "", missing, scores)


def _as_given(one: EdgeSet, order: np.ndarray, ends: np.ndarray) -> np.ndarray:
    return np.sort(order[ends], 0) if one.is_symmetric else order[ends]


def _missing(judged: JudgedSet, walks: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """2 × M pairs that outrank the median edge, best first, and the share that each outranks.

    They are the ends of short walks along the set's edges, that no relation joins.
    """
    one, rng = judged.edges, np.random.default_rng(seed)
    sources = one.incoming.indices[rng.integers(one.incoming.nnz, size=walks)]
    middle = _step(one.outgoing, sources, rng)
    targets = _step(one.incoming, middle, rng)
    if not one.is_symmetric:
        targets = _step(one.outgoing, targets, rng)
    ends = np.stack([sources, targets])
    ends = np.unique(np.sort(ends, 0) if one.is_symmetric else ends, axis=1)
    ends = ends[:, (ends[0] != ends[1]) & (judged.profiles.graph.adjacency[*ends] == 0)]

    def scored(block: slice) -> np.ndarray:
        signals = judged.signals(ends[0, block], ends[1, block], joined=False)
        return judged.mixture.log_odds(signals).cpu().numpy()

    odds = map_blocks(scored, row_blocks(ends.shape[1], PAIR_WIDTH))
    known = np.sort(judged.log_odds.cpu().numpy())
    best = np.argsort(-odds, kind="stable")[: len(known) // 2]
    best = best[odds[best] > max(known[len(known) // 2], 0)]
    return ends[:, best], known.searchsorted(odds[best]) / len(known)


def _step(matrix: sp.csr_array, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return matrix.indices[rng.integers(matrix.indptr[nodes], matrix.indptr[nodes + 1])]
