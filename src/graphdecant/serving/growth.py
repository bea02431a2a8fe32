"""What is added to a graph, and the graph that results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_blocks, map_csr_blocks
from graphdecant._ops.adjacency import entry_rows, matrix_blocks, row_slice, to_directed
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.tensors import to_format
from graphdecant._utils.types import Features, State
from graphdecant.data import labels
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.relations import EdgeSet, union
from graphdecant.data.review import with_review
from graphdecant.serving.index import joined_ids


@dataclass(frozen=True, eq=False)
class Addition:
    """Checked, and in the fitted columns, kinds and relations.

    Attributes:
        nodes: new ones, without edges and not scaled. Those that only edges name come last.
        scaled: the features of the listed ones.
        rows: the sorted rows, in the grown graph, of the new nodes and of the edges' ends.
        edges: the edges among `rows`, with their weights as given.
        are_looped: whether each new node came with a self-loop.
    """

    nodes: tuple[Graph, ...]
    scaled: Features | None
    rows: np.ndarray
    edges: Graph
    are_looped: bool


def grown(graph: Graph, additions: Sequence[Addition]) -> Graph:
    """The graph with the new nodes, which have no labels, after its own."""
    if not additions:
        return graph
    new = [part for one in additions for part in one.nodes]
    count = sum(part.num_nodes for part in new)
    size, reduce = graph.num_nodes + count, np.add if graph.sums_repeats else np.maximum

    def joined(own: sp.csr_array, parts: list[sp.csr_array]) -> sp.csr_array:
        pairs = zip(additions, parts, strict=True)
        entries = [(one.rows[entry_rows(p)], one.rows[p.indices], p.data) for one, p in pairs]
        rows, columns, weights = map(np.concatenate, zip(*entries, strict=True))
        indptr = np.pad(own.indptr, (0, count), "edge")
        padded = sp.csr_array((own.data, own.indices, indptr), shape=(size, size))
        return union([padded, to_directed(rows, columns, weights, size, reduce)], reduce)

    def joined_set(place: int, one: EdgeSet) -> EdgeSet:
        parts = [addition.edges.edge_sets[place] for addition in additions]
        incoming = outgoing = joined(one.incoming, [part.incoming for part in parts])
        if not one.is_symmetric:
            outgoing = joined(one.outgoing, [part.outgoing for part in parts])
        return replace(one, incoming=incoming, outgoing=outgoing)

    fields: State = {mask: np.pad(getattr(graph, mask), (0, count)) for mask in MASKS}
    fields["_edge_sets"] = None
    unknown = labels.only(graph.y[:1].repeat(count, 0), np.zeros(count, bool))
    if graph._edge_sets is not None:
        fields["_edge_sets"] = tuple(joined_set(*pair) for pair in enumerate(graph.edge_sets))
    if graph._kinds is not None:
        fields["_kinds"] = np.concatenate([graph.kinds, *(part.kinds for part in new)])
    graph = graph.derive(
        adjacency=joined(graph.adjacency, [one.edges.adjacency for one in additions]),
        x=_stacked(graph.x, [part.x for part in new]),
        y=np.concatenate([graph.y, unknown.astype(graph.y.dtype)]),
        node_ids=joined_ids([graph.node_ids, *(part.node_ids for part in new)]),
        self_loops=graph.self_loops and all(one.are_looped for one in additions),
        encoding=graph.encoding and graph.encoding.fitted(),
        **dict.fromkeys(("y_soft", "node_time", "timeline", "cuts")),
        **fields,
    ).following_edges()
    review = graph.provenance.review
    return graph if review is None else with_review(graph, review, strict=False)


def _stacked(x: Features, parts: list[Features]) -> Features:
    if not parts:
        return x
    count, is_sparse = x.shape[0], sp.issparse(x)
    parts = [to_format(part, sparse=is_sparse) for part in parts]
    added = sp.vstack(parts, format="csr") if is_sparse else np.vstack(parts)
    own = partial(row_slice, x) if is_sparse else x.__getitem__
    blocks = matrix_blocks(x) if is_sparse else list(row_blocks(*x.shape))
    return (map_csr_blocks if is_sparse else map_blocks)(
        lambda block: own(block) if block.start < count else added,
        [*blocks, slice(count, count + added.shape[0])],
    )
