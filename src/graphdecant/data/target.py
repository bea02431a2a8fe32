"""What is predicted. Code that asks a target need not know what kind of label it holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.data.metrics import SCORERS

CLASS_WEIGHT_POWER = {"accuracy": 0.0, "roc-auc": 0.0, "macro-f1": 0.5, "balanced-accuracy": 1.0}
"""A class weighs its size to the minus this: as far as the metric favours small classes."""


@dataclass(frozen=True)
class Target(ABC):
    """A kind of label and how it is scored. It holds no labels: each method is handed some.

    Attributes:
        num_outputs: the columns of a model's output.
        metric: the name of the scorer that chooses between candidates.
    """

    num_outputs: int
    metric: str = "accuracy"

    @abstractmethod
    def known(self, y: np.ndarray) -> np.ndarray:
        """A mask of the rows that have a label."""

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """For known labels, the number of the group that a sample should keep in proportion."""

    @abstractmethod
    def sample_weight(self, y: torch.Tensor) -> torch.Tensor:
        """The weight, 1 on average, that the metric gives each of these known labels."""

    @abstractmethod
    def losses(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The loss of each row."""

    @abstractmethod
    def link(self, outputs: torch.Tensor) -> torch.Tensor:
        """The predictions that a model's raw outputs stand for."""

    def loss(
        self, outputs: torch.Tensor, y: torch.Tensor, sample_weight: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The mean loss under `sample_weight`, by default the metric's."""
        weight = self.sample_weight(y) if sample_weight is None else sample_weight
        return self.losses(outputs, y) @ weight / weight.sum()

    def score(self, outputs: torch.Tensor, y: torch.Tensor) -> float:
        """The metric; higher is better."""
        return SCORERS[self.metric](y.cpu().numpy(), outputs.detach().cpu().numpy())

    def sample(self, y: np.ndarray, nodes: np.ndarray, size: int, seed: int) -> np.ndarray:
        """About `size` of the labelled `nodes`, sorted, with every stratum in its proportion."""
        if len(nodes) <= size:
            return nodes
        nodes = np.random.default_rng(seed).permutation(nodes)
        strata = self.strata(y[nodes])
        order, counts = np.argsort(strata, kind="stable"), np.bincount(strata)
        rank = np.arange(len(nodes)) - np.repeat(counts.cumsum() - counts, counts)
        return np.sort(nodes[order][rank < np.repeat(counts * size / len(nodes), counts)])


@dataclass(frozen=True)
class Classification(Target):
    """One class a node. Outputs are logits.

    Labels are class numbers with -1 for unknown. The losses and weights also take soft labels:
    rows of probabilities.
    """

    def known(self, y: np.ndarray) -> np.ndarray:
        return y >= 0

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def class_weight(self, y: torch.Tensor) -> torch.Tensor:
        """The weight of each class, such that these labels weigh 1 on average."""
        sizes = y.sum(0) if y.ndim == 2 else torch.bincount(y, minlength=self.num_outputs).float()
        weight = sizes.clamp(min=1) ** -CLASS_WEIGHT_POWER[self.metric]
        return weight * (len(y) / (weight @ sizes))

    def sample_weight(self, y: torch.Tensor) -> torch.Tensor:
        return y @ self.class_weight(y) if y.ndim == 2 else self.class_weight(y)[y]

    def losses(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(outputs, y, reduction="none")

    def loss(
        self, outputs: torch.Tensor, y: torch.Tensor, sample_weight: torch.Tensor | None = None
    ) -> torch.Tensor:
        if sample_weight is not None:
            return super().loss(outputs, y, sample_weight)
        # A soft label is a share of a node in each class, so the weights act inside its row.
        weight = self.class_weight(y) if CLASS_WEIGHT_POWER[self.metric] else None
        return torch.nn.functional.cross_entropy(outputs, y, weight)

    def link(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs.softmax(1)
