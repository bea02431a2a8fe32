import dataclasses
import json
import random
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import graphdecant as gd
from graphdecant.models.base import Architecture
from graphdecant.models.gcn import GCN
from graphdecant.synthetic import community_graph

ALL = Architecture.built_in
FLOOR = {"mlp": 0.7}  # the features alone say less
ON_CONDENSED = [name for name in ALL if name != "elu-gcn"]


@pytest.fixture(scope="module")
def graph():
    return community_graph(300, 1500, 16, 3, homophily=0.9, separation=2.0)


@pytest.fixture(scope="module")
def result(graph):
    return gd.condense(graph, 15, denoiser=None)


def accuracy(model, graph):
    return np.mean((model.predict(graph) == graph.y)[graph.test_mask])


def same_weights(first, second):
    return all(np.array_equal(first.weights[name], second.weights[name]) for name in first.weights)


def global_state():
    return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002


@pytest.mark.parametrize("name", ALL)
def test_every_model_learns_saves_and_serves_another_graph(name, graph, tmp_path):
    model = gd.train(graph, name, epochs=40)
    assert accuracy(model, graph) > FLOOR.get(name, 0.8)
    json.dumps(model.info, allow_nan=False)
    model.save(tmp_path / "m.decant")
    loaded = gd.load(tmp_path / "m.decant")
    np.testing.assert_array_equal(loaded.predict_proba(graph), model.predict_proba(graph))
    seen = gd.train(graph.subgraph(~graph.test_mask), name, epochs=40)
    unlabelled = gd.Graph(graph.edge_index, graph.x)
    assert np.mean((seen.predict(unlabelled) == graph.y)[graph.test_mask]) > FLOOR.get(name, 0.8)


@pytest.mark.parametrize("name", ON_CONDENSED)
def test_every_model_learns_from_a_condensed_result(name, graph, result):
    assert accuracy(gd.train(result, name, validation=graph, epochs=30), graph) > FLOOR.get(
        name, 0.8
    )


@pytest.mark.parametrize("name", ALL)
def test_only_the_seed_and_the_visible_data_decide(name, graph):
    Architecture.resolve(name)
    before = global_state()
    model = gd.train(graph, name, epochs=5)
    assert global_state() == before
    other_test_labels = graph.replace(y=np.where(graph.test_mask, (graph.y + 1) % 3, graph.y))
    order = np.random.default_rng(0).permutation(graph.num_nodes)
    shuffled = other_test_labels.subgraph(order)
    assert same_weights(model, gd.train(shuffled, name, epochs=5))
    assert not same_weights(model, gd.train(graph, name, epochs=5, seed=1))
    expected = model.predict_proba(graph)[order]
    np.testing.assert_allclose(model.predict_proba(shuffled), expected, atol=1e-4)


@pytest.mark.parametrize("name", ALL)
def test_dense_and_sparse_words_agree(name, graph):
    words = (np.random.default_rng(0).random((graph.num_nodes, 100)) < 0.1).astype(np.float32)
    forms = [graph.replace(x=x) for x in (words, sp.csr_array(words))]
    first, second = (gd.train(form, name, epochs=4) for form in forms)
    assert name in ("auto", "metapath") or first.info["settings"]["input_dropout"] == 0.5
    np.testing.assert_allclose(
        first.predict_proba(forms[1]), second.predict_proba(forms[0]), atol=1e-4
    )


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("labels", [[3, 7, -1, -1], [5, 5, 5, -1]], ids=["one each", "one class"])
def test_a_graph_with_no_edges_a_zero_row_and_hardly_any_labels(name, labels):
    tiny = gd.Graph(np.empty((2, 0), int), [[1.0, 0], [0, 1], [1, 0], [0, 0]], labels)
    model = gd.train(tiny, name, epochs=40)
    assert model.predict(tiny)[:3].tolist() == [labels[0], labels[1], labels[0]]
    assert model.predict_proba(tiny.subgraph([0])).sum() == pytest.approx(1)


