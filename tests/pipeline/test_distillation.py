import gc

import numpy as np
import pytest
import torch
from scipy.spatial import KDTree

import graphdecant as gd
from graphdecant.condensers.partition import Partition
from graphdecant.condensers.partition.prototypes import Pool
from graphdecant.pipeline import distillation
from graphdecant.preprocessing.task import Task
from graphdecant.teachers.teacher import fit_teacher
from graphdecant.teachers.validation import Validator


@pytest.fixture(scope="module")
def patches():
    """Sixty patches of a map, each of a random class. A node's features are wide and name its
    patch, so a teacher that reads a few principal components mixes patches up."""
    rng = np.random.default_rng(0)
    patch = np.arange(1200) % 60
    x = rng.normal(size=(60, 130))[patch] + 0.2 * rng.normal(size=(1200, 130))
    near = KDTree(x).query(x, 3)[1][:, 1:]
    edges = np.stack([np.arange(1200).repeat(2), near.ravel()])
    part = rng.integers(5, size=1200)
    y = rng.integers(3, size=60)[patch]
    return gd.Graph(edges, x, y, val_mask=part == 0, test_mask=part == 1)


@pytest.fixture(scope="module")
def steps():
    """A number that jumps, which trees fit and a smooth perceptron does not."""
    rng = np.random.default_rng(0)
    x, part = rng.normal(size=(1200, 3)), np.arange(1200) % 4
    y = (x[:, 0] > 0) + 1.5 * (np.abs(x[:, 1]) > 0.6) + 0.05 * rng.normal(size=1200)
    return gd.Graph(None, x, y, val_mask=part == 0, test_mask=part == 1)


def test_a_teacher_learns_from_auto_where_that_is_better(steps):
    task = Task.build(steps)
    taught = distillation.distilled(task)
    assert fit_teacher(taught).score > fit_teacher(task).score + Validator.of(task).resolution
    assert np.array_equal(taught.graph.train_mask, task.graph.train_mask)
    assert '"auto"' in task.notes[0]


def test_auto_is_not_fitted_without_a_sign(small_graph, monkeypatch):
    monkeypatch.setattr(distillation, "fit", None)
    task = Task.build(small_graph.replace(y=small_graph.x[:, :3].argmax(1), edge_index=None))
    assert distillation.distilled(task) is task


def test_the_vote_reads_no_validation_label(patches):
    task = Task.build(patches)
    vote = distillation._vote(task)
    assert Validator.of(task).plain_score(vote) > 0.95
    y = np.where(patches.val_mask, (patches.y + 1) % 3, patches.y)
    assert torch.equal(distillation._vote(Task.build(patches.replace(y=y))), vote)


def test_smooth_features_are_known_as_such(patches, small_graph):
    assert Pool(Task.build(patches), 1000).is_smooth
    assert not Pool(Task.build(small_graph), 1000).is_smooth


def test_the_chosen_graph_is_built_once_and_nothing_waits_for_the_collector(
    small_graph, monkeypatch
):
    sizes, build = [], Pool.small_graph

    def counted(pool, counts):
        sizes.append(counts.sum())
        return build(pool, counts)

    monkeypatch.setattr(Pool, "small_graph", counted)
    gc.collect()
    gc.disable()
    try:
        gd.condense(small_graph, method=Partition())
        left = [one for one in gc.get_objects() if type(one) is Pool]
    finally:
        gc.enable()
    assert sizes and len(set(sizes)) == len(sizes)
    assert not left
