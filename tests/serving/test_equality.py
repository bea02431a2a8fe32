"""After additions, a scorer gives what the batch gives on the grown graph."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch_geometric.nn import GCN, GraphSAGE

import graphdecant as gd
from graphdecant.denoisers.posterior import Posterior
from graphdecant.denoisers.posterior.relational.cleaning import RelationalCleaner
from graphdecant.models.auto import Auto
from graphdecant.models.base import Architecture
from graphdecant.preprocessing.task import Task
from graphdecant.synthetic import community_graph
from graphdecant.synthetic.relational import bibliography_graph, flow_graph

STORED = Path(__file__).parents[1] / "stored"


def test_the_default_denoiser_is_followed_without_another_pass(gcn, whole, follows, passes):
    scorer = follows(gcn, whole)
    assert len(passes) == 1
    assert np.array_equal(scorer.predict(whole.node_ids), gcn.predict(whole))
    assert (scorer.graph.adjacency != whole.adjacency).nnz == 0


@pytest.mark.parametrize("name", [name for name in Architecture.built_in if name != "auto"])
def test_every_network(whole, follows, passes, name):
    follows(gd.train(whole, name, epochs=3), whole)
    assert len(passes) == 1


@pytest.mark.parametrize("noise", [0, 1.0])
def test_auto_with_labels_and_its_own_denoiser(whole, follows, passes, noise):
    graph = gd.perturb(whole.replace(x=whole.x[:, : 3 + 9 * int(noise)]), "random", noise)
    model = gd.train(graph, Auto(members=("trees", "perceptron", "gcn"), epochs=20))
    assert model.network.denoising if noise else model.network.memory
    follows(model, graph, (8, 7, 3, 0))
    assert len(passes) == 1


def test_labels_begin_to_help_once_the_training_nodes_have_arrived(whole, follows, caplog):
    graph = whole.replace(x=whole.x[:, :3])
    model = gd.train(graph, Auto(members=("perceptron",), denoise=False, epochs=20))
    assert model.network.memory
    follows(model, graph, (300, 290, 0))
    caplog.clear()
    scorer = model.prepare(graph.subgraph(np.arange(400)))
    scorer.add(graph.x[:1])
    scorer.explain(400)
    assert caplog.text.count("lacks the training nodes") == 1


class Centred(torch.nn.Linear):
    """It reads every node."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, x):
        return super().forward(x - 50 * x.mean(0))


@pytest.mark.parametrize(
    "factory", [partial(kind, hidden_channels=8, num_layers=2) for kind in (GCN, GraphSAGE)]
)
def test_pyg_modules(whole, follows, factory):
    follows(gd.train(whole, factory, epochs=3), whole)


def test_a_module_of_unknown_depth(whole, follows):
    follows(model := gd.train(whole, Centred, epochs=3), whole)
    with pytest.raises(gd.InputError, match="depend on more"):
        model.prepare(whole, hops=2)


class Own(GCN):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, 8, 2, out_channels)


def test_a_module_of_stated_depth(whole, follows, monkeypatch):
    model, before = gd.train(whole, Own, epochs=3), whole.subgraph(np.arange(697))
    follows(model, whole, (3, 2, 0), model.prepare(before, hops=2))
    scorer = model.prepare(before, hops=2)
    monkeypatch.delattr("graphdecant.serving.view.GraphView.whole")
    scorer.add(whole.x[:1], [[697], [5]])
    assert len(scorer.predict(697)) == 1
    with pytest.raises(gd.InputError, match="depend on more"):
        model.prepare(whole, hops=0)


def test_numbers_tags_and_sparse_features(whole, follows):
    numbers = whole.replace(y=whole.x[:, 0] + 0.5, task="regression")
    follows(gd.train(numbers, "sage", epochs=3), numbers)
    words = sp.random_array((700, 300), density=0.03, format="csr", rng=0)
    tags = whole.replace(x=words, y=whole.x[:, :3] > 0, task="multilabel")
    model = gd.train(gd.condense(tags, 20), "gcn", epochs=3)
    assert np.array_equal(follows(model, tags).predict([3, 699]), model.predict(tags)[[3, 699]])


