"""Which sources go with which targets, where the two need not have the same columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

RIDGE = 0.1
"""Of the mean variance, so that whitening does not blow up directions that hardly vary."""
ABOVE_CHANCE = 2.0
"""Weaker correlations would mostly recognise the fitted edges, the random ones among them too."""


@dataclass(frozen=True)
class Coupling:
    """The canonical correlations of the edges' two ends, as a bilinear score."""

    source_map: np.ndarray
    target_map: np.ndarray
    source_centre: np.ndarray
    target_centre: np.ndarray

    @classmethod
    def fit(cls, sources: torch.Tensor, targets: torch.Tensor) -> Coupling:
        """From a row for each end of some edges, in random order."""
        means = sources.mean(0), targets.mean(0)
        first, second = sources - means[0], targets - means[1]
        left, right = _whitening(first), _whitening(second)
        found, by_chance = (
            left.T @ (first.T @ ends / len(first)) @ right for ends in (second, second.roll(1, 0))
        )
        u, strengths, vh = torch.linalg.svd(found, full_matrices=False)
        chance = torch.linalg.matrix_norm(by_chance, 2)
        rank = int((strengths > ABOVE_CHANCE * chance + 1e-3).sum())
        maps = left @ u[:, :rank] * (strengths[:rank] ** 2 - chance**2).sqrt(), right @ vh[:rank].T
        parts = *maps, means[0] @ maps[0], means[1] @ maps[1]
        return cls(*(part.contiguous().cpu().numpy() for part in parts))

    def score(self, sources: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        left, right, left_centre, right_centre = map(sources.new_tensor, vars(self).values())
        return (sources @ left).sub_(left_centre).mul_((targets @ right).sub_(right_centre)).sum(1)


def _whitening(rows: torch.Tensor) -> torch.Tensor:
    variances, directions = torch.linalg.eigh((rows.T @ rows / len(rows)).double())
    return (directions * (variances.clamp_min(0) + RIDGE * variances.mean() + 1e-6).rsqrt()).float()
