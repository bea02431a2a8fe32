"""From what a user hands to `add` to a checked addition. Nothing is changed here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._utils.errors import InputError
from graphdecant.data import checks
from graphdecant.data.graph import Graph
from graphdecant.data.ids import qualified
from graphdecant.data.kinds import type_codes
from graphdecant.data.relations import EDGE, Edges
from graphdecant.data.schema import Schema
from graphdecant.io.notices import examples
from graphdecant.serving.growth import Addition
from graphdecant.serving.index import GrowingIndex
from graphdecant.serving.served import Served

NODE_ARRAYS = ("x", "node_ids", "node_type")
EDGE_ARRAYS = ("edge_index", "edge_weight", "edge_type")


def read_addition(
    model: Served, graph: Graph, index: GrowingIndex, nodes: Any, edges: Any, allow_shift: bool
) -> Addition | None:
    """None if the tables have no rows."""
    if nodes is None and edges is None:
        raise InputError("nothing to add: give `nodes`, `edges` or both")
    preparation, count = model.preparation, len(index)
    new = None if nodes is None else _nodes(nodes, model, graph, count)
    if new is not None:
        columns = graph.stated_columns if len(graph.kind_names) > 1 else None
        new = Schema(graph.kind_names, columns, ()).conform_nodes(new)
        if len(known := new.node_ids[index.find(new.node_ids) >= 0]):
            raise InputError(
                f"nodes has ids that the graph already has: {examples(known.tolist())}; a node "
                "cannot be added twice"
            )
    scaled = None if new is None else preparation.scaled(new, allow_shift).x
    try:
        if new is not None:
            index.extend(new)
        listed = _edges(edges, model, index)
        ends = np.r_[listed.sources, listed.targets]
        rows, places = np.unique(np.r_[ends, count : len(index)].astype(int), return_inverse=True)
        kinds = index.kinds[rows]
    finally:
        index.truncate(count)
    if not len(rows):
        return None
    sources, targets = np.split(places[: len(ends)], 2)
    part = Graph(None, np.zeros((len(rows), 1), np.float32))
    if not preparation.schema.is_plain:
        part = part.with_kinds(kinds, graph.kind_names)
    listed = replace(listed, sources=sources, targets=targets)
    direction = False if preparation.schema.is_plain else None
    part = preparation.schema.conform(part.with_edges(listed, direction, graph.sums_repeats))
    are_looped = bool(np.isin(rows[rows >= count], rows[sources[sources == targets]]).all())
    return Addition(new, scaled, rows, part, are_looped)


def _is_array(given: Any) -> bool:
    is_nested = isinstance(given, list | tuple) and all(
        isinstance(row, list | tuple | np.ndarray) for row in given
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


def _nodes(given: Any, model: Served, graph: Graph, count: int) -> Graph | None:
    encoding = model.preparation.encoding or graph.encoding
    if (arrays := _arrays(given, "nodes", NODE_ARRAYS)) is None:
        from graphdecant.io.new_rows import read_nodes

        return read_nodes(given, encoding, graph)
    if encoding is not None and not encoding.can_stand_for_numbers:
        raise InputError(
            f"nodes is an array, but the features were encoded from the columns "
            f"{examples(encoding.columns)}: give a table with those"
        )
    if not (size := np.shape(arrays["x"])[0]):
        return None
    if arrays.get("node_ids") is None:
        if graph.node_ids[[0, -1]].tolist() != [0, graph.num_nodes - 1]:
            raise InputError(
                "this graph's nodes have ids of their own, so new ones need them too: give "
                'nodes={"x": ..., "node_ids": ...}'
            )
        return Graph(None, **arrays).derive(node_ids=count + np.arange(size))
    nodes = Graph(None, **arrays)
    if len(graph.kind_names) > 1 and len(nodes.kind_names) == 1 and nodes.node_type is not None:
        names = (*nodes.kind_names, "")  # ids of one kind are not yet marked as such
        return nodes.derive(node_ids=qualified(nodes.node_ids, nodes.kinds, names))
    return nodes


def _edges(given: Any, model: Served, index: GrowingIndex) -> Edges:
    """With rows for ends."""
    if given is None:
        return Edges(np.zeros(0, int), np.zeros(0, int))
    if (arrays := _arrays(given, "edges", EDGE_ARRAYS)) is None:
        from graphdecant.io.new_rows import read_edges

        return read_edges(given, model.preparation.encoding, index)
    ends = arrays["edge_index"]
    if sp.issparse(ends) or len(ends) not in (0, 2) or len({*map(len, ends)}) > 1:
        raise InputError("edges must be 2 × E ids, sources and targets")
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
