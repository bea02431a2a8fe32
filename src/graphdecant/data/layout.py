"""A graph's edges as one list, and what such a list cannot say, for other containers to hold."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphdecant._ops.adjacency import entry_rows, matrix_blocks, row_slice
from graphdecant._ops.blocks import row_blocks
from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.relations import MAX_EDGE_SETS, NODE, REVERSE, Edges, Relation, merged
from graphdecant.data.schema import Schema, Slot
from graphdecant.data.times import dated_rows

KEY = "graphdecant_layout"


@dataclass(frozen=True)
class Layout:
    """The order and direction of the relations, each kind's columns, and the split by time.

    Attributes:
        has_bare_ids: whether the ids of several kinds are distinct without "kind:".
        types: where the list numbers the types of edge, the name of each number.
        lists_repeats: whether the list is that of `edge_blocks`.
        self_loops: the graph's, which a list with types does not show.
    """

    schema: Schema
    width: int
    sums_repeats: bool = False
    cuts: tuple[float, float] | None = None
    has_bare_ids: bool = False
    types: list[str] | None = None
    lists_repeats: bool = False
    self_loops: bool = False

    @classmethod
    def of(cls, graph: Graph) -> Layout | None:
        """None where a list of the edges says it all."""
        if is_plain(graph) and graph.timeline is None and graph.cuts is None:
            return None
        columns = graph.stated_columns if len(graph.kind_names) > 1 else None
        schema = Schema(graph.kind_names, columns, tuple(map(Slot.of, graph.edge_sets)))
        schema = Schema() if is_plain(graph) else schema
        has_bare_ids = len(graph.kind_names) > 1 and graph.own_ids is graph.node_ids
        fields = graph.num_features, graph.sums_repeats, graph.cuts, has_bare_ids
        return cls(schema, *fields, self_loops=bool(graph.self_loops) and not schema.is_plain)

    def to_text(self) -> str:
        return json.dumps(vars(self) | {"schema": self.schema.state()})

    @classmethod
    def from_text(cls, text: Any) -> Layout | None:
        """From a string, or an array or a list that starts with it."""
        if text is None:
            return None
        try:
            state = json.loads(str(np.ravel(text)[0]))
            cuts = state["cuts"] and tuple(state["cuts"])
            return cls(**state | {"schema": Schema.from_state(state["schema"]), "cuts": cuts})
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{KEY!r}, the record of the relations, is damaged") from error

    def restore(self, graph: Graph) -> Graph:
        """The graph that was listed, from one made of that list with `directed` as here.

        Kinds, types or columns that were edited since are left as they were read.
        """
        schema = self.schema
        known = {each for slot in schema.slots or () for each in slot[:2]}
        is_same = set(graph.kind_names) <= set(schema.kind_names) and all(
            one.relation in known or not one.num_edges for one in graph.edge_sets
        )
        if is_same and not schema.is_plain:
            columns = schema.columns if graph.num_features == self.width else None
            graph = replace(schema, columns=None).conform(graph.derive(sums_repeats=False))
            graph = graph.derive(_kind_columns=columns)
        if self.sums_repeats and not schema.is_plain:
            adjacency = merged(graph.edge_sets, graph.num_nodes, np.add)
            graph = graph.derive(adjacency=adjacency, _edge_sets=graph.edge_sets)
        if self.has_bare_ids and len(np.unique(ids := graph.own_ids)) == len(ids):
            graph = graph.derive(node_ids=ids)
        loops = graph.self_loops or self.self_loops
        return graph.derive(sums_repeats=self.sums_repeats, cuts=self.cuts, self_loops=loops)

    @property
    def directed(self) -> bool:
        """How the list is to be read: each edge of a relation is in it the right way round."""
        return not self.schema.is_plain


def is_plain(graph: Graph) -> bool:
    return not (graph.is_relational or graph.edge_type_names) and graph.kind_names == (NODE,)


def edge_blocks(graph: Graph) -> Iterator[Edges]:
    """Each edge once, or once for each of its times; then the loops of a plain graph that has them.

    A block has one type. A symmetric set is listed both ways if any set has a stated direction.
    """
    graph = graph.merged() if is_plain(graph) else graph
    both_ways = any(one.directed for one in graph.edge_sets)
    dated = None if graph.timeline is None else dated_rows(graph)
    for place, one in enumerate(graph.edge_sets):
        is_mirrored = one.is_symmetric and (one.directed is not False or both_ways)
        if dated is not None:
            rows = replace(dated[place], names=[one.relation.name])
            yield rows
            if is_mirrored:
                yield replace(rows, sources=rows.targets, targets=rows.sources)
            continue
        for block in matrix_blocks(one.outgoing):
            part = row_slice(one.outgoing, block)
            ends = entry_rows(part) + block.start, part.indices
            kept = ends[0] < ends[1] if one.is_symmetric and not is_mirrored else slice(None)
            yield Edges(ends[0][kept], ends[1][kept], part.data[kept], names=[one.relation.name])
    for block in row_blocks(graph.num_nodes if lists_loops(graph) else 0, 1):
        loops, count = np.arange(block.start, block.stop), block.stop - block.start
        times = None if dated is None else np.full(count, np.nan)
        yield Edges(loops, loops, np.ones(count, np.float32), times=times)


def lists_loops(graph: Graph) -> bool:
    """A loop has no type, so only a graph without types can list it."""
    return graph.self_loops and graph.edge_type_names is None and len(graph.kind_names) == 1


def type_numbers(graph: Graph) -> list[int]:
    """The number of each of `graph.relations` in PyG's `edge_type`.

    It is the relation's position, unless the types were given as numbers. Then they keep them, and
    the reverses follow in the same order, as is usual for an R-GCN.
    """
    relations: list[Relation] = list(graph.relations)
    stems = [relation.name.removeprefix(REVERSE) for relation in relations]
    if not set(stems) <= set(map(str, range(2 * MAX_EDGE_SETS))):
        return list(range(len(relations)))
    count = max(map(int, stems), default=0) + 1
    pairs = zip(stems, relations, strict=True)
    return [int(stem) + count * (stem != relation.name) for stem, relation in pairs]
