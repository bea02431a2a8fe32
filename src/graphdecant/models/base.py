"""A network's name and settings."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np

from graphdecant._utils.registry import Registered
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.models.decay import default_decay
from graphdecant.models.matrices import DENSE_SHARE, count_filled
from graphdecant.models.network import Network
from graphdecant.models.training_data import TrainingData

_MODULES = {
    "auto": "models.auto",
    "gcn": "models.gcn",
    "sgc": "models.sgc",
    "sage": "models.sage",
    "appnp": "models.appnp",
    "mlp": "models.mlp",
    "gat": "models.gat",
    "gin": "models.gin",
    "deep": "models.deep",
    "rgcn": "models.rgcn",
    "metapath": "models.metapath",
    "gprgnn": "models.gprgnn",
    "pcnet": "models.pcnet",
    "gcn-lpa": "models.gcn_lpa",
    "elu-gcn": "elu.model",
}
MIN_WORDS_A_NODE = 8
CONDENSED_DEFAULTS = {
    "hidden": 256,
    "dropout": 0.0,  # condensed nodes have no noise to regularise away
    "input_dropout": 0.0,
    "weight_decay": 5e-4,
    "epochs": 200,
    "patience": 200,
}


@dataclass(frozen=True, kw_only=True)
class Architecture(Registered):
    """A network and how it trains. A setting left at None is chosen from the training graph.

    Attributes:
        hidden: the width of the hidden layer.
        dropout: the rate on the hidden layer.
        input_dropout: the rate on the features.
        patience: stop after this many epochs without a gain on validation.
    """

    option = "model"
    built_in = tuple(_MODULES)
    registry: ClassVar[dict[str, Any]] = {}
    network: ClassVar[type[Network]]
    reads_edge_weights: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False
    merges_relations: ClassVar[bool] = True
    """Whether it reads all edges as one undirected relation."""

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

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        """Values for the settings left at None."""
        if data.condensed:
            return CONDENSED_DEFAULTS
        filled_a_node = count_filled(data.graph.x) / data.graph.num_nodes
        # Only a bag of words has enough redundancy to lose half of its entries.
        words = MIN_WORDS_A_NODE <= filled_a_node <= DENSE_SHARE * data.graph.num_features
        return {
            "hidden": int(np.clip(4 * data.target.num_outputs, 64, 256)),
            "dropout": 0.5,
            "input_dropout": 0.5 if words else 0.0,
            # Finding the decay takes a pass over the whole graph.
            "weight_decay": default_decay(data) if self.weight_decay is None else self.weight_decay,
            "epochs": 500,
            "patience": 100,
        }

    def with_defaults(self, data: TrainingData) -> Self:
        """The same architecture with no setting left open."""
        values = self.defaults(data).items()
        return dataclasses.replace(self, **{k: v for k, v in values if getattr(self, k) is None})

    def fit_itself(self, data: TrainingData) -> Any:
        """A `Fitted`, from an architecture that the shared loop does not train; else None."""

    def build(self, in_channels: int, out_channels: int, rng: np.random.Generator) -> Network:
        """The untrained module."""
        return self.network(self, in_channels, out_channels, rng)
