import json
import logging

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.metrics import r2_score

import graphdecant as gd
from graphdecant._ops import blocks
from graphdecant._ops.hops import ANY
from graphdecant._ops.tensors import CPU
from graphdecant.data.target import Classification
from graphdecant.models.auto import Auto
from graphdecant.models.auto.blend import fit_blend
from graphdecant.models.auto.labels import FAINT, LabelMemory, node_keys
from graphdecant.models.auto.statistics import Statistics, table_rows
from graphdecant.models.auto.walker import Walker
from graphdecant.models.training_data import TrainingData
from graphdecant.synthetic import community_graph


def split(count):
    turn = np.random.default_rng(1).permutation(count) % 5
    return {"train_mask": turn < 3, "val_mask": turn == 3, "test_mask": turn == 4}


def ring(count, reach=3):
    starts = np.arange(count).repeat(reach)
    return np.stack([starts, (starts + np.tile(np.arange(1, reach + 1), count)) % count])


def accuracy(model, graph, **options):
    return np.mean((model.predict(graph, **options) == graph.y)[graph.test_mask])


@pytest.fixture(scope="module")
def regions():
    """Stretches of a ring share a class, of which the features say nothing."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=30).repeat(20)
    return gd.Graph(ring(600), rng.normal(size=(600, 4)), y, **split(600))


@pytest.fixture(scope="module")
def model(regions):
    return gd.train(regions)


def test_statistics_match_a_loop_over_the_nodes(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 200)
    rng = np.random.default_rng(0)
    edges, x = rng.integers(28, size=(2, 70)), rng.normal(size=(30, 3))
    graph = gd.Graph(edges, x, edge_weight=rng.uniform(0.5, 2, 70))
    columns = Statistics.plain(3, None).columns(Walker(graph))
    links = graph.adjacency.toarray()
    mean, degree = links / links.sum(1, keepdims=True).clip(1e-9), np.log1p((links > 0).sum(1))
    for node, row in enumerate(table_rows(columns, np.arange(30)).numpy()):
        hops = [np.linalg.matrix_power(mean, hop)[node] @ x for hop in range(5)]
        near = x[links[node] > 0] if links[node].any() else np.zeros((1, 3))
        spread = np.sqrt(mean[node] @ (x - hops[1]) ** 2)
        others = [degree[node], mean[node] @ degree], hops[0] - hops[1], spread
        expected = np.concatenate([*hops, *others, near.min(0), near.max(0)])
        np.testing.assert_allclose(row, expected, atol=1e-5)


def test_label_statistics_never_hold_a_nodes_own_label(regions):
    nodes, walker = np.flatnonzero(regions.train_mask), Walker(regions)
    memory = LabelMemory.fit(TrainingData(regions, None, Classification(3), False, 0, CPU))
    place, everyone, mean = memory.places(regions), np.arange(600), walker.hops[ANY]
    before = table_rows(memory.columns(walker, place), everyone)
    centred = (np.eye(3)[regions.y] - np.eye(3)[regions.y[nodes]].mean(0)) * (place >= 0)[:, None]
    expected = (mean.matrix @ centred) / (mean.matrix @ (place >= 0) + FAINT)[:, None]
    np.testing.assert_allclose(before[:, :3], expected, atol=1e-3)
    for node in nodes[:5]:
        memory.values[place[node]] += 100
        after = table_rows(memory.columns(walker, place), everyone)
        assert torch.equal(after[node], before[node])
        assert not torch.equal(after[node + 1], before[node + 1])
        before = after


def test_keys_follow_ids_and_features_but_not_their_storage(regions):
    x = np.where(regions.x > 0, regions.x, 0)
    graph, keys = regions.replace(x=x), node_keys(regions.replace(x=x))
    assert len(set(keys)) == 600
    np.testing.assert_array_equal(node_keys(graph.derive(x=sp.csr_array(x))), keys)
    np.testing.assert_array_equal(node_keys(graph.subgraph([7, 3])), keys[[7, 3]])
    assert not np.isin(node_keys(graph.replace(x=x + 1)), keys).any()


def test_neighbours_labels_help_but_are_not_read_from_the_graph(model, regions):
    assert model.info["model"] == "auto"
    assert (
        accuracy(model, regions) > 0.85 > accuracy(gd.train(regions, Auto(labels=False)), regions)
    )
    expected = model.predict_proba(regions)
    for other in (gd.Graph(regions.edge_index, regions.x), regions.replace(y=regions.y[::-1])):
        np.testing.assert_array_equal(model.predict_proba(other), expected)


def test_a_grown_graph_keeps_the_labels_and_a_far_part_does_without(model, regions):
    edges = np.c_[regions.edge_index, regions.edge_index + 600]
    grown = model.predict_proba(gd.Graph(edges, np.r_[regions.x, regions.x]))
    np.testing.assert_allclose(grown[:600], model.predict_proba(regions), atol=1e-5)
    strangers = regions.replace(node_ids=np.arange(600) + 1000)
    np.testing.assert_allclose(grown[600:], model.predict_proba(strangers), atol=1e-5)


@pytest.mark.parametrize("changed", ["features", "edges"])
def test_another_graph_with_the_same_ids_gets_no_labels(model, regions, changed, caplog):
    order = np.random.default_rng(2).permutation(600)
    edges = order[regions.edge_index] if changed == "edges" else regions.edge_index
    other = gd.Graph(edges, regions.x[order] if changed == "features" else regions.x)
    with caplog.at_level(logging.WARNING, "graphdecant"):
        found = model.predict_proba(other)
    assert "lacks the training nodes" in caplog.text
    renamed = other.replace(node_ids=np.arange(600) + 1000)
    np.testing.assert_array_equal(found, model.predict_proba(renamed))


def test_the_saved_labels_open_only_to_most_of_the_training_nodes(model, regions, tmp_path):
    model.save(tmp_path / "m.decant")
    memory, graph = gd.load(tmp_path / "m.decant").network.memory, model.preparation.apply(regions)
    nodes, share = memory.nodes(memory.places(graph)), np.random.default_rng(0).random(360)
    assert model.info["holds_labels"]
    assert not memory.values.size and not memory.edges.size
    opened = memory.opened(graph, np.where(share < 0.92, nodes, -1))
    np.testing.assert_array_equal(
        opened.values.argmax(1), regions.y[opened.nodes(opened.places(graph))]
    )
    assert memory.opened(graph, np.where(share < 0.6, nodes, -1)) is None
    assert memory.opened(graph.derive(x=graph.x + 1), nodes) is None


def test_a_saved_model_confirms_no_guess_at_one_nodes_features(model, regions):
    memory, graph = model.network.memory, model.preparation.apply(regions)
    np.testing.assert_array_equal(memory.places(graph.derive(x=graph.x + 1)), memory.places(graph))
    stored = model.weights["ensemble"].tobytes()
    assert not any(key.tobytes() in stored for key in node_keys(graph)[regions.train_mask][:50])


def test_a_training_id_with_other_features_lends_no_label(model, regions):
    graph, node = model.preparation.apply(regions), np.flatnonzero(regions.train_mask)[0]
    changed = graph.derive(x=graph.x + (np.arange(600) == node)[:, None].astype(np.float32))
    places = model.network.memory.recall(changed)[1]
    assert places[node] == -1 and (places >= 0).sum() == 359


def test_labels_that_say_nothing_are_not_kept(regions):
    model = gd.train(regions.replace(y=(regions.x[:, 0] > 0).astype(int)))
    assert model.network.memory is None


def test_validation_scores_what_predict_gives(model, regions):
    right = (model.predict(regions) == regions.y)[regions.val_mask]
    assert model.info["validation"]["score"] == pytest.approx(right.mean(), abs=0.02)
    assert model.info["without_labels"] < 0.8


def test_a_file_and_small_blocks_give_the_same_predictions(model, regions, tmp_path, monkeypatch):
    expected = model.predict_proba(regions)
    json.dumps(model.info, allow_nan=False)
    model.save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant")
    np.testing.assert_array_equal(loaded.predict_proba(regions), expected)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 4000)
    np.testing.assert_allclose(loaded.predict_proba(regions), expected, atol=1e-5)


def test_random_edges_are_dropped_and_the_denoiser_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2))
    graph = gd.Graph(ring(1500), x)
    graph = graph.replace(y=(graph.adjacency @ x[:, 0] > 0).astype(int), **split(1500))
    noisy = gd.perturb(graph, "random", 1.0)
    model = gd.train(noisy, Auto(members=("trees",)))
    assert model.info["denoising"]
    plain = gd.train(noisy, Auto(members=("trees",), denoise=False))
    assert accuracy(model, noisy) > accuracy(plain, noisy) + 0.03
    model.save(tmp_path / "m.decant")
    np.testing.assert_array_equal(
        gd.load(tmp_path / "m.decant").predict(noisy), model.predict(noisy)
    )


def test_inductive_training_sees_no_test_node(regions):
    first = gd.train(regions, inductive=True, epochs=20)
    x = np.where(regions.test_mask[:, None], 0, regions.x)
    second = gd.train(regions.replace(x=x), inductive=True, epochs=20)
    np.testing.assert_array_equal(first.predict_proba(regions), second.predict_proba(regions))
    assert accuracy(first, regions) > 0.8


def test_it_learns_what_no_mean_shows():
    rng = np.random.default_rng(0)
    graph = gd.Graph(rng.integers(1500, size=(2, 4500)), rng.normal(size=(1500, 3)))
    largest = (graph.adjacency * (graph.x[:, 0] + 10)).max(1).toarray()
    graph = graph.replace(y=((largest > 11.2) ^ (graph.x[:, 1] > 0)).astype(int), **split(1500))
    assert accuracy(gd.train(graph), graph) > 0.9


def test_the_blend_drops_a_useless_member_and_stays_even_on_few_nodes():
    generator = torch.Generator().manual_seed(0)
    y = torch.randint(3, (3000,), generator=generator)
    outputs = torch.randn(3, 3000, 3, generator=generator)
    outputs[:2] += torch.eye(3)[y]
    weights = fit_blend(outputs, y, Classification(3))
    assert weights.tolist() == pytest.approx([1, 1, 0], abs=0.2)
    assert fit_blend(outputs[:2, :6], y[:6], Classification(3)).std() < 0.3


@pytest.mark.parametrize("members", [("trees",), ("perceptron",), ("sgc", "trees")])
def test_members_can_be_named(small_graph, members):
    model = gd.train(small_graph, Auto(members=members, labels=False), epochs=30, hidden=8)
    assert {member["name"] for member in model.info["members"]} == set(members)
    assert model.info["epoch"] <= model.info["settings"]["epochs"] == 30
    assert accuracy(model, small_graph) > 0.7


@pytest.mark.parametrize("members", ["trees", (), ("auto",), ("forest",)])
def test_unknown_members_are_refused(members):
    with pytest.raises(gd.InputError, match="members is"):
        Auto(members=members)


def test_trees_with_nothing_to_split_give_the_rates():
    graph = gd.Graph(np.zeros((2, 0), int), np.ones((200, 2)), (np.arange(200) < 50).astype(int))
    found = gd.train(graph, Auto(members=("trees",))).predict_proba(graph)
    np.testing.assert_allclose(found[:, 1], 0.25, atol=0.05)


def test_a_thousand_classes():
    graph = community_graph(2500, 8000, 16, 1000, homophily=0.9, separation=8.0)
    assert accuracy(gd.train(graph, epochs=3, hidden=32), graph) > 0.1


def test_a_condensed_result_gets_the_network_that_validates_best(small_graph):
    result = gd.condense(small_graph, 20)
    model = gd.train(result, validation=small_graph, epochs=20)
    scores = {member["name"]: member["score"] for member in model.info["members"]}
    assert len(scores) == 4 and scores[model.info["model"]] == max(scores.values())
    named = gd.train(result, model.info["model"], validation=small_graph, epochs=20)
    np.testing.assert_array_equal(
        named.predict_proba(small_graph), model.predict_proba(small_graph)
    )


@pytest.mark.parametrize(("own_share", "expected"), [(0.0, "gcn"), (1.0, "sage")])
def test_without_validation_the_soft_labels_choose(own_share, expected):
    graph = gd.Graph(ring(200), np.random.default_rng(0).normal(size=(200, 2)))
    step = (graph.adjacency + sp.eye_array(200)) / 7
    logits = 2 * own_share * graph.x + 2 * (1 - own_share) * (step @ (step @ graph.x))
    soft = torch.tensor(logits).softmax(1).numpy()
    assert gd.train(graph.replace(y=soft.argmax(1), y_soft=soft)).info["model"] == expected


@pytest.mark.parametrize("where", ["files", "cluster"])
def test_a_stored_graph_trains_and_predicts_within_a_budget(
    model, regions, where, tmp_path, monkeypatch, request
):
    expected = model.predict_proba(regions)
    gd.export(regions, tmp_path / "a.graph")
    stored, options = gd.read(tmp_path / "a.graph"), {"memory": "1MB"}
    if where == "cluster":
        options = {"client": request.getfixturevalue("dask_client")}
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 16_000)
    np.testing.assert_allclose(model.predict_proba(stored, **options), expected, atol=1e-5)
    if where == "files":
        assert accuracy(gd.train(stored, **options), regions) > 0.85


def test_a_number(regions):
    y = 50 + 10 * np.sin(np.arange(600) / 10) + 3 * regions.x[:, 0]
    graph = gd.Graph(regions.edge_index, regions.x, y, **split(600))
    assert r2_score(y[graph.test_mask], gd.train(graph).predict(graph)[graph.test_mask]) > 0.85


def test_tags(regions):
    y = np.c_[regions.y == 0, regions.y < 2, regions.x[:, 0] > 0, np.zeros(600)].astype(int)
    graph = gd.Graph(regions.edge_index, regions.x, y, **split(600))
    assert accuracy(gd.train(graph), graph) > 0.92


@pytest.mark.parametrize("metric", ["roc-auc", "average-precision", "balanced-accuracy"])
def test_one_positive_among_the_validation_nodes(regions, metric):
    y = np.zeros(600, int)
    y[np.r_[np.flatnonzero(regions.train_mask)[:3], np.flatnonzero(regions.val_mask)[0]]] = 1
    graph = regions.replace(y=y, x=regions.x + 5 * y[:, None])
    found = gd.train(graph, metric=metric).predict_proba(graph)[:, 1]
    assert found[y == 1].min() > np.quantile(found, 0.95) and found.mean() < 0.03


def test_a_constant_number(regions):
    graph = gd.Graph(regions.edge_index, regions.x, np.full(600, 2.5), **split(600))
    np.testing.assert_allclose(gd.train(graph).predict(graph), 2.5)
