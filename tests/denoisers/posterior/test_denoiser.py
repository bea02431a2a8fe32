import numpy as np
import pytest

import graphdecant as gd
from graphdecant.denoisers.posterior import Posterior
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph


@pytest.fixture(scope="module")
def clean():
    return community_graph(2000, 8000, 32, 5, homophily=0.95, separation=2.2)


def homophily(graph):
    first, second = graph.y[graph.edge_index]
    return np.average(first == second, weights=graph.edge_weight)


def test_random_edges_are_counted_and_lose_their_weight(clean):
    noisy = gd.perturb(clean, "random", 1.0)
    result = gd.condense(noisy, inductive=True)
    assert result.info["denoising"]["random_looking_share"] == pytest.approx(0.5, abs=0.12)
    assert homophily(noisy) < 0.6
    assert homophily(result.transform(noisy)) > 0.8
    hard = result.transform(noisy, weighted=False)
    assert homophily(hard) > 0.8
    assert set(hard.edge_weight) == {1}


def test_useless_edges_are_turned_down(clean):
    ends = np.random.default_rng(0).integers(2000, size=(2, 8000))
    assert gd.condense(clean.replace(edge_index=ends)).info["denoising"]["edge_gain"] <= 0.25


def test_edges_that_join_opposite_classes_are_kept():
    graph = community_graph(2000, 8000, 16, 2, separation=1.0)
    sides = [np.flatnonzero(graph.y == label) for label in (0, 1)]
    rng = np.random.default_rng(0)
    graph = graph.replace(edge_index=[rng.choice(side, 10_000) for side in sides])
    model = gd.train(gd.condense(graph), "sgc", validation=graph)
    assert np.mean((model.predict(graph) == graph.y)[graph.test_mask]) > 0.9


@pytest.mark.parametrize("recalibrate", [False, True])
def test_a_noisier_graph_is_cleaned_as_well_as_if_it_had_been_fitted(clean, recalibrate):
    result, noisy = gd.condense(clean, inductive=True), gd.perturb(clean, "random", 1.5)
    assert homophily(result.transform(noisy, recalibrate=recalibrate)) > 0.8


@pytest.mark.parametrize(
    ("kind", "validation_is_noisy"),
    [("labels", False), ("labels", True), ("similar-labels", False)],
)
def test_flipped_labels_are_mended(clean, kind, validation_is_noisy):
    start = clean.replace(val_mask=None) if validation_is_noisy else clean
    task = Task.build(gd.perturb(start, kind, 0.3))
    mended = Posterior().clean_task(Posterior().warm_up(task), task).graph
    assert np.mean((mended.y == clean.y)[mended.train_mask]) > 0.85


def test_transform_follows_the_rows_and_ignores_labels_and_ids(clean):
    noisy = gd.perturb(clean, "random", 0.5)
    result, order = gd.condense(noisy), np.random.default_rng(0).permutation(2000)
    shuffled = noisy.subgraph(order)
    bare = result.transform(gd.Graph(shuffled.edge_index, shuffled.x))
    difference = bare.adjacency - result.transform(noisy).subgraph(order).adjacency
    assert abs(difference).max() < 1e-3


@pytest.mark.parametrize("unit", [1e-40, 1024.0])
def test_the_unit_of_edge_weights_changes_nothing(clean, unit):
    heavy = clean.replace(edge_weight=np.full(clean.num_edges, unit))
    found, expected = (gd.condense(g).transform(g).adjacency for g in (heavy, clean))
    assert abs(found - expected).max() < 1e-3


@pytest.mark.parametrize("tail", [0.3, 0.7])
def test_skewed_weights_that_mean_nothing_cost_nothing(tail):
    graph = community_graph(1500, 7000, 16, 3, separation=1.0)
    counts = np.ceil(np.random.default_rng(0).pareto(tail, graph.num_edges)).clip(1, 1e12)

    def accuracy(graph):
        model = gd.train(gd.condense(graph), validation=graph)
        return np.mean((model.predict(graph) == graph.y)[graph.test_mask])

    assert accuracy(graph.replace(edge_weight=counts)) > accuracy(graph) - 0.02


def test_weights_that_mark_the_good_edges_are_kept():
    graph = community_graph(1500, 7000, 16, 3, homophily=0.5, separation=1.0)
    first, second = graph.y[graph.edge_index]
    result = gd.condense(graph.replace(edge_weight=np.where(first == second, 20, 1)))
    assert result.preparation.denoiser_state["weighting"]["given"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_random_edges_go_even_where_no_linear_model_can_tell(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1500, 2))
    graph = gd.Graph(rng.integers(1500, size=(2, 6000)), x, x[:, 0] * x[:, 1] > 0)
    assert np.mean(gd.train(gd.condense(graph, 40)).predict(graph) == graph.y) > 0.88
