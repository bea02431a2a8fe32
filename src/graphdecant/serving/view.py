"""The scaled and cleaned graph as it is now, and the parts of it that some nodes depend on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import scipy.sparse as sp

from graphdecant._blockwise.run import map_csr_blocks
from graphdecant._ops.adjacency import ENTRY_WIDTH, row_sums
from graphdecant._ops.blocks import uneven_blocks
from graphdecant._ops.growing import GrowingArray, GrowingMatrix, sorted_set
from graphdecant._ops.sampling import picked_entries
from graphdecant._ops.tensors import to_format
from graphdecant._utils.types import Features
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.provenance import Provenance
from graphdecant.data.relations import no_edges
from graphdecant.denoisers.growing import GivenEdges, GrowingEdges, Links
from graphdecant.serving.index import GrowingIndex

MOST_NODES = 0.75
"""Where a layer is needed on this share of the nodes, it is cheaper to do the whole graph once."""
FEW_ENTRIES = 10_000


@dataclass(frozen=True, eq=False)
class Cut:
    """A graph of the `nodes` around some others, which stand at `places`.

    Its outermost nodes list no neighbours. If degrees matter, each has an edge of its whole weight
    to one more node, the last.
    """

    graph: Graph
    nodes: np.ndarray
    places: np.ndarray


class _Merged:
    """All relations as one, as `data.relations.merged` joins them."""

    def __init__(self, view: GraphView) -> None:
        self.links, self.index = view.edges.links, view.index

    def __getitem__(self, rows: np.ndarray) -> sp.csr_array:
        empty = sp.csr_array((len(rows), len(self.index)), dtype=np.float32)
        return reduce(lambda a, b: a.maximum(b), (links[rows] for links in self.links), empty)

    def sums(self, rows: np.ndarray) -> np.ndarray:
        part = self[rows]
        return row_sums(part.data, part.indptr)


class GraphView:
    """Attributes:
    links: those of each relation and, last, of all together, as the positions in a path go.
    given: the edges before any cleaning.
    """

    def __init__(
        self, clean: Graph, edges: GrowingEdges, given: GivenEdges, index: GrowingIndex
    ) -> None:
        self.edges, self.given, self.index = edges, given, index
        self.links: list[Links] = [*edges.links]
        self.links.append(self.links[0] if len(self.links) == 1 else _Merged(self))
        self.x = GrowingMatrix(clean.x) if sp.issparse(clean.x) else GrowingArray(clean.x)
        self.form = _form_of(clean)

    def __len__(self) -> int:
        return len(self.index)

    def extend(self, x: Features) -> None:
        if isinstance(self.x, GrowingMatrix):
            self.x.append(to_format(x, sparse=True))
        else:
            self.x.extend(x.shape[0], to_format(x, sparse=False))

    def features(self, rows: np.ndarray) -> Features:
        return self.x[rows] if isinstance(self.x, GrowingMatrix) else self.x.values.take(rows, 0)

    def degrees(self, rows: np.ndarray) -> np.ndarray:
        """About how many entries each row has."""
        lengths = (links.matrix.lengths.values[rows] for links in self.given.links)
        return sum(lengths, np.ones(len(rows), np.int64))

    def around(self, rows: np.ndarray) -> np.ndarray | None:
        """The rows and their neighbours. None where finding those is a good part of a pass."""
        entries = sum(links.matrix.nnz for links in self.given.links)
        if self.degrees(rows).sum() > max(entries / 8, FEW_ENTRIES):
            return None
        return sorted_set(np.r_[rows, self.links[-1][rows].indices], len(self))

    def cut(
        self, nodes: np.ndarray, hops: int, reads_degrees: bool = False, limit: int | None = None
    ) -> Cut | None:
        """All that the sorted `nodes` depend on; None if that is most of a graph that is not tiny.

        With a `limit`, each hop reads about that many entries of a relation, and the sample of a
        long row stands for all of it.
        """
        seen, fresh, size = nodes, nodes, len(self)
        found: list[list[tuple[np.ndarray, sp.csr_array]]] = [[] for _ in self.edges.links]
        for hop in range(hops):
            is_most = hop and len(seen) > max(MOST_NODES * size, FEW_ENTRIES / 10)
            if is_most and limit is None:
                return None
            for own, links in zip(found, self.edges.links, strict=True):
                part = links[fresh]
                own.append((fresh, part if limit is None or not hop else _thinned(part, limit)))
            wider = sorted_set(np.concatenate([seen, *(own[-1][1].indices for own in found)]), size)
            is_fresh = np.ones(len(wider), bool)
            is_fresh[wider.searchsorted(seen)] = False
            seen, fresh = wider, wider[is_fresh]
        place, count = _placer(seen, size), len(seen) + reads_degrees

        def matrix(parts: list[tuple[np.ndarray, sp.csr_array]], links: Links) -> sp.csr_array:
            rows = [place(own) for own, _ in parts]
            local = [
                sp.csr_array((p.data, place(p.indices), p.indptr), (p.shape[0], count))
                for _, p in parts
            ]
            if reads_degrees:
                sums = links.sums(fresh).astype(np.float32)
                indptr = np.r_[0, np.cumsum(sums > 0)].astype(np.int32)
                last = np.full(indptr[-1], count - 1, np.int32)
                local.append(sp.csr_array((sums[sums > 0], last, indptr), (len(fresh), count)))
                rows.append(place(fresh))
            return _in_order(rows, local, count)

        matrices = list(map(matrix, found, self.edges.links))
        adjacency = matrices[0] if len(matrices) == 1 else None
        if adjacency is None:
            levels = [
                (parts[0][0], reduce(lambda a, b: a.maximum(b), (part for _, part in parts)))
                for parts in zip(*found, strict=True)
            ]
            adjacency = matrix(levels, self.links[-1])
        rows = np.r_[seen, seen[:1]] if reads_degrees else seen
        graph = self._graph(rows, self.features(rows), matrices, adjacency)
        return Cut(graph, seen, place(nodes).astype(np.int64))

    def nodes(self, rows: np.ndarray) -> Graph:
        """Without edges."""
        empty = no_edges(len(rows))
        return self._graph(rows, self.features(rows), [empty] * len(self.edges.links), empty)

    def own_rows(self, rows: np.ndarray) -> Graph:
        """For what reads only each node's own rows: the columns are those of the whole graph."""
        matrices = [links[rows] for links in self.edges.links]
        adjacency = matrices[0] if len(matrices) == 1 else self.links[-1][rows]
        return self._graph(rows, np.empty((len(rows), 0), np.float32), matrices, adjacency)

    def whole(self) -> Graph:
        rows = np.arange(len(self))
        blocks = list(uneven_blocks(ENTRY_WIDTH * self.degrees(rows)))

        def matrix(links: Links | GrowingMatrix) -> sp.csr_array:
            return map_csr_blocks(lambda block: links[rows[block]], blocks)

        x = matrix(self.x) if isinstance(self.x, GrowingMatrix) else self.x.values[:]
        matrices = list(map(matrix, self.edges.links))
        adjacency = matrices[0] if len(matrices) == 1 else matrix(self.links[-1])
        return self._graph(rows, x, matrices, adjacency)

    def _graph(
        self, rows: np.ndarray, x: Features, matrices: list[sp.csr_array], adjacency: sp.csr_array
    ) -> Graph:
        nodes = dict.fromkeys(MASKS, np.zeros(len(rows), bool))
        nodes |= {"x": x, "y": np.full(len(rows), -1), "node_ids": self.index.ids_at(rows)}
        if self.form.is_relational:
            nodes["_kinds"] = self.index.kinds[rows]
        return with_matrices(self.form, matrices, adjacency).derive(**nodes)


