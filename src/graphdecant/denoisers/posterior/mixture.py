"""Observed edges as a mixture of random pairs and real edges."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch

MIN_SHARE = 0.03
"""Trust is computed as if at least this share of the edges were random."""
CLEAN = 0.05
"""With a smaller share of random edges, a graph counts as clean."""
SHARE_LOGITS = (-6.0, 4.0)
"""The share is fitted between 0.2% and 98%; at either end the weights would be undetermined."""
STEPS = 40
"""A bound only: the fit stops when the likelihood does, usually within ten."""


@dataclass(frozen=True)
class Mixture:
    """A pair with signals s is π + (1 − π) · exp(w·s + b) times as common among the edges as
    among random pairs, where π is the `share` of the edges that are random pairs."""

    weights: np.ndarray
    offset: float
    share: float
    separation: float = 0.5
    """The probability that an edge outranked a random pair in the fit."""

    def log_ratio(self, signals: torch.Tensor) -> torch.Tensor:
        """w·s + b: how much more common among real edges than among pairs. One row a signal."""
        return signals.new_tensor(self.weights) @ signals + self.offset

    @property
    def prior(self) -> float:
        """The log odds that an edge is real, before its signals are seen."""
        return float(np.log(1 / max(self.share, MIN_SHARE) - 1))

    @property
    def is_blind(self) -> bool:
        """Whether the signals tell edges from random pairs no better than overfitting would."""
        return self.separation < 0.55

    def diluted(self, added: float) -> Mixture:
        """Once further random pairs make up the share `added` of the edges."""
        return replace(self, share=1 - (1 - self.share) * (1 - added))

    def log_odds(self, signals: torch.Tensor) -> torch.Tensor:
        """The log odds that an observed edge is real: w·s + b − logit π."""
        return self.log_ratio(signals) + self.prior

    @classmethod
    def fit(cls, edges: torch.Tensor, pairs: torch.Tensor) -> Mixture:
        """Tell edges from random pairs by maximum likelihood, with Fisher scoring."""
        if not edges.shape[1] or not pairs.shape[1]:
            return cls(np.zeros(len(edges)), 0.0, 0.0)
        signals = torch.cat([edges, pairs], 1).cpu().double()
        mean, spread = signals.mean(1, keepdim=True), signals.std(1, keepdim=True) + 1e-3
        design = torch.cat([(signals - mean) / spread, torch.ones_like(signals[:1])])
        is_edge = (torch.arange(signals.shape[1]) < edges.shape[1]).double()
        solution = _maximise(design, is_edge, SHARE_LOGITS[0])
        floor = _floor(*(solution[:-1] @ design).split([edges.shape[1], pairs.shape[1]]))
        if floor > solution[-1].sigmoid() + 0.05:
            solution = _maximise(design, is_edge, min(np.log(floor / (1 - floor)), SHARE_LOGITS[1]))
        weights = solution[:-2] / spread[:, 0]
        offset = float(solution[-2] - weights @ mean[:, 0])
        scores, pair_scores = (weights @ signals).split([edges.shape[1], pairs.shape[1]])
        outranked = torch.searchsorted(pair_scores.sort().values, scores).double().mean()
        share, separation = float(solution[-1].sigmoid()), float(outranked) / len(pair_scores)
        return cls(weights.numpy(), offset, share, separation)


def _floor(edge_scores: torch.Tensor, pair_scores: torch.Tensor) -> float:
    """The level at which edges stop getting rarer among the least edge-like pairs.

    Only random edges reach that far down. Where the signals are bounded, exp(w·s + b) can pose as
    this floor, and the likelihood alone then puts π too low.
    """
    limits = pair_scores.quantile(pair_scores.new_tensor([0.25, 0.5]))
    lowest, lower_half = (int((edge_scores < limit).sum()) for limit in limits)
    fall = min(1.0, lowest / max(lower_half - lowest, 1))
    cautious = max(lowest - 2 * lowest**0.5, 0)
    return min(cautious / len(edge_scores) / 0.25 * fall, 0.99)


def _maximise(
    design: torch.Tensor, is_edge: torch.Tensor, least_share_logit: float
) -> torch.Tensor:
    """The coefficients of the design's rows, followed by logit π."""
    ridge = torch.ones(len(design) + 1, dtype=torch.float64)
    ridge[-2:] = 1e-2
    prior_odds = float(is_edge.sum() / (1 - is_edge).sum())

    def evaluate(solution: torch.Tensor) -> tuple[float, torch.Tensor, torch.Tensor]:
        share = solution[-1].sigmoid()
        real = (solution[:-1] @ design).clamp_(max=60).exp_().mul_(1 - share)
        odds = (real + share).mul_(prior_odds)
        loss = odds.log1p().sum() - is_edge @ odds.log() + ridge @ solution.square() / 2
        return float(loss), odds / (1 + odds), real / (real + share)

    solution = torch.zeros_like(ridge)
    solution[-1] = max(-1.0, least_share_logit)
    loss, probability, trust = evaluate(solution)
    for _ in range(STEPS):
        gradients = torch.cat([design * trust, (1 - trust - solution[-1].sigmoid())[None]])
        information = (gradients * (probability * (1 - probability))) @ gradients.T + ridge.diag()
        gradient = gradients @ (is_edge - probability) - ridge * solution
        step = torch.linalg.solve(information, gradient)
        if solution[-1] <= least_share_logit and step[-1] < 0:  # π is at its bound: hold it there
            step[:-1], step[-1] = torch.linalg.solve(information[:-1, :-1], gradient[:-1]), 0
        step /= max(1.0, float(step.abs().max()) / 2)
        for _ in range(8):
            trial = solution + step
            trial[-1].clamp_(least_share_logit, SHARE_LOGITS[1])
            trial_loss, probability, trust = evaluate(trial)
            if trial_loss < loss:
                break
            step /= 2
        if trial_loss > loss - 0.02:
            break
        solution, loss = trial, trial_loss
    return solution
