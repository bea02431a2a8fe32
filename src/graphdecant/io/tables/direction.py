"""Whether the order of an edge list's two columns is a direction, or only a way of writing it."""

from collections.abc import Callable

import numpy as np

from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sorting import packed

SAMPLED_EDGES = 8192
FIRST_ROWS = 1 << 17
MOSTLY = 0.9
"""From this share of edges in ascending order, a direction would give the order of the ids away."""
ALWAYS = 0.98
"""Busy nodes appear early in any file, so that order explains a list only if it hardly fails."""
ENOUGH = 10
ONE_WAY = 0.005
"""A list with fewer edges that lack their reverse is written both ways."""

Orders = Callable[[np.ndarray], list[np.ndarray]]
"""For some nodes, a sort key under each order that their ids have."""


def has_direction(
    sources: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, orders: Orders
) -> bool:
    """False for a list that is written both ways, or once in some order of the nodes."""
    rows = _sampled_pairs(sources, targets)
    ends = np.stack([sources[rows], targets[rows]])
    one_way = ~np.isin(packed(*ends), packed(*ends[::-1]))
    if one_way.sum() <= ONE_WAY * len(rows):
        return weights is not None and _weights_differ(ends, weights[rows])
    return not (_follow_ids(ends[:, one_way], orders) or follow_the_file(sources, targets))


def _sampled_pairs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """All the rows of some pairs of nodes, in either direction and without loops."""
    limit = int(min(SAMPLED_EDGES / max(len(sources), 1), 1) * (2**32 - 1))
    found = [np.zeros(0, np.int64)]
    for block in row_blocks(len(sources), 8):
        hashes = (sources[block] + targets[block]).astype(np.uint32) * np.uint32(0x9E3779B1)
        found.append(block.start + np.flatnonzero(hashes <= limit))
    rows = np.concatenate(found)
    return rows[sources[rows] != targets[rows]]


def _weights_differ(ends: np.ndarray, weights: np.ndarray) -> bool:
    pairs, places = np.unique(np.r_[packed(*ends), packed(*ends[::-1])], return_inverse=True)
    there, back = (np.bincount(half, weights, len(pairs)) for half in places.reshape(2, -1))
    return bool((~np.isclose(there, back, atol=0)).sum() > 2 * ONE_WAY * len(pairs))


def _follow_ids(ends: np.ndarray, orders: Orders) -> bool:
    keys = [ends, *(key.reshape(2, -1) for key in orders(ends.ravel()))]
    return any(_is_one_sided(first < second, MOSTLY) for first, second in keys)


def follow_the_file(sources: np.ndarray, targets: np.ndarray) -> bool:
    """Whether each edge starts, or each ends, at the node that the list came to first.

    Only nodes that stand in both columns are evidence: customers always precede their shops.
    """
    ends = np.stack([sources[:FIRST_ROWS], targets[:FIRST_ROWS]])
    count = ends.shape[1]
    first = np.full((2, ends.max(initial=0) + 1), count, np.int32)
    for rows, nodes in zip(first, ends, strict=True):
        np.minimum.at(rows, nodes, np.arange(count, dtype=np.int32))
    is_seen = first < count
    in_both = is_seen.all(0)
    orders = [(first.min(0), in_both)]
    for rows, seen, nodes in zip(first, is_seen, ends, strict=True):
        # NetworkX lists one node's edges after another's, less those that it has listed.
        if np.count_nonzero(np.diff(nodes)) * ALWAYS < np.count_nonzero(seen):
            orders.append((rows, seen))
    for rank, is_evidence in orders:
        gaps = np.subtract(*rank[ends[:, is_evidence[ends].all(0)]])
        if np.count_nonzero(gaps) >= ENOUGH and _is_one_sided(gaps[gaps != 0] < 0, ALWAYS):
            return True
    return False


def _is_one_sided(ascends: np.ndarray, share: float) -> bool:
    return not 1 - share < ascends.mean() < share
