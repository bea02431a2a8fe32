"""PCNet (Li, Pan and Kang 2024, "PC-Conv"): a filter in the Poisson-Charlier basis."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.polynomial import Polynomial

from graphdecant._ops.tensors import tensor
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.models.base import Architecture, Forward
from graphdecant.models.layers import Hops, Inputs, Noise, Weights, dropout, perceptron
from graphdecant.models.lesson import Lesson
from graphdecant.models.matrices import degree_scaled, looped


@dataclass(frozen=True, kw_only=True)
class PCNet(Architecture):
    """θ₀ Z + Σₖ θₖ Σⱼ Cⱼ(k, t) (−L)ʲ Z / j!, where Z is two linear layers on X.

    Attributes:
        order: the largest k.
        terms: the number of j, from 0.
        heat: t.
        shift: b in L = bI − D^-q (A + I) D^-q.
        degree_power: q.
    """

    name = "pcnet"
    order: int = 6
    terms: int = 10
    heat: float = 0.0
    shift: float = 1.3
    degree_power: float = 0.45

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "order", "terms")
        require_numbers(self, "heat", "shift", "degree_power")

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        layers = perceptron(rng, lesson.graph.num_features, self.hidden, lesson.num_classes)
        return layers | {"filter": np.full(self.order + 1, 0.5)}

    def decays(self, name: str) -> bool:
        return name != "filter"

    def basis(self) -> np.ndarray:
        """Row k has θₖ's filter as a polynomial in bI − L, so all share one series of products."""
        rows = np.zeros((self.order + 1, self.terms))
        rows[0, 0] = 1
        for k in range(1, self.order + 1):
            c = [1.0, k - self.heat]
            for j in range(2, self.terms):
                c.append((k - j - self.heat + 1) * c[-1] - (j - 1) * self.heat * c[-2])
            series = Polynomial([c[j] / math.factorial(j) for j in range(self.terms)])
            powers = series(Polynomial([-self.shift, 1])).coef
            rows[k, : len(powers)] = powers
        return rows[:, : np.flatnonzero(rows.any(0))[-1] + 1].astype(np.float32)

    def bind(
        self, weights: Weights, graph: Graph, nodes: np.ndarray, device: torch.device
    ) -> Forward:
        basis = tensor(self.basis(), device)
        matrix = degree_scaled(looped(graph.adjacency), self.degree_power)
        hops = Hops(matrix, nodes, basis.shape[1] - 1, device)
        inputs = Inputs(graph.x, hops.sources, device, self.input_dropout)

        def run(noise: Noise) -> torch.Tensor:
            hidden = inputs.times(weights["first"], noise) + weights["first_bias"]
            hidden, shares = dropout(hidden, self.dropout, noise), weights["filter"] @ basis
            second, bias = weights["second"], weights["second_bias"]
            if len(bias) <= len(second):
                return hops.polynomial(shares, hidden @ second + bias)
            # The filter is linear, so with many classes it goes over the narrower side.
            with_ones = torch.nn.functional.pad(hidden, (0, 1), value=1.0)
            return hops.polynomial(shares, with_ones) @ torch.vstack([second, bias])

        return Forward(run, inputs.work + hops.work)
