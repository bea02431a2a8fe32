"""Random insertion and deletion of edges, relation by relation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from graphdecant._ops.adjacency import to_undirected
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.relations import EdgeSet, merged, union


def insert_edges(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    """Add a uniform sample of each relation's unconnected pairs of the same kinds."""

    def grown(one: EdgeSet) -> EdgeSet:
        kinds = map(graph.kind_names.index, one.relation[::2])
        senders, receivers = (np.flatnonzero(graph.kinds == kind) for kind in kinds)
        return with_new_edges(
            one, *_free_pairs(_as_stated(one), senders, receivers, level, rng), rng
        )

    return map_edge_sets(graph, grown)


def _free_pairs(
    one: EdgeSet, senders: np.ndarray, receivers: np.ndarray, level: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """No pair is drawn twice or rejected: pairs are numbered, and free ones among themselves."""
    sources, targets, _ = one.edge_list()
    rows, columns = senders.searchsorted(sources), receivers.searchsorted(targets)
    each, is_within = np.arange(len(senders)), one.relation.source == one.relation.target
    # A row leaves out these columns, from its own backwards.
    skipped = each + 1 if one.is_symmetric else np.full(len(each), int(is_within))
    row_starts = np.r_[0, np.cumsum(len(receivers) - skipped)]
    count, free = round(level * len(rows)), int(row_starts[-1]) - len(rows)
    if count > free:
        raise InputError(
            f"level is {level:g}, or {count} new edges, but only {free} pairs are free"
        )
    taken = row_starts[rows] + columns - skipped[rows] * (columns > rows)
    drawn = np.sort(rng.choice(free, count, replace=False, shuffle=False))
    pairs = drawn + np.searchsorted(taken - np.arange(len(rows)), drawn, "right")
    rows = np.searchsorted(row_starts, pairs, "right") - 1
    columns = pairs - row_starts[rows]
    return senders[rows], receivers[columns + skipped[rows] * (columns + skipped[rows] > rows)]


def with_new_edges(
    one: EdgeSet, sources: np.ndarray, targets: np.ndarray, rng: np.random.Generator
) -> EdgeSet:
    """New edges draw their weights from the old ones, so that a weight gives none away."""
    weights = rng.choice(_as_stated(one).incoming.data, len(sources))
    if _is_assumed(one):
        turn = rng.random(len(sources)) < 0.5
        sources, targets = np.where(turn, targets, sources), np.where(turn, sources, targets)
    new = one.with_edges(sources, targets, weights)
    incoming = one.incoming + new.incoming
    outgoing = incoming if one.is_symmetric else one.outgoing + new.outgoing
    return replace(one, incoming=incoming, outgoing=outgoing)


def delete_edges(graph: Graph, level: float, rng: np.random.Generator) -> Graph:
    def thinned(one: EdgeSet) -> EdgeSet:
        sources, targets, weights = _as_stated(one).edge_list()
        lost = rng.choice(len(sources), round(level * len(sources)), replace=False)
        if _is_assumed(one):
            return without(one, to_undirected(sources[lost], targets[lost], None, graph.num_nodes))
        kept = np.delete(np.arange(len(sources)), lost)
        return one.with_edges(sources[kept], targets[kept], weights[kept])

    return map_edge_sets(graph, thinned)


def without(one: EdgeSet, pairs: sp.csr_array) -> EdgeSet:
    """Without the edges, in either direction, that are 1 in the symmetric `pairs`."""
    return one.map(lambda matrix: matrix - matrix * pairs)


def map_edge_sets(graph: Graph, change: Callable[[EdgeSet], EdgeSet]) -> Graph:
    sets = tuple(change(one) if one.num_edges else one for one in graph.edge_sets)
    adjacency = merged(sets, graph.num_nodes, np.add if graph.sums_repeats else np.maximum)
    changed = graph.derive(adjacency=adjacency, _edge_sets=sets)
    return changed.merged() if graph.merged() is graph else changed


def _is_assumed(one: EdgeSet) -> bool:
    return one.directed is None and one.relation.source == one.relation.target


def _as_stated(one: EdgeSet) -> EdgeSet:
    """Under an assumed direction, a level is a share of the pairs."""
    if one.is_symmetric or not _is_assumed(one):
        return one
    both = union([one.incoming, one.outgoing])
    return replace(one, incoming=both, outgoing=both)
