"""GPRGNN (Chien, Peng, Li and Milenkovic 2021): APPNP with a learned weight for each hop."""

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant.models.appnp import APPNP, APPNPNetwork


class GPRGNNNetwork(APPNPNetwork):
    no_decay = ("hop_weights",)

    def init_parameters(self, rng: np.random.Generator) -> None:
        super().init_parameters(rng)
        self.hop_weights = torch.nn.Parameter(super().coefficients())

    def coefficients(self) -> torch.Tensor:
        return self.hop_weights


@dataclass(frozen=True, kw_only=True)
class GPRGNN(APPNP):
    """Σₖ γₖ Âᵏ MLP(X). γ starts at APPNP's values, may turn negative and does not decay."""

    name = "gprgnn"
    network = GPRGNNNetwork
