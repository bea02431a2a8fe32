"""The training loop that every model shares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from graphdecant._ops.adam import Adam
from graphdecant._ops.tensors import tensor
from graphdecant._utils.errors import InputError
from graphdecant.data.metrics import METRICS
from graphdecant.models.base import Architecture
from graphdecant.models.layers import Weights
from graphdecant.models.lesson import Lesson
from graphdecant.progress import track

MIN_CHECKS = 16
SMALL_WORK = 100_000
"""A pass over this many entries costs no more than an epoch's fixed overhead."""


@dataclass(frozen=True)
class Fitted:
    """The chosen epoch's weights, with its logits and score on the judged nodes, if any."""

    weights: Weights
    epoch: int
    logits: torch.Tensor | None = None
    score: float | None = None


def fit(architecture: Architecture, lesson: Lesson) -> Fitted:
    """Train with Adam, and keep the epoch of the best validation score, then of the least loss."""
    rng = np.random.default_rng(lesson.seed)
    starts = architecture.initial(lesson, rng)
    movable = [name for name, start in starts.items() if start.dtype.kind == "f"]
    optimisers = {name: Adam.of([starts[name]], lesson.device) for name in movable}
    weights = {
        name: optimisers[name].tracked()[0] if name in movable else tensor(start, lesson.device)
        for name, start in starts.items()
    }
    objective = architecture.objective(weights, lesson)
    checks: set[int] = set()
    if lesson.validation is not None:
        judge = architecture.bind(weights, lesson.validation, lesson.judged, lesson.device)
        truth = lesson.validation.y[lesson.judged].astype(np.int64)
        # An epoch on a condensed graph costs next to nothing, so it pays for the fewest checks.
        share = 0 if lesson.condensed else max(objective.work, SMALL_WORK) / (judge.work + 1)
        checks = check_epochs(architecture.epochs, share)
    best, best_rank = None, (-np.inf, 0.0)
    for epoch in track(range(1, architecture.epochs + 1), f"Training {architecture.name}"):
        with torch.enable_grad():
            loss = objective.run(rng)
        if not loss.isfinite():
            raise InputError(f"the loss is not finite at epoch {epoch}: lower learning_rate")
        gradients = torch.autograd.grad(
            loss, [weights[name] for name in movable], allow_unused=True
        )
        for name, slope in zip(movable, gradients, strict=True):
            if slope is not None:
                decay = architecture.weight_decay * architecture.decays(name)
                optimisers[name].step([slope], architecture.learning_rate, decay)
        if epoch not in checks:
            continue
        with torch.no_grad():
            logits = judge.run(None)
        score = METRICS[lesson.metric](truth, logits.cpu().numpy())
        misfit = torch.nn.functional.cross_entropy(logits, tensor(truth, lesson.device))
        if (rank := (score, -misfit.item())) > best_rank:
            best, best_rank = Fitted(_frozen(weights), epoch, logits, score), rank
        elif best is not None and epoch - best.epoch >= architecture.patience:
            break
    return best or Fitted(_frozen(weights), architecture.epochs)


def check_epochs(epochs: int, affordable_share: float) -> set[int]:
    """The epochs to validate at, so that validating costs about as much as training at most.

    They crowd at the start, where the weights move fastest.
    """
    count = int(np.clip(2 * affordable_share * epochs, MIN_CHECKS, 2 * epochs))
    return set(np.ceil(epochs * (np.arange(1, count + 1) / count) ** 2).astype(int).tolist())


def _frozen(weights: Weights) -> Weights:
    return {name: weight.detach().clone() for name, weight in weights.items()}
