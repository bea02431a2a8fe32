"""What a model's architecture does."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from graphdecant._utils.registry import Registered
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.models.decay import default_decay
from graphdecant.models.layers import Noise, Weights
from graphdecant.models.lesson import Lesson
from graphdecant.models.matrices import DENSE_SHARE, count_filled

_MODULES = {
    "gcn": "models.gcn",
    "sgc": "models.sgc",
    "sage": "models.sage",
    "appnp": "models.appnp",
    "mlp": "models.mlp",
    "gat": "models.gat",
    "gprgnn": "models.gprgnn",
    "pcnet": "models.pcnet",
    "gcn-lpa": "models.gcn_lpa",
    "elu-gcn": "elu.model",
}
MIN_WORDS_A_NODE = 8


class Forward(NamedTuple):
    """`run(noise)` gives fixed nodes' logits under the current weights, reading `work` entries.

    Without gradients, the logits may be the read-only result of a pass.
    """

    run: Callable[[Noise], torch.Tensor]
    work: int


@dataclass(frozen=True, kw_only=True)
class Architecture(Registered, ABC):
    """A network and how it trains. A setting left at None is settled from the training graph.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the rate on the hidden layer.
        input_dropout: the rate on the features.
        patience: stop after this many epochs without a gain on validation.
    """

    option = "model"
    built_in = tuple(_MODULES)
    registry: ClassVar[dict[str, Any]] = {}
    weighted: ClassVar[bool] = True
    """Whether the layers read edge weights."""

    hidden: Any = None
    dropout: Any = None
    input_dropout: Any = None
    learning_rate: float = 0.01
    weight_decay: Any = None
    epochs: Any = None
    patience: Any = None

    def __post_init__(self) -> None:
        def given(*fields: str) -> list[str]:
            return [field for field in fields if getattr(self, field) is not None]

        require_counts(self, *given("hidden", "epochs", "patience"))
        require_numbers(self, *given("dropout", "input_dropout"), most=0.99)
        require_numbers(self, "learning_rate", *given("weight_decay"))

    @classmethod
    def resolve(cls, choice: str | Self, settings: dict[str, Any] | None = None) -> Self:
        if isinstance(choice, str):
            choice = {"graphsage": "sage"}.get(choice, choice)
            if choice in _MODULES:
                import_module(f"graphdecant.{_MODULES[choice]}")
        return super().resolve(choice, settings)

    def defaults(self, lesson: Lesson) -> dict[str, Any]:
        """Values for the settings left at None."""
        if lesson.condensed:  # class centres have no noise to regularise away
            plain = {"dropout": 0.0, "input_dropout": 0.0, "weight_decay": 5e-4}
            return plain | {"hidden": 256, "epochs": 200, "patience": 200}
        filled_a_node = count_filled(lesson.graph.x) / lesson.graph.num_nodes
        # Only a bag of words has enough redundancy to lose half of its entries.
        words = MIN_WORDS_A_NODE <= filled_a_node <= DENSE_SHARE * lesson.graph.num_features
        return {
            "hidden": int(np.clip(4 * lesson.num_classes, 64, 256)),
            "dropout": 0.5,
            "input_dropout": 0.5 if words else 0.0,
            "weight_decay": default_decay(lesson),
            "epochs": 500,
            "patience": 100,
        }

    def settled(self, lesson: Lesson) -> Self:
        """The same architecture with no setting left open."""
        values = self.defaults(lesson).items()
        return dataclasses.replace(self, **{k: v for k, v in values if getattr(self, k) is None})

    @abstractmethod
    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The starting weights. Integers, and what the loss does not reach, stay as they are."""

    @abstractmethod
    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        """The forward pass for the sorted `nodes`. Training changes `weights` in place."""

    def objective(self, weights: Weights, lesson: Lesson) -> Forward:
        """Like `bind`, but what it computes is the training loss."""
        forward = self.bind(weights, lesson.graph, lesson.taught, lesson.device)
        return Forward(lambda noise: lesson.loss(forward.run(noise)), forward.work)

    def decays(self, name: str) -> bool:
        """Whether weight decay acts on the weight of this name."""
        return True
