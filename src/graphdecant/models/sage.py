"""GraphSAGE (Hamilton, Ying and Leskovec 2017) with the mean of all neighbours."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant.graph import Graph
from graphdecant.kernels.adjacency import with_values
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import (
    Hops,
    Inputs,
    Noise,
    Weights,
    dropout,
    fan_in,
    perceptron,
)
from graphdecant.models.lesson import Lesson


@dataclass(frozen=True, kw_only=True)
class GraphSAGE(Architecture):
    """Two layers of M H W + b + H W_own, where M averages over a node's neighbours.

    Edge weights are not read. A node is its own neighbour only if the graph lists self-loops.
    """

    name = "sage"
    weighted = False

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        features, hidden, classes = lesson.graph.num_features, self.hidden, lesson.num_classes
        return perceptron(rng, features, hidden, classes) | {
            "first_own": fan_in(rng, features, features, hidden),
            "second_own": fan_in(rng, hidden, hidden, classes),
        }

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        links = graph.adjacency
        if graph.self_loops:
            links = links + sp.eye_array(graph.num_nodes, dtype=np.float32, format="csr")
        degrees = np.diff(links.indptr)
        mean = with_values(links, 1 / np.repeat(degrees, degrees).astype(np.float32))
        hops = Hops(mean, nodes, 2, device)
        inner, outer = hops.steps
        around = Inputs(graph.x, hops.sources, device, self.input_dropout, (inner,))
        own = Inputs(graph.x, hops.levels[1], device, self.input_dropout)
        rows = hops.places(2, among=1)

        def run(noise: Noise) -> torch.Tensor:
            hidden = around.times(weights["first"], noise) + own.times(weights["first_own"], noise)
            hidden = dropout(hidden.add_(weights["first_bias"]).relu_(), self.dropout, noise)
            logits = outer @ (hidden @ weights["second"]) + weights["second_bias"]
            return logits + hidden.index_select(0, rows) @ weights["second_own"]

        return Forward(run, around.work + own.work)
