"""Conversion to and from PyTorch Geometric's `Data`."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.data import Data

from graphdecant import checks
from graphdecant.errors import InputError
from graphdecant.graph import MASKS, Graph
from graphdecant.kernels.adjacency import entry_rows
from graphdecant.kernels.tensors import csr_tensor, dense


def from_pyg(data: Data, split: int) -> Graph:
    if not isinstance(data, Data):
        raise InputError(f"data must be a PyG Data with one node type; got {type(data).__name__}")
    edges: Any = data.edge_index if data.edge_index is not None else data.get("adj_t")
    masks = {name: checks.split_column(data.get(name), name, split) for name in MASKS}
    return Graph(edges, data.x, data.y, edge_weight=data.edge_weight, **masks)


def to_pyg(graph: Graph, sparse: bool) -> Data:
    adjacency = graph.adjacency
    if graph.self_loops:
        adjacency = adjacency + sp.eye_array(graph.num_nodes, dtype=np.float32, format="csr")
    ends = np.stack([entry_rows(adjacency), adjacency.indices], dtype=np.int64)
    return Data(
        x=csr_tensor(sp.csr_array(graph.x, copy=True)) if sparse else torch.tensor(dense(graph.x)),
        edge_index=torch.from_numpy(ends),
        edge_weight=torch.tensor(adjacency.data),
        y=torch.tensor(graph.y),
        **{name: torch.tensor(getattr(graph, name)) for name in MASKS},
    )
