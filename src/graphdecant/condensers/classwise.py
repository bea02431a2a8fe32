"""The real graph as the matching condensers see it: class by class, a batch at a time."""

import numpy as np
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.blocks import row_blocks
from graphdecant._ops.sparse import SparseMatrix
from graphdecant._ops.tensors import dense, empty, tensor
from graphdecant._utils.types import State
from graphdecant.condensers.optimiser import initial_state
from graphdecant.condensers.random import sample_nodes
from graphdecant.preprocessing.task import Task

BATCH = 256
POOL_VALUES = 1 << 26
"""The most entries of Â²X that are kept, unless one batch of each class needs more."""


def part_means(task: Task, counts: np.ndarray) -> torch.Tensor:
    """The means of Â²X over counts[k] random parts of each class k."""
    means = [
        rows[part % len(rows) :: count].mean(0)
        for rows, count in zip(propagated_by_class(task), counts.tolist(), strict=True)
        for part in range(count)
    ]
    return torch.stack(means)


def initial_features(task: Task, labels: np.ndarray, rows: torch.Tensor | None = None) -> State:
    """X' at the start, with the scale that its learning rate is a share of.

    Without `rows`, a node starts as a real row of its class.
    """
    x = dense(task.graph.x[sample_nodes(task, labels)]) if rows is None else rows.cpu().numpy()
    scale = float(np.sqrt(np.square(x, dtype=np.float64).mean())) or 1.0
    return {"labels": labels, "scale": scale, "features": initial_state([x], task.device)}


def train_idx_by_class(task: Task) -> list[np.ndarray]:
    """Each class's training nodes, shuffled."""

    def compute() -> list[np.ndarray]:
        nodes = np.random.default_rng(task.seed).permutation(np.flatnonzero(task.graph.train_mask))
        labels = task.graph.y[nodes]
        return np.split(nodes[labels.argsort(kind="stable")], np.bincount(labels).cumsum()[:-1])

    return task.cached("class members", compute)


def propagated_by_class(task: Task) -> tuple[torch.Tensor, ...]:
    """For each class, its training nodes' rows of Â²X in shuffled order."""

    def compute() -> tuple[torch.Tensor, ...]:
        graph = task.graph
        most = max(BATCH, POOL_VALUES // (task.num_classes * graph.num_features))
        members = [nodes[:most] for nodes in train_idx_by_class(task)]
        adj_norm = normalised(graph.adjacency)
        inner, outer = (
            SparseMatrix(part, task.device)
            for part in (adj_norm, adj_norm[np.concatenate(members)])
        )
        x = graph.x if isinstance(graph.x, np.ndarray) else graph.x.tocsc()
        rows = empty(outer.shape[0], graph.num_features, task.device)
        for block in row_blocks(graph.num_features, min(graph.num_nodes, 1 << 14)):
            rows[:, block] = outer @ (inner @ tensor(dense(x[:, block]), task.device))
        return rows.split([len(nodes) for nodes in members])

    return task.cached("smoothed classes", compute)


def sample_batch(count: int, rng: np.random.Generator, size: int = BATCH) -> slice:
    """Up to `size` consecutive rows of `count` shuffled ones: a sample that needs no copy."""
    first = int(rng.integers(max(count - size, 0) + 1))
    return slice(first, first + size)
