"""A random sample of the training nodes: the baseline that any condenser must beat."""

from dataclasses import dataclass

import numpy as np

from graphdecant._ops.adjacency import induced_subgraph
from graphdecant._ops.tensors import dense
from graphdecant._utils.types import State
from graphdecant.condensers.base import Condenser, condensed_graph
from graphdecant.data.graph import Graph
from graphdecant.preprocessing.task import Task


@dataclass(frozen=True)
class RandomSample(Condenser):
    """Real nodes, drawn class by class, with the edges among them."""

    name = "random"
    needs_classes = False

    def step(self, state: State, task: Task) -> State:
        return state | {"nodes": sample_nodes(task, state["labels"])}

    def snapshot(self, state: State, task: Task) -> Graph:
        graph, nodes = task.graph, state["nodes"]
        return condensed_graph(
            dense(graph.x[nodes]), graph.y[nodes], induced_subgraph(graph.adjacency, nodes)
        )


def sample_nodes(task: Task, labels: np.ndarray) -> np.ndarray:
    """A training node for each of the sorted `labels`, repeated only once its class runs out."""
    rng = np.random.default_rng(task.seed)
    taught = task.groups
    return np.concatenate(
        [
            np.resize(rng.permutation(np.flatnonzero(taught == label)), count)
            for label, count in enumerate(np.bincount(labels))
        ]
    )
