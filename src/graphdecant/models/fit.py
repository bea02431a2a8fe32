"""The training loop that every model shares."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch.optim.adam import adam

from graphdecant.errors import InputError
from graphdecant.kernels.tensors import tensor
from graphdecant.metrics import METRICS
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
    weights = {
        name: _parameter(start, lesson.device)
        for name, start in architecture.initial(lesson, rng).items()
    }
    objective = architecture.objective(weights, lesson)
    optimiser = _Adam(architecture, weights)
    checks: set[int] = set()
    if lesson.validation is not None:
        judge = architecture.bind(weights, lesson.validation, lesson.judged, lesson.device)
        truth = lesson.validation.y[lesson.judged].astype(np.int64)
        checks = check_epochs(
            architecture.epochs, max(objective.work, SMALL_WORK) / (judge.work + 1)
        )
    best, best_rank = None, (-np.inf, 0.0)
    for epoch in track(range(1, architecture.epochs + 1), f"Training {architecture.name}"):
        with torch.enable_grad():
            loss = objective.run(rng)
        if not loss.isfinite():
            raise InputError(f"the loss is not finite at epoch {epoch}: lower learning_rate")
        optimiser.step(loss)
        if epoch not in checks:
            continue
        with torch.no_grad():
            logits = judge.run(None)
        score = METRICS[lesson.metric](truth, logits.argmax(1).cpu().numpy())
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


def _parameter(start: np.ndarray, device: torch.device) -> torch.Tensor:
    if start.dtype.kind != "f":
        return tensor(start, device)
    return tensor(np.array(start, np.float32, order="C"), device).requires_grad_()


def _frozen(weights: Weights) -> Weights:
    return {name: weight.detach().clone() for name, weight in weights.items()}


class _Adam:
    """torch's functional Adam. Its class would import the compiler, which takes seconds."""

    def __init__(self, architecture: Architecture, weights: Weights) -> None:
        self.architecture = architecture
        self.weights = {name: weight for name, weight in weights.items() if weight.requires_grad}
        self.moments = {
            name: (torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(()))
            for name, weight in self.weights.items()
        }

    def step(self, loss: torch.Tensor) -> None:
        gradients = torch.autograd.grad(loss, list(self.weights.values()), allow_unused=True)
        groups: dict[float, list[tuple[torch.Tensor, ...]]] = {}
        for (name, weight), gradient in zip(self.weights.items(), gradients, strict=True):
            if gradient is not None:
                decay = self.architecture.weight_decay * self.architecture.decays(name)
                entry = (weight.detach(), gradient.contiguous(), *self.moments[name])
                groups.setdefault(decay, []).append(entry)
        for decay, group in groups.items():
            values, slopes, means, squares, steps = map(list, zip(*group, strict=True))
            adam(
                values,
                slopes,
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.architecture.learning_rate,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
