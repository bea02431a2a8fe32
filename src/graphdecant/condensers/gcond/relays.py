"""The networks whose gradients GCond matches.

A relay's weights are stored as outputs × inputs, and may be stacked along a first axis. It reads
a *view* of some nodes: whatever it needs of the graph to give their logits.
"""

from typing import Any, Protocol

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.sparse import SparseMatrix, as_matrix
from graphdecant.condensers.adjacency_network import propagate_twice
from graphdecant.condensers.classwise import propagated_by_class, sample_batch, train_idx_by_class
from graphdecant.preprocessing.task import Task

HIDDEN = 256


class Relay(Protocol):
    def shapes(self, features: int, classes: int) -> list[tuple[int, int]]:
        """Outputs × inputs of each layer."""

    def real_views(self, task: Task, classes: np.ndarray, rng: np.random.Generator) -> list[Any]:
        """A view of a batch of each of the `classes`."""

    def condensed_views(
        self, x: torch.Tensor, adj_norm: torch.Tensor | None, counts: list[int]
    ) -> tuple[Any, list[Any]]:
        """A constant view of all condensed nodes, and a differentiable one of each class."""

    def logits(self, view: Any, weights: list[torch.Tensor]) -> torch.Tensor:
        """classes × nodes, for each set of weights in the stack."""


def gradients(
    relay: Relay, view: Any, label: int, stacks: list[torch.Tensor], create_graph: bool = False
) -> tuple[torch.Tensor, ...]:
    """Of the mean cross-entropy of nodes of one class, at each set of weights in the stacks."""
    weights = [stack.detach().requires_grad_() for stack in stacks]
    loss = -relay.logits(view, weights).log_softmax(-2)[:, label].mean(-1).sum()
    return torch.autograd.grad(loss, weights, create_graph=create_graph)


class SGC:
    """Logits Â²XW. A view is the nodes' rows of Â²X."""

    def shapes(self, features: int, classes: int) -> list[tuple[int, int]]:
        return [(classes, features)]

    def real_views(self, task: Task, classes: np.ndarray, rng: np.random.Generator) -> list[Any]:
        by_class = propagated_by_class(task)
        return [by_class[label][sample_batch(len(by_class[label]), rng)] for label in classes]

    def condensed_views(
        self, x: torch.Tensor, adj_norm: torch.Tensor | None, counts: list[int]
    ) -> tuple[Any, list[Any]]:
        smoothed = propagate_twice(adj_norm, x)
        return smoothed.detach(), list(smoothed.split(counts))

    def logits(self, view: Any, weights: list[torch.Tensor]) -> torch.Tensor:
        return weights[0] @ view.T


class GCN:
    """Logits Â·ReLU(ÂXW₁)·W₂. A view is the nodes' rows of Â and their neighbours' rows of ÂX."""

    def shapes(self, features: int, classes: int) -> list[tuple[int, int]]:
        return [(HIDDEN, features), (classes, HIDDEN)]

    def real_views(self, task: Task, classes: np.ndarray, rng: np.random.Generator) -> list[Any]:
        adj_norm = task.cached("normalised adjacency", lambda: normalised(task.graph.adjacency))
        propagated = task.cached("smoothed once", lambda: adj_norm @ task.graph.x)
        views = []
        for label in classes:
            nodes = train_idx_by_class(task)[label]
            rows = adj_norm[nodes[sample_batch(len(nodes), rng)]]
            near = np.unique(rows.indices)
            outer = SparseMatrix(sp.csr_array(rows[:, near]), task.device)
            views.append((outer, as_matrix(propagated[near], task.device)))
        return views

    def condensed_views(
        self, x: torch.Tensor, adj_norm: torch.Tensor | None, counts: list[int]
    ) -> tuple[Any, list[Any]]:
        if adj_norm is None:
            own = [(_identity(len(rows), x.device), rows) for rows in x.split(counts)]
            return (_identity(len(x), x.device), x.detach()), own
        propagated = adj_norm @ x
        return (adj_norm.detach(), propagated.detach()), [
            (rows, propagated) for rows in adj_norm.split(counts)
        ]

    def logits(self, view: Any, weights: list[torch.Tensor]) -> torch.Tensor:
        (outer, propagated), (first, second) = view, weights
        return _matmul(second @ _matmul(first, propagated.T).relu(), outer.T)


def _identity(size: int, device: torch.device) -> SparseMatrix:
    return SparseMatrix(sp.eye_array(size, dtype=np.float32, format="csr"), device, symmetric=True)


def _matmul(stack: torch.Tensor, matrix: Any) -> torch.Tensor:
    """stack @ matrix, for a matrix that may be sparse."""
    if torch.is_tensor(matrix):
        return stack @ matrix
    return (matrix.T @ stack.flatten(0, -2).T).T.reshape(*stack.shape[:-1], -1)


RELAYS: dict[str, Relay] = {"sgc": SGC(), "gcn": GCN()}