@pytest.mark.parametrize("name", ["condensed", "gcn", "auto"])
def test_weights_whose_median_moves(whole, gcn, follows, passes, name):
    weights = np.random.default_rng(0).lognormal(5, 0.5, whole.num_edges)
    graph = whole.replace(edge_weight=weights * (1 + (whole.edge_index[1] > 685)))
    follows(gcn if name == "condensed" else gd.train(graph, name, epochs=3), graph)
    assert len(passes) == 1


def test_edges_among_old_nodes_and_repeats(gcn, whole):
    scorer, rng = gcn.prepare(whole), np.random.default_rng(0)
    ends = np.c_[rng.integers(700, size=(2, 20)), whole.edge_index[::-1, :9], [[4], [4]]]
    weights = rng.uniform(0.5, 3, 30)
    scorer.add(edges={"edge_index": ends, "edge_weight": weights})
    ends, weights = np.c_[whole.edge_index, ends], np.r_[whole.edge_weight, weights]
    expected = gcn.predict_proba(whole.replace(edge_index=ends, edge_weight=weights))
    np.testing.assert_allclose(scorer.predict_proba(range(700)), expected, atol=1e-4)


def test_a_flood_of_noise_is_adapted_to(gcn, whole, passes):
    scorer, noisy = gcn.prepare(whole), gd.perturb(whole, "random", 1.5)
    scorer.add(edges=noisy.edge_index)
    np.testing.assert_allclose(scorer.predict_proba(range(700)), gcn.predict_proba(noisy), 0, 1e-4)
    assert len(passes) == 2


@pytest.mark.parametrize(
    "name", ["model-1", "model-1-after-knn", "model-1-after-robgc", "model-1-weighted", "auto-2"]
)
def test_stored_models(follows, name):
    model, rng = gd.load(STORED / f"{name}.decant"), np.random.default_rng(0)
    x, weights = rng.normal(size=(150, model.network.in_channels)), rng.uniform(1, 9, 500)
    follows(model, gd.Graph(rng.integers(150, size=(2, 500)), x, edge_weight=weights), (5, 0))


@pytest.mark.parametrize("name", ["auto", "rgcn", "metapath", "gcn", "condensed"])
@pytest.mark.parametrize("make", [flow_graph, bibliography_graph])
def test_relations_and_kinds(follows, make, name):
    graph = make(300)
    graph = graph.subgraph(np.random.default_rng(0).permutation(graph.num_nodes))
    graph = graph.replace(node_ids=None)
    source = gd.condense(graph, 40) if name == "condensed" else graph
    follows(gd.train(source, "rgcn" if name == "condensed" else name, epochs=3), graph, (9, 8, 0))


@pytest.mark.parametrize("kinds", [1, 2])
def test_relations_that_the_denoiser_weighs(follows, passes, kinds):
    rng, clean = np.random.default_rng(0), community_graph(500, 3000, 8, 3, separation=3.0)
    ends = np.c_[clean.edge_index, rng.integers(500, size=(2, 5000 - clean.num_edges))]
    graph = clean.replace(
        edge_index=np.where(rng.random(5000) < 0.5, ends, ends[::-1]),
        edge_weight=rng.lognormal(size=5000),
        directed=kinds == 1,
        node_ids=None,
        edge_type=rng.choice(["a", "b"], 5000) if kinds == 1 else None,
        node_type=None if kinds == 1 else rng.choice(["a", "b"], 500),
    )
    task = Task.build(graph)
    trust = RelationalCleaner.fit(task)[0].trust
    assert len(trust.sets) > 1
    state = {"relations": RelationalCleaner(trust, dict.fromkeys(trust.sets, 0.0)).state()}
    model = gd.train(graph, "rgcn", epochs=3)
    preparation = replace(model.preparation, denoiser=Posterior(), denoiser_state=state)
    follows(replace(model, preparation=preparation), graph, (6, 5, 2, 0))
    assert len(passes) == 1
