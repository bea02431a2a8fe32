"""The few directions in each kind's features that the teacher reads."""

import numpy as np
import torch

from graphdecant._ops.sparse import product
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.linear import features_of, hops_in
from graphdecant.teachers.mlp import HopFeatures
from graphdecant.teachers.path_teacher import PathTeacher, column_groups, path_features
from graphdecant.teachers.teacher import with_fixed_signs
from graphdecant.teachers.validation import sample

ROWS = 1500
MAX_RANK = 64
"""Of one kind."""
TOLERANCE = 0.01
"""The share of the variance of the teacher's logits that may go with the other directions."""


def path_subspace(teacher: PathTeacher, task: Task, nodes: np.ndarray) -> torch.Tensor:
    """features × rank, orthonormal, each column within one kind's columns: the principal
    directions of the teacher's input gradients, as far as its logits on `nodes` need them."""
    gradients, directions, strengths = _gradients(teacher, task), [], []
    for start, stop in column_groups(task.graph):
        found, strength, _ = torch.linalg.svd(gradients[start:stop], full_matrices=False)
        padding = (0, 0, start, len(gradients) - stop)
        directions.append(torch.nn.functional.pad(found[:, :MAX_RANK], padding))
        strengths.append(strength[:MAX_RANK])
    strength, order = torch.cat(strengths).sort(descending=True, stable=True)
    order = order[: max(int((strength > 1e-3 * strength[0]).sum()), 1)]
    basis = with_fixed_signs(torch.cat(directions, 1)[:, order])

    graph, nodes = task.graph, sample(nodes, ROWS, task.seed)
    coordinates = product(features_of(task, graph), basis)
    means, degrees = path_features(hops_in(task, graph), teacher.layout, coordinates, nodes)

    def logits(rank: int) -> torch.Tensor:
        kept = HopFeatures(means[:, :, :rank], degrees)
        return _differences(teacher.logits(kept, basis[:, :rank]), task)

    rank, whole = 1, logits(basis.shape[1])
    allowed = TOLERANCE * whole.var(0, correction=0).sum()
    while rank < basis.shape[1] and (logits(rank) - whole).square().mean(0).sum() > allowed:
        rank += 1 + rank // 8
    return basis[:, :rank].contiguous()


@torch.enable_grad()
def _gradients(teacher: PathTeacher, task: Task) -> torch.Tensor:
    """features × many: the gradients of the logits in each path's means, at that path's scale."""
    weights = teacher.layout.split(teacher.probe.model.weight[:, 0])[0]
    scales = weights.new_tensor(teacher.layout.scales)[:, None, None]
    linear = teacher.shares.linear_share * _differences(weights / scales, task)
    linear = linear.transpose(0, 1).flatten(1)
    if not teacher.shares.mlp_share:
        return linear
    step = 1 + len(teacher.validation_features.hops) // ROWS
    means, degrees = teacher.validation_features.take(slice(None, None, step))
    is_used = means.abs().amax(0) > 0  # a path ends in one kind's columns
    means = means.clone().requires_grad_()
    logits = _differences(teacher.shares.mlp_share * teacher.mlp(HopFeatures(means, degrees)), task)
    signs = torch.randn(logits.shape, generator=torch.Generator().manual_seed(task.seed)).sign()
    found = torch.autograd.grad(logits, means, signs.to(logits.device))[0]
    rows = (found * is_used / scales[:, 0]).flatten(0, 1)
    values, vectors = torch.linalg.eigh(rows.T @ rows / len(means))
    return torch.cat([linear, teacher.components @ (vectors * values.clamp_min(0).sqrt())], 1)


def _differences(outputs: torch.Tensor, task: Task) -> torch.Tensor:
    """A softmax reads nothing else."""
    has_classes = task.target.task == "classification"
    return outputs - outputs.mean(-1, keepdim=True) if has_classes else outputs
