"""What `condense` returns."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
import torch

from graphdecant._blockwise.workspace import Memory, Scratch, open_workspace
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.data.holdout import Holdout
from graphdecant.data.labels import class_numbers
from graphdecant.io.atomic import check_outputs
from graphdecant.io.decant import write_state
from graphdecant.pipeline.preparation import Preparation
from graphdecant.preprocessing.task import require_graph

GraphOrData = TypeVar("GraphOrData")


@dataclass(frozen=True, eq=False)
class Result:
    """A condensed graph, with all that is needed to train on it and to serve new graphs.

    Attributes:
        graph: the condensed graph. Its labels are those of the original.
        holdout: the rule that cut validation nodes, if the original had none.
        info: JSON on the run: "method", "denoiser", "inductive", "metric", "seed", "source",
            any "split_by_time", what the denoiser found ("denoising") and "notes" to be read.
    """

    graph: Graph
    preparation: Preparation = field(repr=False)
    holdout: Holdout | None = field(repr=False)
    info: dict[str, Any]

    def __post_init__(self) -> None:
        graph = self.preparation.mark_condensed(self.graph)
        if graph.y_soft is None and graph.task == "multilabel":
            graph = graph.derive(y_soft=np.nan_to_num(graph.y))
        elif (
            graph.y_soft is None and graph.task == "classification"
        ):  # so that one training loop serves every condenser
            one_hot = graph.y[:, None] == class_numbers(graph.y)
            graph = graph.derive(y_soft=one_hot.astype(np.float32))
        object.__setattr__(self, "graph", graph)

    @property
    def task(self) -> str:
        return self.graph.task

    @property
    def classes(self) -> np.ndarray:
        return self.graph.classes()

    def transform(
        self,
        graph: GraphOrData,
        *,
        weighted: bool = True,
        recalibrate: bool = False,
        allow_shift: bool = False,
        device: str | torch.device = "cpu",
        memory: Memory = None,
        scratch: Scratch = None,
        client: Any = None,
    ) -> GraphOrData:
        """The same nodes in the same order, scaled and denoised. Nothing is refitted.

        Only features and edges are read; labels, masks and ids pass through. PyG data comes back
        as such, with each edge attribute in step, so this method also serves as a PyG transform.
        What this result has already done to the graph is not done again.

        Args:
            weighted: False sets every edge's weight to 1.
            recalibrate: estimate the share of random edges again on this graph, without labels.
            allow_shift: go on even if the features are grossly unlike the fitted ones.
            memory, scratch, client: as for `condense`. Arrays beyond the budget come back mapped
                from files, whose space is freed with the returned graph.
        """

        def apply(given: Graph) -> Graph:
            require_graph(given)
            with open_workspace(given, memory, scratch, client, device):
                return self.preparation.apply(
                    given,
                    weighted=weighted,
                    recalibrate=recalibrate,
                    allow_shift=allow_shift,
                    device=device,
                )

        pyg = sys.modules.get("torch_geometric.data")
        if pyg is None or not isinstance(graph, pyg.Data | pyg.HeteroData):
            return cast(GraphOrData, apply(cast(Graph, graph)))
        from graphdecant.data.pyg.update import inputs, updated

        given = inputs(graph, self.preparation.schema, self.preparation.encoding)
        return updated(graph, given, apply(given))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.decant` file, atomically, but not over a file that the graph was read from."""
        check_outputs([path], self.preparation.sources)
        state = {
            "graph": self.graph.state(),
            "preparation": self.preparation.state(),
            "holdout": self.holdout and vars(self.holdout),
            # Ids can be personal, and a result is made to be passed on.
            "info": {key: value for key, value in self.info.items() if key != "mended_ids"},
        }
        write_state(path, "result", state)

    @classmethod
    def from_state(cls, state: State) -> Result:
        return cls(
            Graph.from_state(state["graph"]),
            Preparation.from_state(state["preparation"]),
            state["holdout"] and Holdout(**state["holdout"]),
            state["info"],
        )
