"""What a model's architecture does."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from graphdecant.errors import InputError
from graphdecant.graph import Graph
from graphdecant.models.layers import Noise, Weights, is_mostly_zero
from graphdecant.models.lesson import Lesson
from graphdecant.registry import Registered

_MODULES = {
    "gcn": "models.gcn",
    "sgc": "models.sgc",
    "sage": "models.sage",
    "appnp": "models.appnp",
    "mlp": "models.mlp",
}
MIN_WORDS_A_NODE = 8


class Forward(NamedTuple):
    """`run(noise)` gives fixed nodes' logits under the current weights, reading `work` entries."""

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
        self.require_counts("hidden", "epochs", "patience")
        self.require_numbers("dropout", "input_dropout", below=1)
        self.require_numbers("learning_rate", "weight_decay")

    def require_counts(self, *fields: str) -> None:
        self._require(fields, "a whole number from 1", Integral, int, lambda value: value >= 1)

    def require_numbers(self, *fields: str, below: float = math.inf) -> None:
        wanted = "a number from 0" + (f" and below {below}" if below < math.inf else "")
        self._require(fields, wanted, Real, float, lambda value: 0 <= value < below)

    def _require(
        self, fields: tuple[str, ...], wanted: str, kind: type, plain: type, holds: Callable
    ) -> None:
        for field in fields:
            value = getattr(self, field)
            if value is None and self.__dataclass_fields__[field].default is None:
                continue
            if isinstance(value, bool) or not isinstance(value, kind) or not holds(value):
                raise InputError(f"{field} is {value!r}; expected {wanted}")
            object.__setattr__(self, field, plain(value))  # NumPy's scalars are not JSON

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
        x = lesson.graph.x
        # Only a bag of words has enough redundancy to lose half of its entries.
        words = is_mostly_zero(x) and (x != 0).sum() >= MIN_WORDS_A_NODE * x.shape[0]
        return {
            "hidden": int(np.clip(4 * lesson.num_classes, 64, 256)),
            "dropout": 0.5,
            "input_dropout": 0.5 if words else 0.0,
            "weight_decay": 5e-4,
            "epochs": 500,
            "patience": 100,
        }

    def settled(self, lesson: Lesson) -> Self:
        """The same architecture with no setting left open."""
        values = self.defaults(lesson).items()
        return dataclasses.replace(self, **{k: v for k, v in values if getattr(self, k) is None})

    @abstractmethod
    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The starting weights. Those that the loss does not reach are stored unchanged."""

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
