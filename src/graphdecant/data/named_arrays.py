"""A graph's kinds, types and times, from arrays under the names that PyG gives them."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant.data import checks, layout
from graphdecant.data.graph import Graph
from graphdecant.data.kinds import as_given
from graphdecant.data.layout import Layout

NAMES = ("node_type", "edge_type", "node_time", "edge_time", "time", layout.KEY)


def build(
    arrays: Mapping[str, Any], edges: Any, x: Any, y: Any, directed: bool | None, **others: Any
) -> Graph:
    """`Graph(edges, x, y, **others)`, with whatever of `NAMES` is among the arrays.

    Args:
        directed: by default, edges have a direction if they have types, as they do in PyG.
    """
    edges = checks.to_array([] if edges is None else edges, "edge_index")
    fields: dict[str, Any] = {name: arrays.get(name) for name in NAMES[:4]}
    if (time := arrays.get("time")) is not None and np.ndim(time) == 1 and x is not None:
        lengths = {np.shape(edges)[-1:]: "edge_time", np.shape(x)[:1]: "node_time"}
        if (name := lengths.get(tuple(np.shape(time)))) and fields[name] is None:
            fields[name] = time
    count = edges.nnz if sp.issparse(edges) else edges.size // 2
    for name in ("edge_type", "edge_time"):
        if fields[name] is not None and len(fields[name]) != count:
            logging.getLogger("graphdecant").warning(
                f"{name} is not used: it has {len(fields[name]):,} values, which is not one an edge"
            )
            fields[name] = None
    found = Layout.from_text(arrays.get(layout.KEY))
    if found is None:
        is_directed = fields["edge_type"] is not None if directed is None else directed
        return Graph(edges, x, y, directed=is_directed, **fields, **others)
    if as_given(found.schema.kind_names).dtype.kind != "i":
        fields["node_type"] = _named(fields["node_type"], found.schema.kind_names, "node_type")
    fields["edge_type"] = _named(fields["edge_type"], found.types, "edge_type")
    graph = Graph(edges, x, y, directed=found.directed, **fields, **others)
    if found.sums_repeats and graph.timeline is not None and found.lists_repeats:
        graph = graph.with_edges(graph.timeline, found.directed, sums_repeats=True)
    graph = found.restore(graph)
    return graph.undirected() if directed is False else graph


def _named(numbers: Any, names: Any, field: str) -> Any:
    given = None if numbers is None else checks.to_array(numbers, field)
    if given is None or not names or given.dtype.kind not in "iu":
        return given
    if ((given < 0) | (given >= len(names))).any():
        raise InputError(
            f"{field} has a number outside 0 to {len(names) - 1}, which {layout.KEY!r} names: "
            "delete that attribute, and the numbers stand for themselves"
        )
    return np.array(names)[given]
