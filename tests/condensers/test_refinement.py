from dataclasses import replace

import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant.condensers.partition.prototypes import Pool
from graphdecant.condensers.partition.refinement import refine
from graphdecant.condensers.partition.relabelling import relabel
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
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


@pytest.fixture(scope="module")
def numbers():
    graph = community_graph(400, 1200)
    x = np.random.default_rng(0).normal(size=(400, 3))
    y = x[:, 0] + graph.adjacency @ x[:, 1] / graph.adjacency.sum(1).clip(1)
    return Pool(Task.build(gd.Graph(graph.edge_index, x, y)), 400)


def test_a_mixed_graph_has_the_asked_size_and_a_share_of_lone_nodes(numbers):
    small = numbers.mixed_graph(np.array([51]))
    degrees = np.diff(small.adjacency.indptr)
    assert len(small.x) == len(small.logits) == len(degrees) == 51
    assert not degrees[31:].any() and np.mean(degrees[:31] > 0) > 0.8


def test_relabelling_takes_out_what_no_network_could_learn(numbers):
    small = numbers.small_graph(np.array([60]))
    noise = torch.randn(60, 1, generator=torch.Generator().manual_seed(0))
    found = relabel(replace(small, logits=small.logits + noise), numbers)
    assert (found.logits - small.logits).square().mean() < 0.25 * noise.square().mean()
