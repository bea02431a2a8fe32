"""What `train` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from graphdecant.errors import InputError
from graphdecant.graph import Graph
from graphdecant.io.decant import State, write_state
from graphdecant.kernels.tensors import resolve_device, tensor
from graphdecant.models.base import Architecture
from graphdecant.pipeline.preparation import Preparation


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
        self, graph: Graph, recalibrate: bool = False, *, device: str | torch.device = "cpu"
    ) -> np.ndarray:
        """Each node's label. Only the graph's features and edges are read.

        Args:
            recalibrate: estimate the share of random edges again on this graph, without labels.
        """
        return self.classes[self.predict_proba(graph, recalibrate, device=device).argmax(1)]

    def predict_proba(
        self, graph: Graph, recalibrate: bool = False, *, device: str | torch.device = "cpu"
    ) -> np.ndarray:
        """Nodes × `classes`, calibrated on the validation nodes."""
        prepared = self.preparation.apply(
            graph, weighted=self.architecture.weighted, recalibrate=recalibrate, device=device
        )
        target = resolve_device(device)
        nodes = np.arange(prepared.num_nodes)
        with torch.no_grad():
            forward = self.architecture.bind(self.tensors(target), prepared, nodes, target)
            logits = forward.run(None) / self.info["temperature"]
        broken = np.flatnonzero(~logits.isfinite().all(1).cpu().numpy())
        if len(broken):
            raise InputError(
                f"the output for node {graph.node_ids[broken[0]]} is not finite: "
                "x has values near it that are far beyond those trained on"
            )
        return logits.softmax(1).cpu().numpy()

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
