import numpy as np
import torch
from torch.nn.functional import cross_entropy

import graphdecant as gd
from graphdecant.condensers.partition.prototypes import Pool
from graphdecant.condensers.partition.refinement import _mismatch_gradients, refine
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.students import Exam, Field, Student


def test_refining_a_few_nodes_helps_students_on_validation():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    task = Task.build(gd.Graph(None, x, (x[:, 0] * x[:, 1] > x[:, 2] / 2).astype(int)))
    pool = Pool(task, 2000)
    exam, small = Exam(task, pool.basis), pool.small_graph(np.array([6, 6]))
    before, after = (
        exam.score(Field.whole(g.adjacency, g.x), g.logits.softmax(1), ("mlp", "sage"))
        for g in (small, refine(small, pool, 100))
    )
    assert after > before + 0.01


def test_the_finite_difference_points_along_the_exact_gradient(small_graph):
    generator = torch.Generator().manual_seed(0)
    x = torch.tensor(small_graph.x, requires_grad=True)
    logits = torch.randn(len(x), 4, generator=generator).requires_grad_()
    field, student = Field.whole(small_graph.adjacency, x), Student("mlp", x, 4, generator, 0.01)
    weights = list(student.fit(field, logits.detach().softmax(1), 5).parameters())
    wanted = torch.autograd.grad(
        cross_entropy(student(field), torch.tensor(small_graph.y)), weights
    )
    own = cross_entropy(student(field), logits.softmax(1))
    own = torch.autograd.grad(own, weights, create_graph=True)
    mismatch = sum(
        ((a - b).square() / (student.optimiser.state[w]["exp_avg_sq"].sqrt() + 1e-7)).sum()
        for a, b, w in zip(wanted, own, weights, strict=True)
    )
    exact = torch.autograd.grad(mismatch, [x, logits])
    for found, expected in zip(
        _mismatch_gradients(student, field, logits, wanted), exact, strict=True
    ):
        assert torch.cosine_similarity(found.flatten(), expected.flatten(), 0) > 0.7
