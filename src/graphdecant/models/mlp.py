"""A perceptron on the features alone: what a graph must improve on."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import Inputs, Noise, Weights, perceptron, plus
from graphdecant.models.lesson import Lesson


@dataclass(frozen=True, kw_only=True)
class MLP(Architecture):
    """ReLU(X W₁ + b₁) · W₂ + b₂."""

    name = "mlp"

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return perceptron(rng, lesson.graph.num_features, self.hidden, lesson.num_classes)

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        inputs = Inputs(graph.x, nodes, device, self.input_dropout)

        def run(noise: Noise) -> torch.Tensor:
            return inputs.through(weights, self.dropout, noise, plus(weights["second_bias"]))

        return Forward(run, inputs.work)
