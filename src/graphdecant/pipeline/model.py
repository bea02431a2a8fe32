"""What `train` returns."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._ops.sorting import take
from graphdecant._ops.sparse import product_blocks
from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.io.decant import write_state
from graphdecant.models.base import Architecture
from graphdecant.models.custom import SETTINGS, Adapter, Custom, Factory
from graphdecant.models.migration import migrated
from graphdecant.models.network import Network
from graphdecant.pipeline.preparation import Preparation
from graphdecant.preprocessing.task import require_graph


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained classifier. It predicts on any graph with the same feature columns.

    Attributes:
        network: the trained `nn.Module`, on the CPU. The user's own one is `network.module`.
        classes: the user's own labels, in the order of `predict_proba`'s columns.
        preparation: the encoding, scaling and denoising that prediction applies by itself.
        info: JSON on the run: "model", "settings", "trained_on", "inductive", "seed", "epoch",
            "temperature", "validation" ("metric", "score", "nodes") and "notes" to be read.
        weighted: the `weighted` of `transform` under which the network learned.
    """

    network: Network
    classes: np.ndarray
    preparation: Preparation
    info: dict[str, Any]
    weighted: bool = True

    def __repr__(self) -> str:
        return f"Model(architecture={self.architecture!r}, classes={self.classes!r})"

    @property
    def architecture(self) -> Architecture:
        return self.network.config

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return {name: weight.numpy() for name, weight in self.network.weights().items()}

    def predict(
        self,
        graph: Graph,
        recalibrate: bool = False,
        *,
        allow_shift: bool = False,
        device: str | torch.device = "cpu",
        memory: Memory = None,
        scratch: Scratch = None,
        client: Any = None,
    ) -> np.ndarray:
        """Each node's label. Only the graph's features and edges are read.

        Args:
            recalibrate: estimate the share of random edges again on this graph, without labels.
            allow_shift: predict even if the features are grossly unlike the fitted ones.
            memory, scratch, client: as for `condense`.
        """
        require_graph(graph)
        with open_workspace(graph, memory, scratch, client, device):
            likeliest = self._decide(
                graph, recalibrate, allow_shift, device, lambda rows: rows.argmax(1)
            )
            return take(self.classes, likeliest)

    def predict_proba(
        self,
        graph: Graph,
        recalibrate: bool = False,
        *,
        allow_shift: bool = False,
        device: str | torch.device = "cpu",
        memory: Memory = None,
        scratch: Scratch = None,
        client: Any = None,
    ) -> np.ndarray:
        """Nodes × `classes`, calibrated on the validation nodes.

        Beyond the budget, the array is read-only and mapped from a file, which goes when it does.
        """
        require_graph(graph)
        with open_workspace(graph, memory, scratch, client, device):
            return self._decide(graph, recalibrate, allow_shift, device, lambda rows: rows)

    @default_torch_state()
    def _decide(
        self,
        graph: Graph,
        recalibrate: bool,
        allow_shift: bool,
        device: str | torch.device,
        finish: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """`finish` of each block of the probabilities."""
        prepared = self.preparation.apply(
            graph,
            weighted=self.weighted,
            recalibrate=recalibrate,
            allow_shift=allow_shift,
            device=device,
        )
        target, temperature = resolve_device(device), self.info["temperature"]
        network = self.network if target.type == "cpu" else copy.deepcopy(self.network).to(target)
        logits = network.predict(prepared, target)
        del prepared

        def decided(block: slice) -> tuple[np.ndarray, np.ndarray]:
            rows = logits[block] / temperature
            is_finite = rows.abs().amax(1).isfinite()
            return finish(rows.softmax(1).cpu().numpy()), is_finite.cpu().numpy()

        found, is_finite = map_blocks(decided, product_blocks(logits, 1))
        if not is_finite.all():
            raise InputError(
                f"the output for node {graph.node_ids[is_finite.argmin()]} is not finite: "
                "x has values near it that are far beyond those trained on"
            )
        return found

    @default_torch_state()
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.decant` file, atomically."""
        state = {
            "weights": self.weights,
            "module": self.network.state() if isinstance(self.network, Adapter) else None,
            "in_channels": self.network.in_channels,
            "weighted": self.weighted,
            "classes": self.classes,
            "preparation": self.preparation.state(),
            "info": self.info,
        }
        write_state(path, "model", state)

    @classmethod
    @default_torch_state()
    def from_state(cls, state: State, factory: Factory | Custom | None = None) -> Model:
        """`factory` builds the user's own module again, if the network was one."""
        state = migrated(state)
        info, module, classes = state["info"], state["module"], state["classes"]
        if module is None:
            if factory is not None:
                raise InputError(f"the file holds a built-in {info['model']!r}; leave model out")
            architecture = Architecture.resolve(info["model"], info["settings"])
        elif factory is None:
            raise InputError(
                f"the file holds the weights of a {module['class']}, but no code: hand back what "
                "built it for train, as in load(path, model=...)"
            )
        else:
            factory = factory.factory if isinstance(factory, Custom) else factory
            architecture = Custom(factory, **{name: info["settings"][name] for name in SETTINGS})
        rng = np.random.default_rng(info["seed"])  # what a module draws but does not save recurs
        network = architecture.build(state["in_channels"], len(classes), rng)
        network.load_weights({name: torch.tensor(w) for name, w in state["weights"].items()})
        network.eval().requires_grad_(False)
        if isinstance(network, Adapter):
            network.check(module)
        preparation = Preparation.from_state(state["preparation"])
        return cls(network, classes, preparation, info, state["weighted"])
