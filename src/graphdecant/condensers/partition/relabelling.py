"""Labelling a small graph with numbers that a network can learn from so few nodes."""

from dataclasses import replace

import torch

from graphdecant.condensers.partition.prototypes import Pool, SmallGraph
from graphdecant.teachers.students import ReceptiveField, Student, depth

STEPS = {"sage": 200, "residual": 150}
"""Half-trained students give worse labels than the teacher alone."""
RATE = 0.02
REAL_NODES = 3500


def relabel(small: SmallGraph, pool: Pool) -> SmallGraph:
    """With the mean of the teacher's outputs and those of students that learned on real nodes.

    The teacher knows finer detail than a few hundred nodes can carry. A network takes that for
    noise and overfits it, whereas it can learn what another of its own kind predicts.
    """
    generator, outputs = torch.Generator().manual_seed(pool.seed), [small.logits]
    field = ReceptiveField.whole(small.adjacency, small.x)
    for family, steps in STEPS.items():
        real, labels = pool.real_sample(REAL_NODES, depth((family,)))
        student = Student(family, real.x, pool.target, generator, RATE).fit(real, labels, steps)
        outputs.append(student.requires_grad_(False)(field))
    return replace(small, logits=torch.stack(outputs).mean(0))
