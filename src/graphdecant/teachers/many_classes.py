"""What replaces the usual fits where a table of nodes × classes is too dear to compute often."""

from dataclasses import replace

import numpy as np
import torch
from scipy.cluster.vq import kmeans, vq

from graphdecant._ops.decomposition import principal_directions
from graphdecant._ops.logistic import Linear
from graphdecant._ops.tensors import tensor
from graphdecant.data.graph import Graph
from graphdecant.data.target import Classification
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.validation import has_many_classes, sample

MAX_WIDTH = 2048
"""A discriminant costs the square of the features."""
SHRINKAGE = 0.05
"""Of the covariance, towards a sphere."""
GROUPS, GROUP_WIDTH, GROUP_ROWS = 24, 32, 100_000


def fit_discriminant(
    x: torch.Tensor, y: torch.Tensor, num_classes: int, row_weights: torch.Tensor
) -> Linear:
    """Linear discriminant analysis under even rates, for each row of `row_weights`.

    It takes one pass and no logits, so it can read all the rows that a regression would sample.
    """
    fits, centre = [], x.mean(0)
    x = x - centre
    for weights in row_weights[:, :, None]:
        totals = x.new_zeros(num_classes, 1).index_add_(0, y, weights)
        means = x.new_zeros(num_classes, x.shape[1]).index_add_(0, y, weights * x)
        means /= totals.clamp_min(1e-12)
        within = x - means[y]
        covariance = (weights * within).T @ within / weights.sum()
        covariance.diagonal().add_(SHRINKAGE * x.square().mean() + 1e-12)
        weight = torch.linalg.solve(covariance, means.T)
        fits.append((weight, -(weight * (means / 2 + centre).T).sum(0)))
    return Linear(torch.stack([fit[0] for fit in fits], 1), torch.stack([fit[1] for fit in fits]))


def with_grouped_classes(task: Task) -> Task:
    """The task of telling a few groups of alike classes apart, if there are many classes."""
    if not has_many_classes(task):
        return task
    graph = task.graph
    nodes = sample(np.flatnonzero(graph.train_mask), GROUP_ROWS, task.seed)
    rows = graph.x[nodes] @ principal_directions(graph.x, GROUP_WIDTH, task.seed).numpy()
    sums = torch.zeros(task.num_classes, rows.shape[1])
    sums.index_add_(0, tensor(graph.y[nodes]), tensor(rows))
    means = sums.numpy() / np.bincount(graph.y[nodes], minlength=len(sums)).clip(1)[:, None]
    start = means[np.random.default_rng(task.seed).permutation(len(means))[:GROUPS]]
    found, groups = np.unique(vq(means, kmeans(means, start)[0])[0], return_inverse=True)

    def grouped(one: Graph) -> Graph:
        return one.derive(y=np.r_[groups, -1][one.y])

    target = Classification(len(found), task.metric)
    return replace(task.map_graphs(grouped), classes=found, target=target)


def with_classes_of(task: Task, grouped: Task) -> Task:
    """The graphs of `grouped`, with the labels of the `task` that it was made from."""
    if grouped.num_classes == task.num_classes:
        return grouped
    graph = grouped.graph.derive(y=task.graph.y)
    is_one = task.validation is task.graph
    return task.on(graph, graph if is_one else grouped.validation.derive(y=task.validation.y))
