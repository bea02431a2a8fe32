"""The training loop that every network shares."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import torch

from graphdecant._utils.errors import InputError
from graphdecant.models.base import Architecture
from graphdecant.models.network import Network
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
    """Train with Adam, and keep the epoch of the best validation score, then of the least loss."""
    if fitted := architecture.fit_itself(data):
        return fitted
    architecture, rng = architecture.with_defaults(data), np.random.default_rng(data.seed)
    network = architecture.build(data.graph.num_features, data.target.num_outputs, rng)
    network.to(data.device).setup(data)
    objective, optimiser = network.objective(data), _adam(network, architecture)
    checks: set[int] = set()
    if data.validation is not None:
        batch = network.prepare(data.validation, data.val_idx, data.device)
        # An epoch on a condensed graph costs next to nothing, so it pays for the fewest checks.
        share = 0 if data.condensed else max(objective.work, SMALL_WORK) / (batch.work + 1)
        checks = check_epochs(architecture.epochs, share)
    best, best_rank, best_state = Fitted(network, architecture.epochs), (-np.inf, 0.0), None
    for epoch in track(range(1, architecture.epochs + 1), f"Training {architecture.name}"):
        network.train()
        loss = objective.loss(rng)
        if not loss.isfinite():
            raise InputError(f"the loss is not finite at epoch {epoch}: lower learning_rate")
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        if epoch not in checks:
            continue
        with torch.no_grad():
            logits = network.eval()(batch)
        score = data.target.score(logits, data.y_val)
        if (rank := (score, -data.target.losses(logits, data.y_val).mean().item())) > best_rank:
            best, best_rank = Fitted(network, epoch, logits, score), rank
            best_state = deepcopy(network.state_dict())
        elif epoch - best.epoch >= architecture.patience:
            break
    if best_state is not None:
        network.load_state_dict(best_state)
    network.eval().requires_grad_(False)
    return best


def check_epochs(epochs: int, affordable_share: float) -> set[int]:
    """The epochs to validate at, so that validating costs about as much as training at most.

    They crowd at the start, where the weights move fastest.
    """
    count = int(np.clip(2 * affordable_share * epochs, MIN_CHECKS, 2 * epochs))
    return set(np.ceil(epochs * (np.arange(1, count + 1) / count) ** 2).astype(int).tolist())


def _adam(network: Network, architecture: Architecture) -> torch.optim.Adam:
    named = list(network.named_parameters())
    groups: list[dict[str, Any]] = [
        {"params": [p for name, p in named if name not in network.no_decay]},
        {"params": [p for name, p in named if name in network.no_decay], "weight_decay": 0.0},
    ]
    rate, decay = architecture.learning_rate, architecture.weight_decay
    return torch.optim.Adam(groups, rate, weight_decay=decay, fused=True)
