"""Checked copies of a graph: with some of its arguments replaced, or with some of its nodes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from graphdecant._ops.adjacency import induced_subgraph, take_rows
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import State
from graphdecant.data import checks, labels, times
from graphdecant.data.graph import EDGE_FIELDS, NODE_FIELDS, Graph, same_values
from graphdecant.data.schema import Schema

_EDGE_ARGUMENTS = {"edge_index", "edge_weight", "edge_type", "edge_time", "directed", "node_type"}


def replaced(old: Graph, changes: dict[str, Any]) -> Graph:
    arguments = _node_arguments(old, changes, changes.pop("task", None)) | changes
    changed = _with_edges(old, arguments, changes)
    graph = changed.derive(
        encoding=old.encoding,
        provenance=old.provenance,
        self_loops=changed.self_loops if "edge_index" in changes else old.self_loops,
        cuts=old.cuts,
    )
    if "x" in changes:
        scaling = old.provenance.scaling if same_values(old.x, graph.x) else None
        provenance = replace(old.provenance, encoding=None, scaling=scaling)
        graph = graph.derive(encoding=old.encoding if scaling else None, provenance=provenance)
    if changes.keys() & _EDGE_ARGUMENTS:
        return graph if same_edges(old, graph) else graph.rewired()
    return graph


def same_edges(first: Graph, second: Graph) -> bool:
    own, other = first.as_stated().relations, second.as_stated().relations
    return own.keys() == other.keys() and all(same_values(own[k], other[k]) for k in own)


def _node_arguments(old: Graph, changes: dict[str, Any], task: str | None) -> dict[str, Any]:
    names = (*NODE_FIELDS, "class_names", "node_type", "node_time")
    fields = {name: getattr(old, name) for name in names}
    if "node_type" in changes:
        fields["node_ids"] = old.own_ids
    if np.array_equal(old.train_mask, old.labelled & ~old.val_mask & ~old.test_mask):
        fields["train_mask"] = None
    if is_inferred := task is None and changes.get("y") is not None:
        task = labels.inferred_task(changes["y"], old.task)
    fields["task"] = task = task or old.task
    if task == "classification" and is_inferred and old.num_classes <= labels.MANY_VALUES:
        fields["task"] = None  # so that hundreds of whole numbers are questioned
    if task != old.task:
        fields["class_names"] = None
        if task == "regression":
            fields["y"] = np.where(old.labelled, old.y, np.nan) if old.y.ndim == 1 else old.y
    elif "y" not in changes:
        fields["y_soft"] = old.y_soft
    return fields


def _with_edges(old: Graph, arguments: dict[str, Any], changes: dict[str, Any]) -> Graph:
    """A graph of those arguments, with whatever of the old edges they do not change."""
    changed = changes.keys() & _EDGE_ARGUMENTS
    if not changed:
        graph = Graph(None, **arguments)
        if graph.num_nodes == old.num_nodes:
            graph = graph.derive(**{name: getattr(old, name) for name in EDGE_FIELDS})
            return _with_kinds(old, graph, changes)
    own = old.as_stated()
    if changed == {"directed"} and changes["directed"] is not False:
        own = old.derive(_edge_sets=tuple(replace(one, directed=True) for one in old.edge_sets))
    elif changed == {"directed"}:
        own = old.undirected()
    edges: dict[str, Any] = {"directed": own.directed}
    if "edge_index" not in changes:
        edges |= {name: getattr(own, name) for name in ("edge_index", "edge_weight", "edge_type")}
    elif "edge_type" not in changes and own.edge_type_names:
        raise InputError("this graph has types of edge: give edge_type with the new edge_index")
    graph = Graph(**(edges | arguments))
    if "edge_time" not in changes and graph.num_nodes >= old.num_nodes:
        timeline = old.timeline
        if timeline and "edge_type" in changes and "edge_index" not in changes:
            timeline = replace(timeline, types=None)  # a pair keeps its times under any new type
        graph = graph.derive(timeline=timeline, sums_repeats=old.sums_repeats)
    graph = _with_kinds(old, graph, changes)
    is_known = own.relations.keys() >= graph.relations.keys()
    if own.is_relational and is_known and not changed & {"directed", "node_type"}:
        # Relations keep their places, even if they have lost all their edges.
        return replace(Schema.of(own), columns=None).conform(graph)
    return graph


def _with_kinds(old: Graph, graph: Graph, changes: dict[str, Any]) -> Graph:
    """What the constructor cannot be told: kinds without nodes, columns, and ids as stored."""
    if len(old.kind_names) == 1 or "node_type" in changes:
        return graph
    is_same = "x" not in changes or same_values(old.x, graph.x)
    graph = graph.with_kinds(old.kinds, old.kind_names, old.stated_columns if is_same else None)
    return graph if "node_ids" in changes else graph.derive(node_ids=old.node_ids)


def induced(old: Graph, nodes: np.ndarray) -> Graph:
    if np.array_equal(nodes, np.arange(old.num_nodes)):
        return old
    rows: State = {name: take_rows(getattr(old, name), nodes) for name in NODE_FIELDS}
    if old.y_soft is not None and old.task == "multilabel":
        rows["y_soft"] = old.y_soft[nodes]
    elif old.y_soft is not None:
        left = np.isin(labels.class_numbers(old.y), rows["y"])
        rows["y_soft"] = checks.among_classes(old.y_soft[nodes], left)
    if old.has_edge_sets:
        sets = [one.map(lambda edges: induced_subgraph(edges, nodes)) for one in old.edge_sets]
        rows |= {"_edge_sets": tuple(sets), "_kinds": old.kinds[nodes]}
    if old.node_time is not None:
        rows["node_time"] = old.node_time[nodes]
    if old.timeline is not None:
        rows["timeline"] = times.among(old.timeline, nodes, old.num_nodes)
    graph = old.derive(adjacency=induced_subgraph(old.adjacency, nodes), **rows)
    return graph if len(nodes) == old.num_nodes else graph.following_edges()
