"""A graph as PyG data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data, HeteroData

from graphdecant._ops.adjacency import entry_rows
from graphdecant._ops.tensors import csr_tensor, dense
from graphdecant._utils.types import Features
from graphdecant.data import labels, layout, provenance
from graphdecant.data.graph import MASKS, Graph
from graphdecant.data.kinds import as_given, width_of
from graphdecant.data.labels import class_numbers
from graphdecant.data.layout import Layout
from graphdecant.data.pyg.loops import with_listed_loops
from graphdecant.data.relations import NODE, Edges, Relation
from graphdecant.data.schema import Schema, Slot
from graphdecant.data.times import dated_rows, first_times

MAX_CLASS_NUMBER = 100_000
"""Larger class numbers are codes, which no network has a logit for each of."""
FORWARD_KEY = "graphdecant_forward"
"""Where an assumed direction is not shown, the share of each edge's weight that goes its way."""


def to_data(graph: Graph, sparse: bool, self_loops: bool) -> Data:
    given, graph = graph, _as_listed(graph)
    lists_loops = self_loops and graph.self_loops and layout.is_plain(graph)
    lists = [edges for _, edges in _messages(graph, lists_loops)]
    fields, found = _edge_fields(lists), Layout.of(graph)
    if given.is_relational and layout.is_plain(graph) and graph.num_edges:
        (edges,) = lists
        forward = given.edge_sets[0].outgoing[edges.sources, edges.targets]
        fields[FORWARD_KEY] = torch.from_numpy(forward / edges.weights)
    if found and not found.schema.is_plain:
        numbers = layout.type_numbers(graph)
        names = dict(zip(numbers, (relation.name for relation in graph.relations), strict=True))
        found = replace(found, types=[names.get(k, str(k)) for k in range(max([-1, *names]) + 1)])
        types = np.repeat(np.array(numbers, np.int64), [len(edges.sources) for edges in lists])
        fields |= {"edge_type": torch.from_numpy(types), "num_relations": len(found.types or ())}
    if graph.kind_names != (NODE,):
        fields["node_type"] = torch.from_numpy(kind_numbers(graph.kind_names)[graph.kinds])
    nodes = _node_fields(graph)
    data = Data(
        x=_features(graph.x, sparse),
        **fields,
        **{name: torch.tensor(values) for name, values in nodes.items()},
        **_graph_fields(graph, found),
    )
    return with_listed_loops(data) if lists_loops else data


def to_hetero_data(graph: Graph, sparse: bool) -> HeteroData:
    graph, data = _as_listed(graph), HeteroData()
    nodes, columns = _node_fields(graph), graph.kind_columns
    has_labels = graph.labelled | graph.train_mask | graph.val_mask | graph.test_mask
    places = np.empty(graph.num_nodes, np.int64)
    for kind, name in enumerate(graph.kind_names):
        rows = np.flatnonzero(graph.kinds == kind)
        places[rows] = np.arange(len(rows))
        x = graph.x[rows][:, columns[kind]]
        # PyG's layers take no input without columns.
        x = x if width_of(columns[kind]) else np.ones((len(rows), 1), np.float32)
        data[name].x = _features(x, sparse)
        for field, values in nodes.items():
            if field == "node_time" or has_labels[rows].any():
                data[name][field] = torch.from_numpy(values[rows])
    for relation, edges in _messages(graph, False):
        local = replace(edges, sources=places[edges.sources], targets=places[edges.targets])
        data[tuple(relation)].update(_edge_fields([local]))
    schema = Schema(graph.kind_names, columns, tuple(map(Slot.of, graph.edge_sets)))
    found = Layout(
        schema,
        graph.num_features,
        graph.sums_repeats,
        graph.cuts,
        self_loops=bool(graph.self_loops),
    )
    for field, value in _graph_fields(graph, found).items():
        setattr(data, field, value)
    return data


def kind_numbers(names: tuple[str, ...]) -> np.ndarray:
    """The number of each kind in `node_type`: its own, or else its position."""
    given = as_given(names)
    return given if given.dtype.kind == "i" else np.arange(len(names))


def _as_listed(graph: Graph) -> Graph:
    graph = graph.as_stated()
    return graph.merged() if layout.is_plain(graph) else graph


def _messages(graph: Graph, self_loops: bool) -> Iterator[tuple[Relation, Edges]]:
    """The edges of each relation, from sender to receiver."""
    dated = None if graph.timeline is None else dated_rows(graph)
    for place, one in enumerate(graph.edge_sets):
        for relation, matrix in zip(one.relations, (one.outgoing, one.incoming), strict=False):
            if self_loops:
                matrix = matrix + sp.eye_array(graph.num_nodes, dtype=np.float32, format="csr")
            ends, times = (entry_rows(matrix), matrix.indices), None
            if dated is not None:
                times = first_times(
                    dated[place], *(ends if relation == one.relation else ends[::-1])
                )
            yield relation, Edges(*ends, matrix.data, times=times)


def _edge_fields(lists: list[Edges]) -> dict[str, Any]:
    def joined(name: str, dtype: Any) -> np.ndarray:
        return np.concatenate([np.empty(0, dtype), *(getattr(edges, name) for edges in lists)])

    ends = np.stack([joined("sources", np.int32), joined("targets", np.int32)], dtype=np.int64)
    fields = {"edge_index": ends, "edge_weight": joined("weights", np.float32)}
    if lists and lists[0].times is not None:
        fields["edge_time"] = joined("times", np.float64)
    return {name: torch.from_numpy(values) for name, values in fields.items()}


def _features(x: Features, sparse: bool) -> torch.Tensor:
    return csr_tensor(sp.csr_array(x, copy=True)) if sparse else torch.tensor(dense(x))


def _node_fields(graph: Graph) -> dict[str, np.ndarray]:
    y = graph.y.astype(np.float32) if graph.task == "regression" else graph.y
    fields = {"y": y, "y_soft": _soft_labels(graph), "node_time": graph.node_time}
    fields |= {name: getattr(graph, name) for name in MASKS}
    return {name: values for name, values in fields.items() if values is not None}


def _graph_fields(graph: Graph, found: Layout | None) -> dict[str, Any]:
    fields: dict[str, Any] = labels.stated_task(graph.y)
    if (packed := provenance.pack(graph)) is not None:
        # One row, so that PyG takes it for an attribute of the graph and not of nodes or edges.
        fields[provenance.KEY] = torch.tensor(packed[None])
    return fields | ({layout.KEY: found.to_text()} if found else {})


def _soft_labels(graph: Graph) -> np.ndarray | None:
    """Column k is class number k, as it is in the logits of a network that trains on `y`."""
    numbers = class_numbers(graph.y)
    if graph.y_soft is None or numbers.max(initial=0) >= MAX_CLASS_NUMBER:
        return None
    soft = np.zeros((graph.num_nodes, numbers.max(initial=0) + 1), np.float32)
    soft[:, numbers] = graph.y_soft
    return soft
