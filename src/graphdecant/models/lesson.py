"""What one training run learns from and chooses on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.data.target import CLASS_WEIGHT_POWER

MAX_JUDGED = 4000
"""Validation nodes that choose the epoch. More would cost time and choose no better."""


@dataclass(frozen=True, eq=False)
class Lesson:
    """Prepared graphs whose labels are class positions.

    Attributes:
        graph: its `train_mask` marks the labels that teach.
        validation: its `val_mask` marks the labels that choose. With None, the last epoch stands.
    """

    graph: Graph
    validation: Graph | None
    num_classes: int
    condensed: bool
    metric: str
    seed: int
    device: torch.device

    @cached_property
    def taught(self) -> np.ndarray:
        return np.flatnonzero(self.graph.train_mask)

    @cached_property
    def judged(self) -> np.ndarray:
        """The validation nodes, or a sample that has every class in its proportion."""
        assert self.validation is not None
        nodes = np.flatnonzero(self.validation.val_mask)
        if len(nodes) <= MAX_JUDGED:
            return nodes
        nodes = np.random.default_rng(self.seed).permutation(nodes)
        labels, share = self.validation.y[nodes], MAX_JUDGED / len(nodes)
        members = (nodes[labels == label] for label in range(self.num_classes))
        return np.sort(np.concatenate([m[: int(np.ceil(share * len(m)))] for m in members]))

    def loss(self, logits: torch.Tensor) -> torch.Tensor:
        """The cross-entropy of the taught nodes' logits."""
        return torch.nn.functional.cross_entropy(logits, *self._targets)

    @cached_property
    def _targets(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        labels = self.graph.y[self.taught]
        weight = None
        if power := CLASS_WEIGHT_POWER[self.metric]:
            sizes = np.bincount(labels, minlength=self.num_classes).clip(1).astype(np.float32)
            weight = tensor(sizes**-power, self.device)
        return tensor(labels.astype(np.int64), self.device), weight
