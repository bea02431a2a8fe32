"""Weights for the members' outputs, from validation nodes that may be few."""

import numpy as np
import torch

from graphdecant.data.metrics import RANKING
from graphdecant.data.target import Target

PULL = 4.0
"""Towards equal weights, as a prior with a standard deviation of 0.35. Many nodes outweigh it."""
MIN_WEIGHT = 0.02
MIN_GAIN = 0.003
"""The share of the loss that a more complex blend must save."""
HALVES = 20


def fit_blend(outputs: torch.Tensor, y: torch.Tensor, target: Target) -> torch.Tensor:
    """Weights from 0 for `outputs`, members × nodes × columns, with the least loss.

    One member takes all the weight if the metric prefers it to that blend beyond doubt.
    """
    weights = _least_loss(outputs, y, target)
    scores = [target.score(member, y) for member in outputs]
    best = int(np.argmax(scores))
    if _scores_higher(outputs[best], blended(weights, outputs), y, target):
        return torch.eye(len(outputs))[best] * _least_loss(outputs[best][None], y, target)
    return weights


def blended(weights: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
    return torch.tensordot(weights, outputs, 1)


def is_better(outputs: torch.Tensor, rival: torch.Tensor, y: torch.Tensor, target: Target) -> bool:
    """By the metric: beyond doubt, or with a loss that is lower by a standard error too."""
    if target.score(outputs, y) <= target.score(rival, y):
        return False
    weight, losses = target.sample_weight(y) / len(y), target.losses(rival, y)
    gains = losses - target.losses(outputs, y)
    gain = weight @ gains
    loses_less = gain > max((weight * (gains - gain)).norm(), MIN_GAIN * (weight @ losses))
    return bool(loses_less) or _scores_higher(outputs, rival, y, target)


def _least_loss(outputs: torch.Tensor, y: torch.Tensor, target: Target) -> torch.Tensor:
    from scipy.optimize import minimize

    equal, wanted, weight = 1 / len(outputs), target.columns(y), target.sample_weight(y) / len(y)

    def loss_of(blend: torch.Tensor) -> torch.Tensor:
        if target.metric in (*RANKING, "mae"):
            return target.loss(blend, y)
        # Like a count of decisions, the Brier score minds a confident error no more than a few.
        return weight @ (target.link(blend) - wanted).square().sum(1)

    # Relative to the loss at the start, so that its unit does not change the prior's pull.
    evidence = len(y) / (2 * float(loss_of(outputs.mean(0))) + 0.05)

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        weights = torch.tensor(values, dtype=torch.float32, requires_grad=True)
        loss = evidence * loss_of(blended(weights, outputs))
        loss = (loss + PULL * (weights - equal).square().sum()) / len(y)
        return loss.item(), torch.autograd.grad(loss, weights)[0].double().numpy()

    start, bounds = np.full(len(outputs), equal), [(0, None)] * len(outputs)
    found = minimize(objective, start, jac=True, bounds=bounds, options={"ftol": 1e-6}).x
    if found.max() < MIN_WEIGHT:  # nothing predicts: any weights will do, but not none
        found = start
    return torch.tensor(found * (found >= MIN_WEIGHT * found.max()), dtype=torch.float32)


def _scores_higher(
    outputs: torch.Tensor, rival: torch.Tensor, y: torch.Tensor, target: Target
) -> bool:
    """On each of many stratified halves, whose scores vary about as those of fresh nodes would."""
    labels, nodes = y.numpy(), np.arange(len(y))
    halves = (target.sample(labels, nodes, (len(y) + 1) // 2, seed) for seed in range(HALVES))
    return all(target.score(outputs[h], y[h]) > target.score(rival[h], y[h]) for h in halves)
