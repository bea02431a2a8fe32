"""Which kinds of edge stay within a class, as the edges among labelled nodes show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.logistic import fit_logistic
from graphdecant.denoisers.posterior.signals import AGREEMENT_FLOOR

MIN_EXAMPLES = 40
"""Of either kind of edge. With fewer, the class probabilities alone do better."""
MIN_LABELLED_SHARE = 0.1
"""A smaller part of the edges may be unlike the rest: attacks, for one, aim at training nodes."""
MAX_EXAMPLES = 8000
"""Over a hundred for each coefficient."""
PRODUCT_SCALE = 0.15
"""Products enter this small, so that the penalty holds them back until examples are many."""


@dataclass(frozen=True)
class SameClassModel:
    """A logistic regression on the standardised signals z: bias + z · (linear + quadratic z).

    It finds what the mixture cannot: edges that are unlike random pairs and still mislead, such
    as those between look-alikes with nothing else in common.
    """

    mean: np.ndarray
    scale: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray
    bias: float

    @classmethod
    def fit(cls, signals: torch.Tensor, ends: np.ndarray) -> SameClassModel | None:
        """`ends` has both labels of each edge, or -1. None if too few edges have both."""
        known = np.flatnonzero(ends.min(0) >= 0)
        if len(known) < MIN_LABELLED_SHARE * ends.shape[1]:
            return None
        known = known[:: len(known) // MAX_EXAMPLES + 1]
        same = torch.from_numpy(ends[0, known] == ends[1, known]).long()
        if torch.bincount(same, minlength=2).min() < MIN_EXAMPLES:
            return None
        inputs = _inputs(signals.cpu()[:, known])
        mean, scale = inputs.mean(1, keepdim=True), inputs.std(1, keepdim=True) + 1e-3
        z = _standardised(inputs, mean, scale)
        first, second = torch.triu_indices(len(z), len(z))
        design = torch.cat([z, PRODUCT_SCALE * z[first] * z[second]]).T
        model = fit_logistic(design, same, 2, torch.ones(1, len(same)), torch.tensor([4.0]))
        weights = model.weight[:, 0].diff()[:, 0]
        quadratic = torch.zeros(len(z), len(z))
        quadratic[first, second] = PRODUCT_SCALE * weights[len(z) :]
        linear, bias = weights[: len(z), None], float(model.bias[0].diff())
        return cls(mean.numpy(), scale.numpy(), linear.numpy(), quadratic.numpy(), bias)

    def log_agreement(self, signals: torch.Tensor) -> torch.Tensor:
        """A better estimate of the last signal."""
        parts = self.mean, self.scale, self.linear, self.quadratic
        mean, scale, linear, quadratic = map(signals.new_tensor, parts)
        z = _standardised(_inputs(signals), mean, scale)
        logits = torch.addmm(linear, quadratic, z).mul_(z).sum(0).add_(self.bias)
        return logits.sigmoid_().add_(AGREEMENT_FLOOR).log_()


def _inputs(signals: torch.Tensor) -> torch.Tensor:
    """With the agreement as a logit too, which tells sure edges from very sure ones."""
    return torch.cat([signals, (signals[-1:].exp() - AGREEMENT_FLOOR).logit(1e-4)])


def _standardised(inputs: torch.Tensor, mean: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return (inputs - mean).div_(scale).clamp_(-4, 4)  # products must not run away on new graphs
