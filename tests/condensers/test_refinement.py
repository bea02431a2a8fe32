from dataclasses import replace

import numpy as np
import torch

import graphdecant as gd
from graphdecant.condensers.partition.prototypes import Pool
from graphdecant.condensers.partition.refinement import refine
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.students import ReceptiveField, StudentScorer


def test_refining_mends_damaged_labels():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    task = Task.build(gd.Graph(None, x, (x[:, 0] * x[:, 1] > x[:, 2] / 2).astype(int)))
    pool = Pool(task, 2000)
    scorer, small = StudentScorer(task, pool.basis), pool.small_graph(np.array([20, 20]))
    noise = torch.randn(40, 2, generator=torch.Generator().manual_seed(0))
    small = replace(small, logits=small.logits / 4 + noise)
    before, after = (
        scorer.score(ReceptiveField.whole(g.adjacency, g.x), g.logits.softmax(1), ("mlp", "sage"))
        for g in (small, refine(small, pool, 100))
    )
    assert after > before + 0.01
