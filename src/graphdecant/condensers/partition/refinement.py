"""Moving a small graph's features and labels so that many kinds of network learn more from it."""

import torch

from graphdecant._ops.adam import Adam
from graphdecant.condensers.partition.prototypes import Pool, SmallGraph
from graphdecant.progress import track
from graphdecant.teachers.students import DEPTH, FAMILIES, ReceptiveField, Student

REAL_NODES = 2000
TURNS = (*FAMILIES, "sage", "residual")
"""The families that fit the most also overfit the most, so they come twice."""
FEATURE_RATE = 0.015
"""As a share of the features' spread."""
LOGIT_RATE = 0.02
STUDENT_RATE = 0.01
STEPS_A_ROUND, MOVES_A_ROUND = 8, 2
"""The student's and the small graph's. One gradient on the real nodes serves a round."""
LIFETIME = 200
"""Steps after which a student starts anew, so that no one start or stage of training is fitted."""
DAMPING = 0.3
"""Keeps the weights of a unit that has seldom been active from counting the most."""


@torch.enable_grad()
def refine(small: SmallGraph, pool: Pool, rounds: int) -> SmallGraph:
    """Gradient matching. In turn, a student of each family trains on the small graph, which then
    moves so that the student's gradient on it is nearer to that on real nodes, as the teacher
    labels them."""
    target, generator = pool.target, torch.Generator().manual_seed(pool.seed)
    real, real_labels = pool.real_sample(REAL_NODES, DEPTH)
    x, logits = (part.clone().requires_grad_() for part in (small.x, small.logits))
    field = ReceptiveField.whole(small.adjacency, x)
    rates = FEATURE_RATE * float(small.x.std(correction=0)), LOGIT_RATE
    optimiser = Adam([{"params": [x]}, {"params": [logits]}])
    students: dict[str, Student] = {}
    for turn in track(range(rounds), "Refining"):
        family = TURNS[turn % len(TURNS)]
        if family not in students or students[family].age >= LIFETIME:
            students[family] = Student(family, x, target, generator, STUDENT_RATE)
        student = students[family]
        student.fit(field._replace(x=x.detach()), target.link(logits.detach()), STEPS_A_ROUND)
        wanted = torch.autograd.grad(student.loss(real, real_labels), list(student.parameters()))
        for group, rate in zip(optimiser.param_groups, rates, strict=True):
            group["lr"] = rate * min(1, 2 * (1 - turn / rounds))
        for _ in range(MOVES_A_ROUND):
            x.grad, logits.grad = _mismatch_gradients(student, field, logits, wanted)
            optimiser.step()
    return SmallGraph(small.adjacency, x.detach(), logits.detach())


def _mismatch_gradients(
    student: Student, field: ReceptiveField, logits: torch.Tensor, wanted: tuple[torch.Tensor, ...]
) -> list[torch.Tensor]:
    """Of ‖wanted − gradient on the small graph‖², with each weight scaled as Adam scales it, for
    the features and the logits. They have length 1, so that every family has the same say.
    """
    weights = list(student.parameters())
    loss = student.loss(field, student.target.link(logits))
    found = torch.autograd.grad(loss, weights, create_graph=True)
    scales = [student.optimiser.state[weight]["exp_avg_sq"].sqrt() for weight in weights]
    mismatches = [
        ((aim - own).square() / (scale + DAMPING * scale.mean() + 1e-9)).sum()
        for aim, own, scale in zip(wanted, found, scales, strict=True)
    ]
    gradients = torch.autograd.grad(mismatches, [field.x, logits])
    return [gradient / (gradient.norm() + 1e-12) for gradient in gradients]
