"""SGC (Wu et al. 2019, "Simplifying Graph Convolutional Networks")."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.adjacency import normalised
from graphdecant._utils.settings import require_counts
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import Hops, Inputs, Weights, fan_in, plus
from graphdecant.models.lesson import Lesson


@dataclass(frozen=True, kw_only=True)
class SGC(Architecture):
    """Âᵏ X W + b, with k = `hops`. It has no hidden layer."""

    name = "sgc"
    hops: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "hops")

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        features, classes = lesson.graph.num_features, lesson.num_classes
        return {
            "weight": fan_in(rng, features, features, classes),
            "bias": fan_in(rng, features, classes),
        }

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        hops = Hops(normalised(graph.adjacency), nodes, self.hops, device)
        inputs = Inputs(graph.x, hops.sources, device, self.input_dropout, tuple(hops.steps))
        return Forward(
            lambda noise: inputs.times(weights["weight"], noise, plus(weights["bias"])), inputs.work
        )
