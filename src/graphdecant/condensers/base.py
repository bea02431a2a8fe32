"""What a condenser does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from graphdecant._utils.errors import InputError
from graphdecant._utils.registry import Registered
from graphdecant._utils.types import State
from graphdecant.data.checks import to_array
from graphdecant.data.graph import Graph
from graphdecant.data.labels import task_of
from graphdecant.data.relations import EdgeSet
from graphdecant.data.target import QUANTILE_BINS
from graphdecant.preprocessing.task import Task

NODES_PER_CLASS = 10


class Condenser(Registered, ABC):
    """Starts a serialisable state, steps it on the current graph, and gives snapshots.

    `task` always holds the graph as it was last denoised. Keep what you derive from it in
    `task.cached`, not in the state, and each alternation takes effect by itself.
    """

    option = "method"
    package = "graphdecant.condensers"
    built_in = ("partition", "gcond", "gcdm", "gcem", "random")
    registry: ClassVar[dict[str, Any]] = {}
    budget: ClassVar[str] = "proportional"
    """How the condensed nodes are shared among the classes, unless the user says."""
    needs_classes: ClassVar[bool] = True
    """If not, for numbers and tags the `labels` are all 0, and the state holds the nodes' "y"."""

    @property
    def reads_relations(self) -> bool:
        """If not, the method is given the graph as one undirected relation among one kind."""
        return False

    def check(self, graph: Graph) -> None:
        if self.needs_classes:
            graph.require_classes(f"method {self.describe()['name']!r}")

    def choose_size(self, task: Task, most: int, labels_for: Callable[[int], np.ndarray]) -> int:
        """The size where the user gave none. `labels_for` gives the nodes' classes at any size."""
        kinds = task.num_classes if task.target.task == "classification" else QUANTILE_BINS
        return min(NODES_PER_CLASS * kinds, most)

    def steps(self, task: Task) -> int:
        """How many steps a run takes."""
        return 1

    def start(self, task: Task, labels: np.ndarray) -> State:
        """The state before the first step. `labels` has each condensed node's class, sorted."""
        return {"labels": labels}

    @abstractmethod
    def step(self, state: State, task: Task) -> State:
        """The state one step on. It may reuse the arrays of `state`."""

    def snapshot(self, state: State, task: Task) -> Graph:
        """The condensed graph of the state's "x", and its "adjacency" and "y_soft" if any.

        With "y_soft" may go "soft_labels": the class "rates" and the "temperature" under which a
        network that learns it is calibrated. A method that reads relations gives each node's
        "kinds" and the states of its "edge_sets".
        """
        graph = condensed_graph(
            state["x"], state.get("y", state["labels"]), state.get("adjacency"), state.get("y_soft")
        )
        if "edge_sets" not in state:
            return graph
        graph = graph.with_kinds(state["kinds"], task.graph.kind_names, task.graph.kind_columns)
        sets = state["edge_sets"]
        return graph.with_edge_sets(EdgeSet.from_state(sets[str(k)]) for k in range(len(sets)))


def condensed_graph(x: Any, labels: Any, adjacency: Any = None, y_soft: Any = None) -> Graph:
    """A graph in which every node trains and has a self-loop. `adjacency` is dense or sparse."""
    edges = None if adjacency is None else sp.coo_array(adjacency)
    y = to_array(labels, "y")
    try:
        return Graph(edges, x, y, y_soft=y_soft, task=task_of(y)).derive(self_loops=True)
    except InputError as error:
        raise InputError(f"the condenser gave an unusable graph: {error}") from error
