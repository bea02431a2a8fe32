"""Placing a few labelled points so that training on them gives a chosen linear classifier."""

import torch

from graphdecant.kernels.adam import Adam
from graphdecant.kernels.logistic import Design, Linear
from graphdecant.probes.judge import Judge

PLACEMENTS = ((0.4, 0.0), (1.0, 0.0), (0.15, 0.0), (0.05, 0.0), (0.025, 0.25))
"""Pairs of radius and focus, in order of preference."""
LEAN = 0.2
TRIAL_STEPS = 200


class Carrier:
    """One point for each class, at which that class leads all others by one common margin.

    The points lie in the span of the teacher's weights. If that has classes − 1 dimensions, the
    widest-margin classifier of the points is the teacher (`is_exact`), whatever their radius.
    """

    def __init__(self, teacher: Linear, counts: torch.Tensor) -> None:
        self.weight = teacher.weight[:, 0] - teacher.weight[:, 0].mean(1, keepdim=True)
        self.bias, self.counts = teacher.bias, counts
        self.inverse = torch.linalg.pinv(self.weight, rtol=1e-4)
        rank = round(float((self.inverse.T * self.weight).sum()))
        self.is_exact = rank >= len(counts) - 1

    def points(self, radius: float, focus: float) -> torch.Tensor:
        """Points about `radius` from where all classes meet. `focus` is the power of a feature's
        weight by which the points favour it, at some cost in exactness."""
        inverse = self.inverse
        if focus:
            root = self.weight.norm(dim=1) ** (focus / 2)
            inverse = torch.linalg.pinv(root[:, None] * self.weight, rtol=1e-4) * root
        # A model leans towards a class with more points by about the log of their number.
        lean = self.counts.float().log()
        logits = torch.eye(len(lean), device=lean.device) + LEAN * (lean - lean.mean())
        margin = radius / inverse.norm(dim=1).median().clamp_min(1e-12)
        return (margin * logits - self.bias) @ inverse

    def outside(self, x: torch.Tensor) -> torch.Tensor:
        """The part of each row that the teacher does not see."""
        return x - x @ self.weight @ self.inverse

    def best_points(self, held_out: Design, judge: Judge) -> torch.Tensor:
        """The placement from which a linear model, trained the usual way, validates best.

        A short run of Adam does not reach the widest margin. Far points are separated before the
        weights take shape, and near ones need a larger bias than it can learn.
        """
        points = torch.stack([self.points(*placement) for placement in PLACEMENTS])
        trials, classes, width = points.shape
        zeros = [torch.zeros(trials, classes, width), torch.zeros(trials, classes, 1)]
        optimiser = Adam.of(zeros, points.device)
        weight, bias = optimiser.values
        truth, shares = torch.eye(classes, device=points.device), self.counts / self.counts.sum()
        for _ in range(TRIAL_STEPS):
            errors = torch.baddbmm(bias, weight, points.mT).softmax(1).sub_(truth).mul_(shares)
            optimiser.step([errors @ points, errors.sum(2, keepdim=True)], 0.01, 5e-4)
        logits = (held_out @ weight.flatten(0, 1).T + bias.flatten()).chunk(trials, 1)
        scores = [judge.score(part) for part in logits]
        good_enough = max(scores) - 3 * judge.resolution
        return next(found for found, s in zip(points, scores, strict=True) if not s < good_enough)
