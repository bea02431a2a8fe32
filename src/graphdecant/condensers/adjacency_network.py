"""GCond's learned adjacency: A'_ij = σ((g([x_i ; x_j]) + g([x_j ; x_i])) / 2)."""

from collections.abc import Sequence

import numpy as np
import torch

HIDDEN = 128
EPSILON = 1e-5


def initial_weights(features: int, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The weights of g, a 2d → 128 → 128 → 1 perceptron with batch normalisation.

    The last bias starts the graph nearly empty. At 0 every pair would weigh ½, and two hops would
    blur all classes into one until hundreds of epochs had undone that.
    """

    def uniform(rows: int, *shape: int) -> np.ndarray:
        return rng.uniform(-(rows**-0.5), rows**-0.5, shape)

    affine = [np.ones(HIDDEN), np.zeros(HIDDEN)]
    return [
        *[uniform(2 * features, features, 2 * HIDDEN), *affine],
        *[uniform(HIDDEN, HIDDEN, HIDDEN), *affine],
        *[uniform(HIDDEN, HIDDEN), np.array([-np.log(4 * size)])],
    ]


def learned_adjacency(x: torch.Tensor, weights: Sequence[torch.Tensor]) -> torch.Tensor:
    """A' with an empty diagonal.

    The first layer of the pair (i, j) is a_i + b_j. Over all pairs its mean and variance are the
    sums of those of a and b, so it is normalised before the pairs are formed.
    """
    first, gain, shift, second, second_gain, second_shift, last, bias = weights
    size = len(x)
    halves = (x @ first).view(size, 2, HIDDEN)
    halves = halves - halves.mean(0)
    halves = halves * (gain * (halves.square().mean(0).sum(0) + EPSILON).rsqrt())
    hidden = ((halves[:, 0] + shift)[:, None] + halves[:, 1]).relu_().view(-1, HIDDEN) @ second
    hidden = torch.batch_norm(
        hidden, second_gain, second_shift, None, None, True, 0.0, EPSILON, False
    )
    logits = (hidden.relu_() @ last).view(size, size)
    return ((logits + logits.T) / 2 + bias).sigmoid() * (1 - torch.eye(size, device=x.device))


def normalised_dense(adjacency: torch.Tensor) -> torch.Tensor:
    """D^-½ (A + I) D^-½."""
    looped = adjacency + torch.eye(len(adjacency), device=adjacency.device)
    scale = looped.sum(1).rsqrt()
    return looped * scale * scale[:, None]


def propagate_twice(adj_norm: torch.Tensor | None, x: torch.Tensor) -> torch.Tensor:
    """Â'²X', where None stands for a graph with no edges."""
    return x if adj_norm is None else adj_norm @ adj_norm @ x
