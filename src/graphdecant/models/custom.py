"""The user's own `nn.Module`, trained and served like a built-in network."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from graphdecant._utils.errors import InputError
from graphdecant._utils.rng import local_rng
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.models.base import CONDENSED_DEFAULTS, Architecture
from graphdecant.models.layers import Rng
from graphdecant.models.network import Network
from graphdecant.models.training_data import TrainingData

Factory = Callable[..., nn.Module]
"""Takes `in_channels=` and `out_channels=`, as PyG's own model classes do."""
EXAMPLE = "partial(GraphSAGE, hidden_channels=64, num_layers=2)"
SETTINGS = ("learning_rate", "weight_decay", "epochs", "patience")


class Arguments(NamedTuple):
    """One call of the module on a whole graph, and the rows wanted of its output."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    num_nodes: int
    nodes: torch.Tensor
    work: int


class Adapter(Network):
    """Hands the user's `module` a graph in the form that its `forward` asks for, with no labels."""

    def init_parameters(self, rng: np.random.Generator) -> None:
        from torch_geometric.nn import MessagePassing

        self.module = self._new_module(rng)
        for layer in self.module.modules():
            # A layer that kept its first graph would silently use it in place of every other.
            if isinstance(layer, MessagePassing) and getattr(layer, "cached", False):
                layer.cached = False

    def _new_module(self, rng: Rng) -> nn.Module:
        with _seeded(rng):
            module = self.config.factory(
                in_channels=self.in_channels, out_channels=self.out_channels
            )
        if not isinstance(module, nn.Module):
            raise InputError(f"model returned a {type(module).__name__}; expected an nn.Module")
        return module.float()

    def setup(self, data: TrainingData) -> None:
        if self._new_module(None) is self.module:
            raise InputError(
                "model returns the same module at each call, so one run would train on from "
                "another: make the module inside it"
            )
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise InputError("model returned a module with no parameter to train")
        batch = self.prepare(data.graph, data.train_idx, data.device)
        with torch.no_grad():  # lazy parameters get their sizes, and their values from the seed
            self.eval()(batch, np.random.default_rng(data.seed))

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Arguments:
        from torch_geometric.data import Data

        full = graph.to_pyg().to(device)
        data = Data(x=full.x, edge_index=full.edge_index, edge_weight=full.edge_weight)
        work = data.num_edges + data.x.numel() // 4
        rows = torch.tensor(nodes, device=device)
        return Arguments(*_arguments(self.module, data), graph.num_nodes, rows, work)

    def forward(self, batch: Arguments, rng: Rng = None) -> torch.Tensor:
        # A module may write into its inputs, which the next epoch reads again.
        args = [value.clone() for value in batch.args]
        with _seeded(rng):
            logits = self.module(*args, **{k: v.clone() for k, v in batch.kwargs.items()})
        found = tuple(logits.shape) if torch.is_tensor(logits) else f"a {type(logits).__name__}"
        if found != (expected := (batch.num_nodes, self.out_channels)):
            raise InputError(
                f"model's forward returned {found}; expected logits of shape {expected}: "
                "nodes × out_channels"
            )
        return logits.index_select(0, batch.nodes)

    def weights(self) -> dict[str, torch.Tensor]:
        return self.module.state_dict()

    def load_weights(self, weights: dict[str, torch.Tensor]) -> None:
        try:
            self.module.load_state_dict(weights)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip()
            raise InputError(f"model does not fit the saved weights: {cause}") from error

    def state(self) -> State:
        """What a file says of the module, beside its weights. None of it is ever imported."""
        kind = type(self.module)
        return {
            "class": f"{kind.__module__}.{kind.__qualname__}",
            "fingerprint": self._fingerprint(),
        }

    def check(self, state: State) -> None:
        """Refuse a module that, with the saved weights, is not the one that `state` describes."""
        if (saved := state["fingerprint"]) is None:
            return
        found = self._fingerprint()
        if found is None or np.abs(found - saved).max() > 1e-3 * (1 + np.abs(saved).max()):
            raise InputError(
                f"model takes the saved weights, but computes other outputs than the saved "
                f"{state['class']} did: build it with the same arguments as in training"
            )

    def _fingerprint(self) -> np.ndarray | None:
        """The logits on a small fixed graph. They tell apart modules whose weights look alike."""
        rng = np.random.default_rng(0)
        x, weights = rng.standard_normal((8, self.in_channels)), rng.uniform(0.5, 1, 12)
        graph = Graph(rng.integers(0, 8, (2, 12)), x, edge_weight=weights)
        try:
            return self.predict(graph, torch.device("cpu")).nan_to_num(0, 0, 0).numpy()
        except Exception:  # the module is tied to its own graph, as by a table of node embeddings
            return None


@dataclass(frozen=True)
class Custom(Architecture):
    """The module that `factory` makes, with the settings of its training.

    Passing `factory` itself to `train` is short for `Custom(factory)`.
    """

    network = Adapter
    factory: Factory

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in ("hidden", "dropout", "input_dropout"):
            if getattr(self, setting) is not None:
                raise InputError(f"{setting} is for built-in networks; set it in your own module")
        if isinstance(self.factory, nn.Module):
            raise InputError(
                f"model is a {type(self.factory).__name__} that is already built; pass what "
                f"builds one from in_channels= and out_channels=, such as {EXAMPLE}"
            )
        try:
            inspect.signature(self.factory).bind(in_channels=1, out_channels=1)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"model must be a network's name, or callable with just in_channels= and "
                f"out_channels=, such as {EXAMPLE}: {error}"
            ) from error
        named = getattr(self.factory, "func", self.factory)  # a partial has no name of its own
        object.__setattr__(self, "name", getattr(named, "__name__", type(named).__name__))

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        whole = {} if data.condensed else {"epochs": 500, "patience": 100}
        return {k: CONDENSED_DEFAULTS[k] for k in ("weight_decay", "epochs", "patience")} | whole

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "settings": {name: getattr(self, name) for name in SETTINGS}}


def as_architecture(model: Any) -> Architecture:
    """What the `model` argument of `train` or `evaluate` stands for."""
    if isinstance(model, type) and issubclass(model, Architecture):
        return model()
    return Custom(model) if callable(model) else Architecture.resolve(model)


def _seeded(rng: Rng) -> local_rng:
    return local_rng(0 if rng is None else int(rng.integers(2**63)))


def _arguments(module: nn.Module, data: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments for `forward(x)`, `forward(data)` or `forward(x, edge_index, ...)`."""
    parameters = inspect.signature(module.forward).parameters
    required = [
        name
        for name, p in parameters.items()
        if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    if len(required) == 1 and required[0] in ("data", "batch", "graph"):
        return (data,), {}
    if len(required) == 1 and "edge_index" not in parameters:
        return (data.x,), {}
    by_name = "x" in parameters and "edge_index" in parameters  # in whatever order
    kwargs = {"x": data.x, "edge_index": data.edge_index} if by_name else {}
    if "edge_weight" in parameters and getattr(module, "supports_edge_weight", True):
        kwargs["edge_weight"] = data.edge_weight
    if "edge_attr" in required:
        kwargs["edge_attr"] = data.edge_weight[:, None]
    if unknown := [name for name in required[0 if by_name else 2 :] if name not in kwargs]:
        raise InputError(
            f"model's forward needs {unknown[0]!r}; it can be given x, edge_index and edge_weight"
        )
    return () if by_name else (data.x, data.edge_index), kwargs
