"""What a denoiser does."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._ops.adjacency import entry_slice, map_values
from graphdecant._ops.tensors import CPU
from graphdecant._utils.errors import InputError
from graphdecant._utils.registry import Registered
from graphdecant._utils.types import State
from graphdecant.data.graph import Graph
from graphdecant.denoisers.growing import GrowingEdges
from graphdecant.preprocessing.task import Task


class Denoiser(Registered, ABC):
    """Learns a serialisable state from a task, and cleans any graph with that state alone.

    `task` always holds the original, noisy graph. Features are already scaled. A state may have a
    "summary": a dict of JSON values that `Result.info` shows to the user.
    """

    option = "denoiser"
    package = "graphdecant.denoisers"
    built_in = ("posterior", "robgc", "jaccard", "svd", "knn")
    registry: ClassVar[dict[str, Any]] = {}
    reads_relations: ClassVar[bool] = False
    """Whether it keeps kinds, types and direction. If not, it is given the merged graph."""

    def update_every(self) -> int | None:
        """Condenser steps between two updates; None if the warm-up is all there is."""
        return None

    @abstractmethod
    def warm_up(self, task: Task) -> State:
        """The state before there is a condensed graph."""

    def update(self, state: State, task: Task, snapshot: Graph) -> State:
        """A new state, in the light of the condensed graph so far."""
        return state

    @abstractmethod
    def apply(self, state: State, graph: Graph, device: torch.device) -> Graph:
        """`graph` with cleaned edges. It reads features and edges, and nothing else."""

    def growing(self, state: State, graph: Graph) -> tuple[Graph, GrowingEdges | None]:
        """`apply` on the CPU, and what keeps its result up to date without applying it again."""
        return self.apply(state, graph, CPU), None

    def has_faint_edges(self, state: State) -> bool:
        """Whether layers that take no weights need `apply_unweighted`, which lists fewer edges."""
        return False

    def apply_unweighted(self, state: State, graph: Graph, device: torch.device) -> Graph:
        """Like `apply`, for layers that take no weights."""
        return unweighted(self.apply(state, graph, device))

    def clean_task(self, state: State, task: Task) -> Task:
        """The task that the condenser works on. Only here may labels be mended as well."""
        return task.map_graphs(lambda graph: self.apply(state, graph, task.device))

    def recalibrated(self, state: State, graph: Graph, device: torch.device) -> State:
        """The state with its noise share estimated again on `graph`, without labels."""
        raise InputError(f"recalibrate needs a noise share, and {self.describe()['name']} has none")


def unweighted(graph: Graph) -> Graph:
    """The same edges, each with weight 1."""
    if not graph.is_relational:
        return graph.derive(adjacency=ones_like(graph.adjacency))
    return graph.with_edge_sets(one.map(ones_like) for one in graph.edge_sets)


def ones_like(matrix: sp.csr_array) -> sp.csr_array:
    return map_values(matrix, lambda block: np.ones_like(matrix.data[entry_slice(matrix, block)]))
