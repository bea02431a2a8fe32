"""What GCEM matches of the real graph."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components

from graphdecant._ops.adjacency import induced_subgraph, normalised
from graphdecant._ops.decomposition import eigenpairs, l2_normalise
from graphdecant._ops.sparse import as_matrix, gcn_adjacency
from graphdecant._ops.tensors import tensor
from graphdecant.condensers.gcem.subspace import largest_eigenpairs
from graphdecant.preprocessing.task import Task

LANCZOS_VALUES = 1 << 20
"""Lanczos is the faster while all its vectors stay in cache."""


@dataclass(frozen=True)
class Spectrum:
    """Eigenvalues of Â, the unit vectors along each Xᵀu_k, and the unit class means of ÂX."""

    values: torch.Tensor
    directions: torch.Tensor
    class_means: torch.Tensor

    @classmethod
    def of(cls, task: Task, count: int, low_share: float) -> Spectrum:
        """`low_share` of the `count` eigenpairs are the smoothest, and the rest the roughest."""
        graph, device = task.graph, task.device
        nodes = _largest_components(graph.adjacency, 2 * count)
        adj_norm = normalised(induced_subgraph(graph.adjacency, nodes))
        count = min(count, len(nodes))
        low = ceil(low_share * count)
        if len(nodes) * count <= LANCZOS_VALUES:
            smooth_values, smooth = eigenpairs(adj_norm, low, "LA")
            rough_values, rough = eigenpairs(adj_norm, count - low, "SA")
        else:
            smooth_values, smooth = largest_eigenpairs(adj_norm, low, device)
            negated, rough = largest_eigenpairs(-adj_norm, count - low, device)
            rough_values = -negated
        basis = tensor(np.hstack([smooth, rough[:, ::-1]]), device)
        members = graph.training_labels[:, None] == np.arange(task.num_classes)
        reached = gcn_adjacency(graph.adjacency, device) @ tensor(members, device).float()
        return cls(
            tensor(np.r_[smooth_values, rough_values[::-1]], device),
            l2_normalise((as_matrix(graph.x[nodes], device).T @ basis).T.contiguous()),
            l2_normalise((as_matrix(graph.x, device).T @ reached).T.contiguous()),
        )


def _largest_components(adjacency: sp.csr_array, least: int) -> np.ndarray:
    """The largest connected component, and the next largest until there are `least` nodes."""
    _, component = connected_components(adjacency, directed=False)
    sizes = np.bincount(component)
    return np.sort(np.lexsort((component, -sizes[component]))[: max(sizes.max(), least)])
