import numpy as np
import pytest
import torch

import graphdecant as gd
from graphdecant._ops.adjacency import normalised
from graphdecant.data.target import Classification
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
from graphdecant.teachers.mlp import hop_features
from graphdecant.teachers.students import FAMILIES, Block, ReceptiveField, Student
from graphdecant.teachers.teacher import fit_teacher
from graphdecant.teachers.validation import Validator


def test_hop_features_are_the_dense_powers_of_the_mean(small_graph):
    dense, x, nodes = small_graph.adjacency.toarray(), small_graph.x, np.arange(5, 300, 7)
    mean = dense / dense.sum(1, keepdims=True).clip(1)
    found = hop_features(small_graph.adjacency, torch.tensor(x), nodes)
    expected = np.stack([x, mean @ x, mean @ mean @ x], 1)[nodes]
    np.testing.assert_allclose(found.hops, expected, atol=1e-5)
    np.testing.assert_allclose(found.log_degree[:, 0], np.log1p(dense.sum(1))[nodes], atol=1e-6)


def test_the_perceptron_joins_only_where_it_adds_to_the_probe():
    x = np.random.default_rng(0).normal(size=(2000, 4))
    y = (x[:, 0] + np.random.default_rng(1).logistic(size=2000) > 0).astype(int)
    assert fit_teacher(Task.build(gd.Graph(None, x, y))).is_linear
    task = Task.build(gd.Graph(None, x, (x[:, 0] * x[:, 1] > 0).astype(int)))
    teacher = fit_teacher(task)
    assert teacher.is_far_from_linear
    assert Validator.of(task).plain_score(teacher.validation_logits) > 0.95


def test_a_teacher_gives_the_same_logits_by_each_route():
    graph = community_graph(1500, 6000, 8, 3)
    task = Task.build(graph.replace(y=(graph.x[:, 0] * graph.x[:, 1] > 0).astype(int)))
    teacher, nodes = fit_teacher(task), Validator.of(task).nodes
    whole = teacher.small_graph_logits(task.graph.adjacency, torch.tensor(task.graph.x))
    np.testing.assert_allclose(teacher.logits(task, nodes), teacher.validation_logits, atol=1e-3)
    np.testing.assert_allclose(whole[nodes], teacher.validation_logits, atol=1e-3)


def test_a_block_has_the_rows_of_the_normalised_adjacency(small_graph):
    adjacency, rows = small_graph.adjacency, np.arange(0, 400, 9)
    block = Block(adjacency, rows, adjacency.nnz, torch.device("cpu"))
    for found, whole in [
        (block.gcn, normalised(adjacency)),
        (block.mean, normalised(adjacency, 1, 0)),
    ]:
        expected = whole.toarray()[rows][:, block.sources]
        np.testing.assert_allclose(found.matrix.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_student_gives_the_same_on_a_receptive_field_as_on_the_whole(family):
    graph, nodes = community_graph(300, 600, 5, 3), np.arange(0, 300, 11)
    x = torch.tensor(graph.x)
    student = Student(
        family, x, Classification(3), torch.Generator().manual_seed(0), 0.01
    ).requires_grad_(False)
    whole = student(ReceptiveField.whole(graph.adjacency, x))
    part = student(ReceptiveField.around(graph.adjacency, x, nodes, 3))
    np.testing.assert_allclose(part, whole[nodes], atol=1e-4)
