"""The user's own `nn.Module`, trained and served like a built-in network."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import nn
from torch.nn.parameter import is_lazy

from graphdecant._ops.adjacency import to_directed, to_undirected
from graphdecant._ops.tensors import CPU
from graphdecant._utils.errors import InputError
from graphdecant._utils.rng import local_rng
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.layout import type_numbers
from graphdecant.data.relations import EDGE, NODE
from graphdecant.models.base import CONDENSED_DEFAULTS, Architecture
from graphdecant.models.layers import Rng
from graphdecant.models.module_inputs import Arrays, arguments, cloned, takes_dicts
from graphdecant.models.network import Network
from graphdecant.models.training_data import TrainingData

Factory = Callable[..., nn.Module]
"""Takes `in_channels=` and `out_channels=`, as PyG's own model classes do."""
EXAMPLE = "partial(GraphSAGE, hidden_channels=64, num_layers=2)"
SETTINGS = ("learning_rate", "weight_decay", "epochs", "patience", "schema")
PLAIN: dict[str, Any] = {
    "kinds": [NODE],
    "labelled_kinds": [NODE],
    "relations": [[NODE, EDGE, NODE]],
    "edge_types": [0],
}


class Arguments(NamedTuple):
    """One call of the module on a whole graph, and the rows wanted of its output."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    kinds: torch.Tensor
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

    @property
    def hops(self) -> int | None:
        """Known for PyG's own models, unless they normalise over the whole graph."""
        from torch_geometric.nn import GAT, GCN, GIN, BatchNorm, GraphSAGE

        module: Any = self.module
        if type(module) not in (GCN, GraphSAGE, GIN, GAT):
            return None
        is_local = all(
            isinstance(norm, nn.Identity)
            or (isinstance(norm, BatchNorm) and norm.module.track_running_stats)
            for norm in module.norms
        )
        return module.num_layers + isinstance(module, GCN) if is_local else None

    def _new_module(self, rng: Rng) -> nn.Module:
        with _seeded(rng):
            sizes = {"in_channels": self.in_channels, "out_channels": self.out_channels}
            module = self.config.factory(**sizes, **self.config.schema_arguments())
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
        count = _num_relations(self.config.schema or PLAIN)
        for layer in self.module.modules():
            if getattr(layer, "num_relations", count) < count:  # it would skip the rest in silence
                raise InputError(
                    f"model has a layer with num_relations={layer.num_relations}, but the graph "
                    f"has {count}, reversed edges included: let model take num_relations="
                )
        if not any(map(is_lazy, [*self.parameters(), *self.buffers()])):
            return
        batch = self.prepare(data.graph, data.train_idx, data.device)
        with torch.no_grad():  # lazy parameters get their sizes, and their values from the seed
            self.eval()(batch, np.random.default_rng(data.seed))

    def prepare(self, graph: Graph, nodes: np.ndarray, device: torch.device) -> Arguments:
        return self._prepare(Arrays.of(graph), nodes, device)

    def _prepare(self, arrays: Arrays, nodes: np.ndarray, device: torch.device) -> Arguments:
        as_dicts = takes_dicts(self.module, "metadata" in self.config.schema_arguments())
        work = arrays.adjacency.nnz + len(arrays.kinds) * self.in_channels // 4
        kinds, rows = (torch.tensor(part, device=device) for part in (arrays.kinds, nodes))
        return Arguments(*arguments(self.module, arrays, as_dicts, device), kinds, rows, work)

    def forward(self, batch: Arguments, rng: Rng = None) -> torch.Tensor:
        # A module may write into its inputs, which the next epoch reads again.
        args, kwargs = map(cloned, batch.args), {k: cloned(v) for k, v in batch.kwargs.items()}
        with _seeded(rng):
            logits = self.module(*args, **kwargs)
        return self._of_all_nodes(logits, batch.kinds).index_select(0, batch.nodes)

    def _of_all_nodes(self, logits: Any, kinds: torch.Tensor) -> torch.Tensor:
        """From the logits of all nodes, of the one labelled kind, or of each kind by its name."""
        schema = self.config.schema or PLAIN
        names, labelled = schema["kinds"], schema["labelled_kinds"]
        if not isinstance(logits, Mapping):
            if len(names) == 1 or len(labelled) > 1 or _shape(logits)[:1] == (len(kinds),):
                return self._checked(logits, len(kinds), "nodes")
            logits = {labelled[0]: logits}
        joined = torch.zeros(len(kinds), self.out_channels, device=kinds.device)
        for name in labelled:
            rows = (kinds == names.index(name)).nonzero()[:, 0]
            own = self._checked(logits.get(name), len(rows), f"nodes of kind {name!r}")
            joined = joined.index_copy(0, rows, own)
        return joined

    def _checked(self, logits: Any, count: int, rows: str) -> torch.Tensor:
        if (found := _shape(logits)) != (expected := (count, self.out_channels)):
            raise InputError(
                f"model's forward returned {found}; expected logits of shape {expected}: "
                f"{rows} × out_channels"
            )
        return logits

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
        arrays = _probe(self.config.schema or PLAIN, self.in_channels)
        try:
            with torch.no_grad():
                logits = self(self._prepare(arrays, np.arange(len(arrays.kinds)), CPU))
            return logits.nan_to_num(0, 0, 0).numpy()
        except Exception:  # the module is tied to its own graph, as by a table of node embeddings
            return None


