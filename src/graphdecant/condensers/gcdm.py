"""Liu et al. (2022), "Graph Condensation via Receptive Field Distribution Matching"."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.condensers.adjacency_network import propagate_twice
from graphdecant.condensers.classwise import (
    BATCH,
    propagated_by_class,
    sample_batch,
    train_idx_by_class,
)
from graphdecant.condensers.matching import Matching
from graphdecant.condensers.partition.centres import class_centres
from graphdecant.preprocessing.task import Task

BATCH_VALUES = 1 << 17
"""Entries in a class's batch. The adversary reads it several times, so it should stay in cache."""
SMALLEST_BATCH = 32


@dataclass(frozen=True)
class GCDM(Matching):
    """Make each class's mean embedding on the condensed graph that of the real one.

    The loss is Σ_y (n_y / n) ‖μ_y − μ'_y‖², where μ_y is the class mean of both layers of an SGC
    relay, [H ‖ ReLU(HW)] with H = Â²X. Each epoch draws a fresh W, which first climbs the loss.

    Attributes:
        hidden: the columns of W.
        adversary_steps: the steps of that climb.
        adversary_rate: the length of each, as a share of W's own constant length.
    """

    name = "gcdm"

    epochs: int = 100
    feature_rate: float = 0.2
    adjacency_rate: float = 1e-4
    threshold: float = 0.5
    hidden: int = 16
    adversary_steps: int = 8
    adversary_rate: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "hidden")
        require_counts(self, "adversary_steps", least=0)
        require_numbers(self, "adversary_rate")

    def averages(self, task: Task, counts: np.ndarray) -> torch.Tensor:
        """Means of random parts nearly coincide, and the relay is slow to spread them as the class
        is spread. Cluster centres start out so."""
        return class_centres(task, counts)

    def loss(
        self,
        x: torch.Tensor,
        adj_norm: torch.Tensor | None,
        counts: list[int],
        task: Task,
        rng: np.random.Generator,
    ) -> torch.Tensor:
        by_class = propagated_by_class(task)
        size = min(max(BATCH_VALUES // x.shape[1], SMALLEST_BATCH), BATCH)
        real = [rows[sample_batch(len(rows), rng, size)] for rows in by_class]
        means = task.cached("class means", lambda: torch.stack([rows.mean(0) for rows in by_class]))
        sizes = x.new_tensor([len(nodes) for nodes in train_idx_by_class(task)])
        shares = sizes[:, None] / sizes.sum()
        averaging = torch.block_diag(*(x.new_full((count,), 1 / count) for count in counts))
        smoothed = propagate_twice(adj_norm, x)

        def discrepancy(weight: torch.Tensor, condensed: torch.Tensor) -> torch.Tensor:
            real_means = torch.stack([(rows @ weight).relu().mean(0) for rows in real])
            return (shares * (real_means - averaging @ (condensed @ weight).relu()).square()).sum()

        weight = tensor(rng.standard_normal((x.shape[1], self.hidden), np.float32), x.device)
        weight = weight / self.hidden**0.5
        for _ in range(self.adversary_steps):
            length = weight.norm()
            (gradient,) = torch.autograd.grad(
                discrepancy(weight.requires_grad_(), smoothed.detach()), weight
            )
            weight = weight.detach() + gradient * (
                self.adversary_rate * length / gradient.norm().clamp_min(1e-20)
            )
            weight *= length / weight.norm()
        return (shares * (means - averaging @ smoothed).square()).sum() + discrepancy(
            weight, smoothed
        )
