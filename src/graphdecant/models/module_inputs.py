"""A graph in the form that the `forward` of a user's module asks for."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from graphdecant._ops.adjacency import entry_rows
from graphdecant._ops.tensors import dense
from graphdecant._utils.errors import InputError
from graphdecant._utils.types import Features
from graphdecant.data.graph import Graph
from graphdecant.data.layout import type_numbers
from graphdecant.models.matrices import looped

Call = tuple[tuple[Any, ...], dict[str, Any]]
"""Positional arguments, and those by name."""


class Arrays(NamedTuple):
    """All that a module may see of a graph. In each matrix, a row lists a node's senders.

    Attributes:
        edge_types: the number of each relation.
    """

    x: Features
    adjacency: sp.csr_array
    kinds: np.ndarray
    kind_names: tuple[str, ...]
    relations: dict[Any, sp.csr_array]
    edge_types: list[int]

    @classmethod
    def of(cls, graph: Graph) -> Arrays:
        adjacency = looped(graph.adjacency) if graph.self_loops else graph.adjacency
        nodes = graph.kinds, graph.kind_names
        return cls(graph.x, adjacency, *nodes, graph.relations, type_numbers(graph))


def takes_dicts(module: nn.Module, was_given_metadata: bool) -> bool:
    """Whether it is written for `HeteroData`. What `to_hetero` returns keeps the plain names."""
    from torch_geometric.nn import HANConv, HeteroConv, HGTConv

    parameters = inspect.signature(module.forward).parameters
    if "edge_type" in parameters:
        return False
    return (
        was_given_metadata
        or any(name.endswith("_dict") for name in parameters)
        or any(isinstance(one, HeteroConv | HGTConv | HANConv) for one in module.modules())
        or (isinstance(module, torch.fx.GraphModule) and "get_dict" in module.code)
    )


def arguments(module: nn.Module, arrays: Arrays, as_dicts: bool, device: torch.device) -> Call:
    """For `forward(x)`, `forward(data)` or `forward(x, edge_index, ...)`."""
    parameters = inspect.signature(module.forward).parameters
    given = {name.removesuffix("_dict"): name for name in parameters}
    required = [
        name.removesuffix("_dict")
        for name, p in parameters.items()
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    takes_data = len(required) == 1 and required[0] in ("data", "batch", "graph")
    has_types = any(hasattr(layer, "num_relations") for layer in module.modules())
    is_typed = "edge_type" in given or (takes_data and has_types)
    data = (_hetero_data(arrays) if as_dicts else _data(arrays, is_typed)).to(device)
    if takes_data:
        return (data,), {}

    def value(name: str) -> Any:
        return data.collect(name, allow_empty=True) if as_dicts else data[name]

    if len(required) == 1 and "edge_index" not in given:
        return (value("x"),), {}
    by_name = "x" in given and "edge_index" in given  # in whatever order
    names = ["x", "edge_index"] * by_name + ["edge_type"] * is_typed
    if "node_type" in given and not as_dicts:
        names.append("node_type")
    if "edge_weight" in given and getattr(module, "supports_edge_weight", True):
        names.append("edge_weight")
    if "edge_attr" in required:
        names.append("edge_attr")
        for store in data.edge_stores:
            store.edge_attr = store.edge_weight[:, None]
    if unknown := [name for name in required[0 if by_name else 2 :] if name not in names]:
        raise InputError(
            f"model's forward needs {given[unknown[0]]!r}; it can be given x, edge_index, "
            "edge_weight, edge_type and node_type, or x_dict and edge_index_dict"
        )
    args = () if by_name else (value("x"), value("edge_index"))
    return args, {given[name]: value(name) for name in names}


def cloned(value: Any) -> Any:
    return {k: v.clone() for k, v in value.items()} if isinstance(value, dict) else value.clone()


def _data(arrays: Arrays, is_typed: bool) -> Any:
    from torch_geometric.data import Data

    matrices = list(arrays.relations.values()) if is_typed else [arrays.adjacency]
    edges = [_edges(matrix) for matrix in matrices or [arrays.adjacency]]
    counts = torch.tensor([len(weights) for _, weights in edges])
    return Data(
        x=torch.tensor(dense(arrays.x)),
        edge_index=torch.cat([torch.from_numpy(ends) for ends, _ in edges], 1),
        edge_weight=torch.cat([weights for _, weights in edges]),
        node_type=torch.tensor(arrays.kinds).long(),
        edge_type=torch.tensor(arrays.edge_types or [0]).repeat_interleave(counts)
        if is_typed
        else None,
    )


def _hetero_data(arrays: Arrays) -> Any:
    """Each kind has all the feature columns, as `in_channels` says."""
    from torch_geometric.data import HeteroData

    data, places = HeteroData(), np.empty(len(arrays.kinds), np.int64)
    for kind, name in enumerate(arrays.kind_names):
        nodes = np.flatnonzero(arrays.kinds == kind)
        data[name].x, places[nodes] = torch.tensor(dense(arrays.x[nodes])), np.arange(len(nodes))
    for relation, matrix in arrays.relations.items():
        (ends, weights), store = _edges(matrix), data[tuple(relation)]
        store.edge_index, store.edge_weight = torch.from_numpy(places[ends]), weights
    return data


def _edges(matrix: sp.csr_array) -> tuple[np.ndarray, torch.Tensor]:
    return np.stack([matrix.indices, entry_rows(matrix)], dtype=np.int64), torch.tensor(matrix.data)
