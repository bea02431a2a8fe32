"""What is predicted. Code that asks a target need not know what kind of label it holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from graphdecant._utils.errors import InputError
from graphdecant.data.graph import Graph
from graphdecant.data.labels import is_known
from graphdecant.data.metrics import ERRORS, RANKING, SCORERS, TASK_METRICS

CLASS_WEIGHT_POWER = dict.fromkeys(SCORERS, 0.0) | {"macro-f1": 0.5, "balanced-accuracy": 1.0}
"""A class weighs its size to the minus this: as far as the metric favours small classes."""
QUANTILE_BINS = 5
TAG_STRATA = 16
ROUNDED_ERROR = 0.02
"""In standard deviations. Below it, the absolute error is rounded off to have a gradient."""
RANKED_POSITIVES = 300
"""About how many a sample needs to compare two rankings."""


@dataclass(frozen=True)
class Target(ABC):
    """A kind of label and how it is scored. It holds no labels: each method is handed some.

    Those labels are as `encode` gives them, or else what `link` gives: soft labels.

    Attributes:
        num_outputs: the columns of a model's output.
        metric: the name of the scorer that chooses between candidates.
    """

    task: ClassVar[str]
    num_outputs: int
    metric: str = "accuracy"

    @staticmethod
    def from_state(state: dict[str, Any]) -> Target:
        fields = {k: tuple(v) if isinstance(v, list) else v for k, v in state.items()}
        kinds: Any = {kind.task: kind for kind in (Classification, Regression, Multilabel)}
        return kinds[fields.pop("task")](**fields)

    def state(self) -> dict[str, Any]:
        return {"task": self.task} | {
            k: list(v) if isinstance(v, tuple) else v for k, v in vars(self).items()
        }

    def encode(self, graph: Graph, classes: np.ndarray) -> np.ndarray:
        """The graph's labels as a model of these `classes` learns them."""
        if graph.task != self.task:
            raise InputError(
                f"the graph's task is {graph.task!r}, but what was fitted is for {self.task!r}: "
                f"give the graph its labels, with `task={self.task!r}`"
            )
        return self._encode(graph, classes)

    def _encode(self, graph: Graph, classes: np.ndarray) -> np.ndarray:
        return graph.codes(classes)

    def can_rank(self, y: np.ndarray) -> bool:
        """Whether known labels have a positive and a negative of some class or tag."""
        return bool(np.ptp(y, axis=0).any())

    def check_validation(self, y: np.ndarray) -> None:
        if self.metric in RANKING and not self.can_rank(y):
            raise InputError(
                f"metric is {self.metric!r}, which needs a positive and a negative among the "
                f"validation nodes, but all {len(y):,} have the same label: choose other "
                "validation nodes, or label more"
            )

    def known(self, y: np.ndarray) -> np.ndarray:
        """A mask of the rows that have a label."""
        return is_known(y)

    @abstractmethod
    def strata(self, y: np.ndarray) -> np.ndarray:
        """For known labels, the number of the group that a sample should keep in proportion."""

    def strata_names(self, classes: np.ndarray) -> np.ndarray:
        return classes

    def sample_weight(self, y: torch.Tensor) -> torch.Tensor:
        """The weight, 1 on average, that the metric gives each of these known labels."""
        return torch.ones(len(y), device=y.device)

    @abstractmethod
    def losses(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The loss of each row."""

    def gradients(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """Of each row's loss in its outputs."""
        return self.link(outputs) - self.columns(y)

    def curvatures(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """What a Newton step divides the `gradients` by."""
        predicted = self.link(outputs)
        return predicted * (1 - predicted) + 1e-6

    @abstractmethod
    def link(self, outputs: torch.Tensor) -> torch.Tensor:
        """The predictions that a model's raw outputs stand for."""

    @abstractmethod
    def inverse_link(self, predictions: torch.Tensor) -> torch.Tensor:
        """The raw outputs that stand for these predictions, nodes × `num_outputs`."""

    def columns(self, y: torch.Tensor) -> torch.Tensor:
        """Known labels as nodes × `num_outputs`: what `link` gives for a perfect model."""
        return y.view(len(y), self.num_outputs)

    def loss(
        self, outputs: torch.Tensor, y: torch.Tensor, sample_weight: torch.Tensor | None = None
    ) -> torch.Tensor:
        """The mean loss under `sample_weight`, by default the metric's."""
        weight = self.sample_weight(y) if sample_weight is None else sample_weight
        return self.losses(outputs, y) @ weight / weight.sum()

    def score(self, outputs: torch.Tensor, y: torch.Tensor) -> float:
        """The metric; higher is better."""
        found = SCORERS[self.metric](y.cpu().numpy(), self._scores(outputs.detach()).cpu().numpy())
        return -found if self.metric in ERRORS else found

    def _scores(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs

    def validation_sample(
        self, y: np.ndarray, nodes: np.ndarray, size: int, seed: int
    ) -> np.ndarray:
        """A `sample`, but larger where a ranking would rest on too few positives."""
        if self.metric in RANKING and self.task == "classification" and self.num_outputs == 2:
            rarer = max(int(np.bincount(y[nodes], minlength=2).min()), 1)
            size = max(size, min(RANKED_POSITIVES * len(nodes) // rarer, 25 * size))
        return self.sample(y, nodes, size, seed)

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

    task = "classification"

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

    def inverse_link(self, predictions: torch.Tensor) -> torch.Tensor:
        return predictions.clamp_min(1e-7).log()

    def columns(self, y: torch.Tensor) -> torch.Tensor:
        return y if y.ndim == 2 else torch.nn.functional.one_hot(y, self.num_outputs).float()

    def _scores(self, outputs: torch.Tensor) -> torch.Tensor:
        are_compared = self.metric in RANKING and self.num_outputs > 2
        return outputs.double().log_softmax(1) if are_compared else outputs


@dataclass(frozen=True)
class Regression(Target):
    """One number a node, with NaN for unknown. Labels and outputs are standardised.

    Attributes:
        mean, scale: of the training labels, in the user's unit. A constant has the scale 0.
        quantiles: the borders between the strata.
    """

    task = "regression"
    num_outputs: int = 1
    metric: str = "r2"
    mean: float = 0.0
    scale: float = 1.0
    quantiles: tuple[float, ...] = (-0.84, -0.25, 0.25, 0.84)

    @classmethod
    def fit(cls, y: np.ndarray, metric: str = "r2") -> Regression:
        """To known labels in the user's unit."""
        y = y.astype(np.float64)
        mean, scale = (float(y.mean()), float(y.std())) if np.ptp(y) else (float(y[0]), 0.0)
        shares = np.arange(1, QUANTILE_BINS) / QUANTILE_BINS
        quantiles = np.unique(np.quantile((y - mean) / (scale or 1), shares).astype(np.float32))
        return cls(1, metric, mean, scale, tuple(quantiles.tolist()))

    def _encode(self, graph: Graph, classes: np.ndarray) -> np.ndarray:
        return ((graph.y.astype(np.float64) - self.mean) / (self.scale or 1)).astype(np.float32)

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Labels or outputs, as a vector in the user's unit."""
        return values.ravel().astype(np.float64) * self.scale + self.mean

    def strata(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.quantiles, y)

    def strata_names(self, classes: np.ndarray) -> np.ndarray:
        borders = self.decode(np.array(self.quantiles))
        return np.array([*(f"up to {b:,.4g}" for b in borders), f"above {borders[-1]:,.4g}"])

    def losses(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        errors = (outputs - self.columns(y))[:, 0]
        if self.metric == "mae":
            return (errors.square() + ROUNDED_ERROR**2).sqrt() - ROUNDED_ERROR
        return errors.square() / 2

    def gradients(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return (outputs - self.columns(y)) * self.curvatures(outputs, y)

    def curvatures(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """For "mae", of the parabola that touches the loss from above: its own is mostly 0."""
        if self.metric == "mae":
            return ((outputs - self.columns(y)).square() + ROUNDED_ERROR**2).rsqrt()
        return torch.ones_like(outputs)

    def link(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs

    def inverse_link(self, predictions: torch.Tensor) -> torch.Tensor:
        return predictions


@dataclass(frozen=True)
class Multilabel(Target):
    """Any number of tags a node, as a row of 0 and 1, or of NaN for unknown.

    Outputs are logits less `log_odds`, those of each tag's rate. Zero is then the best guess, so
    that weight decay and a temperature pull towards the rates and not towards one half.
    """

    task = "multilabel"
    metric: str = "average-precision"
    log_odds: tuple[float, ...] = (0.0,)

    @classmethod
    def fit(cls, y: np.ndarray, metric: str = "average-precision") -> Multilabel:
        """To known labels, hard or soft."""
        counts = y.sum(0, dtype=float)
        log_odds = np.log((counts + 0.1) / (len(y) - counts + 0.1))
        return cls(y.shape[1], metric, tuple(log_odds.tolist()))

    def strata(self, y: np.ndarray) -> np.ndarray:
        """A node's rarest tag among the commonest ones, which says the most about it."""
        return ((y[:, self._common] > 0.5) * np.arange(1, len(self._common) + 1)).max(1)

    def strata_names(self, classes: np.ndarray) -> np.ndarray:
        return np.r_[["none of these"], classes[self._common].astype(str)]

    @property
    def _common(self) -> np.ndarray:
        return np.argsort(self.log_odds, kind="stable")[::-1][: TAG_STRATA - 1]

    def losses(self, outputs: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        logits = outputs + outputs.new_tensor(self.log_odds)
        return (torch.nn.functional.softplus(logits) - y * logits).sum(1)

    def link(self, outputs: torch.Tensor) -> torch.Tensor:
        return (outputs + outputs.new_tensor(self.log_odds)).sigmoid()

    def inverse_link(self, predictions: torch.Tensor) -> torch.Tensor:
        return predictions.logit(1e-7) - predictions.new_tensor(self.log_odds)

    def _scores(self, outputs: torch.Tensor) -> torch.Tensor:
        return outputs if self.metric in RANKING else self.hard_labels(outputs)

    def hard_labels(self, outputs: torch.Tensor) -> torch.Tensor:
        """Each tag for its likeliest rows, as many as its probabilities add up to."""
        counts = self.link(outputs).sum(0).round()
        return (outputs.argsort(0, descending=True).argsort(0) < counts).float()


def fit_target(graph: Graph, metric: str | None) -> Target:
    """For the graph's training labels, of which there are some."""
    metric = check_metric(metric, graph.task)
    if graph.task == "classification":
        return Classification(len(graph.classes(graph.train_mask)), metric)
    y = (graph.y if graph.y_soft is None else graph.y_soft)[graph.train_mask & graph.labelled]
    # Sorted, so that the order of the rows changes not even the last bit.
    return Regression.fit(np.sort(y), metric) if y.ndim == 1 else Multilabel.fit(y, metric)


def check_metric(metric: str | None, task: str) -> str:
    """The metric, or the task's default."""
    fitting = TASK_METRICS[task]
    if metric is None or metric in fitting:
        return metric or fitting[0]
    unfit = f", which does not fit task={task!r}" * (isinstance(metric, str) and metric in SCORERS)
    raise InputError(f"metric is {metric!r}{unfit}; choose from {', '.join(fitting)}")
