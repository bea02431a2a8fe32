"""Observed edges as a mixture of random pairs and real edges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

MIN_SHARE = 0.03
"""Trust is computed as if at least this share of the edges were random."""
SHARE_LOGITS = (-6.0, 4.0)
STEPS = 40


@dataclass(frozen=True)
class Mixture:
    """A pair with signals s is π + (1 − π) · exp(w·s + b) times as common among the edges as
    among random pairs, where π is the `share` of the edges that are random pairs."""

    weights: np.ndarray
    offset: float
    share: float

    def log_ratio(self, signals: torch.Tensor) -> torch.Tensor:
        """w·s + b: how much more common among real edges than among pairs. One row a signal."""
        return signals.new_tensor(self.weights) @ signals + self.offset

    def log_odds(self, signals: torch.Tensor) -> torch.Tensor:
        """The log odds that an observed edge is real: w·s + b − logit π."""
        return self.log_ratio(signals) + float(np.log(1 / max(self.share, MIN_SHARE) - 1))

    @classmethod
    def fit(cls, edges: torch.Tensor, pairs: torch.Tensor) -> Mixture:
        """Tell edges from random pairs by maximum likelihood, with Fisher scoring."""
        if not edges.shape[1] or not pairs.shape[1]:
            return cls(np.zeros(len(edges)), 0.0, 0.0)
        signals = torch.cat([edges, pairs], 1).cpu().double()
        mean, spread = signals.mean(1, keepdim=True), signals.std(1, keepdim=True) + 1e-3
        design = torch.cat([(signals - mean) / spread, torch.ones_like(signals[:1])])
        is_edge = (torch.arange(signals.shape[1]) < edges.shape[1]).double()
        solution = _maximise(design, is_edge, float(np.log(edges.shape[1] / pairs.shape[1])))
        weights = solution[:-2] / spread[:, 0]
        offset = float(solution[-2] - weights @ mean[:, 0])
        return cls(weights.numpy(), offset, float(solution[-1].sigmoid()))


def _maximise(design: torch.Tensor, is_edge: torch.Tensor, prior_odds: float) -> torch.Tensor:
    """The coefficients of the design's rows, followed by logit π."""
    ridge = torch.ones(len(design) + 1, dtype=torch.float64)
    ridge[-2:] = 1e-2

    def evaluate(solution: torch.Tensor) -> tuple[float, torch.Tensor, torch.Tensor]:
        share = solution[-1].sigmoid()
        real = (solution[:-1] @ design).clamp_(max=60).exp_().mul_(1 - share)
        odds = (real + share).mul_(np.exp(prior_odds))
        loss = odds.log1p().sum() - is_edge @ odds.log() + ridge @ solution.square() / 2
        return float(loss), odds / (1 + odds), real / (real + share)

    solution = torch.zeros_like(ridge)
    solution[-1] = -1.0
    loss, chance, trust = evaluate(solution)
    for _ in range(STEPS):
        slopes = torch.cat([design * trust, (1 - trust - solution[-1].sigmoid())[None]])
        information = (slopes * (chance * (1 - chance))) @ slopes.T + ridge.diag()
        step = torch.linalg.solve(information, slopes @ (is_edge - chance) - ridge * solution)
        step /= max(1.0, float(step.abs().max()) / 2)
        for _ in range(8):
            trial = solution + step
            trial[-1].clamp_(*SHARE_LOGITS)
            trial_loss, chance, trust = evaluate(trial)
            if trial_loss < loss:
                break
            step /= 2
        if trial_loss > loss - 0.02:
            break
        solution, loss = trial, trial_loss
    return solution
