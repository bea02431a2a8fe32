"""Conversion to and from PyTorch Geometric's `Data`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from graphdecant._ops.adjacency import entry_rows
from graphdecant._ops.tensors import csr_tensor, dense
from graphdecant._utils.errors import InputError
from graphdecant.data import checks, labels, provenance
from graphdecant.data.graph import MASKS, Graph, class_numbers

MAX_CLASS_NUMBER = 100_000
"""Larger class numbers are codes, which no network has a logit for each of."""


def from_pyg(data: Data, split: int, task: str | None) -> Graph:
    if not isinstance(data, Data):
        raise InputError(f"data must be a PyG Data with one node type; got {type(data).__name__}")
    edges: Any = data.edge_index if data.edge_index is not None else data.get("adj_t")
    masks = {name: checks.split_column(data.get(name), name, split) for name in MASKS}
    soft, packed = data.get("y_soft"), data.get(provenance.KEY)
    if task is None and data.get(labels.TASK_KEY) is not None and data.y is not None:
        task = labels.inferred_task(data.y, data[labels.TASK_KEY])
    graph = Graph(
        edges, data.x, data.y, edge_weight=data.edge_weight, y_soft=soft, task=task, **masks
    )
    return graph if packed is None else provenance.unpack(checks.to_array(packed, "data"), graph)


def to_pyg(graph: Graph, sparse: bool) -> Data:
    adjacency = graph.adjacency
    if graph.self_loops:
        adjacency = adjacency + sp.eye_array(graph.num_nodes, dtype=np.float32, format="csr")
    ends = np.stack([entry_rows(adjacency), adjacency.indices], dtype=np.int64)
    packed = provenance.pack(graph)
    return Data(
        x=csr_tensor(sp.csr_array(graph.x, copy=True)) if sparse else torch.tensor(dense(graph.x)),
        edge_index=torch.from_numpy(ends),
        edge_weight=torch.tensor(adjacency.data),
        y=torch.tensor(graph.y, dtype=torch.float32 if graph.task == "regression" else None),
        y_soft=_soft_labels(graph),
        **labels.stated_task(graph.y),
        # One row, so that PyG takes it for an attribute of the graph and not of nodes or edges.
        **({} if packed is None else {provenance.KEY: torch.tensor(packed[None])}),
        **{name: torch.tensor(getattr(graph, name)) for name in MASKS},
    )


def _soft_labels(graph: Graph) -> torch.Tensor | None:
    """Column k is class number k, as it is in the logits of a network that trains on `y`."""
    numbers = class_numbers(graph.y)
    if graph.y_soft is None or numbers.max(initial=0) >= MAX_CLASS_NUMBER:
        return None
    soft = np.zeros((graph.num_nodes, numbers.max(initial=0) + 1), np.float32)
    soft[:, numbers] = graph.y_soft
    return torch.from_numpy(soft)
