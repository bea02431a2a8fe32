"""What `train` returns."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from graphdecant._blockwise.run import map_blocks
from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._ops.sorting import take
from graphdecant._ops.sparse import product_blocks
from graphdecant._ops.tensors import resolve_device, tensor
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.io.decant import write_state
from graphdecant.models.base import Architecture
from graphdecant.pipeline.preparation import Preparation
from graphdecant.preprocessing.task import require_graph


@dataclass(frozen=True, eq=False)
class Model:
    """A trained classifier. It predicts on any graph with the same feature columns.

    Attributes:
        classes: the user's own labels, in the order of `predict_proba`'s columns.
        preparation: the encoding, scaling and denoising that prediction applies by itself.
        info: JSON on the run: "model", "settings", "trained_on", "inductive", "seed", "epoch",
            "temperature", "validation" ("metric", "score", "nodes") and "notes" to be read.
    """

    architecture: Architecture
    weights: dict[str, np.ndarray] = field(repr=False)
    classes: np.ndarray
    preparation: Preparation = field(repr=False)
    info: dict[str, Any] = field(repr=False)

    def predict(
        self,
        graph: Graph,
        recalibrate: bool = False,
        *,
        device: str | torch.device = "cpu",
        memory: Memory = None,
        scratch: Scratch = None,
        client: Any = None,
    ) -> np.ndarray:
        """Each node's label. Only the graph's features and edges are read.

        Args:
            recalibrate: estimate the share of random edges again on this graph, without labels.
            memory, scratch, client: as for `condense`.
        """
        require_graph(graph)
        with open_workspace(graph, memory, scratch, client, device):
            likeliest = self._decide(graph, recalibrate, device, lambda rows: rows.argmax(1))
            return take(self.classes, likeliest)

    def predict_proba(
        self,
        graph: Graph,
        recalibrate: bool = False,
        *,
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
            return self._decide(graph, recalibrate, device, lambda rows: rows)

    @default_torch_state()
    def _decide(
        self,
        graph: Graph,
        recalibrate: bool,
        device: str | torch.device,
        finish: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """`finish` of each block of the probabilities."""
        prepared = self.preparation.apply(
            graph, weighted=self.architecture.weighted, recalibrate=recalibrate, device=device
        )
        target, temperature = resolve_device(device), self.info["temperature"]
        nodes = np.arange(prepared.num_nodes, dtype=prepared.adjacency.indices.dtype)
        with torch.no_grad():
            logits = self.architecture.bind(self.tensors(target), prepared, nodes, target).run(None)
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

    def tensors(self, device: torch.device) -> dict[str, torch.Tensor]:
        return {name: tensor(weight, device) for name, weight in self.weights.items()}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.decant` file, atomically."""
        state = {
            "weights": self.weights,
            "classes": self.classes,
            "preparation": self.preparation.state(),
            "info": self.info,
        }
        write_state(path, "model", state)

    @classmethod
    def from_state(cls, state: State) -> Model:
        info = state["info"]
        return cls(
            Architecture.resolve(info["model"], info["settings"]),
            state["weights"],
            state["classes"],
            Preparation.from_state(state["preparation"]),
            info,
        )
