"""What is done to a graph before a network sees it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from graphdecant.denoisers.base import Denoiser, unweighted
from graphdecant.errors import InputError
from graphdecant.graph import Graph
from graphdecant.io.decant import State
from graphdecant.kernels.tensors import resolve_device
from graphdecant.scaling import Scaling
from graphdecant.task import require_graph


@dataclass(frozen=True, eq=False)
class Preparation:
    """The fitted table encoding, scaling and denoiser. Results and models both carry one."""

    encoding: Any
    scaling: Scaling
    denoiser: Denoiser | None = None
    denoiser_state: State = field(default_factory=dict)

    def apply(
        self,
        graph: Graph,
        *,
        weighted: bool = True,
        recalibrate: bool = False,
        device: str | torch.device = "cpu",
    ) -> Graph:
        require_graph(graph)
        target = resolve_device(device)
        scaled = graph.derive(x=self.scaling.apply(graph.x), encoding=None)
        if self.denoiser is None:
            if recalibrate:
                raise InputError("recalibrate needs a denoiser, and this was made without one")
            return scaled if weighted else unweighted(scaled)
        state = self.denoiser_state
        if recalibrate:
            state = self.denoiser.recalibrated(state, scaled, target)
        clean = self.denoiser.apply if weighted else self.denoiser.apply_unweighted
        return clean(state, scaled, target)

    def state(self) -> State:
        return {
            "scaling": vars(self.scaling),
            "denoiser": self.denoiser and self.denoiser.describe(),
            "denoiser_state": self.denoiser_state,
        }

    @classmethod
    def from_state(cls, state: State) -> Preparation:
        saved = state["denoiser"]
        denoiser = saved and Denoiser.resolve(saved["name"], saved["settings"])
        return cls(None, Scaling(**state["scaling"]), denoiser, state["denoiser_state"])
