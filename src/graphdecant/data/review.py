"""The labels and edges that a reviewer has settled, which nothing may change again."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_csr_blocks
from graphdecant._ops.adjacency import matrix_blocks, row_slice, to_directed
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import hash_ids
from graphdecant.data.provenance import has_structural_features
from graphdecant.data.relations import EDGE, EdgeSet

PAIR = np.dtype(
    [("source", "u8"), ("target", "u8"), ("type", "u8"), ("directed", "?"), ("is_real", "?")]
)
ANY_TYPE = 0
_KEY = ["source", "target", "type", "directed"]
_SAMPLED_WEIGHTS = 10_000


@dataclass(frozen=True, eq=False)
class Review:
    """It names nodes by `hash_ids`, so it holds for any part or order of the graph that has it.

    Attributes:
        labels: the nodes whose label is settled.
        pairs: of `PAIR`, the edges that are settled as real or as absent. "type" is the hash of
            a relation's name, or `ANY_TYPE`. Unless "directed", a pair stands for both ways.
    """

    labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))
    pairs: np.ndarray = field(default_factory=lambda: np.empty(0, PAIR))


class Pairs(NamedTuple):
    """Settled pairs of nodes in one edge set, in each order that their review speaks of.

    `rows` are their places in `Review.pairs`.
    """

    sources: np.ndarray
    targets: np.ndarray
    rows: np.ndarray


def confirmed_labels(graph: Graph) -> np.ndarray:
    """A mask of the nodes whose label is settled."""
    review = graph.provenance.review
    if review is None or not len(review.labels):
        return np.zeros(graph.num_nodes, bool)
    return np.isin(hash_ids(graph.node_ids), review.labels)


def settled_pairs(graph: Graph) -> list[Pairs]:
    """For each edge set, the pairs that must keep the weight, or the absence, that they have."""
    return _locate(graph, (graph.provenance.review or Review()).pairs)


def restore(clean: Graph, given: Graph) -> Graph:
    """A denoiser's output, with what is settled as it was in its input; itself if it all is."""
    if given.provenance.review is None:
        return clean
    if len(clean.relations) < len(given.relations):
        given = given.merged()
    sets = [
        _with_weights(one, pairs, _weights(before.outgoing, *pairs[:2]))
        for one, before, pairs in zip(
            clean.edge_sets, given.edge_sets, settled_pairs(given), strict=True
        )
    ]
    clean = _with_sets(clean, sets)
    nodes = np.flatnonzero(confirmed_labels(given))
    if np.array_equal(clean.y[nodes], given.y[nodes], equal_nan=True):
        return clean
    y = clean.y.copy()
    y[nodes] = given.y[nodes]
    return clean.derive(
        y=y, train_mask=clean.train_mask | confirmed_labels(given) & given.train_mask
    )


def with_review(graph: Graph, review: Review, *, strict: bool = True) -> Graph:
    """The graph with its edges corrected, carrying `review`, which overrules an earlier one.

    A new edge that could be of several types is refused if `strict`, and else left out.
    """
    pairs, located = review.pairs, _locate(graph, review.pairs)
    is_there, homes = np.zeros(len(pairs), bool), np.zeros(len(pairs), int)
    weights = [
        _weights(one.outgoing, *p[:2]) for one, p in zip(graph.edge_sets, located, strict=True)
    ]
    for own, found in zip(located, weights, strict=True):
        is_there[own.rows[found > 0]] = True
        homes[np.unique(own.rows)] += 1
    is_new = pairs["is_real"] & ~is_there & (strict | (homes == 1))
    sets = []
    for one, own, found in zip(graph.edge_sets, located, weights, strict=True):
        if (unclear := is_new[own.rows] & (homes[own.rows] > 1)).any():
            ends = graph.node_ids[[own.sources[unclear][0], own.targets[unclear][0]]].tolist()
            raise InputError(
                f"review adds an edge between {ends[0]!r} and {ends[1]!r}, which several types of "
                "edge could be: name one in a column 'relation'"
            )
        usual = np.median(one.outgoing.data[:_SAMPLED_WEIGHTS]) if one.num_edges else 1
        wanted = np.where(is_new[own.rows], usual, found * pairs["is_real"][own.rows])
        sets.append(_with_weights(one, own, wanted))
    earlier = graph.provenance.review or Review()
    both = Review(
        np.union1d(earlier.labels, review.labels),
        np.r_[earlier.pairs[~np.isin(earlier.pairs[_KEY], pairs[_KEY])], pairs],
    )
    corrected = _with_sets(graph, sets)
    corrected = graph if corrected is graph else corrected.rewired()
    return corrected.derive(provenance=replace(corrected.provenance, review=both))