def test_text_labels_come_back_as_text(graph):
    named = graph.replace(y=np.array(["emu", "cat", "dog"])[graph.y])
    model = gd.train(gd.condense(named, 15, denoiser=None), validation=named, epochs=30)
    assert model.classes.tolist() == ["cat", "dog", "emu"]
    assert np.mean(model.predict(named) == named.class_names[named.y]) > 0.8


def test_a_result_trains_without_validation_and_says_so(graph, result):
    model = gd.train(result)
    assert accuracy(model, graph) > 0.85
    assert model.info["validation"] is None
    assert "not calibrated" in model.info["notes"][0]


def test_validation_never_uses_a_condensed_node(graph):
    bare = graph.replace(train_mask=~graph.test_mask, val_mask=None)
    result = gd.condense(bare, 15, denoiser=None)
    held = result.holdout.apply(bare).val_mask
    marked = bare.replace(
        train_mask=held,
        val_mask=bare.train_mask & ~held,
    )
    models = [gd.train(result, validation=later, epochs=20) for later in (bare, marked)]
    assert models[0].info["validation"]["nodes"] == held.sum()
    assert models[0].info == models[1].info


def test_a_result_too_small_to_spare_a_label_trains_without_validation():
    tiny = gd.Graph([[0, 2], [1, 3]], np.eye(4), [0, 0, 1, 1])
    model = gd.train(gd.condense(tiny, 2, denoiser=None), validation=tiny, epochs=20)
    assert model.info["validation"] is None
    assert model.predict(tiny).tolist() == [0, 0, 1, 1]


def test_inductive_validation_never_sees_a_test_node(graph):
    result = gd.condense(graph, 15, denoiser=None, inductive=True)
    changed = graph.replace(x=np.where(graph.test_mask[:, None], 50, graph.x))
    for source in (lambda g: result, lambda g: g):
        first, second = (
            gd.train(
                source(g), validation=g, epochs=10, inductive=None if source(g) is result else True
            )
            for g in (graph, changed)
        )
        assert first.info == second.info


@pytest.mark.parametrize("name", ["gcn", "sage"])
def test_the_validation_score_is_that_of_predict_with_its_denoiser(name, graph):
    noisy = gd.perturb(graph, "random", 1.0, 0)
    model = gd.train(gd.condense(noisy, 15), name, validation=noisy, epochs=5)
    right = (model.predict(noisy) == noisy.y)[noisy.val_mask]
    assert model.info["validation"]["score"] == right.mean()


def test_a_separate_validation_graph_frees_every_label(graph):
    bare = graph.replace(val_mask=None, train_mask=graph.train_mask)
    assert same_weights(gd.train(bare, validation=graph, epochs=8), gd.train(graph, epochs=8))


def test_a_sample_of_many_validation_nodes_chooses_the_epoch(graph, monkeypatch):
    monkeypatch.setattr("graphdecant.models.training_data.MAX_VALIDATION_NODES", 12)
    assert 12 <= gd.train(graph, epochs=2).info["validation"]["nodes"] <= 15


def test_confidence_is_calibrated():
    hard = community_graph(3000, 3000, 8, 3, separation=0.8)
    model = gd.train(gd.condense(hard, 30, denoiser=None), validation=hard, epochs=60)
    found, y = model.predict_proba(hard)[hard.test_mask], hard.y[hard.test_mask]
    assert found.max(1).mean() == pytest.approx(accuracy(model, hard), abs=0.08)
    sharpened = (found**power for power in (1, 0.6, 1.6))
    losses = [-np.log(p[np.arange(len(y)), y] / p.sum(1)).mean() for p in sharpened]
    assert np.argmin(losses) == 0


