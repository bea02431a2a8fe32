"""Plain cluster centres."""

import numpy as np
import torch
from scipy.cluster.vq import kmeans, vq

from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.means import group_means
from graphdecant._ops.tensors import tensor
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import smoothed

CLUSTER_WIDTH = 32
ROWS_A_CENTRE = 100


def class_centres(task: Task, counts: np.ndarray) -> torch.Tensor:
    """counts[k] k-means centres of Â²X for the training nodes of each class k, in that order."""
    rng, y = np.random.default_rng(task.seed), task.graph.training_labels
    groups = [
        rng.permutation(np.flatnonzero(y == label))[: ROWS_A_CENTRE * max(count, 10)]
        for label, count in enumerate(counts)
    ]
    rows = smoothed(task, task.graph).rows(np.concatenate(groups))
    points = rows @ principal_directions(task.graph.x, CLUSTER_WIDTH, task.seed).to(task.device)
    clusters, chosen, found = [], [], 0
    for part, count in zip(points.cpu().split(list(map(len, groups))), counts, strict=True):
        nearest = vq(part.numpy(), cluster_centres(part.numpy(), count))[0]
        clusters.append(found + np.unique(nearest, return_inverse=True)[1])
        chosen.append(np.resize(np.unique(clusters[-1]), count))
        found = clusters[-1].max() + 1
    means = group_means(rows, tensor(np.concatenate(clusters), task.device), found)
    return means[np.concatenate(chosen)]


def cluster_centres(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` k-means centres of shuffled points."""
    if min(count, len(points)) == 1:  # SciPy takes a start of one value for the number of clusters
        return points.mean(0, keepdims=True)
    return kmeans(points, points[:count], thresh=3e-3 * points.std(0).max(), check_finite=False)[0]
