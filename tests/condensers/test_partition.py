import numpy as np
import pytest
import scipy.sparse as sp

import graphdecant as gd
from graphdecant._ops.adjacency import normalised
from graphdecant.condensers.partition import Partition
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
from graphdecant.teachers.linear import final_probe
from graphdecant.teachers.validation import Validator


def accuracy(graph, network="gcn", **options):
    model = gd.train(gd.condense(graph, denoiser=None, **options), network, validation=graph)
    return np.mean((model.predict(graph) == graph.y)[graph.test_mask])


def with_split(x, y):
    role = np.arange(len(y)) % 4
    return gd.Graph(None, x, y, val_mask=role == 0, test_mask=role == 1)


def test_one_plain_centre_is_its_class_mean_of_smoothed_features(small_graph):
    result = gd.condense(small_graph, 4, method=Partition(refine=False), denoiser=None)
    step = normalised(small_graph.adjacency)
    smooth = step @ step @ result.transform(small_graph).x
    means = [smooth[small_graph.train_mask & (small_graph.y == k)].mean(0) for k in range(4)]
    np.testing.assert_allclose(result.graph.x, means, atol=1e-5)


def test_refining_finds_a_boundary_that_class_means_miss():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    x = rng.normal(size=(2000, 12)) * 0.3 + rng.normal(size=(2000, 4)) @ rng.normal(size=(4, 12))
    x[:, 0] += 1.5 * y
    graph = with_split(x, y)
    assert accuracy(graph, "sage", size=2, method=Partition(refine=False)) < 0.85
    assert accuracy(graph, "sage", size=10) > 0.9


def test_plain_centres_stay_where_no_line_separates_the_classes():
    x = np.random.default_rng(0).normal(size=(2000, 2))
    assert accuracy(with_split(x, (x[:, 0] * x[:, 1] > 0).astype(int)), size=40) > 0.9


@pytest.mark.parametrize(("classes", "floor"), [(3, 0.93), (5, 0.83)])
def test_ordered_classes_keep_their_parallel_borders(classes, floor):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 12))
    level = x @ rng.normal(size=12)
    y = np.searchsorted(np.quantile(level, np.arange(1, classes) / classes), level)
    assert accuracy(with_split(x, y), "auto") > floor


@pytest.mark.parametrize("features", [4, 24])
def test_many_classes_in_few_dimensions_come_close_to_the_true_means(features):
    rng = np.random.default_rng(0)
    means, y = rng.normal(size=(20, features)) * 4 / features**0.5, rng.integers(20, size=3000)
    graph = with_split(means[y] + rng.normal(size=(3000, features)), y)
    nearest = np.linalg.norm(graph.x[:, None] - means, axis=2).argmin(1)
    assert accuracy(graph) > np.mean((nearest == y)[graph.test_mask]) - 0.06


def test_labels_that_are_no_classes_are_pointed_out(small_graph):
    signed = small_graph.replace(y=np.where(small_graph.y == 0, 1, -1))
    assert "-1 means unknown" in gd.condense(signed).info["notes"][0]
    with pytest.raises(gd.InputError, match="not a class"):
        gd.condense(small_graph.replace(y=np.arange(400)))


def test_few_labels_are_extended_and_it_pays():
    graph = community_graph(2500, 9000, 200, 4, homophily=0.85, separation=1.4)
    few = np.zeros(2500, bool)
    for label in range(4):
        few[np.flatnonzero(graph.train_mask & (graph.y == label))[:4]] = True
    graph = graph.replace(train_mask=few)
    assert "model-labelled" in gd.condense(graph, denoiser=None).info["notes"][0]
    assert accuracy(graph) > accuracy(graph, method=Partition(extend=False)) + 0.02


def test_a_sacrificed_class_is_announced_and_a_balanced_metric_saves_it():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.04).astype(int)
    graph = with_split(rng.normal(size=(4000, 4)) + 0.5 * y[:, None], y)
    assert "class 1 " in gd.condense(graph, metric="accuracy").info["notes"][-1]
    result = gd.condense(graph, metric="balanced-accuracy")
    predicted = gd.train(result, validation=graph).predict(graph)
    assert predicted[graph.test_mask & (y == 1)].mean() > 0.5


def test_classes_that_blur_into_their_neighbours_keep_the_linear_models_accuracy():
    graph = community_graph(8000, 80_000, 64, 24, homophily=0.6, separation=1.0)
    task = Task.build(graph)
    possible = Validator.of(task).plain_score(final_probe(task).validation_logits)
    model = gd.train(gd.condense(graph, denoiser=None), "gcn", validation=graph)
    assert model.info["validation"]["score"] > possible - 0.025


