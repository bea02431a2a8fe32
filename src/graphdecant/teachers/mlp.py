"""A perceptron that sees a node's own features, its neighbours' and its degree apart."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import nn

from graphdecant._ops.adam import Adam
from graphdecant._ops.hops import two_means
from graphdecant._ops.sparse import select_rows
from graphdecant._ops.tensors import tensor
from graphdecant.data.target import Target
from graphdecant.teachers.layers import linear

HIDDEN = 64
RANK = 16
"""Wider features are projected to this many columns, or to one a class, by one map for all hops."""
BATCH = 256
LEARNING_RATE = 0.015
WEIGHT_DECAY = 3e-4
FREE_RANK, FREE_DECAY = 128, 2e-5
MAX_STEPS = 1000
CHECK_EVERY = 40
"""Steps between two looks at validation, and about how many the weights are averaged over."""
PATIENCE = 4


class HopFeatures(NamedTuple):
    """What the perceptron reads of some nodes.

    Attributes:
        hops: nodes × hops × features, such as X, MX and M²X, where M averages over neighbours.
        log_degree: nodes × relations.
    """

    hops: torch.Tensor
    log_degree: torch.Tensor

    def take(self, rows: torch.Tensor | np.ndarray | slice) -> HopFeatures:
        return HopFeatures(self.hops[rows], self.log_degree[rows])


def hop_features(adjacency: sp.csr_array, x: torch.Tensor, nodes: np.ndarray) -> HopFeatures:
    hops = [select_rows(x, nodes), *two_means(adjacency, x, nodes)]
    degree = (adjacency.indptr[nodes + 1] - adjacency.indptr[nodes]).astype(np.float32)
    return HopFeatures(torch.stack(hops, 1), tensor(degree[:, None], x.device).log1p())  # type: ignore[arg-type]


class HopMLP(nn.Module):
    """Two hidden layers and a linear skip. `directions` are columns to start the projection at."""

    centre: torch.Tensor
    spread: torch.Tensor
    typical_degree: torch.Tensor

    def __init__(
        self,
        data: HopFeatures,
        directions: torch.Tensor,
        classes: int,
        generator: torch.Generator,
        rank: int = RANK,
    ) -> None:
        super().__init__()
        hops, width = data.hops.shape[1:]
        rank = min(width, max(rank, classes))
        self.register_buffer("centre", data.hops.mean(0))
        spread = (data.hops - self.centre).square_().mean((0, 2)).sqrt_()[:, None]
        self.register_buffer("spread", spread.where(spread > 1e-6, 1.0))
        self.register_buffer("typical_degree", data.log_degree.mean(0))
        self.projection: nn.Module = nn.Identity()
        if rank < width:
            # A full-sized random start would stay in the weights, and pass for signal.
            self.projection = linear(width, rank, generator, bias=False)
            start = self.projection.weight.data.mul_(0.05)
            start[: directions.shape[1]] = directions.T[:rank]
        inputs = hops * rank + data.log_degree.shape[1]
        self.first = linear(inputs, HIDDEN, generator)
        self.second = linear(HIDDEN, HIDDEN, generator)
        self.head = linear(HIDDEN, classes, generator)
        self.skip = linear(inputs, classes, generator)

    def forward(self, data: HopFeatures) -> torch.Tensor:
        hops = self.projection((data.hops - self.centre) / self.spread).flatten(1)
        inputs = torch.cat([hops, data.log_degree - self.typical_degree], 1)
        hidden = nn.functional.silu(self.second(nn.functional.silu(self.first(inputs))))
        return self.head(hidden) + self.skip(inputs)


@torch.enable_grad()
def fit_mlp(
    training: tuple[HopFeatures, torch.Tensor],
    validation: tuple[HopFeatures, torch.Tensor],
    directions: torch.Tensor,
    target: Target,
    seed: int,
    are_predicted: bool = False,
) -> HopMLP:
    """The running average of the weights, at the step of the least validation loss.

    Labels that `are_predicted` have no noise to overfit, so the perceptron gets more freedom.
    """
    rank, decay = (FREE_RANK, FREE_DECAY) if are_predicted else (RANK, WEIGHT_DECAY)
    (data, y), generator = training, torch.Generator().manual_seed(seed)
    network = HopMLP(data, directions, target.num_outputs, generator, rank).to(y.device)
    average = copy.deepcopy(network).requires_grad_(False)
    averaged, current = list(average.parameters()), [p.data for p in network.parameters()]
    optimiser = Adam(network.parameters(), LEARNING_RATE, weight_decay=decay)
    weights = target.sample_weight(y)
    batches = torch.multinomial(weights.cpu(), MAX_STEPS * BATCH, True, generator=generator)
    best, least, waited = average, np.inf, 0
    for step, rows in enumerate(batches.to(y.device).view(MAX_STEPS, BATCH), 1):
        optimiser.zero_grad()
        target.losses(network(data.take(rows)), y[rows]).mean().backward()
        optimiser.step()
        for mean, weight in zip(averaged, current, strict=True):
            mean.lerp_(weight, max(1 / CHECK_EVERY, 4 / (step + 3)))
        if step % CHECK_EVERY:
            continue
        loss = float(target.loss(average(validation[0]), validation[1]))
        if loss < least:
            best, least, waited = copy.deepcopy(average), loss, 0
        elif (waited := waited + 1) == PATIENCE:
            break
    return best
