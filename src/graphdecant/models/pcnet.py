"""PCNet (Li, Pan and Kang 2024, "PC-Conv"): a filter in the Poisson-Charlier basis."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from numpy.polynomial import Polynomial

from graphdecant._ops.adjacency import normalised
from graphdecant._utils.settings import require_counts, require_numbers
from graphdecant.data.graph import Graph
from graphdecant.models.appnp import APPNPNetwork
from graphdecant.models.base import Architecture
from graphdecant.models.layers import parameter


class PCNetNetwork(APPNPNetwork):
    no_decay = ("filter",)

    def init_parameters(self, rng: np.random.Generator) -> None:
        super().init_parameters(rng)
        self.basis = self.config.basis()
        self.filter = parameter(np.full(len(self.basis), 0.5))

    def activation(self, rows: torch.Tensor) -> torch.Tensor:
        return rows

    def matrix(self, graph: Graph) -> sp.csr_array:
        return normalised(graph.adjacency, self.config.degree_power, self.config.degree_power)

    def coefficients(self) -> torch.Tensor:
        return self.filter @ self.filter.new_tensor(self.basis)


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
    network = PCNetNetwork
    order: int = 6
    terms: int = 10
    heat: float = 0.0
    shift: float = 1.3
    degree_power: float = 0.45

    def __post_init__(self) -> None:
        super().__post_init__()
        require_counts(self, "order", "terms")
        require_numbers(self, "heat", "shift", "degree_power")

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