RING = [np.arange(12), (np.arange(12) + 1) % 12]
NOISE = np.random.default_rng(0).normal(size=(12, 3))
AWKWARD = {
    "one node": (None, [[1.0]], [0]),
    "two nodes": ([[0], [1]], [[1.0], [2.0]], [0, 1]),
    "one class": (RING, NOISE, [5] * 12),
    "a class for each node": (RING, NOISE, np.arange(12)),
    "features of zero": (RING, np.zeros((12, 3)), [0, 1] * 6),
    "empty sparse features": (RING, sp.csr_array((12, 300)), [0, 1] * 6),
    "identical rows": (RING, np.ones((12, 3)), [0, 1] * 6),
    "huge features": (RING, NOISE * 1e30, [0, 1] * 6),
    "complete": (np.argwhere(np.ones((12, 12))).T, NOISE, [0, 1, 2] * 4),
    "star": ([[0] * 11, np.arange(1, 12)], NOISE, [0, 1] * 6),
    "one label": (RING, NOISE, [3] + [-1] * 11),
    "two labels": (RING, NOISE, [3, 4] + [-1] * 10),
}


@pytest.mark.parametrize("inductive", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_graphs_keep_every_class(name, inductive, monkeypatch):
    monkeypatch.setattr("graphdecant.teachers.mlp.MAX_STEPS", 120)
    graph = gd.Graph(*AWKWARD[name])
    result = gd.condense(graph, inductive=inductive)
    assert np.array_equal(result.graph.classes(), graph.classes())
    for options in ({}, {"weighted": False}, {"recalibrate": True}):
        assert np.isfinite(result.transform(graph, **options).edge_weight).all()
    assert len(gd.audit(graph).edges) == graph.num_edges


def neighbours_decide(nodes=3000):
    """The class is whether a node's first feature is above its neighbours' mean."""
    graph = community_graph(nodes, 4 * nodes, 6, 12, homophily=0.95, separation=4)
    mean = normalised(graph.adjacency, 1, 0, self_loops=False) @ graph.x[:, 0]
    return graph.replace(y=(graph.x[:, 0] > mean).astype(int))


@pytest.mark.parametrize("size", [100, None])
def test_graphsage_learns_how_a_node_differs_from_its_neighbours(size):
    graph = neighbours_decide()
    result = gd.condense(graph, size)
    assert result.graph.num_edges > result.graph.num_nodes
    model = gd.train(result, "sage", validation=graph)
    assert np.mean((model.predict(graph) == graph.y)[graph.test_mask]) > 0.9
    assert np.linalg.matrix_rank(result.graph.x, tol=1e-3) < graph.num_features


def test_a_hard_graph_is_given_more_nodes_than_an_easy_one_and_the_choice_is_said():
    easy = gd.condense(community_graph(2000, 8000, 8, 2, separation=3))
    x = np.random.default_rng(0).normal(size=(3000, 4))
    hard = gd.condense(with_split(x, (x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3] > 0).astype(int)))
    assert easy.graph.num_nodes == 20 < hard.graph.num_nodes
    assert f"Chose size {hard.graph.num_nodes} " in " ".join(hard.info["notes"])


def test_soft_labels_are_probabilities_that_mostly_agree_with_the_hard_ones(small_graph):
    small = gd.condense(small_graph, 40).graph
    np.testing.assert_allclose(small.y_soft.sum(1), 1, atol=1e-5)
    assert np.bincount(small.y).tolist() == [10] * 4
    assert np.mean(small.y_soft.argmax(1) == small.y) > 0.9
    assert small.y_soft.max(1).min() < 0.9


def test_validation_nodes_that_lack_a_common_class_do_not_choose():
    graph = community_graph(1500, 6000, 8, 3)
    lopsided = graph.replace(val_mask=graph.val_mask & (graph.y == 0), train_mask=graph.train_mask)
    assert "No validation node is of class 1" in gd.condense(lopsided).info["notes"][0]
    assert accuracy(lopsided) > accuracy(graph) - 0.04


def test_many_classes_with_faint_features_still_teach_a_gcn():
    graph = community_graph(20_000, 140_000, 96, 40, homophily=0.65, separation=0.9)
    task = Task.build(graph)
    possible = Validator.of(task).plain_score(final_probe(task).validation_logits)
    model = gd.train(gd.condense(graph, 400, denoiser=None), "gcn", validation=graph)
    assert model.info["validation"]["score"] > possible - 0.05
