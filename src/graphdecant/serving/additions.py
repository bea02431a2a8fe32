"""From what a user hands to `add` to a checked addition. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.tensors import to_format
from graphdecant._utils.errors import InputError
from graphdecant.data import checks
from graphdecant.data.graph import Graph
from graphdecant.data.kinds import type_codes
from graphdecant.data.relations import EDGE, Direction, Edges
from graphdecant.data.schema import Schema
from graphdecant.io.notices import examples
from graphdecant.io.options import Options
from graphdecant.serving.growth import Addition
from graphdecant.serving.index import GrowingIndex
from graphdecant.serving.served import Served

NODE_ARRAYS = ("x", "node_ids", "node_type")
EDGE_ARRAYS = ("edge_index", "edge_weight", "edge_type")
OPTIONS = ["id", "source", "target", "separator", "decimal", "header", "encoding"]
OPTIONS += ["feature_file", "feature_order"]
_NO_EDGES = Edges(np.zeros(0, int), np.zeros(0, int))


class Reader:
    """Reads additions to a graph that is in the model's columns and relations."""

    def __init__(self, model: Served, graph: Graph, index: GrowingIndex) -> None:
        self.preparation, self.graph, self.index = model.preparation, graph, index
        self.encoding = self.preparation.encoding or graph.encoding

    def read(
        self, nodes: Any, edges: Any, allow_shift: bool, given: Mapping[str, Any]
    ) -> Addition | None:
        """None if the tables have no rows. `given` are options of `read`."""
        if nodes is None and edges is None:
            raise InputError("nothing to add: give `nodes`, `edges` or both")
        if others := [name for name in given if name not in OPTIONS]:
            raise InputError(f"add has no option `{others[0]}`; it takes {', '.join(OPTIONS)}")
        index, count, options = self.index, len(self.index), Options(**given)
        listed = None if nodes is None else self._nodes(nodes, options)
        new = [] if listed is None else [self._conformed(listed)]
        scaled = self.preparation.scaled(new[0], allow_shift).x if new else None
        try:
            for part in new:
                index.extend(part)
            found, directions = self._edges(edges, options, new)
            ends = np.r_[found.sources, found.targets]
            rows, places = np.unique(np.r_[ends, count : len(index)].astype(int), False, True)
            kinds = index.kinds[rows]
        finally:
            index.truncate(count)
        if not len(rows):
            return None
        sources, targets = np.split(places[: len(ends)], 2)
        found, schema = replace(found, sources=sources, targets=targets), self.preparation.schema
        if self.graph.sums_repeats and found.weights is None:
            found = replace(found, weights=np.ones(len(sources), np.float32))
        part = Graph(None, np.zeros((len(rows), 1), np.float32))
        if not schema.is_plain:
            part = part.with_kinds(kinds, self.graph.kind_names)
        part = schema.conform(part.with_edges(found, directions, self.graph.sums_repeats))
        are_looped = bool(np.isin(rows[rows >= count], rows[sources[sources == targets]]).all())
        return Addition(tuple(new), scaled, rows, part, are_looped)

    def _conformed(self, nodes: Graph) -> Graph:
        """With the graph's kinds, and its form of ids."""
        graph, index = self.graph, self.index
        if len(graph.kind_names) > 1:
            nodes = Schema(graph.kind_names, graph.stated_columns, ()).conform_nodes(nodes)
            nodes = nodes.derive(node_ids=index.stored(nodes.node_ids, nodes.kinds))
        elif len(nodes.kind_names) > 1:
            raise InputError("nodes has several kinds of node, but the graph has one")
        if len(known := nodes.node_ids[index.find(nodes.node_ids) >= 0]):
            raise InputError(
                f"nodes has ids that the graph already has: {examples(known.tolist())}; a node "
                "cannot be added twice"
            )
        return nodes

    def _nodes(self, given: Any, options: Options) -> Graph | None:
        encoding, graph = self.encoding, self.graph
        if (arrays := _arrays(given, "nodes", NODE_ARRAYS)) is None:
            from graphdecant.serving.tables import read_nodes

            return read_nodes(given, encoding, graph, options)
        x = arrays["x"]
        if (x.shape[:1] == (0,)) if hasattr(x, "shape") else x in ([], ()):
            return None
        if encoding is not None and encoding.columns and not encoding.can_stand_for_numbers:
            raise InputError(
                f"nodes is an array, but the features were encoded from the columns "
                f"{examples(encoding.columns)}: give a table with those"
            )
        nodes = Graph(None, **arrays)
        if nodes.num_features != graph.num_features and len(graph.kind_names) == 1:
            raise InputError(
                f"nodes has {nodes.num_features} features, but the graph has {graph.num_features}"
            )
        if arrays.get("node_ids") is not None:
            return nodes
        if graph.node_ids[[0, -1]].tolist() != [0, graph.num_nodes - 1]:
            raise InputError(
                "this graph's nodes have ids of their own, so new ones need them too: give "
                'nodes={"x": ..., "node_ids": ...}'
            )
        return nodes.derive(node_ids=len(self.index) + np.arange(nodes.num_nodes))

    def _edges(
        self, given: Any, options: Options, new: list[Graph]
    ) -> tuple[Edges, Direction | Sequence[Direction]]:
        """With rows for ends. Nodes that only they name join `new` and the index."""
        assumed = False if self.preparation.schema.is_plain else None
        if given is None:
            return _NO_EDGES, assumed
        if (arrays := _arrays(given, "edges", EDGE_ARRAYS)) is not None:
            return self._edge_arrays(arrays), assumed
        from graphdecant.serving.tables import EdgeTables

        tables = EdgeTables(given, self.encoding, self.index, options)
        for kind, ids in tables.unlisted_nodes():
            new.append(self._blank_nodes(kind, ids))
            self.index.extend(new[-1])
        # What was fitted on arrays drops any direction that it does not want.
        keeps_direction = self.preparation.encoding is None and assumed is None
        return tables.edges(keeps_direction) or (_NO_EDGES, assumed)

    def _blank_nodes(self, kind: int, ids: np.ndarray) -> Graph:
        """Their features come from the edges, once those are in the graph."""
        graph, kinds = self.graph, np.full(len(ids), kind, np.int16)
        x = sp.csr_array((len(ids), graph.num_features), dtype=np.float32)
        nodes = Graph(None, to_format(x, sparse=sp.issparse(graph.x)))
        return nodes.with_kinds(kinds, graph.kind_names).derive(
            node_ids=self.index.stored(ids, kinds)
        )

    def _edge_arrays(self, arrays: dict[str, Any]) -> Edges:
        ends, index = arrays["edge_index"], self.index
        # Two pairs would pass for two sides.
        are_pairs = isinstance(ends, list) and any(isinstance(own, tuple) for own in ends)
        is_nested = _is_array(ends) and not sp.issparse(ends) and getattr(ends, "ndim", 2) == 2
        if are_pairs or not is_nested or len(ends) not in (0, 2) or len({*map(len, ends)}) > 1:
            raise InputError(
                "edges must be a table, or 2 × E ids: a list of sources and a list of targets"
            )
        try:
            ends = [index.rows(side) for side in ends]
        except InputError as error:
            raise InputError(f"edges: {error}") from None
        ends, weights = checks.edges(ends, arrays.get("edge_weight"), len(index))
        edges = Edges(ends[0], ends[1], weights)
        if arrays.get("edge_type") is None:
            return edges
        types, names = type_codes(arrays["edge_type"], "edge_type", ends.shape[1], "edge")
        return replace(edges, types=types, names=names or [EDGE])


def _is_array(given: Any) -> bool:
    is_nested = isinstance(given, list | tuple) and all(
        isinstance(row, list | tuple | np.ndarray | torch.Tensor) for row in given
    )
    return is_nested or sp.issparse(given) or isinstance(given, np.ndarray | torch.Tensor)


def _arrays(given: Any, what: str, names: tuple[str, ...]) -> dict[str, Any] | None:
    """None for a table."""
    if _is_array(given):
        return {names[0]: given}
    if not isinstance(given, Mapping) or names[0] not in given:
        return None
    if others := [name for name in given if name not in names]:
        if what == "nodes":  # a table may have a column "x"
            return None
        raise InputError(f"{what} has the key {others[0]!r}; expected {', '.join(names)}")
    return dict(given)
