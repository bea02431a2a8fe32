"""k-means."""

import numpy as np
import torch

from graphdecant.kernels.means import group_means

ROUNDS = 12


def kmeans(points: torch.Tensor, k: int, rng: np.random.Generator) -> torch.Tensor:
    """Each point's cluster after a k-means++ start and Lloyd's rounds. No cluster is empty.

    Needs at least k points.
    """
    lengths = points.square().sum(1)
    nearest = np.full(len(points), np.inf)
    seeds = [int(rng.integers(len(points)))]
    for _ in range(k - 1):
        distances = lengths + lengths[seeds[-1]] - 2 * (points @ points[seeds[-1]])
        nearest = np.minimum(nearest, distances.cpu().numpy().clip(1e-12))
        nearest[seeds[-1]] = 0
        # The earliest of exponential clocks draws a point in proportion to its distance.
        seeds.append(int(np.argmax(nearest / rng.exponential(size=len(points)))))
    centres = points[seeds]
    cluster = torch.full((len(points),), -1, device=points.device)
    for _ in range(ROUNDS):
        distances = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2)
        previous, cluster = cluster, _fill_empty(distances.min(1).indices, k)
        if torch.equal(previous, cluster):
            break
        centres = group_means(points, cluster, k)
    return cluster


def _fill_empty(cluster: torch.Tensor, k: int) -> torch.Tensor:
    """Give each empty cluster one point of the largest, which identical points make necessary."""
    for empty in (torch.bincount(cluster, minlength=k) == 0).nonzero()[:, 0]:
        cluster[(cluster == torch.bincount(cluster).argmax()).nonzero()[0]] = empty
    return cluster
