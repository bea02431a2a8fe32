from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import graphdecant as gd
from graphdecant.denoisers.posterior import Posterior
from graphdecant.denoisers.posterior.labels import mend_labels
from graphdecant.denoisers.posterior.trust import fit_task_trust
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
from graphdecant.teachers.teacher import Teacher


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


def test_edges_stay_where_the_features_are_too_faint_to_judge_them():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 900, p=[0.6, 0.3, 0.1])
    x = rng.normal(size=(900, 12)) + 0.5 * np.eye(12)[y]
    sources = rng.integers(900, size=4050)
    alike = np.array([rng.choice(np.flatnonzero(y == k), 4050) for k in range(3)])
    alike = alike[y[sources], np.arange(4050)]
    targets = np.where(rng.random(4050) < 0.4, rng.integers(900, size=4050), alike)
    draw = rng.random(900)
    masks = {"val_mask": (draw > 0.5) & (draw < 0.65), "test_mask": draw > 0.65}
    task = Task.build(gd.Graph([sources, targets], x, y, **masks))
    state = Posterior().warm_up(task)
    assert state["summary"]["random_looking_share"] > 0.5
    assert Posterior().clean_task(state, task).graph.num_edges == task.graph.num_edges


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


def _cleaned(graph, **options):
    task = Task.build(graph, **options)
    return task, Posterior().clean_task(Posterior().warm_up(task), task)


def test_one_edge_set_serves_layers_with_and_without_weights(clean):
    noisy = gd.perturb(clean, "random", 1.0)
    result = gd.condense(noisy)
    weighted, unweighted = result.transform(noisy), result.transform(noisy, weighted=False)
    assert np.array_equal(weighted.edge_index, unweighted.edge_index)
    assert not Posterior().has_faint_edges(result.preparation.denoiser_state)


def test_edges_stay_where_the_class_is_how_a_node_differs_from_its_neighbours():
    graph = community_graph(3000, 12_000, 8, 20, homophily=0.9, separation=6)
    mean = graph.adjacency @ graph.x / graph.adjacency.sum(1).clip(1)[:, None]
    task, cleaned = _cleaned(graph.replace(y=(graph.x - mean)[:, :3].argmax(1)))
    assert cleaned.graph.num_edges > 0.97 * task.graph.num_edges
    assert cleaned.cached(Teacher, lambda: None) is not None


@pytest.mark.parametrize("metric", ["accuracy", "macro-f1", "balanced-accuracy"])
@pytest.mark.parametrize("seed", range(2))
def test_outcomes_that_are_hard_to_predict_are_not_mended(clean, metric, seed):
    risk = 1 / (1 + np.exp(1.5 - clean.x[:, 0] / clean.x[:, 0].std()))
    outcomes = np.random.default_rng(seed).random(clean.num_nodes) < risk
    task, cleaned = _cleaned(clean.replace(y=outcomes.astype(int)), metric=metric, seed=seed)
    assert np.array_equal(cleaned.graph.training_labels, task.graph.training_labels)


def test_labels_of_classes_that_validation_lacks_are_not_mended(clean):
    task = Task.build(clean)
    graph = task.graph.derive(val_mask=task.graph.val_mask & (task.graph.y == 0))
    assert mend_labels(task.on(graph, graph))[1] == 0


def test_only_a_noisier_graph_raises_the_share(clean):
    task = Task.build(clean, inductive=True)
    model = fit_task_trust(task).model
    graph, rng = clean.derive(x=task.scaling.apply(clean.x)), np.random.default_rng(0)

    def share(graph):
        return model.score(graph, task.device).model.final.share

    for nodes in (rng.permutation(2000), rng.permutation(2000)[:150], clean.y == 1, [0]):
        assert share(graph.subgraph(nodes)) == model.pairs.final.share
    assert share(gd.perturb(graph, "random", 1.0)) == pytest.approx(0.5, abs=0.1)


def test_noise_in_a_lattice_is_found_though_the_features_say_nothing():
    rng, cells = np.random.default_rng(0), np.indices((40, 40)).reshape(2, -1).T
    touching = np.nonzero(abs(cells[:, None] - cells).max(2) == 1)
    lattice = gd.Graph(touching, rng.normal(size=(1600, 4)), rng.integers(2, size=1600))
    task = Task.build(lattice)
    noisy = gd.perturb(task.graph, "random", 1.0)
    trusted = fit_task_trust(task).model.score(noisy, task.device).log_odds.numpy() > 0
    assert np.mean(trusted == (task.graph.adjacency[tuple(noisy.edge_index)] > 0)) > 0.9


def test_labelled_edges_show_that_look_alikes_mislead(clean):
    products = np.where(clean.y[:, None] == clean.y, -np.inf, clean.x @ clean.x.T)
    look_alikes = np.stack([np.arange(2000), products.argmax(1)])
    task = Task.build(clean.replace(edge_index=np.c_[clean.edge_index, look_alikes]))
    model = fit_task_trust(task).model
    first, second = task.graph.edge_index
    unseen = ~(task.graph.train_mask[first] & task.graph.train_mask[second])

    def auc(same_class):
        edges = replace(model, pairs=replace(model.pairs, same_class=same_class))
        found = edges.score(task.graph, task.device).log_agreement.numpy()
        return roc_auc_score((clean.y[first] == clean.y[second])[unseen], found[unseen])

    assert auc(model.pairs.same_class) > max(auc(None), 0.95)


def test_feature_neighbours_go_only_to_nodes_with_few_edges(clean):
    edges = fit_task_trust(Task.build(clean)).edges
    first, second = edges.feature_neighbours(3, 0.15).nonzero()
    degrees = edges.trusted_degrees
    assert 0 < len(first) <= 2 * (3 - degrees).clip(0).sum()
    assert np.minimum(degrees[first], degrees[second]).max() < 3
    assert not edges.adjacency[first, second].any()


def test_a_clean_graph_keeps_edges_whose_worth_a_rare_class_hides(shared_data):
    task = Task.build(gd.read(shared_data / "graphs" / "reddit_anomaly.npz").merged())
    clean = Posterior().clean_task(Posterior().warm_up(task), task)
    assert clean.graph.num_edges == task.graph.num_edges
