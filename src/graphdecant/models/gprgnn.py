"""GPRGNN (Chien, Peng, Li and Milenkovic 2021): APPNP with a learned weight for each hop."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.models.appnp import APPNP
from graphdecant.models.layers import Weights
from graphdecant.models.lesson import Lesson


@dataclass(frozen=True, kw_only=True)
class GPRGNN(APPNP):
    """Σₖ γₖ Âᵏ MLP(X). γ starts at APPNP's values, may turn negative and does not decay."""

    name = "gprgnn"

    def initial(self, lesson: Lesson, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return super().initial(lesson, rng) | {"hop_weights": self.pagerank_weights()}

    def hop_weights(self, weights: Weights, device: torch.device) -> torch.Tensor:
        return weights["hop_weights"]

    def decays(self, name: str) -> bool:
        return name != "hop_weights"
