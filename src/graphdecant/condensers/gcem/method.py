"""Liu et al. (2024), "Graph Distillation with Eigenbasis Matching", also known as GDEM."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._ops.decomposition import eigenpairs, l2_normalise
from graphdecant._ops.tensors import tensor
from graphdecant._utils.errors import InputError
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant._utils.types import State
from graphdecant.condensers.base import Condenser, condensed_graph
from graphdecant.condensers.classwise import initial_features
from graphdecant.condensers.gcem.spectrum import Spectrum
from graphdecant.condensers.optimiser import adam_step, initial_state, parameters
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task

UPDATES = 2
"""Of the basis, and then of the features, in each epoch."""
LARGEST_SIZE = 2000
BASIS_VALUES = 1 << 27
"""Each condensed node needs an eigenvector of the real graph, which is held about four times."""


@dataclass(frozen=True)
class GCEM(Condenser):
    """Learn features X' and an eigenbasis U' that carry the real graph's eigenvalues.

    The loss is mean_k (1 − cos²(Xᵀu_k, X'ᵀu'_k)) + β·mean((CC'ᵀ − I)²) + γ·‖U'ᵀU' − I‖² / n',
    where C and C' hold the unit class means of ÂX and of U'(I − Λ)U'ᵀX'. A step is an epoch of two
    updates of U' and two of X'. The adjacency is I − U'ΛU'ᵀ without its light and negative entries.

    Attributes:
        low_share: the share of eigenpairs from the low end of the Laplacian's spectrum.
        class_weight: β.
        orthogonality_weight: γ.
        feature_rate: the learning rate of X', as a share of the features' root mean square.
        basis_rate: the learning rate of U'.
        threshold: lighter edges are left out of the condensed graph.
    """

    name = "gcem"

    epochs: int = 150
    low_share: float = 0.9
    class_weight: float = 100.0
    orthogonality_weight: float = 10.0
    feature_rate: float = 0.03
    basis_rate: float = 0.003
    threshold: float = 0.05

    def __post_init__(self) -> None:
        require_counts(self, "epochs")
        require_numbers(self, "class_weight", "orthogonality_weight", "feature_rate", "basis_rate")
        require_numbers(self, "low_share", "threshold", most=1)

    def steps(self, task: Task) -> int:
        return self.epochs

    def start(self, task: Task, labels: np.ndarray) -> State:
        """U' starts as the smoothest eigenvectors of a block model over the classes."""
        most = min(LARGEST_SIZE, BASIS_VALUES // task.graph.num_nodes)
        if len(labels) > most:
            raise InputError(
                f"size is {len(labels)}, but gcem needs an eigenvector for each node and finds at "
                f"most {most} on {task.graph.num_nodes:,} nodes; lower it or use another method"
            )
        probabilities = np.where(labels[:, None] == labels, 1, 1 / 3) / task.num_classes
        upper = np.triu(
            np.random.default_rng(task.seed).random(probabilities.shape) < probabilities, 1
        )
        adj_norm = normalised(sp.csr_array(upper | upper.T, dtype=np.float32))
        _, basis = eigenpairs(adj_norm, len(self.spectrum(task, len(labels)).values), "LA")
        return initial_features(task, labels) | {"basis": initial_state([basis], task.device)}

    def step(self, state: State, task: Task) -> State:
        device, labels = task.device, state["labels"]
        (x,), (basis,) = (parameters(state[name], device) for name in ("features", "basis"))
        members = tensor(np.arange(task.num_classes)[:, None] == labels, device).float()
        loss = partial(self.loss, members=members, real=self.spectrum(task, len(labels)))
        for _ in range(UPDATES):
            adam_step(state["basis"], partial(loss, x), self.basis_rate, device)
        for _ in range(UPDATES):
            rate = self.feature_rate * state["scale"]
            adam_step(state["features"], partial(loss, basis=basis), rate, device)
        return state

    def loss(
        self, x: torch.Tensor, basis: torch.Tensor, members: torch.Tensor, real: Spectrum
    ) -> torch.Tensor:
        projections = basis.T @ x
        lengths = torch.linalg.vector_norm(projections, dim=1).clamp_min(1e-12)
        cosines = torch.linalg.vecdot(projections, real.directions) / lengths
        class_means = l2_normalise((members @ basis * real.values) @ projections)
        return (
            (1 - cosines.square()).mean()
            + self.class_weight * _off_identity(real.class_means @ class_means.T).mean()
            + self.orthogonality_weight * _off_identity(basis.T @ basis).sum() / len(basis)
        )

    def spectrum(self, task: Task, size: int) -> Spectrum:
        key = (Spectrum, size, self.low_share)
        return task.cached(key, lambda: Spectrum.of(task, size, self.low_share))

    def signed_adjacency(self, state: State, task: Task) -> np.ndarray:
        """I − U'ΛU'ᵀ, dense, as the method's authors use it."""
        (basis,) = parameters(state["basis"], task.device)
        laplacian = basis * (1 - self.spectrum(task, len(basis)).values) @ basis.T
        return np.eye(len(basis), dtype=np.float32) - laplacian.cpu().numpy()

    def snapshot(self, state: State, task: Task) -> Graph:
        (x,) = parameters(state["features"], task.device)
        adjacency = self.signed_adjacency(state, task)
        return condensed_graph(x, state["labels"], adjacency * (adjacency >= self.threshold))


def _off_identity(matrix: torch.Tensor) -> torch.Tensor:
    return (matrix - torch.eye(len(matrix), device=matrix.device)).square()
