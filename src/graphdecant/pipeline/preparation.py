"""What is done to a graph before a network sees it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import torch

from graphdecant._ops.tensors import resolve_device
from graphdecant._utils.errors import InputError
from graphdecant._utils.torch_state import default_torch_state
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.base import Denoiser, unweighted
from graphdecant.preprocessing.scaling import Scaling
from graphdecant.preprocessing.task import require_graph

if TYPE_CHECKING:
    from graphdecant.io.encoding.encoding import Encoding


@dataclass(frozen=True, eq=False)
class Preparation:
    """The fitted table encoding, scaling and denoiser. Results and models both carry one."""

    encoding: Encoding | None
    scaling: Scaling
    denoiser: Denoiser | None = None
    denoiser_state: State = field(default_factory=dict)

    def __post_init__(self) -> None:
        # A graph's encoding holds the user's table, which must not live on in a result.
        object.__setattr__(self, "encoding", self.encoding and self.encoding.fitted())

    def encode(self, graph: Graph) -> Graph:
        """The graph with the feature columns that were fitted, not yet scaled."""
        require_graph(graph)
        if self.encoding is not None:
            return self.encoding.conform(graph)
        if graph.encoding is not None and not graph.encoding.can_stand_for_numbers:
            raise InputError(
                "this was fitted on plain numbers, but the graph's features were encoded from a "
                "table's columns; if they are the same features, pass graph.replace(x=graph.x)"
            )
        return graph

    @default_torch_state()
    def apply(
        self,
        graph: Graph,
        *,
        weighted: bool = True,
        recalibrate: bool = False,
        device: str | torch.device = "cpu",
    ) -> Graph:
        graph = self.encode(graph)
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
            "encoding": self.encoding and self.encoding.state(),
            "scaling": vars(self.scaling),
            "denoiser": self.denoiser and self.denoiser.describe(),
            "denoiser_state": self.denoiser_state,
        }

    @classmethod
    def from_state(cls, state: State) -> Preparation:
        saved = state["denoiser"]
        denoiser = saved and Denoiser.resolve(saved["name"], saved["settings"])
        encoding = None
        if state["encoding"] is not None:
            from graphdecant.io.encoding.encoding import Encoding

            encoding = Encoding.from_state(state["encoding"])
        return cls(encoding, Scaling(**state["scaling"]), denoiser, state["denoiser_state"])