def with_matrices(graph: Graph, matrices: list[sp.csr_array], adjacency: sp.csr_array) -> Graph:
    """With other matrices for its relations, in their order."""
    if not graph.is_relational:
        return graph.derive(adjacency=adjacency)
    waiting, sets = iter(matrices), []
    for one in graph.edge_sets:
        incoming = next(waiting)
        outgoing = incoming if one.is_symmetric else sp.csr_array(next(waiting))  # another object
        sets.append(replace(one, incoming=incoming, outgoing=outgoing))
    return graph.derive(adjacency=adjacency, _edge_sets=tuple(sets))


def map_matrices(graph: Graph, change: Callable[[sp.csr_array], sp.csr_array]) -> Graph:
    matrices = list(map(change, graph.relations.values())) if graph.is_relational else []
    return with_matrices(graph, matrices, change(graph.adjacency))


def _form_of(graph: Graph) -> Graph:
    """The graph's kinds, columns and relations, with none of its large arrays."""
    large = ("y_soft", "class_names", "encoding", "node_time", "timeline", "cuts", "y", *MASKS)
    bare = graph.derive(**dict.fromkeys(large), provenance=Provenance(), x=graph.x[:1].copy())
    if len(graph.kind_names) > 1:
        bare = bare.derive(_kind_columns=graph.kind_columns)
    return map_matrices(bare, lambda _: no_edges(1))


def _placer(rows: np.ndarray, size: int) -> Callable[[np.ndarray], np.ndarray]:
    """Gives the places of nodes among the sorted `rows`."""
    if len(rows) < size // 256:
        return lambda nodes: rows.searchsorted(nodes).astype(np.int32)
    places = np.empty(size, np.int32)
    places[rows] = np.arange(len(rows))
    return places.take


def _thinned(part: sp.csr_array, limit: int) -> sp.csr_array:
    if part.nnz <= limit:
        return part
    indptr, places, boost = picked_entries(part, np.arange(part.shape[0]), limit)
    return sp.csr_array((part.data[places] * boost, part.indices[places], indptr), part.shape)


def _in_order(rows: list[np.ndarray], parts: list[sp.csr_array], count: int) -> sp.csr_array:
    """A square matrix in which each part's rows stand at its `rows`, and the others are empty."""
    if not parts:
        return no_edges(count)
    stacked = sp.vstack([*parts, sp.csr_array((1, count), dtype=np.float32)], format="csr")
    order = np.full(count, stacked.shape[0] - 1)
    order[np.concatenate(rows)] = np.arange(stacked.shape[0] - 1)
    return stacked[order]
