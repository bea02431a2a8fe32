"""The few directions in the features that the teacher reads."""

import torch

from graphdecant.preprocessing.task import Task
from graphdecant.teachers.mlp import HopFeatures
from graphdecant.teachers.teacher import Teacher, probe_directions, with_fixed_signs
from graphdecant.teachers.validation import Validator

GRADIENT_ROWS = 2000
TOLERANCE = {"classification": 0.02, "multilabel": 0.02, "regression": 0.005}
"""The share of the teacher's lead over guessing that may go with the other directions. A number
shows the small errors that a ranking or an argmax forgives."""


def teacher_subspace(teacher: Teacher, task: Task) -> torch.Tensor:
    """features × rank, orthonormal: the probe's directions, and as many of the principal
    directions of the perceptron's input gradients as validation needs.

    A few hundred nodes cannot show a network that a noisy direction says nothing. Where the
    condensed nodes do not vary at all, its weights get no gradient, and decay.
    """
    known = probe_directions(teacher.probe, task)
    if teacher.is_linear:
        return known
    assert teacher.validation_features
    validator, (hops, log_degree) = Validator.of(task), teacher.validation_features
    components = teacher.components
    if not teacher.linear_share:
        known = known[:, :0]
    seen = known if components is None else known[: components.shape[1], :0]
    gradients = _input_gradients(teacher, task)
    gradients -= gradients @ seen @ seen.T
    others = torch.linalg.eigh(gradients.T @ gradients).eigenvectors.flip(1)
    directions = torch.cat([seen, with_fixed_signs(others[:, : len(seen) - seen.shape[1]])], 1)

    def score(rank: int) -> float:
        kept = HopFeatures(hops @ directions[:, :rank] @ directions[:, :rank].T, log_degree)
        return validator.score(teacher.blend(teacher.probe.validation_logits, kept))

    rank, least = (
        seen.shape[1],
        teacher.score
        - TOLERANCE[task.target.task] * max(teacher.score - validator.baseline_score(), 0),
    )
    while rank < len(directions) and score(rank) < least:
        rank += 1 + rank // 4
    directions = directions[:, : max(rank, 1)]
    if components is not None:
        directions = torch.cat([known, components @ directions], 1)
    return with_fixed_signs(torch.linalg.qr(directions).Q)


@torch.enable_grad()
def _input_gradients(teacher: Teacher, task: Task) -> torch.Tensor:
    """Of the loss on some validation nodes: a row for each node and hop, at that hop's scale."""
    assert teacher.mlp and teacher.validation_features
    rows = slice(None, None, 1 + len(teacher.validation_logits) // GRADIENT_ROWS)
    hops, log_degree = teacher.validation_features.take(rows)
    hops = hops.clone().requires_grad_()
    logits = teacher.mlp(HopFeatures(hops, log_degree))
    loss = task.target.loss(logits, Validator.of(task).labels[rows])
    return (torch.autograd.grad(loss, hops)[0] * teacher.mlp.spread).flatten(0, 1)
