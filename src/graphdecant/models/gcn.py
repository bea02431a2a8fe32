"""The graph convolutional network (Kipf and Welling 2017)."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from graphdecant._utils.settings import require_flags
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import Hops, Inputs, Noise, Weights, glorot, multiply, plus
from graphdecant.models.lesson import Lesson
from graphdecant.models.matrices import degree_scaled, looped, looped_where_lonely


@dataclass(frozen=True, kw_only=True)
class GCN(Architecture):
    """Â · ReLU(Â X W₁ + b₁) · W₂ + b₂, with Â = D^-½ (A + I) D^-½.

    Attributes:
        self_loops: False leaves I out, which helps where neighbours tend to differ in class.
    """

    name = "gcn"
    self_loops: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_flags(self, "self_loops")

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {
            "first": glorot(rng, lesson.graph.num_features, self.hidden),
            "first_bias": np.zeros(self.hidden),
            "second": glorot(rng, self.hidden, lesson.num_classes),
            "second_bias": np.zeros(lesson.num_classes),
        }

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        hops = Hops(degree_scaled(self.links(graph), 0.5), nodes, 2, device)
        inner, outer = hops.steps
        inputs = Inputs(graph.x, hops.sources, device, self.input_dropout, (inner,))

        def run(noise: Noise) -> torch.Tensor:
            narrow = inputs.through(weights, self.dropout, noise)
            return multiply(outer, narrow, plus(weights["second_bias"]))

        return Forward(run, inputs.work)

    def links(self, graph: Graph) -> sp.csr_array:
        """A + I. A node with no neighbours keeps its self-loop in any case, or it sees nothing."""
        return (looped if self.self_loops else looped_where_lonely)(graph.adjacency)
