"""What one training run learns from and chooses on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from graphdecant._ops.hops import Path
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.data.target import Target
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.paths import choose_paths

MAX_VALIDATION_NODES = 4000
"""More would cost time and choose the epoch no better."""


@dataclass(frozen=True, eq=False)
class TrainingData:
    """Prepared graphs whose labels are as `target` encodes them.

    Attributes:
        graph: its `train_mask` marks the labels that teach: `y_soft` if it has them, else `y`.
        validation: its `val_mask` marks the labels that choose. With None, the last epoch stands.
        task: what a whole graph's data was made from.
        paths: those that were found useful when a relational graph was condensed.
    """

    graph: Graph
    validation: Graph | None
    target: Target
    condensed: bool
    seed: int
    device: torch.device
    task: Task | None = None
    paths: tuple[Path, ...] | None = None

    @classmethod
    def from_task(cls, task: Task) -> TrainingData:
        """For a whole graph. A task too small to spare a label has no validation."""
        spared = (task.validation.val_mask & ~task.validation.train_mask).any()
        validation = task.validation if spared else None
        return cls(task.graph, validation, task.target, False, task.seed, task.device, task)

    @cached_property
    def train_idx(self) -> np.ndarray:
        return np.flatnonzero(self.graph.train_mask)

    @cached_property
    def labelled_kinds(self) -> np.ndarray:
        """The kinds that have a training node."""
        return np.flatnonzero(np.bincount(self.graph.kinds[self.train_idx]))

    @property
    def useful_paths(self) -> tuple[Path, ...]:
        """Through the relations; none for a plain graph."""
        if self.paths or self.task is None or not self.graph.is_relational:
            return self.paths or ()
        return choose_paths(self.task)

    @cached_property
    def val_idx(self) -> np.ndarray:
        """The validation nodes, or a stratified sample of them."""
        assert self.validation is not None
        nodes = np.flatnonzero(self.validation.val_mask)
        return self.target.validation_sample(
            self.validation.y, nodes, MAX_VALIDATION_NODES, self.seed
        )

    @cached_property
    def y_train(self) -> torch.Tensor:
        labels = self.graph.y if self.graph.y_soft is None else self.graph.y_soft
        return tensor(labels[self.train_idx], self.device)

    @cached_property
    def y_val(self) -> torch.Tensor:
        assert self.validation is not None
        return tensor(self.validation.y[self.val_idx], self.device)

    def loss(self, logits: torch.Tensor) -> torch.Tensor:
        """The loss of the training nodes' logits."""
        return self.target.loss(logits, self.y_train)
