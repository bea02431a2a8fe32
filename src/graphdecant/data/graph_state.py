"""A graph as arrays and JSON, the form in which a `.decant` file holds it."""

import numpy as np

from graphdecant._utils.types import State
from graphdecant.data import labels
from graphdecant.data.graph import NODE_FIELDS, Graph
from graphdecant.data.relations import Edges, EdgeSet


def graph_state(graph: Graph) -> State:
    names = ("adjacency", *NODE_FIELDS, "y_soft", "class_names", "self_loops")
    state = {name: getattr(graph, name) for name in names}
    if graph.y.dtype.kind == "f" and (~graph.labelled & ~graph.train_mask).any():
        state |= {"y": np.nan_to_num(graph.y), "labelled": graph.labelled}  # a file holds no NaN
    if not graph.has_edge_sets:
        return state
    return state | {
        "kinds": graph.kinds,
        "kind_names": graph.kind_names,
        "kind_columns": [[each.start, each.stop] for each in graph._kind_columns or ()],
        "edge_sets": [one.state() for one in graph.edge_sets],
    }


def graph_fields(state: State) -> State:
    """The attributes of the graph that gave this `graph_state`."""
    fields: State = state | {"encoding": None}
    if "labelled" in fields:
        fields["y"] = labels.only(fields["y"], fields.pop("labelled"))
    if "edge_sets" in fields:
        fields["_edge_sets"] = tuple(map(EdgeSet.from_state, fields.pop("edge_sets")))
        fields["_kinds"], fields["kind_names"] = fields.pop("kinds"), tuple(fields["kind_names"])
        fields["_kind_columns"] = tuple(slice(*c) for c in fields.pop("kind_columns")) or None
    return fields


def edge_state(graph: Graph) -> State:
    """The edges alone, with their times."""
    return {
        "adjacency": graph.adjacency,
        "edge_sets": [one.state() for one in graph.edge_sets] if graph.has_edge_sets else None,
        "timeline": graph.timeline and vars(graph.timeline),
    }


def with_edge_state(graph: Graph, state: State) -> Graph:
    return graph.derive(
        adjacency=state["adjacency"],
        _edge_sets=state["edge_sets"] and tuple(map(EdgeSet.from_state, state["edge_sets"])),
        timeline=state["timeline"] and Edges(**state["timeline"]),
    )
