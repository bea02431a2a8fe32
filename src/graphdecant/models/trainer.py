"""The training loop that every network shares."""

from __future__ import annotations

from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from graphdecant._ops.adam import Adam
from graphdecant._utils.errors import InputError
from graphdecant.models.base import Architecture
from graphdecant.models.network import Network, Objective
from graphdecant.models.training_data import TrainingData
from graphdecant.progress import track

MIN_CHECKS = 16
SMALL_WORK = 100_000
"""A pass over this many entries costs no more than an epoch's fixed overhead."""


class Fitted(NamedTuple):
    """The network at the chosen epoch, with its logits and score on `val_idx`, if any."""

    network: Network
    epoch: int
    logits: torch.Tensor | None = None
    score: float | None = None
    info: dict[str, Any] | None = None


def fit(architecture: Architecture, data: TrainingData) -> Fitted:
    """Train to the end."""
    if fitted := architecture.fit_itself(data):
        return fitted
    trainer = Trainer(architecture, data)
    trainer.advance(trainer.architecture.epochs)
    return trainer.fitted()


class Trainer:
    """Adam, which keeps the epoch of the best validation score, then of the least loss.

    A run that is advanced in several parts ends as one that never paused.

    Attributes:
        curve: the epoch and the validation score of each check so far.
    """

    def __init__(self, architecture: Architecture, data: TrainingData) -> None:
        self.architecture, self.data = architecture.with_defaults(data), data
        self.rng = np.random.default_rng(data.seed)
        sizes = data.graph.num_features, data.target.num_outputs
        self.network = self.architecture.build(*sizes, self.rng)
        self.network.to(data.device).setup(data)
        self.optimiser = _adam(self.network, self.architecture)
        self.epoch, self.is_done = 0, False
        self.curve: list[tuple[int, float]] = []
        self._best = Fitted(self.network, self.architecture.epochs)
        self._best_rank = (-np.inf, 0.0)
        self._best_state: dict[str, Any] | None = None

    @cached_property
    def objective(self) -> Objective:
        return self.network.objective(self.data)

    @cached_property
    def validation_batch(self) -> Any:
        assert self.data.validation is not None
        return self.network.prepare(self.data.validation, self.data.val_idx, self.data.device)

    @cached_property
    def checks(self) -> set[int]:
        if self.data.validation is None:
            return set()
        # An epoch on a condensed graph costs next to nothing, so it pays for the fewest checks.
        work = 0 if self.data.condensed else max(self.objective.work, SMALL_WORK)
        return check_epochs(self.architecture.epochs, work / (self.validation_batch.work + 1))

    def advance(self, until: int) -> None:
        """Train up to that epoch, or until the epochs or the patience run out."""
        architecture = self.architecture
        epochs = range(self.epoch + 1, min(until, architecture.epochs) + 1)
        for self.epoch in track(epochs, f"Training {architecture.name}"):
            self.network.train()
            loss = self.objective.loss(self.rng)
            if not loss.isfinite():
                raise InputError(
                    f"the loss is not finite at epoch {self.epoch}: lower learning_rate"
                )
            loss.backward()
            self.optimiser.step()
            self.optimiser.zero_grad()
            is_stale = self.epoch in self.checks and not self._improves()
            is_spent = is_stale and self.epoch - self._best.epoch >= architecture.patience
            if is_spent or self.epoch == architecture.epochs:
                self.is_done = True
                break

    def _improves(self) -> bool:
        target, y = self.data.target, self.data.y_val
        with torch.no_grad():
            logits = self.network.eval()(self.validation_batch)
        score = target.score(logits, y)
        self.curve.append((self.epoch, score))
        if not (rank := (score, -target.losses(logits, y).mean().item())) > self._best_rank:
            return False
        self._best, self._best_rank = Fitted(self.network, self.epoch, logits, score), rank
        self._best_state = deepcopy(self.network.state_dict())
        return True

    def fitted(self) -> Fitted:
        """The network at its best epoch. It trains no further."""
        if self._best_state is not None:
            self.network.load_state_dict(self._best_state)
        self.network.eval().requires_grad_(False)
        return self._best


def check_epochs(epochs: int, affordable_share: float) -> set[int]:
    """The epochs to validate at, so that validating costs about as much as training at most.

    They crowd at the start, where the weights move fastest.
    """
    count = int(np.clip(2 * affordable_share * epochs, MIN_CHECKS, 2 * epochs))
    return set(np.ceil(epochs * (np.arange(1, count + 1) / count) ** 2).astype(int).tolist())


def _adam(network: Network, architecture: Architecture) -> Adam:
    named = list(network.named_parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for name, p in named if name not in network.no_decay]},
        {"params": [p for name, p in named if name in network.no_decay], "weight_decay": 0.0},
    ]
    rate, decay = architecture.learning_rate, architecture.weight_decay
    return Adam(groups, rate, weight_decay=decay)
