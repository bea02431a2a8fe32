"""Many multinomial logistic regressions on one design matrix, solved as one batch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import torch

TOLERANCE = 3e-4
"""A fit stops once two steps in a row lower each loss by less than this share of it."""


class Design(Protocol):
    """A rows × features matrix that is known only by its products."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def T(self) -> Design: ...

    def __matmul__(self, other: torch.Tensor) -> torch.Tensor: ...


@dataclass(frozen=True)
class Linear:
    """A batch of linear classifiers: features × batch × classes, and batch × classes."""

    weight: torch.Tensor
    bias: torch.Tensor

    def logits(self, design: Design) -> torch.Tensor:
        """rows × batch × classes."""
        return (design @ self.weight.flatten(1)).view(-1, *self.bias.shape).add_(self.bias)

    def __getitem__(self, members: slice | list[int]) -> Linear:
        return Linear(self.weight[:, members].contiguous(), self.bias[members])


def fit_logistic(
    design: Design,
    labels: torch.Tensor,
    num_classes: int,
    row_weights: torch.Tensor,
    penalties: torch.Tensor,
    *,
    start: Linear | None = None,
    steps: int = 50,
) -> Linear:
    """For each b, minimise Σ_i row_weights[b, i] · CE_i + penalties[b] · ‖W‖² / 2.

    Conjugate gradients with a Newton step length, at two products with the design a step. Rows
    run along the last axis inside, where a softmax over a few classes vectorises.
    """
    batch, (rows, width) = len(penalties), design.shape
    row_weights = row_weights.expand(batch, rows)[:, None]
    index = labels.expand(batch, 1, rows)
    # Centring, folded into the bias, removes the one direction that slows the descent most.
    mean = (design.T @ row_weights.new_full((rows, 1), 1 / rows))[:, 0]
    reach = (design @ mean[:, None]).std(correction=0) / mean.norm().clamp_min(1e-12)
    reach = reach.clamp(0.05, 1)

    def forward(parameters: torch.Tensor) -> torch.Tensor:
        weight = parameters[..., :width].flatten(0, 1)
        logits = weight @ design.T if isinstance(design, torch.Tensor) else (design @ weight.T).T
        logits = logits.contiguous().view(batch, num_classes, rows)
        return logits.add_(reach * parameters[..., width:] - (weight @ mean).view(batch, -1, 1))

    def backward(residual: torch.Tensor) -> torch.Tensor:
        total = residual.sum(2, keepdim=True)
        weight = (design.T @ residual.flatten(0, 1).T).T.reshape(batch, num_classes, width)
        return torch.cat([weight - total * mean, reach * total], 2)

    def inner(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        return (first * second).sum((1, 2), keepdim=True)

    def loss_of(parameters: torch.Tensor, log_probabilities: torch.Tensor) -> torch.Tensor:
        fit = inner(row_weights, log_probabilities.gather(1, index))
        return inner(decay * parameters, parameters) / 2 - fit

    decay = penalties.view(batch, 1, 1).repeat(1, 1, width + 1)
    decay[..., width] = 1e-2 * reach**2  # only so that a class absent from a fold stays finite
    parameters = decay.new_zeros(batch, num_classes, width + 1)
    if start is not None:
        parameters[..., :width] = start.weight.permute(1, 2, 0)
        parameters[..., width] = (start.bias + parameters[..., :width] @ mean) / reach
    log_probabilities = forward(parameters).log_softmax(1)
    loss = loss_of(parameters, log_probabilities)
    direction = previous = torch.zeros_like(parameters)
    calm = 0
    for _ in range(steps):
        weighted = log_probabilities.exp().mul_(row_weights)
        gradient = backward(weighted.scatter_add(1, index, -row_weights))
        gradient.addcmul_(decay, parameters)
        memory = inner(gradient, gradient - previous) / inner(previous, previous)
        direction = memory.nan_to_num(0, 0, 0).clamp_min(0) * direction - gradient
        change = forward(direction)
        moved = weighted.mul_(change)
        drift = moved.sum(1, keepdim=True)
        curvature = inner(moved, change) - inner(drift, drift / row_weights.clamp_min(1e-12))
        curvature = curvature.clamp_min(0) + inner(decay * direction, direction)
        length = -inner(gradient, direction) / curvature.clamp_min(1e-30)
        for _ in range(12):
            trial = parameters.addcmul(length, direction)
            trial_probabilities = log_probabilities.addcmul(length, change).log_softmax(1)
            trial_loss = loss_of(trial, trial_probabilities)
            overshot = ~(trial_loss <= loss * 1.00001 + 1e-6)
            if not overshot.any():
                break
            length = torch.where(overshot, length / 4, length)
        calm = calm + 1 if (loss - trial_loss <= TOLERANCE * loss).all() else 0
        parameters, log_probabilities, loss, previous = (
            trial,
            trial_probabilities,
            trial_loss,
            gradient,
        )
        if calm == 2:
            break
    weight = parameters[..., :width]
    return Linear(
        weight.permute(2, 0, 1).contiguous(), reach * parameters[..., width] - weight @ mean
    )