@dataclass(frozen=True)
class Custom(Architecture):
    """The module that `factory` makes, with the settings of its training.

    Passing `factory` itself to `train` is short for `Custom(factory)`.

    Attributes:
        schema: the names of the "kinds", "labelled_kinds" and "relations", and the relations'
            numbers, "edge_types". Training fills it in.
    """

    network = Adapter
    merges_relations = False  # its `forward` decides
    factory: Factory
    schema: Any = field(default=None, kw_only=True, repr=False, compare=False)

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
            given = {"in_channels": 1, "out_channels": 1} | self.schema_arguments()
            inspect.signature(self.factory).bind(**given)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"model must be a network's name, or callable with just in_channels= and "
                f"out_channels=, such as {EXAMPLE}: {error}"
            ) from error
        named = getattr(self.factory, "func", self.factory)  # a partial has no name of its own
        object.__setattr__(self, "name", getattr(named, "__name__", type(named).__name__))

    def schema_arguments(self) -> dict[str, Any]:
        """What the factory asks for by name, of the graph's kinds and relations."""
        schema = self.schema or PLAIN
        kinds, relations = list(schema["kinds"]), list(map(tuple, schema["relations"]))
        offered = {
            "metadata": (kinds, relations),
            "num_relations": _num_relations(schema),
            "num_edge_types": _num_relations(schema),
            "num_node_types": len(kinds),
        }
        asked = inspect.signature(self.factory).parameters.keys()
        return {k: offered[k] for k in offered.keys() & asked - set(_bound(self.factory))}

    def defaults(self, data: TrainingData) -> dict[str, Any]:
        values = {k: CONDENSED_DEFAULTS[k] for k in ("weight_decay", "epochs", "patience")}
        return values | ({} if data.condensed else {"epochs": 500, "patience": 100})

    def with_defaults(self, data: TrainingData) -> Self:
        names = data.graph.kind_names
        schema = {
            "kinds": list(names),
            "labelled_kinds": [names[kind] for kind in data.labelled_kinds],
            "relations": list(map(list, data.graph.relations)),
            "edge_types": type_numbers(data.graph),
        }
        return replace(super().with_defaults(data), schema=None if schema == PLAIN else schema)

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "settings": {name: getattr(self, name) for name in SETTINGS}}


def as_architecture(model: Any) -> Architecture:
    """What the `model` argument of `train` or `evaluate` stands for."""
    if isinstance(model, type) and issubclass(model, Architecture):
        return model()
    return Custom(model) if callable(model) else Architecture.resolve(model)


def _seeded(rng: Rng) -> local_rng:
    return local_rng(0 if rng is None else int(rng.integers(2**63)))


def _num_relations(schema: dict[str, Any]) -> int:
    return max(schema["edge_types"], default=0) + 1


def _bound(factory: Factory) -> dict[str, Any]:
    return factory.keywords if isinstance(factory, partial) else {}


def _shape(logits: Any) -> Any:
    return tuple(logits.shape) if torch.is_tensor(logits) else f"a {type(logits).__name__}"


def _probe(schema: dict[str, Any], width: int) -> Arrays:
    """A fixed graph with a few nodes of each kind and a few edges of each relation."""
    rng, names = np.random.default_rng(0), tuple(schema["kinds"])
    kinds = np.arange(len(names)).repeat(8)
    x, weights = rng.standard_normal((len(kinds), width)), rng.uniform(0.5, 1, 12)
    rows, columns = rng.integers(0, 8, (2, 12))
    adjacency, relations = to_undirected(rows, columns, weights, len(kinds)), {}
    for source, name, target in schema["relations"]:
        rows, columns = (rng.integers(0, 8, 12) + 8 * names.index(k) for k in (target, source))
        relations[source, name, target] = to_directed(rows, columns, weights, len(kinds))
    return Arrays(x.astype(np.float32), adjacency, kinds, names, relations, schema["edge_types"])