def remember(graph: Graph) -> State | None:
    """What a result or a model keeps of the graph's settled edges: no id, and no label."""
    pairs = (graph.provenance.review or Review()).pairs
    if not len(pairs):
        return None
    columns = {name: np.ascontiguousarray(pairs[name]) for name in (*_KEY, "is_real")}
    return columns | {"prints": _prints(graph, pairs), "ids_are_rows": _ids_are_rows(graph)}


def recall(graph: Graph, state: State | None) -> Graph:
    """The graph with those of the remembered edges that are among its nodes.

    Row numbers name other nodes in every graph, so with such ids the features must agree too.
    """
    if state is None or graph.provenance.is_condensed:
        return graph
    pairs = np.empty(len(state["source"]), PAIR)
    for name in (*_KEY, "is_real"):
        pairs[name] = state[name]
    is_due = ~np.isin(pairs[_KEY], (graph.provenance.review or Review()).pairs[_KEY])
    if (state["ids_are_rows"] or _ids_are_rows(graph)) and not has_structural_features(graph):
        is_due &= np.isclose(_prints(graph, pairs), state["prints"], rtol=1e-6, atol=0).all(0)
    return with_review(graph, Review(pairs=pairs[is_due]), strict=False) if is_due.any() else graph


def _ids_are_rows(graph: Graph) -> bool:
    ids = graph.node_ids
    return ids.dtype.kind in "iu" and np.array_equal(ids, np.arange(len(ids)))


def _prints(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    """One number from the features of each end."""
    weights = np.cos(np.arange(graph.num_features))
    return np.stack([graph.x[end] @ weights for end in _ends(graph, pairs).clip(0)])


def _ends(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    """2 × pairs: their nodes, with -1 for one that the graph lacks."""
    wanted = np.stack([pairs["source"], pairs["target"]])
    if not len(pairs):
        return wanted.astype(np.int64)
    hashes = hash_ids(graph.node_ids)
    order = np.argsort(hashes)
    nodes = order[hashes.searchsorted(wanted, sorter=order).clip(max=len(order) - 1)]
    return np.where(hashes[nodes] == wanted, nodes, -1)


def _locate(graph: Graph, pairs: np.ndarray) -> list[Pairs]:
    ends = _ends(graph, pairs)
    forward = np.flatnonzero((ends >= 0).all(0))
    rows, is_reversed = np.tile(forward, 2), np.repeat([False, True], len(forward))
    sources, targets = np.c_[ends[:, forward], ends[::-1, forward]]
    types, directed = pairs["type"][rows], pairs["directed"][rows]
    kinds = np.array(graph.kind_names)[graph.kinds[np.stack([sources, targets])]]
    names = hash_ids(np.array([one.relation.name for one in graph.edge_sets], str))
    is_untyped = {one.relation.name for one in graph.edge_sets} == {EDGE}  # they may be merged
    found = []
    for one, name in zip(graph.edge_sets, names, strict=True):
        fits = is_untyped | (types == ANY_TYPE) | (types == name)
        fits &= (kinds[0] == one.relation.source) & (kinds[1] == one.relation.target)
        if not one.is_symmetric:
            fits &= ~(is_reversed & directed)
        found.append(Pairs(sources[fits], targets[fits], rows[fits]))
    return found


def _weights(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[rows, columns] if len(rows) else np.empty(0, np.float32)


def _with_weights(one: EdgeSet, pairs: Pairs, weights: np.ndarray) -> EdgeSet:
    changed = weights != _weights(one.outgoing, *pairs[:2])
    if not changed.any():
        return one
    sources, targets, weights = pairs.sources[changed], pairs.targets[changed], weights[changed]
    outgoing = _with_entries(one.outgoing, sources, targets, weights)
    if one.is_symmetric:
        return replace(one, incoming=outgoing, outgoing=outgoing)
    incoming = _with_entries(one.incoming, targets, sources, weights)
    return replace(one, incoming=incoming, outgoing=outgoing)


def _with_entries(
    matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> sp.csr_array:
    places, new = (to_directed(rows, columns, own, matrix.shape[0]) for own in (None, values))

    def edited(block: slice) -> sp.csr_array:
        part = row_slice(matrix, block)
        return part - part.multiply(row_slice(places, block)) + row_slice(new, block)

    return map_csr_blocks(edited, matrix_blocks(matrix))


def _with_sets(graph: Graph, sets: list[EdgeSet]) -> Graph:
    if all(new.outgoing is old.outgoing for new, old in zip(sets, graph.edge_sets, strict=True)):
        return graph
    return graph.with_edge_sets(sets)