def test_a_sacrificed_class_is_announced_and_a_balanced_metric_finds_it():
    rng = np.random.default_rng(0)
    rare = rng.random(1500) < 0.04
    x = rng.standard_normal((1500, 2)) + 0.7 * rare[:, None]
    uneven = gd.Graph(np.empty((2, 0), int), x, np.where(rare, "rare", "common"))
    assert "'rare'" in gd.train(uneven, epochs=100, metric="accuracy").info["notes"][0]
    balanced = gd.train(uneven, epochs=100, metric="balanced-accuracy")
    assert np.mean(balanced.predict(uneven)[rare] == "rare") > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gnn"}, "model is 'gnn'; choose from auto, gcn, sgc"),
        ({"epochs": 0}, "epochs is 0"),
        ({"hidden": 2.5}, "hidden is 2.5"),
        ({"seed": -1}, "seed is -1"),
        ({"metric": "auc"}, "metric is 'auc'"),
        ({"validation": "cora.npz"}, "validation must be a Graph"),
        ({"scaling": "none"}, "already scaled"),
        ({"model": GCN(learning_rate=1e30)}, "not finite"),
        ({"model": "elu-gcn"}, "every node of a condensed graph is labelled"),
    ],
)
def test_bad_options_are_named(result, options, message):
    with pytest.raises(gd.InputError, match=message):
        gd.train(result, **options)


def test_unusable_graphs_are_refused(graph, result):
    with pytest.raises(gd.InputError, match="no validation node"):
        gd.train(result, validation=graph.replace(val_mask=None))
    with pytest.raises(gd.InputError, match="source must be"):
        gd.train("cora.npz")
    with pytest.raises(gd.InputError, match="x has 3 columns"):
        gd.train(result, "graphsage", epochs=1).predict(graph.replace(x=graph.x[:, :3]))


def test_training_imports_no_slow_library():
    script = (
        "import sys, graphdecant as gd; from graphdecant.synthetic import community_graph\n"
        "g = community_graph(60, 200, 4, 2)\n"
        "for m in 'gcn sgc sage appnp mlp gin deep elu-gcn'.split():\n"
        "    gd.train(g, m, epochs=1).predict(g)\n"
        "print(*{'torch_geometric', 'sklearn', 'matplotlib', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize("width", [32, 600])
def test_the_default_decay_leaves_few_uneven_labels_enough_to_learn(width):
    graph = community_graph(800, 4000, width, 2, homophily=0.9, separation=2.0)
    first, second = (np.flatnonzero(graph.train_mask & (graph.y == k)) for k in (0, 1))
    few = graph.replace(train_mask=np.isin(np.arange(800), np.r_[first[:30], second[:6]]))
    default, light = (gd.train(few, GCN(weight_decay=d, epochs=150)) for d in (None, 5e-4))
    assert accuracy(default, graph) > max(accuracy(light, graph) - 0.05, 0.65)


@pytest.mark.parametrize("name", ["gcn", "gcn-lpa"])
def test_soft_labels_teach_in_place_of_hard_ones(name, graph, result):
    turned = result.graph.derive(y_soft=np.roll(result.graph.y_soft, 1, axis=1))
    shuffled = turned.subgraph(np.arange(turned.num_nodes)[::-1])
    for source in (dataclasses.replace(result, graph=turned), shuffled):
        model = gd.train(source, name, epochs=60)
        assert model.info["trained_on"] == "condensed graph"
        assert np.mean(model.predict(graph) == (graph.y + 1) % 3) > 0.8


def test_features_in_another_unit_are_refused_unless_allowed(graph, result):
    shifted, model = graph.replace(x=1000 * graph.x + 5000), gd.train(graph, epochs=1)
    for call in (
        model.predict,
        model.predict_proba,
        lambda g, **o: gd.train(graph, validation=g, epochs=1, **o),
    ):
        with pytest.raises(gd.InputError, match="allow_shift=True"):
            call(shifted)
        call(shifted, allow_shift=True)


def test_a_results_graph_trains_as_the_result_does(graph, result):
    models = (gd.train(source, validation=graph, epochs=20) for source in (result, result.graph))
    np.testing.assert_allclose(*(model.predict_proba(graph) for model in models), atol=1e-3)


def test_a_column_that_restates_the_label_is_named(graph):
    leaking = graph.replace(x=np.c_[graph.x, graph.y])
    assert any("16" in note for note in gd.train(leaking, epochs=5).info["notes"])
